"""Passes HTTP on to an HTTP server, so that the client sees its statuses, headers and sessions."""

import threading
from dataclasses import dataclass
from time import perf_counter
from urllib.parse import urlsplit

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.protocol.revisions import SSE, STATELESS_REVISIONS
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import lean_will_do
from wirelab.protocol.transports.response import EVENT_STREAM, Channel, Response, same_origin
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.links import credentials, why
from wirelab.proxy.listener import HOP_HEADERS, Visit
from wirelab.proxy.tap import Tap
from wirelab.proxy.watch import Watch


@dataclass(eq=False)
class _Connection:
    tap: Tap
    channel: Channel


class Relay:
    def __init__(self, connector: Connector, watch: Watch) -> None:
        self._connector, self._watch = connector, watch
        self._address = connector.address
        self._parts = urlsplit(connector.address.url)
        self.path = self._parts.path or "/"
        self._connections: dict[str, _Connection] = {}  # by what the client's later requests will bear
        self._lock = threading.Lock()

    def handle(self, visit: Visit) -> None:
        message = json_in(bytes(visit.body))
        opens = dig(message, "method") == "initialize" if self._address.transport != SSE else visit.method == "GET"
        connection = self._connection(None if opens else self._key(visit))
        origin = f"{self._parts.scheme}://{self._parts.netloc}"
        url = self._address.url if visit.target == self.path else origin + visit.target
        headers = {name: value for name, value in visit.headers.items() if name not in HOP_HEADERS}
        deadline = perf_counter() + limits.SECONDS  # how long to wait is the client's business
        try:
            own = {"user-agent": self._address.headers.get("user-agent") or headers.get("user-agent")}
            own |= credentials(self._connector)
            response = connection.channel.request(visit.method, url, headers, own, deadline, bytes(visit.body), message)
            visit.when_gone(response.close)
            exchange = response.head(deadline)
            visit.status, visit.response_headers = exchange.status, exchange.response_headers
            if opens and self._address.transport != SSE:
                self._connections[exchange.response_headers.get("mcp-session-id") or self._key(visit)] = connection
            self._pass_on(response, visit, connection)
        except (Disconnected, TimedOut, WirelabError) as error:
            if visit.gone.is_set():
                connection.tap.transcript.note("sent", f"the response to a {visit.method} was closed")
            else:
                connection.tap.transcript.note("received", why(error))
                visit.fail(printable(why(error)))
        finally:
            if (visit.method == "DELETE" and visit.status < 300) or (opens and self._address.transport == SSE):
                connection.channel.client.close()

    def _key(self, visit: Visit) -> str:
        if self._address.transport == SSE:
            return visit.target
        # With no session, clients can be told apart only by their era and their name.
        is_stateless = visit.headers.get("mcp-protocol-version") in STATELESS_REVISIONS
        return visit.headers.get("mcp-session-id") or f"{is_stateless} {visit.headers.get('user-agent')}"

    def _connection(self, key: str | None) -> _Connection:
        with self._lock:
            if key in self._connections:
                return self._connections[key]
            tap = self._watch.tap(self._address.transport)
            connection = _Connection(tap, Channel(self._address, tap.transcript, lean_will_do(self._address.url)))
            if key is not None:
                self._connections[key] = connection
            return connection

    def _pass_on(self, response: Response, visit: Visit, connection: _Connection) -> None:
        is_stream = response.exchange.content_type == EVENT_STREAM
        if is_stream:
            visit.stream()
        retry_ms, frame = None, None
        for frame in iter(lambda: response.next(None), None):
            if frame.kind == "event":
                self._pass_event(frame, response, visit, connection)
            else:
                if response.retry_ms != retry_ms:
                    visit.send_event("message", b"", None, response.retry_ms)
                connection.tap.pass_on(frame, visit)
            retry_ms = response.retry_ms
        if not (is_stream or frame):
            visit.answer(response.exchange.body)
        visit.finish()

    def _pass_event(self, frame: Frame, response: Response, visit: Visit, connection: _Connection) -> None:
        name, _, data = frame.data.partition(b": ")
        if name == b"endpoint" and (url := same_origin(response.exchange.url, data.decode(errors="replace").strip())):
            target = urlsplit(url)._replace(scheme="", netloc="").geturl()  # or the client would go round the proxy
            self._connections[target], data = connection, target.encode()
        visit.send_event(name.decode(errors="replace"), data, frame.event_id, response.retry_ms)

    def close(self) -> None:
        for connection in set(self._connections.values()):
            connection.channel.close()
