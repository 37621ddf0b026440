"""Leaves findings out of a verdict, by `--ignore` or by a baseline, and records what was left out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.text import count, printable
from wirelab.protocol.rules.base import Violation
from wirelab.reports.record import Finding, Ignored, RunRecord, StepRecord

if TYPE_CHECKING:
    from wirelab.reports.baseline import Entry

STALE = "baseline-stale"


@dataclass(frozen=True)
class _Waived:
    rule: str
    subject: str
    message: str
    case: str
    step: int | None


class Waivers:
    """Asked about each violation before any are grouped, so that an accepted one cannot hide a new one."""

    def __init__(self, ignored: Collection[str] = (), baseline: Path | None = None, update: bool = False) -> None:
        self.ignored, self.baseline, self.update = ignored, baseline, update
        self._entries: list[Entry] = []
        self._waived: dict[_Waived, None] = {}
        if baseline and baseline.exists():
            from wirelab.reports.baseline import read_baseline

            self._source, self._entries = read_baseline(baseline)
        elif baseline and not update:
            raise InputError(f"the baseline {shown_path(baseline)} does not exist; --update-baseline writes it")
        self._accepted = {entry.key for entry in self._entries}

    def waives(self, violation: Violation, case: str, step: int | None) -> bool:
        """Says whether a violation is left out, and remembers it if so."""
        rule, subject = violation.rule.id, printable(violation.subject)
        if not (rule in self.ignored or self.update or (rule, subject) in self._accepted):
            return False
        self._waived[_Waived(rule, subject, printable(violation.message), case, step)] = None
        return True

    def settle(self, record: RunRecord) -> None:
        """Names in the record what was left out. Then reports the baseline's stale entries, or writes it anew."""
        waived, self._waived = list(self._waived), {}
        steps = {(case.id, step.number): step for case in record.cases for step in case.steps}
        subjects: dict[str, set[str]] = {rule: set() for rule in self.ignored}
        for one in waived:
            subjects.setdefault(one.rule, set()).add(one.subject)
            if (step := steps.get((one.case, one.step or 0))) and step.verdict == "passed":
                step.verdict = "ignored" if one.rule in self.ignored else "known"
        record.ignored = [
            Ignored(rule, "ignore" if rule in self.ignored else "baseline", sorted(seen))
            for rule, seen in sorted(subjects.items())
        ]
        if not self.baseline:
            return

        seen_now = {(one.rule, one.subject) for one in waived}
        unseen = [entry for entry in self._entries if entry.key not in seen_now]
        played = set(_places_played(record))
        stale = [entry for entry in unseen if played and (not entry.seen_in or played & entry.seen_in.items())]
        if self.update:
            accepted = [one for one in waived if one.rule not in self.ignored]
            self._rewrite(self.baseline, record, stale, accepted, steps)
            return
        record.findings += [self._stale_finding(entry, record) for entry in stale]
        if untested := len(unseen) - len(stale):
            record.notes.append(f"This run did not reach {count(untested, 'finding')} of the baseline.")

    def _stale_finding(self, entry: "Entry", record: RunRecord) -> Finding:
        about = f"{entry.rule} of {entry.subject}" if entry.subject else entry.rule
        return Finding(
            STALE,
            # A search that misses a bug once has not shown that it is gone.
            "warn" if record.command == "fuzz" else "fail",
            f"the baseline accepts {about}, which no longer occurs",
            title="a stale entry in the baseline",
            location=self._source.location(self._source.line(("accepted", self._entries.index(entry)))),
            fix="Remove the entry, or run once with --update-baseline.",
        )

    def _rewrite(
        self,
        path: Path,
        record: RunRecord,
        stale: list["Entry"],
        accepted: list[_Waived],
        steps: dict[tuple[str, int], StepRecord],
    ) -> None:
        from wirelab.reports.baseline import Entry, write_baseline

        entries = {entry.key: entry for entry in self._entries if entry not in stale}
        for one in reversed(accepted):
            entry = entries.get((one.rule, one.subject)) or Entry(rule=one.rule, subject=one.subject)
            step = steps.get((one.case, one.step or 0))
            seen_in = dict(sorted({**entry.seen_in, one.case: step.title if step else ""}.items()))
            entries[entry.key] = Entry(**entry.given() | {"message": entry.message or one.message, "seen_in": seen_in})
        write_baseline(path, entries.values())
        added = len(entries.keys() - self._accepted)
        changes = f"{added} added, {len(stale)} removed"
        record.notes.append(printable(f"Wrote {count(len(entries), 'finding')} to {shown_path(path)}: {changes}."))
        if record.findings:
            record.notes.append("A baseline takes only broken rules. For a step that fails, there is `known`.")
        self._entries, self._accepted = list(entries.values()), set(entries)


def _places_played(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Each case and step title that ran. A case that failed may have stopped before it could show a finding."""
    for case in record.cases:
        if case.verdict == "passed":
            yield case.id, ""
            yield from ((case.id, step.title) for step in case.steps)
