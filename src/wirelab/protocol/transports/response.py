"""One HTTP request on the record, and its response read as protocol messages."""

from collections import deque
from contextlib import closing
from itertools import count
from time import perf_counter
from typing import TYPE_CHECKING, Any

from wirelab._util import limits
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.revisions import STREAMABLE_HTTP
from wirelab.protocol.transports import compression
from wirelab.protocol.transports.base import NO_TLS, Address, Disconnected, Headers, TimedOut, Tls
from wirelab.protocol.transports.http import HttpClient, HttpResponse, origin, same_origin
from wirelab.protocol.transports.http_policy import http_client
from wirelab.protocol.wire.codec import NOT_JSON, decode, dig
from wirelab.protocol.wire.decoders import SseDecoder
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript

if TYPE_CHECKING:
    from wirelab.protocol.transports.cookies import Cookies

EVENT_STREAM = "text/event-stream"
_METHOD_KEEPING_REDIRECTS = (307, 308)
_GET_REDIRECTS = (301, 302, 303, 307, 308)
# Any other header may be a credential.
_FOR_ANY_ORIGIN = ("accept", "accept-encoding", "content-length", "content-type", "mcp-protocol-version", "user-agent")


class Channel:
    """The HTTP side of one connection: its clients, its own headers and its cookies."""

    def __init__(self, address: Address, transcript: Transcript, keeps_cookies: bool = True) -> None:
        """`keeps_cookies` is off for a relay, whose cookies are its clients' own."""
        self.client = http_client(address.url, address.tls)
        self.transcript = transcript
        self.numbers = count(1)
        self.unfinished: set[Response] = set()
        self._address = address
        self._origin = origin(address.url)
        self._other_clients: dict[tuple[str, str, int], HttpClient] = {}
        self._keeps_cookies = keeps_cookies
        self.cookies: Cookies | None = None  # until the server sets one
        self._headers = {"user-agent": "wirelab", **{name.lower(): value for name, value in address.headers.items()}}
        self._headers.setdefault("accept-encoding", compression.ACCEPTED)

    def request(
        self,
        method: str,
        url: str,
        defaults: Headers,
        headers: Headers,
        deadline: float,
        body: bytes = b"",
        message: object = NOT_JSON,
    ) -> "Response":
        """Sends a request. The address's headers win over `defaults`, and `headers` over both; names are lower case."""
        fields: dict[str, Any] = {**defaults, **self._headers, **headers}
        if origin(url) != self._origin:
            fields = {name: value for name, value in fields.items() if name in _FOR_ANY_ORIGIN}
        with_cookies = fields.get("cookie", "") is not None
        if None in fields.values():
            fields = {name: value for name, value in fields.items() if value is not None}
        return Response(self, method, url, fields, body, message, deadline, with_cookies)

    def client_for(self, url: str) -> HttpClient:
        if (place := origin(url)) == self._origin:
            return self.client
        if place not in self._other_clients:  # a client certificate is a credential too
            self._other_clients[place] = http_client(url, Tls(ca=self._address.tls.ca))
        return self._other_clients[place]

    def store_cookies(self, url: str, set_cookie: str) -> None:
        if self._keeps_cookies and origin(url) == self._origin:
            from wirelab.protocol.transports.cookies import Cookies  # slow to import, and most servers set none

            self.cookies = self.cookies or Cookies()
            self.cookies.store(url, set_cookie)

    def add_cookies(self, url: str, headers: dict[str, str]) -> dict[str, str]:
        if self.cookies and origin(url) == self._origin and (kept := self.cookies.header(url)):
            return {**headers, "cookie": f"{headers['cookie']}; {kept}" if "cookie" in headers else kept}
        return headers

    def close(self) -> None:
        for response in list(self.unfinished):
            response.close()
        for client in (self.client, *self._other_clients.values()):
            client.close()


def fetch(
    method: str,
    url: str,
    headers: Headers | None = None,
    body: bytes = b"",
    *,
    timeout: float,
    tls: Tls = NO_TLS,
    read_body: bool = True,
) -> Exchange:
    """One request outside any MCP connection. Raises Disconnected, TimedOut or InputError."""
    unrecorded = Transcript(STREAMABLE_HTTP, "", recording=False)
    deadline = perf_counter() + timeout
    with closing(Channel(Address(STREAMABLE_HTTP, url, tls=tls), unrecorded)) as channel:
        response = channel.request(method, url, {"accept": "application/json"}, headers or {}, deadline, body)
        response.head(deadline)
        for frame in response.drain(deadline) if read_body else ():
            response.exchange.body = frame.data
        return response.exchange


