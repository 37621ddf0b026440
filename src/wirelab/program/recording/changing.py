"""Guesses which values will be different next time: ids, times and the like. A wrong guess only weakens a check."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from wirelab._util.source import Where
from wirelab._util.source import key_of as key_of
from wirelab.program.recording.hiding import holds_secret
from wirelab.program.recording.observation import words_of

_ID_WORDS = {"id", "ids", "uuid", "guid", "handle", "token", "cursor", "ref", "session"}
_CHANGING_WORDS = _ID_WORDS | {
    "at", "date", "datetime", "day", "dst", "duration", "elapsed", "epoch", "etag", "expires", "latency", "ms",
    "nonce", "now", "pid", "port", "random", "seq", "sequence", "time", "timestamp", "ts", "uptime", "version",
    "weekday",
}  # fmt: skip
_TOKEN = re.compile(r"\w(?:[\w.:+-]*\w)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\d:\d\d|\d/\d\d?/\d\d")
_SERIAL = re.compile(
    r"\d{9}|^[A-Za-z]+[-_]\d+$|^[\d.]+(?:ms|s)$|^(?=.*\d)[0-9a-f]{6,}$(?<!^\d{6})(?<!^\d{7})(?<!^\d{8})"
)
_CALENDAR = re.compile(
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*|[AP]M|[A-Z]{1,3}[SD]?T"
)
_BEFORE_ID = re.compile(r"""(?:#|\bp?id\b["']?\s*(?:[:=]|is)?\s*["']?)$""", re.I)
_AFTER_DURATION = re.compile(r" ?(?:ms|milliseconds|seconds)\b")
_BEFORE_SECRET = re.compile(r"""(?:password|secret|token|api.?key)["']?\s*(?:[:=]|is:?)\s*["']?$""", re.I)


def leaves(value: Any, where: Where = ()) -> Iterator[tuple[Where, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*where, key))
    else:
        yield where, value


def names_an_id(name: str) -> bool:
    return bool(_ID_WORDS & set(words_of(name)[-1:]))


def names_a_changing_value(name: str) -> bool:
    words = words_of(name)
    return bool(_CHANGING_WORDS & {*words[-1:], *(word for word in words[:1] if word in ("day", "elapsed", "uptime"))})


def is_opaque(text: str) -> bool:
    """Whether the text looks machine-made, so that it would not turn up twice by chance."""
    is_mixed = len(text) >= 8 and re.search(r"\d", text) and re.search("[A-Za-z]", text)
    return bool(_TOKEN.fullmatch(text) and not _MOMENT.search(text[:16]) and (is_mixed or _SERIAL.search(text)))


def tokens(text: str) -> Iterator[re.Match[str]]:
    return _TOKEN.finditer(text)


def changing_spans(text: str, given: Collection[str], known: Collection[str], numbers: bool) -> list[tuple[int, int]]:
    """`given` are words that the client sent, and `known` are words known to change. With `numbers`, any number may."""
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
        if word in known or holds_secret(word) or (not is_given and (changes or is_marked)):
            joins = spans and not text[spans[-1][1] : token.start()].strip(" ,/")
            spans.append((spans.pop()[0] if joins else token.start(), token.end()))
    return spans


def literal_pattern(text: str) -> str:
    """Escapes only what both Python's and JSON Schema's regular expressions need escaped."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r")
