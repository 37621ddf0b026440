"""The time of one tool call over HTTP from a shell: `wirelab call` against Inspector's CLI."""

import os
import subprocess
import tempfile
from statistics import median
from time import perf_counter

from loadtest.bench.harness import ROOT, TOOLS, WIRELAB, Effort, NotMeasured, Result, sentiment_service, tool

OURS, INSPECTOR = "wirelab call", "Inspector's CLI"
_CALLS_A_ROUND = 5


def measure(effort: Effort) -> Result:
    install = [str(ROOT / ".ci" / "node-tools")]
    inspector = tool("mcp-inspector", TOOLS / "npm" / "node_modules" / ".bin", install)
    node = tool("node", TOOLS / "node" / "bin", install)
    with sentiment_service() as origin, tempfile.TemporaryDirectory() as home:
        url, name, argument = f"{origin}/mcp", "sentiment_analysis", "text=i love mcp"
        commands = {
            OURS: [*WIRELAB, "call", url, name, argument],
            INSPECTOR: [
                *(node, inspector, "--cli", url, "--transport", "http", "--stored-auth-only"),
                *("--method", "tools/call", "--tool-name", name, "--tool-arg", argument),
            ],
        }
        # The first turn fills the caches of bytecode and of the disk, for both.
        _, *turns = [
            {name: _timed(command, home) for name, command in commands.items()}
            for _ in range(1 + effort.rounds * _CALLS_A_ROUND)
        ]
    times = {name: [median(turn[name][kind] for turn in turns) for kind in (0, 1)] for name in commands}
    shares = [ours / theirs for ours, theirs in zip(times[OURS], times[INSPECTOR], strict=True)]
    table = [
        ["one call", "elapsed ms", "CPU ms"],
        *([name, *(f"{seconds * 1000:,.0f}" for seconds in pair)] for name, pair in times.items()),
        ["share", *(f"{share:.2f}" for share in shares)],
    ]
    return Result(table, {"at most half the time of Inspector's CLI": shares[0] <= 0.5})


def _timed(command: list[str], home: str) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    began, cpu_before = perf_counter(), sum(os.times()[2:4])
    ran = subprocess.run(
        command, capture_output=True, text=True, cwd=home, env={**os.environ, "HOME": home}, timeout=120
    )
    if ran.returncode or "positive" not in ran.stdout:
        raise NotMeasured(f"{' '.join(command)} failed: {ran.stdout}{ran.stderr}")
    return perf_counter() - began, sum(os.times()[2:4]) - cpu_before
