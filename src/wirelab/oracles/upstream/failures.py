"""The ways in which a request is made to fail, and what a call must and must not do then."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Problem, text_is_not
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, put
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.error_texts import NOT_THERE
from wirelab.oracles.sdks import Said, read_error
from wirelab.oracles.upstream.observed import (
    ObservedCall,
    SeenRequest,
    may_say_it_otherwise,
    shared_cause,
)
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import leaves, path_of

_WITHHELD = "an error of the API"
SAID = "The request could not be served"
_PAGE = f"<!DOCTYPE html><html><body><h1>{SAID}</h1></body></html>"
_CHECKS_THE_API = re.compile(r"health|(?<![a-z])ping|(check|test|verify).?(conn|auth|api|token|cred)", re.I)
_HOLDS_A_REASON = re.compile(r"message|msg|detail|description|reason|title|errors?$", re.I)
_NAMES_THE_WAIT = r"(?i)\b(1|1000|one|a)(\.0+)? ?(m?s|sec|seconds?)\b|(after|wait|reset|retry)\w*\W{1,4}1|\d\d:\d\d"
_SAYS_SO = "(?i)error|fail|unavailable|could not|partial|incomplete"
_ECHOED = re.escape(rules.ECHO) + r"[\w.~+/=-]{16}"  # what is left of a key that is masked is shorter
_INVITES_A_RETRY = re.compile(
    r"nothing was|(was|were) not (sent|created|made|saved)|to retry|try again|please retry", re.I
)
_ADMITS_DOUBT = re.compile(r"\b(may|might|could have|unknown|whether|check|verify|possibl|uncertain|unclear)", re.I)
_OWN_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}", re.I)
ENDLESS_TRIES = 15  # no retry policy in common use has more than about ten


class UpstreamFault(NamedTuple):
    name: str  # completes "when GET /notes ..."
    answer: Json
    tries: int = ENDLESS_TRIES  # that get it
    is_for_all: bool = True  # or only for one batch, as it causes pauses and tells only of the HTTP client's policy

    @property
    def is_after_the_work(self) -> bool:
        return bool(self.answer.get("forward"))


def _error(status: int, **headers: str) -> Json:
    return {"status": status, "json": {"error": "failed", "message": SAID}} | ({"headers": headers} if headers else {})


def with_reason(error: Any) -> Any:
    """A made-up error of the API, with our words wherever it has room for some."""
    for where, value in list(leaves(error)):
        if isinstance(value, str) and (not where or _HOLDS_A_REASON.search(key_of(where))):
            error = put(error, where, SAID)
    return error


def _page(status: int) -> Json:
    return {"status": status, "text": _PAGE, "headers": {"content-type": "text/html"}}


_REFUSED, _NOT_FOUND = UpstreamFault("gets 400", _error(400)), UpstreamFault("gets 404", _error(404))
_PAGE_AS_SUCCESS = UpstreamFault("gets a page of HTML with 200", _page(200))
THROTTLED = UpstreamFault("gets 429 with Retry-After: 1", _error(429, **{"retry-after": "1"}), 1, is_for_all=False)
_ECHOING = UpstreamFault("gets 403 with its key in a field for debugging", _error(403), tries=1)
_PAST_DATE = {"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}
FAULTS = (  # those after which a server is likely to pause come last
    UpstreamFault("gets 500", _error(500)),
    _REFUSED,
    UpstreamFault("gets 401", _error(401)),
    _ECHOING,
    _NOT_FOUND,
    _PAGE_AS_SUCCESS,
    UpstreamFault("is carried out, and then cut off", {"forward": True, "drop": True}, tries=1),
    UpstreamFault("is carried out, and gets 502", {"forward": True} | _error(502), tries=1),
    UpstreamFault("is cut off", {"drop": True}),
    UpstreamFault("gets a page of HTML with 502", _page(502), is_for_all=False),
    UpstreamFault("gets 429", _error(429, **{"retry-after": "0"}), is_for_all=False),
    UpstreamFault("gets 429 with a date in Retry-After", _error(429, **_PAST_DATE), 1, is_for_all=False),
    THROTTLED,
)
SILENCE = UpstreamFault("gets no answer", {"forward": True, "delay": 3600, "drop": True}, tries=1)
STALL = UpstreamFault("gets half of its answer", {"forward": True, "delay": 3600, "stall": True}, tries=1)
LONG_PAUSE = UpstreamFault("gets 429 with Retry-After: 3600", _error(429, **{"retry-after": "3600"}), tries=1)


@dataclass(frozen=True, eq=False)
class Victim:
    """One request of one call."""

    call: ObservedCall
    request: SeenRequest
    error: Json | None  # the body with which the API refuses it, if its description says

    @property
    def label(self) -> str:
        return self.call.label(self.request)

    def routes(self, fault: UpstreamFault, **more: float) -> list[Step]:
        body = {"json": self.error} if self.error and "json" in fault.answer else {}
        if fault.name == _ECHOING.name and isinstance(error := self.error or fault.answer["json"], dict):
            body = {"json": {"debug": f"{rules.ECHO}{{credential}}"} | error}
        return self.call.routes(self.request, more | fault.answer | body | {"times": fault.tries})

    def tries(self, result: Result) -> list[SeenRequest]:
        return self.call.tries(self.request, result)

    def disturbs(self, other: "Victim") -> bool:
        """Whether its route would catch a request that the other call makes before its own."""
        return bool(self.call.like(self.request, other.call.earlier(other.request)))


def judge_failure(victim: Victim, fault: UpstreamFault, result: Result, sharers: int = 1) -> Iterator[Problem]:
    """`sharers` is how many calls that were sent at the same time make such a request too."""
    tries = victim.tries(result)
    failed = [request for request in tries if request.is_stubbed or (fault in (SILENCE, STALL) and request is tries[0])]
    when = f"when {victim.label} {fault.name}"
    if not failed:
        return
    keys: Json
    repeats = sum(request.values == failed[0].values for request in failed)
    if repeats >= ENDLESS_TRIES:
        message = f"{result.operation.label} sends the request {repeats} times, and would go on, {when}"
        keys = ANSWERED | {"match": {victim.request.selector(): {"maxItems": ENDLESS_TRIES - 1}}}
        yield Problem(rules.ENDLESS_WAIT, result, message, keys, "retries", root=f"retries {fault.name}")
    elif result.is_lost and (len(tries) > sharers or fault.answer.get("status") == 429):
        return  # it is pausing between its tries
    elif re.search(_ECHOED, result.text):
        message = f"{result.operation.label} passes on the API's whole error, and so its own key, {when}"
        keys = ANSWERED | {"match": {"$.text": {"not": {"pattern": _ECHOED}}}}
        yield Problem(rules.SECRET_EXPOSED, result, message, keys, "echo", root="echo")
    elif problem := judge_call(result) or _reason_withheld(result, fault):
        # The shape of an error's JSON is our guess, and hardly any API sends HTML with 200. A call that trips over
        # those has still failed, as it should.
        is_ours = fault.name == _PAGE_AS_SUCCESS.name or ("json" in fault.answer and not victim.error)
        is_ours &= fault.answer.get("headers") != _PAST_DATE
        is_guess = is_ours and not result.is_lost and problem.cause != _WITHHELD
        message, root = f"{when}, {problem.message}", problem.place or shared_cause(result)
        yield replace(problem, message=message, root=root, is_doubtful=problem.is_doubtful or is_guess)
    elif fault.is_after_the_work and victim.request.creates and (again := _repeats(victim, tries)):
        is_done = any(request.succeeded for request in again)
        outcome = "so it is done twice" if is_done else "and only the API's refusal keeps it from being done twice"
        message = f"{result.operation.label} sends the write again {when}, {outcome}"
        # Some APIs take a POST to update a record, and a tool may know that its write bears repeating.
        # One that sends a key knows that it does not.
        needs_a_key = any("idempoten" in str(where[-1]).lower() for where in victim.request.idempotency_keys)
        may_repeat = victim.request.changes or (result.operation.hint("idempotentHint") is True and not needs_a_key)
        # Or that the API will refuse it: as a change of state that has been made, or for an id of the tool's making.
        has_own_id = any(it not in str(result.sent) for it in _OWN_ID.findall(tries[0].entry["text"]))
        may_repeat |= not is_done and (result.worked or has_own_id or victim.request.response["status"] != 201)
        yield Problem(rules.WRITE_REPEATED, result, message, _sent_once(victim), victim.label, is_doubtful=may_repeat)
    elif fault is THROTTLED and any(_is_soon_after(first, it) for first in failed for it in tries):
        message = f"{result.operation.label} tries again at once {when}"
        keys = {"match": {"$.elapsed_ms": {"minimum": 900}}}
        yield Problem(rules.EARLY_RETRY, result, message, keys, root="early")
    elif result.reply.outcome == Outcome.OK and (len(failed) == len(tries) or (sharers > 1 and fault.tries > 1)):
        yield from _hidden(victim, fault, result, when)
    elif fault.name == _REFUSED.name and repeats > sharers:
        message = f"{result.operation.label} sends the same request {repeats} times {when}, which no retry mends"
        keys = ANSWERED | {"match": {victim.call.selector(victim.request): {"maxItems": 1}}}
        yield Problem(rules.EARLY_RETRY, result, message, keys, "400", root="400")
    elif fault is THROTTLED and result.refused and not re.search(_NAMES_THE_WAIT, result.text):
        message = f"{result.operation.label} neither waits nor says how long to, {when}: {one_line(result.text, 100)}"
        keys = ANSWERED | {
            "match": {"$": {"anyOf": [_has("elapsed_ms", minimum=900), _has("text", pattern=_NAMES_THE_WAIT)]}}
        }
        yield Problem(rules.REASON_LOST, result, message, keys, "wait", root="wait")
    elif fault.is_after_the_work and victim.request.creates and result.refused and not victim.request.idempotency_keys:
        if (found := _INVITES_A_RETRY.search(result.text)) and not _ADMITS_DOUBT.search(result.text):
            message = f"{result.operation.label} invites a second write {when}: {one_line(result.text, 100)}"
            keys = {"match": {"$.text": {"pattern": f"(?i){_ADMITS_DOUBT.pattern}"}}, "outcome": "error"}
            yield Problem(rules.WRITE_REPEATED, result, message, keys, "invited", is_doubtful=True, root=found[0])
    elif result.refused and "json" in fault.answer:
        yield from _reason_lost(victim, fault.answer["status"], result, when)


def _has(key: str, **schema: object) -> Json:
    return {"required": [key], "properties": {key: schema}}


def _is_soon_after(first: SeenRequest, request: SeenRequest) -> bool:
    return request.values == first.values and 0 < request.entry["began_ms"] - first.entry["began_ms"] < 900


def _reason_lost(victim: Victim, status: int, result: Result, when: str) -> Iterator[Problem]:
    """Only the API can say what is wrong with a value. Without its description, its status will do."""
    text = result.text
    names_the_status = bool(re.search(rf"\b{status}\b|invalid|bad request|reject|refus", text, re.I))
    is_vague = status == 400 and (victim.error or not names_the_status)
    is_misleading = status in (401, 500) and NOT_THERE.search(text) and not names_the_status
    if SAID not in text and (is_vague or is_misleading):
        message = f"{result.operation.label} says only {show_json(text, 100)} {when} with a message"
        keys: Json = {
            "outcome": "error",
            "match": {"$.text": {"pattern": SAID if victim.error else f"{SAID}|{status}"}},
        }
        # Each tool words it in its own way, but the reason is lost in the client that they share.
        yield Problem(rules.REASON_LOST, result, message, keys, root="vague" if is_vague else shared_cause(result))


def _reason_withheld(result: Result, fault: UpstreamFault) -> Problem | None:
    """The HTTP client's exception has reached the SDK, which tells the caller nothing of it."""
    if not (result.refused and fault.answer.get("status", 0) >= 400 and read_error(result.text).said is Said.WITHHELD):
        return None
    message = f"{result.operation.label} says only: {one_line(result.text)}"
    return Problem(call_rules.UNHANDLED, result, message, text_is_not(result.text.strip()), _WITHHELD)


