"""Makes each request of each call fail in turn, and sees what the caller is told, what is sent again, and what is left.

A server that retries pauses first, and such pauses add up. So one fault is first given to all calls at once, and only a
call that looks wrong there is played again by itself and judged. A silent API takes longest, and is left to copies of
the server that wait beside the search.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from wirelab._util import limits
from wirelab._util.source import Where
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem, text_is_not
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, command, copied, together, with_setup
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.registry import experiment
from wirelab.oracles.sdks import Said, read_error
from wirelab.oracles.upstream.observed import (
    AWAITED_SECONDS,
    ObservedCall,
    SeenRequest,
    observed_calls,
    requests_of,
    shared_cause,
)
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import leaves, path_of

_MOST_REQUESTS = 4  # of one call that are made to fail
_ENDLESS_TRIES = 15  # no retry policy in common use has more than about ten
_CLIENTS_WAIT = 60.0  # seconds, after which the official SDKs' clients give a call up
_PATIENCE = 6  # time-outs that a call is given when its API is silent, which by default is those 60 s
_MOST_COPIES = 2
_WITHHELD = "an error of the API"
_SAID = "The request could not be served"
_PAGE = f"<!DOCTYPE html><html><body><h1>{_SAID}</h1></body></html>"
_ADMISSIONS = re.compile(
    r"error|fail|unavailable|not (?:be )?(?:found|exist|available|reach)|no such|could ?n[o']t|unable|warn|partial"
    r"|incomplete|stale|cached|timed? ?out|missing|skipped|\b(?:40[14]|429|50[023])\b|(?:success|ok|found)\W+false"
)
_PAUSES_ON_PURPOSE = re.compile(r"circuit|rate.?limit|cool|(again|retry) (in|after)|temporar", re.I)
_IDEMPOTENCY_KEY = re.compile(r"idempoten|request.?id|client.?token|dedup|nonce", re.I)


class UpstreamFault(NamedTuple):
    name: str  # completes "when GET /notes ..."
    answer: Json
    tries: int = _ENDLESS_TRIES  # that get it

    @property
    def is_after_the_work(self) -> bool:
        return bool(self.answer.get("forward"))


def _error(status: int, **headers: str) -> Json:
    return {"status": status, "json": {"error": "failed", "message": _SAID}} | ({"headers": headers} if headers else {})


def _page(status: int) -> Json:
    return {"status": status, "text": _PAGE, "headers": {"content-type": "text/html"}}


_NOT_FOUND, _PAGE_AS_SUCCESS = (
    UpstreamFault("gets 404", _error(404)),
    UpstreamFault("gets a page of HTML with 200", _page(200)),
)
_THROTTLED = UpstreamFault("gets 429 with Retry-After: 1", _error(429, **{"retry-after": "1"}), tries=1)
_FAULTS = (
    UpstreamFault("gets 500", _error(500)),
    UpstreamFault("gets 401", _error(401)),
    _NOT_FOUND,
    UpstreamFault("gets 429", _error(429, **{"retry-after": "0"})),
    _THROTTLED,
    UpstreamFault(
        "gets 429 with a date in Retry-After", _error(429, **{"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}), 1
    ),
    UpstreamFault("gets a page of HTML with 502", _page(502)),
    _PAGE_AS_SUCCESS,
    UpstreamFault("is cut off", {"drop": True}),
    UpstreamFault("is carried out, and then cut off", {"forward": True, "drop": True}, tries=1),
    UpstreamFault("is carried out, and gets 502", {"forward": True} | _error(502), tries=1),
)
_SILENCE = UpstreamFault("gets no answer", {"forward": True, "delay": 3600, "drop": True}, tries=1)
_LONG_PAUSE = UpstreamFault("gets 429 with Retry-After: 3600", _error(429, **{"retry-after": "3600"}), tries=1)


class Victim(NamedTuple):
    """One request of one call."""

    call: ObservedCall
    request: SeenRequest

    @property
    def label(self) -> str:
        return self.call.label(self.request)

    def routes(self, fault: UpstreamFault, **more: float) -> list[Step]:
        return self.call.routes(self.request, more | fault.answer | {"times": fault.tries})

    def tries(self, result: Result) -> list[SeenRequest]:
        return self.call.tries(self.request, result)

    def disturbs(self, other: "Victim") -> bool:
        """Whether its route would catch a request that the other call makes before its own."""
        return bool(self.call.like(self.request, other.call.earlier(other.request)))


@experiment(rank=-1)
def failing_requests(explorer: Explorer) -> Iterator[Case]:
    calls = list(observed_calls(explorer))
    victims = [Victim(call, request) for call in calls for request in _worth_failing(call)]
    slow = [Victim(call, next((it for it in call.requests if it.creates), call.requests[0])) for call in calls]
    for batch in _batches(slow)[:_MOST_COPIES]:
        explorer.in_background(partial(_wait_out, batch, _SILENCE))
    retries_slowly = has_paused = False
    for fault in _FAULTS:
        fault = fault._replace(tries=1) if retries_slowly else fault
        for batch in _batches([it for it in victims if it.request.creates or not fault.is_after_the_work]):
            for victim, result, again in _played_at_once(explorer, batch, fault, explorer.player.timeout):
                retries_slowly |= result.is_lost and len(victim.tries(result)) > len(batch)
                if fault is _THROTTLED and result.worked and result.reply.seconds > 1 and not has_paused:
                    has_paused = True
                    explorer.in_background(partial(_wait_out, [victim], _LONG_PAUSE))
                sharers = sum(bool(victim.call.like(victim.request, other.call.requests)) for other in batch)
                problem = next(_judge(victim, fault, result, sharers), None)
                known = explorer.suspects.get(problem.key) if problem else None
                if problem and not (known and known.problem.is_doubtful <= problem.is_doubtful):
                    held = {"delay": AWAITED_SECONDS} if problem.rule is rules.ERROR_HIDDEN else {}
                    yield victim.call.case(victim.routes(fault, **held), partial(_judge, victim, fault))
                if again and _stays_broken(victim, again):
                    yield from _recovery_cases(explorer, victim, fault)


def _worth_failing(call: ObservedCall) -> list[SeenRequest]:
    """The first two to each path, such as two pages."""
    worked = [request for request in call.requests if request.succeeded]
    return [it for number, it in enumerate(worked) if len(call.like(it, worked[:number])) < 2][:_MOST_REQUESTS]


def _batches(victims: Sequence[Victim]) -> list[list[Victim]]:
    batches: list[list[Victim]] = []
    for victim in victims:
        apart = (it for it in batches if not any(victim.disturbs(other) or other.disturbs(victim) for other in it))
        fitting = (it for it in apart if all(other.call is not victim.call for other in it))
        if batch := next((it for it in fitting if len(it) < limits.PARALLEL_COPIES), None):
            batch.append(victim)
        else:
            batches.append([victim])
    return batches


def _programs(batch: Sequence[Victim], fault: UpstreamFault, timeout: float) -> list[list[Step]]:
    """For each victim, what its call needs, its routes, and the call, in a group with the others."""
    copies = [copied(with_setup([victim.call.step])) for victim in batch]
    calls = together(*(replace(steps[-1], keys=steps[-1].keys | {"timeout": timeout}) for steps in copies))
    return [[*steps[:-1], *it.routes(fault), call] for it, steps, call in zip(batch, copies, calls, strict=True)]


def _in_phases(programs: list[list[Step]]) -> list[Step]:
    steps = [step for program in programs for step in program]
    return sorted(steps, key=lambda step: (bool(step.group), step.operation.verb == "stub"))


def _healing(victims: Sequence[Victim]) -> list[Step]:
    return [command("stub", api, {"forward": True}) for api in dict.fromkeys(it.request.api for it in victims)]


def _played_at_once(
    explorer: Explorer, batch: Sequence[Victim], fault: UpstreamFault, timeout: float
) -> Iterator[tuple[Victim, Result, Result | None]]:
    """Each call under the fault, and again when that is over."""
    programs = _programs(batch, fault, timeout)
    again = together(*(program[-1].again() for program in programs)) if fault.tries > 1 else []
    trace = explorer.play(Case([*_in_phases(programs), *_healing(batch), *again], judges_alone=True))
    for number, (victim, program) in enumerate(zip(batch, programs, strict=True)):
        if result := trace.get(program[-1].key):
            yield victim, result, trace.get(again[number].key) if again else None


def _wait_out(batch: Sequence[Victim], fault: UpstreamFault, explorer: Explorer) -> None:
    seconds = _PATIENCE * explorer.player.timeout
    programs = _programs(batch, fault, seconds)

    def judge(trace: Trace) -> Iterator[Problem]:
        for victim, program in zip(batch, programs, strict=True):
            proof = Trace()
            proof.update({step.key: trace[step.key] for step in program if step.key in trace})
            if not (result := proof.get(program[-1].key)):
                continue
            # A server that takes one call at a time may have sent this request only a moment ago.
            waits = [it.entry["open_ms"] for it in victim.tries(result) if it.entry["answered_by"] == "nobody"]
            if result.reply.outcome == Outcome.TIMEOUT and (fault is _LONG_PAUSE or max([0, *waits]) > 900 * seconds):
                message = f"{result.operation.label} has not answered {seconds:g} s after {victim.label} {fault.name}"
                is_short = seconds < _CLIENTS_WAIT
                yield Problem(
                    rules.ENDLESS_WAIT,
                    result,
                    message,
                    ANSWERED,
                    fault.name,
                    None,
                    is_short,
                    root=fault.name,
                    proof=proof,
                )
            elif not result.is_lost and sum(other.label == victim.label for other in batch) == 1:
                yield from (replace(problem, proof=proof) for problem in _judge(victim, fault, result))

    explorer.play(Case(_in_phases(programs), judge=judge, judges_alone=True))


def _judge(victim: Victim, fault: UpstreamFault, result: Result, sharers: int = 1) -> Iterator[Problem]:
    """`sharers` is how many calls that were sent at the same time make such a request too."""
    tries = victim.tries(result)
    failed = [request for request in tries if request.is_stubbed or (fault is _SILENCE and request is tries[0])]
    when = f"when {victim.label} {fault.name}"
    if not failed:
        return
    if len(failed) >= _ENDLESS_TRIES:
        message = f"{result.operation.label} sends the request {len(failed)} times, and would go on, {when}"
        keys = ANSWERED | {"match": {victim.request.selector(): {"maxItems": _ENDLESS_TRIES - 1}}}
        yield Problem(rules.ENDLESS_WAIT, result, message, keys, "retries", root=f"retries {fault.name}")
    elif result.is_lost and (len(tries) > sharers or fault.answer.get("status") == 429):
        return  # it is pausing between its tries
    elif problem := judge_call(result) or _reason_withheld(result, fault):
        # The shape of an error's JSON is our guess, and hardly any API sends HTML with 200. A call that trips over
        # those has still failed, as it should.
        is_ours = fault.name == _PAGE_AS_SUCCESS.name or ("json" in fault.answer and "GMT" not in str(fault.answer))
        is_guess = is_ours and not result.is_lost and problem.cause != _WITHHELD
        message, root = f"{when}, {problem.message}", problem.place or shared_cause(result)
        yield replace(problem, message=message, root=root, is_doubtful=problem.is_doubtful or is_guess)
    elif fault.is_after_the_work and victim.request.creates and _repeats(victim, tries):
        message = f"{result.operation.label} sends the write again {when}, so it is done twice"
        yield Problem(rules.WRITE_REPEATED, result, message, _sent_once(victim), victim.label)
    elif fault is _THROTTLED and len(tries) > sharers and result.reply.seconds < 0.9:
        message = f"{result.operation.label} tries again at once {when}"
        keys = {"match": {"$.elapsed_ms": {"minimum": 900}}}
        yield Problem(rules.EARLY_RETRY, result, message, keys, root="early")
    elif result.reply.outcome == Outcome.OK and (len(failed) == len(tries) or (sharers > 1 and fault.tries > 1)):
        yield from _hidden(victim, fault, result, when)


def _reason_withheld(result: Result, fault: UpstreamFault) -> Problem | None:
    """The HTTP client's exception has reached the SDK, which tells the caller nothing of it."""
    if not (result.refused and fault.answer.get("status", 0) >= 400 and read_error(result.text).said is Said.WITHHELD):
        return None
    message = f"{result.operation.label} says only: {one_line(result.text)}"
    return Problem(call_rules.UNHANDLED, result, message, text_is_not(result.text.strip()), _WITHHELD)


