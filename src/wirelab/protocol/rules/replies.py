"""Rules on JSON-RPC envelopes, and on pairing replies with requests."""

import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import json_type, one_line, show_json
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message, id_key
from wirelab.protocol.rules.framing import NOT_UTF8
from wirelab.protocol.wire.codec import dig, same_json
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Ids and envelopes")

REPLY_ID = family.rule(
    "reply-id",
    "fail",
    "A reply repeats its request's id, in value and in type.",
    "Base protocol: Responses",
    "Copy the id as it came, into errors too. It may be any string or integer.",
)
DUPLICATE_REPLY = family.rule(
    "duplicate-reply",
    "fail",
    "A request gets one reply.",
    "Base protocol: Responses",
    "Return after sending a reply, and send it on one stream only.",
)
NOTIFICATION_ANSWERED = family.rule(
    "notification-answered",
    "fail",
    "A notification gets no reply.",
    "Base protocol: Notifications",
    "Send nothing for a message that has no id, even if its method is unknown.",
)
ENVELOPE = family.rule(
    "envelope",
    "fail",
    'A message has `"jsonrpc": "2.0"`; a reply has a result or a well-formed error, never both.',
    "Base protocol: Messages",
    "Leave out the member that does not apply, and give an error an integer code and a text message.",
)
REQUEST_ID = family.rule(
    "request-id",
    "fail",
    "The server's own requests have fresh ids, and its notifications have none.",
    "Base protocol: Requests",
    "Number requests from a counter, and leave the id out of notifications.",
)
STRAY_CANCEL = family.rule(
    "stray-cancel",
    "fail",
    "The server cancels only a request of its own or, from 2026-07-28, a subscription.",
    "Cancellation: Behavior Requirements",
    "To give up on a client's request, answer it with an error.",
)
TRACEBACK = family.rule(
    "traceback-leaked",
    "warn",
    "Errors hold no stack trace.",
    "",
    "Log the trace, and send the client a short message.",
)

OTHER_ID = "other id"  # a cause: the id is not merely of another type, so the reply reaches nobody
# The trace of a script that the caller sent is what the caller wants to see.
_SENDS_CODE = re.compile(rb'"((python|js|source)_code|code|script|command|expression|function)": ?"')
_TRACE = re.compile(
    rb"Traceback \(most recent call last\)|\\n\s+at [^\\]{1,300}:\d+(:\d+)?\)|goroutine \d+ \[running\]"
    rb"|(\n|<br>)(\s|&nbsp;){1,20}at [^\n]{1,300}?:(line )?\d+(:\d+)?\)?(<br>|\r?\n)"
)


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    latest: dict[int, _Sent] = {}
    answered: dict[str, Message] = {}
    server_ids: set[str] = set()
    for message in conversation.messages:
        lane = conversation.lane(message.frame)
        if message.sent:
            latest.setdefault(lane, _Sent()).add(message)
            if message.method == "initialize":  # a new session, in which ids start afresh
                server_ids.clear()
            continue
        if violation := _envelope_flaw(message.frame, message.body, is_awaited=bool(message.partner)):
            yield violation
        if message.method:
            yield from _own_id(message, server_ids)
        elif request := message.partner:
            answered[id_key(message.body.get("id"))] = message
            yield from _paired(request, message)
        elif not message.provoked:
            yield _stray(message, answered.get(id_key(message.body.get("id"))), latest.get(lane, _Sent()))


@family.judge
def _cancellations(conversation: Conversation) -> Iterator[Violation]:
    """Whether the request was still running is a race, so only its existence is judged."""
    messages = conversation.messages
    listens = (each for each in messages if each.sent and each.method == "subscriptions/listen")
    requests = listens if conversation.stateless else (each for each in conversation.received if each.is_request)
    known = {id_key(each.body.get("id")) for each in requests}
    for message in conversation.initiated:
        named = message.param("requestId")
        if message.method == "notifications/cancelled" and named is not None and id_key(named) not in known:
            what = "subscription" if conversation.stateless else "request of its own"
            yield STRAY_CANCEL.broken(f"the server cancelled {show_json(named, 60)}, which is no {what}", message.frame)


@family.judge
def _error_pages(conversation: Conversation) -> Iterator[Violation]:
    for frame in conversation.frames:
        exchange = frame.exchange
        is_error_page = exchange and exchange.status >= 400 and frame.kind == "http" and frame.direction == "received"
        if exchange and is_error_page and _TRACE.search(exchange.body):
            yield TRACEBACK.broken(f"the page of an HTTP {exchange.status} holds a stack trace", frame, cause="page")


