"""Values that are known to work: from the user's scenarios, and from the server's completions and resources."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from wirelab._util.templates import TemplateError
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Lists, Operation
from wirelab.explore.steps import Ref, Step, mapped, mark_for
from wirelab.program.loader import Scenario
from wirelab.program.steps import Step as ScenarioStep
from wirelab.program.variables import RUN_ID, Scopes
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import PathError, json_path

_MOST_ROWS = 3  # of one step's `each`
_MOST_EARLIER = 5  # writes that an example is taken to depend on
_MOST_OFFERS = 20


def steps_in(scenario: Scenario, operations: Sequence[Operation]) -> Iterator[Step]:
    """The calls that a scenario expects to work, with a reference for each value that it captures."""
    scope = scenario.new_scope(next(iter(scenario.rows), None))
    scopes, run_id = Scopes(scope | {"index": 0}), scope[RUN_ID]
    writes: list[Step] = []

    def marked(value: Any) -> Any:
        return value.replace(run_id, mark_for(RUN_ID)) if isinstance(value, str) else value

    for written in scenario.steps:
        if written.verb not in ("call", "prompt", "read") or written.model.outcome != "ok" or written.model.fault:
            continue
        for number in range(min(len(written.rows), _MOST_ROWS) or 1):
            try:
                local = scopes.of(written)
                local = local | (written.rows[number].render(local) if written.rows else {})
                found = _operation(written.verb, str(written.subject.render(local)), operations)
                arguments = written.arguments.render(local) or {}
            except (KeyError, TypeError, TemplateError):  # it needs a value that only running the scenario gives
                continue
            if found and isinstance(arguments, dict):
                step = Step(found[0], mapped(found[1] | arguments, marked), tuple(writes[-_MOST_EARLIER:]))
                step = _sharing_names(step, writes)
                writes += [step] if step.operation.writes else []
                for name, ref in _captures(written, step).items():
                    scopes.capture(name, ref)
                yield step


def _sharing_names(step: Step, writes: list[Step]) -> Step:
    """Marks are new in each step, so a name made of ${run.id} has to refer to the step that first sent it."""
    mark = mark_for(RUN_ID)
    named = {
        value: Ref(earlier, ("with", name), value)
        for earlier in reversed(writes)
        for name, value in earlier.arguments.items()
        if isinstance(value, str) and mark in value
    }
    shared = {
        name: named.get(value, value) if isinstance(value, str) else value for name, value in step.arguments.items()
    }
    return replace(step, arguments=shared)


def _captures(written: ScenarioStep, step: Step) -> dict[str, Any]:
    refs = {}
    for name, capture in written.model.capture.items():
        try:
            where = json_path(capture if isinstance(capture, str) else capture.path).steps
        except PathError:
            continue
        if where and isinstance(capture, str):
            refs[name] = Ref(step, where, None)
        elif where and not isinstance(capture, str):
            refs[name] = Ref(step, where, 1 if capture.type == "integer" else "1", capture.pattern)
    return refs


def _operation(verb: str, subject: str, operations: Sequence[Operation]) -> tuple[Operation, dict[str, str]] | None:
    """The operation that a step names and, for a template, the values in the URI."""
    for operation in (one for one in operations if one.verb == verb):
        if operation.name == subject:
            return operation, {}
        if verb == "read" and (values := _values_in_uri(operation, subject)):
            return operation, values
    return None


def _values_in_uri(template: Operation, uri: str) -> dict[str, str]:
    parts = re.split(r"\{\+?(\w+)\*?\}", template.name.partition("{?")[0])
    found = re.fullmatch("(.+?)".join(map(re.escape, parts[::2])), uri[:300]) if len(parts) < 10 else None
    return dict(zip(parts[1::2], map(unquote, found.groups()), strict=True)) if found else {}


def learn_offers(session: Session, lists: Lists, operations: Sequence[Operation], knowledge: Knowledge) -> None:
    """Asks for the completions of each prompt and template, and matches the listed resources to the templates."""
    for operation in (one for one in operations if one.verb != "call"):
        is_prompt = operation.verb == "prompt"
        ref = {"type": "ref/prompt" if is_prompt else "ref/resource", "name" if is_prompt else "uri": operation.name}
        for name in operation.properties if "completions" in session.server_capabilities else ():
            reply = session.request("completion/complete", {"ref": ref, "argument": {"name": name, "value": ""}})
            if isinstance(values := dig(reply.result, "completion", "values"), list):
                knowledge.learn_offer(operation, name, [one for one in values if isinstance(one, str)][:_MOST_OFFERS])
        for resource in () if is_prompt else lists.get("resources", ())[:_MOST_OFFERS]:
            for name, value in _values_in_uri(operation, str(resource.get("uri"))).items():
                knowledge.learn_offer(operation, name, [value])
