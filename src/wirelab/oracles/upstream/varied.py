"""An answer of the API that is to be varied, what its description allows, and what it is to trip over one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import one_line
from wirelab.explore.cases import Problem, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, nodes, put
from wirelab.lab.upstream.made_up import MadeUpValues
from wirelab.lab.upstream.paging import paging_role
from wirelab.oracles import rules as call_rules
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.upstream import observed
from wirelab.oracles.upstream.observed import ObservedCall, SeenRequest, requests_of
from wirelab.oracles.upstream.starting import observed_calls
from wirelab.protocol.json_schema import Schema, properties
from wirelab.protocol.wire.codec import dig, objects
from wirelab.values.paths import leaves, walk
from wirelab.values.schemas import branches
from wirelab.values.varying import names_an_id

_MOST_REQUESTS = 3  # of one call whose answers are varied
_RESTRICTING = {"enum", "const", "format", "pattern", "maxLength", "minimum", "exclusiveMinimum"}
_FREE_TEXT = re.compile(r"[a-z] [A-Za-z]|wlq|^[a-z_]+-\d+$|^[A-Z][a-z]+$")  # unlike a code, a date or an address
# How parsers and validators, such as zod, pydantic, serde and Go's, say that they cannot take something.
_CANNOT_PARSE = re.compile(
    r"[Ee]xpected \w+, received \w+|invalid_(type|union|enum_value|value)|validation errors? for|Unexpected end of JSON"
    r"|Expecting value: line 1|cannot unmarshal|invalid type: |missing field `|Invalid enum value|codec can't decode"
    r"|\w: Required\b|Unrecognized key|(?i:unexpected|malformed|invalid) (form|shape|response|answer|data|json)\b"
    r"|(?i:(response|answer) .{0,30}(expected|malformed|(in|not )valid))"
)


def unparsed(result: Result, what: str) -> Problem | None:
    if not (found := _CANNOT_PARSE.search(result.text)) or found[0] in str(result.sent):
        return None
    message = f"{result.operation.label} {what}: {one_line(result.text, 160)}"
    return Problem(rules.ANSWER_REFUSED, result, message, text_lacks(found[0]), found[0])


def got_our_answer(result: Result) -> bool:
    """Whether a route has answered the call, which may instead have gone by a cache."""
    return any(request.is_stubbed for request in requests_of(result))


def stumbles(when: str, cause: str, result: Result, is_guess: bool = False) -> Iterator[Problem]:
    """A tool may refuse an answer on purpose, as when a list has no match. It may not trip over one.

    It is a warning if it `is_guess` that the API could give this answer, or if the answer breaks its description.
    """
    is_guess |= any(it.is_stubbed and "violation" in it.response for it in requests_of(result))
    problem = judge_call(result) or (unparsed(result, "fails") if result.refused else None)
    if problem and problem.rule is not call_rules.HIDDEN_REFUSAL and got_our_answer(result):
        rule = problem.rule if result.is_lost else rules.ANSWER_REFUSED
        root = problem.place or (
            f"{cause.rpartition('.')[2]} {observed.shared_cause(result)}" if result.refused else ""
        )
        problem = replace(problem, rule=rule, message=f"{when}, {problem.message}", cause=cause, root=root)
        yield replace(problem, needs_repeating=True, is_doubtful=is_guess)


class VariedAnswer:
    """The answer to one request of a call, with its schema if the API has a description."""

    def __init__(self, explorer: Explorer, call: ObservedCall, request: SeenRequest) -> None:
        self.explorer, self.call, self.request = explorer, call, request
        self.label, self.operation = call.label(request), observed.described(explorer, request)
        self.body = request.response.get("json")
        lists = (where for where, value in nodes(self.body) if len(where) < 3 and objects(value))
        is_record = request.writes or dig(self.body, "id") is not None
        self.list_place = None if is_record else next(lists, None)
        if self.list_place is None and not is_record:
            self._fill_an_empty_list()
        if self.list_place is not None:  # two items are as good as all, and keep a scenario short
            self.body = put(self.body, self.list_place, walk(self.body, self.list_place)[:2])

    def _fill_an_empty_list(self) -> None:
        for where in (where for where, value in nodes(self.body) if len(where) < 3 and value == []):
            if self.operation and (items := [it for it in self.schemas_at((*where, 0)) if properties(it)]):
                values = MadeUpValues(self.operation.root)
                self.body, self.list_place = put(self.body, where, [values.value(items[0]) for _ in range(2)]), where
                return

    @classmethod
    def all_of(cls, explorer: Explorer, with_options: bool = False) -> Iterator["VariedAnswer"]:
        """`with_options` adds the requests that are made again by a call with more arguments."""
        for call in observed_calls(explorer):
            requests = call.requests if with_options else call.own_requests
            distinct = {call.label(request): request for request in reversed(requests) if request.succeeded}
            yield from (cls(explorer, call, request) for request in list(distinct.values())[:_MOST_REQUESTS])

    def answer(self, body: Any) -> Json:
        return {"times": 1, "status": self.request.response["status"], "json": body}

    def routes(self, body: Any) -> list[Step]:
        return self.call.routes(self.request, self.answer(body))

    def look(self, body: Any) -> Result | None:
        result = self.call.look(self.explorer, self.routes(body))
        return result if result and got_our_answer(result) else None

    def schemas_at(self, where: Where) -> list[Schema]:
        """Empty if the description does not say."""
        if not (self.operation and (schema := self.operation.success()[2].get("schema"))):
            return []
        schemas = branches(schema, root := self.operation.root)
        for part in where:
            inner = [it.get("items") if isinstance(part, int) else properties(it).get(part) for it in schemas]
            schemas = [branch for schema in inner if schema is not None for branch in branches(schema, root)]
        return schemas

    def about(self, where: Where) -> str:
        """What the description says of a field, in words."""
        return " ".join([key_of(where), *(str(schema.get("description", "")) for schema in self.schemas_at(where))])

    def may_be_null(self, where: Where) -> bool:
        return any(schema.get("type") == "null" or schema.get("nullable") is True for schema in self.schemas_at(where))

    def free_values(self) -> list[tuple[Where, Any]]:
        """Those of its first record that nothing restricts, and on which no other request is likely to rest."""

        def is_restricted(schema: Schema) -> bool:
            harmless = {"minimum": (0,), "format": ("int32", "int64", "float", "double")}
            return any(schema[key] not in harmless.get(key, ()) for key in schema.keys() & _RESTRICTING)

        return [
            (where, value)
            for where, value in leaves(self.body)
            if is_in_first_items(where)
            and not (names_an_id(key_of(where)) or paging_role(key_of(where), of_request=False))
            and not any(map(is_restricted, self.schemas_at(where)))
        ]

    def free_texts(self) -> list[Where]:
        return [where for where, value in self.free_values() if isinstance(value, str) and _FREE_TEXT.search(value)]


def is_in_first_items(where: Where) -> bool:
    return not any(part for part in where if isinstance(part, int))
