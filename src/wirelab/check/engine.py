"""`wirelab check`: examines each endpoint of a target, and fills in the run record."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

from wirelab._util.errors import InputError, Unreachable, suggestion
from wirelab._util.text import count, one_line, printable
from wirelab.check import causes
from wirelab.check.eras import EraSurvey
from wirelab.check.examination import Examination
from wirelab.check.probes.server import CheckSettings, Json, ServerAccess
from wirelab.check.probes.trial import Trial
from wirelab.lab.discovery import ERA_UNKNOWN
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.identities import Identity, IdentityCredentials
from wirelab.lab.lab import Lab
from wirelab.lab.opening import OpenTarget
from wirelab.lab.replica_causes import likely_cause, only_with_several
from wirelab.lab.targets import Endpoint, Target
from wirelab.program.runner.replicas import statuses_in
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS, STDIO, carries
from wirelab.protocol.transports.base import Address
from wirelab.protocol.transports.http import is_loopback
from wirelab.reports.record import (
    CaseRecord,
    Finding,
    Gap,
    RunRecord,
    StepRecord,
    StepVerdict,
    Verdict,
    case_id,
    record_frames,
)
from wirelab.reports.waivers import Waivers

NO_TOOL_WORKED = "no call of any tool succeeded"
NO_RESULT_SEEN = "succeeded, so no result was seen"
_NAME = "check"


@dataclass(frozen=True)
class CheckPlan:
    settings: CheckSettings
    probes: str | None = None  # safe or all; else by where the server is
    revisions: Sequence[str] = ()
    identity: str | None = None
    waivers: Waivers = field(default_factory=Waivers)
    rerun: Callable[[str, str], str] = lambda transport, revision: ""


def check(lab: Lab, target: Target, plan: CheckPlan) -> RunRecord:
    """The lab has started the target's endpoints."""
    checking = _Checking(lab, target, plan)
    with lab.in_use(exclusive=True):  # a probe may crash the server
        for endpoint in target.endpoints:
            checking.examine(endpoint)
        record = checking.finish()
        for endpoint in target.endpoints:
            _blame_replicas(record, _Checking(lab, target, plan), endpoint)
    return record


def _blame_replicas(record: RunRecord, again: "_Checking", endpoint: Endpoint) -> None:
    """Checks a failed endpoint again on one replica, and marks the failures that it does not show there."""
    cases = {case.id: case for case in record.cases if case.transport == endpoint.transport}
    failures = [finding for finding in record.findings if finding.level == "fail" and finding.case in cases]

    def examine() -> set[str]:
        again.examine(endpoint)
        return {finding.rule for finding in (*again.record.findings, *causes.findings(again.observations))}

    on_one = again.lab.again_on_one_replica(endpoint, examine) if failures else None
    for finding in failures:
        if on_one is not None and finding.rule not in on_one:
            case, sent = cases[finding.case or ""], "".join(frame.text for frame in finding.frames)
            statuses = statuses_in(frame for frame in case.frames if finding.step in (None, frame.step))
            cause = likely_cause(endpoint, case.revision, statuses, sent, waited=False)
            finding.details += only_with_several(cause)


