"""The SDK's async client on a thread of its own, for callers that block.

The SDK's client is a nest of task groups: it must be left by the task that entered it, and when a transport fails it
cancels that task and raises an ExceptionGroup. So it lives in a task of its own, out of every request's way.
"""

import asyncio
import logging
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from time import perf_counter
from typing import Any, Self, TextIO

from mcp import Client, ConnectionClosedError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel, TypeAdapter

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import SSE, STDIO
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.transports.base import CONTAINER_NAME, Disconnected, spawn
from wirelab.protocol.transports.http_policy import httpx_settings
from wirelab.protocol.transports.processes import remove_container
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.sdk_client.request import SdkRequest, as_json, current
from wirelab.sdk_client.tap import SdkTap, TappedHttp

Operation = Callable[[], Awaitable[Any]]

_CLOSE_SECONDS = 15.0  # the SDK takes a few to end a process that ignores its stdin, and a container takes more
_LAST_REPLY_SECONDS = 0.1  # for a reply that came just before the end of the stream
_ANSWERS: dict[str, TypeAdapter[Any]] = {
    "elicitation": TypeAdapter(types.ElicitResult),
    "sampling": TypeAdapter(types.CreateMessageResult | types.CreateMessageResultWithTools),
    "roots": TypeAdapter(types.ListRootsResult),
}

# The SDK logs a traceback for each failure that we report in plain words. Logging that is set up still gets it.
for name in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(name).addHandler(logging.NullHandler())


