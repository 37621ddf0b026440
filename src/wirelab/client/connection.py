"""One connection of `MCPClient`, which says of each failure whether the request may have run."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any, TypeVar

import httpx2
from mcp import Client, ConnectionClosedError, MCPError
from mcp.types import INTERNAL_ERROR

from wirelab._util.errors import InputError
from wirelab.client.attempt import (
    Attempt,
    Failure,
    WatchedHttp,
    current,
    last_lines,
    network_failure,
    status_failure,
)
from wirelab.client.host import SdkHost, innermost
from wirelab.protocol.session import Credentials
from wirelab.protocol.transports import tls
from wirelab.protocol.transports.base import Address

T = TypeVar("T")


class Connection:
    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        self.repeatable: dict[str, bool] | None = None
        """By tool, whether it is marked read-only or idempotent. A new connection may reach a new server."""
        self._address = address
        self._credentials = credentials
        # Checking a result would have the SDK list the tools after the call, and a failure there would look like a
        # call that was never sent.
        self._host = SdkHost(address, self._http, validate_tool_results=False)
        self._handshake = Attempt(hopeless=self._host.settled)
        self._failure: Failure | None = None
        self._retired = False
        self._in_flight = 0
        context = Context()
        context.run(current.set, self._handshake)
        self._host.start(context)

    @property
    def usable(self) -> bool:
        return not (self._retired or self._host.ended.is_set() or self.gone)

    @property
    def gone(self) -> bool:
        return self._host.is_gone

    async def run(self, operation: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        """Raises `MCPError` for the server's own answer, and `Failure` when there was none."""
        self._in_flight += 1
        try:
            return await self._request(await self._connected(timeout), operation, timeout)
        finally:
            self._in_flight -= 1
            # Each request still under way gets its own refusal, which proves that it did not run.
            if self._retired and not self._in_flight:
                self._host.end()

    async def _request(self, client: Client, operation: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        attempt = Attempt(hopeless=asyncio.Event())
        try:
            return await self._host.race(_perform(operation, client, attempt), attempt.hopeless, timeout)
        except TimeoutError:
            raise Failure(f"no answer within {timeout:g} s", may_have_run=True, timed_out=True) from None
        except Exception as raised:
            error = raised
        if attempt.refusal:
            self._retired = self._retired or attempt.refusal.stale
            if attempt.hopeless.is_set():
                self._host.end()
            raise attempt.refusal
        if isinstance(error, ConnectionClosedError):
            raise Failure(f"the connection closed before the answer came{self._stderr_tail()}", may_have_run=True)
        if isinstance(error, MCPError):
            raise error
        raise MCPError(INTERNAL_ERROR, f"the server's answer cannot be used: {innermost(error)}")

    async def close(self) -> None:
        await self._host.close()

    async def _connected(self, timeout: float) -> Client:
        host = self._host
        try:
            async with asyncio.timeout(timeout):
                await host.settled.wait()
        except TimeoutError:
            self._failure = Failure(f"not connected within {timeout:g} s{self._stderr_tail()}", timed_out=True)
        if host.client is None or host.ended.is_set():
            host.end()
            failure = self._failure or self._handshake.refusal
            raise failure or (self._explain(host.error) if host.error else Failure("the connection closed"))
        return host.client

    def _http(self, **settings: Any) -> WatchedHttp:
        http = WatchedHttp(**settings)
        http.credentials, http.legacy_sse = self._credentials, self._address.transport == "sse"
        return http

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
            return Failure(f"it closed the connection without answering{self._stderr_tail()}")
        return Failure(f"it did not answer as an MCP server: {error or type(error).__name__}", passing=False)

    def _stderr_tail(self) -> str:
        tail = last_lines(self._host.stderr())
        return f". Its stderr ends:\n{tail}" if tail else ""


async def _perform(operation: Callable[[Client], Awaitable[T]], client: Client, attempt: Attempt) -> T:
    current.set(attempt)
    return await operation(client)
