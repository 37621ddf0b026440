"""A file's text and where each of its values stands, for messages that point at a line."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wirelab._util.errors import InputError
from wirelab._util.files import shown_path
from wirelab._util.text import excerpt

Where = tuple[str | int, ...]  # the keys and indexes that lead to a value
_PASTED_SPACE = re.compile(r"^ *(-|(- +)?[^\s:]+:)?\xa0")  # as text copied from a web page has


def key_of(where: Where) -> str:
    """The last key on the way to a value."""
    return next((part for part in reversed(where) if isinstance(part, str)), "")


@dataclass
class Source:
    path: Path
    quotable: bool = True  # not if it may hold secrets
    text_lines: list[str] = field(default_factory=list)
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)

    def take_text(self, text: str) -> None:
        self.text_lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))

    def line(self, where: Where) -> int:
        """Of the value, or of the nearest that holds it."""
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where, 1)

    def location(self, line: int) -> str:
        return f"{shown_path(self.path)}:{line}"

    def quote(self, line: int) -> str:
        return excerpt(self.text_lines[line - 1].strip(), 160) if self.quotable and line <= len(self.text_lines) else ""

    def error(self, where: Where | int, cause: str) -> InputError:
        line = where if isinstance(where, int) else self.line(where)
        for near in (line, line - 1):  # the parser may stumble only on the next line
            if 0 < near <= len(self.text_lines) and _PASTED_SPACE.search(self.text_lines[near - 1]):
                cause, line = "a no-break space stands where YAML needs a plain one; type it again", near
                break
        return InputError(f"{cause}\n  {self.location(line)}\n    {self.quote(line)}".rstrip())
