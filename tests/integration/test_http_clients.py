"""One contract for both HTTP clients."""

import itertools
import threading
import time
from contextlib import closing, contextmanager

import gevent
import pytest

from tests.servers.canned import HANG_UP, HOLD, canned, head, response
from tests.support import free_port
from wirelab._util.errors import InputError
from wirelab.load.green_socket import GreenSocket
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import http_client
from wirelab.protocol.transports.lean_client import LeanClient


def within(seconds):
    return time.perf_counter() + seconds


@pytest.fixture(params=["httpx2", "lean", "lean under load"])
def lean(request, monkeypatch):
    if request.param == "lean under load":
        monkeypatch.setattr(LeanClient, "adopt", GreenSocket)
    return request.param != "httpx2"


@pytest.fixture
def served(lean):
    @contextmanager
    def serve(*pieces, answer=None):
        with canned(answer or (lambda _: pieces)) as (origin, requests), closing(http_client(origin, lean)) as client:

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


def test_a_body_larger_than_the_sockets_buffers_goes_both_ways(lean):
    body = bytes(range(256)) * 40_000
    with canned(lambda sent: [response(body=sent.body)]) as (origin, _), closing(http_client(origin, lean)) as client:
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


def test_a_login_in_the_url_is_sent(lean):
    with canned(lambda _: [response()]) as (origin, requests):
        url = origin.replace("//", "//me:p%40ss@")
        with closing(http_client(url, lean)) as client:
            whole(client.start("GET", url, {}, b"", within(20)))
    assert requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="


def test_nothing_listens(lean):
    url = f"http://127.0.0.1:{free_port()}/"
    with pytest.raises(Disconnected, match="refused: nothing listens"):
        http_client(url, lean).start("GET", url, {}, b"", within(20))
