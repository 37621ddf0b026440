"""An API made from its description alone. It answers every operation, and remembers what it was sent.

It goes by REST's conventions. The last literal segment of a path names a kind of record, and a placeholder after that
names one record. POST adds a record, PUT and PATCH change one, DELETE removes one, and GET gives one or a page of them.
A record that it has never heard of is made up on the spot, as the account behind a real API would hold some already.
An answer has the shape of its schema: what a record holds goes in by name, and the rest is made up, once.
"""

import base64
import math
import re
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from random import Random
from typing import Any

import jsonschema_rs

from wirelab._util.templates import as_text
from wirelab._util.text import json_type
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.openapi import PLACEHOLDER, ApiOperation, Description
from wirelab.lab.upstream.paging import names_the_caller, paging_role
from wirelab.protocol.json_schema import Schema, flatten, is_number, properties, required
from wirelab.protocol.wire.codec import decode, encode
from wirelab.values.patterns import Pattern
from wirelab.values.schemas import branches

_KEYS = ("id", "iid", "uuid", "gid", "sid", "key", "number", "slug")  # the fields by which a path may name a record
_OF_ONE_VALUE = ("type", "enum", "const", "format", "pattern", "minLength", "maxLength", "minimum", "maximum")
_SEARCHES = ("q", "query", "search", "text", "term", "keyword")
_OPTIONAL_DEPTH, _DEPTH = 4, 12  # below the first only what is required is made up; the second ends any recursion
_PAGE_SIZE = 100
_FIRST_RECORDS = 2  # of a list that nothing has been added to
_FORMATS = {
    "date-time": "2026-01-02T03:04:05Z",
    "date": "2026-01-02",
    "time": "03:04:05Z",
    "email": "person{}@example.com",
    "uri": "https://example.com/{}",
    "url": "https://example.com/{}",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "duration": "PT1S",
    "byte": base64.b64encode(b"some text\n").decode(),
}
_FORMAT_OF_NAME = {
    r".*(_at|At)$": "date-time",
    r"(?i).*ur[li]$": "uri",
    r"(?i).*email$": "email",
    r"(?i).*date$": "date",
}


@dataclass(eq=False)
class _Record:
    kind: str
    scope: dict[str, str]  # the records that it lies under, by their kinds, and whose it is
    fields: dict[str, Any] = field(default_factory=dict)
    name: str | None = None  # by which a path first named it
    is_removed: bool = False
    shown: dict[int, Any] = field(default_factory=dict)  # by the id of a schema, until the record changes

    def is_in(self, kind: str, scope: dict[str, str]) -> bool:
        return self.kind == kind and all(self.scope.get(key, value) == value for key, value in scope.items())

    def is_named(self, name: str, placeholder: str) -> bool:
        return name == self.name or any(
            str(self.fields[key]) == name for key in self.fields.keys() & {*_KEYS, placeholder}
        )


