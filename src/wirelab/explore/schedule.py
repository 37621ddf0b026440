"""Decides what is played next.

Once the model is learnt, there is the systematic pass: each rank's edges of every working call, one call at a time
in turn, and that rank's experiments of the oracles. Last come random changes to the programs of the corpus. A change
that gets an answer of a new shape joins the corpus, and the search ends when none does. Throughout, calls are withheld
where they would only show again what is known, or cost too much.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, zip_longest
from random import Random

from wirelab.explore.cases import Case
from wirelab.explore.edges import INVALID_RANK, LAST_RANK, Edge, Edges
from wirelab.explore.explorer import Explorer, wipes
from wirelab.explore.model import Model, repeated
from wirelab.explore.mutation import mutated
from wirelab.explore.operations import Json, Operation, Role
from wirelab.explore.questions import other_answers
from wirelab.explore.reach import in_order, speaks_of
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, example_of, put, with_setup
from wirelab.explore.values import SCHEMA_ERRORS
from wirelab.oracles.registry import Experiment
from wirelab.protocol.json_schema import is_number
from wirelab.values.paths import MISSING

_MOST_BREAKS = 3  # crashes and hangs of one operation, each of which costs a restart
_MOST_HITS = 4  # other failures with one argument
_SECONDS_A_TOOL = 10  # at its quickest; a slow tool gets only as many variations as fit
_SLOW_SECONDS, _LARGE_TEXT = 0.5, 20_000  # an answer after which no larger number is sent
_STREAK = 8  # valid calls of one tool that are refused in a row, before its data is doubted
_MOST_REVIVALS = 2  # of one tool, each of which costs a restart
_RANDOM_CASES = 15  # of one program of the corpus, in one round
_MOST_SHAPES = 6  # of one operation's answers, each of which earns a place in the corpus


def bases_of(model: Model) -> list[Step]:
    """The calls to vary: one of each operation, and the user's."""
    bases = [step for operation in in_order(model.operations) if (step := model.reach.base(operation))]
    return list(dict.fromkeys([*bases, *model.reach.examples]))


