"""An API made from its description alone. It answers every operation, and remembers what it was sent.

It goes by REST's conventions. The last literal segment of a path names a kind of record, and a placeholder after that
names one record. POST adds a record, PUT and PATCH change one, DELETE removes one, and GET gives one or a page of them.
A record that it has never heard of is made up on the spot, as the account behind a real API would hold some already.
An answer has the shape of its schema: what a record holds goes in by name, and the rest is made up, once.
"""

import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.templates import as_text
from wirelab.lab.upstream.made_up import KEYS, MadeUpValues, type_of
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.openapi import PLACEHOLDER, ApiOperation, Description
from wirelab.lab.upstream.paging import names_the_caller, paging_role
from wirelab.protocol.json_schema import Schema, properties, required
from wirelab.protocol.wire.codec import encode
from wirelab.values.sample_files import sample_of_type

_SEARCHES = ("q", "query", "search", "text", "term", "keyword")
_PAGE_SIZE = 100
_FIRST_RECORDS = 2  # of a list that nothing has been added to


@dataclass(eq=False)
class _Record:
    kind: str
    scope: dict[str, str]  # the records that it lies under, by their kinds, and whose it is
    fields: dict[str, Any] = field(default_factory=dict)
    name: str | None = None  # by which a path first named it
    is_removed: bool = False
    shown: dict[int, Any] = field(default_factory=dict)  # by the id of a schema, until the record changes

    def is_in(self, scope: dict[str, str]) -> bool:
        return self.scope == scope or all(self.scope.get(key, value) == value for key, value in scope.items())

    def is_named(self, name: str, placeholder: str) -> bool:
        return name == self.name or any(
            str(self.fields[key]) == name for key in self.fields.keys() & {*KEYS, placeholder}
        )


class FakeApi:
    def __init__(self, description: Description, has_tenants: bool) -> None:
        self._description, self._has_tenants = description, has_tenants
        self._values = MadeUpValues(description.root)
        self._kinds = {kind for it in description.operations for kind, name in _steps(it.template) if name}
        self._schemas: dict[ApiOperation, Schema] = {}
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        self._records: dict[str, list[_Record]] = defaultdict(list)  # by kind
        self._idempotent: dict[tuple[str, str], ApiResponse] = {}
        self._values.start_over()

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
            self._schemas[operation] = self._values.schema_of(media)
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
        is_list = type_of(inner) == "array"
        if is_list and not record and (request.method == "GET" or kind not in self._kinds):
            kind = next((word for word, _ in reversed([*above, (kind, "")]) if word in self._kinds), kind)
            kind = _steps(operation.template)[-1][0] if parent and parent.kind == kind else kind
            payload, paging = self._page(kind, scope, inner, _parameters(request) | sent)
        else:
            if not record and request.method == "POST" and (kind in self._kinds or kind.endswith("s") or not parent):
                self._records[kind].append(record := _Record(kind, scope))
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
        media_type = media_type.replace("image/*", "image/png")
        content = sample_of_type(media_type) or as_text(body).encode(errors="replace")
        return ApiResponse(status, {"content-type": media_type}, content)

    def _tenant(self, request: ApiRequest) -> str:
        fields = request.headers | _parameters(request) if self._has_tenants else {}
        return " ".join(fields[name] for name in sorted(fields) if names_the_caller(name))

    def _record(self, kind: str, scope: dict[str, str], name: str, placeholder: str) -> _Record:
        for record in reversed(self._records[kind]):
            if record.is_named(name, placeholder) and record.is_in(scope):
                return record
        self._records[kind].append(
            record := _Record(kind, scope, {"id": name, placeholder: name} if name else {}, name)
        )
        return record

    def _page(
        self, kind: str, scope: dict[str, str], schema: Schema, asked: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The records that were asked for, and the values of the fields that tell about paging."""
        if not any(record.is_in(scope) for record in self._records[kind]):
            self._records[kind] += [_Record(kind, scope) for _ in range(_FIRST_RECORDS)]
        records = [record for record in self._records[kind] if not record.is_removed and record.is_in(scope)]
        items = [self._shown(record, schema.get("items")) for record in records]  # first, as it fills their fields
        if filters := [pair for pair in asked.items() if not paging_role(pair[0], of_request=True)]:
            pairs = zip(items, records, strict=True)
            items = [item for item, record in pairs if all(_passes(record.fields, *pair) for pair in filters)]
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

    def _payload(self, schema: Schema, depth: int = 0) -> tuple[tuple[str, ...], Schema]:
        """Where the record or the list lies in an answer, such as under `data`, and its schema."""
        members = {name: self._values.branch(member) for name, member in properties(schema).items()}
        lists = [name for name, it in members.items() if type_of(it) == "array" and name not in ("errors", "warnings")]
        lists = [name for name in lists if type_of(self._values.branch(members[name].get("items"))) in ("object", None)]
        records = [name for name, member in members.items() if properties(member).keys() & KEYS or name == "data"]
        if members.keys() & KEYS or not (lists or records) or depth == 2:
            return (), schema
        name = (lists or records)[0]
        place, inner = self._payload(members[name], depth + 1)
        return (name, *place), inner

    def _around(self, payload: Any, schema: Schema, place: tuple[str, ...], paging: dict[str, Any]) -> Any:
        if not place:
            return payload
        envelope = self._envelope(schema, paging, place[0])
        return envelope | {
            place[0]: self._around(payload, self._values.branch(properties(schema)[place[0]]), place[1:], paging)
        }

    def _envelope(self, schema: Schema, paging: dict[str, Any], but: str = "", depth: int = 0) -> dict[str, Any]:
        envelope: dict[str, Any] = {}
        for name, written in properties(schema).items():
            member, role = self._values.branch(written), paging_role(name, of_request=False)
            if name == but or (name in ("error", "errors") and name not in required(schema)):
                continue
            if properties(member) and not depth and role not in ("next", "previous"):
                envelope[name] = self._envelope(member, paging, depth=1)
            elif role not in paging:
                envelope[name] = self._values.value(written, name)
            elif paging[role] is not None:
                envelope[name] = self._values.value(written, name, paging[role])
            elif self._values.is_nullable(written):
                envelope[name] = None
            elif name in required(schema):
                envelope[name] = "" if type_of(member) == "string" else self._values.value(written, name, 0)
        return envelope

    def _shown(self, record: _Record, written: Any) -> Any:
        """The record in a schema's shape. It keeps what had to be made up, and so stays the same."""
        if id(written) in record.shown:
            return record.shown[id(written)]
        schema = self._values.branch(written, record.fields)
        if type_of(schema) not in ("object", None):
            return record.fields.setdefault("", self._values.value(written, record.kind))
        if not properties(schema):
            record.fields.setdefault("id", self._values.value({"format": "uuid"}, "id"))
        shown: dict[str, Any] = self._values.value(written, "", record.fields)
        record.fields |= shown
        record.shown[id(written)] = shown
        return shown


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