class FakeApi:
    def __init__(self, description: Description, has_tenants: bool) -> None:
        self._description, self._root, self._has_tenants = description, description.root, has_tenants
        self._kinds = {kind for it in description.operations for kind, name in _steps(it.template) if name}
        self._schemas: dict[ApiOperation, Schema] = {}
        self._branches: dict[int, tuple[Any, list[Schema]]] = {}  # by a schema's id; the schema is kept to hold that
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        self._records: list[_Record] = []
        self._idempotent: dict[tuple[str, str], ApiResponse] = {}
        self._numbers = count(101)  # so that a made-up number is not taken for one of the small ones in a call

    def answer(self, request: ApiRequest, base_path: str) -> ApiResponse | None:
        """Refuses what the description does not allow, as the real API would. None if it has no such operation."""
        if not (found := self._description.find(request, base_path)):
            return None
        operation, values = found
        request.violation = violation = operation.violation(request, values)
        if violation and violation.keyword not in ("misspelt", "description"):
            return ApiResponse.of_json(400, {"message": violation.message})
        with self._lock:
            key = request.headers.get("idempotency-key", "") if request.method == "POST" else ""
            response = self._idempotent.get((request.path, key)) or self._answer(request, operation, values)
            if key:
                self._idempotent[request.path, key] = response
            return response

    def _answer(self, request: ApiRequest, operation: ApiOperation, values: dict[str, str]) -> ApiResponse:
        status, media_type, media = operation.success()
        if operation not in self._schemas:
            self._schemas[operation] = self._schema_of(media)
        schema = self._schemas[operation]
        scope = {"": self._tenant(request)}
        *above, (kind, placeholder) = _steps(operation.template)
        parent = None
        for outer_kind, outer in above:
            if outer:
                parent = self._record(outer_kind, scope, values[outer], outer)
                scope = scope | {outer_kind: values[outer]}
        record = self._record(kind, scope, values[placeholder], placeholder) if placeholder else None
        if any(named and named.is_removed for named in (parent, record)):
            return ApiResponse.of_json(404, {"message": "Not found"})
        sent = request.data if isinstance(request.data, dict) else {}
        place, inner = self._payload(schema)
        is_list = inner.get("type") == "array"
        if is_list and not record and (request.method == "GET" or kind not in self._kinds):
            kind = next((word for word, _ in reversed([*above, (kind, "")]) if word in self._kinds), kind)
            kind = _steps(operation.template)[-1][0] if parent and parent.kind == kind else kind
            payload, paging = self._page(kind, scope, inner, _parameters(request) | sent)
        else:
            if not record and request.method == "POST" and (kind in self._kinds or kind.endswith("s") or not parent):
                self._records.append(record := _Record(kind, scope))
            elif not record:  # an action on its parent, or a part of which there is only one
                record = parent if parent and request.method == "POST" else self._record(kind, scope, "", "")
            wrapped = next(iter(sent.values())) if len(sent) == 1 and not sent.keys() & properties(inner) else None
            record.fields |= wrapped if isinstance(wrapped, dict) else sent
            record.shown.clear()
            record.is_removed = request.method == "DELETE" and bool(placeholder)
            payload, paging = [self._shown(record, inner.get("items"))] if is_list else self._shown(record, inner), {}
        if not media_type or status == 204:
            return ApiResponse(status) if status == 204 else ApiResponse.of_json(status, {})
        body = self._around(payload, schema, place, paging)
        if "json" in media_type or media_type == "*/*":
            return ApiResponse(status, {"content-type": media_type.replace("*/*", "application/json")}, encode(body))
        return ApiResponse(status, {"content-type": media_type}, as_text(body).encode(errors="replace"))

    def _tenant(self, request: ApiRequest) -> str:
        fields = request.headers | _parameters(request) if self._has_tenants else {}
        return " ".join(fields[name] for name in sorted(fields) if names_the_caller(name))

    def _record(self, kind: str, scope: dict[str, str], name: str, placeholder: str) -> _Record:
        for record in reversed(self._records):
            if record.is_in(kind, scope) and record.is_named(name, placeholder):
                return record
        self._records.append(record := _Record(kind, scope, {"id": name, placeholder: name} if name else {}, name))
        return record

    def _page(
        self, kind: str, scope: dict[str, str], schema: Schema, asked: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The records that were asked for, and the values of the fields that tell about paging."""
        if not any(record.is_in(kind, scope) for record in self._records):
            self._records += [_Record(kind, scope) for _ in range(_FIRST_RECORDS)]
        records = [record for record in self._records if record.is_in(kind, scope) and not record.is_removed]
        shown = [(self._shown(record, schema.get("items")), record) for record in records]
        filters = [pair for pair in asked.items() if not paging_role(pair[0], of_request=True)]
        items = [item for item, record in shown if all(_passes(record.fields, *pair) for pair in filters)]
        roles = {paging_role(name, of_request=True): as_text(value) for name, value in asked.items()}
        numbers = {role: int(text) for role, text in roles.items() if re.fullmatch(r"[0-9]{1,9}", text)}
        size, page = numbers.get("size") or _PAGE_SIZE, numbers.get("page") or 1
        start = numbers.get("cursor") or numbers.get("offset") or (page - 1) * size
        more = start + size < len(items)
        paging = {"next": str(start + size) if more else None, "previous": None, "more": more, "total": len(items)}
        return items[start : start + size], paging | {
            "size": size,
            "offset": start,
            "page": page,
            "pages": max(1, -(-len(items) // size)),
        }

    def _schema_of(self, media: Schema) -> Schema:
        """A body that is described only by an example has that example's shape."""
        named = [flatten(example, self._root).get("value") for example in flatten(media.get("examples"), {}).values()]
        example = next((value for value in (media.get("example"), *named) if isinstance(value, dict | list)), None)
        schema = self._branch(media.get("schema"))
        return _schema_like(example) if example and not (properties(schema) or "items" in schema) else schema

    def _branch(self, schema: Any, like: Any = None) -> Schema:
        """The first alternative that is not null or, if there is one, the first that `like` fits."""
        if id(schema) not in self._branches:
            found = sorted(branches(schema, self._root) or [{}], key=lambda it: it.get("type") == "null")
            typed = [
                {"type": "array" if "items" in it else "object" if "properties" in it else None} | it for it in found
            ]
            self._branches[id(schema)] = schema, typed
        options = self._branches[id(schema)][1]
        return next((it for it in options if options[1:] and like is not None and _fits(it, like)), options[0])

    def _payload(self, schema: Schema, depth: int = 0) -> tuple[tuple[str, ...], Schema]:
        """Where the record or the list lies in an answer, such as under `data`, and its schema."""
        members = {name: self._branch(member) for name, member in properties(schema).items()}
        lists = [name for name, it in members.items() if it["type"] == "array" and name not in ("errors", "warnings")]
        lists = [name for name in lists if self._branch(members[name].get("items"))["type"] in ("object", None)]
        records = [name for name, member in members.items() if properties(member).keys() & _KEYS or name == "data"]
        if members.keys() & _KEYS or not (lists or records) or depth == 2:
            return (), schema
        name = (lists or records)[0]
        place, inner = self._payload(members[name], depth + 1)
        return (name, *place), inner

    def _around(self, payload: Any, schema: Schema, place: tuple[str, ...], paging: dict[str, Any]) -> Any:
        if not place:
            return payload
        envelope = self._envelope(schema, paging, place[0])
        return envelope | {
            place[0]: self._around(payload, self._branch(properties(schema)[place[0]]), place[1:], paging)
        }

    def _envelope(self, schema: Schema, paging: dict[str, Any], but: str = "", depth: int = 0) -> dict[str, Any]:
        envelope: dict[str, Any] = {}
        for name, written in properties(schema).items():
            member, role = self._branch(written), paging_role(name, of_request=False)
            if name == but or (name in ("error", "errors") and name not in required(schema)):
                continue
            if properties(member) and not depth and role not in ("next", "previous"):
                envelope[name] = self._envelope(member, paging, depth=1)
            elif role not in paging:
                envelope[name] = self._value(written, name, None, 1)
            elif paging[role] is not None:
                envelope[name] = self._value(written, name, paging[role], 1)
            elif is_nullable(written, self._root):
                envelope[name] = None
            elif name in required(schema):
                envelope[name] = "" if member["type"] == "string" else self._value(written, name, 0, 1)
        return envelope

    def _shown(self, record: _Record, written: Any) -> Any:
        """The record in a schema's shape. It keeps what had to be made up, and so stays the same."""
        if id(written) in record.shown:
            return record.shown[id(written)]
        schema = self._branch(written, record.fields)
        if schema["type"] not in ("object", None):
            return record.fields.setdefault("", self._value(written, record.kind, None, 0))
        if not properties(schema):
            record.fields.setdefault("id", self._value({"format": "uuid"}, "id", None, 0))
        shown: dict[str, Any] = self._value(written, "", record.fields, 0)
        record.fields |= shown
        record.shown[id(written)] = shown
        return shown

    def _value(self, written: Any, name: str, given: Any, depth: int) -> Any:
        """`given`, as far as it fits the schema, with the rest made up."""
        schema = self._branch(written, given)
        if schema["type"] in ("integer", "number") and isinstance(given, str) and re.fullmatch(r"-?[0-9]{1,18}", given):
            given = int(given)
        given = given if given is not None and _fits(schema, given) else None
        if depth > _DEPTH or schema["type"] == "null":
            return given
        if schema["type"] == "array":
            least = min(max(schema.get("minItems", 0), depth < _OPTIONAL_DEPTH), schema.get("maxItems", 100), 100)
            items = [None] * least if given is None else given
            return [self._value(schema.get("items"), name, item, depth + 1) for item in items]
        if schema["type"] == "object" and properties(schema):
            return self._object(schema, given or {}, depth)
        return given if given is not None else {} if schema["type"] == "object" else self._scalar(schema, name)

    def _object(self, schema: Schema, given: dict[str, Any], depth: int) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for name, member in properties(schema).items():
            is_wanted = name in given or name in required(schema) or (depth < _OPTIONAL_DEPTH and name != "error")
            if name in given and given[name] is None and is_nullable(member, self._root):
                shown[name] = None
            elif is_wanted and not flatten(member, self._root).get("writeOnly"):
                shown[name] = self._value(member, name, given.get(name), depth + 1)
        return shown

    def _scalar(self, schema: Schema, name: str) -> Any:
        number = next(self._numbers)
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return schema["default"] if schema.get("default") in choices and "default" in schema else choices[0]
        if schema["type"] == "boolean":
            return schema.get("default", name in ("ok", "success", "active", "enabled")) is True
        if schema["type"] in ("integer", "number"):
            return _number_within(schema, number)
        kind = schema.get("format") or next((it for like, it in _FORMAT_OF_NAME.items() if re.match(like, name)), "")
        shortest, longest = min(schema.get("minLength", 0), 4096), schema.get("maxLength", 4096)
        example = next((it for it in (schema.get("example"), *schema.get("examples", ())) if isinstance(it, str)), None)
        if kind == "uuid":
            return str(uuid.UUID(int=number, version=4))
        if example is not None and name not in _KEYS:
            return example
        if isinstance(schema.get("pattern"), str):
            return Pattern(schema["pattern"], shortest, longest).text(6, Random(number)) or ""
        return _FORMATS.get(kind, f"{name or 'text'}-{{}}").replace("{}", str(number)).ljust(shortest, "x")[-longest:]


def _number_within(schema: Schema, wanted: int) -> float:
    """The bounds themselves are avoided, as 3.0 and 3.1 say in different ways whether they are allowed."""
    low = max((schema[key] for key in ("minimum", "exclusiveMinimum") if is_number(schema.get(key))), default=-math.inf)
    high = min((schema[key] for key in ("maximum", "exclusiveMaximum") if is_number(schema.get(key))), default=math.inf)
    step = schema.get("multipleOf", 1)
    near = min(max(wanted, low), high) // step * step
    inside = [number for number in (near, near + step, near - step) if low < number < high]
    number: float = inside[0] if inside else low if schema["type"] == "integer" else (low + high) / 2
    return number if number % 1 else int(number)


def is_nullable(schema: Any, root: Schema) -> bool:
    return any(it.get("type") == "null" or it.get("nullable") is True for it in branches(schema, root))


def _steps(template: str) -> list[tuple[str, str]]:
    """Each literal segment of a path, with the placeholder that follows it, if one does."""
    steps = [("", "")]
    for segment in filter(None, template.split("/")):
        if not (found := PLACEHOLDER.search(segment)):
            steps.append((segment.removesuffix(".json"), ""))
        elif steps[-1][1]:
            steps.append((found[1], found[1]))
        else:
            steps[-1] = (steps[-1][0], found[1])
    return steps


def _parameters(request: ApiRequest) -> dict[str, Any]:
    return {name: values[-1] for name, values in request.query.items()}


def _passes(fields: dict[str, Any], name: str, wanted: Any) -> bool:
    """Whether a record passes one parameter of a list. One that names none of its fields filters nothing."""
    if name in fields and wanted != "all":
        held = fields[name] if isinstance(fields[name], list) else [fields[name]]
        return any(isinstance(value, dict) or as_text(value) in as_text(wanted).split(",") for value in held)
    is_search = name in _SEARCHES and isinstance(wanted, str)
    return not is_search or any(wanted.lower() in as_text(value).lower() for value in fields.values())


def _fits(schema: Schema, value: Any) -> bool:
    """Whether the value fits, apart from its members."""
    own = {key: schema[key] for key in _OF_ONE_VALUE if schema.get(key) is not None}
    return _validator(encode(own))(value)


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> Callable[[Any], bool]:
    try:
        return jsonschema_rs.validator_for(decode(schema), validate_formats=True).is_valid
    except ValueError:  # the schema is faulty
        return lambda _: True


def _schema_like(example: Any) -> Schema:
    if isinstance(example, dict):
        return {"type": "object", "properties": {name: _schema_like(value) for name, value in example.items()}}
    if isinstance(example, list):
        return {"type": "array", "items": _schema_like(example[0])} if example else {"type": "array", "maxItems": 0}
    is_uuid = isinstance(example, str) and re.fullmatch(r"[0-9a-f-]{36}", example)
    return {"type": json_type(example), "example": example} | ({"format": "uuid"} if is_uuid else {})