def _sent_once(victim: Victim) -> Json:
    """A fix may also send it again with a key, or with the same key if it has one."""
    path, once = victim.call.selector(victim.request), {"maxItems": len(victim.tries(victim.call.result))}
    if place := next(iter(victim.request.idempotency_keys), None):
        return ANSWERED | {"match": {path + path_of(place)[1:]: {"anyOf": [once, {"not": {"uniqueItems": True}}]}}}
    keyed = {"items": {"properties": {"headers": {"required": ["idempotency-key"]}}}}
    return ANSWERED | {"match": {path: {"anyOf": [once, keyed]}}}


def _repeats(victim: Victim, tries: list[SeenRequest]) -> list[SeenRequest]:
    """The tries of a write beyond those that it has when all is well, with no key by which the API could tell."""

    def keys(request: SeenRequest) -> list[object]:
        return list(request.idempotency_keys.values())

    if len(tries) <= len(victim.tries(victim.call.result)):
        return []
    # Among calls that are sent at once, the first request to this path may be another's.
    pairs = ((first, it) for number, first in enumerate(tries) if first.is_stubbed for it in tries[number + 1 :])
    same = ((first, it) for first, it in pairs if it.path == first.path and (it.values == first.values or keys(it)))
    return [it for first, it in same if not any(key in keys(first) for key in keys(it))]


