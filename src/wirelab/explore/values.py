"""Plain arguments that fit a JSON Schema."""

import math
import re
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab.explore import texts
from wirelab.explore.operations import Json, terms
from wirelab.explore.steps import Fresh, example_of, mapped, mark_for, without_marks
from wirelab.protocol.json_schema import Schema, is_number, misfit_of, properties, required
from wirelab.values.patterns import Pattern
from wirelab.values.schemas import branches

MAX_SIZE = 4096  # of a text or a list that is built to meet a bound
# What a schema that is wrong, or too tangled, can raise.
SCHEMA_ERRORS = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError)

_MAX_DEPTH = 8
_MAX_VALUES = 10_000
_LATER = {"end", "to", "until", "max", "maximum", "high", "upper", "before", "last", "stop", "target", "out"}
_WAITS = re.compile(
    r"(.*_)?(ms|millis|milliseconds|seconds|secs?|duration|delay|sleep|wait|interval)(_s)?|.*[a-z](Ms|Seconds)"
)
# Numbers that name something on the server's machine get only values that name nothing: the discard port, and a
# process id above any that a system gives out.
_FIXED_NUMBERS = {"port": 9, "pid": 4_194_305}
# A large one of these could use up the machine's memory.
_WORK = {"count", "n", "size", "time", "length", "width", "height", "repeat", "depth", "step", "iteration", "round"}
_WORK |= {"exponent", "power", "digit", "num", "precision", "indent", "sample", "copy", "worker", "thread", "byte"}
_USUAL_NUMBERS = {"year": 2026, "offset": 0, "skip": 0, "index": 0, "limit": 10, "rows": 3, "cols": 3, "columns": 3}


@dataclass(frozen=True, eq=False)
class Slot:
    """A place in the arguments, with the schema of one branch for it."""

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

    @cached_property
    def kind(self) -> texts.Kind:
        return texts.kind_of(self.schema, self.name)

    @property
    def choices(self) -> list[Any] | None:
        """The only values that it takes, if it lists them."""
        if "const" in self.schema:
            return [self.schema["const"]]
        return self.schema["enum"] if isinstance(self.schema.get("enum"), list) and self.schema["enum"] else None

    @property
    def is_a_wait(self) -> bool:
        return self.is_number and bool(_WAITS.fullmatch(self.name))

    @property
    def fixed_number(self) -> int | None:
        words = terms(self.name)
        return _FIXED_NUMBERS.get("pid" if words[-2:] == ["process", "id"] else "".join(words[-1:]))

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
        return max(low, default=-math.inf), min(high, default=math.inf)

    def fits(self, value: Any) -> bool:
        return self._misfit(example_of(value)) is None

    @cached_property
    def _misfit(self) -> Callable[[Any], str | None]:
        return misfit_of(self.schema)


def asks_for_work(name: str) -> bool:
    """Whether a number of this name says how much to do."""
    return bool(_WORK & set(terms(name)))


def _has(schema: Schema, key: str) -> bool:
    return is_number(schema.get(key))


def plain_values(slot: Slot) -> list[Any]:
    """Unremarkable values for a text, a number or a boolean, the likeliest to be taken first. Never empty."""
    if slot.choices:
        return sorted(slot.choices, key=lambda choice: choice in ("", None))
    if slot.type in ("boolean", "null"):
        return [False, True] if slot.type == "boolean" else [None]
    is_later = bool(_LATER & set(terms(slot.name))) or any(part != 0 for part in slot.where if isinstance(part, int))
    return _numbers(slot, is_later) if slot.is_number else _strings(slot, is_later)


def _numbers(slot: Slot, is_later: bool) -> list[Any]:
    if slot.fixed_number:
        return [slot.fixed_number]
    (low, high), step = slot.bounds(), slot.schema.get("multipleOf", 1)
    usual = _USUAL_NUMBERS.get(slot.name) or _USUAL_NUMBERS.get("".join(terms(slot.name)[-1:]), 1)
    position = sum(part for part in slot.where if isinstance(part, int))
    wanted = [0.01, 0, 1] if slot.is_a_wait else [usual + (position or 4) * is_later, 2, 10, 0, 100]
    inside = [min(max(number, low), high) for number in wanted]
    near = [math.ceil(inside[0] / step) * step + offset * step for offset in (*range(20), *range(-1, -20, -1))]
    tries = [number if number % 1 else int(number) for number in [*inside, *near]]
    fitting = [number for number in dict.fromkeys(tries[:5]) if slot.fits(number)]
    return fitting or next(([number] for number in tries if slot.fits(number)), [1])


