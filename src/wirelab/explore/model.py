"""What has been learnt about a server by calling it: calls that work, which of them write, and which read what.

A tool's name gives a first guess at its role, which only orders the first calls. After that a tool writes if a file, an
upstream request or another tool's answer changed after it, and two tools are linked if a value of one came back from
the other.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wirelab.explore.cases import Case
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Operation, Role
from wirelab.explore.reach import Reach
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import SENT, Ref, Step, marks_in, with_setup
from wirelab.oracles.records import items_in, view_of

if TYPE_CHECKING:
    from wirelab.explore.edges import Edge

Play = Callable[[Sequence[Step] | Case], Trace]

_MOST_READERS = 3  # of each sort, for one writer: each is called around every variation of it
_MOST_SURVEYS = 12
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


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


class Model:
    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.reach = knowledge, Reach(knowledge)
        self.operations: list[Operation] = []  # those that may be called
        self.working = self.reach.working  # a call of each operation that has worked
        self.offered, self.builder, self.waits = knowledge.offered, self.reach.builder, self.reach.waits
        self.seeds: list[list[Step]] = []  # the steps of each of the user's scenarios that worked
        self.fullest: dict[Operation, Step] = {}  # versions of the working calls, with their optional arguments
        self.readers: dict[Operation, Readers] = {}
        self.surveys: list[Step] = []  # the reads that need nothing first

    @property
    def programs(self) -> list[list[Step]]:
        """The corpus of passing programs: the user's, and then each working call with what it needs."""
        return [*self.seeds, *(with_setup([step]) for step in self.working.values())]

    @property
    def links(self) -> dict[tuple[Operation, Operation], str]:
        """Each pair of which the second `shows` or `takes` a value of the first."""
        taken = [(ref.step.operation, step.operation) for step in self.working.values() for ref in step.all_refs]
        shown = [
            (writer, read.operation)
            for writer, readers in self.readers.items()
            for read in readers.all
            if read.key in readers.showing
        ]
        return dict.fromkeys(taken, "takes") | dict.fromkeys(shown, "shows")

    def fullest_of(self, step: Step) -> Step:
        fullest = self.fullest.get(step.operation)
        return fullest if fullest and fullest.key is step.key else step

    def thing_of(self, step: Step) -> tuple[Step, Readers] | None:
        """The call that made what a step acts on, or the step itself, and the reads that show that thing."""
        makers = [ref.step for ref in step.refs.values()][::-1] or [step]
        for maker in sorted(makers, key=lambda maker: -len(maker.setup)):
            base = self.working.get(maker.operation)
            if base and base.key is maker.key and maker.operation in self.readers:
                return maker, self.readers[maker.operation]
        return None

    def users(self) -> dict[Step, list[Step]]:
        """For each call that makes something, the calls that act on it."""
        users: dict[object, list[Step]] = {}
        for step in self.working.values():
            for earlier in step.setup:
                users.setdefault(earlier.key, []).append(step)
        writers = (step for step in self.working.values() if step.operation.writes)
        return {
            step: users.get(step.key, []) for step in writers if step.key in users or step.operation.role is Role.MAKE
        }

    def removers(self, steps: Sequence[Step]) -> list[Step]:
        """The calls that take away what these steps make, the last made first."""
        removers = [step for step in self.working.values() if step.refs and step.operation.role is Role.REMOVE]
        return [step.again() for step in bound_to(steps, removers)]

    def around(self, step: Step, edge: "Edge | None" = None, deeply: bool = True) -> Case:
        """A version of a working call. A write comes between the reads that show it, and is removed afterwards."""
        readers, base = self.readers.get(step.operation), self.working.get(step.operation)
        if not readers or not base or step.key is not base.key:
            return Case(with_setup([step]), step, edge=edge)
        looks: list[tuple[Step | None, Step]] = [
            (read.again(), read.again())
            if read.refs and not read.depends_on(step)
            else (None, read.again(only_if=step.key))
            for read in (readers.all if deeply else readers.all[:1])
        ]
        before = [*map(self.fullest_of, step.setup), *(earlier for earlier, _ in looks if earlier)]
        after = [*(later for _, later in looks), *(read.again(only_if=step.key) for read in readers.others if deeply)]
        steps = with_setup([*before, step, *after])
        return Case(steps + self.removers(steps), step, edge=edge, looks=looks)

    def observe(self, steps: Sequence[Step], play: Play) -> None:
        """Learns what these working calls do, and which of them show what the others have done."""
        unknown = [step for step in steps if step.operation.basis == "guessed" and step.operation.role is Role.OTHER]
        for step in unknown:
            _observe_repeated(step, play)
        for step in unknown:
            _observe_effect(step, steps, play)
        surveys = (step for step in steps if step.operation.reads and not step.setup)
        surveys = (step for step in surveys if not step.arguments or step.operation.role is not Role.OTHER)
        self.surveys = sorted(surveys, key=lambda step: (bool(step.arguments), step.operation.role is not Role.LIST))
        for writer in (step for step in steps if step.operation.writes and step.operation.role is not Role.REMOVE):
            self._find_readers(writer, bound_to([*writer.setup, writer], steps), play)

    def _find_readers(self, writer: Step, bound: list[Step], play: Play) -> None:
        """Plays the writer once, with every read that might show it."""
        related = sorted(self.surveys, key=lambda step: not step.operation.nouns & writer.operation.nouns)
        reads = [step for step in bound if step.operation.reads] + related[:_MOST_SURVEYS]
        repeats = [read.again() for read in reads]
        trace = play(Case(with_setup([writer, *reads, *repeats]), writer))
        if not (write := trace.get(writer.key)):
            return
        readers = self.readers[writer.operation] = Readers()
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

    def explained(self) -> Iterator[str]:
        """The model in words, a line for each operation, with what could not be checked."""
        links = self.links
        for operation in self.operations:
            if operation not in self.working:
                yield f"{operation.label}: never worked"
                continue
            facts = [f"{'writes' if operation.writes else 'reads'} ({operation.basis})"]
            for how, words in (("takes", "its values go to"), ("shows", "what it is sent comes back from")):
                names = [second.name for (first, second), kind in links.items() if first is operation and kind == how]
                facts += [f"{words} {', '.join(names)} (observed)"] if names else []
            if operation.writes and not any(
                first is operation and kind == "shows" for (first, _), kind in links.items()
            ):
                facts.append("no other call shows what it is sent, so that was not read back")
            yield f"{operation.label}: {'; '.join(facts)}"


