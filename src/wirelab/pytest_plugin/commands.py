"""Runs `wirelab fuzz` or `wirelab gate` inside a test."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from click import unstyle

from wirelab.explore.engine import DEFAULT_MIN_REACH, DEFAULT_TIMEOUT, Plan, fuzz, was_interrupted
from wirelab.explore.tool_choice import parse_choice
from wirelab.gate.engine import gate
from wirelab.gate.plan import GatePlan
from wirelab.gate.report import render
from wirelab.lab.opening import OpenTarget, open_target
from wirelab.program.loader import load_scenarios
from wirelab.pytest_plugin.state import PluginState, plain_errors
from wirelab.reports.console import summary
from wirelab.reports.outcomes import of_case


def fuzzer_for(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    state = PluginState.of(request.config)

    def start(target: str) -> OpenTarget:
        flags = replace(state.flags, disposable=True)
        return open_target(target, flags, lab=state.labs.near(request.path), near=request.path)

    def search(
        target: str,
        *,
        tools: str | Collection[str] = "none",
        examples: str | Path | Sequence[str | Path] = (),
        against: str | None = None,
        seed: int = 0,
        duration: float | None = None,
        min_reach: float = DEFAULT_MIN_REACH,
        save: str | Path | None = None,
    ) -> dict[str, Any]:
        tools = tools if isinstance(tools, str) else ",".join(tools)
        sources = [Path(path) for path in ([examples] if isinstance(examples, str | Path) else examples)]
        with plain_errors():
            plan = Plan(parse_choice(tools), seed, duration, examples=load_scenarios(sources) if sources else [])
            plan = replace(
                plan,
                timeout=state.flags.timeout if request.config.getoption("--wirelab-timeout") else DEFAULT_TIMEOUT,
                min_reach=min_reach,
                save=Path(save) if save else None,
                waivers=state.runner.settings.waivers,
                rerun=shlex.join(["wirelab", "fuzz", target, *state.flags.to_repeat(), *plan.flags(sources, against)]),
            )
            record = fuzz(start(target), plan, start(against) if against else None)
        if was_interrupted(record):
            raise KeyboardInterrupt
        record.strict = state.record.strict
        print(*record.notes, unstyle(summary(record)), sep="\n")
        state.conclude(of_case(record.cases[0], record.findings, record), record.findings)
        return record.as_json()

    return search


def gate_for(request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    state = PluginState.of(request.config)

    def run(*servers: str, only: str | Collection[str] = (), fail_fast: bool = False) -> dict[str, Any]:
        with plain_errors():
            config = state.flags.finder.lab(request.path)
            flags = replace(state.flags, disposable=True, lab_file=config.path if config else None)
            plan = GatePlan(flags, servers, [only] if isinstance(only, str) else only)
            plan.waivers.ignored |= state.runner.settings.waivers.ignored
            record = gate(plan, state.record.strict, fail_fast)
        if was_interrupted(record):
            raise KeyboardInterrupt
        state.warn(record.findings, "gate")
        if record.exit_status:
            pytest.fail(unstyle("\n".join(render(record))), pytrace=False)
        return record.as_json()

    return run
