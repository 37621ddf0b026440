"""The runner: plans the cases, plays them, compares them, and fills in the run record.

A job is a scenario with its targets. Planning starts their servers and asks each which eras it speaks, which gives a
case for each target, transport and revision. Cases are played side by side, except those that change what others share
and those whose server did not start in the crowd. Where the cases of a scenario differ, they are played a second time:
a place that also changes between two runs of one case is volatile, and only the rest are differences.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call
from threading import Event
from time import perf_counter, sleep
from typing import TYPE_CHECKING

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.parallel import side_by_side
from wirelab._util.source import Where
from wirelab._util.text import count, first_few, printable
from wirelab.lab.discovery import ERA_UNKNOWN, Discovery
from wirelab.lab.lab import Lab
from wirelab.lab.spares import Spares
from wirelab.lab.targets import Endpoint
from wirelab.program.runner.cases import (
    NOT_REACHED,
    MakeConnections,
    play_case,
    wire_connections,
)
from wirelab.program.runner.comparison import Key, Place, Places, describe, differing_places
from wirelab.program.runner.connections import can_take_spare
from wirelab.program.runner.goldens import Goldens
from wirelab.program.runner.interruption import Interruption
from wirelab.program.runner.isolation import isolated, own_lab, why_not_isolated
from wirelab.program.runner.matrix import Job, MatrixCase, plan, unmet_need
from wirelab.program.runner.replicas import blame_replicas
from wirelab.program.runner.results import CaseResult, reached_by
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules.registry import transcript_families
from wirelab.reports.record import Comparison, Difference, Finding, Gap, RunRecord
from wirelab.reports.waivers import Waivers
from wirelab.values.paths import is_within

if TYPE_CHECKING:
    from wirelab.program.runner.coverage import CoverageMeter

_SECONDS_BEFORE_RERUN = 1.1  # so that a clock that shows seconds has moved
_SHOWN_DIFFERENCES = 20  # of a scenario; one wrong list would otherwise fill the report


@dataclass(frozen=True)
class RunSettings:
    protocols: Sequence[str] = ()  # revisions, or `all`
    jobs: int = max(4, os.cpu_count() or 1)
    rerun: bool = True
    waivers: Waivers = field(default_factory=Waivers)
    make_connections: MakeConnections = wire_connections
    on_progress: Callable[[int, int], None] = lambda done, total: None
    announce: Callable[[str], None] = lambda text: None
    update_goldens: bool = False
    coverage: "CoverageMeter | None" = None
    fail_fast: bool = False  # no case begins once one has failed


class Runner:
    def __init__(self, settings: RunSettings | None = None) -> None:
        self.settings = settings or RunSettings()
        self._eras: dict[Endpoint, Discovery] = {}
        self.goldens = Goldens(self.settings.update_goldens)

    def run(self, jobs: Sequence[Job]) -> RunRecord:
        record, began = RunRecord("run"), perf_counter()
        self._keep_spares(jobs)
        cases = self.plan(jobs)
        results = self.play(cases, self.settings.fail_fast)
        by_job: dict[Job, list[CaseResult]] = defaultdict(list)
        for result in results:
            by_job[result.case.job].append(result)
        compared = self.compare(list(by_job.values()))
        record.cases = [result.record for result in results]
        record.findings = _one_error_per_cause(results) + [finding for _, found in compared for finding in found]
        record.findings += self.unknown_eras()
        record.gaps = [gap for result in results for gap in result.gaps]
        _count_what_was_seen(record, results)
        record.gaps += _targets_not_played(results) if len(results) == len(cases) else []
        if unplayed := len(cases) - len(results):
            record.notes.append(f"--fail-fast left {count(unplayed, 'case')} unplayed.")
        record.comparisons = [comparison for comparison, _ in compared]
        if self.settings.update_goldens:
            written = [printable(shown_path(path)) for path in self.goldens.written]
            names = f": {first_few(written, 10)}" if written else ""
            record.notes.append(f"Wrote {count(len(written), 'golden file')}{names}.")
        record.seconds = round(perf_counter() - began, 3)
        return record

    def _keep_spares(self, jobs: Sequence[Job]) -> None:
        """Has discovery leave its stdio servers running, where a case can go on with them."""
        if (
            self.settings.jobs > 1
            and self.settings.make_connections is wire_connections
            and not self.settings.protocols
        ):
            for job in jobs:
                for endpoint in (endpoint for target in job.targets.values() for endpoint in target.endpoints):
                    if endpoint.transport == STDIO and can_take_spare(job.scenario) and not job.scenario.model.isolated:
                        job.lab.spares.setdefault(endpoint, Spares())

    def plan(self, jobs: Sequence[Job], protocols: Sequence[str] = ()) -> list[MatrixCase]:
        """Starts the servers that the jobs need, and asks each which eras it speaks."""
        wanted: dict[Lab, dict[Endpoint, dict[str | None, None]]] = defaultdict(dict)
        for job in jobs:
            for target in job.targets.values():
                for endpoint in target.endpoints:
                    is_shared = not job.scenario.model.isolated
                    if is_shared and not unmet_need(job.scenario, endpoint.transport):
                        wanted[job.lab].setdefault(endpoint, {}).update(dict.fromkeys(job.identities(target)))
        for lab, endpoints in wanted.items():
            lab.start(list(endpoints), {name for names in endpoints.values() for name in names})
        to_ask = [
            (lab, endpoint, list(names)) for lab, endpoints in wanted.items() for endpoint, names in endpoints.items()
        ]
        # The rules are loaded while the servers start.
        tasks: list[Callable[[], object]] = [*(partial(self.eras_of, *asked) for asked in to_ask), transcript_families]
        side_by_side(call, tasks, self.settings.jobs)
        for job in jobs:
            if job.scenario.model.isolated:
                self._ask_apart(job)
        cases = [case for job in jobs for case in plan(job, self._eras, protocols or self.settings.protocols)]
        if not cases:
            raise InputError("no server of these scenarios has the chosen transport")
        return cases

    def _ask_apart(self, job: Job) -> None:
        """Asks in a lab of its own, as even starting a server may write to the real files."""
        for target in job.targets.values():
            for endpoint in target.endpoints:
                if endpoint not in self._eras and not why_not_isolated(job.scenario, endpoint):
                    with own_lab(job.scenario, job.lab) as lab:
                        lab.start([endpoint], job.identities(target))
                        self.eras_of(lab, endpoint, job.identities(target))

    def eras_of(self, lab: Lab, endpoint: Endpoint, identities: list[str | None]) -> Discovery:
        """Asks a started endpoint which eras it speaks, once."""
        if endpoint not in self._eras:
            self._eras[endpoint] = lab.discover(endpoint, identities, min(2, self.settings.jobs))
        return self._eras[endpoint]

    def unknown_eras(self) -> list[Finding]:
        """A warning for each era that was left out because discovery could not tell."""
        return [
            Finding(ERA_UNKNOWN, "warn", printable(f"{endpoint.name}: {warning}"))
            for endpoint, found in self._eras.items()
            for warning in found.warnings
        ]

    def play(self, cases: Sequence[MatrixCase], fail_fast: bool = False) -> list[CaseResult]:
        """Plays the cases side by side, and then, one at a time, those that must run alone."""
        results: dict[MatrixCase, CaseResult] = {}
        settings, has_failed = self.settings, Event()
        interruption = (
            Interruption(settings.announce) if any(case.job.scenario.model.teardown for case in cases) else None
        )

        def play_once(case: MatrixCase) -> CaseResult:
            with isolated(case) as own:
                result = play_case(own, settings.make_connections, settings.waivers, self.goldens, interruption)
            result.case = case
            return result

        def play(case: MatrixCase) -> None:
            if not (has_failed.is_set() or (interruption and interruption.stopping.is_set())):
                with case.job.lab.in_use(exclusive=_runs_alone(case)):
                    results[case] = play_once(case)
                    if settings.rerun:
                        blame_replicas(results[case], lambda: play_once(case))
                if (
                    fail_fast
                    and results[case].record.verdict in ("failed", "error")
                    and not _did_not_start(results[case])
                ):
                    has_failed.set()
                transcripts, results[case].transcripts = results[case].transcripts, []  # or all would stay in memory
                if settings.coverage:
                    settings.coverage.note(results[case], transcripts)
                settings.on_progress(len(results), len(cases))

        def play_all() -> None:
            side_by_side(play, [case for case in cases if not _runs_alone(case)], settings.jobs)
            for lab in {case.job.lab for case in cases}:
                while lab.spares:
                    lab.spares.popitem()[1].close()
            crowded = {case for case, result in results.items() if len(results) > 1 and _did_not_start(result)}
            side_by_side(play, [case for case in cases if case not in results or case in crowded], jobs=1)

        if interruption:
            interruption.run(play_all)
        else:
            play_all()
        return [results[case] for case in cases if case in results]

    def compare(self, scenarios: Sequence[Sequence[CaseResult]]) -> list[tuple[Comparison, list[Finding]]]:
        """Each item holds the results of one scenario. A case that fails only when it is rerun is marked as failed."""
        finished = perf_counter()
        played = [[result for result in results if result.steps] for results in scenarios]
        places = [differing_places(results) for results in played]
        to_rerun = [
            result.case for results, found in zip(played, places, strict=True) if found.differing for result in results
        ]
        second: dict[MatrixCase, CaseResult] = {}
        if to_rerun and self.settings.rerun:
            sleep(max(0.0, finished + _SECONDS_BEFORE_RERUN - perf_counter()))
            second = dict(zip(to_rerun, self.play(to_rerun), strict=True))
        return [
            _comparison(all_results[0].case.job, results, found, second)
            for all_results, results, found in zip(scenarios, played, places, strict=True)
        ]


def _count_what_was_seen(record: RunRecord, results: Sequence[CaseResult]) -> None:
    listed = {(result.case.label, name) for result in results for name in result.tools}
    called = {(result.case.label, name) for result in results for name, was in result.tools.items() if was}
    record.uncalled = sorted({printable(name) for _, name in listed} - {printable(name) for _, name in called})
    steps = {(result.record.scenario, step.number) for result in results for step in result.record.steps}
    total = sum(len(job.scenario.steps) for job in {result.case.job for result in results})
    record.seen.append(count(total, "step") if len(steps) >= total else f"{len(steps):,} of {count(total, 'step')}")
    record.seen += [f"{len(called):,} of {count(len(listed), 'tool')}"] if listed else []


def _targets_not_played(results: Sequence[CaseResult]) -> list[Gap]:
    """Of several targets that were to be compared, those on which no case could be played."""
    labels = {label for result in results for label in result.case.job.targets if len(result.case.job.targets) > 1}
    played = {result.case.label for result in results if result.record.verdict != "unsupported"}
    remedy = "Choose a --transport and a --protocol that every target has."
    missed = sorted(labels - played) if played else []
    return [Gap(f"no case could be played on {label}, so it was compared with nothing", remedy) for label in missed]


def _runs_alone(case: MatrixCase) -> bool:
    """Behind a balancer, the requests of other cases would decide by chance which replica gets each of this one's."""
    if case.job.scenario.model.isolated:
        return bool(case.job.lab.why_not_side_by_side(case.endpoint))
    return not case.unsupported and (case.job.scenario.runs_alone or case.endpoint.replicas > 1)


