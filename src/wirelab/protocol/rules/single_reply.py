"""Holds one reply to the rules, for a session that keeps no transcript. The judges are those that read a transcript."""

from functools import cache
from typing import TYPE_CHECKING

from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules.base import Judge, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.rules.registry import families_in
from wirelab.protocol.wire.codec import decode, encode
from wirelab.protocol.wire.frames import Frame, Transcript

if TYPE_CHECKING:
    from wirelab.protocol.session import Reply
    from wirelab.protocol.session.state import SessionState

# Under load the same question mostly gets the same answer, which need not be judged again. These bound that to 10 MB.
_MOST_REMEMBERED, _LARGEST_REMEMBERED = 1000, 10_000
_remembered: dict[object, list[Violation]] = {}


def judge_reply(reply: "Reply") -> list[Violation]:
    """Every violation that a reply shows beside its request, and beside what the server has declared."""
    session, frame, request = reply.session, reply.frame, reply.request
    if not (session and frame):
        return []
    method, params = request["method"], request.get("params")
    schema = session.output_schemas.get(str(params.get("name"))) if params and method == "tools/call" else None
    if (reply.task or not frame.data) and frame.is_reply:  # a task's result or joined pages, judged as the reply
        message = {"jsonrpc": "2.0", **frame.message, "id": request["id"]}
        frame = Frame("received", "message", encode(message), message)
    # Only the id is left out of the key. If its digits come earlier too, it stays in, and the reply is judged anew.
    before, _, after = frame.data.partition(b"%d" % request["id"])
    asked = encode(params)
    key = before, after, asked, method, schema, session.revision, reply.exchange and reply.exchange.status
    if (found := _remembered.get(key)) is None:
        found = [] if reply.outcome == Outcome.HTTP_ERROR else _judge(session, request, frame, schema)
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        if len(frame.data) + len(asked) <= _LARGEST_REMEMBERED:
            _remembered[key] = found
    return found


def _judge(session: "SessionState", request: dict[str, object], frame: Frame, schema: str | None) -> list[Violation]:
    sent = Frame("sent", "message", encode(request), request, frame.exchange, at=0)
    conversation = Conversation(Transcript(session.address.transport, session.revision, frames=[sent, frame]))
    conversation.stateless, conversation.server_capabilities = session.stateless, session.server_capabilities
    if schema:
        conversation.output_schemas[str(conversation.messages[0].tool)] = decode(schema.encode())
    return [violation for judge in _judges() for violation in judge(conversation)]


@cache
def _judges() -> list[Judge]:
    return [judge for family in families_in("wirelab.protocol.rules") for judge in family.reply_judges]
