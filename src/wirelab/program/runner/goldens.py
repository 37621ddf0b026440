"""Holds a step's payload to its `golden` file, and writes that file under `--update`."""

import json
import os
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_text, shown_path, write_file
from wirelab._util.secrets import redact_data
from wirelab._util.templates import as_text
from wirelab.program.matching import Failure, show_apart
from wirelab.program.runner.attempts import Attempt, answer_of
from wirelab.program.runner.replies import Equivalents, Mismatch, compare_answers, type_of
from wirelab.program.runner.views import Answer, document_from, view
from wirelab.program.steps import Step
from wirelab.protocol.revisions import REVISIONS
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import MISSING

FORMAT = 1
GOLDEN, UNUSABLE = "golden", "golden-file"
_SHOWN_PATHS = 10
_OWN_KEYS = ("format", "revision", "variables")


@dataclass(frozen=True)
class _Payload:
    answer: Answer
    variables: dict[str, Any]  # what the run's id and the captures were, so that other values can stand for them


class Goldens:
    """The golden files of one run."""

    def __init__(self, update: bool = False) -> None:
        self.update = update
        self.written: dict[Path, None] = {}
        self._stored: dict[Path, dict[str, Any] | None] = {}
        self._first: dict[Path, _Payload] = {}
        self._lock = threading.Lock()

    def check(
        self, step: Step, attempt: Attempt, path: Path, revision: str, changing: Collection[str], may_write: bool
    ) -> list[Failure]:
        """`changing` names the variables that are new in each execution."""
        answer = answer_of(step, attempt, revision)
        document = redact_data(
            {key: answer.document[key] for key in ("result", "error", "http") if key in answer.document}
        )
        variables = {name: redact_data(attempt.scope[name]) for name in changing if name in attempt.scope}
        now = _Payload(replace(answer, document=document, has_payload=True), variables)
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
        return _failures(_mismatches(_payload(stored, now.answer), now), line, advice)

    def _update(self, step: Step, attempt: Attempt, path: Path, now: _Payload, line: int) -> list[Failure]:
        for template in step.volatile:
            if (found := template.render(attempt.scope)).value(attempt.document) is MISSING:
                return [Failure(GOLDEN, found.text, template.line, ("a volatile value", ""), ("nothing", ""))]
        first = self._first.setdefault(path, now)
        advice = f"another case, row or step gave {shown_path(path)} a different payload"
        if first is not now and (failures := _failures(_mismatches(first, now), line, advice)):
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


def _payload(content: dict[str, Any], like: Answer) -> _Payload:
    document = document_from({key: value for key, value in content.items() if key not in _OWN_KEYS})
    answer = replace(like, outcome=content["outcome"], document=document, revision=content["revision"], volatile={})
    return _Payload(answer, content.get("variables", {}))


def _mismatches(wanted: _Payload, got: _Payload) -> Iterator[Mismatch]:
    equivalents = Equivalents()
    for name in wanted.variables.keys() & got.variables.keys():
        equivalents.add(wanted.variables[name], got.variables[name])
    return compare_answers(wanted.answer, got.answer, equivalents)


def _failures(mismatches: Iterator[Mismatch], line: int, advice: str) -> list[Failure]:
    failures = []
    for found in islice(mismatches, _SHOWN_PATHS):
        kinds = ["" if value is MISSING else type_of(value) for value in (found.left, found.right)]
        wanted, got = zip(show_apart([found.left, found.right]), kinds, strict=True)
        hint = "; it is volatile, but must keep its type" if found.is_volatile else ""
        hint += "; an id or a time belongs in `volatile`" if found.by_form else ""
        failures.append(Failure(GOLDEN, found.path, line, wanted, got, f"{found.path}, {advice}{hint}"))
    if more := sum(1 for _ in mismatches):
        failures[-1] = replace(failures[-1], hint=f"{failures[-1].hint}; {more:,} more paths differ")
    return failures
