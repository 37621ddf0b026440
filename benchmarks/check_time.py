"""The time of a default `wirelab check` of a small stdio server, against the last release's."""

import os
import shlex
import subprocess
import sys
from statistics import median
from time import perf_counter

from benchmarks.harness import RELEASE, ROOT, Effort, NotMeasured, Result, compile_sources, release

_CHECKS_A_ROUND = 3


def measure(effort: Effort) -> Result:
    old = release()
    compile_sources(ROOT)
    pythons = {RELEASE: str(old / ".venv" / "bin" / "python"), "now": sys.executable}
    # The release's own copies, which both versions pass, and which do not change.
    servers = {"no SDK": "-S -m services.broken", "the Python SDK": "-m services.toolbox --transport stdio"}
    table = [["a server on", f"{RELEASE} ms", "now ms", "share", f"{RELEASE} CPU ms", "now CPU ms", "share"]]
    targets = {}
    for server, arguments in servers.items():
        target = f"{shlex.quote(pythons[RELEASE])} {arguments}"
        # The first turn fills the cache of the disk, for both.
        _, *turns = [
            [_timed([python, "-m", "wirelab", "check", target], str(old)) for python in pythons.values()]
            for _ in range(1 + effort.rounds * _CHECKS_A_ROUND)
        ]
        elapsed, cpu = ([median(turn[version][kind] for turn in turns) for version in (0, 1)] for kind in (0, 1))
        table.append([server, *_cells(*elapsed), *_cells(*cpu)])
        targets[f"with {server}, no longer than {RELEASE} takes"] = elapsed[1] <= elapsed[0]
    return Result(table, targets)


def _cells(before: float, now: float) -> list[str]:
    return [f"{before * 1000:,.0f}", f"{now * 1000:,.0f}", f"{now / before:.2f}"]


def _timed(command: list[str], folder: str) -> tuple[float, float]:
    """Elapsed and CPU seconds, the server's included."""
    began, cpu_before = perf_counter(), sum(os.times()[2:4])
    ran = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=300)
    if ran.returncode:
        raise NotMeasured(f"{shlex.join(command)} failed: {ran.stdout}{ran.stderr}")
    return perf_counter() - began, sum(os.times()[2:4]) - cpu_before
