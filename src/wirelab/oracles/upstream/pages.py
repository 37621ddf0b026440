"""Gives a list a second page. The tool must fetch it and show it, or else tell its caller that there is more."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab.explore.cases import ANSWERED, Case, Problem, text_has, text_is_not
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json, Role, terms
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, nodes, put, without_marks
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.records import items_in
from wirelab.oracles.registry import experiment
from wirelab.oracles.upstream.observed import SeenRequest, may_say_it_otherwise, requests_of
from wirelab.oracles.upstream.varied import VariedAnswer, got_our_answer, stumbles
from wirelab.protocol.json_schema import is_number, properties
from wirelab.protocol.wire.codec import objects
from wirelab.values.paths import MISSING, leaves, path_of, walk
from wirelab.values.varying import names_an_id

_CURSOR = "c3Vy+2/ZQ=="  # it arrives whole only if it is encoded
_ON_THE_FIRST_PAGE, _ON_THE_SECOND_PAGE = "Foremost", "Hindmost"  # with no word that tells of paging
_LONG_LIST = 120  # items, which is past the round numbers at which a list is likely to be cut
_ENDLESS_PAGES = 300  # a cap on pages is seldom above 100
_MORE = "more|next|cursor|token|truncat|total|remain|showing|page|limit|incomplete|[0-9] of [0-9]"
# "Newest first" is an order, and no part.
_PROMISES_A_PART = re.compile(
    r"\b(?:the first|first (?:\d|few|page)|(?:top|recent|latest|newest|best)\b(?! \w* ?first)"
    r"|up to|at most|(?:one|a) page)",
    re.I,
)
_CHOOSES = re.compile(r"\b(only|that|which|whose|except|exclud|without|open|active|current|upcoming|my|your)", re.I)


@experiment(rank=-2)
def second_pages(explorer: Explorer) -> Iterator[Case]:
    has_looped = False
    for varied in VariedAnswer.all_of(explorer, with_options=True):
        call, request, place = varied.call, varied.request, varied.list_place
        if place is None or any(other.writes for other in call.requests):
            continue
        fields = _paging_fields(varied, place)
        shown = _shown_text(varied, place)
        if shown and not call.plain:
            yield from _long_list(varied, shown)
        if len(walk(varied.body, place)) > 1 and _lists_them_all(varied):
            yield call.case(varied.routes(varied.body), partial(_judge_short_list, varied))
        described = str(varied.operation and varied.operation.spec.get("responses")).lower()
        has_link = "link" in request.response["headers"] or "'link'" in described
        first, last = (_as_page(varied, fields, place, more) for more in (True, False))
        flags = [at for at, role in fields.items() if role in ("next", "more") and walk(first, at) != walk(last, at)]
        if not (has_link or flags or "pages" in fields.values()):
            # A total alone may not be what a tool goes by, so only the API's own page, which is full, can tell.
            yield from [call.case([], partial(_judge_own_page, varied))] if "total" in fields.values() else []
            continue
        last = put(last, place, _renumbered(walk(last, place), 2, 0))
        if shown:
            first, last = put(first, shown, _ON_THE_FIRST_PAGE), put(last, shown, _ON_THE_SECOND_PAGE)
        link = {"headers": {"link": f'<{_next_url(request)}>; rel="next"'}} if has_link else {}
        routes = call.routes(request, varied.answer(first) | link, varied.answer(last))
        yield call.case(routes, partial(_judge, varied, _CURSOR in str(first) and not has_link, bool(shown)))
        is_followed = (result := call.look(explorer, routes)) and call.tries(request, result)[1:]
        if result and result.worked and not (is_followed or call.plain):
            yield from _same_as_the_whole(varied, fields, first, routes, result)
        if is_followed and _CURSOR in str(first) and not (call.plain or has_looped):
            has_looped = True
            yield call.case(
                call.routes(request, varied.answer(first) | {"times": _ENDLESS_PAGES}), partial(_judge_loop, varied)
            )


def _lists_them_all(varied: VariedAnswer) -> bool:
    """Whether neither the tool's name, nor its description, nor an argument chooses among the API's records."""
    call, operation = varied.call, varied.call.step.operation
    in_path = {as_text(value) for where, value in varied.request.values if where == ("path",)}
    has_no_filter = all(as_text(value) in in_path for value in call.result.sent.values())
    is_named_for_them = bool(operation.nouns) and operation.nouns <= set(terms(varied.request.path))
    is_plain_list = operation.named_role is Role.LIST and not (call.plain or call.requests[1:])
    chooses = _CHOOSES.search(str(operation.entry.get("description")))
    return is_plain_list and has_no_filter and is_named_for_them and not chooses


def _judge_short_list(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    """A list that is read under a wrong key is always empty."""
    if result.worked and (listed := items_in(result)) and len(listed[1]) < 2 and got_our_answer(result):
        message = f"{result.operation.label} gives {len(listed[1])} of the 2 records of {varied.label}"
        keys = {"match": {path_of(listed[0]): {"minItems": 2}}}
        yield Problem(rules.PAGES_LOST, result, message, keys, "short", is_doubtful=True)


def _same_as_the_whole(
    varied: VariedAnswer, fields: dict[Where, str], first: Any, routes: list[Step], result: Result
) -> Iterator[Case]:
    """Whatever its words are, a result that is the same with and without a further page tells of none."""
    place, operation = varied.list_place or (), result.operation
    whole = put(_as_page(varied, fields, place, more=False), place, walk(first, place))
    for where, role in fields.items():
        if role in ("total", "page", "pages") and key_of(where) != "count":
            whole = put(whole, where, len(walk(first, place)) if role == "total" else 1)
    can_go_on = {paging_role(name, True) for name in operation.properties} & {"page", "offset", "cursor"}
    may_stop = not can_go_on and _PROMISES_A_PART.search(str(operation.entry.get("description")))
    alone = None if may_stop or _is_a_lookup(varied, result) else varied.look(whole)

    def judge(result: Result) -> Iterator[Problem]:
        if alone and result.worked and without_marks(result.text) == without_marks(alone.text):
            message = f"{operation.label} says the same whether or not {varied.label} has a further page"
            yield Problem(rules.PAGES_LOST, result, message, text_is_not(result.text.strip()), is_doubtful=True)

    if any(judge(result)) and not any(_judge(varied, False, False, result)):
        yield varied.call.case(routes, judge)


def _shown_text(varied: VariedAnswer, place: Where) -> Where:
    """The place of a text in the list's first item that the tool passes on; empty if none is known."""
    places = [at for at in varied.free_texts() if at[: len(place)] == place][:3]
    body = varied.body
    for number, where in enumerate(places):
        body = put(body, where, f"Plain{number}x")
    result = varied.look(body) if places else None
    return next((at for number, at in enumerate(places) if result and result.shows(f"Plain{number}x")), ())


