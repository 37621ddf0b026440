"""The systematic pass: each boundary, branch and optional argument of a schema, one at a time and then in pairs."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from typing import Any

from wirelab._util.source import Where
from wirelab.explore import texts
from wirelab.explore.caution import NO_SUCH_NUMBER
from wirelab.explore.operations import Json
from wirelab.explore.reach import Reach
from wirelab.explore.steps import Ref, Step, example_of, mark_for, put
from wirelab.explore.texts import names_a_handle
from wirelab.explore.values import Slot, asks_for_work, declared_values
from wirelab.protocol.json_schema import properties, required
from wirelab.values.building import MAX_SIZE, SCHEMA_ERRORS, item_schema
from wirelab.values.paths import MISSING, walk

# An edge's rank says how soon it is tried: the lower, the likelier to show a bug.
INVALID_RANK = 2
LAST_RANK = 5

_MOST_EDGES = 1500  # of one call
_MOST_OF_A_RANK = 150  # that are played of one call; a tool of ten plain arguments stays under it
_MOST_PAIRS = 250
_DEEPEST = 5
_NUMBERS = (
    (0, -1, 1000),
    (1, 2, 0.5, 19.99, 100),
    (3, 13, 32, -0.5, 7, 2.675, 60, 256, 100_000),
    (10, 12, 24, 29, 31, 101, -1000, 1e-7, 1.0, 3_000_000),
    (2**31, 2**53 - 1),
    (2**63, 1e308),
)
_ANY_VALUES: tuple[Any, ...] = (None, 0, False, "", [], {}, 1.5, [1, "a", None], {"a": {"b": [None]}}, True)
_ODD_KEYS = ("", "a.b", "constructor", "é 漢", "id")

Option = tuple[int, Any]  # a rank and a value


@dataclass(frozen=True, eq=False)
class Edge:
    arguments: Json
    where: Where
    rank: int
    is_offered: bool = False  # the schema or the server names this very value
    is_out_of_range: bool = False
    is_invalid: bool = False  # it breaks the schema

    @property
    def value(self) -> Any:
        return walk(self.arguments, self.where)


class Edges:
    """The variations of one call."""

    def __init__(self, step: Step, reach: Reach) -> None:
        self.step, self.operation, self.knowledge = step, step.operation, reach.knowledge
        self.builder, self.is_working = reach.builder(step.operation), step.operation in reach.working

    def by_rank(self) -> dict[int, list[Edge]]:
        """The singles and, for a call that works, the pairs."""
        edges, ranked = self.singles(), dict[int, list[Edge]]()
        with suppress(*SCHEMA_ERRORS):
            edges += self.pairs(edges) if self.is_working else []
        for edge in edges:
            ranked.setdefault(edge.rank, []).append(edge)
        return {rank: _thinned(edges) for rank, edges in ranked.items()}

    def singles(self) -> list[Edge]:
        """Calls that differ in one place, valid and invalid."""
        edges: dict[str, Edge] = {repr(self.step.arguments): Edge(self.step.arguments, (), 0)}
        try:
            root = self.builder.slots(self.operation.schema, ())
            for edge in islice(self._branches(self.step.arguments, root), _MOST_EDGES):
                known = edges.setdefault(repr(edge.arguments), edge)
                if edge.rank < known.rank:
                    edges[repr(edge.arguments)] = replace(known, rank=edge.rank)
        except SCHEMA_ERRORS:
            pass  # `check` reports a schema that is wrong
        return list(edges.values())

    def pairs(self, singles: list[Edge]) -> Iterator[Edge]:
        """Valid calls that differ in two arguments, which are given their likeliest edges, or each other's values."""
        base, options = self.step.arguments, dict[Any, list[Any]]()
        for edge in singles:
            is_small = not isinstance(edge.value, int | float) or abs(edge.value) <= 100
            if len(edge.where) == 1 and edge.rank == 0 and is_small and edge.value is not MISSING:
                options.setdefault(edge.where[0], []).append(edge.value)
        for name in self.operation.properties:
            if name in base and (isinstance(base[name], Ref) or self._top_slot(name).is_a_wait):
                options.pop(name, None)
        combined = [(-1, change) for change in self._exchanged()] + [
            (row + column, {first: options[first][row], second: options[second][column]})
            for first, second in combinations(options, 2)
            for row, column in product(range(len(options[first][:12])), range(len(options[second][:12])))
        ]
        # Two free texts seldom bear on each other, as an option or a number does on the rest.
        free = {name for name in options if self._is_free_text(name)}
        combined.sort(key=lambda pair: pair[0] + 8 * (pair[1].keys() <= free))
        for number, (_, change) in enumerate(combined[:_MOST_PAIRS]):
            if not self.operation.misfit(example_of(base | change)):
                yield Edge(base | change, (), min(1 + number // 30, LAST_RANK))

    def _is_free_text(self, name: str) -> bool:
        slot = self._top_slot(name)
        return slot.type == "string" and not slot.choices and slot.kind is texts.TEXT

    def _top_slot(self, name: str) -> Slot:
        return self.builder.slot(self.operation.properties[name], (name,))

    def _exchanged(self) -> Iterator[Json]:
        """For two arguments of one kind, such as a start and an end: the same value in both, and the two swapped."""
        values = self.builder.arguments(self.operation.properties) | self.step.arguments
        for name, other in combinations([name for name in values if name in self.operation.properties], 2):
            first, second = self._top_slot(name), self._top_slot(other)
            is_alike = (first.type, first.kind, first.choices) == (second.type, second.kind, second.choices)
            if is_alike and not any(slot.is_a_wait or slot.fixed_number for slot in (first, second)):
                yield {name: values[name], other: values[name]}
                yield {name: values[other], other: values[name]}
                yield {name: values[name], other: values[other]}

    def _branches(self, arguments: Json, slots: list[Slot]) -> Iterator[Edge]:
        where = slots[0].where
        current = walk(arguments, where)
        taken = next((slot for slot in slots if isinstance(current, Ref) or slot.fits(current)), slots[0])
        for slot in slots:
            start = arguments
            if slot is not taken:
                start = put(arguments, where, self.builder.value(slot.schema, where))
                yield Edge(start, where, 0)
            yield from self._within(start, slot)
        if where:
            yield from self._invalid(arguments, taken)

    def _within(self, arguments: Json, slot: Slot) -> Iterator[Edge]:
        where, current = slot.where, walk(arguments, slot.where)
        offered = slot.choices or self.knowledge.offered.get((self.operation, slot.name), [])
        if slot.is_number and not (offered or slot.is_a_wait or slot.fixed_number):
            offered = [bound for bound in slot.bounds() if abs(bound) <= 1000]
        for number, value in enumerate(offered[:100]):
            yield Edge(put(arguments, where, value), where, min(number // 12, LAST_RANK), is_offered=True)
        if slot.choices:
            return
        for rank, value in self._options(slot, current):
            if slot.fits(value):
                yield Edge(put(arguments, where, value), where, min(rank + (len(where) > 3), LAST_RANK))
        if len(where) >= _DEEPEST:
            return
        if isinstance(current, dict):
            yield from self._members(arguments, slot, current)
        elif isinstance(current, list):
            for index in range(min(len(current), max(1, len(slot.schema.get("prefixItems", ()))))):
                yield from self._branches(
                    arguments, self.builder.slots(item_schema(slot.schema, index), (*where, index))
                )

    def _members(self, arguments: Json, slot: Slot, current: Json) -> Iterator[Edge]:
        known = properties(slot.schema) or dict.fromkeys(current, slot.schema.get("additionalProperties"))
        for name, schema in known.items():
            where, start = (*slot.where, name), arguments
            slots = self.builder.slots(schema, where)
            if name not in current:
                start = put(arguments, where, self.builder.value(schema, where))
                yield Edge(start, where, 0)
            elif not any(branch.is_a_wait for branch in slots):
                is_needed = name in required(slot.schema)
                yield Edge(put(arguments, where, MISSING), where, INVALID_RANK * is_needed, is_invalid=is_needed)
            yield from self._branches(start, slots)
        yield Edge(put(arguments, (*slot.where, "unknown_argument"), 1), (*slot.where, "unknown_argument"), 4)

    def _said_of(self, slot: Slot) -> str:
        return str(slot.schema.get("description") or (self.operation.said_of(slot.name) if not slot.where[1:] else ""))

    def _options(self, slot: Slot, current: Any) -> Iterator[Option]:
        kind = self.knowledge.kind(self.operation, slot, current)
        described = self.knowledge.values_in(self._said_of(slot), self.operation, slot)
        stated = [*declared_values(slot), *described, *self.knowledge.candidates(self.operation, slot)[1:4]]
        if slot.type not in ("object", "array") and not kind.closed and not slot.is_a_wait:
            yield from ((1, value) for value in stated if not isinstance(value, Ref) and not names_a_handle(slot.name))
        if slot.type == "boolean":
            yield from ((0, True), (0, False))
        elif slot.is_number:
            yield from _numbers(slot)
        elif slot.type == "array" and isinstance(current, list):
            yield from self._lists(slot, current)
        elif slot.type == "object" and isinstance(current, dict) and slot.where:
            yield 0, {}
            if not properties(slot.schema):
                yield from ((2, current | {key: next(iter(current.values()), "a")}) for key in _ODD_KEYS)
        elif slot.type == "string":
            if "type" not in slot.schema:
                yield from ((number // 5, value) for number, value in enumerate(_ANY_VALUES))
            permits = self.knowledge.sandbox.permits
            yield from ((rank, text) for rank, text in self._texts(slot, kind, current) if permits(text, kind))

    def _texts(self, slot: Slot, kind: texts.Kind, current: Any) -> Iterator[Option]:
        mark, (shortest, longest) = mark_for(slot.where), slot.lengths
        awkward = [text.replace("@@", mark, 1) for text in kind.awkward]
        if kind is texts.PATH:
            sandbox, path = self.knowledge.sandbox, str(example_of(current))
            is_root, extension = path in sandbox.folders(), os.path.splitext(path)[1]
            folder = path if is_root else os.path.dirname(path)
            names = [name.replace(".txt", extension or ".txt") for name in awkward]
            yield from ((number // 4, os.path.join(folder, name)) for number, name in enumerate(names))
            yield from [(0, folder), (1, f"{folder}/")] if folder and not self.operation.writes else []
            old = {os.path.splitext(each)[1]: each for each in reversed(sandbox.existing) if each.startswith(folder)}
            yield from ((1, each) for each in list(old.values())[-6:] if folder and not self.operation.writes)
            return
        yield from ((number // 5, text) for number, text in enumerate(awkward))
        if kind.closed:
            return
        listed = re.fullmatch(r"([\w-]+)(, ?[\w-]+)+", current) if isinstance(current, str) else None
        if listed or re.search(r"comma.?(separated|delimited)|separated by comma", self._said_of(slot), re.I):
            item = listed[1] if listed else mark
            yield from ((1, text) for text in (f"{item},{item}", f"{item}, {item.upper()}", f"{item},", ","))
        if kind is not texts.TEXT:
            general = texts.TEXT.awkward[: 4 if kind is texts.IDENTIFIER and isinstance(current, Ref) else 20]
            yield from ((number // 3, text.replace("@@", mark)) for number, text in enumerate(("@@", *general)))
        else:
            yield 0, mark
        for length in {shortest, *([longest] if "maxLength" in slot.schema and longest <= 5 * MAX_SIZE else [])}:
            yield 0, mark.ljust(length, "x")[:length]
            yield 2, "漢😀"[length > 9] * length
        if pattern := slot.pattern:
            matching = (pattern.text(repeats, pick) for repeats in (1, 0, 3, 40) for pick in (0, -1))
            yield from ((number // 4, text) for number, text in enumerate(matching) if text is not None)
            yield from ((0, re.sub(r"\d", digit, pattern.text() or "")) for digit in "09")

    def _lists(self, slot: Slot, current: list[Any]) -> Iterator[Option]:
        def items(count: int) -> list[Any]:
            more = range(len(current), count)
            return [*current, *(self.builder.value(item_schema(slot.schema, n), (*slot.where, n)) for n in more)][
                :count
            ]

        yield from ((0, []), (0, items(2)), (1, current[:1] * 2), (1, items(3)[::-1]), (2, items(4)), (3, items(30)))
        yield from ((1, items(slot.schema[key])) for key in ("minItems", "maxItems") if slot.schema.get(key, 999) < 200)
        item = self.builder.slot(item_schema(slot.schema, 0), (*slot.where, 0))
        if item.choices:
            yield 1, item.choices[:20]
        elif item.is_number and not (item.fixed_number or names_a_handle(item.name)):
            yield from ((1, [0, 0]), (1, [-1, 1]), (2, [10, 9, 2]), (2, [0.1, 0.2]))

    def _invalid(self, arguments: Json, slot: Slot) -> Iterator[Edge]:
        schema, (shortest, longest) = slot.schema, slot.lengths
        current = walk(arguments, slot.where)
        outside: list[Any] = [mark_for()] if slot.choices else []
        if slot.is_number and not (slot.is_a_wait or slot.fixed_number):
            outside += [bound + gap for bound, gap in zip(slot.bounds(), (-1, 1), strict=True) if abs(bound) <= 1000]
        others: list[Any] = [None, 7 if slot.type == "string" else "text", {} if slot.type == "array" else []]
        if slot.type == "string" and not self.knowledge.kind(self.operation, slot, current).closed:
            others += ["x" * (shortest - 1), "x" * min(longest + 1, MAX_SIZE), "?" if "pattern" in schema else None]
        elif isinstance(current, list):
            others += [[], current[:1] * min(schema.get("maxItems", 0) + 1, 200)]
        elif slot.type == "integer":
            others.append(1.5)
        for number, value in enumerate([*outside, *others]):
            changed = put(arguments, slot.where, value)
            if self.operation.misfit(example_of(changed)):
                rank = INVALID_RANK + (number > len(outside) + 1) + (len(slot.where) > 1)
                yield Edge(changed, slot.where, rank, is_out_of_range=number < len(outside), is_invalid=True)


def _thinned(edges: list[Edge]) -> list[Edge]:
    """Of a large schema's edges, the first few for each place."""
    seen, numbered = Counter[Where](), []
    for edge in edges:
        numbered.append((seen[edge.where], edge))
        seen[edge.where] += 1
    kept = {edge for _, edge in sorted(numbered, key=lambda pair: pair[0])[:_MOST_OF_A_RANK]}
    return [edge for edge in edges if edge in kept]


def _numbers(slot: Slot) -> Iterator[Option]:
    """Large ones come in rising order, so that the search can stop where they begin to cost."""
    low, high = slot.bounds()
    if slot.fixed_number:
        yield from [(1, -1), (1, 65_536)] if slot.fixed_number < 65_536 else []
    elif slot.is_a_wait:
        yield from ((0, 0), (0, -1), (2, 1), (2, 60), (2, 600), (2, 3600), (2, 86_400), (2, 3_000_000))
    elif names_a_handle(slot.name):
        yield from ((0, NO_SUCH_NUMBER), (0, 0), (0, -1), (4, 2**31), (5, 2**63))
    else:
        most = 1000 if asks_for_work(slot.name) else math.inf
        for rank, numbers in enumerate(_NUMBERS):
            yield from ((rank, number) for number in numbers if number <= most)
        yield from ((2, number) for number in (low + 1, high - 1) if abs(number) < 1000)
        yield from [(3 + (high > 3_000_000), high)] if 1000 < high <= 100 * most and high < math.inf else []
        if slot.type == "integer" and high - low <= 32:
            yield from ((2, number) for number in range(math.ceil(low), int(high)))
