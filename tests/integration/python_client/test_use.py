"""What MCPClient offers, and how it holds its connection."""

import asyncio
import gc
import os
import socket
import sys

import psutil
import pytest
from mcp import MCPError

from tests.servers.flaky_server import on_stdio, until
from tests.support import ROOT
from tests.support.broken_server import HTTP_PATHS, broken_server
from tests.support.docs import example
from wirelab import MCPClient, MCPConnectionError

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("transport", ["stdio", *HTTP_PATHS])
async def test_everything_works_on_every_transport(transport):
    with broken_server(transport) as endpoint:
        async with MCPClient(endpoint) as client:
            assert await client.check_connection()
            assert {"echo", "route"} <= {tool.name for tool in await client.list_tools()}
            echoes = await asyncio.gather(*(client.invoke_tool("echo", {"text": f"é{n}"}) for n in range(5)))
            assert [(echo.content, echo.error_code) for echo in echoes] == [(f"é{n}", 0) for n in range(5)]
            assert (await client.invoke_tool("add", kwargs={"a": 1, "b": 2})).structured == {"sum": 3}
            assert len((await client.invoke_tool("echo", {"text": "x" * 1_100_000})).content) == 1_100_000
            assert "image" in [block["type"] for block in (await client.invoke_tool("picture")).blocks]
            assert (await client.invoke_tool("fail")).error_code == 1
            assert (await client.invoke_tool("nope")).error_code == -32602
            assert "broken://greeting" in [resource.uri for resource in await client.list_resources()]
            assert [each.uri_template for each in await client.list_resource_templates()] == [
                "broken://greeting/{name}"
            ]
            assert "Ada" in (await client.read_resource("broken://greeting/Ada")).contents[0].text
            assert [prompt.name for prompt in await client.list_prompts()] == ["greet"]
            assert "Ada" in (await client.get_prompt("greet", {"name": "Ada"})).messages[0].content.text
            with pytest.raises(MCPError):
                await client.read_resource("broken://nothing")
            assert client.get_endpoint_info()["transport"] == transport


@pytest.mark.parametrize(
    ("endpoint", "info"),
    [
        ("https://me:secret@example.com/sse?key=secret", ("example.com", 443, "sse")),
        ("http://[::1]:8000/mcp", ("::1", 8000, "streamable-http")),
        ("node server.js", (None, None, "stdio")),
        ("docker:my/image", (None, None, "stdio")),
    ],
)
def test_endpoint_info_needs_no_connection(endpoint, info):
    found = MCPClient(endpoint).get_endpoint_info()
    assert (found["hostname"], found["port"], found["transport"]) == info
    assert "secret" not in str(found)


async def test_one_connection_serves_every_task_without_async_with(server):
    client = MCPClient(server.url)
    await asyncio.gather(*(asyncio.create_task(client.invoke_tool("write")) for _ in range(5)))
    assert await client.list_prompts() == []
    await client.close()
    assert (server.methods.count("initialize"), server.methods[-1]) == (1, "DELETE")


def test_an_unclosed_client_leaves_no_process_and_outlives_its_event_loop(log, capfd):
    client = MCPClient(on_stdio(log))
    pids = [int(asyncio.run(client.invoke_tool("write")).content) for _ in range(2)]
    assert [psutil.pid_exists(pid) for pid in pids] == [False, False]
    assert capfd.readouterr().err == ""


async def test_the_callers_own_errors_and_cancellations_come_through_as_they_are(flaky, log):
    with pytest.raises(ZeroDivisionError):
        async with MCPClient(flaky) as client:
            call = asyncio.create_task(client.invoke_tool("read", {"mishaps": ["hang"]}))
            await until(log.read_text)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            with pytest.raises(ValueError, match="serialize"):
                await client.invoke_tool("write", {"value": object()})
            assert (await client.invoke_tool("write")).error_code == 0
            raise ZeroDivisionError


async def test_closing_ends_a_call_under_way_for_good(flaky, log):
    async with MCPClient(flaky) as client:
        call = asyncio.create_task(client.invoke_tool("read", {"mishaps": ["hang"]}))
        await until(log.read_text)
    with pytest.raises(MCPConnectionError):
        await call
    assert log.read_text().split() == ["read"]


async def test_a_tool_with_a_bad_schema_does_not_cost_the_others():
    with broken_server("stdio", "--fault", "bad-input-schema") as endpoint:
        async with MCPClient(endpoint) as client:
            assert "echo" in [tool.name for tool in await client.list_tools()]


async def test_a_list_that_cannot_be_used_is_an_error_but_tools_can_be_called():
    with broken_server("stdio", "--fault", "cursor-loop") as endpoint:
        async with MCPClient(endpoint) as client:
            assert (await client.invoke_tool("echo", {"text": "hi"})).content == "hi"
            with pytest.raises(MCPError, match="never end"):
                await client.list_tools()


@pytest.mark.parametrize(
    ("endpoint", "options", "said"),
    [
        ("localhost:8000/mcp", {}, "needs its scheme"),
        ("no-such-file.py", {}, "does not exist"),
        ("http://localhost/mcp", {"headers": {"X-Key": "a\nb"}}, "line break"),
        ("http://localhost/mcp", {"transport": "grpc"}, "transport must be"),
        ("http://localhost/mcp", {"timeout": 0}, "more than 0"),
    ],
)
def test_a_wrong_argument_is_a_value_error(endpoint, options, said):
    with pytest.raises(ValueError, match=said):
        MCPClient(endpoint, **options)


def test_the_example_in_the_manual(capfd, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    exec(example("client-program"), {})
    assert capfd.readouterr().out == "['calculator', 'get_weather', 'summarize']\n15 0\n"


def test_a_lab_server_is_started_logged_in_to_and_stopped_even_if_the_client_is_dropped(tmp_path, monkeypatch, capfd):
    (tmp_path / "lab.yaml").write_text(f"""
servers:
  mine:
    identity: me
    streamable-http:
      url: http://127.0.0.1:${{port}}/mcp
      command: ${{python}} -m services.broken --transport streamable-http --port ${{port}} --token lab-token
      cwd: '{ROOT}'
identities:
  me: {{token: lab-token}}
""")
    monkeypatch.chdir(tmp_path)

    async def use_and_drop():
        client = MCPClient("mine")
        assert client.get_endpoint_info()["port"] is None
        assert (await client.invoke_tool("echo", {"text": "hi"})).content == "hi"
        port = client.get_endpoint_info()["port"]
        del client
        gc.collect()
        return port

    port = asyncio.run(use_and_drop())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert capfd.readouterr().err == ""
