"""Confirms a problem on a fresh server, and cuts it down to the fewest calls and the simplest values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from wirelab._util.source import Where
from wirelab.explore.cases import Case, Problem
from wirelab.explore.operations import Operation, Role
from wirelab.explore.reach import Reach
from wirelab.explore.search import Suspect
from wirelab.explore.steps import MARK, Fresh, Ref, Step, copied, example_of, nodes, numbered, put, without_marks
from wirelab.explore.trials import Trial, Trials
from wirelab.explore.values import SCHEMA_ERRORS, Builder
from wirelab.oracles import rules
from wirelab.protocol.json_schema import is_number
from wirelab.values.paths import MISSING, walk

_LEAST_ATTEMPTS, _MOST_ATTEMPTS = 15, 150
_MOST_COSTLY = 4  # attempts that end in a crash or a hang, and so in a restart
_MOST_CULPRITS = 3  # earlier cases that are picked out one by one
_RACE_TRIES = 3
_STEADY_TRIES = 8
_LATE_CRASH = Step(Operation("list", "tools"), pause=0.3)  # gives a server time to die of an earlier call


@dataclass(frozen=True, eq=False)
class Confirmed:
    problem: Problem
    trial: Trial
    was_repeated: bool
    needs_more: bool = False  # it showed only after earlier calls, which could not be picked out


class Shrinker:
    def __init__(self, suspect: Suspect, trials: Trials, reach: Reach, deadline: float) -> None:
        """After the `deadline` a problem is still confirmed, but no longer made smaller."""
        self.suspect, self.trials, self.reach, self.deadline = suspect, trials, reach, deadline
        self.best: Confirmed = Confirmed(suspect.problem, suspect.trial, False)
        self._attempts = self._breaks = 0
        self._is_sticky = False  # once it has happened, it happens whatever is sent

    def run(self) -> Confirmed:
        """Raises Unreachable if the server does not come back; `best` has what is known by then."""
        case, problem = self.suspect.case, self.suspect.problem
        sent = [replace(step, only_if=None) for step in case.steps if step.key in self.suspect.trial.trace]
        if problem.rule is rules.HANG:
            return self._confirm_hang(sent)
        # What one call shows by itself does not need the steps that the case's relation does.
        is_fixed = case.is_minimal and problem.needs_repeating and problem.rule not in (rules.CRASH, rules.DIFFERENCE)
        if problem.rule is rules.DIFFERENCE or is_fixed:
            self.trials.refresh()
        is_race = any(step.copies > 1 for step in sent)
        tries = [_without_other_reads(sent, problem.result.step), *[sent] * (_RACE_TRIES if is_race else 1)]
        if not any(self._fails(steps, patient=True) for steps in tries) and not self._rebuild(sent):
            self.best = replace(self.best, needs_more=self.best.was_repeated)
            return self.best
        if problem.rule is rules.LOST_UPDATE and self._fails_one_by_one():
            return self.best
        if is_fixed:
            return self.best
        whole = self.best
        self._shrink()
        if self.trials.player.is_changed or problem.rule is rules.DIFFERENCE:
            small = self.best
            if not self._rebuild(small.trial.case.steps, whole.trial.case.steps):
                self.best = replace(whole, needs_more=True)
        if problem.rule is rules.DIFFERENCE and not self._is_steady():
            self.best = replace(self.best, was_repeated=False)
        return self.best

    def _fails(self, steps: list[Step], known: Trial | None = None, patient: bool = False) -> bool:
        """Plays the steps, and keeps them as the best so far if they show the problem."""
        first, self._attempts = self.suspect.problem, self._attempts + 1
        trial = self.trials.run(replace(self.suspect.case, steps=steps), known, patient)
        problems = [*trial.problems, *self.trials.broken_rules()]
        self._breaks += self.trials.is_broken
        if self._is_sticky:  # or the next attempt could fail on what this one has stored
            self.trials.refresh()
        for problem in problems:
            is_late_crash = problem.rule is first.rule is rules.CRASH and problem.result.step is _LATE_CRASH
            if (problem.key == first.key or is_late_crash) and problem.is_doubtful <= first.is_doubtful:
                self.best = Confirmed(_blaming_last_call(problem, trial) if is_late_crash else problem, trial, True)
                return True
        return False

    def _fails_one_by_one(self) -> bool:
        """If so it is no race, but the server's own way: the first few calls may be free, for instance."""
        found = self.best
        self.trials.refresh()
        fails = self._fails([replace(step, in_turn=True) for step in found.trial.case.steps])
        self.best = replace(found, was_repeated=not fails)
        return fails

    @property
    def _may_go_on(self) -> bool:
        has_time = monotonic() < self.deadline or (self._attempts < _LEAST_ATTEMPTS and not self._is_sticky)
        return has_time and self._attempts < _MOST_ATTEMPTS and self._breaks < _MOST_COSTLY

    def _confirm_hang(self, steps: list[Step]) -> Confirmed:
        """Waits the whole time-out once. A hang that asks for much work is only a warning, and not worth the wait."""
        problem = self.suspect.problem
        if problem.is_doubtful or problem.result.reply.seconds >= self.trials.player.timeout:
            return replace(self.best, was_repeated=True)
        needed = {step.key for step in problem.result.step.setup} | {problem.result.step.key}
        if self.suspect.case.pivot is problem.result.step and self.suspect.case.where:
            steps = [step for step in steps if step.key in needed]
        self.trials.refresh()
        # A lock that an earlier call did not release makes a later one hang.
        for before in ([], *self.suspect.earlier[:1]):
            if self._fails([*copied(before), *steps], patient=True):
                break
        if self.best.was_repeated and not self.suspect.case.where:
            found = self.best
            self._breaks = _MOST_COSTLY - 2
            self._shrink()
            self.best = replace(self.best, problem=replace(self.best.problem, message=found.problem.message))
        return self.best

    def _rebuild(self, steps: list[Step], larger: list[Step] | None = None) -> bool:
        """Shows the problem on a fresh server, with as few earlier calls as will do it."""
        self._is_sticky = False
        self.trials.refresh()
        if self._fails(steps, patient=True):  # a fresh server's first call may be far slower than its others
            return True
        if larger and len(larger) > len(steps):
            self.trials.refresh()
            if self._fails(larger):
                return True
        if self.suspect.problem.rule is rules.CRASH:
            for before in (steps[:-1], self.suspect.earlier[0]):
                if before and self._fails([*before, _LATE_CRASH]):
                    return True
        earlier, needed = [copied(one) for one in self.suspect.earlier if one], list[Step]()
        enough: list[Step] = []  # all that was played before it first showed again
        for _ in range(_MOST_CULPRITS):
            played: list[list[Step]] = []
            for before in earlier:
                if monotonic() > self.deadline + 5:
                    return False
                played.append(before)
                self.trials.run(Case(before))
                if self._fails([*needed, *steps]):
                    break
            else:
                break
            enough = enough or [step for one in played for step in one]
            earlier, needed = played[:-1], [*played[-1], *needed]
            if self._fails_afresh([*needed, *steps]):
                return True
        return bool(enough) and self._fails_afresh([*enough, *steps])

    def _fails_afresh(self, steps: list[Step]) -> bool:
        """If so, the steps that are not needed are dropped."""
        self.trials.refresh()
        if not self._fails(steps):
            return False
        self._is_sticky = True
        self.trials.refresh()
        self._drop_steps()
        return True

    def _shrink(self) -> None:
        shown_by = self.best.problem.result.step
        alone = [step for step in self.best.trial.case.steps if step.key is shown_by.key]
        # A read that worked before, and now fails by itself, trips over something that is stored.
        base = self.reach.working.get(shown_by.operation)
        if base and base.arguments == shown_by.arguments and not shown_by.setup and self.best.trial.case.steps != alone:
            whole = self.best
            self._is_sticky = self._fails(alone)
            self.best = whole
            if self._is_sticky:
                self.trials.refresh()
                if self._fails(alone):  # what was stored outlives the server, so nothing more can be learnt
                    self.best = whole
                    return
        self._drop_steps()
        while self._may_go_on and any(self._fails(steps) for steps in self._simpler() if self._may_go_on):
            pass

    def _drop_steps(self) -> None:
        steps, shown_by = self.best.trial.case.steps, self.best.problem.result.step
        pivot = self.suspect.case.pivot or shown_by
        essential = {one.key for step in (pivot, shown_by) for one in (step, *step.setup)}
        fewest = [step for step in steps if step.key in essential]
        if fewest != steps and self._may_go_on:
            self._fails(fewest)
        for step in reversed(self.best.trial.case.steps):
            steps = self.best.trial.case.steps
            is_needed = any(ref.step.key is step.key for one in steps for ref in one.refs.values())
            if self._may_go_on and step.key is not shown_by.key and not is_needed:
                self._fails([one for one in steps if one is not step])

    def _simpler(self) -> Iterator[list[Step]]:
        steps = self.best.trial.case.steps
        for index, step in reversed(list(enumerate(steps))):
            if step.copies > 1:
                single = replace(step, copies=1, in_turn=False, arguments=numbered(step.arguments, 0))
                yield [*steps[:index], single, *steps[index + 1 :]]
            is_valid = not step.operation.misfit(example_of(step.arguments))
            for where, value in list(nodes(step.arguments))[1:]:
                for simpler in self._values(step.operation, where, value):
                    arguments = put(step.arguments, where, simpler)
                    if not (is_valid and step.operation.misfit(example_of(arguments))):
                        yield [*steps[:index], step.with_arguments(arguments), *steps[index + 1 :]]

    def _values(self, operation: Operation, where: Where, value: Any) -> Iterator[Any]:
        base = self.reach.base(operation)
        usual = walk(base.arguments, where) if base else MISSING
        try:
            slot = Builder(operation.schema).slot_at(where)
        except SCHEMA_ERRORS:
            return
        if not slot.is_a_wait and (where[1:] or where[0] not in operation.required):
            yield MISSING
        if value == usual or isinstance(value, Ref | Fresh) or slot.fixed_number:
            return
        if usual is not MISSING and not isinstance(usual, Ref):
            yield usual
        if self._breaks and self.suspect.case.where:
            return  # it is one plain edge already, and each attempt costs a restart
        if isinstance(value, list) and len(value) > 3:
            yield value[: len(value) // 2]
        elif is_number(value) and abs(value) > 1:
            yield from _smaller(value)
        elif isinstance(value, str) and not (kind := self.reach.knowledge.kind(operation, slot, usual)).closed:
            keeps_mark = operation.role is Role.MAKE and MARK.match(value)
            head = value[:8] if keeps_mark else ""
            shorter = (head + one for one in _shorter(value[len(head) :]))
            yield from (one for one in shorter if self.reach.knowledge.sandbox.permits(one, kind) and one != value)

    def _is_steady(self) -> bool:
        """Whether each build gives the same again, so that the difference is not chance, a clock or a counter."""
        steps, said = self.best.trial.case.steps, without_marks(self.best.problem.message)
        is_stateless = all(step.operation.role is Role.OTHER or not step.operation.writes for step in steps)
        for _ in range(_STEADY_TRIES if is_stateless else 1):
            if not is_stateless:
                self.trials.refresh()
            if not self._fails(steps) or without_marks(self.best.problem.message) != said:
                return False
        return True


def _without_other_reads(steps: list[Step], shown_by: Step) -> list[Step]:
    needed = {one.key for step in steps if step.operation.writes or step.key is shown_by.key for one in step.setup}
    return [one for one in steps if one.operation.writes or one.operation is shown_by.operation or one.key in needed]


def _blaming_last_call(problem: Problem, trial: Trial) -> Problem:
    steps = trial.case.steps[:-1]
    culprit = next((step for step in steps if trial.case.pivot and step.key is trial.case.pivot.key), steps[-1])
    message = (
        f"the server ended just after it had answered {culprit.operation.label}: {problem.result.reply.describe()}"
    )
    return replace(problem, message=message, culprit=culprit.operation)


def _smaller(number: Any) -> Iterator[float]:
    if isinstance(number, float):
        yield from dict.fromkeys(one for one in (round(number), round(number, 2)) if one != number and abs(one) < 2**63)
    elif abs(number) > 1000:
        yield from (10**power * (1 if number > 0 else -1) for power in range(len(str(abs(number))) - 1))
    else:
        gaps = (abs(number) >> shift for shift in range(1, abs(number).bit_length()))
        yield from (number - gap * (1 if number > 0 else -1) for gap in gaps)


def _shorter(text: str) -> Iterator[str]:
    if MARK.search(text):
        yield MARK.sub("", text).lstrip(" ")
        yield MARK.sub("a", text)
        return
    size = len(text) // 2
    while size >= max(1, len(text) // 16):
        yield from (text[:start] + text[start + size :] for start in range(0, len(text), size))
        size //= 2
