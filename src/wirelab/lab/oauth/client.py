"""Runs the steps of the SDK's OAuth client for one server, from blocking code and by Wirelab's HTTP policy."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from wirelab._util import secrets
from wirelab._util.errors import Unreachable
from wirelab._util.text import one_line
from wirelab.lab.targets import check_url
from wirelab.protocol.transports.base import Address, Disconnected, TimedOut, Tls
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange

Result = TypeVar("Result")
Trace = Callable[[str], None]

STEPS = oauth.OAuthSteps()
_ONE_LOOP = threading.Lock()  # under Locust, threads are greenlets, and those share one running event loop
_UNSENT_HEADERS = ("host", "content-length", "connection", "accept-encoding")
# By the SDK's reason, where its own message would send the reader to one of its settings.
_EXPLANATIONS = {
    "resource_mismatch": (
        "the server's metadata is for another resource, {resource}, where the specification asks for its own URL. "
        "A token would open that resource; if it is yours, give it to `wirelab login` as --resource, or as the "
        "`resource` of an identity with client credentials"
    ),
    "issuer_not_listed": "the server now names another authorization server, {issuer}",
    "pkce_not_advertised": (
        "the authorization server does not list S256 in code_challenge_methods_supported, so the specification has "
        "clients stop here. Entra ID and Cognito list no method, yet take S256; for such an issuer, add --assume-pkce"
    ),
}


class OAuthFailed(Unreachable):
    """A step of the flow failed. `refused` says that trying the same again is of no use."""

    def __init__(self, step: str, cause: str, refused: bool = True) -> None:
        super().__init__(f"{step} failed: {cause}")
        self.refused = refused


class OAuthClient(httpx2.AsyncBaseTransport):
    """None of its traffic is recorded, as much of it is secret. `trace` is told of each step and request."""

    def __init__(self, address: Address, timeout: float, trace: Trace | None = None) -> None:
        self.url = address.url.partition("#")[0]
        self.trace = trace or (lambda _: None)
        self.challenge: oauth.Challenge | None = None
        self._address, self._timeout = address, timeout
        self._resource_metadata: Any = None

    def context(self, **settings: Any) -> oauth.StepContext:
        """The SDK's first argument to each step. `settings` are its ServerSettings."""
        try:
            # The user chose this server's URL. What the server names in turn is still held to https.
            chosen = oauth.ServerSettings(allow_insecure_http=True, token_timeout=self._timeout, **settings)
        except ValueError as error:
            raise OAuthFailed("reading the settings", str(error)) from None
        return oauth.StepContext(
            server_url=self.url,
            settings=chosen,
            client_name="Wirelab",
            challenge=self.challenge,
            http_client_factory=lambda: httpx2.AsyncClient(transport=self, trust_env=False),
        )

    def run(self, step: str, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """Runs one step to its end. Raises OAuthFailed."""
        self.trace(f"{step}:")
        try:
            # On a thread of its own, as the caller's may be running an event loop.
            with _ONE_LOOP, ThreadPoolExecutor(1) as thread:
                result = thread.submit(asyncio.run, coroutine).result()
        except oauth.OAuthError as error:
            raise OAuthFailed(step, self._explain(error), not isinstance(error, oauth.OAuthUnavailableError)) from None
        if isinstance(result, oauth.Tokens):
            for secret in (result.access_token, result.refresh_token):
                secrets.remember(secret or "")
        return result

    def discover(self, **settings: Any) -> oauth.Discovery:
        """Follows the server's challenge and metadata to its authorization server."""
        found = self.run("finding the authorization server", self._discover(settings))
        self.trace(f"  issuer {one_line(found.authorization_server.issuer)}, resource {one_line(found.resource)}")
        return found

    async def _discover(self, settings: dict[str, Any]) -> oauth.Discovery:
        # The SDK asks for the challenge by POST, which an SSE endpoint does not take.
        await self.handle_async_request(httpx2.Request("GET", self.url, headers={"accept": "text/event-stream"}))
        try:
            return await STEPS.discover(self.context(**settings))
        except oauth.OAuthError as error:
            # Plain http on another port of the server's own host is no more exposed than the server itself.
            issuer = self._listed_issuer()
            if error.reason != "unsafe_url" or not issuer or _host(issuer) != _host(self.url):
                raise
            return await STEPS.discover(self.context(**settings | {"issuer": issuer}))

    def client_credentials(self, identity: Mapping[str, Any]) -> oauth.Tokens:
        """Gets a token for an identity of lab.yaml."""
        resource = identity.get("resource")
        if url := identity.get("token_url"):
            check_url(url)
            server = oauth.AuthorizationServerMetadata(issuer=identity.get("issuer") or url, token_endpoint=url)
            found = oauth.Discovery(authorization_server=server, resource=self.url)
        else:
            found = self.discover(issuer=identity.get("issuer"), resource=None if resource is None else self.url)
        client = oauth.RegisteredClient(
            issuer=found.authorization_server.issuer,
            client_id=identity["client_id"],
            client_secret=identity.get("client_secret"),
            token_endpoint_auth_method=identity.get("token_endpoint_auth_method"),
            assertion_provider=_signer(identity),
        )
        scopes = identity.get("scopes", self.challenge.scopes if self.challenge else ())
        params = {"grant_type": "client_credentials", "audience": identity.get("audience")}
        params |= {} if resource is None else {"resource": resource or None}
        return self.run("asking for a token", STEPS.request_tokens(self.context(), found, client, scopes, **params))

    def refresh(self, tokens: Mapping[str, Any]) -> oauth.Tokens:
        return self.run("refreshing the login", STEPS.refresh(self.context(), oauth.Tokens.model_validate(tokens)))

    def revoke(self, tokens: Mapping[str, Any]) -> bool:
        """False if the authorization server has no way to revoke."""
        return self.run("revoking the login", STEPS.revoke(self.context(), oauth.Tokens.model_validate(tokens)))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """Sends one of the SDK's requests. It may block, as the event loop has no other work."""
        url = str(request.url)
        to_server = request.url == httpx2.URL(self.url)
        # The user's headers and certificate keep to the server's origin.
        at_home = same_origin(self.url, url)
        own, tls = (self._address.headers, self._address.tls) if at_home else ({}, Tls(self._address.tls.ca))
        headers = {name: value for name, value in own.items() if name != "authorization"}
        headers |= {name: value for name, value in request.headers.items() if name not in _UNSENT_HEADERS}
        secrets.remember(request.headers.get("authorization", "").partition(" ")[2])
        sent = f"{request.method} {one_line(url)}"
        try:
            answer = fetch(
                request.method,
                url,
                headers,
                request.read(),
                timeout=self._timeout,
                tls=tls,
                read_body=not to_server,
            )
        except (Disconnected, TimedOut) as error:
            raise oauth.OAuthUnavailableError(f"{sent}: {str(error) or 'no answer came in time'}") from None
        challenge = one_line(answer.response_headers.get("www-authenticate", ""), 500)
        self.trace(f"  {sent} -> {answer.status} {challenge}".rstrip())
        if to_server:
            self.challenge = challenge_of(answer, self.url) or self.challenge
        elif dig(document := json_in(answer.body), "authorization_servers"):
            self._resource_metadata = document
        return _head_of(answer) if to_server else httpx2.Response(answer.status, content=answer.body)

    def _listed_issuer(self) -> str:
        issuers = dig(self._resource_metadata, "authorization_servers")
        return str(issuers[0]) if isinstance(issuers, list) else ""

    def _explain(self, error: oauth.OAuthError) -> str:
        if isinstance(error, oauth.PreRegistrationRequiredError):
            return "the authorization server lets no client register itself; register one, and give its --client-id"
        if error.reason == "metadata_not_found" and not (self.challenge or self._resource_metadata):
            return "nothing at this URL asks for a login or publishes OAuth metadata, so there is nothing to log in to"
        if words := _EXPLANATIONS.get(error.reason):
            resource = one_line(str(dig(self._resource_metadata, "resource")))
            return words.format(resource=resource, issuer=one_line(self._listed_issuer()))
        text = one_line(str(error), 500)
        text = text[0].lower() + text[1:] if text[1:2].islower() else text
        return f"{text} ({one_line(error.description)})" if error.description else text


def challenge_of(answer: Exchange, url: str) -> oauth.Challenge | None:
    """What a 401, or a 403 for want of scope, asks for."""
    return oauth.Challenge.from_response(_head_of(answer), url)


def _head_of(answer: Exchange) -> httpx2.Response:
    challenge = answer.response_headers.get("www-authenticate", "").encode(errors="replace")
    return httpx2.Response(answer.status, headers=[(b"www-authenticate", challenge)])


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _signer(identity: Mapping[str, Any]) -> oauth.AssertionProvider | None:
    if "private_key" not in identity:
        return None
    name, algorithm = identity["client_id"], identity.get("algorithm", "RS256")
    parameters = SignedJWTParameters(
        issuer=name, subject=name, signing_key=identity["private_key"], signing_algorithm=algorithm
    )
    return parameters.create_assertion_provider()
