"""Keeps secrets out of everything that is shown or stored.

A secret is remembered where it enters the program and replaced wherever it turns up, since servers echo
tokens into errors and logs. The set is process-wide so that no printing path can lack it.
"""

import base64
import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, unquote_plus, urlsplit

from wirelab._util.secret_names import is_plain, is_setting, is_webhook, names_a_secret
from wirelab._util.secret_names import is_secret_name as is_secret_name
from wirelab._util.spellings import Spellings

REDACTED = "[redacted]"

_PLAIN_HEADER = re.compile(r"accept.*|content-.*|host|origin|user-agent|mcp-.*|last-event-id", re.I)
_SCHEME = re.compile(r"(bearer|basic|token) +(\S+)", re.I)
_HEADER = re.compile(r"([\w-]+): *(.+)")
_URL = re.compile(r"\b[a-z][a-z\d+]{0,20}://\S+", re.I)
# A field of JSON, or of a connection string.
_FIELD = re.compile(r'"([\w-]+)"\s*:\s*"([^"]+)"|(?:^|[\s;,])([\w-]+)=([^\s;,]+)')
_PLACEHOLDER = re.compile(rf"{re.escape(REDACTED)}|\$\{{env\.\w+\}}")
# Shorter values occur by chance, and replacing them would garble the report.
_SHORTEST_NAMED, _SHORTEST_UNNAMED = 4, 8
_SHORTEST_PART = 16  # of a user name or one line that is a secret by itself
_PLAIN_WORD = re.compile(r"[A-Za-z]{1,11}|\d{1,7}")

# In a tool's result or arguments, whether as JSON, JSON inside a text, or prose: a name, and a value like a token's.
_NAMED_VALUE = re.compile(
    rb"""(?:oken|OKEN|ecret|ECRET|assw(?:or)?d|ASSWORD|assphrase|[Kk]ey|KEY|ookie|redentials?|uthorization|jwt)"""
    rb"""(?:\\*": ?\\*"(?:Bearer )?(?P<json>[^"\\]{6,8192})\\*"|[:=] ?(?P<prose>[\w+/~|-]{8,}(?:\.[\w-]+)*=*))"""
)
_NAME_BEFORE = re.compile(rb"[\w-]*$")
_RUN = re.compile("[A-Za-z0-9]+")

_lock = threading.Lock()
_placeholders: dict[str, str] = {}
_given: set[str] = set()  # those that are surely secrets of the user's, so that a server must not repeat them
_searches: list[tuple[str, str, Spellings]] = []  # an anchor, its secret, and that secret's spellings
# Secrets that tools returned, by their longest run of letters and digits. Each row of a large file may add one,
# so they are looked up by the runs of a text, where the others are each searched for.
_returned: dict[str, set[str]] = {}


def remember(secret: str, placeholder: str = REDACTED, is_given: bool = True) -> None:
    """Replaces this value from now on. A placeholder that names a variable wins over the plain one."""
    secret = secret.strip()
    if len(secret) < _SHORTEST_NAMED:
        return
    with _lock:
        if is_given:
            _given.add(secret)
        if secret not in _placeholders:
            _placeholders[secret], spellings = placeholder, Spellings(secret)
            _searches.extend((anchor, secret, spellings) for anchor in spellings.anchors)
        elif _placeholders[secret] == REDACTED:
            _placeholders[secret] = placeholder
    if "\n" in secret:  # such as a private key, of which a log may show some lines
        for line in secret.splitlines():
            if len(line) >= _SHORTEST_PART and not line.startswith("-----"):
                remember(line, placeholder, is_given)


def named_in(message: bytes) -> Iterator[str]:
    """The values that a message gives under a name such as `access_token`."""
    for found in _NAMED_VALUE.finditer(message):
        value = (found["json"] or found["prose"]).decode(errors="replace")
        name_end = found.start() + len(re.split(rb"[\\\":=]", found[0], maxsplit=1)[0])
        name = _NAME_BEFORE.search(message[max(0, name_end - 40) : name_end].replace(b"\\n", b" "))
        is_word = _PLAIN_WORD.fullmatch(value) or " " in value or (found["prose"] and not re.search(r"\d", value))
        if name and names_a_secret(name[0].decode()) and not is_word:
            yield value


