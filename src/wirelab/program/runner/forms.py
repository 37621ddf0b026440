"""Recognises fresh ids and clock readings by their form, so that two cases may differ in them."""

import re
import time
from datetime import datetime
from typing import Any

from wirelab.program.recording.changing import names_an_id

_FORMS = re.compile(
    r"""(?<![^\W_])(?:
        (?P<uuid>(?i:[0-9a-f]{8}-[0-9a-f]{4}-[1467][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}))  # 3 and 5 are hashes
      | (?P<ulid>0[0-9A-HJKMNP-TV-Z]{25})
      | (?P<prefix>[a-z]{2,8})_(?=[A-Za-z]{0,40}[0-9])(?P<random>[A-Za-z0-9]{12,64})  # such as cus_NffrFeUfNV2Hib
      | (?P<date>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?P<zone>Z|[+-]\d\d:?\d\d)?)
      | (?P<epoch>[12]\d{9}(?P<finer>(?:\d{3}){0,3})(?:\.\d{1,9})?)
    )(?![^\W_])""",
    re.VERBOSE | re.ASCII,
)
_UNDER_AN_ID_KEY = re.compile(r"([A-Za-z]{1,12}[-_:])?([A-Za-z0-9_-]{8,200})")
_FEWEST_CHANGES = 5  # characters in which two random ids differ; `customer1` and `customer2` are data
_OLDEST_SECONDS = 86_400  # an older time is data. A day covers a clock without a time zone
_FARTHEST_SECONDS = 600  # between two readings. A wrong time zone is at least 15 minutes


def same_form(left: Any, right: Any, key: str = "") -> bool:
    """Whether two values differ only as fresh ids or readings of a clock do. `key` is the name that they are under."""
    if type(left) in (int, float) and type(right) in (int, float):
        return not names_an_id(key) and bool(_FORMS.match(str(left))) and same_form(str(left), str(right))
    if not (isinstance(left, str) and isinstance(right, str)):
        return False
    if masked(left) == masked(right):
        return marks_agree(left, right)
    one, other = _UNDER_AN_ID_KEY.fullmatch(left), _UNDER_AN_ID_KEY.fullmatch(right)
    if not (one and other and names_an_id(key) and len(left) == len(right) and re.search(r"\d", left + right)):
        return False
    same_prefix = one[1] == other[1] or not (one[1] and other[1])
    return same_prefix and sum(map(str.__ne__, left, right)) >= _FEWEST_CHANGES


def masked(text: str) -> str:
    """The text with a mark in place of each id and time. A mark keeps the form, so one form never equals another."""
    return _FORMS.sub(lambda found: f"\0{_form(found)}\0", text)


def marks_agree(left: str, right: str) -> bool:
    """Whether the times in two texts are pairwise equal, or are recent and close together."""
    ours, theirs = list(_FORMS.finditer(left)), list(_FORMS.finditer(right))
    return len(ours) == len(theirs) and all(map(_agree, ours, theirs))


def _form(found: re.Match[str]) -> str:
    if found["date"]:
        return "zoned time" if found["zone"] else "time"
    if found["epoch"]:
        return f"epoch {['s', 'm', 'u', 'n'][len(found['finer']) // 3]}"
    return f"{found['prefix']} id" if found["prefix"] else str(found.lastgroup)


def _agree(one: re.Match[str], other: re.Match[str]) -> bool:
    if one[0] == other[0] or one["uuid"] or one["ulid"]:
        return True
    if one["prefix"]:
        return sum(map(str.__ne__, one[0], other[0])) >= _FEWEST_CHANGES
    try:
        first, second = sorted(map(_seconds, (one, other)))
    except (ValueError, OverflowError, OSError):
        return False
    return first >= time.time() - _OLDEST_SECONDS and second - first <= _FARTHEST_SECONDS


def _seconds(found: re.Match[str]) -> float:
    if found["epoch"]:
        return float(found[0]) / 10.0 ** len(found["finer"])
    return datetime.fromisoformat(found[0]).timestamp()
