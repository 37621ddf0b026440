"""Reads a server from the mcp.json of Claude Desktop, Cursor or VS Code."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import read_text, shown_path
from wirelab._util.source import Source, Where
from wirelab._util.templates import as_text
from wirelab._util.text import json_type
from wirelab.lab.targets import Endpoint, Target, checked_headers, parse_target, split_command
from wirelab.protocol.revisions import SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.wire.codec import dig, objects

# Where each editor keeps the servers: its mcp.json, VS Code's settings.json, and a .code-workspace file.
_SECTIONS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp.servers",), ("settings", "mcp", "servers"))
_TYPES = {"stdio": STDIO, "sse": SSE, "http": STREAMABLE_HTTP, "streamablehttp": STREAMABLE_HTTP}
_EDITOR_FOLDERS = (".vscode", ".cursor")

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])")
_KEY_OR_BRACKET = re.compile(rf"({_STRING})(\s*+:)?|[{{}}\[\]]")
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_VARIABLES = ("env:NAME", "input:ID", "workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator")


class McpJson:
    """An entry is checked only when it is used, so that one server's mistakes and secrets do not stop another."""

    def __init__(self, path: Path) -> None:
        self._source = source = _read(path)
        folder = Path(os.path.abspath(path)).parent
        self._workspace = folder.parent if folder.name in _EDITOR_FOLDERS else folder
        sections = [keys for keys in _SECTIONS if dig(source.data, *keys) is not None]
        if not sections:
            raise source.error(1, 'the file has neither "mcpServers" nor "servers"')
        self.places = {name: (*keys, name) for keys in reversed(sections) for name in self._typed(keys, dict)}
        self._servers: dict[str, Target] = {}

    def server(self, name: str) -> Target:
        if name not in self.places:
            raise InputError(f"{shown_path(self._source.path)} has no server '{name}'.{suggestion(name, self.places)}")
        if name not in self._servers:
            self._servers[name] = Target(name, (self._endpoint(name, self.places[name]).filled({}),))
        return self._servers[name]

    def _endpoint(self, name: str, where: tuple[str, ...]) -> Endpoint:
        entry, error = self._typed(where, dict), self._source.error
        if entry.get("disabled") is True or entry.get("enabled") is False:
            raise error((*where, "disabled" if "disabled" in entry else "enabled"), f"the server '{name}' is disabled")
        declared = self._typed((*where, "type"), str)
        transport = _TYPES.get(re.sub("[-_]", "", declared).lower())
        if declared and not transport:
            raise error((*where, "type"), f"unknown type '{declared}'.{suggestion(declared, ('stdio', 'http', 'sse'))}")
        url_key = next((key for key in ("url", "serverUrl", "httpUrl") if entry.get(key)), None)
        if url_key and transport != STDIO:
            url, headers = self._text((*where, url_key)), self._texts((*where, "headers"))
            try:
                if "://" not in url:
                    raise InputError("the URL must begin with http:// or https://")
                transport = parse_target(url, transport).endpoints[0].transport
                return Endpoint(name, transport, url, headers=checked_headers(headers))
            except InputError as cause:
                raise error((*where, url_key), str(cause)) from None
        if not entry.get("command") or transport not in (None, STDIO):
            needed = '"command"' if transport == STDIO else '"url"' if transport else '"command" or a "url"'
            raise error(where, f"the server '{name}' needs a {needed}")
        cwd = self._workspace / os.path.expanduser(self._text((*where, "cwd")))
        env = {**self._env_file((*where, "envFile")), **self._texts((*where, "env"))}
        return Endpoint(name, STDIO, command=self._command(where, cwd), env=env, cwd=str(cwd))

    def _command(self, where: tuple[str, ...], cwd: Path) -> tuple[str, ...]:
        program, place = os.path.expanduser(self._text((*where, "command"))), (*where, "args")
        arguments = [self._scalar(word, place) for word in self._typed(place, list)]
        if arguments or (cwd / program).is_file():
            return (program, *arguments)
        try:
            return split_command(program)  # Cursor takes a whole command line here
        except InputError as cause:
            raise self._source.error((*where, "command"), str(cause)) from None

    def _env_file(self, where: tuple[str, ...]) -> dict[str, str]:
        if not (name := self._text(where)):
            return {}
        from dotenv import dotenv_values
        from dotenv.parser import parse_stream

        path = self._workspace / os.path.expanduser(name)
        try:
            text = read_text(path)
        except InputError as cause:
            raise self._source.error(where, str(cause)) from None
        for binding in parse_stream(io.StringIO(text)):
            if binding.error:
                statement = binding.original.string
                line = binding.original.line + statement.removesuffix(statement.lstrip()).count("\n")
                raise InputError(f"write this line as NAME=VALUE, and close any quote\n  {shown_path(path)}:{line}")
        return {key: value for key, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}

    def _typed(self, where: tuple[str, ...], kind: type) -> Any:
        """Empty if it is absent."""
        value = dig(self._source.data, *where)
        if value is not None and not isinstance(value, kind):
            wanted = "text" if kind is str else "a list" if kind is list else "an object"
            raise self._source.error(where, f'"{where[-1]}" must be {wanted}, but its type is {json_type(value)}')
        return value or kind()

    def _text(self, where: tuple[str, ...]) -> str:
        return self._scalar(self._typed(where, str), where)

    def _texts(self, where: tuple[str, ...]) -> dict[str, str]:
        given = self._typed(where, dict)
        return {key: self._scalar(value, (*where, key)) for key, value in given.items() if value is not None}

    def _scalar(self, value: Any, where: Where) -> str:
        if isinstance(value, dict | list | None):
            raise self._source.error(
                where, f'"{where[-1]}" holds a value of type {json_type(value)} where text belongs'
            )
        return _VARIABLE.sub(lambda found: self._variable(found[1], where), as_text(value))

    def _variable(self, name: str, where: Where) -> str:
        folder = self._workspace
        fixed = {"workspaceFolder": folder, "workspaceRoot": folder, "workspaceFolderBasename": folder.name}
        fixed |= {"userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep}
        if name in fixed:
            return str(fixed[name])
        if name.startswith("input:"):
            return self._input(name.removeprefix("input:"), where)
        variable, has_default, default = name.removeprefix("env:").partition(":-")
        if not re.fullmatch(r"\w+", variable):
            raise self._source.error(where, f"unknown variable ${{{name}}}.{suggestion(name, _VARIABLES)}")
        if has_default and not os.environ.get(variable):
            return default
        if variable not in os.environ:
            raise self._source.error(where, f"the environment variable {variable} is not set")
        secrets.remember_named({variable: os.environ[variable]})
        return os.environ[variable]

    def _input(self, name: str, where: Where) -> str:
        """The editor would ask. A test must run unattended, so the answer comes from the environment."""
        variable = "WIRELAB_INPUT_" + re.sub(r"\W", "_", name).upper()
        holder = dig(self._source.data, *map(str, where[: where.index("servers")])) if "servers" in where else None
        inputs = objects(dig(holder or self._source.data, "inputs"))
        declared = next((one for one in inputs if one.get("id") == name), {})
        if variable not in os.environ and "default" not in declared:
            raise self._source.error(where, f"${{input:{name}}} needs a value: set the environment variable {variable}")
        value = os.environ.get(variable, as_text(declared.get("default")))
        if declared.get("password") or secrets.is_secret_name(name):
            secrets.remember(value)
        return value


def _read(path: Path) -> Source:
    source, text = Source(path, quotable=False), read_text(path)
    # Blanked, not removed, so that lines and columns stay as they are in the file.
    for extension in (_COMMENT, _TRAILING_COMMA):
        text = extension.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    if not text.strip():
        raise source.error(1, "the file is empty")
    try:
        source.data = json.loads(text)
    except json.JSONDecodeError as error:
        hint = r"; a backslash in a path is written \\" if "escape" in error.msg else ""
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}{hint}"
        raise source.error(error.lineno, f"this is not valid JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise source.error(1, "the file is nested too deeply, or holds a number that is too long") from None
    _note_lines(source, text)
    return source


def _note_lines(source: Source, text: str) -> None:
    keys: list[str] = []
    line, counted = 1, 0
    for found in _KEY_OR_BRACKET.finditer(text):
        if found[2]:
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            keys[-1] = json.loads(found[1])
            source.lines[tuple(keys)] = line
        elif found[0] in "{[":
            keys.append("")
        elif found[0] in "}]":
            keys.pop()
