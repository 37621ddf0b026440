"""What a call leaves behind: a server that no longer serves, and a change that its own report leaves out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from wirelab._util.source import Where, key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_is_not
from wirelab.explore.caution import NO_SUCH_NUMBER
from wirelab.explore.explorer import Explorer, wipes
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, example_of, mark_for, marks_in, nodes, put, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import structure_of
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves, path_of
from wirelab.values.schemas import types_of
from wirelab.values.varying import without_values

_REPEATS = 24  # more than the usual pool of connections, which has 5 to 20
_QUICK_SECONDS = 0.1
_RECOVERY_SECONDS = 1.0  # for a limit on the rate of calls to pass
_MOST_SURVEYS = 4
_MOST_FLAGS = 4


@experiment()
def exhaustion(explorer: Explorer) -> Iterator[Case]:
    """Repeats each call, and one that is refused, and sees whether another tool that worked still does."""
    model = explorer.model
    if not explorer.can_refresh:
        return
    alone = [step for step in model.working.values() if step.operation.verb == "call" and not step.setup]
    alone.sort(key=lambda step: (step.operation.writes, not step.arguments))  # one with no argument may touch nothing
    for step in model.working.values():
        witnesses = [each for each in alone if each.operation is not step.operation and not wipes(each)][:2]
        if witnesses and step.operation.verb == "call" and explorer.is_quick(step, _QUICK_SECONDS) and not wipes(step):
            case = _repeated(step, witnesses)
            trace = explorer.play(case)
            if any(result.refused for result in trace.new if result.step.origin in {w.origin for w in witnesses}):
                yield replace(_repeated(step, witnesses, _RECOVERY_SECONDS), fresh=True)
                explorer.refresh(always=True)


def _repeated(step: Step, witnesses: Sequence[Step], pause: float = 0) -> Case:
    """Without a pause it is only a first look, and is not judged.

    The call is sent once before the witnesses are, as it may be meant to stop them. The control repeats a witness in
    its place, which a limit on the rate of calls would punish too.
    """
    burst = step.again(copies=_REPEATS, in_turn=True)
    pairs = [(each.again(), each.again(pause=pause)) for each in witnesses]

    def judge(trace: Trace) -> Iterator[Problem]:
        for before, after in filter(None, (trace.of(*pair) for pair in pairs)):
            if before.worked and after.refused and burst.key in trace:
                what = f"{after.operation.label}, which worked, is refused: {one_line(after.text)}"
                message = f"after {_REPEATS} calls of {step.operation.label}, {what}"
                problem = Problem(
                    rules.DEGRADES, after, message, {}, "", step.operation, root=without_values(after.text)
                )
                yield replace(problem, is_observed=not after.operation.writes)  # a write may have met a quota

    steps = with_setup([step, *(pair[0] for pair in pairs), burst, *(pair[1] for pair in pairs)])
    control = replace(witnesses[0], key=burst.key, copies=_REPEATS, in_turn=True)
    return Case(steps, burst, judge if pause else None, [control], is_minimal=True)


@experiment(rank=1)
def own_reports(explorer: Explorer) -> Iterator[Case]:
    """A write whose result lists what a read has gained must list all of it, with any of its options.

    It is played on fresh data, since what the server began with may be all that there is to act on.
    """
    model = explorer.model
    surveys = [step for step in model.surveys if explorer.is_quick(step)][:_MOST_SURVEYS]
    seeded = [step for seed in model.seeds for step in seed]
    for step in {step.operation: step for step in [*model.working.values(), *seeded]}.values():
        operation = step.operation
        flags = [name for name, each in operation.properties.items() if "boolean" in types_of(each, operation.schema)]
        if not (flags and step.operation.writes and explorer.can_refresh and explorer.is_quick(step)):
            continue
        step = replace(step, after=())
        if not _lists(explorer.play(with_setup([step])).get(step.key)):
            continue
        reads = [*(read for read in seeded if read.operation.reads and not read.refs), *surveys][:_MOST_SURVEYS]
        looks = [(replace(read.again(), after=()), replace(read.again(), after=())) for read in reads]
        trace = explorer.play(_between(step, looks), fresh=True)
        told = _lists(trace.get(step.key))
        links = [(where, at) for at, new in _gains(trace, looks).items() for where in told if told[where] == new]
        # An option such as "all" may stand in for a list of things.
        unlisted = {key: it for key, it in step.arguments.items() if type(it) is not list or key in operation.required}
        starts = [unlisted, step.arguments] if unlisted != step.arguments else [unlisted]
        for arguments, name in product(starts, flags[:_MOST_FLAGS] if links else ()):
            yield _reports_all(step.with_arguments(arguments | {name: True}), looks, *links[0])


@experiment()
def empty_successes(explorer: Explorer) -> Iterator[Case]:
    """A write that changes files, and that is given a thing which is not there, does not answer as if it had."""
    model = explorer.model
    for step in [*map(model.fullest_of, model.working.values()), *model.reach.examples]:
        operation, values = step.operation, dict(leaves(example_of(step.arguments)))
        has_data = operation.writes and any(isinstance(value, str) for value in values.values()) and len(values) > 1
        for where, value in values.items() if has_data and explorer.player.files and explorer.is_quick(step) else ():
            is_known = where in step.refs or (isinstance(value, str) and value.isalnum() and not marks_in(value))
            nothing = NO_SUCH_NUMBER if type(value) is int else mark_for(where)
            if is_known and where[0] in operation.required:
                stranger = step.again(arguments=put(step.arguments, where, nothing))
                judge = partial(_did_nothing, step, where)
                if not operation.misfit(example_of(stranger.arguments)):
                    yield Case(with_setup([*step.setup, stranger, step]), stranger, judge, is_minimal=True)


def _did_nothing(usual: Step, where: Where, trace: Trace) -> Iterator[Problem]:
    done, idle = trace.get(usual.key), trace.pivot
    if not (done and idle and done.worked and idle.worked and done.changed) or any(idle.upstream.values()):
        return
    # To remove what is not there may count as done, so the usual call must have stored something.
    texts = [value.encode() for at, value in leaves(done.sent) if isinstance(value, str) and at != where]
    contents = [(change.before or b"", change.after or b"") for change in done.changed.values()]
    has_stored = any(text in after and text not in before for text in texts for before, after in contents)
    if has_stored and idle.changed == {} and idle.text.strip() and _own_words(done) == _own_words(idle):
        what = f"is given a '{one_line(key_of(where))}' that matches nothing, and changes no file"
        message = f"{idle.operation.label} {what}, but answers as it does after a change: {one_line(idle.text, 80)}"
        yield Problem(rules.REPORT_UNTRUE, idle, message, text_is_not(idle.text.strip()), "nothing")


def _own_words(result: Result) -> str:
    """A result's text, less what it repeats of the call."""
    text = result.text
    for value in sorted((str(value) for _, value in leaves(result.sent)), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "", text)
    return text


