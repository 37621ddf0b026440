"""What was stored reads back: compares a write with what a read shows after it."""

import json
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore import texts
from wirelab.explore.cases import Problem, text_has
from wirelab.explore.operations import Json, Role, terms
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Ref, marks_in
from wirelab.oracles import rules
from wirelab.oracles.records import is_kept, normal_text, record_in, structure_of
from wirelab.program.recording.hiding import names_a_secret
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import leaves, path_of

DRY_RUN = re.compile(r"dry.?run|preview|simulate|validate.?only", re.I)
UPDATES = {"update", "edit", "patch", "modify", "rename", "change"}
_SETS = UPDATES | {"set", "save", "put", "write", "store", "upsert"}
_FETCHES = {"get", "read", "load", "recall", "fetch", "retrieve"}
_CHANGED_ON_PURPOSE = re.compile(
    r"normali[sz]|slug|truncat|clamp|round|saniti[sz]|escap|convert|hash|mask|capped", re.I
)
_FREE_FORM = (texts.TEXT, texts.IDENTIFIER, texts.NUMERIC, texts.EMAIL)
_LONGEST_IN_A_LIST = 40  # a list may show only the start of a longer text


def problems_reading(write: Result, before: Result | None, after: Result, trace: Trace) -> Iterator[Problem]:
    """`before` is the same read ahead of the write, if the thing was there already."""
    words = set(terms(write.operation.name))
    stores = before is None or bool(_SETS & words) or write.operation.role is Role.MAKE
    if any(value is True and DRY_RUN.search(name) for name, value in write.sent.items()):
        return
    if not stores or _CHANGED_ON_PURPOSE.search(str(write.operation.entry.get("description"))):
        return
    owners = [trace[ref.step.key] for ref in write.step.refs.values() if ref.step.key in trace]
    sets_its_owner = before is not None and bool(_SETS & words)
    marks = [*write.marks, *(mark for owner in owners if sets_its_owner for mark in owner.marks)]
    is_single = after.operation.role is Role.READ and bool(after.step.refs)
    found = record_in(after, marks)
    if not found and is_single and (before is None or sets_its_owner) and isinstance(structure_of(after), dict):
        found = ("json",), after.data
    earlier = record_in(before, marks) if before and sets_its_owner else None
    old = earlier[1] if earlier else {}

    for name, sent in write.sent.items():
        field = next((key for key in found[1] if _same_name(key, name)), None) if found else None
        if found and field and _is_another_time(sent, got := found[1][field]):
            what = f"{show_json(sent)} as '{one_line(name)}', but {after.operation.label} gives {show_json(got)}"
            yield _problem(write, after, what, {"match": {path_of((*found[0], field)): {"not": {"const": got}}}})
        if not _is_plain_data(write, name) or (not is_single and len(str(sent)) > _LONGEST_IN_A_LIST):
            continue
        if found and field:
            got = found[1][field]
            is_blank_at_first = before is None and isinstance(sent, str) and not sent.strip()
            if not (is_blank_at_first or is_kept(sent, got) or _is_added(old.get(field), sent, got)):
                what = f"{show_json(sent, 80)} as '{one_line(name)}', but {after.operation.label} gives"
                keys = {"expect": {path_of((*found[0], field)): sent}}
                yield _problem(write, after, f"{what} {show_json(got, 80)}", keys)
        elif is_single and _is_a_fetch(after):
            yield from _mangled(write, after, name, sent)
            replaced = [mark for owner in owners if sets_its_owner for mark in marks_in(owner.sent.get(name))]
            if replaced and after.shows(replaced[0]) and marks_in(sent) and not after.shows(marks_in(sent)[0]):
                what = f"a new '{one_line(name)}', but {after.operation.label} still shows the old one"
                yield _problem(write, after, what, text_has(marks_in(sent)[0]))
    if found and UPDATES & words:
        yield from _overwritten(write, after, old, *found)


def _mangled(write: Result, after: Result, name: str, sent: Any) -> Iterator[Problem]:
    """A text whose mark is shown, but not the rest of it."""
    shown = normal_text(" ".join([after.text, *(str(value) for _, value in leaves(after.data))]))
    for where, text in leaves(sent, (name,)):
        if isinstance(text, str) and (marks := marks_in(text)) and after.shows(marks[0]):
            spellings = (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1])
            is_free = texts.kind_of({}, key_of(where)) in _FREE_FORM
            if is_free and not any(normal_text(one) in shown for one in spellings):
                got = after.text[after.text.index(marks[0]) :][: len(text) + 20]
                what = f"{show_json(text, 80)} as '{one_line(name)}', but {after.operation.label} gives"
                place = next((at for at, value in leaves(after.data, ("json",)) if marks[0] in str(value)), None)
                is_own_field = place and structure_of(after) is not None
                keys = {"expect": {path_of(place): text}} if place and is_own_field else text_has(text)
                yield _problem(write, after, f"{what} {show_json(got, 80)}", keys)


def _overwritten(write: Result, after: Result, old: Json, where: Any, new: Json) -> Iterator[Problem]:
    """An update that resets a field which it was not given."""
    if re.search(r"replac|overwrit|omitted.{0,30}(clear|reset)", str(write.operation.entry.get("description")), re.I):
        return
    for name in write.operation.properties:
        if name not in write.sent and old.get(name) and name in new and old[name] != new[name]:
            message = (
                f"{write.operation.label} was not given '{one_line(name)}', but changed it "
                f"from {show_json(old[name], 80)} to {show_json(new[name], 80)}"
            )
            keys = {"expect": {path_of((*where, name)): old[name]}}
            yield Problem(rules.SIDE_EFFECT, after, message, keys, culprit=write.operation)


def _problem(write: Result, after: Result, what: str, keys: Json) -> Problem:
    operation = write.operation
    return Problem(rules.READ_BACK, after, f"{operation.label} took {what}", keys, culprit=operation)


def _is_plain_data(write: Result, name: str) -> bool:
    """Dates, paths and the like have several spellings, and a secret is not shown again."""
    sent, schema = write.sent[name], write.operation.properties.get(name)
    if sent is None or not isinstance(schema, dict) or isinstance(write.step.arguments.get(name), Ref):
        return False
    if names_a_secret(name) or _CHANGED_ON_PURPOSE.search(str(dig(schema, "description"))):
        return False
    return not isinstance(sent, str) or texts.kind_of(schema, name, sent) in _FREE_FORM


def _is_another_time(sent: Any, got: Any) -> bool:
    """Whether a day has moved, or a moment has, as it does when its offset is dropped. Any spelling will do."""
    if not all(isinstance(one, str) and re.match(r"\d{4}-\d\d-\d\d", one) for one in (sent, got)):
        return False
    try:
        first, second = datetime.fromisoformat(sent), datetime.fromisoformat(got)
    except ValueError:
        return False
    if not sent[10:]:
        return not got[10:] and first != second
    return bool(first.tzinfo and second.tzinfo and abs(first - second) >= timedelta(minutes=1))


def _is_a_fetch(read: Result) -> bool:
    return read.operation.verb == "read" or bool(_FETCHES & set(terms(read.operation.name)))


def _same_name(field: str, argument: str) -> bool:
    return terms(field) == [word for word in terms(argument) if word != "new"]


def _is_added(old: Any, sent: Any, got: Any) -> bool:
    """Some updates take the change, and not the new value."""
    return all(map(is_number, (old, sent, got))) and bool(sent) and is_kept(abs(got - old), abs(sent))
