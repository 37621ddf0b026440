"""Rules on HTTP responses and event streams."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from wirelab._util.text import one_line, show_json
from wirelab.protocol.revisions import STDIO, STREAMABLE_HTTP
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, is_resumed, is_well_formed
from wirelab.protocol.rules.framing import SSE_FRAMING
from wirelab.protocol.rules.replies import NOTIFICATION_ANSWERED
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.wire.frames import Exchange, Frame

family = RuleFamily("HTTP responses and streams")

REDIRECT = family.rule(
    "redirect",
    "warn",
    "The endpoint answers without a redirect.",
    "",
    "Serve the path with and without its slash: many clients lose the token or the body on a redirect.",
)
RESPONSE_TYPE = family.rule(
    "response-type",
    "fail",
    "A request is answered as JSON or as an event stream.",
    "Transports: Sending Messages to the Server",
    "Answer with Content-Type application/json or text/event-stream.",
)
SESSION_ID = family.rule(
    "session-id",
    "fail",
    "A session id is visible ASCII.",
    "Transports: Session Management",
    "Use a random UUID or hex string.",
)
EVENT_ID = family.rule(
    "event-id",
    "fail",
    "Event ids are unique within a session.",
    "Transports: Resumability and Redelivery",
    "Make each id from the stream's identity and a counter.",
)
TWO_STREAMS = family.rule(
    "wrong-stream",
    "fail",
    "A message goes on one stream, and a reply on that of its POST.",
    "Transports: Multiple Connections",
    "Route each message by the request that it belongs to; never broadcast.",
)
NOT_ACCEPTED = family.variant(
    NOTIFICATION_ANSWERED,
    "fail",
    "On Streamable HTTP, a notification or a response gets an empty 202, or else an error status.",
    "Transports: Sending Messages to the Server",
)
SSE_ENDPOINT = family.rule(
    "sse-endpoint",
    "fail",
    "An SSE stream opens with an `endpoint` event, whose URL takes POSTs.",
    "HTTP with SSE",
    "Send 'event: endpoint' first, with a path that includes any prefix under which the server is mounted.",
)
FOREIGN_ENDPOINT = family.variant(
    SSE_ENDPOINT,
    "warn",
    "That URL is on the stream's own origin.",
    "",
    "Send a path: the SDKs' clients refuse another origin.",
)

_SAME_MOMENT = 0.25  # seconds; a broadcast writes its copies at once, and two events are further apart


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    if conversation.transport == STDIO:
        return
    streamable = conversation.transport == STREAMABLE_HTTP
    posted: dict[Exchange, Frame] = {}
    with_messages = {frame.exchange for frame in conversation.frames if _is_received_message(frame)}
    events: dict[tuple[str, str], Frame] = {}
    for frame in conversation.frames:
        exchange = frame.exchange
        if exchange is None:
            continue
        if frame.direction == "sent":
            if frame.kind == "message":
                posted[exchange] = frame
        elif frame.kind == "http":
            yield from _head(frame, exchange)
            sent = posted.get(exchange) if streamable else None
            if sent and (is_well_formed(sent.message) or _is_response(sent)) and 200 <= exchange.status < 300:
                yield from _accepted(sent, frame, exchange, exchange in with_messages)
        elif not streamable and frame.kind == "event" and frame.data.startswith(b"endpoint: "):
            yield from _endpoint(frame, exchange)
        elif streamable and "mcp-session-id" in exchange.request_headers and not is_resumed(frame):
            if exchange.method == "GET" and exchange.content_type == "text/event-stream" and frame.is_reply:
                yield TWO_STREAMS.broken("a reply came on the GET stream, which was not resuming", frame)
            session = exchange.request_headers["mcp-session-id"]
            if frame.event_id and (first := events.setdefault((session, frame.event_id), frame)) is not frame:
                yield EVENT_ID.broken(f"the event id {show_json(frame.event_id)} was used twice", first, frame)


@family.judge
def _broadcasts(conversation: Conversation) -> Iterator[Violation]:
    """A notification has no id, so a copy on another stream could be a second event. Two such pairs are not chance."""
    unpaired: defaultdict[bytes, deque[Frame]] = defaultdict(deque)
    pairs = []
    for message in conversation.initiated if conversation.transport == STREAMABLE_HTTP else ():
        frame = message.frame
        if message.method != "notifications/progress" and not is_resumed(frame):
            earlier = unpaired[frame.data]
            while earlier and frame.at - earlier[0].at >= _SAME_MOMENT:
                earlier.popleft()
            before = earlier[0] if earlier else frame
            methods = [each.exchange.method for each in (before, frame) if each.exchange]
            if before.exchange is not frame.exchange and "GET" in methods:
                pairs.append((message.method, earlier.popleft(), frame))
            else:
                earlier.append(frame)
    for method, first, copy in pairs[1:2]:
        yield TWO_STREAMS.broken(f"{one_line(method)} came on two streams at once, more than once", first, copy)


def _endpoint(frame: Frame, exchange: Exchange) -> Iterator[Violation]:
    endpoint = frame.data.removeprefix(b"endpoint: ").decode(errors="replace").strip()
    if endpoint and not same_origin(exchange.url, endpoint):
        where = one_line(endpoint.partition("?")[0], 100)
        yield FOREIGN_ENDPOINT.broken(
            f"the endpoint event names {where}, which is on another origin", frame, cause="origin"
        )


def _is_response(frame: Frame) -> bool:
    return frame.is_reply and frame.message.get("id") is not None and bool(frame.message.keys() & {"result", "error"})


def _is_received_message(frame: Frame) -> bool:
    return frame.kind == "message" and frame.direction == "received"


def _head(frame: Frame, exchange: Exchange) -> Iterator[Violation]:
    headers = exchange.response_headers
    if 300 <= exchange.status < 400 and "/.well-known/" not in exchange.url:
        where = one_line(headers.get("location", ""))
        yield REDIRECT.broken(f"{exchange.method} was redirected with {exchange.status} to '{where}'", frame)
    if not re.fullmatch(r"[!-~]+", headers.get("mcp-session-id", "-")):
        text = f"the session id {show_json(headers['mcp-session-id'])} is not all visible ASCII"
        yield SESSION_ID.broken(text, frame)


def _accepted(sent: Frame, head: Frame, exchange: Exchange, has_messages: bool) -> Iterator[Violation]:
    method, status = one_line(sent.message.get("method", "")), exchange.status
    if not sent.is_request:
        if status != 202 or exchange.body or has_messages:
            body = " and a body" if exchange.body or has_messages else ""
            what = f"the notification {method}" if method else "a response"
            yield NOT_ACCEPTED.broken(f"{what} got HTTP {status}{body}, not an empty 202", sent, head)
    elif exchange.content_type == "text/event-stream":
        if b'"jsonrpc"' in exchange.body:
            yield SSE_FRAMING.broken(
                f"the stream for {method} ended in an event with no empty line after it", sent, head
            )
    elif exchange.content_type != "application/json" and exchange.body:
        text = f"{method} was answered with the Content-Type '{one_line(exchange.content_type)}'"
        yield RESPONSE_TYPE.broken(text, sent, head)
