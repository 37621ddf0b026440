"""The proxy between programs that we did not write: Inspector's CLI as the client, and SDK servers."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.demo_process import demo_url
from tests.support.node_tools import node_tool
from tests.support.proxying import PROXY, proxy_on_a_port

pytestmark = pytest.mark.usefixtures("empty_folder")

REVISIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}


@pytest.fixture(scope="module")
def showcase():
    with demo_url("showcase", "streamable-http") as url:
        yield url


def inspect(target, era, tool, *pairs):
    command = [*node_tool("mcp-inspector"), "--cli", *target, "--", "--protocol-era", era, "--stored-auth-only"]
    command += ["--method", "tools/call", "--tool-name", tool, *(["--tool-arg", *pairs] if pairs else [])]
    env = {**os.environ, "HOME": os.getcwd()}
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=120)


def replays(target, era, line):
    assert line in Path("seen.mcp.yaml").read_text(encoding="utf-8")
    ran = wirelab("run", "seen.mcp.yaml", "--target", target, "--protocol", REVISIONS[era])
    assert ran.status == 0, ran.out


@pytest.mark.parametrize("era", REVISIONS)
def test_inspector_starts_the_proxy(showcase, era):
    done = inspect([*PROXY, showcase, "--record", "seen.mcp.yaml"], era, "measure_text", "text=olá mundo")
    assert json.loads(done.stdout)["structuredContent"] == {"characters": 9, "words": 2}, done.stderr
    replays(showcase, era, "$.json.words: 2")


def test_inspector_on_a_port_in_both_eras_with_a_cut_reply(showcase):
    with proxy_on_a_port(showcase, "--record", "seen.mcp.yaml", "--cut", "tools/call:1") as proxy:
        assert inspect([proxy.url], "modern", "measure_text", "text=a").returncode != 0
        assert '"words": 2' in inspect([proxy.url], "modern", "measure_text", "text=a b").stdout
        assert "The answer arrived." in inspect([proxy.url], "legacy", "test_reconnection").stdout
        assert proxy.end() == 0, proxy.log
    replays(showcase, "legacy", "call: test_reconnection")


def test_a_node_server_on_stdio_is_served_on_a_port():
    everything = shlex.join(node_tool("mcp-server-everything"))
    with proxy_on_a_port(everything, "--record", "seen.mcp.yaml") as proxy:
        assert "The sum of 2 and 3 is 5." in inspect([proxy.url], "legacy", "get-sum", "a=2", "b=3").stdout
        assert proxy.end() == 0, proxy.log
    replays(everything, "legacy", "$.text: The sum of 2 and 3 is 5.")
