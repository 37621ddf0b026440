"""Puts measurements into Locust's own statistics, for a test that `locust` itself runs."""

import logging
from collections import Counter
from collections.abc import Sequence

import locust.stats
from locust.env import Environment

from wirelab._util import limits
from wirelab._util.text import printable
from wirelab.load.failures import FailureGroup
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.session import Reply


class CheckFailed(Exception):
    """Locust groups failures by this text, so it holds the cause and not the values."""

    def __repr__(self) -> str:
        return str(self)


class LocustMeter:
    """Connecting and warm-up get rows of their own, which Locust's Aggregated row leaves out."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._names: dict[ScenarioStep, str] = {}
        self._causes: set[str] = set()

    def name_steps(self, steps: Sequence[ScenarioStep]) -> None:
        """Gives each step a row of its own, by adding its number where its name is not enough."""
        uses = Counter((step.verb, step.title) for step in steps if step.phase == "steps")
        for step in steps:
            name = printable(step.title.removeprefix(f"{step.verb} "))
            self._names[step] = f"{name} (step {step.number})" if uses[step.verb, step.title] > 1 else name

    def called(
        self, step: ScenarioStep, reply: Reply, seconds: float | None, warm_up: bool, problem: FailureGroup | None
    ) -> None:
        name = self._names[step]
        if warm_up and seconds is not None:
            self._log_unaggregated("warm-up", name, seconds)
        self.request(step.verb, name, reply, None if warm_up else seconds, problem)

    def request(self, kind: str, name: str, reply: Reply, seconds: float | None, problem: FailureGroup | None) -> None:
        self._environment.events.request.fire(
            request_type=kind,
            name=name,
            response_time=None if seconds is None else _milliseconds(seconds),
            response_length=len(reply.frame.data) if reply.frame else 0,
            exception=self._failure(problem) if problem and problem.is_failure else None,
            context={},
        )

    def connected(self, seconds: float) -> None:
        self._log_unaggregated("connect", "session", seconds)

    def renewed(self) -> None:
        self._environment.stats.get("renewed session", "connect").log(None, 0)  # type: ignore[arg-type]

    def failed(self, problem: FailureGroup) -> None:
        self.request("check", problem.rule, Reply(), None, problem)

    def _log_unaggregated(self, kind: str, name: str, seconds: float) -> None:
        self._environment.stats.get(name, kind).log(_milliseconds(seconds), 0)  # type: ignore[arg-type]

    def _failure(self, problem: FailureGroup) -> CheckFailed:
        if problem.cause not in self._causes and len(self._causes) < limits.LOAD_CAUSES:
            self._causes.add(problem.cause)
            logging.getLogger("wirelab").warning("First failure of its kind: %s", problem.example)
        return CheckFailed(problem.cause if problem.cause in self._causes else "other causes")


def _milliseconds(seconds: float) -> float:
    """Rounded, as Locust shows the least and the greatest time as they are wherever a percentile falls on them."""
    return round(seconds * 1000, 2)


def keep_fractions_of_milliseconds() -> None:
    """Locust rounds to whole milliseconds, which turns a fast server's percentiles into zeros."""
    usual = locust.stats.bucket_response_time

    def bucket(milliseconds: float) -> float:
        return round(milliseconds, 2 if milliseconds < 10 else 1) if milliseconds < 100 else usual(milliseconds)

    locust.stats.bucket_response_time = bucket  # type: ignore[assignment]
