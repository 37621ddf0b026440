"""Follows a 401 to the protected resource metadata and on to the authorization server's, and judges the first."""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from ipaddress import ip_address
from urllib.parse import urlsplit

from wirelab._util.text import one_line, show_json
from wirelab.check.probes import issuer_metadata
from wirelab.check.probes.base import ProbeFamily
from wirelab.check.probes.endpoints import bare_request
from wirelab.check.probes.issuer_metadata import OAUTH_PATH, Fetched
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, last_head
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session import Session
from wirelab.protocol.transports.http import is_loopback, origin, safe_elsewhere, same_origin
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame

family = ProbeFamily("Finding the login")

LOGIN_UNDISCOVERABLE = family.rule(
    "login-undiscoverable",
    "fail",
    "With OAuth, a 401 leads to the protected resource metadata, by `WWW-Authenticate` or the well-known URL.",
    "Authorization: Protected Resource Metadata Discovery Requirements",
    'Serve /.well-known/oauth-protected-resource, and name it in WWW-Authenticate: Bearer resource_metadata="...".',
)
NOT_OAUTH = family.variant(
    LOGIN_UNDISCOVERABLE,
    "warn",
    "A server that wants a token uses OAuth, so that a client can log in by itself.",
    "Authorization: Protocol Requirements",
    "Serve protected resource metadata, or ignore this rule if keys are handed out by other means.",
)
RESOURCE_METADATA = family.rule(
    "resource-metadata",
    "fail",
    "That metadata names this resource and an authorization server.",
    "Authorization: Authorization Server Location",
    "Set `resource` to the endpoint's URL as clients see it, and list an issuer in `authorization_servers`.",
)
NO_TLS = family.rule(
    "auth-without-tls",
    "fail",
    "On the public internet, the endpoint and its authorization servers use HTTPS.",
    "Authorization: Communication Security",
    "Serve both over HTTPS: otherwise anybody on the way can read the tokens.",
)

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MOST_ISSUERS = 3  # each costs up to three requests to a host that the server chose
_PRIVATE_NAMES = (".local", ".localhost", ".internal", ".test", ".lan", ".home.arpa", ".svc")


def other_headers(server: Server) -> dict[str, str]:
    """The user's headers but for the token. A tenant's name or a gateway's key may be needed to get anywhere."""
    access = server.access
    given = {**access.address.headers, **(access.credentials() if access.credentials else {})}
    return {name: value for name, value in given.items() if value is not None and name.lower() != "authorization"}


def follow(trial: Trial, refusal: Exchange, frames: list[Frame]) -> bool:
    """Judges what a client finds after this refusal. True if the server uses OAuth, whose rules then bind it."""
    server, url = trial.server, trial.server.access.address.url
    challenge = refusal.response_headers.get("www-authenticate")
    named = re.search(r'resource_metadata\s*=\s*"?([^",\s]+)', challenge or "")
    candidates = [named[1]] if named else [_WELL_KNOWN + urlsplit(url).path.rstrip("/"), _WELL_KNOWN]
    with trial.new_session(headers=other_headers(server), anonymous=True) as session:
        fetch = partial(_fetch, trial, session)
        found = next((each for each in map(fetch, candidates) if each.document is not None or named), Fetched(404))
        document, frames = found.document, [*frames, *filter(None, [last_head(session)])]
        if named and not found.status and same_origin(url, named[1]) is None:
            server.notes.append(f"The resource metadata is out of reach, or not safe to ask for: {one_line(named[1])}")
            return True
        is_issuer = document is None and "token_endpoint" in (fetch(OAUTH_PATH).document or {})
        if document is not None and _is_sound(trial, document, frames):
            for issuer in document["authorization_servers"][:_MOST_ISSUERS]:
                _follow_issuer(trial, issuer, fetch)
    # Without credentials the revision is unknown, and a server that is its own issuer may be of 2025-03-26.
    needs_metadata = has(server.revision, Feature.RESOURCE_METADATA) if server.answered else not is_issuer
    if document is not None:
        if challenge is None and server.answered and has(server.revision, Feature.CHALLENGE_REQUIRED):
            trial.report(
                LOGIN_UNDISCOVERABLE, f"the 401 has no WWW-Authenticate, which {server.revision} requires", *frames
            )
    elif named and needs_metadata:
        text = f"the resource metadata that the 401 names, {one_line(named[1])}, cannot be read"
        trial.report(LOGIN_UNDISCOVERABLE, text, *frames)
    elif needs_metadata and refusal.status == 401:
        lack = "no WWW-Authenticate header" if challenge is None else "no resource_metadata in its challenge"
        text = f"the 401 has {lack}, and no resource metadata is served, so clients cannot find where to log in"
        trial.report(LOGIN_UNDISCOVERABLE if is_issuer else NOT_OAUTH, text, *frames)
    return bool(document is not None or named or is_issuer)


