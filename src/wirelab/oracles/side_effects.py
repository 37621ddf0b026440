"""Calls that must leave what the reads show as it was: refusals, dry runs, calls on other things, and hinted ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wirelab.explore.cases import ANSWERED, Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model, Readers, bound_to, repeated
from wirelab.explore.operations import Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import MARK, Ref, Step, marks_in, put, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import (
    change_between,
    names_a_dry_run,
    promises_no_change,
    record_in,
    structure_of,
    view_of,
)
from wirelab.oracles.registry import experiment, of_trace
from wirelab.values.paths import escape_in_path, path_of, walk

Judge = Callable[[Result, Result, Result], Iterator[Problem]]  # of a call, and a read before and after it

_MOST_READS = 12
_COUNTS = [("json", "count"), ("json", "total")]
_NO_SUCH_NUMBER = 999_999


def between_reads(start: Sequence[Step], act: Step, reads: Sequence[Step], judge: Judge) -> Case:
    """Each read is played twice before the call, and is left out if it changes by itself, as a log of calls does."""
    rounds = [[read.again() for read in reads] for _ in range(3)]

    def judge_the_steady(trace: Trace) -> Iterator[Problem]:
        for looks in zip(*rounds, strict=True):
            if results := trace.of(act, *looks):
                done, first, before, after = results
                yield from judge(done, before, after) if before.worked and view_of(first) == view_of(before) else ()

    return Case(with_setup([*start, *act.setup, *rounds[0], *rounds[1], act, *rounds[2]]), act, judge_the_steady)


def _unchanged(why: str, cause: str) -> Judge:
    def judge(act: Result, before: Result, after: Result) -> Iterator[Problem]:
        if change := change_between(before, after):
            message = f"{act.operation.label} {why}, but changed what {after.operation.label} shows: {change[0]}"
            is_sure = cause == "dry run" and promises_no_change(act)
            yield Problem(rules.SIDE_EFFECT, after, message, change[1], cause, act.operation, is_observed=is_sure)

    return judge


@of_trace
def refused_writes(trace: Trace, model: Model) -> Iterator[Problem]:
    if (write := trace.pivot) and write.refused and (readers := model.readers.get(write.operation)):
        steady = {read.origin for read in readers.all if read.key in readers.steady}
        for before, after in trace.looks():
            if before and after.step.origin in steady:
                yield from _unchanged("was refused", "refused")(write, before, after)


@experiment()
def writes(explorer: Explorer) -> Iterator[Case]:
    model = explorer.model
    for step in model.working.values():
        yield from _hints(model, model.fullest_of(step))
        if step.operation.writes and (thing := model.thing_of(step)):
            maker, readers = thing
            yield from _dry_runs(model.fullest_of(step), readers)
            yield from _removal(model.fullest_of(maker), step, readers) if step is not maker else ()
            yield from _counts(maker, step, model.surveys) if _should_remove(step, maker) else ()
            reads = [read for read in readers.own if read.key in readers.showing and read.depends_on(maker)]
            for read in [read for read in reads if read.operation.role is not Role.LIST][:1]:
                yield from _other_things(model.fullest_of(maker), model.fullest_of(step), read)


def _dry_runs(step: Step, readers: Readers) -> Iterator[Case]:
    for name, schema in step.operation.properties.items():
        if names_a_dry_run(name) and "boolean" in str(schema):
            reads = [read for read in readers.all if not read.depends_on(step)]
            judge = _unchanged(f"was given '{name}'", "dry run")
            yield replace(
                between_reads([], step.again(arguments=step.arguments | {name: True}), reads, judge), is_minimal=True
            )


def _other_things(maker: Step, step: Step, read: Step) -> Iterator[Case]:
    """A thing stays as it is when another is made or acted on, and when one that does not exist is."""
    other = maker.again()
    look, judge = read.pointed_at({maker.key: other}), _unchanged("was given another thing", "another")
    is_maker = step.key is maker.key
    yield between_reads([other] if is_maker else [maker, other], step, [look], judge)
    if not is_maker:  # after a removal, the next thing may get an id that is in use
        yield between_reads([maker, other, step], maker.again(), [look], judge)
    refs = [(where, ref) for where, ref in step.refs.items() if ref.step.key is maker.key]
    if len(refs) != 1:
        return
    where, ref = refs[0]
    unknown = _NO_SUCH_NUMBER if type(ref.example) is int else re.sub(r"\d+$", str(_NO_SUCH_NUMBER), str(ref.example))
    if unknown != ref.example or MARK.search(str(unknown)):
        stranger = step.again(arguments=put(step.arguments, where, unknown))

        def if_unknown(act: Result, before: Result, after: Result) -> Iterator[Problem]:
            if str(walk(act.sent, where)) not in str(before.sent):
                yield from _unchanged("was given a thing that does not exist", "unknown")(act, before, after)

        yield between_reads([maker], stranger, [read], if_unknown)


def _removal(maker: Step, step: Step, readers: Readers) -> Iterator[Case]:
    """Once a thing cannot be read any more, no other read shows it as before. That a call removes is else a guess."""
    reads = [read for read in readers.all if read.key in readers.showing]
    pairs = [(read.again(), read.again()) for read in reads]
    is_about_it = all(each.key is maker.key or maker.depends_on(each) for each in step.setup)

    def judge(trace: Trace) -> Iterator[Problem]:
        if not (acts := trace.worked(maker, step)):
            return
        looks = [results for pair in pairs if (results := trace.of(*pair)) and results[0].worked]
        is_gone = any(after.refused and after.step.refs for _, after in looks)
        for before, after in looks if is_gone or _should_remove(step, maker) else ():
            if mark := _still_shown(acts[0].marks, before, after):
                message = f"{step.operation.label} succeeded, but {after.operation.label} still shows the thing"
                yield Problem(rules.NOT_REMOVED, after, message, text_lacks(mark), culprit=step.operation)

    if reads and is_about_it and not marks_in(step.arguments):
        yield Case(with_setup([maker, *(pair[0] for pair in pairs), step, *(pair[1] for pair in pairs)]), step, judge)


def _should_remove(step: Step, maker: Step) -> bool:
    return step.operation.role is Role.REMOVE and step.operation.nouns <= maker.operation.nouns


def _counts(maker: Step, remover: Step, surveys: list[Step]) -> Iterator[Case]:
    """A count that rises by one when a thing is made falls again when it is removed."""
    rounds = [[read.again() for read in surveys[:_MOST_READS] if not read.arguments] for _ in range(3)]

    def judge(trace: Trace) -> Iterator[Problem]:
        for results in filter(None, (trace.worked(remover, *looks) for looks in zip(*rounds, strict=True))):
            start, made, left = map(view_of, results[1:])
            for where in (where for where in _COUNTS if type(start.get(where)) is int):
                if made.get(where) == left.get(where) == start[where] + 1:
                    message = f"{remover.operation.label} succeeded, but {results[3].operation.label} still counts it"
                    keys = {"expect": {path_of(where): Ref(results[1].step, where, None)}}
                    yield Problem(rules.NOT_REMOVED, results[3], message, keys, culprit=remover.operation)

    yield Case(with_setup([*rounds[0], maker, *rounds[1], remover, *rounds[2]]), remover, judge, is_minimal=True)


def _still_shown(marks: list[str], before: Result, after: Result) -> str | None:
    """A history grows with a removal, and a thing that is only marked as removed changes."""
    mark = next((mark for mark in marks if after.shows(mark) and mark not in str(after.sent)), None)
    if structure_of(after) is None:
        return mark if view_of(before) == view_of(after) else None
    records = [(record_in(result, marks) or (0, 0))[1] for result in (before, after)]
    return mark if records[0] == records[1] and len(view_of(after)) <= len(view_of(before)) else None


def _hints(model: Model, step: Step) -> Iterator[Case]:
    operation = step.operation
    makers = [each for each in model.working.values() if each.operation in model.readers and not each.setup][:3]
    start = with_setup(step.setup or [maker for maker in makers if maker.key is not step.key])
    reads = [read for read in [*bound_to(start, model.working.values()), *model.surveys] if read.operation.reads]
    reads = [read for read in reads if read.operation is not operation][:_MOST_READS]
    if operation.hint("readOnlyHint") is True:
        hint, act = "readOnlyHint", step
    elif operation.hint("idempotentHint") is True:
        hint, act, start = "idempotentHint", repeated(step), [*start, step]
        reads += [read for read in model.readers.get(operation, Readers()).own if read.depends_on(step)]
    elif operation.hint("destructiveHint") is False and step.refs and not marks_in(step.arguments):
        hint, act = "destructiveHint", step
    else:
        return
    if reads:
        yield between_reads(start, act, reads, lambda *results: _against_hint(hint, *results))


def _against_hint(hint: str, act: Result, before: Result, after: Result) -> Iterator[Problem]:
    if not act.worked or _only_reads_a_stub(act, after) or not (change := change_between(before, after)):
        return
    operation, value = act.operation, "false" if hint == "destructiveHint" else "true"
    claim, (what, keys) = f"{operation.label} has {hint}: {value}, but", change
    # A search may be remembered. A thing that the call itself describes, and that a read then shows, was made.
    own, shown = record_in(act, act.marks), record_in(after, act.marks)
    has_made = bool(own and shown and len(own[1]) > 1 and own[1].keys() <= shown[1].keys())
    if hint == "destructiveHint":
        if not (after.refused and after.step.refs and (marks := marks_in(before.text))):
            return
        keys = text_has(marks[0])
    call = "a second call" if hint == "idempotentHint" else "it"
    message = f"{claim} {call} changed what {after.operation.label} shows: {what}"
    problem = Problem(rules.ANNOTATION, after, message, keys, culprit=operation, is_doubtful=not has_made)
    if has_made or hint == "destructiveHint":  # that is what the tool is for, so it is the annotation that must change
        listed = f"$.result.tools[?@.name == '{escape_in_path(operation.name)}' && @.annotations.{hint} == {value}]"
        problem = replace(problem, assertions=ANSWERED, last_step={"list": "tools", "absent": [listed]})
    yield problem


def _only_reads_a_stub(act: Result, read: Result) -> bool:
    """A stub makes up a record for an id that it does not know, and lists it from then on."""
    ways = {(request["method"], request["answered_by"]) for each in act.upstream.values() for request in each}
    return ways == {("GET", "description")} and any(read.upstream.values())
