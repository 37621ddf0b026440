"""Watches what passes between the SDK's session and its transport, for the transcript and for a step's document."""

import asyncio
import threading
from contextvars import Context
from itertools import count
from typing import Any

import httpx2
from mcp.shared.message import SessionMessage

from wirelab._util.errors import WirelabError
from wirelab._util.text import one_line
from wirelab.protocol.revisions import SSE
from wirelab.protocol.session import Options, Session
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.session.router import concerns
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame
from wirelab.sdk_client.request import SdkRequest, as_json, asked, current


class SdkTap:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.pending: dict[SdkRequest, None] = {}  # a set that keeps its order
        self.answering: dict[object, SdkRequest] = {}  # by the id of the server's request
        self.has_session_id = False
        self.stream_answered = threading.Event()  # the GET for messages outside any request

    def sent(self, item: SessionMessage) -> None:
        message = self._record("sent", item).message
        if (outgoing := current.get()) and message.get("method") == outgoing.method:
            outgoing.message, outgoing.asked_for_input = message, False

    def received(self, item: SessionMessage | Exception, context: Context | None) -> None:
        origin = context.get(current) if context else None
        if isinstance(item, Exception):
            return self.session.transcript.note("received", f"the SDK could not read this: {one_line(str(item))}")
        frame = self._record("received", item)
        pending = [origin] if origin and origin in self.pending else list(self.pending)
        if frame.is_reply:
            for outgoing in pending:
                if str(dig(outgoing.message, "id")) == str(frame.message.get("id")):
                    outgoing.see_reply(frame.message)
        elif frame.is_notification:
            for outgoing in pending:
                if outgoing is origin or concerns(frame, outgoing.message):
                    outgoing.reply.notifications.append(frame)
            self.session.router.handle(frame, None)
        elif pending and frame.message["method"] != "ping":
            owner = next((outgoing for outgoing in pending if outgoing.options.answer), pending[0])
            owner.reply.requests.append(asked(frame.message))
            self.answering[frame.message["id"]] = owner
        return None

    def _record(self, direction: Any, item: SessionMessage) -> Frame:
        message = as_json(item.message)
        return self.session.transcript.add(Frame(direction, "message", encode(message), message))


class TappedHttp(httpx2.AsyncClient):
    """Adds a step's credentials and headers, and keeps the HTTP status that the SDK would drop."""

    def __init__(self, tap: SdkTap, **settings: Any) -> None:
        super().__init__(limits=httpx2.Limits(max_connections=None), **settings)
        self._tap = tap
        self._numbers = count(1)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        tap, outgoing = self._tap, current.get()
        is_sse = tap.session.address.transport == SSE
        method = dig(json_in(request.content), "method") if request.method == "POST" else None
        # The opening of an SSE stream is the first thing that can go wrong with `initialize`.
        own = outgoing if outgoing and (method == outgoing.method or (is_sse and request.method == "GET")) else None
        try:
            await self._add_headers(request, outgoing.options if outgoing else PLAIN)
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
        """A header whose value is None is taken away. Raises WirelabError if no token can be had."""
        credentials = options.credentials or self._tap.session.credentials
        headers = await asyncio.to_thread(credentials) if credentials else {}  # in a thread, as it may fetch a token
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
