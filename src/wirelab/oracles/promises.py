"""Holds one call to what its schema promises: enums, bounds, defaults, limits, filters and completions."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_is_not
from wirelab.explore.edges import Edge
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import MARK, SENT, Ref, Step, mark_for, put, with_setup
from wirelab.explore.values import Builder
from wirelab.oracles import error_texts, rules
from wirelab.oracles.calls import judge_call
from wirelab.oracles.pages import Paging
from wirelab.oracles.records import change_between, items_in, view_of
from wirelab.oracles.registry import experiment, of_trace
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import MISSING, path_of, walk

_UNKNOWN = re.compile(r"unknown|unsupported|not (supported|implemented|recogni)|unrecogni|must be one of", re.I)
_OUT_OF_RANGE = re.compile(r"must be (between|less|greater|at (least|most)|positive|[<>])|out of range", re.I)
_DEPENDS = re.compile(r"transition|\b(from|when|with|than [a-z]+|for)\b", re.I)


@of_trace
def edge_problems(trace: Trace, model: Model) -> Iterator[Problem]:
    """For a call that differs in one place from one that works."""
    result, edge = trace.pivot, trace.case.edge if trace.case else None
    if not (result and edge and edge.where and result.operation in model.working):
        return
    if edge.value is MISSING or walk(result.sent, edge.where) != edge.value:
        return
    operation, what = result.operation, f"{show_json(edge.value, 80)} as '{one_line(key_of(edge.where))}'"
    if edge.is_out_of_range and result.worked and operation.writes and operation.role is not Role.OTHER:
        message = f"{operation.label} took {what}, which its schema does not allow"
        yield Problem(rules.INVALID_ACCEPTED, result, message, {"outcome": "error"})
    elif edge.is_offered and result.refused and not judge_call(result) and _is_disowned(result, edge):
        message = f"{operation.label} offers {what}, but refuses it: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, text_is_not(result.text.strip()))
    elif result.worked and operation.role is Role.LIST and len(edge.where) == 1 and not operation.misfit(result.sent):
        yield from _list_problems(result, str(edge.where[0]), edge.value)


@experiment()
def promise_cases(explorer: Explorer) -> Iterator[Case]:
    model = explorer.model
    for operation, step in model.working.items():
        if not operation.writes and operation.role is not Role.OTHER and not model.waits(operation):
            yield from default_cases(step)
        for name, value in step.arguments.items() if operation.verb == "read" else ():
            offered = model.offered.get((operation, name), [])
            for odd in [one for one in offered if re.search(r"[ \u00a1-\U0010ffff]", one)][:2]:
                yield decoding_case(step, name, odd, [])
            if isinstance(value, Ref) and value.where[0] == SENT and MARK.fullmatch(str(value.example)):
                spaced = put(value.step.arguments, value.where[1:], f"{mark_for()} b")
                yield decoding_case(step, name, value, [value.step.with_arguments(spaced)])


def _is_disowned(result: Result, edge: Edge) -> bool:
    text = error_texts.unwrapped(result.text)
    if _DEPENDS.search(text) or result.operation.misfit(result.sent):
        return False
    if isinstance(edge.value, str):
        return bool(_UNKNOWN.search(text)) and edge.value in text
    return bool(_OUT_OF_RANGE.search(text)) and key_of(edge.where) in text and len(result.operation.required) < 2


def _list_problems(result: Result, name: str, value: Any) -> Iterator[Problem]:
    operation = result.operation
    where, items = items_in(result) or ((), [])
    slot, limit = Builder(operation.schema).slot_at((name,)), Paging.of(operation).limit
    # Where 0 has no meaning of its own, it is one end of the range.
    zero_is_none = slot.bounds()[0] == 0 and not re.search(
        r"\b(0|zero)\b", f"{operation.entry.get('description')}{slot.schema.get('description')}"
    )
    if limit and limit.name == name and type(value) is int and len(items) > value and value >= (not zero_is_none):
        message = f"{operation.label} gives {len(items)} items for '{one_line(name)}': {value}"
        keys = {"outcome": ["ok", "error"], "absent": [path_of((*where, value))]}
        yield Problem(rules.PAGES, result, message, keys, "limit")
    is_filter = (slot.choices or slot.type == "boolean") and value != slot.schema.get("default", None)
    described = str(slot.schema.get("description"))
    if is_filter and value is not None and not re.search(r"includ|at least|minimum|or (higher|above)", described, re.I):
        index = next((n for n, item in enumerate(items) if _contradicts(item, name, value, slot.choices)), None)
        if index is not None and not {"level", "severity", "archived", "deleted", "hidden"} & set(terms(name)):
            shown = show_json(items[index][name], 60)
            message = (
                f"{operation.label} was given {show_json(value)} as '{one_line(name)}', and lists one with {shown}"
            )
            absent = f"{path_of(where)}[?@{path_of((name,))[1:]} != {show_json(value)}]"
            yield Problem(rules.IGNORED, result, message, {"absent": [absent]})


def _contradicts(item: Any, name: str, value: Any, choices: list[Any] | None) -> bool:
    got = dig(item, name)
    is_catch_all = str(value).lower() in ("all", "any", "active", "both", "")
    return type(got) is type(value) and got != value and not is_catch_all and (not choices or got in choices)


def default_cases(step: Step) -> Iterator[Case]:
    """A read gives the same with a declared default as without it."""
    for name, schema in step.operation.properties.items():
        default = dig(schema, "default")
        if name not in step.arguments and default is not None:
            yield _default_case(step, name, default)


def _default_case(step: Step, name: str, default: Any) -> Case:
    given, repeats = step.again(arguments=step.arguments | {name: default}), [step.again() for _ in range(3)]

    def relation(trace: Trace) -> Iterator[Problem]:
        results = [trace[one.key] for one in (repeats[0], given, *repeats[1:]) if one.key in trace]
        if len(results) == 4 and not any(one.marks for one in results) and results[1].worked:
            is_steady = view_of(results[0]) == view_of(results[2]) == view_of(results[3])
            is_echo = name in results[1].text and name not in results[0].text
            if is_steady and not is_echo and (change := change_between(results[0], results[1])):
                message = f"{step.operation.label} says that '{one_line(name)}' is {show_json(default)} by default, "
                yield Problem(rules.IGNORED, results[1], f"{message}but with that value {change[0]}", change[1])

    return Case(with_setup([repeats[0], given, *repeats[1:]]), given, relation, is_minimal=True)


def decoding_case(step: Step, name: str, value: str | Ref, start: list[Step]) -> Case:
    """A value that exists, and that has to be percent-encoded. The same read with no encoding shows the cause."""
    template = step.operation
    literal = Operation("read", template.name, template.schema, template.entry, encodes=False)
    encoded = step.again(arguments=put(step.arguments, (name,), value))
    raw = encoded.again(operation=literal)

    def relation(trace: Trace) -> Iterator[Problem]:
        first, second = trace.get(encoded.key), trace.get(raw.key)
        if first and second and first.refused and second.worked:
            text = str(first.sent[name])
            message = f"{template.label} finds {show_json(text)} only as it is, and not as {quote(text, '')}"
            yield Problem(rules.NOT_DECODED, first, message, {})

    return Case(with_setup([*start, encoded, raw]), encoded, relation, is_minimal=True)
