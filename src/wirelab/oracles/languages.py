"""Texts in a known language: other ways to say the same, and how to put an awkward value inside one.

All of these are what people and models really write. None is an attack.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wirelab.values.paths import leaves

_SQL = re.compile(r"\s*(SELECT\s|WITH\s+\w+\s+AS\b|INSERT\s+INTO\s|UPDATE\s+\S+\s+SET\s|CREATE\s+TABLE\s)", re.I)
_QUERY = re.compile(r"\s*SELECT\s[^;]*;?\s*", re.I)
_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_CELLS = re.compile(r"[A-Z]{1,3}[1-9]\d*(:[A-Z]{1,3}[1-9]\d*)?")
_WORD = re.compile(r"[^\W\d_]{3,}")
_PATH = re.compile(r"(/|[A-Za-z]:\\|\w+://)\S*|[\w./-]+\.\w{1,5}")


@dataclass(frozen=True)
class Awkward:
    text: str
    what: str
    is_plain_data: bool = True  # no format gives it a meaning, so a server has no reason to change it


AWKWARD = (
    Awkward("é漢😀", "characters outside ASCII"),
    Awkward("$$5 $& $1", "dollar signs"),
    Awkward("O'Brien", "an apostrophe"),
    Awkward("a; b", "a semicolon"),
    Awkward("100% {x} %s", "a percent sign and braces"),
    Awkward('a, "b" & c', "a comma and quotes", is_plain_data=False),
    Awkward("a -- b ? :c", "dashes and a question mark", is_plain_data=False),
    Awkward("a_b_c < d | e", "signs of markup", is_plain_data=False),
    Awkward(r"C:\1\new", "backslashes", is_plain_data=False),
)
IN_SQL = (*AWKWARD[:-1], Awkward("update or delete it, limit 1", "words of SQL"))  # MySQL escapes with a backslash
# `@@` is the value. Each is played with the rest of the program unchanged.
IN_A_FILE = ("top\r\n@@\r\nend\r\n", "é漢 top\n\n\ttabbed  \n@@\nend")
IN_MARKDOWN = ("\n\n<div>@@</div>\n\n", "\n\n> @@\n\n", "\n\n- a\n    - @@\n\n", "\n\n```\n@@\n```\n\n")


def is_sql(text: object) -> bool:
    return isinstance(text, str) and bool(_SQL.match(text))


def is_sql_in(arguments: object) -> bool:
    return any(is_sql(value) for _, value in leaves(arguments))


def is_query(text: object) -> bool:
    """Whether it is one statement of SQL that only reads."""
    return isinstance(text, str) and bool(_QUERY.fullmatch(text))


def is_cells(text: object) -> bool:
    return isinstance(text, str) and bool(_CELLS.fullmatch(text))


def words_to_vary(text: str) -> list[str]:
    """The words of a text that are data, and not part of its language or of a path."""
    if is_sql(text):
        return [word for literal in _LITERAL.findall(text) for word in _WORD.findall(literal)]
    return [] if _PATH.fullmatch(text) else _WORD.findall(text)


def swapped(text: str, word: str, value: str) -> str:
    """The text with `value` in place of the word, written as its language asks."""

    def swap(part: str, new: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", lambda _: new, part)

    if is_sql(text):
        return _LITERAL.sub(lambda literal: swap(literal[0], value.replace("'", "''")), text)
    return text if _PATH.fullmatch(text) else swap(text, value)


def respellings(text: str) -> Iterator[tuple[str, str]]:
    """Texts that mean the same as this one, each with what is different about it."""
    if is_query(text):
        query = text.strip().rstrip(";")
        yield f"{query} -- note", "a comment at its end"
        yield f"-- note\n{query}", "a comment at its start"
        yield f"/* note */ {query}", "a block comment"
        yield f"\n  {query};\n", "spaces around it and a semicolon"
        yield f"WITH found AS ({query}) SELECT * FROM found", "a WITH clause around it"
        if "'" not in query and '"' not in query:
            yield query.replace(" ", "\n"), "line breaks"
            yield re.sub(r"\b(SELECT|FROM|WHERE|LIMIT)\b", lambda word: word[0].lower(), query), "small letters"
    elif is_cells(text):
        yield text.lower(), "small letters"
        yield re.sub(r"([A-Z]+)(\d+)", r"$\1$\2", text), "absolute references"
