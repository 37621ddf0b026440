"""One contract for both HTTP clients, alone and under a connection's cookies, compression, redirects and TLS."""

import gzip
import itertools
import os
import threading
import time
import zlib
from contextlib import closing, contextmanager, nullcontext

import gevent
import pytest

from tests.servers.canned import HANG_UP, HOLD, canned, head, response
from tests.support import free_port
from tests.support.certificates import make_certificates, server_context
from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.load.green_socket import GreenSocket
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import NO_TLS, Address, Disconnected, TimedOut, Tls
from wirelab.protocol.transports.http_policy import httpx_settings
from wirelab.protocol.transports.httpx_client import HttpxClient
from wirelab.protocol.transports.lean_client import LeanClient
from wirelab.protocol.transports.response import Channel, fetch
from wirelab.protocol.wire.frames import Transcript


def within(seconds):
    return time.perf_counter() + seconds


@pytest.fixture(params=["httpx2", "lean", "lean under load"])
def http_client(request, monkeypatch):
    if request.param == "lean under load":
        monkeypatch.setattr(LeanClient, "adopt", GreenSocket)

    def make(url, tls=NO_TLS):
        lean = LeanClient(url, tls)
        return HttpxClient(httpx_settings(url, tls), lean) if request.param == "httpx2" else lean

    monkeypatch.setattr("wirelab.protocol.transports.response.http_client", make)
    return make


@pytest.fixture
def served(http_client):
    @contextmanager
    def serve(*pieces, answer=None):
        with canned(answer or (lambda _: pieces)) as (origin, requests), closing(http_client(origin)) as client:

            def start(headers=None, seconds=20):
                return client.start("POST", f"{origin}/a b?c=d", headers or {}, b"body", within(seconds))

            yield start, requests

    return serve


def whole(started, seconds=20):
    deadline = within(seconds)
    status, headers = started.head(deadline)
    return status, headers, b"".join(iter(lambda: started.read(deadline), b""))


def test_the_request_arrives_as_given(served):
    with served(response(201, b"made", x_one="1")) as (start, requests):
        assert whole(start({"x-mine": "a"})) == (201, {"content-length": "4", "x-one": "1"}, b"made")
    [request] = requests
    assert (request.target, request.headers["x-mine"], request.body) == ("/a%20b?c=d", "a", b"body")


@pytest.mark.parametrize(
    "pieces",
    [
        [head(transfer_encoding="chunked"), b"1\r\na\r\n", b"2\r\nbc\r\n0\r\n\r\n"],
        [head(), b"ab", b"c", HANG_UP],
        [head(100), response(body=b"abc")],
        [bytes([byte]) for byte in response(body=b"abc")],
    ],
    ids=["chunked", "until close", "after 100", "byte by byte"],
)
def test_each_way_to_frame_a_body(served, pieces):
    with served(*pieces) as (start, _):
        assert whole(start())[::2] == (200, b"abc")


def test_a_connection_is_reused_but_no_cookie_is_kept_and_no_redirect_followed(served):
    with served(response(302, location="/elsewhere", set_cookie="who=admin")) as (start, requests):
        assert [whole(start())[0] for _ in range(2)] == [302, 302]
    assert [request.headers["cookie"] for request in requests] == [None, None]
    assert requests[0].client_port == requests[1].client_port


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([HANG_UP], "dropped the connection"),
        ([head(content_length=9), b"abc", HANG_UP], "dropped the connection"),
        ([b"SSH-2.0-OpenSSH\r\n\r\n", HANG_UP], "not valid HTTP"),
    ],
)
def test_a_broken_answer_is_never_asked_for_again(served, pieces, cause):
    with served(*pieces) as (start, requests), pytest.raises(Disconnected, match=cause):
        whole(start())
    assert len(requests) == 1


def dripping(first):
    def answer(_):
        for piece in itertools.chain([first], itertools.repeat(b"x")):
            yield piece
            time.sleep(0.02)

    return answer


@pytest.mark.parametrize(
    "answer",
    [lambda _: [HOLD], dripping(head()), dripping(b"HTTP/1.1 200 OK\r\nX-Slow: ")],
    ids=["silent", "body drips", "head drips"],
)
def test_every_wait_has_a_deadline(served, answer):
    with served(answer=answer) as (start, _), pytest.raises(TimedOut):
        whole(start(seconds=0.2), 0.2)


