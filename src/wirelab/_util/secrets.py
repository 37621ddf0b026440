"""Keeps secrets out of everything that is shown or stored.

A secret is remembered where it enters the program and replaced wherever it turns up, since servers echo
tokens into errors and logs. The set is process-wide so that no printing path can lack it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from urllib.parse import parse_qsl, quote, unquote, urlsplit

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"token|secret|passw|credential|auth|cookie|signature|(?:api|\b|_)(?:key|pat|pwd)\b", re.I)
_PLAIN_HEADER = re.compile(r"accept.*|content-.*|host|origin|user-agent|mcp-.*|last-event-id", re.I)
# Shorter values occur by chance, and replacing them would garble the report.
_SHORTEST_NAMED, _SHORTEST_UNNAMED = 4, 8

_placeholders: dict[str, str] = {}
_compiled: tuple[int, re.Pattern[str]] = (0, re.compile(r"(?!)"))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def remember(secret: str, placeholder: str = REDACTED) -> None:
    if len(secret) >= _SHORTEST_NAMED:
        escaped = (json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
        for spelling in (secret, quote(secret, safe="", errors="replace"), *escaped):
            _placeholders.setdefault(spelling, placeholder)


def remember_if_likely(name: str, value: str, placeholder: str = REDACTED) -> None:
    """For values that often are secrets: long ones, and any under a telling name."""
    if is_secret_name(name) or len(value) >= _SHORTEST_UNNAMED:
        remember(value, placeholder)


def remember_named(values: Mapping[str, str]) -> None:
    """For values that seldom are secrets: only those under a telling name, and passwords in URLs."""
    for name, value in values.items():
        if is_secret_name(name):
            remember(value)
        elif "://" in value:
            remember_url(value)


def remember_headers(headers: Mapping[str, str | None]) -> None:
    for name, value in headers.items():
        if value and not _PLAIN_HEADER.fullmatch(name):
            scheme, _, credential = value.partition(" ")
            remember_if_likely(name, credential.strip() if scheme.lower() in ("bearer", "basic", "token") else value)


def remember_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    remember(parts.password or "")
    remember(unquote(parts.password or ""))
    remember_named(dict(parse_qsl(parts.query)))


def remember_arguments(command: Sequence[str]) -> None:
    """The values of `--api-key VALUE`, `TOKEN=VALUE` and their likes."""
    for before, word in pairwise(["", *command]):
        name, equals, value = word.partition("=")
        if "://" in name:
            remember_url(word)
        elif equals:
            remember_named({name: value})
        elif before.startswith("--") and "=" not in before and not word.startswith("-"):
            remember_named({before: word})


def redact(text: str) -> str:
    return _pattern().sub(lambda found: _placeholders[found[0]], text)


def split_off(text: str) -> list[str]:
    """The text in pieces, of which every second one is a secret."""
    return _pattern().split(text)


def _pattern() -> re.Pattern[str]:
    global _compiled
    if _compiled[0] != len(_placeholders):
        longest_first = sorted(list(_placeholders), key=len, reverse=True)  # noqa: C414 - other threads add to it
        _compiled = (len(longest_first), re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})"))
    return _compiled[1]


def remembered() -> dict[str, str]:
    """Each secret with its placeholder, for a child process to `remember` in turn."""
    return dict(_placeholders)


def forget_all() -> None:
    global _compiled
    _placeholders.clear()
    _compiled = (0, re.compile(r"(?!)"))
