"""Who is calling: an identity from lab.yaml, and the headers that prove it."""

import threading
from collections.abc import Mapping
from time import time
from typing import Any, NamedTuple

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.templates import ENV, Template, TemplateError, from_environment
from wirelab._util.text import one_line
from wirelab.lab.oauth.credentials import renewal_time, retry_time
from wirelab.lab.targets import checked_headers
from wirelab.protocol.session.reply import describe_status
from wirelab.protocol.transports.base import Address, Disconnected, TimedOut
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in

ANONYMOUS = "anonymous"


class Identity(NamedTuple):
    name: str
    settings: Mapping[str, Any] = {}  # as in lab.yaml
    location: str = ""
    tenant: str | None = None

    def filled(self) -> dict[str, Any]:
        template = Template(dict(self.settings))
        try:
            settings: dict[str, Any] = template.render(
                {name: from_environment(name) for name in template.names if name.startswith(ENV)}
            )
        except TemplateError as error:
            raise InputError(f"{error}, and the identity '{self.name}' needs it\n  {self.location}") from None
        for secret in (settings.get("token"), settings.get("client_secret"), settings.get("private_key")):
            secrets.remember((secret or "").strip())
        secrets.remember_headers(checked_headers(settings.get("headers", {})))
        return settings


class IdentityCredentials:
    """One identity at one endpoint. Calling it gives the headers, with a new token when the old is about to expire."""

    def __init__(self, identity: Identity, address: Address, issuer_url: str | None, timeout: float) -> None:
        self._name = identity.name
        self._settings = identity.filled()
        self._address = address
        self._issuer_url = issuer_url
        self._timeout = timeout
        # Being anonymous means taking away the token that the endpoint or --header would add.
        self._headers: dict[str, str | None] = {"authorization": None} if identity.name == ANONYMOUS else {}
        if "token" in self._settings:
            self._headers |= checked_headers({"authorization": f"Bearer {self._settings['token']}"})
        self._headers |= checked_headers(self._settings.get("headers", {}))
        self._renew_at = 0.0 if {"client_id", "claims"} & self._settings.keys() else float("inf")
        self._expires_at = 0.0
        self._renewing = threading.Lock()

    def __call__(self) -> Mapping[str, str | None]:
        if time() >= self._renew_at:
            with self._renewing:
                if time() >= self._renew_at:
                    self._renew()
        return self._headers

    def _renew(self) -> None:
        try:
            token, issued_at, lifetime = self._new_token()
        except Unreachable as error:
            failure = Unreachable(f"no token could be had for the identity '{self._name}': {error}")
            self._renew_at = retry_time(self._expires_at, failure)
            return
        self._expires_at = issued_at + (lifetime or 0)
        self._headers = {**self._headers, **checked_headers({"authorization": f"Bearer {token}"})}
        self._renew_at = renewal_time(issued_at, lifetime if self._settings.get("renew", True) else None)

    def _new_token(self) -> tuple[str, float, float | None]:
        """A token, when it was asked for, and its lifetime."""
        if "claims" in self._settings:
            asked_at = time()
            token, lifetime = _lab_token(self._issuer_url or "", self._address, self._settings, self._timeout)
            return token, asked_at, lifetime
        from wirelab.lab.oauth.client import OAuthClient

        tokens = OAuthClient(self._address, self._timeout).client_credentials(self._settings)
        return tokens.access_token, tokens.issued_at, tokens.expires_at and tokens.expires_at - tokens.issued_at


def _lab_token(
    issuer_url: str, server: Address, identity: Mapping[str, Any], timeout: float
) -> tuple[str, float | None]:
    """Has the lab's issuer sign an identity's `claims`. Gives the token and its lifetime, or raises Unreachable."""

    def post(path: str, body: bytes = b"") -> Any:
        url = f"{issuer_url.rstrip('/')}/lab/{path}"
        try:
            answer = fetch("POST", url, {"content-type": "application/json"}, body, timeout=timeout, tls=server.tls)
        except (Disconnected, TimedOut) as error:
            raise Unreachable(f"{one_line(url)}: {str(error) or 'no answer came in time'}") from None
        if answer.status >= 300:
            raise Unreachable(f"at {one_line(url)}, {describe_status(answer)}")
        return json_in(answer.body)

    if identity.get("rotate"):
        post("rotate")
    wanted = {key: identity[key] for key in ("claims", "expires_in", "not_before", "sign") if key in identity}
    answer = post("token", encode({**wanted, "resource": server.url.partition("#")[0]}))
    token, lifetime = dig(answer, "access_token"), dig(answer, "expires_in")
    if not isinstance(token, str):
        raise Unreachable(f"the issuer at {one_line(issuer_url)} answered with no token")
    secrets.remember(token)
    return token, lifetime if isinstance(lifetime, int | float) else None
