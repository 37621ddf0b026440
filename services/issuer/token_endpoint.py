"""The token endpoint: the SDK's, plus the client credentials grant and a check of `resource`, which it lacks."""

import base64
import secrets
from urllib.parse import unquote_plus

from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from services.issuer.provider import DEFAULT_SCOPES, RESOURCE_RULE, Provider, is_resource

ROBOT_ID = "lab-robot"
ROBOT_SECRET = "lab-only-not-a-secret"
NO_STORE = {"Cache-Control": "no-store"}


def oauth_error(error: str, description: str) -> Response:
    body = {"error": error, "error_description": description}
    if error == "invalid_client":
        return JSONResponse(body, 401, {**NO_STORE, "WWW-Authenticate": 'Basic realm="issuer"'})
    return JSONResponse(body, 400, NO_STORE)


class TokenEndpoint:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._sdk = TokenHandler(provider, ClientAuthenticator(provider))

    async def handle(self, request: Request) -> Response:
        form = await request.form()
        if len(form.getlist("resource")) > 1:
            return oauth_error("invalid_target", "a token is for one resource")
        if form.get("grant_type") == "client_credentials":
            return self._client_credentials(request, form)
        grant = form.get("refresh_token" if form.get("grant_type") == "refresh_token" else "code")
        granted = self._provider.resource_of(str(grant))
        if granted and form.get("resource", granted) != granted:
            return oauth_error("invalid_target", "resource is not the one that was authorized")
        response: Response = await self._sdk.handle(request)
        return response

    def _client_credentials(self, request: Request, form: FormData) -> Response:
        client_id, secret = _credentials(request, form)
        if client_id != ROBOT_ID or not secrets.compare_digest(secret.encode(), ROBOT_SECRET.encode()):
            return oauth_error("invalid_client", "unknown client, or the wrong secret")
        resource = str(form.get("resource", ""))
        if not is_resource(resource):
            return oauth_error("invalid_target", RESOURCE_RULE)
        scopes = str(form.get("scope", "")).split() or DEFAULT_SCOPES
        token = self._provider.issue(client_id, client_id, scopes, resource)
        return JSONResponse(token.model_dump(exclude_none=True), headers=NO_STORE)


def _credentials(request: Request, form: FormData) -> tuple[str, str]:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return str(form.get("client_id", "")), str(form.get("client_secret", ""))
    try:
        client_id, _, secret = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return "", ""
    return unquote_plus(client_id), unquote_plus(secret)
