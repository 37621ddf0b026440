"""Finds out whether a server has survived a probe, and which requests went unanswered."""

import re
from collections.abc import Iterator
from time import sleep

from wirelab._util.text import one_line
from wirelab.check.probes.base import ProbeFamily
from wirelab.check.probes.trial import Trial, code, finish, is_unheard, proof, succeeded
from wirelab.protocol.outcomes import ENDED_BY_SERVER, Cause, Outcome
from wirelab.protocol.rules import Violation
from wirelab.protocol.rules.conversation import id_key
from wirelab.protocol.session import ConnectFailed, Reply, Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("Staying alive")

CRASH = family.rule(
    "crash",
    "fail",
    "Nothing that a client sends ends the server, or its ability to serve.",
    "JSON-RPC 2.0: Response object",
    "Catch errors around each message, answer with a JSON-RPC error, and go on reading.",
)
HANG = family.rule(
    "hang",
    "fail",
    "The server goes on answering.",
    "JSON-RPC 2.0: Response object",
    "Release locks and reset the parser on every error path, and never wait in the loop that reads.",
)
NO_REPLY = family.rule(
    "no-reply",
    "fail",
    "Every request gets a reply.",
    "JSON-RPC 2.0: Response object",
    "Send a result or an error for every message that has an id, on every path.",
)
SESSION_DROPPED = family.rule(
    "session-dropped",
    "warn",
    "One odd request does not end its session.",
    "",
    "Refuse the request and keep the session: a client loses all its state with it.",
)

NOTICES_LEAVING = 0.5  # seconds that a server may take to see that a client has gone
_LAST_WORDS = 1000  # characters of the log, which hold a stack trace's last frames
_MOST_RELISTED = 1_000_000  # bytes; to list every tool after each call of each tool would cost their number squared
_FAILURE = re.compile(r"error|exception|panic", re.I)
_UNANSWERED = ("timeout", "disconnected", "invalid", "silence")


def is_lost(call: Call) -> bool:
    reply = call.reply
    return reply.outcome in _UNANSWERED or (reply.outcome == Outcome.HTTP_ERROR and reply.status >= 500)


def _was_forgotten(call: Call) -> bool:
    """Whether a session was gone by its first plain request, as when each of several workers keeps its own."""
    is_plain = call.message["method"] in ("ping", "tools/list") and code(call) != -32601
    return is_plain and call.reply.status == 404 and call.session.session_id is not None


def survived(trial: Trial) -> bool:
    """Whether the trial's own connection still works. If not, its probe is blamed."""
    server, session = trial.server, trial.session
    lost = [call for call in trial.owed if is_lost(call)]
    if forgotten := next(filter(_was_forgotten, trial.owed[:1]), None):
        trial.found, trial.explains_all, trial.broke_it = [], True, True
        text = f"the server forgets a session at once, again and again: {forgotten.reply.describe()}"
        trial.report(CRASH, text, forgotten, cause="forgotten")
        return False
    if not server.answered and not session.router.ended:
        return True  # no request is known to work, so none can show a change
    # `ping` is often answered by a library, in front of the part that broke.
    is_worth_listing = lost or (trial.probe.risky and (not trial.probe.tool or server.relisted_bytes < _MOST_RELISTED))
    method = server.ordinary if is_worth_listing else server.heartbeat
    call = session.prepare(method, {}, Options(timeout=server.patience))
    if succeeded(finish(call)):
        server.relisted_bytes += len(call.reply.frame.data) if call.reply.frame else 0
        return True
    # It may be we who stood still, with the reply waiting to be read, or a gateway that stumbled.
    may_pass = is_unheard(call) or (server.streamable and is_lost(call)) or call.reply.status >= 500
    if may_pass and session.request(method, {}, Options(server.short_wait)).outcome == "ok":
        return True
    if call.reply.status == 404 and session.session_id:
        trial.found, trial.explains_all = [], True
        trial.report(SESSION_DROPPED, f"the server ended the session after {trial.probe.title}, twice", call)
    elif not (trial.left_running and call.reply.outcome == Outcome.TIMEOUT):
        _blame(trial, call.reply, session, [*_provocation(trial, call), *([] if lost else proof(call)[-1:])])
    return False


