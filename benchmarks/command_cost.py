"""What `init`, `check`, `fuzz` and `gate` cost as a server gains tools, or is slow to start."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks.harness import ROOT, WIRELAB, Effort, NotMeasured, Result

_SERVER = shlex.join([sys.executable, "-S", str(ROOT / "tests" / "servers" / "sized.py")])
_SIZES, _SLOW_START = (5, 50, 500), 3
_NOISE = 1.2  # by which ten times the tools may cost more than ten times as much
_TESTS = """
def test_check(wirelab_gate): wirelab_gate(only="check")
def test_fuzz(wirelab_fuzz): wirelab_fuzz("sized", tools="all")
def test_gate(wirelab_gate): wirelab_gate()
"""
_PYTEST = [sys.executable, "-m", "pytest", "-p", "no:locust", "-p", "no:cacheprovider"]
_COMMANDS = {
    "init": [*WIRELAB, "init", _SERVER, "--tools", "all"],
    "check": [*WIRELAB, "check", "sized", "--tools", "all"],
    "fuzz": [*WIRELAB, "fuzz", "sized", "--tools", "all", "--seed", "0"],
    "gate": [*WIRELAB, "gate"],
}
# Pytest adds only its own start, which one size shows.
_FROM_PYTEST = _COMMANDS | {name: [*_PYTEST, f"test_it.py::test_{name}"] for name in ("check", "fuzz", "gate")}


class Spent(NamedTuple):
    elapsed: float
    cpu: float  # the server's included


def measure(_effort: Effort) -> Result:
    servers = {f"{size} tools": {"TOOLS": str(size)} for size in _SIZES}
    servers[f"5 tools, {_SLOW_START} s to start"] = {"DELAY": str(_SLOW_START)}
    columns = [*(_in_a_new_project(_COMMANDS, env) for env in servers.values()), _in_a_new_project(_FROM_PYTEST, {})]
    table, targets = [["seconds elapsed / of CPU", *servers, "5 tools, from pytest"]], {}
    for name in _COMMANDS:
        small, medium, large, slow, _ = row = [column[name] for column in columns]
        table.append([name, *(f"{spent.elapsed:.1f} / {spent.cpu:.1f}" for spent in row)])
        table[-1][-1] = table[-1][-1] if _FROM_PYTEST[name] != _COMMANDS[name] else ""
        steepest = max(medium.cpu / small.cpu, large.cpu / medium.cpu)
        targets[f"{name}: CPU grows no faster than the tools (ten times as many cost {steepest:.1f} times)"] = (
            steepest <= 10 * _NOISE
        )
        table[-1].append(f"{(slow.elapsed - small.elapsed) / _SLOW_START:.1f}")
    table[0].append("starts waited for")
    return Result(table, targets)


def _in_a_new_project(commands: dict[str, list[str]], env: dict[str, str]) -> dict[str, Spent]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(_TESTS)
        return {name: _timed(command, folder, env) for name, command in commands.items()}


def _timed(command: list[str], folder: str, env: dict[str, str]) -> Spent:
    began, cpu_before = perf_counter(), sum(os.times()[2:4])
    ran = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=os.environ | env)
    if ran.returncode:
        raise NotMeasured(f"{shlex.join(command)} failed with {env}: {ran.stdout[-2000:]}{ran.stderr}")
    return Spent(perf_counter() - began, sum(os.times()[2:4]) - cpu_before)
