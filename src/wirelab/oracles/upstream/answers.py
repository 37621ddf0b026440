"""Gives a call other legal answers than the API happened to give, and sees whether it breaks, or damages any data.

What is legal is what the API's description allows. Without one, only lists, texts, numbers and flags are varied.
"""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from wirelab._util.secret_names import is_secret_name
from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import json_type, one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.results import Result
from wirelab.explore.steps import mark_for, nodes, put
from wirelab.lab.upstream.made_up import LISTS_FAILURES, MadeUpValues
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.registry import experiment, of_call
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.damage import HOLDS_PROSE
from wirelab.oracles.upstream.failures import SAID, with_reason
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, form_of, requests_of
from wirelab.oracles.upstream.units import USUAL, Scales, local_times
from wirelab.oracles.upstream.varied import VariedAnswer, is_in_first_items, stumbles, unparsed
from wirelab.protocol.json_schema import is_number, properties, required
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import MISSING, leaves, path_of, walk
from wirelab.values.sample_files import sample_of_type
from wirelab.values.varying import literal_pattern, names_an_id

_MOST_CHANGES = 60  # of one sort, in one answer
_MOST_BLAMED = 3  # changes of one sort that get a finding
_MOST_FALSY = 8  # numbers and flags of one answer
_PLAIN, _AWKWARD = "Plain{}x", "Plain{}é漢😀x"
_IMAGE = base64.b64encode(sample_of_type("image/png") or b"").decode()
_GIVES_ANY_FILE = re.compile(r"file|content|blob|attach|download", re.I)
_MOMENT, _TIME = "2026-03-01T23:30:00-05:00", re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)")
_RELABELLED = "2026-03-01[T ]23:30(:00[.0]*)?(Z|[+]00:00| UTC)"
# Sockets are read 64 KiB at a time. With a step of five bytes, most such borders fall inside a letter.
_LONG_TEXT = f"{mark_for()} First{'😀x' * 30_000}😀Last"
_SAYS_IT_CUTS = re.compile(r"truncat|shorten|\.\.\.|…|more|omitted|cut|preview|excerpt|summar|first \d|offset", re.I)
_BAD_INPUT = re.compile(r"(?i)(invalid|malformed) (form|data|json)(?!.*(response|answer))")
_SAYS_IT_WORKED = ("ok", "success")
_LOST_BYTE = "\ufffd"
_MAY_BE_DAMAGE = re.compile(rf"{_LOST_BYTE}|u[fF]{{3}}[dD]|\d{{16}}")  # spares most results a walk through their values


@of_call
def judge_answers(result: Result) -> Problem | None:
    """Judges what a call made of the API's own answers."""
    requests = requests_of(result)
    if requests and result.worked and result.operation.writes and all(map(_is_a_refused_write, requests)):
        request, status = requests[-1], requests[-1].response["status"]
        message = (
            f"{result.operation.label} succeeds with {one_line(result.text, 100)}, though {request.line} got {status}"
        )
        cause = ObservedCall(result.step, result, requests, []).label(request)  # as when it is made to fail
        return Problem(rules.ERROR_HIDDEN, result, message, {"outcome": "error"}, cause, is_doubtful=True)
    if not requests or not all(request.succeeded and not request.is_stubbed for request in requests):
        return None
    if result.refused and not judge_call(result):
        is_about_the_call = _BAD_INPUT.search(result.text)  # a tool may check its arguments after a lookup
        return None if is_about_the_call else unparsed(result, f"fails, though its {requests[-1].method} succeeded")
    return _damage(result, requests) if result.worked else None


def _is_a_refused_write(request: SeenRequest) -> bool:
    """What is to be made may be there already, and what is to be removed may be gone."""
    status, is_as_wanted = request.response.get("status", 0), (404, 410) if request.method == "DELETE" else (409,)
    is_the_apis = request.entry["answered_by"] in ("upstream", "recording")
    return is_the_apis and request.method != "GET" and status >= 400 and status not in is_as_wanted


