"""The server's side of a connection, for a client that has another transport or a pipe: messages in, messages out."""

import contextlib
import io
from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter
from typing import IO, Any

from wirelab._util import limits
from wirelab._util.errors import Unreachable, WirelabError
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.protocol.outcomes import INTERNAL_ERROR
from wirelab.protocol.revisions import SSE, STDIO, is_stateless
from wirelab.protocol.session.reply import describe_status
from wirelab.protocol.transports.base import Disconnected, Headers, Listener, TimedOut, spawn
from wirelab.protocol.transports.response import EVENT_STREAM, Response
from wirelab.protocol.transports.sse import SseTransport
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.transports.transport import Transport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode, objects
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.monitor import Monitor
from wirelab.proxy.tap import Tap


def open_link(connector: Connector, tap: Tap, listener: Listener, monitor: Monitor) -> "ServerLink":
    """Connects to the server, or starts it. Raises Unreachable."""
    transport = connector.address.transport
    try:
        if transport == STDIO:
            return _Process(connector, tap, listener, monitor.say)
        return (_Sse if transport == SSE else _Streamable)(connector, tap, listener)
    except (Disconnected, TimedOut) as error:
        raise Unreachable(describe_failure(error)) from None


def describe_failure(error: Exception) -> str:
    return str(error) or "the server did not answer in time"


def message_frame(message: Any) -> Frame:
    return Frame("received", "message", encode(message), message)


def credentials(connector: Connector) -> Headers:
    login = connector.credentials()
    return login() if login else {}


class _StdioWithStderr(StdioTransport):
    say: Callable[[str], None]

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        assert isinstance(stderr, io.RawIOBase)
        with io.BufferedReader(stderr) as lines:
            while line := lines.readline(limits.KEPT_LOG_BYTES):
                self.say(f"    | {line.decode(errors='replace').rstrip()}")


class ServerLink(ABC):
    """An HTTP status cannot cross a stdio client's pipe, so it becomes an error that names it."""

    _transport: Transport

    def __init__(self, connector: Connector, tap: Tap, listener: Listener) -> None:
        self._connector, self._tap, self._listener = connector, tap, listener

    @abstractmethod
    def send(self, data: bytes, message: Any) -> None: ...

    def _deadline(self) -> float:
        return perf_counter() + self._connector.timeout

    def _headers(self, message: Any = None) -> Headers:
        return credentials(self._connector)

    def _fail(self, message: Any, cause: str) -> None:
        self._tap.transcript.note("received", cause)
        if dig(message, "method") and "id" in message:
            error = {"code": INTERNAL_ERROR, "message": f"wirelab proxy: {printable(cause)}"}
            self._listener.on_message(message_frame({"jsonrpc": "2.0", "id": message["id"], "error": error}))

    def close(self) -> None:
        headers: Headers = {}
        with contextlib.suppress(WirelabError):  # a token that cannot be renewed must not stop the clean-up
            headers = self._headers()
        self._transport.close(headers)


class _Process(ServerLink):
    def __init__(self, connector: Connector, tap: Tap, listener: Listener, say: Callable[[str], None]) -> None:
        super().__init__(connector, tap, listener)
        self._transport = transport = _StdioWithStderr(connector.address, tap.transcript, listener)
        transport.say = say
        transport.open({}, 0)

    def send(self, data: bytes, message: Any) -> None:
        self._transport.send(data, message, {}, 0)


class _Sse(ServerLink):
    def __init__(self, connector: Connector, tap: Tap, listener: Listener) -> None:
        super().__init__(connector, tap, listener)
        self._transport = SseTransport(connector.address, tap.transcript, listener)
        if refusal := self._transport.open(self._headers(), self._deadline()):
            raise Unreachable(describe_status(refusal.exchange))

    def send(self, data: bytes, message: Any) -> None:
        try:
            response = self._transport.send(data, message, self._headers(), self._deadline())
            assert response
            response.drain(self._deadline())
            if response.exchange.status >= 300:
                self._fail(message, describe_status(response.exchange))
        except (Disconnected, TimedOut, WirelabError) as error:
            self._fail(message, describe_failure(error))


