"""The run record as a test runner sees it: one outcome for each case and each comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wirelab.reports.findings import Block, body_lines, by_step, gap_lines
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord, Verdict

COMPARISON = "comparison"


@dataclass
class ReportedTest:
    scenario: str
    name: str
    verdict: Verdict
    message: str = ""  # the first cause, or why it was unsupported
    rule: str = ""
    problems: str = ""  # laid out as in the terminal
    warnings: str = ""
    seconds: float = 0.0


def outcomes(record: RunRecord) -> Iterator[ReportedTest]:
    """One of them is `failed`, `error` or `incomplete` exactly when the exit status is not 0."""
    ids = {case.id for case in record.cases}
    compared = [comparison.scenario for comparison in record.comparisons if comparison.verdict != "not compared"]
    by_case: dict[str, list[Finding]] = defaultdict(list)
    by_scenario: dict[str, list[Finding]] = defaultdict(list)
    others = []
    for finding in record.findings:
        if finding.case in ids:
            by_case[finding.case].append(finding)
        elif finding.scenario in compared and finding.rule == "difference":
            by_scenario[finding.scenario].append(finding)
        else:
            others.append(finding)

    yield from (of_case(case, by_case[case.id], record) for case in record.cases)
    yield from (of_comparison(scenario, by_scenario[scenario], record) for scenario in compared)
    for finding in others:
        scenario = finding.scenario or record.command
        yield _judged(ReportedTest(scenario, f"{scenario}[{finding.rule}]", "passed"), [finding], record)
    told = {gap for case in record.cases for gap in record.gaps_of(case)}
    if gaps := [gap for gap in record.gaps if gap not in told]:
        yield _with_gaps(ReportedTest(record.command, f"{record.command}[complete]", "passed"), gaps)
    if all(case.verdict == "unsupported" for case in record.cases) and not record.gaps:
        yield ReportedTest(record.command, f"{record.command}[anything executed]", "failed", "nothing was executed")


def of_case(case: CaseRecord, findings: Sequence[Finding], record: RunRecord) -> ReportedTest:
    if case.verdict == "error" and not any(finding.rule == "unreachable" for finding in findings):
        # The record tells a cause once, however many cases it stopped; a test runner shows each on its own.
        findings = [Finding("unreachable", "fail", case.reason, case.id), *findings]
    outcome = ReportedTest(case.scenario, case.id, case.verdict, case.reason, seconds=case.seconds)
    return _with_gaps(_judged(outcome, findings, record, case), record.gaps_of(case))


def _with_gaps(outcome: ReportedTest, gaps: Sequence[Gap]) -> ReportedTest:
    if gaps and outcome.verdict not in ("failed", "error"):
        outcome.verdict, outcome.rule, outcome.message = "incomplete", "incomplete", f"INCOMPLETE: {gaps[0].cause}"
    told = ["INCOMPLETE " + "\n".join(lines) for lines in gap_lines(gaps)]
    outcome.problems = "\n\n".join(filter(None, [outcome.problems, *told]))
    return outcome


def of_comparison(scenario: str, findings: Sequence[Finding], record: RunRecord) -> ReportedTest:
    return _judged(ReportedTest(scenario, f"{scenario}[{COMPARISON}]", "passed"), findings, record)


def _judged(
    outcome: ReportedTest, findings: Sequence[Finding], record: RunRecord, case: CaseRecord | None = None
) -> ReportedTest:
    failing = [finding for finding in findings if record.fails(finding)]
    if failing:
        outcome.message, outcome.rule = outcome.message or failing[0].message, failing[0].rule
        outcome.verdict = "error" if outcome.verdict == "error" else "failed"
    outcome.problems = _told(failing, record, case)
    outcome.warnings = _told([finding for finding in findings if not record.fails(finding)], record, case)
    return outcome


def _told(findings: Sequence[Finding], record: RunRecord, case: CaseRecord | None) -> str:
    groups = by_step(findings)
    # The server's log and the command to rerun come once, at the end.
    found = [Block(group, [case] if case and group is groups[-1] else []) for group in groups]
    return "\n\n".join("\n".join([f"{block.label} {block.heading}", *body_lines(block, record)]) for block in found)
