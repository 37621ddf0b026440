"""Probes how a server treats missing and bad tokens."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from wirelab._util import secrets
from wirelab.check.probes import resource_metadata
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.endpoints import in_session
from wirelab.check.probes.resource_metadata import other_headers
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import ONE_OFF, Trial, last_head, succeeded
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules import Rule
from wirelab.protocol.session.reply import ConnectFailed
from wirelab.protocol.wire.frames import Exchange, Frame

family = ProbeFamily("Authorization")

AUTH_STATUS = family.rule(
    "auth-status",
    "fail",
    "A missing or invalid token gets 401, too few scopes get 403, and a malformed header 400 or 401.",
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
NO_CHALLENGE = family.variant(
    AUTH_STATUS,
    "fail",
    "The 401 for an invalid token has a `Bearer` challenge.",
    "Authorization: Token Handling",
    'Send WWW-Authenticate: Bearer error="invalid_token".',
)
# OAuth is a SHOULD, so its MUSTs do not bind a server that has a scheme of its own.
_WITHOUT_OAUTH = {
    rule: family.variant(rule, "warn", f"{requirement}, with a scheme other than OAuth too.", "")
    for rule, requirement in (
        (AUTH_STATUS, "A missing or invalid token gets 401"),
        (BAD_TOKEN_ACCEPTED, "A token that is made up or altered is refused"),
        (SESSION_IS_LOGIN, "Every request needs a token"),
    )
}

_MADE_UP = "wirelab-made-up-token"
_MINTED: dict[str, tuple[str, Json]] = {
    "an expired token": ("expiry", {"expires_in": -3600}),
    "a token that is not valid yet": ("expiry", {"not_before": 3600, "expires_in": 7200}),
    "a token for another audience": ("audience", {"claims": {"aud": "https://wirelab.invalid/mcp"}}),
    "a token from another issuer": ("issuer", {"claims": {"iss": "https://wirelab.invalid"}}),
    "a token signed with a foreign key": ("signature", {"sign": "foreign"}),
}


@dataclass
class _Guard:
    """What the probes have learnt about how the server guards itself."""

    is_closed: bool = False  # it refuses a client with no token
    lets_anyone_in: bool = False  # but only after the greeting
    uses_oauth: bool = False
    takes_any_token: bool = False

    def rule(self, rule: Rule) -> Rule:
        return rule if self.uses_oauth else _WITHOUT_OAUTH[rule]


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    access = server.access
    if server.on_stdio or (server.answered and not (access.credentials or access.address.headers)):
        return
    guard = _Guard()
    yield Probe("a request with no credentials", partial(_anonymous, guard))
    if not guard.is_closed:
        return
    yield Probe("a made-up token", partial(_bad_token, guard, "any", _MADE_UP))
    yield Probe("an Authorization header with no token in it", partial(_bad_token, guard, "any", ""))
    if (token := _bearer(server)) is None or not server.answered:
        return
    if not server.stateless:
        yield Probe("a request in a session, with no token", partial(_in_session, guard, None))
    yield Probe("a token in the query string", partial(_in_query, guard, token), risky=True)
    if token.count(".") != 2:
        yield Probe("a token that is cut short", partial(_bad_token, guard, "signature", token[:-1]))
    else:
        header, claims, signature = token.split(".")
        unsigned = base64.urlsafe_b64encode(json.dumps({"alg": "none", "typ": "JWT"}).encode()).decode().rstrip("=")
        # The first character, as a change to the last may give invalid base64, which any decoder refuses.
        altered = f"{header}.{claims}.{'B' if signature.startswith('A') else 'A'}{signature[1:]}"
        yield Probe("a token with an altered signature", partial(_bad_token, guard, "signature", altered))
        yield Probe("an unsigned token (alg: none)", partial(_bad_token, guard, "signature", f"{unsigned}.{claims}."))
    if access.mint is None:
        server.notes.append(
            "Expired and misaddressed tokens were not tried. That takes --as with an identity that has claims."
        )
        return
    for title, (cause, changes) in _MINTED.items():
        yield Probe(title, partial(_bad_token, guard, cause, access.mint(changes)))
    yield Probe("a token with no scope", partial(_no_scope, guard, access.mint({"claims": {"scope": ""}})))
    if not server.stateless:
        other = access.mint({"claims": {"sub": "wirelab-other", "client_id": "wirelab-other"}})
        yield Probe("another user's token in a session", partial(_in_session, guard, other))


def _bearer(server: Server) -> str | None:
    access = server.access
    headers = {name.lower(): value for name, value in access.address.headers.items()}
    value = {**headers, **(access.credentials() if access.credentials else {})}.get("authorization") or ""
    return value[7:].strip() if value.lower().startswith("bearer ") else None


class _Attempt(NamedTuple):
    refusal: Exchange | None  # None if the client could connect and list
    frames: list[Frame]
    got_in: bool  # it got an SSE stream, or a greeting


def _attempt(trial: Trial, authorization: str | None, query: str = "") -> _Attempt:
    """Connects and lists, with this Authorization header in place of the user's."""
    headers = other_headers(trial.server) | ONE_OFF
    if authorization:
        headers["authorization"] = authorization
    with trial.new_session(headers=headers, anonymous=True, query=query) as session:
        try:
            reply = session.open().request(trial.server.ordinary, {})
        except ConnectFailed as error:
            reply = error.reply
        exchange = reply.exchange or Exchange(0, "POST", session.address.url, {})
        frames = [frame for frame in session.transcript.frames if frame.kind == "http" and frame.exchange is exchange]
    got_in = bool(session.greeting.frame) or (
        exchange.method == "POST" and exchange.status > 0 and not trial.server.streamable
    )
    return _Attempt(None if reply.outcome == Outcome.OK else exchange, frames, got_in)


