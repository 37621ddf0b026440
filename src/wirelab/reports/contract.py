"""The changes of a contract as a run record, and as `wirelab compare` lays them out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from wirelab._util.errors import UNREACHABLE, WirelabError
from wirelab._util.text import count, printable
from wirelab.reports.console import Layout
from wirelab.reports.record import FORMAT, CaseRecord, Finding, RunRecord

_GROUPS = ("Breaking", "Failed by --fail-on", "Accepted", "Compatible", "Reworded")  # in the order shown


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
        return f"{self.subject}: {self.message}{f' ({self.reason})' if self.reason else ''}"


def not_compared(error: WirelabError, case: CaseRecord) -> RunRecord:
    """The record of a server of which no snapshot could be taken."""
    case.verdict = "error" if error.exit_status == UNREACHABLE else "failed"
    case.reason, case.log = printable(str(error)), printable(error.log)
    rule = "unreachable" if case.verdict == "error" else "list-fails"
    return RunRecord("compare", cases=[case], findings=[Finding(rule, "fail", str(error), case.id)])


def tally(changes: Sequence[JudgedChange]) -> str:
    if not changes:
        return "no changes"
    seen = Counter(change.group for change in changes)
    parts = [count(seen["Breaking"], "breaking change")]
    parts += [f"{seen[name]} {name.lower()}" for name in ("Failed by --fail-on", "Accepted") if seen[name]]
    return f"{', '.join(parts)}, {seen['Compatible']} compatible, {count(seen['Reworded'], 'changed description')}"


def layout(record: RunRecord, changes: Sequence[JudgedChange]) -> Layout:
    groups = {name: [change.text for change in changes if change.group == name] for name in _GROUPS}
    listed = {change.text for change in changes}
    report = {
        "format": FORMAT,
        **{key: value for key, value in record.as_json().items() if key in ("exit_status", "verdict", "seen", "gaps")},
        "changes": [{key: value for key, value in asdict(change).items() if value} for change in changes],
        "findings": [{key: getattr(found, key) for key in ("rule", "level", "message")} for found in record.findings],
    }
    return Layout(
        lists={name: lines for name, lines in groups.items() if lines},
        tally="nothing was compared" if record.cases[0].reason else tally(changes),
        findings=[finding for finding in record.findings if finding.message not in listed],
        json=report,
    )
