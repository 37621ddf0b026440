"""What became of one request. The SDK drops HTTP statuses, and does not say whether a request was ever sent."""

import asyncio
import ssl
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact
from wirelab.client.host import add_headers
from wirelab.protocol.session import Credentials
from wirelab.protocol.transports import tls
from wirelab.protocol.transports.http import os_error_in

SHOWN_LOG_CHARACTERS = 2000
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.LocalProtocolError)
HINTS = {
    401: "it needs credentials, or does not accept these; `wirelab login` stores a login that MCPClient uses",
    403: "these credentials are not allowed to do that",
    404: "check the URL's path, usually /mcp or /sse",
    405: "check the URL's path and the transport",
}


@dataclass(eq=False)
class Failure(Exception):
    reason: str
    may_have_run: bool = False
    passing: bool = True
    """Whether trying again could help."""
    timed_out: bool = False
    stale: bool = False
    """The server has forgotten this connection, so a new one can be tried at once."""


class Attempt:
    """The HTTP exchanges of one request, which on the stateless revision can be several."""

    def __init__(self, hopeless: asyncio.Event) -> None:
        self.accepted = False
        self.refusal: Failure | None = None
        """The last exchange's HTTP failure."""
        self.hopeless = hopeless
        """Set when the SDK would go on waiting for a reply that cannot come."""


# The SDK sends each message in the context of the task that asked for it.
current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def last_lines(log: str) -> str:
    return redact(log).strip()[-SHOWN_LOG_CHARACTERS:]


def status_failure(status: int, *, accepted: bool = False) -> Failure:
    hint = f": {HINTS[status]}" if status in HINTS else ""
    # A 5xx may come from a proxy that had already passed the request on.
    return Failure(f"HTTP {status}{hint}", accepted or status >= 500, passing=status in (408, 429) or status >= 500)


def network_failure(error: httpx2.RequestError, *, accepted: bool = False) -> Failure:
    if isinstance(error, httpx2.LocalProtocolError):  # Its text quotes the header.
        return Failure("a header holds a character that HTTP does not allow", passing=False)
    if isinstance(cause := os_error_in(error), ssl.SSLError):
        return Failure(f"TLS failed: {tls.explain(cause)}", accepted, passing=False)
    reason = str(error) or type(error).__name__
    if isinstance(error, httpx2.ConnectError):
        reason = f"cannot connect ({reason})"
    return Failure(reason, accepted or not isinstance(error, NEVER_SENT))


class WatchedHttp(httpx2.AsyncClient):
    """Notes the outcome of each POST on the attempt that caused it."""

    legacy_sse = False
    credentials: Credentials | None = None

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        attempt = current.get()
        if attempt is None or request.method != "POST":
            return await self._send_as_identity(request, options)
        try:
            response = await self._send_as_identity(request, options)
        except httpx2.RequestError as error:
            self._note(attempt, network_failure(error, accepted=attempt.accepted))
            raise
        status = response.status_code
        if status == 404 and (self.legacy_sse or "mcp-session-id" in request.headers):
            self._note(attempt, Failure("the server has ended the session", attempt.accepted, stale=True))
        elif response.is_error and not await self._holds_rpc_error(response):
            self._note(attempt, status_failure(status, accepted=attempt.accepted))
        else:
            attempt.accepted = attempt.accepted or response.is_success
            attempt.refusal = None
        return response

    async def _send_as_identity(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        try:
            await add_headers(request, self.credentials)
        except WirelabError as error:
            raise httpx2.ConnectError(str(error)) from None
        return await super().send(request, **options)

    def _note(self, attempt: Attempt, failure: Failure) -> None:
        attempt.refusal = failure
        # After a failed POST the SDK's SSE transport sends nothing more, and tells nobody.
        if self.legacy_sse:
            attempt.hopeless.set()

    async def _holds_rpc_error(self, response: httpx2.Response) -> bool:
        """The stateless revision sends ordinary JSON-RPC errors under 400 and 404."""
        if self.legacy_sse or response.status_code not in (400, 404):
            return False
        return b'"jsonrpc"' in await response.aread()
