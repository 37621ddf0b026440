"""Bearer tokens: one fixed token, or JWTs from an issuer."""

import functools
import hmac
import json
from dataclasses import dataclass
from typing import Any

from services.broken.exchange import Json
from services.broken.faults import on

METADATA_PATH = "/.well-known/oauth-protected-resource"


@dataclass(frozen=True)
class Auth:
    token: str | None
    issuer: str | None

    def metadata(self, origin: str, path: str) -> Json:
        document: Json = {"resource": origin + ("/other" if on("metadata-wrong-resource") else path)}
        if on("metadata-wrong-host"):
            document["resource"] = f"https://broken.invalid{path}"
        if not on("metadata-without-issuer"):
            issuer = "http://login.broken.invalid" if on("plain-http-issuer") else self.issuer or origin
            document["authorization_servers"] = [issuer]
        return document

    def subject(self, token: str, resource: str) -> str | None:
        """Whose token this is, or None for an invalid one."""
        if on("any-token") or (self.token and hmac.compare_digest(token.encode(), self.token.encode())):
            return "bearer"
        return _verify(token, self.issuer, resource) if self.issuer else None


def _verify(token: str, issuer: str, resource: str) -> str | None:
    import jwt  # Only --issuer needs more than the standard library.

    options: Any = {
        "verify_signature": not on("signature-unchecked"),
        "verify_exp": not on("expiry-unchecked"),
        "verify_aud": not on("audience-unchecked"),
        "verify_nbf": True,
        "verify_iss": True,
    }
    name, keys = _discover(issuer)
    try:
        key = "" if on("signature-unchecked") else keys.get_signing_key_from_jwt(token).key
        claims = jwt.decode(token, key, ["RS256", "ES256", "EdDSA"], options, audience=resource, issuer=name)
    except jwt.PyJWTError:
        return None
    return str(claims.get("sub"))


@functools.cache
def _discover(issuer: str) -> tuple[str, Any]:
    import urllib.request

    import jwt

    with urllib.request.urlopen(f"{issuer.rstrip('/')}/.well-known/oauth-authorization-server", timeout=10) as response:
        metadata = json.load(response)
    return metadata["issuer"], jwt.PyJWKClient(metadata["jwks_uri"])
