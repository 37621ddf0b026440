"""Judges the files that a call changed. Only those that it names count: a server may keep logs and caches."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from xml.parsers import expat

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Problem
from wirelab.explore.model import Model
from wirelab.explore.results import Result, Trace
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.oracles.records import is_a_dry_run, promises_no_change
from wirelab.oracles.registry import of_trace
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import escape_in_path, leaves

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import FileChange

_LARGEST_PART = 2**20  # bytes of one member of an archive that are read
_DATABASE = re.compile(rb"SQLite format 3|.{8}DUCK", re.S)  # opening one may change it


@of_trace
def changed_files(trace: Trace, _: Model) -> Iterator[Problem]:
    # Of calls that overlap, it is not known which made a change.
    for result in (result for result in trace.new if result.changed and not (result.copies or result.step.group)):
        for change in _named(result):
            if problem := _unasked_write(result, change) or _damage(result, change):
                yield problem


def _named(result: Result) -> Iterator["FileChange"]:
    """The files that the arguments name, and those in a folder that they name, less the hidden ones."""
    texts = [value.rstrip("/") for _, value in leaves(result.sent) if isinstance(value, str) and value.strip("/. ")]
    for change in (result.changed or {}).values():
        path = change.path.replace("\\", "/")
        inside = [path[len(text) :] for text in texts if path.startswith(f"{text}/") and change.change == "removed"]
        is_named = any(f"/{path}".endswith((f"/{text}", f"/{text}.{path.rpartition('.')[2]}")) for text in texts)
        is_data = not change.is_folder and not _DATABASE.match(change.after or b"")
        if is_data and (is_named or any("/." not in rest for rest in inside)) and _differs(change):
            yield change


def _differs(change: "FileChange") -> bool:
    """A document that was only saved again has new times in it."""
    before, after = _parts(change.before), _parts(change.after)
    return before != after if before and after else change.before != change.after


def _parts(content: bytes | None) -> dict[str, bytes] | None:
    """The members of a zip archive, such as a workbook, but for its dates. None if it is no such thing."""
    try:
        with zipfile.ZipFile(io.BytesIO(content or b"")) as archive:
            kept = [part for part in archive.infolist() if part.file_size < _LARGEST_PART]
            return {part.filename: archive.read(part) for part in kept if not part.filename.startswith("docProps/")}
    except Exception:  # zipfile lets each decompressor's own error through
        return None


def _unasked_write(result: Result, change: "FileChange") -> Problem | None:
    """Each cause is the one that the same fault has when a read shows it."""
    name, rule, is_sure = _name_of(change), rules.SIDE_EFFECT, True
    if result.operation.hint("readOnlyHint") is True:
        rule, cause, why = rules.ANNOTATION, "", "has readOnlyHint: true"
    elif is_a_dry_run(result.sent):
        cause, why, is_sure = "dry run", "was asked for a dry run", promises_no_change(result)
    elif result.refused and change.before is not None and len(result.changed or ()) == 1:
        # A call that is given a list may have done a part of it.
        is_sure = result.reply.outcome != Outcome.OK and not any(isinstance(v, list) for v in result.sent.values())
        cause, why = "refused", f"was refused with {show_json(result.text, 80)}"
    else:
        return None
    message = f"{result.operation.label} {why}, but {change.change} the file {one_line(name)}"
    keys = {**ANSWERED, "absent": [f"$.files[?@.change == '{change.change}']"]}
    return Problem(rule, result, message, keys, cause, is_observed=is_sure and not is_extreme(result.sent))


def _damage(result: Result, change: "FileChange") -> Problem | None:
    """What an edit has done to the rest of a file."""
    if not (result.worked and change.before and change.after):
        return None
    start = f"{result.operation.label} changed the file {one_line(_name_of(change))}"
    if _is_sound(_parts(change.before)) and (parts := _parts(change.after)) and not _is_sound(parts):
        return Problem(rules.SIDE_EFFECT, result, f"{start}, whose XML is now broken", None, "broken", root="XML")
    extension = os.path.splitext(change.path)[1]
    is_a_copy = extension and sum(str(value).endswith(extension) for _, value in leaves(result.sent)) > 1
    if is_a_copy or not (changed := _respelt_line(change.before, change.after, result.sent)):
        return None
    old, new = changed
    message = f"{start}, and in a line that it was not asked to touch {show_json(old)} became {show_json(new)}"
    keys = {"absent": [f"$.files[?search(@.before, '{_as_pattern(old)}') && !search(@.after, '{_as_pattern(old)}')]"]}
    return Problem(
        rules.SIDE_EFFECT,
        result,
        message,
        keys,
        "other lines",
        root="endings" if old.rstrip("\r\n") == new.rstrip("\r\n") else "",
    )


def _is_sound(parts: dict[str, bytes] | None) -> bool:
    try:
        for content in (content for name, content in (parts or {}).items() if name.endswith(".xml")):
            expat.ParserCreate().Parse(content, True)
    except expat.ExpatError:
        return False
    return parts is not None


def _respelt_line(before: bytes, after: bytes, sent: Any) -> tuple[str, str] | None:
    """A line that the call did not send, and that has kept its words but not its ending, spaces or accents."""
    if b"\0" in before:
        return None
    old, new = (content.decode("utf-8-sig", "replace").splitlines(keepends=True) for content in (before, after))
    texts = [value for _, value in leaves(sent) if isinstance(value, str)]
    now = {_letters(line): line for line in new}
    for line in (line for line in old if line.endswith("\n") and line not in new and re.search(r"\w", line)):
        is_touched = any(_letters(line) in _letters(text) or (text and text in line) for text in texts)
        if not is_touched and now.get(_letters(line), "").endswith("\n"):
            return line, now[_letters(line)]
    return None


def _letters(text: str) -> str:
    return re.sub(r"[^!->@-~]", "", text)  # an encoder puts ? for what it cannot write


def _as_pattern(line: str) -> str:
    return escape_in_path("".join(each if each.isalnum() or each.isspace() else "." for each in line))


def _name_of(change: "FileChange") -> str:
    return re.split(r"[/\\]", change.path)[-1]
