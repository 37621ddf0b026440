"""Reads .env files."""

import re
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from wirelab._util.errors import InputError
from wirelab._util.files import read_text, shown_path

# The start of a line that means to set a variable, in the syntax of .env or of a shell.
_ASSIGNMENT = re.compile(r"\s*(?:export +|set +|\$env:)?(\w*)")


def read_env_file(path: Path, unambiguous: str | None = None) -> dict[str, str]:
    """Reads the variables of a .env file. A line that cannot be read is an error, which never quotes it.

    With `unambiguous`, a pattern of names, only the lines that set those are checked, and more strictly: each must
    have a value, and no two may differ.
    """
    text = read_text(path)
    values: dict[str, str | None] = {}
    for binding in parse_stream(StringIO(text)):
        start = _ASSIGNMENT.match(binding.original.string)
        assert start
        name, cause = start[1], None
        if unambiguous is None:
            cause = binding.error and "write this line as NAME=VALUE, and close any quote"
        elif re.fullmatch(unambiguous, name):
            if binding.key != name or binding.value is None:
                cause = f"write this line as {name}=VALUE, and close any quote"
            elif values.get(name) not in (None, "", binding.value):
                cause = f"{name} is set twice, to different values"
            values[name] = binding.value
        if cause:
            line = binding.original.line + start[0].count("\n")
            raise InputError(f"{cause}\n  {shown_path(path)}:{line}")
    return {name: value for name, value in dotenv_values(stream=StringIO(text)).items() if value is not None}
