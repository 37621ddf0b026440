"""Pages add up to the whole: walks a list two items at a time, and compares it with one large page."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import show_json
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json, Operation, Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Ref, Step, marks_in, with_setup
from wirelab.explore.values import Builder, Slot
from wirelab.oracles import rules
from wirelab.oracles.records import items_in, limits_another_list
from wirelab.oracles.registry import experiment
from wirelab.protocol.wire.codec import dig
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import leaves, path_of, walk
from wirelab.values.varying import changes_by_itself, words_of

THINGS = 4  # are made first
_SIZE = 2
_PAGES = 12
_TOTALS = re.compile(r"total(_count|_items|_results)?")
_COUNTS_THE_PAGE = re.compile(r"returned|this (page|response|result)", re.I)
_MORE = re.compile(r"has_(more|next(_page)?)")
_LIMITS = re.compile(r"(page_)?(limit|size)|per_page|max_(results|items|count|entries)|top_[kn]|first|take")
_OFFSETS = re.compile(r"offset|skip|start(_index|_at)?")
_NUMBERS = re.compile(r"page(_num(ber)?|_index)?")
_CURSORS = re.compile(r"(\w+_)?cursor|(page|next|continuation|next_page)_token")
_AFTER = re.compile(r"(starting_)?after")  # a cursor, unless it is a time


@dataclass(frozen=True)
class Paging:
    """The arguments by which a list is cut into pages."""

    limit: Slot | None
    offset: Slot | None
    number: Slot | None
    cursor: Slot | None

    @classmethod
    def of(cls, operation: Operation) -> "Paging":
        builder = Builder(operation.schema)
        slots = {"_".join(words_of(name)): builder.slot_at((name,)) for name in operation.properties}

        def named(pattern: re.Pattern[str], types: tuple[str, ...] = ("integer", "number")) -> Slot | None:
            return next((slot for name, slot in slots.items() if pattern.fullmatch(name) and slot.type in types), None)

        cursor = named(_CURSORS, ("string", "integer")) or named(_AFTER, ("string", "integer"))
        return cls(named(_LIMITS), named(_OFFSETS), named(_NUMBERS), cursor)


@experiment(rank=-1)
def page_cases(explorer: Explorer) -> Iterator[Case]:
    done, model = set(), explorer.model
    for writer, readers in model.readers.items():
        maker = model.working[writer]
        listers = [read for read in readers.all if read.key in readers.showing and not read.depends_on(maker)]
        for lister in listers if writer.role is Role.MAKE or not maker.refs else ():
            if lister not in done:
                done.add(lister)
                yield from _pages_of(explorer, lister, [maker.again() for _ in range(THINGS)])
    for lister in model.working.values():
        if lister not in done and not lister.operation.writes:
            yield from _pages_of(explorer, lister, [])


def _pages_of(explorer: Explorer, lister: Step, makers: list[Step]) -> Iterator[Case]:
    with suppress(*SCHEMA_ERRORS):
        paging = Paging.of(lister.operation)
        if paging.limit:
            first = first_page(lister, paging)
            fresh = bool(makers) and _must_be_short(explorer, first, paging)
            result = explorer.play(Case(with_setup([*makers, first]), first), fresh).get(first.key)
            if result and result.worked and is_walkable(result, first.arguments[paging.limit.name]):
                yield paging_case(lister, makers, paging, cursor_in(result))


def _must_be_short(explorer: Explorer, first: Step, paging: Paging) -> bool:
    """Only so many pages are walked, and the last must be among them. With only a limit, any length will do."""
    if paging.offset or paging.number or paging.cursor:
        return True
    look = explorer.play(with_setup([first])).get(first.key)
    return not look or items_in(look) is None or bool(re.search("total|more|next", str(look.data), re.I))


def cursor_in(result: Result) -> Ref | None:
    for where, value in leaves(result.data, ("json",)):
        if (
            value
            and len(where) <= 3
            and re.search("cursor|token|^next$", key_of(where), re.I)
            and "prev" not in str(where)
        ):
            return Ref(result.step, where, value)
    return None


def first_page(lister: Step, paging: Paging) -> Step:
    assert paging.limit
    return _page(lister, paging, 0, max(_SIZE, int(max(paging.limit.bounds()[0], 0))))


def _page(lister: Step, paging: Paging, index: int, size: int) -> Step:
    assert paging.limit
    arguments = lister.arguments | {paging.limit.name: size}
    if slot := paging.number:
        is_from_zero = slot.schema.get("default", slot.bounds()[0]) == 0 or "0" in str(slot.schema.get("description"))
        arguments[slot.name] = index + (not is_from_zero or slot.schema.get("default") == 1)
    elif slot := paging.offset:
        arguments[slot.name] = index * size + (slot.schema.get("default", slot.bounds()[0]) == 1)
    return lister.again(arguments=arguments)


def paging_case(lister: Step, makers: list[Step], paging: Paging, cursor: Ref | None) -> Case:
    """`cursor` is where a first page has the cursor of the next, if it has one.

    The list is walked again after one more thing is made, so that one of the two last pages is short.
    """
    walks = [_Walk(lister, paging, cursor) for _ in range(1 + bool(makers))]
    steps = [*makers, *walks[0].steps, *([makers[-1].again(), *walks[1].steps] if makers else ())]

    def relation(trace: Trace) -> Iterator[Problem]:
        return (problem for paging in walks for problem in paging.problems(trace))

    return Case(with_setup(steps), walks[0].pages[0], relation, is_minimal=True)


class _Walk:
    """One large page, twice, and then the small ones."""

    def __init__(self, lister: Step, paging: Paging, cursor: Ref | None) -> None:
        assert paging.limit
        self.paging, self.pages = paging, [first_page(lister, paging)]
        self.size, self.most = self.pages[0].arguments[paging.limit.name], int(min(paging.limit.bounds()[1], 50))
        planned = min(_PAGES, self.most // self.size)
        for index in range(1, planned):
            if paging.number or paging.offset:
                self.pages.append(_page(lister, paging, index, self.size))
            elif paging.cursor and cursor:
                following = {paging.cursor.name: Ref(self.pages[-1], cursor.where, None)}
                self.pages.append(lister.again(arguments=self.pages[0].arguments | following))
        self.cursor = cursor if self.pages[1:] and not (paging.number or paging.offset) else None
        self.wholes = [_page(lister, paging, 0, self.most) for _ in range(2)]
        self.steps = [*self.wholes, *self.pages]

    def problems(self, trace: Trace) -> Iterator[Problem]:
        if not all(step.key in trace and trace[step.key].worked for step in (*self.wholes, self.pages[0])):
            return
        whole, again = (trace[step.key] for step in self.wholes)
        everything, name = _items(whole), self.paging.cursor.name if self.paging.cursor else ""
        if everything != _items(again) or len(set(everything)) < len(everything):
            return
        if limits_another_list(trace[self.pages[0].key], self.size):
            return
        walked: list[Result] = []
        for result in (trace.get(page.key) for page in self.pages):
            if not result or not result.worked or result.sent.get(name, 1) in (None, ""):
                break
            walked.append(result)
            # A page past the end may fairly repeat the last one.
            if not self.cursor and len(walked) * self.size >= len(everything):
                break
        has_ended = self.cursor if self.cursor and not cursor_in(walked[-1]) else None
        yield from _compare(whole, everything, walked, self.size, has_ended)
        yield from _summaries(whole, len(everything), walked, self.size) if len(everything) < self.most else ()


def _summaries(whole: Result, things: int, pages: list[Result], size: int) -> Iterator[Problem]:
    """What a page says of the whole list: its total, and whether there is more."""
    for number, page in enumerate(pages, 1):
        for where, value in leaves(page.data, ("json",)):
            name = "_".join(words_of(key_of(where))) if all(isinstance(part, str) for part in where) else ""
            said = f"{page.operation.label} gives {show_json(value)} at {path_of(where)} for {show_json(page.sent)}"
            about = dig(page.operation.entry, "outputSchema", "properties", key_of(where), "description")
            if (
                _TOTALS.fullmatch(name)
                and not _COUNTS_THE_PAGE.search(str(about))
                and walk(whole.document, where) == things != value
            ):
                keys: Json = {"expect": {path_of(where): Ref(whole.step, where, None)}}
            elif _MORE.fullmatch(name) and value is (number * size >= things):
                keys = {"expect": {path_of(where): not value}}
            else:
                continue
            yield Problem(rules.PAGES, page, f"{said}, but the list has {things} items", keys)


def _compare(
    whole: Result, everything: list[str], pages: list[Result], size: int, cursor: Ref | None
) -> Iterator[Problem]:
    """`cursor` is given if the last of the pages had none."""
    seen = [item for page in pages for item in _items(page)]
    wanted = everything if cursor else everything[: size * len(pages)]
    if sorted(seen) == sorted(wanted) or (cursor and set(seen) > set(wanted)):
        return
    # The last few of a list are its newest, in the same order, for a tool that has no further pages.
    if len(pages) == 1 and not cursor and len(seen) == len(wanted):
        return
    for number, page in enumerate(pages):
        expected, got = everything[number * size : (number + 1) * size], _items(page)
        if got != expected:
            start = number * size
            found = [str(everything.index(item) + 1) if item in everything else "?" for item in got]
            what = f"gives items {', '.join(found) or 'none'} for {show_json(page.sent)}"
            due = f"{start + 1} to {start + len(expected)}" if expected else "none"
            message = f"{page.operation.label} {what}, where one large page has {due} in that place"
            yield Problem(rules.PAGES, page, message, _same_items(whole, page, start, expected, got))
            return
    if cursor:
        message = f"{whole.operation.label} has no next page after {len(seen)} of its {len(everything)} items"
        keys = {"match": {path_of(cursor.where): {"type": ["string", "integer"], "not": {"const": ""}}}}
        yield Problem(rules.PAGES, pages[-1], message, keys)


def _same_items(whole: Result, page: Result, start: int, expected: list[str], got: list[str]) -> Json:
    if not (listed := items_in(whole)):
        missing = [item for item in expected if item not in got]
        return (
            text_has(missing[0])
            if missing
            else text_lacks(next((item for item in got if item not in expected), got[0]))
        )
    where: Where = listed[0]
    index = next((n for n, item in enumerate(expected) if got[n : n + 1] != [item]), None)
    if index is None:
        return {"absent": [path_of((*where, len(expected)))]}
    return {"expect": {path_of((*where, index)): Ref(whole.step, (*where, start + index), None)}}


def _items(result: Result) -> list[str]:
    """Each item as a text. In a result that is only text, they are known by the first mark on each line."""
    if listed := items_in(result):
        return [repr([pair for pair in leaves(item) if not changes_by_itself(key_of(pair[0]))]) for item in listed[1]]
    return [marks[0] for line in result.text.splitlines() if (marks := marks_in(line))]


def is_walkable(result: Result, limit: Any) -> bool:
    """A text's items are known only if each is one line, and none was there before."""
    return items_in(result) is not None or len(_items(result)) == limit
