"""Signing keys, which live in memory only, and the access tokens (RFC 9068) that they sign."""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

ALGORITHM = "RS256"
DEFAULT_SUBJECT = "lab-user"

Signature = Literal["current", "none", "foreign"]


@dataclass
class _Key:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    private: rsa.RSAPrivateKey = field(default_factory=lambda: rsa.generate_private_key(65537, 2048))
    needed_until: float = 0


class Signer:
    def __init__(self, issuer: str) -> None:
        self.issuer = issuer
        self._keys = [_Key()]

    def rotate(self) -> str:
        """Sign with a new key from now on. An old key stays published until its last token has expired."""
        key = _Key()
        self._keys = [key, *(old for old in self._keys if old.needed_until > time.time())]
        return key.id

    def jwks(self) -> dict[str, Any]:
        def public(key: _Key) -> dict[str, Any]:
            jwk = RSAAlgorithm.to_jwk(key.private.public_key(), as_dict=True)
            return {"kty": "RSA", "use": "sig", "alg": ALGORITHM, "kid": key.id, "n": jwk["n"], "e": jwk["e"]}

        return {"keys": [public(key) for key in self._keys]}

    def sign(
        self, claims: Mapping[str, Any], expires_in: int, not_before: int = 0, signature: Signature = "current"
    ) -> str:
        """`claims` override the defaults, and None leaves a claim out. Times are seconds from now."""
        now = int(time.time())
        # An expired token has to have been valid once, or a verifier could refuse it for the wrong reason.
        issued = now if expires_in > 0 else now + expires_in - 60
        defaults = {
            "iss": self.issuer,
            "sub": DEFAULT_SUBJECT,
            "client_id": "lab",
            "iat": issued,
            "nbf": now + not_before if not_before else issued,
            "exp": now + expires_in,
            "jti": secrets.token_hex(8),
        }
        payload = {name: value for name, value in {**defaults, **claims}.items() if value is not None}
        key = self._keys[0]
        if isinstance(payload.get("exp"), int | float):
            key.needed_until = max(key.needed_until, payload["exp"])

        # A forgery names the real key, so only a check of the signature can tell it apart.
        headers = {"kid": key.id, "typ": "at+jwt"}
        # PyJWS signs any bytes, where jwt.encode would refuse the malformed claims that a test may want.
        body = json.dumps(payload, separators=(",", ":")).encode()
        if signature == "none":
            return jwt.PyJWS().encode(body, "", "none", headers)
        signing_key = self._foreign_key if signature == "foreign" else key
        return jwt.PyJWS().encode(body, signing_key.private, ALGORITHM, headers)

    @cached_property
    def _foreign_key(self) -> _Key:
        return _Key()