class _Checking:
    def __init__(self, lab: Lab, target: Target, plan: CheckPlan) -> None:
        self.lab, self.target, self.plan = lab, target, plan
        self.record, self.began = RunRecord(_NAME), perf_counter()
        self.observations: list[causes.Sighting] = []
        self.examined: list[Examination] = []

    def examine(self, endpoint: Endpoint) -> None:
        plan = self.plan
        revisions = [each for each in plan.revisions if carries(endpoint.transport, each)]
        if plan.revisions and not revisions:
            self._case(endpoint, NEWEST_STATELESS, "unsupported").reason = f"SSE does not carry {NEWEST_STATELESS}"
            return
        try:
            access = self._access_to(endpoint)
            ours = endpoint.transport == STDIO or endpoint in self.lab.servers or is_loopback(access.address.url)
            survey = EraSurvey(
                access, replace(plan.settings, risky=plan.probes == "all" or (ours and not plan.probes)), revisions
            )
            survey.run()
        except Unreachable as error:
            self._error(endpoint, revisions[0] if revisions else NEWEST_HANDSHAKE, error)
            return
        for examination in survey.examined:
            self._judge(endpoint, examination)
        if all(case.verdict == "passed" for case in self.record.cases):  # else a finding is likely to be the cause
            self.record.findings += [Finding(ERA_UNKNOWN, "warn", printable(text)) for text in survey.warnings]
        for examination in survey.refused if revisions else ():
            self._case(endpoint, examination.server.revision, "unsupported").reason = printable(
                str(examination.failure)
            )
        if (failed := survey.unreachable) and failed.failure:
            case = self._error(endpoint, failed.server.revision, failed.failure)
            case.frames = record_frames([failed.failure.transcript], failed.began)

    def _access_to(self, endpoint: Endpoint) -> ServerAccess:
        lab, name = self.lab, self.plan.identity or self.target.identity
        connector = lab.connector(endpoint, name)
        access = ServerAccess(connector, lambda: lab.log(endpoint))

        def restart() -> Address:
            lab.act(endpoint, "restart")
            return lab.address(endpoint)

        def mint(changes: Json) -> str:
            settings = lab.identities[name or ""].settings
            changed = {**settings, **changes, "claims": {**settings["claims"], **changes.get("claims", {})}}
            login = IdentityCredentials(
                Identity(name or "", changed), access.address, connector.issuer_url, connector.timeout
            )
            return str(login()["authorization"]).removeprefix("Bearer ")

        opened = OpenTarget(lab, self.target.only([endpoint.transport]), ConnectionFlags())
        access.files, access.is_contained = opened.files, lambda: opened.containment().is_complete
        access.restart = restart if endpoint in lab.servers else None
        access.mint = mint if name in lab.identities and "claims" in lab.identities[name or ""].settings else None
        return access

    def _case(self, endpoint: Endpoint, revision: str, verdict: Verdict) -> CaseRecord:
        transport, label = endpoint.transport, printable(self.target.label)
        case = CaseRecord(case_id(_NAME, transport, revision), _NAME, label, transport, revision, verdict)
        case.rerun = printable(self.plan.rerun(transport, revision))
        self.record.cases.append(case)
        return case

    def _error(self, endpoint: Endpoint, revision: str, error: Unreachable) -> CaseRecord:
        case = self._case(endpoint, revision, "error")
        case.reason, case.log = printable(str(error)), printable(self.lab.log_of(error, endpoint))
        self.record.findings.append(Finding("unreachable", "fail", str(error), case.id, scenario=_NAME))
        return case

    def _judge(self, endpoint: Endpoint, examination: Examination) -> None:
        self.examined.append(examination)
        case, trials = self._case(endpoint, examination.server.revision, "passed"), examination.trials
        waives = self.plan.waivers.waives
        seen = causes.violations(examination)
        if files := examination.server.access.files:
            refused = {trial: line for trial in trials if trial.broke_it and (line := files.explains(log=trial.log))}
            seen = [(trial, each) for trial, each in seen if trial not in refused]
            for trial, line in refused.items():
                cause = f"{trial.title} ended the server, as disposable files refused a write: {one_line(line, 300)}"
                self.record.gaps.append(Gap(cause, files.remedy, case.id))
        seen = [(trial, each) for trial, each in seen if not waives(each, case.id, trial.number)]
        self.observations += [causes.Sighting(each, trial, case.id, examination.began) for trial, each in seen]
        failed = {trial for trial, violation in seen if violation.rule.level == "fail"}
        broken: dict[Trial, set[str]] = defaultdict(set)
        for trial, violation in seen:
            broken[trial].add(violation.rule.id)
        self.record.gaps += [replace(gap, case=case.id) for gap in examination.server.gaps]
        case.verdict, case.seconds = "failed" if failed else "passed", round(examination.seconds, 3)
        for trial in trials:
            verdict: StepVerdict = "failed" if trial in failed else "passed"
            rules = sorted(broken[trial])
            case.steps.append(StepRecord(trial.number, trial.title, verdict, round(trial.seconds * 1000, 2), rules))
        case.frames = record_frames([each.transcript for trial in trials for each in trial.sessions], examination.began)

    def finish(self) -> RunRecord:
        record = self.record
        record.findings += causes.findings(self.observations)
        reruns: dict[str | None, str] = {case.id: case.rerun for case in record.cases}
        for finding in record.findings:
            finding.scenario, finding.rerun = _NAME, reruns.get(finding.case, "")
        notes = [*self._tool_notes(), *(note for each in self.examined for note in each.server.notes)]
        if skipped := {probe.title for each in self.examined for probe in each.skipped}:
            notes.append(
                f"Skipped {count(len(skipped), 'probe')} that could crash or strain a server: --probes all runs them."
            )
        record.notes = [printable(note) for note in dict.fromkeys(notes)]
        record.seconds = round(perf_counter() - self.began, 3)
        return record

    def _tool_notes(self) -> list[str]:
        settings, servers = self.plan.settings, [each.server for each in self.examined]
        listed = {str(tool.get("name")): tool for server in servers for tool in server.lists.get("tools", [])}
        named = {*settings.samples, *(settings.tools if isinstance(settings.tools, frozenset) else ())}
        named -= {sample.name for server in servers for sample in server.asking}  # listed only for a capable client
        for name in sorted(named - listed.keys()):
            # With a failure, the list may be incomplete, and the findings matter more.
            if servers and all(case.verdict == "passed" for case in self.record.cases):
                raise InputError(f"the server has no tool '{one_line(name)}'.{printable(suggestion(name, listed))}")
        allowed = {tool["name"] for server in servers for tool in server.allowed_tools}
        notes = []
        if left := len(listed.keys() - allowed):
            how = "--tools read-only, --tools all or --tools NAME,..." if settings.tools == "none" else "--tools all"
            notes.append(f"Skipped {left} of {count(len(listed), 'tool')}: {how} allows calling them.")
        worked = {sample.name for server in servers for sample in server.working}
        worked |= {sample.name for server in servers for sample in (*server.task_samples, *server.asking)}
        self.record.uncalled, self.record.listed_tools = sorted(listed.keys() - worked), len(listed)
        if listed:
            reached = f"{len(listed.keys() & worked)} of {count(len(listed), 'tool')}"
            self.record.seen = [reached if allowed else "no tool called"]
        elif servers and settings.tools != "none":
            self.record.seen = ["no tool listed"]
        if listed and settings.tools == "read-only" and not allowed:
            cause = "no tool has readOnlyHint: true, so --tools read-only called none"
            self.record.gaps.append(Gap(cause, "Name the tools that may be called, or mark those that only read."))
        elif allowed and not worked and (tried := [sample for server in servers for sample in server.samples]):
            cause = f"{NO_TOOL_WORKED}; '{one_line(tried[0].name, 80)}' got {tried[0].reply.describe()}"
            remedy = "Give the server what it needs, or a tool its arguments with --sample 'NAME={...}'."
            if (files := self.lab.files) and any(files.explains(sample.reply.describe()) for sample in tried):
                remedy = files.remedy
            self.record.gaps.append(Gap(cause, remedy))
        elif failing := sorted({sample.name for server in servers for sample in server.samples} - worked):
            notes.append(
                f"No call of {one_line(', '.join(failing), 300)} {NO_RESULT_SEEN}: "
                "--sample 'NAME={...}' gives a tool arguments that work."
            )
        return notes
