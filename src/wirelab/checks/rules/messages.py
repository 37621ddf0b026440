"""Every frame is JSON-RPC, every reply answers one request, and each has its revision's shape."""

from collections import defaultdict
from collections.abc import Iterator

from wirelab.checks.rules.base import Rule, Violation
from wirelab.text import one_line, show_json
from wirelab.wire import shapes
from wirelab.wire.codec import dig, same_json
from wirelab.wire.frames import Frame, Transcript

NOT_JSONRPC = Rule(
    "not-jsonrpc", "fail", "Only JSON-RPC 2.0 messages are sent.", "Base protocol: Messages", "Send logs to stderr."
)
REPLY_ID = Rule(
    "reply-id",
    "fail",
    "A reply repeats the id of one open request.",
    "Base protocol: Responses",
    "Copy the id as it came.",
)
MESSAGE_SHAPE = Rule(
    "message-shape",
    "fail",
    "A message has its revision's shape.",
    "Schema reference",
    "Correct the field that is named.",
)


def judge_messages(transcript: Transcript) -> Iterator[Violation]:
    waiting: dict[str, list[Frame]] = defaultdict(list)
    for frame in transcript.frames:
        if frame.kind != "message":
            continue
        if frame.direction == "sent":
            if frame.is_request:
                waiting[str(frame.message["id"])].append(frame)
        elif dig(frame.message, "jsonrpc") != "2.0":
            yield NOT_JSONRPC.broken(f"the server sent '{one_line(frame.data, 80)}', which is not JSON-RPC", frame)
        elif not frame.is_reply:
            role: shapes.Role = "request" if frame.is_request else "notification"
            yield from _shape(role, str(frame.message["method"]), transcript.revision, frame.message, frame)
        elif requests := waiting[str(frame.message.get("id"))]:
            request = requests.pop(0)
            if not same_json(request.message["id"], frame.message["id"]):
                ids = f"{show_json(request.message['id'])} was answered as {show_json(frame.message['id'])}"
                yield REPLY_ID.broken(f"the request id {ids}", request, frame)
            if "result" in frame.message:
                yield from _shape(
                    "result", str(request.message["method"]), transcript.revision, frame.message["result"], frame
                )
        elif "result" in frame.message:
            yield REPLY_ID.broken(f"a reply has the id {show_json(frame.message.get('id'))} of no open request", frame)


def _shape(role: shapes.Role, method: str, revision: str, value: object, frame: Frame) -> Iterator[Violation]:
    for flaw in shapes.flaws(role, method, revision, value)[:1]:
        where = shapes.path_text(flaw.path, role)
        yield MESSAGE_SHAPE.broken(
            f"the {method} {role} breaks the {revision} schema at {where}: {flaw.message}", frame
        )
