"""`MCPClient`: one reused connection, retried where that is safe."""

import asyncio
import random
from asyncio import sleep
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any, Self, TypeVar

from mcp import Client, MCPError
from mcp.types import (
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    GetPromptResult,
    Prompt,
    ReadResourceResult,
    Resource,
    ResourceTemplate,
    Tool,
)
from pydantic_core import to_jsonable_python

from wirelab._util import limits
from wirelab._util.text import printable
from wirelab.client.attempt import Failure
from wirelab.client.connection import Connection
from wirelab.client.endpoint import Endpoint, EndpointInfo
from wirelab.client.errors import MCPConnectionError, MCPTimeoutError
from wirelab.client.results import ToolResult, from_error, from_result

T = TypeVar("T")

LONGEST_BACKOFF = 16
JITTER = 0.25


class MCPClient:
    """A client for the server at `endpoint`, which is anything that the command line takes as a TARGET.

    It connects at first use. `timeout` bounds, in seconds, each attempt to connect and each attempt at a request.
    `ca`, `cert` and `key` are PEM files, as for the flags of those names.
    """

    def __init__(
        self,
        endpoint: str | PathLike[str],
        timeout: float = 30.0,
        max_retries: int = 3,
        *,
        transport: str | None = None,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        ca: str | PathLike[str] | None = None,
        cert: str | PathLike[str] | None = None,
        key: str | PathLike[str] | None = None,
    ) -> None:
        if not timeout > 0:
            raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
        if max_retries < 0:
            raise ValueError(f"max_retries must be 0 or more, not {max_retries!r}")
        self.timeout = timeout
        self.max_retries = max_retries
        files = {name: Path(path) for name, path in (("ca", ca), ("cert", cert), ("key", key)) if path}
        self._endpoint = Endpoint(endpoint, transport, headers or {}, env or {}, **files)
        self._connections: list[Connection] = []
        self._closings = 0

    async def __aenter__(self) -> Self:
        try:
            await self._retrying("connecting", _nothing)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End the session and any process that was started. Using the client again connects again."""
        self._closings += 1
        connections, self._connections = self._connections, []
        await asyncio.gather(*(connection.close() for connection in connections))
        await self._endpoint.release()

    def get_endpoint_info(self) -> EndpointInfo:
        return self._endpoint.info()

    async def check_connection(self) -> bool:
        """Whether the server answers now. One attempt, which raises nothing."""
        try:
            await self._retrying("connecting", _probe, retries=0)
        except (MCPConnectionError, MCPTimeoutError):
            return False
        return True

    async def list_tools(self) -> list[Tool]:
        return await self._retrying("tools/list", _list_tools)

    async def invoke_tool(self, tool_name: str, kwargs: Mapping[str, Any] | None = None) -> ToolResult:
        """Call a tool. An error from the tool or the server is a result with a non-zero `error_code`."""
        # A value that JSON cannot hold is the caller's error, and would otherwise break the connection.
        arguments = to_jsonable_python(dict(kwargs or {}))
        hints: dict[str, bool] = {}

        async def call(connection: Connection, timeout: float) -> ToolResult:
            hints.update(await self._repeatable(connection))
            result = await connection.run(lambda client: client.call_tool(tool_name, arguments), timeout)
            return from_result(result.model_dump(mode="json", by_alias=True, exclude_unset=True))

        try:
            return await self._retrying(f"calling {tool_name}", call, repeatable=lambda: hints.get(tool_name, False))
        except MCPError as error:
            return from_error(error.code, error.message)

    async def list_resources(self) -> list[Resource]:
        return await self._retrying("resources/list", partial(_list, Client.list_resources, "resources"))

    async def list_resource_templates(self) -> list[ResourceTemplate]:
        pages = partial(_list, Client.list_resource_templates, "resource_templates")
        return await self._retrying("resources/templates/list", pages)

    async def read_resource(self, uri: str) -> ReadResourceResult:
        return await self._request(f"reading {uri}", lambda client: client.read_resource(uri))

    async def list_prompts(self) -> list[Prompt]:
        return await self._retrying("prompts/list", partial(_list, Client.list_prompts, "prompts"))

    async def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> GetPromptResult:
        return await self._request(f"getting {name}", lambda client: client.get_prompt(name, dict(arguments or {})))

    async def _request(self, doing: str, operation: Callable[[Client], Awaitable[T]]) -> T:
        return await self._retrying(doing, lambda connection, timeout: connection.run(operation, timeout))

    async def _repeatable(self, connection: Connection) -> dict[str, bool]:
        """Finds which tools are safe to repeat. It asks before the call, as a failed server may not answer."""
        if connection.repeatable is None and self.max_retries:
            try:
                await _list_tools(connection, self.timeout)
            except MCPError:
                connection.repeatable = {}
            except Failure as failure:
                if failure.passing or not connection.usable:
                    raise replace(failure, may_have_run=False) from None
                connection.repeatable = {}
        return connection.repeatable or {}

    async def _retrying(
        self,
        doing: str,
        action: Callable[[Connection, float], Awaitable[T]],
        *,
        repeatable: Callable[[], bool] = lambda: True,
        retries: int | None = None,
    ) -> T:
        allowed = self.max_retries if retries is None else retries
        made, closings = 0, self._closings
        may_have_run = reconnected = False
        while True:
            # A retry would reopen what the caller has closed.
            if self._closings != closings:
                raise MCPConnectionError(f"{doing}: the client was closed", may_have_run=may_have_run)
            try:
                return await action(await self._connection(), self.timeout)
            except Failure as raised:
                failure = raised
            may_have_run = may_have_run or failure.may_have_run
            unsafe = may_have_run and not repeatable()
            if failure.stale and not reconnected and not unsafe:
                reconnected = True
                continue
            if unsafe or not failure.passing or made >= allowed:
                break
            await sleep(min(2**made, LONGEST_BACKOFF) * random.uniform(1, 1 + JITTER))
            made += 1
        if unsafe:
            doing += " (not repeated: it may have run, and is not marked read-only or idempotent)"
        elif made:
            doing += f" ({made + 1} attempts)"
        kind = MCPTimeoutError if failure.timed_out else MCPConnectionError
        raise kind(printable(f"{self._endpoint.label}: {doing}: {failure.reason}"), may_have_run=may_have_run)

    async def _connection(self) -> Connection:
        if not self._connected():
            connector = await self._endpoint.connector()
            # Another task may have got there during the wait.
            if not self._connected():
                new = Connection(connector.address, connector.credentials())
                self._connections = [*(old for old in self._connections if not old.gone), new]
        return self._connections[-1]

    def _connected(self) -> bool:
        return bool(self._connections) and self._connections[-1].usable


async def _nothing(connection: Connection, timeout: float) -> None:
    await connection.run(lambda _: asyncio.sleep(0), timeout)


async def _probe(connection: Connection, timeout: float) -> None:
    # `ping` is gone from the stateless revision. Any answer will do, an error included.
    with suppress(MCPError):
        await connection.run(Client.list_tools, timeout)


async def _list_tools(connection: Connection, timeout: float) -> list[Tool]:
    tools: list[Tool] = await _list(Client.list_tools, "tools", connection, timeout)
    connection.repeatable = {
        tool.name: bool(tool.annotations.read_only_hint or tool.annotations.idempotent_hint)
        for tool in tools
        if tool.annotations
    }
    return tools


async def _list(fetch: Callable[..., Awaitable[Any]], key: str, connection: Connection, timeout: float) -> list[Any]:
    """Every page, within one time-out. A server that does not offer the list has none of them."""
    items: list[Any] = []
    pages: dict[str, list[Any]] = {}  # by the cursor that each gave
    cursor, deadline = None, monotonic() + timeout
    for _ in range(limits.PAGES):
        try:
            page = await connection.run(partial(fetch, cursor=cursor), timeout)
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and not items:
                return []
            raise
        cursor, found = page.next_cursor, getattr(page, key)
        items += found
        if cursor is None:
            return items
        # A cursor may name a position that the server moves, so only the same page again is a loop.
        if pages.get(cursor) == found or monotonic() > deadline:
            break
        pages[cursor] = found
    raise MCPError(INTERNAL_ERROR, f"the server's list of {key.replace('_', ' ')} never ends")
