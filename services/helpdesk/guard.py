"""The OAuth resource server, as an ASGI layer: once a request is inside MCP, a refusal can only be HTTP 200."""

import json
from collections.abc import Mapping
from typing import Any

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.transport_security import DEFAULT_MAX_REQUEST_BODY_SIZE, RequestBodyLimitMiddleware
from mcp.types import PARSE_ERROR
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from services.helpdesk.verifier import InvalidToken, IssuerKeys, IssuerUnreachable, verify
from services.serve import LOOPBACK

METADATA_PATH = "/.well-known/oauth-protected-resource"


class Guard:
    """`public_urls` are the origins at which clients reach this server; by default, loopback on its own port."""

    def __init__(
        self,
        app: ASGIApp,
        endpoint: str,
        *,
        issuer: str,
        keys: IssuerKeys,
        tool_scopes: Mapping[str, str],
        public_urls: list[str],
    ) -> None:
        self._app = app
        self._endpoint = endpoint
        self._issuer = issuer
        self._keys = keys
        self._tool_scopes = tool_scopes
        self._public_urls = public_urls
        self._check_body = RequestBodyLimitMiddleware(self._check_scopes, DEFAULT_MAX_REQUEST_BODY_SIZE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp
        if scope["type"] != "http":
            app = self._app
        elif scope["path"].startswith("/.well-known/"):
            app = self._metadata(Request(scope))
        elif refusal := await self._authenticate(Request(scope)):
            app = refusal
        else:
            app = self._check_body if scope["method"] == "POST" else self._app
        await app(scope, receive, send)

    def _origins(self, request: Request) -> list[str]:
        """The one that the caller used comes first. Host only picks from the list, so it cannot choose an audience."""
        origins = self._public_urls or [f"http://{host}:{request.scope['server'][1]}" for host in LOOPBACK]
        return sorted(origins, key=lambda origin: origin.partition("://")[2] != request.headers.get("host"))

    def _metadata(self, request: Request) -> Response:
        if request.scope["path"].removesuffix("/") not in (METADATA_PATH, METADATA_PATH + self._endpoint):
            return Response(status_code=404)
        return JSONResponse(
            {
                "resource": self._origins(request)[0] + self._endpoint,
                "resource_name": "Helpdesk",
                "authorization_servers": [self._issuer],
                "scopes_supported": sorted(set(self._tool_scopes.values())),
                "bearer_methods_supported": ["header"],
            }
        )

    async def _authenticate(self, request: Request) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return self._challenge(request, 401)
        audiences = [origin + self._endpoint + slash for origin in self._origins(request) for slash in ("", "/")]
        try:
            access = await verify(token.strip(), self._keys, self._issuer, audiences)
        except InvalidToken as reason:
            return self._challenge(request, 401, error="invalid_token", error_description=str(reason))
        except IssuerUnreachable:
            body = {"error": "temporarily_unavailable", "error_description": "Cannot fetch the issuer's keys"}
            return JSONResponse(body, 503, {"Retry-After": "1"})
        # Both of the SDK's HTTP transports tie a session to this user, and answer anyone else with 404.
        request.scope["user"] = AuthenticatedUser(access)
        return None

    async def _check_scopes(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await request.body()
        except ClientDisconnect:
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await (self._refusal(request, body) or self._app)(scope, replay, send)

    def _refusal(self, request: Request, body: bytes) -> Response | None:
        try:
            tools = _called_tools(json.loads(body))
        except (ValueError, RecursionError):
            # What this layer cannot read goes no further, in case the SDK's parser can.
            error = {"code": PARSE_ERROR, "message": "Parse error"}
            return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        for tool in tools:
            # An unknown tool passes, and MCP says that it is unknown: a misspelling must not look like a denial.
            needed = self._tool_scopes.get(tool)
            if needed and needed not in request.user.scopes:
                description = f"{tool} needs the scope {needed}"
                return self._challenge(
                    request, 403, error="insufficient_scope", error_description=description, scope=needed
                )
        return None

    def _challenge(self, request: Request, status: int, **details: str) -> Response:
        metadata_url = self._origins(request)[0] + METADATA_PATH + self._endpoint
        parameters = ", ".join(
            f'{name}="{value}"' for name, value in {**details, "resource_metadata": metadata_url}.items()
        )
        body = details or {"error_description": "A bearer token is required"}
        return JSONResponse(body, status, {"WWW-Authenticate": f"Bearer {parameters}"})


def _called_tools(body: Any) -> list[str]:
    tools = []
    for message in body if isinstance(body, list) else [body]:
        match message:
            case {"method": "tools/call", "params": {"name": str(name)}}:
                tools.append(name)
    return tools
