"""Puts the load on each case in turn, and fills in the run record."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from time import perf_counter

from wirelab._util import limits
from wirelab._util.errors import FAILED, Unreachable
from wirelab._util.text import count, printable
from wirelab.lab.replica_causes import REPLICAS, lost_session
from wirelab.load import capacity, disruption, failures, memory, regression, survival
from wirelab.load.applicability import applicable, comparable_groups
from wirelab.load.case_load import CaseLoad
from wirelab.load.locust_processes import GeneratorLost
from wirelab.load.settings import LoadSettings, LoadShape
from wirelab.load.shared_steps import shared_setup
from wirelab.load.verdict import judge
from wirelab.program.runner.cases import verdict_on
from wirelab.program.runner.engine import Runner, RunSettings
from wirelab.program.runner.matrix import Job, MatrixCase
from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, Gap, Ignored, RunRecord

INTERRUPTED = "interrupted"


class LoadRun:
    def __init__(self, settings: LoadSettings) -> None:
        self.settings = settings
        self.record = RunRecord("load")
        self.interrupted = False
        self._results: dict[MatrixCase, LoadCase] = {}

    def run(self, jobs: Sequence[Job]) -> RunRecord:
        """Loads every case. After Ctrl-C the record has what was measured until then, and fails."""
        began, runner = perf_counter(), Runner(RunSettings(self.settings.protocols))
        self.record.notes += _notes(self.settings)
        cases = applicable(runner.plan(jobs), self.settings)
        for group in comparable_groups(cases, self.settings):
            if not self.interrupted:
                self._load(group)
        self.record.cases = [self._results[case] for case in cases if case in self._results]
        if self.interrupted and not any(finding.rule == INTERRUPTED for finding in self.record.findings):
            self.record.findings.append(Finding(INTERRUPTED, "fail", "the test was interrupted"))
        self.record.findings += runner.unknown_eras()
        results = self._results.values()
        self.record.seen.append(count(sum(result.calls for result in results), "call"))
        self.record.ignored = [Ignored(rule, "ignore", []) for rule in sorted(self.settings.ignored)]
        self.record.seconds = round(perf_counter() - began, 3)
        return self.record

    def _load(self, group: Sequence[MatrixCase]) -> None:
        """Loads one case, or several that are to be compared."""
        began, loads, found = perf_counter(), list[CaseLoad](), dict[MatrixCase, list[Finding | Gap]]()
        try:
            with ExitStack() as stack:
                stack.enter_context(group[0].job.lab.in_use(exclusive=bool(self.settings.disrupt)))
                for case in group:
                    self._results[case] = result = _new_result(case)
                    if case.unsupported:
                        result.verdict, result.reason = "unsupported", printable(case.unsupported)
                        continue
                    try:
                        if case.error:
                            raise case.error
                        variables = {**self.settings.variables, **stack.enter_context(shared_setup(case))}
                        settings = replace(self.settings, variables=variables)
                        loads.append(stack.enter_context(closing(CaseLoad(case, self._shape(case), settings))))
                    except Unreachable as error:
                        self._unreachable(case, error)
                if connected := [load for load in loads if load.connect()]:
                    found = self._play(connected, group[0])
        except KeyboardInterrupt:
            self.interrupted = True
        except GeneratorLost:
            pass  # it is among the failures of its case
        for load in loads:
            self._judge(load, found.get(load.case))
            self._results[load.case].seconds = round(perf_counter() - began, 3)

    def _play(self, loads: Sequence[CaseLoad], first: MatrixCase) -> dict[MatrixCase, list[Finding | Gap]]:
        """Plays the rounds that the flags ask for, and returns what they found for each case that got through them."""
        settings, load = self.settings, loads[0]
        if settings.compares_targets:
            return regression.compare_targets(loads, first, self._results, settings) if loads[1:] else {}
        if settings.find_capacity:
            return {load.case: capacity.search(load, self._results[load.case], settings.thresholds)}
        if settings.disrupt:
            return {load.case: disruption.play(load, self._results[load.case], settings.disrupt, settings.thresholds)}
        if (most := settings.thresholds.max_memory_growth) is not None:
            memory.play(load, most)
        else:
            load.play(load.shape)
        return {load.case: []}

    def _unreachable(self, case: MatrixCase, error: Unreachable) -> None:
        result, reason = self._results[case], printable(str(error))
        told = any(other.reason == reason and other.target == result.target for other in self._results.values())
        (result.verdict, rule), result.reason = verdict_on(error), reason
        result.log = printable(error.log or case.job.lab.log(case.endpoint))
        if not told:
            self.record.findings.append(Finding(rule, "fail", str(error), case.id, scenario=result.scenario))

    def _shape(self, case: MatrixCase) -> LoadShape:
        shape = self.settings.shape
        if case.endpoint.transport != STDIO:
            shape = replace(shape, users=self.settings.http_users or shape.users)
        elif shape.users > limits.LOAD_STDIO_USERS:
            note = (
                f"stdio is capped at {limits.LOAD_STDIO_USERS} users, not {shape.users:,}: "
                "each is a process or a container of its own."
            )
            if note not in self.record.notes:
                self.record.notes.append(note)
                self.settings.announce(note)
            shape = replace(shape, users=limits.LOAD_STDIO_USERS)
        return replace(shape, workers=min(shape.workers, shape.users))

    def _judge(self, load: CaseLoad, of_rounds: list[Finding | Gap] | None) -> None:
        """`of_rounds` is None if the case did not get through its rounds."""
        case, measured, settings = load.case, load.total, self.settings
        result = self._results[case]
        measured.fill_in(result, case.job.scenario)
        found = list(measured.tally.problems.values())
        lost = lost_session(case.endpoint, case.revision, {problem.status for problem in found})
        if found and not result.connections and not self.interrupted and not lost:
            first = found[0]
            if first.rule == failures.REVISION and not case.confirmed:
                result.verdict, result.reason, result.failures, result.causes = "unsupported", first.example, 0, []
                return
            if first.rule in (failures.CONNECT, failures.REVISION):
                error = Unreachable(first.example, first.log)
                if first.rule == failures.REVISION:  # it had agreed on this revision a moment ago
                    error.exit_status = FAILED
                self._unreachable(case, error)
                return
        judged = judge(result, measured, case.job.scenario, settings.thresholds)
        if lost:
            judged.append(Finding(REPLICAS, "warn", f"the likely cause, with several replicas: {lost}"))
        if self.interrupted:
            message = f"the test was interrupted after {measured.seconds:.1f} s of this case"
            judged.append(Finding(INTERRUPTED, "fail", message))
        elif of_rounds is not None:
            judged += [*of_rounds, *regression.compare_with_baseline(result, settings)]
            if settings.thresholds.max_memory_growth is not None:
                judged += memory.judge_server(load, result, settings.thresholds.max_memory_growth)
        elif settings.compares_targets:
            judged = [finding for finding in judged if isinstance(finding, Finding)]
            judged.append(Gap("the targets could not be compared, as one was not loaded", "Mend that target."))
        findings = [finding for finding in judged if isinstance(finding, Finding)]
        if of_rounds is not None and not any(finding.level == "fail" for finding in findings):
            findings += self._survival(case, found)
        for finding in findings:
            finding.case, finding.scenario = case.id, result.scenario
        self.record.findings += findings
        if any(finding.level == "fail" for finding in findings):
            result.verdict = "failed"
        else:
            self.record.gaps += [replace(gap, case=case.id) for gap in judged if isinstance(gap, Gap)]
        if result.verdict == "failed" and result.failures:
            result.log = next((problem.log for problem in found if problem.log), "") or printable(
                case.job.lab.log(case.endpoint)
            )

    def _survival(self, case: MatrixCase, found: list[failures.FailureGroup]) -> list[Finding]:
        try:
            return survival.judge(case, self._results[case], found, self.settings.announce)
        except KeyboardInterrupt:
            self.interrupted = True
            return [Finding(INTERRUPTED, "fail", "the test was interrupted before the server was seen to survive it")]


def _new_result(case: MatrixCase) -> LoadCase:
    scenario = case.job.scenario
    result = LoadCase(case.id, printable(scenario.name), printable(case.label), case.endpoint.transport, case.revision)
    result.title, result.rerun = printable(scenario.model.scenario), case.job.rerun([case], "load")
    return result


def _notes(settings: LoadSettings) -> list[str]:
    shape, users = settings.shape, count(settings.shape.users, "user")
    pace = f"{shape.rate:g} iterations a second" if shape.rate else "each as fast as it is answered"
    what = f"{users} for {shape.duration:g} s a case, {pace}"
    if settings.find_capacity:
        users = f"{settings.http_users} users ({shape.users} on stdio)" if settings.http_users else users
        what = f"{users}, in trials of {shape.duration:g} s. The figures of a case are those at its capacity"
    what += f", on {count(shape.workers, 'worker')}" if shape.workers else ""
    what += f", with a new connection every {count(shape.reconnect, 'iteration')}" if shape.reconnect else ""
    notes = [f"{what}."]
    if settings.compares_targets:
        notes.append(
            "The targets took turns in short rounds, for up to three times as long where the ratio was unclear."
        )
    if baseline := settings.baseline:
        notes.append(
            f"Compared with {printable(baseline.name)}, started {printable(baseline.started)}. That is weaker than two "
            "--target builds in one run: any change in the machine since then counts as the server's doing."
        )
    return notes
