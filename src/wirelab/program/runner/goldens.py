"""Holds a step's payload to its `golden` file, and writes that file under `--update`."""

import json
import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_text, shown_path, write_file
from wirelab._util.secrets import redact, redact_data
from wirelab._util.source import Where
from wirelab._util.templates import as_text
from wirelab._util.text import count, first_few, show_json
from wirelab.program.matching import Failure, show_apart
from wirelab.program.runner.attempts import Attempt, answer_of
from wirelab.program.runner.replies import Equivalents, Mismatch, compare_answers, type_of
from wirelab.program.runner.views import ComparedAnswer, document_from, view
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.revisions import REVISIONS
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import MISSING, is_within, path_of, walk

FORMAT = 1
GOLDEN, UNUSABLE = "golden", "golden-file"
_SHOWN_PATHS, _SHOWN_ITEMS = 10, 6  # so that a failure fits on a screen
_OWN_KEYS = ("format", "revision", "variables")


@dataclass(frozen=True)
class _Payload:
    answer: ComparedAnswer
    variables: dict[str, Any]  # what the run's id and the captures were, so that other values can stand for them
    keys: Mapping[str, Collection[str]] = field(default_factory=dict)  # the names that each variable's value goes by


class Goldens:
    """The golden files of one run."""

    def __init__(self, update: bool = False) -> None:
        self.update = update
        self.written: dict[Path, None] = {}
        self._stored: dict[Path, dict[str, Any] | None] = {}
        self._first: dict[Path, _Payload] = {}
        self._lock = threading.Lock()

    def check(
        self,
        step: ScenarioStep,
        attempt: Attempt,
        path: Path,
        revision: str,
        changing: Mapping[str, Collection[str]],
        may_write: bool,
    ) -> list[Failure]:
        """`changing` names the variables that are new in each execution."""
        answer = answer_of(step, attempt, revision)
        document = redact_data(
            {key: answer.document[key] for key in ("result", "error", "http") if key in answer.document}
        )
        variables = {name: redact_data(attempt.scope[name]) for name in changing if name in attempt.scope}
        now = _Payload(replace(answer, document=document, has_payload=True), variables, changing)
        line = step.source.line((*step.where, "golden"))
        try:
            with self._lock:
                stored = self._read(path)
                if self.update and (may_write or (stored and not any(_mismatches(_payload(stored, answer), now)))):
                    return self._update(step, attempt, path, now, line)
        except InputError as error:
            return [Failure(UNUSABLE, "golden", line, ("a golden file", ""), ("none", ""), str(error))]
        if stored is None:
            hint = f"{shown_path(path)} does not exist; `wirelab run --update` writes it"
            return [
                Failure(GOLDEN if self.update else UNUSABLE, "golden", line, ("a golden file", ""), ("none", ""), hint)
            ]
        advice = f"against {shown_path(path)}; if the change is meant, `wirelab run --update` takes it"
        return _failures(_payload(stored, now.answer), now, line, advice)

    def _update(self, step: ScenarioStep, attempt: Attempt, path: Path, now: _Payload, line: int) -> list[Failure]:
        for template in step.volatile:
            if (found := template.render(attempt.scope)).value(attempt.document) is MISSING:
                return [Failure(GOLDEN, found.text, template.line, ("a volatile value", ""), ("nothing", ""))]
        first = self._first.setdefault(path, now)
        advice = f"another case, row or step gave {shown_path(path)} a different payload"
        if first is not now and (failures := _failures(first, now, line, advice)):
            return failures
        stored = self._read(path)
        # A file that still holds is left alone. The newest revision has the most fields, so it has the last word.
        if (
            stored is None
            or REVISIONS.index(stored["revision"]) < REVISIONS.index(now.answer.revision)
            or any(_mismatches(_payload(stored, now.answer), now))
        ):
            self._stored[path] = content = _content(now)
            write_file(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
            self.written[path] = None
        return []

    def _read(self, path: Path) -> dict[str, Any] | None:
        if path not in self._stored:
            text = read_text(path, limits.FRAME_BYTES) if os.path.exists(path) else ""
            content = json_in(text) if text.strip() else None
            if content is not None and not _is_golden(content):
                cause = f"is not a golden file of format {FORMAT}, as {_flaw_in(text)}"
                raise InputError(f"{shown_path(path)} {cause}; mend it or remove it")
            self._stored[path] = content
        return self._stored[path]


def _is_golden(content: Any) -> bool:
    return (
        isinstance(content, dict)
        and content.get("format") == FORMAT
        and content.get("revision") in REVISIONS
        and isinstance(content.get("outcome"), str)
        and isinstance(content.get("variables", {}), dict)
    )


def _as_shown_now(value: Any) -> Any:
    """A stored payload with its secrets hidden as they would be today, whichever were hidden when it was written."""
    if isinstance(value, dict):
        return {_as_shown_now(key): _as_shown_now(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_shown_now(item) for item in value]
    if not isinstance(value, str):
        return value
    return redact(re.sub(r"\$\{env\.(\w+)\}", lambda found: os.environ.get(found[1], found[0]), value))


def _flaw_in(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"line {error.lineno} is not valid JSON ({error.msg})"
    except (ValueError, RecursionError):
        return "it has deeper nesting or a longer number than Wirelab takes"
    return "its `format`, `revision` or `outcome` is missing or wrong, or it holds NaN or Infinity"


def _content(payload: _Payload) -> dict[str, Any]:
    seen = view(payload.answer, (payload.answer.revision,))
    text = json.dumps(seen, ensure_ascii=False)
    used = {
        name: value
        for name, value in sorted(payload.variables.items())
        if isinstance(value, dict | list) or json.dumps(as_text(value), ensure_ascii=False)[1:-1] in text
    }
    return {"format": FORMAT, "revision": payload.answer.revision, **({"variables": used} if used else {}), **seen}


def _payload(content: dict[str, Any], like: ComparedAnswer) -> _Payload:
    document = document_from(_as_shown_now({key: value for key, value in content.items() if key not in _OWN_KEYS}))
    answer = replace(like, outcome=content["outcome"], document=document, revision=content["revision"], volatile={})
    return _Payload(answer, content.get("variables", {}))


def _mismatches(wanted: _Payload, got: _Payload) -> Iterator[Mismatch]:
    equivalents = Equivalents()
    for name in wanted.variables.keys() & got.variables.keys():
        equivalents.add_captured(wanted.variables[name], got.variables[name], got.keys[name])
    return compare_answers(wanted.answer, got.answer, equivalents)


def _failures(wanted: _Payload, got: _Payload, line: int, advice: str) -> list[Failure]:
    failures: list[Failure] = []
    mismatches = list(_mismatches(wanted, got))
    views = [view(payload.answer, (payload.answer.revision,)) for payload in (wanted, got)] if mismatches else []
    while mismatches and len(failures) < _SHOWN_PATHS:
        found = mismatches.pop(0)
        if in_list := _list_changes(found.where, views[0], views[1], mismatches):
            where, lengths, changes = in_list
            mismatches = [other for other in mismatches if not is_within(other.where, {where})]
            hint = f"{first_few(changes, _SHOWN_ITEMS)}; {advice}"
            failures.append(Failure(GOLDEN, path_of(where), line, (lengths[0], ""), (lengths[1], ""), hint))
            continue
        kinds = ["" if value is MISSING else type_of(value) for value in (found.left, found.right)]
        ours, theirs = zip(show_apart([found.left, found.right]), kinds, strict=True)
        hint = "; it is volatile, but must keep its type" if found.is_volatile else ""
        hint += "; an id or a time belongs in `volatile`" if found.by_form else ""
        failures.append(Failure(GOLDEN, found.path, line, ours, theirs, f"{found.path}, {advice}{hint}"))
    if mismatches:
        failures[-1] = replace(failures[-1], hint=f"{failures[-1].hint}; {len(mismatches):,} more paths differ")
    return failures


def _list_changes(
    place: Where, wanted: Any, got: Any, others: list[Mismatch]
) -> tuple[Where, list[str], list[str]] | None:
    """If a list around the place has another length or has shifted: its place and lengths, and what came and went."""
    for where in (place[:depth] for depth in range(1, len(place) + 1)):
        old, new = walk(wanted, where), walk(got, where)
        if not (isinstance(old, list) and isinstance(new, list)):
            continue
        texts = [[json.dumps(item, sort_keys=True) for item in items] for items in (old, new)]
        changes = []
        for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, texts[0], texts[1]).get_opcodes():
            if kind != "equal":
                changes += [f"lost [{at}] {show_json(old[at], 80)}" for at in range(old_start, old_end)]
                changes += [f"gained [{at}] {show_json(new[at], 80)}" for at in range(new_start, new_end)]
        differing = {other.where[len(where) :][:1] for other in others if is_within(other.where, {where})}
        if len(old) != len(new) or len(changes) <= len(differing):
            return where, [count(len(items), "item") for items in (old, new)], changes
    return None