def _long_list(varied: VariedAnswer, shown: Where) -> Iterator[Case]:
    """A tool that has asked for no number of items must show all that it gets, or say that it does not."""
    place, operation = varied.list_place or (), varied.call.step.operation
    roles = {paging_role(name, True) for name in (*varied.request.entry["query"], *operation.properties)}
    item, inner = walk(varied.body, (*place, 0)), shown[len(place) + 1 :]
    items = [put(_renumbered(item, 1, n), inner, f"Item{n}x") for n in range(_LONG_LIST)]

    def judge(result: Result) -> Iterator[Problem]:
        kept = sum(result.shows(f"Item{number}x") for number in range(_LONG_LIST))
        if 1 < kept < _LONG_LIST and not _tells_of(f"{_MORE}|(of |count ){_LONG_LIST}|{_LONG_LIST} [a-z]", result):
            message = f"{operation.label} gives {kept} of the {_LONG_LIST} items of {varied.label}, and does not say so"
            keys = {"match": {"$.text": {"pattern": f"(?i)Item{_LONG_LIST - 1}x|{_MORE}"}}}
            yield Problem(rules.PAGES_LOST, result, message, keys, "cut", is_doubtful=True)

    may_cut = "size" in roles or _PROMISES_A_PART.search(str(operation.entry.get("description")))
    if not (may_cut or varied.call.requests[1:]):
        yield varied.call.case(varied.routes(put(varied.body, place, items)), judge)


def _renumbered(value: Any, depth: int, number: int) -> Any:
    """With other ids at that depth, for a tool that drops repeated records."""
    for where, old in leaves(value):
        if names_an_id(key_of(where)) and len(where) == depth and type(old) in (int, str):
            value = put(value, where, old + 7000 + number if isinstance(old, int) else f"{old[:-3]}{700 + number}")
    return value