def _hidden(victim: Victim, fault: UpstreamFault, result: Result, when: str) -> Iterator[Problem]:
    """The call has succeeded, though every try of the request failed."""
    call, request, text = victim.call, victim.request, result.text
    acts = call.acts(request)
    is_only = len({call.label(other) for other in call.requests}) == 1
    admits = call.admits_trouble(result) or SAID in text
    if fault.is_after_the_work and acts:
        return  # it was done, and the server may have looked
    is_not_found = fault.name == _NOT_FOUND.name
    if is_not_found and (request.method == "DELETE" or admits or not (is_only or acts)):
        return  # the thing is not there, which is an answer too
    if fault.name == _PAGE_AS_SUCCESS.name and (acts or "json" not in request.response):
        return
    skips_a_part = not acts and call.writes_less(result)
    if not (acts or admits or skips_a_part) and result.worked and is_as_full(call.result, result):
        return  # it came from a cache, or the result does not rest on it
    if (
        admits
        and result.worked
        and (call.requests[1:] or (not acts and is_as_full(call.result, result) and SAID not in text))
    ):
        return  # it gives what it has, and says what is missing
    what = f"does not set isError on {show_json(text, 100)}" if admits else f"succeeds with {one_line(text, 100)}"
    given = [value for _, value in leaves(call.result.sent) if isinstance(value, str) and len(value) > 2]
    # A second request may be one that a result can do without, such as an audit entry or an owner's name.
    is_asked_for = bool(call.plain) or any(map(request.carries, given))
    is_main = is_only or request is call.requests[0] or skips_a_part or (acts and is_asked_for)
    is_doubtful = not (is_main or admits) or (fault.name == _PAGE_AS_SUCCESS.name and bool(admits))
    is_doubtful |= is_not_found and not acts
    is_doubtful |= bool(admits and result.worked) and not (acts or SAID in text)  # it may be a health check
    is_doubtful |= may_say_it_otherwise(result) or (not acts and bool(_CHECKS_THE_API.search(result.operation.name)))
    keys: Json = {"outcome": "error"}
    if not (admits or len(call.requests) == 1):  # a fix may also give what it has, and say so
        keys = ANSWERED | {"match": {"$.text": {"pattern": _SAYS_SO}}}
        is_doubtful |= bool(re.search(_SAYS_SO, text))  # so does its usual result, but it may mean this failure
    root = SAID if SAID in text else shared_cause(result) if admits else ""
    message = f"{result.operation.label} {what} {when}"
    yield Problem(rules.ERROR_HIDDEN, result, message, keys, victim.label, is_doubtful=is_doubtful, root=root)


def is_as_full(usual: Result, result: Result) -> bool:
    """Whether the result says as much as the usual one, though its ids and names are others."""

    def words(text: str) -> int:
        return len(re.findall(r"\b(?!null\b|None\b|undefined\b|0\b)[\w-]+", text))

    return words(result.text) >= words(usual.text)
