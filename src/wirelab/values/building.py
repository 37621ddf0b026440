"""Builds a value that fits a JSON Schema, be it a tool's arguments or an API's answer."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from wirelab._util.source import Where, key_of
from wirelab.protocol.json_schema import Schema, is_number, misfit_of, properties, required
from wirelab.values.patterns import Pattern
from wirelab.values.schemas import branches

MAX_SIZE = 4096  # of a text or a list that is built to meet a bound
# What a schema that is wrong, or too tangled, can raise.
SCHEMA_ERRORS = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError)

_MAX_DEPTH = 8
_MAX_VALUES = 10_000


@dataclass(frozen=True, eq=False)
class SchemaSlot:
    """A place in a value, with the schema of one branch for it."""

    where: Where
    schema: Schema

    @property
    def name(self) -> str:
        return key_of(self.where)

    @cached_property
    def type(self) -> str:
        schema, declared = self.schema, self.schema.get("type")
        if isinstance(declared, str):
            return declared
        if schema.keys() & {"properties", "required"} or not self.where:
            return "object"
        return "array" if "items" in schema else "number" if schema.keys() & {"minimum", "maximum"} else "string"

    @property
    def is_number(self) -> bool:
        return self.type in ("integer", "number")

    @property
    def choices(self) -> list[Any] | None:
        """The only values that it takes, if it lists them."""
        if "const" in self.schema:
            return [self.schema["const"]]
        return self.schema["enum"] if isinstance(self.schema.get("enum"), list) and self.schema["enum"] else None

    @cached_property
    def pattern(self) -> Pattern | None:
        text, lengths = self.schema.get("pattern"), self.lengths
        return Pattern(text, *lengths) if isinstance(text, str) else None

    @property
    def lengths(self) -> tuple[int, int]:
        return min(self.schema.get("minLength", 0), MAX_SIZE), self.schema.get("maxLength", MAX_SIZE)

    def bounds(self) -> tuple[float, float]:
        """The least and the greatest number that fit, which are infinite where there is no bound."""
        schema, gap = self.schema, 1 if self.type == "integer" else 0.001
        low = [schema[key] + add for key, add in (("minimum", 0), ("exclusiveMinimum", gap)) if _has(schema, key)]
        high = [schema[key] - cut for key, cut in (("maximum", 0), ("exclusiveMaximum", gap)) if _has(schema, key)]
        # OpenAPI 3.0 and draft 4 say with a flag that a bound is exclusive.
        low = [bound + gap for bound in low] if schema.get("exclusiveMinimum") is True else low
        high = [bound - gap for bound in high] if schema.get("exclusiveMaximum") is True else high
        return max(low, default=-math.inf), min(high, default=math.inf)

    def fits(self, value: Any) -> bool:
        return self._misfit(value) is None

    def numbers_near(self, wanted: Sequence[float]) -> list[Any]:
        """Those of these numbers that fit once they are within the bounds, or else one near the first."""
        (low, high), step = self.bounds(), self.schema.get("multipleOf", 1)
        inside = [min(max(number, low), high) for number in wanted]
        near = [math.ceil(inside[0] / step) * step + offset * step for offset in (*range(20), *range(-1, -20, -1))]
        tries = [number if number % 1 else int(number) for number in [*inside, *near]]
        fitting = [number for number in dict.fromkeys(tries[: len(wanted)]) if self.fits(number)]
        return fitting or next(([number] for number in tries if self.fits(number)), [1])

    @cached_property
    def _misfit(self) -> Callable[[Any], str | None]:
        flags = [key for key in ("exclusiveMinimum", "exclusiveMaximum") if isinstance(self.schema.get(key), bool)]
        return misfit_of({key: value for key, value in self.schema.items() if key not in flags})


AnySlot = TypeVar("AnySlot", bound=SchemaSlot)


def _has(schema: Schema, key: str) -> bool:
    return is_number(schema.get(key))


class ValueBuilder(Generic[AnySlot]):
    """Builds a value for a schema, and asks `choose` for each text, number and boolean in it."""

    def __init__(
        self,
        root: Any,
        choose: Callable[[AnySlot], Any],
        slot_type: type[AnySlot],
        is_wanted: Callable[[str, Any], bool] = lambda name, schema: False,
    ) -> None:
        """`is_wanted` says which optional members an object gets, down to half of the greatest depth."""
        self.root, self.choose, self._slot_type, self._is_wanted = root, choose, slot_type, is_wanted
        self._budget = _MAX_VALUES
        self._branches: dict[int, tuple[Any, list[Schema]]] = {}  # by a schema's id; the schema is kept to hold that

    def arguments(self, optional: Collection[str] = ()) -> dict[str, Any]:
        """The required arguments, and those named. A schema that is wrong gives none, never an exception."""
        self._budget = _MAX_VALUES
        try:
            return self._object(self.slot(self.root, ()), optional)
        except SCHEMA_ERRORS:
            return {}

    def slots(self, schema: Any, where: Where) -> list[AnySlot]:
        if id(schema) not in self._branches:
            self._branches[id(schema)] = schema, branches(schema, self.root)
        return [self._slot_type(where, branch) for branch in self._branches[id(schema)][1]]

    def slot(self, schema: Any, where: Where) -> AnySlot:
        # Null says least about a tool, but it is what ends a recursive schema.
        is_deep = len(where) > _MAX_DEPTH // 2
        return min(self.slots(schema, where), key=lambda slot: (slot.type == "null") != is_deep)

    def slot_at(self, where: Where) -> AnySlot:
        slot = self.slot(self.root, ())
        for part in where:
            known = properties(slot.schema)
            inner = item_schema(slot.schema, part) if isinstance(part, int) else known.get(part)
            slot = self.slot(inner, (*slot.where, part))
        return slot

    def value(self, schema: Any, where: Where) -> Any:
        self._budget = _MAX_VALUES
        return self._value(schema, where)

    def wants(self, where: Where, name: str, schema: Any) -> bool:
        """Whether the object at that place gets this optional member."""
        return len(where) <= _MAX_DEPTH // 2 and self._is_wanted(name, schema)

    def _value(self, schema: Any, where: Where) -> Any:
        self._budget -= 1
        if len(where) > _MAX_DEPTH or self._budget < 0:
            return None
        slot = self.slot(schema, where)
        if slot.choices or slot.type not in ("object", "array"):
            return self.choose(slot)
        return self._object(slot) if slot.type == "object" else self._array(slot)

    def _object(self, slot: AnySlot, optional: Collection[str] = ()) -> dict[str, Any]:
        schema = slot.schema
        known, names = properties(schema), required(schema)
        for name, member in known.items():
            is_wanted = name in optional or self.wants(slot.where, name, member)
            if name not in names and (is_wanted or len(names) < schema.get("minProperties", 0)):
                names.append(name)
        for name in names:
            names.extend(other for other in schema.get("dependentRequired", {}).get(name, []) if other not in names)
        is_map = bool(slot.where) and not known and schema.get("additionalProperties") is not False
        # Not "key", under which a value would be taken for a secret.
        keys = dict(schema.get("propertyNames") or {}).get("enum") or [f"field{n}" for n in range(MAX_SIZE)]
        names += keys[len(names) : min(max(schema.get("minProperties", 0), is_map), schema.get("maxProperties", 1e9))]
        extra = schema.get("additionalProperties")
        return {name: self._value(known.get(name, extra), (*slot.where, name)) for name in names}

    def _array(self, slot: AnySlot) -> list[Any]:
        schema = slot.schema
        wanted = max(schema.get("minItems", 0), len(_fixed_items(schema)), len(slot.where) <= _MAX_DEPTH // 2)
        count = min(wanted, schema.get("maxItems", MAX_SIZE), MAX_SIZE)
        items = [self._value(item_schema(schema, index), (*slot.where, index)) for index in range(count)]
        choices = self.slot(item_schema(schema, 0), (*slot.where, 0)).choices
        return choices[:count] if choices and count > 1 and schema.get("uniqueItems") else items


def _fixed_items(schema: Schema) -> list[Any]:
    return list(schema["items"] if isinstance(schema.get("items"), list) else schema.get("prefixItems", []))


def item_schema(schema: Schema, index: int) -> Any:
    fixed = _fixed_items(schema)
    return fixed[index] if index < len(fixed) else schema.get("items", schema.get("contains"))
