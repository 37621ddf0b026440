"""Holds a document to `expect`, `match`, `absent` and `capture`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jsonschema_rs

from wirelab._util.errors import suggestion
from wirelab._util.secrets import redact
from wirelab._util.source import Source, Where
from wirelab._util.templates import Scope, Template, as_text
from wirelab._util.text import count, json_type, show_json
from wirelab.program.model import CaptureModel
from wirelab.protocol.wire.codec import same_json
from wirelab.protocol.wire.shapes import schema_flaws
from wirelab.values.paths import MISSING, JsonPath, PathError, escape_in_path, json_path, path_of, walk

_SHOWN = 120  # characters of a value
_IMPLIED_TYPES = {
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "pattern minLength maxLength format",
    "array": "items prefixItems contains minContains maxContains minItems maxItems uniqueItems unevaluatedItems",
    "object": "properties patternProperties additionalProperties propertyNames required minProperties maxProperties "
    "dependentRequired dependentSchemas unevaluatedProperties",
}
_TYPE_OF = {keyword: kind for kind, keywords in _IMPLIED_TYPES.items() for keyword in keywords.split()}
_HOLD_A_SCHEMA = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"} | {
    "unevaluatedItems",
    "unevaluatedProperties",
}
_HOLD_A_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_HOLD_A_MAPPING = {"properties", "patternProperties", "dependentSchemas", "$defs"}
_OTHERS = {"type", "const", "enum", "$ref", "$comment", "title", "description"}
_KEYWORDS = sorted({*_TYPE_OF, *_HOLD_A_SCHEMA, *_HOLD_A_LIST, *_HOLD_A_MAPPING, *_OTHERS})


class SchemaError(Exception):
    def __init__(self, cause: str, where: Where = ()) -> None:
        super().__init__(cause)
        self.where = where


def strict_validator(schema: Any) -> jsonschema_rs.Validator:
    return _validator(json.dumps(schema))


@lru_cache(maxsize=1024)
def _validator(text: str) -> jsonschema_rs.Validator:
    schema = tightened(json.loads(text))
    try:
        return jsonschema_rs.Draft202012Validator(schema, validate_formats=True, ignore_unknown_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = getattr(error, "message", str(error))
        raise SchemaError(
            f"this is not a valid JSON Schema: {cause}", tuple(getattr(error, "instance_path", ()))
        ) from None


def tightened(schema: Any, where: Where = ()) -> Any:
    """The schema with the types that its keywords imply. Raises SchemaError for a keyword that JSON Schema lacks."""
    if isinstance(schema, bool) and where:
        return schema
    if not isinstance(schema, dict):
        raise SchemaError("`match` takes a JSON Schema, such as {const: 1}; for an exact value use `expect`", where)
    tight = {keyword: _tighten_inside(keyword, value, (*where, keyword)) for keyword, value in schema.items()}
    implied = sorted({_TYPE_OF[keyword] for keyword in schema if keyword in _TYPE_OF})
    if "type" not in schema and len(implied) > 1:
        raise SchemaError(
            f"these keywords are for different types ({', '.join(implied)}); add `type` or `anyOf`", where
        )
    if "type" not in schema and implied:
        tight["type"] = implied[0]
    return tight


def _tighten_inside(keyword: str, value: Any, where: Where) -> Any:
    if keyword not in _KEYWORDS:
        raise SchemaError(f"unknown JSON Schema keyword '{keyword}'.{suggestion(keyword, _KEYWORDS)}", where)
    if keyword == "$ref" and not str(value).startswith("#"):
        raise SchemaError("a $ref must stay inside the schema: Wirelab fetches nothing", where)
    if keyword == "contains" and not isinstance(value, dict | bool):
        raise SchemaError("`contains` takes a schema for a list's items; for a part of a text use `pattern`", where)
    if keyword in _HOLD_A_SCHEMA:
        return tightened(value, where)
    if keyword in _HOLD_A_LIST and isinstance(value, list):
        return [tightened(item, (*where, index)) for index, item in enumerate(value)]
    if keyword in _HOLD_A_MAPPING and isinstance(value, dict):
        return {name: tightened(item, (*where, name)) for name, item in value.items()}
    return value


@dataclass(frozen=True)
class Failure:
    rule: str
    subject: str  # what was checked, without the values; failures under load are grouped by it
    line: int
    wanted: tuple[str, str]  # a value and its type, or words and nothing
    got: tuple[str, str]
    hint: str = ""

    @property
    def message(self) -> str:
        wanted, got = (f"{value} ({kind})" if kind else value for value, kind in (self.wanted, self.got))
        return f"{self.subject}: wanted {wanted}, got {got}{'; ' + self.hint if self.hint else ''}"

    def layout(self) -> list[str]:
        width = max(len(value) if kind else 0 for value, kind in (self.wanted, self.got))
        rows = [
            f"{label:<8}{value:<{width}}  ({kind})" if kind else f"{label:<8}{value}"
            for label, (value, kind) in (("wanted", self.wanted), ("got", self.got))
        ]
        return [*rows, self.hint] if self.hint else rows


class PathTemplate:
    """A path that may have variables in it."""

    def __init__(self, source: Source, where: Where, text: str) -> None:
        self.line = source.line(where)
        self.text = text
        self._template = Template(text, escape_in_path)
        try:
            self.sample = json_path(str(self._template.render(dict.fromkeys(self._template.names, 0))))
        except PathError as error:
            raise source.error(where, str(error)) from None

    def render(self, scope: Scope) -> JsonPath:
        return json_path(self._template.render(scope)) if self._template.names else self.sample


class CapturedPart:
    """A capture that takes a part of a text, or changes its type: many servers name a new id only in a sentence."""

    def __init__(self, source: Source, where: Where, model: CaptureModel) -> None:
        try:
            self._pattern = re.compile(model.pattern or "(?s)(.*)")
        except (re.error, OverflowError, RecursionError) as error:
            raise source.error((*where, "pattern"), f"this is not a valid regular expression: {error}") from None
        if self._pattern.groups != 1:
            raise source.error((*where, "pattern"), "the pattern needs one group, in ( ), around what is captured")
        self._is_integer = model.type == "integer"
        kind = "a whole number" if self._is_integer else "text"
        self.wanted = f"{kind} at {model.pattern}" if model.pattern else kind

    def of(self, value: Any) -> Any:
        """Returns the captured part of the value, or MISSING if it has none."""
        found = self._pattern.search(as_text(value))
        if not found or found[1] is None:
            return MISSING
        if not self._is_integer:
            return found[1]
        return int(found[1]) if re.fullmatch(r"-?[0-9]{1,100}", found[1]) else MISSING


class Assertions:
    """What must hold of one document. Raises InputError for a path or a schema that is not valid."""

    def __init__(
        self,
        source: Source,
        where: Where,
        expect: Mapping[str, Any],
        match: Mapping[str, Any],
        absent: Sequence[str] = (),
        capture: Mapping[str, str | CaptureModel] | None = None,
    ) -> None:
        def path(key: str, part: str | int, text: str) -> PathTemplate:
            return PathTemplate(source, (*where, key, part), text)

        self._expect = [(path("expect", text, text), Template(value)) for text, value in expect.items()]
        self._match = [
            (path("match", text, text), Template(schema), _fixed_validator(source, (*where, "match", text), schema))
            for text, schema in match.items()
        ]
        self._absent = [path("absent", index, text) for index, text in enumerate(absent)]
        given = (capture or {}).items()
        self.captures = {
            name: path("capture", name, capture if isinstance(capture, str) else capture.path)
            for name, capture in given
        }
        self._parts = {
            name: CapturedPart(source, (*where, "capture", name), capture)
            for name, capture in given
            if not isinstance(capture, str)
        }
        self.paths = [
            *(entry[0] for entry in self._expect),
            *(entry[0] for entry in self._match),
            *self._absent,
            *self.captures.values(),
        ]

    def check(self, document: Any, scope: Scope) -> list[Failure]:
        failures = []
        for template, value in self._expect:
            path, wanted = template.render(scope), value.render(scope)
            got = path.value(document)
            if not same_json(wanted, got):
                failures.append(_unequal(path, template.line, wanted, got, document))
        for template, schema, fixed in self._match:
            path = template.render(scope)
            got = path.value(document)
            if got is MISSING or (path.steps is None and not got):
                wanted = (show_json(schema.render(scope), _SHOWN), "")
                failures.append(Failure("match", path.text, template.line, wanted, *_nothing(path, document)))
            elif flaws := schema_flaws(fixed or strict_validator(schema.render(scope)), got):
                wanted = (show_json(schema.render(scope), _SHOWN), "")
                hint = "; ".join(f"at {path_of(at, path.text)}: {why}" if at else why for at, why in flaws[:3])
                failures.append(Failure("match", path.text, template.line, wanted, _typed(got), hint))
        for template in self._absent:
            path = template.render(scope)
            if path.select(document):
                failures.append(
                    Failure("absent", path.text, template.line, ("nothing", ""), _typed(path.value(document)))
                )
        return failures

    def capture(self, document: Any, scope: Scope) -> tuple[dict[str, tuple[Where, Any]], list[Failure]]:
        captured, failures = {}, []
        for name, template in self.captures.items():
            path = template.render(scope)
            selected = path.select(document)
            if len(selected) == 1 and name in self._parts:
                part, (where, whole) = self._parts[name], selected[0]
                if (value := part.of(whole)) is MISSING:
                    failures.append(Failure("capture", path.text, template.line, (part.wanted, ""), _typed(whole)))
                else:
                    captured[name] = (where, value)
            elif len(selected) == 1:
                captured[name] = selected[0]
            else:
                got = ((count(len(selected), "value"), ""), "") if selected else _nothing(path, document)
                failures.append(Failure("capture", path.text, template.line, ("exactly one value", ""), *got))
        return captured, failures


def differences(left: Any, right: Any, where: Where = ()) -> Iterator[tuple[Where, Any, Any]]:
    """The innermost places where two values differ. A key that one lacks has the value MISSING there."""
    if isinstance(left, dict) and isinstance(right, dict):
        for key in {**left, **right}:
            yield from differences(left.get(key, MISSING), right.get(key, MISSING), (*where, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from differences(pair[0], pair[1], (*where, index))
    elif not same_json(left, right):
        yield where, left, right


def show_apart(values: Sequence[Any]) -> list[str]:
    """The values as JSON. Long ones begin shortly before they part, so that the difference is in view."""
    texts = ["nothing" if value is MISSING else redact(json.dumps(value, ensure_ascii=False)) for value in values]
    low, high = min(texts), max(texts)  # what these two share, all share
    shared = next((at for at, pair in enumerate(zip(low, high, strict=False)) if pair[0] != pair[1]), len(low))
    start = shared - 20 if shared > _SHOWN - 20 and max(map(len, texts)) > _SHOWN else 0
    lead, end = "..." if start else "", start + _SHOWN
    return [f"{lead}{text[start:end]}{'...' if text[end:] else ''}" for text in texts]


def _fixed_validator(source: Source, where: Where, schema: Any) -> Any:
    """Compiles a schema. For one with variables it only checks the keywords, and returns None."""
    try:
        template = Template(schema)
        if not template.names:
            return strict_validator(template.render({}))
        if isinstance(schema, dict):
            tightened(schema)
    except SchemaError as error:
        raise source.error((*where, *error.where), str(error)) from None
    return None


def _unequal(path: JsonPath, line: int, wanted: Any, got: Any, document: Any) -> Failure:
    if got is MISSING:
        return Failure("expect", path.text, line, _typed(wanted), *_nothing(path, document))
    where, inner_wanted, inner_got = next(differences(wanted, got))
    hint = ""
    if where:
        shown = show_apart([inner_wanted, inner_got])
        hint = f"they first differ at {path_of(where, path.text)}: {shown[0]} against {shown[1]}"
    elif path.steps is None and not isinstance(wanted, list):
        hint = "a path that can select several values always gives a list"
    shown = show_apart([wanted, got])
    return Failure("expect", path.text, line, (shown[0], json_type(wanted)), (shown[1], json_type(got)), hint)


def _typed(value: Any) -> tuple[str, str]:
    return show_json(value, _SHOWN), json_type(value)


def _nothing(path: JsonPath, document: Any) -> tuple[tuple[str, str], str]:
    """Says how far the path got."""
    steps = path.steps or ()
    reached = next((depth for depth in range(len(steps), 0, -1) if walk(document, steps[:depth]) is not MISSING), 0)
    if reached == len(steps):
        return ("nothing", ""), ""
    parent, name = walk(document, steps[:reached]), path_of(steps[:reached])
    if steps[0] == "json" and not reached and "text" in document:
        return (
            "nothing",
            "",
        ), f"the result has no structured content, and its text is not JSON: {_typed(document['text'])[0]}"
    if isinstance(parent, dict):
        return ("nothing", ""), f"{name} has no '{steps[reached]}'.{suggestion(str(steps[reached]), parent)}"
    return ("nothing", ""), f"{name} is {_typed(parent)[0]}"
