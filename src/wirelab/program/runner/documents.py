"""The JSON document that a step yields, and how its outcome is judged."""

from collections.abc import Sequence
from typing import Any

from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Reply
from wirelab.protocol.wire.codec import NOT_JSON
from wirelab.protocol.wire.content import json_of, text_of

# The outcomes of a reply that meet each outcome a step can ask for.
_MEETS = {"error": ("tool-error", "rpc-error"), "timeout": ("timeout", "silence"), "silence": ("timeout", "silence")}
_OF_THE_PAYLOAD = {"result", "error", "text", "json"}


def document_of(reply: Reply, keys: set[str] | None = None) -> dict[str, Any]:
    """`keys` names the parts that will be read; leaving out the rest keeps a load generator cheap."""
    message = reply.frame.message if reply.frame else None
    document = _payload(message)
    if "result" in document and (keys is None or "text" in keys or "json" in keys):
        parsed = json_of(document["result"])
        if keys is None or "text" in keys or parsed is NOT_JSON:
            document["text"] = text_of(document["result"])
        if parsed is not NOT_JSON:
            document["json"] = parsed
    if keys is None or not keys <= _OF_THE_PAYLOAD:
        document |= _circumstances(reply)
    return document


def _payload(message: Any) -> dict[str, Any]:
    if isinstance(message, list):
        return {"result": message}
    if not isinstance(message, dict):
        return {}
    payload = {"result": message["result"]} if "result" in message else {}
    if "error" in message:
        payload["error"] = message["error"]
    return payload


def _circumstances(reply: Reply) -> dict[str, Any]:
    times = [round((frame.at - reply.started) * 1000, 3) for frame in reply.notifications]
    parts: dict[str, Any] = {
        "notifications": [frame.message for frame in reply.notifications],
        "notified_ms": times,
        "spread_ms": round(times[-1] - times[0], 3) if times else 0,
        "requests": reply.requests,
        "elapsed_ms": round(reply.seconds * 1000, 3),
    }
    if reply.exchange:
        parts["http"] = {"status": reply.exchange.status, "headers": reply.exchange.response_headers}
    if reply.task:
        parts["task"] = reply.task
    if reply.repeated:
        parts["repeated"] = document_of(reply.repeated)
    return parts


def outcome_met(reply: Reply, wanted: Sequence[str]) -> str | None:
    """The outcome as the comparison sees it, or None if the reply is none of those wanted."""
    for outcome in wanted:
        # The stateless era sends some JSON-RPC errors under a 4xx status, which makes them both kinds.
        if outcome == "http-error" and reply.outcome == Outcome.RPC_ERROR and reply.status >= 400:
            return outcome
        if reply.outcome in _MEETS.get(outcome, (outcome,)):
            return reply.outcome if outcome == "error" else outcome
    return None
