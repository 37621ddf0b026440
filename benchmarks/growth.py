"""How time and memory grow from 1,000 to 10,000 steps, rows, files and tools: python -m benchmarks.growth"""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import PROGRAMS, WIRELAB, NotMeasured

STEP = "  - call: tool_0\n    with: {{text: line {0}}}\n    expect: {{$.text: line {0}}}\n"
# Each size with its runs, of which the cheapest counts. The first shows what starting costs, and at the second
# the work is smaller than the noise of a single start.
_RUNS = {1: 5, 1000: 5, 10_000: 2}
# A child's peak counts the memory of the process that started it, so a small one stands in between.
_MEASURE = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1024 ** 2 if sys.platform == "darwin" else 1024))
sys.exit(bool(status))"""


def bare_server(tools: int = 1) -> str:
    return shlex.join([sys.executable, str(PROGRAMS / "bare_server.py"), str(tools)])


def scenario_of(steps: int) -> str:
    return "scenario: Long\nsteps:\n" + "".join(map(STEP.format, range(steps)))


def _cost(*arguments: str) -> tuple[float, float]:
    """CPU seconds, the server's included, and peak MiB."""
    with tempfile.TemporaryDirectory() as away_from_the_lab:
        command = [sys.executable, "-c", _MEASURE, *WIRELAB, *arguments]
        ran = subprocess.run(command, stdout=subprocess.PIPE, cwd=away_from_the_lab)
    if ran.returncode:
        raise NotMeasured(f"wirelab {shlex.join(arguments)} failed")
    seconds, peak = map(float, ran.stdout.split())
    return seconds, peak


def _suite(files: dict[str, str], *flags: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        return _cost("run", folder, "--target", bare_server(), "--json", f"{folder}/report.json", *flags)


def _run(steps: int) -> tuple[float, float]:
    return _suite({"long.mcp.yaml": scenario_of(steps)})


def _check(tools: int) -> tuple[float, float]:
    return _cost("check", bare_server(tools), "--probes", "safe")


def _compare(tools: int) -> tuple[float, float]:
    return _cost("compare", bare_server(tools), bare_server(tools + 1))


def _step_rows(rows: int) -> tuple[float, float]:
    step = STEP.format("${n}").replace("line ${n}", '"line ${n}"') + "    each: rows.csv\n    capture: {last: $.text}\n"
    return _suite({"rows.mcp.yaml": f"scenario: Rows\nsteps:\n{step}", "rows.csv": _csv(rows)}, "--coverage")


def _used_files(files: int) -> tuple[float, float]:
    used = {f"{n}.steps.yaml": f"steps:\n{STEP.format(n)}    golden: {n}.json\n" for n in range(files)}
    scenario = "scenario: Files\nsteps:\n" + "".join(f"  - use: {name}\n" for name in used)
    return _suite({"files.mcp.yaml": scenario, **used}, "--coverage", "--update")


def _scenario_rows(rows: int) -> tuple[float, float]:
    scenario = f"scenario: Rows\neach: rows.csv\nsteps:\n{STEP.format(0)}teardown:\n{STEP.format(1)}"
    return _suite({"rows.mcp.yaml": scenario, "rows.csv": _csv(max(1, rows // 50))}, "--coverage")


def _csv(rows: int) -> str:
    return "n;name\n" + "".join(f"{n};Name {n}\n" for n in range(rows))


def main() -> None:
    works: dict[str, Callable[[int], tuple[float, float]]] = {
        "`run`, by steps": _run,
        "`run`, by rows of a step": _step_rows,
        "`run --update`, by used and golden files": _used_files,
        "`run`, by rows of a scenario (1, 20, 200)": _scenario_rows,
        "`check`, by tools": _check,
        "`compare`, by tools": _compare,
    }
    print("| Command | 1 | 1,000 | 10,000 | Growth in time | Growth in memory |\n|---|---|---|---|---|---|")
    for name, work in works.items():
        costs = [min(work(size) for _ in range(runs)) for size, runs in _RUNS.items()]
        growth = [(large - start) / (small - start) for start, small, large in zip(*costs, strict=True)]
        cells = [*(f"{seconds:.2f} s, {mib:.0f} MiB" for seconds, mib in costs), *(f"{times:.1f}×" for times in growth)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
