"""JSON data as YAML that a person might have typed: quotes only where needed, and short things on one line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line

_PLAIN = re.compile(r"(?:[^\W\d]|[$/]|\./|\.\./)[\w $./@+=,;:!?()\[\]{}*'%&<>|~^-]*")
_PLAIN_IN_FLOW = re.compile(r"[^\W\d][\w ./-]*")
# YAML 1.1's words are quoted too, for editors that still read them so.
_NOT_TEXT = re.compile(r"null|true|false|yes|no|on|off", re.I)
_WIDTH = 100


class Filled(str):
    """Text whose `${name}` are variables. In any other text they are escaped."""


def escaped(text: str) -> str:
    return text if isinstance(text, Filled) else text.replace("${", "$${")


def comment(text: str) -> str:
    return f"# {one_line(text, 400)}"


def mapping_lines(mapping: dict[str, Any], flow_from: int = 2) -> Iterator[str]:
    """Objects that are `flow_from` levels down go on one line where they fit."""
    for key, value in mapping.items():
        name = _scalar(key)
        is_block = isinstance(value, dict) and flow_from > 1
        if not (value and isinstance(value, dict | list)):
            yield f"{name}: {_scalar(value)}"
        elif not is_block and len(line := f"{name}: {_flow(value)}") <= _WIDTH:
            yield line
        else:
            yield f"{name}:"
            inner = mapping_lines(value, flow_from - 1) if isinstance(value, dict) else _list_lines(value)
            yield from (f"  {line}" for line in inner)


def _list_lines(items: list[Any]) -> Iterator[str]:
    for item in items:
        yield from item_lines(item) if item and isinstance(item, dict) else [f"- {_scalar(item)}"]


def item_lines(mapping: dict[str, Any]) -> Iterator[str]:
    for number, line in enumerate(mapping_lines(mapping)):
        yield f"{'  ' if number else '- '}{line}"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return _scalar(value, _PLAIN_IN_FLOW)


def _scalar(value: Any, plain: re.Pattern[str] = _PLAIN) -> str:
    if isinstance(value, dict | list):
        return _flow(value)
    if not isinstance(value, str):
        return json.dumps(value)
    text = escaped(value)
    if plain.fullmatch(text) and not (_NOT_TEXT.fullmatch(text) or ": " in text or text.endswith((":", " "))):
        return text
    if text.isprintable() and "'" not in text and re.search(r'["\\]', text):
        return f"'{text}'"
    spelt = (
        letter if letter.isprintable() and letter != "\\" else letter.encode("unicode_escape").decode()
        for letter in text
    )
    return '"' + "".join(spelt).replace('"', '\\"') + '"'
