"""Puts the load on each case in turn, and fills in the run record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import psutil

from wirelab._util import limits, secrets
from wirelab._util.errors import Unreachable
from wirelab._util.text import count, printable
from wirelab.lab.servers import free_ports
from wirelab.load import problems
from wirelab.load.locust_processes import GeneratorLost, LocustProcesses
from wirelab.load.measurement import Measurement
from wirelab.load.messages import GO, STOP, Assignment, LoadShape, Report, Stage
from wirelab.load.usage import local_listeners
from wirelab.load.verdict import Thresholds, judge
from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, RunRecord
from wirelab.scenario.runner.cases import UNREACHABLE
from wirelab.scenario.runner.engine import Runner, RunSettings
from wirelab.scenario.runner.matrix import Case, Job

INTERRUPTED = "interrupted"
_SECONDS_AFTER_CTRL_C = 1.0  # seconds for the calls in flight
_CLOSING_SECONDS = 60.0

Progress = Callable[[str, Stage, Measurement], None]


@dataclass(frozen=True)
class LoadSettings:
    shape: LoadShape = field(default_factory=LoadShape)
    thresholds: Thresholds = field(default_factory=Thresholds)
    protocols: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    trace: bool = False
    announce: Callable[[str], None] = lambda _: None
    on_progress: Progress = lambda case_id, stage, measured: None


class LoadRun:
    def __init__(self, settings: LoadSettings) -> None:
        self.settings = settings
        self.record = RunRecord("load")
        self.interrupted = False

    def run(self, jobs: Sequence[Job]) -> RunRecord:
        """Loads every case. After Ctrl-C the record has what was measured until then, and fails."""
        began, shape = perf_counter(), self.settings.shape
        pace = f"{shape.rate:g} iterations a second" if shape.rate else "each as fast as it is answered"
        workers = f", on {count(shape.workers, 'worker')}" if shape.workers else ""
        self.record.notes.append(f"{count(shape.users, 'user')} for {shape.duration:g} s a case, {pace}{workers}.")
        cases = Runner(RunSettings(self.settings.protocols)).plan(jobs)
        for case in cases:
            if not self.interrupted:
                self._load(case)
        self.record.seconds = round(perf_counter() - began, 3)
        return self.record

    def _load(self, case: Case) -> None:
        scenario, began = case.job.scenario, perf_counter()
        name, label = printable(scenario.name), printable(case.label)
        result = LoadCase(case.id, name, label, case.endpoint.transport, case.revision)
        result.rerun = case.job.rerun([case], "load")
        self.record.cases.append(result)
        try:
            if why_not := case.unsupported or scenario.why_not_under_load:
                result.verdict, result.reason = "unsupported", printable(why_not)
            elif case.error:
                raise case.error
            else:
                self._judge(case, result, self._measure(case))
        except Unreachable as error:
            told = any(other.reason == printable(str(error)) and other.target == label for other in self.record.cases)
            result.verdict, result.reason = "error", printable(str(error))
            result.log = printable(error.log or case.job.lab.log(case.endpoint))
            if not told:
                self.record.findings.append(Finding(UNREACHABLE, "fail", str(error), case.id, scenario=name))
        result.seconds = round(perf_counter() - began, 3)

    def _shape(self, case: Case) -> LoadShape:
        shape = self.settings.shape
        if case.endpoint.transport == STDIO and shape.users > limits.LOAD_STDIO_USERS:
            note = (
                f"stdio is capped at {limits.LOAD_STDIO_USERS} users, not {shape.users:,}: "
                "each is a process or a container of its own."
            )
            if note not in self.record.notes:
                self.record.notes.append(note)
                self.settings.announce(note)
            shape = replace(shape, users=limits.LOAD_STDIO_USERS)
        return replace(shape, workers=min(shape.workers, shape.users))

    def _measure(self, case: Case) -> Measurement:
        measured = Measurement(self._shape(case))
        scenario, lab = case.job.scenario, case.job.lab
        connector = replace(lab.connector(case.endpoint, case.identity), on_session=None)
        if server := lab.servers.get(case.endpoint):
            pids = [server.pid] if server.pid and not server.container else []
            measured.usage.watch("server", pids, [server.container] if server.container else [])
        elif case.endpoint.transport != STDIO:
            measured.usage.watch("server", local_listeners(connector.address.url), [])
        assignment = Assignment(
            *(measured.shape, scenario.name, scenario.source, scenario.model, self.settings.variables),
            *(connector, case.revision, secrets.remembered(), self.settings.trace, free_ports(1)[0]),
        )

        def follow(reports: Iterable[Report]) -> None:
            for report in reports:
                measured.take(report)
                self.settings.on_progress(case.id, report.stage, measured)

        with LocustProcesses(assignment) as locusts:
            try:
                self.settings.on_progress(case.id, Stage.CONNECTING, measured)
                locusts.start()
                self._catching_aborts(measured, lambda: _drive(locusts, measured, follow))
                locusts.order(STOP)
                if measured.seconds:
                    self._catching_aborts(
                        measured, lambda: follow(locusts.reports_until(Stage.FINISHED, _SECONDS_AFTER_CTRL_C))
                    )
            finally:
                measured.usage.stop()
            locusts.close_sessions()
            self._catching_aborts(measured, lambda: follow(locusts.reports_until(Stage.CLOSED, _CLOSING_SECONDS)))
        return measured

    def _catching_aborts(self, measured: Measurement, work: Callable[[], None]) -> None:
        try:
            work()
        except KeyboardInterrupt:
            self.interrupted = True
        except GeneratorLost as error:
            measured.tally.note(
                problems.Problem(problems.GENERATOR, str(error), f"{error}, so the figures are incomplete")
            )

    def _judge(self, case: Case, result: LoadCase, measured: Measurement) -> None:
        measured.fill_in(result, case.job.scenario)
        found = list(measured.tally.problems.values())
        if found and not result.connections and not self.interrupted:
            first = found[0]
            if first.rule == problems.REVISION and not case.confirmed:
                result.verdict, result.reason, result.failures, result.causes = "unsupported", first.example, 0, []
                return
            if first.rule in (problems.CONNECT, problems.REVISION):
                raise Unreachable(first.example, first.log)
        findings = judge(result, measured, case.job.scenario, self.settings.thresholds)
        if self.interrupted:
            message = f"the test was interrupted after {measured.seconds:.1f} s of this case"
            findings = [one for one in findings if one.rule not in ("no-calls", "no-samples", "step-not-reached")]
            findings.append(Finding(INTERRUPTED, "fail", message, case.id, scenario=result.scenario))
        self.record.findings += findings
        if any(finding.level == "fail" for finding in findings):
            result.verdict = "failed"
        if result.verdict == "failed" and result.failures:
            result.log = next((one.log for one in found if one.log), "") or printable(case.job.lab.log(case.endpoint))


def _drive(locusts: LocustProcesses, measured: Measurement, follow: Callable[[Iterable[Report]], None]) -> None:
    follow(locusts.reports_until(Stage.READY))
    if measured.tally.other_failures >= measured.shape.users and not measured.tally.connecting.samples:
        return  # not one user could connect
    measured.usage.start()
    psutil.cpu_percent()  # its next reading covers the time from here
    locusts.order(GO)
    follow(locusts.reports_until(Stage.FINISHED))
    measured.machine_cpu_percent = psutil.cpu_percent()
