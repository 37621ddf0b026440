"""Requests that take several rounds: the pages of a list, and the stateless era's requests for input."""

from collections.abc import Callable, Mapping
from typing import Any

from wirelab._util import limits
from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.options import Answerer
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame

Send = Callable[[Mapping[str, Any] | None], Reply]


def needs_input(reply: Reply) -> bool:
    return reply.outcome == Outcome.OK and dig(reply.result, "resultType") == "input_required"


def supply_input(reply: Reply, send: Send, params: Mapping[str, Any] | None, answer: Answerer | None) -> Reply:
    for _ in range(limits.INPUT_ROUNDS):
        asked = dig(reply.result, "inputRequests")
        responses = {}
        for key, question in asked.items() if isinstance(asked, dict) else ():
            method = str(dig(question, "method"))
            reply.requests.append({"method": method, "params": dig(question, "params")})
            responses[key] = answer(method, dig(question, "params")) if answer else None
            if responses[key] is None:
                return reply.end(Outcome.INPUT_REQUIRED, f"the server asked for {one_line(method)} and got no answer")
        again = {**(params or {}), **({"inputResponses": responses} if responses else {})}
        if "requestState" in reply.result:
            again["requestState"] = reply.result["requestState"]
        reply = _following(reply, send(again))
        if not needs_input(reply):
            return reply
    return reply.end(
        Outcome.INVALID,
        f"the server asked for input more than the limit of {limits.INPUT_ROUNDS} times",
        Cause.ENDLESS_INPUT,
    )


def join_pages(send: Send, key: str) -> Reply:
    """The last page's result, holding the items of all."""
    reply = send(None)
    items: list[Any] = []
    cursors: set[str] = set()
    while reply.outcome == Outcome.OK and isinstance(page := dig(reply.result, key), list):
        items += page
        cursor = reply.result.get("nextCursor")
        if not isinstance(cursor, str):
            reply.frame = Frame("received", "message", message={"result": {**reply.result, key: items}})
            break
        if cursor in cursors:
            return reply.end(
                Outcome.INVALID, f"the pages never end: the cursor {show_json(cursor)} came twice", Cause.ENDLESS_PAGES
            )
        if len(cursors) + 1 >= limits.PAGES:
            return reply.end(
                Outcome.INVALID, f"the list has more pages than the limit of {limits.PAGES:,}", Cause.ENDLESS_PAGES
            )
        cursors.add(cursor)
        reply = _following(reply, send({"cursor": cursor}))
    return reply


def _following(earlier: Reply, later: Reply) -> Reply:
    earlier.notifications += later.notifications
    earlier.requests += later.requests
    later.notifications, later.requests = earlier.notifications, earlier.requests
    later.seconds += later.started - earlier.started
    later.started = earlier.started
    later.calls += earlier.calls
    return later
