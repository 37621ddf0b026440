"""Follows each argument into a call's requests: it must arrive, with its value, and as one value."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, example_of
from wirelab.explore.values import SCHEMA_ERRORS, Slot
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, form_of, letters, requests_of
from wirelab.values.paths import MISSING, leaves
from wirelab.values.varying import literal_pattern, names_an_id, words_of

_FIRST, _SECOND = "wirelaba", "wirelabb"  # the two halves of an awkward value, which name nothing
_SEPARATORS = {"path": ("/../../", "?", "#", " "), "query": ("&", "#", "+", " ", '"'), "json": ('"',)}
_WHOLE_AMOUNT = 37
_AMOUNTS = (19.99, 0.29, 4.35)  # times 100, each is a little below a whole number as a binary fraction
_MOMENT = "2026-03-01T23:30:00-05:00"  # in UTC it is on another day
_FOR_THE_LOG = re.compile(r"reason|context|explanation|intent|rationale|justification|thought|confirm", re.I)
_MINOR_UNIT = re.compile(r"\bcents\b|minor|smallest|pence", re.I)
_FULL_RESULT = 40  # characters; a shorter one may be an empty list, which any filter leaves as it is


@experiment(rank=-1)
def followed_arguments(explorer: Explorer) -> Iterator[Case]:
    for call in observed.observed_calls(explorer):
        builder = explorer.model.builder(call.step.operation)
        for name in call.step.operation.properties:
            with suppress(*SCHEMA_ERRORS):  # `check` reports a schema that is wrong
                slot = builder.slot_at((name,))
                slot = builder.slot_at((name, 0)) if slot.type == "array" else slot
                if not (slot.is_a_wait or name in observed.consent_arguments(call.step)):
                    yield from _FollowedArgument(explorer, call, name, slot).cases()


class _FollowedArgument:
    """One argument of one call, or the items of one that is a list."""

    def __init__(self, explorer: Explorer, call: ObservedCall, name: str, slot: Slot) -> None:
        self.explorer, self.call, self.name, self.slot = explorer, call, name, slot
        self.is_list, self.label = len(slot.where) > 1, call.step.operation.label
        self.is_paging = bool(paging_role(name, of_request=True))

    def cases(self) -> Iterator[Case]:
        if self.slot.choices or self.slot.type == "boolean" or self.slot.is_number:
            yield from self._choices()
        elif self.slot.type == "string":
            yield from self._texts()
        if self.slot.type == "number" and not self.is_paging:
            yield from self._amounts()

    def _step(self, *values: Any) -> Step | None:
        """None if the tool's schema does not allow it."""
        step = self.call.given(**{self.name: list(values) if self.is_list else values[0]})
        return None if step.operation.misfit(example_of(step.arguments)) else step

    def _look(self, *values: Any) -> Result | None:
        return self.call.look(self.explorer, step=step) if (step := self._step(*values)) else None

    def _case(self, judge: Callable[[Result], Iterator[Problem]], *values: Any) -> Iterator[Case]:
        if step := self._step(*values):
            yield self.call.case([], judge, step)

    def _lost(self, result: Result, what: str, keys: Json, is_doubtful: bool = False) -> Problem:
        return Problem(rules.ARGUMENT_LOST, result, f"{self.label} {what}", keys, self.name, is_doubtful=is_doubtful)

    @cached_property
    def _fields(self) -> Json:
        """What the API's description says of each parameter and field of the call's requests, by its letters."""
        operations = filter(None, (observed.described(self.explorer, request) for request in self.call.requests))
        return {letters(name): schema for operation in operations for name, schema in operation.fields().items()}

    def _texts(self) -> Iterator[Case]:
        if re.search(r"date-time|8601|3339", str(self.slot.schema)):
            yield from self._case(self._judge_moment, _MOMENT)
        if not (plain := self._look(_FIRST)):
            return
        places = [(it, at) for it in requests_of(plain) for at, value in it.values if _FIRST in str(value).lower()]
        if not places:
            yield from self._case(partial(self._judge_dropped, _FIRST, self.call.look(self.explorer)), _FIRST)
        elif self.is_list:
            yield from self._case(partial(self._judge_dropped, _SECOND, plain), _FIRST, _SECOND)
        for request, where in {where[0]: (request, where) for request, where in reversed(places)}.values():
            for separator in _SEPARATORS.get(str(where[0]), ()):
                value = f"{_FIRST}{separator}{_SECOND}{'=1' if separator in '?&' else ''}"
                yield from self._case(partial(self._judge_injection, request, where, separator), value)
            if request.method == "PATCH" and where[0] == "json" and not (self.is_list or names_an_id(self.name)):
                yield from self._case(partial(self._judge_falsy, request, where, ""), "")

    def _judge_injection(self, plain: SeenRequest, where: Where, separator: str, result: Result) -> Iterator[Problem]:
        for request in (request for request in requests_of(result) if request.method == plain.method):
            if found := _injected(plain, request, where, separator):
                sent = one_line(f"{request.line} {request.entry['query'] or ''}")
                message = f"the {self.name} {show_json(result.sent[self.name])} of {self.label} {found[0]}: {sent}"
                yield Problem(rules.INJECTION, result, message, found[1], self.name)
                return

    def _judge_dropped(self, text: str, without: Result | None, result: Result) -> Iterator[Problem]:
        """It may be encoded or looked up, and then the requests differ; or be a filter, and then the result does."""
        requests = requests_of(result)
        if not (result.worked and requests and without and without.worked) or _FOR_THE_LOG.search(self.name):
            return
        is_unsent = [it.form for it in requests] == [it.form for it in requests_of(without)] and not result.changed
        if not is_unsent or any(request.carries(text) for request in requests):
            return
        is_described, writes = letters(self.name) in self._fields, any(request.writes for request in requests)
        is_ignored = form_of(result.text) == form_of(without.text) and len(result.text) > _FULL_RESULT
        if (is_described or text not in result.text) if writes else is_ignored:
            what = f"sends the {'second item of ' if text == _SECOND else ''}{self.name} nowhere, and it has no effect"
            keys = requests[0].any_has({"type": "string", "pattern": text})
            yield self._lost(result, what, keys, is_doubtful=not is_described and not (writes or text == _SECOND))

    def _choices(self) -> Iterator[Case]:
        """Two values must make two requests, and one that is falsy must be sent like any other."""
        values = [True, False] if self.slot.type == "boolean" else (self.slot.choices or [7, 3])[:2]
        results = [result for value in values if (result := self._look(value)) and result.worked]
        if len(results) < 2 or not all(map(requests_of, results)):
            return
        first, second = ({at: (it, value) for it in requests_of(each) for at, value in it.values} for each in results)
        spelt = [as_text(value).lower() for value in values]
        places = [at for at, (_, it) in first.items() if as_text(it).lower() == spelt[0] and at[0] != "path"]
        places = [at for at in places if at not in second or second[at][1] != first[at][1]]
        forms = [([it.form for it in requests_of(result)], form_of(result.text)) for result in results]
        if not places and forms[0] == forms[1] and letters(self.name) in self._fields:
            yield from self._case(partial(self._judge_unsent, values[0]), values[0])
        if places and not (self.slot.choices or self.is_list or self.is_paging or names_an_id(self.name)):
            falsy = False if values[0] is True else 0
            yield from self._case(partial(self._judge_falsy, first[places[0]][0], places[0], falsy), falsy)

    def _judge_unsent(self, value: Any, result: Result) -> Iterator[Problem]:
        requests = requests_of(result)
        is_sent = any(letters(key_of(at)) == letters(self.name) for request in requests for at, _ in request.values)
        if result.worked and requests and not is_sent and self._fields[letters(self.name)].get("default") != value:
            what = f"never sends its {self.name}, though the API takes one"
            if not self.is_paging:  # a server may cut a list short by itself
                yield self._lost(result, what, requests[0].any_has({"enum": [value, as_text(value)]}))

    def _judge_falsy(self, usual: SeenRequest, place: Where, falsy: Any, result: Result) -> Iterator[Problem]:
        """Leaving it out is the same to the API only if that is its default. A filter has none, nor has a change."""
        same = [request for request in requests_of(result) if request.method == usual.method]
        if not (result.worked and same) or place in dict(same[-1].values):
            return
        default = self._fields.get(letters(key_of(place)), {}).get("default", MISSING)
        answers = [request.response.get("json") for request in (usual, *self.call.requests)]
        is_field = any(key_of(at) == key_of(place) for at, _ in leaves(answers))
        means_absent = self.slot.schema.get("default", MISSING) == falsy or usual.creates or not is_field
        if default not in (MISSING, falsy) or not means_absent:
            keys = usual.has(place, [falsy, as_text(falsy)])
            yield self._lost(result, f"is given {show_json(falsy)} as {self.name}, and leaves it out", keys)

    def _amounts(self) -> Iterator[Case]:
        """Learns from a whole number by what it is multiplied, and holds fractions to that."""
        plain = self._look(_WHOLE_AMOUNT)
        own = f"{self.name} {self.slot.schema.get('description')} {self.call.step.operation.entry.get('description')}"
        for request in requests_of(plain) if plain else ():
            for where, value in request.values:
                factor = next((it for it in (1, 100, 1000) if _number(value) == _WHOLE_AMOUNT * it), None)
                about = f"{key_of(where)} {self._fields.get(letters(key_of(where)), {}).get('description')}"
                is_minor = [bool(_MINOR_UNIT.search(" ".join(words_of(text)))) for text in (about, own)]
                factor = 100 if factor == 1 and is_minor == [True, False] else factor
                for amount in _AMOUNTS if factor and factor > 1 else ():
                    wanted = round(amount * (factor or 1))
                    yield from self._case(partial(self._judge_amount, request, where, wanted), amount)

    def _judge_amount(self, usual: SeenRequest, where: Where, wanted: int, result: Result) -> Iterator[Problem]:
        for request in self.call.like(usual, requests_of(result))[:1]:
            if _number(got := dict(request.values).get(where)) not in (None, wanted):
                what = f"sends the {self.name} {show_json(result.sent[self.name])} as {show_json(got)}, not {wanted}"
                yield self._lost(result, what, ANSWERED | usual.has(where, [wanted, str(wanted)]))

    def _judge_moment(self, result: Result) -> Iterator[Problem]:
        for request, where, value in ((it, *pair) for it in requests_of(result) for pair in it.values):
            is_that_time = re.fullmatch(r"2026-03-0[12]T[012]\d:30:00(\.0+)?(Z|\+00:00)", str(value))
            if is_that_time and datetime.fromisoformat(value) != datetime.fromisoformat(_MOMENT):
                what = f"sends the {self.name} {_MOMENT} as {value}, which is another time"
                yield self._lost(result, what, request.none_has(where, literal_pattern(value)))


