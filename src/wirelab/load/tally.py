"""What users have measured. A Locust process sends its tally on and starts a new one; the command adds them up."""

from dataclasses import dataclass, field, replace

from wirelab._util import limits
from wirelab.load.histogram import Histogram
from wirelab.load.problems import Problem

_MISSED_BY_CHANCE = 0.01  # a share of the iterations; the last few may always find the users busy


@dataclass(slots=True)
class StepTally:
    calls: int = 0
    failures: int = 0
    latency: Histogram = field(default_factory=Histogram)


@dataclass(slots=True)
class Tally:
    steps: dict[int, StepTally] = field(default_factory=dict)  # by number
    other_failures: int = 0  # of no call: a connection that could not be made, a stray frame
    missed: int = 0  # iterations that fell due and found no free user
    missed_waits: Histogram = field(default_factory=Histogram)
    renewed_sessions: int = 0
    waited: float = 0.0  # seconds that timed iterations waited for a free user, which their latency includes
    failed_at: Histogram = field(default_factory=Histogram)  # when, in a round that asks for it
    last_failure: float = 0.0
    warm_up: Histogram = field(default_factory=Histogram)
    connecting: Histogram = field(default_factory=Histogram)
    problems: dict[str, Problem] = field(default_factory=dict)

    @property
    def calls(self) -> int:
        return sum(step.calls for step in self.steps.values())

    @property
    def failures(self) -> int:
        return sum(step.failures for step in self.steps.values()) + self.other_failures

    def latency(self) -> Histogram:
        """All steps' times. Missed iterations count too, or a stall at the end would cost only one sample a user."""
        whole = Histogram()
        for part in (*(step.latency for step in self.steps.values()), self.missed_waits):
            whole.merge(part)
        return whole

    def service_ms(self) -> float | None:
        """The mean time of a call from when it was sent."""
        times = [pair for step in self.steps.values() for pair in step.latency.seconds()]
        samples = sum(number for _, number in times)
        return 1000 * (sum(seconds * number for seconds, number in times) - self.waited) / samples if samples else None

    def misses_rate(self, rate: float | None, seconds: float) -> bool:
        return bool(rate and self.missed > max(1, _MISSED_BY_CHANCE * rate * seconds))

    def note(self, problem: Problem) -> None:
        key = f"{problem.step} {problem.rule} {problem.cause}"
        if key not in self.problems and len(self.problems) >= limits.LOAD_CAUSES:
            key, problem = f"{problem.step} {problem.rule}", replace(problem, cause="other causes")
        if earlier := self.problems.get(key):
            earlier.count += problem.count
            earlier.log = earlier.log or problem.log
        else:
            self.problems[key] = replace(problem)

    def merge(self, other: "Tally") -> None:
        for number, theirs in other.steps.items():
            ours = self.steps.setdefault(number, StepTally())
            ours.calls += theirs.calls
            ours.failures += theirs.failures
            ours.latency.merge(theirs.latency)
        self.other_failures += other.other_failures
        self.missed += other.missed
        self.missed_waits.merge(other.missed_waits)
        self.renewed_sessions += other.renewed_sessions
        self.waited += other.waited
        self.failed_at.merge(other.failed_at)
        self.last_failure = max(self.last_failure, other.last_failure)
        self.warm_up.merge(other.warm_up)
        self.connecting.merge(other.connecting)
        for problem in other.problems.values():
            self.note(problem)
