"""The SDK's async client on a thread of its own, for callers that block."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from time import perf_counter
from typing import Any

from mcp import Client, types
from pydantic import BaseModel, TypeAdapter

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.client.sdk.flight import Flight, as_json, current
from wirelab.client.sdk.tap import Tap, TappedHttp, TappedStream
from wirelab.client.streams import Streams, end_of, http_streams, stdio_streams
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.wire.envelopes import ASKS

Operation = Callable[[], Awaitable[Any]]

_CLOSE_SECONDS = 15.0
_ANSWERS: dict[str, TypeAdapter[Any]] = {
    "elicitation": TypeAdapter(types.ElicitResult),
    "sampling": TypeAdapter(types.CreateMessageResult | types.CreateMessageResultWithTools),
    "roots": TypeAdapter(types.ListRootsResult),
}


class Link:
    """The client must be left by the task that entered it, so one task holds it, and each request has another."""

    def __init__(self, session: Session) -> None:
        self.tap = Tap(session, self._end)
        self.client: Client
        self.stderr = ""  # of a stdio server, once it has ended
        self._session = session
        self._ended = asyncio.Event()
        self._stopping = asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        self._entered = False
        self._lock = threading.Lock()
        self._closed = False
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = spawn(asyncio.run, self._live(started))
        self._loop = started.result()

    def fly(self, flight: Flight, operation: Operation) -> Reply:
        with self._lock:
            work = None if self._closed else asyncio.run_coroutine_threadsafe(self._fly(flight, operation), self._loop)
        try:
            if not work:
                raise CancelledError
            work.result()
        except CancelledError:
            flight.reply.end(Outcome.DISCONNECTED, "the connection was closed")
        flight.reply.seconds = perf_counter() - flight.reply.started
        if isinstance(flight.failure, WirelabError):
            raise flight.failure
        return flight.reply

    async def _fly(self, flight: Flight, operation: Operation) -> None:
        timeout = flight.options.timeout or self._session.timeout
        current.set(flight)
        self.tap.flights[flight] = None
        work = asyncio.ensure_future(operation())
        signals = [asyncio.create_task(event.wait()) for event in (self._ended, flight.stuck)]
        try:
            done, _ = await asyncio.wait([work, *signals], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if done and not flight.stuck.is_set():
                # A reply may have come just before the end of the stream.
                await asyncio.wait([work], timeout=0.1)
        finally:
            del self.tap.flights[flight]
            for task in (work, *signals):
                task.cancel()  # which makes the SDK tell the server to stop
        if not done:
            flight.reply.end(Outcome.TIMEOUT, f"no reply came within {timeout:g} s")
        elif not work.done() or work.cancelled():
            flight.fail(None)
        elif error := work.exception():
            flight.fail(error)
        else:
            result = work.result()
            flight.succeed(as_json(result) if isinstance(result, BaseModel) else result)

    async def enter(self) -> types.InitializeResult | None:
        """In the handshake era, entering the client is the handshake."""
        entered: asyncio.Future[None] = self._loop.create_future()
        self._holder = asyncio.create_task(self._hold(entered))
        await entered
        return self.client.session.initialize_result

    async def _hold(self, entered: "asyncio.Future[None]") -> None:
        try:
            async with self._new_client() as self.client:
                self._entered = True
                entered.set_result(None)
                await self._stopping.wait()
        except Exception as error:
            if not entered.done():
                entered.set_exception(error)
        finally:
            self._end("the connection was closed")

    def _new_client(self) -> Client:
        session = self._session
        callbacks = {kind: partial(self._answer, kind) for kind in session.capabilities}
        return Client(
            self._streams(),
            mode=session.revision if session.stateless else "legacy",
            cache=None,
            elicitation_callback=callbacks.get("elicitation"),
            elicitation_capabilities=types.ElicitationCapability(),
            sampling_callback=callbacks.get("sampling"),
            list_roots_callback=callbacks.get("roots"),
            input_required_max_rounds=limits.INPUT_ROUNDS,
        )

    @contextlib.asynccontextmanager
    async def _streams(self) -> AsyncIterator[Streams]:
        address = self._session.address
        with contextlib.ExitStack() as stack:
            if address.transport == STDIO:
                stderr = stack.enter_context(tempfile.TemporaryFile("a+", encoding="utf-8"))
                stack.callback(lambda: setattr(self, "stderr", end_of(stderr)))
                opening = stdio_streams(address, stderr)
            else:
                opening = http_streams(address, partial(TappedHttp, self.tap))
            async with opening as (incoming, outgoing):
                yield TappedStream(incoming, self.tap), TappedStream(outgoing, self.tap)

    async def _answer(self, kind: str, context: Any, params: Any = None) -> Any:
        flight = self.tap.answering.pop(context.request_id, None) or current.get()
        current.set(flight)  # so that the answer goes out with the step's credentials
        answerer = flight and flight.options.answer
        answer = answerer(ASKS[kind], params and as_json(params)) if answerer else None
        if answer is None:
            return types.ErrorData(code=types.METHOD_NOT_FOUND, message=f"This client has no answer to {ASKS[kind]}")
        return _ANSWERS[kind].validate_python(answer)

    def _end(self, cause: str) -> None:
        self._session.router.on_disconnect(Disconnected(cause, Cause.STREAM_ENDED))
        self._ended.set()

    async def _live(self, started: "Future[asyncio.AbstractEventLoop]") -> None:
        started.set_result(asyncio.get_running_loop())
        await self._stopping.wait()
        self._end("the connection was closed")
        if self._holder:
            # A second cancellation, by the end of the loop, would interrupt the SDK while it ends the process.
            if not self._entered:
                self._holder.cancel()
            await asyncio.wait([self._holder], timeout=_CLOSE_SECONDS)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(2 * _CLOSE_SECONDS)
