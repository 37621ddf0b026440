"""What users have measured. A Locust process sends its tally on and starts a new one; the command adds them up."""

from dataclasses import dataclass, field, replace
from math import ceil
from time import perf_counter
from typing import Protocol

from wirelab._util import limits
from wirelab.load.failures import FailureGroup
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.session import Outcome, Reply
from wirelab.reports.load.record import Summary

_MISSED_BY_CHANCE = 0.01  # a share of the iterations; the last few may always find the users busy
_TICKS_PER_MS = 100
_EXACT_TICKS = 10_000  # from 100 ms on, a bucket keeps four significant digits


@dataclass(slots=True)
class Histogram:
    """Durations counted in buckets, so that memory is flat and the counts of several workers add up exactly."""

    counts: dict[int, int] = field(default_factory=dict)  # by hundredths of a millisecond

    def add(self, seconds: float, times: int = 1) -> None:
        ticks = round(seconds * (1000 * _TICKS_PER_MS))
        if ticks > _EXACT_TICKS:
            ticks = round(ticks, 4 - len(str(ticks)))
        self.counts[ticks] = self.counts.get(ticks, 0) + times

    def merge(self, other: "Histogram") -> None:
        for ticks, times in other.counts.items():
            self.counts[ticks] = self.counts.get(ticks, 0) + times

    @property
    def samples(self) -> int:
        return sum(self.counts.values())

    def seconds(self) -> list[tuple[float, int]]:
        """Each duration, with how often it was counted."""
        return [(ticks / (1000 * _TICKS_PER_MS), times) for ticks, times in self.counts.items()]

    def mean(self) -> float | None:
        """In milliseconds."""
        total, samples = sum(ticks * times for ticks, times in self.counts.items()), self.samples
        return round(total / samples / _TICKS_PER_MS, 4) if samples else None

    def summary(self) -> Summary:
        """The percentiles in ms, by nearest rank. With no samples they are None, as zero passes any threshold."""
        samples, seen = self.samples, 0
        ranks = {name: ceil(samples * share / 100) for name, share in (("p50", 50), ("p95", 95), ("p99", 99))}
        ranks["max"] = samples
        found: Summary = dict.fromkeys(ranks)
        for ticks in sorted(self.counts):
            seen += self.counts[ticks]
            for name, rank in ranks.items():
                if seen >= rank and found[name] is None:
                    found[name] = ticks / _TICKS_PER_MS
        return found


@dataclass(slots=True)
class StepTally:
    calls: int = 0
    failures: int = 0
    latency: Histogram = field(default_factory=Histogram)


@dataclass(slots=True)
class LoadTally:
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
    problems: dict[str, FailureGroup] = field(default_factory=dict)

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

    def note(self, problem: FailureGroup) -> None:
        key = f"{problem.step} {problem.rule} {problem.cause}"
        if key not in self.problems and len(self.problems) >= limits.LOAD_CAUSES:
            key, problem = f"{problem.step} {problem.rule}", replace(problem, cause="other causes")
        if earlier := self.problems.get(key):
            earlier.count += problem.count
            earlier.log = earlier.log or problem.log
        else:
            self.problems[key] = replace(problem)

    def merge(self, other: "LoadTally") -> None:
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


class Meter(Protocol):
    """Where a user's measurements go: to a tally, or to Locust's own statistics."""

    def called(
        self, step: ScenarioStep, reply: Reply, seconds: float | None, warm_up: bool, problem: FailureGroup | None
    ) -> None:
        """Counts a call. `seconds` includes any wait for a free user, and is None if it says nothing of the server."""

    def connected(self, seconds: float) -> None: ...

    def renewed(self) -> None:
        """Counts a session that the server ended, and that was begun anew without a call failing."""

    def failed(self, problem: FailureGroup) -> None:
        """Counts a failure that belongs to no call."""


class TallyMeter:
    def __init__(self) -> None:
        self.tally = LoadTally()
        self.last_reply_at = 0.0
        self.clock_origin: float | None = None  # if set, the time of each failure is noted

    def called(
        self, step: ScenarioStep, reply: Reply, seconds: float | None, warm_up: bool, problem: FailureGroup | None
    ) -> None:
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
            counted.failures += problem.is_failure
            self._note(problem, reply.started if reply.outcome == Outcome.TIMEOUT else perf_counter())

    def connected(self, seconds: float) -> None:
        self.tally.connecting.add(seconds)

    def renewed(self) -> None:
        self.tally.renewed_sessions += 1

    def failed(self, problem: FailureGroup) -> None:
        self.tally.other_failures += problem.is_failure
        self._note(problem, perf_counter())

    def _note(self, problem: FailureGroup, moment: float) -> None:
        self.tally.note(problem)
        if self.clock_origin is not None and problem.is_failure:
            self.tally.failed_at.add(round(max(0.0, moment - self.clock_origin), 2))
            self.tally.last_failure = perf_counter() - self.clock_origin

    def take(self) -> LoadTally:
        taken, self.tally = self.tally, LoadTally()
        return taken
