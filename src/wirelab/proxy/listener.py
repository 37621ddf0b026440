"""The proxy's HTTP server, on a loopback port. h11 frames the messages, and each connection has a thread."""

import contextlib
import os
import selectors
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from http.client import responses
from time import perf_counter

import h11

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.faults import ClientStream

HOST = "127.0.0.1"
JSON = "application/json"
# These describe one hop, so each side has its own.
HOP_HEADERS = {
    "accept-encoding", "connection", "content-encoding", "content-length", "expect", "host", "keep-alive",
    "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
}  # fmt: skip
_CHUNK = 65536
_KEEP_ALIVE_SECONDS = 15.0
_POLL_SECONDS = 0.1
_END = h11.EndOfMessage()


class HttpRequest(ClientStream):
    """A client's request, and the response to it. Any thread may write the response."""

    def __init__(self, connection: socket.socket, http: h11.Connection) -> None:
        super().__init__()
        self.method, self.target, self.body = "", "", b""
        self.headers: dict[str, str] = {}
        self.status = 200
        self.response_headers: Mapping[str, str] = {}
        self.is_over = False  # the client has left, or the response is complete
        self.on_client_left: Callable[[], object] | None = None
        self.connection = connection
        self._http = http
        self._is_streaming = False
        self._written_at = 0.0
        self._lock = threading.Condition()

    def read(self) -> bool:
        """Reads the request, and returns whether it is one to pass on."""
        http, body = self._http, bytearray()
        try:
            while type(event := http.next_event()) is not h11.EndOfMessage:
                if event is h11.NEED_DATA:
                    if http.they_are_waiting_for_100_continue:
                        self._write(h11.InformationalResponse(status_code=100, headers=[]))
                    http.receive_data(self.connection.recv(_CHUNK))
                elif type(event) is h11.Request:
                    self._take_head(event)
                elif type(event) is h11.Data:
                    body += event.data
                    if len(body) > limits.FRAME_BYTES:
                        return self.refuse(413, f"the request is larger than the limit of {limits.FRAME_BYTES:,} bytes")
                else:
                    return False
        except h11.RemoteProtocolError as error:
            return self.refuse(error.error_status_hint, "this is not a plain HTTP/1.1 request")
        except OSError:
            return False
        self.body = bytes(body)
        if not (self.target.startswith("/") and _is_local(self.headers.get("host", ""), self.headers.get("origin"))):
            return self.refuse(403, "only a client on this machine is served")
        return True

    def _take_head(self, head: h11.Request) -> None:
        self.method, self.target = head.method.decode(), head.target.decode("latin-1")
        for name, value in head.headers.raw_items():
            key, text = name.decode().lower(), value.decode(errors="surrogateescape")
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def refuse(self, status: int, cause: str) -> bool:
        self.status, self.response_headers = status, {"content-type": "text/plain; charset=utf-8"}
        self.answer(f"wirelab proxy: {cause}\n".encode(), connection="close")
        return False

    def answer(self, body: bytes, **headers: str) -> None:
        """Sends a whole response."""
        content = [h11.Data(body)] if body and self.method != "HEAD" else []
        self._write(*content, _END, head={"content-length": str(len(body)), **headers})

    def stream(self) -> None:
        """Begins an event stream, unless it has begun."""
        with self._lock:
            if not self._is_streaming:
                self._write(head={"content-type": EVENT_STREAM})
                self._is_streaming = True

    def send(self, frame: Frame, copies: int = 1) -> None:
        if self._is_streaming or copies > 1:  # one JSON body cannot hold two replies
            self.send_event("message", frame.data, frame.event_id, copies=copies)
        else:
            self.answer(frame.data)

    def send_event(self, name: str, data: bytes, id: str | None, retry_ms: int | None = None, copies: int = 1) -> None:
        self.stream()
        self._write(h11.Data(_event(name, data, id, retry_ms) * copies))

    def cut(self, frame: Frame) -> None:
        with self._lock:
            whole = _event("message", frame.data, frame.event_id) if self._is_streaming else frame.data
            head = None if self._is_streaming else {"content-length": str(len(whole))}
            self._write(h11.Data(whole[: len(whole) - len(frame.data) // 2 - 1]), head=head)
            self.hang_up()

    def finish(self) -> None:
        """Ends the response. After a dropped reply it stays open, as it would if the server had lost the request."""
        self.wait_for_delayed()
        if self.has_dropped:
            self.wait_until_over()
        elif self._is_streaming:
            self._write(_END)

    def fail(self, cause: str) -> None:
        """Breaks the client's side, because the server's side broke."""
        self.wait_for_delayed()
        if not self._is_streaming:
            self.refuse(502, cause)
        self.hang_up()

    def hang_up(self) -> None:
        """Drops the connection, unless the response is complete: then the next request may be on it already."""
        if not self.is_over:
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
        with self._lock:
            self.is_over = True
            self._lock.notify_all()

    def wait_until_over(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: self.is_over)

    def poll(self, ready: int) -> None:
        """Notices a client that has left, and keeps a quiet stream alive. `ready` is what a selector found."""
        if not self._lock.acquire(blocking=False):  # a client that does not read must not hold up the others
            return
        try:
            is_quiet = perf_counter() > self._written_at + _KEEP_ALIVE_SECONDS
            if not self.is_over and ready & selectors.EVENT_READ and not self._peek():
                self.hang_up()
            elif self._is_streaming and is_quiet and ready & selectors.EVENT_WRITE:
                self._write(h11.Data(b": keep-alive\n\n"))
        finally:
            self._lock.release()
        if self.is_over and (action := self.on_client_left):
            self.on_client_left = None
            action()

    def _peek(self) -> bytes:
        with contextlib.suppress(OSError):
            return self.connection.recv(1, socket.MSG_PEEK)
        return b""

    def _write(self, *events: h11.Event, head: Mapping[str, str] | None = None) -> None:
        """Sends events in one write, after the response's head if `head` gives its own headers."""
        with self._lock:
            if self.is_over:
                return
            try:
                if head is not None:
                    kept = {name: value for name, value in self.response_headers.items() if name not in HOP_HEADERS}
                    events = (_response(self.status, tuple({**kept, **head}.items())), *events)
                self.connection.sendall(b"".join([self._http.send(event) or b"" for event in events]))
            except (OSError, h11.LocalProtocolError):
                self.hang_up()
            self._written_at = perf_counter()
            if events and events[-1] is _END:
                self.is_over, self.on_client_left = True, None
                self._lock.notify_all()


@lru_cache(maxsize=64)  # h11 checks every header, and most responses repeat an earlier one's
def _response(status: int, headers: tuple[tuple[str, str], ...]) -> h11.Response:
    fields = [
        (name.encode("latin-1"), line.encode(errors="surrogateescape"))
        for name, value in headers
        for line in value.split("\n")
    ]
    return h11.Response(status_code=status, headers=fields, reason=responses.get(status, "").encode())


@lru_cache(maxsize=64)
def _is_local(host: str, origin: str | None) -> bool:
    """Whether a request names this machine. The proxy may hold credentials, which a web page must not borrow."""
    try:
        return is_loopback(f"http://{host}") and (origin is None or is_loopback(origin))
    except ValueError:
        return False


def _event(name: str, data: bytes, id: str | None, retry_ms: int | None = None) -> bytes:
    fields = {"event": name, "id": id, "retry": retry_ms}
    head = "".join(f"{key}: {value}\n" for key, value in fields.items() if value is not None).encode()
    return head + b"".join(b"data: %b\n" % line for line in data.splitlines() or [b""]) + b"\n"


class HttpListener(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 128
    allow_reuse_address = os.name != "nt"  # there, it would let us take a port that is in use
    handle: Callable[[HttpRequest], None]

    def __init__(self, port: int) -> None:
        self._open: set[HttpRequest] = set()
        self._closed = threading.Event()
        try:
            super().__init__((HOST, port), socketserver.BaseRequestHandler)
        except OSError as error:
            raise InputError(f"port {port} cannot be listened on: {error.strerror}") from None
        self.origin = f"http://{HOST}:{self.server_address[1]}"
        spawn(self._poll_open_requests)

    def finish_request(self, connection: object, client_address: object) -> None:
        """Serves one connection's requests in turn."""
        assert isinstance(connection, socket.socket)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        http = h11.Connection(h11.SERVER, limits.HTTP_HEAD_BYTES)
        while (request := HttpRequest(connection, http)).read():
            self._open.add(request)
            try:
                self.handle(request)
            finally:
                self._open.discard(request)
                request.hang_up()
            if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                return
            http.start_next_cycle()

    def _poll_open_requests(self) -> None:
        """One thread looks after all, so that a quick request pays nothing for it."""
        while not self._closed.wait(_POLL_SECONDS):
            requests = list(self._open)
            with selectors.DefaultSelector() as selector:
                for request in requests:
                    with contextlib.suppress(OSError, ValueError, KeyError):  # it has ended meanwhile
                        selector.register(request.connection, selectors.EVENT_READ | selectors.EVENT_WRITE, request)
                ready = {}
                with contextlib.suppress(OSError):
                    ready = {key.data: events for key, events in selector.select(0)} if requests else {}
            for request in requests:
                request.poll(ready.get(request, 0))

    def server_close(self) -> None:
        self._closed.set()
        super().server_close()
