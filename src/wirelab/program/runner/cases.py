"""Plays one case, and turns what happened into its record and findings."""

from collections.abc import Callable
from contextlib import nullcontext
from time import perf_counter
from typing import Any

from wirelab._util.errors import FAILED, Unreachable
from wirelab._util.text import one_line, printable
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.executor import Executor
from wirelab.program.runner.goldens import Goldens
from wirelab.program.runner.interruption import Interruption
from wirelab.program.runner.isolation import FileWatch
from wirelab.program.runner.matrix import MatrixCase
from wirelab.program.runner.results import CaseResult, last_before_teardown, limit_met, record_steps
from wirelab.program.runner.typos import tool_of, typos_in, unused_route
from wirelab.program.senders import Context
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules import judge
from wirelab.protocol.session import ConnectFailed, Outcome, Reply, RevisionRefused
from wirelab.protocol.session.reply import DENIALS, WANTS_CREDENTIALS
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.frames import Transcript
from wirelab.reports.record import CaseRecord, Finding, Gap, Verdict, record_frames
from wirelab.reports.waivers import Waivers

NOT_REACHED, BAD_OPENING = "unreachable", "bad-opening"
MakeConnections = Callable[[MatrixCase], Connections]


class Unsupported(Exception):
    """The chosen client cannot play this case. The text says why."""


def wire_connections(case: MatrixCase) -> Connections:
    return Connections(case.job.lab.connector(case.endpoint, case.identity), case.job.scenario, case.revision)


def play_case(
    case: MatrixCase,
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
        files=FileWatch(lab.files) if scenario.model.isolated and lab.files else None,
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
    began = min([began, *(seen.frames[0].at for seen in transcripts if seen.frames)])  # a spare was opened before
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
    if executor.upstream and not (error or any(played.failed for played in result.steps)):
        violations += [(number, unused_route(scenario.steps[number - 1])) for number in executor.upstream.unused_routes]
    called = {tool_of(attempt) for played in result.steps for attempt in played.attempts}
    result.tools = {name: name in called for name in tools}
    kept = [(step, found) for step, found in violations if not waivers.waives(found, case.id, step)]
    record_steps(result, kept, began, blame_steps=error is None)
    if error:
        _record_error(result, error)
    elif connections.failed_listing and record.verdict == "passed":
        _record_failed_listing(result, connections.failed_listing)
    if result.gaps and record.verdict == "passed":
        record.verdict = "incomplete"
    if record.verdict != "passed" and not record.log:
        stderr = "".join(session.log() for session in connections.history[-3:])
        record.log = printable(stderr or lab.log(case.endpoint))
        _name_the_servers_line(result, stderr)
        _excuse_refused_write(result)
    return None


def _excuse_refused_write(result: CaseResult) -> None:
    """A step that got an error because disposable files refused a write shows nothing about the server."""
    record, files = result.record, result.case.job.lab.files
    played = next((played for played in result.steps if played.failed and not played.known), None)
    if not (files and played and record.verdict == "failed"):
        return
    errors = [
        tried.reply.describe() for tried in played.attempts if tried.failures and tried.reply.outcome != Outcome.OK
    ]
    if errors and (refusal := files.explains("\n".join(errors), record.log)):
        step, rules = played.step, {failure.rule for tried in played.attempts for failure in tried.failures}
        result.findings[:] = [
            found for found in result.findings if found.step != step.number or found.rule not in rules
        ]
        cause = f"step {step.number}, {step.title}, could not be played in disposable files: {one_line(refusal, 300)}"
        result.gaps.append(Gap(cause, files.remedy, result.case.id))
        next(shown for shown in record.steps if shown.number == step.number).verdict = "incomplete"
        record.verdict = "failed" if any(found.level == "fail" for found in result.findings) else "incomplete"


def _name_the_servers_line(result: CaseResult, stderr: str) -> None:
    """If just one step met an error, the last exception that the case's own server logged is that step's."""
    from wirelab._util.tracebacks import last_python_exception

    erred = [played for played in result.steps if any(tried.reply.outcome != Outcome.OK for tried in played.attempts)]
    if len(erred) == 1 and (raised := last_python_exception(stderr)):
        for finding in result.findings:
            if finding.step == erred[0].step.number and finding.rule == "outcome":
                finding.source = raised.place


def _listed_tools(transcripts: list[Transcript]) -> dict[str, dict[str, Any]]:
    received = (frame for transcript in transcripts for frame in transcript.messages("received"))
    return {
        str(tool.get("name")): tool for frame in received for tool in objects(dig(frame.message, "result", "tools"))
    }


def _record_failed_listing(result: CaseResult, reply: Reply) -> None:
    """A server may refuse a caller its list. One that never answers hangs real clients before their first call."""
    record = result.record
    if reply.cause is Cause.LIMIT:
        result.gaps.append(limit_met(result.case, "tools/list", reply))
        return
    message = f"tools/list failed, so no result was held to its tool's schema: {reply.describe()}"
    finding = Finding("tools-unlisted", "warn", message, result.case.id, scenario=record.scenario)
    if reply.outcome == Outcome.TIMEOUT:
        finding.level, record.verdict = "fail", "failed"
    result.findings.append(finding)


def _denied_from_the_start(result: CaseResult, connections: Connections) -> Unreachable | None:
    """With no credentials at all, a 401 says that the server was not reached, not that it is faulty."""
    last = last_before_teardown(result)
    anonymous = not (result.case.identity or (last and last.step.model.as_))
    if last and last.failed and anonymous and not connections.ever_opened and last.step.model.outcome == "ok":
        reply = last.attempts[-1].reply
        if reply.status in DENIALS:
            return Unreachable(f"{reply.describe()}; {WANTS_CREDENTIALS}")
    return None


def _record_error(result: CaseResult, error: Unreachable) -> None:
    record, case = result.record, result.case
    (record.verdict, rule), record.reason = verdict_on(error), printable(str(error))
    record.log = printable(case.job.lab.log_of(error, case.endpoint))
    result.findings.append(Finding(rule, "fail", str(error), case.id, scenario=record.scenario))


def verdict_on(error: Unreachable) -> tuple[Verdict, str]:
    """The verdict of a case that got no connection, and the id of its finding."""
    return ("failed", BAD_OPENING) if error.exit_status == FAILED else ("error", NOT_REACHED)
