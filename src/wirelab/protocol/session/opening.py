"""Begins a conversation in either era, or says in one sentence why it cannot begin."""

from time import perf_counter

from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import INVALID_PARAMS, Cause, Outcome
from wirelab.protocol.revisions import HANDSHAKE_REVISIONS, NEWEST_HANDSHAKE, SSE, STREAMABLE_HTTP
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import PLAIN, Options
from wirelab.protocol.session.reply import (
    DENIALS,
    WANTS_CREDENTIALS,
    ConnectFailed,
    Reply,
    RevisionRefused,
    describe_status,
)
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.transports.base import WANTS_CERTIFICATE, Disconnected, TimedOut
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode

ERA_PROBE_ID = "era"  # nobody waits for the reply to this request once `server/discover` is answered
SILENCE_SECONDS = 1.0  # after which `server/discover` may have been ignored
STARTING_SECONDS = 4.0  # the most of a start that does not count as silence; the end of a container's cannot be seen
_NO_CERTIFICATE = (400, 495, 496)  # nginx and its kin finish the handshake, and refuse in HTTP
_WRONG_PLACE = (404, 405)


def open_transport(session: SessionState) -> None:
    headers = session.credentials() if session.credentials else {}
    try:
        if session.router.ended:
            raise session.router.ended
        refusal = session.transport.open(headers, perf_counter() + session.timeout)
    except Disconnected as error:
        raise failure(session, Reply().lost(error)) from None
    except TimedOut:
        raise failure(session, Reply(detail=f"no answer came within {session.timeout:g} s")) from None
    if refusal:
        outcome = Outcome.HTTP_ERROR if refusal.exchange.status >= 300 else Outcome.INVALID
        raise failure(session, Reply(outcome, exchange=refusal.exchange, detail=describe_status(refusal.exchange)))


def handshake(session: SessionState, exact: bool) -> Reply:
    """Sends `initialize` and `notifications/initialized`. Raises ConnectFailed."""
    # When a session is renewed, other threads go on under the old id until the new one is ready for requests.
    outside = Options(headers={"mcp-session-id": None, "mcp-protocol-version": None}) if session.session_id else PLAIN
    call = Call.of(session, "initialize", envelopes.initialize_params(session.revision, session.capabilities), outside)
    reply = call.run()
    try:
        _complete_handshake(session, call, exact)
    finally:
        if isinstance(session.transport, StreamableHttpTransport) and call.given_session_id is not None:
            session.transport.join_session(call.given_session_id)
    return reply


def _complete_handshake(session: SessionState, call: Call, exact: bool) -> None:
    asked, reply = session.revision, call.reply
    if reply.outcome != Outcome.OK:
        raise failed_handshake(session, reply)
    agreed = dig(reply.result, "protocolVersion")
    if agreed not in HANDSHAKE_REVISIONS:
        reply.outcome = Outcome.INVALID
        reply.detail = (
            f"initialize was answered with protocolVersion {show_json(agreed)}, which is no handshake revision"
        )
        raise failure(session, reply)
    session.agree_on(agreed)
    if exact and agreed != asked:
        raise RevisionRefused(f"the server does not speak {asked}; it offers {agreed}", reply, session.transcript)
    noted = session.notify(
        "notifications/initialized", None, Options(headers={"mcp-session-id": call.given_session_id})
    )
    if noted.outcome != Outcome.OK:
        raise failure(session, noted, "notifications/initialized failed: ")


def failed_handshake(session: SessionState, reply: Reply) -> ConnectFailed:
    refused = reply.outcome == Outcome.RPC_ERROR or reply.status == 400
    return failure(session, reply, "initialize failed: " if refused else "", RevisionRefused if refused else None)


def discover(session: SessionState) -> Reply:
    call = Call.of(session, "server/discover", None, PLAIN).send()
    reply = _wait_unless_ignored(session, call) if isinstance(session.transport, StdioTransport) else call.wait()
    return discovered(session, reply)


def discovered(session: SessionState, reply: Reply) -> Reply:
    """The reply to `server/discover`, if it shows that the server speaks this era."""
    versions = dig(reply.result, "supportedVersions")
    # A result with no list of versions is still this era's if it has this era's mark; the rules report the gap.
    if reply.outcome == Outcome.OK and (
        session.revision in versions if isinstance(versions, list) else dig(reply.result, "resultType")
    ):
        return reply
    if reply.outcome in (Outcome.OK, Outcome.RPC_ERROR, Outcome.SILENCE) or reply.status == 400:
        detail = f"it lists {show_json(versions)}" if reply.outcome == Outcome.OK else reply.describe()
        raise RevisionRefused(f"the server does not speak {session.revision}: {detail}", reply, session.transcript)
    raise failure(session, reply)


def _wait_unless_ignored(session: SessionState, call: Call) -> Reply:
    """Waits for `server/discover`, which an older server may ignore. One that answers a later request has done so."""
    later: Call | None = None
    patient_until, started_by = perf_counter() + SILENCE_SECONDS, perf_counter() + STARTING_SECONDS
    while not call.done:
        call.advance_within(0.05)
        if later in session.router.pending or (perf_counter() < started_by and session.transport.is_starting()):
            patient_until = perf_counter() + SILENCE_SECONDS
        elif call.done or perf_counter() < patient_until:
            continue
        elif later:
            # Any other error is what a server of this era makes of `initialize`, so it is slow rather than older.
            if later.wait().outcome == Outcome.OK or dig(later.reply.error, "code") == INVALID_PARAMS:
                call.finish(Outcome.SILENCE, "it ignores server/discover", Cause.IGNORED)
        else:
            # Every older server answers this. Without the `_meta`, one of both eras could fall back to the older.
            params = envelopes.initialize_params(NEWEST_HANDSHAKE, session.capabilities)
            marked = envelopes.with_meta(params, envelopes.stateless_meta(session.capabilities, session.revision))
            message = envelopes.request(ERA_PROBE_ID, "initialize", marked)
            later = Call(session, encode(message), message, PLAIN).send()
            patient_until = perf_counter() + SILENCE_SECONDS
    if later:
        later.finish(Outcome.SILENCE)
    return call.reply


def failure(
    session: SessionState, reply: Reply, lead: str = "", kind: type[ConnectFailed] | None = None
) -> ConnectFailed:
    problem = f"{lead}{reply.describe()}{_junk_on_stdout(session)}"
    return (kind or ConnectFailed)(problem, reply, session.transcript, session.transport.log(), _advice(session, reply))


def _junk_on_stdout(session: SessionState) -> str:
    transport = session.transport
    if isinstance(transport, StdioTransport):
        junk = [frame.data for frame in session.transcript.messages("received") if not isinstance(frame.message, dict)]
        if first := next((line for line in [*junk, transport.lines.unfinished] if line.strip()), None):
            return f", and its stdout has '{one_line(first, 80)}', which is not a line of JSON-RPC"
    return ""


def _advice(session: SessionState, reply: Reply) -> str:
    if reply.exchange and reply.status in _NO_CERTIFICATE and b"SSL certificate" in reply.exchange.body:
        return f"; the page speaks of a certificate: {WANTS_CERTIFICATE}"
    if reply.status in DENIALS:
        return f"; {WANTS_CREDENTIALS}"
    if reply.ended_session:  # the place was right, as it gave out the session
        return ""
    if reply.status in _WRONG_PLACE or (reply.status == 400 and session.address.transport == SSE):
        other = STREAMABLE_HTTP if session.address.transport == SSE else SSE
        return f"; check the URL's path (usually /mcp or /sse), or try --transport {other}"
    return ""
