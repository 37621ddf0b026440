"""Probes HTTP sessions, and clients that come and go."""

import contextlib
import secrets
from collections.abc import Iterator
from functools import partial
from time import perf_counter, sleep
from urllib.parse import parse_qsl, urlencode, urlsplit

from wirelab._util.text import show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.endpoints import in_session
from wirelab.check.probes.liveness import NOTICES_LEAVING, SESSION_DROPPED
from wirelab.check.probes.malformed import HTTP_500
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import ONE_OFF, Trial, confirmed, last_head, start, succeeded
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules.http import TWO_STREAMS
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.session.reply import ConnectFailed, RevisionRefused
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.sse import SseTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import dig

family = ProbeFamily("Sessions")

ONE_CLIENT = family.rule(
    "one-client-only",
    "fail",
    "Clients come, overlap and go without disturbing each other.",
    "Transports: Streamable HTTP",
    "Make a transport and a session for each client, and end only that one when it leaves.",
)
AT_CAPACITY = family.variant(
    ONE_CLIENT,
    "warn",
    "A second client is not turned away as one too many, with 503.",
    "",
    "Allow more sessions: a host often opens several.",
)
LEAVING_BREAKS = family.rule(
    "leaving-client",
    "fail",
    "A client that leaves in the middle of a request does the server no harm.",
    "Transports: Streamable HTTP",
    "Catch the error from writing to a closed stream, inside the task of that one request.",
)
DEAD_SESSION = family.rule(
    "dead-session",
    "fail",
    "A session that has ended gets 404.",
    "Transports: Session Management",
    "Forget the session on DELETE, and answer 404 for an id that you do not know: clients reconnect only on 404.",
)
ANY_SESSION = family.rule(
    "any-session",
    "warn",
    "A session id that was never issued gets 404, and a missing one is refused.",
    "Transports: Session Management",
    "Look the id up. Answer 404 if it is unknown, so that clients reconnect after a restart, and 400 if it is absent.",
)
STREAM_NOT_FREED = family.rule(
    "stream-not-freed",
    "warn",
    "A client whose GET stream has dropped can open another.",
    "",
    "Forget the stream when its connection closes, or let a new one replace it.",
)
GUESSABLE = family.rule(
    "guessable-session",
    "warn",
    "Session ids cannot be guessed.",
    "Transports: Session Management",
    "Use a random UUID.",
)
REPLAYED = family.variant(
    TWO_STREAMS,
    "fail",
    "Resuming a stream replays only that stream's messages.",
    "Transports: Resumability and Redelivery",
)

_OLDER = "2025-03-26"
_REOPEN_WAIT = 3.0  # seconds in which a server must see that the stream has dropped; clients reconnect sooner


@family.probes(Stage.AFTER_CALLS)
def shared(server: Server) -> Iterator[Probe]:
    if server.streamable and not server.stateless and server.slow:
        yield Probe("resuming a stream with Last-Event-ID", _resume, risky=True)


@family.probes(Stage.CLIENTS)
def apart(server: Server) -> Iterator[Probe]:
    if server.on_stdio or not server.answered:
        return
    if not server.stateless:
        yield Probe("a second client coming and going", confirmed(ONE_CLIENT, _second_client), fatal=ONE_CLIENT)
        if server.streamable:
            yield Probe("ending a session with DELETE", _delete, fatal=LEAVING_BREAKS)
        yield Probe("a session id that was never issued", _unknown_session, cause="session")
        if server.streamable:
            yield Probe("a GET or DELETE with a wrong session or event id", _wrong_ids, True, "session")
            yield Probe("a GET stream that drops and is opened again", _reopen, fatal=LEAVING_BREAKS)
            yield Probe("a DELETE during a request", partial(_leave, True), True, fatal=LEAVING_BREAKS)
    yield Probe("a client hanging up during a request", partial(_leave, False), True, fatal=LEAVING_BREAKS)
    if server.on_loopback:
        yield Probe("a client hanging up halfway through its request's body", _half, True, fatal=LEAVING_BREAKS)


def _connect_differently(trial: Trial) -> Session:
    """In an older revision if it can, to show a server that keeps one revision for all of its clients."""
    try:
        return trial.connect(_OLDER)
    except RevisionRefused:
        return trial.connect()


