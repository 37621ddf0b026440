"""From all that the probes and rules saw to one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from wirelab._util.text import excerpt, printable
from wirelab._util.tracebacks import log_ending
from wirelab.check.examination import Examination
from wirelab.check.probes.liveness import lost_replies
from wirelab.check.probes.trial import Trial
from wirelab.check.probes.unusual import BY_CHUNK
from wirelab.oracles.sdks import attribution
from wirelab.protocol.rules import Violation, judge
from wirelab.protocol.rules.replies import OTHER_ID
from wirelab.reports.record import Finding
from wirelab.reports.violations import finding_of

_MORE_SHOWN, _LOG_LINES = 5, 20  # so that a finding fits on a screen
_SPOIL_A_REPLY = {"reply-id", "not-jsonrpc", "not-utf8", "line-framing", "sse-framing", "response-type", "wrong-stream"}
# Faults that show all over a conversation: by rule and cause, the rules that they set off as well.
_SYMPTOMS = {
    ("line-framing", BY_CHUNK): {"no-reply", "hang", "reply-id"},
    ("wrong-stream", ""): {"duplicate-reply", "request-id"},
    ("reply-id", OTHER_ID): {"no-reply", "hang", "crossed-replies"},
    ("event-id", ""): {"wrong-stream"},
    ("envelope", "error"): {"error-code", "stateless-error"},
    ("envelope", "version"): {"stateless-error", "meta-unchecked", "header-mismatch", "version-header"},
}


@dataclass(frozen=True)
class Sighting:
    violation: Violation
    trial: Trial
    case: str
    began: float


def violations(examination: Examination) -> list[tuple[Trial, Violation]]:
    seen = list(_all_seen(examination))
    symptoms = {rule for _, each in seen for rule in _SYMPTOMS.get((each.rule.id, each.cause), ())}
    sessions = (session for trial in examination.trials for session in trial.sessions)
    attribute = attribution(frame for session in sessions for frame in session.transcript.frames)
    return [(trial, attribute(each)) for trial, each in seen if each.rule.id not in symptoms]


def _all_seen(examination: Examination) -> Iterator[tuple[Trial, Violation]]:
    by_step: dict[int | None, list[Violation]] = defaultdict(list)
    for trial in examination.trials:
        for session in trial.judged:
            for violation in judge(session.transcript):
                by_step[violation.step].append(violation)
    for trial in examination.trials:
        seen = [] if trial.explains_all else by_step[trial.number]
        # A reply that was garbled or misaddressed is not a lost one as well.
        explained = trial.explains_all or any(violation.rule.id in _SPOIL_A_REPLY for violation in seen)
        for each in [*seen, *trial.found, *(() if explained else lost_replies(trial))]:
            yield trial, each if each.revision else replace(each, revision=examination.server.revision)


def findings(observations: list[Sighting]) -> list[Finding]:
    by_cause: dict[object, list[Sighting]] = defaultdict(list)
    for observation in observations:
        violation = observation.violation
        by_cause[violation.rule.id, violation.cause, violation.origin].append(observation)
    return [_finding(group) for group in by_cause.values()]


def _is_early_list(observation: Sighting) -> bool:
    return observation.trial.number == 1 and observation.trial.server.stateless


def _finding(group: list[Sighting]) -> Finding:
    # Variants may share a cause, and a probe's title says more than "connecting" does.
    group = sorted(group, key=lambda each: (each.violation.rule.level != "fail", _is_early_list(each)))
    first = group[0]
    finding = finding_of(first.violation, first.case, first.began)
    finding.step, finding.title = None, first.trial.title
    same_case = (printable(each.violation.message) for each in group[:200] if each.case == first.case)
    more = list(dict.fromkeys(same_case))[1:]
    finding.details = [f"likewise: {message}" for message in more[:_MORE_SHOWN]]
    if more[_MORE_SHOWN:]:
        finding.details.append(f"and {len(more) - _MORE_SHOWN} more")
    if others := list(dict.fromkeys(observation.case for observation in group))[1:]:
        finding.details.append(f"also in: {', '.join(others)}")
    if finding.origin:
        finding.details.append("the server has this from its SDK, not its own code; --baseline can accept it")
    # Under the finding, not the case: one probe's stack trace says nothing about another's failure.
    if finding.level == "fail" and (log := log_ending(first.trial.log, _LOG_LINES)):
        finding.details += ["the server's log ends with:", *(f"  | {excerpt(line, 300)}" for line in log)]
    return finding
