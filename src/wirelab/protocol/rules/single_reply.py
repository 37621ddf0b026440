"""Holds replies to the rules, for sessions that keep no transcript. The judges are those that read a transcript.

Judging a reply costs more than the rest of a call under load, so two things are saved. A reply that repeats an earlier
one, to the same request, gets that one's verdict. And new replies are first read together, as one conversation, and
one by one only if that shows a violation.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules.base import Judge, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.rules.registry import families_in
from wirelab.protocol.wire import shapes
from wirelab.protocol.wire.codec import decode, encode
from wirelab.protocol.wire.frames import Frame, Transcript

if TYPE_CHECKING:
    from wirelab.protocol.session import Reply
    from wirelab.protocol.session.state import SessionState

_MOST_REMEMBERED, _LARGEST_REMEMBERED = 1000, 10_000  # replies, and bytes of each; so 10 MB in all
_HTTP_ERROR = Outcome.HTTP_ERROR
_remembered: dict[object, list[Violation]] = {}


def judge_replies(replies: Sequence["Reply"]) -> list[list[Violation]]:
    """For each reply, every violation that it shows beside its request, and beside what the server has declared."""
    verdicts: list[list[Violation]] = []
    # By what a conversation must have in common.
    new: dict[tuple[str, str, str | None, str], list[tuple[SessionState, Frame, Frame, object, list[Violation]]]]
    new = defaultdict(list)
    for reply in replies:
        session, frame, request = reply.session, reply.frame, reply.request
        if not (session and frame) or reply.outcome is _HTTP_ERROR:
            verdicts.append([])
            continue
        method, params = request["method"], request.get("params")
        tool = str(params.get("name")) if params and method == "tools/call" else ""
        context = method, tool, session.output_schemas.get(tool), session.revision
        if (reply.task or not frame.data) and frame.is_reply:  # a task's result or joined pages, judged as the reply
            message = {"jsonrpc": "2.0", **frame.message, "id": request["id"]}
            if session.stateless and isinstance(reply.result, dict):  # inside a task's state it needs no such mark
                message["result"] = {"resultType": "complete", **reply.result}
            frame = Frame("received", "message", encode(message), message)
        # Only the id is left out. If its digits come earlier too, it stays in, and the reply is judged anew.
        before, _, after = frame.data.partition(b"%d" % request["id"])
        key: object = before, after, encode(params), context, reply.exchange and reply.exchange.status
        if (verdict := _remembered.get(key)) is None:
            sent = Frame("sent", "message", encode(request), request, frame.exchange, at=0)
            new[context].append((session, sent, frame, key, verdict := []))
        verdicts.append(verdict)

    for (_, tool, schema, _), alike in new.items():
        session, schemas = alike[0][0], {tool: decode(schema.encode())} if schema else {}
        are_sound = alike[1:] and not _judge(session, schemas, [frame for entry in alike for frame in entry[1:3]])
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        for session, sent, frame, key, verdict in alike:
            verdict += [] if are_sound else _judge(session, schemas, [sent, frame])
            if len(sent.data) + len(frame.data) <= _LARGEST_REMEMBERED:
                _remembered[key] = verdict
    return verdicts


def load_rules(revision: str) -> None:
    """Does ahead of a test what would otherwise hold up its first call."""
    _judges()
    shapes.flaws("result", "tools/call", revision, {})


def _judge(session: "SessionState", output_schemas: dict[str, Any], frames: list[Frame]) -> list[Violation]:
    conversation = Conversation(Transcript(session.address.transport, session.revision, frames=frames))
    conversation.stateless, conversation.server_capabilities = session.stateless, session.server_capabilities
    conversation.output_schemas = output_schemas
    return [violation for judge in _judges() for violation in judge(conversation)]


@cache
def _judges() -> list[Judge]:
    return [judge for family in families_in("wirelab.protocol.rules") for judge in family.reply_judges]
