"""Reads another program's config file, in JSON with comments or in TOML, and notes the line of each key."""

import contextlib
import json
import re
import tomllib
from pathlib import Path

import pyjson5

from wirelab._util.files import read_text
from wirelab._util.source import Source

_MAX_DEPTH = 200  # far past any real file, and well within Python's limit on recursion
# The parsers give no places, so these find the keys again.
_JSON_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(\s*+:)?|//[^\n]*|/\*.*?(?:\*/|\Z)|[{}\[\]]', re.S)
_TOML_LINE = re.compile(r"[ \t]*(?:\[([^\[\]]+)\]|([\w\"'. -]+)=)")


def read_config(path: Path) -> Source:
    """Reads TOML if the name ends in .toml, else JSON. No error quotes the file, as it may hold secrets."""
    source, text = Source(path, quotable=False), read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise source.error(1, "the file is empty")
    (_parse_toml if path.suffix.lower() == ".toml" else _parse_json)(source, text)
    return source


def _parse_json(source: Source, text: str) -> None:
    _scan_json(source, text)
    try:
        source.data = pyjson5.decode(text, maxdepth=_MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise source.error(1, "the file is nested too deeply") from None
    except pyjson5.Json5DecoderException as error:
        cause, _, place = str(error.message).partition(" near ")
        before = text[: int(place.partition(",")[0] or 1)].split("\n")
        cause = re.sub(r"U\+([\da-f]{4})", lambda code: repr(chr(int(code[1], 16))), re.sub(r"b'(.*?)'", r"\1", cause))
        cause = f"{cause.lower().removesuffix(' starting')} at column {len(before[-1])}"
        raise source.error(len(before), f"this is not valid JSON: {cause}") from None


def _scan_json(source: Source, text: str) -> None:
    """Notes the line of each key, and refuses a lone backslash, which JSON5 would drop from a Windows path."""
    keys: list[str] = []
    line, counted = 1, 0
    for token in _JSON_TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[1]:
            try:
                string = json.loads(token[1], strict=False)
            except json.JSONDecodeError as error:
                cause = r"a backslash in a path is written \\" if "escape" in error.msg else "a quote is not closed"
                raise source.error(line, f"this is not valid JSON: {cause}") from None
            if token[2] and 0 < len(keys) <= _MAX_DEPTH:
                keys[-1] = string
                source.lines[tuple(keys)] = line
        elif token[0] in ("{", "["):
            keys.append("")
        elif token[0] in ("}", "]"):
            del keys[-1:]


def _parse_toml(source: Source, text: str) -> None:
    try:
        source.data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+), ", str(error))
        hint = "; write a Windows path in single quotes" if re.search(r"Unescaped|hex value", str(error)) else ""
        cause = f"this is not valid TOML: {str(error).replace(place[0], 'at ') if place else error}{hint}"
        raise source.error(int(place[1]) if place else text.count("\n") + 1, cause) from None
    except (RecursionError, ValueError):
        raise source.error(1, "the file is nested too deeply, or holds a number that is too long") from None
    table: tuple[str, ...] = ()
    for number, line in enumerate(text.split("\n"), 1):
        if found := _TOML_LINE.match(line):
            with contextlib.suppress(tomllib.TOMLDecodeError):  # a line inside a long string or a list
                keys = _toml_keys(found[1] or found[2])
                table, keys = (keys, ()) if found[1] else (table, keys)
                source.lines.setdefault((*table, *keys), number)


def _toml_keys(dotted: str) -> tuple[str, ...]:
    keys, nested = [], tomllib.loads(f"[{dotted}]")
    while nested:
        [(key, nested)] = nested.items()
        keys.append(key)
    return tuple(keys)
