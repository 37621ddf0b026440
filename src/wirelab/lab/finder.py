"""Finds the lab.yaml that applies, and the server that a TARGET names."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wirelab._util.errors import InputError, suggestion
from wirelab.lab.targets import Target, parse_target
from wirelab.protocol.revisions import SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.transports.processes import is_program

if TYPE_CHECKING:
    from wirelab._util.source import Source
    from wirelab.lab.config import LabConfig
    from wirelab.lab.mcp_json import McpJson

_NAME = re.compile(r"[\w-]+")


class Finder:
    """Finds labs and servers by name. It reads each file once, and none before it is needed."""

    def __init__(self, lab_file: Path | None = None, mcp_json: Path | None = None) -> None:
        self._lab_file = lab_file
        self._mcp_json = mcp_json
        self._labs: dict[Path, LabConfig] = {}
        self._parsed: dict[tuple[str, str | None], Target] = {}

    def lab(self, near: Path | None = None) -> "LabConfig | None":
        """Loads the lab.yaml that --lab names, else the nearest above `near`, else above the current folder."""
        starts = [*([Path(os.path.abspath(near)).parent] if near else []), Path.cwd()]
        candidates = (folder / "lab.yaml" for start in starts for folder in (start, *start.parents))
        path = self._lab_file or next((candidate for candidate in candidates if candidate.is_file()), None)
        if path and path not in self._labs:
            from wirelab.lab.config import load_lab

            self._labs[path] = load_lab(path / "lab.yaml" if path.is_dir() else path)
        return self._labs[path] if path else None

    def required_lab(self) -> "LabConfig":
        if config := self.lab():
            return config
        raise InputError("there is no lab.yaml here or above; `wirelab init TARGET` writes one, and --lab names one")

    @cached_property
    def _editor_servers(self) -> "McpJson":
        from wirelab.lab.mcp_json import McpJson

        assert self._mcp_json
        return McpJson(self._mcp_json)

    def names(self) -> list[str]:
        if self._mcp_json:
            return list(self._editor_servers.places)
        return list(config.servers) if (config := self.lab()) else []

    def named(self, name: str, near: Path | None = None) -> Target | None:
        if self._mcp_json:
            return self._editor_servers.server(name)
        config = self.lab(near)
        return config.servers.get(name) if config else None

    def own_server(self, source: "Source", name: str | None, kind: str = "scenario") -> Target:
        """Finds the `server` of a scenario or an eval. It is only ever a name, so such a file cannot run a program."""
        if not name:
            raise source.error((kind,), f"the {kind} names no `server`, so the command needs --target")
        if named := self.named(name, source.path):
            return named
        config = self.lab(source.path)
        if not config:
            cause = f"no lab.yaml was found to say what '{name}' is; write one, or give --target"
            raise source.error(("server",), cause)
        try:
            return config.server(name)
        except InputError as error:
            raise source.error(("server",), str(error)) from None

    def target(self, text: str, transports: Sequence[str] = (), near: Path | None = None) -> Target:
        """Resolves any TARGET. `transports` choose among a named server's, or override what a URL implies."""
        is_plain = "://" in text or text.startswith("docker:") or text.endswith((".py", ".js"))
        if is_plain and self._mcp_json and text in self.names():  # such as "next.js"
            is_plain = False
        if not is_plain and (named := self.named(text, near)):
            return named.only(transports)
        if _NAME.fullmatch(text) and not is_program(text) and (config := self.lab(near)):
            hint = suggestion(text, config.servers)
            if "mean" in hint:
                raise InputError(f"'{text}' is neither a server in lab.yaml nor a command.{hint}")
        key = (text, transports[0] if len(transports) == 1 else None)
        if key not in self._parsed:
            self._parsed[key] = parse_target(*key)
        return self._parsed[key].only(transports)


def one_endpoint(target: Target) -> Target:
    """Keeps only the transport that costs least to reach, for a command that needs one connection."""
    present = {endpoint.transport for endpoint in target.endpoints}
    return target.only([transport for transport in (STREAMABLE_HTTP, SSE, STDIO) if transport in present][:1])
