"""Who is calling: an identity from lab.yaml, and the headers that prove it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import time
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab._util.templates import ENV, Template, TemplateError, from_environment
from wirelab.lab import tokens
from wirelab.lab.targets import checked_headers

ANONYMOUS = "anonymous"
_RENEW_AT_LATEST = 30.0  # seconds before a token expires


@dataclass(frozen=True)
class Identity:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # as in lab.yaml
    location: str = ""

    def filled(self) -> dict[str, Any]:
        template = Template(dict(self.settings))
        try:
            settings: dict[str, Any] = template.render(
                {name: from_environment(name) for name in template.names if name.startswith(ENV)}
            )
        except TemplateError as error:
            raise InputError(f"{error}, and the identity '{self.name}' needs it\n  {self.location}") from None
        for secret in (settings.get("token"), settings.get("client_secret")):
            secrets.remember((secret or "").strip())
        secrets.remember_headers(checked_headers(settings.get("headers", {})))
        return settings


class Login:
    """One identity at one endpoint. Calling it gives the headers, with a new token when the old is about to expire."""

    def __init__(self, identity: Identity, resource: str, issuer_url: str | None, timeout: float) -> None:
        self._name = identity.name
        self._settings = identity.filled()
        self._resource = resource
        self._issuer_url = issuer_url
        self._timeout = timeout
        # Being anonymous means taking away the token that the endpoint or --header would add.
        self._headers: dict[str, str | None] = {"authorization": None} if identity.name == ANONYMOUS else {}
        if "token" in self._settings:
            self._headers |= checked_headers({"authorization": f"Bearer {self._settings['token']}"})
        self._headers |= checked_headers(self._settings.get("headers", {}))
        self._renew_at = 0.0 if {"client_id", "claims"} & self._settings.keys() else float("inf")
        self._renewing = threading.Lock()

    def __call__(self) -> Mapping[str, str | None]:
        if time() >= self._renew_at:
            with self._renewing:
                if time() >= self._renew_at:
                    self._renew()
        return self._headers

    def _renew(self) -> None:
        asked_at = time()
        source = tokens.TokenSource(self._name, self._resource, self._timeout)
        if "claims" in self._settings:
            token, lifetime = source.signed_by_lab(self._issuer_url or "", self._settings)
        else:
            token, lifetime = source.by_client_credentials(self._settings)
        self._headers = {**self._headers, **checked_headers({"authorization": f"Bearer {token}"})}
        if lifetime is None or lifetime <= 0 or not self._settings.get("renew", True):
            self._renew_at = float("inf")
        else:
            # `exp` counts whole seconds, so a token may die up to a second before its stated lifetime is over.
            self._renew_at = asked_at + max((lifetime - 1) / 2, lifetime - _RENEW_AT_LATEST)
