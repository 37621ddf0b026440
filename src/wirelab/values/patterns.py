"""Text that matches a regular expression. The expression is never run, as a server's could take for ever."""

import re
import string
from functools import lru_cache
from random import Random
from re import _parser as regex_parser  # type: ignore[attr-defined]
from typing import Any

_MAX_SIZE = 4096
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}
_PLAIN = string.ascii_letters + "1234567890"


class Pattern:
    def __init__(self, text: str, shortest: int = 0, longest: int = _MAX_SIZE) -> None:
        self.shortest, self.longest = shortest, longest
        # What JavaScript and Rust spell differently from Python.
        text = re.sub(r"\\p\{Lu\}", "A", re.sub(r"\(\?<(?=\w)", "(?P<", text))
        text = re.sub(r"\\p\{N\w?\}", r"\\d", re.sub(r"\\p\{L\w?\}", "a", text))
        try:
            self._parsed = regex_parser.parse(text)
        except (re.error, OverflowError, RecursionError):
            self._parsed = None

    def text(self, repeats: int = 1, pick: int | Random = 0) -> str | None:
        """Takes each repetition about `repeats` times, and of each choice the first (0), the last (-1) or any."""
        if self._parsed is None:
            return None
        tries = (_matching(self._parsed, count, pick) for count in (repeats, 1, 0, *range(2, 65), self.shortest))
        return next((each for each in tries if self.shortest <= len(each) <= self.longest), None)


def _choose(options: Any, pick: int | Random) -> Any:
    return pick.choice(options) if isinstance(pick, Random) else options[pick]


def _matching(parsed: Any, repeats: int, pick: int | Random) -> str:
    text = ""
    for operator, operand in parsed:
        match operator.name:
            case "LITERAL":
                text += chr(operand)
            case "ANY" | "NOT_LITERAL":
                text += _choose([letter for letter in string.ascii_lowercase if ord(letter) != operand], pick)
            case "IN":
                text += _choose(_members(tuple(operand)), pick)
            case "BRANCH":
                text += _matching(_choose(operand[1], pick), repeats, pick)
            case "SUBPATTERN":
                text += _matching(operand[-1], repeats, pick)
            case "MAX_REPEAT" | "MIN_REPEAT":
                for _ in range(min(max(operand[0], repeats), operand[1], _MAX_SIZE)):
                    text += (part := _matching(operand[2], repeats, pick))
                    if not part or len(text) > _MAX_SIZE:
                        break
        text = text[:_MAX_SIZE]
    return text


@lru_cache(maxsize=256)
def _members(items: tuple[tuple[Any, Any], ...]) -> list[str]:
    """The letters and digits of a character class or, if it has none, whatever else it holds."""

    def holds(kind: str, operand: Any, character: str) -> bool:
        if kind == "CATEGORY":
            return bool(re.match(_CATEGORIES[operand.name.removeprefix("CATEGORY_")], character))
        low, high = operand if kind == "RANGE" else (operand, operand)
        return kind != "NEGATE" and bool(low <= ord(character) <= high)

    negated = items[0][0].name == "NEGATE"
    for characters in (_PLAIN, string.punctuation + " "):
        if found := [
            letter for letter in characters if any(holds(kind.name, it, letter) for kind, it in items) != negated
        ]:
            return found
    kind, operand = items[0]
    return [chr(operand[0] if kind.name == "RANGE" else operand if kind.name == "LITERAL" else 0xE9)]
