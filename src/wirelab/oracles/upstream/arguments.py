"""Follows each argument into a call's requests: it must arrive, with its value, and as one value."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, example_of, marks_in, nodes, put
from wirelab.explore.values import Builder, Slot, declared_values
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.records import items_in
from wirelab.oracles.refusals import MALFORMED, rejection_in
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.damage import AWKWARD_TEXTS, FIRST, SECOND, Arrival, AwkwardText
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, form_of, letters, requests_of
from wirelab.oracles.upstream.starting import plain_calls, refused_calls
from wirelab.oracles.upstream.units import parts_of_a_unit
from wirelab.protocol.json_schema import properties
from wirelab.protocol.wire.codec import dig
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import MISSING, leaves, path_of, walk
from wirelab.values.varying import names_an_id

_MOST_MEMBERS = 8  # of one argument that are followed
_MOST_CHOICES = 6
_NULL_CLEARS = re.compile(
    r"(null|none)\b[^.;]{0,40}(clear|remov|unset|unassign|eras|reset)|(clear|remov|unset|unassign|eras|reset)[^.;]{0,40}\bnull",
    re.I,
)
_WHOLE_AMOUNT = 37
_AMOUNTS = (19.99, 0.29, 4.35)  # times 100, each is a little below a whole number as a binary fraction
_MOMENT = "2026-03-01T23:30:00-05:00"  # in UTC it is on another day
_DAY = 86_400  # seconds
_FOR_THE_LOG = re.compile(r"reason|context|explanation|intent|rationale|justification|thought|confirm", re.I)
_EMPTY_CLEARS = re.compile(r"(empty|blank|\[\]|''|\"\")[^.;]{0,40}(clear|remov|unset|unassign|eras|reset)", re.I)
_HAS_A_CONDITION = re.compile(r"\b(only|ignored|unless|required (if|when|for))\b", re.I)
_MOST_EXAMPLES = 3
_NAMES_AN_ADDRESS = re.compile(r"(path|endpoint|route|ur[il])$", re.I)
_STEERS_THE_TOOL = re.compile(r"force|overwrite|verbose|timeout|retr|max|cache|refresh|strict|allow|skip|if_", re.I)
_FULL_RESULT = 40  # characters; a shorter one may be an empty list, which any filter leaves as it is

# By an argument's name, schema and value and the API's field: what the first tool with it has sent, and its call.
_Conversions = dict[object, tuple[Any, str, Step | None, ObservedCall]]


@experiment(rank=-2)
def followed_arguments(explorer: Explorer) -> Iterator[Case]:
    conversions: _Conversions = {}
    for call in (*plain_calls(explorer), *refused_calls(explorer)):
        builder = explorer.model.builder(call.step.operation)
        for name in call.step.operation.properties:
            with suppress(*SCHEMA_ERRORS):  # `check` reports a schema that is wrong
                if name not in observed.consent_arguments(call.step):
                    arguments = builder.arguments([name]) | call.step.arguments
                    for slot in islice(_slots_within(builder, (name,)), _MOST_MEMBERS):
                        yield from _FollowedArgument(explorer, call, slot, arguments[name]).cases(conversions)


def _slots_within(builder: Builder, where: Where) -> Iterator[Slot]:
    """The place itself, or those of its first item or of its members."""
    slot = builder.slot_at(where)
    inner: list[str | int] = [0] if slot.type == "array" else list(properties(slot.schema))
    if slot.type not in ("array", "object") and not slot.is_a_wait:
        yield slot
    for part in inner if len(where) < 3 else ():
        yield from _slots_within(builder, (*where, part))


class _FollowedArgument:
    """One argument of one call, or one member of it, or the items of one that is a list."""

    def __init__(self, explorer: Explorer, call: ObservedCall, slot: Slot, usual: Any) -> None:
        """`usual` is a value for the whole argument."""
        self.explorer, self.call, self.slot, self.usual, self.name = explorer, call, slot, usual, slot.name
        self.is_list, self.label = isinstance(slot.where[-1], int), call.step.operation.label
        self.where = slot.where[:-1] if self.is_list else slot.where
        self.paging_role = paging_role(self.name, of_request=True)

    def cases(self, conversions: _Conversions) -> Iterator[Case]:
        if self.slot.choices or self.slot.type == "boolean" or self.slot.is_number:
            yield from self._choices(conversions)
        elif self.slot.type == "string":
            yield from self._texts()
        if self.slot.type == "number" and not self.paging_role:
            yield from self._amounts()
        if not self.is_list:
            yield from self._case(self._judge_null, None)

    def _step(self, *values: Any) -> Step | None:
        """None if the tool's schema does not allow it."""
        value = None if values == (None,) else list(values) if self.is_list else values[0]
        step = self.call.given(**put({str(self.where[0]): self.usual}, self.where, value))
        return None if step.operation.misfit(example_of(step.arguments)) else step

    def _sent(self, result: Result) -> str:
        return show_json(walk(result.sent, self.where), 60)

    def _look(self, *values: Any) -> Result | None:
        return self.call.look(self.explorer, step=step) if (step := self._step(*values)) else None

    def _case(self, judge: Callable[[Result], Iterator[Problem]], *values: Any) -> Iterator[Case]:
        if step := self._step(*values):
            yield self.call.case([], judge, step)

    def _lost(self, result: Result, what: str, keys: Json | None, is_doubtful: bool = False) -> Problem:
        return Problem(rules.ARGUMENT_LOST, result, f"{self.label} {what}", keys, self.name, is_doubtful=is_doubtful)

    @cached_property
    def _fields(self) -> Json:
        """What the API's description says of each parameter and field of the call's requests, by its letters."""
        operations = filter(None, (observed.described(self.explorer, request) for request in self.call.requests))
        fields = {name: schema for operation in operations for name, schema in operation.fields().items()}
        return {letters(name): schema | {"name": name} for name, schema in fields.items()}

    @cached_property
    def _twin(self) -> str:
        """The API's own field for this argument, by its letters; empty if none is known."""
        alike = (key for key, it in self._fields.items() if paging_role(it["name"], True) == self.paging_role != "")
        return letters(self.name) if letters(self.name) in self._fields else next(alike, "")

    def _judge_null(self, result: Result) -> Iterator[Problem]:
        """Some APIs take the word for "has none", and then say so."""
        usual = {(where, value) for request in self.call.requests for where, value in request.values if value}
        for request, where, value in ((it, *pair) for it in requests_of(result) for pair in it.values):
            if value in ("null", "None", "undefined") and (where, value) not in usual:
                field = self._fields.get(letters(key_of(where)))
                about = f"{dig(field, 'description')} {dig(field, 'enum')} {dig(field, 'pattern')}".replace("None", "")
                if value.lower() not in about.lower():
                    message = f"{self.label} is given null as {self.name}, and sends {request.line} the text '{value}'"
                    keys, may_be_meant = request.none_has(where, f"^{value}$"), value == "null" and not field
                    yield Problem(rules.INVALID_REQUEST, result, message, keys, "null", is_doubtful=may_be_meant)
                    return

    def _offered(self, how: str, values: Iterable[Any]) -> Iterator[Case]:
        """The API has taken another value of this argument, and should take those that the tool holds out."""

        def judge(result: Result) -> Iterator[Problem]:
            if rejection := rejection_in(result, MALFORMED):
                what = f"has {self._sent(result)} as {how} {self.name}, which its API rejects: {one_line(result.text)}"
                yield Problem(call_rules.VALID_REFUSED, result, f"{self.label} {what}", rejection.keys, self.name)

        for value in values:
            yield from self._case(judge, value)

    def _examples(self) -> list[Any]:
        """One of an id or a cursor is only there to show its form."""
        operation = self.call.step.operation
        in_docstring = re.findall(
            rf"(?m)^\W*{re.escape(self.name)}\b[^:\n]*:(.*)", str(operation.entry.get("description"))
        )
        about = "\n".join([str(self.slot.schema.get("description", "")), *in_docstring])
        named = self.explorer.model.knowledge.values_in(about, operation, self.slot)
        return [] if names_an_id(self.name) or self.paging_role else [*declared_values(self.slot), *named]

    def _texts(self) -> Iterator[Case]:
        if re.search(r"date-time|8601|3339", str(self.slot.schema)):
            yield from self._case(self._judge_moment, _MOMENT)
        # Where the tool's schema takes no made-up word, an ordinary value still shows whether it is sent.
        usual = walk({self.where[0]: self.usual}, self.slot.where)
        is_free = self._step(FIRST) is not None
        if not (is_free or usual is not MISSING) or not (plain := self._look(FIRST if is_free else usual)):
            return
        text = as_text(walk(plain.sent, self.slot.where))
        places = [
            (it, at) for it in requests_of(plain) for at, value in it.values if text.lower() in str(value).lower()
        ]
        if places and places[0][0].succeeded:
            yield from self._offered("an example of", self._examples()[:_MOST_EXAMPLES])
        if not places and (is_free or self.where[0] not in self.call.step.arguments):
            without = self.call.look(self.explorer) if not self.where[1:] else self._look(SECOND)
            yield from self._case(partial(self._judge_dropped, without), FIRST if is_free else usual)
        elif places and self.is_list:
            yield from self._case(partial(self._judge_list, plain), FIRST, SECOND)
        for request, where in {where[0]: (request, where) for request, where in reversed(places)}.values():
            yield from self._misplaced(request, where, FIRST if is_free else usual)
            is_whole = dict(request.values)[where] == text or f"/{text}/" in f"{request.path}/"
            is_data = is_free and not (where[0] == "path" and self._is_the_address(request, text))
            for awkward in (it for it in AWKWARD_TEXTS if is_data and where[0] in it.places):
                if (is_whole or awkward.is_for_parts) and (request.writes or awkward.is_for_reads):
                    yield from self._case(partial(self._judge_awkward, request, where, awkward), awkward.value)
            if request.changes and where[0] == "json":
                yield from self._clearings(request, where[:-1] if isinstance(where[-1], int) else where)

    def _is_the_address(self, request: SeenRequest, text: str) -> bool:
        """A tool that sends any request takes the path, with its query, as the caller writes it."""
        takes_a_method = "method" in self.call.step.operation.properties
        is_all_of_it = takes_a_method or request.path == f"/{text}" or self.name == "endpoint"
        return is_all_of_it and bool(_NAMES_AN_ADDRESS.search(self.name))

    def _clearings(self, request: SeenRequest, place: Where) -> Iterator[Case]:
        """An update that is given an empty value, or null, is asked to take away what is there."""
        if self.is_list:
            yield from self._case(partial(self._judge_falsy, request, place, []))
        elif self.slot.type == "string" and not (names_an_id(self.name) or self.slot.choices):
            yield from self._case(partial(self._judge_falsy, request, place, ""), "")
        # Many schemas allow null only as another way of leaving an argument out.
        schema = dig(self.call.step.operation.properties, self.name) or {}
        sentences = re.split(r"[.;]", str(self.call.step.operation.entry.get("description")))
        about = [str(schema), *(it for it in sentences if self.name in it or not self._names_another(it))]
        if any(map(_NULL_CLEARS.search, about)):
            yield from self._case(partial(self._judge_falsy, request, place, None), None)

    def _names_another(self, sentence: str) -> bool:
        return any(re.search(rf"\b{re.escape(name)}\b", sentence) for name in self.call.step.operation.properties)

    def _misplaced(self, request: SeenRequest, where: Where, value: Any) -> Iterator[Case]:
        """It goes out under a name that the API does not know, or under that of another argument."""
        if where[0] == "path" or not where[1:] or self.where[1:] or not self.call.like(request, self.call.requests):
            return
        own, got = letters(self.name), letters(str(where[1]))
        sent = {letters(str(at[1])) for at, _ in request.values if at[1:]}
        others = set(map(letters, self.call.step.operation.properties)) - {own}
        unused = self._fields.keys() - sent - others
        # It may also be the default of another field, as a name is of a title.
        namesakes = [as_text(it) for at, it in request.values if at[1:] and letters(str(at[1])) == own != got]
        has_arrived = as_text(value) in namesakes
        if got in others and own in sent and not has_arrived:
            what, is_doubtful = "which is another argument's name", False
        elif got not in self._fields and not has_arrived and unused and "operation" in request.entry and not where[2:]:
            what, is_doubtful = "which the API's description does not have", self._twin not in unused
        else:
            return

        def judge(result: Result) -> Iterator[Problem]:
            if any(where in dict(it.values) for it in self.call.like(request, requests_of(result))):
                keys = ANSWERED | {"absent": [f"{request.selector()}{path_of(where)[1:]}"]}
                keys = request.none_has(where, FIRST) if got in others else keys
                yield self._lost(result, f"sends its {self.name} as {where[1]}, {what}", keys, is_doubtful)

        yield from self._case(judge, value)

    def _judge_awkward(
        self, plain: SeenRequest, where: Where, awkward: AwkwardText, result: Result
    ) -> Iterator[Problem]:
        for request in (request for request in requests_of(result) if request.method == plain.method):
            if found := awkward.harm(Arrival(plain, request, where)):
                sent = one_line(f"{request.line} {request.entry['query'] or ''}", 120)
                message = f"the {self.name} {self._sent(result)} of {self.label} {found[0]}: {sent}"
                root = ""
                if awkward.rule is rules.ARGUMENT_LOST or not awkward.value:
                    root = found[0]  # the HTTP client is likely to do that, or else every tool
                elif where[0] == "path":  # tools that put one argument at one place share the code that does
                    root = f"{self.name} {form_of(plain.path.partition(FIRST)[0])}"
                yield Problem(
                    awkward.rule, result, message, found[1], self.name, is_doubtful=awkward.is_doubtful, root=root
                )
                return

    def _judge_list(self, without: Result, result: Result) -> Iterator[Problem]:
        """In a query, a list is one parameter for each item, unless the description says `explode: false`."""
        yield from self._judge_dropped(without, result)
        for request in requests_of(result):
            for name, value in request.entry["query"].items():
                field = self._fields.get(letters(name), {})
                is_repeated = field.get("explode", field.get("style", "form") == "form")
                if field.get("type") == "array" and value == (f"{FIRST},{SECOND}" if is_repeated else [FIRST, SECOND]):
                    wanted = "a parameter for each item" if is_repeated else "one parameter"
                    what = f"sends its {self.name} as {name}={as_text(value)}, though the API takes {wanted}"
                    yield self._lost(result, what, request.none_has(("query", name), {"const": value}))

    def _judge_dropped(self, without: Result | None, result: Result) -> Iterator[Problem]:
        """It may be encoded or looked up, and then the requests differ; or be a filter, and then the result does."""
        requests = requests_of(result)
        if not (result.worked and requests and without and without.worked) or _FOR_THE_LOG.search(self.name):
            return
        given = walk(result.sent, self.where)
        text = as_text(given[-1] if self.is_list else given)
        is_unsent = [it.form for it in requests] == [it.form for it in requests_of(without)] and not result.changed
        if not is_unsent or any(it.carries(text) or it.carries_in_base64(text) for it in requests):
            return
        is_described, writes = bool(self._twin), any(request.writes for request in requests)
        if result.operation.writes and not (writes or is_described):
            return  # it found nothing to change, as when a text to replace is not there
        is_ignored = form_of(result.text) == form_of(without.text) and len(result.text) > _FULL_RESULT
        if (is_described or text not in result.text) if writes else is_ignored:
            what = f"sends the {'second item of ' if text == SECOND else ''}{self.name} nowhere, and it has no effect"
            keys = requests[0].any_has({"type": "string", "pattern": text})
            # An argument may be meant for another mode of the tool, or be a filter that had nothing to work on.
            is_sure = (is_described or text == SECOND) and not _had_no_records(requests)
            is_sure &= not _HAS_A_CONDITION.search(str(self.slot.schema.get("description")))
            yield self._lost(result, what, keys if text in (FIRST, SECOND) else None, is_doubtful=not is_sure)

    def _choices(self, conversions: _Conversions) -> Iterator[Case]:
        """Two values must make two requests, and one that is falsy must be sent like any other."""
        numbers = [2, 1] if self.paging_role else self.slot.numbers_near([7, 3]) if self.slot.is_number else []
        values = [True, False] if self.slot.type == "boolean" else (self.slot.choices or numbers)[:_MOST_CHOICES]
        looks = [(value, result) for value in values if (result := self._look(value)) and requests_of(result)]
        if any(requests_of(result)[-1].succeeded for _, result in looks):
            rejected = [value for value, result in looks if self.slot.choices and rejection_in(result, MALFORMED)]
            yield from self._offered("a choice of", rejected)
            if self.paging_role == "size" and "maximum" in self.slot.schema:
                yield from self._offered("the largest", [self.slot.schema["maximum"]])
        if len(looks) < 2:
            return
        values, results = [value for value, _ in looks], [result for _, result in looks]
        sent = [{at: (it, value) for it in requests_of(each) for at, value in it.values} for each in results]
        first, second = sent[:2]
        varying = [at for at in first if at[0] != "path" and (at not in second or second[at][1] != first[at][1])]
        places = [at for at in varying if as_text(first[at][1]).lower() == as_text(values[0]).lower()]
        forms = [([it.form for it in requests_of(result)], form_of(result.text)) for result in results]
        if not places and forms[0] == forms[1] and self._twin and results[0].worked:
            yield from self._case(partial(self._judge_unsent, values[0]), values[0])
        # Under another name it would still change some value, besides the names and ids that are new each time.
        is_idle = all(marks_in(first[at][1]) or names_an_id(key_of(at)) for at in varying)
        if is_idle and not (self._twin or self.paging_role or places) and all(it == forms[0] for it in forms):
            yield from self._case(partial(self._judge_idle, results[1]), values[0])
        for place in places[:1] or [at for at in varying if letters(key_of(at)) == self._twin][:1]:
            request = first[place][0]
            yield from self._misplaced(request, place, values[0])
            if not self.paging_role and letters(key_of(place)) == letters(self.name):
                yield from self._converted(conversions, place, values[0], first[place][1])
            arrived = {
                as_text(value): as_text(each[place][1])
                for value, each in zip(values, sent, strict=True)
                if place in each
            }
            for value in values if not self.slot.is_number and letters(key_of(place)) == letters(self.name) else ():
                # Another of its own choices, while that one is not sent as itself: the two are mixed up, or merged.
                if (got := arrived.get(as_text(value))) in arrived and got != as_text(value):
                    yield from self._case(partial(self._judge_mistaken, request, place, got), value)
            if places and not (self.slot.choices or self.is_list or self.paging_role or names_an_id(self.name)):
                falsy = False if values[0] is True else 0
                yield from self._case(partial(self._judge_falsy, request, place, falsy), falsy)
            if places and request.changes and place[0] == "json":
                yield from self._clearings(request, place[:-1] if isinstance(place[-1], int) else place)
        if self.paging_role == "page" and 1 in (self.slot.bounds()[0], self.slot.schema.get("default")):
            yield from self._case(self._judge_first_page, 1)

    def _converted(self, conversions: _Conversions, place: Where, value: Any, sent: Any) -> Iterator[Case]:
        """Two tools that describe an argument alike, and send it in the same field, convert it alike."""
        meaning = self.name, self.slot.schema.get("description"), str(self.slot.bounds()), as_text(value), place
        mine = sent, self.label, self._step(value), self.call
        theirs = conversions.setdefault(meaning, mine)
        # The one that sends it as it is has forgotten.
        (wrong, label, step, call), (right, other, *_) = (mine, theirs) if sent == value else (theirs, mine)

        def judge(result: Result) -> Iterator[Problem]:
            for request in [it for it in requests_of(result) if dict(it.values).get(place) == wrong][:1]:
                what = f"sends the {self.name} {show_json(value)} as {show_json(wrong)}"
                message, keys = f"{label} {what}, and {other} as {show_json(right)}", request.has(place, [right])
                yield Problem(rules.ARGUMENT_LOST, result, message, keys, self.name, is_doubtful=True)

        if as_text(wrong) != as_text(right):
            yield call.case([], judge, step)

    def _judge_mistaken(self, usual: SeenRequest, place: Where, got: str, result: Result) -> Iterator[Problem]:
        if any(as_text(dict(it.values).get(place)) == got for it in self.call.like(usual, requests_of(result))):
            value = walk(result.sent, self.slot.where)
            what = f"sends the {self.name} {show_json(value)} as {got}"
            keys = ANSWERED | usual.has(place, [value, as_text(value)])
            yield self._lost(result, what, keys, is_doubtful=not isinstance(value, bool))  # `all` may be sent as `open`

    def _judge_first_page(self, result: Result) -> Iterator[Problem]:
        for request in requests_of(result)[:1]:
            for name, value in request.entry["query"].items():
                if paging_role(name, of_request=True) == "offset" and (_number(value) or 0) > 1:
                    what = f"sends page 1 as {name}={value}, and so skips it"
                    yield self._lost(result, what, request.none_has(("query", name), f"^{value}$"))

    def _judge_idle(self, other: Result, result: Result) -> Iterator[Problem]:
        """A number or a flag of a read may be a filter that the records at hand all pass."""
        requests = requests_of(result)
        if (
            not (result.worked and other.worked and requests)
            or _STEERS_THE_TOOL.search(self.name)
            or _FOR_THE_LOG.search(self.name)
        ):
            return
        is_ignored = self.slot.choices and result.text == other.text and len((items_in(result) or ((), []))[1]) > 1
        if is_ignored or (
            self.call.acts(self.call.requests[-1]) and not (result.changed or self._in_a_path(other, result))
        ):
            what = f"sends and says the same for {self._sent(result)} and {self._sent(other)} as {self.name}"
            yield self._lost(result, what, None, is_doubtful=True)

    def _in_a_path(self, *results: Result) -> bool:
        return all(
            any(as_text(walk(it.sent, self.slot.where)) in request.path.split("/") for request in requests_of(it))
            for it in results
        )

    def _judge_unsent(self, value: Any, result: Result) -> Iterator[Problem]:
        requests = requests_of(result)
        is_sent = any(letters(key_of(at)) == self._twin for request in requests for at, _ in request.values)
        if not (result.worked and requests) or is_sent or self._fields[self._twin].get("default") == value:
            return
        if self.paging_role:  # a server may cut a list by itself
            got = max(
                (len(it) for _, it in nodes(requests[-1].response.get("json")) if isinstance(it, list)), default=0
            )
            if not len((items_in(result) or ((), []))[1]) == got > value:
                return
        what = f"never sends its {self.name}, though the API takes one"
        keys = requests[0].any_has({"enum": [value, as_text(value)]})
        yield self._lost(result, what, keys, is_doubtful=_had_no_records(requests))

    def _judge_falsy(self, usual: SeenRequest, place: Where, falsy: Any, result: Result) -> Iterator[Problem]:
        """Leaving it out is the same to the API only if that is its default. A filter has none, nor has a change."""
        same = [request for request in requests_of(result) if request.method == usual.method]
        if not (result.worked and same) or walk(same[-1].entry, place) is not MISSING:
            return
        fields = [{at for at, _ in nodes(it.entry.get("json"))} for it in (same[-1], *self.call.requests)]
        if falsy is None and (fields[0] - set().union(*fields[1:]) or len(requests_of(result)) > len(fields[1:])):
            return  # the API may have another way to clear it
        default = self._fields.get(letters(key_of(place)), {}).get("default", MISSING)
        answers = [request.response.get("json") for request in (usual, *self.call.requests)]
        is_field = any(key_of(at) == key_of(place) for at, _ in leaves(answers))
        means_absent = self.slot.schema.get("default", MISSING) == falsy or usual.creates or not is_field
        means_absent |= default == falsy and not usual.changes
        if falsy is None or default not in (MISSING, falsy) or not means_absent:
            keys = usual.has(place, [falsy, as_text(falsy)])
            # Models send blanks for what they do not mean to change, so only a tool that says so must pass one on.
            about = f"{self.slot.schema.get('description')}. {result.operation.entry.get('description')}"
            is_doubtful = falsy in ("", []) and not _EMPTY_CLEARS.search(about)
            is_doubtful |= not (usual.changes or self._fields)  # the API's default is not known
            what = f"is given {show_json(falsy)} as {self.name}, and leaves it out"
            yield self._lost(result, what, keys, is_doubtful)

    def _amounts(self) -> Iterator[Case]:
        """Learns from a whole number by what it is multiplied, and holds fractions to that."""
        plain = self._look(_WHOLE_AMOUNT)
        own = f"{self.name} {self.slot.schema.get('description')} {self.call.step.operation.entry.get('description')}"
        for request in requests_of(plain) if plain else ():
            for where, value in request.values:
                factor = next((it for it in (1, 100, 1000) if _number(value) == _WHOLE_AMOUNT * it), None)
                about = f"{key_of(where)} {self._fields.get(letters(key_of(where)), {}).get('description')}"
                if factor and parts_of_a_unit(own) == 1 and (parts := parts_of_a_unit(about)) > 1:
                    # "The smallest unit" may be a thousandth.
                    factor = parts if factor < parts else factor
                for amount in _AMOUNTS if factor and factor > 1 else ():
                    wanted = round(amount * (factor or 1))
                    yield from self._case(partial(self._judge_amount, request, where, wanted), amount)

    def _judge_amount(self, usual: SeenRequest, where: Where, wanted: int, result: Result) -> Iterator[Problem]:
        for request in self.call.like(usual, requests_of(result))[:1]:
            if _number(got := dict(request.values).get(where)) not in (None, wanted):
                what = f"sends the {self.name} {self._sent(result)} as {show_json(got)}, not {wanted}"
                yield self._lost(result, what, ANSWERED | usual.has(where, [wanted, str(wanted)]))

    def _judge_moment(self, result: Result) -> Iterator[Problem]:
        """If it arrives right in one place, another time is one worked out from it, such as a meeting's end."""
        wrong = []
        for request, where, value in ((it, *pair) for it in requests_of(result) for pair in it.values):
            moment, about = datetime.fromisoformat(_MOMENT), str(self._fields.get(letters(key_of(where)), {})).lower()
            is_that_time = re.fullmatch(r"2026-03-0[12]T[012]\d:30:00(\.0+)?(Z|\+00:00)", str(value))
            is_wrong = bool(is_that_time) and datetime.fromisoformat(value) != moment
            is_wrong |= value == _MOMENT[:19] and not re.search(r"(?i)zone|tz|offset|-05", str(request.values))
            is_near = bool(is_that_time) or str(value).startswith(_MOMENT[:19])
            for unit in (1, 1000):  # seconds since 1970, or milliseconds
                if abs(off := (_number(value) or 0) / unit - moment.timestamp()) < _DAY:
                    is_near = True
                    is_wrong = bool(off) or ("second" in about and ("milli" in about) != (unit == 1000))
            if is_wrong:
                what = f"sends the {self.name} {_MOMENT} as {value}, which is another time"
                wrong.append(self._lost(result, what, request.none_has(where, {"const": value})))
            elif is_near:
                return
        yield from wrong


def _had_no_records(requests: list[SeenRequest]) -> bool:
    lists = [it for where, it in nodes(requests[-1].response.get("json")) if len(where) < 2 and isinstance(it, list)]
    return requests[-1].method == "GET" and lists == [[]]


def _number(value: Any) -> float | None:
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", str(value)) else None
