"""The one idea of a value that varies: an id, a clock's reading or a duration, which will be different next time.

It is asked for in three strengths, since a wrong guess costs more in some places than in others:

- `same_form` and `masked` excuse a difference, so they take only what is surely a fresh id or a recent time.
- `without_clocks` and `without_values` strip a text before it is compared with another from the same server.
- `is_opaque`, `changing_spans` and the tests of a name guess what not to pin down. A wrong guess only weakens a check.
"""

import re
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

from wirelab._util.secret_names import words_of as words_of

_ID_WORDS = {"id", "ids", "uuid", "guid", "handle", "token", "cursor", "ref", "session"}
_CHANGING_WORDS = _ID_WORDS | {
    "at", "date", "datetime", "day", "dst", "duration", "elapsed", "epoch", "etag", "expires", "latency", "ms",
    "nonce", "now", "pid", "port", "random", "seq", "sequence", "time", "timestamp", "ts", "uptime", "version",
    "weekday",
}  # fmt: skip
_COUNTER_WORDS = {"created", "updated", "modified", "accessed", "view", "hit", "age", "request", "position", "rank"}

_DATE = r"\d{4}-\d\d-\d\d"
_DATE_AND_TIME = rf"{_DATE}[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?"
_EPOCH = r"[12]\d{9}(?P<finer>(?:\d{3}){0,3})(?:\.\d{1,9})?"  # in seconds, or in thousandths of them, up to three times
_TIME_UNIT = r" ?(?:ms|s|milliseconds|seconds)\b"
# UUIDs of versions 3 and 5 are hashes, so they are data.
_FORMS = re.compile(
    rf"""(?<![^\W_])(?:
        (?P<uuid>(?i:[0-9a-f]{{8}}-[0-9a-f]{{4}}-[1467][0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-[0-9a-f]{{12}}))
      | (?P<ulid>0[0-9A-HJKMNP-TV-Z]{{25}})
      | (?P<prefix>[a-z]{{2,8}})_(?=[A-Za-z]{{0,40}}[0-9])(?P<random>[A-Za-z0-9]{{12,64}})  # such as cus_NffrFeUfNV2Hib
      | (?P<date>{_DATE_AND_TIME}(?P<zone>Z|[+-]\d\d:?\d\d)?)
      | (?P<epoch>{_EPOCH})
    )(?![^\W_])""",
    re.VERBOSE | re.ASCII,
)
_UNDER_AN_ID_KEY = re.compile(r"([A-Za-z]{1,12}[-_:])?([A-Za-z0-9_-]{8,200})")
_FEWEST_CHANGES = 5  # characters in which two random ids differ; `customer1` and `customer2` are data
_OLDEST_SECONDS = 86_400  # an older time is data. A day covers a clock without a time zone
_FARTHEST_SECONDS = 600  # between two readings. A wrong time zone is at least 15 minutes
_TOKEN = re.compile(r"\w(?:[\w.:+-]*\w)?")
_MOMENT = re.compile(rf"{_DATE}|\d:\d\d|\d/\d\d?/\d\d")
_SERIAL = re.compile(
    r"\d{9}|^[A-Za-z]+[-_]\d+$|^[\d.]+(?:ms|s)$|^(?=.*\d)[0-9a-f]{6,}$(?<!^\d{6})(?<!^\d{7})(?<!^\d{8})"
)
_CALENDAR = re.compile(
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*|[AP]M|[A-Z]{1,3}[SD]?T"
)
_BEFORE_ID = re.compile(r"""(?:#|\bp?id\b["']?\s*(?:[:=]|is)?\s*["']?)$""", re.I)
_AFTER_DURATION = re.compile(_TIME_UNIT)
_BEFORE_SECRET = re.compile(r"""(?:password|secret|token|api.?key)["']?\s*(?:[:=]|is:?)\s*["']?$""", re.I)
_CLOCK = re.compile(rf"{_DATE_AND_TIME}|\d\d:\d\d:\d\d[\d.]*|\b{_EPOCH}\b|\b\d[\d.]*{_TIME_UNIT}")
_VALUE = re.compile(r"""^.*(?= is not in list$| at position \d)|[\w-]*\d[\w-]*|"[^"]*"|\B'[^']*'(?:\)$)?""")


def names_an_id(name: str) -> bool:
    return bool(_ID_WORDS & set(words_of(name)[-1:]))


