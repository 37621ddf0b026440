"""Finds slips in a scenario that let a step pass without testing what its author meant."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from wirelab._util.text import one_line
from wirelab.program.runner.attempts import Attempt, StepResult
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.values.schemas import unknown_arguments

family = RuleFamily("Slips in a scenario")

MISSPELT_TOOL = family.rule(
    "misspelt-tool",
    "warn",
    "A step that expects a tool's error names a tool that the server lists.",
    fix="Correct the name. If it is meant, give the step a `name` with the word 'unknown' in it.",
)
UNKNOWN_ARGUMENT = family.rule(
    "unknown-argument",
    "warn",
    "A step sends only the arguments that the tool's schema names.",
    fix="Correct the name, or add the argument to the schema.",
)
ANSWER_UNUSED = family.rule(
    "answer-unused",
    "warn",
    "The server asks for each kind of answer that a step gives.",
    fix="Remove the answer, or find out why the server did not ask.",
)

STUB_UNUSED = family.rule(
    "stub-unused",
    "warn",
    "Each route that a scenario gives a stub gets a request.",
    fix="Correct the route's method or path, or remove it.",
)

_ALIKE = 0.85  # get_ordr is this like get_order, and delete_ticket is not this like create_ticket
_ON_PURPOSE = re.compile(r"misspel|typo|unknown|no such|not exist", re.I)  # in the name of a step
_ANSWERED = (Outcome.OK, Outcome.TOOL_ERROR, Outcome.RPC_ERROR)


def typos_in(played: StepResult, tools: Mapping[str, Any]) -> Iterator[Violation]:
    """`tools` are those that the server listed, by name."""
    answered = [attempt for attempt in played.attempts if attempt.reply.outcome in _ANSWERED]
    seen: set[object] = set()  # a step may have thousands of rows, and few shapes of call
    is_meant = _ON_PURPOSE.search(played.step.model.name or "")
    for attempt in answered if played.step.verb == "call" and tools and not is_meant else ():
        name, arguments = tool_of(attempt), dig(attempt.reply.request, "params", "arguments") or {}
        if name and (shape := (name, attempt.reply.outcome, *arguments)) not in seen:
            seen.add(shape)
            yield from _of_call(name, arguments, attempt.reply.outcome == Outcome.OK, tools)
    if played.step.model.answer and answered and not played.failed:
        methods = {dig(request, "method") for attempt in answered for request in attempt.reply.requests}
        asked = [kind for kind, method in ASKS.items() if method in methods]
        # Roots are a standing fact, which a server may ask for once, at any time.
        for kind in sorted(played.step.model.answer.given().keys() - {*asked, "roots"}):
            instead = f"it asked for {' and '.join(asked)}" if asked else "it asked for nothing"
            message = f"the step has an answer to {kind}, which the server never asked for; {instead}"
            yield ANSWER_UNUSED.broken(message, cause=kind, subject=str(played.step.value))


def unused_route(step: ScenarioStep) -> Violation:
    message = f"no request matched this route of '{step.value}', so it shows nothing"
    return STUB_UNUSED.broken(message, subject=str(step.value), cause=str(dig(step.model.with_, "path")))


def tool_of(attempt: Attempt) -> str | None:
    """The tool that the attempt called."""
    request = attempt.reply.request
    return str(dig(request, "params", "name")) if dig(request, "method") == "tools/call" else None


def _of_call(name: str, arguments: dict[str, Any], worked: bool, tools: Mapping[str, Any]) -> Iterator[Violation]:
    if name not in tools:
        for near in get_close_matches(name, tools, 1, _ALIKE) if not worked else ():
            message = f"the server lists no tool '{one_line(name)}'. Did you mean '{one_line(near)}'?"
            yield MISSPELT_TOOL.broken(message, tool=name)
        return
    schema = tools[name].get("inputSchema")
    for sentence, _ in unknown_arguments(arguments, schema, schema):
        # A step may well test that an extra argument is refused.
        if worked or "Did you mean" in sentence:
            cause = sentence.partition("'")[2].partition("'")[0]
            yield UNKNOWN_ARGUMENT.broken(f"'{one_line(name)}' has {sentence}", cause=cause, tool=name)
