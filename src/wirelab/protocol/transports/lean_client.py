"""HTTP/1.1 on a bare socket: cheap enough for load, and able to stop halfway for faults. It knows no proxies."""

import contextlib
import socket
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import httptools

from wirelab._util import limits
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import NO_TLS, WANTS_CERTIFICATE, Disconnected, TimedOut, Tls, remaining
from wirelab.protocol.transports.http import IDLE_SECONDS, add_header, bad_header, network_failure, origin

CHUNK = 65536
_TRUSTED_IDLE_SECONDS = 0.05  # a connection used this recently is not worth a system call to test


class LeanClient:
    # What a plain connection is handed to. A load generator has a cheaper socket than its patched library's.
    adopt: Callable[[socket.socket], Any] = staticmethod(lambda connection: connection)

    def __init__(self, url: str, tls: Tls = NO_TLS) -> None:
        self.url = url
        self._scheme, self._host, self._port = origin(url)
        self._tls = None
        self._hung_up: tuple[type[OSError], ...] = (BrokenPipeError, ConnectionResetError)
        if self._scheme == "https":
            from ssl import SSLEOFError

            from wirelab.protocol.transports.tls import context

            self._tls, self._hung_up = context(tls), (*self._hung_up, SSLEOFError)
        # Some servers that want a client certificate finish the handshake, and then hang up without a word.
        self.may_lack_certificate = bool(self._tls and not tls.cert)
        host = urlsplit(url).netloc.rpartition("@")[2]
        self._host_line = f"host: {host if host.isascii() else host.encode('idna').decode()}\r\n"
        self.idle: list[tuple[socket.socket, float]] = []
        self._last_head: tuple[object, bytes] = (None, b"")  # under load, the next is mostly the same

    def start(self, method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> "LeanResponse":
        wanted, head = self._last_head
        if wanted != (method, url, headers, len(body)):
            head = self.head(method, url, headers, len(body))
            self._last_head = (method, url, dict(headers), len(body)), head
        reusable = "content-length" not in headers and "connection" not in headers
        return LeanResponse(self, self.send(url, head + body, deadline), reusable)

    def send(self, url: str, request: bytes, deadline: float) -> socket.socket:
        """Writes a whole request, and returns the connection that its response will come on."""
        connection = None
        try:
            connection = self._idle_connection() or self._connect(deadline)
            connection.settimeout(remaining(deadline))
            # A server may refuse a large body before it has all been sent; its answer is still there to read.
            try:
                if (sent := connection.send(request)) < len(request):  # gevent's sendall costs a system call more
                    connection.sendall(request[sent:])
            except self._hung_up:
                pass
        except (OSError, TimedOut, UnicodeError) as error:
            if connection:
                connection.close()
            raise _failure(url, error) from None
        return connection

    def head(self, method: str, url: str, headers: Mapping[str, str], length: int) -> bytes:
        if "@" in url and (parts := urlsplit(url)).username is not None:
            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            headers = {**headers, "authorization": f"Basic {b64encode(login).decode()}"}
        fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if not fields.count("\n") == fields.count("\r") == len(headers):
            raise bad_header()
        if "host" not in headers:
            fields = self._host_line + fields
        if "content-length" not in headers and "transfer-encoding" not in headers and (length or method == "POST"):
            fields += f"content-length: {length}\r\n"
        return f"{method} {_request_target(url)} HTTP/1.1\r\n{fields}\r\n".encode(errors="surrogateescape")

    def _idle_connection(self) -> socket.socket | None:
        while True:
            try:
                connection, since = self.idle.pop()
            except IndexError:
                return None
            idle_for = perf_counter() - since
            if idle_for < _TRUSTED_IDLE_SECONDS or (idle_for < IDLE_SECONDS and _is_still_open(connection)):
                return connection
            connection.close()

    def _connect(self, deadline: float) -> socket.socket:
        connection = socket.create_connection((self._host, self._port), remaining(deadline))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            return self._tls.wrap_socket(connection, server_hostname=self._host)
        adopted: socket.socket = self.adopt(connection)
        return adopted

    def close(self) -> None:
        while self.idle:
            self.idle.pop()[0].close()


class LeanResponse:
    """An HttpResponse read from a socket. The `on_` methods are the parser's callbacks."""

    def __init__(
        self,
        client: LeanClient,
        connection: socket.socket | None,
        reusable: bool,
        received: bytes = b"",
        failure: OSError | None = None,
    ) -> None:
        """`received` is what has been read of it already, and `failure` how that reading ended."""
        self._client = client
        self._connection = connection
        self._received, self._failure = received, failure
        self._reusable = reusable
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._status = 0
        self._headers: dict[str, str] = {}
        self._head_bytes = 0
        self._pieces: list[bytes] = []
        self._complete = False

    @classmethod
    def parse_head(cls, head: bytes) -> tuple[int, dict[str, str], bool]:
        """The status, or 0 if this is not just one head; the headers; and whether the connection stays open."""
        response = cls(_NO_CLIENT, None, True)
        assert response._parser
        try:
            response._parser.feed_data(head)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            response._status = 0
        response.close()
        return 0 if response._pieces else response._status, response._headers, response._reusable

    def on_message_begin(self) -> None:
        if self._complete:
            raise httptools.HttpParserError("more follows the response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._status:
            return  # a trailer
        key, text = _header_as_text(name, value)
        if key in self._headers:
            add_header(self._headers, key, text)
        else:
            self._headers[key] = text

    def on_headers_complete(self) -> None:
        assert self._parser
        status = self._parser.get_status_code()
        if status < 200:
            self._headers = {}
        else:
            self._status = status
            self._client.may_lack_certificate = False
            self._reusable = self._reusable and self._parser.should_keep_alive()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self._complete = bool(self._status)

    def head(self, deadline: float) -> tuple[int, dict[str, str]]:
        while not self._status:
            self._head_bytes += self._receive(deadline)
            if not self._status and self._head_bytes > limits.HTTP_HEAD_BYTES:
                self.close()
                raise Disconnected("the server's answer is not valid HTTP: its head does not end", Cause.BAD_HTTP)
        return self._status, self._headers

    def read(self, deadline: float | None) -> bytes:
        framing = 0
        while not self._pieces and not self._complete:
            if framing > limits.HTTP_HEAD_BYTES:
                self.close()
                raise Disconnected(
                    "the server's answer is not valid HTTP: a chunk's head or a trailer does not end", Cause.BAD_HTTP
                )
            framing += self._receive(deadline)
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body

    def _receive(self, deadline: float | None) -> int:
        connection, parser = self._connection, self._parser
        if connection is None or parser is None:
            raise Disconnected("the stream was closed", Cause.CLOSED)
        try:
            if data := self._received:
                self._received = b""
            elif self._failure:
                raise self._failure
            else:
                connection.settimeout(None if deadline is None else remaining(deadline))
                data = connection.recv(CHUNK)
            if data:
                parser.feed_data(data)
            elif self._connection and self._ends_with_connection():
                self._complete, self._reusable = True, False
            else:
                raise ConnectionResetError
        except (OSError, TimedOut, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            closed_by_us = self._connection is None
            self.close()
            if self._complete:
                return 0  # what follows a whole response spoils the connection, but not the response
            if closed_by_us:
                raise Disconnected("the stream was closed", Cause.CLOSED) from None
            if isinstance(error, ConnectionError) and self._client.may_lack_certificate:
                text = f"the server hung up after the TLS handshake; if it requires one, {WANTS_CERTIFICATE}"
                raise Disconnected(text, Cause.DROPPED) from None
            raise _failure(self._client.url, error) from None
        if self._complete:
            if self._reusable and self._connection:
                self._connection = None
                self._client.idle.append((connection, perf_counter()))
            self.close()
        return len(data)

    def _ends_with_connection(self) -> bool:
        return bool(self._status) and not {"content-length", "transfer-encoding"} & self._headers.keys()

    def close(self) -> None:
        # The parser refers back to us; letting go of it spares the cycle collector.
        connection, self._connection, self._parser = self._connection, None, None
        if connection:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()


_NO_CLIENT = LeanClient("http://nowhere")  # for a head that is only parsed


@lru_cache(maxsize=256)
def _header_as_text(name: bytes, value: bytes) -> tuple[str, str]:
    return name.decode("latin-1").lower(), value.decode(errors="surrogateescape").rstrip()


@lru_cache(maxsize=4096)
def _request_target(url: str) -> str:
    parts = urlsplit(url)
    return quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?=&:@!$'()*+,;[]")


def _is_still_open(connection: socket.socket) -> bool:
    """Whether an idle connection is still open: it has nothing to read unless the server has closed it."""
    connection.settimeout(0)
    try:
        connection.recv(1)
    except BlockingIOError:
        return True
    except OSError as error:
        from ssl import SSLWantReadError

        return isinstance(error, SSLWantReadError)
    return False


def _failure(url: str, error: Exception) -> Exception:
    if isinstance(error, TimeoutError | TimedOut):
        return TimedOut()
    if isinstance(error, OSError | UnicodeError):
        return network_failure(url, error)
    return Disconnected(f"the server's answer is not valid HTTP: {error}", Cause.BAD_HTTP)
