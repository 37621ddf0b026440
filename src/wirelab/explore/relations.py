"""Infers which calls show what a write has done, and builds the cases that compare them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from wirelab._util.text import one_line
from wirelab.explore.cases import ANSWERED, Case, Problem, Relation, text_has, text_lacks
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.read_back import problems_reading
from wirelab.explore.records import change_between, record_in, structure_of, view_of
from wirelab.explore.steps import SENT, Ref, Result, Step, Trace, marks_in, with_setup
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.protocol.rules.base import Rule
from wirelab.values.paths import escape_in_path

_MOST_READERS = 3  # of each sort, for one writer
_MOST_SURVEYS = 12
_QUICK_SECONDS = 1.0
_WRITING = (Role.MAKE, Role.CHANGE, Role.REMOVE)
_REPEATS = {"add", "append", "create", "increment", "toggle", "send", "insert"}
# These remember calls, and things that are gone, on purpose.
_JOURNAL = re.compile(r"log|histor|audit|recent|stat(s|istic)|metric|event|trash|archive|deleted|usage|cache", re.I)
_SOFTLY = re.compile(r"soft|trash|archiv|mark(s|ed)? .{0,30}as|recover|restor", re.I)


@dataclass
class Readers:
    """The calls that show what one writer does."""

    own: list[Step] = field(default_factory=list)  # they name the thing that it makes or changes
    lists: list[Step] = field(default_factory=list)  # they name nothing, and show that thing among others
    others: list[Step] = field(default_factory=list)  # what else could stumble over an odd thing
    showing: set[object] = field(default_factory=set)  # the keys of those that show the writer's own marks
    steady: set[object] = field(default_factory=set)  # the keys of those that say the same twice

    @property
    def all(self) -> list[Step]:
        return [*self.own, *self.lists]


class Relations:
    def __init__(self, working: dict[Operation, Step], fullest: dict[Operation, Step]) -> None:
        """`fullest` has the versions of the working steps with their optional arguments."""
        self.working, self.fullest = working, fullest
        self.readers: dict[Operation, Readers] = {}
        self.surveys: list[Step] = []  # the reads that need nothing first

    def calibrate(self, play: Callable[[Case], Trace], is_quick: Callable[[Operation, float], bool]) -> None:
        """Plays each writer once, with every read that might show it."""
        steps = [step for step in self.working.values() if is_quick(step.operation, _QUICK_SECONDS)]
        surveys = [step for step in steps if step.operation.reads and not step.setup]
        self.surveys = sorted(surveys, key=lambda step: (bool(step.arguments), step.operation.role is not Role.LIST))
        self.surveys = [one for one in self.surveys if not one.arguments or one.operation.role is not Role.OTHER]
        for writer in (step for step in steps if step.operation.writes and step.operation.role is not Role.REMOVE):
            bound = _bound_to([*writer.setup, writer], steps, writer)
            reads = [one for one in bound if one.operation.reads] + self.surveys[:_MOST_SURVEYS]
            repeats = {one.key: one.again() for one in reads}
            trace = play(Case(with_setup([writer, *reads, *repeats.values()]), writer))
            if writer.key in trace:
                self.readers[writer.operation] = _sort_out(writer, reads, repeats, trace)
                self.readers[writer.operation].others += [one for one in bound if _is_a_change(one)][:2]

    def removers(self, steps: list[Step]) -> list[Step]:
        """The calls that take away what these steps make, the last made first."""
        removers = [one for one in self.working.values() if one.operation.role is Role.REMOVE]
        bound = [one for one in _bound_to(steps, removers) if one.refs]
        return [one.again() for one in sorted(bound, key=lambda one: -len(one.setup))]

    def around(self, step: Step, deeply: bool = True) -> tuple[list[Step], Relation]:
        """A version of a working write between the reads that show it, and how those are judged."""
        readers, base = self.readers.get(step.operation), self.working.get(step.operation)
        if not readers or not base or step.key is not base.key:
            return with_setup([step]), lambda _: ()
        is_same_thing = all(where in step.refs for where in base.refs)
        reads = readers.all if deeply else readers.all[:1]
        before = {one.key: one.again() for one in reads if one.refs and not one.depends_on(step)}
        after = {one.key: one.again(only_if=None if one.key in before else step.key) for one in reads}
        others = [one.again(only_if=step.key) for one in readers.others if deeply]
        setup = [self.fullest_of(one) for one in step.setup]
        steps = with_setup([*setup, *before.values(), step, *after.values(), *others])

        def relation(trace: Trace) -> Iterator[Problem]:
            write = trace.get(step.key)
            for key, read in after.items():
                if not write or not (got := trace.get(read.key)):
                    continue
                earlier = trace.get(before[key].key) if key in before else None
                if earlier and key in readers.steady and (write.refused or _moves_to_itself(write)):
                    how = "was refused" if write.refused else "was given the same thing twice"
                    yield from unchanged(rules.SIDE_EFFECT, write, earlier, got, f"{how}, but changed")
                elif write.worked and is_same_thing and not is_extreme(write.sent) and _is_valid(write):
                    yield from _read_back(write, earlier, got, trace, key in readers.showing)

        return steps + self.removers(steps), relation

    def fullest_of(self, step: Step) -> Step:
        fullest = self.fullest.get(step.operation)
        return fullest if fullest and fullest.key is step.key else step

    def cases(self) -> Iterator[Case]:
        for step in self.working.values():
            if step.operation.role is Role.REMOVE:
                yield from self._removal(step)
            if step.operation.writes:
                yield from self._bystander(step)
            yield from self._annotations(step)

    def thing_of(self, step: Step) -> tuple[Step, Readers] | None:
        """The call that made what a step acts on, or the step itself, and the reads that show that thing."""
        makers = [ref.step for ref in step.refs.values()][::-1] or [step]
        for maker in sorted(makers, key=lambda one: -len(one.setup)):
            base = self.working.get(maker.operation)
            if base and base.key is maker.key and maker.operation in self.readers:
                return maker, self.readers[maker.operation]
        return None

    def _removal(self, remover: Step) -> Iterator[Case]:
        thing = self.thing_of(remover)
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

        steps = with_setup(
            [self.fullest_of(maker), *(pair[0] for pair in pairs), remover, *(pair[1] for pair in pairs)]
        )
        yield Case(steps, remover, relation)

    def _bystander(self, step: Step) -> Iterator[Case]:
        """Makes a second thing, and acts on the first. After a removal a third is made, which may reuse an id."""
        if not (thing := self.thing_of(step)):
            return
        maker, readers = thing
        reads = [one for one in readers.own if one.key in readers.steady and one.operation.role is Role.READ]
        if not (read := next((one for one in reads if one.depends_on(maker) and one.key in readers.showing), None)):
            return
        other = maker.again()
        first, second, third = (read.pointed_at({maker.key: other}) for _ in range(3))
        act, later = self.fullest_of(step), self.fullest_of(maker).again()

        def relation(trace: Trace) -> Iterator[Problem]:
            for cause, before, after in ((act, first, second), (later, second, third)):
                if all(one.key in trace for one in (cause, before, after)):
                    results = (trace[cause.key], trace[before.key], trace[after.key])
                    yield from unchanged(rules.SIDE_EFFECT, *results, "changed another thing than its own in")

        start = [other, first, act] if step is maker else [maker, other, first, act]
        yield Case(with_setup([*start, second, later, third]), act, relation)

    def _annotations(self, step: Step) -> Iterator[Case]:
        operation, step = step.operation, self.fullest_of(step)
        makers = [one for one in self.working.values() if one.operation in self.readers and not one.setup][:3]
        known = with_setup([*step.setup, *(() if step.setup else makers)])
        bound = [one for one in _bound_to(known, list(self.working.values()), step) if one.operation.reads]
        reads = [one for one in [*bound, *self.surveys] if not _JOURNAL.search(one.operation.name)][:_MOST_SURVEYS]
        reads = [one for one in reads if one.operation is not operation]
        if operation.hint("readOnlyHint") is True:
            start, act, hint = known, step, "readOnlyHint"
        elif operation.hint("idempotentHint") is True:
            same = {name: Ref(step, (SENT, name), None) for name in step.arguments}
            start, act, hint = [*known, step], step.again(arguments=same), "idempotentHint"
            reads += [one for one in self.readers.get(operation, Readers()).own if one.depends_on(step)]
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

    def sequences(self) -> Iterator[Case]:
        """Each pair of calls on one thing, such as removing it twice, and a second thing with the first one's name."""
        for maker, users in self.users().items():
            reads = [one for one in users if one.operation.reads]
            changes = [one for one in users if one.operation.writes]
            same = {name: Ref(maker, (SENT, name), None) for name in maker.arguments}
            twin = maker.again(arguments=same)
            orders: list[tuple[Step, ...]] = [(twin, one) for one in changes[-1:]] or [(twin,)]
            orders += [*((one,) for one in changes), *product(changes, repeat=2)]
            orders += [(one, twin) for one in changes if one.operation.role is Role.REMOVE]
            for order in orders:
                looks = [one.again() for one in [*reads, *self.surveys[:4]]]
                yield Case(with_setup([maker, *(one.again() for one in order), *looks]))

    def users(self) -> dict[Step, list[Step]]:
        """For each call that makes something, the calls that act on it."""
        steps = list(self.working.values())
        found = {maker: [one for one in steps if one.depends_on(maker)] for maker in steps if maker.operation.writes}
        return {maker: users for maker, users in found.items() if users or maker.operation.role is Role.MAKE}


