"""Follows a 401 to the protected resource metadata, and judges it."""

import contextlib
import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import ProbeFamily
from wirelab.check.probes.endpoints import bare_request
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, last_head
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session import Session
from wirelab.protocol.transports.http import is_loopback, origin, same_origin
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
_OWN_ISSUER = "/.well-known/oauth-authorization-server"
_PRIVATE_NAMES = (".local", ".localhost", ".internal", ".test", ".lan", ".home.arpa", ".svc")


def other_headers(server: Server) -> dict[str, str]:
    """The user's headers but for the token. A tenant's name or a gateway's key may be needed to get anywhere."""
    subject = server.subject
    given = {**subject.address.headers, **(subject.credentials() if subject.credentials else {})}
    return {name: value for name, value in given.items() if value is not None and name.lower() != "authorization"}


def follow(trial: Trial, refusal: Exchange, frames: list[Frame]) -> bool:
    """Judges what a client finds after this refusal. True if the server uses OAuth, whose rules then bind it."""
    server, url = trial.server, trial.server.subject.address.url
    challenge = refusal.response_headers.get("www-authenticate")
    named = re.search(r'resource_metadata\s*=\s*"?([^",\s]+)', challenge or "")
    if named and same_origin(url, named[1]) is None:
        server.notes.append(f"The resource metadata is on another origin, so it was not read: {one_line(named[1])}")
        return True
    candidates = [named[1]] if named else [_WELL_KNOWN + urlsplit(url).path.rstrip("/"), _WELL_KNOWN]
    with trial.new_session(headers=other_headers(server), anonymous=True) as session:
        document = next(filter(None, (_fetch(trial, session, each) for each in candidates)), None)
        frames = [*frames, *filter(None, [last_head(session)])]
        is_issuer = document is None and "token_endpoint" in (_fetch(trial, session, _OWN_ISSUER) or {})
    # Without credentials the revision is unknown, and a server that is its own issuer may be of 2025-03-26.
    needs_metadata = has(server.revision, Feature.RESOURCE_METADATA) if server.answered else not is_issuer
    if document is not None:
        _judge_document(trial, document, frames)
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


def _fetch(trial: Trial, session: Session, reference: str) -> Json | None:
    url = same_origin(session.address.url, reference) or session.address.url
    exchange = bare_request(session, "GET", url, {"accept": "application/json"}, trial.server.long_wait)
    if exchange is None or exchange.status != 200:
        return None
    bodies = [frame.data for frame in session.transcript.messages("received") if frame.exchange is exchange]
    document = json_in(bodies[0] if bodies else exchange.body)
    return document if isinstance(document, dict) else None


def _judge_document(trial: Trial, document: Json, frames: list[Frame]) -> None:
    url, issuers = trial.server.subject.address.url, document.get("authorization_servers")
    if not (isinstance(issuers, list) and issuers):
        trial.report(RESOURCE_METADATA, "the resource metadata lists no authorization_servers", *frames)
    elif not covers(document.get("resource"), url):
        text = f"the resource metadata is for {show_json(document.get('resource'))}, not for this endpoint"
        trial.report(RESOURCE_METADATA, text, *frames, cause="resource")
    elif exposed := next(filter(is_exposed, [url, *map(str, issuers)]), None):
        trial.report(NO_TLS, f"tokens would travel unencrypted to {one_line(origin(exposed)[1], 100)}", *frames)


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