def _strings(slot: Slot, is_later: bool) -> list[Any]:
    (shortest, longest), mark = slot.lengths, mark_for(slot.where)
    plain = [text.replace("@@", mark, 1) for text in slot.kind.plain or ("@@.txt",)]
    if slot.kind is texts.TIME and "format" in slot.schema:
        plain = plain[2:4]
    if slot.kind in (texts.DATE, texts.TIME, texts.MOMENT):
        plain = plain[is_later::2]
    elif is_later and mark not in plain[0]:
        plain = [*plain[1:2], plain[0], *plain[2:]]
    if slot.kind is texts.UUID:
        return [Fresh(lambda seed: str(uuid.UUID(int=Random(seed).getrandbits(128), version=4)))]
    if fitting := [text for text in (text.ljust(shortest, "x") for text in plain) if slot.fits(text)]:
        return fitting
    pattern = slot.pattern
    if pattern and (simplest := pattern.text()) is not None:
        varied = Fresh(lambda seed: pattern.text(4, Random(seed)))
        return [varied, simplest] if slot.fits(varied) and varied.example != simplest else [simplest]
    return [Fresh(lambda seed: seed[3:].ljust(shortest, "x")[:longest])]


class Builder:
    """Builds a value for a schema, and asks `choose` for each text, number and boolean in it."""

    def __init__(self, root: Any, choose: Callable[[Slot], Any] = lambda slot: plain_values(slot)[0]) -> None:
        self.root, self.choose, self._budget = root, choose, _MAX_VALUES

    def arguments(self, optional: Collection[str] = ()) -> Json:
        """The required arguments, and those named. A schema that is wrong gives none, never an exception."""
        self._budget = _MAX_VALUES
        try:
            return self._object(self.slot(self.root, ()), optional)
        except SCHEMA_ERRORS:
            return {}

    def slots(self, schema: Any, where: Where) -> list[Slot]:
        return [Slot(where, branch) for branch in branches(schema, self.root)]

    def slot(self, schema: Any, where: Where) -> Slot:
        # Null says least about a tool, but it is what ends a recursive schema.
        is_deep = len(where) > _MAX_DEPTH // 2
        return min(self.slots(schema, where), key=lambda slot: (slot.type == "null") != is_deep)

    def slot_at(self, where: Where) -> Slot:
        slot = self.slot(self.root, ())
        for part in where:
            known = properties(slot.schema)
            inner = item_schema(slot.schema, part) if isinstance(part, int) else known.get(part)
            slot = self.slot(inner, (*slot.where, part))
        return slot

    def value(self, schema: Any, where: Where) -> Any:
        self._budget = _MAX_VALUES
        return self._value(schema, where)

    def _value(self, schema: Any, where: Where) -> Any:
        self._budget -= 1
        if len(where) > _MAX_DEPTH or self._budget < 0:
            return None
        slot = self.slot(schema, where)
        if slot.choices or slot.type not in ("object", "array"):
            return self.choose(slot)
        return self._object(slot) if slot.type == "object" else self._array(slot)

    def _object(self, slot: Slot, optional: Collection[str] = ()) -> Json:
        schema = slot.schema
        known, names = properties(schema), required(schema)
        for name in known:
            if name not in names and (name in optional or len(names) < schema.get("minProperties", 0)):
                names.append(name)
        for name in names:
            names.extend(other for other in schema.get("dependentRequired", {}).get(name, []) if other not in names)
        is_map = bool(slot.where) and not known and schema.get("additionalProperties") is not False
        keys = dict(schema.get("propertyNames") or {}).get("enum") or [f"key{n}" for n in range(MAX_SIZE)]
        names += keys[len(names) : min(max(schema.get("minProperties", 0), is_map), schema.get("maxProperties", 1e9))]
        extra = schema.get("additionalProperties")
        return {name: self._value(known.get(name, extra), (*slot.where, name)) for name in names}

    def _array(self, slot: Slot) -> list[Any]:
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


def declared_values(slot: Slot) -> list[Any]:
    """The schema's own default and examples."""
    examples = slot.schema.get("examples")
    values = [slot.schema.get("default"), *(examples if isinstance(examples, list) else ())]
    return [value for value in values if value is not None]


def plain_arguments(schema: Any, optional: Collection[str] = ()) -> Json:
    """Arguments as plain JSON, for a person to start from. Defaults and examples are preferred."""
    built = Builder(schema, lambda slot: [*declared_values(slot), *plain_values(slot)][0]).arguments(optional)
    arguments: Json = mapped(example_of(built), without_marks)
    return arguments
