"""Adds the generators' reports up into the figures of one case."""

from collections import defaultdict
from math import ceil

from wirelab._util import limits
from wirelab._util.text import printable
from wirelab.load.messages import LoadShape, Report, Stage
from wirelab.load.tally import Tally
from wirelab.load.usage import Usage
from wirelab.reports.load.record import Cause, LoadCase, Point, StepFigures
from wirelab.reports.record import FrameRecord
from wirelab.scenario.loader import Scenario

_MOST_POINTS = 240


class Measurement:
    def __init__(self, shape: LoadShape) -> None:
        self.shape = shape
        self.tally = Tally()
        self.usage = Usage()
        self.frames: list[FrameRecord] = []
        self.machine_cpu_percent = 0.0
        self._latest: dict[int, Report] = {}  # of each generator while it was under way
        self._peak_memory: dict[int, int] = defaultdict(int)
        self._ticks_per_point = ceil(shape.ticks / _MOST_POINTS)
        self._points: list[Point] = []
        self._open_points: dict[int, Tally] = defaultdict(Tally)

    def take(self, report: Report) -> None:
        self.tally.merge(report.tally)
        self.frames += report.frames
        self._peak_memory[report.worker] = max(self._peak_memory[report.worker], report.memory)
        if report.stage < Stage.CLOSED:
            self.usage.watch(report.worker, report.server_pids, report.server_containers)
        if report.stage in (Stage.RUNNING, Stage.FINISHED):
            self._latest[report.worker] = report
            self._open_points[report.tick // self._ticks_per_point].merge(report.tally)
            if len(self._latest) == self.shape.generators:
                self._close_points(min(latest.tick for latest in self._latest.values()) // self._ticks_per_point)

    def _close_points(self, before: int) -> None:
        """Reduces each interval that every generator has left from a histogram to a few numbers."""
        width = self.shape.duration / self.shape.ticks * self._ticks_per_point
        for index in sorted(index for index in self._open_points if index < before):
            tally, end = self._open_points.pop(index), min((index + 1) * width, self.shape.duration)
            calls, failures = (round(number / (end - index * width), 1) for number in (tally.calls, tally.failures))
            self._points.append(Point(round(end, 3), calls, failures, tally.latency().summary()))

    @property
    def seconds(self) -> float:
        return max((report.seconds for report in self._latest.values()), default=0.0)

    @property
    def generator_cpu_seconds(self) -> float:
        return sum(report.cpu_seconds for report in self._latest.values())

    @property
    def busiest_cpu_percent(self) -> float:
        shares = (report.cpu_seconds / report.seconds for report in self._latest.values() if report.seconds)
        return min(100.0, round(100 * max(shares, default=0.0), 1))

    def fill_in(self, case: LoadCase, scenario: Scenario) -> None:
        tally, latency = self.tally, self.tally.latency()
        self._close_points(self.shape.ticks)
        case.users, case.calls, case.failures = self.shape.users, tally.calls, tally.failures
        case.calls_per_second = round(case.calls / self.seconds, 2) if self.seconds else 0.0
        case.latency_ms, case.samples = latency.summary(), latency.samples
        case.warm_up_ms, case.warm_up_calls = tally.warm_up.summary(), tally.warm_up.samples
        case.connect_ms, case.connections = tally.connecting.summary(), tally.connecting.samples
        case.missed_iterations, case.timeline, case.frames = tally.missed, self._points, self.frames
        case.server = _cost(self.usage.cpu_seconds, self.usage.peak_memory, case.calls)
        case.generator = _cost(self.generator_cpu_seconds, sum(self._peak_memory.values()), case.calls)
        case.generator["busiest_cpu_percent"] = self.busiest_cpu_percent
        case.causes = [
            Cause(problem.rule, problem.cause, problem.count, problem.example, problem.step)
            for problem in sorted(tally.problems.values(), key=lambda problem: -problem.count)
            if not problem.known
        ]
        case.by_step = [
            StepFigures(
                number, printable(scenario.steps[number - 1].title), step.calls, step.failures, step.latency.summary()
            )
            for number, step in sorted(tally.steps.items())
        ]


def _cost(cpu_seconds: float | None, memory: int | None, calls: int) -> dict[str, float | None]:
    return {
        "cpu_ms_per_call": round(cpu_seconds * 1000 / calls, 4) if cpu_seconds is not None and calls else None,
        "peak_memory_mib": round(memory / limits.MIB, 1) if memory else None,
    }
