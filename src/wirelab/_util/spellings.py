"""Finds a text however it has been escaped or encoded: for a URL, JSON, HTML, a shell, Python's repr, or as base64."""

import base64
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

_SHORTEST_ENCODED = 8  # the base64 of a shorter text turns up by chance
_SHORTEST_EMBEDDED = 8  # a shorter word or number turns up inside others
_BACKSLASHES = r"\\{1,32}"  # each level of JSON inside JSON doubles them
_NAMED = {
    " ": ["+", "%2B"],
    "\n": ["\\n", "\r\n"],
    "\r": ["\\r"],
    "\t": ["\\t"],
    "'": ["&apos;", "'\"'\"'", "'\\''", "''"],
    '"': ["&quot;"],
    "&": ["&amp;"],
    "<": ["&lt;"],
    ">": ["&gt;"],
}
_URL_SAFE = {"+": "-", "/": "_"}


class Spellings:
    """Every spelling of one text. A search is one `in` for each anchor, and compiles nothing until one is found."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._encoded = list(_base64_parts(text))
        # Letters and digits are the same in every spelling.
        self.anchors = [max(re.findall("[A-Za-z0-9]*", form), key=len) for form in (text, *self._encoded)]

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        return (found.span() for found in self._pattern.finditer(text))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        plain = "".join(_run(character, len(list(run))) for character, run in groupby(self._text))
        if len(self._text) < _SHORTEST_EMBEDDED and re.fullmatch("[a-z]+|[0-9]+", self._text):
            # A password of "test" must leave "latest" alone. An escape before it is no part of the word.
            kind = "[0-9]" if self._text.isdigit() else "[A-Za-z]"
            plain = rf"(?:(?<!{kind})|(?<=\\[nrt])|(?<=%\w\w)|(?<=\\x\w\w)|(?<=\\u\w{{4}})){plain}(?!{kind})"
        encoded = ("".join(_character(letter, _URL_SAFE.get(letter)) for letter in form) for form in self._encoded)
        return re.compile("|".join([plain, *encoded]))


def _base64_parts(text: str) -> Iterator[str]:
    """The base64 characters that depend on the text alone, at each of the three offsets that it can have."""
    data = text.encode(errors="replace")
    if len(data) >= _SHORTEST_ENCODED:
        for offset in range(3):
            encoded = base64.b64encode(bytes(offset) + data).decode()
            yield encoded[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3]


def _run(character: str, times: int) -> str:
    if character == "\\":  # as one repeat, or a long run in the text could be split in very many ways
        return rf"(?:\\{{1,4}}u005[Cc]|\\|%(?:25)?5[Cc]|&#92;|&#x5[Cc];){{{times},{times * 32}}}"
    return _character(character) * times


def _character(character: str, also: str | None = None) -> str:
    """A pattern for every spelling of one character."""
    if character.isascii() and character.isalnum():
        return character
    code, utf8 = ord(character), character.encode(errors="replace")
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{_BACKSLASHES}x{byte:02x}" for byte in utf8),
        f"{_BACKSLASHES}(?:x{code:02x}|u{code:08x})",
        f"{_in_json('&')}#(?:0*{code}|x0*{code:x});",
    ]
    # A header's bytes are read as Latin-1.
    literals = dict.fromkeys([*_NAMED.get(character, []), utf8.decode("latin-1"), also or character, character])
    return f"(?:(?i:{'|'.join(escapes)})|{'|'.join(''.join(map(_in_json, literal)) for literal in literals)})"


def _in_json(character: str) -> str:
    """A pattern for a character as it is or in a JSON string, since a server sends any spelling inside JSON."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = "".join(f"{_BACKSLASHES}u{unit}" for unit in units)
    return rf"(?:(?i:{escaped})|\\{{0,31}}{re.escape(character)})"
