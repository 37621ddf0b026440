"""Times whole commands, as someone at a shell would."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks.harness import ROOT, NotMeasured, compile_sources


class Spent(NamedTuple):
    elapsed: float
    cpu: float  # of the command and of the children that it waited for


def wirelab_in(root: Path) -> str:
    """The `wirelab` script of a checkout, with its bytecode compiled."""
    compile_sources(root)
    return str(root / ".venv" / "bin" / "wirelab")


def timed(command: Sequence[str], sign: str, folder: Path = ROOT, env: Mapping[str, str] | None = None) -> Spent:
    """Runs a command, which must end well and print `sign`."""
    began, cpu_before = perf_counter(), sum(os.times()[2:4])
    ran = subprocess.run(command, capture_output=True, text=True, cwd=folder, env={**os.environ, **(env or {})})
    spent = Spent(perf_counter() - began, sum(os.times()[2:4]) - cpu_before)
    if ran.returncode or sign not in ran.stdout:
        raise NotMeasured(f"{' '.join(command)} failed in {folder}: {ran.stdout}{ran.stderr}")
    return spent


def in_turns(commands: Mapping[str, Callable[[], Spent]], turns: int, warm_up: bool = True) -> dict[str, Spent]:
    """The medians. Each turn takes every command, and a first one, which is not counted, fills the disk's cache."""
    taken = [{name: run() for name, run in commands.items()} for _ in range(warm_up + turns)][warm_up:]
    return {name: Spent(*map(median, zip(*(turn[name] for turn in taken), strict=True))) for name in commands}


def table_of(title: str, times: Mapping[str, Spent]) -> list[list[str]]:
    """Each row has the first one's times as a share of its own."""
    ours = next(iter(times.values()))
    rows = [
        [
            name,
            *(
                cell
                for one, own in zip(ours, spent, strict=True)
                for cell in (f"{own * 1000:,.0f}", f"{one / own:.2f}")
            ),
        ]
        for name, spent in times.items()
    ]
    return [[title, "elapsed ms", "ours as a share", "CPU ms", "ours as a share"], *rows]
