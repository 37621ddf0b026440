"""One HTTP request on the record, and its response read as protocol messages."""

from collections import deque
from itertools import count
from typing import Any
from urllib.parse import urljoin

from wirelab._util import limits
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Address, Disconnected, Headers, TimedOut
from wirelab.protocol.transports.http import HttpResponse, http_client, origin
from wirelab.protocol.wire.codec import NOT_JSON, decode
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript
from wirelab.protocol.wire.sse import SseDecoder

EVENT_STREAM = "text/event-stream"
_METHOD_KEEPING_REDIRECTS = (307, 308)


class Channel:
    """The HTTP side of one connection."""

    def __init__(self, address: Address, transcript: Transcript, lean: bool) -> None:
        self.client = http_client(address.url, lean)
        self.transcript = transcript
        self.numbers = count(1)
        self.unfinished: set[Response] = set()
        self._headers = {"user-agent": "wirelab", **{name.lower(): value for name, value in address.headers.items()}}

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
        """The endpoint's own headers win over `defaults`, and `headers` over both. Names must be in lower case."""
        fields: dict[str, Any] = {**defaults, **self._headers, **headers}
        if None in fields.values():
            fields = {name: value for name, value in fields.items() if value is not None}
        return Response(self, method, url, fields, body, message, deadline)

    def close(self) -> None:
        for response in list(self.unfinished):
            response.close()
        self.client.close()


class Response:
    """Every method may raise TimedOut or Disconnected; the response is closed then."""

    def __init__(
        self,
        channel: Channel,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes,
        message: object,
        deadline: float,
    ) -> None:
        self._channel = channel
        self._message = message
        self._ready: deque[Frame] = deque()
        self._events: SseDecoder | None = None
        self._ended = False
        self.last_event_id: str | None = None
        self.retry_ms: int | None = None
        self._send(method, url, headers, body, deadline)
        channel.unfinished.add(self)

    def _send(self, method: str, url: str, headers: dict[str, str], body: bytes, deadline: float) -> None:
        channel = self._channel
        self.exchange = Exchange(next(channel.numbers), method, url, headers, body)
        if channel.transcript.is_read:
            channel.transcript.add(Frame("sent", "http", exchange=self.exchange))
            if body:
                channel.transcript.add(Frame("sent", "message", body, self._message, self.exchange))
        self._http: HttpResponse = channel.client.start(method, url, headers, body, deadline)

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
            if exchange.status in _METHOD_KEEPING_REDIRECTS and redirects < limits.REDIRECTS:
                if url := same_origin(exchange.url, exchange.response_headers.get("location", "")):
                    redirects += 1
                    self._http.close()
                    self._send(exchange.method, url, exchange.request_headers, exchange.request_body, deadline)
            elif exchange.content_type == EVENT_STREAM:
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
            if exchange.status == 200 or (isinstance(message, dict) and "jsonrpc" in message):
                self._ready.append(Frame("received", "message", body, message, exchange))
                return
        exchange.body = body

    def close(self) -> None:
        self._ended = True
        self._http.close()
        self._channel.unfinished.discard(self)


def same_origin(base: str, reference: str) -> str | None:
    """The URL that `reference` names, unless credentials meant for `base` must not go there."""
    try:
        url = urljoin(base, reference)
        return url if reference and origin(url) == origin(base) else None
    except ValueError:
        return None