def names_a_changing_value(name: str) -> bool:
    words = words_of(name)
    return bool(_CHANGING_WORDS & {*words[-1:], *(word for word in words[:1] if word in ("day", "elapsed", "uptime"))})


@lru_cache(maxsize=1024)
def changes_by_itself(name: str) -> bool:
    """Whether a field of this name may change between two reads of one thing, as a time or a count of views does."""
    is_counter = any(word.removesuffix("s") in _COUNTER_WORDS for word in words_of(name))
    return is_counter or (names_a_changing_value(name) and not names_an_id(name))


def may_vary(name: str, value: Any) -> bool:
    """Whether a field looks, by its name or its value, like an id or a time."""
    is_made = isinstance(value, str) and (is_opaque(value) or masked(value) != value)
    return is_made or names_a_changing_value(name) or words_of(name)[-1:] in (["created"], ["updated"], ["modified"])


def without_clocks(text: str) -> str:
    """The text less its times and durations."""
    return _CLOCK.sub("", text)


def without_values(text: str) -> str:
    """An error's text less the numbers and quoted values in it, so that one fault reads the same for any input."""
    return _VALUE.sub("", text)


def is_opaque(text: str) -> bool:
    """Whether the text looks machine-made, so that it would not turn up twice by chance."""
    is_mixed = len(text) >= 8 and re.search(r"\d", text) and re.search("[A-Za-z]", text)
    return bool(_TOKEN.fullmatch(text) and not _MOMENT.search(text[:16]) and (is_mixed or _SERIAL.search(text)))


def tokens(text: str) -> Iterator[re.Match[str]]:
    return _TOKEN.finditer(text)


def changing_spans(
    text: str, given: Collection[str], is_known: Callable[[str], bool], numbers: bool
) -> list[tuple[int, int]]:
    """Where a text may change. `given` are words that the client sent. With `numbers`, any number may change."""
    has_moment = any(_MOMENT.search(token[0]) and token[0] not in given for token in tokens(text))
    spans: list[tuple[int, int]] = []
    for token in tokens(text):
        word, before = token[0], text[max(0, token.start() - 20) : token.start()]
        if re.search(r"\d", word):
            changes = numbers or has_moment or is_opaque(word) or bool(_AFTER_DURATION.match(text, token.end()))
        else:
            changes = has_moment and bool(_CALENDAR.fullmatch(word))
        # A short number that the client sent may be an id here by chance.
        is_given = word in given and not (numbers and word.isdigit())
        is_marked = _BEFORE_ID.search(before) or _BEFORE_SECRET.search(before)
        if is_known(word) or (not is_given and (changes or is_marked)):
            joins = spans and not text[spans[-1][1] : token.start()].strip(" ,/")
            spans.append((spans.pop()[0] if joins else token.start(), token.end()))
    return spans


def same_form(left: Any, right: Any, key: str = "") -> bool:
    """Whether two values differ only as fresh ids or readings of a clock do. `key` is the name that they are under."""
    if type(left) in (int, float) and type(right) in (int, float):
        return not names_an_id(key) and bool(_FORMS.match(str(left))) and same_form(str(left), str(right))
    if not (isinstance(left, str) and isinstance(right, str)):
        return False
    if masked(left) == masked(right):
        return marks_agree(left, right)
    first, second = _UNDER_AN_ID_KEY.fullmatch(left), _UNDER_AN_ID_KEY.fullmatch(right)
    if not (first and second and names_an_id(key) and len(left) == len(right) and re.search(r"\d", left + right)):
        return False
    same_prefix = first[1] == second[1] or not (first[1] and second[1])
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


def _agree(left: re.Match[str], right: re.Match[str]) -> bool:
    if left[0] == right[0] or left["uuid"] or left["ulid"]:
        return True
    if left["prefix"]:
        return sum(map(str.__ne__, left[0], right[0])) >= _FEWEST_CHANGES
    try:
        first, second = sorted(map(_seconds, (left, right)))
    except (ValueError, OverflowError, OSError):
        return False
    return first >= time.time() - _OLDEST_SECONDS and second - first <= _FARTHEST_SECONDS


def _seconds(found: re.Match[str]) -> float:
    if found["epoch"]:
        return float(found[0]) / 10.0 ** len(found["finer"])
    return datetime.fromisoformat(found[0]).timestamp()


def literal_pattern(text: str) -> str:
    """Escapes only what both Python's and JSON Schema's regular expressions need escaped."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r")
