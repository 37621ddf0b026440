"""Reads a server from the config file of Claude Desktop, Claude Code, Cursor, VS Code, Codex, Gemini CLI or Zed."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wirelab._util import secrets
from wirelab._util.config_file import read_config
from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import shown_path
from wirelab._util.source import Source, Where
from wirelab._util.templates import as_text
from wirelab._util.text import json_type
from wirelab.lab.targets import Endpoint, Target, checked_headers, parse_target, split_command
from wirelab.protocol.revisions import SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.wire.codec import dig, objects

Keys = tuple[str, ...]

# Where the clients keep their servers. Of two with one name, the earlier wins.
_SECTIONS = (
    ("mcpServers",),
    ("servers",),  # VS Code's mcp.json, its settings.json in two spellings, and a .code-workspace file
    ("mcp", "servers"),
    ("mcp.servers",),
    ("settings", "mcp", "servers"),
    ("context_servers",),  # Zed
    ("mcp_servers",),  # Codex
)
_TYPES = {"stdio": STDIO, "sse": SSE, "http": STREAMABLE_HTTP, "streamablehttp": STREAMABLE_HTTP}
_BRACES = re.compile(r"\$\{([^{}]*)\}")
_BRACES_OR_BARE = re.compile(r"\$\{([^{}]*)\}|\$([A-Za-z_]\w*)")
_EDITOR_VARIABLES = ("env:NAME", "input:ID", "workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator")


@dataclass(frozen=True, eq=False)
class Client:
    variables: re.Pattern[str] | None
    """What a variable looks like; None if the client knows none."""
    passes_unknown: bool = False
    """An unset or unknown variable reaches the program as it is written, and is no error."""
    empties_unset_env: bool = False
    """In the entry's `env`, an unset variable is empty."""
    own_env_first: bool = False
    """A variable that the entry's `env` sets is left for the program to fill in, even if we have one too."""
    reads_dotenv: bool = False
    folder: str = ""
    """The folder that holds the file in a project."""
    follows_user: bool = False
    """The servers of the user's own file start in the current folder."""


EDITOR = Client(_BRACES)  # Cursor and VS Code, and any file that is not known as another's
# It knows no variables itself. Those that have a value are still filled in, for files that are shared between clients.
CLAUDE_DESKTOP = Client(_BRACES, passes_unknown=True, own_env_first=True)
CLAUDE_CODE = Client(_BRACES, passes_unknown=True, follows_user=True)
GEMINI = Client(
    _BRACES_OR_BARE, passes_unknown=True, empties_unset_env=True, reads_dotenv=True, folder=".gemini", follows_user=True
)
CODEX = Client(None, folder=".codex", follows_user=True)
ZED = Client(None, folder=".zed", follows_user=True)


def _client_of(path: Path, section: str, has_projects: bool) -> Client:
    """Tells the client from the file's name, and the key that holds the servers, if one does."""
    if section in ("mcp_servers", "context_servers"):
        return CODEX if section == "mcp_servers" else ZED
    if path.name == "claude_desktop_config.json":
        return CLAUDE_DESKTOP
    if not section or (section == "mcpServers" and (path.name in (".mcp.json", ".claude.json") or has_projects)):
        return CLAUDE_CODE
    if section == "mcpServers" and (path.parent.name == GEMINI.folder or path.name == "settings.json"):
        return GEMINI
    return EDITOR


def _project_folder(client: Client, path: Path) -> Path:
    """The folder in which the client starts the servers of the file at an absolute `path`."""
    folder = path.parent
    if folder.name in (".vscode", ".cursor", client.folder):
        folder = folder.parent
    is_users_own = folder == Path.home() or path.name == ".claude.json" or path.parent.name.lower() == "zed"
    return Path.cwd() if client.follows_user and is_users_own and path.name != ".mcp.json" else folder


