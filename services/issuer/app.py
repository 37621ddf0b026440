"""The issuer's routes: OAuth's own, and those under /lab that make tokens to order."""

from typing import Any

from mcp.server.auth.errors import stringify_pydantic_error
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from services.issuer.provider import DEFAULT_SCOPES, Provider
from services.issuer.token_endpoint import NO_STORE, TokenEndpoint, oauth_error
from services.issuer.tokens import Signature, Signer

MAX_BODY_BYTES = 64 * 1024


class TokenOrder(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    claims: dict[str, Any] = {}
    resource: str | None = None
    expires_in: int | None = None
    not_before: int = 0
    sign: Signature = "current"


def create_app(url: str, token_lifetime: int) -> ASGIApp:
    """`url` is the issuer as clients reach it, which inside a container is not where it listens."""
    signer = Signer(url)
    provider = Provider(signer, token_lifetime)

    async def metadata(request: Request) -> Response:
        return JSONResponse(
            {
                "issuer": url,
                "authorization_endpoint": f"{url}/authorize",
                "token_endpoint": f"{url}/token",
                "registration_endpoint": f"{url}/register",
                "jwks_uri": f"{url}/jwks.json",
                "scopes_supported": DEFAULT_SCOPES,
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
                "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post", "none"],
                "code_challenge_methods_supported": ["S256"],
            }
        )

    async def jwks(request: Request) -> Response:
        return JSONResponse(signer.jwks(), headers=NO_STORE)

    async def lab_token(request: Request) -> Response:
        try:
            order = TokenOrder.model_validate_json(await request.body())
        except ValidationError as error:
            return oauth_error("invalid_request", stringify_pydantic_error(error))
        if not order.resource and "aud" not in order.claims:
            return oauth_error("invalid_target", "give resource, or an aud among the claims")
        expires_in = token_lifetime if order.expires_in is None else order.expires_in
        token = signer.sign({"aud": order.resource, **order.claims}, expires_in, order.not_before, order.sign)
        return JSONResponse({"access_token": token, "token_type": "Bearer", "expires_in": expires_in}, headers=NO_STORE)

    async def lab_rotate(request: Request) -> Response:
        return JSONResponse({"kid": signer.rotate()})

    registration = RegistrationHandler(provider, ClientRegistrationOptions(enabled=True))
    app = Starlette(
        routes=[
            Route("/.well-known/oauth-authorization-server", metadata),
            Route("/jwks.json", jwks),
            Route("/authorize", AuthorizationHandler(provider).handle, methods=["GET", "POST"]),
            Route("/token", TokenEndpoint(provider).handle, methods=["POST"]),
            Route("/register", registration.handle, methods=["POST"]),
            Route("/lab/token", lab_token, methods=["POST"]),
            Route("/lab/rotate", lab_rotate, methods=["POST"]),
        ]
    )
    # For clients that run in a browser. The front door has already refused every origin but loopback.
    limited = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)
    return CORSMiddleware(limited, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
