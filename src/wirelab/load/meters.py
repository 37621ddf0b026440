"""Where a user's measurements go."""

from typing import Protocol

from wirelab.load.problems import Problem
from wirelab.load.tally import StepTally, Tally
from wirelab.protocol.session import Reply
from wirelab.scenario.steps import Step


class Meter(Protocol):
    def called(self, step: Step, reply: Reply, seconds: float | None, warm_up: bool, problem: Problem | None) -> None:
        """Counts a call. `seconds` is None for a call whose time says nothing of the server's speed."""

    def connected(self, seconds: float) -> None: ...

    def failed(self, problem: Problem) -> None:
        """Counts a failure that belongs to no call."""


class TallyMeter:
    def __init__(self) -> None:
        self.tally = Tally()
        self.last_reply_at = 0.0

    def called(self, step: Step, reply: Reply, seconds: float | None, warm_up: bool, problem: Problem | None) -> None:
        tally = self.tally
        counted = tally.steps.get(step.number) or tally.steps.setdefault(step.number, StepTally())
        counted.calls += reply.calls
        if seconds is not None:
            (tally.warm_up if warm_up else counted.latency).add(seconds)
        if reply.frame and reply.frame.at > self.last_reply_at:
            self.last_reply_at = reply.frame.at
        if problem:
            counted.failures += not problem.known
            tally.note(problem)

    def connected(self, seconds: float) -> None:
        self.tally.connecting.add(seconds)

    def failed(self, problem: Problem) -> None:
        self.tally.other_failures += not problem.known
        self.tally.note(problem)

    def take(self) -> Tally:
        taken, self.tally = self.tally, Tally()
        return taken
