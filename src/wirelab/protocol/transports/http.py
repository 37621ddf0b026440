"""The small HTTP interface that the transports stand on, and what both of its clients share."""

import ipaddress
import socket
from collections.abc import Mapping
from functools import lru_cache
from typing import Protocol
from urllib.parse import urljoin, urlsplit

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
    """Talks to one origin. It never sends a request again. Redirects, cookies and compression are Channel's."""

    def start(self, method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> HttpResponse:
        """Sends the request. Only the lean client is sure to return before the response's head has come."""

    def close(self) -> None: ...


@lru_cache(maxsize=256)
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


def same_origin(base: str, reference: str) -> str | None:
    """The URL that `reference` names, unless credentials meant for `base` must not go there."""
    try:
        url = urljoin(base, reference)
        return url if reference and origin(url) == origin(base) else None
    except ValueError:
        return None


def safe_elsewhere(base: str, reference: str) -> str | None:
    """The URL that a server names. Another origin will do, unless it drops TLS or lies deeper in our own network."""
    if not reference or same_origin(base, reference):
        return same_origin(base, reference)
    try:
        url = urljoin(base, reference)
        (old_scheme, old_host, _), (scheme, host, _) = origin(base), origin(url)
        is_safe = scheme in (old_scheme, "https") and (
            host == old_host or _networks(host) <= {*_networks(old_host), "public"}
        )
    except (ValueError, OSError):
        return None
    return url if is_safe else None


def _networks(host: str) -> set[str]:
    addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    return {
        "public" if each.is_global else "loopback" if each.is_loopback else "link" if each.is_link_local else "private"
        for each in addresses
    }


def add_header(headers: dict[str, str], name: str, value: str) -> None:
    """Joins a repeated header with commas; Set-Cookie, whose dates hold commas, with line breaks."""
    separator = "\n" if name == "set-cookie" else ", "
    headers[name] = f"{headers[name]}{separator}{value}" if name in headers else value


def bad_header() -> InputError:
    return InputError("an HTTP header cannot be sent: it holds a line break or another forbidden character")


def os_error_in(error: BaseException | None) -> OSError | None:
    """The error of a socket, however deeply a library has wrapped it."""
    if error is None or isinstance(error, OSError):
        return error
    return os_error_in(error.__cause__ or error.__context__)


def network_failure(url: str, error: BaseException) -> Disconnected:
    """Says in plain words what a socket error means."""
    import ssl

    from wirelab.protocol.transports import tls

    _, host, port = origin(url)
    cause = os_error_in(error)
    if isinstance(cause, ConnectionRefusedError):
        return Disconnected(f"the connection was refused: nothing listens on {host}:{port}", Cause.REFUSED)
    if isinstance(cause, socket.gaierror):
        return Disconnected(f"the host name '{host}' could not be resolved", Cause.UNRESOLVED)
    if isinstance(cause, ssl.SSLError):
        return Disconnected(
            f"TLS with {host}:{port} failed: {tls.explain(cause)}",
            Cause.DROPPED if isinstance(cause, ssl.SSLEOFError) else Cause.TLS,
        )
    if isinstance(cause, ConnectionError):
        return Disconnected("the server dropped the connection", Cause.DROPPED)
    return Disconnected(f"the connection to {host}:{port} failed: {error}")
