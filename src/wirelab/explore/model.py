"""What has been learnt about a server by calling it: calls that work, which of them write, and which read what."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from wirelab.explore.cases import Case
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Operation, Role
from wirelab.explore.reach import Reach
from wirelab.explore.results import Result
from wirelab.explore.steps import SENT, Ref, Step, marks_in, with_setup

if TYPE_CHECKING:
    from wirelab.explore.edges import Edge

Depth = Literal["all", "showing", "first", "none"]  # which reads go around a write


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
        self.asking: dict[Operation, Result] = {}  # a call in which the server asked something of the client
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

    def marked(self, step: Step) -> Step:
        """A version that stores a text of ours. An update often works with nothing but an id."""
        return step if marks_in(step.arguments) else self.fullest_of(step)

    def thing_of(self, step: Step) -> tuple[Step, Readers] | None:
        """The call that made what a step acts on, or the step itself, and the reads that show that thing."""
        makers = [ref.step for ref in step.refs.values()][::-1] or [step]
        for maker in sorted(makers, key=lambda maker: -len(maker.setup)):
            base = self.working.get(maker.operation)
            if base and base.key is maker.key and maker.operation in self.readers:
                return maker, self.readers[maker.operation]
        return None

    @cached_property
    def _users(self) -> dict[object, list[Step]]:
        """The working calls that depend on each step, by its key. It is first asked for when all have been found."""
        users: dict[object, list[Step]] = {}
        for step in self.working.values():
            for earlier in step.setup:
                users.setdefault(earlier.key, []).append(step)
        return users

    def users(self) -> dict[Step, list[Step]]:
        """For each call that makes something, the calls that act on it."""
        users = self._users
        writers = (step for step in self.working.values() if step.operation.writes)
        return {
            step: users.get(step.key, []) for step in writers if step.key in users or step.operation.role is Role.MAKE
        }

    def removers(self, steps: Sequence[Step]) -> list[Step]:
        """The calls that take away what these steps make, the last made first."""
        users = dict.fromkeys(user for step in steps for user in self._users.get(step.key, ()))
        removers = (user for user in users if user.refs and user.operation.role is Role.REMOVE)
        return [step.again() for step in bound_to(steps, removers)]

    def around(self, step: Step, edge: "Edge | None" = None, depth: Depth = "all") -> Case:
        """A version of a working call. A write comes between the reads that show it, and is removed afterwards."""
        readers, base = self.readers.get(step.operation), self.working.get(step.operation)
        if not readers or not base or step.key is not base.key or depth == "none":
            return Case(with_setup([step]), step, edge=edge)
        showing = [read for read in readers.all if read.key in readers.showing]
        reads = readers.all if depth == "all" else showing if depth == "showing" and showing else readers.all[:1]
        others = readers.others if depth == "all" else []
        looks: list[tuple[Step | None, Step]] = [
            (read.again(), read.again())
            if read.refs and not read.depends_on(step)
            else (None, read.again(only_if=step.key))
            for read in reads
        ]
        before = [*map(self.fullest_of, step.setup), *(earlier for earlier, _ in looks if earlier)]
        after = [*(later for _, later in looks), *(read.again(only_if=step.key) for read in others)]
        steps = with_setup([*before, step, *after])
        return Case(steps + self.removers(steps), step, edge=edge, looks=looks)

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


def bound_to(made: Iterable[Step], steps: Iterable[Step]) -> list[Step]:
    """The other steps that depend on some of `made` and on nothing else, those that need the most first."""
    keys = {step.key for step in made}
    bound = (step for step in steps if step.setup and step.key not in keys)
    return sorted(
        (step for step in bound if all(earlier.key in keys for earlier in step.setup)), key=lambda s: -len(s.setup)
    )


def repeated(step: Step) -> Step:
    """A further step that sends the very same values."""
    return step.again(arguments={name: Ref(step, (SENT, name), None) for name in step.arguments})
