"""What MCPClient tries again, and what it says when it gives up."""

import asyncio
import shlex
import sys

import psutil
import pytest

from tests.servers.flaky_server import on_stdio, until
from tests.support import free_port, wait_until
from tests.support.broken_server import HTTP_PATHS, broken_server
from wirelab import MCPClient, MCPConnectionError, MCPTimeoutError
from wirelab.interactive.live_call import LiveCall
from wirelab.interactive.questions import Respondent
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import Address

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_backoff_doubles_to_16_seconds_with_jitter(path, waits):
    client = MCPClient(f"http://127.0.0.1:{free_port()}/{path}", max_retries=6)
    with pytest.raises(MCPConnectionError, match=r"7 attempts.*refused") as raised:
        await client.invoke_tool("write")
    ratios = [wait / base for wait, base in zip(waits, (1, 2, 4, 8, 16, 16), strict=True)]
    assert all(1 <= ratio <= 1.25 for ratio in ratios) and len(set(ratios)) == 6
    assert not raised.value.may_have_run
    assert (await client.check_connection(), len(waits)) == (False, 6)


async def test_a_call_that_may_have_run_is_not_repeated(flaky, log):
    async with MCPClient(flaky) as client:
        with pytest.raises(MCPConnectionError, match="not repeated") as raised:
            await client.invoke_tool("write", {"mishaps": ["die"]})
        assert raised.value.may_have_run
        assert log.read_text().split() == ["write"]
        assert (await client.invoke_tool("write")).error_code == 0


async def test_a_call_that_timed_out_is_cancelled_and_not_repeated(server, log):
    async with MCPClient(server.url) as client:
        await client.list_tools()
        client.timeout = 1
        with pytest.raises(MCPTimeoutError, match=r"not repeated.*no reply came within 1 s"):
            await client.invoke_tool("write", {"mishaps": ["hang"]})
        await until(lambda: "notifications/cancelled" in server.methods and log.read_text())
    assert log.read_text().split() == ["write"]


def test_the_server_is_told_once_when_a_time_out_and_a_cancellation_coincide(server):
    class CancelledAsItEnds(Session):
        def request(self, method, *arguments):
            reply = super().request(method, *arguments)
            if method == "tools/call":
                call.cancel()
            return reply

    with CancelledAsItEnds(Address("streamable-http", url=server.url), "2025-11-25") as session:
        call = LiveCall(session.open(), Respondent(), "call", "write", {"mishaps": ["hang"]}, timeout=0.1)
        call.run()
        wait_until(lambda: "notifications/cancelled" in server.methods and call.ended.is_set())
    assert server.methods.count("notifications/cancelled") == 1


@pytest.mark.parametrize("tool", ["read", "put"])
async def test_a_read_only_or_idempotent_call_is_repeated(flaky, log, tool):
    async with MCPClient(flaky) as client:
        assert (await client.invoke_tool(tool, {"mishaps": ["die", "die"]})).error_code == 0
    assert log.read_text().split() == [tool] * 3


async def test_http_statuses(server, log, waits):
    async with MCPClient(server.url) as client:
        with pytest.raises(MCPConnectionError, match=r"not repeated.*HTTP 502"):
            await client.invoke_tool("write", {"mishaps": [502]})
        server.refusals = [403]
        with pytest.raises(MCPConnectionError, match="HTTP 403"):
            await client.invoke_tool("read")
        assert waits == []
        server.refusals = [429, 429]
        assert (await client.invoke_tool("write")).error_code == 0
    assert (log.read_text().split(), len(waits)) == (["write", "write"], 2)


async def test_a_forgotten_session_is_replaced_at_once(server, log, waits):
    async with MCPClient(server.url, max_retries=0) as client:
        server.session = "second"
        results = await asyncio.gather(*(client.invoke_tool("write") for _ in range(4)))
    assert [result.error_code for result in results] == [0] * 4
    assert (len(log.read_text().split()), server.methods.count("initialize"), waits) == (4, 2, [])


async def test_a_process_that_died_between_calls_is_started_again(log):
    async with MCPClient(on_stdio(log), max_retries=0) as client:
        first = int((await client.invoke_tool("write")).content)
        psutil.Process(first).kill()
        await until(lambda: not psutil.pid_exists(first))
        assert int((await client.invoke_tool("write")).content) != first


@pytest.mark.parametrize("transport", HTTP_PATHS)
async def test_a_restarted_server_is_found_again(transport):
    port = free_port()
    with broken_server(transport, port=port) as endpoint:
        client = MCPClient(endpoint)
        assert await client.check_connection()
    assert not await client.check_connection()
    with broken_server(transport, port=port):
        assert (await client.invoke_tool("remember", {"note": "x"})).error_code == 0
        await client.close()


@pytest.mark.parametrize("transport", HTTP_PATHS)
async def test_a_refusal_keeps_its_status_and_is_not_retried(transport, waits):
    with broken_server(transport, "--token", "right-token") as endpoint:
        for url, token, said in [
            (endpoint + "?key=wrong-token", "wrong-token", "HTTP 401"),
            (endpoint.replace("/mcp", "/api").replace("/sse", "/api/sse"), "right-token", "HTTP 404"),
        ]:
            with pytest.raises(MCPConnectionError, match=said) as raised:
                await MCPClient(url, headers={"Authorization": f"Bearer {token}"}).list_tools()
            assert "-token" not in str(raised.value)
        async with MCPClient(endpoint, headers={"Authorization": "Bearer right-token"}) as client:
            assert await client.list_tools()
    assert waits == []


async def test_a_server_that_dies_shows_its_stderr_without_secrets(log):
    client = MCPClient(on_stdio(log), env={"DB_PASSWORD": "hunter2hunter2"})
    with pytest.raises(MCPConnectionError, match=r"stderr ends:\nout of memory \S") as raised:
        await client.invoke_tool("write", {"mishaps": ["die"]})
    assert "hunter2" not in str(raised.value)
    await client.close()


async def test_a_server_that_cannot_start(waits):
    with pytest.raises(MCPConnectionError, match="could not be started"):
        await MCPClient("no-such-program --flag").list_tools()
    assert waits == []
    with pytest.raises(MCPConnectionError, match="no database"):
        await MCPClient(shlex.join([sys.executable, "-c", "exit('no ' + 'database')"]), max_retries=0).list_tools()


async def test_a_server_that_dies_of_the_probe_gets_a_plain_handshake(log):
    async with MCPClient(on_stdio(log, "--old"), max_retries=0) as client:
        assert len(await client.list_tools()) == 3


async def test_a_silent_server_times_out_and_is_ended():
    before = psutil.Process().children()
    with pytest.raises(MCPTimeoutError, match=r"not connected within 0\.3 s"):
        async with MCPClient(shlex.join([sys.executable, "-c", "import sys; sys.stdin.read()"]), 0.3, 1):
            pass
    assert psutil.Process().children() == before
