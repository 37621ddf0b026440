"""Findings laid out for reading. The same fault in several cases is told once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from wirelab.reports.record import CaseRecord, Finding, RunRecord
from wirelab.reports.trace import frame_lines

_LOG_LINES = 20
_LINE_WIDTH = 300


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
        # A broken protocol rule is the server's, whichever scenario and step happened to show it.
        same = tuple((one.rule, one.message, "" if one.spec else (one.location, one.title)) for one in findings)
        block = merged.setdefault(same, Block(findings))
        if (case := cases.get(findings[0].case or "")) and not any(case is other for other in block.cases):
            block.cases.append(case)
    return sorted(merged.values(), key=lambda block: block.label != "WARN")


def by_step(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[object, list[Finding]] = defaultdict(list)
    for number, one in enumerate(findings):
        groups[(one.case, one.scenario, one.step, one.title) if one.step else number].append(one)
    return list(groups.values())


def body_lines(block: Block, record: RunRecord) -> Iterator[str]:
    """All beneath the heading, indented."""
    for finding in block.findings:
        yield from finding_lines(finding)
    if not block.cases:
        return
    case = block.cases[0]
    others = block.cases[1:]
    if block.label == "ERROR":
        others = [other for other in record.cases if other.reason == case.reason and other is not case]
    if others:
        yield f"  also in: {_names(others, case)}"
    if block.label == "WARN":
        return
    if passing := _passing(case, record.cases):
        yield f"  passes on: {passing}"
    if log := case.log.strip().splitlines()[-_LOG_LINES:]:
        yield f"  the server's {'stderr' if case.transport == 'stdio' else 'log'} ends with:"
        yield from (f"    | {line[:_LINE_WIDTH]}" for line in log)
    if case.rerun:
        yield f"  rerun: {case.rerun}"


def finding_lines(finding: Finding) -> Iterator[str]:
    if finding.location:
        yield f"  {finding.location}"
    indent = "    " if finding.location else "  "
    # An assertion's details say what its message does, laid out.
    if finding.spec or not finding.location or not finding.details or finding.rule.startswith("known"):
        yield f"{indent}{finding.message}{f'  [{finding.rule}]' if finding.spec or finding.requirement else ''}"
    yield from (f"{indent}{line}" for line in finding.details)
    for frame in finding.frames:
        for line in list(frame_lines(frame, with_headers=False))[:4]:
            yield f"{indent}{line[:_LINE_WIDTH]}{'...' * (len(line) > _LINE_WIDTH)}"
    if finding.requirement:
        yield f"{indent}required: {finding.requirement}"
    if finding.spec:
        yield f"{indent}spec: {finding.spec}  {finding.spec_url}".rstrip()
    if finding.fix:
        yield f"{indent}fix: {finding.fix}"


def _names(cases: Sequence[CaseRecord], beside: CaseRecord) -> str:
    names = [case.id.removeprefix(beside.scenario) if case.scenario == beside.scenario else case.id for case in cases]
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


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
