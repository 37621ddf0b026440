"""The loopback HTTP server of the proxy and the relay. h11 frames the messages, and each connection has a thread."""

import contextlib
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from http.client import responses
from typing import Generic, TypeVar

import h11

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback

HOST = "127.0.0.1"
JSON = "application/json"
# These describe one hop, so each side has its own.
HOP_HEADERS = {
    "accept-encoding", "connection", "content-encoding", "content-length", "expect", "host", "keep-alive",
    "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
}  # fmt: skip
END = h11.EndOfMessage()
CHUNK = 65536
_ACCEPT_SECONDS = 0.5  # Windows notices Ctrl-C only between waits
_POLL_SECONDS = 0.1  # how soon a client that has left is noticed


class HttpRequest:
    """A client's request, and the response to it. Any thread may write the response."""

    def __init__(self, connection: socket.socket, http: h11.Connection) -> None:
        super().__init__()
        self.method, self.target = "", ""
        self.headers: dict[str, str] = {}
        self.status = 200
        self.response_headers: Mapping[str, str] = {}
        self.is_over = False  # the client has left, or the response is complete
        self.on_client_left: Callable[[], object] | None = None
        self.connection = connection
        self.http = http
        self._lock = threading.Condition()

    def read_head(self) -> bool:
        """Returns whether there is a request. This and `body_pieces` raise OSError or h11.RemoteProtocolError."""
        if type(head := self._next_event()) is not h11.Request:
            return False
        self.method, self.target = head.method.decode(), head.target.decode("latin-1")
        for name, value in head.headers.raw_items():
            key, text = name.decode().lower(), value.decode(errors="surrogateescape")
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text
        return True

    def body_pieces(self) -> Iterator[bytes]:
        while type(event := self._next_event()) is h11.Data:
            yield event.data

    def _next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                self.write(h11.InformationalResponse(status_code=100, headers=[]))
            self.http.receive_data(self.connection.recv(CHUNK))
        return event

    @property
    def is_local(self) -> bool:
        """Whether it names this machine, unlike that of a web page which has pointed its own name here."""
        return _is_local(self.headers.get("host", ""), self.headers.get("origin"))

    def refuse(self, status: int, cause: str) -> None:
        self.status, self.response_headers = status, {"content-type": "text/plain; charset=utf-8"}
        self.answer(f"wirelab: {cause}\n".encode(), connection="close")

    def answer(self, body: bytes, **headers: str) -> None:
        """Sends a whole response."""
        if self.status in (204, 304):
            return self.write(END, head=headers)
        content = [h11.Data(body)] if body and self.method != "HEAD" else []
        return self.write(*content, END, head={"content-length": str(len(body)), **headers})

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
        """Notices a client that has left. `ready` is what a selector found."""
        if not self._lock.acquire(blocking=False):  # a client that does not read must not hold up the others
            return
        try:
            is_read = self.http.their_state in (h11.DONE, h11.MUST_CLOSE)
            if not self.is_over and is_read and ready & selectors.EVENT_READ and not self._peek():
                self.hang_up()
            elif ready & selectors.EVENT_WRITE:
                self.keep_alive()
        finally:
            self._lock.release()
        if self.is_over and (action := self.on_client_left):
            self.on_client_left = None
            action()

    def keep_alive(self) -> None:
        """Called now and then, when a write would not wait."""

    def _peek(self) -> bytes:
        with contextlib.suppress(OSError):
            return socket.socket.recv(self.connection, 1, socket.MSG_PEEK)  # below TLS, which cannot peek
        return b""

    def write(self, *events: h11.Event, head: Mapping[str, str] | None = None) -> None:
        """Sends events in one write, after the response's head if `head` gives its own headers."""
        with self._lock:
            if self.is_over:
                return
            try:
                if head is not None:
                    kept = {name: value for name, value in self.response_headers.items() if name not in HOP_HEADERS}
                    events = (_response(self.status, tuple({**kept, **head}.items())), *events)
                self.connection.sendall(b"".join([self.http.send(event) or b"" for event in events]))
            except (OSError, h11.LocalProtocolError):
                self.hang_up()
            if events and events[-1] is END:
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
    try:
        return is_loopback(f"http://{host}") and (origin is None or is_loopback(origin))
    except ValueError:
        return False


Request = TypeVar("Request", bound=HttpRequest)


class HttpListener(Generic[Request]):
    """Listens from the start. Requests wait until `serve` is called."""

    def __init__(self, port: int, request_type: type[Request]) -> None:
        self._request_type = request_type
        self._open: set[Request] = set()
        self._connections: set[socket.socket] = set()
        self._closed = threading.Event()
        try:
            self._socket = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            raise InputError(f"port {port} cannot be listened on: {os.strerror(error.errno or 0)}") from None
        self._socket.settimeout(_ACCEPT_SECONDS)
        self.origin = f"http://{HOST}:{self._socket.getsockname()[1]}"

    def serve(self, handle: Callable[[Request], None]) -> None:
        """Serves until it is closed."""
        spawn(self._poll_open_requests)
        while not self._closed.is_set():
            with contextlib.suppress(OSError):
                connection = self._socket.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                spawn(self.serve_connection, connection, handle)

    def serve_connection(self, connection: socket.socket, handle: Callable[[Request], None]) -> None:
        """Serves one connection's requests in turn, and closes it."""
        http = h11.Connection(h11.SERVER, limits.HTTP_HEAD_BYTES)
        self._connections.add(connection)
        with connection:
            while self._serve_request(self._request_type(connection, http), handle):
                http.start_next_cycle()
        self._connections.discard(connection)

    def _serve_request(self, request: Request, handle: Callable[[Request], None]) -> bool:
        """Returns whether another request can follow on the connection."""
        try:
            if request.read_head():
                self._open.add(request)
                handle(request)
        except h11.RemoteProtocolError as error:
            request.refuse(error.error_status_hint, "this is not a plain HTTP/1.1 request")
        except OSError:
            pass  # the client has left
        finally:
            self._open.discard(request)
            request.hang_up()
        return request.http.our_state is h11.DONE and request.http.their_state is h11.DONE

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

    def close(self) -> None:
        self._closed.set()
        for connection in (self._socket, *list(self._connections)):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._socket.close()
