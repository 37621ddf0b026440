"""Watches what passes between the SDK's session and its transport, for the transcript and for a step's document."""

import asyncio
import threading
from collections.abc import Callable
from itertools import count
from typing import Any, Self

import httpx2
from mcp.shared.message import SessionMessage

from wirelab._util.errors import WirelabError
from wirelab._util.limits import LimitExceeded
from wirelab._util.text import one_line
from wirelab.client.sdk.flight import Flight, as_json, asked, current
from wirelab.protocol.revisions import SSE
from wirelab.protocol.session import Options, Session
from wirelab.protocol.session.router import concerns
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame


class Tap:
    def __init__(self, session: Session, on_end: Callable[[str], None]) -> None:
        self.session = session
        self.on_end = on_end
        self.flights: dict[Flight, None] = {}  # a set that keeps its order
        self.answering: dict[object, Flight] = {}  # by the id of the server's request
        self.has_session_id = False
        self.stream_answered = threading.Event()  # the GET for messages outside any request

    def sent(self, item: SessionMessage) -> None:
        if getattr(item.message, "method", None) == "initialize":
            # The SDK has no setting for it, and would always offer its newest handshake revision.
            item.message.params["protocolVersion"] = self.session.revision  # type: ignore[union-attr, index]
        message = self._record("sent", item).message
        if (flight := current.get()) and message.get("method") == flight.method:
            flight.request, flight.asked_for_input = message, False

    def received(self, item: SessionMessage | Exception, origin: Flight | None) -> None:
        """`origin` is the flight in whose HTTP response it came."""
        if isinstance(item, Exception):
            return self.session.transcript.note("received", f"the SDK could not read this: {one_line(str(item))}")
        frame = self._record("received", item)
        flights = [origin] if origin and origin in self.flights else list(self.flights)
        if frame.is_reply:
            for flight in flights:
                if str(dig(flight.request, "id")) == str(frame.message.get("id")):
                    flight.see_reply(frame.message)
        elif frame.is_notification:
            for flight in flights:
                if flight is origin or concerns(frame, flight.request):
                    flight.reply.notifications.append(frame)
            self.session.router.handle(frame, None)
        elif flights and frame.message["method"] != "ping":
            owner = next((flight for flight in flights if flight.options.answer), flights[0])
            owner.reply.requests.append(asked(frame.message))
            self.answering[frame.message["id"]] = owner
        return None

    def _record(self, direction: Any, item: SessionMessage) -> Frame:
        message = as_json(item.message)
        return self.session.transcript.add(Frame(direction, "message", encode(message), message))


class TappedStream:
    """Either of the SDK's two streams."""

    def __init__(self, stream: Any, tap: Tap) -> None:
        self._stream = stream
        self._tap = tap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def send(self, item: SessionMessage) -> None:
        self._tap.sent(item)
        await self._stream.send(item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._stream)
            context = getattr(self._stream, "last_context", None)
            self._tap.received(item, context and context.get(current))
        except (StopAsyncIteration, LimitExceeded) as end:
            self._tap.on_end(str(end) or "the server closed the connection")
            raise StopAsyncIteration from None
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


class TappedHttp(httpx2.AsyncClient):
    """Adds a step's credentials and headers, and keeps the HTTP status that the SDK would drop."""

    def __init__(self, tap: Tap, **settings: Any) -> None:
        super().__init__(limits=httpx2.Limits(max_connections=None), **settings)
        self._tap = tap
        self._numbers = count(1)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        tap, flight = self._tap, current.get()
        is_sse = tap.session.address.transport == SSE
        method = dig(json_in(request.content), "method") if request.method == "POST" else None
        # The opening of an SSE stream is the first thing that can go wrong with `initialize`.
        own = flight if flight and (method == flight.method or (is_sse and request.method == "GET")) else None
        try:
            await self._add_headers(request, flight.options if flight else Options())
            response, exchange = await self._exchange(request, options)
        except (httpx2.RequestError, WirelabError) as error:
            if own:
                own.failure = error
                own.stuck.set()
            raise httpx2.ConnectError(str(error)) from None
        finally:
            if request.method == "GET":
                tap.stream_answered.set()
        tap.has_session_id = tap.has_session_id or "mcp-session-id" in response.headers
        if own:
            own.reply.exchange = exchange
        if own and response.status_code not in (307, 308):
            own.posted.set()
        if is_sse and request.method == "POST" and response.is_error:
            # After one refused POST the SDK's SSE transport sends nothing more, and a scenario may expect refusals.
            if own:
                own.stuck.set()
            return httpx2.Response(202, request=request)
        return response

    async def _add_headers(self, request: httpx2.Request, options: Options) -> None:
        credentials = options.credentials or self._tap.session.credentials
        headers = await asyncio.to_thread(credentials) if credentials else {}  # it may fetch a token
        for name, value in {**headers, **(options.headers or {})}.items():
            request.headers.pop(name, None)
            if value is not None:
                request.headers[name] = value

    async def _exchange(self, request: httpx2.Request, options: dict[str, Any]) -> tuple[httpx2.Response, Exchange]:
        transcript = self._tap.session.transcript
        exchange = Exchange(next(self._numbers), request.method, str(request.url), dict(request.headers.items()))
        transcript.add(Frame("sent", "http", exchange=exchange))
        response = await super().send(request, **options)
        exchange.status, exchange.response_headers = response.status_code, dict(response.headers.items())
        if response.is_error:
            exchange.body = await response.aread()
        transcript.add(Frame("received", "http", exchange=exchange))
        return response, exchange
