"""The search: gets calls to work, then tries cases by their likely yield, until none or no time is left."""

import gc
import re
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, zip_longest
from time import monotonic

from wirelab.explore import pages, promises
from wirelab.explore.aftermath import aftermath_cases
from wirelab.explore.cases import Case, Problem
from wirelab.explore.edges import INVALID_RANK, LAST_RANK, Edge, Edges
from wirelab.explore.odd_things import odd_thing_cases
from wirelab.explore.operations import Operation, Role
from wirelab.explore.overlap import overlap_cases
from wirelab.explore.reach import Reach, in_order
from wirelab.explore.relations import Relations
from wirelab.explore.steps import MARK, SENT, Ref, Result, Step, example_of, mark_for, marks_in, put, with_setup
from wirelab.explore.trials import Trial, Trials
from wirelab.explore.values import SCHEMA_ERRORS
from wirelab.oracles import rules
from wirelab.oracles.calls import judge_call
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import Outcome

_HISTORY = 200  # cases whose writes are remembered, to reproduce what depends on them
_MOST_SUSPECTS = 100
_MOST_BREAKS = 3  # crashes and hangs of one operation, each of which costs a restart
_MOST_HITS = 4  # other problems with one argument
_SLOW_SECONDS = 0.5
_SLOW_AT_FIRST_SECONDS = 3.0
_LARGE_TEXT = 20_000
_RANDOM_CASES = 25  # of one operation, in one round
_SECONDS_A_BARREN_ROUND = 10  # of the duration buy one more random round that turns up nothing new
_MOST_BEHAVIOURS = 200  # that are told apart, of one operation
_BREAKS = (rules.CRASH, rules.HANG)


class TimeIsUp(Exception):
    """The search has used its time."""


@dataclass(frozen=True, eq=False)
class Suspect:
    """A problem as it was first seen, before it is confirmed and shrunk."""

    problem: Problem
    case: Case
    trial: Trial
    earlier: list[list[Step]]  # what may have led up to it, the likeliest first


