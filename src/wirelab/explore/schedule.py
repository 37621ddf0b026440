"""Decides what is played next.

Once the model is learnt, there is the systematic pass: each rank's edges of every working call, one call at a time
in turn, and that rank's experiments of the oracles. Last come random changes to the programs of the corpus. A change
that gets an answer of a new shape joins the corpus, and the search ends when none does.

Calls are spent where they can still show something, and are counted, not timed. A write costs several, for its set-up
and the reads around it, so odd values for its different arguments share a call, and are sent one by one only if that
goes wrong. Pairs of values stop when they bring no new answers, and wrong types when the SDK is seen to refuse them.
The clock decides only that a tool is slow, which the report then says.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product, zip_longest
from random import Random

from wirelab._util.source import Where
from wirelab.explore.cases import Case
from wirelab.explore.edges import INVALID_RANK, LAST_RANK, Edge, Edges
from wirelab.explore.explorer import Explorer, wipes
from wirelab.explore.model import Depth, Model, repeated
from wirelab.explore.mutation import mutated
from wirelab.explore.operations import Json, Operation, Role
from wirelab.explore.questions import other_answers
from wirelab.explore.reach import in_order, speaks_of
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, example_of, marks_in, put, with_setup
from wirelab.oracles.calls import MUCH_WORK, is_extreme
from wirelab.oracles.registry import Experiment
from wirelab.oracles.sdks import Said, read_error
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import Outcome
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import MISSING, walk

_MOST_BREAKS = 3  # crashes and hangs of one operation, each of which costs a restart
_MOST_HITS = 4  # other failures with one argument
_SECONDS_A_TOOL = 10  # at its quickest; a slow tool gets only as many variations as fit
_SLOW_SECONDS, _LARGE_TEXT = 0.5, 20_000  # an answer after which no larger number is sent
_STREAK = 8  # valid calls of one tool that are refused in a row, before its data is doubted
_MOST_REVIVALS = 2  # of one tool, each of which costs a restart
_SDK_REFUSALS = 2  # of one tool's invalid calls, after which the SDK is taken to hold it to its whole schema
_FAILED_REMOVALS = 2  # of what one tool made, after which it is left
_PAIR_CALLS = 40  # that pairs may take of one tool, since its last answer of a new shape
_RANDOM_CALLS = 20  # of one program of the corpus, in one round
_RANDOM_SEQUENCES = 4  # of calls on one kind of thing, in one round
_MOST_SHAPES = 12  # of one operation's answers, each of which earns a place in the corpus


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
        self._calls = 0
        self._pair_calls: Counter[Operation] = Counter()
        self._sdk_refusals: Counter[Operation] = Counter()
        self._failed_removals: Counter[object] = Counter()
        self._strict: set[tuple[Operation, Where]] = set()  # places where a valid value was refused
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
        for rank in sorted({*range(LAST_RANK + 1), *(rank for rank, _ in self.experiments)}):
            varied = [self._packs(step, ranked[step].pop(rank, ())) for step in harmless]
            if rank == INVALID_RANK:  # by now little else needs what they remove
                varied += [self._packs(step, chain(*ranked[step].values())) for step in self.bases if wipes(step)]
            # One from each in turn, so that no tool has to wait for all the others.
            for step, edges in (pack for packs in zip_longest(*varied) for pack in packs if pack):
                for edge in () if edges[1:] and self._pack_passes(step, edges) else edges:
                    self._try_edge(step, edge)
            for cases in (oracle(self.explorer) for its_rank, oracle in self.experiments if its_rank == rank):
                for case in cases:
                    self._try(case)
            for case in {0: self._answers(), 1: self._orders()}.get(rank, ()):
                self._try(case)

    def _packs(self, base: Step, edges: Iterable[Edge]) -> Iterator[tuple[Step, list[Edge]]]:
        """The edges, in groups that can share a call. Each is made when it is due, from what is known by then."""
        by_place: dict[Where, deque[Edge]] = {}
        readers = self.model.readers.get(base.operation)
        for edge in edges:
            if readers and readers.showing and _is_plain_data(base, edge):
                by_place.setdefault(edge.where, deque()).append(edge)
            else:
                yield base, [edge]
        while waiting := [queue for queue in by_place.values() if queue]:
            pack = [waiting[0].popleft()]
            for queue in waiting[1:]:
                if self._can_share(base, [*pack, queue[0]]):
                    pack.append(queue.popleft())
            yield base, pack

    def _can_share(self, base: Step, edges: list[Edge]) -> bool:
        """A mark must be left, by which to find the thing. An extreme value would excuse what the others do."""
        if any((base.operation, edge.where) in self._strict for edge in edges):
            return False
        arguments = example_of(_merged(edges))
        is_alike = len({is_extreme(edge.value) for edge in edges}) == 1
        return is_alike and bool(marks_in(arguments)) and not base.operation.misfit(arguments)

    def _pack_passes(self, base: Step, edges: list[Edge]) -> bool:
        trace = self._play(self._around(base.with_arguments(_merged(edges)), None, _depth(base, edges[0])))
        return bool(trace and trace.pivot and trace.pivot.worked and not trace.problems)

    def _around(self, step: Step, edge: Edge | None = None, depth: Depth = "all") -> Case:
        """Without the removals that are always refused, as that of a customer who has an invoice is."""
        case, failed = self.model.around(step, edge, depth), self._failed_removals
        kept = [each for each in case.steps if not failed or failed[_removal(case, each)] < _FAILED_REMOVALS]
        return replace(case, steps=kept)

    def _try_edge(self, base: Step, edge: Edge) -> None:
        step, operation, calls = base.with_arguments(edge.arguments), base.operation, self._calls
        is_known = edge.is_invalid and not edge.is_out_of_range and self._sdk_refusals[operation] >= _SDK_REFUSALS
        if is_known or (not edge.where and self._pair_calls[operation] >= _PAIR_CALLS and edge.rank > 0):
            return
        result = self._try(case := self._around(step, edge, _depth(base, edge)))
        is_novel = self._is_novel(result)
        if not edge.where:
            self._pair_calls[operation] = 0 if is_novel else self._pair_calls[operation] + self._calls - calls
        if not result or not result.refused or operation not in self.model.working:
            self._refused.pop(operation, None)
            return
        if edge.is_invalid:
            self._sdk_refusals[operation] += read_error(result.text).said is Said.BAD_ARGUMENT
        elif str(edge.value).strip():  # hardly any argument takes a blank
            self._strict.add((operation, edge.where))
        for arguments in self._repairs(result, edge):
            self._try(self._around(base.with_arguments(arguments)))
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
            parts = [step for step in users if step.operation.role is Role.MAKE]  # each gets orders of its own
            changes, twin = [step for step in users if step.operation.writes], repeated(maker)
            orders = [(twin, *changes[-1:]), *product(changes), *product(changes, repeat=2)]
            orders += [(change, twin) for change in changes if change.operation.role is Role.REMOVE]
            for order in orders:
                if not any(all(step.depends_on(part) for step in order) for part in parts):
                    yield Case(with_setup([maker, *(step.again() for step in (*order, *reads))]))

    def random(self, random: Random, barren_rounds: int) -> None:
        """Goes on until so many rounds in a row have turned up no answer of a new shape."""
        working = [step for step in self.bases if step.operation in self.model.working and not wipes(step)]
        corpus, barren = [step for step in working if step.operation.properties], 0
        while barren < barren_rounds:
            known, waiting, sent = len(corpus), deque(corpus), set()
            while waiting:
                step = waiting.popleft()
                variants, calls = (mutated(step, self.model.reach, random) for _ in range(_RANDOM_CALLS)), self._calls
                # A call that takes only an id, or a flag, has few versions.
                for variant in variants:
                    if (text := (step.operation, repr(example_of(variant.arguments)))) not in sent:
                        sent.add(text)
                        result = self._try(self._around(variant, depth="showing"))
                        if self._is_novel(result) and result and result.worked:
                            corpus.append(variant)
                            waiting.append(variant)
                    if self._calls - calls >= _RANDOM_CALLS:
                        break
            for case in self._sequences(random):
                self._try(case)
            barren = 0 if corpus[known:] and barren_rounds > 1 else barren + 1

    def _sequences(self, random: Random) -> Iterator[Case]:
        """A thing is made, and a few calls act on it."""

        def varied(step: Step) -> Step:
            return mutated(step, self.model.reach, random) if random.random() < 0.5 else step

        for maker, users in self._users.items():
            for _ in range(_RANDOM_SEQUENCES if users else 0):
                calls = [*map(varied, random.choices(users, k=random.randint(2, 6))), *self.model.surveys[:2]]
                steps = with_setup([varied(maker), *(call.again() for call in calls)])
                yield Case([*steps, *self.model.removers(steps)])

    def _try(self, case: Case) -> Result | None:
        """Plays a case unless it is withheld, and gives the result of its pivot."""
        if trace := self._play(case):
            self._note_failures(trace, case)
        return trace.pivot if trace else None

    def _play(self, case: Case) -> Trace | None:
        if case.pivot and self._is_withheld(case, case.pivot):
            return None
        steps = [step for step in case.steps if step is case.pivot or not self._is_spent(step)]
        trace = self.explorer.play(replace(case, steps=steps) if len(steps) < len(case.steps) else case)
        self._calls += len(trace.new)
        if (pivot := trace.pivot) and pivot.worked and case.looks:
            removals = (result for result in trace.new if result.operation.role is Role.REMOVE and result.refused)
            self._failed_removals.update(_removal(case, result.step) for result in removals)
        self._cases.update([case.pivot.operation] if case.pivot else [])
        return trace

    def _is_novel(self, result: Result | None) -> bool:
        """Whether its answer has a new shape."""
        if not result or len(shapes := self._shapes[result.operation]) >= _MOST_SHAPES:
            return False
        known = len(shapes)
        shapes.add(_shape_of(result))
        return 0 < known < len(shapes)

    def _is_withheld(self, case: Case, pivot: Step) -> bool:
        operation = pivot.operation
        is_too_slow = not self.explorer.is_quick(pivot, _SECONDS_A_TOOL / max(1, self._cases[operation]))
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

    def _note_failures(self, trace: Trace, case: Case) -> None:
        self._breaks.update(result.operation for result in trace.new if result.is_lost)
        for problem in trace.problems if not case.is_minimal else ():
            step = problem.result.step
            for name in self._varied(step) if problem.rule.level == "fail" else ():
                self._hits[step.operation, name] += _MOST_HITS if problem.result.is_lost and not _size(case) else 1
        pivot = trace.pivot
        if pivot and _size(case) and (len(pivot.text) > _LARGE_TEXT or self._is_slow(pivot, case)):
            self._ceilings[_place(case, pivot.step)] = _size(case)

    def _is_slow(self, pivot: Result, case: Case) -> bool:
        """Once could be a stall of the machine."""
        if pivot.reply.seconds <= _SLOW_SECONDS or pivot.is_lost:
            return pivot.reply.outcome == Outcome.TIMEOUT
        again = self.explorer.play(case).pivot
        if is_slow := not again or again.reply.seconds > _SLOW_SECONDS:
            self.explorer.player.tally.slow.add(pivot.operation)
        return is_slow


def _is_plain_data(base: Step, edge: Edge) -> bool:
    """Whether it is a text or a small number that is only stored. A first blank or nought may well be an option."""
    value = edge.value
    if not edge.where or edge.is_invalid or edge.is_offered or edge.where in base.refs:
        return False
    is_small = is_number(value) and abs(value) < MUCH_WORK
    return (isinstance(value, str) or is_small) and bool(edge.rank or marks_in(value))


def _merged(edges: list[Edge]) -> Json:
    """The arguments of the first, with the values of the others as far as their places are there."""
    arguments = edges[0].arguments
    for edge in edges[1:]:
        # An optional object comes whole.
        parents = ((at, walk(arguments, edge.where[:at])) for at in range(1, len(edge.where)))
        at = next(
            (at for at, parent in parents if type(parent) is not type(walk(edge.arguments, edge.where[:at]))), None
        )
        arguments = put(arguments, edge.where[:at], walk(edge.arguments, edge.where[:at]))
    return arguments


def _depth(base: Step, edge: Edge) -> Depth:
    """The likeliest edges get every read that could stumble. One that names no thing has nothing to read back."""
    if edge.rank and edge.where in base.refs:
        return "none"
    return "first" if edge.is_invalid or not edge.where else "showing" if edge.rank else "all"


def _removal(case: Case, remover: Step) -> object:
    """What decides whether a removal is refused: the other writes of its case."""
    writers = frozenset(step.operation for step in case.steps if step.operation.role is not Role.REMOVE)
    return remover.operation, writers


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
