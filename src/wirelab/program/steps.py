"""Compiles a step, and refuses every mistake in it that can be found without a server."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import quote

from wirelab._util.errors import suggestion
from wirelab._util.source import Source, Where
from wirelab._util.templates import Scope, Template, TemplateError, references
from wirelab.program.matching import Assertions, PathTemplate
from wirelab.program.model import OUTCOMES, KnownModel, StepModel
from wirelab.program.rows import Row
from wirelab.program.senders import checked
from wirelab.program.verbs import VERBS, Verb

DOCUMENT_KEYS = (
    *("result", "error", "text", "json", "http", "elapsed_ms"),
    *("notifications", "notified_ms", "spread_ms", "requests", "repeated", "closed", "upstream", "task", "files"),
)

_TAKERS = {
    key: [name for name, taker in VERBS.items() if key in taker.keys.split()]
    for verb in VERBS.values()
    for key in verb.keys.split()
}
_STUB = re.compile(r"""\$\.upstream(?:\.(\w+)(?![\w$])|\[(['"])([\w.-]+)\2\])""")
_OK, _NOBODY = Template("ok"), Template(None)  # most steps share these
_CLASHES = {
    ("task", "fault"): "`fault` cannot go with `task`: a fault acts on one request, and a task takes several",
    ("parallel", "capture"): "`capture` cannot go with `parallel`: every copy would set the same variable",
    ("parallel", "fault"): "`fault` cannot go with `parallel`: the copies share a connection",
    ("parallel", "until"): "`until` cannot go with `parallel`: the copies would no longer leave together",
    ("parallel", "may_refuse"): "`may_refuse` cannot go with `parallel`; give `outcome` a list",
    ("fault", "until"): "`until` cannot go with `fault`: a fault is played once",
}
# A list of what is known to be harmless, so that a new key is not skipped by default.
_PLAIN_KEYS = {"call", "with", "expect", "match", "absent", "capture", "volatile", "name", "timeout"}


@dataclass(eq=False)
class Use:
    """One playing of a used file."""

    source: Source  # of the `use`
    where: Where
    line: int
    row: Row | None
    given: dict[str, Any]  # its `with`, as written
    arguments: Template
    file: Source
    defaults: dict[str, Template]  # the file's `vars`

    def variables(self, outer: Scope) -> dict[str, Any]:
        own = dict(self.row.render(outer)) if self.row else {}
        own |= self.arguments.render({**outer, **own})
        for name, template in self.defaults.items():
            if name not in own:
                own[name] = template.render({**outer, **own})
        return own


class ScenarioStep:
    def __init__(self, source: Source, where: Where, model: StepModel, rows: Sequence[Row]) -> None:
        self.written = written = reduce(getitem, where, source.data)
        self.source = source  # the scenario, or a used file
        self.where = where
        self.model = model
        self.joins_previous = len(where) > 2 and where[-1] != 0  # it is in a `together`, and not the first there
        self.kind = verb = _verb(source, where, written)  # its row in the table
        self.verb = verb.name
        self.value = written[verb.name]  # as it is written
        self.line = source.line((*where, verb.name))
        self.outcome_line = source.line((*where, "outcome" if "outcome" in written else verb.name))
        self.subject = Template(self.value)
        self.arguments = Template(model.with_)
        self.outcome = _OK if model.outcome == "ok" else Template(model.outcome)
        self.identity = Template(model.as_) if model.as_ else _NOBODY
        self.connection = Template(model.connection) if model.connection else _NOBODY
        self.headers = Template(model.headers) if model.headers else None
        self.answer = Template(model.answer.given()) if model.answer else None
        self.rows = rows
        # In longer text, so that a variable's value is always escaped.
        self.golden = Template(f"./{model.golden}", _file_name) if model.golden else None
        self.fields = [found for found in references({**written, "each": None}, where) if set(".[") & set(found[1])]
        self.known = KnownModel(reason=model.known) if isinstance(model.known, str) else model.known
        self.assertions = Assertions(source, where, model.expect, model.match, model.absent, model.capture)
        self.volatile = [PathTemplate(source, (*where, "volatile", n), text) for n, text in enumerate(model.volatile)]
        self._name = model.name or f"{verb.name} {' '.join(str(self.value).split())[:60]}"
        self.label = Template(model.name) if model.name else None
        self.roots = self._document_keys_used(source)
        _refuse_misplaced_keys(source, where, written, verb)
        self._check_arguments()
        upstream = [path for path in self.assertions.paths if path.sample.root == "upstream"]
        self.reads_upstream = bool(upstream)
        self.reads_files = any(path.sample.root == "files" for path in self.assertions.paths)
        if self.reads_files and (model.parallel or len(where) > 2):
            raise source.error(self.line, "`$.files` is what one step changed, so it needs a step that is sent alone")
        # Each stub that it names, with the line that does.
        self.stubs = {found[1] or found[3]: path.line for path in upstream if (found := _STUB.match(path.text))}
        self.stubs |= {self.value: self.line} if self.verb == "stub" else {}

    def _check_arguments(self) -> None:
        """Checks the `with` of a verb that has a model for it. With variables in it, only its keys can be checked."""
        model, given, where = self.kind.arguments, self.model.with_, (*self.where, "with")
        if not model or isinstance(given, str):
            return
        keys = [field.alias or name for name, field in model.model_fields.items()]
        for key in given or ():
            if key not in keys:
                raise self.source.error((*where, key), f"`{self.verb}` takes no '{key}'.{suggestion(key, keys)}")
        try:
            if not self.arguments.names:
                checked(model, given)
        except TemplateError as error:
            raise self.source.error(where, str(error)) from None

    def place(self, number: int, phase: str, uses: tuple[Use, ...]) -> None:
        """Gives the step its place in a scenario."""
        self.number = number
        self.phase = phase  # setup, steps or teardown
        self.uses = uses  # those that led to it, outermost first
        self.title = self.titled(self._name)

    def titled(self, name: str) -> str:
        return name if self.phase == "steps" else f"{self.phase}: {name}"

    def _document_keys_used(self, source: Source) -> set[str] | None:
        """The top-level keys that the step's paths read, or None if they could read any."""
        roots: set[str] = set()
        for path in (*self.assertions.paths, *self.volatile):
            root = path.sample.root
            if root is not None and root not in DOCUMENT_KEYS:
                raise source.error(path.line, f"a step's document has no '{root}'.{suggestion(root, DOCUMENT_KEYS)}")
            roots.add(root or "")
        return None if "" in roots or self.golden else roots

    def is_known_to_fail(self, transport: str, revision: str) -> bool:
        if not self.known:
            return False
        transports, revisions = self.known.transports, self.known.revisions
        return (not transports or transport in transports) and (not revisions or revision in revisions)


def wanted_outcomes(value: Any) -> list[str]:
    outcomes = value if isinstance(value, list) else [value]
    for outcome in outcomes:
        if outcome not in OUTCOMES:
            raise TemplateError(f"'{outcome}' is not an outcome.{suggestion(str(outcome), OUTCOMES)}")
    return outcomes


def _file_name(text: str) -> str:
    """Keeps a variable's text from leading into another folder."""
    return quote(text, safe=" ,+@=").replace("..", "%2E%2E")


def _verb(source: Source, where: Where, written: dict[str, Any]) -> Verb:
    verbs = [key for key in written if key in VERBS]
    if not verbs:
        raise source.error(where, f"a step needs a verb: {', '.join(VERBS)}, use")
    if len(verbs) > 1:
        cause = f"a step has one verb, but this has '{verbs[0]}' and '{verbs[1]}'; begin the second with '- '"
        raise source.error((*where, verbs[1]), cause)
    if written[verbs[0]] is None:
        raise source.error((*where, verbs[0]), f"'{verbs[0]}' needs a value")
    return VERBS[verbs[0]]


def _refuse_misplaced_keys(source: Source, where: Where, written: dict[str, Any], verb: Verb) -> None:
    # A key that its verb has no use for would be ignored, and a check that is ignored misleads.
    for key in written:
        takers = _TAKERS.get(key)
        if takers and verb.name not in takers:
            raise source.error((*where, key), f"`{key}` does not go with `{verb.name}`, only with {', '.join(takers)}")
    for (first, second), cause in _CLASHES.items():
        if written.get(first) and written.get(second):
            raise source.error((*where, second), cause)
    if written.get("golden") and not written["golden"].endswith(".json"):
        raise source.error((*where, "golden"), "a golden file's name must end in .json")
    fault = written.get("fault") or {}
    if fault.get("kind") == "half-request" and fault.get("after_messages"):
        raise source.error((*where, "fault"), "a half request gets no messages, so `after_messages` must be 0")


def groups_of(steps: list[ScenarioStep]) -> list[list[ScenarioStep]]:
    """Each step alone, but those of a `together` in one list."""
    groups: list[list[ScenarioStep]] = []
    for step in steps:
        if not step.joins_previous:
            groups.append([])
        groups[-1].append(step)
    return groups


def plain_calls(groups: list[list[ScenarioStep]]) -> set[ScenarioStep]:
    """The tool calls that need nothing but their arguments filled in, so that load can send them the short way."""
    return {
        step
        for step, *together in groups
        if step.verb == "call" and step.written.keys() <= _PLAIN_KEYS and type(step.value) is str
        if not (together or step.uses or step.subject.names or step.reads_files)
    }
