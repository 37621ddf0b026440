"""The wire client takes legal oddities in its stride, cleans up, and says plainly why a server cannot be used."""

import json
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.servers.canned import HANG_UP, HOLD, canned, head, response
from tests.support import ROOT, free_port
from tests.support.labs import PUPPET, assert_passed, play, puppet, write_lab
from wirelab.protocol.transports.processes import is_alive

pytestmark = pytest.mark.usefixtures("empty_folder")

JSON = "application/json; charset=utf-8"
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "canned", "version": "1"}}


def minimal(request, to_ping=None):
    """A server of the handshake era with no features. `to_ping` makes the answer out of the reply."""
    message = request.message
    if "id" not in message or "method" not in message:
        return response(202 if request.method == "POST" else 405)
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] == "initialize":
        return response(200, reply | {"result": GREETING}, content_type=JSON, mcp_session_id="s1")
    if message["method"] != "ping":
        return response(400, reply | {"error": {"code": -32600, "message": "Initialize first"}}, content_type=JSON)
    reply["result"] = {}
    return to_ping(reply) if to_ping else response(200, reply, content_type=JSON)


def test_an_event_stream_as_its_standard_allows_it():
    def as_events(reply):
        data = "".join(f"data:{line}\r\n" for line in json.dumps(reply, indent=1).splitlines())
        ping = json.dumps({"jsonrpc": "2.0", "id": "theirs", "method": "ping"})
        stream = f": hello\r\n\r\nid: 1\r\n\r\ndata: {ping}\r\revent: message\r\nid: 2\r\n{data}\r\n"
        return [head(content_type="Text/Event-Stream; charset=UTF-8"), stream.encode(), HANG_UP]

    with canned(lambda request: minimal(request, as_events)) as (origin, requests):
        assert_passed(play("- {request: ping, expect: {$.result: {}}}", "--target", f"{origin}/mcp"))
    assert {"jsonrpc": "2.0", "id": "theirs", "result": {}} in [request.message for request in requests]


def test_a_307_on_the_same_origin_is_followed_and_each_session_is_deleted():
    def redirecting(request):
        return minimal(request) if request.target == "/mcp/" else response(307, location="/mcp/")

    with canned(redirecting) as (origin, requests):
        report = play("- request: ping", "--target", f"{origin}/mcp", "-H", "X-Mine: kept")
    assert report["exit_status"] == 0
    served = [request for request in requests if request.target == "/mcp/"]
    opened = [request for request in served if request.message.get("method") == "initialize"]
    assert [request.headers["mcp-session-id"] for request in served if request.method == "DELETE"] == ["s1"] * len(
        opened
    )
    assert {request.headers["x-mine"] for request in served} == {"kept"}


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_credentials_go_to_no_other_origin(path):
    with canned(minimal) as (other, strayed):
        event = f"event: endpoint\ndata: {other}/messages\n\n".encode()
        answer = (
            [head(content_type="text/event-stream"), event, HOLD] if path == "/sse" else response(307, location=other)
        )
        with canned(lambda _: answer) as (origin, _):
            report = play("- request: ping", "--target", origin + path, "-HAuthorization: Bearer abcd", "--timeout=5")
    assert report["exit_status"] == (1 if path == "/sse" else 3)  # the other answers in the POST, where SSE may not
    assert [request.headers["authorization"] for request in strayed] == ([None] if path == "/sse" else [])


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        (response(502, b"<h1>Bad</h1>", content_type="text/html"), "HTTP 502 Bad Gateway with an HTML page, not MCP"),
        (response(200, b"<h1>Hi</h1>", content_type="text/html"), "HTTP 200 OK with an HTML page, not MCP"),
        (response(401), "HTTP 401 Unauthorized; it wants credentials: use `wirelab login`, --header or --as"),
        (response(404), "HTTP 404 Not Found; check the URL's path"),
        ([HANG_UP], "the server dropped the connection"),
        ([HOLD], "no (reply|answer) came within 0.3 s"),
    ],
)
@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_a_server_that_is_not_usable_gets_one_sentence(path, answer, sentence):
    with canned(lambda _: answer) as (origin, _):
        report = play("- list: tools", "--target", origin + path, "--timeout", "0.3" if answer == [HOLD] else "20")
    [finding] = report["findings"]
    assert report["exit_status"] == 3
    assert re.search(sentence, finding["message"])


def test_a_session_that_is_lost_at_once_is_not_blamed_on_the_url():
    def forgetful(request):
        return response(404) if "mcp-session-id" in request.headers else minimal(request)

    with canned(forgetful) as (origin, _):
        [finding] = play("- request: ping", "--target", f"{origin}/mcp")["findings"]
    assert finding["message"] == "notifications/initialized failed: the server answered HTTP 404 Not Found"


def test_nothing_listens():
    port = free_port()
    [finding] = play("- list: tools", "--target", f"http://127.0.0.1:{port}/mcp")["findings"]
    assert finding["message"] == f"the connection was refused: nothing listens on 127.0.0.1:{port}"


def test_a_line_of_megabytes_after_more_stderr_than_a_pipe_holds():
    steps = "- {call: noisy, with: {size: 4000000}, match: {$.text: {minLength: 4000000}}}"
    assert_passed(play(steps, "--target", PUPPET, "--protocol", "2025-11-25", "--ignore", "too-large"))


def test_a_servers_ping_is_answered_on_stdio():
    steps = "- {call: ask, expect: {$.json: {jsonrpc: '2.0', id: are-you-there, result: {}}}}"
    assert_passed(play(steps, "--target", PUPPET, "--protocol", "2025-11-25"))


def test_a_path_with_spaces_and_an_env_that_adds_to_ours(monkeypatch):
    monkeypatch.setenv("OURS", "kept")
    Path("my servers").mkdir()
    shutil.copy(ROOT / "tests/servers/puppet.py", "my servers/the puppet.py")
    write_lab(mine={"stdio": {"command": [sys.executable, "the puppet.py"], "cwd": "my servers", "env": {"ANSWER": 1}}})
    steps = "- {call: setting, expect: {$.json: 1}}\n- {call: setting, with: {name: OURS}, expect: {$.text: kept}}"
    assert_passed(play(steps))
    assert_passed(play(steps, "--target", "my servers/the puppet.py", "--env", "ANSWER=1"))


def test_closing_ends_the_whole_process_tree():
    write_lab(mine=puppet())
    [case] = play("- call: spawn", "--protocol", "2025-11-25")["cases"]
    [pid] = [int(pid) for frame in case["frames"] for pid in re.findall(r'pid\\": (\d+)', frame["text"])]
    assert not psutil.pid_exists(pid) or not is_alive(psutil.Process(pid))
