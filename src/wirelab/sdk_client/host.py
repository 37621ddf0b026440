"""Hosts the SDK's client in a task of its own.

The SDK's client is a nest of task groups: it must be left by the task that entered it, and when a transport fails it
cancels that task and raises an ExceptionGroup. In a task of its own, none of that can touch a caller.
"""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any, Self, TextIO, TypeVar

import httpx2
from mcp import Client, ConnectionClosedError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from wirelab._util import limits
from wirelab.protocol.revisions import SSE, STDIO, is_stateless
from wirelab.protocol.session import Credentials
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Headers
from wirelab.protocol.transports.http_policy import httpx_settings
from wirelab.protocol.transports.processes import remove_container

if TYPE_CHECKING:
    from wirelab.sdk_client.tap import SdkTap

T = TypeVar("T")

CLOSE_SECONDS = 15.0
_LAST_REPLY_SECONDS = 0.1  # for a reply that came just before the end of the stream

# The SDK logs a traceback for each failure that we report in plain words. Logging that is set up still gets it.
for name in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(name).addHandler(logging.NullHandler())

# The event loop holds tasks weakly, and these must live to clean up after a client that was dropped unclosed.
_background: set["asyncio.Task[None]"] = set()


def in_background(work: Coroutine[Any, Any, None], context: Context | None = None) -> "asyncio.Task[None]":
    task = asyncio.create_task(work, context=Context() if context is None else context)
    _background.add(task)
    task.add_done_callback(_background.discard)
    return task


class SdkHost:
    """One connection, at exactly `revision`. `options` are the SDK client's."""

    def __init__(
        self,
        address: Address,
        make_http: Callable[..., httpx2.AsyncClient],
        revision: str,
        tap: "SdkTap",
        **options: Any,
    ) -> None:
        self.client: Client | None = None  # once it has connected
        self.error: BaseException | None = None  # what kept it from connecting, or broke it
        self.settled = asyncio.Event()  # it has connected, or never will
        self.ended = asyncio.Event()  # no more replies can come
        self.tap = tap
        self.revision = revision
        self._address, self._make_http, self._options = address, make_http, options
        self._stderr: TextIO | None = None
        self._last_stderr = ""
        self._task: asyncio.Task[None] | None = None

    def start(self, context: Context) -> None:
        """Begins to connect. The opening messages are sent in `context`."""
        self._task = in_background(self._live(), context)

    @property
    def is_gone(self) -> bool:
        """Finished, or left behind by an event loop that is no longer the running one."""
        return not self._task or self._task.done() or self._task.get_loop() is not asyncio.get_running_loop()

    async def race(self, operation: Awaitable[T], stuck: asyncio.Event, timeout: float) -> T:
        """Awaits a request. Raises TimeoutError, or ConnectionClosedError if the connection ends or `stuck` is set."""
        work = asyncio.ensure_future(operation)
        signals = [asyncio.create_task(event.wait()) for event in (self.ended, stuck)]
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

    def end(self, cause: str = "the connection was closed") -> None:
        """Lets the connection go, without waiting for that."""
        self.tap.ended(cause)
        self.ended.set()
        self.settled.set()
        # A second cancellation would interrupt the SDK while it ends the server's process.
        if not self.client and self._task and not self._task.cancelling():
            self._task.cancel()

    async def close(self) -> None:
        if self._task and not self.is_gone:
            self.end()
            # Unlike awaiting the task, this neither raises its cancellation here nor passes ours on to it.
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
            if not self._task.cancelling():
                self._task.cancel()
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    def stderr(self) -> str:
        """The end of what a stdio server has written there."""
        if self._stderr:
            with suppress(ValueError, OSError), open(self._stderr.fileno(), "rb", closefd=False) as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - limits.KEPT_LOG_BYTES))
                self._last_stderr = log.read().decode(errors="replace")
        return self._last_stderr

    async def _live(self) -> None:
        mode = self.revision if is_stateless(self.revision) else "legacy"
        try:
            async with Client(self._streams(), mode=mode, cache=None, **self._options) as self.client:
                self.settled.set()
                await self.ended.wait()
        except Exception as error:
            self.error = innermost(error)
        finally:
            self.tap.ended("the connection was closed")
            self.ended.set()
            self.settled.set()

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[tuple[Any, Any]]:
        async with AsyncExitStack() as stack:
            opening = self._stdio(stack) if self._address.transport == STDIO else await self._http(stack)
            incoming, outgoing = await stack.enter_async_context(opening)
            yield _ObservedStream(incoming, self), _ObservedStream(outgoing, self)

    def _stdio(self, stack: AsyncExitStack) -> Any:
        address, container = self._address, f"wirelab-stdio-{os.urandom(6).hex()}"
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
        url, size = self._address.url, limits.FRAME_BYTES
        # Every wait has the caller's own deadline, and a quiet stream is not a broken one.
        http = self._make_http(headers=self._address.headers, timeout=None, **httpx_settings(url, self._address.tls))
        if self._address.transport == SSE:
            return sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=size)
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=size, keep_open_on_network_error=True)


class _ObservedStream:
    """Either of the SDK's two streams."""

    def __init__(self, stream: Any, host: SdkHost) -> None:
        self._stream, self._host = stream, host

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def send(self, item: Any) -> None:
        if getattr(item.message, "method", None) == "initialize":
            # The SDK has no setting for it, and would always offer its newest handshake revision.
            item.message.params["protocolVersion"] = self._host.revision
        self._host.tap.sent(item)
        await self._stream.send(item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._stream)
            self._host.tap.received(item, getattr(self._stream, "last_context", None))
        except (StopAsyncIteration, limits.LimitExceeded) as end:
            if self._host.client:  # before that, the SDK raises for it
                self._host.end(str(end) or "the server closed the connection")
            raise StopAsyncIteration from None
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


async def add_headers(request: httpx2.Request, credentials: Credentials | None, extra: Headers | None = None) -> None:
    """A header whose value is None is taken away. Raises WirelabError if no token can be had."""
    headers = await asyncio.to_thread(credentials) if credentials else {}  # in a thread, as it may fetch a token
    for name, value in {**headers, **(extra or {})}.items():
        request.headers.pop(name, None)
        if value is not None:
            request.headers[name] = value


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
