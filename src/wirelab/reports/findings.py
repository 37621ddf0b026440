"""Findings laid out for reading. The same fault in several cases is told once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.text import count, first_few, one_line, printable, show_json
from wirelab._util.tracebacks import log_ending
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord
from wirelab.reports.trace import frame_lines

# So that a finding fits on a screen. The JSON report has the rest.
_LOG_LINES, _STEPS, _NAMES, _LINE_WIDTH = 20, 12, 6, 300
_ASSERTIONS = ("outcome", "expect", "match", "absent", "may_refuse")  # not shown: the message says what they would


@dataclass
class Block:
    """Findings of one step, or one that has no step, and every case that has just those."""

    findings: list[Finding]
    cases: list[CaseRecord] = field(default_factory=list)

    @property
    def label(self) -> str:
        if self.cases and self.cases[0].verdict == "error" and self.findings[0].rule == "unreachable":
            return "ERROR"
        return "FAIL" if any(finding.level == "fail" for finding in self.findings) else "WARN"

    @property
    def heading(self) -> str:
        first = self.findings[0]
        place = f"step {first.step}: {first.title}" if first.step and first.title else first.title
        return "  ".join(filter(None, [first.case or first.scenario, place]))


def blocks(record: RunRecord) -> list[Block]:
    """Warnings first, so that the failures end up nearest the prompt."""
    cases = {case.id: case for case in record.cases}
    merged: dict[object, Block] = {}
    for findings in by_step(record.findings):
        block = merged.setdefault(tuple(map(_identity, findings)), Block(findings))
        if (case := cases.get(findings[0].case or "")) and not any(case is other for other in block.cases):
            block.cases.append(case)
    return sorted(merged.values(), key=lambda block: block.label != "WARN")


def _identity(finding: Finding) -> object:
    """A rule's finding is the server's, whichever step showed it. One with no cause is known by its message."""
    if finding.cause:
        return finding.key
    return finding.rule, finding.message, "" if finding.spec else (finding.location, finding.title)


def gap_lines(gaps: Sequence[Gap]) -> list[list[str]]:
    """Each cause once: a line for it, and indented ones for the cases that it stopped and the remedy."""
    cases: dict[tuple[str, str], list[str]] = defaultdict(list)
    for gap in gaps:
        cases[gap.cause, gap.remedy] += [gap.case] if gap.case else []
    return [
        [cause, *([f"  in: {first_few(names, _NAMES)}"] if names else []), f"  remedy: {remedy}"]
        for (cause, remedy), names in cases.items()
    ]


def by_step(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[object, list[Finding]] = defaultdict(list)
    for number, finding in enumerate(findings):
        place = finding.case, finding.scenario, finding.step, finding.title
        groups[place if finding.step else number].append(finding)
    return list(groups.values())


def body_lines(block: Block, record: RunRecord) -> Iterator[str]:
    """All beneath the heading, indented."""
    for finding in block.findings:
        yield from finding_lines(finding)
    case = block.cases[0] if block.cases else None
    if case:
        yield from _case_lines(block, case, record)
    elif block.findings[0].case and block.findings[0].location:
        return  # an earlier step of a case that is told whole: the command comes once, at its end
    rerun, of_case = block.findings[0].rerun, case.rerun if case else ""
    # A warning is told briefly, unless it has a command of its own.
    if (rerun or of_case) if block.label != "WARN" else rerun not in ("", of_case):
        yield f"  rerun: {printable(rerun or of_case)}"


def _case_lines(block: Block, case: CaseRecord, record: RunRecord) -> Iterator[str]:
    others = block.cases[1:]
    if block.label == "ERROR":
        others = [other for other in record.cases if other.reason == case.reason and other is not case]
    if others:
        yield f"  also in: {_names(others, case)}"
    if block.label == "WARN":
        return
    if case.transport and (passing := _passing(case, record.cases)):
        yield f"  passes on: {passing}"
    if log := log_ending(case.log, _LOG_LINES):
        yield f"  the server's {'stderr' if case.transport == 'stdio' else 'log'} ends with:"
        yield from (f"    | {line[:_LINE_WIDTH]}" for line in log)


def finding_lines(finding: Finding) -> Iterator[str]:
    if finding.location:
        yield f"  {finding.location}"
    indent = "    " if finding.location else "  "
    if finding.spec or finding.requirement:
        yield f"{indent}{finding.message}  [{finding.rule}]"
    # An assertion's details say what its message does, laid out.
    elif not finding.location or not finding.details or finding.rule.startswith("known"):
        yield f"{indent}{finding.message}"
    if not (finding.location or finding.step):  # else the steps are in the user's own file
        yield from (f"{indent}{line}" for line in _step_lines(finding.steps or []))
    yield from (f"{indent}{line}" for line in finding.details)
    if finding.source and not any(finding.source in line for line in finding.details):
        yield f"{indent}in the server's code: {one_line(finding.source, _LINE_WIDTH)}"
    for frame in finding.frames:
        for line in list(frame_lines(frame, with_headers=False))[:4]:
            yield f"{indent}{line[:_LINE_WIDTH]}..." if line[_LINE_WIDTH:] else f"{indent}{line}"
    if finding.requirement:
        yield f"{indent}required: {finding.requirement}"
    if finding.spec:
        yield f"{indent}spec: {finding.spec}  {finding.spec_url}".rstrip()
    if finding.fix:
        yield f"{indent}fix: {finding.fix}"


def _step_lines(steps: Sequence[dict[str, Any]]) -> Iterator[str]:
    """The last steps, a line each, such as `call add {"a": 2}  capture: {"sum": "$.json.sum"}`."""
    if earlier := steps[:-_STEPS]:
        yield f"after {count(len(earlier), 'earlier step')}:"
    for step in filter(None, steps[-_STEPS:]):
        (verb, name), *options = step.items()
        words = [verb, one_line(name) if isinstance(name, str) else show_json(name, _LINE_WIDTH)]
        for key, value in (option for option in options if option[0] not in _ASSERTIONS):
            words.append(show_json(value, _LINE_WIDTH) if key == "with" else f" {key}: {show_json(value)}")
        yield " ".join(words)


def _names(cases: Sequence[CaseRecord], beside: CaseRecord) -> str:
    names = [case.id.removeprefix(beside.scenario) if case.scenario == beside.scenario else case.id for case in cases]
    return first_few(names, _NAMES)


def _passing(failed: CaseRecord, cases: Sequence[CaseRecord]) -> str:
    """Each transport by its name alone if it passes at every revision."""
    siblings = [case for case in cases if case.scenario == failed.scenario and case.verdict != "unsupported"]
    several_targets = len({case.target for case in siblings}) > 1
    by_endpoint: dict[str, list[CaseRecord]] = defaultdict(list)
    for case in siblings:
        by_endpoint[f"{case.target} {case.transport}" if several_targets else case.transport].append(case)
    names = []
    for name, group in by_endpoint.items():
        passed = [case.revision for case in group if case.verdict == "passed"]
        names += [name] if len(passed) == len(group) else [f"{name} at {revision}" for revision in passed]
    return ", ".join(names)
