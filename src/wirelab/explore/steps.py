"""The steps of a generated program: a scenario's steps, with symbolic values so that they can be sent again.

A value in a step is plain JSON, a `Ref` to what an earlier step sent or got, or a text with marks in it. A mark is a
made-up word. Each is replaced by a new one whenever its step is sent, so that a name is never taken already, and so
that what one call stored can be recognised in the result of another.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from wirelab._util.source import Where
from wirelab._util.templates import as_text
from wirelab.explore.operations import Json, Operation
from wirelab.values.paths import MISSING, json_path, leaves, walk

MARK = re.compile(r"wlq[a-z]{5}")
RUN_MARK = "wlqrunid"  # a scenario's ${run.id}: new for each program, and the same in all its steps
INDEX = "{wirelab-index}"  # in a step with copies, stands for the number of each
SENT = "with"  # the key of the arguments in a result's document

_MARKS = 26**5
_STRIDE = 7_368_787  # shares no factor with _MARKS, so no mark comes twice


def mark_for(*what: object) -> str:
    return _spell(zlib.crc32(repr(what).encode()))


def without_marks(value: Any) -> Any:
    """A text with an ordinary word of the same length in place of each mark."""
    return MARK.sub("specimen", value) if isinstance(value, str) else value


def _spell(number: int) -> str:
    return "wlq" + "".join(chr(97 + number // 26**place % 26) for place in range(5))


class Marks:
    """The marks of one run, in an order that the seed decides."""

    def __init__(self, seed: int | str) -> None:
        self._at = zlib.crc32(str(seed).encode())

    def new(self) -> str:
        self._at = (self._at + _STRIDE) % _MARKS
        return _spell(self._at)

    def jump(self) -> None:
        """Leaves the marks that an earlier run with this seed has stored on the server."""
        self._at = zlib.crc32(str(self._at).encode())


@dataclass(frozen=True, eq=False)
class Fresh:
    """A value that has no room for a mark, and is made anew from one."""

    make: Callable[[str], Any]

    @cached_property
    def example(self) -> Any:
        return self.make(mark_for())


@dataclass(frozen=True, eq=False)
class Ref:
    """A value from an earlier step's arguments or result."""

    step: "Step"
    where: Where
    example: Any  # what it was when it was learnt; it is sent as the same type
    pattern: str = ""  # picks it out of a longer text
    query: str = ""  # a JSONPath with a filter or a wildcard, from which `where` goes on

    def value_in(self, document: Json) -> Any:
        """MISSING if it is not there."""
        selected = json_path(self.query).value(document) if self.query else [document]
        value = walk(selected[0], self.where) if len(selected) == 1 else MISSING
        if value is not MISSING and self.pattern:
            found = re.search(self.pattern, as_text(value))
            value = found[1] if found else MISSING
        if isinstance(self.example, str) and type(value) is int:
            return str(value)
        is_digits = isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}", value)
        return int(value) if type(self.example) is int and is_digits else value


@dataclass(frozen=True, eq=False)
class Joined:
    """A text with values from earlier steps inside it."""

    parts: tuple[str | Ref, ...]

    @property
    def example(self) -> str:
        return "".join(as_text(part.example) if isinstance(part, Ref) else part for part in self.parts)


