"""Probes how a server treats missing and bad tokens."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlencode, urlsplit

from wirelab._util import secrets
from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.endpoints import bare_request, in_session
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import ONE_OFF, Trial, last_head
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import ConnectFailed
from wirelab.protocol.transports.http import origin, same_origin
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame

family = ProbeFamily("Authorization")

LOGIN_UNDISCOVERABLE = family.rule(
    "login-undiscoverable",
    "fail",
    "A 401 leads to the protected resource metadata, by `WWW-Authenticate` or the well-known URL.",
    "Authorization: Protected Resource Metadata Discovery Requirements",
    'Serve /.well-known/oauth-protected-resource, and name it in WWW-Authenticate: Bearer resource_metadata="...".',
)
RESOURCE_METADATA = family.rule(
    "resource-metadata",
    "fail",
    "That metadata names this resource and an authorization server.",
    "Authorization: Authorization Server Location",
    "Set `resource` to the endpoint's URL as clients see it, and list an issuer in `authorization_servers`.",
)
AUTH_STATUS = family.rule(
    "auth-status",
    "fail",
    "A missing or invalid token gets 401, and too few scopes get 403.",
    "Authorization: Error Handling",
    "Answer 401 with a challenge: clients log in or refresh on that status alone.",
)
BAD_TOKEN_ACCEPTED = family.rule(
    "bad-token-accepted",
    "fail",
    "A token that is made up, altered, unsigned, expired or meant for another server is refused.",
    "Authorization: Token Handling",
    "Verify the signature with a fixed list of algorithms, then iss, aud, exp and nbf.",
)
SESSION_IS_LOGIN = family.rule(
    "session-is-login",
    "fail",
    "Every request needs a token, within a session too.",
    "Authorization: Token Requirements",
    "Check the token on every POST, GET and DELETE; a session id proves nothing.",
)
SESSION_SHARED = family.rule(
    "session-shared",
    "warn",
    "One user cannot use another's session.",
    "Security Best Practices: Session Hijacking",
    "Bind each session to the token's subject.",
)
TOKEN_IN_QUERY = family.rule(
    "token-in-query",
    "warn",
    "A token in the query string is not accepted.",
    "Authorization: Token Requirements",
    "Read only the Authorization header: URLs end up in logs.",
)
TOKEN_OPTIONAL = family.rule(
    "token-optional",
    "warn",
    "A server that refuses a bad token does not serve a client with none.",
    "Authorization: Token Requirements",
    "Refuse a request with no Authorization header, unless anonymous use is meant.",
)

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_MADE_UP = "wirelab-made-up-token"
_MINTED: dict[str, tuple[str, Json]] = {
    "an expired token": ("expiry", {"expires_in": -3600}),
    "a token that is not valid yet": ("expiry", {"not_before": 3600, "expires_in": 7200}),
    "a token for another audience": ("audience", {"claims": {"aud": "https://wirelab.invalid/mcp"}}),
    "a token from another issuer": ("issuer", {"claims": {"iss": "https://wirelab.invalid"}}),
    "a token signed with a foreign key": ("signature", {"sign": "foreign"}),
}


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    subject = server.subject
    if server.on_stdio or (server.answered and not (subject.credentials or subject.address.headers)):
        return
    yield Probe("a request with no credentials", _anonymous)
    if not server.protected:
        return
    yield Probe("a made-up token", partial(_bad_token, "any", _MADE_UP))
    if (token := _bearer(server)) is None or not server.answered:
        return
    if not server.stateless:
        yield Probe("a request in a session, with no token", partial(_in_session, None))
    yield Probe("a token in the query string", partial(_in_query, token), risky=True)
    if token.count(".") != 2:
        yield Probe("a token that is cut short", partial(_bad_token, "signature", token[:-1]))
    else:
        header, claims, signature = token.split(".")
        unsigned = base64.urlsafe_b64encode(json.dumps({"alg": "none", "typ": "JWT"}).encode()).decode().rstrip("=")
        # The first character, as a change to the last may give invalid base64, which any decoder refuses.
        altered = f"{header}.{claims}.{'B' if signature.startswith('A') else 'A'}{signature[1:]}"
        yield Probe("a token with an altered signature", partial(_bad_token, "signature", altered))
        yield Probe("an unsigned token (alg: none)", partial(_bad_token, "signature", f"{unsigned}.{claims}."))
    if subject.mint is None:
        server.notes.append(
            "Expired and misaddressed tokens were not tried. That takes --as with an identity that has claims."
        )
        return
    for title, (cause, changes) in _MINTED.items():
        yield Probe(title, partial(_bad_token, cause, subject.mint(changes)))
    yield Probe("a token with no scope", partial(_no_scope, subject.mint({"claims": {"scope": ""}})))
    if not server.stateless:
        other = subject.mint({"claims": {"sub": "wirelab-other", "client_id": "wirelab-other"}})
        yield Probe("another user's token in a session", partial(_in_session, other))


def _bearer(server: Server) -> str | None:
    subject = server.subject
    headers = {name.lower(): value for name, value in subject.address.headers.items()}
    value = {**headers, **(subject.credentials() if subject.credentials else {})}.get("authorization") or ""
    return value[7:].strip() if value.lower().startswith("bearer ") else None


def _attempt(trial: Trial, token: str | None, query: str = "") -> tuple[Exchange | None, list[Frame]]:
    """Connects and lists. Gives the response that refused, or None if both were served, and the frames to show."""
    headers = {name: value for name, value in trial.server.subject.address.headers.items() if _is_routing(name)}
    if token:
        secrets.remember(token)
        headers["authorization"] = f"Bearer {token}"
    with trial.new_session(headers=headers | ONE_OFF, anonymous=True, query=query) as session:
        try:
            reply = session.open().request(trial.server.ordinary, {})
        except ConnectFailed as error:
            reply = error.reply
        exchange = reply.exchange or Exchange(0, "POST", session.address.url, {})
        frames = [frame for frame in session.transcript.frames if frame.kind == "http" and frame.exchange is exchange]
    return (None if reply.outcome == Outcome.OK else exchange), frames


def _is_routing(header: str) -> bool:
    return header.lower() in ("host", "origin", "user-agent")


def _anonymous(trial: Trial) -> None:
    server = trial.server
    refusal, frames = _attempt(trial, None)
    if refusal is None:
        if _bearer(server) and (other := _attempt(trial, _MADE_UP)[0]) and other.status == 401:
            trial.report(TOKEN_OPTIONAL, "a made-up token is refused, but a client with no token is served", *frames)
        return
    trial.explains_all = True
    server.protected = refusal.status != 0
    uses_oauth = _bearer(server) is not None or not server.answered
    if refusal.status == 401 and uses_oauth:
        _discovery(trial, refusal, frames)
    elif refusal.status not in (0, 401) and (_bearer(server) or "www-authenticate" in refusal.response_headers):
        trial.report(AUTH_STATUS, f"a request with no token got HTTP {refusal.status}, not 401", *frames)
    else:
        # A key in a header of the server's own is outside the protocol, and a bare 403 may be a firewall's.
        server.protected = False


def _discovery(trial: Trial, refusal: Exchange, frames: list[Frame]) -> None:
    server, url = trial.server, trial.server.subject.address.url
    challenge = refusal.response_headers.get("www-authenticate")
    named = re.search(r'resource_metadata\s*=\s*"?([^",\s]+)', challenge or "")
    candidates = [named[1]] if named else [_WELL_KNOWN + urlsplit(url).path.rstrip("/"), _WELL_KNOWN]
    if named and same_origin(url, named[1]) is None:
        server.notes.append(f"The resource metadata is on another origin, so it was not read: {one_line(named[1])}")
        return
    if server.answered and not has(server.revision, Feature.RESOURCE_METADATA):
        return  # that revision has no resource metadata
    with trial.new_session(anonymous=True) as session:
        document = next(
            filter(None, (_fetch(trial, session, same_origin(url, each) or url) for each in candidates)), None
        )
        frames = [*frames, *filter(None, [last_head(session)])]
    if document is None:
        lack = "no WWW-Authenticate header" if challenge is None else "no resource_metadata in its challenge"
        text = f"the 401 has {lack}, and no resource metadata is served, so clients cannot find where to log in"
        if named:
            text = f"the resource metadata that the 401 names, {one_line(named[1])}, cannot be read"
        trial.report(LOGIN_UNDISCOVERABLE, text, *frames)
    elif challenge is None and has(server.revision, Feature.CHALLENGE_REQUIRED):
        trial.report(LOGIN_UNDISCOVERABLE, "the 401 has no WWW-Authenticate header, which 2025-06-18 requires", *frames)
    elif not (isinstance(issuers := document.get("authorization_servers"), list) and issuers):
        trial.report(RESOURCE_METADATA, "the resource metadata lists no authorization_servers", *frames)
    elif not _covers(document.get("resource"), url):
        text = f"the resource metadata is for {show_json(document.get('resource'))}, not for this endpoint"
        trial.report(RESOURCE_METADATA, text, *frames, cause="resource")


def _fetch(trial: Trial, session: Session, url: str) -> Json | None:
    exchange = bare_request(session, "GET", url, {"accept": "application/json"}, trial.server.short_wait)
    if exchange is None or exchange.status != 200:
        return None
    bodies = [frame.data for frame in session.transcript.messages("received") if frame.exchange is exchange]
    document = json_in(bodies[0] if bodies else exchange.body)
    return document if isinstance(document, dict) else None


def _covers(resource: object, url: str) -> bool:
    """The host may be spelt another way (localhost, a public name before a proxy), so only paths are compared."""
    with contextlib.suppress(ValueError):
        if isinstance(resource, str) and origin(resource)[1]:
            return f"{urlsplit(url).path.rstrip('/')}/".startswith(f"{urlsplit(resource).path.rstrip('/')}/")
    return False


def _bad_token(cause: str, token: str, trial: Trial) -> None:
    if trial.server.takes_any_token:
        return
    refusal, frames = _attempt(trial, token)
    trial.explains_all = True
    if refusal is None:
        trial.server.takes_any_token = cause == "any"
        trial.report(BAD_TOKEN_ACCEPTED, f"{trial.probe.title} was accepted", *frames, cause=cause)
    elif refusal.status not in (0, 401):
        trial.report(AUTH_STATUS, f"{trial.probe.title} got HTTP {refusal.status}, not 401", *frames)


def _no_scope(token: str, trial: Trial) -> None:
    refusal, frames = _attempt(trial, token)
    if refusal and refusal.status not in (0, 200, 403):
        text = f"a valid token with no scope got HTTP {refusal.status}, not 403"
        trial.report(AUTH_STATUS, text, *frames, cause="scope")


def _in_query(token: str, trial: Trial) -> None:
    refusal, frames = _attempt(trial, None, urlencode({"access_token": token}))
    opened = dig(trial.sessions[-1].greeting.result, "capabilities") is not None
    if refusal is None or opened or (refusal.method == "POST" and not trial.server.streamable):
        trial.report(TOKEN_IN_QUERY, "a token in the query string was accepted", *frames)


def _in_session(token: str | None, trial: Trial) -> None:
    session = trial.connect()
    assert isinstance(session.transport, HttpTransport)
    if trial.server.takes_any_token or (token and trial.server.streamable and not session.session_id):
        return
    headers = {**ONE_OFF, "authorization": f"Bearer {token}" if token else None}
    reply = session.request(trial.server.ordinary, {}, Options(trial.server.short_wait, headers))
    if reply.outcome == Outcome.OK:
        frames = [frame for frame in session.transcript.frames if frame.exchange is reply.exchange]
        trial.report(SESSION_SHARED if token else SESSION_IS_LOGIN, f"{trial.probe.title} was served", *frames[:3])
    elif not token and session.session_id:
        for method in ("GET", "DELETE"):
            exchange = in_session(session, method, headers)
            if exchange and exchange.status < 300:
                trial.report(
                    SESSION_IS_LOGIN, f"a {method} in a session, with no token, was served", last_head(session)
                )
