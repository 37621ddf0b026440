"""Makes up what an API might answer: a value in the shape of a schema, around whatever is known of it."""

import base64
import re
import uuid
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from random import Random
from typing import Any

import jsonschema_rs

from wirelab._util.source import Where
from wirelab._util.text import json_type
from wirelab.protocol.json_schema import Schema, flatten, properties, required
from wirelab.protocol.wire.codec import decode, encode
from wirelab.values.building import SchemaSlot, ValueBuilder

KEYS = ("id", "iid", "uuid", "gid", "sid", "key", "number", "slug")  # the fields by which a path may name a record

LISTS_FAILURES = re.compile(r"errors|failures|(failed|rejected|unprocessed)(_?(ids|items))?", re.I)
_OF_ONE_VALUE = ("type", "enum", "const", "format", "pattern", "minLength", "maxLength", "minimum", "maximum")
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


class _SuccessBuilder(ValueBuilder[SchemaSlot]):
    def _array(self, slot: SchemaSlot) -> list[Any]:
        """A success has no failures to list."""
        lists_failures = LISTS_FAILURES.fullmatch(slot.name) and not slot.schema.get("minItems")
        return [] if lists_failures else super()._array(slot)


class MadeUpValues:
    def __init__(self, root: Schema, is_for_an_error: bool = False) -> None:
        builder = ValueBuilder if is_for_an_error else _SuccessBuilder
        self._root, self._builder = root, builder(root, self._scalar, SchemaSlot, self._is_shown)
        self.start_over()

    def start_over(self) -> None:
        self._numbers = count(101)  # so that a made-up number is not taken for one of the small ones in a call

    def schema_of(self, media: Schema) -> Schema:
        """A body that is described only by an example has that example's shape."""
        named = [flatten(example, self._root).get("value") for example in flatten(media.get("examples"), {}).values()]
        example = next((value for value in (media.get("example"), *named) if isinstance(value, dict | list)), None)
        schema = self.branch(media.get("schema"))
        return _schema_like(example) if example and not (properties(schema) or "items" in schema) else schema

    def branch(self, schema: Any, like: Any = None) -> Schema:
        """The first alternative that is not null or, if there is one, the first that `like` fits."""
        options = [slot.schema for slot in self._builder.slots(schema, ())] or [{}]
        options.sort(key=lambda option: option.get("type") == "null")
        fitting = (option for option in options if options[1:] and like is not None and _fits(option, like))
        return next(fitting, options[0])

    def is_nullable(self, schema: Any) -> bool:
        options = (slot.schema for slot in self._builder.slots(schema, ()))
        return any(option.get("type") == "null" or option.get("nullable") is True for option in options)

    def value(self, written: Any, name: str = "", given: Any = None, above: Where = ()) -> Any:
        """`given`, as far as it fits the schema, with the rest made up."""
        schema, where = self.branch(written, given), (*above, name)
        if (
            type_of(schema) in ("integer", "number")
            and isinstance(given, str)
            and re.fullmatch(r"-?[0-9]{1,18}", given)
        ):
            given = int(given)
        if given is None or not _fits(schema, given):
            return self._builder.value(written, where)
        if isinstance(given, list):
            return [self.value(schema.get("items"), name, item, where) if "items" in schema else item for item in given]
        if not (isinstance(given, dict) and properties(schema)):
            return given
        shown: dict[str, Any] = {}
        for key, member in properties(schema).items():
            is_wanted = key in given or key in required(schema) or self._builder.wants(where, key, member)
            if key in given and given[key] is None and self.is_nullable(member):
                shown[key] = None
            elif is_wanted and not flatten(member, self._root).get("writeOnly"):
                shown[key] = self.value(member, key, given.get(key), where)
        return shown

    def _is_shown(self, name: str, member: Any) -> bool:
        return name != "error" and not flatten(member, self._root).get("writeOnly")

    def _scalar(self, slot: SchemaSlot) -> Any:
        schema, name, number = slot.schema, slot.name, next(self._numbers)
        if slot.choices:
            return schema["default"] if schema.get("default", ...) in slot.choices else slot.choices[0]
        if slot.type in ("boolean", "null"):
            return (
                None if slot.type == "null" else schema.get("default", name in ("ok", "success", "active", "enabled"))
            )
        if slot.is_number:
            return slot.numbers_near([number])[0]
        kind = schema.get("format") or next((it for like, it in _FORMAT_OF_NAME.items() if re.match(like, name)), "")
        example = next((it for it in (schema.get("example"), *schema.get("examples", ())) if isinstance(it, str)), None)
        if kind == "uuid":
            return str(uuid.UUID(int=number, version=4))
        if example is not None and name not in KEYS:
            return example
        if slot.pattern:
            return slot.pattern.text(6, Random(number)) or ""
        shortest, longest = slot.lengths
        return _FORMATS.get(kind, f"{name or 'text'}-{{}}").replace("{}", str(number)).ljust(shortest, "x")[-longest:]


def type_of(schema: Schema) -> Any:
    """Of one alternative; None if it does not say."""
    return schema.get("type") or ("array" if "items" in schema else "object" if "properties" in schema else None)


def _fits(schema: Schema, value: Any) -> bool:
    """Whether the value fits, apart from its members."""
    own = {
        key: kept
        for key in _OF_ONE_VALUE
        if (kept := type_of(schema) if key == "type" else schema.get(key)) is not None
    }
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
