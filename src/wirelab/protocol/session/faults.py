"""Misbehaves as a client, at a chosen point of a call. Faults count messages, never time, so they repeat exactly."""

from time import perf_counter, sleep

from wirelab._util.text import count
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Fault
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.transports.base import Disconnected


def play(call: Call, fault: Fault) -> Reply:
    """Sends the call with the fault in it."""
    session = call.session
    if fault.kind == "half-request":
        session.transcript.note("sent", "fault: half-request")
        reply = call.send(half=True).wait()
        session.transport.abandon_half()
        return reply

    if fault.kind == "stall" and not fault.after_messages:
        session.transport.reading.clear()
    call.send()
    while call.received < fault.after_messages and not call.done:
        call.advance()
    if call.received < fault.after_messages or (call.done and not call.reply.frame):
        session.transport.reading.set()
        return _never_fired(call, fault)

    session.transcript.note("sent", f"fault: {fault.kind}")
    call.deadline = perf_counter() + call.timeout
    return {"cut": _cut, "cancel": _cancel, "stall": _stall, "repeat": _repeat}[fault.kind](call)


def _never_fired(call: Call, fault: Fault) -> Reply:
    """Ends a call that was over before the point at which its fault was due."""
    waited = f"it waits for {count(fault.after_messages, 'message')}, but {call.received} came"
    return call.reply.end(Outcome.UNFIRED, f"the {fault.kind} fault never fired: {waited}, and {call.reply.describe()}")


def _cut(call: Call) -> Reply:
    call.abandon(Outcome.DISCONNECTED, "the cut fault dropped the connection", Cause.CLOSED)
    if call.inbox is not None:
        call.session.router.on_disconnect(
            Disconnected("a cut fault dropped the connection; `connect: fresh` makes a new one", Cause.CLOSED)
        )
    call.session.transport.cut()
    return call.reply


def _cancel(call: Call) -> Reply:
    if call.done:  # too late, as happens to real clients; the server must shrug it off
        call.session.notify("notifications/cancelled", {"requestId": call.id})
    else:
        call.cancel()
    return call.wait()


def _stall(call: Call) -> Reply:
    transport = call.session.transport
    transport.reading.clear()
    try:
        sleep(call.timeout)
    finally:
        transport.reading.set()
    if not call.done:
        # A response of its own stays open and unread while the scenario goes on.
        call.finish(Outcome.TIMEOUT, f"the stall fault read nothing for {call.timeout:g} s")
    return call.reply


def _repeat(call: Call) -> Reply:
    copy = Call(call.session, call.data, call.message, call.options, call.raw).send()
    # The copy first: a server that files requests by id sends both replies, or its only one, to the later.
    second, first = copy.wait(), call.wait()
    if second.frame and not first.frame:
        first, second = second, first
    first.repeated, first.calls = second, 2
    return first
