"""What a load test adds to the run record. The names are those of the JSON report."""

from dataclasses import dataclass, field

from wirelab.reports.record import CaseRecord

PERCENTILES = ("p50", "p95", "p99", "max")

Summary = dict[str, float | None]  # milliseconds, by percentile
Figures = dict[str, float | None]


def _no_samples() -> Summary:
    return dict.fromkeys(PERCENTILES)


@dataclass
class StepFigures:
    number: int
    title: str
    calls: int
    failures: int
    latency_ms: Summary


@dataclass
class Cause:
    rule: str
    cause: str
    count: int
    example: str
    step: int | None = None


@dataclass
class Point:
    """One interval of the test."""

    seconds: float  # from the start to its end
    calls_per_second: float
    failures_per_second: float
    latency_ms: Summary


@dataclass
class LoadCase(CaseRecord):
    users: int = 0
    calls: int = 0
    failures: int = 0
    calls_per_second: float = 0.0
    latency_ms: Summary = field(default_factory=_no_samples)
    samples: int = 0
    warm_up_calls: int = 0
    warm_up_ms: Summary = field(default_factory=_no_samples)
    connections: int = 0
    connect_ms: Summary = field(default_factory=_no_samples)
    missed_iterations: int = 0
    server: Figures = field(default_factory=lambda: dict.fromkeys(("cpu_ms_per_call", "peak_memory_mib")))
    generator: Figures = field(
        default_factory=lambda: dict.fromkeys(("cpu_ms_per_call", "peak_memory_mib", "busiest_cpu_percent"))
    )
    causes: list[Cause] = field(default_factory=list)
    by_step: list[StepFigures] = field(default_factory=list)
    timeline: list[Point] = field(default_factory=list)
