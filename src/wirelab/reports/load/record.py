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
class FailureCause:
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
    mean_ms: float | None = None
    memory_mib: float | None = None  # of the server
    cpu_percent: float | None = None  # of the server, as a share of one core


@dataclass
class Regression:
    against: str  # a target, or a stored report
    measure: str  # of a call's time: mean, or p50 against a report that has no means
    ratio: float  # above 1 is slower
    low: float  # of the 95% interval
    high: float
    max_percent: float
    rounds: list[float] = field(default_factory=list)  # the ratio in each


@dataclass
class MemoryGrowth:
    warm_at_seconds: float
    warm_mib: float
    end_mib: float
    growth_mib: float
    still_growing: bool
    kib_per_call: float = 0.0
    kib_per_session: float | None = None
    max_mib: float | None = None  # the limit that the growth was held to


@dataclass
class RateTrial:
    """One rate that the search for the capacity tried."""

    rate: float
    kept: bool  # the thresholds
    calls_per_second: float
    failures: int
    latency_ms: Summary
    broken_rule: str | None = None


@dataclass
class Disruption:
    replica: int
    action: str
    at_seconds: float
    down_seconds: float | None = None  # until the replica answered again
    lost_calls: int = 0
    recovery_seconds: float | None = None  # until the last call that was lost; None if calls went on failing


@dataclass
class LoadCase(CaseRecord):
    users: int = 0
    rate: float | None = None
    reconnect: int | None = None
    calls: int = 0
    failures: int = 0
    calls_per_second: float = 0.0
    latency_ms: Summary = field(default_factory=_no_samples)
    mean_ms: float | None = None
    samples: int = 0
    warm_up_calls: int = 0
    warm_up_ms: Summary = field(default_factory=_no_samples)
    connections: int = 0
    renewed_sessions: int = 0  # the server ended them, and the user began another
    connect_ms: Summary = field(default_factory=_no_samples)
    missed_iterations: int = 0
    server: Figures = field(default_factory=lambda: dict.fromkeys(("cpu_ms_per_call", "peak_memory_mib")))
    generator: Figures = field(
        default_factory=lambda: dict.fromkeys(
            ("cpu_ms_per_call", "peak_memory_mib", "busiest_cpu_percent", "lag_percent")
        )
    )
    causes: list[FailureCause] = field(default_factory=list)
    by_step: list[StepFigures] = field(default_factory=list)
    timeline: list[Point] = field(default_factory=list)
    regression: Regression | None = None
    memory: MemoryGrowth | None = None
    capacity_per_second: float | None = None  # iterations
    max_p95_ms: float | None = None  # that the trials were held to
    trials: list[RateTrial] = field(default_factory=list)
    disruptions: list[Disruption] = field(default_factory=list)
