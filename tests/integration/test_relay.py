"""The relay: routes, a real helper behind it, --upstream, `intercept` and recordings."""

import base64
import hashlib
import json
import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import httpx2
import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.labs import assert_passed, play, rules, write_scenario
from tests.support.shop import ONE_CASE, SHOP, shop
from wirelab._util import limits
from wirelab._util.secrets import redact
from wirelab.lab.flags import LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.upstream.api import Api
from wirelab.lab.upstream.messages import ApiRequest, ApiResponse
from wirelab.lab.upstream.recording import Recording

pytestmark = pytest.mark.usefixtures("empty_folder")
KEY, SESSION = "key-0123456789-of-the-shop", "session-9876543210-from-the-api"


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.headers["upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
            self.close_connection = True
            return self.wfile.write(self.rfile.read(4).upper())
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = {"n": next(self.server.numbers), "target": self.path, "sha": hashlib.sha1(body).hexdigest()}
        answer |= {"body": body[:99].decode(), "access_token": SESSION}
        answer |= {"you": self.headers["authorization"]} if "/list" in self.path else {}
        body = body if self.path == "/mirror" else json.dumps(answer).encode()
        self.send_response_only(200)
        self.send_header("content-length", str(len(body)))
        self.send_header("set-cookie", "sid=cookie-of-the-api")
        self.end_headers()
        return self.wfile.write(body)

    do_POST = do_GET


@pytest.fixture
def real():
    """The URL of an API that numbers its answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.numbers = count(1)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def relayed(url="", **settings):
    with Lab(None, LabSettings(upstreams={"API": Api("API", url, is_stub=not url)}, **settings)) as lab:
        relay = lab.relays.start("API", url)
        with httpx2.Client(base_url=relay.url, trust_env=False, timeout=60) as http:
            yield relay, http


def write_lab(helper, **env):
    servers = {"mine": shop(API="${helpers.api.url}", API_KEY=KEY, **env)}
    Path("lab.yaml").write_text(json.dumps({"helpers": {"api": helper}, "servers": servers}))


def test_a_route_that_stalls_sends_half_of_its_body():
    with relayed() as (stub, http):
        stub.add_route({"text": "abcdef", "stall": True, "delay": 3600, "headers": {"x-port": "{port}"}})
        with http.stream("GET", "/") as response:
            pieces = response.iter_raw()
            assert (next(pieces), response.headers["x-port"]) == (b"abc", stub.url.rpartition(":")[2])
            stub.remove_routes()
            with pytest.raises(httpx2.TransportError):
                next(pieces)


def test_the_newest_route_answers_and_paths_stay_as_they_were_sent():
    with relayed() as (stub, http):
        stub.add_route({"path": "/a/*", "headers": {"X-Kind": "any"}})
        stub.add_route({"method": "put", "path": "/a/é", "status": 503})
        stub.add_route({"path": "/a/b/c", "status": 404})
        stub.add_route({"path": "/gone", "drop": True})
        assert http.get("/a/b%2Fc?x=1&y=2&y=3").headers["x-kind"] == "any"
        assert http.put("/a/é", content=iter([b"[1,", b"2]"])).status_code == 503
        assert http.get("/other").status_code == 501
        with pytest.raises(httpx2.TransportError):
            http.get("/gone")
        first, second, *_ = stub.take_requests()
        assert (first["path"], first["query"], "json" in first) == ("/a/b%2Fc", {"x": "1", "y": ["2", "3"]}, False)
        assert (second["path"], second["json"], stub.take_requests()) == ("/a/%C3%A9", [1, 2], [])
        stub.remove_routes()
        assert http.get("/a/b").status_code == 501


def test_routes_play_pages_a_failure_before_a_success_and_bytes():
    Path("logo.png").write_bytes(image := b"\x89PNG\xff\x00")
    with relayed() as (stub, http):
        stub.add_route({"text": "first"})
        stub.add_route({"when": {"query": {"page": 2, "all": None}}, "text": "second"})
        stub.add_route({"when": {"headers": {"X-As": "ann"}, "json": {"a": {"b": 1}}}, "text": "ann's"})
        stub.add_route({"path": "/flaky", "times": 2, "text": "down"})
        stub.add_route({"path": "/file", "file": "logo.png"})
        stub.add_route({"path": "/bytes", "base64": base64.b64encode(image).decode()})
        assert [http.get(f"/?{query}").text for query in ("", "page=2", "page=2&all=")] == ["first", "second", "first"]
        posts = [("ann", {"a": {"b": 1, "c": 2}}), ("bob", {"a": {"b": 1}}), ("ann", {"a": {"b": True}})]
        assert [http.post("/", headers={"x-as": who}, json=body).text for who, body in posts] == [
            "ann's",
            *["first"] * 2,
        ]
        assert [http.get("/flaky").text for _ in range(3)] == ["down", "down", "first"]
        assert (http.get("/bytes").content, http.get("/file").content) == (image, image)
        assert http.get("/file").headers["content-type"] == "image/png"


def test_only_a_forwarded_request_reaches_the_real_api(real):
    with relayed(real) as (relay, http):
        relay.add_route({"path": "/lost", "status": 500})
        relay.add_route({"path": "/done", "forward": True, "status": 504})
        relay.add_route({"path": "/late", "forward": True, "delay": 0.01})
        assert [http.post(path).status_code for path in ("/lost", "/done")] == [500, 504]
        assert [http.get(path).json()["n"] for path in ("/late", "/plain")] == [2, 3]
        assert relay.take_requests()[-1]["response"]["json"]["target"] == "/plain"


def test_a_body_past_the_limit_passes_whole_in_both_directions(real):
    body = bytes(range(256)) * (limits.STUB_BYTES // 256 + 5000)
    with relayed(real) as (relay, http):
        assert http.post("/mirror", content=body.replace(b"\x80", b"x")).content == body.replace(b"\x80", b"x")
        [request] = relay.take_requests()
        assert (request["truncated"], request["response"]["truncated"]) == (True, True)


def test_a_websocket_passes_through(real):
    with relayed(real) as (relay, http), socket.create_connection(("127.0.0.1", http.base_url.port), 60) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: api\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nping")
        assert client.makefile("rb").read().endswith(b"\r\n\r\nPING")
        assert relay.take_requests() == []


def test_generated_calls_go_to_no_other_machine_unless_it_is_disposable(real):
    with relayed("https://api.invalid", generates=True) as (_, http):
        assert "which is not `disposable`" in http.delete("/everything").text
    with relayed(real, generates=True) as (_, http):
        assert http.get("/").json()["n"] == 1
    api = Api("API", "https://api.invalid", is_disposable=True)
    with Lab(None, LabSettings(generates=True, upstreams={"API": api})) as lab:
        assert lab.relays.start("API", api.url).api.may_forward


def test_only_the_secrets_of_a_request_are_hidden():
    headers = {"idempotency-key": "invoice-0001", "api-version": "2024-06-20", "x-api-key": "key-of-the-shop"}
    with relayed() as (stub, http):
        http.get("/?token=token-of-the-shop&page_token=second-page", headers=headers)
        stub.take_requests()
    shown = "invoice-0001 2024-06-20 second-page key-of-the-shop token-of-the-shop"
    assert redact(shown) == "invoice-0001 2024-06-20 second-page [redacted] [redacted]"


WATCHED = """
    - {stub: NAME, with: {times: 1, status: 503}}
    - {call: fetch, with: {url: $API/a}, outcome: tool-error}
    - {call: fetch, with: {url: $API/a}, expect: {$.json.target: /v2/a, "$.upstream.NAME[*].path": [/v2/a]}}
"""


def test_a_real_helper_is_watched_with_no_key_and_left_alone_otherwise(real):
    write_lab({"url": f"{real}/v2"})
    assert_passed(play(WATCHED.replace("NAME", "api"), *ONE_CASE))
    assert_passed(play("- {call: fetch, with: {url: $API/a}, expect: {$.json.n: 2}}", *ONE_CASE))


def test_a_helper_that_the_server_goes_around_is_an_error_not_an_empty_list(real):
    lab = {"helpers": {"api": {"url": real}}, "servers": {"mine": shop(API=real)}}
    Path("lab.yaml").write_text(json.dumps(lab))
    report = play("- {call: fetch, with: {url: $API/a}, expect: {$.upstream.api: []}}", *ONE_CASE)
    assert report["exit_status"] == 3
    assert "cannot be watched" in report["console"]


def test_the_flag_needs_no_lab(real):
    flags = ("--target", SHOP, *ONE_CASE, "--upstream")
    assert_passed(play(WATCHED.replace("NAME", "API"), *flags, f"API={real}/v2"))
    shutil.copy(ROOT / "tests/servers/notes.openapi.yaml", "notes.yaml")
    steps = "- {call: fetch, with: {url: $API/notes, body: {title: Tea}}, expect: {$.json.title: Tea}}"
    assert_passed(play(steps, *flags, "API=notes.yaml"))
    assert rules(play(steps.replace("{title: Tea}", "{name: Tea}"), *flags, "API=notes.yaml")) == [
        "outcome",
        "upstream-invalid-request",
    ]
    for wrong in (["--upstream", "notes.yaml", SHOP], ["--upstream", "API=notes.yaml", real]):
        assert wirelab("list", *wrong).status == 2


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_fixed_address_is_intercepted_and_no_other_is_reached(scheme):
    write_lab({"stub": True, "intercept": True, "url": f"{scheme}://api.invalid"})
    steps = f"""
        - {{stub: api, with: {{path: /a, text: stubbed}}}}
        - call: fetch
          with: {{url: "{scheme}://api.invalid/a?b=c"}}
          expect: {{$.text: stubbed, "$.upstream.api[0].query.b": c}}
        - call: fetch
          with: {{url: "{scheme}://other.invalid/"}}
          outcome: tool-error
          match: {{$.text: {{pattern: "403"}}}}
    """
    report = play(steps, *ONE_CASE)
    assert_passed(report)
    assert "other.invalid" in report["console"]


RECORDED = """
    - {call: fetch, with: {url: "$API/list?api_key=$API_KEY"}, capture: {first: $.json.n}}
    - {call: fetch, with: {url: $API/add, body: {name: "${run.id}"}}, match: {$.json.body: {pattern: "${run.id}"}}}
    - {call: fetch, with: {url: "$API/list?api_key=$API_KEY"}, match: {$.json.n: {exclusiveMinimum: "${first}"}}}
"""


def test_a_recording_holds_no_secret_and_is_replayed_without_the_api(real):
    write_lab({"url": real, "recording": "api.har"})
    assert wirelab("run", write_scenario(RECORDED)).status == 2
    other = write_scenario("- {call: fetch, with: {url: $API/other}, expect: {$.json.n: 1}}", name="other")
    assert wirelab("run", other, *ONE_CASE, "--update", "--ignore", "secret-leaked").status == 0
    assert_passed(play(RECORDED, "--update", "--ignore", "secret-leaked", *ONE_CASE))
    har = Path("api.har").read_text()
    assert len(json.loads(har)["log"]["entries"]) == 4
    assert [secret for secret in (KEY, SESSION, "cookie-of-the-api") if secret in har] == []

    assert wirelab("run", "scenarios", "--ignore", "secret-leaked", *ONE_CASE).status == 0
    assert "upstream-unanswered" in rules(play("- {call: fetch, with: {url: $API/new}}", *ONE_CASE))
    assert httpx2.get(real, trust_env=False).json()["n"] == 5
    assert Path("api.har").read_text() == har


def test_a_recording_holds_no_credential_however_it_is_spelt_or_nested():
    request = ApiRequest("POST", "/login", {}, b'{"user": "annabelle", "password": "gone7"}')
    body = rb"""{"access_token": "gone1\/23456==", "private_key": "gone2345678\ngone3456789", "key": "PROJ-1234",
        "api_keys": ["gone4567890"], "secret": {"value": "gone5678901", "kind": "rotating"}}"""
    request.response = ApiResponse(302, {"location": "https://api.invalid/back?access_token=gone6789012"}, body)
    recording = Recording(Path("api.har"), records=True)
    recording.add(request)
    recording.save("https://api.invalid")
    har = Path("api.har").read_text()
    assert "gone" not in har
    assert [word for word in ("annabelle", "PROJ-1234", "rotating") if word not in har] == []
    assert json.loads(json.loads(har)["log"]["entries"][0]["response"]["content"]["text"])["api_keys"] == ["[redacted]"]


@pytest.mark.parametrize(
    ("text", "said"),
    [("{\n]", "api.har:2"), ('{"log": {"entries": [{"request": {}}]}}', "log.entries[0] lacks 'response'")],
)
def test_a_faulty_recording_is_refused_with_its_place(text, said):
    write_lab({"url": "https://api.invalid", "recording": "api.har"})
    Path("api.har").write_text(text)
    ran = wirelab("run", write_scenario("- call: job"))
    assert (ran.status, said in ran.err) == (2, True), ran.err


def test_a_stub_outlives_wirelab_up_and_takes_the_same_orders():
    write_lab({"stub": True, "openapi": str(ROOT / "tests/servers/notes.openapi.yaml")})
    steps = """
        - {stub: api, with: {times: 1, status: 503}}
        - {call: fetch, with: {url: $API/notes}, outcome: tool-error}
        - {call: fetch, with: {url: $API/notes}, expect: {"$.upstream.api[*].answered_by": [description]}}
        - {call: fetch, with: {url: $API/notes}, expect: {"$.upstream.api[0].headers.host": "127.0.0.1:PORT"}}
    """
    try:
        assert wirelab("up").status == 0
        port = json.loads(Path(".wirelab/processes/api.json").read_text())["port"]
        assert_passed(play(steps.replace("PORT", str(port)), *ONE_CASE))
    finally:
        wirelab("down")
