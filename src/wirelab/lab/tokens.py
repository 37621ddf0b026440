"""Gets access tokens: from the authorization server that an MCP server names, or from the lab's issuer."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit

from wirelab._util import secrets
from wirelab._util.errors import Unreachable
from wirelab._util.text import one_line
from wirelab.protocol.session.reply import describe_status
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import is_loopback, origin, same_origin
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange

_METADATA_IN_CHALLENGE = re.compile(r'resource_metadata="?([^",\s]+)')

Token = tuple[str, float | None]  # and its lifetime in seconds


class TokenSource:
    """None of its traffic is recorded, as it is nothing but secrets. Raises Unreachable."""

    def __init__(self, identity: str, resource: str, timeout: float) -> None:
        self._identity = identity
        self._resource = resource.partition("#")[0]
        self._timeout = timeout

    def signed_by_lab(self, issuer_url: str, settings: Mapping[str, Any]) -> Token:
        base, as_json = issuer_url.rstrip("/"), {"content-type": "application/json"}
        if settings.get("rotate") and (rotated := self._fetch("POST", f"{base}/lab/rotate")).status >= 300:
            raise self._failure(f"the issuer did not rotate its key: {describe_status(rotated)}")
        wishes = {key: settings[key] for key in ("claims", "expires_in", "not_before", "sign") if key in settings}
        return self._token(
            self._fetch("POST", f"{base}/lab/token", as_json, encode({**wishes, "resource": self._resource}))
        )

    def by_client_credentials(self, settings: Mapping[str, Any]) -> Token:
        resource, issuer = self._protected_resource()
        metadata = self._first_document(_issuer_metadata_urls(issuer), "token_endpoint")
        endpoint = str(metadata["token_endpoint"])
        if str(metadata.get("issuer")).rstrip("/") != issuer.rstrip("/"):
            raise self._failure(f"the metadata of {one_line(issuer)} is that of another issuer")
        self._require_private(endpoint)
        form = {"grant_type": "client_credentials", "resource": resource}
        if settings.get("scopes"):
            form["scope"] = " ".join(settings["scopes"])
        headers = {"content-type": "application/x-www-form-urlencoded"}
        client_id, secret = settings["client_id"], settings["client_secret"]
        if "client_secret_basic" in str(metadata.get("token_endpoint_auth_methods_supported", "client_secret_basic")):
            basic = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
            secrets.remember(basic)
            headers["authorization"] = f"Basic {basic}"
        else:
            form |= {"client_id": client_id, "client_secret": secret}
        return self._token(self._fetch("POST", endpoint, headers, urlencode(form).encode()))

    def _protected_resource(self) -> tuple[str, str]:
        """The name by which the server wants to be asked for, and its authorization server."""
        challenge = self._fetch("GET", self._resource, read_body=False).response_headers.get("www-authenticate", "")
        named = _METADATA_IN_CHALLENGE.search(challenge)
        parts = urlsplit(self._resource)
        well_known = f"{parts.scheme}://{parts.netloc}/.well-known/oauth-protected-resource"
        urls = [*([named[1]] if named else []), well_known + parts.path.rstrip("/"), well_known]
        metadata = self._first_document(urls, "authorization_servers")
        resource, issuers = str(metadata.get("resource", self._resource)), metadata["authorization_servers"]
        # Otherwise a server could have us fetch, and hand it, a token that opens another.
        if not same_origin(self._resource, resource):
            raise self._failure(f"the server's metadata is for another resource, {one_line(resource)}")
        issuer = str(issuers[0] if isinstance(issuers, list) else issuers)
        self._require_private(issuer)
        return resource, issuer

    def _require_private(self, url: str) -> None:
        """A secret goes over TLS, or stays as near as the server that we already talk to in the clear."""
        try:
            scheme, host, _ = origin(url)
        except ValueError:
            scheme = host = ""
        near = host == origin(self._resource)[1] or (bool(host) and is_loopback(url) and is_loopback(self._resource))
        if scheme != "https" and not (scheme == "http" and near):
            raise self._failure(f"the authorization server at {one_line(url)} does not use https")

    def _first_document(self, urls: Iterable[str], key: str) -> dict[str, Any]:
        tried = list(dict.fromkeys(urls))
        for url in tried:
            self._require_private(url)
            document = json_in(self._fetch("GET", url).body)
            if dig(document, key):
                return dict(document)
        raise self._failure(f"no metadata with '{key}' was found at {' or '.join(map(one_line, tried))}")

    def _token(self, exchange: Exchange) -> Token:
        answer = json_in(exchange.body)
        token, lifetime = dig(answer, "access_token"), dig(answer, "expires_in")
        if not isinstance(token, str):
            why = " ".join(str(dig(answer, key) or "") for key in ("error", "error_description")).strip()
            raise self._failure(
                f"the issuer answered HTTP {exchange.status} with no token: {one_line(why) or 'no reason'}"
            )
        secrets.remember(token)
        return token, float(lifetime) if re.fullmatch(r"-?\d+(\.\d+)?", str(lifetime)) else None

    def _fetch(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes = b"", read_body: bool = True
    ) -> Exchange:
        try:
            return fetch(method, url, headers, body, timeout=self._timeout, read_body=read_body)
        except (Disconnected, TimedOut) as error:
            raise self._failure(f"{one_line(url)}: {str(error) or 'no answer came in time'}") from None

    def _failure(self, cause: str) -> Unreachable:
        return Unreachable(f"no token could be had for the identity '{self._identity}': {cause}")


def _issuer_metadata_urls(issuer: str) -> list[str]:
    parts = urlsplit(issuer)
    base, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    inserted = [f"{base}/.well-known/{name}{path}" for name in ("oauth-authorization-server", "openid-configuration")]
    return [*inserted, f"{base}{path}/.well-known/openid-configuration"]
