"""HTTP+SSE: one GET stream carries all that the server says, and names the URL to POST to."""

import threading

from wirelab._util.text import one_line
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut, spawn
from wirelab.protocol.transports.http import safe_elsewhere
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.transports.response import EVENT_STREAM, Response


class SseTransport(HttpTransport):
    _stream: Response | None = None
    _reader: threading.Thread | None = None

    def open(self, headers: Headers, deadline: float) -> Response | None:
        stream = self.channel.request("GET", self.address.url, {"accept": EVENT_STREAM}, headers, deadline)
        exchange = stream.head(deadline)
        if exchange.status != 200 or exchange.content_type != EVENT_STREAM:
            stream.drain(deadline)
            return stream
        self.post_url = self._await_endpoint(stream, deadline)
        self._stream = stream
        self._reader = spawn(lambda: self.listener.on_disconnect(self.relay(stream)))
        return None

    def _await_endpoint(self, stream: Response, deadline: float) -> str:
        try:
            while frame := stream.next(deadline):
                if frame.kind == "event" and frame.data.startswith(b"endpoint: "):
                    endpoint = frame.data.removeprefix(b"endpoint: ").decode(errors="replace").strip()
                    if url := safe_elsewhere(stream.exchange.url, endpoint):
                        return url
                    raise Disconnected(
                        f"the endpoint event names '{one_line(endpoint)}', where Wirelab will not send messages",
                        Cause.NO_ENDPOINT,
                    )
        except TimedOut:
            raise Disconnected(
                "the event stream opened, but no endpoint event came in time", Cause.NO_ENDPOINT
            ) from None
        raise Disconnected("the event stream ended before its endpoint event", Cause.NO_ENDPOINT)

    def cut(self) -> None:
        self.reading.set()
        if self._stream and self._reader:
            self._stream.close()
            self._reader.join(2)

    def close(self, headers: Headers) -> None:
        self.cut()
        self.channel.close()
