"""Keeps secrets out of the files that are written, by putting `${env.NAME}` in their place."""

import os
import re
from collections.abc import Iterator
from typing import Any

from wirelab._util import secrets
from wirelab._util.secret_names import is_harmless, is_secret_name, is_setting
from wirelab._util.secret_names import names_a_secret as names_a_secret
from wirelab.program.recording.yaml_text import Filled, escaped

_CREDENTIAL = re.compile(r"\b(?:eyJ[\w-]+\.[\w-]+\.[\w-]*|(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|AKIA)[\w-]{12,})")


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """The texts in JSON data that are secrets by their name or their form."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, str):
        yield from [value] if names_a_secret(name) else _CREDENTIAL.findall(value)


def remember_secrets(value: Any) -> None:
    for secret in secrets_in(value):
        secrets.remember(secret, is_given=False)


def remember_environment() -> None:
    """A variable's name counts only if it would for any report: PWD is no password, and AUTH=true is no secret."""
    for name, value in os.environ.items():
        is_telling = is_secret_name(name) and not is_setting(name, value)
        remember_secrets({name: value} if is_telling else value)


def holds_secret(text: str) -> bool:
    return secrets.redact(text) != text


class Hider:
    def __init__(self) -> None:
        self._variables: dict[str, str] = {}  # by secret

    @property
    def unset(self) -> list[str]:
        """The variables that the user has yet to set."""
        return [name for secret, name in self._variables.items() if os.environ.get(name) != secret]

    def hide(self, text: str, name: str) -> str:
        """`name` is what the text was given as, and names the variable."""
        plain, *rest = secrets.split_off(text)
        if not rest:
            return Filled(self._reference(text, name)) if text and names_a_secret(name) else text
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return Filled(
            escaped(plain) + "".join(self._reference(secret, name) + escaped(after) for secret, after in pairs)
        )

    def hide_unless_harmless(self, value: str, variable: str) -> str:
        """For a server's environment, where a secret may be under any name."""
        if not value or (is_harmless(variable, value) and not holds_secret(value)):
            return value
        return Filled(self._reference(value, variable))

    def _reference(self, secret: str, name: str) -> str:
        return f"${{env.{self.variable_for(secret, name)}}}"

    def variable_for(self, secret: str, name: str) -> str:
        if secret not in self._variables:
            wanted = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name), flags=re.A).strip("_").upper()
            holders = [
                variable for variable, value in os.environ.items() if value == secret and variable.isidentifier()
            ]
            names = (
                f"{wanted or 'SECRET'}{f'_{number}' if number > 1 else ''}"
                for number in range(1, len(self._variables) + 2)
            )
            free = next(candidate for candidate in names if candidate not in self._variables.values())
            self._variables[secret] = holders[0] if holders and wanted not in holders else free
        return self._variables[secret]
