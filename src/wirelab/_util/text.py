"""Makes a user's or a server's data safe to show."""

import json
import re
from collections.abc import Sequence
from typing import Any

from wirelab._util.secrets import redact

# Terminal controls, what XML forbids, lone surrogates, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text without secrets, and with every control character but tab and newline spelt out."""
    return escape_controls(redact(text))


def escape_controls(text: str) -> str:
    """Spells out control characters, but leaves secrets in. For data that the user asked to see."""
    if text.isprintable():
        return text
    lines = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), lines)


def excerpt(text: str | bytes, limit: int = 200) -> str:
    """Printable and at most `limit` long. Secrets go first, so that the cut cannot leave half of one."""
    whole = redact(text.decode(errors="backslashreplace") if isinstance(text, bytes) else text)
    if len(whole) <= limit:
        return printable(whole)
    return f"{printable(whole[:limit])}... ({len(whole):,} characters)"


def one_line(text: str | bytes, limit: int = 200) -> str:
    return " ".join(excerpt(text, limit).split())


def show_json(value: Any, limit: int = 200) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False), limit)


def json_text(value: Any) -> str:
    """Indented JSON with each control character escaped, so that it is safe to print and reads back the same."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if names[shown:] else "")


def json_type(value: Any) -> str:
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")
