"""Values that are known to work: from the user's scenarios, and from the server's completions and resources."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from wirelab._util.templates import Scope, Template, TemplateError, references, variable_in
from wirelab._util.text import one_line
from wirelab.explore.cases import Case, Problem
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Json, Lists, Operation
from wirelab.explore.results import Trace
from wirelab.explore.sandbox import FILE, as_content
from wirelab.explore.steps import RUN_MARK, Joined, Ref, Step, command, mapped
from wirelab.oracles import rules
from wirelab.program.loader import Scenario
from wirelab.program.steps import ScenarioStep
from wirelab.program.variables import RUN_ID, Scopes
from wirelab.protocol.session import Outcome, Session
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import json_path

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files

_MOST_ROWS = 3  # of one step's `each`
_MOST_EARLIER = 12  # writes that a call is taken to depend on: each is sent again with every variation of it
_MOST_OFFERS = 20
_COMMANDS = ("hook", "stub", "sleep")
_KEPT_KEYS = ("as", "connection", "answer", "headers", "task", "timeout")
_POLLING_KEYS = ("until", "expect", "match", "absent")
_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")  # stands for a captured value while a template is filled in
_FIELD = re.compile(r"\.([^.\[\]]+)|\[(\d+)\]")
_ANY_URI = Operation("read", "{+uri}", encodes=False)


class Seed:
    """One of the user's scenarios as a program: its calls that should work, with its hooks and stubs."""

    def __init__(
        self, scenario: Scenario, allowed: Sequence[Operation], listed: Sequence[Operation], files: "Files | None"
    ) -> None:
        self.steps: list[Step] = []
        self.examples: list[Step] = []  # every call, also those that --tools does not allow
        self.is_whole = True  # no step that the others could need was left out
        self._listed, self._captured, self._refs = listed, dict[str, Ref](), list[Ref]()
        self._files = files
        if scenario.needs_files and not files:
            return
        scenario = scenario.with_folders(files.variables) if files else scenario
        scope = scenario.new_scope(next(iter(scenario.rows), None))
        self._run_id, scopes = scope[RUN_ID], Scopes(scope | {"index": 0})
        for path, content in scenario.files_to_make():
            self.steps.append(command(FILE, path, mapped({"path": path, **as_content(content)}, self._symbolic)))
        for written in scenario.steps:
            is_meant = written.model.outcome == "ok" and not (written.model.fault or written.known)
            for number in range(min(len(written.rows), _MOST_ROWS) or 1) if is_meant else ():
                step = self._step(written, scopes, number)
                self.examples += [step] if step and step.operation.is_request else []
                is_allowed = step and (step.operation.verb != "call" or step.operation in allowed)
                if step and is_allowed and all(ref.step in self.steps for ref in step.all_refs):
                    self.steps.append(step)
                elif written.verb != "list":
                    self.is_whole = False
            self.is_whole &= len(written.rows) <= _MOST_ROWS and (written.model.parallel or 1) == 1

    def _step(self, written: ScenarioStep, scopes: Scopes, row: int) -> Step | None:
        names = [*_KEPT_KEYS, *(_POLLING_KEYS if written.model.until else ())]
        parts = [
            written.value,
            written.model.with_ or {},
            {key: written.written[key] for key in names if key in written.written},
        ]
        try:
            scope = scopes.of(written)
            scope = {**scope, **self._placeholders([parts, written.written.get("each")], scope)}
            scope |= written.rows[row].render(scope) if written.rows else {}
            subject, arguments, keys = Template(parts).render(scope)
        except (KeyError, TemplateError):  # it needs what a step that was left out captures
            return None
        operation, values = _operation(written.verb, str(subject), self._listed)
        if not operation or not isinstance(arguments, dict):
            return None
        commands = [step for step in self.steps if step.operation.verb in ("hook", "stub", FILE)]
        writes = [step for step in self.steps if not step.operation.is_harmless][-_MOST_EARLIER:]
        after = tuple(step for step in self.steps if step in commands or step in writes)
        arguments, keys = mapped([values | arguments, keys], self._symbolic)
        step = Step(operation, arguments, after, keys=keys, is_given=True)
        for name, capture in written.model.capture.items():
            path = json_path(capture if isinstance(capture, str) else capture.path)
            example, pattern = None, ""
            if not isinstance(capture, str):
                example, pattern = 1 if capture.type == "integer" else "1", capture.pattern
            self._captured[name] = Ref(step, path.steps or (), example, pattern, "" if path.steps else path.text)
            scopes.capture(name, self._placeholder(self._captured[name]))
        return step

    def _placeholders(self, value: Any, scope: Scope) -> Json:
        """For each name such as `order.id`, which is a part of what was captured."""
        found = {}
        for _, name in references(value):
            if (stem := variable_in(name, self._captured)) and stem != name and stem in scope:
                whole = self._captured[stem]
                fields = tuple(key or int(index) for key, index in _FIELD.findall(name[len(stem) :]))
                found[name] = self._placeholder(Ref(whole.step, whole.where + fields, None, query=whole.query))
        return found

    def _placeholder(self, ref: Ref) -> str:
        self._refs.append(ref)
        return f"\ue000{len(self._refs) - 1}\ue001"

    def _symbolic(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        value = self._files.translated(value) if self._files and os.path.isabs(value) else value
        pieces = _PLACEHOLDER.split(value.replace(self._run_id, RUN_MARK))
        parts = [self._refs[int(piece)] if index % 2 else piece for index, piece in enumerate(pieces) if piece]
        return Joined(tuple(parts)) if parts[1:] else [*parts, ""][0]

    def case(self) -> Case:
        def judge(trace: Trace) -> Iterator[Problem]:
            failed = next((result for result in trace.new if result.reply.outcome != Outcome.OK), None)
            # Without the steps that lead up to it, it may fail for a reason of ours.
            before = takewhile(lambda step: not failed or step.key is not failed.step.key, self.steps)
            if failed and failed.operation.is_request and all(step.key in trace for step in before):
                message = f"a scenario says that this call of {failed.operation.label} works, but"
                yield Problem(rules.EXAMPLE_FAILS, failed, f"{message} {one_line(failed.reply.describe())}", {})

        return Case(self.steps, judge=judge if self.is_whole else None, is_minimal=True)


def _operation(verb: str, subject: str, listed: Sequence[Operation]) -> tuple[Operation | None, dict[str, str]]:
    """The operation that a step names and, for a template, the values in the URI."""
    if verb in _COMMANDS:
        return Operation(verb, subject), {}
    for operation in (operation for operation in listed if operation.verb == verb):
        if operation.name == subject:
            return operation, {}
        if verb == "read" and (values := _values_in_uri(operation, subject)):
            return operation, values
    return (_ANY_URI, {"uri": subject}) if verb == "read" else (None, {})


def _values_in_uri(template: Operation, uri: str) -> dict[str, str]:
    parts = re.split(r"\{\+?(\w+)\*?\}", template.name.partition("{?")[0])
    found = re.fullmatch("(.+?)".join(map(re.escape, parts[::2])), uri[:300]) if len(parts) < 10 else None
    return dict(zip(parts[1::2], map(unquote, found.groups()), strict=True)) if found else {}


def learn_offers(session: Session, lists: Lists, operations: Sequence[Operation], knowledge: Knowledge) -> None:
    """Asks for the completions of each prompt and template, and matches the listed resources to the templates."""
    for operation in (listed for listed in operations if listed.verb != "call"):
        is_prompt = operation.verb == "prompt"
        ref = {"type": "ref/prompt" if is_prompt else "ref/resource", "name" if is_prompt else "uri": operation.name}
        for name in operation.properties if "completions" in session.server_capabilities else ():
            reply = session.request("completion/complete", {"ref": ref, "argument": {"name": name, "value": ""}})
            if isinstance(values := dig(reply.result, "completion", "values"), list):
                knowledge.learn_offer(
                    operation, name, [text for text in values if isinstance(text, str)][:_MOST_OFFERS]
                )
        for resource in () if is_prompt else lists.get("resources", ())[:_MOST_OFFERS]:
            for name, value in _values_in_uri(operation, str(resource.get("uri"))).items():
                knowledge.learn_offer(operation, name, [value])
