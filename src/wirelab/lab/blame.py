"""Tells a server that is faulty while a client connects (exit status 1) from one that was not reached (3)."""

from collections.abc import Sequence

from wirelab._util.errors import FAILED, Unreachable
from wirelab.protocol.outcomes import ENDED_BY_SERVER, Cause, Outcome
from wirelab.protocol.revisions import SSE, STDIO, is_stateless
from wirelab.protocol.session import ConnectFailed
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in


def blame(outcomes: Sequence[str | Unreachable]) -> None:
    """Gives the exit status of a failed server to those attempts to connect that did reach it."""
    for failure in outcomes:
        if isinstance(failure, ConnectFailed) and (
            died_on_initialize(failure, outcomes) or _answered_unusably(failure) or _has_no_endpoint(failure)
        ):
            failure.exit_status = FAILED


def exited_in_handshake(failure: ConnectFailed) -> bool:
    transcript = failure.transcript
    is_handshake = transcript.transport == STDIO and not is_stateless(transcript.revision)
    return is_handshake and failure.reply.cause is Cause.EXITED


def died_on_initialize(failure: ConnectFailed, outcomes: Sequence[str | Unreachable]) -> bool:
    """Rather than at launch: the copy that was asked in the other era replied."""
    return exited_in_handshake(failure) and any(
        isinstance(other, str) or (isinstance(other, ConnectFailed) and other.reply.outcome == Outcome.RPC_ERROR)
        for other in outcomes
    )


def _answered_unusably(failure: ConnectFailed) -> bool:
    """Whether the answer to `initialize` was written, in a form, at a time or to a place that no client can use."""
    reply = failure.reply
    is_lost = reply.outcome in (Outcome.TIMEOUT, Outcome.INVALID) or reply.cause in ENDED_BY_SERVER
    if not is_lost or reply.cause is Cause.NOT_STARTED:
        return False
    heard = b"".join(frame.data for frame in failure.transcript.frames if frame.direction == "received")
    heard += reply.exchange.body if reply.exchange and reply.exchange.content_type != "text/html" else b""
    logged = (dig(json_in(line.encode()), "result", "protocolVersion") for line in failure.log.splitlines())
    return (b'"protocolVersion"' in heard and b'"result"' in heard) or any(logged)


def _has_no_endpoint(failure: ConnectFailed) -> bool:
    """Whether an SSE stream opened, and named no URL that takes messages."""
    is_refused = failure.reply.status in (404, 405) and bool(failure.transcript.messages("sent"))
    return failure.transcript.transport == SSE and (failure.reply.cause is Cause.NO_ENDPOINT or is_refused)