def _idempotency_keys(request: SeenRequest) -> dict[Where, object]:
    fields = leaves({key: request.entry.get(key) for key in ("headers", "query", "json")})
    return {where: value for where, value in fields if _IDEMPOTENCY_KEY.search(str(where[-1]))}


def _sent_once(victim: Victim) -> Json:
    """A fix may also send it again with a key, or with the same key if it has one."""
    path, once = victim.call.selector(victim.request), {"maxItems": len(victim.tries(victim.call.result))}
    if place := next(iter(_idempotency_keys(victim.request)), None):
        return ANSWERED | {"match": {path + path_of(place)[1:]: {"anyOf": [once, {"not": {"uniqueItems": True}}]}}}
    keyed = {"items": {"properties": {"headers": {"required": ["idempotency-key"]}}}}
    return ANSWERED | {"match": {path: {"anyOf": [once, keyed]}}}


def _repeats(victim: Victim, tries: list[SeenRequest]) -> bool:
    """Whether the write went out more often than it does when all is well, with no key by which the API could tell."""

    def keys(request: SeenRequest) -> list[object]:
        return list(_idempotency_keys(request).values())

    same = [request for request in tries[1:] if request.entry["text"] == tries[0].entry["text"] or keys(request)]
    is_extra = len(tries) > len(victim.tries(victim.call.result))
    return is_extra and any(it.succeeded and not any(key in keys(tries[0]) for key in keys(it)) for it in same)


