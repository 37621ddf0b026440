"""Turns a suspect into a program that shows its problem on fresh data, and that is as small as can be afforded.

Fresh data costs a restart, so the program is first shrunk on the data as it is, and the small one is then tried on
fresh data. If that shows nothing, the problem rests on something that was left behind. Then the whole case is tried,
its reads twice, the case after the writes of the user's scenarios, and after all that came before it. Whichever shows
it is shrunk with fresh data for each attempt.

What shrinking may spend is counted in attempts and restarts, so a slow machine gets the same scenario. Its deadline
and the later one of confirming, which the player keeps, are backstops that the report names.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from wirelab.explore.cases import Case, Problem
from wirelab.explore.explorer import Explorer, Suspect
from wirelab.explore.operations import Json, Operation
from wirelab.explore.player import TimeIsUp
from wirelab.explore.results import Result, Trace
from wirelab.explore.saving import scenario_showing
from wirelab.explore.shrinking import fewer_steps, simpler_values
from wirelab.explore.steps import Step, copied, without_marks
from wirelab.lab.replica_causes import likely_cause, only_with_several
from wirelab.oracles.rules import HANG
from wirelab.program.recording.hiding import Hider
from wirelab.protocol.outcomes import Outcome

MOST_STEPS = 40  # of a program that is shown or saved, unless its problem was seen to need more

_MOST_NEEDED_STEPS = 150  # even then, as nobody would read more

_BUDGET = 150  # attempts of one shrinking
_RESTART_COST = 10
_CUT_COST = 5  # at most, of an attempt on a long program, which so stays long only if thirty cuts have lost the problem
_LOST_COST = 35  # of an attempt that ends in a crash or a hang
_RACE_TRIES = 3
_STILL_THERE = Step(Operation("list", "tools"), pause=0.3)  # gives a server time to die of an earlier call


class _Spent(Exception):
    """Shrinking has had its share."""


class Confirmation:
    def __init__(self, suspect: Suspect, explorer: Explorer, deadline: float, may_restart: bool = True) -> None:
        """After the `deadline` a problem is still confirmed, but no longer made smaller.

        Unless it `may_restart`, only a long program gets fresh data for each attempt at making it smaller.
        """
        self.explorer, self.deadline, self._may_restart = explorer, deadline, may_restart
        self.problem, self.trace = suspect.problem, suspect.trace  # the best showing so far
        self.was_repeated = False  # it showed again, on data as fresh as can be had
        self.was_tried = False  # all that follows is as the search left it, if the search was ended first
        self.is_out_of_time = False  # time ended before all was known
        self.is_cut_down = True  # time did not end while steps were being dropped
        self.was_hurried = False  # time ended before shrinking did
        self.is_proven = False  # its scenario has been played, on fresh data, and failed
        self.notes: list[str] = []
        self.is_refuted = False  # its control shows it too, or it is not the same each time
        self._suspect, self._case, self._budget = suspect, suspect.trace.case or Case([]), _BUDGET
        sent = [replace(step, only_if=None) for step in self._case.steps if step.key in suspect.trace]
        self._steps, target = sent, explorer.target
        self._restart_cost = _LOST_COST if target.lab.in_container(target.endpoint) else _RESTART_COST
        self._tries = _RACE_TRIES if any(step.copies > 1 or step.group for step in sent) else 1

    @property
    def is_reportable(self) -> bool:
        return not self.is_refuted and (self.was_repeated or not self.problem.needs_repeating)

    @property
    def is_too_long(self) -> bool:
        """Whether it has many steps, and was not seen to need them."""
        return len(self.trace) > (_MOST_NEEDED_STEPS if self.was_repeated and self.is_cut_down else MOST_STEPS)

    @property
    def had_fresh_data(self) -> bool:
        return self.explorer.can_refresh and self.explorer.player.has_fresh_data

    def run(self, will_save: bool) -> None:
        """Raises Unreachable if the server does not come back. The attributes have what is known by then."""
        if self.problem.proof:
            self.trace = self.problem.proof
            self.was_tried = self.was_repeated = self.is_proven = True
            return
        self._distrust_caches()
        try:
            self._reproduce()
            self.was_tried = True
            if self.was_repeated and not self.is_refuted:
                self.notes = self._replica_notes()
                may_become_a_failure = self.problem.is_observed and not self.problem.is_doubtful
                is_worth_proving = may_become_a_failure or (will_save and not self.is_too_long)
                if is_worth_proving and self.problem.assertions is not None:
                    self.is_proven = self._scenario_fails()
        except TimeIsUp:
            self.is_out_of_time = True
            self.was_repeated &= self.was_tried  # it does not count without its control

    def _distrust_caches(self) -> None:
        """A read may have filled one, which a saved scenario will find empty. So fresh data needs a new process."""
        self.explorer.player.is_changed = True

    def _reproduce(self) -> None:
        result, whole = self.problem.result, self._steps
        if result.reply.outcome == Outcome.TIMEOUT and self.problem.is_doubtful:
            # Only a warning, and not worth the whole wait. A short one more tells it from a stall of the machine.
            self.was_repeated = self.problem.rule is not HANG or self._shows(whole)
            return
        # What one call shows by itself does not need the steps that the case's judge does.
        needs_all = self._case.judges_alone or (self.problem in self.trace.by_its_judge and not result.is_lost)
        is_fixed = self._case.is_minimal and needs_all
        if result.is_lost and not self._case.judges_alone:
            needed = {step.key for step in (*result.step.setup, result.step)}
            self._steps = [step for step in whole if step.key in needed]
        elif not is_fixed:
            self._shrink(fresh=False)
        small, self._budget = self._steps, _BUDGET
        self.problem, self.trace = self._suspect.problem, self._suspect.trace
        shown = next((steps for steps in self._candidates(small, whole) if self._repeats(steps)), None)
        if shown is None:
            return
        self.was_repeated = True
        is_small = shown is small and not (result.is_lost and not self._case.edge)
        kept = self._judged_part(whole) if is_fixed else []
        if len(shown) > len(kept) if is_fixed else not is_small:
            self._shrink(fresh=True, kept=kept)
        self.is_refuted = not (self._has_clean_control() and self._recurs())

    def _judged_part(self, steps: list[Step]) -> list[Step]:
        """Of a case whose judge needs each of its own steps: all but those of the user's that only lead up to it."""
        theirs = {step.origin for seed in self.explorer.model.seeds for step in seed if step.operation.verb != "stub"}
        first = self._case.pivot or self.problem.result.step
        at = next((index for index, step in enumerate(steps) if step.key is first.key), 0)
        return [step for index, step in enumerate(steps) if index >= at or step.origin not in theirs]

    def _candidates(self, small: list[Step], whole: list[Step]) -> Iterator[list[Step]]:
        yield small
        if small != whole:
            yield whole
        if all(step.operation.is_request and step.operation.is_harmless for step in small):
            yield [*copied(small), *small]  # the second answer may come from a cache
        if seeded := [step for steps in self._suspect.seeded for step in copied(steps)]:
            yield [*seeded, *small]
        history = [copied(steps) for steps in self._suspect.history if steps]
        if self.problem.result.reply.outcome == Outcome.DISCONNECTED:
            at = next(index for index, step in enumerate(whole) if step.key is self.problem.result.step.key)
            yield from ([*before, _STILL_THERE] for before in (whole[:at], *history[-1:]) if before)
        for part in dict.fromkeys(min(size, len(history)) for size in (1, len(history)) if history):
            yield [*(step for steps in history[-part:] for step in steps), *whole]

    def _repeats(self, steps: list[Step]) -> bool:
        """A race gets several tries, each on fresh data: what one leaves must not be why the next shows it."""
        for _ in range(self._tries if len(steps) <= len(self._case.steps) else 1):
            self.explorer.refresh()
            if self._shows(steps, patient=True):
                return True
        return False

    def _shows(self, steps: list[Step], patient: bool = False) -> bool:
        """Plays the steps, and keeps them as the best so far if they show the problem."""
        problem, trace = self._play(steps, patient)
        if problem:
            self.problem, self.trace = problem, trace
            self._steps = [step for step in steps if step.key in trace]
        return bool(problem)

    def _play(self, steps: list[Step], patient: bool) -> tuple[Problem | None, Trace]:
        first = self._suspect.problem
        trace = self.explorer.judged(replace(self._case, steps=steps), patient=patient)
        self._distrust_caches()
        for problem in (*trace.problems, *self.explorer.broken_rules()):
            if problem.result.step is _STILL_THERE and problem.rule is first.rule:
                return _blaming_the_last_call(problem, trace), trace
            if problem.key == first.key and problem.is_doubtful <= first.is_doubtful:
                return problem, trace
        return None, trace

    def _shrink(self, fresh: bool, kept: Sequence[Step] = ()) -> None:
        def still_fails(steps: list[Step]) -> bool:
            is_long, cost = len(self._steps) > MOST_STEPS, 0
            if self._budget <= 0 or (fresh and not (is_long or self._may_restart)):
                raise _Spent
            if monotonic() > self.deadline:
                self.was_hurried = True
                raise _Spent
            if fresh:
                cost = self._restart_cost if self.explorer.player.is_changed else 0
                self.explorer.refresh()
            fails = self._shows(steps)
            cost += _LOST_COST if self.explorer.is_broken else 1
            if is_long:
                cost = 0 if fails else min(cost, _CUT_COST)
            self._budget -= cost
            return fails

        controlled = {step.key for step in (*self._case.control, *kept)}
        essential = {step.key for step in (self._case.pivot, self.problem.result.step) if step}
        self.is_cut_down = False
        with suppress(_Spent):
            steps = fewer_steps(self._steps, essential | controlled, still_fails)
            self.is_cut_down = True
            simpler_values(steps, controlled, self.explorer.model.reach, still_fails)
        self.is_cut_down |= not self.was_hurried

    def _has_clean_control(self) -> bool:
        """With the case's plain versions of its steps, or with its overlapping calls one by one, nothing is wrong."""
        versions = {step.key: step for step in self._case.control}
        if not versions or not self.problem.needs_repeating or self.problem.result.is_lost:
            return True
        self.explorer.refresh()
        problem, trace = self._play([versions.get(step.key, step) for step in self._steps], patient=True)
        return not problem and self.problem.result.step.key in trace

    def _recurs(self) -> bool:
        """Whether the message is the same each time, and so rests on no chance, clock or process id."""
        said = without_marks(self.problem.message)
        for number in range(self.problem.recurs):
            if not number:
                self.explorer.refresh(always=True)
            problem = self._play(self._steps, patient=True)[0]
            if not problem or without_marks(problem.message) != said:
                return False
        return True

    def scenario(self, hider: Hider | None) -> tuple[Json, list[Json]]:
        """The head and the steps of the finding's scenario. Without a `hider`, secrets stay in."""
        return scenario_showing(self.problem, self.trace, self._may_refuse, self.explorer.target.flags.identity, hider)

    def _may_refuse(self, result: Result) -> bool:
        """The fix may be to refuse an odd write, and then nothing is left to look at. A usual one must work."""
        step, operation, case, model = result.step, result.operation, self._case, self.explorer.model
        if operation.verb != "call" or not operation.writes or step.is_given or (case.is_minimal and not case.control):
            return False
        usual = (model.working.get(operation), model.fullest.get(operation))
        is_usual = any(known and step.arguments == known.arguments for known in usual)
        return not is_usual and (not case.pivot or case.pivot.key is step.key)

    def _scenario_fails(self) -> bool:
        """Plays the finding's scenario on fresh data as `run` would. It must fail, and where the problem is."""
        (head, steps), scratch = self.scenario(None), self.explorer.model.knowledge.sandbox.scratch
        if scratch and scratch.name in str([result.sent for result in self.trace.values()]):
            return False  # that folder is gone when the search ends
        for _ in range(self._tries):
            self.explorer.refresh()
            failed, violations = self.explorer.player.failures_in(steps, head)
            if failed or any(violation.rule is self.problem.rule for violation in violations):
                return not failed or failed[0] > sum(len(step.get("together", [step])) for step in steps[:-1])
        return False

    def _replica_notes(self) -> list[str]:
        """Plays the program again on one replica. If the problem is gone there, gives the lines that say so."""
        target, result = self.explorer.target, self.problem.result

        def is_gone() -> bool:
            return not any(self._play(self._steps, patient=True)[0] for _ in range(_RACE_TRIES))

        if result.is_lost or not target.lab.again_on_one_replica(target.endpoint, is_gone):
            return []
        return only_with_several(likely_cause(target.endpoint, self.trace.revision, {result.reply.status}, "", False))


def _blaming_the_last_call(problem: Problem, trace: Trace) -> Problem:
    culprit = trace.pivot or trace.new[-2:][0]
    message = (
        f"the server ended just after it had answered {culprit.operation.label}: {problem.result.reply.describe()}"
    )
    return replace(problem, message=message, culprit=culprit.operation)
