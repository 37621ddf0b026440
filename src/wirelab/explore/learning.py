"""Learns a server's model by calling it.

A tool's name gives a first guess at its role, which only orders the first calls. After that a tool writes if a file, an
upstream request or another tool's answer changed after it, and two tools are linked if a value of one came back from
the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wirelab.explore.cases import Case
from wirelab.explore.explorer import Explorer, wipes
from wirelab.explore.model import Model, Readers, bound_to, repeated
from wirelab.explore.operations import Operation, Role
from wirelab.explore.questions import accepting
from wirelab.explore.reach import Send
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import SENT, Step, marks_in, with_setup
from wirelab.oracles.records import items_in, view_of

Play = Callable[[Sequence[Step] | Case], Trace]

_MOST_READERS = 3  # of each sort, for one writer: each is called around every variation of it
_MOST_SURVEYS = 12
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SHORTEST_PAGE = 10
_MOST_PREPARATIONS = 6
_SLOW_AT_FIRST_SECONDS = 3.0
_OBSERVED_SECONDS = 1.0  # a slower tool takes no part in the experiments


def learn(explorer: Explorer, operations: Callable[[], list[Operation]], seeds: Sequence[Case]) -> None:
    """`operations` gives those that may be called. It is asked twice, as a call may have added tools."""
    reach_all(explorer, operations, seeds)
    quick = [step for step in explorer.model.working.values() if explorer.is_quick(step, _OBSERVED_SECONDS)]
    _observe(explorer.model, quick, partial(_play, explorer))


def _play(explorer: Explorer, program: Case | Sequence[Step]) -> Trace:
    trace = explorer.play(program)
    for result in trace.new:
        _note_effects(result)
    return trace


def reach_all(explorer: Explorer, operations: Callable[[], list[Operation]], seeds: Sequence[Case]) -> None:
    """Finds a call of each operation that works, and that works again, with and without its optional arguments."""
    model, reach, caution = explorer.model, explorer.model.reach, explorer.model.knowledge.caution

    def send(step: Step) -> Result | None:
        """Says yes to what the server asks, unless that might be to let it act on what is not ours."""
        result = _play(explorer, Case(with_setup([step]), step)).pivot
        may_accept = not caution.applies_to(step.operation) or step.setup or marks_in(step.arguments)
        if result and may_accept and (willing := accepting(result)):
            return send(willing)
        if result and result.reply.requests:
            model.asking[step.operation] = result
        return result

    model.operations, reach.on_taken = operations(), explorer.player.marks.jump
    # A server that connects to its data only when it is first called is known for what it is only after that.
    for harmless in (True, False):
        caution.is_needed = not explorer.is_contained()
        plain = [each for each in model.operations if not each.writes and not each.required]
        reach.find_all([each for each in plain if each.is_harmless is harmless], send)
    for seed in seeds:
        trace = _play(explorer, seed)
        model.seeds.append([result.step for result in trace.new if result.worked])
        reach.take_examples(trace.new)
    caution.is_needed = not explorer.is_contained()
    reach.find_all(model.operations, send)
    if any(operation.writes for operation in model.working) and not explorer.is_broken:
        model.operations = operations()
        reach.find_all(model.operations, send)
    caution.is_needed = not explorer.is_contained()
    for step in list(model.working.values()):
        # A first call is often the slowest by far, so this also times it again.
        if explorer.is_quick(step, _SLOW_AT_FIRST_SECONDS):
            _make_repeatable(model, step, send)
    for operation, step in model.working.items():
        if explorer.is_quick(step) and not wipes(step):
            model.fullest[operation] = step.with_arguments(reach.with_optional(step, send).arguments)


def _make_repeatable(model: Model, step: Step, send: Send) -> None:
    """A call may have worked only on what another had just left, as a commit does on what was staged."""
    if wipes(step) or _works_twice(step, send):
        return
    writers = [other for other in model.working.values() if other.operation.writes and not wipes(other)]
    at = writers.index(step) if step in writers else len(writers)
    nearest = [other for other in writers[:at][::-1] + writers[at + 1 :] if not other.depends_on(step)]
    for other in nearest[:_MOST_PREPARATIONS]:
        prepared = replace(step, after=(*step.after, other))
        if _works_twice(prepared, send):
            model.working[step.operation] = prepared
            return


def _works_twice(step: Step, send: Send) -> bool:
    return all((result := send(step)) and result.worked for _ in range(2))


def _observe(model: Model, steps: Sequence[Step], play: Play) -> None:
    """Learns what these working calls do, and which of them show what the others have done."""
    unknown = [step for step in steps if step.operation.basis == "guessed" and step.operation.role is Role.OTHER]
    for step in unknown:
        _observe_repeated(step, model.fullest_of(step), play)
    for step in unknown:
        _observe_effect(model.fullest_of(step), steps, play)
    surveys = (step for step in steps if step.operation.reads and not step.setup)
    surveys = (step for step in surveys if not step.arguments or step.operation.role is not Role.OTHER)
    model.surveys = sorted(surveys, key=lambda step: (bool(step.arguments), step.operation.role is not Role.LIST))
    for writer in (step for step in steps if step.operation.writes and step.operation.role is not Role.REMOVE):
        _find_readers(model, model.marked(writer), bound_to([*writer.setup, writer], steps), play)


def _find_readers(model: Model, writer: Step, bound: list[Step], play: Play) -> None:
    """Plays the writer once, with every read that might show it."""
    related = sorted(model.surveys, key=lambda step: not step.operation.nouns & writer.operation.nouns)
    reads = [step for step in bound if step.operation.reads] + related[:_MOST_SURVEYS]
    repeats = [read.again() for read in reads]
    case = Case(with_setup([writer, *reads, *repeats]), writer)
    trace = play(case)
    if any(_is_crowded_out(trace.get(writer.key), trace.get(read.key)) for read in related):
        trace = play(replace(case, fresh=True))
    if not (write := trace.get(writer.key)):
        return
    readers = model.readers[writer.operation] = Readers()
    marks = [mark for step in (*writer.setup, writer) if step.key in trace for mark in trace[step.key].marks]
    for read, repeat in zip(reads, repeats, strict=True):
        if not (results := trace.of(read, repeat)) or not (first := results[0]).worked:
            continue
        if any(map(first.shows, write.marks)):
            readers.showing.add(read.key)
            _settle(writer.operation)
        if view_of(first) == view_of(results[1]):
            readers.steady.add(read.key)
        is_related = read.operation.nouns & writer.operation.nouns or read.operation.role is Role.READ
        if read.setup or any(map(first.shows, marks)):
            (readers.own if read.setup else readers.lists).append(read)
        elif is_related and writer.operation.role is not Role.OTHER and not read.arguments:
            readers.others.append(read)
    readers.own.sort(key=lambda read: (read.key not in readers.showing, read.operation.role is not Role.READ))
    changes = [step for step in bound if step.operation.writes and step.operation.role is not Role.REMOVE]
    readers.others = [*readers.own[_MOST_READERS:], *readers.others][:_MOST_READERS] + changes[:2]
    readers.own, readers.lists = readers.own[:_MOST_READERS], readers.lists[:2]


def _is_crowded_out(write: Result | None, read: Result | None) -> bool:
    """Whether a list may lack a new thing only because the search's earlier ones fill its first page."""
    if not (write and read and write.marks) or write.step.setup or any(map(read.shows, write.marks)):
        return False
    return sum(bool(marks_in(item)) for item in (items_in(read) or ((), []))[1]) >= _SHORTEST_PAGE