def note_effects(result: Result) -> None:
    """A tool that has changed a file or sent a change upstream writes, whatever its name suggests."""
    operation = result.operation
    methods = (request.get("method") for requests in result.upstream.values() for request in requests)
    if operation.basis == "guessed" and result.worked and (result.changed or set(methods) - set(_SAFE_METHODS)):
        if not operation.writes:
            operation.role, operation.writes = Role.OTHER, True
        if operation.role is not Role.OTHER:
            _settle(operation)


def bound_to(made: Iterable[Step], steps: Iterable[Step]) -> list[Step]:
    """The other steps that depend on some of `made` and on nothing else, those that need the most first."""
    keys = {step.key for step in made}
    bound = (step for step in steps if step.setup and step.key not in keys)
    return sorted((step for step in bound if all(one.key in keys for one in step.setup)), key=lambda s: -len(s.setup))


def repeated(step: Step) -> Step:
    """A further step that sends the very same values."""
    return step.again(arguments={name: Ref(step, (SENT, name), None) for name in step.arguments})


def _settle(operation: Operation, role: Role | None = None) -> None:
    if operation.basis == "guessed":
        operation.basis = "observed"
    if role:
        operation.role, operation.writes = role, role not in (Role.READ, Role.LIST)


def _observe_repeated(step: Step, play: Play) -> None:
    """A call that says the same twice, and shows what other calls have stored, is taken for a read for now."""
    twin = repeated(step)
    if results := play(with_setup([step, twin])).worked(step, twin):
        first, second = results
        shows_others = bool(set(marks_in(first.text)) - set(first.marks)) or not step.arguments
        if shows_others and view_of(first) == view_of(second) and not (first.changed or first.marks):
            is_list = items_in(first) is not None and not any(ref.where[0] != SENT for ref in step.all_refs)
            step.operation.role, step.operation.writes = Role.LIST if is_list else Role.READ, False


def _observe_effect(step: Step, steps: Sequence[Step], play: Play) -> None:
    """Puts a call between reads of the thing that it acts on, and sees whether they change."""
    makers = step.setup or [
        other for other in steps if other is not step and other.operation.writes and not other.setup
    ]
    made = with_setup(makers[: len(step.setup) or 2])
    reads = [other for other in steps if other.operation.reads and other is not step]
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
    elif reads and not step.operation.writes:
        _settle(step.operation)
