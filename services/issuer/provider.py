"""Clients, codes and refresh tokens, for the SDK's authorization server. All of it is forgotten on a restart."""

import secrets
import time
from typing import TypeVar

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    construct_redirect_uri,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, ValidationError

from services.issuer.tokens import DEFAULT_SUBJECT, Signer
from services.serve import LOOPBACK

DEFAULT_SCOPES = ["weather:read", "tickets:read", "tickets:write"]
RESOURCE_RULE = "resource must be the MCP endpoint's absolute URL, with no fragment"
CODE_LIFETIME_SECONDS = 60
MAX_RECORDS = 10_000

Record = TypeVar("Record")


def is_resource(text: str | None) -> bool:
    """Whether this is a resource indicator (RFC 8707). Every token needs one, as it becomes the audience."""
    try:
        return AnyUrl(text or "").fragment is None
    except ValidationError:
        return False


class _AnyScopeClient(OAuthClientInformationFull):
    """The issuer cannot know the scopes of a user's own server, so a client may ask for any."""

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        return (requested_scope or self.scope or "").split() or None


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, signer: Signer, token_lifetime: int) -> None:
        self._signer = signer
        self._token_lifetime = token_lifetime
        self._clients: dict[str, OAuthClientInformationFull] = {}
        self._codes: dict[str, AuthorizationCode] = {}
        # A refresh token reads LOGIN.SECRET. Only the newest of each login is kept.
        self._logins: dict[str, RefreshToken] = {}

    def issue(self, client_id: str, subject: str | None, scopes: list[str], resource: str | None) -> OAuthToken:
        scope = " ".join(scopes)
        claims = {"sub": subject, "client_id": client_id, "scope": scope, "aud": resource}
        token = self._signer.sign(claims, self._token_lifetime)
        return OAuthToken(access_token=token, expires_in=self._token_lifetime, scope=scope)

    def resource_of(self, code_or_refresh_token: str) -> str | None:
        grant = self._codes.get(code_or_refresh_token) or self._logins.get(_login(code_or_refresh_token))
        return grant.resource if grant else None

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self._clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        for uri in client_info.redirect_uris or []:
            if uri.fragment is not None or (uri.scheme == "http" and uri.host not in LOOPBACK):
                raise RegistrationError("invalid_redirect_uri", "http is for loopback only, and no fragment is allowed")
        _remember(self._clients, client_info.client_id, _AnyScopeClient(**client_info.model_dump()))

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        """Approves at once, with no login page, so that a test needs no browser."""
        if not is_resource(params.resource):
            raise AuthorizeError("invalid_target", RESOURCE_RULE)
        code = AuthorizationCode(
            code=secrets.token_urlsafe(),
            scopes=params.scopes or DEFAULT_SCOPES,
            expires_at=time.time() + CODE_LIFETIME_SECONDS,
            client_id=client.client_id,
            subject=DEFAULT_SUBJECT,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        _remember(self._codes, code.code, code)
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        granted = authorization_code.model_dump(include={"client_id", "scopes", "resource", "subject"})
        login = RefreshToken(token=secrets.token_hex(8), **granted)
        return await self.exchange_refresh_token(client, login, login.scopes)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        newest = self._logins.get(_login(refresh_token))
        if newest and not secrets.compare_digest(newest.token.encode(), refresh_token.encode()):
            # A used token has come back, so two parties hold this login. OAuth 2.1 ends it for both.
            await self.revoke_token(newest)
            return None
        return newest

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        tokens = self.issue(client.client_id, refresh_token.subject, scopes, refresh_token.resource)
        if "refresh_token" in client.grant_types:
            login = _login(refresh_token.token)
            tokens.refresh_token = f"{login}.{secrets.token_urlsafe()}"
            _remember(self._logins, login, refresh_token.model_copy(update={"token": tokens.refresh_token}))
        return tokens

    async def load_access_token(self, token: str) -> None:
        """Access tokens are not stored: a server verifies them by their signature."""

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self._logins.pop(_login(token.token), None)


def _login(refresh_token: str) -> str:
    return refresh_token.partition(".")[0]


def _remember(records: dict[str, Record], key: str, record: Record) -> None:
    records[key] = record
    if len(records) > MAX_RECORDS:
        del records[next(iter(records))]
