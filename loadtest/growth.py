"""How time and memory grow from 1,000 to 10,000 steps, rows, files and tools: python -m loadtest.growth"""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import RELEASE, ROOT, Effort, NotMeasured, Result, release
from benchmarks.runs import STEP, bare_server, scenario_of
from benchmarks.timing import wirelab_in

# Each size with its runs, of which the cheapest counts. The first shows what starting costs, and at the second
# the work is smaller than the noise of a single start.
_RUNS = {1: 5, 1000: 5, 10_000: 2}
# A child's peak counts the memory of the process that started it, so a small one stands in between.
_MEASURE = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1024 ** 2 if sys.platform == "darwin" else 1024))
sys.exit(bool(status))"""


def _cost(*arguments: str, root: Path = ROOT) -> tuple[float, float]:
    """CPU seconds, the server's included, and peak MiB."""
    with tempfile.TemporaryDirectory() as away_from_the_lab:
        command = [sys.executable, "-c", _MEASURE, wirelab_in(root), *arguments]
        ran = subprocess.run(command, stdout=subprocess.PIPE, cwd=away_from_the_lab)
    if ran.returncode:
        raise NotMeasured(f"wirelab {shlex.join(arguments)} failed")
    seconds, peak = map(float, ran.stdout.split())
    return seconds, peak


def _suite(files: dict[str, str], *flags: str, root: Path = ROOT) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        return _cost("run", folder, "--target", bare_server(), "--json", f"{folder}/report.json", *flags, root=root)


def _run(steps: int, root: Path = ROOT) -> tuple[float, float]:
    return _suite({"long.mcp.yaml": scenario_of(steps)}, root=root)


def _scenario_files(files: int, root: Path = ROOT) -> tuple[float, float]:
    return _suite({f"{number}.mcp.yaml": scenario_of(10) for number in range(files)}, root=root)


def _check(tools: int, root: Path = ROOT) -> tuple[float, float]:
    return _cost("check", bare_server(tools), "--probes", "safe", root=root)


def _compare(tools: int, root: Path = ROOT) -> tuple[float, float]:
    return _cost("compare", bare_server(tools), bare_server(tools + 1), root=root)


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


def measure_peaks(_: Effort) -> Result:
    """A section of the benchmark. A peak hardly varies, so each is measured once."""
    works: dict[str, Callable[[Path], tuple[float, float]]] = {
        "run, 10,000 steps": lambda root: _run(10_000, root),
        "run, 200 files": lambda root: _scenario_files(200, root),
        "check, 10,000 tools": lambda root: _check(10_000, root),
        "compare, 10,000 tools": lambda root: _compare(10_000, root),
    }
    peaks = {name: [work(root)[1] for root in (ROOT, release())] for name, work in works.items()}
    table = [["peak MiB", "ours", RELEASE], *([name, *(f"{one:.1f}" for one in pair)] for name, pair in peaks.items())]
    return Result(table, {f"no peak above that of {RELEASE}": all(ours <= old for ours, old in peaks.values())})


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
        cells = [*(f"{seconds:.2f} s, {mib:.0f} MiB" for seconds, mib in costs), *(f"{one:.1f}×" for one in growth)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
