"""Finds a stored thing in a result, and compares two results without their clocks."""

import html
import json
import re
import unicodedata
from typing import Any
from urllib.parse import quote

from wirelab._util.source import Where, key_of
from wirelab._util.text import show_json
from wirelab.explore.cases import text_has, text_lacks
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Ref, marks_in, nodes
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import MISSING, leaves, path_of
from wirelab.values.varying import (
    changes_by_itself,
    literal_pattern,
    without_clocks,
)

_WORD = re.compile(r"[^\W\d_]\w+")
_WINDOW = re.compile(r"line|head|tail|length|char|byte", re.I)  # a number that asks for a part of a text
_DRY_RUN = re.compile(r"dry.?run|^(preview|simulate)(.?(only|mode))?$|validate.?only", re.I)  # not `link_preview`


def structure_of(result: Result) -> Any:
    """The result as JSON, unless that is only a text that an SDK has wrapped."""
    data = result.data
    is_wrapped_text = (
        isinstance(data, dict) and len(data) == 1 and all(isinstance(value, str) for value in data.values())
    )
    return data if isinstance(data, dict | list) and not is_wrapped_text else None


def record_in(result: Result, marks: list[str]) -> tuple[Where, Json] | None:
    """The object that holds the most of these marks in its own fields."""
    records = [(where, node) for where, node in nodes(structure_of(result), ("json",)) if isinstance(node, dict)]

    def held(pair: tuple[Where, Json]) -> int:
        own = [value for value in pair[1].values() if isinstance(value, str)]
        return len(set(marks_in(own)) & set(marks))

    best = max(records, key=held, default=None)
    return best if best and held(best) else None


def items_in(result: Result) -> tuple[Where, list[Any]] | None:
    """The list that a result is mainly about: the longest of those at or near its top."""
    lists = [pair for pair in nodes(structure_of(result), ("json",)) if isinstance(pair[1], list) and len(pair[0]) < 4]
    return max((pair for pair in lists if all(isinstance(part, str) for part in pair[0])), key=_size, default=None)


def limits_another_list(result: Result, limit: int) -> bool:
    """Whether its longest list is past a limit that another keeps to, as a graph's edges are past that of its nodes."""
    lists = [it for where, it in nodes(structure_of(result)) if len(where) == 1 and isinstance(it, list)]
    sizes = [len(it) for it in lists if it and isinstance(it[0], dict)]
    return bool(sizes) and min(sizes) <= limit < max(sizes)


def _size(pair: tuple[Where, list[Any]]) -> int:
    return len(pair[1])


def view_of(result: Result) -> dict[Where, Any]:
    """What a result says, by place."""
    if not result.worked:
        return {(): "refused"}
    if (data := structure_of(result)) is None:
        return {("text",): without_clocks(result.text)}
    kept = ((where, value) for where, value in leaves(data, ("json",)) if not changes_by_itself(key_of(where)))
    return {where: without_clocks(value) if isinstance(value, str) else value for where, value in kept}


def change_between(before: Result, after: Result) -> tuple[str, Json] | None:
    """The first way in which a result differs from an earlier one, in words and as an assertion that it does not."""
    old, new = view_of(before), view_of(after)
    if old == new or not before.worked:
        return None
    if not after.worked:
        return f"it is now refused: {show_json(after.text, 100)}", {}
    where = next(place for place in [*old, *new] if old.get(place, MISSING) != new.get(place, MISSING))
    if where not in old:
        return f"it gained {path_of(where)}, {show_json(new[where], 80)}", {"absent": [path_of(where)]}
    became = show_json(new[where], 80) if where in new else "nothing"
    words = f"{path_of(where)} went from {show_json(old[where], 80)} to {became}"
    return words, {"expect": {path_of(where): Ref(before.step, where, None)}}


