"""A transcript read once for all rules: which reply answers which request, and what each side declared."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.revisions import STDIO, STREAMABLE_HTTP, Feature, has, is_stateless
from wirelab.protocol.wire.codec import NOT_JSON, dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, task_in
from wirelab.protocol.wire.frames import Frame, Transcript

_LARGE_BYTES = 200_000  # a server may refuse a request this large before it has read the id
_WITH_INPUT = ("tools/call", "prompts/get", "resources/read", "completion/complete", "tasks/update", "")


class Message:
    """One JSON-RPC message; a batch's frame holds several."""

    __slots__ = ("body", "cancelled", "frame", "is_request", "method", "partner", "provoked", "sent")

    def __init__(self, frame: Frame, body: dict[str, Any]) -> None:
        self.frame = frame
        self.body = body
        self.sent = frame.direction == "sent"
        self.method = str(body["method"]) if "method" in body else ""  # empty for a reply
        self.is_request = "method" in body and body.get("id") is not None
        self.partner: Message | None = None  # a request's reply, or a reply's request
        self.cancelled = False
        self.provoked = False  # a reply that something malformed may have caused

    @property
    def tool(self) -> str | None:
        """The tool that a request calls."""
        return str(self.param("name")) if self.method == "tools/call" else None

    @property
    def subject(self) -> str:
        """The tool, prompt or resource that a request names, or else its method."""
        return str(self.param("name") or self.param("uri") or self.method)

    def param(self, *keys: str) -> Any:
        return dig(self.body, "params", *keys)


def is_well_formed(body: Any) -> bool:
    return (
        dig(body, "jsonrpc") == "2.0"
        and isinstance(body.get("method"), str)
        and isinstance(body.get("params", {}), dict)
        and type(body.get("id", 0)) in (str, int)
    )