def _did_not_start(result: CaseResult) -> bool:
    """Whether a stdio server that started before did not now. One that holds a lock or a port must run alone."""
    case = result.case
    return case.endpoint.transport == STDIO and result.record.verdict == "error" and not (case.error or result.steps)


def _comparison(
    job: Job, results: Sequence[CaseResult], places: Places, second: dict[MatrixCase, CaseResult]
) -> tuple[Comparison, list[Finding]]:
    name = printable(job.scenario.name)
    comparison = Comparison(name, [result.case.id for result in results], "not compared")
    changing: dict[Key, set[Where]] = defaultdict(set)
    retyped: set[Place] = set()
    for first in results:
        if again := second.get(first.case):
            comparison.rerun = True
            _count_second_run(first, again)
            between = differing_places([first, again])
            retyped |= {place for place, changes_type in between.differing.items() if changes_type}
            for key, where in (*between.differing, *between.by_form):
                changing[key].add(where)

    def is_volatile(key: Key, where: Where) -> bool:
        if places.differing[key, where]:  # a value that only changes does not excuse a missing one, or another type
            return (key, where) in retyped or is_within(where[:-1], changing[key])
        return is_within(where, changing[key])

    real = [place for place in places.differing if not is_volatile(*place)]
    volatile = [place for place in places.differing if is_volatile(*place)]
    volatile += [place for place in places.by_form if place not in places.differing]
    comparison.volatile = describe(volatile[:_SHOWN_DIFFERENCES], results)
    comparison.differences = describe(real[:_SHOWN_DIFFERENCES], results)
    findings = [_finding(results[0].case, difference) for difference in comparison.differences]
    if real:
        comparison.verdict = "different"
    elif results[1:] and all(result.record.verdict == "passed" for result in results):
        comparison.verdict = "same"  # a case that failed has steps which could not be compared
    if real[_SHOWN_DIFFERENCES:]:
        findings[-1].details.append(f"{count(len(real) - _SHOWN_DIFFERENCES, 'more path')} of this scenario differ too")
    if findings:
        findings[-1].rerun = job.rerun([result.case for result in results])
    return comparison, findings


