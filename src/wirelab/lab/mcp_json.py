"""Reads a server from the mcp.json of Claude Desktop, Cursor or VS Code."""

from pathlib import Path

import json5

from wirelab.errors import InputError, suggestion
from wirelab.lab.targets import Endpoint, Target, parse_target
from wirelab.wire.revisions import SSE, STDIO


def read_server(path: Path, name: str) -> Target:
    config = json5.loads(path.read_text(encoding="utf-8-sig"))
    servers = config.get("mcpServers") or config.get("servers") or {}
    if name not in servers:
        raise InputError(f"{path} has no server '{name}'.{suggestion(name, servers)}")
    entry = servers[name]
    if "url" in entry:
        transport = parse_target(entry["url"], SSE if entry.get("type") == SSE else None).endpoints[0].transport
        return Target(name, (Endpoint(name, transport, entry["url"], headers=entry.get("headers", {})),))
    command = (entry["command"], *entry.get("args", ()))
    return Target(name, (Endpoint(name, STDIO, command=command, env=entry.get("env", {}), cwd=entry.get("cwd")),))
