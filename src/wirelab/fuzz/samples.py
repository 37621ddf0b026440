"""Valid arguments from a JSON Schema."""

import math
import re
import string
from re import _parser as regex_parser  # type: ignore[attr-defined]
from typing import Any

from wirelab.protocol.json_schema import Schema, flatten, is_number, merge, properties, required

_MAX_DEPTH = 8
_MAX_SIZE = 4096
_MAX_VALUES = 10_000
# Addresses are reserved ones, so a tool that follows them reaches nobody.
_FORMATS = {
    "date-time": "2026-01-15T12:00:00Z",
    "date": "2026-01-15",
    "time": "12:00:00Z",
    "duration": "PT1S",
    "email": "sample@example.invalid",
    "hostname": "example.invalid",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.invalid/",
    "url": "https://example.invalid/",
    "uri-reference": "https://example.invalid/",
    "uuid": "3f2b8c1e-5d4a-4b6f-9a7e-0c1d2e3f4a5b",
    "byte": "c2FtcGxl",
    "json-pointer": "/sample",
}
_BY_NAME = _FORMATS | {"timezone": "UTC", "tz": "UTC", "time": "12:00", "host": "example.invalid"}
_TEXT_TYPES = ("string", ["string", "null"], ["null", "string"])
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def sample_arguments(input_schema: Any, *, text: str | None = None) -> dict[str, Any]:
    """The required arguments of a tool, with plain values; defaults and examples are preferred.

    With `text`, every argument that takes free text gets that, the optional ones at the top level too.
    A schema that is too tangled, or wrong, gives arguments that may not fit it, never an exception.
    """
    try:
        value = _Sampler(input_schema, text).value(input_schema, "", 0)
    except (TypeError, ValueError, ArithmeticError, LookupError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class _Sampler:
    def __init__(self, root: Any, text: str | None) -> None:
        self.root, self.text, self.budget = root, text, _MAX_VALUES

    def value(self, schema: Any, name: str, depth: int, nth: int = 0) -> Any:
        self.budget -= 1
        if depth > _MAX_DEPTH or self.budget < 0:
            return None
        schema = self._one_branch(schema, depth)
        if "const" in schema:
            return schema["const"]
        if self._takes_text(schema, name):
            return f"{self.text}{nth or ''}"
        if not nth and depth and schema.get("default") is not None:
            return schema["default"]
        for key in ("enum", "examples"):
            if isinstance(schema.get(key), list) and len(schema[key]) > nth:
                return schema[key][nth]
        match _type_of(schema, depth):
            case "object":
                return self._object(schema, depth, nth)
            case "array":
                return self._array(schema, name, depth)
            case "integer" | "number" as kind:
                return _number(schema, kind == "integer", nth)
            case "boolean":
                return bool(nth)
            case "null":
                return None
        return _string(schema, name, nth)

    def _one_branch(self, schema: Any, depth: int) -> Schema:
        flat = flatten(schema, self.root)
        for key in ("anyOf", "oneOf"):
            if isinstance(flat.get(key), list) and flat[key]:
                branches = [flatten(branch, self.root) for branch in flat.pop(key)]
                # Null says least about a tool, but it is what ends a recursive schema.
                deep = depth > _MAX_DEPTH // 2
                branch = min(branches, key=lambda each: (each.get("type") == "null") != deep)
                flat = self._one_branch(merge(branch, flat), depth)
        return flat

    def _takes_text(self, schema: Schema, name: str) -> bool:
        if self.text is None or schema.get("type") not in _TEXT_TYPES or _last_word(name) in _BY_NAME:
            return False
        fits = schema.get("minLength", 0) <= len(self.text) < schema.get("maxLength", math.inf)
        return fits and not schema.keys() & {"enum", "pattern", "format", "contentEncoding"}

    def _object(self, schema: Schema, depth: int, nth: int) -> dict[str, Any]:
        known, names = properties(schema), required(schema)
        for name in known:
            wanted = depth == 0 and self._takes_text(self._one_branch(known[name], depth), name)
            if name not in names and (wanted or len(names) < schema.get("minProperties", 0)):
                names.append(name)
        for name in names:
            names.extend(other for other in schema.get("dependentRequired", {}).get(name, []) if other not in names)
        names += [f"key{n}" for n in range(len(names), min(schema.get("minProperties", 0), _MAX_SIZE))]
        extra = schema.get("additionalProperties")
        return {name: self.value(known.get(name, extra), name, depth + 1, nth) for name in names}

    def _array(self, schema: Schema, name: str, depth: int) -> list[Any]:
        items = schema.get("items", schema.get("contains"))
        fixed = items if isinstance(items, list) else schema.get("prefixItems", [])
        wanted = max(schema.get("minItems", 0), len(fixed), 1 if depth <= _MAX_DEPTH // 2 else 0)
        count = min(wanted, schema.get("maxItems", _MAX_SIZE), _MAX_SIZE)
        unique = bool(schema.get("uniqueItems"))
        return [self.value(fixed[n] if n < len(fixed) else items, name, depth + 1, n * unique) for n in range(count)]


def _type_of(schema: Schema, depth: int) -> str:
    declared = schema.get("type")
    if isinstance(declared, list):
        declared = next((kind for kind in declared if kind != "null"), "null")
    if isinstance(declared, str):
        return declared
    if schema.keys() & {"properties", "required"} or depth == 0:
        return "object"
    return "array" if "items" in schema else "number" if schema.keys() & {"minimum", "maximum"} else "string"


def _number(schema: Schema, whole: bool, nth: int) -> float:
    def bound(key: str, otherwise: float) -> float:
        return float(schema[key]) if is_number(schema.get(key)) else otherwise

    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    low, high = max(bound("minimum", -math.inf), above), min(bound("maximum", math.inf), below)
    step = bound("multipleOf", 1)
    nearest = math.ceil(min(max(1, low), high) / step)
    candidates = [(nearest + offset) * step for offset in (*range(20), *range(-1, -20, -1))] + [(low + high) / 2]
    fitting = [n for n in candidates if low <= n <= high and above < n < below and not (whole and n % 1)]
    chosen = fitting[nth % len(fitting)] if fitting else 1
    return chosen if chosen % 1 else int(chosen)


def _last_word(name: str) -> str:
    return re.split(r"[_\-]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()


def _string(schema: Schema, name: str, nth: int) -> str:
    shortest, longest = min(schema.get("minLength", 0), _MAX_SIZE), schema.get("maxLength", _MAX_SIZE)
    known = _FORMATS.get(schema.get("format", "")) or _BY_NAME.get(_last_word(name))
    plain = (known or f"{nth or ''}sample").ljust(shortest, "x")[:longest]
    if not isinstance(schema.get("pattern"), str):
        return plain
    try:
        parsed = regex_parser.parse(schema["pattern"])
    except re.error:
        return plain
    if known and "format" in schema:
        return plain
    # The server's pattern is never run: a hostile one could take for ever.
    candidates = (_matching(parsed, repeats) for repeats in (1, 0, *range(2, 65), shortest))
    return next((each for each in candidates if shortest <= len(each) <= longest), plain)


def _matching(parsed: Any, repeats: int) -> str:
    """Text that a parsed regular expression matches, taking each repetition about `repeats` times."""
    text = ""
    for operator, operand in parsed:
        match operator.name:
            case "LITERAL":
                text += chr(operand)
            case "ANY" | "NOT_LITERAL":
                text += "b" if operand == ord("a") else "a"
            case "IN":
                text += _member(operand)
            case "BRANCH":
                text += _matching(operand[1][0], repeats)
            case "SUBPATTERN":
                text += _matching(operand[-1], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _matching(operand[2], repeats) * min(max(operand[0], repeats), operand[1], _MAX_SIZE)
        text = text[:_MAX_SIZE]
    return text


def _member(items: list[tuple[Any, Any]]) -> str:
    def holds(kind: str, operand: Any, character: str) -> bool:
        if kind == "CATEGORY":
            return bool(re.match(_CATEGORIES[operand.name.removeprefix("CATEGORY_")], character))
        low, high = operand if kind == "RANGE" else (operand, operand)
        return kind != "NEGATE" and bool(low <= ord(character) <= high)

    negated = items[0][0].name == "NEGATE"
    for character in string.ascii_letters + "1234567890" + string.punctuation + " ":
        if any(holds(kind.name, operand, character) for kind, operand in items) != negated:
            return character
    kind, operand = items[0]
    return chr(operand[0] if kind.name == "RANGE" else operand if kind.name == "LITERAL" else 0xE9)
