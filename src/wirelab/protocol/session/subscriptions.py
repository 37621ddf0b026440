"""Asks for notifications in each era's own way."""

from time import perf_counter
from typing import TYPE_CHECKING, Any

from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.options import PLAIN, Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.transports.base import Disconnected, TimedOut, spawn
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.protocol.session.session import Session

_LIST_FILTERS = {"tools": "toolsListChanged", "resources": "resourcesListChanged", "prompts": "promptsListChanged"}
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
HEAD_PATIENCE = 2.0


def subscribe(session: "Session", subject: str, options: Options) -> Reply:
    if session.stateless:
        chosen: dict[str, Any] = (
            {_LIST_FILTERS[subject]: True} if subject in _LIST_FILTERS else {"resourceSubscriptions": [subject]}
        )
        return _listen(session, chosen, options)
    session.listen()
    if subject in _LIST_FILTERS:  # the handshake era sends these unasked
        return Reply(Outcome.OK, calls=0)
    return session.request("resources/subscribe", {"uri": subject}, options)


def _listen(session: "Session", chosen: dict[str, Any], options: Options) -> Reply:
    call = session.prepare("subscriptions/listen", {"notifications": chosen}, options).send()
    while not call.done:
        call.advance()
        if any(frame.message["method"] == _ACKNOWLEDGED for frame in call.reply.notifications):
            call.finish(Outcome.OK)
            if call.response and isinstance(session.transport, StreamableHttpTransport):
                spawn(session.transport.relay, call.response)
    return call.reply


def open_standalone_stream(session: "Session", transport: StreamableHttpTransport) -> None:
    """Offering the GET stream is the server's choice, so doing without it is no error here."""

    def read() -> None:
        try:
            deadline = perf_counter() + session.timeout
            stream = transport.get(session.headers(None, PLAIN), deadline)
            exchange = stream.head(deadline)
            if exchange.status == 200 and exchange.content_type == EVENT_STREAM:
                spawn(transport.relay, stream)
            else:
                stream.drain(deadline)
        except (Disconnected, TimedOut):
            pass

    # Some servers hold the stream's head back until they have an event to send.
    spawn(read).join(HEAD_PATIENCE)


def wait_for(session: "Session", method: str, options: Options) -> Reply:
    """The reply's result is the notification's params."""
    timeout, started = options.timeout or session.timeout, perf_counter()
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
