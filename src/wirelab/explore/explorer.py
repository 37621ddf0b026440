"""Plays cases on one copy of the server, asks the oracles about each, and keeps what they suspect."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from time import monotonic

from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.edges import Edge, Edges
from wirelab.explore.model import Model
from wirelab.explore.operations import Role
from wirelab.explore.player import Player, TimeIsUp
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import FILE
from wirelab.explore.steps import MARK, Step, marks_in, with_setup
from wirelab.oracles.calls import asks_for_much, is_extreme
from wirelab.oracles.registry import Oracles, registered
from wirelab.oracles.upstream_rules import ECHO
from wirelab.protocol.rules import leaks, usability

_HISTORY = 200  # programs whose writes are remembered, to reproduce what depends on them
_MOST_SUSPECTS = 100
_MOST_NEW_FILES = 200  # after which the data is made fresh, as each is looked at after every call
_QUICK_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Suspect:
    """A problem as it was first seen, before it is confirmed and shrunk."""

    problem: Problem
    trace: Trace
    history: list[Sequence[Step]]  # the programs that came before it on the same data, in order
    seeded: list[list[Step]]  # what each of the user's scenarios had written

    @property
    def doubt(self) -> tuple[bool, bool, bool]:
        """The lower, the clearer it shows its cause."""
        return _doubt(self.problem)


class Explorer:
    def __init__(self, model: Model, player: Player, reference: Player | None, deadline: float) -> None:
        """`reference` is the build of --against, which gets the same calls and is restarted at the same times."""
        self.model, self.player, self.reference, self.deadline = model, player, reference, deadline
        self.target = player.target
        self.players = [player, reference] if reference else [player]
        self.suspects: dict[tuple[str, str, str], Suspect] = {}
        self.history: deque[Sequence[Step]] = deque(maxlen=_HISTORY)  # programs that wrote, since the last restart
        self.on_play: Callable[[Trace], None] = lambda _: None
        # Has slow work done on a copy of its own, beside the search, or else on this one afterwards.
        self.in_background: Callable[[Callable[[Explorer], None]], None] = lambda work: work(self)
        self.stock_steps: list[Step] = []  # make the things that reads are tried on
        self._stock: Trace | None = None
        self._standing: list[Sequence[Step]] = []  # the part of the history that is never forgotten
        self._previous: Sequence[Step] = ()
        self._unjudged: dict[Result, Trace] = {}  # by the protocol's rules, which read calls in batches

    @property
    def can_refresh(self) -> bool:
        return self.player.can_restart

    @property
    def is_broken(self) -> bool:
        return any(player.is_broken for player in self.players)

    def is_contained(self) -> bool:
        """Whether all that a call could do ends with the run, as far as has been seen."""
        return all(player.target.containment().is_complete for player in self.players)

    def edges(self, step: Step) -> list[Edge]:
        """The versions of a call that differ from it in one place."""
        return Edges(step, self.model.reach).singles()

    def is_quick(self, step: Step, seconds: float = _QUICK_SECONDS) -> bool:
        """By its quickest call, which a busy machine hardly moves. The report names a tool that is not."""
        tally = self.player.tally
        if not (is_quick := tally.quickest.get(step.operation, 0) < seconds):
            tally.slow.add(step.operation)
        return is_quick

    def refresh(self, always: bool = False) -> None:
        """Gets fresh data, if a call may have changed any."""
        if self.is_broken or (self.can_refresh and (always or self.player.is_changed)):
            self.judge_batch()
            for player in self.players:
                player.restart()
            self.history.clear()
            self._stock, self._standing, self._previous = None, [], ()

    def judged(self, case: Case, known: Trace | None = None, patient: bool = False) -> Trace:
        """Plays a case and asks the oracles, and takes no note of it."""
        if self.is_broken:
            self.refresh()
        marks = copy(self.player.marks)
        trace = self.player.play(case.steps, known, patient)
        trace.case = case
        if self.reference:
            self.reference.marks = marks
            sent = [result.step for result in trace.new]
            trace.reference = self.reference.play(sent, known.reference if known else None, patient)
            if self.reference.has_full_batch:
                self.reference.take_violations()
        oracles = Oracles() if case.judges_alone else registered()
        calls = [each for result in trace.new if result.operation.is_request for each in result.copies or [result]]
        trace.problems = [problem for call in calls for oracle in oracles.of_calls if (problem := oracle(call))]
        if files := self.player.files:
            trace.problems = [p for p in trace.problems if not files.explains(p.result.text + p.result.log)]
        if not trace.problems:
            trace.by_its_judge = list(case.judge(trace) if case.judge else ())
            trace.problems += trace.by_its_judge
            trace.problems += [problem for oracle in oracles.of_traces for problem in oracle(trace, self.model)]
        return trace

    def play(self, program: Case | Sequence[Step], fresh: bool = False) -> Trace:
        """Plays a case as part of the search. Raises TimeIsUp."""
        case = program if isinstance(program, Case) else Case(program)
        if monotonic() > self.deadline:
            raise TimeIsUp
        if fresh or case.fresh:
            self.refresh()
        else:
            self._resume()
        trace = self.judged(case, self._stock_for(case))
        has_new_cause = any(problem.key not in self.suspects for problem in trace.problems)
        for problem in trace.problems:
            self._suspect(problem, trace)
        self._take_note(trace, case)
        # A stored value that trips up a read would go on doing so, and hide other bugs. After a race, two builds
        # no longer hold the same data.
        is_race = self.reference and any(result.copies or result.step.group for result in trace.new)
        if (
            is_race
            or self.player.new_files > _MOST_NEW_FILES
            or _is_ruinous(trace)
            or (has_new_cause and _trips_a_read(trace))
        ):
            self.refresh()
        self.on_play(trace)
        return trace

    def _take_note(self, trace: Trace, case: Case) -> None:
        for result in trace.new:
            if result.worked and wipes(result.step):
                self._stock = None
        if writes := [result.step for result in trace.new if not result.operation.is_harmless]:
            self.history.append(with_setup(writes))
        self._previous = case.steps
        self._unjudged |= dict.fromkeys(trace.new, trace)
        if self.player.has_full_batch:
            self.judge_batch()

    def _resume(self) -> None:
        """A tool may work only after another, such as a login, without naming anything that it gave."""
        if self.is_broken:
            self.refresh()
        if self._standing:
            return
        writers = [step for step in self.model.working.values() if step.operation.writes and not step.setup]
        openers = [step for step in writers if step.operation.role is Role.OTHER or not marks_in(step.arguments)]
        openers = [step for step in openers if not wipes(step) and self.is_quick(step)]
        self._standing = [*self._seeded(), openers]
        for steps in filter(None, self._standing):
            self.judged(Case(steps))

    def _seeded(self) -> list[list[Step]]:
        """The files and the writes of the user's scenarios, which other calls name by their plain values."""
        return [
            with_setup(step for step in seed if step.operation.verb == FILE or not step.operation.is_harmless)
            for seed in self.model.seeds
        ]

    def _stock_for(self, case: Case) -> Trace | None:
        """A lone read is tried on things that stay on the server, so that they are not made again each time."""
        pivot = case.pivot
        if not pivot or pivot.operation.writes or case.fresh or list(case.steps) != with_setup([pivot]):
            return None
        if self._stock is None and self.stock_steps:
            self._stock = self.play(with_setup(self.stock_steps))
            self._standing.append(with_setup(self.stock_steps))
            if self.is_broken:
                self.stock_steps = []
                self._resume()
        is_stock = self._stock is not None and pivot.key not in self._stock
        return self._stock if is_stock and all(step.operation.verb != "stub" for step in case.steps) else None

    def _suspect(self, problem: Problem, trace: Trace) -> None:
        """Keeps the clearest showing of each cause."""
        first = self.suspects.get(problem.key)
        if _doubt(problem) < _doubt(first.problem) if first else len(self.suspects) < _MOST_SUSPECTS:
            history = [*self._standing, *self.history, self._previous]
            self.suspects[problem.key] = Suspect(problem, trace, history, self._seeded())

    def broken_rules(self) -> Iterator[Problem]:
        """The protocol rules that the calls since the last time have broken."""
        for result, violation in self.player.take_violations():
            if violation.rule.id == leaks.SECRET_LEAKED.id and ECHO.encode() in violation.frames[-1].data:
                continue  # the search has put it into the API's answer, and judges that by itself
            # A result may be large or odd only because it shows what the search has stored.
            is_our_data = violation.rule in usability.family.rules and bool(MARK.search(result.text))
            is_our_data |= violation.rule is usability.MISLABELLED and bool(marks_in(result.sent) or result.step.refs)
            if violation.rule.level == "fail" or not (asks_for_much(result.sent) or is_our_data):
                # A scenario is held to the same rules, so its step needs no assertion.
                # Noise on stdout is the server's, whichever call was running.
                root = violation.rule.id if violation.rule.id == "stdout-noise" else ""
                problem = Problem(violation.rule, result, violation.message, ANSWERED, violation.cause, root=root)
                yield replace(
                    problem, is_doubtful=is_extreme(result.sent), needs_repeating=False, frames=violation.frames
                )

    def judge_batch(self) -> None:
        for problem in self.broken_rules():
            if trace := self._unjudged.get(problem.result):
                self._suspect(problem, trace)
        self._unjudged.clear()


def wipes(step: Step) -> bool:
    """Whether a call may remove what others need."""
    return step.operation.role is Role.REMOVE and not step.refs


def _is_ruinous(trace: Trace) -> bool:
    """Whether it removed a folder that the server began with, which other calls may well need."""
    changes = (change for result in trace.new for change in (result.changed or {}).values())
    removed = (change.path for change in changes if change.change == "removed" and change.is_folder)
    return any(not MARK.search(path) and f"{os.sep}." not in path for path in removed)


def _doubt(problem: Problem) -> tuple[bool, bool, bool]:
    return problem.is_doubtful, not problem.is_observed, bool(problem.result.operation.misfit(problem.result.sent))


def _trips_a_read(trace: Trace) -> bool:
    problem = trace.problems[0]
    is_plain_read = not (problem.result.step.setup or problem.result.operation.writes or problem.result is trace.pivot)
    return is_plain_read and not problem.needs_repeating and any(result.operation.writes for result in trace.new)