@dataclass
class ClientVariables:
    """Fills in the variables of one server's entry."""

    source: Source
    client: Client
    project: Path
    own_env: Collection[str]
    """The names that the entry's `env` sets."""

    def fill(self, text: str, where: Where, for_program: bool) -> str:
        """`for_program` is false for a URL or a header, where nothing further on could fill in a variable."""

        def value_of(found: re.Match[str]) -> str:
            name, is_bare = found[found.lastindex or 1], found.lastindex == 2
            is_own = name in self.own_env and where[-1] == "args"  # as mcp-remote takes its headers
            value = None if is_own and self.client.own_env_first else self._value(name, where)
            if value is not None:
                return value
            if self.client.empties_unset_env and where[-2] == "env":
                return ""
            if is_own or is_bare or (for_program and self.client.passes_unknown and not name.startswith("env:")):
                return found[0]
            if re.fullmatch(r"\w+", variable := name.removeprefix("env:")):
                raise self.source.error(where, f"the environment variable {variable} is not set")
            raise self.source.error(where, f"unknown variable ${{{name}}}.{suggestion(name, _EDITOR_VARIABLES)}")

        return self.client.variables.sub(value_of, text) if self.client.variables else text

    def _value(self, name: str, where: Where) -> str | None:
        folder = self.project
        fixed = {"workspaceFolder": folder, "workspaceRoot": folder, "workspaceFolderBasename": folder.name}
        fixed |= {"userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep}
        if self.client is CLAUDE_CODE and "CLAUDE_PLUGIN_ROOT" not in os.environ:  # a plugin's file lies in its root
            fixed["CLAUDE_PLUGIN_ROOT"] = folder
        if name in fixed:
            return str(fixed[name])
        if name.startswith("input:"):
            return self._input(name.removeprefix("input:"), where)
        variable, has_default, default = name.removeprefix("env:").partition(":-")
        value = os.environ[variable] if variable in os.environ else self._dotenv.get(variable)
        secrets.remember_named({variable: value or ""})
        return default if has_default and not value else value

    @cached_property
    def _dotenv(self) -> dict[str, str]:
        """The first .env that Gemini CLI would find."""
        folders = (self.project, *self.project.parents, Path.home()) if self.client.reads_dotenv else ()
        candidates = (folder / name for folder in folders for name in (f"{self.client.folder}/.env", ".env"))
        if path := next((path for path in candidates if path.is_file()), None):
            from wirelab._util.env_file import read_env_file

            return read_env_file(path)
        return {}

    def _input(self, name: str, where: Where) -> str:
        """VS Code would ask for it. A test must run unattended, so the answer comes from the environment."""
        variable, data = "WIRELAB_INPUT_" + re.sub(r"\W", "_", name).upper(), self.source.data
        holder = dig(data, *map(str, where[: where.index("servers")])) if "servers" in where else None
        declared = next((entry for entry in objects(dig(holder or data, "inputs")) if entry.get("id") == name), {})
        if variable not in os.environ and "default" not in declared:
            raise self.source.error(where, f"${{input:{name}}} needs a value: set the environment variable {variable}")
        value = os.environ.get(variable, as_text(declared.get("default")))
        if declared.get("password") or secrets.is_secret_name(name):
            secrets.remember(value)
        return value


class McpJson:
    """A client's config file. An entry is checked only when it is used, so that its mistakes do not stop another."""

    def __init__(self, path: Path) -> None:
        self._source = source = read_config(path)
        self._path = Path(os.path.abspath(path))
        sections: list[Keys] = [keys for keys in _SECTIONS if dig(source.data, *keys) is not None]
        here, elsewhere = self._project_sections()
        if not (sections or here or elsewhere) and _holds_only_servers(source.data):  # as a Claude Code plugin's does
            sections = [()]
        if not (sections or here or elsewhere):
            raise source.error(1, 'the file has neither "mcpServers" nor "servers", "context_servers" or "mcp_servers"')
        self.places: dict[str, list[Keys]] = {}  # several if only other projects have the name
        for keys in elsewhere:
            for name in _typed(source, keys, dict):
                self.places.setdefault(name, []).append((*keys, name))
        for keys in reversed([*here, *sections]):
            self.places |= {name: [(*keys, name)] for name in _typed(source, keys, dict)}
        self._has_projects = bool(here or elsewhere)
        self._servers: dict[str, Target] = {}

    def _project_sections(self) -> tuple[list[Keys], list[Keys]]:
        """Claude Code's sections for projects: those that hold the current folder, nearest first, and the others."""
        projects = dig(self._source.data, "projects")
        here: list[Keys] = []
        elsewhere: list[Keys] = []
        for folder in sorted(projects if isinstance(projects, dict) else (), key=len, reverse=True):
            if dig(projects, folder, "mcpServers") is not None:
                (here if Path.cwd().is_relative_to(folder) else elsewhere).append(("projects", folder, "mcpServers"))
        return here, elsewhere

    def server(self, name: str) -> Target:
        if name not in self.places:
            raise InputError(f"{shown_path(self._source.path)} has no server '{name}'.{suggestion(name, self.places)}")
        if name not in self._servers:
            where, *others = self.places[name]
            if others:
                folders = ", ".join(sorted(keys[1] for keys in self.places[name]))
                raise self._source.error(
                    where, f"several projects have a server '{name}'; run this in one of {folders}"
                )
            client = _client_of(self._path, where[-2] if where[1:] else "", self._has_projects)
            project = Path(where[1]) if where[0] == "projects" and where[1:] else _project_folder(client, self._path)
            own_env = dig(self._source.data, *where, "env")
            variables = ClientVariables(self._source, client, project, own_env if isinstance(own_env, dict) else ())
            self._servers[name] = Target(name, (_ServerEntry(where, variables).endpoint().filled({}),))
        return self._servers[name]


class _ServerEntry:
    """One server's entry. The `keys` that its methods take start from there."""

    def __init__(self, where: Keys, variables: ClientVariables) -> None:
        self._name, self._where, self._variables = where[-1], where, variables
        self._source, self._client, self._project = variables.source, variables.client, variables.project
        self._data = _typed(self._source, where, dict)

    def endpoint(self) -> Endpoint:
        data = self._data
        if data.get("disabled") is True or data.get("enabled") is False:
            raise self._error(f"the server '{self._name}' is disabled", "disabled" if "disabled" in data else "enabled")
        declared = self._typed(str, "type")
        transport = _TYPES.get(re.sub("[-_]", "", declared).lower())
        if declared and not transport:
            raise self._error(f"unknown type '{declared}'.{suggestion(declared, ('stdio', 'http', 'sse'))}", "type")
        url_key = next((key for key in ("httpUrl", "url", "serverUrl") if data.get(key)), None)
        if url_key and transport != STDIO:
            always_http = url_key == "httpUrl" or self._client in (CODEX, ZED)
            return self._remote(url_key, transport or (STREAMABLE_HTTP if always_http else None))
        if data.get("command") and transport in (None, STDIO):
            return self._local()
        if self._client is ZED and ("settings" in data or data.get("source") == "extension"):
            raise self._error(
                f"the server '{self._name}' is started by a Zed extension; give its command as the TARGET"
            )
        needed = '"command"' if transport == STDIO else '"url"' if transport else '"command" or a "url"'
        raise self._error(f"the server '{self._name}' needs a {needed}")

    def _remote(self, url_key: str, transport: str | None) -> Endpoint:
        url = self._text(url_key, for_program=False)
        headers = self._codex_headers() if self._client is CODEX else self._texts("headers", for_program=False)
        try:
            if "://" not in url:
                raise InputError("the URL must begin with http:// or https://")
            transport = parse_target(url, transport).endpoints[0].transport
            return Endpoint(self._name, transport, url, headers=checked_headers(headers))
        except InputError as cause:
            raise self._error(str(cause), url_key) from None

    def _codex_headers(self) -> dict[str, str]:
        headers = self._texts("http_headers")
        for header, variable in self._texts("env_http_headers").items():
            if os.environ.get(variable, "").strip():  # Codex leaves the header out otherwise
                headers[header] = os.environ[variable]
        if variable := self._text("bearer_token_env_var"):
            if not os.environ.get(variable):
                secrets.remember_if_likely("", "" if variable.isupper() else variable)  # the token, put here by mistake
                raise self._error(f"the environment variable {variable} is not set", "bearer_token_env_var")
            headers["Authorization"] = f"Bearer {os.environ[variable]}"
        return headers

    def _local(self) -> Endpoint:
        # Zed's older form: {"command": {"path": ..., "args": ..., "env": ...}}
        inside = ("command",) if self._client is ZED and isinstance(self._data["command"], dict) else ()
        cwd = self._project / os.path.expanduser(self._text("cwd"))
        program = os.path.expanduser(self._text(*inside, "path" if inside else "command"))
        command = (program, *(self._scalar(word, (*inside, "args")) for word in self._typed(list, *inside, "args")))
        if not command[1:] and self._client is not CODEX and not os.path.isfile(cwd / program):
            try:
                command = split_command(program)  # Cursor takes a whole command line here
            except InputError as cause:
                raise self._error(str(cause), "command") from None
        env = {**self._env_file(), **self._texts(*inside, "env")}
        return Endpoint(self._name, STDIO, command=command, env=env, cwd=str(cwd))

    def _env_file(self) -> dict[str, str]:
        if not (name := self._text("envFile")):
            return {}
        from wirelab._util.env_file import read_env_file

        path = self._project / os.path.expanduser(name)
        if not os.path.exists(path):
            raise self._error(f"{shown_path(path)} cannot be read: there is no such file", "envFile")
        return read_env_file(path)

    def _typed(self, kind: type, *keys: str) -> Any:
        return _typed(self._source, (*self._where, *keys), kind)

    def _text(self, *keys: str, for_program: bool = True) -> str:
        return self._scalar(self._typed(str, *keys), keys, for_program)

    def _texts(self, *keys: str, for_program: bool = True) -> dict[str, str]:
        given = self._typed(dict, *keys).items()
        return {key: self._scalar(value, (*keys, key), for_program) for key, value in given if value is not None}

    def _scalar(self, value: Any, keys: Keys, for_program: bool = True) -> str:
        if not isinstance(value, str | int | float):
            raise self._error(f'"{keys[-1]}" holds a value of type {json_type(value)} where text belongs', *keys)
        return self._variables.fill(as_text(value), (*self._where, *keys), for_program)

    def _error(self, cause: str, *keys: str) -> InputError:
        return self._source.error((*self._where, *keys), cause)


def _holds_only_servers(data: Any) -> bool:
    entries = data.values() if isinstance(data, dict) else ()
    return bool(entries) and all(dig(entry, "command") or dig(entry, "url") for entry in entries)


def _typed(source: Source, where: Keys, kind: type) -> Any:
    """The value at a place, which must be of that kind. An empty one if it is absent."""
    value = dig(source.data, *where)
    if value is not None and not isinstance(value, kind):
        wanted = "text" if kind is str else "a list" if kind is list else "an object"
        raise source.error(where, f'"{where[-1]}" must be {wanted}, but its type is {json_type(value)}')
    return value or kind()
