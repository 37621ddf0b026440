"""Passes HTTP on to an HTTP server, so that the client sees its statuses, headers and sessions."""

import threading
from dataclasses import dataclass
from time import perf_counter
from urllib.parse import urlsplit

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.lab.listener import HOP_HEADERS
from wirelab.protocol.revisions import SSE, STATELESS_REVISIONS
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.transports.response import EVENT_STREAM, Channel, Response
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.client_request import ClientRequest
from wirelab.proxy.monitor import Monitor
from wirelab.proxy.server_link import credentials, describe_failure
from wirelab.proxy.tap import Tap


@dataclass(eq=False)
class _ClientSession:
    tap: Tap
    channel: Channel


class PassThrough:
    def __init__(self, connector: Connector, monitor: Monitor) -> None:
        self._connector, self._monitor = connector, monitor
        self._address = connector.address
        self._parts = urlsplit(connector.address.url)
        self.path = self._parts.path or "/"
        self._connections: dict[str, _ClientSession] = {}  # by what the client's later requests will bear
        self._lock = threading.Lock()

    def handle(self, request: ClientRequest) -> None:
        message = json_in(request.body)
        opens = dig(message, "method") == "initialize" if self._address.transport != SSE else request.method == "GET"
        connection = self._connection(None if opens else self._key(request))
        origin = f"{self._parts.scheme}://{self._parts.netloc}"
        url = self._address.url if request.target == self.path else origin + request.target
        headers = {name: value for name, value in request.headers.items() if name not in HOP_HEADERS}
        deadline = perf_counter() + limits.SECONDS  # how long to wait is the client's business
        try:
            own = {"user-agent": self._address.headers.get("user-agent") or headers.get("user-agent")}
            own |= credentials(self._connector)
            response = connection.channel.request(request.method, url, headers, own, deadline, request.body, message)
            request.on_client_left = response.close
            exchange = response.head(deadline)
            request.status, request.response_headers = exchange.status, exchange.response_headers
            if opens and self._address.transport != SSE:
                self._connections[exchange.response_headers.get("mcp-session-id") or self._key(request)] = connection
            self._pass_on(response, request, connection)
        except (Disconnected, TimedOut, WirelabError) as error:
            if request.is_over:
                connection.tap.transcript.note("sent", f"the response to a {request.method} was closed")
            else:
                connection.tap.transcript.note("received", describe_failure(error))
                request.fail(printable(describe_failure(error)))
        finally:
            if (request.method == "DELETE" and request.status < 300) or (opens and self._address.transport == SSE):
                connection.channel.client.close()

    def _key(self, request: ClientRequest) -> str:
        if self._address.transport == SSE:
            return request.target
        # With no session, clients can be told apart only by their era and their name.
        is_stateless = request.headers.get("mcp-protocol-version") in STATELESS_REVISIONS
        return request.headers.get("mcp-session-id") or f"{is_stateless} {request.headers.get('user-agent')}"

    def _connection(self, key: str | None) -> _ClientSession:
        with self._lock:
            if key in self._connections:
                return self._connections[key]
            tap = self._monitor.tap(self._address.transport)
            connection = _ClientSession(tap, Channel(self._address, tap.transcript, keeps_cookies=False))
            if key is not None:
                self._connections[key] = connection
            return connection

    def _pass_on(self, response: Response, request: ClientRequest, connection: _ClientSession) -> None:
        is_stream = response.exchange.content_type == EVENT_STREAM
        if is_stream:
            request.stream()
        retry_ms, frame = None, None
        for frame in iter(lambda: response.next(None), None):
            if frame.kind == "event":
                self._pass_event(frame, response, request, connection)
            else:
                if response.retry_ms != retry_ms:
                    request.send_event("message", b"", None, response.retry_ms)
                connection.tap.pass_on(frame, request)
            retry_ms = response.retry_ms
        if not (is_stream or frame):
            request.answer(response.exchange.body)
        request.finish()

    def _pass_event(self, frame: Frame, response: Response, request: ClientRequest, connection: _ClientSession) -> None:
        name, _, data = frame.data.partition(b": ")
        if name == b"endpoint" and (url := same_origin(response.exchange.url, data.decode(errors="replace").strip())):
            target = urlsplit(url)._replace(scheme="", netloc="").geturl()  # or the client would go round the proxy
            self._connections[target], data = connection, target.encode()
        request.send_event(name.decode(errors="replace"), data, frame.event_id, response.retry_ms)

    def close(self) -> None:
        for connection in set(self._connections.values()):
            connection.channel.close()
