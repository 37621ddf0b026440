"""Runs an MCP server on the transport that its command line names."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

import anyio
import uvicorn
from mcp.server import MCPServer, Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventStore
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol

ENDPOINTS = {"sse": "/sse", "streamable-http": "/mcp"}
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
SHUTDOWN_GRACE_SECONDS = 1
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # at Python's 700, the calls in flight alone set off the collector
_MOST_HELD_BYTES = 65536  # past this, the transport must see the data, to slow a writer down

# FrontDoor makes these checks for every route, and ahead of any wrapper.
_CHECKED_AT_THE_DOOR = TransportSecuritySettings(enable_dns_rebinding_protection=False)

logger = logging.getLogger("services")


def serve(
    server: MCPServer[Any] | Server[Any],
    *,
    json_response: bool = False,
    event_store: EventStore | None = None,
    retry_interval: int | None = None,
    wrap: Callable[[ASGIApp, str], ASGIApp] | None = None,
) -> None:
    """Read --transport, --host and --port, and serve until stdin closes or a signal arrives.

    `json_response`, `event_store` and `retry_interval` (milliseconds) are the SDK's Streamable HTTP options.
    With `json_response`, a call is not cancelled when its client hangs up, so it suits tools that end at once.
    `wrap(app, endpoint)` puts an ASGI layer around either HTTP transport; `endpoint` is "/sse" or "/mcp".
    """
    parser = argument_parser(server.name)
    parser.add_argument("--transport", choices=["stdio", *ENDPOINTS], default="stdio", help="default: stdio")
    options = parser.parse_args()
    if options.transport == "stdio":
        _prepare_process()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # KeyboardInterrupt would wait for the thread that reads stdin.
        anyio.run(_run_stdio, server)
        return

    app: ASGIApp
    if options.transport == "sse":
        app = _sse_app(server)
    else:
        app = server.streamable_http_app(
            json_response=json_response,
            event_store=event_store,
            retry_interval=retry_interval,
            transport_security=_CHECKED_AT_THE_DOOR,
        )
    endpoint = ENDPOINTS[options.transport]
    run_http(wrap(app, endpoint) if wrap else app, options.host, options.port, endpoint, one_write=json_response)


def argument_parser(name: str) -> argparse.ArgumentParser:
    def port(text: str) -> int:
        if not 0 < int(text) < 65536:
            raise ValueError(text)
        return int(text)

    parser = argparse.ArgumentParser(prog=name)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=port, default=8000, help="default: 8000")
    return parser


def run_http(app: ASGIApp, host: str, port: int, endpoint: str = "", one_write: bool = False) -> None:
    """Serve `app` behind a FrontDoor. Uvicorn picks uvloop and httptools where they are installed.

    `one_write` suits an app whose replies are JSON, and not streams.
    """
    _prepare_process()
    config = uvicorn.Config(
        FrontDoor(app, endpoint),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=OneWritePerReply if one_write else "auto",
        ws="none",
        # Longer than clients keep an idle connection, so that none sends a request into a closing one.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=SHUTDOWN_GRACE_SECONDS + 1,
    )
    # Uvicorn raises the signal again once it has shut down. Being asked to stop is no failure.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    _HttpServer(config, endpoint).run()


class FrontDoor:
    """Refuses a foreign Host or Origin, answers /health, and serves the endpoint without a redirect.

    Loopback is always allowed. ALLOWED_HOSTS adds names, separated by commas, on any port.
    """

    def __init__(self, app: ASGIApp, endpoint: str) -> None:
        names = [*LOOPBACK, *os.environ.get("ALLOWED_HOSTS", "").replace(",", " ").split()]
        hosts = [name + port for name in names for port in ("", ":*")]
        origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        )
        self._app = app
        self._endpoint = endpoint
        self._last_admitted: list[tuple[bytes, bytes]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            if refusal := await self._refusal(scope):
                app = refusal
            elif scope["path"] == "/health":
                app = JSONResponse({"status": "ok"})
            elif scope["path"] == self._endpoint + "/" and self._endpoint:
                scope["path"] = self._endpoint
            if scope["path"] == ENDPOINTS["sse"]:
                send = _first_response_only(send)
        await app(scope, receive, send)

    async def _refusal(self, scope: Scope) -> Response | None:
        """The SDK's verdict. It rests on Host and Origin alone, and those are mostly the last request's."""
        named = [header for header in scope["headers"] if header[0] in (b"host", b"origin")]
        if named == self._last_admitted:
            return None
        if not (refusal := await self._security.validate_request(Request(scope))):
            self._last_admitted = named
        return refusal


class OneWritePerReply(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
    """Sends a response's head with its body. Uvicorn writes each by itself, and so wakes the client twice."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(_GatheringTransport(transport))


class _GatheringTransport:
    """Holds small writes back until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, bytearray()
        self._call_soon = asyncio.get_running_loop().call_soon

    def write(self, data: bytes) -> None:
        if not self._held:
            self._call_soon(self._flush)
        self._held += data
        if len(self._held) > _MOST_HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        held, self._held = self._held, bytearray()
        if held and not self._transport.is_closing():
            self._transport.write(held)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, endpoint: str) -> None:
        super().__init__(config)
        self._endpoint = endpoint

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        logger.info("Listening on http://%s:%d%s", self.config.host, self.config.port, self._endpoint)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A stream never ends by itself. Hanging up lets its handler finish as it does when a client leaves.
        asyncio.get_running_loop().call_later(SHUTDOWN_GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _prepare_process() -> None:
    # The SDK logs every request at INFO, which costs as much as a cheap tool does.
    level = os.environ.get("LOG_LEVEL", "").upper()
    logging.basicConfig(level=level or "WARNING", format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True)
    logger.setLevel(level or "INFO")
    # What has been imported lives for ever: spare the collector from walking it again and again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


async def _run_stdio(server: MCPServer[Any] | Server[Any]) -> None:
    if isinstance(server, MCPServer):
        await server.run_stdio_async()
    else:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())


def _sse_app(server: MCPServer[Any] | Server[Any]) -> Starlette:
    if isinstance(server, MCPServer):
        return server.sse_app(transport_security=_CHECKED_AT_THE_DOOR)
    transport = SseServerTransport("/messages/", _CHECKED_AT_THE_DOOR)

    async def stream(request: Request) -> Response:
        async with transport.connect_sse(request.scope, request.receive, request._send) as (read, write):
            await server.run(read, write, server.create_initialization_options())
        return Response()

    return Starlette(routes=[Route(ENDPOINTS["sse"], stream), Mount("/messages/", transport.handle_post_message)])


def _first_response_only(send: Send) -> Send:
    """The SDK's SSE route sends a second, empty response after its stream, which uvicorn logs as a crash."""
    responses = 0

    async def send_first(message: Message) -> None:
        nonlocal responses
        responses += message["type"] == "http.response.start"
        if responses == 1:
            await send(message)

    return send_first
