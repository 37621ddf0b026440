"""Small bugs behind switches, in servers that are otherwise healthy. docs/benchmarks.md has the method.

`open/` was studied while working on `wirelab fuzz`. `held_out/` was not until it had been measured, to show how the
fuzzer does on servers that it was not built against. A server's arguments name the bugs to switch on.
"""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

HERE = Path(__file__).parent
PARTS = ("open", "held_out")

# Each kind of bug, with a public report of one like it.
KINDS = {
    "crash": "https://github.com/s-stefanov/actual-mcp/issues/95",
    "dates": "https://github.com/sdebruyn/fabric-dw-mcp-cli/issues/774",
    "false-annotation": "https://github.com/ganhammar/hass-mcp-server/pull/56",
    "hang": "https://github.com/maxkuminov/obsidian-mcp/issues/10",
    "lost-write": "https://github.com/aaronsb/obsidian-mcp-plugin/issues/139",
    "missing-value": "https://github.com/modelcontextprotocol/servers/issues/2044",
    "output-schema": "https://github.com/remotion-dev/remotion/issues/6275",
    "paging": "https://github.com/1mcp-app/agent/issues/411",
    "partial-update": "https://github.com/Tencent/WeKnora/pull/2622",
    "query-syntax": "https://github.com/Dicklesworthstone/mcp_agent_mail/issues/67",
    "serialization": "https://github.com/awslabs/mcp/issues/2023",
    "stale-data": "https://github.com/maximhq/bifrost/issues/4372",
    "stdout": "https://github.com/PhilflowIO/dav-mcp/issues/48",
    "stored-wrong": "https://github.com/bitbonsai/mcpvault/issues/98",
    "template": "https://github.com/cyanheads/mcp-ts-core/issues/490",
    "unchecked-input": "https://github.com/agigante80/actual-mcp-server/issues/174",
}


@dataclass(frozen=True)
class Bug:
    """An entry of a bugs.yaml.

    `names` are what a finding must name: the tool, prompt or start of a URI. There are two when a caller cannot tell
    whether the tool that writes or the one that reads is wrong.

    `calls` prove the bug: the last reply matches the pattern `buggy` with it, and `healthy` without. `$key` stands for
    the latest value of that key in a reply, and `TOOL x20` sends 20 calls at once.
    """

    server: Path
    name: str
    kind: str
    names: list[str]
    calls: list[dict[str, Any]]
    healthy: str
    buggy: str

    @property
    def part(self) -> str:
        return self.server.parent.name


BUGS = [
    Bug(HERE / part / server, name, **entry)
    for part in PARTS
    for server, entries in YAML(typ="safe").load(HERE / part / "bugs.yaml").items()
    for name, entry in entries.items()
]


def command(server: Path, *bugs: str) -> list[str]:
    """What starts a server on stdio, with those bugs."""
    node = shutil.which("node", path=HERE.parents[1] / ".tools" / "node" / "bin") or "node"
    return [sys.executable if server.suffix == ".py" else node, str(server), *bugs]