class _Sent:
    """What a reply that matches no request may have been meant for."""

    def __init__(self) -> None:
        self.notification: Message | None = None
        self.unanswered: list[Message] = []

    def add(self, message: Message) -> None:
        if not message.is_request:
            self.notification = message if message.method else self.notification
        elif not (message.partner or message.cancelled or message.method == "subscriptions/listen"):
            self.unanswered.append(message)


def _paired(request: Message, reply: Message) -> Iterator[Violation]:
    sent, got = request.body["id"], reply.body.get("id")
    if not same_json(sent, got) and type(sent) in (str, int):
        types = f"{show_json(sent)} ({json_type(sent)}) was answered as {show_json(got)} ({json_type(got)})"
        yield REPLY_ID.broken(f"the request id {types}", request.frame, reply.frame)
    failed = "error" in reply.body or dig(reply.body, "result", "isError") is True
    if failed and _TRACE.search(reply.frame.data) and not _SENDS_CODE.search(request.frame.data):
        text = f"the error for {one_line(request.method)} holds a stack trace"
        yield TRACEBACK.broken(text, reply.frame, subject=request.tool or request.method, tool=request.tool)


def _stray(reply: Message, earlier: Message | None, sent: _Sent) -> Violation:
    got = reply.body.get("id")
    if got is not None and earlier and earlier.partner and not sent.unanswered:
        what = f"{one_line(earlier.partner.method)} with the id {show_json(got)}"
        return DUPLICATE_REPLY.broken(f"{what} was answered twice", earlier.frame, reply.frame)
    if sent.unanswered:
        request = sent.unanswered.pop()
        wanted = request.body["id"]
        text = f"{one_line(request.method)} with the id {show_json(wanted)} was answered with the id {show_json(got)}"
        if isinstance(got, str) and not str(wanted).isascii():
            return NOT_UTF8.broken(f"non-ASCII text came back mangled: {text}", request.frame, reply.frame)
        return REPLY_ID.broken(text, request.frame, reply.frame, cause=OTHER_ID)
    if sent.notification:
        text = f"the notification {one_line(sent.notification.method)} got a reply, with the id {show_json(got)}"
        return NOTIFICATION_ANSWERED.broken(text, sent.notification.frame, reply.frame)
    return REPLY_ID.broken(f"a reply has the id {show_json(got)}, which no request had", reply.frame)


def _envelope_flaw(frame: Frame, body: dict[str, Any], is_awaited: bool) -> Violation | None:
    """The first flaw in a message's envelope."""
    if body.get("jsonrpc") != "2.0":
        has = f"jsonrpc: {show_json(body['jsonrpc'])}" if "jsonrpc" in body else "no jsonrpc member"
        return ENVELOPE.broken(f'a message has {has}, where "2.0" belongs', frame, cause="version")
    if "method" in body:
        if not isinstance(body["method"], str) or not isinstance(body.get("params", {}), dict):
            return ENVELOPE.broken(
                "a message's method is not a string, or its params not an object", frame, cause="call"
            )
    elif ("result" in body) == ("error" in body):
        which = "both a result and an error" if "result" in body else "neither a result nor an error"
        return ENVELOPE.broken(f"a reply has {which}", frame, cause="members")
    elif "result" in body:
        if not isinstance(body["result"], dict) and is_awaited:
            return ENVELOPE.broken(f"a result is {show_json(body['result'], 60)}, not an object", frame, cause="result")
    elif type(dig(body, "error", "code")) is not int or not isinstance(dig(body, "error", "message"), str):
        text = f"the error {show_json(body['error'], 100)} lacks an integer code or a text message"
        return ENVELOPE.broken(text, frame, cause="error")
    return None


def _own_id(message: Message, used: set[str]) -> Iterator[Violation]:
    if "id" not in message.body:
        return
    own, method = message.body["id"], one_line(message.method)
    if message.method.startswith("notifications/") or type(own) not in (str, int):
        yield REQUEST_ID.broken(f"the server's {method} has the id {show_json(own)}", message.frame)
    elif repr(own) in used:
        yield REQUEST_ID.broken(f"the server used the id {show_json(own)} again, for {method}", message.frame)
    used.add(repr(own))