def _fetch(trial: Trial, session: Session, reference: str) -> Fetched:
    """Another origin is sent none of the user's headers, and is asked only if it is no deeper in our network."""
    url = safe_elsewhere(session.address.url, reference)
    exchange = url and bare_request(session, "GET", url, {"accept": "application/json"}, trial.server.long_wait)
    if not exchange:
        return Fetched(0)
    frames = tuple(frame for frame in session.transcript.frames if frame.exchange is exchange)
    bodies = [frame.data for frame in frames if frame.kind == "message"]
    document = json_in(bodies[0] if bodies else exchange.body) if exchange.status == 200 else None
    return Fetched(exchange.status, document if isinstance(document, dict) else None, frames)


def _is_sound(trial: Trial, document: Json, frames: list[Frame]) -> bool:
    url, issuers = trial.server.access.address.url, document.get("authorization_servers")
    if not (isinstance(issuers, list) and issuers):
        trial.report(RESOURCE_METADATA, "the resource metadata lists no authorization_servers", *frames)
    elif odd := [each for each in issuers if not _is_web_url(each)]:
        trial.report(RESOURCE_METADATA, f"the authorization server {show_json(odd[0], 80)} is not a URL", *frames)
    elif not covers(document.get("resource"), url):
        text = f"the resource metadata is for {show_json(document.get('resource'))}, not for this endpoint"
        trial.report(RESOURCE_METADATA, text, *frames, cause="resource")
    else:
        return _is_encrypted(trial, [url, *issuers], frames)
    return False


def _follow_issuer(trial: Trial, issuer: str, fetch: Callable[[str], Fetched]) -> None:
    if (found := issuer_metadata.follow(trial, issuer, fetch)) and found.document:
        endpoints = [str(value) for key, value in found.document.items() if key.endswith("_endpoint")]
        _is_encrypted(trial, endpoints, found.frames)


def _is_encrypted(trial: Trial, urls: list[str], frames: Sequence[Frame]) -> bool:
    if exposed := next(filter(is_exposed, urls), None):
        trial.report(NO_TLS, f"tokens would travel unencrypted to {one_line(origin(exposed)[1], 100)}", *frames)
    return not exposed


def _is_web_url(value: object) -> bool:
    with contextlib.suppress(ValueError):
        return isinstance(value, str) and origin(value)[0] in ("http", "https") and bool(origin(value)[1])
    return False


def covers(resource: object, url: str) -> bool:
    """Whether a client at `url` may use metadata for `resource`. Loopback has many spellings, and ports get mapped."""
    with contextlib.suppress(ValueError):
        if isinstance(resource, str) and origin(resource)[1]:
            is_here = origin(resource) == origin(url) or (is_loopback(resource) and is_loopback(url))
            return is_here and f"{urlsplit(url).path.rstrip('/')}/".startswith(
                f"{urlsplit(resource).path.rstrip('/')}/"
            )
    return False


def is_exposed(url: str) -> bool:
    """Whether this is plain HTTP to a public host. Names are judged by their form, and never looked up."""
    with contextlib.suppress(ValueError):
        scheme, host, _ = origin(url)
        with contextlib.suppress(ValueError):
            return scheme == "http" and ip_address(host).is_global
        return scheme == "http" and "." in host and not host.endswith(_PRIVATE_NAMES)
    return False
