"""Opens the SDK's transport for an address."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TextIO

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from wirelab._util import limits
from wirelab.protocol.revisions import SSE
from wirelab.protocol.transports.base import CONTAINER_NAME, Address
from wirelab.protocol.transports.http_policy import httpx_settings
from wirelab.protocol.transports.processes import remove_container

Streams = tuple[Any, Any]  # incoming and outgoing

# The SDK logs a traceback for each failure that we report in plain words. Logging that is set up still gets it.
for name in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(name).addHandler(logging.NullHandler())


@asynccontextmanager
async def stdio_streams(address: Address, stderr: TextIO) -> AsyncIterator[Streams]:
    container = f"wirelab-stdio-{os.urandom(6).hex()}"
    program, *arguments = (container if word == CONTAINER_NAME else word for word in address.command)
    server = StdioServerParameters(command=program, args=arguments, env={**os.environ, **address.env}, cwd=address.cwd)
    async with AsyncExitStack() as stack:
        if CONTAINER_NAME in address.command:  # Ending `docker run` does not end its container.
            stack.push_async_callback(asyncio.to_thread, remove_container, container)
        yield await stack.enter_async_context(stdio_client(server, errlog=stderr))


@asynccontextmanager
async def http_streams(address: Address, make_client: Callable[..., httpx2.AsyncClient]) -> AsyncIterator[Streams]:
    # Every wait has the caller's own deadline, and a quiet stream is not a broken one.
    http = make_client(headers=address.headers, timeout=None, **httpx_settings(address.url, address.tls))
    if address.transport == SSE:
        async with sse_client(
            address.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=limits.FRAME_BYTES
        ) as streams:
            yield streams
    else:
        opening = streamable_http_client(
            address.url, http_client=http, max_sse_event_size=limits.FRAME_BYTES, keep_open_on_network_error=True
        )
        async with http, opening as streams:
            yield streams


def end_of(stderr: TextIO) -> str:
    with open(stderr.fileno(), "rb", closefd=False) as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - limits.KEPT_LOG_BYTES))
        return log.read().decode(errors="replace")


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
