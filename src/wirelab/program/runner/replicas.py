"""Tells whether a case that failed behind a balancer fails only because there are several replicas."""

import re
from collections.abc import Callable, Iterable

from wirelab.lab.replica_causes import REPLICAS, likely_cause
from wirelab.program.runner.cases import NOT_REACHED
from wirelab.program.runner.results import CaseResult
from wirelab.reports.record import Finding, FrameRecord


def blame_replicas(result: CaseResult, play_again: Callable[[], CaseResult]) -> None:
    """Plays a failed case again on one replica. If it passes there, adds a finding that says so."""
    case, record = result.case, result.record
    # With `service` steps, one replica is a different test.
    if record.verdict not in ("failed", "error") or case.error or case.job.scenario.service_actions:
        return
    again = case.job.lab.again_on_one_replica(case.endpoint, play_again)
    if not again or again.record.verdict != "passed":
        return
    failed = next((played.step for played in result.steps if played.failed), None)
    frames = [frame for frame in record.frames if not failed or frame.step == failed.number]
    sent = "".join(frame.text for frame in frames if frame.direction == "sent")
    cause = likely_cause(
        case.endpoint, case.revision, statuses_in(frames), sent, bool(failed and failed.verb == "await")
    )
    message = f"this case fails only with several replicas: it passes on one of the {case.endpoint.replicas}"
    details = [f"likely cause: {cause}"]
    if record.verdict == "error":  # the server was reached after all, so this is its fault
        details.insert(0, record.reason)
        record.verdict, record.reason = "failed", ""
        result.findings = [finding for finding in result.findings if finding.rule != NOT_REACHED]
    result.findings.append(Finding(REPLICAS, "fail", message, case.id, scenario=record.scenario, details=details))


def statuses_in(frames: Iterable[FrameRecord]) -> set[int]:
    answers = (frame.summary for frame in frames if (frame.direction, frame.kind) == ("received", "http"))
    return {int(found[0]) for summary in answers if (found := re.match(r"\d{3}", summary))}
