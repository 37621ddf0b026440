"""Undoes what logging through rich does to a server's log: it wraps lines anywhere, and draws boxes."""

import re
from collections.abc import Iterator
from itertools import pairwise

_BOXES = re.compile(r"[│╭╮╰╯─]")
_INDENT = " " * 8  # at least, on each line of an entry but its first
# An entry's first line has its time only if that has changed, and ends in the place that logged it.
_FIRST_LINE = re.compile(r"(\[[^]]+\]| {8}) +(DEBUG|INFO|WARNING|ERROR|CRITICAL) ")
_PLACE = re.compile(r" \w+\.py:\d+ *$")
_WHOLE_WORD = re.compile(r'(",|(?<!\.py):)$')


def as_one_line(log: str) -> str:
    """The log's words, with those that were wider than their column whole again."""
    return " ".join(" ".join(_joined(entry) for entry in _entries(log)).split())


def _entries(log: str) -> Iterator[list[str]]:
    """Each has a column of its own width."""
    entry: list[str] = []
    for line in log.splitlines():
        is_first = _FIRST_LINE.match(line)
        if is_first or not line.startswith(_INDENT):
            yield entry
            entry = []
        entry.append(_PLACE.sub("", line) if is_first else line)
    yield entry


def _joined(entry: list[str]) -> str:
    margin = max((len(line.rstrip()) for line in entry), default=0)
    pieces = []
    for line, following in pairwise([*entry, ""]):
        text, following = _BOXES.sub(" ", line).rstrip(), _BOXES.sub(" ", following)
        word = text.lstrip()
        is_full = line.startswith(_INDENT) and len(text) == margin - len(" │") * line.rstrip().endswith("│")
        goes_on = following[: len(text) - len(word) + 1].strip()
        is_broken = is_full and goes_on and " " not in word and not _WHOLE_WORD.search(word)
        pieces.append(word if is_broken else f"{word} ")
    return "".join(pieces)
