"""Opens the first connection, and names the fault if it cannot be opened."""

import contextlib
import threading
from collections.abc import Callable
from time import perf_counter

import psutil

from wirelab.check.probes.base import ProbeFamily
from wirelab.check.probes.trial import Trial, last_head, succeeded
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS
from wirelab.protocol.rules import judge
from wirelab.protocol.rules.framing import LINE_FRAMING, SSE_FRAMING
from wirelab.protocol.rules.http import SSE_ENDPOINT
from wirelab.protocol.session import ConnectFailed, RevisionRefused, Session, opening
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("Connecting")

CANNOT_CONNECT = family.rule(
    "cannot-connect",
    "fail",
    "A server that answers lets a client complete the handshake, or `server/discover`.",
    "Lifecycle: Initialization",
    "Answer initialize with a protocolVersion, capabilities and serverInfo, and accept notifications/initialized.",
)
REPLY_WITHHELD = family.rule(
    "reply-withheld",
    "fail",
    "A reply is sent at once, and where the client reads: on stdout, or on the SSE transport's stream.",
    "Transports: stdio",
    "Write each message to stdout, or to the event stream, and flush it.",
)
DISCOVER_MISSING = family.rule(
    "discover-missing",
    "fail",
    "A server that speaks 2026-07-28 answers `server/discover`.",
    "Discovery",
    "Answer server/discover with supportedVersions and capabilities.",
)

_GLANCE = 0.5  # seconds between looks at a silent server; long enough for its CPU time to move if it is at work
_NOT_MCP_HERE = (404, 405, 407, 421, 429, 502, 503, 504)


def connect(trial: Trial, exact: bool, give_up: Callable[[], bool], lists_first: bool) -> None:
    """Opens the trial's session, or raises ConnectFailed. A fault that explains a silence ends the wait early."""
    server = trial.server
    session = trial.session = trial.new_session(timeout=server.opening_wait)
    session.open_transport()
    if lists_first:  # only a process's first request can show that it needs none before it
        session.tell(trial.prepare("tools/list", {}, owed=False).message)
        trial.let_it_read()
    over = threading.Event()
    spawn(_watch, trial, over, give_up)
    try:
        session.greeting = opening.discover(session) if session.stateless else opening.handshake(session, exact)
    except ConnectFailed as error:
        if session.stateless and error.reply.outcome in (Outcome.RPC_ERROR, Outcome.HTTP_ERROR):
            _without_discover(trial, error)
        elif not session.stateless and error.reply.outcome == Outcome.TIMEOUT:
            _misplaced_reply(trial)  # with a short --timeout, the watch may still have been giving it time
        raise
    finally:
        over.set()
    trial.let_it_read()
    session.timeout = server.long_wait
    server.revision, server.greeting = session.revision, session.greeting


def _without_discover(trial: Trial, error: ConnectFailed) -> None:
    if error.reply.status not in DENIALS:
        call = trial.ask("tools/list", {}, owed=False)
        if succeeded(call) and dig(call.reply.result, "resultType") and dig(call.reply.result, "cacheScope"):
            text = f"the server serves {NEWEST_STATELESS} requests, but not server/discover: {error.reply.describe()}"
            trial.report(DISCOVER_MISSING, text, error.reply.frame, call)


def _watch(trial: Trial, over: threading.Event, give_up: Callable[[], bool]) -> None:
    session, transport = trial.session, trial.session.transport
    used, experimented, half_seen_at = -1.0, session.stateless, float("inf")
    while not over.wait(_GLANCE):
        if _is_reply_under_way(session):
            half_seen_at = min(half_seen_at, perf_counter())
            if perf_counter() - half_seen_at < trial.server.patience:
                continue
        # A copy that has said nothing yet may still be starting, however quick the first one was.
        has_started = not trial.server.on_stdio or any(
            each.is_reply for each in session.transcript.messages("received")
        )
        if (has_started and give_up()) or (not session.stateless and _misplaced_reply(trial)):
            session.router.on_disconnect(Disconnected("no usable reply came", Cause.CLOSED))
            return
        if isinstance(transport, StdioTransport) and transport.process and not experimented:
            # While it works it may still be starting, and a second copy would only slow it down.
            before, used = used, cpu_seconds(processes.tree(transport.process.pid))
            if experimented := used == before:
                _experiment(trial, over)


def cpu_seconds(members: list[psutil.Process]) -> float:
    with contextlib.suppress(psutil.Error):
        return sum(sum(member.cpu_times()[:2]) for member in members if processes.is_alive(member))
    return 0.0


def _is_greeting(data: bytes) -> bool:
    return dig(json_in(data), "result", "protocolVersion") is not None


def _is_reply_under_way(session: Session) -> bool:
    """A line may come in two writes, and a server may log its reply before it sends it."""
    if not isinstance(transport := session.transport, StdioTransport):
        return False
    return any(map(_is_greeting, [transport.lines.unfinished, *transport.log().encode(errors="replace").splitlines()]))


