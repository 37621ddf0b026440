"""The section on real bugs: how many of those in published releases `wirelab fuzz` finds and proves.

A list, such as published_bugs.json, is a JSON file with `releases`. Each has its `registry` (npm or pypi), the
packages to `install`, a `command`, its `env`, a shell `setup` for its data, an `everyday` scenario's steps, and `bugs`.
Each bug has an `id`, its `tool`, `words` that a finding of it is likely to have, and the packages of a release in which
it is `mended`. In these, `{home}` is a scratch folder, `{modules}` is npm's folder of packages, and `{bin}` has the
programs of a Python environment. A bug's `steps`, after a `setup` of its own, show it to a reader; the search gets
neither.

The search gets the everyday scenario and nothing of the bug. A bug is found if a saved scenario about its tool fails on
the release and passes on the mended one, and the finding has one of the bug's words. Without any, it may be of another
bug that the same release mends, so it is shown apart for a reader to judge, and is not counted.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from benchmarks.corpus.trial import isolated, require_isolation
from benchmarks.harness import WIRELAB, NotMeasured, Result, path_with_node, require_node
from benchmarks.matching import Json, has_words, is_about

PUBLISHED = Path(__file__).parent / "published_bugs.json"
_FOUND, _UNSURE = "found", "perhaps another bug"
_SEED = 1
_TARGET_SHARE = 0.5
_LONGEST_SECONDS = 1200  # of one command; `fuzz` stops by itself well before
_FAILED, _PASSED = 1, 0


@dataclass(frozen=True)
class RealBugs:
    file: Path
    cache: Path  # each release is installed here once
    counts_only: bool = False  # for a list that is held out: nothing names a server or a bug
    only: Sequence[str] = ()  # ids of bugs, or parts of the names of releases
    keep: Path | None = None  # where the reports and saved scenarios are copied to
    jobs: int = 1


def measure(options: RealBugs) -> Result:
    require_isolation()
    require_node()
    releases = [each for each in json.loads(options.file.read_bytes())["releases"] if _is_chosen(each, options.only)]
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = [row for rows in pool.map(lambda release: rows_of(release, options), releases) for row in rows]
    return summed_up(rows, options.counts_only)


def summed_up(rows: list[list[str]], counts_only: bool) -> Result:
    found = sum(row[1] == _FOUND for row in rows)
    totals = [
        [f"found, of {len(rows)}", str(found), ""],
        [f"{_UNSURE}, not counted", str(sum(row[1] == _UNSURE for row in rows)), ""],
        ["not measured", str(sum(row[1] == "not measured" for row in rows)), ""],
    ]
    table = totals if counts_only else [["bug", "", "by"], *rows, *totals]
    return Result(table, {f"at least {_TARGET_SHARE:.0%} are found": found >= len(rows) * _TARGET_SHARE})


def _is_chosen(release: Json, words: Sequence[str]) -> bool:
    ids = [bug["id"] for bug in release["bugs"]]
    return not words or any(word in release["release"] or word in ids for word in words)


def rows_of(release: Json, options: RealBugs) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        trial = _ReleaseTrial(release, options.cache, Path(name))
        try:
            findings = trial.search()
            proofs: dict[str, Json] = {}
            for in_its_words, bug in product((True, False), release["bugs"]):  # a finding proves one bug at most
                left = [it for it in findings if it not in proofs.values() and has_words(it, bug) is in_its_words]
                if bug["id"] not in proofs and (proof := next(trial.proofs(bug, left), None)):
                    proofs[bug["id"]] = proof
        except NotMeasured as error:
            return [[bug["id"], "not measured", str(error)] for bug in release["bugs"]]
        finally:
            if options.keep and not options.counts_only:
                shutil.copytree(trial.output, options.keep / _short_name(release["release"]), dirs_exist_ok=True)
    return [
        [bug["id"], _FOUND if has_words(proof, bug) else _UNSURE, f"{proof['rule']}: {proof['message'][:100]}"]
        if (proof := proofs.get(bug["id"]))
        else [bug["id"], "-", ""]
        for bug in release["bugs"]
    ]


class _ReleaseTrial:
    """Runs Wirelab on one release and on those that mend it, each time on new data at the same path."""

    def __init__(self, release: Json, installed: Path, folder: Path) -> None:
        self.release, self.installed = release, installed
        self.output, self.scratch = folder / "output", folder / "scratch"
        self.output.mkdir()
        folder.chmod(0o755)  # a database in the set-up runs as another user

    def search(self) -> list[Json]:
        everyday, report = self.output / "everyday.mcp.yaml", self.output / "report.json"
        steps = self._filled(json.dumps(self.release["everyday"]), self.installed)
        everyday.write_text(json.dumps({"scenario": "everyday", "steps": json.loads(steps)}))
        flags = ["--tools", "all", "--seed", str(_SEED), "--from", str(everyday), "--json", str(report)]
        status = self._wirelab(self.release["install"], "fuzz", [*flags, "--save", str(self.output / "saved")])
        if not report.exists():
            raise NotMeasured(f"wirelab fuzz gave no report, and exit status {status}")
        findings: list[Json] = json.loads(report.read_bytes())["findings"]
        return findings

    def proofs(self, bug: Json, findings: list[Json]) -> Iterator[Json]:
        """The findings about the bug's tool whose scenarios tell the two releases apart."""
        for finding in findings:
            if finding.get("scenario") and is_about(finding, bug["tool"]):
                scenario = self.output / "saved" / Path(finding["scenario"]).name
                # A banner on stdout would fail every scenario, on the mended release too.
                ignored = [] if finding["rule"] == "stdout-noise" else ["--ignore", "stdout-noise"]
                statuses = (
                    self._wirelab(packages, "run", [str(scenario), *ignored, "--target"]) == wanted
                    for packages, wanted in ((bug["mended"], _PASSED), (self.release["install"], _FAILED))
                )
                if all(statuses):
                    yield finding

    def _wirelab(self, packages: str, command: str, arguments: Sequence[str]) -> int | None:
        """The server's command follows the arguments. None if it does not end."""
        folder, home = install(packages, self.release["registry"], self.installed), self.scratch / "home"
        shutil.rmtree(self.scratch, ignore_errors=True)
        (home / "data").mkdir(parents=True)
        variables = []
        for name, value in self.release["env"].items():
            if value.startswith("http://127.0.0.1:"):  # the mock of an API, which the release's setup starts
                variables += [f"--upstream={name}={value}", f"--upstream={name}=disposable"]
            else:
                variables.append(f"--env={name}={self._filled(value, folder)}")
        line = [*WIRELAB, command, *arguments, self._filled(self.release["command"], folder), *variables]
        script = f"sh -ec {shlex.quote(self._filled(self.release['setup'], folder))} || exit 99; {shlex.join(line)}"
        env = {"PATH": path_with_node(), "LANG": "C.UTF-8", "HOME": str(home), "TZ": "UTC"}
        with (self.output / f"{command}.log").open("ab") as log, suppress(subprocess.TimeoutExpired):
            streams: Json = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            start = isolated("sh", "-c", script)
            return subprocess.run(start, cwd=home / "data", env=env, timeout=_LONGEST_SECONDS, **streams).returncode
        return None

    def _filled(self, text: str, folder: Path) -> str:
        places = {"home": self.scratch / "home", "modules": folder / "node_modules", "bin": folder / "bin"}
        for name, place in places.items():
            text = text.replace(f"{{{name}}}", str(place))
        return text


def _short_name(packages: str) -> str:
    return packages.split()[0].replace("==", "@").rpartition("/")[2]


@cache
def install(packages: str, registry: str, installed: Path) -> Path:
    """The folder that holds these packages. None of their own install scripts is run."""
    folder = installed / f"{_short_name(packages)}-{zlib.crc32(packages.encode()):08x}"
    if (folder / ".ready").exists():
        return folder
    uv = [sys.executable, "-m", "uv", "--quiet"]
    steps = [
        [*uv, "venv", "--clear", "--python", sys.executable, str(folder)],
        [*uv, "pip", "install", "--compile-bytecode", "--no-deps", "--python", str(folder), *packages.split()],
    ]
    if registry.lower() == "npm":
        quiet = ["--no-audit", "--no-fund", "--loglevel", "error"]
        steps = [["npm", "install", "--prefix", str(folder), "--ignore-scripts", *quiet, *packages.split()]]
    for step in steps:
        if subprocess.run(step, env=os.environ | {"PATH": path_with_node()}, capture_output=True).returncode:
            raise NotMeasured(f"{packages.split()[0]} could not be installed")
    (folder / ".ready").touch()
    return folder
