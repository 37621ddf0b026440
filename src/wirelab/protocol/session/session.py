"""One connection to a server."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from itertools import count
from time import perf_counter
from typing import Any, Self

from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, SSE, STDIO, is_stateless
from wirelab.protocol.session import faults, opening, rounds, subscriptions
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import DEFAULT_TIMEOUT, PLAIN, Answerer, Credentials, Options
from wirelab.protocol.session.reply import DENIALS, ConnectFailed, Reply
from wirelab.protocol.session.router import Router
from wirelab.protocol.transports.base import Address, Disconnected, Headers, TimedOut
from wirelab.protocol.transports.sse import SseTransport
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.transports.transport import Transport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode, objects
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame, Transcript


class Session:
    """Requests may come from several threads at once. Only opening raises for what a server does."""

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
        self.capabilities = capabilities or {}
        self.answer = answer
        self.revision = revision
        self.stateless = is_stateless(revision)
        self.transcript = Transcript(address.transport, revision, recording, on_frame)
        self.router = Router(self)
        self.transport: Transport
        if address.transport == STDIO:
            self.transport = StdioTransport(address, self.transcript, self.router)
        else:
            kind = SseTransport if address.transport == SSE else StreamableHttpTransport
            self.transport = kind(address, self.transcript, self.router)
        self.greeting = Reply()  # to `initialize` or `server/discover`
        self.cut_call: Call | None = None
        # Given junk, and replies that nobody waits for. For a caller that keeps no transcript to judge afterwards.
        self.on_stray: Callable[[Frame], None] = lambda _: None
        self.patience_after_reply = 1.0
        self._ids = count(1)
        self._meta = envelopes.stateless_meta(self.capabilities, revision) if self.stateless else {}
        self._version_headers = envelopes.version_headers(revision) if self.stateless else {}
        self._routed = self.stateless and address.transport != STDIO
        self._header_arguments: dict[str, envelopes.HeaderArguments] | None = None
        self._listening = False
        self._closing = threading.Lock()
        self._closed = False

    def open(self, exact: bool = False) -> Self:
        """Raises ConnectFailed. Unless `exact`, an older handshake revision that the server offers is taken."""
        try:
            self.open_transport()
            self.greeting = opening.discover(self) if self.stateless else opening.handshake(self, exact)
        except BaseException as error:
            # A stateless request stands alone, so a denied `server/discover` leaves the session fit to try others.
            if not (self.stateless and isinstance(error, ConnectFailed) and error.reply.status in DENIALS):
                self.close()
            raise
        return self

    def open_transport(self) -> Self:
        """Connects without a word, for a caller that wants to get the opening wrong."""
        # Launching is quick, and a close from another thread must not slip in before the process exists.
        with self._closing if self.address.transport == STDIO else contextlib.nullcontext():
            opening.open_transport(self)
        return self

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

    def request(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        """Sends a request and waits for its final reply, through any rounds of input."""
        if method == "tools/call" and self._routed and self._header_arguments is None:
            self.list("tools", Options(credentials=options.credentials))
        if options.log_level and not self.stateless:
            self.request("logging/setLevel", {"level": options.log_level}, Options(credentials=options.credentials))
        call = self.prepare(method, params, options)
        if options.fault:
            return faults.play(call, options.fault)
        reply = _finish(call.send())
        if self.stateless and rounds.needs_input(reply):
            return rounds.supply_input(
                reply,
                lambda again: _finish(self.prepare(method, again, options).send()),
                params,
                options.answer or self.answer,
            )
        return reply

    def prepare(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Call:
        """A well-formed request in the era's envelope, not yet sent."""
        request_id = next(self._ids)
        meta = self._meta
        if options.progress:
            meta = {**meta, "progressToken": f"progress-{request_id}"}
        if options.log_level and self.stateless:
            meta = {**meta, envelopes.LOG_LEVEL: options.log_level}
        message = envelopes.request(request_id, method, envelopes.with_meta(params, meta) if meta else params)
        return Call(self, encode(message), message, options)

    def raw(self, data: bytes, options: Options = PLAIN) -> Reply:
        """Sends the bytes as they are, under the headers that a well-formed message would have."""
        call = Call(self, data, json_in(data), options, raw=True)
        return faults.play(call, options.fault) if options.fault else call.send().wait()

    def notify(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        return self.tell(envelopes.notification(method, params), options)

    def tell(self, message: Mapping[str, Any], options: Options = PLAIN) -> Reply:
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

    def list(self, kind: str, options: Options = PLAIN) -> Reply:
        """Every page of `tools`, `resources`, `templates` or `prompts`, joined."""
        method, key = envelopes.LISTS[kind]
        reply = rounds.join_pages(lambda params: self.request(method, params, options), key)
        if kind == "tools" and reply.status not in DENIALS:
            self._header_arguments = {
                str(tool.get("name")): [*envelopes.find_header_arguments(tool.get("inputSchema"))]
                for tool in objects(dig(reply.result, "tools"))
            }
        return reply

    def subscribe(self, subject: str, options: Options = PLAIN) -> Reply:
        """`subject` is a resource's URI, or `tools`, `resources` or `prompts`."""
        return subscriptions.subscribe(self, subject, options)

    def wait_for(self, method: str, options: Options = PLAIN) -> Reply:
        return subscriptions.wait_for(self, method, options)

    def listen(self) -> None:
        """Makes sure that messages outside any request can reach us. Only a Streamable HTTP session needs it."""
        if isinstance(self.transport, StreamableHttpTransport) and not self.stateless and not self._listening:
            self._listening = True
            subscriptions.open_standalone_stream(self, self.transport)

    def resume(self, options: Options = PLAIN) -> Reply:
        """Continues the call that a `cut` fault broke off."""
        call, self.cut_call = self.cut_call, None
        if call is None:
            return Reply(Outcome.INVALID, detail="no call on this connection was cut, so there is nothing to resume")
        return call.resume(options.timeout or self.timeout)

    def still_answers(self, options: Options = PLAIN) -> Reply:
        """The era's cheapest request. Any reply, even an error, shows a working connection."""
        return self.request("server/discover" if self.stateless else "ping", None, options)

    def headers(self, message: Any, options: Options) -> Headers:
        if self.address.transport == STDIO:
            return {}
        headers: dict[str, str | None] = {**self._version_headers}
        if self._routed:
            headers.update(envelopes.routing_headers(message, self._header_arguments or {}))
        if credentials := options.credentials or self.credentials:
            headers.update(credentials())
        if options.headers:
            headers.update(options.headers)
        return headers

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


def _finish(call: Call) -> Reply:
    try:
        return call.wait()
    except KeyboardInterrupt:
        call.cancel()
        call.abandon(Outcome.SILENCE, "the call was interrupted")
        raise