def _misplaced_reply(trial: Trial) -> bool:
    """Whether the answer to `initialize` has come, in a form or a place that no client would take."""
    session, transport = trial.session, trial.session.transport
    frames, sent = list(session.transcript.frames), session.transcript.messages("sent")[:1]
    if trial.found or session.transport.replies_in_response or session.revision != session.transcript.revision:
        return bool(trial.found)
    received = [frame for frame in frames if frame.direction == "received" and b'"protocolVersion"' in frame.data]
    if any(frame.is_reply and frame.message.get("id") == 1 and _on_stream(frame) for frame in received):
        return False
    if isinstance(transport, StdioTransport):
        if _is_greeting(transport.lines.unfinished):
            trial.report(LINE_FRAMING, "a message has no newline after it, so clients wait for ever", *sent)
        # Many servers log what they send, so the copy counts only if nothing has followed it on stdout.
        elif not received and any(_is_greeting(line.encode()) for line in transport.log().splitlines()):
            trial.report(REPLY_WITHHELD, "the server writes its replies to stderr, not stdout", *sent)
    elif received and not any(map(_on_stream, received)):
        trial.report(REPLY_WITHHELD, "the reply came in the POST's response, not on the event stream", received[0])
    return bool(trial.found or received)


def _on_stream(frame: Frame) -> bool:
    return frame.exchange is None or frame.exchange.method == "GET"


def _experiment(trial: Trial, over: threading.Event) -> None:
    """Gives a second copy `initialize` with LSP's header before it, and then the end of its input."""
    body = encode(envelopes.request(1, "initialize", envelopes.initialize_params(NEWEST_HANDSHAKE, {})))
    with contextlib.suppress(ConnectFailed), trial.new_session(judged=False) as copy:
        assert isinstance(copy.transport, StdioTransport)
        copy.open_transport().transport.send(b"Content-Length: %d\r\n\r\n%b" % (len(body) + 1, body), None, {}, 0)
        if over.wait(min(trial.server.short_wait, trial.server.opening_wait / 3)):
            copy.transport.cut()
        closed_at = perf_counter()
    answers = copy.transcript.messages("received")
    greetings = [frame for frame in answers if _is_greeting(frame.data)]
    if greetings and answers[0].data.lower().startswith(b"content-length") and not over.is_set():
        text = "the server frames messages with LSP's Content-Length headers, not lines, so the handshake hangs"
        trial.report(LINE_FRAMING, text, *answers[:1], greetings[0])
    elif greetings and greetings[0].at > closed_at and not over.wait(_GLANCE):
        notes = [frame for frame in copy.transcript.frames if frame.kind == "note"]
        text = "the server holds its reply back until its stdin closes: it does not flush, or it reads to the end first"
        trial.report(REPLY_WITHHELD, text, *notes[:1], greetings[0])


def explain(trial: Trial, error: ConnectFailed) -> bool:
    """Names the fault that kept a closed session from opening, if none is known. False if nothing answered as MCP."""
    session, reply = trial.session, error.reply
    received = session.transcript.messages("received")
    if reply.cause is Cause.EXITED:  # a server that cannot start may say why in a message of its own
        received = [frame for frame in received if not _is_unprompted(frame)]
    garbled = any(b'"jsonrpc"' in frame.data or b'"protocolVersion"' in frame.data for frame in received)
    stream = next((frame for frame in session.transcript.frames if _is_open_stream(frame)), None)
    head, failing = last_head(session), [found for found in judge(session.transcript) if found.rule.level == "fail"]
    if not garbled and (trial.server.on_stdio or not (stream or _answers_as_mcp(session, error))):
        return False
    if (
        failing
        and reply.outcome in (Outcome.TIMEOUT, Outcome.INVALID, Outcome.DISCONNECTED)
        and (garbled or not trial.server.on_stdio)
    ):
        return True
    if any(found.rule is SSE_FRAMING for found in failing):
        return True
    sent = session.transcript.messages("sent")
    if stream and not trial.server.streamable and (not sent or reply.status in (404, 405)):
        text = f"the URL of the endpoint event takes no messages: {reply.describe()}" if sent else reply.describe()
        trial.report(SSE_ENDPOINT, text, head)
    else:
        trial.report(
            CANNOT_CONNECT, f"no connection can be completed: {error.problem}", *sent[-1:], reply.frame or head
        )
    trial.log = session.transport.log()
    return True


def _is_unprompted(frame: Frame) -> bool:
    """Whether it is a notification, or an error that answers no request."""
    return frame.is_notification or (frame.is_reply and "error" in frame.message and frame.message.get("id") is None)


def _is_open_stream(frame: Frame) -> bool:
    exchange = frame.exchange
    return frame.kind == "http" and bool(exchange and (exchange.status, exchange.content_type) == (200, EVENT_STREAM))


def _answers_as_mcp(session: Session, error: ConnectFailed) -> bool:
    """A wrong URL, a gateway with nothing behind it and a login page say nothing about the server."""
    exchange = error.reply.exchange
    if exchange is None or exchange.status in (*_NOT_MCP_HERE, *DENIALS):
        return False
    if 300 <= exchange.status < 400:
        return same_origin(exchange.url, exchange.response_headers.get("location", "")) is not None
    if exchange.method == "GET":
        return exchange.status >= 500 or b"event:" in exchange.body
    return isinstance(error, RevisionRefused) or exchange.status >= 300 or exchange.content_type != "text/html"
