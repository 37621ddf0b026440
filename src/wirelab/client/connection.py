"""One SDK connection, kept in a task of its own.

The SDK's client is a nest of task groups: it must be left by the task that entered it, and when a transport fails it
cancels that task and raises an ExceptionGroup. In its own task, none of that can touch a caller.
"""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Self, TextIO, TypeVar

import httpx2
from mcp import Client, ConnectionClosedError, MCPError
from mcp.types import INTERNAL_ERROR

from wirelab._util.errors import InputError
from wirelab.client.attempt import (
    Attempt,
    Failure,
    WatchedHttp,
    current,
    in_background,
    last_lines,
    network_failure,
    status_failure,
)
from wirelab.client.streams import end_of, http_streams, innermost, stdio_streams
from wirelab.protocol.session import Credentials
from wirelab.protocol.transports import tls
from wirelab.protocol.transports.base import Address

T = TypeVar("T")

CLOSE_SECONDS = 10.0


class Connection:
    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        self.repeatable: dict[str, bool] | None = None
        """By tool, whether it is marked read-only or idempotent. A new connection may reach a new server."""
        self._address = address
        self._credentials = credentials
        self._client: Client | None = None
        self._failure: Failure | None = None
        self._stderr: TextIO | None = None
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self._handshake = Attempt(hopeless=self._settled)
        self._opened = False
        self._retired = False
        self._in_flight = 0
        self._task = in_background(self._live())

    @property
    def usable(self) -> bool:
        return not (self._retired or self._ended.is_set() or self.gone)

    @property
    def gone(self) -> bool:
        """Finished, or left behind by an event loop that is no longer the running one."""
        return self._task.done() or self._task.get_loop() is not asyncio.get_running_loop()

    async def run(self, operation: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        """Raises `MCPError` for the server's own answer, and `Failure` when there was none."""
        self._in_flight += 1
        try:
            return await self._request(await self._connected(timeout), operation, timeout)
        finally:
            self._in_flight -= 1
            # Each request still under way gets its own refusal, which proves that it did not run.
            if self._retired and not self._in_flight:
                self._ended.set()

    async def _request(self, client: Client, operation: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        attempt = Attempt(hopeless=asyncio.Event())
        work = asyncio.create_task(_perform(operation, client, attempt))
        signals = [asyncio.create_task(event.wait()) for event in (self._ended, attempt.hopeless)]
        try:
            done, _ = await asyncio.wait([work, *signals], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            # Cancelling the work makes the SDK tell the server to stop.
            for task in (work, *signals):
                task.cancel()
            work.add_done_callback(lambda task: task.cancelled() or task.exception())
        if not done:
            raise Failure(f"no answer within {timeout:g} s", may_have_run=True, timed_out=True)
        error = work.exception() if work in done and not work.cancelled() else ConnectionClosedError(0, "")
        if error is None:
            return work.result()
        if attempt.refusal:
            self._retired = self._retired or attempt.refusal.stale
            if attempt.hopeless.is_set():
                self._ended.set()
            raise attempt.refusal
        if isinstance(error, ConnectionClosedError):
            raise Failure(f"the connection closed before the answer came{self._last_words()}", may_have_run=True)
        if isinstance(error, MCPError):
            raise error
        raise MCPError(INTERNAL_ERROR, f"the server's answer cannot be used: {innermost(error)}")

    async def close(self) -> None:
        if self.gone:
            return
        self._ended.set()
        # Unlike awaiting the task, this neither raises its cancellation here nor passes ours on to it.
        if self._opened:
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        # A second cancellation would interrupt the SDK while it ends the server's process.
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    async def _connected(self, timeout: float) -> Client:
        try:
            async with asyncio.timeout(timeout):
                await self._settled.wait()
        except TimeoutError:
            self._failure = Failure(f"not connected within {timeout:g} s{self._last_words()}", timed_out=True)
        if self._client is None or self._ended.is_set():
            failure = self._failure or self._handshake.refusal or Failure("the connection closed")
            self._ended.set()
            if not self._opened and not self._task.cancelling():
                self._task.cancel()
            raise failure
        return self._client

    async def _live(self) -> None:
        # Old servers on stdio die of a request that they do not know, such as the probe for the stateless revision.
        modes = {"stdio": ("auto", "legacy"), "sse": ("legacy",)}.get(self._address.transport, ("auto",))
        try:
            for mode in modes:
                try:
                    await self._hold(mode)
                except Exception as error:
                    cause = innermost(error)
                    self._failure = self._handshake.refusal or self._explain(cause)
                    if not self._opened and isinstance(cause, ConnectionClosedError):
                        continue
                break
        finally:
            self._client = None
            self._ended.set()
            self._settled.set()
            if self._stderr:
                self._stderr.close()

    async def _hold(self, mode: str) -> None:
        # Checking a result would have the SDK list the tools after the call, and a failure there would look like a
        # call that was never sent.
        client = Client(self._transport(), mode=mode, cache=None, validate_tool_results=False)
        token = current.set(self._handshake)
        async with client:
            current.reset(token)
            self._client, self._failure, self._opened = client, None, True
            self._settled.set()
            await self._ended.wait()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[tuple[Any, Any]]:
        if self._address.transport == "stdio":
            self._stderr = self._stderr or tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
            self._stderr.seek(0)
            self._stderr.truncate()
            opening = stdio_streams(self._address, self._stderr)
        else:
            opening = http_streams(self._address, self._http)
        async with opening as (incoming, outgoing):
            yield _Incoming(incoming, self._hung_up), outgoing

    def _http(self, **settings: Any) -> WatchedHttp:
        http = WatchedHttp(**settings)
        http.credentials, http.legacy_sse = self._credentials, self._address.transport == "sse"
        return http

    def _hung_up(self) -> None:
        if self._client is not None:
            self._ended.set()

    def _explain(self, error: BaseException) -> Failure:
        if isinstance(error, InputError):
            return Failure(str(error), passing=False)
        if isinstance(error, ssl.SSLError):
            return Failure(f"TLS failed: {tls.explain(error)}", passing=False)
        if isinstance(error, httpx2.HTTPStatusError):
            return status_failure(error.response.status_code)
        if isinstance(error, httpx2.RequestError):
            return network_failure(error)
        if isinstance(error, OSError) and self._address.command:
            return Failure(f"cannot start it: {error}", passing=False)
        if isinstance(error, ConnectionClosedError):
            return Failure(f"it closed the connection without answering{self._last_words()}")
        return Failure(f"it did not answer as an MCP server: {error or type(error).__name__}", passing=False)

    def _last_words(self) -> str:
        if self._stderr is None or self._stderr.closed:
            return ""
        tail = last_lines(end_of(self._stderr))
        return f". Its stderr ends:\n{tail}" if tail else ""


async def _perform(operation: Callable[[Client], Awaitable[T]], client: Client, attempt: Attempt) -> T:
    current.set(attempt)
    return await operation(client)


class _Incoming:
    """The SDK's read stream, reporting its end: a call made after that is known not to have been sent."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return self._stream.__aiter__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()
