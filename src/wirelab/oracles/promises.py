"""Holds one call to what its schema promises: its choices, its bounds, a limit, and the decoding of a template."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore import texts
from wirelab.explore.cases import Case, Problem, text_is_not
from wirelab.explore.edges import Edge
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.reach import speaks_of
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import MARK, SENT, Ref, Step, mark_for, put, with_setup
from wirelab.oracles import error_texts, rules
from wirelab.oracles.calls import UNVALIDATED
from wirelab.oracles.pages import Paging
from wirelab.oracles.records import items_in, limits_another_list
from wirelab.oracles.refusals import MALFORMED, rejection_in
from wirelab.oracles.registry import experiment, of_trace
from wirelab.oracles.sdks import Said, read_error
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import MISSING, path_of, walk

# How a handler says that it has no branch for a value. It is a guess, and so gives only a warning.
_UNKNOWN = re.compile(r"(unknown|unsupported|unrecogni[sz]ed)( \w+){0,2}[^\w-]*$|not implemented", re.I)
_NO_CHOICE = re.compile(r"must be one of|(valid|supported|allowed) (values|options|choices)", re.I)
_ABSENT = re.compile(r"required|missing|must (be )?(provide|specif)", re.I)
_A_RULE = re.compile(r"empty|blank|positive|greater|at least|zero|between|true", re.I)  # it has thought of this value
_FILE_TEXTS = {"content", "new", "replacement"}
_CHECKS = re.compile(r"valid|check|verif|lint|test|exist|ensure", re.I)
_COULD_NOT = re.compile(r"\W*(invalid|unable to|cannot) ", re.I)


@of_trace
def edge_problems(trace: Trace, model: Model) -> Iterator[Problem]:
    """For a call that differs in one place from one that works."""
    result, edge = trace.pivot, trace.case.edge if trace.case else None
    if not (result and edge and edge.where and result.operation in model.working):
        return
    if edge.value is MISSING or walk(result.sent, edge.where) != edge.value:
        return
    operation, what = result.operation, f"{show_json(edge.value, 80)} as '{one_line(key_of(edge.where))}'"
    is_offered = edge.is_offered or isinstance(edge.value, bool)
    if edge.is_out_of_range and result.worked and any(after.worked for _, after in trace.looks()):
        message = f"{operation.label} took {what}, which its schema does not allow"
        yield Problem(rules.INVALID_ACCEPTED, result, message, {"outcome": "error"}, root=UNVALIDATED)
    elif operation.misfit(result.sent):
        return
    elif is_offered and result.refused and _is_disowned(result, edge):
        message = f"{operation.label} offers {what}, but refuses it: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, text_is_not(result.text.strip()), key_of(edge.where))
    elif result.refused and (why := _taken_for_absent(result, edge) or _default_refused(result, edge)):
        message = f"{operation.label} refuses {what}, {why}: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, text_is_not(result.text.strip()), key_of(edge.where))
    elif is_offered and (rejection := rejection_in(result, MALFORMED)) and _stands_alone(result, edge, model):
        message = f"{operation.label} offers {what}, but its API rejects that: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, rejection.keys, key_of(edge.where))
    elif result.worked and len(edge.where) == 1 and type(edge.value) is int:
        yield from _over_the_limit(result, str(edge.where[0]), edge.value)


@of_trace
def unflagged_errors(trace: Trace, model: Model) -> Iterator[Problem]:
    for result in trace.new:
        is_the_apis = any(result.upstream.values()) and rejection_in(result, range(400, 600))
        if is_the_apis and result.operation in model.working:
            continue  # its requests are made to fail, and then the same cause is `upstream-error-hidden`
        is_unflagged = result.refused and result.reply.outcome == Outcome.OK and result.operation.verb == "call"
        if is_unflagged and _is_a_failure(result):
            message = f"{result.operation.label} said '{one_line(result.text, 80)}' without isError"
            yield Problem(rules.ERROR_NOT_FLAGGED, result, message, {"outcome": "error"}, root="isError")


def _is_a_failure(result: Result) -> bool:
    """ "Not found" may be the very answer that a read was asked for, and "invalid" that of a tool that checks."""
    operation = result.operation
    if any(value == "error" and dig(operation.properties, name, "enum") for name, value in result.sent.items()):
        return False  # it was asked for a message or a log entry of that level
    if error_texts.is_an_error(result.text, result.data):
        return True
    if _CHECKS.search(f"{operation.name} {str(operation.entry.get('description'))[:80]}"):
        return False
    return bool(_COULD_NOT.match(result.text)) or (operation.writes and operation.role in (Role.MAKE, Role.CHANGE))


@experiment()
def promise_cases(explorer: Explorer) -> Iterator[Case]:
    model = explorer.model
    for operation, step in model.working.items():
        for name, value in step.arguments.items() if operation.verb == "read" else ():
            offered = model.offered.get((operation, name), [])
            for odd in [text for text in offered if re.search(r"[ \u00a1-\U0010ffff]", text)][:2]:
                yield decoding_case(step, name, odd, [])
            if isinstance(value, Ref) and value.where[0] == SENT and MARK.fullmatch(str(value.example)):
                spaced = put(value.step.arguments, value.where[1:], f"{mark_for()} b")
                yield decoding_case(step, name, value, [value.step.with_arguments(spaced)])


def _taken_for_absent(result: Result, edge: Edge) -> str:
    """Nought and false are values, and so is an empty text for a file. No id is nought, and no title is empty."""
    name, value = key_of(edge.where), edge.value
    is_for_a_file = any(texts.kind_of({}, other) is texts.PATH for other in result.sent)
    is_a_value = (value == 0 and not texts.names_a_handle(name)) or (
        value == "" and is_for_a_file and bool(_FILE_TEXTS & set(terms(name)))
    )
    is_missed = speaks_of(result.text, name) and _ABSENT.search(result.text) and not _A_RULE.search(result.text)
    return "as if it had been left out" if is_a_value and is_missed else ""


def _default_refused(result: Result, edge: Edge) -> str:
    default = dig(result.operation.properties.get(str(edge.where[0])), "default")
    is_default = isinstance(default, str) and default != "" and default == edge.value
    return "which is its own default" if is_default and _NO_CHOICE.search(result.text) else ""


def _names_others(result: Result, edge: Edge) -> bool:
    return any(speaks_of(result.text, name) for name in result.operation.properties if name != edge.where[0])


def _stands_alone(result: Result, edge: Edge, model: Model) -> bool:
    """A member may come with a made-up object around it, which may be what is refused."""
    around = walk(model.working[result.operation].arguments, edge.where[:-1])
    return not _names_others(result, edge) and (around is not MISSING or key_of(edge.where) == edge.where[0])


def _is_disowned(result: Result, edge: Edge) -> bool:
    """Whether the refusal is of this value as such, and not of how it goes with another argument."""
    if read_error(result.text).said is Said.BAD_ARGUMENT:
        return speaks_of(result.text, str(edge.where[0])) and not _names_others(result, edge)
    text, value = error_texts.unwrapped(result.text), edge.value if isinstance(edge.value, str) else ""
    return bool(value and value in text and _UNKNOWN.search(text.partition(value)[0]))


def _over_the_limit(result: Result, name: str, value: int) -> Iterator[Problem]:
    operation, limit = result.operation, Paging.of(result.operation).limit
    where, items = items_in(result) or ((), [])
    if limit and limit.name == name and len(items) > value > 0:  # 0 often stands for no limit
        if limits_another_list(result, value):
            return
        message = f"{operation.label} gives {len(items)} items for '{one_line(name)}': {value}"
        keys = {"outcome": ["ok", "error"], "absent": [path_of((*where, value))]}
        yield Problem(rules.PAGES, result, message, keys, "limit")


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
