"""An API's OpenAPI description, 3.0 or 3.1: which operation a request is, and what it breaks. openapi-core judges.

Few published descriptions pass strict validation, and that takes long. So one is refused only for what makes it
unusable. Each `$ref` is rewritten at load to point into one document, so that no library ever fetches one.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import sha256
from http.cookies import SimpleCookie
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import decode_text, read_text
from wirelab._util.source import Source, Where
from wirelab._util.text import one_line
from wirelab._util.yaml_file import parse_yaml
from wirelab.lab.upstream.messages import ApiRequest, json_in_body
from wirelab.protocol.json_schema import Schema, flatten, lookup
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import NOT_JSON, dig
from wirelab.values.building import SchemaSlot
from wirelab.values.schemas import TYPES, members

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_PLACES = ("path", "query", "header", "cookie")
_DATA = ("example", "value", "default", "enum", "const")  # keywords under which a `$ref` is only data
_MAPS = ("properties", "responses", "schemas", "parameters", "headers", "$defs")  # whose keys are names, not keywords
_HOLD_A_SCHEMA = ("schema", "items", "additionalProperties", "not")
_HOLD_SCHEMAS = ("schemas", "properties", "$defs", "allOf", "anyOf", "oneOf", "prefixItems")
_PLAIN_KEYWORDS = {"type", "pattern", "minLength", "maxLength", "minimum", "maximum", "description", "example"}
_KEPT_VERDICTS = 1000  # of one operation
_FILES = "x-files"
_FETCH_SECONDS = 30.0


class RequestViolation(NamedTuple):
    place: str  # such as query.limit or body.lines.0
    keyword: str  # of JSON Schema, or else operation, misspelt or description
    value: Any
    message: str


@dataclass(eq=False)
class ApiOperation:
    method: str
    template: str
    root: Schema
    spec: Schema  # with the parameters of its path, each resolved
    _verdicts: dict[object, RequestViolation | None] = field(default_factory=dict)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("([^/]+?)".join(map(re.escape, PLACEHOLDER.split(self.template.rstrip("/"))[::2])) + "/?")

    def success(self) -> tuple[int, str, Schema]:
        """The status of its first answer that is no error, that answer's media type, and what describes its body."""
        responses = flatten(self.spec.get("responses"), self.root)
        code = min((code for code in responses if code[:1] in "23"), default="default")
        content = flatten(flatten(responses.get(code), self.root).get("content"), self.root)
        kind = min(content, key=lambda kind: "json" not in kind, default="")
        return int(code) if code.isdecimal() else 200, kind, flatten(content.get(kind), self.root)

    def refusal(self, status: int) -> Schema | None:
        """The schema of its JSON answer with this status, or else with any other that is an error."""
        responses = flatten(self.spec.get("responses"), self.root)
        codes = sorted((code for code in responses if code[:1] in "45d"), key=lambda code: code != str(status))
        contents = (flatten(flatten(responses[code], self.root).get("content"), self.root) for code in codes)
        return next(filter(None, (dig(content, "application/json", "schema") for content in contents)), None)

    def fields(self, place: str = "") -> dict[str, Schema]:
        """The schema of each query parameter, and of each top-level field of the body; or those of one `place`."""
        content = flatten(flatten(self.spec.get("requestBody"), self.root).get("content"), self.root)
        body = {name: it for media in content.values() for name, it in members(dig(media, "schema"), self.root).items()}
        query = {
            it["name"]: it | flatten(it.get("schema"), self.root)
            for it in self.spec["parameters"]
            if it["in"] == "query"
        }
        body = {name: flatten(schema, self.root) for name, schema in body.items()}
        return {"query": query, "body": body, "": query | body}[place]

    @cached_property
    def _judge(self) -> Any:
        """It is given this operation alone, at a fixed path, as its own search would take longer than its judging."""
        from openapi_core import Config, OpenAPI

        spec = {key: self.spec[key] for key in ("parameters", "requestBody", "responses") if key in self.spec}
        alone = self.root | {"paths": {"/": {self.method.lower(): spec}}}
        return OpenAPI.from_dict(alone, config=Config(spec_validator_cls=None))

    def violation(
        self, request: ApiRequest, values: dict[str, str], of_response: bool = False
    ) -> RequestViolation | None:
        """The first thing that the request, or its response, breaks. `values` are those of the path."""
        if of_response:
            return self._violation(request, values, of_response)
        # Judging takes a millisecond or two, and most requests differ from an earlier one only in an id.
        doubted = {name: value for name, value in values.items() if not self._is_plainly_legal(name, value)}
        given = {"path": doubted, "header": request.headers, "cookie": {}, "query": {}}
        named = ((it["in"], it["name"]) for it in self.spec["parameters"])
        judged = [given[place].get(name.lower() if place == "header" else name) for place, name in named]
        content = (request.headers.get("cookie"), request.headers.get("content-type"), sha256(request.body).digest())
        key, verdicts = (request.target.partition("?")[2], *judged, *content), self._verdicts
        if key not in verdicts:
            verdicts[key] = self._violation(request, values, of_response)
            self._verdicts = verdicts if len(verdicts) < _KEPT_VERDICTS else {}
        return verdicts[key]

    @cached_property
    def _path_slots(self) -> dict[str, SchemaSlot]:
        """Those parameters of the path that a plain JSON Schema validator judges as the library would."""
        schemas = {
            it["name"]: flatten(it.get("schema"), self.root) for it in self.spec["parameters"] if it["in"] == "path"
        }
        return {
            name: SchemaSlot((name,), schema) for name, schema in schemas.items() if schema.keys() <= _PLAIN_KEYWORDS
        }

    def _is_plainly_legal(self, name: str, text: str) -> bool:
        if not (slot := self._path_slots.get(name)):
            return False
        return slot.fits(int(text) if slot.is_number and re.fullmatch(r"[0-9]{1,18}", text) else text)

    def _violation(self, request: ApiRequest, values: dict[str, str], of_response: bool) -> RequestViolation | None:
        from openapi_core.testing import MockRequest, MockResponse

        cookies = {name: morsel.value for name, morsel in SimpleCookie(request.headers.get("cookie", "")).items()}
        query: Any = request.query
        kind = request.headers.get("content-type", "application/octet-stream")
        sent = MockRequest("http://api", self.method, "/", None, query, values, request.headers, cookies, request.body)
        sent.content_type = kind
        try:
            if of_response and (answer := request.response):
                got = MockResponse(bytes(answer.body), answer.status, answer.headers, answer.headers["content-type"])
                errors = self._judge.iter_response_errors(sent, got)
            else:
                errors = self._judge.iter_request_errors(sent)
            # A route need not give every header that the real API does.
            error = next((error for error in errors if "Header" not in type(error).__name__), None)
        except Exception as failure:  # whatever a faulty schema makes the library raise
            return RequestViolation("", "description", None, f"its description is faulty: {one_line(repr(failure))}")
        return _explained(error) if error else None if of_response else self._misspelling(request)

    @cached_property
    def _only_in_query(self) -> set[str]:
        """A body whose fields are not described may have any."""
        in_body = self.fields("body").keys()
        return self.fields("query").keys() - in_body if in_body or "requestBody" not in self.spec else set()

    def _misspelling(self, request: ApiRequest) -> RequestViolation | None:
        """Descriptions often lack a field, so an unknown one counts only if a known one differs in style or place."""
        known, body = self.fields(), request.data if isinstance(request.data, dict) else {}
        for place, name in [*(("query", name) for name in request.query), *(("body", name) for name in body)]:
            if place == "body" and name in self._only_in_query and name not in request.query:
                return RequestViolation(f"body.{name}", "misspelt", None, f"{name} belongs in the query, not the body")
            if name not in known and (meant := next((it for it in known if _letters(it) == _letters(name)), None)):
                return RequestViolation(
                    f"{place}.{name}", "misspelt", None, f"{place}.{name} is unknown; it is '{meant}'"
                )
        return None


