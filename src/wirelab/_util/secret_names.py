"""Tells from a name, such as a variable's, a header's or a flag's, whether its value is a secret."""

import os
import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(?:token|secret|credential|cookie|signature|(?:api|access|private|auth|license)key)s?|.*passw.*|secret(?!ar).*"
    r"|keys?|pass|passphrase|passcode|pat|pwd|sig|jwt|bearer|creds|.{0,5}auth|authorization|authentication"
)
# A name that ends in one of these describes a secret, and holds none: TOKEN_FILE, AUTH_ENABLED.
_DESCRIPTION = re.compile(
    r"url|uri|endpoint|host|port|domain|file|path|dir|sock|name|user|username|email|type|mode|method|scheme|provider"
    r"|format|algorithm|issuer|audience|scopes?|region|enabled?|disabled?|required|ttl|timeout|expiry|seconds|ms"
    r"|limit|count|size|length|prefix|var|id"
)
_ORDINARY_KEY = re.compile(r"\b(?:sort|primary|foreign|partition|routing|cache|public|project|idempotency) keys?$")
_SWITCH = re.compile(r"true|false|yes|none|null|auto|enabled?|disabled?|required|optional|undefined", re.I)
_NUMBER = re.compile(r"[\d.]+")
# Narrower, for what tools take and give: their `key`, `author` or `page_token` is data.
_SURELY_SECRET = re.compile(
    r"password|passwd|passphrase|secret(?!ar)|credential|authorization|cookie|\b(?:pwd|jwt|auth|bearer)$"
    r"|\b(?:api|access|private) ?key\b|(?<!page )(?<!next )(?<!continuation )(?<!progress )token$"
)
_PLAIN_PIECE = re.compile(r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,11})\d{0,2}|\d{1,7}[a-z]{0,3}|")
_PATH = re.compile(r"(?:/|~/|\.\.?/|[A-Za-z]:\\)[^+=]*")


@lru_cache(maxsize=1024)
def names_a_secret(name: str) -> bool:
    """Whether a tool's argument or field of this name holds a secret."""
    return bool(_SURELY_SECRET.search(" ".join(words_of(name))))


def is_plain(value: str) -> bool:
    """Whether a value is a path, or only words and small numbers, as `eu-west-1` and `https://api.example/v2` are."""
    if _PATH.fullmatch(value) and os.path.lexists(value):
        return True
    return all(map(_PLAIN_PIECE.fullmatch, re.split(r"[-_.,:/\\~ }]|\$\{", value)))


def is_harmless(name: str, value: str) -> bool:
    """Whether a variable's value is plainly no secret, so that it may be shown and stored."""
    return is_setting(name, value) or (is_plain(value) and not is_secret_name(name) and not is_webhook(name, value))


def is_webhook(name: str, url: str) -> bool:
    """Whoever has such a URL may post to it, so its path is the secret."""
    return url.startswith("https://") and "hook" in f"{name} {url}".lower()


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    words = words_of(name)
    if name == "PWD" or not words or _ORDINARY_KEY.search(" ".join(words)):
        return False
    if _DESCRIPTION.fullmatch(words[-1]) and words[-2:] != ["secret", "id"]:
        return False
    # The last two are also tried as one, for a name that splits oddly, such as "passWord" or "APIkey".
    return any(_SECRET_WORD.fullmatch(word) for word in [*words, "".join(words[-2:])])


def is_setting(name: str, value: str) -> bool:
    """Whether the value is plainly no secret, whatever the name: a switch, or a count such as MAX_TOKENS=4096."""
    return bool(_SWITCH.fullmatch(value) or (_NUMBER.fullmatch(value) and "tokens" in words_of(name)))


def words_of(name: str) -> list[str]:
    """The words of a name in any style: `createdAt` and `created_at` give the same."""
    return [word.lower() for word in _WORD.findall(name)]