class Response:
    """One request's response. Every method may raise TimedOut or Disconnected; the response is closed then."""

    def __init__(
        self,
        channel: Channel,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes,
        message: object,
        deadline: float,
        with_cookies: bool,
        begun: HttpResponse | None = None,
    ) -> None:
        """Sends the request, unless its response has `begun`."""
        self._channel = channel
        self._headers = headers
        self._with_cookies = with_cookies
        self._message = message
        self._ready: deque[Frame] = deque()
        self._events: SseDecoder | None = None
        self._ended = False
        self.last_event_id: str | None = None
        self.retry_ms: int | None = None
        self._send(method, url, body, deadline, begun)
        channel.unfinished.add(self)

    def _send(self, method: str, url: str, body: bytes, deadline: float, begun: HttpResponse | None = None) -> None:
        channel = self._channel
        headers = channel.add_cookies(url, self._headers) if self._with_cookies else self._headers
        self.exchange = Exchange(next(channel.numbers), method, url, headers, body)
        if channel.transcript.is_read:
            channel.transcript.add(Frame("sent", "http", exchange=self.exchange))
            if body:
                channel.transcript.add(Frame("sent", "message", body, self._message, self.exchange))
        self._http: HttpResponse = begun or channel.client_for(url).start(method, url, headers, body, deadline)

    def head(self, deadline: float) -> Exchange:
        """Waits for the status and headers, following redirects that stay on the origin."""
        redirects = 0
        while not (exchange := self.exchange).status:
            try:
                exchange.status, exchange.response_headers = self._http.head(deadline)
            except (TimedOut, Disconnected):
                self.close()
                raise
            if self._channel.transcript.is_read:
                self._channel.transcript.add(Frame("received", "http", exchange=exchange))
            headers = exchange.response_headers
            if "set-cookie" in headers:
                self._channel.store_cookies(exchange.url, headers["set-cookie"])
            followed = _GET_REDIRECTS if exchange.method == "GET" else _METHOD_KEEPING_REDIRECTS
            may_follow = exchange.status in followed and redirects < limits.REDIRECTS
            if may_follow and (url := same_origin(exchange.url, headers.get("location", ""))):
                redirects += 1
                self._http.close()
                self._send(exchange.method, url, exchange.request_body, deadline)
                continue
            if "content-encoding" in headers:
                self._http = compression.decompressed(self._http, headers["content-encoding"])
            if exchange.content_type == EVENT_STREAM:
                self._events = SseDecoder()
        return exchange

    def next(self, deadline: float | None) -> Frame | None:
        """The next message or event, or None at the end. Only once the head has come may there be no deadline."""
        if deadline is not None and not self.exchange.status:
            self.head(deadline)
        try:
            while not self._ready and not self._ended:
                if self._events:
                    self._read_events(self._events, deadline)
                else:
                    self._read_whole_body(deadline)
        except limits.LimitExceeded as error:
            self.close()
            raise Disconnected(str(error), Cause.LIMIT) from None
        except (TimedOut, Disconnected):
            self.close()
            raise
        if not self._ready:
            return None
        # Recorded when taken, not when decoded, so that a cut leaves no trace of what it made us miss.
        frame = self._ready.popleft()
        if frame.event_id is not None:
            self.last_event_id = frame.event_id
        try:
            return self._channel.transcript.add(frame)
        except limits.LimitExceeded as error:
            self.close()
            raise Disconnected(str(error), Cause.LIMIT) from None

    def can_resume(self, error: Exception | None = None) -> bool:
        """Whether the rest may be asked for, now that the stream has ended, or has failed with `error`."""
        was_dropped = isinstance(error, Disconnected) and error.cause is Cause.DROPPED
        return bool(self._events and self.last_event_id and self.exchange.status == 200 and (was_dropped or not error))

    def drain(self, deadline: float) -> list[Frame]:
        return list(iter(lambda: self.next(deadline), None))

    def _read_events(self, decoder: SseDecoder, deadline: float | None) -> None:
        chunk = self._http.read(deadline)
        if not chunk:
            self.exchange.body = decoder.unfinished
            self.close()
        for event in decoder.feed(chunk):
            if event.retry_ms is not None:
                self.retry_ms = event.retry_ms
            if event.type == "message" and event.data:
                self._ready.append(
                    Frame("received", "message", event.data, decode(event.data), self.exchange, event.id)
                )
            else:
                described = event.type.encode() + b": " + event.data
                self._ready.append(Frame("received", "event", described, NOT_JSON, self.exchange, event.id))

    def _read_whole_body(self, deadline: float | None) -> None:
        body = self._http.read(deadline)
        if more := body and self._http.read(deadline):
            whole = bytearray(body + more)
            while chunk := self._http.read(deadline):
                whole += chunk
                if len(whole) > limits.FRAME_BYTES:
                    raise limits.LimitExceeded(f"a response is larger than the limit of {limits.FRAME_BYTES:,} bytes")
            body = bytes(whole)
        self.close()
        exchange = self.exchange
        if body and exchange.content_type == "application/json":
            message = decode(body)
            # An OAuth error or a framework's 404 is JSON too, but does not claim to be JSON-RPC.
            if exchange.status == 200 or _is_jsonrpc(message):
                self._ready.append(Frame("received", "message", body, message, exchange))
                return
        exchange.body = body

    def close(self) -> None:
        self._ended = True
        self._http.close()
        self._channel.unfinished.discard(self)


def _is_jsonrpc(body: object) -> bool:
    """By its own word, or by an id and one of JSON-RPC's reserved codes."""
    if not isinstance(body, dict):
        return False
    return "jsonrpc" in body or ("id" in body and dig(body, "error", "code") in range(-32768, -31999))