def test_a_deadline_is_its_own_requests_whatever_the_one_before_had(served):
    def answer(request):
        time.sleep(float(request.headers["x-delay"]))
        yield response()

    with served(answer=answer) as (start, _):
        assert whole(start({"x-delay": "0"}), 0.5)[0] == whole(start({"x-delay": "0.6"}), 3600)[0] == 200
        with pytest.raises(TimedOut):
            whole(start({"x-delay": "5"}, seconds=0.1), 0.1)


def test_a_body_larger_than_the_sockets_buffers_goes_both_ways(http_client):
    body = bytes(range(256)) * 40_000
    with canned(lambda sent: [response(body=sent.body)]) as (origin, _), closing(http_client(origin)) as client:
        assert whole(client.start("POST", origin, {}, body, within(20)))[2] == body


def test_closing_from_another_thread_ends_a_read(served):
    with served(head(transfer_encoding="chunked"), HOLD) as (start, _):
        started = start()
        started.head(within(20))
        if LeanClient.adopt is GreenSocket:
            gevent.spawn_later(0.05, started.close)
        else:
            threading.Timer(0.05, started.close).start()
        with pytest.raises(Disconnected, match="closed"):
            started.read(None)


def test_a_header_cannot_smuggle_another(served):
    with served(response()) as (start, requests), pytest.raises(InputError):
        start({"x-mine": "a\r\nx-admin: true"})
    assert requests == []


def test_a_login_in_the_url_is_sent(http_client):
    with canned(lambda _: [response()]) as (origin, requests):
        url = origin.replace("//", "//me:p%40ss@")
        with closing(http_client(url)) as client:
            whole(client.start("GET", url, {}, b"", within(20)))
    assert requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="


def test_nothing_listens(http_client):
    url = f"http://127.0.0.1:{free_port()}/"
    with pytest.raises(Disconnected, match="refused: nothing listens"):
        http_client(url).start("GET", url, {}, b"", within(20))


def connection(origin, **address):
    return closing(Channel(Address("streamable-http", origin, **address), Transcript("streamable-http", "")))


def exchange(channel, url, method="POST", headers=None):
    started = channel.request(method, url, {}, headers or {}, within(20))
    started.drain(within(20))
    return started.exchange


def test_each_connection_returns_its_own_cookies(http_client):
    cookies = "a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT\r\nSet-Cookie: b=2; Path=/in\r\nSet-Cookie: c=3; Max-Age=0"
    with (
        canned(lambda sent: response(set_cookie=cookies) if sent.target == "/" else response()) as (origin, requests),
        connection(origin, headers={"Cookie": "mine=0"}) as one,
        connection(origin) as other,
    ):
        for channel, path in ((one, "/"), (one, "/in"), (one, "/out"), (other, "/in")):
            exchange(channel, origin + path)
        exchange(one, origin + "/in", headers={"cookie": None})
    assert [sent.headers["cookie"] for sent in requests] == ["mine=0", "mine=0; b=2; a=1", "mine=0; a=1", None, None]


def test_another_origin_gets_no_credentials(http_client):
    with (
        canned(lambda _: response(set_cookie="a=1")) as (origin, _),
        canned(lambda _: response()) as (other, requests),
        connection(origin, headers={"X-Key": "k"}) as channel,
    ):
        exchange(channel, origin)
        exchange(channel, other, headers={"authorization": "Bearer t"})
    assert not {"cookie", "x-key", "authorization"} & {name.lower() for name in requests[0].headers}


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-zlib.MAX_WBITS)),
        ("UTF-8", lambda body: body),
        ("deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
        ("gzip", lambda b: gzip.compress(b[:9]) + gzip.compress(b[9:])),
    ],
)
def test_a_compressed_body_is_read_whole(http_client, encoding, compress):
    body = b"0123456789" * 50_000
    with canned(lambda _: response(body=compress(body), content_encoding=encoding)) as (origin, requests):
        assert fetch("GET", origin, timeout=20).body == body
    assert requests[0].headers["accept-encoding"] == "gzip, deflate"


