"""Places in JSON data: JSONPath (RFC 9535), read and written.

Plain paths are walked directly, which is many times faster than the library.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Final

from wirelab._util.source import Where

if TYPE_CHECKING:
    from jsonpath import JSONPathEnvironment

MISSING: Final[Any] = type("Missing", (), {"__repr__": lambda _: "MISSING"})()

_PLAIN_STEP = re.compile(r"\.([A-Za-z_]\w*)|\[(0|[1-9][0-9]{0,8})\]", re.ASCII)
_PLAIN_PATH = re.compile(rf"\$(?:{_PLAIN_STEP.pattern})*", re.ASCII)
_DASHED_NAME = re.compile(r"\.([A-Za-z_]\w*(?:-\w+)+)")


class PathError(Exception):
    """Not a valid JSONPath."""


class JsonPath:
    def __init__(self, text: str) -> None:
        self.text = text
        self.steps: Where | None = None  # for a singular path
        if _PLAIN_PATH.fullmatch(text):
            self.steps = tuple(name or int(index) for name, index in _PLAIN_STEP.findall(text))
            return
        self._query: Any = _compile(text)
        if self._query.singular_query():
            selectors = [segment.selectors[0] for segment in self._query.segments]
            self.steps = tuple(selector.name if hasattr(selector, "name") else selector.index for selector in selectors)

    @property
    def root(self) -> str | None:
        """The key that the path begins with, if it names one."""
        named = _PLAIN_STEP.match(self.text, 1)
        return str(self.steps[0]) if self.steps else named[1] if named else None

    def value(self, document: Any) -> Any:
        """A singular path gives a value or MISSING; any other gives a list, whatever the data."""
        return [value for _, value in self.select(document)] if self.steps is None else walk(document, self.steps)

    def select(self, document: Any) -> list[tuple[Where, Any]]:
        if self.steps is not None:
            value = walk(document, self.steps)
            return [] if value is MISSING else [(self.steps, value)]
        from jsonpath import JSONPathError

        try:
            matches = list(self._query.finditer(document))
        except JSONPathError as error:
            raise PathError(f"{self.text} cannot be evaluated: {error.args[0]}") from None
        # The library slices text, which the RFC does not.
        return [(found.parts, found.obj) for found in matches if not isinstance(found.parent.obj, str)]


@lru_cache(maxsize=4096)
def json_path(text: str) -> JsonPath:
    return JsonPath(text)


def walk(value: Any, steps: Where) -> Any:
    for step in steps:
        if isinstance(step, str):
            if not isinstance(value, dict) or step not in value:
                return MISSING
            value = value[step]
        elif isinstance(value, list) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return MISSING
    return value


def leaves(value: Any, where: Where = ()) -> Iterator[tuple[Where, Any]]:
    """Each text, number, boolean and null, with its place."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                yield from leaves(item, (*where, key))
            else:  # a generator for each leaf would cost more than all the rest
                yield (*where, key), item
    else:
        yield where, value


def is_within(where: Where, prefixes: Container[Where]) -> bool:
    return any(where[:length] in prefixes for length in range(len(where) + 1))


def path_of(where: Iterable[str | int], root: str = "$") -> str:
    """A place as a JSONPath, which selects it when it is read again."""
    return root + "".join(map(_step_text, where))


def _step_text(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if step.isascii() and step.isidentifier() else f"['{escape_in_path(step)}']"


def escape_in_path(text: str) -> str:
    """Keeps a variable's text inside the quotes that it was put in, of either kind."""
    return json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', "\\u0022").replace("'", "\\u0027")


def _compile(text: str) -> Any:
    from jsonpath import JSONPathError

    if not text.startswith("$"):
        raise PathError(f"a path begins with '$': write '$.{text}'")
    try:
        return _environment().compile(text)
    except (JSONPathError, ValueError, OverflowError, RecursionError) as error:
        bracketed = _DASHED_NAME.sub(r"['\1']", text)
        hint = f"; a name with a dash needs brackets: {bracketed}" if bracketed != text else ""
        raise PathError(f"{text} is not a valid JSONPath: {error.args[0]}{hint}") from None


@cache
def _environment() -> "JSONPathEnvironment":
    from jsonpath import JSONPathEnvironment

    return JSONPathEnvironment(strict=True)