def _second_client(trial: Trial) -> None:
    if trial.sessions:  # a second look, for which the server needs a moment to see the first clients leave
        trial.close()
        sleep(NOTICES_LEAVING)
    trial.server.one_client_only = False
    first, method = trial.connect(), trial.server.heartbeat
    try:
        second = _connect_differently(trial)
    except ConnectFailed as error:
        trial.explains_all = trial.server.one_client_only = True
        text = f"a second client cannot connect while one is connected: {error}"
        trial.report(
            AT_CAPACITY if error.reply.status == 503 else ONE_CLIENT,
            text,
            last_head(trial.sessions[-1]),
            error.reply.frame,
        )
        return
    ids = first.session_id, second.session_id
    if ids[0] and ids[0] == ids[1]:
        trial.report(GUESSABLE, "two clients were given the same session id", last_head(second))
    elif ids[0] and ids[1] and is_guessable(ids[0], ids[1]):
        trial.report(
            GUESSABLE,
            f"session ids can be guessed: {show_json(ids[0])} was followed by {show_json(ids[1])}",
            last_head(second),
        )
    for event in ("connected", "left"):
        call = trial.ask(method, {}, owed=False, session=first)
        if not succeeded(call):
            trial.explains_all = trial.server.one_client_only = True
            trial.report(ONE_CLIENT, f"a client stopped working when another {event}: {call.reply.describe()}", call)
            return
        second.close()


def is_guessable(first: str, second: str) -> bool:
    """Whether two ids that were given one after the other are short, or nearly the same."""
    return len(first) < 12 or sum(a != b for a, b in zip(first, second, strict=False)) < 6


def _unknown_session(trial: Trial) -> None:
    session, forged = trial.connect(), secrets.token_hex(16)
    if isinstance(session.transport, SseTransport):
        url = urlsplit(real := session.transport.post_url)
        query = parse_qsl(url.query)
        if not any("session" in name.lower() for name, _ in query):
            return
        forged_query = urlencode([(name, forged if "session" in name.lower() else value) for name, value in query])
        session.transport.post_url = url._replace(query=forged_query).geturl()
        call = trial.prepare(trial.server.heartbeat, {}, headers=ONE_OFF, owed=False).send()
        session.transport.post_url, call.inbox = real, None
        call.wait()
    elif session.session_id:
        call = trial.ask(trial.server.heartbeat, {}, headers={"mcp-session-id": forged}, owed=False)
    else:
        return
    if call.reply.status >= 500 and not trial.server.can_end_sessions:
        trial.report(
            HTTP_500, f"a session id that was never issued got HTTP {call.reply.status}", call, cause="session"
        )
    elif 200 <= call.reply.status < 300 and call.reply.error is None:
        trial.report(ANY_SESSION, "a request with a session id that was never issued was accepted", call)
    elif trial.server.streamable and call.reply.status not in (0, 404) and not trial.server.can_end_sessions:
        trial.report(ANY_SESSION, f"an unknown session id got HTTP {call.reply.status}, not 404", call, cause="status")
    if session.session_id:
        call = trial.ask(trial.server.ordinary, {}, headers={"mcp-session-id": None}, owed=False)
        if succeeded(call):
            trial.report(ANY_SESSION, "the server issues session ids, and serves a request with none", call)


def _wrong_ids(trial: Trial) -> None:
    session = trial.connect()
    wrong = [(method, "mcp-session-id", value) for method in ("GET", "DELETE") for value in (None, "0" * 32)]
    if any(frame.event_id for frame in session.transcript.frames):
        wrong.append(("GET", "last-event-id", "wirelab"))
    for method, name, value in wrong if session.session_id else []:
        exchange = in_session(session, method, {name: value})
        if exchange and exchange.status == 500:
            text = f"a {method} with {'an unknown' if value else 'no'} {name.title()} got HTTP 500"
            trial.report(HTTP_500, text, last_head(session), cause="session")