def _bound_to(made: list[Step], steps: list[Step], but: Step | None = None) -> list[Step]:
    """The steps that depend on some of `made`, and on nothing else."""
    keys = {one.key for one in made}
    bound = [one for one in steps if one.setup and one.key not in keys and all(each.key in keys for each in one.setup)]
    return sorted((one for one in bound if not but or one.key is not but.key), key=lambda one: -len(one.setup))


def _is_a_change(step: Step) -> bool:
    return step.operation.writes and step.operation.role is not Role.REMOVE


def _is_valid(result: Result) -> bool:
    return not result.operation.misfit(result.sent)


def _sort_out(writer: Step, reads: list[Step], repeats: dict[object, Step], trace: Trace) -> Readers:
    readers, own_marks = Readers(), trace[writer.key].marks
    marks = [mark for one in [*writer.setup, writer] if one.key in trace for mark in trace[one.key].marks]
    for read in reads:
        first, second = trace.get(read.key), trace.get(repeats[read.key].key)
        if not (first and second and first.worked):
            continue
        if any(map(first.shows, own_marks)):
            readers.showing.add(read.key)
        if view_of(first) == view_of(second):
            readers.steady.add(read.key)
        is_related = read.operation.nouns & writer.operation.nouns or read.operation.role is Role.READ
        if read.setup or any(map(first.shows, marks)):
            (readers.own if read.setup else readers.lists).append(read)
        elif is_related and writer.operation.role is not Role.OTHER and not read.arguments:
            readers.others.append(read)
    readers.own.sort(key=lambda one: (one.key not in readers.showing, one.operation.role is not Role.READ))
    readers.others = [*readers.own[_MOST_READERS:], *readers.others][:_MOST_READERS]
    readers.own, readers.lists = readers.own[:_MOST_READERS], readers.lists[:2]
    return readers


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