def _count_second_run(first: CaseResult, again: CaseResult) -> None:
    if first.record.verdict == "passed" and again.record.verdict in ("failed", "error", "incomplete"):
        first.record, first.findings, first.gaps = again.record, again.findings, again.gaps
        for finding in again.findings:
            finding.details.append("the case passed at first; this is from its second run")


def _finding(case: MatrixCase, difference: Difference) -> Finding:
    step, name = case.job.scenario.steps[difference.step - 1], printable(case.job.scenario.name)
    values = {case.removeprefix(name): value for case, value in difference.values.items()}
    width = max(map(len, values))
    return Finding(
        "difference",
        "fail",
        f"{difference.path} differs between cases: {'; '.join(f'{case} {value}' for case, value in values.items())}",
        step=difference.step,
        scenario=name,
        title=difference.title,
        location=step.source.location(step.line),
        details=[
            f"{difference.path} differs",
            *(f"  {case:<{width}}  {value}" for case, value in values.items()),
            *reached_by(case, step),
        ],
    )


def _one_error_per_cause(results: Sequence[CaseResult]) -> list[Finding]:
    """A server that will not start is one finding, however many cases it keeps from running."""
    causes: set[tuple[str, str]] = set()
    findings = []
    for result in results:
        for finding in result.findings:
            cause = (result.case.label, finding.message)
            if finding.rule != NOT_REACHED or cause not in causes:
                findings.append(finding)
                causes.add(cause)
    return findings
