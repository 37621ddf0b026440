"""The state of one connection: its transport, its revision, and what the server has declared."""

import contextlib
import sys
import threading
from collections.abc import Callable, Mapping
from itertools import count
from time import perf_counter
from typing import Any, Self

from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, SSE, STDIO, STREAMABLE_HTTP, is_stateless
from wirelab.protocol.session.options import DEFAULT_TIMEOUT, PLAIN, Answerer, Credentials, Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.session.router import Router
from wirelab.protocol.transports.base import Address, Disconnected, Headers, Listener, TimedOut
from wirelab.protocol.transports.sse import SseTransport
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.transports.transport import Transport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode, objects
from wirelab.protocol.wire.frames import Frame, Transcript

_TRANSPORTS: dict[str, Callable[[Address, Transcript, Listener], Transport]] = {
    STDIO: StdioTransport,
    SSE: SseTransport,
    STREAMABLE_HTTP: StreamableHttpTransport,
}


class SessionState:
    """Wraps and sends single messages. Session adds all that waits for a reply."""

    sees_the_wire = True  # its transcript holds the server's own bytes, so the rules may judge it

    def __init__(
        self,
        address: Address,
        revision: str = NEWEST_HANDSHAKE,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        credentials: Credentials | None = None,
        capabilities: Mapping[str, Any] | None = None,
        answer: Answerer | None = None,
        recording: bool = True,
        on_frame: Callable[[Frame], None] | None = None,
    ) -> None:
        self.address = address
        self.timeout = timeout
        self.credentials = credentials
        self.answer = answer
        self.revision = revision
        self.stateless = is_stateless(revision)
        self.routes_by_headers = self.stateless and address.transport != STDIO
        self.transcript = Transcript(address.transport, revision, recording, on_frame)
        # Given junk, and replies that nobody waits for. For a caller that keeps no transcript to judge afterwards.
        self.on_stray: Callable[[Frame], None] = lambda _: None
        self.router = Router(self)
        self.transport = _TRANSPORTS[address.transport](address, self.transcript, self.router)
        self.greeting = Reply()  # to `initialize` or `server/discover`
        self.patience_after_reply = 1.0
        self.header_arguments: dict[str, envelopes.HeaderArguments] = {}  # by tool
        self.task_support: dict[str, Any] = {}  # by tool: required, optional or forbidden
        self.output_schemas: dict[str, str] = {}  # by tool, as JSON, if no transcript is kept for the rules to read
        self.ids = count(1)
        self.declare(capabilities or {})
        self._version_headers = envelopes.version_headers(revision) if self.stateless else {}
        self._closing = threading.Lock()
        self._closed = False

    def declare(self, capabilities: Mapping[str, Any]) -> None:
        """Sets the client's capabilities: for the handshake or, in the stateless era, for each later request."""
        self.capabilities = capabilities
        self._meta = envelopes.stateless_meta(capabilities, self.revision) if self.stateless else {}

    def inherit_process(self, earlier: "SessionState") -> None:
        """Goes on with the stdio server of an earlier connection, which hears no more from it."""
        self.transport, self.ids = earlier.transport, earlier.ids
        self.transport.transcript, self.transport.listener = self.transcript, self.router

    def agree_on(self, revision: str) -> None:
        self.revision = self.transcript.revision = revision
        self._version_headers = envelopes.version_headers(revision)

    @property
    def server_capabilities(self) -> dict[str, Any]:
        declared = dig(self.greeting.result, "capabilities")
        return declared if isinstance(declared, dict) else {}

    @property
    def server_info(self) -> dict[str, Any]:
        info = dig(self.greeting.result, "serverInfo") or dig(self.greeting.result, "_meta", envelopes.SERVER_INFO)
        return info if isinstance(info, dict) else {}

    @property
    def session_id(self) -> str | None:
        return self.transport.session_id if isinstance(self.transport, StreamableHttpTransport) else None

    def learn_tools(self, result: Any) -> None:
        """Keeps what a page of `tools/list` says about how each tool must be called."""
        for tool in objects(dig(result, "tools")):
            name = str(tool.get("name"))
            if not self.transcript.is_read:  # interned, as thousands of users hold the same ones
                self.output_schemas[name] = sys.intern(encode(tool.get("outputSchema")).decode())
            if self.routes_by_headers:
                self.header_arguments[name] = [*envelopes.find_header_arguments(tool.get("inputSchema"))]
            if "execution" in tool or not self.stateless:
                self.task_support[name] = dig(tool, "execution", "taskSupport")

    def envelope(self, method: str, params: Mapping[str, Any] | None, options: Options) -> dict[str, Any]:
        """A well-formed request of this era, with a new id."""
        request_id = next(self.ids)
        meta = self._meta
        if options.progress:
            meta = {**meta, "progressToken": f"progress-{request_id}"}
        if options.log_level and self.stateless:
            meta = {**meta, envelopes.LOG_LEVEL: options.log_level}
        if options.task and self.stateless:
            meta = {**meta, envelopes.CLIENT_CAPABILITIES: envelopes.with_tasks(self.capabilities)}
        return envelopes.request(request_id, method, envelopes.with_meta(params, meta) if meta else params)

    def headers(self, message: Any, options: Options) -> Headers:
        if self.address.transport == STDIO:
            return {}
        headers: dict[str, str | None] = {**self._version_headers}
        if self.routes_by_headers:
            headers.update(envelopes.routing_headers(message, self.header_arguments))
        if credentials := options.credentials or self.credentials:
            headers.update(credentials())
        if options.headers:
            headers.update(options.headers)
        return headers

    def notify(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        return self.tell(envelopes.notification(method, params), options)

    def tell(self, message: Any, options: Options = PLAIN) -> Reply:
        """Sends a message that needs no reply."""
        headers, timeout = self.headers(message, options), options.timeout or self.timeout
        reply = Reply(Outcome.OK, started=perf_counter())
        try:
            if self.router.ended:
                return reply.lost(self.router.ended)
            if response := self.transport.send(encode(message), message, headers, reply.started + timeout):
                reply.exchange = response.head(reply.started + timeout)
                with contextlib.suppress(TimedOut):
                    reply.frame = next(iter(response.drain(perf_counter() + self.patience_after_reply)), None)
                reply.outcome = Outcome.HTTP_ERROR if reply.status >= 300 else Outcome.OK
        except Disconnected as error:
            reply.lost(error)
        except TimedOut:
            reply.end(Outcome.TIMEOUT, f"no HTTP answer came within {timeout:g} s")
        reply.seconds = perf_counter() - reply.started
        return reply

    def log(self) -> str:
        """The end of the server's stderr, where we can see it."""
        return self.transport.log()

    def close(self) -> None:
        """Safe to call twice, and from any thread: waiting callers get `disconnected`."""
        with self._closing:
            if self._closed:
                return
            self._closed = True
            self.router.on_disconnect(Disconnected("the connection was closed", Cause.CLOSED))
            headers: Headers = {}
            if self.session_id is not None:
                with contextlib.suppress(WirelabError):  # a token that cannot be renewed must not stop the clean-up
                    headers = self.headers(None, PLAIN)
            self.transport.close(headers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