def _damage(result: Result, requests: list[SeenRequest]) -> Problem | None:
    if not _MAY_BE_DAMAGE.search(str(result.reply.result)):
        return None
    label, answers = result.operation.label, [request.response for request in requests]
    texts = [result.sent, *(answer.get("json", answer["text"]) for answer in answers if "base64" not in answer)]
    if _LOST_BYTE in _all_text(result) and _LOST_BYTE not in str(texts):
        message = f"{label} decodes bytes that are not text, and gives U+FFFD in their place"
        return Problem(rules.DATA_DAMAGED, result, message, observed.result_lacks(_LOST_BYTE), "bytes")
    for where, value in (pair for answer in answers for pair in leaves(answer.get("json"))):
        if type(value) is int and 2**53 < value < 10**21 and names_an_id(key_of(where)):
            # A double keeps the first 15 digits.
            rounded = re.search(rf"\b{str(value)[:15]}\d{{{len(str(value)) - 15}}}\b", result.text)
            if rounded and str(value) not in result.text and rounded[0] not in str(texts):
                message = f"{label} gives the {key_of(where)} {value} as {rounded[0]}"
                return Problem(
                    rules.DATA_DAMAGED, result, message, observed.result_lacks(rounded[0]), "id", root="large id"
                )
    return None


def _all_text(result: Result) -> str:
    """With JSON's escapes undone."""
    return "\n".join(value for _, value in leaves([result.data, result.reply.result]) if isinstance(value, str))


@experiment(rank=-2)
def other_answers(explorer: Explorer) -> Iterator[Case]:
    scales = Scales()
    for varied in VariedAnswer.all_of(explorer):
        yield from _files(varied)
        is_data = isinstance(varied.body, dict | list)
        if is_data and (control := varied.look(varied.body)) and control.worked and not judge_call(control):
            if any(_judge_empty_fields(varied, control)):
                yield varied.call.case(varied.routes(varied.body), partial(_judge_empty_fields, varied))
            yield from _shapes(varied)
            yield from _texts(varied)
            yield from _falsy_values(varied, scales)
            yield from local_times(varied)
            yield from _exact_values(varied)
            yield from _failures_within(varied)


