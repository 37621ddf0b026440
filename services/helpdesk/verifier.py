"""Verifies a JWT access token against the issuer's published keys."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import httpx2
import jwt
from mcp.server.auth.provider import AccessToken

# Never the token's own `alg`, or a caller could choose "none", or HMAC with the public key as its secret.
ALGORITHMS = ["RS256"]
FETCH_INTERVAL_SECONDS = 0.5
KEY_LIFETIME_SECONDS = 300

logger = logging.getLogger(__name__)


class InvalidToken(Exception):
    """Its message goes into a header, so it never quotes the token."""


class IssuerUnreachable(Exception):
    """The token may well be good, but its key cannot be had."""


async def fetch_json(url: str) -> Any:
    # The issuer is on loopback or the Compose network, where a proxy from the environment would not find it.
    async with httpx2.AsyncClient(timeout=5, trust_env=False) as client:
        return (await client.get(url)).raise_for_status().json()


class IssuerKeys:
    """The issuer's keys, fetched again when a token names an unknown one.

    Refusing unknown keys during a cool-down would refuse good tokens after a rotation, and fetching for each would
    let any caller flood the issuer. So callers wait for the next fetch and share it, and fetches are spaced out.
    """

    def __init__(self, fetch: Callable[[], Awaitable[Any]]) -> None:
        self._fetch = fetch
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._lock = anyio.Lock()
        self._fetches = 0
        self._fetched_at = -math.inf
        self._reachable = True

    async def get(self, key_id: str) -> jwt.PyJWK:
        if key_id not in self._keys or time.monotonic() - self._fetched_at > KEY_LIFETIME_SECONDS:
            await self._refresh()
        if key_id in self._keys:
            return self._keys[key_id]
        raise InvalidToken("The token's key is not the issuer's") if self._reachable else IssuerUnreachable

    async def _refresh(self) -> None:
        # A fetch that is already under way may have left before the rotation, so it does not count.
        started_before = self._fetches
        async with self._lock:
            if self._fetches > started_before:
                return
            await anyio.sleep(max(0, self._fetched_at + FETCH_INTERVAL_SECONDS - time.monotonic()))
            self._fetches += 1
            try:
                self._keys = {key.key_id: key for key in jwt.PyJWKSet(dict(await self._fetch())["keys"]).keys}
                self._reachable = True
            except (httpx2.HTTPError, jwt.PyJWTError, KeyError, TypeError, ValueError) as error:
                logger.warning("Cannot fetch the issuer's keys: %r", error)
                self._reachable = False
            self._fetched_at = time.monotonic()


_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired",
    jwt.ImmatureSignatureError: "The token is not valid yet",
    jwt.InvalidAudienceError: "The token is for another audience",
    jwt.InvalidIssuerError: "The token is from another issuer",
    jwt.InvalidSignatureError: "The token's signature is wrong",
    jwt.MissingRequiredClaimError: "The token lacks one of iss, aud, sub and exp",
}


async def verify(token: str, keys: IssuerKeys, issuer: str, audiences: list[str]) -> AccessToken:
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS or "kid" not in header:
            raise InvalidToken("The token is not signed with RS256 and a named key")
        key = await keys.get(header["kid"])
        claims = jwt.decode(
            token, key, ALGORITHMS, issuer=issuer, audience=audiences, options={"require": ["iss", "aud", "sub", "exp"]}
        )
        return AccessToken(
            token=token,
            client_id=claims.get("client_id", claims["sub"]),
            subject=claims["sub"],
            scopes=str.split(claims.get("scope", "")),
            claims=claims,
        )
    except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
        raise InvalidToken(_REASONS.get(type(error), "The token is malformed")) from None