def _between(step: Step, looks: Sequence[tuple[Step, Step]]) -> list[Step]:
    return with_setup([*step.setup, *(pair[0] for pair in looks), step, *(pair[1] for pair in looks)])


def _reports_all(step: Step, looks: Sequence[tuple[Step, Step]], where: Where, at: tuple[Step, Where]) -> Case:
    looks = [pair for pair in looks if pair[1] is at[0]]

    def judge(trace: Trace) -> Iterator[Problem]:
        told = _lists(result := trace.get(step.key)).get(where)
        if result and told is not None and (left_out := sorted(_gains(trace, looks).get(at, set()) - told)):
            what = f"leaves {show_json(left_out[0])} out of {path_of(where)}, though {at[0].operation.label} gained it"
            keys = {"match": {path_of(where): {"contains": {"const": left_out[0]}}}}
            yield Problem(rules.REPORT_UNTRUE, result, f"{step.operation.label} {what}", keys)

    return Case(_between(step, looks), step, judge, fresh=True, is_minimal=True)


def _lists(result: Result | None) -> dict[Where, set[str]]:
    """Each list of texts in a result, empty ones too."""
    found = nodes(structure_of(result), ("json",)) if result and result.worked else ()
    return {
        where: set(value)
        for where, value in found
        if isinstance(value, list) and all(isinstance(each, str) for each in (*where, *value))
    }


def _gains(trace: Trace, looks: Sequence[tuple[Step, Step]]) -> dict[tuple[Step, Where], set[str]]:
    """What each list of each read has after the write, and had not before."""
    return {
        (after, where): new
        for before, after in looks
        if trace.worked(before, after)
        for where, items in _lists(trace[after.key]).items()
        if (new := items - _lists(trace[before.key]).get(where, set()))
    }
