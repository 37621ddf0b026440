"""How time and memory grow from 1,000 to 10,000 steps, rows, files and tools: python -m loadtest.growth"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

# Each size with its runs, of which the cheapest counts. The first shows what starting costs, and at the second
# the work is smaller than the noise of a single start.
_RUNS = {1: 5, 1000: 5, 10_000: 2}
_STEP = "  - call: tool_0\n    with: {{text: line {0}}}\n    expect: {{$.text: line {0}}}\n"


def serve(tools: int) -> None:
    """A stdio server that costs next to nothing, so that what is measured is Wirelab."""
    listed = [
        {
            "name": f"tool_{number}",
            "description": f"Echoes its text; number {number}.",
            "inputSchema": {"type": "object", "properties": {"text": {"type": "string", "maxLength": 100 + number}}},
        }
        for number in range(tools)
    ]
    info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "growth", "version": "1"}}
    for line in sys.stdin:
        request = json.loads(line)
        results = {
            "initialize": {"protocolVersion": "2025-11-25", **info},
            "ping": {},
            "tools/list": {"tools": listed},
        }
        params = request.get("params") or {}
        if params.get("name") == "tool_0":
            results["tools/call"] = {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
        result = results.get(request.get("method"))
        reply = {"error": {"code": -32601, "message": "Not found"}} if result is None else {"result": result}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def _target(tools: int) -> str:
    return shlex.join([sys.executable, __file__, str(tools)])


def _cost(*arguments: str) -> tuple[float, float]:
    """CPU seconds, the server's included, and peak MiB."""
    if sys.platform == "win32":
        sys.exit("this needs wait4, which Windows lacks")
    process = subprocess.Popen([sys.executable, "-m", "wirelab", *arguments], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"wirelab {shlex.join(arguments)} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def _run(steps: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "long.mcp.yaml")
        scenario.write_text("scenario: Long\nsteps:\n" + "".join(map(_STEP.format, range(steps))))
        return _cost("run", str(scenario), "--target", _target(1), "--json", f"{folder}/report.json")


def _suite(files: dict[str, str], *flags: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        return _cost("run", folder, "--target", _target(1), "--json", f"{folder}/report.json", "--coverage", *flags)


def _step_rows(rows: int) -> tuple[float, float]:
    step = (
        _STEP.format("${n}").replace("line ${n}", '"line ${n}"') + "    each: rows.csv\n    capture: {last: $.text}\n"
    )
    return _suite({"rows.mcp.yaml": f"scenario: Rows\nsteps:\n{step}", "rows.csv": _csv(rows)})


def _used_files(files: int) -> tuple[float, float]:
    used = {f"{n}.steps.yaml": f"steps:\n{_STEP.format(n)}    golden: {n}.json\n" for n in range(files)}
    scenario = "scenario: Files\nsteps:\n" + "".join(f"  - use: {name}\n" for name in used)
    return _suite({"files.mcp.yaml": scenario, **used}, "--update")


def _scenario_rows(rows: int) -> tuple[float, float]:
    scenario = f"scenario: Rows\neach: rows.csv\nsteps:\n{_STEP.format(0)}teardown:\n{_STEP.format(1)}"
    return _suite({"rows.mcp.yaml": scenario, "rows.csv": _csv(max(1, rows // 50))})


def _csv(rows: int) -> str:
    return "n;name\n" + "".join(f"{n};Name {n}\n" for n in range(rows))


def main() -> None:
    works: dict[str, Callable[[int], tuple[float, float]]] = {
        "`run`, by steps": _run,
        "`run`, by rows of a step": _step_rows,
        "`run --update`, by used and golden files": _used_files,
        "`run`, by rows of a scenario (1, 20, 200)": _scenario_rows,
        "`check`, by tools": lambda tools: _cost("check", _target(tools), "--probes", "safe"),
        "`compare`, by tools": lambda tools: _cost("compare", _target(tools), _target(tools + 1)),
    }
    print("| Command | 1 | 1,000 | 10,000 | Growth in time | Growth in memory |\n|---|---|---|---|---|---|")
    for name, work in works.items():
        costs = [min(work(size) for _ in range(runs)) for size, runs in _RUNS.items()]
        growth = [(large - start) / (small - start) for start, small, large in zip(*costs, strict=True)]
        cells = [*(f"{seconds:.2f} s, {mib:.0f} MiB" for seconds, mib in costs), *(f"{one:.1f}×" for one in growth)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1])) if sys.argv[1:] else main()
