"""The MCP clients whose config files Wirelab reads: how each one's file is known, and how it fills in variables."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wirelab._util import secrets
from wirelab._util.errors import suggestion
from wirelab._util.source import Source, Where
from wirelab._util.templates import as_text
from wirelab.protocol.wire.codec import dig, objects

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


def client_of(path: Path, section: str, has_projects: bool) -> Client:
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


def project_folder(client: Client, path: Path) -> Path:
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
