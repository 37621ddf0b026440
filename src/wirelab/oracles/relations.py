"""Compares what the reads show before and after a write."""

import re
from collections.abc import Iterator
from dataclasses import replace

from wirelab._util.text import one_line
from wirelab.explore.cases import ANSWERED, Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model, Readers, bound_to
from wirelab.explore.operations import Role, terms
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import SENT, Ref, Step, marks_in, with_setup
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.oracles.read_back import problems_reading
from wirelab.oracles.records import change_between, record_in, structure_of, view_of
from wirelab.oracles.registry import experiment, of_trace
from wirelab.protocol.rules.base import Rule
from wirelab.values.paths import escape_in_path

_MOST_SURVEYS = 12
_WRITING = (Role.MAKE, Role.CHANGE, Role.REMOVE)
_REPEATS = {"add", "append", "create", "increment", "toggle", "send", "insert"}
# These remember calls, and things that are gone, on purpose.
_JOURNAL = re.compile(r"log|histor|audit|recent|stat(s|istic)|metric|event|trash|archive|deleted|usage|cache", re.I)
_SOFTLY = re.compile(r"soft|trash|archiv|mark(s|ed)? .{0,30}as|recover|restor", re.I)


@of_trace
def around_a_write(trace: Trace, model: Model) -> Iterator[Problem]:
    """What the reads around a varied write show of it."""
    if not (write := trace.pivot) or not (readers := model.readers.get(write.operation)):
        return
    keys = {read.origin: read.key for read in readers.all}
    is_same_thing = all(where in write.step.refs for where in model.working[write.operation].refs)
    for earlier, got in trace.looks():
        key = keys[got.step.origin]
        if earlier and key in readers.steady and (write.refused or _moves_to_itself(write)):
            how = "was refused" if write.refused else "was given the same thing twice"
            yield from unchanged(rules.SIDE_EFFECT, write, earlier, got, f"{how}, but changed")
        elif write.worked and is_same_thing and not is_extreme(write.sent) and _is_valid(write):
            yield from _read_back(write, earlier, got, trace, key in readers.showing)


@experiment()
def relation_cases(explorer: Explorer) -> Iterator[Case]:
    for step in explorer.model.working.values():
        if step.operation.role is Role.REMOVE:
            yield from _removal(explorer.model, step)
        if step.operation.writes:
            yield from _bystander(explorer.model, step)
        yield from _annotations(explorer.model, step)


def _removal(model: Model, remover: Step) -> Iterator[Case]:
    thing = model.thing_of(remover)
    if not thing or thing[0] is remover or _SOFTLY.search(str(remover.operation.entry.get("description"))):
        return
    maker, readers = thing
    if not remover.operation.nouns <= maker.operation.nouns | {"key", "item", "entry", "value"}:
        return  # it takes a part of the thing away
    if not all(one.key is maker.key or maker.depends_on(one) for one in remover.setup):
        return  # it may name another thing than the one that was made
    reads = [one for one in readers.all if one.key in readers.showing and not _JOURNAL.search(one.operation.name)]
    pairs = [(one.again(), one.again()) for one in reads]

    def relation(trace: Trace) -> Iterator[Problem]:
        made, removed = trace.get(maker.key), trace.get(remover.key)
        for before, after in ((trace.get(first.key), trace.get(second.key)) for first, second in pairs):
            if made and removed and removed.worked and before and after and _still_there(made, before, after):
                mark = next(one for one in made.marks if after.shows(one) and one not in str(after.sent))
                message = f"{removed.operation.label} succeeded, but {after.operation.label} still shows the thing"
                yield Problem(rules.NOT_REMOVED, after, message, text_lacks(mark), culprit=remover.operation)

    steps = with_setup([model.fullest_of(maker), *(pair[0] for pair in pairs), remover, *(pair[1] for pair in pairs)])
    yield Case(steps, remover, relation)


def _bystander(model: Model, step: Step) -> Iterator[Case]:
    """Makes a second thing, and acts on the first. After a removal a third is made, which may reuse an id."""
    if not (thing := model.thing_of(step)):
        return
    maker, readers = thing
    reads = [one for one in readers.own if one.key in readers.steady and one.operation.role is Role.READ]
    if not (read := next((one for one in reads if one.depends_on(maker) and one.key in readers.showing), None)):
        return
    other = maker.again()
    first, second, third = (read.pointed_at({maker.key: other}) for _ in range(3))
    act, later = model.fullest_of(step), model.fullest_of(maker).again()

    def relation(trace: Trace) -> Iterator[Problem]:
        for cause, before, after in ((act, first, second), (later, second, third)):
            if all(one.key in trace for one in (cause, before, after)):
                results = (trace[cause.key], trace[before.key], trace[after.key])
                yield from unchanged(rules.SIDE_EFFECT, *results, "changed another thing than its own in")

    start = [other, first, act] if step is maker else [maker, other, first, act]
    yield Case(with_setup([*start, second, later, third]), act, relation)


