"""Compares the cases of a scenario with each other, with no expected value written."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from wirelab._util.source import Where
from wirelab._util.templates import as_text
from wirelab._util.text import printable
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.shapes import path_text
from wirelab.reports.record import Difference
from wirelab.scenario.loader import RUN_ID
from wirelab.scenario.matching import differences, show_apart
from wirelab.scenario.paths import MISSING, walk
from wirelab.scenario.runner.cases import CaseResult, attempt_title
from wirelab.scenario.runner.executor import Attempt
from wirelab.scenario.runner.views import SAME_AS_JSON, beyond_revision, left_out, view
from wirelab.scenario.steps import Step

Key = tuple[int, int, int]  # step, row and copy
Place = tuple[Key, Where]


class Played:
    """The attempts of a case that passed. Those that failed have been reported already."""

    def __init__(self, result: CaseResult) -> None:
        self.id, self.revision = result.case.id, result.case.revision
        self.attempts: dict[Key, tuple[Step, Attempt]] = {
            (played.step.number, attempt.row or 0, attempt.copy or 0): (played.step, attempt)
            for played in result.steps
            for attempt in played.attempts
            if not attempt.failures and not played.known
        }


class Twins:
    """Pairs of values that stand for the same thing in two cases, such as the ids that each was given."""

    def __init__(self, inherited: "Twins | None" = None) -> None:
        self._inherited = inherited
        self._whole: set[tuple[str, str]] = set()
        self._texts: dict[str, set[str]] = defaultdict(set)

    def add(self, left: Any, right: Any) -> None:
        for _, one, other in differences(left, right):
            if one is not MISSING and other is not MISSING:
                self._whole.add((json.dumps(one), json.dumps(other)))
                if as_text(one):
                    self._texts[as_text(one)].add(as_text(other))

    def explain(self, left: Any, right: Any) -> bool:
        if left is MISSING or right is MISSING:
            return False
        layers = [self, *([self._inherited] if self._inherited else [])]
        if any((json.dumps(left), json.dumps(right)) in layer._whole for layer in layers):
            return True
        if not (isinstance(left, str) and isinstance(right, str)):
            return False
        inside: dict[str, set[str]] = defaultdict(set)
        for text, others in (pair for layer in layers for pair in layer._texts.items() if pair[0] in left):
            inside[text] |= others
        return bool(inside) and _same_but_for(left, right, inside)


def _same_but_for(left: str, right: str, twins: dict[str, set[str]]) -> bool:
    """Each occurrence may be the twin or the text itself: a ticket's id 1 changes, its priority 1 does not."""
    pattern = "|".join(map(re.escape, sorted(twins, key=len, reverse=True)))
    ends = {0}
    for index, piece in enumerate(re.split(f"({pattern})", left)):
        spellings = (piece, *twins[piece]) if index % 2 else (piece,)
        ends = {end + len(text) for end in ends for text in spellings if right.startswith(text, end)}
    return len(right) in ends


def differing_places(results: Sequence[CaseResult]) -> list[Place]:
    """Neighbours by revision are compared, so that each field is held between the cases that both have it."""
    cases = sorted(map(Played, results), key=lambda played: played.revision)
    twins: dict[tuple[int, int], Twins] = {}
    places: dict[Place, None] = {}
    for key in sorted({key for played in cases for key in played.attempts}):
        for left, right in pairwise(played for played in cases if key in played.attempts):
            pair = (id(left), id(right))
            if pair not in twins:
                twins[pair] = _twins_of(left, right)
            places |= dict.fromkeys((key, where) for where in _differing(left, right, key, twins[pair]))
    return list(places)


def _twins_of(left: Played, right: Played) -> Twins:
    twins = Twins()
    for key in left.attempts.keys() & right.attempts.keys():
        one, other = left.attempts[key][1], right.attempts[key][1]
        twins.add(one.scope[RUN_ID], other.scope[RUN_ID])
        for name, (_, value) in one.captured.items():
            twins.add(value, other.captured[name][1])
    return twins


def _differing(left: Played, right: Played, key: Key, case_twins: Twins) -> Iterator[Where]:
    (step, one), (_, other) = left.attempts[key], right.attempts[key]
    if one.outcome != other.outcome:
        if not isinstance(step.outcome.render(one.scope), list):  # a list says that they may differ
            yield ("outcome",)
        return
    # Only the newest revision allows structured content that is not an object.
    shapes = [dig(attempt.document, "result", "structuredContent") for attempt in (one, other)]
    structured = left.revision == right.revision or all(isinstance(shape, dict | None) for shape in shapes)
    views = [view(step, attempt, left.revision, right.revision, structured) for attempt in (one, other)]
    found = list(differences(views[0], views[1]))
    if not found:
        return
    ignored = {*left_out(step, one), *left_out(step, other), *beyond_revision(other, left.revision)}
    twins = Twins(case_twins)
    for where, ours, theirs in found:
        if is_within(where, ignored):
            twins.add(ours, theirs)  # a volatile value is often repeated in the text
    for where, ours, theirs in found:
        if not is_within(where, ignored) and not twins.explain(ours, theirs):
            yield where


def is_within(where: Where, prefixes: set[Where]) -> bool:
    return any(where[:length] in prefixes for length in range(len(where) + 1))


def describe(places: Sequence[Place], results: Sequence[CaseResult]) -> list[Difference]:
    cases = [Played(result) for result in results]
    described = []
    for key, where in places:
        present = [played for played in cases if key in played.attempts]
        values = [_value_at(played, key, where) for played in present]
        shown = dict(zip((played.id for played in present), map(printable, show_apart(values)), strict=True))
        path = "outcome" if where == ("outcome",) else path_text(where)
        described.append(
            Difference(key[0], printable(attempt_title(*present[0].attempts[key])), printable(path), shown)
        )
    return described


def _value_at(played: Played, key: Key, where: Where) -> Any:
    step, attempt = played.attempts[key]
    seen = walk(view(step, attempt, played.revision, played.revision), where)
    # The view points from the text to $.json; a reader wants to see the text itself.
    return walk(attempt.document, where) if seen is MISSING or SAME_AS_JSON in str(seen) else seen
