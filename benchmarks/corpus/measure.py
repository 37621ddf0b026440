"""The sections on `wirelab fuzz`: bugs found, false alarms, and memory."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import mean, median

from benchmarks.corpus import BUGS, PARTS, Bug
from benchmarks.corpus.finders import FINDERS, Flag
from benchmarks.corpus.trial import Trial, require_isolation, run_trial
from benchmarks.harness import NotMeasured, Result, require_node
from wirelab._util.limits import MIB

_TARGET_SHARE = 0.85
_FLAT = 1.10
_FIRST_SEED = 1
_SHORTEST_SECONDS = 2  # a server on the Python SDK takes half of that to start
_FOUND = ("failure", "warning")

_Job = tuple[str, Path, str | None, int]


@dataclass(frozen=True)
class FuzzEffort:
    seconds: int
    seeds: int
    finders: Sequence[str]
    bugs: Sequence[Bug]
    jobs: int

    @property
    def servers(self) -> list[Path]:
        return list(dict.fromkeys(bug.server for bug in self.bugs))

    def prepare(self) -> None:
        require_isolation()
        if any(server.suffix == ".mjs" for server in self.servers):
            require_node()

    def run(self, jobs: Sequence[_Job], seconds: int | None = None) -> dict[_Job, Trial]:
        self.prepare()
        for finder in self.finders:
            FINDERS[finder].program()
        with ThreadPoolExecutor(self.jobs) as pool:
            return dict(zip(jobs, pool.map(lambda job: run_trial(*job, seconds or self.seconds), jobs), strict=True))


def choose_bugs(words: Sequence[str]) -> list[Bug]:
    """Those with one of the words as their name, kind, server or part; with no word, all."""
    labels = [{bug.name, bug.kind, bug.server.stem, bug.part} for bug in BUGS]
    for word in set(words).difference(*labels):
        raise ValueError(f"no bug, kind, server or part is called '{word}'")
    return [bug for bug, own in zip(BUGS, labels, strict=True) if not words or own.intersection(words)]


def verdict(bug: Bug, flags: set[Flag] | None, on_healthy: set[Flag] | None) -> str:
    """A flag counts if it names the bug's tool, and the healthy server did not draw the same one."""
    if flags is None or on_healthy is None:
        return "no report"
    names = "|".join(re.escape(name) + (r"\b" if name[-1].isalnum() else "") for name in bug.names)
    own = [flag for flag in flags - on_healthy if re.search(rf"\b(?:{names})", flag.name)]
    return "failure" if any(flag.fails for flag in own) else "warning" if own else "-"