def _hidden(victim: Victim, fault: UpstreamFault, result: Result, when: str) -> Iterator[Problem]:
    """The call has succeeded, though every try of the request failed."""
    call, request, text = victim.call, victim.request, result.text
    is_only = len({call.label(other) for other in call.requests}) == 1
    admits = (
        set(_ADMISSIONS.findall(text.lower())) - set(_ADMISSIONS.findall(call.result.text.lower())) or _SAID in text
    )
    if fault.is_after_the_work and request.writes:
        return  # it was done, and the server may have looked
    if fault is _NOT_FOUND and (request.method == "DELETE" or admits or not (is_only or request.writes)):
        return  # the thing is not there, which is an answer too
    if fault.name == _PAGE_AS_SUCCESS.name and (request.writes or "json" not in request.response):
        return
    if not request.writes and result.worked and not admits and _is_as_full(call.result, result):
        return  # it came from a cache, or the result does not rest on it
    if admits and result.worked and not (_SAID in text and len(call.requests) == 1):
        return
    what = f"does not set isError on {show_json(text, 100)}" if admits else f"succeeds with {one_line(text, 100)}"
    given = [value for _, value in leaves(call.result.sent) if isinstance(value, str) and len(value) > 2]
    # A second request may be one that a result can do without, such as an audit entry or an owner's name.
    is_main = is_only or request is call.requests[0] or (request.writes and any(map(request.carries, given)))
    is_doubtful = not (is_main or admits) or (fault.name == _PAGE_AS_SUCCESS.name and bool(admits))
    is_doubtful |= fault is _NOT_FOUND and not request.writes
    keys: Json = {"outcome": "error"}
    if not (admits or len(call.requests) == 1):  # a fix may also give what it has, and say so
        keys = ANSWERED | {"match": {"$.text": {"pattern": "(?i)error|fail|unavailable|could not|partial|incomplete"}}}
    root = f"{_SAID} {shared_cause(result)}" if admits else ""
    message = f"{result.operation.label} {what} {when}"
    yield Problem(rules.ERROR_HIDDEN, result, message, keys, victim.label, is_doubtful=is_doubtful, root=root)


