"""Clients that we did not write use our servers on all three transports: Inspector, and the SDK's 1.x line."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.demo_process import demo_command, demo_environment, demo_url
from tests.support.node_tools import node_tool
from tests.support.releases import python_with

OLD_SDK = "mcp==1.30.0"
TRANSPORTS = ["stdio", "sse", "streamable-http"]

# A tool, its arguments, and the structured content of its result.
CALLS = {
    "sentiment": (
        "sentiment_analysis",
        {"text": "i love mcp"},
        {"polarity": 0.5, "subjectivity": 0.6, "assessment": "positive"},
    ),
    "toolbox": ("calculator", {"x": 10, "y": 5, "operation": "add"}, {"result": 15}),
    "showcase": ("measure_text", {"text": "olá mundo"}, {"characters": 9, "words": 2}),
}


@pytest.fixture(scope="module")
def target():
    """Gives a server's command, or its URL as a list of one."""
    urls = {}
    with ExitStack() as servers:

        def find(name, transport):
            if transport == "stdio":
                return demo_command(name)
            if (name, transport) not in urls:
                urls[name, transport] = servers.enter_context(demo_url(name, transport))
            return [urls[name, transport]]

        yield find


def output_of(command, **environment):
    env = demo_environment(MCP_INSPECTOR_SECRET_STORE="memory", **environment)
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("name", "transport", "era"),
    [
        ("sentiment", "streamable-http", "legacy"),
        ("toolbox", "stdio", "legacy"),
        ("toolbox", "sse", "legacy"),
        ("toolbox", "streamable-http", "modern"),
        ("showcase", "streamable-http", "modern"),
    ],
)
def test_inspector_lists_and_calls(target, name, transport, era, tmp_path):
    inspector = [*node_tool("mcp-inspector"), "--cli", *target(name, transport), "--", "--protocol-era", era]
    inspector += ["--stored-auth-only", "--method"]
    tool, arguments, wanted = CALLS[name]

    listing = output_of([*inspector, "tools/list", "--strict"], HOME=str(tmp_path))
    tools = {entry["name"]: entry for entry in listing["tools"]}
    assert set(tools[tool]["inputSchema"]["properties"]) == set(arguments)
    for entry in tools.values():
        assert entry["description"] and entry["inputSchema"]["type"] == "object"
        assert all({"type", "$ref"} & set(schema) for schema in entry["inputSchema"]["properties"].values())

    pairs = [f"{key}={value}" for key, value in arguments.items()]
    result = output_of([*inspector, "tools/call", "--tool-name", tool, "--tool-arg", *pairs], HOME=str(tmp_path))
    assert result["structuredContent"] == wanted


def test_make_inspect_gives_inspector_the_server_and_a_token(tmp_path):
    node_tool("mcp-inspector")
    script = [sys.executable, "scripts/open_inspector.py", "helpdesk", "--transport=sse", "--backend=process", "--"]
    call = ["--method", "tools/call", "--tool-name", "get_weather", "--tool-arg", "city=Paris"]
    result = output_of([*script, "--cli", "--server", "helpdesk-sse", *call], HOME=str(tmp_path))
    assert result["structuredContent"]["city"] == "Paris"


def test_an_sdk_1_client_uses_every_server_on_every_transport(target):
    plan = [
        {"transport": transport, "target": target(name, transport), "calls": [[tool, arguments]]}
        for name, (tool, arguments, _) in CALLS.items()
        for transport in TRANSPORTS
    ]
    for visit in plan[-len(TRANSPORTS) :]:
        visit["calls"] += [["greet", {}], ["count_slowly", {"count": 3, "interval": 0}], ["test_reconnection", {}]]

    reports = output_of([python_with(OLD_SDK), Path(__file__).with_name("sdk1_client.py"), json.dumps(plan)])

    showcase_extras = ["Hello, Ada!", {"state": "finished", "counted": 3}, "The answer arrived."]
    assert reports == [
        {
            "server": name,
            "revision": "2025-11-25",
            "results": [wanted, *(showcase_extras if name == "showcase" else [])],
            "progress": [1, 2, 3] if name == "showcase" else [],
        }
        for name, (_, _, wanted) in CALLS.items()
        for _ in TRANSPORTS
    ]