def measure_found(effort: FuzzEffort) -> Result:
    trials = effort.run([(finder, server, None, _FIRST_SEED) for server in effort.servers for finder in effort.finders])
    verdicts: dict[tuple[str, str], str] = {}

    def search(pairs: Sequence[tuple[str, Bug]], seconds: int) -> None:
        jobs = [(finder, bug.server, bug.name, _FIRST_SEED) for finder, bug in pairs]
        trials.update(effort.run(jobs, seconds))
        for (finder, bug), job in zip(pairs, jobs, strict=True):
            on_healthy = trials[finder, bug.server, None, _FIRST_SEED].flags
            verdicts[finder, bug.name] = verdict(bug, trials[job].flags, on_healthy)

    # A short search sends the first calls of a long one, so only what it misses gets twice the time.
    pairs = [(finder, bug) for bug in effort.bugs for finder in effort.finders]
    seconds_to_find: dict[str, float] = {}
    for seconds in [
        *takewhile(effort.seconds.__gt__, (_SHORTEST_SECONDS << step for step in range(10))),
        effort.seconds,
    ]:
        left = [(finder, bug) for finder, bug in pairs if verdicts.get((finder, bug.name)) not in _FOUND]
        search([pair for pair in left if pair[0] == "wirelab" or seconds == effort.seconds], seconds)
        for bug in (bug for bug in effort.bugs if verdicts.get(("wirelab", bug.name)) in _FOUND):
            seconds_to_find.setdefault(bug.name, trials["wirelab", bug.server, bug.name, _FIRST_SEED].seconds)

    def count(finder: str, bugs: Sequence[Bug], *wanted: str) -> int:
        return sum(verdicts[finder, bug.name] in wanted for bug in bugs)

    def row(title: str, bugs: Sequence[Bug], *wanted: str) -> list[str]:
        counts = [count(finder, bugs, *wanted) for finder in effort.finders]
        return [f"{title}, of {len(bugs)}", *(f"{number} ({number / len(bugs):.0%})" for number in counts)]

    table = [[f"in {effort.seconds} s a server", *effort.finders]]
    table += [[f"{b.server.stem} {b.name}", *(verdicts[f, b.name] for f in effort.finders)] for b in effort.bugs]
    table += [row("as a failure", effort.bugs, "failure"), row("as a warning only", effort.bugs, "warning")]
    table.append(row("found", effort.bugs, "failure", "warning"))
    for part in PARTS:
        if bugs := [bug for bug in effort.bugs if bug.part == part]:
            table.append(row(f"found in {part}", bugs, "failure", "warning"))
    healthy = [[trials[finder, server, None, _FIRST_SEED] for server in effort.servers] for finder in effort.finders]
    failing = (sum(any(flag.fails for flag in trial.flags or ()) for trial in runs) for runs in healthy)
    table.append([f"healthy servers that fail, of {len(effort.servers)}", *map(str, failing)])
    table.append(["seconds on a healthy server", *(f"{mean(trial.seconds for trial in runs):.1f}" for runs in healthy)])
    if "wirelab" not in effort.finders:
        return Result(table, {})
    # The whole of the shortest run that reports the bug, with its start and its shrinking. A miss counts as endless.
    middle = f"{median(seconds_to_find.get(bug.name, math.inf) for bug in effort.bugs):.1f}"
    table.append(["median seconds to find a bug", *(middle if each == "wirelab" else "" for each in effort.finders)])
    share = count("wirelab", effort.bugs, "failure", "warning") / len(effort.bugs)
    return Result(table, {f"at least {_TARGET_SHARE:.0%} are found": share >= _TARGET_SHARE})


def measure_healthy(effort: FuzzEffort) -> Result:
    seeds = range(_FIRST_SEED, _FIRST_SEED + effort.seeds)
    trials = effort.run(
        [(f, server, None, seed) for seed in seeds for server in effort.servers for f in effort.finders]
    )
    table = [[f"healthy servers, {effort.seeds} seeds", "runs", "with a failure", "with a warning", "no report"]]
    targets = {}
    for finder in effort.finders:
        reports = [trial.flags for job, trial in trials.items() if job[0] == finder]
        failed, warned = (
            sum(any(f.fails == fails for f in flags or ()) for flags in reports) for fails in (True, False)
        )
        table.append([finder, *map(str, (len(reports), failed, warned, reports.count(None)))])
        if finder == "wirelab":
            targets["every run reports, and none has a failure"] = not failed and None not in reports
    return Result(table, targets)


def measure_memory(effort: FuzzEffort) -> Result:
    effort.prepare()
    server = effort.servers[0]
    table, peaks = [[f"healthy {server.stem}", "took", "peak MiB of wirelab fuzz"]], []
    for seconds in (effort.seconds, effort.seconds * 10):
        trial = run_trial("wirelab", server, None, _FIRST_SEED, seconds)
        if trial.flags is None:
            raise NotMeasured("wirelab fuzz gave no report")
        table.append([f"--duration {seconds}", f"{trial.seconds:.0f} s", f"{trial.peak_bytes / MIB:.1f}"])
        peaks.append(trial.peak_bytes)
    return Result(table, {f"at most {_FLAT - 1:.0%} more at ten times the duration": peaks[1] <= peaks[0] * _FLAT})


SECTIONS = {"fuzz": measure_found, "fuzz-healthy": measure_healthy, "fuzz-memory": measure_memory}
