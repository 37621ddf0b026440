"""What `init` writes for servers that we did not write passes at once."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.docs import example
from tests.support.node_tools import TOOLS, node_tool

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_server_everything():
    tools = "echo,get-sum,get-env,get-resource-reference"
    assert wirelab("init", shlex.join(node_tool("mcp-server-everything")), "--tools", tools).status == 0
    ran = wirelab("run", "scenarios")
    assert ran.status == 0, ran.out
    written = Path("scenarios/everything/tools.mcp.yaml").read_text(encoding="utf-8")
    assert "The sum of 1 and 1 is 2." in written and "$.json.PATH" not in written


def test_a_node_server_that_starts_slowly():
    node = node_tool("mcp-inspector")[0]
    Path("node_modules").symlink_to(TOOLS / "npm" / "node_modules")
    Path("server.mjs").write_text(example("server.mjs"))
    assert wirelab("init", shlex.join([node, "server.mjs"]), "--tools", "all").status == 0

    # Slow enough to be sent our second request, which must not make it fall back to the handshake era.
    Path("late.mjs").write_text('await new Promise((go) => setTimeout(go, 1500)); await import("./server.mjs");')
    ran = wirelab("run", "scenarios", "--target", shlex.join([node, "late.mjs"]), "--protocol", "2026-07-28")
    assert ran.status == 0, ran.out