def _anonymous(guard: _Guard, trial: Trial) -> None:
    server = trial.server
    refusal, frames, guard.lets_anyone_in = _attempt(trial, None)
    if refusal is None:
        has_other_key = any(map(secrets.is_secret_name, other_headers(server)))
        if _bearer(server) and not has_other_key:
            other = _attempt(trial, f"Bearer {_MADE_UP}").refusal
            if other and other.status == 401:
                trial.report(
                    TOKEN_OPTIONAL, "a made-up token is refused, but a client with no token is served", *frames
                )
        return
    trial.explains_all = True
    # A key in a header of the server's own is outside the protocol, and a bare 403 may be a firewall's.
    is_challenge = "www-authenticate" in refusal.response_headers or (refusal.status == 401 and not server.answered)
    if refusal.status and (_bearer(server) or is_challenge):
        guard.is_closed, guard.uses_oauth = True, resource_metadata.follow(trial, refusal, frames)
        if refusal.status != 401:
            trial.report(
                guard.rule(AUTH_STATUS), f"a request with no token got HTTP {refusal.status}, not 401", *frames
            )


def _bad_token(guard: _Guard, cause: str, token: str, trial: Trial) -> None:
    """An empty token is a malformed header. 400 is the status for that, but a server may see a missing token in it."""
    if token and guard.takes_any_token:
        return
    secrets.remember(token)
    refusal, frames, _ = _attempt(trial, f"Bearer {token}".strip())
    title, trial.explains_all = trial.probe.title, True
    challenge = refusal.response_headers.get("www-authenticate", "").lower() if refusal else ""
    if refusal is None:
        guard.takes_any_token |= token == _MADE_UP
        trial.report(guard.rule(BAD_TOKEN_ACCEPTED), f"{title} was accepted", *frames, cause=cause)
    elif refusal.status not in ((0, 401) if token else (0, 400, 401)):
        text = f"{title} got HTTP {refusal.status}, not {'401' if token else '400 or 401'}"
        trial.report(guard.rule(AUTH_STATUS), text, *frames)
    elif token and refusal.status and guard.uses_oauth and "bearer" not in challenge:
        trial.report(NO_CHALLENGE, f"the 401 for {title} has no Bearer challenge", *frames, cause="challenge")


def _no_scope(guard: _Guard, token: str, trial: Trial) -> None:
    secrets.remember(token)
    refusal, frames, _ = _attempt(trial, f"Bearer {token}")
    if refusal and refusal.status not in (0, 200, 403):
        text = f"a valid token with no scope got HTTP {refusal.status}, not 403"
        trial.report(guard.rule(AUTH_STATUS), text, *frames, cause="scope")


def _in_query(guard: _Guard, token: str, trial: Trial) -> None:
    refusal, frames, got_in = _attempt(trial, None, urlencode({"access_token": token}))
    if refusal is None or (got_in and not guard.lets_anyone_in):
        trial.report(TOKEN_IN_QUERY, "a token in the query string was accepted", *frames)


def _in_session(guard: _Guard, token: str | None, trial: Trial) -> None:
    session = trial.connect()
    if guard.takes_any_token or (token and trial.server.streamable and not session.session_id):
        return
    headers = {**ONE_OFF, "authorization": f"Bearer {token}" if token else None, "cookie": None}
    call = trial.ask(trial.server.ordinary, {}, headers=headers, owed=False)
    if succeeded(call):
        trial.report(SESSION_SHARED if token else guard.rule(SESSION_IS_LOGIN), f"{trial.probe.title} was served", call)
    elif not token and session.session_id and not guard.lets_anyone_in:
        for method in ("GET", "DELETE"):
            exchange = in_session(session, method, headers)
            if exchange and exchange.status < 300:
                text = f"a {method} in a session, with no token, was served"
                trial.report(guard.rule(SESSION_IS_LOGIN), text, last_head(session))
