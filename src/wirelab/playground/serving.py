"""Serves the pages, to this machine's browser and to no other site."""

import contextlib
import ipaddress
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlsplit

import streamlit as st
import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.web.bootstrap import load_config_options

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.playground.clicks import keep_clicks
from wirelab.playground.views import app, state
from wirelab.playground.workspace import Workspace

# These win over the user's own Streamlit configuration.
_SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "type",  # a message may hold a secret
    "client.showErrorLinks": "false",
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,
    "logger.level": "error",
    # With it, a run that is replaced is dropped together with the click that began it, or resets the next one's.
    "runner.fastReruns": False,
    # A full collection after each look at a running call leaves a slow machine no time for the call, or a login.
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": limits.PLAYGROUND_REPORT_BYTES // limits.MIB,
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#1459b8",
    "theme.dark.primaryColor": "#3d82e0",
}
# Whatever gets into the page, it can reach no other site. Streamlit needs inline styles, and its charts `eval`.
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'; form-action 'none'"


def serve(workspace: Workspace, host: str, port: int, on_ready: Callable[[str, bool], None]) -> None:
    """Until Ctrl-C. `on_ready` gets the URL, and whether only this machine can reach it."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is not known"
        raise InputError(f"cannot listen on {host} port {port}: {cause}; --host and --port choose others") from None
    bound, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(bound)
    shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host

    @contextlib.asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        on_ready(f"http://{shown}:{port}", address.is_loopback)
        yield

    tabs = state.BrowserTabs()

    def pages() -> None:
        app.show(workspace, tabs)

    load_config_options({**_SETTINGS, "server.port": port})
    keep_clicks()
    guarded = SameSiteGuard(st.App(pages, lifespan=lifespan), host)
    server = uvicorn.Server(uvicorn.Config(guarded, loop="asyncio", log_level="warning", timeout_graceful_shutdown=3))
    with listener, contextlib.closing(tabs), contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


class SameSiteGuard:
    """Refuses another site's page, whether it calls by our address or has pointed its own name at us."""

    def __init__(self, inner: ASGIApp, host: str) -> None:
        self._inner = inner
        self._names = ("localhost", host.lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("Content-Security-Policy", _POLICY)
                if state.COOKIE not in HTTPConnection(scope).cookies:
                    headers.append(
                        "Set-Cookie", f"{state.COOKIE}={secrets.token_hex()}; Path=/; HttpOnly; SameSite=Lax"
                    )
            await send(message)

        if scope["type"] == "lifespan" or self._is_ours(Headers(scope=scope)):
            await self._inner(scope, receive, with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            refusal = PlainTextResponse("Open the playground at localhost, at an IP address, or at its --host.", 403)
            await refusal(scope, receive, send)

    def _is_ours(self, headers: Headers) -> bool:
        host = headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._names:
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return headers.get("origin") in (None, f"http://{host}", f"https://{host}")
