"""Leaves findings out of a verdict, by `--ignore` or by a baseline file (format 1), and records what was left out."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path, write_file
from wirelab._util.models import Field, Strict, Versioned
from wirelab._util.text import count, printable
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.protocol.rules.base import Violation
from wirelab.reports.record import Finding, Ignored, RunRecord, StepRecord

STALE = "baseline-stale"
_BETWEEN = "\0"  # the parts of a finding's name, none of which holds one
_RACE = "lost-update"
SAME_RULE = {"lost-write": _RACE}  # either id selects the rule
_QUOTED_FAULT = re.compile(r"(?:\b[A-Z]\w+)?: .+|\b[A-Z]\w*(?:Error|Exception)\b")
_TELLING_WORDS = 4  # an exception's name and the start of its text; later words are often the call's own values


class BaselineEntry(Strict):
    rule: str = Field(description="The rule's name.")
    subject: str = Field(default="", description="What the finding is about, such as a tool or a method.")
    cause: str | None = Field(
        default=None, description="Which fault of that rule and subject. Without it, see `message`."
    )
    reason: str = Field(default="", description="Why it is accepted. It is yours to write, and an update keeps it.")
    message: str = Field(default="", description="The finding as it was first seen, for the reader.")
    seen_in: dict[str, str] = Field(
        default={}, description="The step that showed it, by case. Only a run of one of these can find the entry stale."
    )

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule, self.subject, self.cause or ""

    @property
    def is_from_fuzz(self) -> bool:
        return bool(self.seen_in) and all(case.startswith("fuzz[") for case in self.seen_in)

    def accepts(self, cause: str, message: str) -> bool:
        """Whether it was written for this finding, which has its rule and subject.

        An entry without a cause is held to the server's words that its message quotes, such as an exception's. That
        of `check` or `run` stood for every message of its rule and subject, so the one that it kept says nothing.
        """
        if self.cause is not None:
            return self.cause == cause
        quoted = _QUOTED_FAULT.search(self.message)
        if not quoted or (self.seen_in and not self.is_from_fuzz):
            return True
        return " ".join(_fixed_words(quoted[0])[:_TELLING_WORDS]) in " ".join(_fixed_words(f"{message} {cause}"))


def _fixed_words(text: str) -> list[str]:
    """The words of an error's text, less the values in it, which differ from one search to the next."""
    return re.findall(r"\b[A-Za-z]+\b", re.sub(r"""\B'[^']*'|"[^"]*\"""", "", text))


class BaselineFile(Versioned):
    accepted: list[BaselineEntry]


def write_baseline(path: Path, entries: Iterable[BaselineEntry]) -> None:
    """Writes sorted JSON, which is YAML too, so that either name suits the file and its diffs stay small."""
    accepted = [
        {name: value for name, value in entry.given().items() if value != getattr(BaselineEntry, name)}
        for entry in sorted(entries, key=lambda entry: entry.key)
    ]
    write_file(path, json.dumps({"format": 1, "accepted": accepted}, indent=2, ensure_ascii=False) + "\n")


@dataclass(frozen=True)
class _Waived:
    rule: str
    subject: str
    cause: str
    message: str
    case: str
    step: int | None


