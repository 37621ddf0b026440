"""Reads a YAML 1.2 file as JSON data, keeping each value's line.

Values are built from the parser's events, not by its loader, so that limits apply before anything is expanded.
libyaml parses a file twenty times faster than ruamel.yaml, but knows only YAML 1.1. So ruamel.yaml has the last word on
each file that libyaml refuses or might read in another way.
"""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import yaml

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.files import read_text
from wirelab._util.source import Source, Where

if TYPE_CHECKING:
    from ruamel.yaml.error import MarkedYAMLError

# The core schema, less what JSON cannot hold. Everything else, dates and `no` included, is text.
_PLAIN_SCALARS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile(r"|~|null|Null|NULL"), lambda _: None),
    (re.compile(r"true|True|TRUE|false|False|FALSE"), lambda text: text.lower() == "true"),
    (re.compile(r"[-+]?[0-9]{1,4000}"), int),
    (re.compile(r"0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}"), lambda text: int(text, 0)),
    (
        re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"),
        lambda text: text if math.isinf(float(text)) else float(text),
    ),
]
_ANY_PLAIN_SCALAR = re.compile("|".join(pattern.pattern for pattern, _ in _PLAIN_SCALARS))
# Tabs, odd line breaks, a byte order mark, a directive, an anchor with punctuation, and a comment that touches `|`.
_READ_IN_TWO_WAYS = re.compile(r"[\t\x85\u2028\u2029\ufeff]|%(?:YAML|TAG)|[&*][\w-]++[:?%@`]|[|>][-+\d]{0,2}#")
_TEXT_TAG = "tag:yaml.org,2002:str"
_BARE_VARIABLE_IN_FLOW = re.compile(r"""[{\[,:]\s*[^"'{\[,:]*\$\{[^}]*\}""")


def read_yaml(path: Path, quotable: bool = True) -> Source:
    return parse_yaml(read_text(path), Source(path, quotable))


def parse_yaml(text: str, source: Source) -> Source:
    source.take_text(text)
    if not _READ_IN_TWO_WAYS.search(text):
        try:
            _Builder(source, yaml.parse(text, yaml.CBaseLoader), yaml.events).build()
            return source
        except (yaml.YAMLError, InputError, ValueError):
            source.data, source.lines = None, {}
    return parse_with_ruamel(text, source)


def parse_with_ruamel(text: str, source: Source) -> Source:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        _Builder(source, YAML(typ="safe", pure=True).parse(text), events).build()
    except ReaderError as error:
        line = text[: error.position].count("\n") + 1
        source.quotable = False
        raise source.error(line, "the file holds a control character; save it as plain UTF-8") from None
    except MarkedYAMLError as error:
        raise _syntax_error(source, error) from None
    except (AssertionError, OverflowError, ValueError) as error:  # the parser's own, for an odd directive or escape
        raise source.error(1, f"this is not valid YAML: {error}") from None
    return source


def _syntax_error(source: Source, error: "MarkedYAMLError") -> InputError:
    line = min((error.problem_mark or error.context_mark).line + 1, len(source.text_lines))
    text = source.text_lines[line - 1]
    if "\t" in text[: len(text) - len(text.lstrip())] or "'\\t'" in str(error.problem):
        return source.error(line, "YAML does not allow a tab here; use spaces")
    if text.startswith("```"):
        return source.error(line, "this is a Markdown fence, not YAML; remove it")
    if "flow" in str(error.context) and _BARE_VARIABLE_IN_FLOW.search(text):
        return source.error(line, 'inside {...} or [...] a variable needs quotes: write "${name}", or one key a line')
    if error.context_mark and "scalar" in str(error.context):
        line = error.context_mark.line + 1
    hint = "; put quotes around text that holds ': '" if "mapping values" in str(error.problem) else ""
    return source.error(line, f"this is not valid YAML: {' '.join(filter(None, (error.problem, error.context)))}{hint}")


class _Builder:
    def __init__(self, source: Source, parsed: Iterator[Any], kinds: ModuleType) -> None:
        """`kinds` has the parser's classes of events, which both parsers name alike."""
        self._kinds = kinds
        self._source = source
        self._events = parsed
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its height
        self._size = 0
        self._deepest = 0

    def build(self) -> None:
        for event in self._events:
            if isinstance(event, self._kinds.NodeEvent):
                is_empty = isinstance(event, self._kinds.ScalarEvent) and not event.value
                if self._source.data is None:
                    self._source.data = self._value(event, ())
                elif not is_empty:
                    raise self._error(event, "a second YAML document begins here; a file holds one")
        if self._source.data is None:
            raise self._source.error(1, "the file is empty")

    def _value(self, event: Any, where: Where) -> Any:
        self._source.lines.setdefault(where, event.start_mark.line + 1)
        if type(event) is self._kinds.ScalarEvent and not (event.tag or event.anchor):  # nearly all are
            self._count(event, 1 + len(event.value) // 64, len(where))
            return _scalar(event)
        if isinstance(event, self._kinds.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias *{event.anchor} has no complete anchor before it")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, len(where) + height)
            return value
        if event.tag and not (event.tag == _TEXT_TAG and isinstance(event, self._kinds.ScalarEvent)):
            raise self._error(event, "YAML tags are not supported; put quotes around text that begins with '!'")
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        # Long text counts for more, or an alias of it could still be expanded to gigabytes.
        self._count(event, 1 + len(getattr(event, "value", "")) // 64, len(where))
        if isinstance(event, self._kinds.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, self._kinds.SequenceStartEvent):
            value = [self._value(item, (*where, index)) for index, item in enumerate(self._children())]
        else:
            value = self._mapping(where)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before, self._deepest - len(where))
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), self._kinds.CollectionEndEvent):
            yield event

    def _mapping(self, where: Where) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, self._kinds.ScalarEvent):
                raise self._error(event, "a key must be text; put quotes around one that begins with '{', '[' or '*'")
            key, here = event.value, (*where, event.value)
            if key in own:
                raise self._error(event, f"duplicate key '{key}'; it is on line {self._source.lines[here]} too")
            self._source.lines[here] = event.start_mark.line + 1
            self._size += len(key) // 64  # its value's count holds the size to the limit
            value = self._value(next(self._events), here)
            if key != "<<" or event.style:
                own[key] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise self._error(event, "'<<' merges mappings only")
                merged = {**part, **merged}
        return {**merged, **own} if merged else own

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        if depth > self._deepest:
            self._deepest = depth
        if depth > limits.FILE_DEPTH:
            raise self._error(event, f"values are nested deeper than the limit of {limits.FILE_DEPTH} levels")
        if self._size > limits.FILE_VALUES:
            raise self._error(
                event, f"with its aliases expanded, the file passes the limit of {limits.FILE_VALUES:,} values"
            )

    def _error(self, event: Any, cause: str) -> InputError:
        return self._source.error(event.start_mark.line + 1, cause)


def _scalar(event: Any) -> Any:
    if not event.style and not event.tag:
        for pattern, convert in _PLAIN_SCALARS if _ANY_PLAIN_SCALAR.fullmatch(event.value) else ():
            if pattern.fullmatch(event.value):
                return convert(event.value)
        return event.value
    # Quoted YAML may spell an emoji as JSON does, in two escapes.
    return event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
