"""The result of `wirelab compare`, for the console and in each format."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

from click import style

from wirelab._util.text import count
from wirelab.reports import junit, markdown
from wirelab.reports.record import FORMAT, CaseRecord, Finding, RunRecord, Verdict

# Each group of changes, in the order in which they are shown: its colour on the console, and its class on the page.
_GROUPS = {
    "Breaking": ("red", "failed"),
    "Failed by --fail-on": ("red", "failed"),
    "Accepted": ("yellow", "warned"),
    "Compatible": ("green", "passed"),
    "Reworded": ("yellow", "warned"),
}


@dataclass(frozen=True)
class JudgedChange:
    kind: str  # breaking, compatible or description
    subject: str
    message: str
    fails: bool
    accepted: bool  # it would fail, but --accept lists it
    reason: str  # why it was accepted

    @property
    def group(self) -> str:
        if self.fails:
            return "Breaking" if self.kind == "breaking" else "Failed by --fail-on"
        return "Accepted" if self.accepted else "Compatible" if self.kind == "compatible" else "Reworded"

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.message}{f' ({self.reason})' * bool(self.reason)}"


@dataclass
class ContractRecord:
    old: str
    new: str
    changes: list[JudgedChange] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # entries of --accept that match no change
    error: str = ""  # why there is nothing to compare

    @property
    def fails(self) -> bool:
        return bool(self.error) or any(change.fails for change in self.changes)

    @property
    def groups(self) -> dict[str, list[JudgedChange]]:
        grouped = {name: [change for change in self.changes if change.group == name] for name in _GROUPS}
        return {name: changes for name, changes in grouped.items() if changes}

    @property
    def findings(self) -> list[Finding]:
        failing = [
            Finding("breaking-change" if one.kind == "breaking" else "gated-change", "fail", one.text)
            for one in self.changes
            if one.fails
        ]
        unreachable = [Finding("unreachable", "fail", self.error)] if self.error else []
        return [*unreachable, *failing, *(Finding("accept-stale", "warn", text) for text in self.stale)]

    @property
    def summary(self) -> str:
        if not self.changes:
            return "Nothing was compared." if self.error else "No changes."
        seen = Counter(change.group for change in self.changes)
        parts = [count(seen["Breaking"], "breaking change")]
        parts += [f"{seen[name]} {name.lower()}" for name in ("Failed by --fail-on", "Accepted") if seen[name]]
        return f"{', '.join(parts)}, {seen['Compatible']} compatible, {count(seen['Reworded'], 'changed description')}."


def console(record: ContractRecord) -> Iterator[str]:
    for name, changes in record.groups.items():
        yield style(name, fg=_GROUPS[name][0], bold=True)
        yield from (f"  {change.text}" for change in changes)
        yield ""
    yield from (f"{style('WARN', fg='yellow', bold=True)} {text}" for text in record.stale)
    yield record.summary


def _json(record: ContractRecord) -> str:
    changes = [{key: value for key, value in asdict(change).items() if value} for change in record.changes]
    findings = [{"rule": one.rule, "level": one.level, "message": one.message} for one in record.findings]
    return json.dumps({"format": FORMAT, "changes": changes, "findings": findings}, indent=2, ensure_ascii=False) + "\n"


def _junit(record: ContractRecord) -> str:
    verdict: Verdict = "error" if record.error else "failed" if record.fails else "passed"
    case, findings = CaseRecord("contract", "contract", record.new, "", "", verdict, record.error), record.findings
    for finding in findings:
        finding.case = case.id
    return junit.render(RunRecord("compare", cases=[case], findings=findings))


def _html(record: ContractRecord) -> str:
    from wirelab.reports.pages import page

    return page("contract.html", record=record, classes={name: kind for name, (_, kind) in _GROUPS.items()})


def _markdown(record: ContractRecord) -> str:
    sections = [
        f"From {markdown.code(record.old)} to {markdown.code(record.new)}.",
        markdown.fenced([record.error, *record.stale] if record.error else record.stale),
        *(f"**{name}**\n\n{markdown.fenced(one.text for one in changes)}" for name, changes in record.groups.items()),
    ]
    return markdown.document(f"wirelab compare: {'FAILED' if record.fails else 'PASSED'}: {record.summary}", sections)


FILES: dict[str, Callable[[ContractRecord], str]] = {
    "json": _json,
    "junit": _junit,
    "html": _html,
    "markdown": _markdown,
}
