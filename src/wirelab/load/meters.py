"""Where a user's measurements go."""

from time import perf_counter
from typing import Protocol

from wirelab.load.problems import Problem
from wirelab.load.tally import StepTally, Tally
from wirelab.program.steps import Step
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Reply


class Meter(Protocol):
    def called(self, step: Step, reply: Reply, seconds: float | None, warm_up: bool, problem: Problem | None) -> None:
        """Counts a call. `seconds` includes any wait for a free user, and is None if it says nothing of the server."""

    def connected(self, seconds: float) -> None: ...

    def renewed(self) -> None:
        """Counts a session that the server ended, and that was begun anew without a call failing."""

    def failed(self, problem: Problem) -> None:
        """Counts a failure that belongs to no call."""


class TallyMeter:
    def __init__(self) -> None:
        self.tally = Tally()
        self.last_reply_at = 0.0
        self.clock_origin: float | None = None  # if set, the time of each failure is noted

    def called(self, step: Step, reply: Reply, seconds: float | None, warm_up: bool, problem: Problem | None) -> None:
        tally = self.tally
        counted = tally.steps.get(step.number) or tally.steps.setdefault(step.number, StepTally())
        counted.calls += reply.calls
        if seconds is not None and warm_up:
            tally.warm_up.add(seconds)
        elif seconds is not None:
            counted.latency.add(seconds)
            tally.waited += seconds - reply.seconds
        if reply.frame and reply.frame.at > self.last_reply_at:
            self.last_reply_at = reply.frame.at
        if problem:
            counted.failures += not problem.known
            self._note(problem, reply.started if reply.outcome == Outcome.TIMEOUT else perf_counter())

    def connected(self, seconds: float) -> None:
        self.tally.connecting.add(seconds)

    def renewed(self) -> None:
        self.tally.renewed_sessions += 1

    def failed(self, problem: Problem) -> None:
        self.tally.other_failures += not problem.known
        self._note(problem, perf_counter())

    def _note(self, problem: Problem, moment: float) -> None:
        self.tally.note(problem)
        if self.clock_origin is not None and not problem.known:
            self.tally.failed_at.add(round(max(0.0, moment - self.clock_origin), 2))
            self.tally.last_failure = perf_counter() - self.clock_origin

    def take(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken
