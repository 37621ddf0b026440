"""What a client sees of the proxy, byte for byte: its faults, its refusals and its findings."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.servers.canned import HOLD, canned, head, response
from tests.support import free_port
from tests.support.broken_server import BROKEN, broken_targets
from tests.support.cli import wirelab
from tests.support.demo_servers import INITIALIZE, STATELESS, RawSession, client, event_data
from tests.support.labs import PUPPET
from tests.support.proxying import PROXY, proxy_on_a_port

pytestmark = pytest.mark.usefixtures("empty_folder")

OPENING = [{"id": 0, "method": "initialize", "params": INITIALIZE}, {"method": "notifications/initialized"}]
STATELESS_HEADERS = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "slow"}


@pytest.fixture(scope="module")
def targets():
    with broken_targets() as found:
        yield found


def call(number, tool="echo", **arguments):
    return {"id": number, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def piped(target, messages, *flags, proxy=PROXY):
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    done = subprocess.run([*proxy, target, *flags], input=lines, capture_output=True, encoding="utf-8", timeout=60)
    assert "Traceback" not in done.stderr
    return done


def test_faults_on_stdio():
    calls = [call(number, "show", id=number) for number in (1, 2, 3, 4)]
    done = piped(PUPPET, [*OPENING, *calls], "--delay", "2=1", "--drop", "3", "--repeat", "tools/call:3", "--cut", "9")
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == [0, 3, 3, 4, 1]
    assert "(reply 3, tools/call:2; --drop 3)" in done.stderr and "--cut 9 never fired" in done.stderr
    assert (done.returncode, "No findings" in done.stderr) == (0, True), "the server is not blamed for our faults"


def test_traffic_past_the_limit_is_passed_on_and_leaves_the_proxy_incomplete():
    script = "from wirelab._util import limits; limits.TRANSCRIPT_FRAMES = 3; import wirelab.__main__"
    done = piped(PUPPET, [*OPENING, call(1, "show", id=1)], proxy=[sys.executable, "-c", script, "proxy"])
    assert (done.returncode, len(done.stdout.splitlines()), "neither judged" in done.stderr) == (4, 2, True)


def test_a_cut_on_stdio_leaves_half_a_line():
    done = piped(PUPPET, [*OPENING, call(1, "show", id=1), call(2, "show", id=2)], "--cut", "2")
    whole, half = done.stdout.split("\n")
    assert json.loads(whole)["id"] == 0 and half.startswith('{"jsonrpc": "2.0", "id": 1,') and not half.endswith("}")


@pytest.mark.parametrize("back", ["stdio", "streamable-http"])
def test_faults_on_a_port(targets, back):
    flags = ["--repeat", "2", "--drop", "3", "--cut", "4", "--cut", "5", "--delay", "6=0.2"]
    with (
        proxy_on_a_port(targets[back], *flags) as proxy,
        RawSession(proxy.url.removesuffix("/mcp"), "handshake") as raw,
    ):
        assert [json.loads(data)["id"] for data in event_data(raw.post(call(7, text="a"), {}).iter_lines())] == [7, 7]
        with pytest.raises(httpx2.ReadTimeout):
            raw.http.post(raw.url, json={"jsonrpc": "2.0", **call(8, text="b")}, headers=raw.headers, timeout=0.5)
        proxy.until("--drop 3")
        streamed = call(10, "slow", seconds=0)
        streamed["params"]["_meta"] = {"progressToken": 1}
        for message in (call(9, text="c"), streamed):
            with pytest.raises(httpx2.RemoteProtocolError):
                raw.post(message, {})
        late = raw.post(call(11, text="late"), {})
        assert '"late"' in late.text and late.elapsed.total_seconds() >= 0.2
        assert raw.http.delete(raw.url, headers=raw.headers).is_success
        assert raw.post(call(12, text="d"), {}).status_code == 404


def test_a_finding_is_shown_while_the_proxy_runs_and_sets_its_exit_status():
    with proxy_on_a_port(f"{BROKEN} --fault output-mistyped") as proxy:
        with RawSession(proxy.url.removesuffix("/mcp"), "handshake") as raw:
            raw.request("tools/list", {}, None)
            assert raw.call("add", a=1, b=2)["structuredContent"] == {"sum": "3"}, "nothing is repaired"
        proxy.until(r"FAIL connection 1\n.*'add'.*\[output-schema\]")
        children = psutil.Process(proxy.process.pid).children()
        assert (proxy.end(), len(children), children[0].is_running()) == (1, 1, False)


def test_junk_and_stderr_are_passed_on_and_a_death_ends_the_proxy():
    done = piped(f"{BROKEN} --fault log-at-start", OPENING)
    assert (done.returncode, done.stdout.startswith("{"), "[stdout-noise]" in done.stderr) == (1, False, True)
    done = piped(PUPPET, [*OPENING, call(1, "die")])
    assert (done.returncode, "| the puppet died" in done.stderr) == (1, True)
    assert piped(f"{BROKEN} --fault dies-at-launch", OPENING).returncode == 3


def test_a_status_reaches_a_stdio_client_as_an_error_and_is_not_recorded():
    with canned(lambda _: response(401)) as (origin, _):
        done = piped(f"{origin}/mcp", [call(1)], "--record", "seen.mcp.yaml")
    assert json.loads(done.stdout)["error"]["message"] == "wirelab proxy: the server answered HTTP 401 Unauthorized"
    assert (done.returncode, Path("seen.mcp.yaml").exists()) == (3, False)


def test_http_is_passed_on_as_it_is_with_our_credentials_added():
    def answer(request):
        return response(401, b"No.", www_authenticate='Bearer scope="a"')

    with (
        canned(answer) as (origin, requests),
        proxy_on_a_port(f"{origin}/x", "-H", "X-Key: ours-1234", "--trace") as proxy,
    ):
        with client() as http:
            got = http.post(proxy.url, content=iter([b"{", b"}"]), headers={"Authorization": "Bearer theirs-1234"})
            for foreign in ({"Origin": "http://example.com"}, {"Host": "example.com"}, {"Origin": "null"}):
                assert http.post(proxy.url, headers=foreign).status_code == 403
        assert (got.status_code, got.text, got.headers["www-authenticate"]) == (401, "No.", 'Bearer scope="a"')
        [seen] = requests
        assert (seen.target, seen.body, seen.headers["host"]) == ("/x", b"{}", origin.removeprefix("http://"))
        assert (seen.headers["x-key"], seen.headers["authorization"]) == ("ours-1234", "Bearer theirs-1234")
        proxy.until("< 401")
        assert "authorization: [redacted]" in proxy.log and "-1234" not in proxy.log


def test_a_connection_serves_many_requests_and_bad_http_is_refused():
    with canned(lambda _: response(202)) as (origin, requests), proxy_on_a_port(f"{origin}/mcp") as proxy:
        address = ("127.0.0.1", httpx2.URL(proxy.url).port)
        with socket.create_connection(address, timeout=60) as raw, raw.makefile("rb") as answers:

            def status(sent):
                raw.sendall(sent)
                return next(line for line in answers if line.startswith(b"HTTP/")).split()[1]

            post = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n"
            assert [status(post + b"\r\n{}"), status(post + b"\r\n[]")] == [b"202", b"202"]
            assert [status(post + b"expect: 100-continue\r\n\r\n"), status(b"12")] == [b"100", b"202"]
            assert status(post + b"content-length: 3\r\n\r\n{} ") == b"400"
        assert [request.body for request in requests] == [b"{}", b"[]", b"12"]


def test_an_sse_endpoint_leads_back_to_the_proxy():
    def answer(request):
        endpoint = f"event: endpoint\ndata: http://{request.headers['host']}/post?id=1\n\n"
        return [head(content_type="text/event-stream"), endpoint.encode(), HOLD]

    with canned(answer) as (origin, _), proxy_on_a_port(f"{origin}/sse") as proxy:
        with client() as http, http.stream("GET", proxy.url) as stream:
            assert next(event_data(stream.iter_lines())) == "/post?id=1"
        proxy.until("the response to a GET was closed")


@pytest.mark.parametrize("ending", [{}, {"transfer_encoding": "chunked"}], ids=["ended", "dropped"])
def test_a_stream_that_breaks_off_is_resumed_for_a_stdio_client(ending):
    def answer(request):
        if request.headers.get("last-event-id") == "e1":
            return [head(content_type="text/event-stream"), b'data: {"jsonrpc":"2.0","id":1,"result":{}}\n\n', None]
        priming = b"id: e1\nretry: 1\ndata:\n\n"
        body = b"%x\r\n%b\r\n" % (len(priming), priming) if ending else priming
        return [head(content_type="text/event-stream", **ending), body, None]

    with canned(answer) as (origin, _):
        done = piped(f"{origin}/mcp", [{"id": 1, "method": "ping"}])
    assert json.loads(done.stdout) == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_a_server_that_is_down_is_a_502():
    with proxy_on_a_port(f"http://127.0.0.1:{free_port()}/mcp") as proxy, client() as http:
        got = http.post(proxy.url, json=call(1))
        assert (got.status_code, "nothing listens" in got.text, proxy.end()) == (502, True, 3)


def test_a_stateless_call_is_cancelled_in_the_way_of_the_servers_transport(targets):
    endless = call(1, "slow", seconds=600, steps=1000)
    endless["params"]["_meta"] = {**STATELESS, "progressToken": "p"}
    with proxy_on_a_port(targets["stdio"]) as proxy, client() as http:
        with http.stream("POST", proxy.url, json={"jsonrpc": "2.0", **endless}, headers=STATELESS_HEADERS) as stream:
            assert json.loads(next(event_data(stream.iter_lines())))["params"]["progressToken"] == "p"
        proxy.until("> notifications/cancelled")
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
    with canned(lambda _: [HOLD]) as (origin, requests):
        done = piped(f"{origin}/mcp", [endless, cancel])
    assert (done.stdout, "cancelled by closing the response" in done.stderr) == ("", True)
    assert "notifications/cancelled" not in [request.message["method"] for request in requests]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--drop", "0"], "the first reply is 1"),
        (["--delay", "2"], "N=SECONDS"),
        (["--cut", "2=1"], "N or METHOD:N"),
        (["--drop", "2", "--cut", "2"], "name the same reply"),
        (["--protocol", "2025-11-25"], "its client chooses"),
        (["--record", "kept"], "does not overwrite"),
    ],
)
def test_wrong_flags(flags, said):
    Path("kept").write_text("mine")
    ran = wirelab("proxy", PUPPET, *flags)
    assert (ran.status, said in ran.err, Path("kept").read_text()) == (2, True, "mine")


def test_a_port_that_is_taken():
    with canned(lambda _: response()) as (origin, _):
        ran = wirelab("proxy", PUPPET, "--listen", origin.rpartition(":")[2])
    assert (ran.status, "cannot be listened on" in ran.err) == (2, True)