def _is_a_schema(where: Where) -> bool:
    """A security scheme has a `type` too, and an extension or an example may hold anything."""
    keywords, is_name = [], False
    for part in where:
        keywords += [] if is_name else [str(part)]
        is_name = not is_name and part in (*_MAPS, *_HOLD_SCHEMAS, "securitySchemes")
    if not keywords or any(it.startswith("x-") or it in ("examples", "links") for it in keywords):
        return False
    return keywords[-1] in _HOLD_A_SCHEMA or (keywords[-1] in _HOLD_SCHEMAS and not is_name)


def _letters(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def _explained(error: Exception) -> RequestViolation:
    place = f"{error.location}.{error.name}" if hasattr(error, "location") and hasattr(error, "name") else "body"
    cause = error.__cause__ or error
    if hasattr(cause, "mimetype") and isinstance(body := getattr(cause, "value", None), bytes):
        # The library's own message for this fails unless the body is UTF-8.
        return RequestViolation(place, "type", None, f"{place} is not what its media type says: {one_line(body)}")
    if not (flaws := getattr(cause, "schema_errors", None)):
        keyword = "required" if "Missing" in type(error).__name__ else "type"
        return RequestViolation(place, keyword, getattr(cause, "value", None), f"{place}: {one_line(str(cause))}")
    place = ".".join([place, *map(str, flaws[0].absolute_path)])
    return RequestViolation(place, flaws[0].validator, flaws[0].instance, f"{place}: {one_line(flaws[0].message)}")


class Description:
    def __init__(self, location: str) -> None:
        """Raises InputError, with the place, for one that cannot be used."""
        self._files: list[str] = []
        self._texts: dict[str, str] = {}
        self.root: Schema = {"info": {"title": "", "version": ""}, _FILES: []}
        self._references: list[tuple[str, Where, str, str]] = []
        document = self.root[_FILES][self._load(location)]
        version = str(dig(document, "openapi"))
        if not version.startswith("3."):
            advice = "convert this Swagger 2.0 file" if dig(document, "swagger") else "it has no `openapi: 3.x` key"
            raise self._error(location, ("swagger",), f"only OpenAPI 3.0 and 3.1 can be read; {advice}")
        self.root["openapi"] = "3.0.3" if version.startswith("3.0") else "3.1.0"
        for file, data in zip(self._files, self.root[_FILES], strict=True):  # both grow meanwhile
            self._rewrite(file, data if isinstance(data, dict | list) else {}, (), set())
        for file, where, written, pointer in self._references:
            if lookup(self.root, pointer) is None:
                raise self._error(file, where, f"the reference '{one_line(written)}' leads nowhere")
        self.operations = list(self._operations(location, document))
        if not self.operations:
            raise self._error(location, ("paths",), "the description has no operation under `paths`")
        self._by_depth: dict[tuple[str, int], list[ApiOperation]] = defaultdict(list)
        # A literal segment wins over a placeholder, from the left.
        for operation in sorted(self.operations, key=lambda it: ["{" in part for part in it.template.split("/")]):
            self._by_depth[operation.method, operation.template.rstrip("/").count("/")].append(operation)
        servers = document.get("servers")
        self._base_paths = {"", *(_base_path(server) for server in (servers if isinstance(servers, list) else ()))}

    def _load(self, location: str) -> int:
        """Reads a file, once, and gives its number."""
        if location not in self._texts:
            if len(self._files) == limits.DESCRIPTION_FILES:
                raise InputError(f"the description is in more than the limit of {limits.DESCRIPTION_FILES:,} files")
            text = self._texts[location] = _text_at(location)
            data = json_in_body(text.encode(errors="replace"))
            data = parse_yaml(text, Source(Path(location))).data if data is NOT_JSON else data
            self._files.append(location)
            self.root[_FILES].append(data)
        return self._files.index(location)

    def _rewrite(self, file: str, node: Any, where: Where, seen: set[int]) -> None:
        if id(node) in seen:  # by a YAML alias
            return
        seen.add(id(node))
        in_map = bool(where) and where[-1] in _MAPS and where[-2:-1] not in (("properties",), ("schemas",))
        if isinstance(node, dict) and _is_a_schema(where):
            if node.get("type") == "file":  # Swagger's, which many a converted description still has
                node |= {"type": "string", "format": "binary"}
            self._check_type(file, node.get("type"), (*where, "type"))
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                if in_map or key not in _DATA:
                    self._rewrite(file, value, (*where, key), seen)
            elif isinstance(value, str) and (
                key in ("$ref", "$dynamicRef") or (where[-2:] == ("discriminator", "mapping"))
            ):
                is_name = key not in ("$ref", "$dynamicRef") and not re.search(r"[#/]", value)
                node[key] = self._pointer(file, (*where, key), f"#/components/schemas/{value}" if is_name else value)

    def _check_type(self, file: str, written: Any, where: Where) -> None:
        """Nothing can be held to an unknown type, so its operation would pass unjudged."""
        for name in written if isinstance(written, list) else [written]:
            if isinstance(name, str) and name not in TYPES:
                raise self._error(file, where, f"the type '{one_line(name)}' is unknown; use one of {', '.join(TYPES)}")

    def _pointer(self, file: str, where: Where, written: str) -> str:
        address, _, fragment = written.partition("#")
        if "://" in file:
            target = same_origin(file, address or file)
        elif re.match(r"//|[A-Za-z][\w+.-]*:", address):
            target = None
        else:
            target = str((Path(file).parent / unquote(address)).resolve()) if address else file
        if not target:
            cause = f"'{one_line(written)}' is on another host, and is not fetched; put a copy beside the description"
            raise self._error(file, where, cause)
        try:
            pointer = f"#/{_FILES}/{self._load(target)}{fragment}"
        except InputError as error:
            raise self._error(file, where, f"{error}\n  which is named here:") from None
        self._references.append((file, where, written, pointer))
        return pointer

    def _operations(self, file: str, document: Schema) -> Iterator[ApiOperation]:
        for template, written in flatten(document.get("paths"), self.root).items():
            item = flatten(written, self.root)
            for method in item.keys() & _METHODS if template.startswith("/") else ():
                where, spec = ("paths", template, method), item[method]
                lists = [item.get("parameters", []), dig(spec, "parameters") or []]
                if not (isinstance(spec, dict) and all(isinstance(listed, list) for listed in lists)):
                    raise self._error(file, where, "an operation is a mapping, and its `parameters` are a list")
                parameters = [flatten(parameter, self.root) for listed in lists for parameter in listed]
                if not all(isinstance(it.get("name"), str) and it.get("in") in _PLACES for it in parameters):
                    cause = f"each parameter needs a `name`, and as its `in` one of {', '.join(_PLACES)}"
                    raise self._error(file, (*where, "parameters"), cause)
                merged = {(parameter["in"], parameter["name"]): parameter for parameter in parameters}
                yield ApiOperation(method.upper(), template, self.root, spec | {"parameters": [*merged.values()]})

    def _error(self, file: str, where: Where, cause: str) -> InputError:
        """JSON is read without its lines, which only an error needs."""
        return parse_yaml(self._texts[file], Source(Path(file))).error(where, cause)

    def find(self, request: ApiRequest, base_path: str = "") -> tuple[ApiOperation, dict[str, str]] | None:
        """The request's operation, and the values in its path. That may begin with the path of a server's URL."""
        for base in sorted({*self._base_paths, base_path.rstrip("/")}, key=len, reverse=True):
            path = request.path.removeprefix(base)
            for operation in self._by_depth.get((request.method, path.rstrip("/").count("/")), ()):
                if found := operation.pattern.fullmatch(path):
                    names = PLACEHOLDER.findall(operation.template)
                    return operation, dict(zip(names, map(unquote, found.groups()), strict=True))
        return None


def load_description(location: str) -> Description:
    """Reads it once, however many copies of a lab use it."""
    return _cached(location, os.path.getmtime(location) if os.path.isfile(location) else 0)


@lru_cache(maxsize=16)
def _cached(location: str, _modified_at: float) -> Description:
    return Description(location)


def _base_path(server: Any) -> str:
    url = PLACEHOLDER.sub(lambda found: str(dig(server, "variables", found[1], "default")), str(dig(server, "url")))
    return re.sub(r"^[^/]*(//[^/]*)?", "", url).rstrip("/")


def _text_at(location: str) -> str:
    if "://" not in location:
        return read_text(Path(location), limits.DESCRIPTION_BYTES)
    try:
        answer = fetch("GET", location, {"accept": "*/*"}, timeout=_FETCH_SECONDS)
    except (Disconnected, TimedOut, ValueError) as error:
        raise InputError(f"{location} cannot be fetched: {error or 'it did not answer in time'}") from None
    if answer.status != 200:
        raise InputError(f"{location} cannot be fetched: it answered HTTP {answer.status}")
    return decode_text(answer.body, location, limits.DESCRIPTION_BYTES)
