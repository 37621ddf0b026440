"""The proxy's HTTP server, on a loopback port. Each request has a connection and a thread of its own."""

import contextlib
import os
import selectors
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http.client import responses

import httptools

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.faults import Outlet

HOST = "127.0.0.1"
JSON = "application/json"
# These describe one hop, so each side has its own.
HOP_HEADERS = {
    "accept-encoding", "connection", "content-encoding", "content-length", "expect", "host", "keep-alive",
    "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
}  # fmt: skip
_CHUNK = 65536
_KEEP_ALIVE_SECONDS = 15.0


class Visit(Outlet):
    """One request, and the response to it. The `on_` methods are the parser's callbacks."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self.method, self.target, self.body = "", "", bytearray()
        self.headers: dict[str, str] = {}
        self.status = 200
        self.response_headers: Mapping[str, str] = {}
        self.gone = threading.Event()  # the client has left, or the response is over
        self._connection = connection
        self._is_complete = self._is_streaming = False
        self._writing = threading.RLock()

    def on_url(self, piece: bytes) -> None:
        self.target += piece.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode(errors="surrogateescape").rstrip()
        self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_complete(self) -> None:
        self._is_complete = True

    def read(self) -> bool:
        """False if there is nothing to pass on."""
        parser, size = httptools.HttpRequestParser(self), 0
        try:
            while not self._is_complete and (chunk := self._connection.recv(_CHUNK)):
                parser.feed_data(chunk)
                size += len(chunk)
                if size > limits.FRAME_BYTES:
                    return self.refuse(413, f"the request is larger than the limit of {limits.FRAME_BYTES:,} bytes")
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self.refuse(400, "this is not a plain HTTP/1.1 request")
        except OSError:
            return False
        self.method = parser.get_method().decode()
        if self._is_complete and not (self.target.startswith("/") and self._is_local()):
            return self.refuse(403, "only a client on this machine is served")
        return self._is_complete

    def _is_local(self) -> bool:
        """The proxy may hold credentials, which a web page must not borrow."""
        try:
            own = f"http://{self.headers.get('host', '')}"
            return is_loopback(own) and is_loopback(self.headers.get("origin", own))
        except ValueError:
            return False

    def when_gone(self, action: Callable[[], object]) -> None:
        spawn(self._watch, action)

    def _watch(self, action: Callable[[], object]) -> None:
        with contextlib.suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            while not self.gone.is_set():
                if not selector.select(_KEEP_ALIVE_SECONDS):
                    self._write_events(b": keep-alive\n\n" * self._is_streaming)
                elif not self._connection.recv(_CHUNK):
                    break
        self.gone.set()
        action()

    def refuse(self, status: int, cause: str) -> bool:
        self.status, self.response_headers = status, {"content-type": "text/plain; charset=utf-8"}
        self.answer(f"wirelab proxy: {cause}\n".encode())
        return False

    def answer(self, body: bytes) -> None:
        self._write(self._head({"content-length": str(len(body))}) + body)
        self.hang_up()

    def stream(self) -> None:
        with self._writing:
            if not self._is_streaming:
                self._write(self._head({"content-type": EVENT_STREAM, "transfer-encoding": "chunked"}))
                self._is_streaming = True

    def send(self, frame: Frame, copies: int = 1) -> None:
        if self._is_streaming or copies > 1:  # one JSON body cannot hold two replies
            self.send_event("message", frame.data, frame.event_id, copies=copies)
        else:
            self.answer(frame.data)

    def send_event(self, name: str, data: bytes, id: str | None, retry_ms: int | None = None, copies: int = 1) -> None:
        self.stream()
        self._write_events(_event(name, data, id, retry_ms) * copies)

    def cut(self, frame: Frame) -> None:
        whole = _event("message", frame.data, frame.event_id) if self._is_streaming else frame.data
        head = b"%x\r\n" % len(whole) if self._is_streaming else self._head({"content-length": str(len(whole))})
        with self._writing:
            self._write(head + whole[: len(whole) - len(frame.data) // 2 - 1])
            self.hang_up()

    def finish(self) -> None:
        """After a dropped reply the response stays open, as it would if the server had lost the request."""
        self.wait_for_delayed()
        if self.has_dropped:
            self.gone.wait()
        elif self._is_streaming:
            self._write(b"0\r\n\r\n")

    def fail(self, cause: str) -> None:
        """The server's side broke, so the client's does."""
        self.wait_for_delayed()
        if not self._is_streaming:
            self.refuse(502, cause)
        self.hang_up()

    def hang_up(self) -> None:
        self.gone.set()
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _head(self, own: Mapping[str, str]) -> bytes:
        kept = {name: value for name, value in self.response_headers.items() if name not in HOP_HEADERS}
        fields = "".join(f"{name}: {value}\r\n" for name, value in {**kept, **own, "connection": "close"}.items())
        return f"HTTP/1.1 {self.status} {responses.get(self.status, '')}\r\n{fields}\r\n".encode(
            errors="surrogateescape"
        )

    def _write_events(self, data: bytes) -> None:
        if data:
            self._write(b"%x\r\n%b\r\n" % (len(data), data))

    def _write(self, data: bytes) -> None:
        with self._writing, contextlib.suppress(OSError):
            self._connection.sendall(data)


def _event(name: str, data: bytes, id: str | None, retry_ms: int | None = None) -> bytes:
    fields = {"event": name, "id": id, "retry": retry_ms}
    head = "".join(f"{key}: {value}\n" for key, value in fields.items() if value is not None).encode()
    return head + b"".join(b"data: %b\n" % line for line in data.splitlines() or [b""]) + b"\n"


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 128
    allow_reuse_address = os.name != "nt"  # there, it would let us take a port that is in use
    handle: Callable[[Visit], None]

    def __init__(self, port: int) -> None:
        try:
            super().__init__((HOST, port), socketserver.BaseRequestHandler)
        except OSError as error:
            raise InputError(f"port {port} cannot be listened on: {error.strerror}") from None
        self.origin = f"http://{HOST}:{self.server_address[1]}"

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        visit = Visit(request)
        try:
            if visit.read():
                self.handle(visit)
        finally:
            visit.hang_up()