def remember_returned(secret: str) -> None:
    runs = _RUN.findall(secret)
    with _lock:
        _returned.setdefault(max(runs, key=lambda run: (not run.isalpha(), len(run)), default=""), set()).add(secret)


def remember_if_likely(name: str, value: str, placeholder: str = REDACTED) -> None:
    """For values that often are secrets: remembers long ones, and any under a telling name."""
    if (is_secret_name(name) or len(value) >= _SHORTEST_UNNAMED) and not is_setting(name, value):
        remember(value, placeholder, _is_surely_secret(name, value))
        _remember_all(_secrets_within(value))


def remember_named(values: Mapping[str, str], plain_words: bool = True, is_given: bool = True) -> None:
    """For values that seldom are secrets: remembers those under a telling name, and secrets inside the others."""
    for name, value in values.items():
        for secret in _secrets_of(name, value):
            if plain_words or not _PLAIN_WORD.fullmatch(secret):
                remember(secret, is_given=is_given and (secret != value or _is_surely_secret(name, value)))
        if is_webhook(name, value) and not is_plain(path := value.split("/", 3)[-1]):
            for piece in (path, *(piece for piece in path.split("/") if len(piece) >= _SHORTEST_PART)):
                remember(piece, is_given=False)


def _is_surely_secret(name: str, value: str) -> bool:
    """Not so `JIRA_KEY=SHOP`, or the path in GOOGLE_APPLICATION_CREDENTIALS, which a server may well quote."""
    is_path = value.startswith(("/", "./", "~/")) and is_plain(value)
    return is_secret_name(name) and not is_path and (names_a_secret(name) or not is_plain(value))


def remember_environment() -> None:
    """Remembers the secrets of our own environment, which the servers that we start inherit.

    A plain word, such as the password "postgres", is let be: it was not given for this run, and replacing it would make
    a snapshot depend on the machine.
    """
    suspects = {name: value for name, value in os.environ.items() if is_secret_name(name) or "://" in value}
    remember_named(suspects, plain_words=False)


def remember_headers(headers: Mapping[str, str | None]) -> None:
    for name, value in headers.items():
        if value and not _PLAIN_HEADER.fullmatch(name):
            if _SCHEME.fullmatch(value.strip()):
                _remember_all(_secrets_within(value))
            else:
                remember_if_likely(name, value)
            if name.lower() == "cookie":
                cookies = (cookie.partition("=")[2].strip('" ') for cookie in value.split(";"))
                _remember_all(cookie for cookie in cookies if len(cookie) >= _SHORTEST_UNNAMED)


def remember_url(url: str) -> None:
    _remember_all(_secrets_of_url(url))


def remember_arguments(command: Sequence[str]) -> None:
    """Remembers the values of `--api-key VALUE`, `TOKEN=VALUE`, `--header "Authorization: VALUE"` and their likes."""
    for before, word in pairwise(["", *command]):
        name, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[\w.-]+", name) and value.strip("="):
            _remember_argument(name, value)
        if before.startswith("-") and "=" not in before and not word.startswith("-"):
            _remember_argument(before, word)
        else:
            _remember_argument("", word)


def _remember_argument(flag: str, value: str) -> None:
    header = _HEADER.fullmatch(value) if flag in ("-H", "--header", "--headers") else None
    name, value = (header[1], header[2]) if header else (flag, value)
    # Neither a switch such as --no-auth, which takes no value, nor a variable for the program to fill in.
    if not name.startswith("--no-") and not re.fullmatch(r"(?:\w+ )?\$\{\w+\}", value):
        remember_named({name: value})


def _remember_all(secrets: Iterator[str]) -> None:
    for secret in secrets:
        remember(secret)


def _secrets_of(name: str, value: str) -> Iterator[str]:
    if is_secret_name(name) and not is_setting(name, value) and not _SCHEME.fullmatch(value.strip()):
        yield value
    if is_secret_name(name) or not _SCHEME.fullmatch(value.strip()) or value.lower().startswith("bearer"):
        yield from _secrets_within(value)


