"""What the flags of `wirelab load` ask for."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

from wirelab._util import limits
from wirelab._util.errors import InputError, suggestion
from wirelab.load.shared_steps import why_not_under_load
from wirelab.program.loader import Scenario
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.stored import StoredReport

_MOST_GROUPS = 1000  # of missed iterations; at a hopeless rate there are millions


@dataclass(frozen=True)
class LoadShape:
    """How much load to make."""

    users: int = 10
    duration: float = 10.0
    rate: float | None = None  # iterations a second; None for as many as the users can play
    workers: int = 0  # with none, one Locust process runs the users itself
    reconnect: int | None = None  # iterations on one connection
    # The rest are of one round.
    whole_iterations: bool = False  # those under way are played to their end, and another round may follow
    open_ended: bool = False  # it goes on past its duration, until it is stopped
    warms_up: bool = True
    intervals: int | None = None  # in its timeline; by default two a second
    began_at: float | None = None  # a reading of `perf_counter`, if the time of each failure is to be noted

    def users_on(self, transport: str) -> int:
        return min(self.users, limits.LOAD_STDIO_USERS) if transport == STDIO else self.users

    @property
    def warm_up_seconds(self) -> float:
        """At a rate, a user's first iteration is warm-up only if it is due this early."""
        return min(1.0, self.duration / 10) if self.warms_up else 0.0

    @property
    def generators(self) -> int:
        return max(1, self.workers)

    @property
    def ticks(self) -> int:
        """How many reports a generator makes within the duration."""
        return self.intervals or max(10, ceil(self.duration * 2))


class RateSchedule:
    """When one worker's iterations fall due at a fixed rate, whatever the server does. Times count from the start."""

    def __init__(self, rate: float, duration: float, worker: int = 0, workers: int = 1) -> None:
        self._first = worker / rate
        self._gap = workers / rate
        self._total = self._due_before(duration)
        self._taken = 0

    def take(self) -> float | None:
        """When the next iteration is due, or None if all have been taken."""
        if self._taken >= self._total:
            return None
        self._taken += 1
        return self._first + (self._taken - 1) * self._gap

    def missed(self, now: float) -> Iterator[tuple[float, int]]:
        """How long those that nobody took have waited by `now`, with how many waited at least that long."""
        end = min(self._total, self._due_before(now))
        size = max(1, ceil((end - self._taken) / _MOST_GROUPS))
        for start in range(self._taken, end, size):
            after = min(start + size, end)
            yield now - (self._first + (after - 1) * self._gap), after - start

    def _due_before(self, moment: float) -> int:
        return max(0, ceil(round((moment - self._first) / self._gap, 9)))


@dataclass(frozen=True)
class Thresholds:
    max_failures: float = 0.0  # percent
    max_p95: float | None = None  # milliseconds
    max_p95_by_step: Mapping[str, float] = field(default_factory=dict)  # by a name that `steps_named` takes
    max_regression: float | None = None  # percent
    max_memory_growth: float | None = None  # MiB
    fewest_samples: int = 20  # for a p95; that of fewer is just the slowest call


@dataclass(frozen=True)
class LoadSettings:
    shape: LoadShape = field(default_factory=LoadShape)
    thresholds: Thresholds = field(default_factory=Thresholds)
    protocols: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    trace: bool = False
    ignored: Collection[str] = ()  # the ids of protocol rules
    baseline: StoredReport | None = None
    one_era: bool = False  # only the first that each endpoint speaks and the scenario can be played in
    find_capacity: bool = False
    http_users: int | None = None  # in place of the shape's, except on stdio
    disrupt: str | None = None  # restart or kill
    announce: Callable[[str], None] = lambda _: None
    on_progress: Callable[[str, str], None] = lambda case_id, line: None  # an empty line ends the case's progress

    @property
    def compares_targets(self) -> bool:
        return self.thresholds.max_regression is not None and not self.baseline


def timed_steps(scenario: Scenario) -> list[ScenarioStep]:
    return [step for step in scenario.steps if step.phase == "steps" and step.kind.is_call]


def steps_named(name: str, scenario: Scenario) -> list[ScenarioStep]:
    """The timed steps that have this number, this title, or this after their verb."""
    return [step for step in timed_steps(scenario) if name in _names(step)]


def check_step_names(names: Iterable[str], scenarios: Sequence[Scenario]) -> None:
    played = [scenario for scenario in scenarios if not why_not_under_load(scenario)]
    known = [name for scenario in played for step in timed_steps(scenario) for name in _names(step)]
    for name in names:
        if name not in known:
            hint = suggestion(name, [*dict.fromkeys(known)])
            raise InputError(f"--max-p95 names '{name}', which is no number, name or tool of a timed step.{hint}")


def _names(step: ScenarioStep) -> tuple[str, ...]:
    return str(step.number), step.title, str(step.value)