class Search:
    def __init__(self, trials: Trials, reach: Reach, seed: int, duration: float) -> None:
        self.trials, self.reach, self.seed, self.duration = trials, reach, seed, duration
        self.on_progress: Callable[[], None] = lambda: None
        self.phase = ""
        self.is_complete = False  # the systematic pass came to its end
        self.suspects: dict[tuple[str, str, str], Suspect] = {}
        self.operations: list[Operation] = []
        self.relations = Relations(reach.working, {})
        self._examples: list[Step] = []
        self._deadline = monotonic() + duration
        self._history: deque[list[Step]] = deque(maxlen=_HISTORY)
        self._unjudged: dict[Result, Trial] = {}  # by the protocol's rules, which read calls in batches
        self._previous: list[Step] = []
        self._stock_steps: list[Step] = []
        self._stock: Trial | None = None  # things that stay on the server, for reads to work on
        self._blocked: set[tuple[Operation, object]] = set()
        self._hits: Counter[tuple[Operation, object]] = Counter()
        self._breaks: Counter[Operation] = Counter()
        self._ceilings: dict[tuple[Operation, object], float] = {}
        self._spent: defaultdict[Operation, float] = defaultdict(float)
        self._behaviours: defaultdict[Operation, set[str]] = defaultdict(set)

    def run(self, operations: Callable[[], list[Operation]], examples: Sequence[Step]) -> None:
        """`operations` gives those that may be called. It is asked twice, as a call may have added tools."""
        try:
            with suppress(TimeIsUp):
                self._find_calls(operations, examples)
                self._try_all("edges", self._systematic())
                self.is_complete = True
                self._random()
        finally:
            self._judge_batch()

    def _find_calls(self, operations: Callable[[], list[Operation]], examples: Sequence[Step]) -> None:
        self.phase, reach = "reach", self.reach
        self.operations = operations()
        reach.on_taken = self.trials.player.marks.jump
        reach.find_all([one for one in self.operations if not one.writes and not one.required], self._send)
        self._examples = reach.take_examples(examples, self._send)
        reach.find_all(self.operations, self._send)
        if any(one.writes for one in reach.working) and not self.trials.is_broken:
            self.operations = operations()
            reach.find_all(self.operations, self._send)
        for operation, step in reach.working.items():
            if not self._is_quick(operation, _SLOW_SECONDS) and self._is_quick(operation, _SLOW_AT_FIRST_SECONDS):
                self._send(step)  # a first call is often the slowest by far
            if self._is_quick(operation, _SLOW_SECONDS) and not self._wipes(step):
                self.relations.fullest[operation] = step.with_arguments(reach.with_optional(step, self._send).arguments)
        self.relations.calibrate(lambda case: self._try(case).trace, self._is_quick)
        for maker in self.relations.users():
            fullest = self.relations.fullest.get(maker.operation, maker)
            self._stock_steps += [maker, fullest.again(), maker.again()]
        self._stock_steps += [one for step in reach.working.values() if not step.operation.writes for one in step.setup]

    def _send(self, step: Step) -> Result | None:
        return self._try(Case(with_setup([step]), step)).trace.get(step.key)

    def _is_quick(self, operation: Operation, seconds: float) -> bool:
        return self.trials.player.quickest.get(operation, 0) < seconds and not self._breaks[operation]

    def _wipes(self, step: Step) -> bool:
        """Whether it may remove what other calls need."""
        return step.operation.role is Role.REMOVE and not step.refs

    def _systematic(self) -> Iterator[Case]:
        bases = [step for operation in in_order(self.operations) if (step := self.reach.base(operation))]
        bases += [step for step in self._examples if step not in bases]
        ranked = {step: self._edges(step) for step in bases}
        harmless = [step for step in bases if not self._wipes(step)]
        yield from self._page_cases()
        for rank in range(LAST_RANK + 1):
            yield from _in_turn(self._edge_cases(step, ranked[step][rank]) for step in harmless)
            if rank == 0:
                yield from self.relations.cases()
                yield from aftermath_cases(self.relations)
                for writer, readers in self.relations.readers.items():
                    yield from overlap_cases(self.reach.working[writer], readers)
                yield from self._promise_cases()
            elif rank == 1:
                yield from self.relations.sequences()
                yield from _in_turn(odd_thing_cases(self.relations, step, ranked[step][0]) for step in harmless)
            elif rank == INVALID_RANK:
                for step in (one for one in bases if self._wipes(one)):
                    yield from self._edge_cases(step, [edge for edges in ranked[step] for edge in edges])

    def _edges(self, step: Step) -> list[list[Edge]]:
        edges = Edges(step, self.reach)
        found = edges.singles()
        with suppress(*SCHEMA_ERRORS):
            found += edges.pairs(found) if step.operation in self.reach.working else []
        return [[edge for edge in found if edge.rank == rank] for rank in range(LAST_RANK + 1)]

    def _edge_cases(self, base: Step, edges: list[Edge]) -> Iterator[Case]:
        for edge in edges:
            step = base.with_arguments(edge.arguments)
            case = self._case_of(step, deeply=edge.rank != INVALID_RANK and bool(edge.where))
            size = abs(edge.value) if is_number(edge.value) else 0
            if base.operation in self.reach.working and edge.where:
                own, other = promises.edge_relation(step, edge), case.relation
                case = replace(case, relation=lambda trace, own=own, other=other: [*own(trace), *other(trace)])  # type: ignore[misc]
            yield replace(case, where=edge.where, size=size)

    def _case_of(self, step: Step, deeply: bool = True) -> Case:
        steps, relation = self.relations.around(step, deeply)
        return Case(steps, step, relation)

    def _page_cases(self) -> Iterator[Case]:
        """These come early, while the lists are short."""
        done = set()
        for writer, readers in self.relations.readers.items():
            maker = self.reach.working[writer]
            listers = [one for one in readers.all if one.key in readers.showing and not one.depends_on(maker)]
            for lister in (one for one in listers if one.operation.role is Role.LIST and writer.role is Role.MAKE):
                if lister not in done:
                    done.add(lister)
                    yield from self._pages_of(lister, [maker.again() for _ in range(pages.THINGS)])
        for lister in self.reach.working.values():
            if lister not in done and not lister.operation.writes:
                yield from self._pages_of(lister, [])

    def _pages_of(self, lister: Step, makers: list[Step]) -> Iterator[Case]:
        with suppress(*SCHEMA_ERRORS):
            paging = pages.Paging.of(lister.operation)
            if paging.limit:
                first = pages.first_page(lister, paging)
                result = self._try(Case(with_setup([*makers, first]), first)).trace.get(first.key)
                if result and result.worked and pages.is_walkable(result, first.arguments[paging.limit.name]):
                    yield pages.paging_case(lister, makers, paging, pages.cursor_in(result))
            elif makers and not (paging.offset or paging.number or paging.cursor):
                yield pages.completeness_case(lister, makers)

    def _promise_cases(self) -> Iterator[Case]:
        for operation, step in self.reach.working.items():
            if not operation.writes and operation.role is not Role.OTHER and not self.reach.waits(operation):
                yield from promises.default_cases(step)
            for name, value in step.arguments.items() if operation.verb == "read" else ():
                offered = self.reach.knowledge.offered.get((operation, name), [])
                for odd in [one for one in offered if re.search(r"[ \u00a1-\U0010ffff]", one)][:2]:
                    yield promises.decoding_case(step, name, odd, [])
                if isinstance(value, Ref) and value.where[0] == SENT and MARK.fullmatch(str(value.example)):
                    spaced = put(value.step.arguments, value.where[1:], f"{mark_for()} b")
                    yield promises.decoding_case(step, name, value, [value.step.with_arguments(spaced)])

    def _random(self) -> None:
        """Goes on for as long as it turns up answers of a new shape."""
        steps = [step for step in self.reach.working.values() if step.operation.properties and not self._wipes(step)]
        if not steps:
            return
        from wirelab.explore import random_inputs  # Hypothesis takes long to import

        barren, users = 0, {maker: found for maker, found in self.relations.users().items() if found}
        # Each strategy is built once, as Hypothesis keeps those that it has seen.
        steps += [one for one in self._examples if one not in steps and not self._wipes(one)]
        variants = [random_inputs.variants(step, self.reach) for step in steps]
        sequences = [random_inputs.sequences(maker, found, self.reach) for maker, found in users.items()]
        with tempfile.TemporaryDirectory(prefix="wirelab-") as caches:
            random_inputs.keep_caches_in(caches)
            for number in count():
                known, seed = sum(map(len, self._behaviours.values())), f"{self.seed} {number}"
                gc.collect()  # a round leaves cycles, and the command line has the collector run seldom
                for strategy in variants:
                    drawn = random_inputs.draw(strategy, _RANDOM_CASES, seed)
                    valid = (one for one in drawn if not one.operation.misfit(example_of(one.arguments)))
                    self._try_all("random", map(self._case_of, valid))
                for sequence in sequences:
                    orders = random_inputs.draw(sequence, _RANDOM_CASES, seed)
                    cases = (
                        with_setup([*order, *(one.again() for one in self.relations.surveys[:2])]) for order in orders
                    )
                    self._try_all("sequences", (Case([*one, *self.relations.removers(one)]) for one in cases))
                barren = 0 if sum(map(len, self._behaviours.values())) > known else barren + 1
                if barren >= max(1, self.duration / _SECONDS_A_BARREN_ROUND):
                    return

    def _try_all(self, phase: str, cases: Iterable[Case]) -> None:
        self.phase = phase
        for case in cases:
            if self._is_wanted(case):
                steps = [step for step in case.steps if step is case.pivot or not self._is_blocked(step)]
                self._try(case if len(steps) == len(case.steps) else replace(case, steps=steps))

    def _is_wanted(self, case: Case) -> bool:
        if not (pivot := case.pivot):
            return True
        operation, player = pivot.operation, self.trials.player
        is_slow = self._spent[operation] > _SLOW_SECONDS / 5 * player.calls[operation]
        has_had_its_share = is_slow and self._spent[operation] > self.duration * 2 / (len(self.operations) + 1)
        is_too_large = case.size >= self._ceilings.get((operation, case.where), float("inf"))
        return not (has_had_its_share or is_too_large or self._is_blocked(pivot))

    def _is_blocked(self, step: Step) -> bool:
        """Whether it would only show again what is known."""
        varied = ((step.operation, name) for name in self._varied(step))
        return self._breaks[step.operation] >= _MOST_BREAKS or (
            bool(self._blocked) and not self._blocked.isdisjoint(varied)
        )

    def _varied(self, step: Step) -> list[str]:
        base = self.reach.base(step.operation)
        usual = example_of(base.arguments) if base else {}
        return [name for name, value in example_of(step.arguments).items() if usual.get(name, ...) != value]

    def _try(self, case: Case) -> Trial:
        if monotonic() > self._deadline:
            raise TimeIsUp
        if self.trials.is_broken:
            self._restart()
        only_reads = case.pivot and not case.pivot.operation.writes and case.steps == with_setup([case.pivot])
        if only_reads and self._stock_steps and not self._stock:
            self._stock = self._try(Case(with_setup(self._stock_steps)))
            if self.trials.is_broken:
                self._stock_steps = []
                self._restart()
        known = self._stock if only_reads else None
        trial = self.trials.run(case, known)
        results = [result for key, result in trial.trace.items() if not (known and key in known.trace)]
        for result in results:
            self._take_note(result, case)
        is_new = [self._suspect(problem, trial) for problem in trial.problems]
        self._unjudged |= dict.fromkeys(results, trial)
        self._previous = case.steps
        if writes := [result.step for result in results if result.operation.writes]:
            self._history.append(with_setup(writes))
        if self.trials.player.has_full_batch:
            self._judge_batch()
        # A stored value that trips up a read would go on doing so, and hide other bugs.
        if any(is_new) and writes and _trips_another(trial) and self.trials.player.can_restart:
            self._restart()
        self.on_progress()
        return trial

    def _take_note(self, result: Result, case: Case) -> None:
        operation, seconds = result.operation, result.reply.seconds
        if not self.trials.is_broken:
            self._spent[operation] += seconds
        elif result.reply.outcome == Outcome.TIMEOUT and not judge_call(result):
            self._breaks[operation] += 1  # it was still at work, which is no fault but costs as much
        if result.worked and self._wipes(result.step):
            self._stock = None
        if case.size and result.step is case.pivot and (seconds > _SLOW_SECONDS or len(result.text) > _LARGE_TEXT):
            self._ceilings[operation, case.where] = case.size
        if len(self._behaviours[operation]) < _MOST_BEHAVIOURS and not result.worked:
            self._behaviours[operation].add(" ".join(re.findall(r"\b(?!wlq)[a-z]{4,}\b", result.text)[:4]))

    def _suspect(self, problem: Problem, trial: Trial) -> bool:
        """Says whether the cause is a new one."""
        step, is_break = problem.result.step, problem.rule in _BREAKS
        self._breaks[step.operation] += is_break
        for name in self._varied(step) if problem.rule.level == "fail" and not trial.case.is_minimal else ():
            self._hits[step.operation, name] += 1
            if (is_break and not trial.case.size) or self._hits[step.operation, name] >= _MOST_HITS:
                self._blocked.add((step.operation, name))
        first = self.suspects.get(problem.key)
        is_clearer = first and _doubt(problem) < _doubt(first.problem)
        if is_clearer or (not first and len(self.suspects) < _MOST_SUSPECTS):
            stock = [with_setup([one]) for one in self._stock_steps]
            earlier = [self._previous, *stock, *reversed(self._history)]
            self.suspects[problem.key] = Suspect(problem, trial.case, trial, earlier)
        return not first

    def _judge_batch(self) -> None:
        for problem in self.trials.broken_rules():
            if trial := self._unjudged.get(problem.result):
                self._suspect(problem, trial)
        self._unjudged.clear()

    def _restart(self) -> None:
        self._judge_batch()
        self.trials.restart()
        self._history.clear()
        self._stock = None
        # A tool may work only after another, such as a login, without naming anything that it gave.
        openers = [one for one in self.reach.working.values() if one.operation.writes and not one.setup]
        openers = [one for one in openers if one.operation.role is Role.OTHER or not marks_in(one.arguments)]
        if steps := [one for one in openers if not self._wipes(one) and self._is_quick(one.operation, _SLOW_SECONDS)]:
            self.trials.run(Case(steps))
            self._history.append(steps)


def _doubt(problem: Problem) -> tuple[bool, bool]:
    return problem.is_doubtful, bool(problem.result.operation.misfit(problem.result.sent))


def _trips_another(trial: Trial) -> bool:
    problem, pivot = trial.problems[0], trial.case.pivot
    step = problem.result.step
    return not problem.needs_repeating and not step.setup and step is not pivot and not step.operation.writes


def _in_turn(sources: Iterable[Iterator[Case]]) -> Iterator[Case]:
    """One case from each, round and round, so that no tool has to wait for all the others."""
    return (case for cases in zip_longest(*sources) for case in cases if case)