def _note_effects(result: Result) -> None:
    """A tool that has changed a file or sent a change upstream writes, whatever its name suggests."""
    operation = result.operation
    methods = (request.get("method") for requests in result.upstream.values() for request in requests)
    if operation.basis == "guessed" and result.worked and (result.changed or set(methods) - set(_SAFE_METHODS)):
        if not operation.writes:
            operation.role, operation.writes = Role.OTHER, True
        if operation.role is not Role.OTHER:
            _settle(operation)


def _settle(operation: Operation, role: Role | None = None) -> None:
    if operation.basis == "guessed":
        operation.basis = "observed"
    if role:
        operation.role, operation.writes = role, role not in (Role.READ, Role.LIST)


def _observe_repeated(step: Step, fullest: Step, play: Play) -> None:
    """A call that says the same twice, and shows what other calls have stored, is taken for a read for now."""
    twin = repeated(step)
    # An update that is given nothing to change looks like a read, so it gets its optional arguments in between.
    if results := play(with_setup([step, fullest.again(), twin])).worked(step, twin):
        first, second = results
        shows_others = bool(set(marks_in(first.text)) - set(first.marks)) or not step.arguments
        if shows_others and view_of(first) == view_of(second) and not (first.changed or first.marks):
            is_list = items_in(first) is not None and not any(ref.where[0] != SENT for ref in step.all_refs)
            step.operation.role, step.operation.writes = Role.LIST if is_list else Role.READ, False


def _observe_effect(step: Step, steps: Sequence[Step], play: Play) -> None:
    """Puts a call between reads of the thing that it acts on, and sees whether they change."""
    makers = step.setup or [
        other for other in steps if other.key is not step.key and other.operation.writes and not other.setup
    ]
    made = with_setup(makers[: len(step.setup) or 2])
    reads = [other for other in steps if other.operation.reads and other.key is not step.key]
    reads = [*bound_to([*made, step], reads)[:_MOST_READERS], *[read for read in reads if not read.setup][:2]]
    rounds = [[read.again() for read in reads if number == 2 or not read.depends_on(step)] for number in range(3)]
    trace = play(with_setup([*made, *rounds[0], *rounds[1], step, *rounds[2]]))
    if not (acted := trace.get(step.key)) or not acted.worked:
        return
    roles = set()
    for read in reads:
        *before, after = [trace.get(look.key) for looks in rounds for look in looks if look.origin is read.origin]
        if after and any(map(after.shows, acted.marks)):
            roles.add(Role.CHANGE if before and read.setup else Role.MAKE)
        elif (
            after and before and before[0] and before[1] and view_of(before[0]) == view_of(before[1]) != view_of(after)
        ):
            is_gone = any(not after.shows(mark) for mark in marks_in(before[1].text))
            roles.add(Role.REMOVE if is_gone and not acted.marks else Role.CHANGE if step.refs else Role.MAKE)
    if role := next((role for role in (Role.REMOVE, Role.CHANGE, Role.MAKE) if role in roles), None):
        _settle(step.operation, role)
    elif not step.operation.writes:
        _settle(step.operation)