class _Streamable(ServerLink):
    _transport: StreamableHttpTransport

    def __init__(self, connector: Connector, tap: Tap, listener: Listener) -> None:
        super().__init__(connector, tap, listener)
        self._transport = StreamableHttpTransport(connector.address, tap.transcript, listener)
        self._transport.open({}, 0)
        self._running: dict[str, Response | None] = {}  # by the request's id, until it is answered or cancelled
        self._header_arguments: dict[str, envelopes.HeaderArguments] = {}

    def _headers(self, message: Any = None) -> Headers:
        headers = credentials(self._connector)
        if dig(message, "method") == "initialize":
            return headers
        named = dig(message, "params", "_meta", envelopes.PROTOCOL_VERSION)
        revision = envelopes.header_value(named) if isinstance(named, str) else self._tap.transcript.revision
        routing = envelopes.routing_headers(message, self._header_arguments) if is_stateless(revision) else {}
        return {**envelopes.version_headers(revision), **routing, **headers}

    def send(self, data: bytes, message: Any) -> None:
        """Posts a message. Requests run side by side, and everything else keeps its order."""
        method = dig(message, "method")
        if method == "notifications/cancelled":
            response = self._running.pop(repr(dig(message, "params", "requestId")), None)
            if is_stateless(self._tap.transcript.revision):
                self._tap.transcript.note("sent", "cancelled by closing the response")
                if response:
                    response.close()
                return
        if method and "id" in message:
            self._running[repr(message["id"])] = None
            # Now, as its cancellation may come before its thread has run.
            self._tap.take_revision(dig(message, "params", "_meta", envelopes.PROTOCOL_VERSION))
        if method and "id" in message and method != "initialize":
            spawn(self._post, data, message, perf_counter() + limits.SECONDS)
        else:
            self._post(data, message, self._deadline())
        if method == "notifications/initialized":
            spawn(self._listen)

    def _post(self, data: bytes, message: Any, deadline: float) -> None:
        key = repr(message["id"]) if dig(message, "method") and "id" in message else ""
        try:
            response = self._transport.send(data, message, self._headers(message), deadline)
            cause = self._follow(response, key, message, deadline)
        except (Disconnected, TimedOut, WirelabError) as error:
            cause = describe_failure(error)
        if cause and (not key or key in self._running):
            self._fail(message, cause)
        self._running.pop(key, None)

    def _follow(self, response: Response, key: str, message: Any, deadline: float) -> str:
        """Passes on the messages of a response, and returns why no reply came if one should have."""
        while True:
            if key in self._running:
                self._running[key] = response
            elif key:  # it was cancelled while it was being sent
                response.close()
            exchange = response.head(deadline)
            if dig(message, "method") == "initialize" and (exchange.method, exchange.status) == ("POST", 200):
                self._transport.join_session(exchange.response_headers.get("mcp-session-id"))
            try:
                self._pass_on(response, key, message, deadline)
            except Disconnected as error:
                if not self._resumes(response, key, error):
                    raise
            else:
                if exchange.status >= 300:
                    return describe_status(exchange)
                if not self._resumes(response, key):
                    return "the server ended the response without a reply" if key in self._running else ""
            response = self._transport.resume(response, self._headers(), deadline)

    def _resumes(self, response: Response, key: str, error: Disconnected | None = None) -> bool:
        return key in self._running and response.can_resume(error) and not is_stateless(self._tap.transcript.revision)

    def _pass_on(self, response: Response, key: str, message: Any, deadline: float) -> None:
        while frame := response.next(deadline):
            if frame.is_reply and str(frame.message.get("id")) == str(dig(message, "id")):
                self._learn_headers(frame)
                self._running.pop(key, None)
            elif frame.kind != "message" or (frame.is_reply and response.exchange.status >= 300):
                continue
            self._listener.on_message(frame)

    def _learn_headers(self, reply: Frame) -> None:
        for tool in objects(dig(reply.message, "result", "tools")):
            self._header_arguments[str(tool.get("name"))] = [*envelopes.find_header_arguments(tool.get("inputSchema"))]

    def _listen(self) -> None:
        with contextlib.suppress(Disconnected, TimedOut, WirelabError):
            deadline = perf_counter() + limits.SECONDS
            stream = self._transport.get(self._headers(), deadline)
            if stream.head(deadline).content_type == EVENT_STREAM:
                self._transport.relay(stream)
            stream.close()
