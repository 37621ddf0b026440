"""Runs `wirelab gate` inside a test."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import pytest
from click import unstyle

from wirelab.gate.engine import gate
from wirelab.gate.plan import GatePlan
from wirelab.gate.report import render
from wirelab.pytest_plugin.state import PluginState, plain_errors


def gate_for(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    state = PluginState.of(request.config)

    def run(*servers: str, only: str | Collection[str] = (), fail_fast: bool = False) -> dict[str, Any]:
        with plain_errors():
            config = state.flags.finder.lab(request.path)
            flags = replace(state.flags, disposable=True, lab_file=config.path if config else None)
            plan = GatePlan(flags, servers, [only] if isinstance(only, str) else only)
            plan.waivers.ignored |= state.runner.settings.waivers.ignored
            record = gate(plan, state.record.strict, fail_fast)
        state.warn(record.findings, "gate")
        if record.exit_status:
            pytest.fail(unstyle("\n".join(render(record))), pytrace=False)
        return record.as_json()

    return run
