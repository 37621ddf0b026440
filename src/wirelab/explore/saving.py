"""Writes a finding as a scenario, which fails now and passes once the bug is mended."""

import re
from itertools import count, product
from string import ascii_lowercase
from typing import Any

from wirelab._util.source import Where
from wirelab._util.text import json_type, one_line
from wirelab.explore.cases import ANSWERED
from wirelab.explore.operations import Json, Role, expand
from wirelab.explore.shrinking import Confirmed
from wirelab.explore.steps import INDEX, MARK, SENT, Ref, Result, mapped, marks_in, put
from wirelab.program.recording.changing import key_of, leaves
from wirelab.program.recording.flows import path_of
from wirelab.program.recording.hiding import Hider, holds_secret
from wirelab.program.recording.observation import words_of
from wirelab.program.recording.writer import ScenarioFile, Step
from wirelab.program.recording.yaml_text import Filled, escaped
from wirelab.program.variables import RUN_ID
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import walk

_LIKE_A_RUN_ID = "r0123456789abaa"
_VARIABLE = re.compile(r"wirelab~(\w+)~")  # stands for a variable while a URI is encoded


def calls_of(found: Confirmed) -> list[Result]:
    """The calls up to the one that shows the problem. Those after it were only a control."""
    results = [found.trial.trace[step.key] for step in found.trial.case.steps if step.key in found.trial.trace]
    last = next(index for index, one in enumerate(results) if one.step.key is found.problem.result.step.key)
    return results[: last + 1]


def scenario_of(found: Confirmed, server: str | None, identity: str | None, hider: Hider, note: str) -> ScenarioFile:
    writer, problem = _Writer(calls_of(found), hider), found.problem
    assert problem.assertions is not None
    bodies: dict[object, Json] = {}
    pivot = found.trial.case.pivot
    for number, result in enumerate(writer.results):
        body = bodies[result.step.key] = writer.request(result)
        if result.step.key is problem.result.step.key:
            body |= writer.written(problem.assertions)
        elif any(one.reply.outcome != Outcome.OK for one in result.copies or [result]):
            body |= ANSWERED
        elif result.operation.writes and not result.copies and not found.trial.case.is_minimal:
            # The fix may be to refuse the odd call, and then nothing is left to look at.
            is_odd = (pivot and result.step.key is pivot.key) or (number and result.operation.role is not Role.MAKE)
            body |= {"may_refuse": True} if is_odd or not pivot or len(writer.results) == 2 else {}
        body |= {"as": identity} if identity else {}
    for (key, _, _), (name, capture) in writer.captures.items():
        bodies[key].setdefault("capture", {})[name] = capture
    steps = []
    for result in writer.results:
        steps += [Step({"sleep": result.step.pause})] if result.step.pause else []
        steps.append(Step(bodies[result.step.key]))
    steps += [Step(problem.last_step)] if problem.last_step else []
    label, requirement = problem.operation.name, problem.rule.requirement.partition(". ")[0].rstrip(".")
    title = one_line(f"{label}: {requirement[0].lower()}{requirement[1:]}".replace("`", ""))
    return ScenarioFile(title, steps, server, note=f"{note}\nWhen it was found, {problem.message}")


class _Writer:
    def __init__(self, results: list[Result], hider: Hider) -> None:
        self.results, self.hider = results, hider
        self.captures: dict[tuple[object, Where, str], tuple[str, Any]] = {}
        # What is stored gets a new name in each run, where the schema has room for it.
        stored = [mark for one in results if one.operation.writes and _has_room(one) for mark in one.marks]
        suffixes = ("".join(pair) for pair in product(ascii_lowercase, repeat=1 + (len(stored) > 26)))
        self._names = {mark: f"${{{RUN_ID}}}{suffix}" for mark, suffix in zip(stored, suffixes, strict=False)}

    def request(self, result: Result) -> Json:
        step, operation, arguments = result.step, result.operation, result.sent
        for where, given in leaves(step.arguments):
            if isinstance(given, Ref) and given.where[0] != SENT:
                arguments = put(arguments, where, given)
            elif isinstance(given, str) and INDEX in given:
                marks = iter(marks_in(walk(result.sent, where)))
                arguments = put(arguments, where, MARK.sub(lambda _, marks=marks: next(marks), given))  # type: ignore[misc]
        copies = {"parallel": step.copies} if step.copies > 1 else {}
        if operation.verb == "read":
            named = mapped(arguments, lambda one: f"wirelab~{self._variable(one)}~" if isinstance(one, Ref) else one)
            uri = _VARIABLE.sub(r"${\1}", escaped(self.written(expand(operation.name, named))))
            return {"read": Filled(uri), **copies}
        return {operation.verb: operation.name, **({"with": self.written(arguments)} if arguments else {}), **copies}

    def written(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.written(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.written(item, name) for item in value]
        if isinstance(value, Ref):
            return Filled(f"${{{self._variable(value, name)}}}")
        if not isinstance(value, str):
            return value
        if holds_secret(value):
            return self.hider.hide(value, name)
        text = MARK.sub(lambda found: self._names.get(found[0], found[0]), escaped(value))
        return Filled(text.replace(INDEX, "${index}"))

    def _variable(self, ref: Ref, name: str = "") -> str:
        key = (ref.step.key, ref.where, ref.pattern)
        if key not in self.captures:
            source = next(one for one in self.results if one.step.key is ref.step.key)
            kind, found = json_type(ref.value_in(source.document)), json_type(walk(source.document, ref.where))
            more = {"pattern": ref.pattern} if ref.pattern else {}
            more |= {"type": kind} if kind != found else {}
            stem = "earlier" if name.startswith("$") else "_".join(words_of(name or key_of(ref.where))) or "value"
            taken = {"index", *(taken for taken, _ in self.captures.values())}
            free = next(one for n in count(1) if (one := f"{stem}{f'_{n}' * (n > 1)}") not in taken)
            self.captures[key] = free, {"path": path_of(ref.where), **more} if more else path_of(ref.where)
        return self.captures[key][0]


def _has_room(result: Result) -> bool:
    longer = mapped(result.sent, lambda leaf: MARK.sub(_LIKE_A_RUN_ID, leaf) if isinstance(leaf, str) else leaf)
    return bool(result.operation.misfit(longer)) == bool(result.operation.misfit(result.sent))
