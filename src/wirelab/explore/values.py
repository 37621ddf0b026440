"""Plain arguments that fit a JSON Schema."""

import re
import uuid
from collections.abc import Callable, Collection
from functools import cached_property
from random import Random
from typing import Any

from wirelab.explore import texts
from wirelab.explore.operations import Json, terms
from wirelab.explore.steps import Fresh, example_of, mapped, mark_for, without_marks
from wirelab.values.building import SchemaSlot, ValueBuilder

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


class Slot(SchemaSlot):
    """A place in the arguments, with what its name suggests."""

    @cached_property
    def kind(self) -> texts.Kind:
        return texts.kind_of(self.schema, self.name)

    @property
    def is_a_wait(self) -> bool:
        return self.is_number and bool(_WAITS.fullmatch(self.name))

    @property
    def fixed_number(self) -> int | None:
        words = terms(self.name)
        return _FIXED_NUMBERS.get("pid" if words[-2:] == ["process", "id"] else "".join(words[-1:]))

    def fits(self, value: Any) -> bool:
        return super().fits(example_of(value))


def asks_for_work(name: str) -> bool:
    """Whether a number of this name says how much to do."""
    return bool(_WORK & set(terms(name)))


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
    usual = _USUAL_NUMBERS.get(slot.name) or _USUAL_NUMBERS.get("".join(terms(slot.name)[-1:]), 1)
    position = sum(part for part in slot.where if isinstance(part, int))
    wanted = [0.01, 0, 1] if slot.is_a_wait else [usual + (position or 4) * is_later, 2, 10, 0, 100]
    return slot.numbers_near(wanted)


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


class Builder(ValueBuilder[Slot]):
    def __init__(self, root: Any, choose: Callable[[Slot], Any] = lambda slot: plain_values(slot)[0]) -> None:
        super().__init__(root, choose, Slot)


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
