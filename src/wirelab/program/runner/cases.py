"""Plays one case, and turns what happened into its record and findings."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import Any
from urllib.parse import urlencode

from wirelab._util.errors import FAILED, Unreachable
from wirelab._util.templates import Template, TemplateError
from wirelab._util.text import count, one_line, printable, show_json
from wirelab.program.loader import Scenario
from wirelab.program.runner.attempts import Attempt, StepResult, attempt_title
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.executor import Executor
from wirelab.program.runner.goldens import Goldens
from wirelab.program.runner.interruption import Interruption
from wirelab.program.runner.isolation import FileWatch
from wirelab.program.runner.matrix import Case
from wirelab.program.runner.typos import family, tool_of, typos_in
from wirelab.program.senders import Context
from wirelab.program.steps import Step
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules import Violation, judge
from wirelab.protocol.session import ConnectFailed, Outcome, Reply, RevisionRefused
from wirelab.protocol.session.reply import DENIALS, WANTS_CREDENTIALS
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.frames import Transcript
from wirelab.reports.record import CaseRecord, Finding, Gap, StepRecord, StepVerdict, Verdict, record_frames
from wirelab.reports.violations import finding_of
from wirelab.reports.waivers import Waivers

UNREACHABLE, BAD_OPENING = "unreachable", "bad-opening"
_SHOWN_ATTEMPTS = 10  # of one step's failed rows and copies
_SHOWN_EFFECTS = 50  # of one step
_KEPT_STEPS = 200  # in a finding: those just before it
# By whether a step is known to fail, and whether it did.
_VERDICTS: dict[tuple[bool, bool], StepVerdict] = {
    (False, False): "passed",
    (False, True): "failed",
    (True, False): "failed",
    (True, True): "known",
}

MakeConnections = Callable[[Case], Connections]


class Unsupported(Exception):
    """The chosen client cannot play this case. The text says why."""


@dataclass(eq=False)
class CaseResult:
    case: Case
    record: CaseRecord
    findings: list[Finding] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    transcripts: list[Transcript] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    tools: dict[str, bool] = field(default_factory=dict)  # those that the server listed, and whether each was called


def wire_connections(case: Case) -> Connections:
    return Connections(case.job.lab.connector(case.endpoint, case.identity), case.job.scenario, case.revision)


def play_case(
    case: Case,
    make_connections: MakeConnections,
    waivers: Waivers | None = None,
    goldens: Goldens | None = None,
    interruption: Interruption | None = None,
) -> CaseResult:
    name, transport = printable(case.job.scenario.name), case.endpoint.transport
    record = CaseRecord(case.id, name, printable(case.label), transport, case.revision, rerun=case.rerun)
    record.title = printable(case.job.scenario.title)
    result = CaseResult(case, record)
    began = perf_counter()
    if case.unsupported:
        record.verdict, record.reason = "unsupported", printable(case.unsupported)
    elif case.error:
        _record_error(result, case.error)
        if isinstance(case.error, ConnectFailed):
            frames = case.error.transcript.frames
            record.frames = record_frames([case.error.transcript], frames[0].at if frames else began)
    else:
        _play(result, make_connections, waivers or Waivers(), goldens, interruption, began)
    record.seconds = round(perf_counter() - began, 3)
    return result


def _play(
    result: CaseResult,
    make_connections: MakeConnections,
    waivers: Waivers,
    goldens: Goldens | None,
    interruption: Interruption | None,
    began: float,
) -> None:
    case, record, lab = result.case, result.record, result.case.job.lab
    error: Unreachable | None = None
    try:
        connections = make_connections(case)
    except Unsupported as unsupported:
        record.verdict, record.reason = "unsupported", str(unsupported)
        return None
    except Unreachable as unreachable:
        return _record_error(result, unreachable)

    def act(action: str, replica: int | None) -> None:
        if case.endpoint.transport == STDIO:
            connections.act_on_stdio(action)
        else:
            lab.act(case.endpoint, action, replica)
            connections.connector.address = lab.address(case.endpoint)

    def restore() -> None:
        lab.undo()
        connections.connector.address = lab.address(case.endpoint)

    scenario, stopping = case.job.scenario, interruption.stopping if interruption else None
    executor = Executor(
        scenario,
        connections,
        Context(connections, act, restore, lab, connections.connector.timeout),
        stopping=stopping,
        goldens=goldens,
        files=FileWatch(lab.files) if scenario.needs_files and lab.files else None,
    )
    try:
        if scenario.uses_stubs:
            lab.relays.begin_case(scenario.name)
        with interruption.guard(executor, case.id) if interruption and scenario.model.teardown else nullcontext():
            result.steps.extend(executor.play())
    except Unreachable as unreachable:
        error = unreachable
    finally:
        connections.enter_step(None)
        if scenario.service_actions:
            lab.undo()
        connections.close()

    result.transcripts = transcripts = [session.transcript for session in connections.history]
    began = min([began, *(one.frames[0].at for one in transcripts if one.frames)])  # a spare was opened before
    record.frames = record_frames(transcripts, began)
    if isinstance(error, RevisionRefused) and not case.confirmed:
        record.verdict, record.reason = "unsupported", printable(str(error))
        return None
    if isinstance(error, RevisionRefused):  # it had agreed on this revision a moment ago
        error.exit_status = FAILED
    error = error or _denied_from_the_start(result, connections)
    exact = [session.transcript for session in connections.history if session.sees_the_wire]
    violations = [(found.step, found) for transcript in exact for found in judge(transcript)]
    tools = _listed_tools(transcripts)
    violations += [(played.step.number, found) for played in result.steps for found in typos_in(played, tools)]
    called = {tool_of(attempt) for played in result.steps for attempt in played.attempts}
    result.tools = {name: name in called for name in tools}
    kept = [(step, found) for step, found in violations if not waivers.waives(found, case.id, step)]
    _judge(result, kept, began, blame_steps=error is None)
    if error:
        _record_error(result, error)
    elif connections.failed_listing and record.verdict == "passed":
        _record_failed_listing(result, connections.failed_listing)
    if executor.upstream and record.verdict == "passed":
        result.findings += [_unused_route(case, scenario.steps[n - 1]) for n in executor.upstream.unused_routes]
    if result.gaps and record.verdict == "passed":
        record.verdict = "incomplete"
    if record.verdict != "passed" and not record.log:
        stderr = "".join(session.log() for session in connections.history[-3:])
        record.log = printable(stderr or lab.log(case.endpoint))
    return None


def _unused_route(case: Case, step: Step) -> Finding:
    message = f"no request matched this route of '{step.value}', so it shows nothing"
    finding = Finding("stub-unused", "warn", message, case.id, step.number, scenario=case.job.scenario.name)
    finding.title, finding.location = printable(step.title), step.source.location(step.line)
    finding.details = [step.source.quote(step.line), *reached_by(case, step)]
    return finding


def _listed_tools(transcripts: list[Transcript]) -> dict[str, dict[str, Any]]:
    received = (frame for transcript in transcripts for frame in transcript.messages("received"))
    return {
        str(tool.get("name")): tool for frame in received for tool in objects(dig(frame.message, "result", "tools"))
    }


def _record_failed_listing(result: CaseResult, reply: Reply) -> None:
    """A server may refuse a caller its list. One that never answers hangs real clients before their first call."""
    record = result.record
    if reply.cause is Cause.LIMIT:
        result.gaps.append(_limit_met(result.case, "tools/list", reply))
        return
    message = f"tools/list failed, so no result was held to its tool's schema: {reply.describe()}"
    finding = Finding("tools-unlisted", "warn", message, result.case.id, scenario=record.scenario)
    if reply.outcome == Outcome.TIMEOUT:
        finding.level, record.verdict = "fail", "failed"
    result.findings.append(finding)


def _limit_met(case: Case, title: str, reply: Reply) -> Gap:
    remedy = "Ask for less in one call, or split the scenario. If the server sends without end, mend that."
    return Gap(f"{title} met one of Wirelab's own limits: {reply.detail}", remedy, case.id)


def _denied_from_the_start(result: CaseResult, connections: Connections) -> Unreachable | None:
    """With no credentials at all, a 401 says that the server was not reached, not that it is faulty."""
    last = _last_before_teardown(result)
    anonymous = not (result.case.identity or (last and last.step.model.as_))
    if last and last.failed and anonymous and not connections.ever_opened and last.step.model.outcome == "ok":
        reply = last.attempts[-1].reply
        if reply.status in DENIALS:
            return Unreachable(f"{reply.describe()}; {WANTS_CREDENTIALS}")
    return None


def _last_before_teardown(result: CaseResult) -> StepResult | None:
    return next((played for played in reversed(result.steps) if played.step.phase != "teardown"), None)


def _record_error(result: CaseResult, error: Unreachable) -> None:
    record, case = result.record, result.case
    (record.verdict, rule), record.reason = verdict_on(error), printable(str(error))
    record.log = printable(error.log or case.job.lab.log(case.endpoint))
    result.findings.append(Finding(rule, "fail", str(error), case.id, scenario=record.scenario))


def verdict_on(error: Unreachable) -> tuple[Verdict, str]:
    """The verdict of a case that got no connection, and the id of its finding."""
    return ("failed", BAD_OPENING) if error.exit_status == FAILED else ("error", UNREACHABLE)


def _judge(result: CaseResult, by_number: list[tuple[int | None, Violation]], began: float, blame_steps: bool) -> None:
    """Records each step with its findings. `by_number` has each violation with the number of its step."""
    case, record = result.case, result.record
    by_step: dict[int | None, dict[object, Violation]] = {}
    for number, violation in by_number:
        # A rule is told once a case, as a server that logs to stdout does so at every step. Each slip is told.
        rule = violation.rule
        key = (rule.id, violation.subject, violation.cause) if rule in family.rules else (rule.id, rule.level)
        by_step.setdefault(number, {}).setdefault(key, violation)

    reported: set[object] = set()

    def broken_rules(violations: dict[object, Violation], step: Step | None) -> Iterator[Finding]:
        for key in [key for key in violations if key not in reported]:
            reported.add(key)
            finding = finding_of(violations[key], case.id, began)
            if violations[key].rule in family.rules:
                finding.spec = ""  # a slip is no matter for the specification
            if step:
                finding.step, finding.steps = step.number, _steps_to(result, step)
                finding.title, finding.location = printable(step.title), step.source.location(step.line)
                finding.details += reached_by(case, step)
            yield finding

    result.findings += broken_rules(by_step.pop(None, {}), None)
    for played in result.steps if blame_steps else ():
        step, violations = played.step, by_step.pop(played.step.number, {})
        failed = played.failed or any(violation.rule.level == "fail" for violation in violations.values())
        verdict = _VERDICTS[played.known, failed]
        if stopped := [attempt.reply for attempt in played.attempts if attempt.reply.cause is Cause.LIMIT]:
            result.gaps.append(_limit_met(case, f"step {step.number}, {step.title},", stopped[0]))
            result.findings += [*broken_rules(violations, step), *_failed_assertions(result, played)]
            verdict = "incomplete"
        elif played.known:
            result.findings.append(_known(result, played, failed))
        else:
            result.findings += [*broken_rules(violations, step), *_failed_assertions(result, played)]
        elapsed = round(
            sum(attempt.reply.seconds for attempt in played.attempts) * 1000 / (step.model.parallel or 1), 2
        )
        effects = (line for attempt in played.attempts for line in _effects(attempt))
        title, shown = printable(step.title), list(islice(effects, _SHOWN_EFFECTS))
        record.steps.append(StepRecord(step.number, title, verdict, elapsed, effects=shown or None))
    for violations in by_step.values():
        result.findings += broken_rules(violations, None)
    for finding in result.findings:
        finding.scenario, finding.rerun = record.scenario, record.rerun
    if any(finding.level == "fail" for finding in result.findings):
        record.verdict = "failed"


def _known(result: CaseResult, played: StepResult, failed: bool) -> Finding:
    step, scenario = played.step, result.case.job.scenario
    assert step.known
    finding = Finding("known-failure", "warn", f"fails as known: {step.known.reason}", result.case.id, step.number)
    if not failed:
        message = f"this step passes, but is marked as known to fail ({step.known.reason}); remove `known`"
        finding = Finding("known-now-passes", "fail", message, result.case.id, step.number)
    elif played is _last_before_teardown(result) and (left := _steps_after(scenario, step)):
        finding.details = [f"{count(left, 'later step')} did not run, for want of what this one captures"]
    finding.title = printable(step.title)
    finding.location = step.source.location(step.source.line((*step.where, "known")))
    finding.details += reached_by(result.case, step)
    return finding


def _steps_after(scenario: Scenario, step: Step) -> int:
    return sum(later.phase != "teardown" for later in scenario.steps[step.number :])


def _failed_assertions(result: CaseResult, played: StepResult) -> Iterator[Finding]:
    case, source, step = result.case, played.step.source, played.step
    failed = [attempt for attempt in played.attempts if attempt.failures and attempt.reply.cause is not Cause.LIMIT]
    for attempt in failed[:_SHOWN_ATTEMPTS]:
        for failure in attempt.failures:
            details = [source.quote(failure.line), *(f"  {line}" for line in failure.layout())]
            if failure.rule == "outcome" and attempt.reply.outcome == Outcome.OK:
                shown = attempt.document.get("json", attempt.document.get("text") or attempt.reply.result)
                details.append(f"  the result: {show_json(shown, 300)}")
            if failure is attempt.failures[-1]:
                details += [f"  {line}" for line in islice(_effects(attempt), _SHOWN_ATTEMPTS)]
            details += reached_by(case, step, attempt)
            if len(failed) > _SHOWN_ATTEMPTS and attempt is failed[_SHOWN_ATTEMPTS - 1]:
                details.append(f"  {len(failed) - _SHOWN_ATTEMPTS} more of the {len(played.attempts)} failed too")
            title, location = attempt_title(step, attempt), source.location(failure.line)
            finding = Finding(
                failure.rule, "fail", failure.message, case.id, step.number, None, title, location, details
            )
            finding.steps, finding.tool = (
                _steps_to(result, step, attempt),
                (tool := tool_of(attempt)) and printable(tool),
            )
            yield finding


def _effects(attempt: Attempt) -> Iterator[str]:
    """What the attempt made the server send upstream and change on disk, a line each."""
    for name, requests in attempt.document.get("upstream", {}).items():
        for request in requests:
            query = f"?{urlencode(request['query'], doseq=True)}" if request.get("query") else ""
            status = f" -> {request['response'].get('status')}" if request.get("response") else ""
            yield one_line(
                f"upstream {name}: {request['method']} {request['path']}{query}{status} {request['text']}", 300
            )
    for path, change in attempt.document.get("files", {}).items():
        yield one_line(f"file {change['change']}: {path}", 300)


def _steps_to(result: CaseResult, last: Step, failed: Attempt | None = None) -> list[dict[str, Any]]:
    """The steps up to this one as they were written, but with the values that were sent."""
    steps = []
    for played in [played for played in result.steps if played.step.number <= last.number][-_KEPT_STEPS:]:
        step, attempts = played.step, [failed] if failed and played.step is last else played.attempts
        written = {step.verb: step.value} | {key: value for key, value in step.written.items() if key != "each"}
        if attempts:
            with suppress(TemplateError, KeyError):  # a variable that was never set stays as it is written
                written |= {key: Template(written[key]).render(attempts[-1].scope) for key in written}
        steps.append(written)
    return steps


def reached_by(case: Case, step: Step, attempt: Attempt | None = None) -> list[str]:
    """The rows and the `use`s that led to a step, innermost first."""
    scope = attempt.scope if attempt else {}
    lines = [step.rows[attempt.row].describe(scope)] if attempt and attempt.row is not None else []
    for use in reversed(step.uses):
        lines.append(f"used at {use.source.location(use.line)}")
        lines += [use.row.describe({})] if use.row else []
    return [f"  {line}" for line in (*lines, *(row.describe({}) for row in case.job.scenario.rows))]
