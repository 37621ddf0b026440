"""`${name}` in a value. Found once, when the file is read, so that what a variable holds is never scanned."""

import json
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import suggestion
from wirelab._util.secret_names import is_harmless
from wirelab._util.text import json_type

Scope = Mapping[str, Any]
ENV = "env."

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
_FIELDS = re.compile(r"\.([^.\[\]]+)|\[([0-9]{1,9})\]")
_DEFAULT = ":-"


class UnsetVariable(KeyError):
    """A variable has no value, as the step that captures it has not passed."""


class TemplateError(Exception):
    """A variable's value does not fit where it is used."""


class Template:
    """A JSON value with variables in it."""

    def __init__(self, value: Any, escape: Callable[[str], str] | None = None) -> None:
        """`escape` is applied to text that goes inside longer text."""
        self.names: list[str] = []
        self._escape = escape
        self.render: Callable[[Scope], Any] = self._compile(value) or (lambda _: value)

    def _compile(self, value: Any) -> Callable[[Scope], Any] | None:
        """None for a value with nothing to replace."""
        if isinstance(value, str):
            return self._compile_text(value, keep_type=True)
        if isinstance(value, list):
            items = [(item, self._compile(item)) for item in value]
            if any(render for _, render in items):
                return lambda scope: [render(scope) if render else item for item, render in items]
        if isinstance(value, dict):
            pairs = [(key, self._compile_text(key), item, self._compile(item)) for key, item in value.items()]
            if any(render_key or render for _, render_key, _, render in pairs):
                return lambda scope: {
                    render_key(scope) if render_key else key: render(scope) if render else item
                    for key, render_key, item, render in pairs
                }
        return None

    def _compile_text(self, text: str, keep_type: bool = False) -> Callable[[Scope], Any] | None:
        first, *rest = _REFERENCE.split(text) if "${" in text else (text,)
        if not rest:
            return None
        pieces = list(zip(rest[::2], rest[1::2], strict=True))
        self.names += [name for name, _ in pieces if name is not None]
        if keep_type and not first and len(pieces) == 1 and pieces[0][0] is not None and not pieces[0][1]:
            only = pieces[0][0]
            return lambda scope: look_up(scope, only)
        return lambda scope: (
            first
            + "".join(
                [("${" if name is None else self._inline(name, look_up(scope, name))) + after for name, after in pieces]
            )
        )

    def _inline(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            return self._escape(value) if self._escape else value
        if isinstance(value, dict | list):
            raise TemplateError(f"${{{name}}} holds an {json_type(value)}, which does not fit inside longer text")
        return json.dumps(value)


def variable_in(name: str, variables: Container[str]) -> str:
    """The variable that `name` or `name.field` refers to, or nothing. A variable's own name may have dots in it."""
    if name in variables:
        return name
    stems = [name[: found.start()] for found in _FIELDS.finditer(name)] if not name.startswith(ENV) else []
    return next((stem for stem in reversed(stems) if stem in variables and not _FIELDS.sub("", name[len(stem) :])), "")


def look_up(scope: Scope, name: str) -> Any:
    """The value of `name`, `name.field` or `name[0]`."""
    if name in scope:
        return scope[name]
    if not (reached := variable_in(name, scope)):
        raise UnsetVariable(name)
    value = scope[reached]
    for found in _FIELDS.finditer(name, len(reached)):
        part = found[1] or found[2]
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and len(part) < 10 and int(part) < len(value):
            value = value[int(part)]
        else:
            hint = suggestion(part, value) if isinstance(value, dict) else f" Its type is {json_type(value)}."
            raise TemplateError(f"${{{reached}}} has no '{part}'.{hint}")
        reached += found[0]
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def references(value: Any, where: tuple[str | int, ...] = ()) -> Iterable[tuple[tuple[str | int, ...], str]]:
    """Each variable's name, with the place where it is used."""
    return _references(value, where) if "${" in str(value) else ()  # most values have none, and walking them is slow


def _references(value: Any, where: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(value, str):
        yield from ((where, found[1]) for found in _REFERENCE.finditer(value) if found[1] is not None)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            for part in (key, item):
                if isinstance(part, dict | list) or (isinstance(part, str) and "${" in part):
                    yield from _references(part, (*where, key))


def from_environment(name: str) -> str:
    """The value of `env.NAME` or `env.NAME:-default`. If it may be a secret, reports show the variable in its place."""
    variable, has_default, default = name.removeprefix(ENV).partition(_DEFAULT)
    if has_default and not os.environ.get(variable):  # unset or empty, as in a shell
        secrets.remember_named({variable: default})
        return default
    if variable not in os.environ:
        raise TemplateError(f"the environment variable {variable} is not set")
    if not is_harmless(variable, os.environ[variable]):
        secrets.remember_if_likely(variable, os.environ[variable], f"${{{ENV}{variable}}}")
    return os.environ[variable]
