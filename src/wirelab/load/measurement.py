"""Adds the generators' reports up into the figures of one round, and rounds into those of a case."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import ceil

from wirelab._util import limits
from wirelab._util.text import printable
from wirelab.load.locust_processes import GeneratorPhase, GeneratorReport
from wirelab.load.settings import LoadShape
from wirelab.load.tally import Histogram, LoadTally
from wirelab.load.usage import UsageReading
from wirelab.program.loader import Scenario
from wirelab.reports.load.record import FailureCause, LoadCase, Point, StepFigures
from wirelab.reports.record import FrameRecord

_MOST_POINTS = 240  # of a timeline; a chart has no room for more


class Measurement:
    def __init__(self, shape: LoadShape, reading: UsageReading | None = None) -> None:
        """`reading` is the server's usage at the start."""
        self.shape = shape
        self.tally = LoadTally()
        self.points: list[Point] = []
        self.frames: list[FrameRecord] = []
        self.seconds = self.generator_cpu_seconds = self.machine_cpu_percent = 0.0
        self.busiest_cpu_seconds = self.lag = self.longest_lag = 0.0  # of the generator that had the most
        self.server_cpu_seconds: float | None = None
        self.server_peak_memory = 0
        self._latest: dict[int, GeneratorReport] = {}  # of each generator while it was under way
        self._peak_memory: dict[int, int] = defaultdict(int)
        self._ticks_per_point = ceil(shape.ticks / _MOST_POINTS)
        self._open_points: dict[int, LoadTally] = defaultdict(LoadTally)
        self._readings: dict[int, UsageReading | None] = {}  # at the end of each open point
        self._first_reading = self._last_reading = reading

    def take(self, report: GeneratorReport, reading: UsageReading | None = None) -> None:
        self.tally.merge(report.tally)
        self.frames += report.frames
        self._peak_memory[report.worker] = max(self._peak_memory[report.worker], report.memory)
        if report.phase not in (GeneratorPhase.RUNNING, GeneratorPhase.FINISHED):
            return
        self._latest[report.worker] = report
        reports, index = self._latest.values(), report.tick // self._ticks_per_point
        self.seconds = max(latest.seconds for latest in reports)
        self.generator_cpu_seconds = sum(latest.cpu_seconds for latest in reports)
        self.busiest_cpu_seconds = max(latest.cpu_seconds for latest in reports)
        self.lag = max(latest.lag for latest in reports)
        self.longest_lag = max(latest.longest_lag for latest in reports)
        self._open_points[index].merge(report.tally)
        self._take_reading(index, reading)
        if len(reports) == self.shape.generators:
            self._close_points(min(latest.tick for latest in reports) // self._ticks_per_point)

    def _take_reading(self, index: int, reading: UsageReading | None) -> None:
        self._readings[index] = reading
        if reading:
            self.server_cpu_seconds = reading.cpu_seconds - (self._first_reading or UsageReading()).cpu_seconds
            self.server_peak_memory = max(self.server_peak_memory, reading.memory)

    def finish(self, reading: UsageReading | None = None) -> None:
        """Ends the round. `reading` is the server's usage by now."""
        if self._open_points:
            self._take_reading(max(self._open_points), reading)
            self._close_points(max(self._open_points) + 1, is_end=True)

    def _close_points(self, before: int, is_end: bool = False) -> None:
        """Reduces each interval that every generator has left from a histogram to a few numbers."""
        shape = self.shape
        width = shape.duration / shape.ticks * self._ticks_per_point
        for index in sorted(index for index in self._open_points if index < before):
            tally, reading, end = self._open_points.pop(index), self._readings.pop(index), (index + 1) * width
            end = end if shape.open_ended else min(end, shape.duration)
            if is_end and not self._open_points and shape.whole_iterations:
                end = max(self.seconds, end)
            elif is_end and not self._open_points and shape.open_ended and not tally.failures:
                break  # the stop left only a sliver of this interval
            calls, failures = (round(number / (end - index * width), 1) for number in (tally.calls, tally.failures))
            latency = tally.latency()
            point = Point(round(end, 3), calls, failures, latency.summary(), latency.mean())
            if reading:
                point.memory_mib = round(reading.memory / limits.MIB, 2)
                if (last := self._last_reading) and reading.at > last.at:
                    point.cpu_percent = round(
                        100 * (reading.cpu_seconds - last.cpu_seconds) / (reading.at - last.at), 1
                    )
                self._last_reading = reading
            self.points.append(point)

    @classmethod
    def of_all(cls, shape: LoadShape, parts: Iterable["Measurement"]) -> "Measurement":
        """The parts as if each had followed the last without a pause."""
        whole = cls(shape)
        for part in parts:
            whole.tally.merge(part.tally)
            whole.frames += part.frames
            whole.points += [replace(point, seconds=round(whole.seconds + point.seconds, 3)) for point in part.points]
            if part.seconds:
                share = part.seconds / (whole.seconds + part.seconds)
                whole.machine_cpu_percent += share * (part.machine_cpu_percent - whole.machine_cpu_percent)
            whole.seconds += part.seconds
            whole.generator_cpu_seconds += part.generator_cpu_seconds
            whole.busiest_cpu_seconds += part.busiest_cpu_seconds
            whole.lag, whole.longest_lag = whole.lag + part.lag, max(whole.longest_lag, part.longest_lag)
            if part.server_cpu_seconds is not None:
                whole.server_cpu_seconds = (whole.server_cpu_seconds or 0) + part.server_cpu_seconds
            whole.server_peak_memory = max(whole.server_peak_memory, part.server_peak_memory)
            for worker, memory in part._peak_memory.items():
                whole._peak_memory[worker] = max(whole._peak_memory[worker], memory)
        return whole

    @property
    def busiest_cpu_percent(self) -> float:
        return self._percent_of_time(self.busiest_cpu_seconds)

    @property
    def lag_percent(self) -> float:
        return self._percent_of_time(self.lag)

    def _percent_of_time(self, seconds: float) -> float:
        return min(100.0, round(100 * seconds / self.seconds, 1)) if self.seconds else 0.0

    def fill_in(self, case: LoadCase, scenario: Scenario) -> None:
        tally, latency = self.tally, self.tally.latency()
        case.users, case.rate, case.reconnect = self.shape.users, self.shape.rate, self.shape.reconnect
        case.calls, case.failures, case.renewed_sessions = tally.calls, tally.failures, tally.renewed_sessions
        case.calls_per_second = round(case.calls / self.seconds, 2) if self.seconds else 0.0
        case.latency_ms, case.mean_ms, case.samples = latency.summary(), latency.mean(), latency.samples
        case.warm_up_ms, case.warm_up_calls = tally.warm_up.summary(), tally.warm_up.samples
        case.connect_ms, case.connections = tally.connecting.summary(), tally.connecting.samples
        case.missed_iterations, case.timeline, case.frames = tally.missed, self.points, self.frames
        case.server = _cost(self.server_cpu_seconds, self.server_peak_memory, case.calls)
        case.generator = _cost(self.generator_cpu_seconds, sum(self._peak_memory.values()), case.calls)
        case.generator |= {"busiest_cpu_percent": self.busiest_cpu_percent, "lag_percent": self.lag_percent}
        case.causes = [
            FailureCause(problem.rule, problem.cause, problem.count, problem.example, problem.step)
            for problem in sorted(tally.problems.values(), key=lambda problem: -problem.count)
            if problem.is_failure
        ]
        case.by_step = []
        for number, step in sorted(tally.steps.items()):
            times = Histogram(dict(step.latency.counts))
            if not case.by_step:  # an iteration that never began kept its first call waiting
                times.merge(tally.missed_waits)
            title = printable(scenario.steps[number - 1].title)
            case.by_step.append(StepFigures(number, title, step.calls, step.failures, times.summary()))


def _cost(cpu_seconds: float | None, memory: int, calls: int) -> dict[str, float | None]:
    return {
        "cpu_ms_per_call": round(cpu_seconds * 1000 / calls, 4) if cpu_seconds is not None and calls else None,
        "peak_memory_mib": round(memory / limits.MIB, 1) if memory else None,
    }
