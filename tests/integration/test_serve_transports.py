import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT
from tests.support.demo_servers import INITIALIZE, STATELESS, RawSession, client, running

LOVE = {"polarity": 0.5, "subjectivity": 0.6, "assessment": "positive"}

LOW_LEVEL_SERVER = """
import anyio
from mcp import types
from mcp.server import Server
from services.serve import serve

async def call(context, params):
    if params.name == "forever":
        await context.session.report_progress(0)
        await anyio.sleep_forever()
    return types.CallToolResult(content=[types.TextContent(text=params.name)])

serve(Server("low", on_call_tool=call))
"""


@pytest.fixture(scope="module", params=["sse", "streamable-http"])
def sentiment(request):
    with running("-m", "services.sentiment", "--transport", request.param, ALLOWED_HOSTS="one, two") as server:
        server.path, server.kinds = (
            ("/sse", ["sse"]) if request.param == "sse" else ("/mcp", ["handshake", "stateless"])
        )
        yield server
        assert "Traceback" not in server.log()


def status(server, path, **headers):
    with client() as http, http.stream("GET", server.origin + path, headers=headers) as response:
        return response.status_code


def test_concurrent_callers_get_text_and_structure(sentiment):
    def call(kind):
        with RawSession(sentiment.origin, kind) as session:
            return session.call("sentiment_analysis", text="i love mcp")

    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(call, sentiment.kinds * 4):
            assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == LOVE


def test_text_past_the_limit_is_refused_by_name(sentiment):
    with RawSession(sentiment.origin, sentiment.kinds[0]) as session:
        result = session.call("sentiment_analysis", text="!" * 400_000)
    assert result["isError"]
    assert "at most 20000 characters" in result["content"][0]["text"]
    assert len(result["content"][0]["text"]) < 1000


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_json_reply_comes_with_its_head_and_whole_before_the_connection_closes(size):
    program = f"""
from starlette.responses import Response
from services.serve import argument_parser, run_http
run_http(Response(b"x" * {size}), "127.0.0.1", argument_parser("one").parse_args().port, one_write=True)
"""
    with running("-c", program) as server:
        with socket.create_connection(("127.0.0.1", int(server.origin.rpartition(":")[2])), 30) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
            pieces = list(iter(lambda: connection.recv(65536), b""))
        assert pieces[0].endswith(b"x") and b"".join(pieces).partition(b"\r\n\r\n")[2] == b"x" * size


def test_a_trailing_slash_is_no_redirect(sentiment):
    assert status(sentiment, sentiment.path + "/") == status(sentiment, sentiment.path) != 307


def test_host_and_origin_are_checked(sentiment):
    for path in (sentiment.path, "/health", "/messages/"):
        assert status(sentiment, path, Host="other.example") == 421
        assert status(sentiment, path, Host="localhost.other.example:80") == 421
        assert status(sentiment, path, Origin="http://other.example") == 403
        assert status(sentiment, path, Origin="null") == 403
    assert status(sentiment, "/health", Host="two:8000", Origin="http://localhost:6274") == 200


@pytest.mark.parametrize("server", [["-m", "services.sentiment"], ["-c", LOW_LEVEL_SERVER]], ids=["high", "low"])
def test_stdio_is_the_default_and_ends_quietly_at_eof(server):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, *server], cwd=ROOT, text=True, **pipes) as process:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
        print(json.dumps(request), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"]["protocolVersion"] == "2025-11-25"
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.parametrize("kind", ["sse", "handshake", "stateless"])
def test_sigterm_is_a_clean_exit_even_with_a_call_that_never_ends(kind):
    transport = "sse" if kind == "sse" else "streamable-http"
    with (
        running("-c", LOW_LEVEL_SERVER, "--transport", transport) as server,
        RawSession(server.origin, kind) as session,
    ):
        assert session.call("hello")["content"][0]["text"] == "hello"
        meta, headers = {"progressToken": 1}, session.headers
        if kind == "stateless":
            meta |= STATELESS
            headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "forever"}
        request = {"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": {"name": "forever", "_meta": meta}}
        with session.http.stream("POST", session.url, json=request, headers=headers) as response:
            assert response.is_success
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(30) == 0
        assert "ERROR" not in server.log()
