"""What the flags of `wirelab load` ask for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from wirelab._util.errors import InputError, suggestion
from wirelab.load.messages import LoadShape
from wirelab.program.loader import Scenario
from wirelab.program.steps import Step
from wirelab.reports.load.stored import StoredReport


@dataclass(frozen=True)
class Thresholds:
    max_failures: float = 0.0  # percent
    max_p95: float | None = None  # milliseconds
    max_p95_by_step: Mapping[str, float] = field(default_factory=dict)  # by a name that `steps_named` takes
    max_regression: float | None = None  # percent
    max_memory_growth: float | None = None  # MiB


@dataclass(frozen=True)
class LoadSettings:
    shape: LoadShape = field(default_factory=LoadShape)
    thresholds: Thresholds = field(default_factory=Thresholds)
    protocols: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    trace: bool = False
    baseline: StoredReport | None = None
    find_capacity: bool = False
    http_users: int | None = None  # in place of the shape's, except on stdio
    disrupt: str | None = None  # restart or kill
    announce: Callable[[str], None] = lambda _: None
    on_progress: Callable[[str, str], None] = lambda case_id, line: None  # an empty line ends the case's progress

    @property
    def compares_targets(self) -> bool:
        return self.thresholds.max_regression is not None and not self.baseline


def timed_steps(scenario: Scenario) -> list[Step]:
    return [step for step in scenario.steps if step.phase == "steps" and step.kind.is_call]


def steps_named(name: str, scenario: Scenario) -> list[Step]:
    """The timed steps that have this number, this title, or this after their verb."""
    return [step for step in timed_steps(scenario) if name in _names(step)]


def check_step_names(names: Iterable[str], scenarios: Sequence[Scenario]) -> None:
    known = [name for scenario in scenarios for step in timed_steps(scenario) for name in _names(step)]
    for name in names:
        if name not in known:
            hint = suggestion(name, [*dict.fromkeys(known)])
            raise InputError(f"--max-p95 names '{name}', which is no number, name or tool of a timed step.{hint}")


def _names(step: Step) -> tuple[str, ...]:
    return str(step.number), step.title, str(step.value)
