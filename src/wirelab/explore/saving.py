"""Writes generated steps as a scenario's steps: to be played, and to be saved with a finding."""

import re
from collections.abc import Callable
from itertools import count, groupby, product
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import json_type
from wirelab.explore.cases import ANSWERED, Problem, text_is_not
from wirelab.explore.operations import Json, expand
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import FILE
from wirelab.explore.steps import INDEX, MARK, SENT, Joined, Ref, mapped, marks_in, put
from wirelab.program.recording.hiding import Hider, holds_secret
from wirelab.program.recording.yaml_text import Filled, escaped
from wirelab.program.variables import RUN_ID
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import leaves, path_of, walk
from wirelab.values.varying import words_of

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files

# What a generated step says when the server asks, unless it has an `answer` of its own.
DEFAULT_ANSWER = {"elicitation": {"action": "decline"}, "sampling": "A short answer."}

_LIKE_A_RUN_ID = "r0123456789abaa"
_VARIABLE = re.compile(r"(?<!\$)\$\{([^{}]+)\}")
_IN_A_URI = re.compile(r"wirelab~([\w.]+)~")  # stands for a variable while a URI is encoded


def body_of(result: Result, arguments: Json, keys: Json) -> Json:
    """A step as a scenario has it, with these values."""
    step, operation = result.step, result.operation
    body: Json = {operation.verb: float(operation.name) if operation.verb == "sleep" else operation.name}
    if step.copies > 1:
        arguments = mapped(arguments, _with_index)
        keys = keys | (
            {"each": [{"index": n} for n in range(step.copies)]} if step.in_turn else {"parallel": step.copies}
        )
    if operation.verb == "read":
        named = mapped(arguments, _for_a_uri)
        body["read"] = Filled(_IN_A_URI.sub(r"${\1}", escaped(expand(operation.name, named, operation.encodes))))
    elif arguments:
        body["with"] = arguments
    return body | keys


def _with_index(value: Any) -> Any:
    return Filled(escaped(value).replace(INDEX, "${index}")) if isinstance(value, str) else value


def _for_a_uri(value: Any) -> Any:
    return _VARIABLE.sub(r"wirelab~\1~", value).replace("$${", "${") if isinstance(value, Filled) else value


def as_data(value: Any) -> Any:
    """Written steps as a file's reader would give them."""
    if isinstance(value, dict):
        return {as_data(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_data, value))
    return str(escaped(value)) if isinstance(value, str) else value


def scenario_showing(
    problem: Problem, trace: Trace, may_refuse: Callable[[Result], bool], identity: str | None, hider: Hider | None
) -> tuple[Json, list[Json]]:
    """The head and the steps of a trace's scenario. It ends at the step with the problem: the rest were controls."""
    results = list(trace.values())
    group, steps_sent = problem.result.step.group, [result.step for result in results]
    is_last = [step.key is problem.result.step.key or bool(group and step.group is group) for step in steps_sent]
    results = results[: len(results) - is_last[::-1].index(True)]
    writer, bodies = _Writer(results, trace.files, hider), {}
    # A scenario that writes must harm the user's files no more than the search did.
    is_isolated = any(not result.operation.is_harmless or result.changed for result in results)
    made = {result.step.key: result for result in results if result.operation.verb == FILE}
    files = {
        writer.written(result.sent["path"]): file_content(writer.request(result)["with"]) for result in made.values()
    }
    results = [result for result in results if result.step.key not in made]
    for result in results:
        body = bodies[result.step.key] = writer.request(result)
        if result.step.key is problem.result.step.key:
            # With no assertion a step must work, which a failure that is not flagged as one would seem to do.
            is_unflagged = result.refused and result.reply.outcome == Outcome.OK
            works = text_is_not(result.text.strip()) | {"outcome": "ok"} if is_unflagged else {}
            body |= writer.written(problem.assertions or works)
        elif any(copy.reply.outcome != Outcome.OK for copy in result.copies or [result]):
            body |= ANSWERED if result.refused else {"outcome": ["ok", "error", "http-error"]}
        elif may_refuse(result) and not (result.copies or result.step.group):
            body["may_refuse"] = True
        if identity and result.operation.is_request:
            body.setdefault("as", identity)
    for (key, *_), (name, capture) in writer.captures.items():
        bodies[key].setdefault("capture", {})[name] = capture
    steps: list[Json] = []
    for _, members in groupby(results, lambda result: result.step.group or result):
        first, *others = members
        steps += [{"sleep": first.step.pause}] if first.step.pause else []
        sent = [bodies[result.step.key] for result in (first, *others)]
        steps += [{"together": sent}] if others else sent
    steps += [problem.last_step] if problem.last_step else []
    is_isolated |= bool(files) or "${files." in str(steps)
    return {"isolated": True, **({"files": files} if files else {})} if is_isolated and trace.files else {}, steps


