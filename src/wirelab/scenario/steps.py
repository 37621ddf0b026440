"""A step made ready to run. Whatever can be known to be wrong without a server is refused here."""

from collections.abc import Iterator
from typing import Any

from wirelab._util.errors import suggestion
from wirelab._util.source import Source, Where
from wirelab._util.templates import Scope, Template, TemplateError
from wirelab.scenario.matching import Assertions, PathTemplate
from wirelab.scenario.model import OUTCOMES, VERBS, KnownModel, StepModel

DOCUMENT_KEYS = (
    *("result", "error", "text", "json", "http", "elapsed_ms"),
    *("notifications", "notified_ms", "spread_ms", "requests", "repeated", "closed"),
)

_REQUESTS = ("call", "prompt", "read", "request")
# The verbs that each key makes sense with. Elsewhere it would be ignored, and a check that is ignored misleads.
_GOES_WITH = {
    "with": ("call", "prompt", "request", "notify"),
    "parallel": (*_REQUESTS, "list", "notify", "raw"),
    "progress": (*_REQUESTS, "list"),
    "log_level": (*_REQUESTS, "list"),
    "answer": (*_REQUESTS, "raw"),
    "fault": (*_REQUESTS, "raw"),
    "headers": (*_REQUESTS, "list", "notify", "raw", "subscribe"),
}
_CLASHES = {
    ("parallel", "capture"): "`capture` cannot go with `parallel`: every copy would set the same variable",
    ("parallel", "fault"): "`fault` cannot go with `parallel`: the copies share a connection",
}


class Step:
    def __init__(self, source: Source, index: int, model: StepModel) -> None:
        where: Where = ("steps", index)
        written: dict[str, Any] = source.data["steps"][index]
        self.number = index + 1
        self.where = where
        self.model = model
        self.verb = _verb(source, where, written)
        self.line = source.line((*where, self.verb))
        self.outcome_line = source.line((*where, "outcome" if "outcome" in written else self.verb))
        self.subject = Template(written[self.verb])
        self.arguments = Template(model.with_)
        self.outcome = Template(model.outcome)
        self.identity = Template(model.as_)
        self.connection = Template(model.connection)
        self.headers = Template(model.headers) if model.headers else None
        self.answer = Template(model.answer.model_dump(exclude_none=True)) if model.answer else None
        self.rows = [Template(row) for row in model.each or ()]
        self.known = KnownModel(reason=model.known) if isinstance(model.known, str) else model.known
        self.assertions = Assertions(source, where, model.expect, model.match, model.absent, model.capture)
        self.volatile = [PathTemplate(source, (*where, "volatile", n), text) for n, text in enumerate(model.volatile)]
        self.title = model.name or f"{self.verb} {' '.join(str(written[self.verb]).split())[:60]}"
        self.label = Template(model.name) if model.name else None
        self.roots = self._document_keys_used(source)
        _refuse_misplaced_keys(source, where, written, self.verb)

    def _document_keys_used(self, source: Source) -> set[str] | None:
        """None if it could be any."""
        roots: set[str] = set()
        for path in (*self.assertions.paths, *self.volatile):
            root = path.sample.root
            if root is not None and root not in DOCUMENT_KEYS:
                raise source.error(path.line, f"a step's document has no '{root}'.{suggestion(root, DOCUMENT_KEYS)}")
            roots.add(root or "")
        return None if "" in roots else roots

    def is_known_to_fail(self, transport: str, revision: str) -> bool:
        if not self.known:
            return False
        transports, revisions = self.known.transports, self.known.revisions
        return (not transports or transport in transports) and (not revisions or revision in revisions)

    def foreseen(self, template: Template, scope: Scope) -> Iterator[Any]:
        """The values that a field will take, as far as they are known before the run."""
        for row in self.rows or [Template({})]:
            try:
                yield template.render({**scope, **row.render(scope)})
            except (KeyError, TemplateError):
                continue


def wanted_outcomes(value: Any) -> list[str]:
    outcomes = value if isinstance(value, list) else [value]
    for outcome in outcomes:
        if outcome not in OUTCOMES:
            raise TemplateError(f"'{outcome}' is not an outcome.{suggestion(str(outcome), OUTCOMES)}")
    return outcomes


def _verb(source: Source, where: Where, written: dict[str, Any]) -> str:
    verbs = [key for key in written if key in VERBS]
    if not verbs:
        raise source.error(where, f"a step needs a verb: {', '.join(VERBS)}")
    if len(verbs) > 1:
        cause = f"a step has one verb, but this has '{verbs[0]}' and '{verbs[1]}'; begin the second with '- '"
        raise source.error((*where, verbs[1]), cause)
    if written[verbs[0]] is None:
        raise source.error((*where, verbs[0]), f"'{verbs[0]}' needs a value")
    return verbs[0]


def _refuse_misplaced_keys(source: Source, where: Where, written: dict[str, Any], verb: str) -> None:
    for key, verbs in _GOES_WITH.items():
        if key in written and verb not in verbs:
            raise source.error((*where, key), f"`{key}` does not go with `{verb}`, only with {', '.join(verbs)}")
    for (first, second), cause in _CLASHES.items():
        if written.get(first) and written.get(second):
            raise source.error((*where, second), cause)
    fault = written.get("fault") or {}
    if fault.get("kind") == "half-request" and fault.get("after_messages"):
        raise source.error((*where, "fault"), "a half request gets no messages, so `after_messages` must be 0")
