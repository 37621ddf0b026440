"""Turns the violation of a rule into a finding of the run record."""

from wirelab.protocol.rules.base import Violation
from wirelab.reports.record import Finding, record_frame


def finding_of(violation: Violation, case: str | None, began: float) -> Finding:
    """`began` is the clock reading that the frames' times count from."""
    from wirelab.protocol.rules.citations import cite  # a run that passes needs none of it

    rule = violation.rule
    citation = cite(rule, violation.revision)
    return Finding(
        rule.id,
        rule.level,
        violation.message,
        case,
        violation.step,
        frames=[record_frame(frame, began) for frame in violation.frames],
        spec=citation.title,
        fix=rule.fix,
        subject=violation.subject,
        requirement=rule.requirement,
        spec_url=citation.url,
        origin=violation.origin,
        tool=violation.tool,
        cause=violation.cause,
    )
