"""Gives a call other legal answers than the API happened to give, and sees whether it breaks, or damages any data.

What is legal is what the API's description allows. Without one, only lists, texts, numbers and flags are varied.
"""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, nodes, put
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.registry import experiment, of_call
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, requests_of
from wirelab.protocol.json_schema import Schema, properties, required
from wirelab.protocol.wire.codec import dig, objects
from wirelab.values.paths import MISSING, leaves, path_of, walk
from wirelab.values.schemas import branches
from wirelab.values.varying import literal_pattern, names_an_id

_MOST_REQUESTS = 3  # of one call whose answers are varied
_MOST_CHANGES = 60  # of one sort, in one answer
_MOST_BLAMED = 3  # changes of one sort that get a finding
_MOST_FALSY = 8  # numbers and flags of one answer
_PLAIN, _AWKWARD = "Plain{}x", "Plain{}é漢😀x"
_IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n\x00\xff\xfe\x80").decode()
_LOST_BYTE = "\ufffd"
_MAY_BE_DAMAGE = re.compile(rf"{_LOST_BYTE}|u[fF]{{3}}[dD]|\d{{16}}")  # spares most results a walk through their values
_FREE_TEXT = re.compile(r"[a-z] [A-Za-z]|wlq|^[a-z_]+-\d+$|^[A-Z][a-z]+$")  # unlike a code, a date or an address
# How parsers and validators, such as zod, pydantic, serde and Go's, say that they cannot take something.
_CANNOT_PARSE = re.compile(
    r"[Ee]xpected \w+, received \w+|invalid_(type|union|enum_value|value)|validation errors? for|Unexpected end of JSON"
    r"|Expecting value: line 1|cannot unmarshal|invalid type: |missing field `|Invalid enum value|codec can't decode"
    r"|\w: Required\b"
)


@of_call
def judge_answers(result: Result) -> Problem | None:
    """Judges what a call made of the API's own answers."""
    requests = requests_of(result)
    if not requests or not all(request.succeeded and not request.is_stubbed for request in requests):
        return None
    if result.refused and not judge_call(result):
        return _unparsed(result, f"fails, though its {requests[-1].method} succeeded")
    return _damage(result, requests) if result.worked else None


def _unparsed(result: Result, what: str) -> Problem | None:
    if not (found := _CANNOT_PARSE.search(result.text)) or found[0] in str(result.sent):
        return None
    message = f"{result.operation.label} {what}: {one_line(result.text, 160)}"
    return Problem(rules.ANSWER_REFUSED, result, message, text_lacks(found[0]), found[0])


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


def stumbles(when: str, cause: str, result: Result) -> Iterator[Problem]:
    """A tool may refuse an answer on purpose, as when a list has no match. It may not trip over one."""
    problem = judge_call(result) or (_unparsed(result, "fails") if result.refused else None)
    if problem and problem.rule is not call_rules.HIDDEN_REFUSAL and any(it.is_stubbed for it in requests_of(result)):
        rule = problem.rule if result.is_lost else rules.ANSWER_REFUSED
        root = problem.place or (
            f"{cause.rpartition('.')[2]} {observed.shared_cause(result)}" if result.refused else ""
        )
        problem = replace(problem, rule=rule, message=f"{when}, {problem.message}", cause=cause, root=root)
        yield replace(problem, needs_repeating=True, is_doubtful=False)


class VariedAnswer:
    """The answer to one request of a call, with its schema if the API has a description."""

    def __init__(self, explorer: Explorer, call: ObservedCall, request: SeenRequest) -> None:
        self.explorer, self.call, self.request = explorer, call, request
        self.label, self.operation = call.label(request), observed.described(explorer, request)
        self.body = request.response.get("json")
        lists = (where for where, value in nodes(self.body) if len(where) < 3 and objects(value))
        is_record = request.writes or dig(self.body, "id") is not None
        self.list_place = None if is_record else next(lists, None)
        if self.list_place is not None:  # two items are as good as all, and keep a scenario short
            self.body = put(self.body, self.list_place, walk(self.body, self.list_place)[:2])

    @classmethod
    def all_of(cls, explorer: Explorer) -> Iterator["VariedAnswer"]:
        for call in observed.observed_calls(explorer):
            distinct = {call.label(request): request for request in reversed(call.requests) if request.succeeded}
            yield from (cls(explorer, call, request) for request in list(distinct.values())[:_MOST_REQUESTS])

    def answer(self, body: Any) -> Json:
        return {"times": 1, "status": self.request.response["status"], "json": body}

    def routes(self, body: Any) -> list[Step]:
        return self.call.routes(self.request, self.answer(body))

    def look(self, body: Any) -> Result | None:
        result = self.call.look(self.explorer, self.routes(body))
        return result if result and any(request.is_stubbed for request in requests_of(result)) else None

    def schemas_at(self, where: Where) -> list[Schema]:
        """Empty if the description does not say."""
        if not (self.operation and (schema := self.operation.success()[2].get("schema"))):
            return []
        schemas = branches(schema, root := self.operation.root)
        for part in where:
            inner = [it.get("items") if isinstance(part, int) else properties(it).get(part) for it in schemas]
            schemas = [branch for schema in inner if schema is not None for branch in branches(schema, root)]
        return schemas

    def may_be_null(self, where: Where) -> bool:
        return any(schema.get("type") == "null" or schema.get("nullable") is True for schema in self.schemas_at(where))

    def free_values(self) -> list[tuple[Where, Any]]:
        """Those of its first record that nothing restricts, and on which no other request is likely to rest."""
        restricting = {"enum", "const", "format", "pattern", "maxLength", "minimum", "exclusiveMinimum"}
        return [
            (where, value)
            for where, value in leaves(self.body)
            if _is_in_first_items(where)
            and not (names_an_id(key_of(where)) or paging_role(key_of(where), of_request=False))
            and not any(schema.keys() & restricting and schema.get("minimum") != 0 for schema in self.schemas_at(where))
        ]

    def free_texts(self) -> list[Where]:
        return [where for where, value in self.free_values() if isinstance(value, str) and _FREE_TEXT.search(value)]