class Waivers:
    """Asked about each violation before any are grouped, so that an accepted one cannot hide a new one."""

    def __init__(self, ignored: Collection[str] = (), baseline: Path | None = None, update: bool = False) -> None:
        self.ignored, self.baseline, self.update = set(map(_rule_id, ignored)), baseline, update
        self._entries: list[BaselineEntry] = []
        self._waived: dict[_Waived, None] = {}
        if baseline and baseline.exists():
            self._source = read_yaml(baseline)
            self._entries = validate(self._source, BaselineFile).accepted
        elif baseline and not update:
            raise InputError(f"the baseline {shown_path(baseline)} does not exist; --update-baseline writes it")

    def waives(self, violation: Violation, case: str, step: int | None) -> bool:
        """Says whether a violation is left out, and remembers it if so."""
        subject, cause, message = map(printable, (violation.subject, violation.cause, violation.message))
        waived = _Waived(_rule_id(violation.rule.id), subject, cause, message, case, step)
        if not (waived.rule in self.ignored or self.update or self._entries_for(waived)):
            return False
        self._waived[waived] = None
        return True

    @property
    def left_out(self) -> set[str]:
        """The ignored rules and the accepted findings, as `names_of` has them. For a judge in another process."""
        accepted = [(_rule_id(entry.rule), entry.subject, entry.cause) for entry in self._entries]
        accepted += [(found.rule, found.subject, found.cause) for found in self._waived]
        return self.ignored | {_BETWEEN.join(part for part in parts if part is not None) for parts in accepted}

    def _entries_for(self, found: _Waived) -> list[BaselineEntry]:
        return [
            entry
            for entry in self._entries
            if entry.subject == found.subject
            and _rule_id(entry.rule) == found.rule
            and entry.accepts(found.cause, found.message)
        ]

    def settle(self, record: RunRecord, is_shared: bool = False) -> None:
        """Names in the record what was left out. Then reports the baseline's stale entries, or writes it anew.

        If the baseline `is_shared` with servers that the run left out, any entry may be theirs, so none is stale.
        """
        waived, self._waived = list(self._waived), {}
        steps = {(case.id, step.number): step for case in record.cases for step in case.steps}
        subjects: dict[str, set[str]] = {rule: set() for rule in self.ignored}
        for found in waived:
            subjects.setdefault(found.rule, set()).add(found.subject)
            if (step := steps.get((found.case, found.step or 0))) and step.verdict == "passed":
                step.verdict = "ignored" if found.rule in self.ignored else "known"
        record.ignored = [
            Ignored(rule, "ignore" if rule in self.ignored else "baseline", sorted(seen))
            for rule, seen in sorted(subjects.items())
        ]
        if not self.baseline:
            return

        used = {id(entry) for found in waived for entry in self._entries_for(found)}
        unseen = [entry for entry in self._entries if id(entry) not in used]
        played = set(_places_played(record))
        stale = [entry for entry in unseen if not is_shared and _was_reached(entry, played, record)]
        if _RACE in subjects:  # which tools it shows in is chance, so it is gone only when it shows in none
            stale = [entry for entry in stale if _rule_id(entry.rule) != _RACE]
        if self.update:
            accepted = [found for found in waived if found.rule not in self.ignored]
            self._rewrite(self.baseline, record, stale, accepted, steps)
        else:
            record.findings += [self._stale_finding(entry, record) for entry in stale]
        if untested := len(unseen) - len(stale):
            record.notes.append(f"This run did not reach {count(untested, 'finding')} of the baseline.")

    def _stale_finding(self, entry: BaselineEntry, record: RunRecord) -> Finding:
        about = f"{entry.rule} of {entry.subject}" if entry.subject else entry.rule
        return Finding(
            STALE,
            # A search that misses a bug once has not shown that it is gone.
            "warn" if record.command == "fuzz" or entry.is_from_fuzz else "fail",
            f"the baseline accepts {about}, which no longer occurs",
            title="a stale entry in the baseline",
            location=self._source.location(self._source.line(("accepted", self._entries.index(entry)))),
            fix="Remove the entry, or run once with --update-baseline.",
        )

    def _rewrite(
        self,
        path: Path,
        record: RunRecord,
        stale: list[BaselineEntry],
        accepted: list[_Waived],
        steps: dict[tuple[str, int], StepRecord],
    ) -> None:
        entries, added = [entry for entry in self._entries if entry not in stale], 0
        by_key: dict[tuple[str, str, str], list[_Waived]] = defaultdict(list)
        for found in accepted:
            by_key[found.rule, found.subject, found.cause].append(found)
        for (rule, subject, cause), group in by_key.items():
            earlier = [entry for found in group for entry in self._entries_for(found)]
            base = earlier[0] if earlier else BaselineEntry(rule=rule, subject=subject)
            titles = {
                found.case: step.title if (step := steps.get((found.case, found.step or 0))) else ""
                for found in reversed(group)
            }
            seen_in = dict(sorted({**base.seen_in, **titles}.items()))
            # An entry without a cause may also stand for findings of cases that this run did not play.
            is_wider = base.cause is None and base.seen_in.keys() - {case.id for case in record.cases}
            changes = {"cause": None if is_wider else cause, "message": base.message or group[0].message}
            renewed = BaselineEntry(**base.given() | changes | {"seen_in": seen_in})
            entries = [*(entry for entry in entries if entry is not base and entry.key != renewed.key), renewed]
            added += not earlier
        write_baseline(path, entries)
        tally = f"{added} added, {len(stale)} removed"
        record.notes.append(printable(f"Wrote {count(len(entries), 'finding')} to {shown_path(path)}: {tally}."))
        if record.findings:
            record.notes.append("A baseline takes only broken rules. For a step that fails, there is `known`.")
        self._entries = entries


def names_of(violation: Violation) -> Iterator[str]:
    """Its rule, that with its subject, and those with its cause."""
    parts = (violation.rule.id, printable(violation.subject), printable(violation.cause))
    return accumulate(parts, lambda name, part: f"{name}{_BETWEEN}{part}")


def rules_in(left_out: Iterable[str]) -> set[str]:
    return {name.partition(_BETWEEN)[0] for name in left_out}


def _rule_id(name: str) -> str:
    return SAME_RULE.get(name, name)


def _was_reached(entry: BaselineEntry, played: set[tuple[str, str]], record: RunRecord) -> bool:
    """Whether the run would have shown the entry's finding, were it still there."""
    if entry.subject in record.uncalled:
        return False
    is_searched = record.command == "fuzz" or entry.is_from_fuzz
    if is_searched and not any(tool.name == entry.subject and tool.succeeded for tool in record.tools or ()):
        return False
    return bool(played & entry.seen_in.items() if entry.seen_in else played and not record.gaps)


def _places_played(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Each case and step title that ran. A case that did not pass may have stopped before it could show a finding."""
    for case in record.cases:
        if record.verdict_of(case) == "passed":
            yield case.id, ""
            yield from ((case.id, step.title) for step in case.steps)