def _secrets_within(value: str) -> Iterator[str]:
    """The credential after `Bearer`, and the secrets of URLs, JSON and connection strings."""
    if scheme := _SCHEME.fullmatch(value.strip()):
        yield scheme[2]
        if scheme[1].lower() == "basic":
            with contextlib.suppress(ValueError):
                yield base64.b64decode(scheme[2], validate=True).decode().partition(":")[2]
    for url in _URL.findall(value):
        yield from _secrets_of_url(url)
    for field in _FIELD.finditer(value):
        name, inner = field[1] or field[3], field[2] or field[4]
        if is_secret_name(name) and not is_setting(name, inner):
            yield inner


def _secrets_of_url(url: str) -> Iterator[str]:
    """The password and the telling parameters, as typed and as decoded."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    user, password = parts.username or "", parts.password or ""
    if password:
        yield base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
    # A user with no password is a key, as in a DSN, unless it reads as a name.
    is_key = parts.scheme.startswith("http") and not is_plain(user)
    typed = [password or (user if len(user) >= _SHORTEST_PART or is_key else "")]
    for parameter in f"{parts.query}&{parts.fragment}".split("&"):
        name, _, value = parameter.partition("=")
        if is_secret_name(unquote(name)) and not is_setting(name, value):
            typed.append(value)
    for value in typed:
        yield from (value, unquote(value), unquote_plus(value))


def redact(text: str) -> str:
    """Replaces every secret in the text by its placeholder."""
    for anchor, _, _ in _searches:
        if anchor in text:
            break
    else:
        if not _returned:
            return text
    pieces, done = [], 0
    for start, end, secret in _spans(text):
        pieces += [text[done:start], _placeholders.get(secret, REDACTED)]
        done = end
    return "".join([*pieces, text[done:]])


def redact_data(value: Any) -> Any:
    """Replaces every secret in JSON data, keys included."""
    if isinstance(value, dict):
        return {redact_data(key): redact_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_data(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def split_off(text: str) -> list[str]:
    """Splits the text into pieces, of which every second one is a secret."""
    edges = [edge for start, end, _ in _spans(text) for edge in (start, end)]
    return [text[start:end] for start, end in pairwise([0, *edges, len(text)])]


def certain_in(text: str) -> list[str]:
    """The secrets in the text that are there neither by chance nor by a guess of ours."""
    return [each for _, _, each in _spans(text) if each in _given and not _PLAIN_WORD.fullmatch(each)]


def _spans(text: str) -> list[tuple[int, int, str]]:
    """Where the secrets are, in order. Those that overlap make one span, under the first of them."""
    candidates = {secret: spellings for anchor, secret, spellings in _searches if anchor in text}
    if _returned:
        # An escape, such as \n or %20, may stand right before a run.
        anchors = {run[start:] for run in set(_RUN.findall(text)) for start in range(3)} & _returned.keys()
        returned = {secret for anchor in anchors for secret in list(_returned[anchor])}
        candidates |= {secret: _spellings_of(secret) for secret in returned - candidates.keys()}
    found = [(*span, secret) for secret, spellings in candidates.items() for span in spellings.spans_in(text)]
    if not found:
        return []
    # Text is often redacted twice, and a secret such as "TOKEN" must not be found in its own placeholder.
    placeholders = {at for found in _PLACEHOLDER.finditer(text) for at in range(*found.span())}
    merged: list[tuple[int, int, str]] = []
    for start, end, secret in sorted(found, key=lambda span: (span[0], -span[1])):
        if placeholders.issuperset(range(start, end)):
            continue
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, secret))
    return merged


_spellings_of = lru_cache(maxsize=256)(Spellings)


def remembered() -> dict[str, str]:
    """Each secret with its placeholder, for a child process to `remember` in turn."""
    return dict(_placeholders)


def forget_all() -> None:
    with _lock:
        _searches.clear()
        _placeholders.clear()
        _given.clear()
        _returned.clear()
