"""The time of `wirelab run`: with one step, with many, and on the demo lab; and what each of its fast paths saves."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import PROGRAMS, RELEASE, ROOT, SCENARIO, Effort, Result, peer, release
from benchmarks.timing import Spent, in_turns, table_of, timed, wirelab_in
from wirelab.lab.servers import free_ports

OURS, PEER = "wirelab run", "mcp-assert"
STEP = "  - call: tool_0\n    with: {{text: line {0}}}\n    expect: {{$.text: line {0}}}\n"
_MANY_STEPS = 2000
_SHORT_RUNS_A_ROUND = 10
_PASSED = "PASSED"


def bare_server(tools: int = 1) -> str:
    return shlex.join([sys.executable, str(PROGRAMS / "bare_server.py"), str(tools)])


def scenario_of(steps: int) -> str:
    return "scenario: Long\nsteps:\n" + "".join(map(STEP.format, range(steps)))


@contextmanager
def _scenarios() -> Iterator[Path]:
    """A folder with 1.mcp.yaml and 2000.mcp.yaml, and with no lab.yaml above it."""
    with tempfile.TemporaryDirectory() as folder:
        for steps in (1, _MANY_STEPS):
            Path(folder, f"{steps}.mcp.yaml").write_text(scenario_of(steps))
        yield Path(folder)


def _run(steps: int) -> list[str]:
    return ["run", f"{steps}.mcp.yaml", "--target", bare_server()]


def measure_one_step(effort: Effort) -> Result:
    program, *arguments = shlex.split(bare_server())
    step = {"tool": "tool_0", "args": {"text": "line 0"}, "expect": {"not_error": True, "equals": "line 0"}}
    suite = {"name": "one", "server": {"command": program, "args": arguments}, "assert": step}
    with _scenarios() as folder:
        (folder / "suite.yaml").write_text(json.dumps(suite))
        theirs = [peer("mcp-assert==0.12.3", PEER), "run", "--suite", "suite.yaml"]
        commands = {
            OURS: partial(timed, [wirelab_in(ROOT), *_run(1)], _PASSED, folder),
            PEER: partial(timed, theirs, "1 passed", folder),
            RELEASE: partial(timed, [wirelab_in(release()), *_run(1)], _PASSED, folder),
        }
        times = in_turns(commands, effort.rounds * _SHORT_RUNS_A_ROUND)
    holds = times[OURS].elapsed <= 3 * times[PEER].elapsed
    return Result(table_of("one step", times), {f"at most 3 times the time of {PEER}": holds})


def measure_many_steps(effort: Effort) -> Result:
    with _scenarios() as folder:
        commands = {
            name: partial(timed, [wirelab_in(root), *_run(_MANY_STEPS)], _PASSED, folder)
            for name, root in ((OURS, ROOT), (RELEASE, release()))
        }
        times = in_turns(commands, effort.rounds * 2)
    holds = times[OURS].elapsed <= 0.4 * times[RELEASE].elapsed
    return Result(table_of(f"{_MANY_STEPS:,} steps", times), {f"at most 0.4 of the time of {RELEASE}": holds})


def measure_on_compose(effort: Effort) -> Result:
    """Each checkout gets a Compose project and ports of its own, so a lab that the user has up is left alone."""

    def scenario(root: Path, env: dict[str, str]) -> Spent:
        # Both checkouts build an image of one name, so `up` is run each time, and gives it back to this one.
        timed([wirelab_in(root), "up", "sentiment"], "", root, env)
        return timed(["make", "scenario", "NAME=sentiment", "ARGS=--timeout=300"], _PASSED, root, env)

    commands = {}
    with ExitStack() as labs:
        for name, root in ((RELEASE, release()), (OURS, ROOT)):
            env = {"WIRELAB_BACKEND": "compose", "COMPOSE_PROJECT_NAME": f"wirelab-bench-{os.urandom(4).hex()}"}
            env |= zip(("SENTIMENT_SSE_PORT", "SENTIMENT_HTTP_PORT"), map(str, free_ports(2)), strict=True)
            labs.callback(timed, [wirelab_in(root), "down"], "", root, env)
            commands[name] = partial(scenario, root, env)
        times = in_turns(commands, effort.rounds, warm_up=False)
    # The CPU time would lack that of the containers.
    table = [row[:3] for row in table_of("make scenario", {OURS: times[OURS], RELEASE: times[RELEASE]})]
    return Result(table, {f"at most 0.6 of the time of {RELEASE}": times[OURS].elapsed <= 0.6 * times[RELEASE].elapsed})


def measure_fast_paths(effort: Effort) -> Result:
    on_the_sdk = ["run", str(SCENARIO), "--target", shlex.join([sys.executable, "-m", "services.sentiment"])]
    works = {
        "shipped shapes": ("one step", _run(1)),
        "pydantic's core alone": ("one step", _run(1)),
        "libyaml": (f"{_MANY_STEPS:,} steps", _run(_MANY_STEPS)),
        "pipes with no hand-off": (f"{_MANY_STEPS:,} steps", _run(_MANY_STEPS)),
        "discovery's servers kept": ("one step", _run(1)),
        "the demo without NLTK": ("one step, on the SDK", on_the_sdk),
    }
    table, gains = [["fast path", "run", "with it, ms", "without, ms", "share"]], []
    wirelab_in(ROOT)
    with _scenarios() as folder:
        for name, (work, arguments) in works.items():
            program, env = [sys.executable, str(PROGRAMS / "run_without.py")], {"PYTHONPATH": str(ROOT)}
            commands = {key: partial(timed, [*program, key, *arguments], _PASSED, folder, env) for key in ("", name)}
            turns = effort.rounds * (5 if work == "one step" else 1)
            fast, slow = (spent.elapsed for spent in in_turns(commands, turns).values())
            table.append([name, work, f"{fast * 1000:,.0f}", f"{slow * 1000:,.0f}", f"{fast / slow:.2f}"])
            gains.append(fast / slow)
    return Result(table, {"each saves at least a twentieth": max(gains) <= 0.95})
