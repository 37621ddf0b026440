"""Remembers recent events, so that a client can resume a cut stream with Last-Event-ID.

The SDK shares one store among all sessions and names a stream by its request id alone, which every client
reuses. So `around` tells the store whose request it is serving.
"""

import itertools
import uuid
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field

import anyio
from mcp import types
from mcp.server.streamable_http import GET_STREAM_KEY, EventCallback, EventMessage, EventStore
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_EVENTS = 20_000
MAX_BYTES = 16 * 2**20
MAX_SILENCE_SECONDS = 600


@dataclass
class _Session:
    """Mutable, because a session's tasks start during `initialize` and its id comes only with the response."""

    id: str | None


@dataclass
class _Event:
    id: str
    stream: "_Stream"
    message: types.JSONRPCMessage | None  # None marks the start of a stream.
    size: int
    next: "_Event | None" = None


@dataclass
class _Stream:
    key: tuple[str | None, str]
    last: _Event | None = None
    grew: anyio.Event = field(default_factory=anyio.Event)


def _ends_stream(event: _Event) -> bool:
    return isinstance(event.message, types.JSONRPCResponse | types.JSONRPCError)


class SessionEventStore(EventStore):
    def __init__(self, max_events: int = MAX_EVENTS, max_bytes: int = MAX_BYTES) -> None:
        self._max_events = max_events
        self._max_bytes = max_bytes
        self._session: ContextVar[_Session] = ContextVar("session")
        self._open_streams: dict[tuple[str | None, str], _Stream] = {}
        self._events: dict[str, _Event] = {}
        self._oldest_first: deque[_Event] = deque()
        self._bytes = 0
        self._ids = (f"{prefix}-{number}" for prefix in [uuid.uuid4().hex[:8]] for number in itertools.count(1))

    def around(self, app: ASGIApp) -> ASGIApp:
        async def note_session(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            session = _Session(Headers(scope=scope).get("mcp-session-id"))
            self._session.set(session)

            async def learn_id(message: Message) -> None:
                if session.id is None and message["type"] == "http.response.start":
                    session.id = Headers(raw=message.get("headers", [])).get("mcp-session-id")
                await send(message)

            return await app(scope, receive, learn_id)

        return note_session

    async def store_event(self, stream_id: str, message: types.JSONRPCMessage | None) -> str:
        key = (self._session.get().id, stream_id)
        if key[0] is None:
            return next(self._ids)  # Nobody can resume before there is a session.
        stream = self._open_streams.setdefault(key, _Stream(key))
        size = len(stream_id) + (len(message.model_dump_json()) if message else 0)
        event = _Event(next(self._ids), stream, message, size)
        if stream.last:
            stream.last.next = event
        stream.last = event
        stream.grew.set()
        stream.grew = anyio.Event()
        if _ends_stream(event):
            del self._open_streams[key]
        self._remember(event)
        return event.id

    async def replay_events_after(self, last_event_id: str, send_callback: EventCallback) -> str | None:
        event = self._events.get(last_event_id)
        if event is None or event.stream.key[0] != self._session.get().id:
            return None
        stream = event.stream
        # A request's stream is followed to its end here: the SDK would lose what is sent between this replay and its
        # own forwarding, and would leave the stream open after the reply.
        while not _ends_stream(event):
            if event.next is None:
                if stream.key[1] == GET_STREAM_KEY:
                    return GET_STREAM_KEY
                with anyio.move_on_after(MAX_SILENCE_SECONDS):
                    await stream.grew.wait()
            if event.next is None:
                break
            event = event.next
            if event.message:
                await send_callback(EventMessage(event.message, event.id))
        return None

    def _remember(self, event: _Event) -> None:
        self._events[event.id] = event
        self._oldest_first.append(event)
        self._bytes += event.size
        while len(self._events) > self._max_events or self._bytes > self._max_bytes:
            oldest = self._oldest_first.popleft()
            del self._events[oldest.id]
            self._bytes -= oldest.size
            if oldest.stream.last is oldest and self._open_streams.get(oldest.stream.key) is oldest.stream:
                del self._open_streams[oldest.stream.key]
                oldest.stream.grew.set()
