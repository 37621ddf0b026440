"""The result of a case: turns the steps that were played into their records and findings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.templates import Template, TemplateError
from wirelab._util.text import count, printable, show_json
from wirelab.program.loader import Scenario
from wirelab.program.runner.attempts import Attempt, StepResult, attempt_title
from wirelab.program.runner.isolation import change_lines
from wirelab.program.runner.matrix import MatrixCase
from wirelab.program.runner.typos import family, tool_of
from wirelab.program.runner.upstream import exchange_line
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.rules import Violation
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.frames import Transcript
from wirelab.reports.record import CaseRecord, Finding, Gap, StepRecord, StepVerdict
from wirelab.reports.violations import finding_of

_SHOWN_ATTEMPTS = 10  # of one step's failed rows and copies
_KEPT_STEPS = 200  # in a finding: those just before it
# By whether a step is known to fail, and whether it did.
_VERDICTS: dict[tuple[bool, bool], StepVerdict] = {
    (False, False): "passed",
    (False, True): "failed",
    (True, False): "failed",
    (True, True): "known",
}


@dataclass(eq=False)
class CaseResult:
    case: MatrixCase
    record: CaseRecord
    findings: list[Finding] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    transcripts: list[Transcript] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    tools: dict[str, bool] = field(default_factory=dict)  # those that the server listed, and whether each was called


def record_steps(
    result: CaseResult, by_number: list[tuple[int | None, Violation]], began: float, blame_steps: bool
) -> None:
    """Records each step with its findings. `by_number` has each violation with the number of its step."""
    case, record = result.case, result.record
    by_step: dict[int | None, dict[object, Violation]] = {}
    for number, violation in by_number:
        # A rule is told once a case, as a server that logs to stdout does so at every step. Each slip is told.
        rule = violation.rule
        key = (rule.id, violation.subject, violation.cause) if rule in family.rules else (rule.id, rule.level)
        by_step.setdefault(number, {}).setdefault(key, violation)

    reported: set[object] = set()

    def broken_rules(violations: dict[object, Violation], step: ScenarioStep | None) -> Iterator[Finding]:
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
            result.gaps.append(limit_met(case, f"step {step.number}, {step.title},", stopped[0]))
            result.findings += [*broken_rules(violations, step), *_failed_assertions(result, played)]
            verdict = "incomplete"
        elif played.known:
            result.findings.append(_known(result, played, failed))
        else:
            result.findings += [*broken_rules(violations, step), *_failed_assertions(result, played)]
        elapsed = round(
            sum(attempt.reply.seconds for attempt in played.attempts) * 1000 / (step.model.parallel or 1), 2
        )
        record.steps.append(StepRecord(step.number, printable(step.title), verdict, elapsed))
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
    elif played is last_before_teardown(result) and (left := _steps_after(scenario, step)):
        finding.details = [f"{count(left, 'later step')} did not run, for want of what this one captures"]
    finding.title = printable(step.title)
    finding.location = step.source.location(step.source.line((*step.where, "known")))
    finding.details += reached_by(result.case, step)
    return finding


def _steps_after(scenario: Scenario, step: ScenarioStep) -> int:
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
                details += [f"  {line}" for line in _effects(attempt)]
            details += reached_by(case, step, attempt)
            if len(failed) > _SHOWN_ATTEMPTS and attempt is failed[_SHOWN_ATTEMPTS - 1]:
                details.append(f"  {len(failed) - _SHOWN_ATTEMPTS} more of the {len(played.attempts)} failed too")
            title, location = attempt_title(step, attempt), source.location(failure.line)
            finding = Finding(failure.rule, "fail", failure.message, case.id, step.number, None, title, location)
            finding.details, finding.steps = list(map(printable, details)), _steps_to(result, step, attempt)
            finding.tool = (tool := tool_of(attempt)) and printable(tool)
            yield finding


def _effects(attempt: Attempt) -> Iterator[str]:
    """What the attempt made the server send upstream and change on disk, a line each."""
    for name, requests in attempt.document.get("upstream", {}).items():
        yield from (exchange_line(name, request) for request in requests[:_SHOWN_ATTEMPTS])
    yield from change_lines(attempt.document.get("files", {}))


def _steps_to(result: CaseResult, last: ScenarioStep, failed: Attempt | None = None) -> list[dict[str, Any]]:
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


def reached_by(case: MatrixCase, step: ScenarioStep, attempt: Attempt | None = None) -> list[str]:
    """The rows and the `use`s that led to a step, innermost first."""
    scope = attempt.scope if attempt else {}
    lines = [step.rows[attempt.row].describe(scope)] if attempt and attempt.row is not None else []
    for use in reversed(step.uses):
        lines.append(f"used at {use.source.location(use.line)}")
        lines += [use.row.describe({})] if use.row else []
    return [f"  {line}" for line in (*lines, *(row.describe({}) for row in case.job.scenario.rows))]


def limit_met(case: MatrixCase, title: str, reply: Reply) -> Gap:
    remedy = "Ask for less in one call, or split the scenario. If the server sends without end, mend that."
    return Gap(f"{title} met one of Wirelab's own limits: {reply.detail}", remedy, case.id)


def last_before_teardown(result: CaseResult) -> StepResult | None:
    return next((played for played in reversed(result.steps) if played.step.phase != "teardown"), None)