def _is_in_first_items(where: Where) -> bool:
    return not any(part for part in where if isinstance(part, int))


@experiment(rank=-1)
def other_answers(explorer: Explorer) -> Iterator[Case]:
    for varied in VariedAnswer.all_of(explorer):
        yield from _files(varied)
        is_data = isinstance(varied.body, dict | list)
        if is_data and (control := varied.look(varied.body)) and control.worked and not judge_call(control):
            yield from _shapes(varied)
            yield from _texts(varied)
            yield from _falsy_values(varied)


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
            continue
        for where, value in changes[:_MOST_CHANGES]:
            shown, cause = "missing" if value is MISSING else show_json(value, 40), path_of(where).replace("[0]", "[*]")
            judge = partial(stumbles, f"when {cause} is {shown} in the answer to {varied.label}", cause)
            body = put(varied.body, where, value)
            if blamed < _MOST_BLAMED and (result := varied.look(body)) and any(judge(result)):
                blamed += 1
                yield varied.call.case(varied.routes(body), judge)


def _legal_changes(varied: VariedAnswer) -> Iterator[tuple[str, Where, Any]]:
    for where, value in (pair for pair in nodes(varied.body) if _is_in_first_items(pair[0])):
        schemas = varied.schemas_at(where)
        objects_around = [schema for schema in varied.schemas_at(where[:-1]) if properties(schema)]
        is_list = value and isinstance(value, list) and (schemas or where == varied.list_place)
        if is_list and not any(schema.get("minItems") for schema in schemas):
            yield "empty", where, []
        if not (where and schemas and isinstance(where[-1], str)):
            continue
        if value is not None and varied.may_be_null(where):
            yield "null", where, None
        # A schema that requires nothing at all is lazy, and does not mean that every field may be left out.
        if all(required(schema) and where[-1] not in required(schema) for schema in objects_around):
            yield "missing", where, MISSING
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


def _falsy_values(varied: VariedAnswer) -> Iterator[Case]:
    """A number or a flag that comes back under its name must also do so when it is 0 or false."""

    def judge(control: Result, place: Where | None, field: str, value: Any, result: Result) -> Iterator[Problem]:
        yield from stumbles(f"when {field} is {as_text(value)} in the answer to {varied.label}", field, result)
        got = walk(result.document, place) if place and result.worked else value
        # The record may have been filtered out, and a flag that is off is often left out.
        has_every_record = len(list(leaves(result.data))) >= len(list(leaves(control.data))) - 1
        if place and got != value and has_every_record and not (value is False and got in (MISSING, None)):
            shown = "nothing" if got is MISSING else show_json(got, 40)
            message = f"{result.operation.label} gives {shown} for {field}, though {varied.label} said {as_text(value)}"
            yield Problem(rules.DATA_DAMAGED, result, message, {"expect": {path_of(place): value}}, field, root=field)

    for where, value in [pair for pair in varied.free_values() if isinstance(pair[1], int | float)][:_MOST_FALSY]:
        usual, falsy = (True, False) if isinstance(value, bool) else (7301, 0)
        if key_of(where) not in ("ok", "success") and (control := varied.look(put(varied.body, where, usual))):
            same = [at for at, it in leaves(control.data, ("json",)) if it == usual and at[-1] == where[-1]]
            # Of two records with the same flag, a tool that sorts by it may put either first.
            place = same[0] if len(same) == 1 and (usual is not True or varied.list_place is None) else None
            routes = varied.routes(put(varied.body, where, falsy))
            yield varied.call.case(routes, partial(judge, control, place, key_of(where), falsy))


def _files(varied: VariedAnswer) -> Iterator[Case]:
    """An image, where the API gives a file: as the whole answer, or as a field in base64."""
    call, headers = varied.call, varied.request.response["headers"]

    def judge(result: Result) -> Iterator[Problem]:
        yield from stumbles(f"when {varied.label} gives a file that is not text", "bytes", result)
        if result.worked and (problem := _damage(result, requests_of(result))):
            yield problem

    kinds = f"{headers.get('content-type')} {varied.operation and varied.operation.success()[1:]}"
    if varied.body is None and ("content-disposition" in headers or re.search(r"octet-stream|binary|\*/\*", kinds)):
        answer = {"times": 1, "base64": _IMAGE, "headers": {"content-type": "image/png"}}
        yield call.case(call.routes(varied.request, answer), judge)
    for where, value in leaves(varied.body):
        if isinstance(value, str) and len(text := _first_line_in_base64(value)) > 3 and call.result.shows(text):
            yield call.case(varied.routes(put(varied.body, where, _IMAGE)), judge)


def _first_line_in_base64(text: str) -> str:
    try:
        return base64.b64decode("".join(text.split()), validate=True).decode().strip().partition("\n")[0]
    except ValueError:
        return ""