def normal_text(text: str) -> str:
    """Without the differences that a server may fairly make: case, spacing and the form of accents."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_kept(sent: Any, got: Any) -> bool:
    """Whether a value came back as it was sent, or in a form that may mean the same."""
    if is_number(sent) and is_number(got):
        return bool(sent == got or abs(sent - got) <= 0.00501 + abs(sent) * 1e-12)
    if isinstance(sent, str) and isinstance(got, str):
        return normal_text(sent) in normal_text(got) if sent.strip() else not marks_in(got)
    if isinstance(sent, list) and isinstance(got, list):
        is_same_type = all(type(item) is type(other) for item in sent[:1] for other in got[:1])
        kept = (any(is_kept(item, other) for other in got) for item in sent if str(item).strip())
        return not is_same_type or (all(kept) if sent else not marks_in(got))
    if isinstance(sent, dict) and isinstance(got, dict):
        return all(is_kept(value, got[key]) for key, value in sent.items() if key in got)
    if isinstance(sent, bool) and isinstance(got, int):
        return sent == bool(got)
    return got is not None or not (is_number(sent) or isinstance(sent, bool) or str(sent or "").strip())


def item_change(usual: Result, other: Result) -> tuple[str, Json] | None:
    """A word that the items of one result have and the other's lack, in words and as an assertion.

    What either call was sent is left out, as a result may repeat that.
    """
    sent = {word.casefold() for result in (usual, other) for word in _WORD.findall(str(result.sent))}
    old, new = ([word for word in _item_words(result) if word.casefold() not in sent] for result in (usual, other))
    if gained := [word for word in new if word.casefold() not in usual.text.casefold()]:
        return f"also gives {show_json(gained[0])}", {**text_lacks(gained[0]), "outcome": "ok"}
    lost = [word for word in old if word.casefold() not in other.text.casefold()]
    return (f"leaves out {show_json(lost[0])}", text_has(lost[0])) if lost else None


def _item_words(result: Result) -> list[str]:
    values = (value for where, value in view_of(result).items() if where == ("text",) or int in map(type, where))
    return [word for value in values if isinstance(value, str) for word in _WORD.findall(value)]


def _spellings(text: str) -> list[str]:
    """As it is, and as JSON, Python, CSV, HTML and a URL have it."""
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text), repr(text + '"')[:-2] + "'")
    escaped = (html.escape(text), html.escape(text, quote=False), text.replace('"', '""'), quote(text))
    return list(dict.fromkeys([text, *(each[1:-1] for each in quoted), *escaped]))


def altered_form(text: str, result: Result) -> str | None:
    """What a result has in place of a text, if it shows the text's mark and the text nowhere whole."""
    marks = marks_in(text)
    if not marks or not result.shows(marks[0]):
        return None
    places = [value for _, value in leaves(result.data) if isinstance(value, str)] + [result.text]
    # Markdown escapes with backslashes, and XML has several names for an apostrophe.
    shown = normal_text(" ".join([*places, html.unescape(result.text), re.sub(r"\\(\W)", r"\1", result.text)]))
    if any(normal_text(spelling) in shown for spelling in _spellings(text)):
        return None
    place = next(value for value in places if marks[0] in value)
    rest = place[place.index(marks[0]) :]
    is_a_window = any(is_number(value) and _WINDOW.search(name) for name, value in result.sent.items())
    if is_a_window and normal_text(rest) in normal_text(text):
        return None
    got = rest[: len(text) + 10]
    is_cut_short = re.match(r"(.*?)(\.\.\.|…)", got, re.S)
    return None if is_cut_short and text.startswith(is_cut_short[1].rstrip()) else got


def shows_text(text: str) -> Json:
    """The assertion that a result has this text, in any spelling."""
    return {"match": {"$.text": {"anyOf": [{"pattern": literal_pattern(each)} for each in _spellings(text)[:4]]}}}


def names_a_dry_run(name: str) -> bool:
    return bool(_DRY_RUN.search(name)) and not re.match(r"(?i)no|skip|disable", name)


def promises_no_change(result: Result) -> bool:
    """Whether it is a dry run for certain. A `preview` may as well be a rough version, which is written out."""
    flags = (name for name, value in result.sent.items() if value is True and names_a_dry_run(name))
    about = (f"{name} {dig(result.operation.properties, name, 'description')}" for name in flags)
    return any(re.search(r"dry|only|without|\bnot?\b|nothing|instead|would", text, re.I) for text in about)


def is_a_dry_run(arguments: Json) -> bool:
    return any(value is True and names_a_dry_run(name) for name, value in arguments.items())