class Schedule:
    """The share of the search that one copy of the server gets."""

    explorer: Explorer

    def __init__(self, model: Model, bases: Sequence[Step], experiments: Sequence[tuple[int, Experiment]]) -> None:
        self.model, self.bases, self.experiments = model, bases, experiments
        self._cases: Counter[Operation] = Counter()
        self._breaks: Counter[Operation] = Counter()
        self._hits: Counter[tuple[Operation, str]] = Counter()
        self._ceilings: dict[tuple[Operation, object], float] = {}
        self._shapes: defaultdict[Operation, set[object]] = defaultdict(set)
        self._refused: defaultdict[Operation, list[Case]] = defaultdict(list)
        self._revivals: Counter[Operation] = Counter()
        self._followed: set[object] = set()
        self._ranked = {step: Edges(step, self.model.reach).by_rank() for step in bases}
        self._users = {maker: users for maker, users in self.model.users().items() if maker in bases}
        for operation, refusal in model.reach.refusals.items():
            self._breaks[operation] = _MOST_BREAKS if refusal.is_lost and operation not in model.working else 0

    def _stock(self) -> list[Step]:
        reads = [step for step in self.bases if not step.operation.writes]
        needed = {step.key for read in reads for step in read.setup}
        makers = [step for step in self.model.users() if reads and (step.key in needed or self.model.surveys)]
        things = [each for maker in makers for each in (maker, self.model.fullest_of(maker).again(), maker.again())]
        return [*things, *(step for read in reads for step in read.setup)]

    def systematic(self, explorer: Explorer) -> None:
        self.explorer, ranked = explorer, self._ranked
        explorer.stock_steps = self._stock()
        harmless = [step for step in self.bases if not wipes(step)]
        for rank in range(-1, LAST_RANK + 1):
            varied = [[(step, edge) for edge in ranked[step].pop(rank, ())] for step in harmless]
            if rank == INVALID_RANK:  # by now little else needs what they remove
                wiping = (step for step in self.bases if wipes(step))
                varied += [[(step, edge) for edges in ranked[step].values() for edge in edges] for step in wiping]
            # One from each in turn, so that no tool has to wait for all the others.
            for step, edge in (pair for pairs in zip_longest(*varied) for pair in pairs if pair):
                self._try_edge(step, edge)
            for cases in (oracle(self.explorer) for its_rank, oracle in self.experiments if its_rank == rank):
                for case in cases:
                    self._try(case)
            for case in {0: self._answers(), 1: self._orders()}.get(rank, ()):
                self._try(case)

    def _try_edge(self, base: Step, edge: Edge) -> None:
        step, operation = base.with_arguments(edge.arguments), base.operation
        case = self.model.around(step, edge, deeply=edge.rank != INVALID_RANK and bool(edge.where))
        result = self._try(case)
        if not result or not result.refused or operation not in self.model.working:
            self._refused.pop(operation, None)
            return
        for arguments in self._repairs(result, edge):
            self._try(self.model.around(base.with_arguments(arguments)))
        self._refused[operation] += [case] if edge.rank < INVALID_RANK else []
        if self._refused[operation][_STREAK:] and self._revivals[operation] < _MOST_REVIVALS:
            self._revive(base, self._refused.pop(operation))

    def _repairs(self, refusal: Result, edge: Edge) -> Iterator[Json]:
        """The same call with each choice that its refusal lists, or with the arguments that it misses."""
        operation, knowledge = refusal.operation, self.model.knowledge
        with suppress(*SCHEMA_ERRORS):
            builder = self.model.builder(operation)
            slot = builder.slot_at(edge.where)
            if edge.value is not MISSING and not slot.choices and (operation, edge.where) not in self._followed:
                choices = knowledge.values_in(refusal.text, operation, slot) if slot.type == "string" else []
                if choices[1:] and not knowledge.caution.applies_to(operation):
                    self._followed.add((operation, edge.where))
                    yield from (put(edge.arguments, edge.where, choice) for choice in choices)
            absent = [name for name in operation.properties if name not in refusal.sent]
            missed = [name for name in absent if speaks_of(refusal.text, name)]
            if missed and edge.rank == 0 and edge.value is not MISSING:
                yield builder.arguments(missed) | edge.arguments

    def _revive(self, base: Step, refused: list[Case]) -> None:
        """If the plain call is refused too, those refusals say nothing: they are sent again on fresh data."""
        plain = self.explorer.play(Case(with_setup([base]), base)).pivot
        if plain and plain.refused and self.explorer.can_refresh:
            self._revivals[base.operation] += 1
            self.explorer.refresh()
            for case in refused:
                self._try(case)

    def _answers(self) -> Iterator[Case]:
        for result in (self.model.asking[step.operation] for step in self.bases if step.operation in self.model.asking):
            yield from map(self.model.around, other_answers(result, self.model.reach))

    def _orders(self) -> Iterator[Case]:
        """Each pair of calls on one thing, such as removing it twice, and a second thing with the first one's name."""
        for maker, users in self._users.items():
            reads = [*(step for step in users if step.operation.reads), *self.model.surveys[:4]]
            changes, twin = [step for step in users if step.operation.writes], repeated(maker)
            orders = [(twin, *changes[-1:]), *product(changes), *product(changes, repeat=2)]
            orders += [(change, twin) for change in changes if change.operation.role is Role.REMOVE]
            for order in orders:
                yield Case(with_setup([maker, *(step.again() for step in (*order, *reads))]))

    def random(self, random: Random, barren_rounds: int) -> None:
        """Goes on until so many rounds in a row have turned up no answer of a new shape."""
        working = [step for step in self.bases if step.operation in self.model.working and not wipes(step)]
        corpus, barren = [step for step in working if step.operation.properties], 0
        while barren < barren_rounds:
            known, waiting = len(corpus), deque(corpus)
            while waiting:
                step = waiting.popleft()
                variants = [mutated(step, self.model.reach, random) for _ in range(_RANDOM_CASES)]
                # A call that takes only an id, or a flag, has few versions.
                for variant in {repr(example_of(each.arguments)): each for each in variants}.values():
                    if self._is_novel(self._try(self.model.around(variant))):
                        corpus.append(variant)
                        waiting.append(variant)
            for case in self._sequences(random):
                self._try(case)
            barren = 0 if corpus[known:] and barren_rounds > 1 else barren + 1

    def _sequences(self, random: Random) -> Iterator[Case]:
        """A thing is made, and a few calls act on it."""

        def varied(step: Step) -> Step:
            return mutated(step, self.model.reach, random) if random.random() < 0.5 else step

        for maker, users in self._users.items():
            for _ in range(_RANDOM_CASES if users else 0):
                calls = [*map(varied, random.choices(users, k=random.randint(2, 6))), *self.model.surveys[:2]]
                steps = with_setup([varied(maker), *(call.again() for call in calls)])
                yield Case([*steps, *self.model.removers(steps)])

    def _try(self, case: Case) -> Result | None:
        """Plays a case unless it is withheld, and gives the result of its pivot."""
        if case.pivot and self._is_withheld(case, case.pivot):
            return None
        steps = [step for step in case.steps if step is case.pivot or not self._is_spent(step)]
        trace = self.explorer.play(replace(case, steps=steps) if len(steps) < len(case.steps) else case)
        self._learn_from(trace, case)
        self._cases.update([case.pivot.operation] if case.pivot else [])
        return trace.pivot

    def _is_novel(self, result: Result | None) -> bool:
        """Whether it worked, with an answer of a new shape."""
        if not result or not result.worked or len(shapes := self._shapes[result.operation]) >= _MOST_SHAPES:
            return False
        known = len(shapes)
        shapes.add(_shape_of(result))
        return 0 < known < len(shapes)

    def _is_withheld(self, case: Case, pivot: Step) -> bool:
        operation = pivot.operation
        is_too_slow = self._cases[operation] * self.explorer.player.tally.quickest.get(operation, 0) > _SECONDS_A_TOOL
        is_too_large = bool(case.edge) and _size(case) >= self._ceilings.get(_place(case, pivot), float("inf"))
        return is_too_slow or is_too_large or self._is_spent(pivot)

    def _is_spent(self, step: Step) -> bool:
        """Whether it would only show again what is known."""
        hits = (self._hits[step.operation, name] for name in self._varied(step)) if self._hits else ()
        return self._breaks[step.operation] >= _MOST_BREAKS or any(number >= _MOST_HITS for number in hits)

    def _varied(self, step: Step) -> Iterable[str]:
        base = self.model.reach.base(step.operation)
        if not base or step.arguments is base.arguments:
            return ()
        usual = example_of(base.arguments)
        return [name for name, value in example_of(step.arguments).items() if usual.get(name, ...) != value]

    def _learn_from(self, trace: Trace, case: Case) -> None:
        self._breaks.update(result.operation for result in trace.new if result.is_lost)
        for problem in trace.problems if not case.is_minimal else ():
            step = problem.result.step
            for name in self._varied(step) if problem.rule.level == "fail" else ():
                self._hits[step.operation, name] += _MOST_HITS if problem.result.is_lost and not _size(case) else 1
        pivot = trace.pivot
        if pivot and _size(case) and (pivot.reply.seconds > _SLOW_SECONDS or len(pivot.text) > _LARGE_TEXT):
            self._ceilings[_place(case, pivot.step)] = _size(case)


def _size(case: Case) -> float:
    """Of the varied argument, if it is a number that could ask for much work."""
    return float(abs(case.edge.value)) if case.edge and is_number(case.edge.value) else 0


def _place(case: Case, pivot: Step) -> tuple[Operation, object]:
    return pivot.operation, case.edge and case.edge.where


def _shape_of(result: Result) -> object:
    """The keys of a result, or its first words that it was not sent."""
    if isinstance(result.data, dict):
        return frozenset((key, type(value)) for key, value in result.data.items() if key not in str(result.sent))
    words = re.findall(r"\b(?!wlq)[a-z]{4,}\b", result.text[:200])
    return tuple(word for word in words if word not in str(result.sent))[:2]