def _judge_loop(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    if (pages := len(varied.call.tries(varied.request, result))) >= _ENDLESS_PAGES:
        message = (
            f"{result.operation.label} asks {pages} times for the same page, when {varied.label} repeats its cursor"
        )
        keys = ANSWERED | {"match": {varied.request.selector(): {"maxItems": _ENDLESS_PAGES - 1}}}
        yield Problem(rules.ENDLESS_WAIT, result, message, keys, "cursor", root="cursor", is_doubtful=True)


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
        yield from _miscounted(varied, pages[0], result)
        yield from _untold(varied, result, set(asks), has_cursor)
    elif pages[1].values == pages[0].values or (has_cursor and pages[1].carries(_CURSOR.replace("+", " "))):
        message = f"{label} asks {varied.label} for a second page, but not with the cursor that it was given"
        keys: Json = {
            "match": {f"{path_of(('upstream', varied.request.api))}[1:]..*": {"contains": {"const": _CURSOR}}}
        }
        yield Problem(rules.PAGES_LOST, result, message, ANSWERED | keys if has_cursor else None)
    elif dropped := [name for name in _filters(pages[0]) if name not in pages[1].entry["query"]]:
        # A link says all that is needed, and so do some APIs' cursors.
        if "?page=2" not in str(pages[0].response):
            message = f"{label} asks {varied.label} for a second page without the {dropped[0]} of the first"
            keys = {
                "match": {
                    varied.call.selector(varied.request): {
                        "items": {"properties": {"query": {"required": dropped[:1]}}}
                    }
                }
            }
            yield Problem(rules.PAGES_LOST, result, message, keys, "filter", is_doubtful=has_cursor)
    elif shows_items and asks.get("size") not in result.sent:
        for which, text in (("last", _ON_THE_SECOND_PAGE), ("first", _ON_THE_FIRST_PAGE)):
            if not result.shows(text):
                message = f"{label} fetches the {which} page of {varied.label}, and leaves it out of its result"
                may_choose = bool(_PROMISES_A_PART.search(str(result.operation.entry.get("description"))))
                yield Problem(rules.PAGES_LOST, result, message, text_has(text), is_doubtful=may_choose)


def _filters(request: SeenRequest) -> list[str]:
    return [name for name in request.entry["query"] if not paging_role(name, of_request=True)]


def _miscounted(varied: VariedAnswer, page: SeenRequest, result: Result) -> Iterator[Problem]:
    """A total that only counts the page says that there is no more."""
    size = len(walk(varied.body, varied.list_place or ()))
    said, given = (
        {at: value for at, value in leaves(data) if 0 < len(at) < 3 and "total" in str(at[-1]).lower()}
        for data in (page.response.get("json"), result.data)
    )
    for where in [at for at, total in given.items() if total == size and 2 * size in said.values()][:1]:
        if paging_role(str(where[-1]), of_request=False) == "total" and 2 * size not in given.values():
            message = f"{result.operation.label} gives {size} as its {where[-1]}, though {varied.label} said {2 * size}"
            keys = {"expect": {path_of(("json", *where)): 2 * size}}
            is_told = _tells_of("more|next|cursor|truncat", result)  # then its total may mean those that it gives
            yield Problem(rules.PAGES_LOST, result, message, keys, "total", is_doubtful=is_told)


def _judge_own_page(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    pages, place = varied.call.tries(varied.request, result), varied.list_place or ()
    if result.worked and len(pages) == 1 and pages[0].succeeded:
        body, asks = pages[0].response.get("json"), {paging_role(name, True) for name in result.operation.properties}
        totals = (value for at, value in leaves(body) if 0 < len(at) < 3 and paging_role(str(at[-1]), False) == "total")
        if any(is_number(total) and total > len(objects(walk(body, place))) for total in totals):
            yield from _untold(varied, result, asks, has_cursor=False)


def _tells_of(words: str, result: Result) -> bool:
    """Only what is said around the records counts, as their own fields may have any name."""
    around = [(where[-1], value) for where, value in nodes(result.data) if 0 < len(where) < 3]
    told = [f"{name} {value}" for name, value in around if isinstance(value, str | int) and value is not False]
    return bool(re.search(words, " ".join(told) if result.data else result.text, re.I))


def _untold(varied: VariedAnswer, result: Result, asks: set[str], has_cursor: bool) -> Iterator[Problem]:
    """The API has said that there is more, and the tool has stopped."""
    label, needs_cursor = result.operation.label, has_cursor and "cursor" in asks
    words = "cursor|token|next|after" if needs_cursor else _MORE
    # A flag that says that there is no more outweighs a count or a size beside it.
    denies = any(
        it is False and paging_role(key_of(at), False) == "more" for at, it in leaves(result.data) if len(at) < 3
    )
    if denies and not result.shows(_CURSOR[:4]):
        message = f"{label} says that there is no more, though {varied.label} has said that there is"
        yield Problem(
            rules.PAGES_LOST, result, message, {"match": {"$.text": {"pattern": "true"}}}, "denied", is_doubtful=True
        )
    if denies or result.shows(_CURSOR[:4]) or _tells_of(words, result):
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
        is_doubtful = may_say_it_otherwise(result) or _is_a_lookup(varied, result)
        yield Problem(rules.PAGES_LOST, result, message, keys, is_doubtful=is_doubtful)


def _is_a_lookup(varied: VariedAnswer, result: Result) -> bool:
    """A tool that looks for one thing may stop once it has that: it gives no list, or goes on to another request."""
    last = varied.call.requests[-1]
    goes_on = varied.call.label(last) != varied.label and not varied.call.like(last, varied.call.requests)[1:]
    return goes_on or (result.data is not None and items_in(result) is None)