def _annotations(model: Model, step: Step) -> Iterator[Case]:
    operation, step = step.operation, model.fullest_of(step)
    makers = [one for one in model.working.values() if one.operation in model.readers and not one.setup][:3]
    known = with_setup([*step.setup, *(() if step.setup else makers)])
    bound = [one for one in bound_to(known, model.working.values()) if one.operation.reads]
    reads = [one for one in [*bound, *model.surveys] if not _JOURNAL.search(one.operation.name)][:_MOST_SURVEYS]
    reads = [one for one in reads if one.operation is not operation]
    if operation.hint("readOnlyHint") is True:
        start, act, hint = known, step, "readOnlyHint"
    elif operation.hint("idempotentHint") is True:
        same = {name: Ref(step, (SENT, name), None) for name in step.arguments}
        start, act, hint = [*known, step], step.again(arguments=same), "idempotentHint"
        reads += [one for one in model.readers.get(operation, Readers()).own if one.depends_on(step)]
    elif operation.hint("destructiveHint") is False and operation.role is not Role.CHANGE:
        start, act, hint = known, step, "destructiveHint"
    else:
        return
    rounds = [(one.again(), one.again(), one.again()) for one in reads]

    def relation(trace: Trace) -> Iterator[Problem]:
        for keys in rounds:
            if act.key in trace and all(one.key in trace for one in keys):
                yield from _against_hint(hint, trace[act.key], *(trace[one.key] for one in keys))

    looks = [[keys[number] for keys in rounds] for number in range(3)]
    if reads:
        yield Case(with_setup([*start, *looks[0], *looks[1], act, *looks[2]]), act, relation)


def _is_valid(result: Result) -> bool:
    return not result.operation.misfit(result.sent)


def _read_back(write: Result, before: Result | None, after: Result, trace: Trace, was_shown: bool) -> Iterator[Problem]:
    names_it = any(ref.step.key is write.step.key for ref in after.step.refs.values())
    if after.worked:
        yield from problems_reading(write, before, after, trace)
    if not names_it or not was_shown or re.search(r"dry|preview|ttl|expir", str(list(write.sent)), re.I):
        return
    start = f"{write.operation.label} succeeded, but {after.operation.label}"
    if after.refused and after.operation.role is Role.READ and _is_valid(after):
        message = f"{start} cannot give what it stored: {one_line(after.text)}"
        yield Problem(rules.READ_BACK, after, message, {}, "refused", after.operation)
    elif (
        after.worked
        and after.operation.role is Role.LIST
        and marks_in(after.sent)
        and not any(map(after.shows, write.marks))
    ):
        keys = text_has(marks_in(after.sent)[0])
        yield Problem(rules.READ_BACK, after, f"{start} does not find it", keys, "missed")


def unchanged(rule: Rule, act: Result, before: Result, after: Result, what: str) -> Iterator[Problem]:
    if change := change_between(before, after):
        message = f"{act.operation.label} {what} what {after.operation.label} shows: {change[0]}"
        yield Problem(rule, after, message, change[1], culprit=act.operation, is_doubtful=True)


def _moves_to_itself(write: Result) -> bool:
    things = [(ref.step.key, ref.where) for ref in write.step.refs.values()]
    return len(set(things)) < len(things) and bool({"transfer", "move"} & set(terms(write.operation.name)))


def _still_there(made: Result, before: Result, after: Result) -> bool:
    """A thing that is shown with a change may be shown as deleted."""
    if not any(after.shows(mark) and mark not in str(after.sent) for mark in made.marks):
        return False
    if structure_of(after) is None:
        lines = [
            [line for line in one.text.splitlines() if set(marks_in(line)) & {*made.marks}] for one in (before, after)
        ]
        return lines[0] == lines[1] and not re.search(r"deleted|removed|cancel", after.text, re.I)
    first, second = record_in(before, made.marks), record_in(after, made.marks)
    return (first and first[1]) == (second and second[1])


def _against_hint(hint: str, act: Result, first: Result, before: Result, after: Result) -> Iterator[Problem]:
    if view_of(first) != view_of(before) or not act.worked:
        return
    operation, value = act.operation, "false" if hint == "destructiveHint" else "true"
    claim, is_doubtful = f"{operation.label} has {hint}: {value}, but", True
    if hint == "readOnlyHint" and (stored := [mark for mark in act.marks if after.shows(mark)]):
        message, keys = f"{claim} {after.operation.label} then shows what it was sent", text_lacks(stored[0])
        is_doubtful = operation.role in (Role.READ, Role.LIST, Role.OTHER)  # a search may be remembered
    elif hint != "destructiveHint" and (change := change_between(before, after)):
        again = "a second call " * (hint == "idempotentHint")
        message, keys = f"{claim} {again}changed what {after.operation.label} shows: {change[0]}", change[1]
    elif lost := [one for one in marks_in(before.text) if operation.role is Role.REMOVE and not after.shows(one)]:
        message, keys = f"{claim} {after.operation.label} no longer shows a thing", text_has(lost[0])
    else:
        return
    # Where the name says that the tool does this, it is the annotation that has to change.
    by_name = _REPEATS & set(terms(operation.name)) if hint == "idempotentHint" else operation.role in _WRITING
    listed = f"$.result.tools[?@.name == '{escape_in_path(operation.name)}' && @.annotations.{hint} == {value}]"
    problem = Problem(rules.ANNOTATION, after, message, keys, culprit=operation, is_doubtful=is_doubtful)
    yield replace(problem, assertions=ANSWERED, last_step={"list": "tools", "absent": [listed]}) if by_name else problem