def _reopen(trial: Trial) -> None:
    session = trial.connect()
    if not (first := in_session(session, "GET")) or first.status != 200:
        return
    deadline = perf_counter() + _REOPEN_WAIT
    sleep(0.05)
    while (again := in_session(session, "GET")) and again.status == 409 and perf_counter() < deadline:
        sleep(0.25)
    if again and again.status == 409:
        text = f"{_REOPEN_WAIT:g} s after a GET stream dropped, another was still refused with 409"
        trial.report(STREAM_NOT_FREED, text, last_head(session))
    elif (call := trial.ask(trial.server.heartbeat, {}, owed=False)).reply.status in (400, 404):
        trial.report(SESSION_DROPPED, "the server ended the session when its GET stream dropped", call)


def _send_delete(trial: Trial, session: Session) -> int:
    assert isinstance(session.transport, StreamableHttpTransport)
    with contextlib.suppress(Disconnected, TimedOut):
        deadline = perf_counter() + trial.server.long_wait
        return session.transport.delete(session.headers(None, PLAIN), deadline).exchange.status
    return 0


def _delete(trial: Trial) -> None:
    session = trial.connect()
    if session.session_id is None:
        return
    status, head = _send_delete(trial, session), last_head(session)
    if 200 <= status < 300:
        trial.server.can_end_sessions = True
        call = trial.ask(trial.server.heartbeat, {}, headers=ONE_OFF, owed=False)
        if call.reply.status != 404:  # the session may take a moment to go
            sleep(NOTICES_LEAVING)
            call = trial.ask(trial.server.heartbeat, {}, headers=ONE_OFF, owed=False)
        if call.reply.status != 404:
            got = "was still served" if succeeded(call) else f"got HTTP {call.reply.status or 'no answer'}"
            trial.report(DEAD_SESSION, f"after DELETE, a request in the ended session {got}, not 404", head, call)
    elif status != 405:
        text = f"DELETE of a live session got {f'HTTP {status}' if status else 'no answer'}, neither a success nor 405"
        trial.report(HTTP_500, text, head, cause="delete")


def _leave(politely: bool, trial: Trial) -> None:
    server, session = trial.server, trial.connect()
    if politely and session.session_id is None:
        return
    slow = server.slow
    request = ("tools/call", slow.params | {"_meta": {"progressToken": "leaving"}}) if slow else (server.ordinary, {})
    call = trial.prepare(*request, patient=True, owed=False)
    if slow:
        start(call)
        sleep(slow.reply.seconds / 4)
    else:
        call.send()
    if politely:
        _send_delete(trial, session)
    call.abandon(Outcome.SILENCE, "the client left")
    if isinstance(session.transport, SseTransport):
        session.transport.cut()
    # The harm comes when the server has something to send.
    sleep(slow.reply.seconds * 0.9 if slow else 0.05)


def _half(trial: Trial) -> None:
    trial.connect()
    call = trial.prepare(trial.server.ordinary, {}, owed=False).send(half=True)
    sleep(0.03)
    call.abandon(Outcome.SILENCE, "the client left")


def _resume(trial: Trial) -> None:
    """Replays the slow call's stream, after which there have been others."""
    session, slow = trial.session, trial.server.slow
    assert slow
    assert isinstance(session.transport, StreamableHttpTransport)
    first = next((frame for frame in slow.reply.notifications if frame.event_id), None)
    if first is None or slow.reply.frame is None or first not in session.transcript.frames:
        return
    own = {frame.event_id for frame in session.transcript.frames if frame.exchange is first.exchange}
    others = {frame.event_id for frame in session.transcript.frames} - own - {None}
    deadline = perf_counter() + 0.5
    with contextlib.suppress(Disconnected, TimedOut):
        stream = session.transport.get(session.headers(None, PLAIN), deadline, first.event_id)
        if stream.head(deadline).status != 200:
            stream.drain(deadline)  # it may refuse, and then it has replayed nothing
            return
        while frame := stream.next(deadline):
            foreign_reply = frame.is_reply and frame.message.get("id") != dig(slow.reply.frame.message, "id")
            if frame.kind == "message" and (frame.event_id in others or foreign_reply):
                trial.explains_all = True
                trial.report(REPLAYED, "resuming one stream replayed a message of another", first, frame)
                stream.close()
