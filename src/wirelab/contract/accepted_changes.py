"""Decides which changes of a contract fail, by `compare --fail-on` and `--accept`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from wirelab._util.models import Strict, Versioned
from wirelab._util.text import count, one_line, printable
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.contract.changes import SECTIONS, Json, compare
from wirelab.reports.contract import JudgedChange
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord


class _AcceptedChange(Strict):
    subject: str
    message: str
    reason: str = ""
    # A report of `compare --json` has these too, so that it can be given as it is.
    kind: str = ""
    fails: bool = False
    accepted: bool = False


class _AcceptFile(Versioned):
    changes: list[_AcceptedChange]
    # The rest of such a report.
    findings: list[Any] = []
    exit_status: int = 0
    verdict: str = ""
    seen: list[str] = []
    gaps: list[Any] = []


class ChangePolicy:
    def __init__(self, fail_on: Collection[str] = (), accept: Path | None = None) -> None:
        self._fail_on = fail_on
        self._accepted: dict[tuple[str, str], tuple[str, str]] = {}  # the reason and place, by subject and message
        if accept:
            source = read_yaml(accept)
            for index, entry in enumerate(validate(source, _AcceptFile).changes):
                place = source.location(source.line(("changes", index)))
                self._accepted[entry.subject, entry.message] = printable(entry.reason), printable(place)

    def compare(self, old: Json, new: Json, case: CaseRecord) -> tuple[RunRecord, list[JudgedChange]]:
        """Returns the record of the comparison, whose one case is `case`, and the changes."""
        held = [count(len(old[section]), noun) for section, (_, noun) in SECTIONS.items() if old.get(section)]
        record = RunRecord("compare", cases=[case], seen=held)
        judged, unused = [], dict(self._accepted)
        for change in compare(old, new):
            key = one_line(change.subject), printable(change.message)
            unused.pop(key, None)
            counts = change.kind == "breaking" or change.topic in self._fail_on
            accepted = counts and key in self._accepted
            reason = self._accepted[key][0] if accepted else ""
            judged.append(JudgedChange(change.kind, *key, counts and not accepted, accepted, reason))
            if judged[-1].fails:
                case.verdict, rule = "failed", "breaking-change" if change.kind == "breaking" else "gated-change"
                record.findings.append(Finding(rule, "fail", judged[-1].text, case.id))
        for (subject, message), (_, place) in unused.items():
            text = f"{place} accepts a change that is not there: {subject}: {message}"
            record.findings.append(Finding("accept-stale", "warn", text, case.id))
        if not held:
            cause = "the old contract has no tools, resources or prompts, so there is nothing that could break"
            record.gaps.append(Gap(cause, "Take the snapshot again, with credentials if the server wants them."))
        return record, judged