def id_key(value: Any) -> str:
    """The same for an id and its retyped forms, so that a retyped reply still finds its request."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class Conversation:
    def __init__(self, transcript: Transcript) -> None:
        self.transport, self.revision = transcript.transport, transcript.revision
        self.frames = _until_stopped(list(transcript.frames)) if self.transport == STDIO else list(transcript.frames)
        self.messages: list[Message] = []
        self.junk: list[Frame] = []
        self.output_schemas: dict[str, Any] = {}  # by tool, from a list that came before these frames
        self._open: dict[tuple[int, str], list[Message]] = defaultdict(list)
        self._posts: dict[str, int] = {}
        self._excuses = 0
        self._half_line = b""
        self._bad_posts: set[int] = set()
        event_ids: set[str] = set()
        for frame in self.frames:
            if frame.kind != "message" or self._is_beside_the_protocol(frame):
                continue
            if frame.direction == "sent":
                self._take_sent(frame)
            elif not (frame.event_id in event_ids and is_resumed(frame)):
                self._take_received(frame)
            if frame.event_id is not None:
                event_ids.add(frame.event_id)

        self.received = [message for message in self.messages if not message.sent]
        self.initiated = [message for message in self.received if message.method]  # requests and notifications
        self._results = [
            (reply.partner, reply.frame, reply.body["result"])
            for reply in self.received
            if reply.partner and isinstance(reply.body.get("result"), dict)
        ]
        greetings = [pair for pair in self.results() if pair[0].method in ("initialize", "server/discover")]
        declared = greetings[0][2].get("capabilities") if greetings else None
        self.server_capabilities = declared if isinstance(declared, dict) else None
        self._initialize = next((request for request, _, _ in greetings if request.method == "initialize"), None)
        # Asking in the stateless way does not make a server stateless: it may be an older one that we are sounding out.
        self.stateless = is_stateless(self.revision) and any(
            "resultType" in result or "supportedVersions" in result for _, _, result in self.results()
        )

    def results(self, method: str = "") -> Iterator[tuple[Message, Frame, dict[str, Any]]]:
        """Each request that got an object as its result: the request, the reply's frame and the result."""
        return (each for each in self._results if each[0].method == method) if method else iter(self._results)

    @cached_property
    def outcomes(self) -> list[tuple[Message, Frame, dict[str, Any]]]:
        """As `results`, but a task's final result comes with the call that began the task."""
        outcomes = []
        calls: dict[str, Message] = {}
        for request, frame, result in self.results():
            method = request.method
            if method == "tools/call" and (task := task_in(result, self.stateless)):
                calls[str(task.get("taskId"))] = request
            elif method.startswith("tasks/") and (call := calls.get(str(request.param("taskId")))):
                final = result if method == "tasks/result" else result.get("result") if self.stateless else None
                if isinstance(final, dict):
                    request, result = call, final
            outcomes.append((request, frame, result))
        return outcomes

    def is_echo(self, text: str, frame: Frame) -> bool:
        """Whether the client had sent this text, as an argument, a URI or an answer, before `frame` came."""
        spelt = encode(text)[1:-1]
        given = (each for each in self.messages if each.sent and each.method in _WITH_INPUT)
        return any(spelt in each.frame.data and each.frame.at <= frame.at for each in given)

    @cached_property
    def longest_request(self) -> int:
        return max((len(message.frame.data) for message in self.messages if message.sent), default=0)

    def questions(self) -> Iterator[tuple[Any, Message]]:
        """What the server asked of the client, as a request or within a result, and the message that held it."""
        for message in self.received:
            if message.is_request:
                yield message.body, message
            elif isinstance(asked := dig(message.body, "result", "inputRequests"), dict):
                yield from ((question, message) for question in asked.values())

    def has(self, feature: Feature) -> bool:
        return has(self.revision, feature)

    def client_capabilities(self, request: Message | None = None) -> Any:
        """A request's own come first: a stateless connection may hold an `initialize` that sounded out the era."""
        if request and (own := request.param("_meta", CLIENT_CAPABILITIES)) is not None:
            return own
        return self._initialize.param("capabilities") if self._initialize else None

    def _is_beside_the_protocol(self, frame: Frame) -> bool:
        """JSON where no message belongs: the body of an answer to DELETE, or the SSE transport's receipt for a POST."""
        exchange = frame.exchange
        if frame.direction == "sent" or exchange is None or exchange.content_type == "text/event-stream":
            return False
        return exchange.method != "POST" or (self.transport != STREAMABLE_HTTP and not _claims_jsonrpc(frame.message))

    def lane(self, frame: Frame) -> int:
        """Ids are matched within one POST where replies come in its response, as a client may repeat an id."""
        return frame.exchange.number if frame.exchange and self.transport == STREAMABLE_HTTP else 0

    def _take_sent(self, frame: Frame) -> None:
        bodies = frame.message if isinstance(frame.message, list) else [frame.message]
        lines = frame.data.strip().split(b"\n")
        if self.transport == STDIO and len(lines) > 1:
            bodies = [json_in(line) for line in lines]
        elif self._half_line and is_well_formed(json_in(self._half_line + frame.data)):
            self._excuses = max(self._excuses - 2, 0)  # the two pieces were one good line after all
        self._half_line = frame.data if frame.message is NOT_JSON else b""
        if isinstance(frame.message, list) or not all(map(is_well_formed, bodies)) or _is_odd(frame):
            self._excuses += len(bodies) + 1
            self._bad_posts.add(self.lane(frame))
        for body in bodies:
            if isinstance(body, dict):
                message = Message(frame, body)
                self.messages.append(message)
                if "id" in body and not body.keys() & {"result", "error"}:
                    self._open[self.lane(frame), id_key(body["id"])].append(message)
                    self._posts[id_key(body["id"])] = self.lane(frame)
                elif message.method == "notifications/cancelled":
                    key = id_key(message.param("requestId"))
                    for request in self._open[self._posts.get(key, 0), key]:
                        request.cancelled = True

    def _take_received(self, frame: Frame) -> None:
        bodies = frame.message if isinstance(frame.message, list) and frame.message else [frame.message]
        if frame.message is NOT_JSON or not all(map(_claims_jsonrpc, bodies)):
            self.junk.append(frame)
            return
        for body in bodies:
            message = Message(frame, body)
            self.messages.append(message)
            if "method" in body:
                continue
            key, lane = id_key(body.get("id")), self.lane(frame)
            if frame.exchange and frame.exchange.method == "GET":
                lane = self._posts.get(key, lane)
            if waiting := self._open.get((lane, key)):
                request = message.partner = waiting.pop(0)
                request.partner = message
            elif frame.exchange and frame.exchange.status >= 400:
                message.provoked = True  # refused before it was read, so its id was not known
            elif lane:
                message.provoked = lane in self._bad_posts
            elif self._excuses:
                message.provoked = True
                self._excuses -= 1


def _is_odd(frame: Frame) -> bool:
    """Well-formed to us, but a parser that is stricter may rightly refuse it without knowing its id."""
    lacks_params = dig(frame.message, "method") == "notifications/cancelled" and "params" not in frame.message
    return (
        len(frame.data) > _LARGE_BYTES
        or lacks_params
        or b'\\ud83d"' in frame.data
        or isinstance(dig(frame.message, "params", "_meta"), str)
    )


def is_resumed(frame: Frame) -> bool:
    return bool(frame.exchange and "last-event-id" in frame.exchange.request_headers)


def _claims_jsonrpc(body: Any) -> bool:
    if not isinstance(body, dict):
        return False
    is_reply = ("id" in body and body.keys() & {"result", "error"}) or (dig(body, "error", "code") and len(body) == 1)
    return bool("jsonrpc" in body or is_reply)


def _until_stopped(frames: list[Frame]) -> list[Frame]:
    """What a process writes as it is killed, such as half a line, is not its fault."""
    for index, frame in enumerate(frames):
        if frame.cause is Cause.CLOSED:
            return frames[:index] + [later for later in frames[index:] if b'"protocolVersion"' in later.data]
        if frame.cause is Cause.KILLED and index:
            return frames[: index - 1] if frames[index - 1].message is NOT_JSON else frames
    return frames
