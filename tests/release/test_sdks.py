"""A first server on each SDK passes `check`, and all that is found on it is known to be the SDK's."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.checking import HANDSHAKE, examine
from tests.support.cli import wirelab
from tests.support.docs import example
from tests.support.node_tools import TOOLS, node_tool
from tests.support.releases import python_with

pytestmark = pytest.mark.usefixtures("empty_folder")

SERVERS = ROOT / "tests/servers/quick_starts"
EVERYWHERE = {"any-cursor", "bad-input-ignored", "batch", "missing-resource"}


def python(interpreter, server_class):
    return [interpreter, str(SERVERS / "python_sdk.py"), server_class]


def node(script):
    """Node looks for packages beside the script, so the scripts are copied to the current folder."""
    program, _ = node_tool("mcp-server-memory")
    Path("node_modules").symlink_to(TOOLS / "npm/node_modules", target_is_directory=True)
    for each in SERVERS.glob("*.mjs"):
        shutil.copy(each, ".")
    return [program, script]


SDKS = {
    "python-1": (
        lambda: python(python_with("mcp==1.30.0"), "mcp.server.fastmcp:FastMCP"),
        {"unknown-tool", "error-code", "http-500", "undeclared-notification"},
    ),
    "python-2": (lambda: python(sys.executable, "mcp.server:MCPServer"), {"unknown-tool", "null-id"}),
    "fastmcp": (lambda: python(python_with("fastmcp==4.2.11"), "fastmcp:FastMCP"), {"unknown-tool", "null-id"}),
    "typescript-1": (lambda: node("typescript_1.mjs"), {"unknown-tool", "origin-unchecked", "traceback-leaked"}),
    "typescript-2": (lambda: node("typescript_2.mjs"), {"null-id", "meta-unchecked"}),
}


def check(command, **flags):
    line = shlex.join(command)
    http = {"url": "http://127.0.0.1:${port}/mcp", "command": f"{line} ${{port}}"}
    lab = {"servers": {"shipping": {"stdio": {"command": line}, "streamable-http": http}}}
    Path("lab.yaml").write_text(json.dumps(lab))
    return examine("shipping", "all", backend="process", **flags)


def origins(record):
    return {(finding.rule, finding.level, finding.origin) for finding in record.findings}


@pytest.mark.parametrize("sdk", SDKS)
def test_a_first_server_passes_and_each_warning_is_the_sdks(sdk):
    command, its_own = SDKS[sdk]
    record = check(command())
    assert origins(record) == {(rule, "warn", "sdk") for rule in EVERYWHERE | its_own}
    assert (record.exit_status, {case.transport for case in record.cases}) == (0, {"stdio", "streamable-http"})


def test_an_unchecked_origin_fails_once_a_web_page_could_use_it():
    record = check(node("typescript_1.mjs"), transports=["streamable-http"], env=["ANY_ORIGIN=1"])
    assert ("origin-unchecked", "fail", None) in origins(record)


OWN_FAULTS = """
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "own", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, ({ params }) =>
  params?.cursor ? { tools: [] } : { tools: [{ name: "bare", inputSchema: { type: "object" } }], nextCursor: "2" });
server.setRequestHandler(CallToolRequestSchema, () => ({ content: [{ type: "text", text: "No." }], isError: true }));
await server.connect(new StdioServerTransport());
"""


def test_the_same_rules_are_the_authors_where_the_authors_code_breaks_them():
    Path("own.mjs").write_text(OWN_FAULTS)
    record = examine(shlex.join(node("own.mjs")), "all", [HANDSHAKE])
    own = {finding.rule for finding in record.findings if finding.origin is None}
    assert own == {"any-cursor", "unknown-tool", "tool-description"}
    assert {finding.rule for finding in record.findings} - own == {"bad-input-ignored", "batch"}


def test_the_manuals_node_server_passes_with_one_line_of_warnings_and_a_baseline_makes_it_strict():
    Path("server.mjs").write_text(example("server.mjs"))
    target = shlex.join(node("server.mjs"))
    ran = wirelab("check", target)
    [warning] = [line for line in ran.out.splitlines() if line.startswith("WARN")]
    assert (ran.status, "from the server's SDK" in warning) == (0, True)
    strict = ("check", target, "--strict", "--baseline", "baseline.json")
    assert [wirelab(*strict, "--update-baseline").status, wirelab(*strict).status] == [0, 0]
