"""The sections on API wrappers: the bugs that a whole search finds in them with no scenario, and its false alarms.

Each folder of corpus/wrappers is a lab, whose server takes a bug of bugs.yaml from the variable BUG. A bug is found if
a finding about its tool has one of its words, and the healthy server does not draw that rule on that tool.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from benchmarks.corpus import HERE
from benchmarks.corpus.trial import isolated, require_isolation
from benchmarks.harness import WIRELAB, NotMeasured, Result, path_with_node, require_node
from benchmarks.matching import Json, has_words, is_about

_FOLDER = HERE / "wrappers"
_TARGET_SHARE = 0.75


class _Search(NamedTuple):
    wrapper: str
    bug: str = ""
    seed: int = 1


def measure_found(jobs: int, keep: Path | None, counts_only: bool) -> Result:
    wrappers = _bugs()
    searches = [_Search(wrapper, name) for wrapper, bugs in wrappers.items() for name in ("", *bugs)]
    findings = _findings(searches, jobs, keep)
    rows = [
        [f"{it.wrapper} {it.bug}", *verdict(wrappers[it.wrapper][it.bug], findings[it], findings[_Search(it.wrapper)])]
        for it in searches
        if it.bug
    ]
    failures, warnings = (sum(row[1] == level for row in rows) for level in ("fail", "warn"))
    totals = [[f"found as a failure, of {len(rows)}", str(failures), ""], ["as a warning only", str(warnings), ""]]
    is_held = failures + warnings >= len(rows) * _TARGET_SHARE
    return Result(totals if counts_only else rows + totals, {f"at least {_TARGET_SHARE:.0%} are found": is_held})


def measure_healthy(jobs: int, keep: Path | None, seeds: int) -> Result:
    searches = [_Search(wrapper, seed=seed) for seed in range(1, seeds + 1) for wrapper in _bugs()]
    levels = [{finding["level"] for finding in found} for found in _findings(searches, jobs, keep).values()]
    failed, warned = (sum(level in seen for seen in levels) for level in ("fail", "warn"))
    table = [["runs", "with a failure", "with a warning"], [str(len(levels)), str(failed), str(warned)]]
    return Result(table, {"no run has a failure": not failed})


def verdict(bug: Json, findings: list[Json], on_healthy: list[Json]) -> tuple[str, str]:
    """The level and the rule of the gravest finding of this bug."""
    usual = {finding["rule"] for finding in on_healthy if is_about(finding, bug["tool"])}
    own = [it for it in findings if it["rule"] not in usual and is_about(it, bug["tool"]) and has_words(it, bug)]
    return min(((finding["level"], finding["rule"]) for finding in own), default=("-", ""))


def _bugs() -> dict[str, dict[str, Json]]:
    bugs: dict[str, dict[str, Json]] = YAML(typ="safe").load(_FOLDER / "bugs.yaml")
    return bugs


def _findings(searches: Sequence[_Search], jobs: int, keep: Path | None) -> dict[_Search, list[Json]]:
    require_isolation()
    require_node()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        (reports := keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        return dict(zip(searches, pool.map(lambda search: _run(search, reports), searches), strict=True))


def _run(search: _Search, reports: Path) -> list[Json]:
    report = reports / f"{search.wrapper}-{search.bug or 'healthy'}-{search.seed}.json"
    line = [*WIRELAB, "fuzz", search.wrapper, "--lab", str(_FOLDER / search.wrapper / "lab.yaml"), "--tools", "all"]
    line += ["--seed", str(search.seed), "--json", str(report)]
    with tempfile.TemporaryDirectory() as home:
        path = os.pathsep.join([str(Path(sys.executable).parent), path_with_node()])
        env = {"PATH": path, "LANG": "C.UTF-8", "HOME": home, "BUG": search.bug}
        ended = subprocess.run(isolated(*line), cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if ended.returncode not in (0, 1):
        raise NotMeasured(f"the search of {search.wrapper} ended with status {ended.returncode}")
    findings: list[Json] = json.loads(report.read_bytes())["findings"]
    return findings