def test_a_compressed_stream_gives_each_event_as_it_comes(http_client):
    packer = zlib.compressobj(wbits=31)
    event = packer.compress(b"data: 1\n\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    answer = [head(content_type="text/event-stream", content_encoding="gzip"), event, HOLD]
    with canned(lambda _: answer) as (origin, _), connection(origin) as channel:
        assert channel.request("GET", origin, {}, {}, within(20)).next(within(20)).message == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(gzip.compress(bytes(1_000_000)), Cause.LIMIT, id="too large"),
        pytest.param(b"plain", Cause.BAD_HTTP, id="not gzip"),
        pytest.param(gzip.compress(b"{}")[:-4], Cause.BAD_HTTP, id="its end cut off"),
    ],
)
def test_a_compressed_body_that_is_too_large_or_broken(http_client, monkeypatch, body, cause):
    monkeypatch.setattr(limits, "FRAME_BYTES", 200_000)
    with (
        canned(lambda _: response(body=body, content_encoding="gzip")) as (origin, _),
        pytest.raises(Disconnected) as raised,
    ):
        fetch("GET", origin, timeout=20)
    assert raised.value.cause is cause


@pytest.mark.parametrize(
    ("method", "status", "location", "final"),
    [
        ("GET", 302, "/new", 200),
        ("POST", 307, "/new", 200),
        ("POST", 302, "/new", 302),
        ("GET", 307, "//127.0.0.1:1/", 307),
    ],
)
def test_which_redirects_are_followed(http_client, method, status, location, final):
    def answer(sent):
        return response() if sent.headers["cookie"] == "a=1" else response(status, location=location, set_cookie="a=1")

    with canned(answer) as (origin, _):
        assert fetch(method, origin, timeout=20).status == final


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


def files(folder, *names):
    return Tls(*(name and str(folder / name) for name in names))


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (("ca.pem", "client.pem", "client.key"), None),
        ((), "not trusted .*--ca"),
        (("ca.pem",), "client certificate.*--cert and --key"),
        (("ca.pem", "stranger.pem", "stranger.key"), "--cert and --key"),
    ],
)
def test_tls_with_a_private_authority_and_a_client_certificate(http_client, certificates, names, problem):
    with (
        canned(lambda _: response(), server_context(certificates, wants_certificate=True)) as (origin, _),
        pytest.raises(Disconnected, match=problem) if problem else nullcontext(),
    ):
        assert fetch("POST", origin, body=b"{}", timeout=20, tls=files(certificates, *names)).status == 200


def test_a_certificate_for_another_host(http_client, certificates):
    with (
        canned(lambda _: response(), server_context(certificates)) as (origin, _),
        pytest.raises(Disconnected, match="for another host"),
    ):
        fetch("GET", origin.replace("127.0.0.1", "localhost"), timeout=20, tls=files(certificates, "ca.pem"))


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (("none.pem",), "--ca names .*no such file"),
        (("ca.key",), "holds no certificate in PEM"),
        ((None, "client.pem"), "add --key"),
        ((None, None, "client.key"), "needs --cert"),
        ((None, "client.pem", "server.key"), "does not belong"),
    ],
)
def test_a_tls_file_that_cannot_be_used(certificates, names, problem):
    with pytest.raises(InputError, match=problem):
        httpx_settings("https://127.0.0.1/", files(certificates, *names))


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("SSL_CERT_FILE", "/no/such.pem", "SSL_CERT_FILE names '/no/such.pem'"),
        ("ALL_PROXY", "socks5://127.0.0.1:1", "ALL_PROXY names a SOCKS proxy"),
        ("HTTPS_PROXY", "ftp://127.0.0.1:1", "HTTPS_PROXY names a proxy of the kind 'ftp'"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(no_proxies, monkeypatch, name, value, problem):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=problem):
        httpx_settings("https://mcp.invalid/")


def test_a_proxy_is_used_but_not_for_loopback(no_proxies, monkeypatch):
    with canned(lambda _: response(201)) as (proxy, requests), canned(lambda _: response()) as (origin, _):
        monkeypatch.setenv("HTTP_PROXY", proxy)
        assert [fetch("GET", url, timeout=20).status for url in ("http://mcp.invalid/a", origin)] == [201, 200]
        monkeypatch.setenv("NO_PROXY", "mcp.invalid")
        assert httpx_settings("http://mcp.invalid/a")["proxy"] is None
    assert [sent.target for sent in requests] == ["http://mcp.invalid/a"]
