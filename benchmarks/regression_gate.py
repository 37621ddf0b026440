"""How often `wirelab load --max-regression` is wrong, over repeated runs against servers of a known speed."""

import json
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.harness import PROGRAMS, WIRELAB, Effort, NotMeasured, Result

_MILLISECONDS = {"first": 20, "equal": 20, "slower": 25}  # a call's mean time, about which it varies by half
_RUNS_PER_ROUND = 20
_AT_ONCE = 2  # which is noise for each other
_FLAGS = ("--max-regression", "10", "--users", "4", "--duration", "1", "--protocol", "2025-11-25")
_WRONG = 0.05


def measure(effort: Effort) -> Result:
    runs, counts = effort.rounds * _RUNS_PER_ROUND, Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_AT_ONCE) as pool:
        server = ["${python}", "-S", str(PROGRAMS / "waiting_server.py"), "--port", "${port}", "--jitter", "0.5"]
        servers = {
            name: {"streamable-http": {"url": "http://127.0.0.1:${port}/mcp", "command": [*server, "--ms", str(time)]}}
            for name, time in _MILLISECONDS.items()
        }
        lab = Path(folder, "lab.yaml")
        lab.write_text(json.dumps({"servers": servers}))
        for number, verdicts in enumerate(pool.map(_run, [lab] * runs), 1):
            counts.update(verdicts.items())
            click.echo(f"run {number} of {runs}: {verdicts}", err=True)
    table = [["at a threshold of 10%", "runs", "failed", "uncertain", "passed"]]
    for name, title in (("equal", "an equal build"), ("slower", "a build that is 25% slower")):
        table.append([title, str(runs), *(str(counts[name, verdict]) for verdict in table[0][2:])])
    targets = {
        f"an equal build fails under {_WRONG:.0%} of the time": counts["equal", "failed"] < _WRONG * runs,
        f"the slower one is caught over {1 - _WRONG:.0%} of the time": counts["slower", "failed"] > (1 - _WRONG) * runs,
    }
    return Result(table, targets)


def _run(lab: Path) -> dict[str, str]:
    """One whole command, with servers and Locust processes of its own. Gives the verdict on each later target."""
    targets = [word for name in _MILLISECONDS for word in ("--target", name)]
    command = [*WIRELAB, "load", str(PROGRAMS / "echo.mcp.yaml"), "--lab", str(lab), *targets, *_FLAGS, "--json", "-"]
    ran = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(ran.stdout) if ran.returncode in (0, 1, 4) else {"cases": []}
    compared = [case for case in report["cases"] if "regression" in case]
    if len(compared) != len(_MILLISECONDS) - 1:
        raise NotMeasured(f"a run compared nothing: {ran.stderr[-2000:]}")
    verdicts = {"max-regression": "failed", "regression-uncertain": "uncertain"}
    found = {
        finding.get("case"): verdicts[finding["rule"]] for finding in report["findings"] if finding["rule"] in verdicts
    }
    found |= {gap["case"]: "uncertain" for gap in report["gaps"]}
    return {case["target"]: found.get(case["id"], "passed") for case in compared}
