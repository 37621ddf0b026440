"""The small HTTP interface that the transports stand on, and what both of its clients share."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from typing import Protocol
from urllib.parse import urlsplit

from wirelab._util.errors import InputError
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected

# Below the usual keep-alive of 5 s, or a request could race the server's close and fail for no fault of its own.
IDLE_SECONDS = 2.0


class HttpResponse(Protocol):
    """Raises TimedOut or Disconnected; after either, the response is closed."""

    def head(self, deadline: float) -> tuple[int, dict[str, str]]:
        """The status, and the headers with lower-case names."""

    def read(self, deadline: float | None) -> bytes:
        """The next piece of the body; empty at its end."""

    def close(self) -> None:
        """Drops the connection unless the body was read to its end. Safe from any thread."""


class HttpClient(Protocol):
    """Talks to one origin. It follows no redirect, keeps no cookie and never sends a request again."""

    def start(self, method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> HttpResponse:
        """Sends the request. Only the lean client is sure to return before the response's head has come."""

    def close(self) -> None: ...


def http_client(url: str, lean: bool = False) -> HttpClient:
    if lean:
        from wirelab.protocol.transports.lean_client import LeanClient

        return LeanClient(url)
    from wirelab.protocol.transports.httpx_client import HttpxClient

    return HttpxClient(url)


def origin(url: str) -> tuple[str, str, int]:
    """Raises ValueError for a malformed URL."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def is_loopback(url: str) -> bool:
    host = origin(url)[1]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def lean_will_do(url: str) -> bool:
    """Whether the URL needs nothing of httpx2, which takes longer to import than a call takes."""
    has_proxy = any(name.lower() in ("http_proxy", "all_proxy") and value for name, value in os.environ.items())
    return url.startswith("http://") and "@" not in urlsplit(url).netloc and (is_loopback(url) or not has_proxy)


def bad_header() -> InputError:
    return InputError("an HTTP header cannot be sent: it holds a line break or another forbidden character")


def network_failure(url: str, error: BaseException) -> Disconnected:
    """Says in plain words what a socket error means, however deeply a library has wrapped it."""
    _, host, port = origin(url)
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ConnectionRefusedError):
        return Disconnected(f"the connection was refused: nothing listens on {host}:{port}", Cause.REFUSED)
    if isinstance(cause, socket.gaierror):
        return Disconnected(f"the host name '{host}' could not be resolved", Cause.UNRESOLVED)
    if isinstance(cause, ssl.SSLError):
        return Disconnected(
            f"TLS with {host}:{port} failed: {getattr(cause, 'verify_message', None) or cause.reason}", Cause.TLS
        )
    if isinstance(cause, ConnectionError):
        return Disconnected("the server dropped the connection", Cause.DROPPED)
    return Disconnected(f"the connection to {host}:{port} failed: {error}")