def file_content(arguments: Json) -> Any:
    """A step that makes a file, as a value of a scenario's `files`."""
    return arguments["text"] if "text" in arguments else {"base64": arguments["base64"]}


class _Writer:
    """Turns references into captures, and marks into names that are new in each run."""

    def __init__(self, results: list[Result], files: "Files | None", hider: Hider | None) -> None:
        self.results = {result.step.key: result for result in results}
        self.hider, self.files = hider, files
        self.captures: dict[tuple[object, Where, str, str], tuple[str, Any]] = {}
        self._arguments: dict[object, Json] = {}  # of each step so far, with its references still in them
        stored = [mark for result in results if result.operation.writes and _has_room(result) for mark in result.marks]
        suffixes = ("".join(pair) for pair in product(ascii_lowercase, repeat=1 + (len(stored) > 26)))
        self._names = {mark: f"${{{RUN_ID}}}{suffix}" for mark, suffix in zip(stored, suffixes, strict=False)}

    def request(self, result: Result) -> Json:
        sent = [result.sent, result.keys]
        for where, given in leaves([result.step.arguments, result.step.keys]):
            if isinstance(given, Ref):
                sent = put(sent, where, given)
            elif isinstance(given, Joined) or (isinstance(given, str) and INDEX in given):
                sent = put(sent, where, _with_marks(given, marks_in(walk(sent, where))))
        self._arguments[result.step.key] = sent[0]
        answer = {"answer": DEFAULT_ANSWER} if result.reply.requests else {}
        return body_of(result, self.written(sent[0]), answer | self.written(sent[1]))

    def written(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.written(key): self.written(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.written(item, name) for item in value]
        if isinstance(value, Joined):
            return Filled("".join(escaped(as_text(self.written(part, name))) for part in value.parts))
        if isinstance(value, Ref):
            if value.where[:1] == (SENT,):
                return self.written(value.value_in({SENT: self._arguments[value.step.key]}), name)
            return Filled(f"${{{self._variable(value, name)}}}")
        if not isinstance(value, str):
            return value
        if self.hider and holds_secret(value):
            return self.hider.hide(value, name)
        text = self.files.portable(escaped(value)) if self.files else escaped(value)
        return Filled(MARK.sub(lambda found: self._names.get(found[0], found[0]), text))

    def _variable(self, ref: Ref, name: str = "") -> str:
        key = (ref.step.key, ref.where, ref.pattern, ref.query)
        if key not in self.captures:
            document = self.results[ref.step.key].document
            kind, found = json_type(ref.value_in(document)), json_type(walk(document, ref.where))
            more = {"pattern": ref.pattern} if ref.pattern else {}
            more |= {"type": kind} if kind != found and not ref.query else {}
            stem = "earlier" if name.startswith("$") else "_".join(words_of(name or key_of(ref.where))) or "value"
            taken = {"index", "files", *(taken for taken, _ in self.captures.values())}
            free = next(each for each in (f"{stem}_{n}" if n > 1 else stem for n in count(1)) if each not in taken)
            path = ref.query + path_of(ref.where)[1:] if ref.query else path_of(ref.where)
            self.captures[key] = free, {"path": path, **more} if more else path
        return self.captures[key][0]


def _with_marks(value: str | Joined, marks: list[str]) -> Joined:
    """A symbolic text with the marks that it was sent with."""
    sent = iter(marks)
    parts = [
        MARK.sub(lambda found: next(sent, marks[-1]), part) if isinstance(part, str) else part
        for part in (value.parts if isinstance(value, Joined) else [value])
    ]
    return Joined(tuple(parts))


def _has_room(result: Result) -> bool:
    """Whether the schema takes the longer names too."""
    longer = mapped(result.sent, lambda leaf: MARK.sub(_LIKE_A_RUN_ID, leaf) if isinstance(leaf, str) else leaf)
    return bool(result.operation.misfit(longer)) == bool(result.operation.misfit(result.sent))
