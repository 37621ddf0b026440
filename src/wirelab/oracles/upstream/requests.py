"""Requests that a server must not send: invalid ones, a write from a read-only tool, and a write without consent."""

import re
from collections.abc import Iterator
from functools import partial

from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, nodes
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment, of_call
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, letters, requests_of
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import dig, same_json
from wirelab.values.paths import leaves, path_of
from wirelab.values.varying import literal_pattern

_NO_VALUE = re.compile(r"undefined|None|null|NaN|\[object Object\]|\['.*'\]")  # what a careless template makes
_PLAIN_VALUE = re.compile(r"\w[\w@.:+ -]{0,100}", re.ASCII)


@of_call
def judge_requests(result: Result) -> Problem | None:
    problems = (judge(result, request) for request in requests_of(result) for judge in (_invalid, _empty))
    return next(filter(None, problems), None)


def _invalid(result: Result, request: SeenRequest) -> Problem | None:
    flaw = request.entry.get("violation")
    if not flaw or result.operation.misfit(result.sent) or not _is_the_servers_doing(flaw, result.sent):
        return None
    omitted = result.operation.properties.keys() - result.sent.keys()
    is_up_to_the_caller = flaw["keyword"] == "required" and any(
        letters(it) in letters(flaw["message"]) for it in omitted
    )
    message = f"{result.operation.label} sends {request.line}, which breaks the API's description: {flaw['message']}"
    cause = f"{request.entry.get('operation', request.method)} {re.sub(r'[.][0-9]+', '', flaw['place'])}"
    return None if is_up_to_the_caller else Problem(rules.INVALID_REQUEST, result, message, {}, cause)


def _is_the_servers_doing(flaw: Json, arguments: Json) -> bool:
    """A tool may leave it to the API to judge a value that it was given, or has worked out from one."""
    keyword, given = flaw["keyword"], [value for _, value in leaves(arguments)]
    if keyword in ("misspelt", "description"):
        return bool(keyword == "misspelt")
    if not all(value is not None and _PLAIN_VALUE.fullmatch(as_text(value)) for value in given):
        return False
    if keyword == "operation":
        return True
    if any(same_json(flaw["value"], value) for where, value in nodes(arguments) if where or keyword != "required"):
        return False
    if keyword == "required" or (keyword == "type" and flaw["place"].startswith("body")):
        return True
    sent = [as_text(value).lower() for _, value in leaves(flaw["value"])]
    is_passed_on = any(text in value or value in text for value in sent for text in map(str.lower, map(as_text, given)))
    return bool(sent) and not is_passed_on and (keyword in ("type", "enum") or not any(map(is_number, given)))


def _empty(result: Result, request: SeenRequest) -> Problem | None:
    for where, value in request.values:
        is_suspect = where[0] in ("path", "query") and _NO_VALUE.fullmatch(value)
        if is_suspect and value not in str(result.sent) and all(it is not None for _, it in leaves(result.sent)):
            message = f"{result.operation.label} sends {request.line} with '{one_line(value, 40)}' in its {where[0]}"
            keys = request.none_has(where, literal_pattern(value) if value.isalpha() else r"\[|%5B")
            return Problem(rules.INVALID_REQUEST, result, message, keys, path_of(where))
    return None


@experiment(rank=-1)
def unwanted_writes(explorer: Explorer) -> Iterator[Case]:
    for call in observed.observed_calls(explorer):
        for write in [request for request in call.requests if request.writes][-1:]:
            if call.step.operation.hint("readOnlyHint") is True and write.succeeded:
                held = call.routes(write, {"forward": True, "delay": observed.AWAITED_SECONDS})
                yield call.case(held, partial(_judge_read_only, call, write))
            for how, step in _refusals(call):
                yield call.case([], partial(_judge_refusal, call, write, how), step)


def _judge_read_only(call: ObservedCall, write: SeenRequest, result: Result) -> Iterator[Problem]:
    is_made = write.method != "POST" or write.response["status"] == 201  # other POSTs are as likely to be searches
    if is_made and any(request.succeeded for request in call.like(write, requests_of(result))):
        message = f"{result.operation.label} says that it is read-only, but sends {call.label(write)}"
        # A search or an export may be a job that has to be made first.
        keys, is_doubtful = {"absent": [call.selector(write)]}, write.method == "POST"
        yield Problem(call_rules.ANNOTATION, result, message, keys, "upstream", is_doubtful=is_doubtful)


def _refusals(call: ObservedCall) -> Iterator[tuple[str, Step]]:
    for name, goes_ahead in observed.consent_arguments(call.step).items():
        yield f"{name} is {as_text(not goes_ahead)}", call.given(**{name: not goes_ahead})
    if (question := observed.question_in(call.result)) is not None:
        for action in ("decline", "cancel"):
            yield f"the user chose to {action}", observed.answering(call.step, action, question)
        if [dig(field, "type") for field in (dig(question, "properties") or {}).values()].count("boolean") == 1:
            yield "the user answered no", observed.answering(call.step, "accept", question, says=False)


def _judge_refusal(call: ObservedCall, write: SeenRequest, how: str, result: Result) -> Iterator[Problem]:
    """Another request than the usual one may be passing the refusal on, for the API to obey."""
    if any(request.succeeded and request.form == write.form for request in call.like(write, requests_of(result))):
        message = f"{result.operation.label} sends {call.label(write)} though {how}"
        yield Problem(rules.NO_CONSENT, result, message, ANSWERED | {"absent": [call.selector(write)]}, "consent")
