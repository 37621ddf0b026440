"""Turns a folder of `{{argument}}` templates into prompts.

A template may open with a TOML header between two lines of `+++`, which describes it and its arguments.
"""

import re
import tomllib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from services.toolbox.folder import FolderError, TextFile, read_folder

_HEADER = re.compile(r"\s*\+\+\+[ \t]*\n(.*?)^\+\+\+[ \t]*$", re.DOTALL | re.MULTILINE)
_PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")


class ArgumentError(Exception):
    """Arguments that do not fit a template."""


class Argument(BaseModel, extra="forbid", strict=True):
    description: str = ""
    default: str | None = None
    choices: list[str] = []

    def explanation(self) -> str | None:
        choices = f"One of: {', '.join(self.choices)}." if self.choices else ""
        default = f"Default: {self.default}." if self.default else ""
        return " ".join(filter(None, [self.description, choices, default])) or None


class _Header(BaseModel, extra="forbid", strict=True):
    title: str | None = None
    description: str | None = None
    arguments: dict[str, Argument] = {}


class Template(_Header):
    name: str
    body: str

    def render(self, values: dict[str, str]) -> str:
        if unknown := [name for name in values if name not in self.arguments]:
            raise ArgumentError(f"{self.name} has no argument {unknown[0]}; it takes: {', '.join(self.arguments)}")
        filled = {name: self._value(name, values.get(name)) for name in self.arguments}
        return _PLACEHOLDER.sub(lambda placeholder: filled[placeholder[1]], self.body)

    def _value(self, name: str, given: str | None) -> str:
        argument = self.arguments[name]
        # Forms send an empty text for a field that was left blank.
        value = given or argument.default
        if value is None:
            raise ArgumentError(f"{self.name} needs the argument {name}")
        if argument.choices and value not in argument.choices:
            raise ArgumentError(f"{name} must be one of: {', '.join(argument.choices)}")
        return value


def load_templates(folder: Path) -> list[Template]:
    templates: dict[str, Template] = {}
    for file in read_folder(folder, {".md", ".txt"}):
        template = _parse(file)
        if templates.setdefault(template.name, template) is not template:
            raise FolderError(file.path, f"another file already defines the prompt {template.name}")
    return list(templates.values())


def _parse(file: TextFile) -> Template:
    header, start = _parse_header(file)
    body = file.text[start:].strip()
    if not body:
        raise FolderError(file.path, "the prompt has no text", 1)
    used = {found[1]: found.start() for found in _PLACEHOLDER.finditer(file.text, start)}
    if header.arguments:
        for name, position in used.items():
            if name not in header.arguments:
                problem = f"{{{{{name}}}}} is not among the header's arguments: {', '.join(header.arguments)}"
                raise FolderError(file.path, problem, _line_at(file, position))
    for name, argument in header.arguments.items():
        if name not in used:
            raise FolderError(file.path, f"the text never uses {{{{{name}}}}}", _line_of_key(file, "arguments", name))
        if argument.choices and argument.default not in [None, *argument.choices]:
            line = _line_of_key(file, "arguments", name, "default")
            raise FolderError(file.path, f"the default of {name} is not one of its choices", line)
    return Template(
        name=str(file.name.with_suffix("")),
        title=header.title,
        description=header.description,
        arguments=header.arguments or {name: Argument() for name in used},
        body=body,
    )


def _parse_header(file: TextFile) -> tuple[_Header, int]:
    """The header, and where the text after it starts."""
    found = _HEADER.match(file.text)
    if not found:
        if file.text.lstrip().startswith(("+++", "---")):
            raise FolderError(file.path, "a header is TOML, with a line of +++ above it and another below", 1)
        return _Header(), 0
    # Blank lines in front make the parser count lines as an editor does.
    toml = "\n" * (_line_at(file, found.start(1)) - 1) + found[1]
    try:
        return _Header.model_validate(tomllib.loads(toml)), found.end()
    except tomllib.TOMLDecodeError as error:
        raise FolderError(file.path, f"the header is not TOML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        keys = [key for key in first["loc"] if isinstance(key, str)]
        problem = "unknown key" if first["type"] == "extra_forbidden" else first["msg"].lower()
        raise FolderError(file.path, f"{'.'.join(keys)}: {problem}", _line_of_key(file, *keys)) from None


def _line_of_key(file: TextFile, *keys: str) -> int:
    position = 0
    for key in keys:
        if found := re.compile(rf"(?<![\w-]){re.escape(key)}[\"']?[ \t]*[=.\]]").search(file.text, position):
            position = found.start()
    return _line_at(file, position)


def _line_at(file: TextFile, position: int) -> int:
    return file.text.count("\n", 0, position) + 1