def _is_as_full(usual: Result, result: Result) -> bool:
    """Whether the result says as much as the usual one, though its ids and names are others."""

    def words(text: str) -> int:
        return len(re.findall(r"\b(?!null\b|None\b|undefined\b|0\b)[\w-]+", text))

    return words(result.text) >= words(usual.text)


def _stays_broken(victim: Victim, again: Result) -> bool:
    """Whether a call still fails, though the API has refused none of its requests."""
    own = [it for request in victim.call.requests for it in victim.call.like(request, requests_of(again))]
    is_wrong = not again.worked or (not own and not _is_as_full(victim.call.result, again))
    return is_wrong and all(request.succeeded for request in own) and not _PAUSES_ON_PURPOSE.search(again.text)


def _recovery_cases(explorer: Explorer, victim: Victim, fault: UpstreamFault) -> Iterator[Case]:
    """After one failure, and after enough of them to use up a pool of connections."""
    step, again = victim.call.step, victim.call.step.again()

    def judge(trace: Trace) -> Iterator[Problem]:
        if (results := trace.of(step, again)) and results[0].refused and _stays_broken(victim, results[1]):
            explorer.player.is_changed = True  # only a restart mends it, even if the tool only reads
            said = one_line(results[1].text or results[1].reply.describe(), 100)
            message = f"{step.operation.label} keeps failing after {victim.label} {fault.name}: {said}"
            yield Problem(rules.NO_RECOVERY, results[1], message, {}, root=shared_cause(results[1]))

    for copies in (1, _ENDLESS_TRIES) if all(key[0] != rules.NO_RECOVERY.id for key in explorer.suspects) else ():
        explorer.player.is_changed = True
        routes = victim.call.routes(victim.request, fault.answer)
        steps = [*step.setup, *routes, replace(step, copies=copies), *_healing([victim]), again]
        yield Case(steps, again, judge, fresh=True, is_minimal=True, judges_alone=True)
        explorer.refresh()
