import asyncio
import contextlib
import gc
import shlex
import socket
import subprocess
import sys
import time

import psutil
import pytest
from mcp import MCPError

from tests.flaky_server import FlakyServer
from tests.support import ROOT, free_port
from wirelab import MCPClient, MCPConnectionError, MCPTimeoutError
from wirelab.client import client as client_module

pytestmark = pytest.mark.anyio
BROKEN = [sys.executable, "-m", "services.broken"]
PATHS = {"sse": "sse", "streamable-http": "mcp"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(client_module, "sleep", sleep)
    monkeypatch.chdir(ROOT)
    return slept


@contextlib.contextmanager
def demo(transport, *flags, port=None):
    """The endpoint of the SDK-free demo server, which is correct unless a flag says otherwise."""
    if transport == "stdio":
        yield shlex.join([*BROKEN, *flags])
        return
    port = port or free_port()
    with subprocess.Popen([*BROKEN, "--transport", transport, "--port", str(port), *flags], cwd=ROOT) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/{PATHS[transport]}"
        finally:
            process.kill()


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "calls log"
    path.touch()
    return path


@pytest.fixture
def server(log):
    with FlakyServer(log) as server:
        yield server


def on_stdio(log, *flags):
    return shlex.join([sys.executable, str(ROOT / "tests/flaky_server.py"), str(log), *flags])


@pytest.fixture(params=["stdio", "http"])
def flaky(request, log):
    return on_stdio(log) if request.param == "stdio" else request.getfixturevalue("server").url


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("transport", ["stdio", *PATHS])
async def test_everything_works_on_every_transport(transport):
    with demo(transport) as endpoint:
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


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_backoff_doubles_to_16_seconds_with_jitter(path, waits):
    client = MCPClient(f"http://127.0.0.1:{free_port()}/{path}", max_retries=6)
    with pytest.raises(MCPConnectionError, match=r"7 attempts.*cannot connect") as raised:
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
        client.timeout = 0.2
        with pytest.raises(MCPTimeoutError, match=r"not repeated.*no answer within 0\.2 s"):
            await client.invoke_tool("write", {"mishaps": ["hang"]})
        await until(lambda: "notifications/cancelled" in server.methods and log.read_text())
    assert log.read_text().split() == ["write"]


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
        await until(lambda: not client._connected())
        assert int((await client.invoke_tool("write")).content) != first


@pytest.mark.parametrize("transport", PATHS)
async def test_a_restarted_server_is_found_again(transport):
    port = free_port()
    with demo(transport, port=port) as endpoint:
        client = MCPClient(endpoint)
        assert await client.check_connection()
    assert not await client.check_connection()
    with demo(transport, port=port):
        assert (await client.invoke_tool("remember", {"note": "x"})).error_code == 0
        await client.close()


@pytest.mark.parametrize("transport", PATHS)
async def test_a_refusal_keeps_its_status_and_is_not_retried(transport, waits):
    with demo(transport, "--token", "right-token") as endpoint:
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
    with pytest.raises(MCPConnectionError, match="cannot start it"):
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


@pytest.mark.parametrize(("fault", "said"), [("cursor-loop", "never ends"), ("bad-input-schema", "cannot be used")])
async def test_a_list_that_cannot_be_used_is_an_error_but_tools_can_be_called(fault, said):
    with demo("stdio", "--fault", fault) as endpoint:
        async with MCPClient(endpoint) as client:
            assert (await client.invoke_tool("echo", {"text": "hi"})).content == "hi"
            with pytest.raises(MCPError, match=said):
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
