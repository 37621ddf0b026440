"""Gives a list a second page. The tool must fetch it and show it, or else tell its caller that there is more."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab.explore.cases import ANSWERED, Case, Problem, text_has
from wirelab.explore.explorer import Explorer
from wirelab.explore.results import Result
from wirelab.explore.steps import nodes, put
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream.answers import VariedAnswer, stumbles
from wirelab.oracles.upstream.observed import SeenRequest, requests_of
from wirelab.protocol.json_schema import is_number, properties
from wirelab.protocol.wire.codec import objects
from wirelab.values.paths import MISSING, leaves, path_of, walk
from wirelab.values.varying import names_an_id

_CURSOR = "c3Vy+2/ZQ=="  # it arrives whole only if it is encoded
_ON_THE_SECOND_PAGE = "SecondPage"
_MORE = "more|next|cursor|token|truncat|total|remain|showing|page|limit|incomplete|[0-9] of [0-9]"
_PROMISES_A_PART = re.compile(r"\b(first|top|recent|latest|newest|best|up to|at most|one page|a page)\b", re.I)


@experiment(rank=-1)
def second_pages(explorer: Explorer) -> Iterator[Case]:
    for varied in VariedAnswer.all_of(explorer):
        call, request, place = varied.call, varied.request, varied.list_place
        if place is None or any(other.writes for other in call.requests):
            continue
        fields = _paging_fields(varied, place)
        described = str(varied.operation and varied.operation.spec.get("responses")).lower()
        has_link = "link" in request.response["headers"] or "'link'" in described
        first, last = (_as_page(varied, fields, place, more) for more in (True, False))
        flags = [at for at, role in fields.items() if role in ("next", "more") and walk(first, at) != walk(last, at)]
        if not (has_link or flags or "pages" in fields.values()):
            # A total alone may not be what a tool goes by, so only the API's own page, which is full, can tell.
            yield from [call.case([], partial(_judge_own_page, varied))] if "total" in fields.values() else []
            continue
        for where, value in leaves(walk(last, place), place):  # other records, for a tool that drops repeated ones
            if names_an_id(key_of(where)) and len(where) == len(place) + 2 and type(value) in (int, str):
                last = put(last, where, value + 7000 if isinstance(value, int) else f"{value[:-2]}9{value[-1:]}")
        shown = [at for at in varied.free_texts() if at[: len(place)] == place and call.result.shows(walk(last, at))]
        last = put(last, shown[0], _ON_THE_SECOND_PAGE) if shown else last
        link = {"headers": {"link": f'<{_next_url(request)}>; rel="next"'}} if has_link else {}
        routes = call.routes(request, varied.answer(first) | link, varied.answer(last))
        yield call.case(routes, partial(_judge, varied, _CURSOR in str(first) and not has_link, bool(shown)))


def _next_url(request: SeenRequest) -> str:
    return f"{{origin}}{request.path}?page=2"


def _paging_fields(varied: VariedAnswer, place: Where) -> dict[Where, str]:
    """Where the answer tells of paging or, by its description, may do so."""
    outside = [where for where, _ in leaves(put(varied.body, place, [])) if where]
    outside += [(name,) for schema in varied.schemas_at(()) for name in properties(schema)]
    outside = [where for where in outside if not isinstance(walk(varied.body, where), dict | list)]
    return {where: role for where in outside if (role := paging_role(str(where[-1]), of_request=False))}


def _as_page(varied: VariedAnswer, fields: dict[Where, str], place: Where, more: bool) -> Any:
    """The answer as the first of two pages, or as the last."""
    body, size = varied.body, len(walk(varied.body, place))
    for where, role in fields.items():
        old, schemas, name = walk(body, where), varied.schemas_at(where), str(where[-1])
        if role in ("more", "pages", "total") and name != "count":
            body = put(body, where, {"more": more, "pages": 2, "total": 2 * size}[role])
        elif role == "page":
            body = put(body, where, 2 - more)
        elif role == "next" and not more and old not in (MISSING, None):
            body = put(body, where, None if varied.may_be_null(where) or not schemas else MISSING)
        elif role == "next" and more and re.search(r"(?i)ur[li]\b|link|http", f"{where} {old} {schemas}"):
            body = put(body, where, _next_url(varied.request))
        elif (
            role == "next" and more and (is_number(old) or re.search(r"(?i)page$|offset|integer", f"{schemas} {name}"))
        ):
            body = put(body, where, 2)
        elif role == "next" and more and (name != "next" or schemas or old):  # a bare `next` may be a link
            body = put(body, where, _CURSOR)
    return body


def _judge(varied: VariedAnswer, has_cursor: bool, shows_items: bool, result: Result) -> Iterator[Problem]:
    yield from stumbles(f"when {varied.label} has a second page", "pages", result)
    pages, label = varied.call.tries(varied.request, result), result.operation.label
    asks = {paging_role(name, of_request=True): name for name in result.operation.properties}
    if not (result.worked and pages and pages[0].is_stubbed):
        return
    if len(pages) == 1:
        yield from _untold(varied, result, set(asks), has_cursor)
    elif pages[1].values == pages[0].values or (has_cursor and pages[1].carries(_CURSOR.replace("+", " "))):
        message = f"{label} asks {varied.label} for a second page, but not with the cursor that it was given"
        keys = {"match": {f"{path_of(('upstream', varied.request.api))}[1:]..*": {"contains": {"const": _CURSOR}}}}
        yield Problem(rules.PAGES_LOST, result, message, ANSWERED | keys if has_cursor else None)
    elif shows_items and not result.shows(_ON_THE_SECOND_PAGE) and asks.get("size") not in result.sent:
        message = f"{label} fetches the last page of {varied.label}, and leaves it out of its result"
        yield Problem(rules.PAGES_LOST, result, message, text_has(_ON_THE_SECOND_PAGE))


def _judge_own_page(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    pages, place = varied.call.tries(varied.request, result), varied.list_place or ()
    if result.worked and len(pages) == 1 and pages[0].succeeded:
        body, asks = pages[0].response.get("json"), {paging_role(name, True) for name in result.operation.properties}
        totals = (value for at, value in leaves(body) if 0 < len(at) < 3 and paging_role(str(at[-1]), False) == "total")
        if any(is_number(total) and total > len(objects(walk(body, place))) for total in totals):
            yield from _untold(varied, result, asks, has_cursor=False)


def _untold(varied: VariedAnswer, result: Result, asks: set[str], has_cursor: bool) -> Iterator[Problem]:
    """The API has said that there is more, and the tool has stopped."""
    label, needs_cursor = result.operation.label, has_cursor and "cursor" in asks
    words = "cursor|token|next|after" if needs_cursor else _MORE
    # Only what is said around the records counts, as their own fields may have any name.
    around = [(where[-1], value) for where, value in nodes(result.data) if 0 < len(where) < 3]
    told = [f"{name} {value}" for name, value in around if isinstance(value, str | int) and value is not False]
    if result.shows(_CURSOR[:4]) or re.search(words, " ".join(told) if result.data else result.text, re.I):
        return
    about = str(result.operation.entry.get("description"))
    if needs_cursor:
        message = f"{label} takes a cursor, but does not give the one that {varied.label} answered with"
        yield Problem(rules.PAGES_LOST, result, message, text_has(_CURSOR[:4]))
    elif not (asks & {"page", "offset", "size"} or _PROMISES_A_PART.search(about)):
        message = f"{label} stops at the first page of {varied.label}, and does not say that there is more"
        requests = {varied.request.api: {"minItems": len(requests_of(result)) + 1}}
        either = [{"text": {"pattern": f"(?i){words}"}}, {"upstream": {"properties": requests}}]
        keys = {"match": {"$": {"anyOf": [{"properties": option} for option in either]}}}
        yield Problem(rules.PAGES_LOST, result, message, keys)