@dataclass(frozen=True, eq=False)
class Step:
    operation: Operation
    arguments: Json = field(default_factory=dict)
    after: tuple["Step", ...] = ()  # what must come first, besides the steps that its arguments refer to
    only_if: object = None  # the key of a step that must have worked
    copies: int = 1  # sent at once
    in_turn: bool = False  # the copies are sent one after another instead
    pause: float = 0.0  # seconds, before it is sent
    keys: Json = field(default_factory=dict)  # any other key of a scenario's step, such as `as` or `answer`
    is_given: bool = False  # it is one of the user's own, as they wrote it
    group: object = None  # neighbours that share one are sent at the same time
    key: object = field(default_factory=object)  # the same for every version of the step, so references hold
    origin: object = field(default_factory=object)  # the same for the further steps that are made from it, too

    def __repr__(self) -> str:
        """Short, since the steps that it depends on would be spelt out once for each way to them."""
        return f"<step {self.operation.name} {id(self.key):#x}>"

    def with_arguments(self, arguments: Json) -> "Step":
        """Another version of this step."""
        return replace(self, arguments=arguments, is_given=False)

    def again(self, **changes: Any) -> "Step":
        """A further step like this one."""
        changes.setdefault("is_given", self.is_given and "arguments" not in changes)
        return replace(self, key=object(), **changes)

    def pointed_at(self, others: Mapping[object, "Step"]) -> "Step":
        """A further step like this one, which depends on `others` in place of the steps with those keys."""

        def moved(value: Any) -> Any:
            if isinstance(value, Joined):
                return Joined(tuple(map(moved, value.parts)))
            is_moved = isinstance(value, Ref) and value.step.key in others
            return replace(value, step=others[value.step.key]) if is_moved else value

        after = tuple(others.get(step.key, step) for step in self.after)
        return self.again(
            arguments=mapped(self.arguments, moved), keys=mapped(self.keys, moved), after=after, is_given=self.is_given
        )

    @cached_property
    def refs(self) -> dict[Where, Ref]:
        return {where: value for where, value in leaves(self.arguments) if isinstance(value, Ref)}

    @cached_property
    def all_refs(self) -> list[Ref]:
        """Those inside longer texts and in its other keys too."""
        values = [value for _, value in leaves([self.arguments, self.keys])]
        parts = (part for value in values for part in (value.parts if isinstance(value, Joined) else [value]))
        return [part for part in parts if isinstance(part, Ref)]

    @cached_property
    def setup(self) -> list["Step"]:
        """Every step that it depends on, in the order to send them."""
        return with_setup([*self.after, *(ref.step for ref in self.all_refs)])

    @property
    def takes_from_a_result(self) -> bool:
        """Whether an argument is a value that the server gave, such as an id, and not one that we sent."""
        return any(ref.where[0] != SENT for ref in self.refs.values())

    def depends_on(self, other: "Step") -> bool:
        return any(step.key is other.key for step in self.setup)


def command(verb: str, subject: Any, arguments: Json | None = None) -> Step:
    """A step that does not go to the server, such as `stub`, `hook` or `sleep`."""
    return Step(Operation(verb, str(subject)), arguments or {})


def together(*steps: Step) -> list[Step]:
    """Versions of the steps that are sent at the same time. Whatever they depend on must come before the first."""
    group = object()
    return [replace(step, group=group) for step in steps]


def with_setup(steps: Iterable[Step]) -> list[Step]:
    """The steps, each after those that it depends on. A version that is given wins over one that is referred to."""
    given = {step.key: step for step in steps}
    ordered: dict[object, Step] = {}
    for step in given.values():
        for each in (*step.setup, step):
            ordered.setdefault(each.key, given.get(each.key, each))
    return list(ordered.values())


def copied(steps: Iterable[Step]) -> list[Step]:
    """Further steps like these, which refer to each other as these do."""
    copies: dict[object, Step] = {}
    for step in steps:
        copies[step.key] = replace(step.pointed_at(copies), only_if=None)
    return list(copies.values())


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """JSON data with `change` applied to each leaf."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return [mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def example_of(value: Any) -> Any:
    """Plain JSON that looks like what would be sent."""
    return mapped(value, lambda leaf: leaf.example if isinstance(leaf, Ref | Fresh | Joined) else leaf)


def put(value: Any, where: Where, new: Any) -> Any:
    """A copy with `new` at that place. MISSING removes what is there."""
    if not where:
        return new
    first, copy = where[0], value.copy()
    if len(where) == 1 and new is MISSING:
        del copy[first]
    else:
        copy[first] = put(value[first], where[1:], new) if where[1:] else new
    return copy


def nodes(value: Any, where: Where = ()) -> Iterator[tuple[Where, Any]]:
    """Every value in JSON data, the outer ones first."""
    yield where, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(item, (*where, key))


def marks_in(value: Any) -> list[str]:
    texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
    return list(dict.fromkeys(mark for text in texts for mark in MARK.findall(text)))


def numbered(arguments: Json, index: int) -> Json:
    filled: Json = mapped(arguments, lambda leaf: leaf.replace(INDEX, str(index)) if isinstance(leaf, str) else leaf)
    return filled
