"""Streamable HTTP: each POST carries one message, and its response carries the reply."""

import contextlib
from time import perf_counter, sleep

from wirelab._util.errors import InputError
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut, remaining
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.transports.response import EVENT_STREAM, Response

_GOODBYE_SECONDS = 5.0  # for the DELETE; a server that ignores it must not hold up the end of a run
_DEFAULT_RETRY_MS = 100  # where the server names no pause; enough to keep a broken stream from spinning


class StreamableHttpTransport(HttpTransport):
    replies_in_response = True
    session_id: str | None = None
    _closed = False

    def open(self, headers: Headers, deadline: float) -> None:
        self.post_headers["accept"] = f"application/json, {EVENT_STREAM}"

    def join_session(self, session_id: str | None) -> None:
        self.session_id = session_id
        if session_id is not None:
            self.post_headers["mcp-session-id"] = session_id

    def get(self, headers: Headers, deadline: float, last_event_id: str | None = None) -> Response:
        """The stream for messages that belong to no request or, given an event's id, the rest of a broken one."""
        defaults = {"accept": EVENT_STREAM, "mcp-session-id": self.session_id, "last-event-id": last_event_id}
        return self.channel.request("GET", self.address.url, defaults, headers, deadline)

    def resume(self, broken: Response, headers: Headers, deadline: float, wait: bool = True) -> Response:
        """The rest of a stream that ended early, after the pause that the server asked for."""
        if wait:
            sleep(min((broken.retry_ms or _DEFAULT_RETRY_MS) / 1000, remaining(deadline)))
        if self._closed:
            raise Disconnected("the connection was closed", Cause.CLOSED)
        # If the stream is that of `initialize`, its head has named the session already.
        ids = {**broken.exchange.request_headers, **broken.exchange.response_headers}
        rest = self.get({**headers, "mcp-session-id": ids.get("mcp-session-id")}, deadline, broken.last_event_id)
        rest.last_event_id, rest.retry_ms = broken.last_event_id, broken.retry_ms
        return rest

    def delete(self, headers: Headers, deadline: float) -> Response:
        defaults = {"accept": self.post_headers["accept"], "mcp-session-id": self.session_id}
        response = self.channel.request("DELETE", self.address.url, defaults, headers, deadline)
        response.drain(deadline)
        return response

    def cut(self) -> None:
        """Does nothing: replies depend on no shared stream, so closing a request's response is the cut."""

    def close(self, headers: Headers) -> None:
        self._closed = True
        self.reading.set()
        # An abandoned session holds the server's memory until it expires.
        if self.session_id is not None:
            with contextlib.suppress(Disconnected, TimedOut, InputError):
                self.delete(headers, perf_counter() + _GOODBYE_SECONDS)
            self.session_id = None
        self.channel.close()
