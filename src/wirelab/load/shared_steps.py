"""The `stub` and `hook` steps of a load test's setup and teardown. All users share them, so they are played once."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wirelab._util.errors import Unreachable
from wirelab._util.templates import UnsetVariable, references, variable_in
from wirelab.program.loader import Scenario
from wirelab.program.runner.cases import wire_connections
from wirelab.program.runner.executor import Executor
from wirelab.program.runner.matrix import MatrixCase
from wirelab.program.senders import Context
from wirelab.program.steps import ScenarioStep
from wirelab.program.variables import RUN_ID, Scopes


def _is_shared(step: ScenarioStep) -> bool:
    return step.verb in ("stub", "hook") and step.phase != "steps"


def without_shared_steps(scenario: Scenario) -> Scenario:
    """What each user plays."""
    own = copy.copy(scenario)
    own.steps = [step for step in scenario.steps if not _is_shared(step)]
    return own


def why_not_under_load(scenario: Scenario) -> str:
    """Empty if many users can play it at once."""
    own = without_shared_steps(scenario).steps
    if scenario.model.isolated or any(step.kind.runs_alone or step.reads_upstream for step in own):
        return scenario.why_not_under_load
    varying = {RUN_ID, *(name for step in own for name in step.model.capture)}
    varying.update(name for row in scenario.rows[:1] for name in row.cells)
    for step in filter(_is_shared, scenario.steps):
        if used := next((name for _, name in references(step.written) if variable_in(name, varying)), None):
            return f"{step.title} is played once for all users, so it cannot use ${{{used}}}, which each has its own of"
    return ""


@contextmanager
def shared_setup(case: MatrixCase) -> Iterator[dict[str, Any]]:
    """Gives what the setup's hooks have captured. Raises Unreachable if a step fails."""
    scenario, lab = case.job.scenario, case.job.lab
    connections = wire_connections(case)
    executor = Executor(scenario, connections, Context(connections, lab=lab, timeout=connections.connector.timeout))
    scopes = Scopes(scenario.new_scope(next(iter(scenario.rows), None)))
    shared = list(filter(_is_shared, scenario.steps))

    def play(phase: str) -> None:
        for step in (step for step in shared if step.phase == phase):
            try:
                [played] = executor.play_group([step], scopes)
            except UnsetVariable:
                continue  # what it would remove was never made
            if failures := [failure for attempt in played.attempts for failure in attempt.failures]:
                raise Unreachable(f"{step.title} failed: {failures[0].message}")

    try:
        play("setup")
        yield {name: scopes.own[name] for step in shared if step.phase == "setup" for name in step.model.capture}
    finally:
        try:
            play("teardown")
        except Unreachable as error:  # the figures still stand
            lab.settings.announce(f"warning: {error}")
        if scenario.stubs:
            lab.relays.remove_routes()