def _injected(plain: SeenRequest, request: SeenRequest, where: Where, separator: str) -> tuple[str, Json] | None:
    """What the awkward value has done to the request, and the assertion that it does not.

    A server may refuse the value, encode it or clean it, so only a request of another structure is wrong.
    """
    held, path = "\n".join(str(value) for at, value in request.values if at == where), request.path
    is_above = _SECOND in path and not path.startswith(plain.path.partition(_FIRST)[0])
    if separator == "/../../" and ("/../" in path or is_above):
        return "leaves its place in the path", request.none_has(("path",), f"^(?!.*{_FIRST}).*{_SECOND}|/\\.\\./")
    if separator in "?&" and _SECOND in request.entry["query"]:
        return "adds a parameter", ANSWERED | {"absent": [f"{request.selector()}.query.{_SECOND}"]}
    if separator == "#" and held.endswith(_FIRST) and not request.carries(_SECOND):
        return "cuts the address off", request.none_has(where, f"{_FIRST}$")
    if separator == "+" and f"{_FIRST} {_SECOND}" in held:
        return "arrives with a space for its +", request.none_has(where, f"{_FIRST} ")
    if separator == " " and f"{_FIRST}%20" in held:
        return "is encoded twice", request.none_has(where, "%2520" if where == ("path",) else "%20")
    if separator == '"' and "json" in plain.entry and "json" not in request.entry and request.carries(_FIRST):
        return "breaks the body's JSON", ANSWERED | {"match": {request.selector(): {"items": {"required": ["json"]}}}}
    if separator == '"' and f'"{_FIRST}"{_SECOND}' in held:
        return "ends the quotes that it is put in", request.none_has(where, f'{_FIRST}"{_SECOND}')
    return None


def _number(value: Any) -> float | None:
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", str(value)) else None
