"""The SDK's client through the proxy: every pair of transports, both eras, and a recording that replays."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.types import ElicitResult

from tests.support.broken_server import broken_targets
from tests.support.cli import golden, wirelab
from tests.support.labs import PUPPET, verdicts
from tests.support.proxying import PROXY, proxy_on_a_port

pytestmark = pytest.mark.usefixtures("empty_folder")

ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
HTTP = "streamable-http"


@pytest.fixture(scope="module")
def targets():
    with broken_targets() as found:
        yield found


async def use_everything(transport, mode):
    progress = []

    async def agree(context, params):
        return ElicitResult(action="accept", content={"sure": True})

    async def note(done, total, message):
        progress.append(done)

    async with asyncio.timeout(60), Client(transport, mode=mode, elicitation_callback=agree) as client:
        assert client.protocol_version == ERAS[mode]
        await client.list_tools(cursor=(await client.list_tools()).next_cursor)
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"sum": 3}
        await client.call_tool("slow", {"seconds": 0.03}, progress_callback=note)
        assert (await client.call_tool("confirm")).content[0].text == "accept"
        assert (await client.call_tool("route", {"region": "São Paulo"})).content[0].text == "São Paulo"
        assert (await client.call_tool("fail")).is_error
        assert (await client.read_resource("broken://greeting")).contents[0].text == "Hello, world!"
    assert progress == [1, 2, 3]


def check_recording(log, target, mode):
    assert "> tools/call add #" in log and "FAIL" not in log and "WARN" not in log, log
    era = "handshake" if mode == "legacy" else "stateless"
    golden("proxy/recorded", Path("seen.mcp.yaml").read_text(encoding="utf-8").replace(era, "ERA"))
    ran = wirelab("run", "seen.mcp.yaml", "--target", target, "--protocol", ERAS[mode], "--json", "-")
    assert (ran.status, set(verdicts(ran.json).values())) == (0, {"passed"}), ran.err


@pytest.mark.parametrize(("back", "mode"), [("stdio", "auto"), *((HTTP, mode) for mode in ERAS), ("sse", "legacy")])
def test_on_stdio(targets, back, mode):
    command = [*PROXY, targets[back], "--record", "seen.mcp.yaml"]
    with open("log", "w") as log:
        server = StdioServerParameters(command=sys.executable, args=command[1:])
        asyncio.run(use_everything(stdio_client(server, errlog=log), mode))
    check_recording(Path("log").read_text(encoding="utf-8"), targets[back], mode)


@pytest.mark.parametrize(("back", "mode"), [*(("stdio", mode) for mode in ERAS), (HTTP, "auto"), ("sse", "legacy")])
def test_on_a_port(targets, back, mode):
    with proxy_on_a_port(targets[back], "--record", "seen.mcp.yaml") as proxy:
        asyncio.run(use_everything(sse_client(proxy.url) if back == "sse" else proxy.url, mode))
        assert proxy.end() == 0
        check_recording(proxy.log, targets[back], mode)


def test_ids_become_captures_and_secrets_become_variables_even_if_the_proxy_is_killed(monkeypatch):
    async def work(url):
        async with Client(url, mode="legacy") as client:
            made = json.loads((await client.call_tool("create", {"title": "Printer"})).content[0].text)
            await client.call_tool("show", {"id": made["id"]})
            await client.call_tool("say", {"result": {"content": [], "password": "hunter2-hunter2"}})
            return made["id"]

    Path("seen.mcp.yaml").touch()
    with proxy_on_a_port(PUPPET, "--record", "seen.mcp.yaml") as proxy:
        number = asyncio.run(work(proxy.url))
        proxy.until("exited with status 0")
        proxy.until("call: say", lambda: Path("seen.mcp.yaml").read_text(encoding="utf-8"))
        proxy.process.kill()
        assert "hunter2" not in proxy.log
    written = Path("seen.mcp.yaml").read_text(encoding="utf-8")
    assert str(number) not in written and "hunter2" not in written
    assert "id: $.json.id" in written and "id: ${id}" in written and "${env.PASSWORD}" in written

    monkeypatch.setenv("PASSWORD", "another-secret")
    assert wirelab("run", "seen.mcp.yaml", "--target", PUPPET).status == 0
    assert wirelab("run", "seen.mcp.yaml", "--target", PUPPET, "--env", "ANSWER=closed").status == 1


def test_stateless_clients_that_share_a_process_and_their_ids_get_their_own_replies(targets):
    async def label(url, name):
        progress = []

        async def note(done, total, message):
            progress.append(done)

        async with Client(url, mode="2026-07-28", validate_tool_results=False) as client:
            result = await client.call_tool("slow", {"seconds": 0.3, "label": name}, progress_callback=note)
        return result.content[0].text, progress

    async def both(url):
        return await asyncio.gather(label(url, "one"), label(url, "two"))

    with proxy_on_a_port(targets["stdio"]) as proxy:
        assert asyncio.run(both(proxy.url)) == [("one", [1, 2, 3]), ("two", [1, 2, 3])]