class BlockingClient:
    """One connection, at exactly the session's revision."""

    def __init__(self, session: Session) -> None:
        self.session, self.tap = session, SdkTap(session)
        self.connected: Client | None = None
        self.subscriptions: list[asyncio.Task[None]] = []  # the event loop holds tasks only weakly
        self._task: asyncio.Task[None] | None = None  # in which the client lives
        self._error: Exception | None = None  # what kept it from connecting
        self._settled = asyncio.Event()  # it has connected, or never will
        self._ended = asyncio.Event()  # no more replies can come
        self._stopping = asyncio.Event()
        self._stderr: TextIO | None = None
        self._last_stderr = ""
        self._lock = threading.Lock()
        self._closed = False
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = spawn(asyncio.run, self._run_loop(started))
        self._loop = started.result()

    def send(self, outgoing: SdkRequest, operation: Operation) -> Reply:
        try:
            with self._lock:
                if self._closed:
                    raise CancelledError
                work = asyncio.run_coroutine_threadsafe(self._send(outgoing, operation), self._loop)
            work.result()
        except CancelledError:
            outgoing.reply.end(Outcome.DISCONNECTED, "the connection was closed")
        outgoing.reply.seconds = perf_counter() - outgoing.reply.started
        if isinstance(outgoing.failure, WirelabError):
            raise outgoing.failure
        return outgoing.reply

    async def _send(self, outgoing: SdkRequest, operation: Operation) -> None:
        timeout = outgoing.options.timeout or self.session.timeout
        current.set(outgoing)
        self.tap.pending[outgoing] = None
        try:
            result = await self._race(operation(), outgoing.stuck, timeout)
        except TimeoutError:
            outgoing.reply.end(Outcome.TIMEOUT, f"no reply came within {timeout:g} s")
        except Exception as error:
            outgoing.fail(error)
        else:
            outgoing.succeed(as_json(result) if isinstance(result, BaseModel) else result)
        finally:
            del self.tap.pending[outgoing]

    async def _race(self, operation: Awaitable[Any], stuck: asyncio.Event, timeout: float) -> Any:
        """Awaits a request. Raises TimeoutError, or ConnectionClosedError if the connection ends or `stuck` is set."""
        work = asyncio.ensure_future(operation)
        signals = [asyncio.create_task(event.wait()) for event in (self._ended, stuck)]
        try:
            done, _ = await asyncio.wait([work, *signals], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if done and not stuck.is_set():
                await asyncio.wait([work], timeout=_LAST_REPLY_SECONDS)
        finally:
            for task in (work, *signals):
                task.cancel()  # which makes the SDK tell the server to stop
            work.add_done_callback(lambda task: task.cancelled() or task.exception())
        if not done:
            raise TimeoutError
        if not work.done() or work.cancelled():
            raise ConnectionClosedError(0, "it was closed")
        return work.result()

    @property
    def client(self) -> Client:
        assert self.connected, "the client has not connected"
        return self.connected

    async def enter(self) -> types.InitializeResult | None:
        """Connects. In the handshake era, that is the handshake, which is sent in the caller's context."""
        self._task = asyncio.create_task(self._live())
        await self._settled.wait()
        if not self.connected:
            raise self._error or ConnectionClosedError(0, "it was closed")
        return self.client.session.initialize_result

    async def _live(self) -> None:
        session = self.session
        callbacks = {kind: partial(self._answer, kind) for kind in session.capabilities}
        try:
            async with Client(
                self._streams(),
                mode=session.revision if session.stateless else "legacy",
                cache=None,
                elicitation_callback=callbacks.get("elicitation"),
                elicitation_capabilities=types.ElicitationCapability(),
                sampling_callback=callbacks.get("sampling"),
                list_roots_callback=callbacks.get("roots"),
                input_required_max_rounds=limits.INPUT_ROUNDS,
            ) as self.connected:
                self._settled.set()
                await self._ended.wait()
        except Exception as error:
            self._error = error
        finally:
            self.end()

    async def _answer(self, kind: str, context: Any, params: Any = None) -> Any:
        outgoing = self.tap.answering.pop(context.request_id, None) or current.get()
        current.set(outgoing)  # so that the answer goes out with the step's credentials
        answerer = outgoing and outgoing.options.answer
        answer = answerer(ASKS[kind], params and as_json(params)) if answerer else None
        if answer is None:
            return types.ErrorData(code=types.METHOD_NOT_FOUND, message=f"This client has no answer to {ASKS[kind]}")
        return _ANSWERS[kind].validate_python(answer)

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[tuple[Any, Any]]:
        async with AsyncExitStack() as stack:
            opening = self._stdio(stack) if self.session.address.transport == STDIO else await self._http(stack)
            incoming, outgoing = await stack.enter_async_context(opening)
            yield _ObservedStream(incoming, self), _ObservedStream(outgoing, self)

    def _stdio(self, stack: AsyncExitStack) -> Any:
        address, container = self.session.address, f"wirelab-stdio-{os.urandom(6).hex()}"
        command = [container if word == CONTAINER_NAME else word for word in address.command]
        program, *arguments = *address.wrapper, *command
        if CONTAINER_NAME in address.command:  # Ending `docker run` does not end its container.
            stack.push_async_callback(asyncio.to_thread, remove_container, container)
        file: Any = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115 - on Windows it is no TextIO
        self._stderr = stderr = stack.enter_context(file)
        stack.callback(self.stderr)
        env = {**os.environ, **address.env}
        return stdio_client(StdioServerParameters(command=program, args=arguments, env=env, cwd=address.cwd), stderr)

    async def _http(self, stack: AsyncExitStack) -> Any:
        address, url, size = self.session.address, self.session.address.url, limits.FRAME_BYTES
        # Every wait has the caller's own deadline, and a quiet stream is not a broken one.
        http = TappedHttp(self.tap, headers=address.headers, timeout=None, **httpx_settings(url, address.tls))
        if address.transport == SSE:
            return sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=size)
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=size, keep_open_on_network_error=True)

    def stderr(self) -> str:
        """The end of what a stdio server has written there."""
        if self._stderr:
            with suppress(ValueError, OSError), open(self._stderr.fileno(), "rb", closefd=False) as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - limits.KEPT_LOG_BYTES))
                self._last_stderr = log.read().decode(errors="replace")
        return self._last_stderr

    def end(self, cause: str = "the connection was closed") -> None:
        """Lets the connection go, without waiting for that."""
        self.session.router.on_disconnect(Disconnected(cause, Cause.STREAM_ENDED))
        self._ended.set()
        self._settled.set()

    async def _run_loop(self, started: "Future[asyncio.AbstractEventLoop]") -> None:
        """Runs until `close`. On its return, asyncio cancels whatever is left."""
        started.set_result(asyncio.get_running_loop())
        await self._stopping.wait()
        if self._task:
            self.end()
            if not self.connected:
                self._task.cancel()
            # A cancellation after that would interrupt the SDK while it ends the server's process.
            await asyncio.wait([self._task], timeout=_CLOSE_SECONDS)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(2 * _CLOSE_SECONDS)


class _ObservedStream:
    """Either of the SDK's two streams."""

    def __init__(self, stream: Any, sdk: BlockingClient) -> None:
        self._stream, self._sdk = stream, sdk

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def send(self, item: Any) -> None:
        if getattr(item.message, "method", None) == "initialize":
            # The SDK has no setting for it, and would always offer its newest handshake revision.
            item.message.params["protocolVersion"] = self._sdk.session.revision
        self._sdk.tap.sent(item)
        await self._stream.send(item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._stream)
            self._sdk.tap.received(item, getattr(self._stream, "last_context", None))
        except (StopAsyncIteration, limits.LimitExceeded) as end:
            if self._sdk.connected:  # before that, the SDK raises for it
                self._sdk.end(str(end) or "the server closed the connection")
            raise StopAsyncIteration from None
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()