def still_connects(trial: Trial) -> bool:
    """Over HTTP: whether a new client is served. If not, the trial's probe is blamed."""
    server, before = trial.server, _provocation(trial, None)
    # A second try, as the server may not yet have noticed that the last client left.
    for pause, timeout in ((0.0, server.patience), (NOTICES_LEAVING, server.short_wait)):
        sleep(pause)
        with trial.new_session(timeout=timeout) as session:
            try:
                reply = session.open().request(server.ordinary, {})
            except ConnectFailed as error:
                reply = error.reply
        if reply.outcome == Outcome.OK or (
            reply.outcome == Outcome.RPC_ERROR and session.greeting.frame and not server.answered
        ):
            server.is_slow_to_let_go |= bool(pause)
            return True
    heads = [frame for frame in session.transcript.frames if frame.kind == "http" and frame.exchange is reply.exchange]
    _blame(trial, reply, session, [*before, *heads])
    return False


def _provocation(trial: Trial, follow_up: Call | None) -> list[Frame]:
    """The last things that the probe sent."""
    frames = [frame for frame in trial.frames if frame.direction == "sent" and frame.kind != "note"]
    own = [frame for frame in frames if frame.kind == "message" or (frame.exchange and frame.exchange.method != "POST")]
    if lost := [call for call in trial.owed if is_lost(call)]:
        return proof(lost[0])[-1:]
    return [frame for frame in own if not (follow_up and frame.data is follow_up.data)][-3:]


def _blame(trial: Trial, reply: Reply, session: Session, frames: list[Frame]) -> None:
    probe, hangs = trial.probe, reply.outcome == Outcome.TIMEOUT or reply.cause is Cause.GARBLED
    if reply.outcome == Outcome.DISCONNECTED and not hangs:
        text = f"the server did not survive {probe.title}: {reply.detail}"
    elif hangs:
        text = f"after {probe.title}, the server stopped answering"
    else:
        text = f"after {probe.title}, ordinary requests fail: {reply.describe()}"
    ending = [frame for frame in session.transcript.frames if frame.kind == "note" and frame.direction == "received"]
    trial.found = [found for found in trial.found if found.rule is probe.fatal]
    trial.explains_all = trial.broke_it = True
    trial.log = trial.server.access.log() or session.transport.log()
    rule = probe.fatal or (HANG if hangs else CRASH)
    cause = "" if probe.fatal else probe.cause or probe.title
    # The same stack trace is the same fault, whichever probe was running when it struck.
    if rule is CRASH and _FAILURE.search(last_words := trial.log[-_LAST_WORDS:]):
        cause = trial.server.crash_causes.setdefault(last_words, cause)
    trial.report(rule, text, *frames, *ending[-1:], cause=cause)


def judge_ending(trial: Trial) -> None:
    """On stdio, for a probe that started a process of its own."""
    session = trial.session
    if session.router.ended and session.router.ended.cause in ENDED_BY_SERVER:
        _blame(trial, Reply().lost(session.router.ended), session, _provocation(trial, None))


def lost_replies(trial: Trial) -> Iterator[Violation]:
    """Asked once the connection has closed, so that a reply which was merely late is not counted."""
    probe = trial.probe
    for call in trial.owed:
        if is_lost(call) and not _came_late(call):
            method, title = one_line(call.message["method"]), trial.probe.title
            what = title if title.startswith(("a ", "an ")) and len(trial.owed) == 1 else f"{method} (probe: {title})"
            text = f"{what} was not answered: {call.reply.describe()}"
            yield NO_REPLY.broken(
                text, *proof(call), cause=probe.cause or title, subject=probe.subject, tool=probe.tool
            )
            return


def _came_late(call: Call) -> bool:
    if call.session.transport.replies_in_response or call.reply.outcome == Outcome.INVALID:
        return False
    replies = (frame for frame in call.session.transcript.messages("received") if frame.is_reply)
    closed = call.session.transport.stdin_closed_at
    return any(
        id_key(frame.message.get("id")) == id_key(call.id) and call.reply.started < frame.at < (closed or frame.at + 1)
        for frame in replies
    )
