"""Finds a stored thing in a result, and compares two results without their clocks."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import show_json
from wirelab.explore.operations import Json, terms
from wirelab.explore.results import Result
from wirelab.explore.steps import Ref, marks_in, nodes
from wirelab.protocol.json_schema import is_number
from wirelab.values.paths import MISSING, leaves, path_of
from wirelab.values.varying import names_a_changing_value, names_an_id

_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*|\d\d:\d\d:\d\d[\d.]*|\b\d{10,13}(\.\d+)?\b|[\d.]+ ?(ms|s)\b")
_RESTLESS = {"created", "updated", "modified", "accessed", "view", "hit", "age", "request", "position", "rank"}


def structure_of(result: Result) -> Any:
    """The result as JSON, unless that is only a text that an SDK has wrapped."""
    data = result.data
    is_wrapped_text = isinstance(data, dict) and len(data) == 1 and all(isinstance(one, str) for one in data.values())
    return data if isinstance(data, dict | list) and not is_wrapped_text else None


def record_in(result: Result, marks: list[str]) -> tuple[Where, Json] | None:
    """The object that holds the most of these marks in its own fields."""
    records = [(where, one) for where, one in nodes(structure_of(result), ("json",)) if isinstance(one, dict)]

    def held(pair: tuple[Where, Json]) -> int:
        own = [value for value in pair[1].values() if isinstance(value, str)]
        return len(set(marks_in(own)) & set(marks))

    best = max(records, key=held, default=None)
    return best if best and held(best) else None


def items_in(result: Result) -> tuple[Where, list[Any]] | None:
    """The list that a result is mainly about: the longest of those at or near its top."""
    lists = [pair for pair in nodes(structure_of(result), ("json",)) if isinstance(pair[1], list) and len(pair[0]) < 4]
    return max((pair for pair in lists if all(isinstance(part, str) for part in pair[0])), key=_size, default=None)


def _size(pair: tuple[Where, list[Any]]) -> int:
    return len(pair[1])


@lru_cache(maxsize=1024)
def is_restless(name: str) -> bool:
    """Whether a field of this name changes by itself, or with any call."""
    return (names_a_changing_value(name) and not names_an_id(name)) or bool(_RESTLESS & set(terms(name)))


def view_of(result: Result) -> dict[Where, Any]:
    """What a result says, by place."""
    if not result.worked:
        return {(): "refused"}
    if (data := structure_of(result)) is None:
        return {("text",): _CLOCK.sub("", result.text)}
    kept = ((where, value) for where, value in leaves(data, ("json",)) if not is_restless(key_of(where)))
    return {where: _CLOCK.sub("", value) if isinstance(value, str) else value for where, value in kept}


def change_between(before: Result, after: Result) -> tuple[str, Json] | None:
    """The first way in which a result differs from an earlier one, in words and as an assertion that it does not."""
    old, new = view_of(before), view_of(after)
    if old == new or not before.worked:
        return None
    if not after.worked:
        return f"it is now refused: {show_json(after.text, 100)}", {}
    where = next(one for one in [*old, *new] if old.get(one, MISSING) != new.get(one, MISSING))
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
        is_same_type = all(type(one) is type(other) for one in sent[:1] for other in got[:1])
        kept = (any(is_kept(one, other) for other in got) for one in sent if str(one).strip())
        return not is_same_type or (all(kept) if sent else not marks_in(got))
    if isinstance(sent, dict) and isinstance(got, dict):
        return all(is_kept(value, got[key]) for key, value in sent.items() if key in got)
    if isinstance(sent, bool) and isinstance(got, int):
        return sent == bool(got)
    return got is not None or not (is_number(sent) or isinstance(sent, bool) or str(sent or "").strip())
