"""Tells whose request it is, from its API key."""

from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# These keys are public, and open nothing but the lab.
_TENANTS = {"Bearer lab-key-of-acme": "acme", "Bearer lab-key-of-globex": "globex"}


def tenant_of(headers: Mapping[str, str] | None) -> str:
    """stdio has no headers, and is a tenant of its own."""
    return _TENANTS[headers["authorization"]] if headers else "local"


def require_key(app: ASGIApp, _endpoint: str) -> ASGIApp:
    refusal = JSONResponse({"error": "An API key is needed."}, 401, {"WWW-Authenticate": "Bearer"})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["type"] != "http" or Headers(scope=scope).get("authorization") in _TENANTS
        await (app if allowed else refusal)(scope, receive, send)

    return guarded
