"""Compares the cases of a scenario with each other, with no expected value written."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from wirelab._util.source import Where
from wirelab._util.text import printable
from wirelab.program.matching import show_apart
from wirelab.program.runner.attempts import Attempt, answer_of, attempt_title
from wirelab.program.runner.replies import OUTCOME, Equivalents, Mismatch, compare_answers, place_text, type_of
from wirelab.program.runner.results import CaseResult
from wirelab.program.runner.views import SAME_AS_JSON, view
from wirelab.program.steps import ScenarioStep
from wirelab.program.variables import RUN_ID
from wirelab.reports.record import Difference
from wirelab.values import varying
from wirelab.values.paths import MISSING, walk

Key = tuple[int, int]  # step and row
Place = tuple[Key, Where]


@dataclass
class Places:
    """Where some cases differ, in the order of the steps."""

    differing: dict[Place, bool] = field(default_factory=dict)  # whether a value is missing, or has another type
    by_form: dict[Place, None] = field(default_factory=dict)  # fresh ids and times


class _Side:
    """The attempts of one case that passed, with the copies of a `parallel` step together."""

    def __init__(self, result: CaseResult) -> None:
        self.id, self.revision = result.case.id, result.case.revision
        self.changing = result.case.job.scenario.changing
        rows: dict[Key, tuple[ScenarioStep, list[Attempt]]] = {}
        for played in result.steps:
            for attempt in played.attempts if not played.known else ():
                rows.setdefault((played.step.number, attempt.row or 0), (played.step, []))[1].append(attempt)
        self.rows = {key: row for key, row in rows.items() if not any(attempt.failures for attempt in row[1])}


def differing_places(results: Sequence[CaseResult]) -> Places:
    """Compares neighbours by revision, so that each field is held between the cases that both have it."""
    sides = sorted(map(_Side, results), key=lambda side: side.revision)
    equivalents: dict[tuple[_Side, _Side], Equivalents] = {}
    places = Places()
    for key in sorted({key for side in sides for key in side.rows}):
        for pair in pairwise(side for side in sides if key in side.rows):
            if pair not in equivalents:
                equivalents[pair] = _equivalents_of(*pair)
            for found in _compare_row(*pair, key, equivalents[pair]):
                place = (key, found.where)
                if found.by_form:
                    places.by_form[place] = None
                else:
                    places.differing[place] = places.differing.get(place, False) or found.changes_type
    return places


def _equivalents_of(left: _Side, right: _Side) -> Equivalents:
    equivalents = Equivalents()
    for key in left.rows.keys() & right.rows.keys():
        ours, other = left.rows[key][1][0], right.rows[key][1][0]
        equivalents.add(ours.scope[RUN_ID], other.scope[RUN_ID])
        for name in ours.captured.keys() & other.captured.keys():
            equivalents.add_captured(ours.captured[name][1], other.captured[name][1], left.changing[name])
    return equivalents


def _compare_row(left: _Side, right: _Side, key: Key, equivalents: Equivalents) -> Iterator[Mismatch]:
    (step, ours), (_, theirs) = left.rows[key], right.rows[key]
    # A list of outcomes says that they may differ.
    any_outcome = step.model.may_refuse or isinstance(step.outcome.render(ours[0].scope), list)
    by_place: dict[Where, list[Mismatch]] = defaultdict(list)
    for own, other in zip(*(sorted(copies, key=lambda copy: copy.outcome) for copies in (ours, theirs)), strict=True):
        answers = answer_of(step, own, left.revision), answer_of(step, other, right.revision)
        for found in compare_answers(*answers, equivalents):
            if found.by_form:
                yield found
            elif found.where != OUTCOME or not any_outcome:
                by_place[found.where].append(found)
    run_ids = ours[0].scope[RUN_ID], theirs[0].scope[RUN_ID]
    for mismatches in by_place.values():
        yield from _without_order(mismatches, run_ids) if step.model.parallel else mismatches


def _without_order(mismatches: list[Mismatch], run_ids: tuple[str, str]) -> Iterator[Mismatch]:
    """Of one path in parallel replies: yields a mismatch unless both sides have the same values, in any order."""

    def tally(side: int) -> dict[tuple[str, str], list[Any]]:
        values = defaultdict(list)
        for found in mismatches:
            value = (found.left, found.right)[side]
            text = "" if value is MISSING or found.is_volatile else json.dumps(value, sort_keys=True)
            values[type_of(value), varying.masked(text.replace(run_ids[side], ""))].append(value)
        return values

    tallies = tally(0), tally(1)
    ours, theirs = (Counter({key: len(values) for key, values in side.items()}) for side in tallies)
    for own, other in zip(sorted((ours - theirs).elements()), sorted((theirs - ours).elements()), strict=True):
        yield Mismatch(mismatches[0].where, tallies[0][own][0], tallies[1][other][0])


def describe(places: Sequence[Place], results: Sequence[CaseResult]) -> list[Difference]:
    """Gives each place its step's title and the value in every case."""
    sides = [_Side(result) for result in results] if places else []
    described = []
    for key, where in places:
        present = [side for side in sides if key in side.rows]
        values = show_apart([_shown(side, key, where) for side in present])
        shown = dict(zip((side.id for side in present), map(printable, values), strict=True))
        step, attempts = present[0].rows[key]
        title = attempt_title(step, replace(attempts[0], copy=None))
        described.append(Difference(key[0], printable(title), printable(place_text(where)), shown))
    return described


def _shown(side: _Side, key: Key, where: Where) -> Any:
    step, attempts = side.rows[key]
    values = []
    for attempt in attempts:
        seen = walk(view(answer_of(step, attempt, side.revision), (side.revision,)), where)
        # The view points from the text to $.json; a reader wants to see the text itself.
        values.append(walk(attempt.document, where) if seen is MISSING or SAME_AS_JSON in str(seen) else seen)
    if not step.model.parallel:
        return values[0]
    return sorted((value for value in values if value is not MISSING), key=lambda value: (len(str(value)), str(value)))
