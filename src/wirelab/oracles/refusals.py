"""Refusals that are not the caller's fault: of a call that fits the schema, by a validator, an API or a command."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from wirelab._util.text import one_line
from wirelab.explore import texts
from wirelab.explore.cases import ANSWERED, Case, Problem, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Json
from wirelab.explore.reach import speaks_of
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import marks_in, with_setup
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.oracles.registry import experiment, of_trace
from wirelab.oracles.sdks import Said, read_error
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import leaves, path_of

MALFORMED = (400, 422)
_WRONG_FORM = (405, 406, 411, 415)  # no value of an argument leads to these
_NO_SUCH_PLACE = 404
_MOST_ALIKE = 3  # tools that always get one status; more have one cause in the set-up, such as a wrong address
_STATUS = re.compile(
    r"\b(?:status(?: code)?|HTTP(?: ?Error)?)\W{1,3}(4\d\d)\b"
    r"|\b(4\d\d)\W{1,3}(?:Bad Request|Client Error|Not Found|Method Not|Unsupported Media|Unprocessable)",
    re.I,
)
# How pydantic and zod say that a value has the wrong type, or is missing.
WRONG_TYPE = re.compile(
    r"Input should be a valid (string|list|dictionary|integer|number|boolean)(?![,\w])|[Ee]xpected \w+, received \w+"
)
_NO_SUCH_OPTION = re.compile(r"(unknown|unrecogni[sz]ed) (option|flag|switch|arguments?):? [`']?-", re.I)


class Rejection(NamedTuple):
    status: int
    keys: Json  # the assertion that it does not happen


def rejection_in(result: Result, statuses: Collection[int]) -> Rejection | None:
    """An API's refusal with one of these statuses, as it was seen or, if the API is not watched, as the tool says."""
    if not result.refused:
        return None
    for api, requests in result.upstream.items():
        last = requests[-1] if requests else {}
        if (status := dig(last, "response", "status")) in statuses and last["answered_by"] != "route":
            absent = f"{path_of(('upstream', api))}[?@.response.status == {status}]"
            return Rejection(status, ANSWERED | {"absent": [absent]})
    found = None if any(result.upstream.values()) else _STATUS.search(result.text)
    status = int(found[1] or found[2]) if found else 0
    return Rejection(status, text_lacks(found[0])) if found and status in statuses else None


@of_trace
def valid_calls(trace: Trace, _: Model) -> Iterator[Problem]:
    result = trace.pivot
    if not (result and result.refused and result.operation.verb == "call") or any(result.upstream.values()):
        return
    if found := _NO_SUCH_OPTION.search(result.text):
        is_own = not any(str(value).lstrip().startswith("-") for _, value in leaves(result.sent))
        what = "runs a command with an option that it does not have"
    elif found := WRONG_TYPE.search(result.text):
        is_own, what = _is_typed_by_the_schema(result), "refuses the type of a value, though the call fits its schema"
    if found and is_own and not (result.operation.misfit(result.sent) or is_extreme(result.sent)):
        message = f"{result.operation.label} {what}: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, text_lacks(found[0]), found[0], root=found[0])


def _is_typed_by_the_schema(result: Result) -> bool:
    """A tool may check a free-form value by itself, or need an optional argument in one of its modes."""
    operation, is_the_sdks = result.operation, read_error(result.text).said is Said.BAD_ARGUMENT
    for name, value in result.sent.items():
        schema = operation.properties.get(name)
        if not isinstance(schema, dict):
            return False
        # The Python SDK parses any text that it can. That matters only where the text is meant to be JSON.
        is_json = isinstance(value, str) and (value == "null" or json_in(value) is not None)
        if is_json and not (is_the_sdks and texts.kind_of(schema, name) is texts.JSON):
            return False
        is_free = schema.keys().isdisjoint({"type", "anyOf"}) or any(
            isinstance(inner, dict | list) for inner in (value if isinstance(value, list) else [value])
        )
        if is_free and not is_the_sdks:
            return False
    return is_the_sdks or not any(speaks_of(result.text, name) for name in operation.properties.keys() - result.sent)


@experiment(rank=-1)
def always_rejected(explorer: Explorer) -> Iterator[Case]:
    """A tool that never works, because its API rejects the request for what no argument could change."""
    model = explorer.model
    refusals = [result for operation, result in model.reach.refusals.items() if operation not in model.working]
    statuses = [rejection_in(result, (*MALFORMED, *_WRONG_FORM, _NO_SUCH_PLACE)) for result in refusals]
    numbers = [rejection.status if rejection else 0 for rejection in statuses]
    for result, status in zip(refusals, numbers, strict=True):
        is_blameless = not result.sent or (status in MALFORMED and not marks_in(result.sent))
        if (
            status
            and model.working
            and numbers.count(status) <= _MOST_ALIKE
            and (status in _WRONG_FORM or is_blameless)
        ):

            def judge(trace: Trace, status: int = status) -> Iterator[Problem]:
                if (again := trace.pivot) and (rejection := rejection_in(again, [status])):
                    what = f"never works, as its API answers its request with {status}: {one_line(again.text)}"
                    yield Problem(rules.VALID_REFUSED, again, f"{again.operation.label} {what}", rejection.keys, "API")

            yield Case(with_setup([result.step]), result.step, judge, is_minimal=True)


@experiment(rank=-1)
def listed_but_unknown(explorer: Explorer) -> Iterator[Case]:
    """A tool or a prompt that is in the list, and that the code which handles calls has never heard of."""

    def judge(trace: Trace) -> Iterator[Problem]:
        if (result := trace.pivot) and (words := _disowning(result)):
            message = f"{result.operation.label} is listed, but a call of it gets: {one_line(result.text)}"
            yield Problem(rules.VALID_REFUSED, result, message, text_lacks(words), "unknown")

    for operation, result in list(explorer.model.reach.refusals.items()):
        if operation not in explorer.model.working and _disowning(result):
            yield Case(with_setup([result.step]), result.step, judge)


def _disowning(result: Result) -> str:
    name = rf"['\"`]?{re.escape(result.operation.name)}['\"`]?"
    found = re.search(rf"unknown (tool|prompt)( name)?:? {name}|(tool|prompt) {name} not found", result.text, re.I)
    return found[0] if found and result.refused else ""
