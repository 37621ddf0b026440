"""Requests that take several rounds: the pages of a list, and the stateless era's requests for input."""

from collections import Counter
from collections.abc import Callable, Mapping
from time import perf_counter, sleep
from typing import Any

from wirelab._util import limits
from wirelab._util.text import count, one_line, show_json
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.options import Answerer
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.frames import Frame

Params = Mapping[str, Any] | None

_REFUSALS_IN_A_ROW = 3  # a server that still asks after these would ask for ever
_EMPTY_PAGES = 20  # under one cursor; a server that filters its pages may have nothing to show for a while
_PAUSE_STEP, _LONGEST_PAUSE = 0.05, 0.25


def needs_input(reply: Reply) -> bool:
    return reply.outcome == Outcome.OK and dig(reply.result, "resultType") == "input_required"


def supply_input(reply: Reply, send: Callable[[Params], Reply], params: Params, answer: Answerer | None) -> Reply:
    """Answers the server's questions and sends the request again, until the server has all that it wants."""
    refusals = 0
    for done in range(limits.INPUT_ROUNDS):
        responses = answer_all(reply, dig(reply.result, "inputRequests"), answer)
        if responses is None:
            return reply
        if not responses:  # it asks for nothing but another try
            sleep(min(done * _PAUSE_STEP, _LONGEST_PAUSE))
        again = {**(params or {}), **({"inputResponses": responses} if responses else {})}
        if "requestState" in reply.result:
            again["requestState"] = reply.result["requestState"]
        reply = following(reply, send(again))
        if not needs_input(reply):
            return reply
        # A server may insist on an answer.
        refused = any(dig(response, "action") in ("decline", "cancel") for response in responses.values())
        if (refusals := refusals + 1 if refused else 0) == _REFUSALS_IN_A_ROW:
            return reply.end(Outcome.INPUT_REQUIRED, f"the server still asks for input after {refusals} refusals")
    text = f"the server asked for input more than the limit of {limits.INPUT_ROUNDS} times"
    return reply.end(Outcome.INVALID, text, Cause.ENDLESS_INPUT)


def answer_all(reply: Reply, asked: Any, answer: Answerer | None) -> dict[str, Any] | None:
    """The responses to `inputRequests`. If one has no answer, ends the reply as `input-required` and returns None."""
    responses = {}
    for key, question in asked.items() if isinstance(asked, dict) else ():
        method = str(dig(question, "method"))
        reply.requests.append({"method": method, "params": dig(question, "params")})
        responses[key] = answer(method, dig(question, "params")) if answer else None
        if responses[key] is None:
            reply.end(Outcome.INPUT_REQUIRED, f"the server asked for {one_line(method)} and got no answer")
            return None
    return responses


def join_pages(send: Callable[[Params, float | None], Reply], key: str, timeout: float) -> Reply:
    """The last page's result, holding the items of all. `send` is given the seconds that are left of `timeout`."""
    reply = send(None, None)
    items: list[Any] = []
    seen: Counter[int] = Counter()
    while reply.outcome == Outcome.OK and isinstance(page := dig(reply.result, key), list):
        items += page
        cursor = reply.result.get("nextCursor")
        if not isinstance(cursor, str):
            reply.frame = Frame("received", "message", message={"result": {**reply.result, key: items}})
            break
        # One cursor may stand for a whole walk, so only the same page under the same cursor is a loop.
        seen[mark := hash((cursor, encode(page)))] += 1
        pages, left = seen.total(), reply.started + timeout - perf_counter()
        if seen[mark] > (1 if page else _EMPTY_PAGES):
            return _endless(reply, f"the pages never end: the cursor {show_json(cursor)} came twice, with one page")
        if pages >= limits.PAGES:
            return _endless(reply, f"the list has more pages than the limit of {limits.PAGES:,}")
        if left > 0:
            reply = following(reply, send({"cursor": cursor}, left))
        # A page that had most of the time to itself has hung, which is not the same as a list with no end.
        if reply.outcome == Outcome.TIMEOUT and left > timeout / 2:
            return reply.end(Outcome.TIMEOUT, f"page {pages + 1} did not come within the list's {timeout:g} s")
        if reply.outcome == Outcome.TIMEOUT or left <= 0:
            return _endless(reply, f"the list did not end within {timeout:g} s, after {count(pages, 'page')}")
    return reply


def _endless(reply: Reply, detail: str) -> Reply:
    return reply.end(Outcome.INVALID, detail, Cause.ENDLESS_PAGES)


def following(earlier: Reply, later: Reply) -> Reply:
    """The later reply, made to cover both rounds."""
    earlier.notifications += later.notifications
    earlier.requests += later.requests
    later.notifications, later.requests = earlier.notifications, earlier.requests
    later.seconds += later.started - earlier.started
    later.started = earlier.started
    later.calls += earlier.calls
    return later
