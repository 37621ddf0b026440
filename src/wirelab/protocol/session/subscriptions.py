"""Asks for notifications in each era's own way."""

import contextlib
from time import perf_counter

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import PLAIN, Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.transports.base import Disconnected, TimedOut, spawn
from wirelab.protocol.transports.response import EVENT_STREAM, Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.frames import Frame

LIST_FILTERS = {"tools": "toolsListChanged", "resources": "resourcesListChanged", "prompts": "promptsListChanged"}
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
HEAD_PATIENCE = 2.0


def listen(session: SessionState, subject: str, options: Options) -> Reply:
    """Opens a `subscriptions/listen` stream, and returns once it is acknowledged."""
    chosen = {LIST_FILTERS[subject]: True} if subject in LIST_FILTERS else {"resourceSubscriptions": [subject]}
    call = Call.of(session, "subscriptions/listen", {"notifications": chosen}, options).send()
    while not call.done:
        call.advance()
        if any(frame.message["method"] == _ACKNOWLEDGED for frame in call.reply.notifications):
            call.finish(Outcome.OK)
            if call.response and isinstance(session.transport, StreamableHttpTransport):
                spawn(session.transport.relay, call.response)
    return call.reply


def open_standalone_stream(session: SessionState, transport: StreamableHttpTransport) -> None:
    """Opens the GET stream, if the server offers one, and resumes it whenever the server lets it drop."""

    def follow(stream: Response) -> None:
        with contextlib.suppress(Disconnected, TimedOut, WirelabError):
            while True:
                ending = transport.relay(stream)
                if session.router.ended or not stream.can_resume(
                    None if ending.cause is Cause.STREAM_ENDED else ending
                ):
                    return
                deadline = perf_counter() + limits.SECONDS
                stream = transport.resume(stream, session.headers(None, PLAIN), deadline)
                stream.head(deadline)

    def read() -> None:
        try:
            deadline = perf_counter() + session.timeout
            stream = transport.get(session.headers(None, PLAIN), deadline)
            exchange = stream.head(deadline)
            if exchange.status == 200 and exchange.content_type == EVENT_STREAM:
                spawn(follow, stream)
            else:
                stream.drain(deadline)
        except (Disconnected, TimedOut):
            pass

    # Some servers hold the stream's head back until they have an event to send.
    spawn(read).join(HEAD_PATIENCE)


def wait_for(session: SessionState, method: str, options: Options) -> Reply:
    """Waits for a notification, and returns a reply whose result is its params."""
    timeout, started = options.timeout or session.timeout, perf_counter()
    session.transport.read_in_background()
    frame = session.router.claim(method, started + timeout)
    reply = Reply(started=started, seconds=perf_counter() - started, calls=0)
    if frame:
        reply.outcome, reply.notifications = Outcome.OK, [frame]
        reply.frame = Frame("received", "message", message={"result": frame.message.get("params") or {}})
    elif session.router.ended:
        reply.lost(session.router.ended)
    else:
        reply.detail = f"no {method} came within {timeout:g} s"
    return reply
