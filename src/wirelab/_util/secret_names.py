"""Tells from a name, such as a variable's, a header's or a flag's, whether its value is a secret."""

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


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    words = _words(name)
    if name == "PWD" or not words or _ORDINARY_KEY.search(" ".join(words)):
        return False
    if _DESCRIPTION.fullmatch(words[-1]) and words[-2:] != ["secret", "id"]:
        return False
    # The last two are also tried as one, for a name that splits oddly, such as "passWord" or "APIkey".
    return any(_SECRET_WORD.fullmatch(word) for word in [*words, "".join(words[-2:])])


def is_setting(name: str, value: str) -> bool:
    """Whether the value is plainly no secret, whatever the name: a switch, or a count such as MAX_TOKENS=4096."""
    return bool(_SWITCH.fullmatch(value) or (_NUMBER.fullmatch(value) and "tokens" in _words(name)))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