def _judge_empty_fields(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    """A field that is read under a wrong name, as `dueDate` for `due_date`, is always null."""
    said: dict[str, list[Any]] = {}
    for where, value in (pair for it in requests_of(result) for pair in nodes(it.response.get("json")) if pair[0]):
        said.setdefault(observed.letters(str(where[-1])), []).append(value)
    for where, value in leaves(result.data, ("json",)) if result.worked else ():
        name = str(where[-1])
        given = said.get(observed.letters(name), [None])
        if (
            value in (None, "")
            and all(given)
            and name.isidentifier()
            and not (paging_role(name, False) or is_secret_name(name))
        ):
            told = f"{varied.label} said {show_json(given[0], 40)}"
            message = f"{result.operation.label} gives {show_json(value)} for {name}, though {told}"
            keys = {"match": {path_of(where): {"not": {"const": value}}}}
            yield Problem(rules.DATA_DAMAGED, result, message, keys, name, is_doubtful=True, root=name)
            return


def _shapes(varied: VariedAnswer) -> Iterator[Case]:
    """Each sort of change is made everywhere at one depth. If the call breaks, those are tried one by one."""
    sorts: dict[object, list[tuple[Where, Any]]] = {}
    for sort, where, value in _legal_changes(varied):
        sorts.setdefault((sort, len(where)), []).append((where, value))
    for changes in sorts.values():
        body, blamed = varied.body, 0
        for where, value in changes:
            body = put(body, where, value)
        if (result := varied.look(body)) and result.worked and not judge_call(result):
            if not varied.request.writes and varied.call.writes_less(result) and changes == [(varied.list_place, [])]:
                yield varied.call.case(varied.routes(body), partial(_judge_failed_lookup, varied))
            continue
        for where, value in changes[:_MOST_CHANGES]:
            shown, cause = "missing" if value is MISSING else show_json(value, 40), path_of(where).replace("[0]", "[*]")
            judge = partial(stumbles, f"when {cause} is {shown} in the answer to {varied.label}", cause)
            body = put(varied.body, where, value)
            if blamed < _MOST_BLAMED and (result := varied.look(body)) and any(judge(result)):
                blamed += 1
                yield varied.call.case(varied.routes(body), judge)


def _judge_failed_lookup(varied: VariedAnswer, result: Result) -> Iterator[Problem]:
    if result.worked and varied.call.writes_less(result) and not varied.call.admits_trouble(result):
        message = f"when {varied.label} finds nothing, {result.operation.label} writes without it, and does not say so"
        yield Problem(rules.ARGUMENT_LOST, result, message, {"outcome": "error"}, "lookup", is_doubtful=True)


def _legal_changes(varied: VariedAnswer) -> Iterator[tuple[str, Where, Any]]:
    for where, value in (pair for pair in nodes(varied.body) if is_in_first_items(pair[0])):
        schemas = varied.schemas_at(where)
        objects_around = [schema for schema in varied.schemas_at(where[:-1]) if properties(schema)]
        is_list = value and isinstance(value, list) and (schemas or where == varied.list_place)
        if is_list and not any(schema.get("minItems") for schema in schemas):
            yield "empty", where, []
        if (
            isinstance(value, dict)
            and schemas
            and all(properties(it) and "additionalProperties" not in it for it in schemas)
        ):
            yield "added", (*where, "added_later"), "x"  # as APIs do without notice
        if not (where and schemas and isinstance(where[-1], str)):
            continue
        if value is not None and varied.may_be_null(where):
            yield "null", where, None
        # A schema that requires nothing at all is lazy, and does not mean that every field may be left out.
        if all(required(schema) and where[-1] not in required(schema) for schema in objects_around):
            yield "missing", where, MISSING
        for other in schemas if value is not None and len(objects_around) == 1 else ():
            if varied.operation and other.get("type") not in (None, "null", "number", "integer", json_type(value)):
                yield f"as {other['type']}", where, MadeUpValues(varied.operation.root).value(other, where[-1])
        if len(objects_around) == 1:  # with more, a choice may say which of them the object is
            others = [choice for schema in schemas for choice in schema.get("enum", ()) if choice not in (value, None)]
            yield from ((f"choice {number}", where, choice) for number, choice in enumerate(others[-4:]))


def _texts(varied: VariedAnswer) -> Iterator[Case]:
    """A text that comes back must also do so with letters beyond ASCII."""
    places = varied.free_texts()

    def filled(text: str) -> Any:
        body = varied.body
        for number, where in enumerate(places):
            body = put(body, where, text.format(number))
        return body

    def judge(texts: list[str], result: Result) -> Iterator[Problem]:
        yield from stumbles(f"when the answer to {varied.label} has letters beyond ASCII", "text", result)
        said = _all_text(result)
        for text in (text for text in texts if text not in said and json.dumps(text)[1:-1] not in said.lower() + said):
            if result.worked and (start := text.partition("é")[0]) in said:
                got = one_line(said[said.index(start) :][: len(text) * 2])
                message = f"{result.operation.label} gives '{text}', in the answer to {varied.label}, as '{got}'"
                keys = {"match": {"$.text": {"pattern": f"(?i){text}|{literal_pattern(json.dumps(text)[1:-1])}"}}}
                yield Problem(rules.DATA_DAMAGED, result, message, keys, "text", root=got[6:12])
                return

    control = varied.look(filled(_PLAIN)) if places else None
    if shown := [_AWKWARD.format(n) for n in range(len(places)) if control and control.shows(_PLAIN.format(n))]:
        yield varied.call.case(varied.routes(filled(_AWKWARD)), partial(judge, shown))


def _falsy_values(varied: VariedAnswer, scales: Scales) -> Iterator[Case]:
    """A number or a flag that comes back must also do so when it is 0, false or a fraction."""

    def judge(control: Result, place: Where | None, where: Where, value: Any, result: Result) -> Iterator[Problem]:
        field, label = key_of(where), result.operation.label
        when = f"when {field} is {as_text(value)} in the answer to {varied.label}"
        yield from stumbles(when, field, result, is_guess=not (value is False or varied.schemas_at(where)))
        got = walk(result.document, place) if place and result.worked else value
        # The record may have been filtered out, and a flag that is off is often left out.
        has_every_record = len(list(leaves(result.data))) >= len(list(leaves(control.data))) - 1
        if place and got != value and has_every_record and not (value is False and got in (MISSING, None)):
            shown = "nothing" if got is MISSING else show_json(got, 40)
            message = f"{label} gives {shown} for {field}, though {varied.label} said {as_text(value)}"
            # A summary may leave out what is nought, and round a fraction. Under another name it may be another thing.
            may_be_meant = got is MISSING or (bool(value) and is_number(got) and abs(got - value) < 1)
            may_be_meant |= place[-1] != where[-1]
            may_be_meant |= value is False and bool(varied.call.requests[1:])  # another request may have decided it
            keys = {"expect": {path_of(place): value}}
            yield Problem(rules.DATA_DAMAGED, result, message, keys, field, is_doubtful=may_be_meant, root=field)
        elif not (place or value) and result.worked and (named := re.search(rf"\w+: ?{USUAL}\b", control.text)):
            name = named[0].partition(":")[0]
            if result.text.count(f"{name}:") == control.text.count(f"{name}:") and not re.search(
                pattern := rf"(?i){name}: ?(0|no|zero)", result.text
            ):
                message = f"{label} does not give 0 for {name}, though {varied.label} said so"
                keys = {"match": {"$.text": {"pattern": pattern}}}
                yield Problem(rules.DATA_DAMAGED, result, message, keys, field, is_doubtful=True, root=field)

    for where, value in [pair for pair in varied.free_values() if isinstance(pair[1], int | float)][:_MOST_FALSY]:
        usual, falsy = (True, False) if isinstance(value, bool) else (USUAL, 0)
        control = varied.look(body := put(varied.body, where, usual)) if key_of(where) not in _SAYS_IT_WORKED else None
        if control and control.worked:
            if usual is not True and any(scales.judge(varied, where, control)):
                yield varied.call.case(varied.routes(body), partial(scales.judge, varied, where))
            same = [at for at, it in leaves(control.data, ("json",)) if it == usual]
            same = [at for at in same if at[-1] == where[-1]] or ([] if usual is True else same)
            # Of two records with the same flag, a tool that sorts by it may put either first.
            place = same[0] if len(same) == 1 and (usual is not True or varied.list_place is None) else None
            is_real = any(schema.get("type") == "number" for schema in varied.schemas_at(where))
            for other in (falsy, USUAL + 0.5) if is_real else (falsy,):
                routes = varied.routes(put(varied.body, where, other))
                yield varied.call.case(routes, partial(judge, control, place, where, other))


def _exact_values(varied: VariedAnswer) -> Iterator[Case]:
    """A time with an offset, and a text so long that it arrives in pieces."""
    label = varied.call.step.operation.label

    def judge_time(result: Result) -> Iterator[Problem]:
        # An API that has only been seen to give UTC may never give anything else.
        when = f"when the answer to {varied.label} has a time with an offset"
        yield from stumbles(when, "time", result, is_guess=not has_offsets)
        if result.worked and (found := re.search(_RELABELLED, result.text)):
            message = f"{label} gives {_MOMENT}, in the answer to {varied.label}, as {found[0]}, which is another time"
            keys, is_guess = observed.result_lacks(_RELABELLED), not (has_offsets or all(map(varied.schemas_at, times)))
            yield Problem(rules.DATA_DAMAGED, result, message, keys, "time", is_doubtful=is_guess, root="time")

    def judge_text(result: Result) -> Iterator[Problem]:
        said = _all_text(result) if result.worked else ""
        if _LOST_BYTE in said and "😀Last" in said:
            message = f"{label} damages a long text in the answer to {varied.label}, where a letter spans two packets"
            yield Problem(
                rules.DATA_DAMAGED, result, message, observed.result_lacks(_LOST_BYTE), "pieces", root="pieces"
            )
        elif (
            "First😀" in said and "😀Last" not in said and not _SAYS_IT_CUTS.search(f"{said} {result.operation.entry}")
        ):
            message = f"{label} cuts a long text in the answer to {varied.label} short, and does not say so"
            keys = {"match": {"$.text": {"pattern": f"Last|(?i:{_SAYS_IT_CUTS.pattern})"}}}
            yield Problem(rules.DATA_DAMAGED, result, message, keys, "cut", is_doubtful=True)

    times = [at for at, value in leaves(varied.body) if isinstance(value, str) and _TIME.fullmatch(value)]
    has_offsets = any(not walk(varied.body, where).endswith(("Z", "+00:00")) for where in times)
    if times := [at for at in times if is_in_first_items(at) and not re.search(r"(?i)utc|gmt", varied.about(at))]:
        body = reduce(lambda body, where: put(body, where, _MOMENT), times, varied.body)
        yield varied.call.case(varied.routes(body), judge_time)
    texts = [at for at in varied.free_texts() if HOLDS_PROSE.search(key_of(at)) and varied.list_place is None]
    for where in texts[:1] if not varied.request.writes else ():
        yield varied.call.case(varied.routes(put(varied.body, where, _LONG_TEXT)), judge_text)


def _failures_within(varied: VariedAnswer) -> Iterator[Case]:
    """Some APIs answer 200 and say in the body that all of it failed, or a part: with `ok`, or with `errors`."""
    flags = [at for at, it in leaves(varied.body) if it is True and key_of(at) in _SAYS_IT_WORKED and len(at) < 4]
    lists = [at for at, it in nodes(varied.body) if it == [] and len(at) < 3 and LISTS_FAILURES.fullmatch(key_of(at))]
    query = dig(varied.request.entry, "json", "query")
    if flags:
        how, body = f"{key_of(flags[0])}: false", put(varied.body, flags[0], False)
        body = put(body, (*flags[0][:-1], "error"), SAID)
    elif isinstance(query, str) and "{" in query and dig(varied.body, "data"):
        how, body = "GraphQL's errors", {"data": None, "errors": [{"message": SAID}]}
    elif lists and varied.operation and (items := varied.schemas_at((*lists[0], 0))):
        item = with_reason(MadeUpValues(varied.operation.root).value(items[0], "error"))
        how, body = f"an item in {key_of(lists[0])}", put(varied.body, lists[0], [item])
    else:
        return

    def judge(result: Result) -> Iterator[Problem]:
        when, pages = f"when {varied.label} gets 200 with {how}", varied.call.tries(varied.request, result)
        yield from stumbles(when, "errors", result, is_guess=bool(flags) and not varied.schemas_at(flags[0]))
        is_told = SAID in result.text or varied.call.admits_trouble(result)
        is_told |= result.text.lower().count("false") > varied.call.result.text.lower().count("false")
        is_told |= bool(lists and not flags) and form_of(result.text) != form_of(varied.call.result.text)
        if result.worked and not is_told and len(pages) == 1 and pages[0].is_stubbed:
            message = f"{result.operation.label} succeeds with {one_line(result.text, 100)} {when}"
            keys = ANSWERED | {"match": {"$.text": {"pattern": f"(?i){SAID}|error|fail"}}}
            is_doubtful = len(varied.call.requests) > 1 or observed.may_say_it_otherwise(result)
            is_doubtful |= bool(lists and not flags)  # the tool may say so with a count
            # In a record that is only read, such as a past delivery, the flag is data like any other.
            is_in_a_record = bool(flags and (flags[0][1:] or dig(varied.body, "id") is not None))
            is_doubtful |= is_in_a_record and not varied.call.acts(varied.request)
            # An API puts its envelope around every answer, and the client that the tools share overlooks it.
            root = "" if is_in_a_record or (lists and not flags) else how
            yield Problem(rules.ERROR_HIDDEN, result, message, keys, how, is_doubtful=is_doubtful, root=root)

    yield varied.call.case(varied.routes(body), judge)


def _files(varied: VariedAnswer) -> Iterator[Case]:
    """Bytes that are no text, where the API has given a file that is: as the whole answer, or as a field in base64."""
    call, response = varied.call, varied.request.response

    def judge(may_be_any: bool, may_be_binary: bool, result: Result) -> Iterator[Problem]:
        """Ours has next to no content, so a tool that opens files of that one kind may refuse it."""
        yield from stumbles(f"when {varied.label} gives a file that is not text", "bytes", result, not may_be_any)
        if result.worked and (problem := _damage(result, requests_of(result))):
            yield replace(problem, is_doubtful=not may_be_binary)

    kind = response["headers"].get("content-type", "").partition(";")[0].strip().lower()
    allowed = varied.operation.success()[1] if varied.operation else ""
    may_be_any = (allowed or kind) in ("*/*", "application/octet-stream")
    is_a_file = may_be_any or sample_of_type(kind) or (not allowed and "content-disposition" in response["headers"])
    if is_a_file and varied.body is None and "base64" not in response:  # the API's own bytes have been judged
        kind = kind if sample_of_type(kind) or kind == "application/octet-stream" else allowed if may_be_any else "*/*"
        kind = kind.replace("*/*", "image/png")
        content = base64.b64encode(sample).decode() if (sample := sample_of_type(kind)) else _IMAGE
        answer = {"times": 1, "base64": content, "headers": {"content-type": kind}}
        may_be_binary = may_be_any or kind in response["headers"].get("content-type", "")
        # An API that calls everything a stream of bytes may still give only one kind, unless nothing was seen of it.
        may_be_any &= varied.request.entry["answered_by"] == "description"
        yield call.case(call.routes(varied.request, answer), partial(judge, may_be_any, may_be_binary))
    for where, value in leaves(varied.body):
        if isinstance(value, str) and len(text := _first_line_in_base64(value)) > 3 and call.result.shows(text):
            may_be_any = bool(_GIVES_ANY_FILE.search(varied.label))
            yield call.case(varied.routes(put(varied.body, where, _IMAGE)), partial(judge, may_be_any, may_be_any))


def _first_line_in_base64(text: str) -> str:
    try:
        return base64.b64decode("".join(text.split()), validate=True).decode().strip().partition("\n")[0]
    except ValueError:
        return ""
