"""What playing a step leaves behind, for the record, the comparison and `load` to read."""

from dataclasses import dataclass, field
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import Scope, TemplateError, as_text
from wirelab._util.text import one_line
from wirelab.program.matching import Failure
from wirelab.program.runner.views import ComparedAnswer
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.session import Reply
from wirelab.values.paths import PathError, leaves
from wirelab.values.varying import may_vary


@dataclass(slots=True)
class Attempt:
    """One sending of a step. A step with `each` or `parallel` has several."""

    scope: Scope
    row: int | None = None
    copy: int | None = None
    reply: Reply = field(default_factory=Reply)
    outcome: str = ""  # once it is one that the step asked for
    document: dict[str, Any] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    captured: dict[str, tuple[Where, Any]] = field(default_factory=dict)
    refused: bool = False  # as the step's `may_refuse` allows


@dataclass(slots=True)
class StepResult:
    step: ScenarioStep
    attempts: list[Attempt]
    failed: bool
    known: bool  # whether the step is known to fail in this case


def answer_of(step: ScenarioStep, attempt: Attempt, revision: str) -> ComparedAnswer:
    """The attempt in the form that is compared, with the places of its captured and volatile values."""
    # Of a captured object or list, only the ids and times are free. The rest is data, like any other.
    places = {
        (*where, *inner): True
        for where, value in attempt.captured.values()
        for inner, leaf in leaves(value)
        if not inner or may_vary(key_of((*where, *inner)), leaf)
    }
    for template in step.volatile:
        try:
            path = template.render(attempt.scope)
            # A path that ends in a wildcard does not say which keys there are.
            named = not path.text.endswith(("*", "*]"))
            places |= {where: named for where, _ in path.select(attempt.document)}
        except (TemplateError, PathError):
            continue
    kind = step.kind
    method = kind.method or str(step.value)
    return ComparedAnswer(attempt.outcome, attempt.document, revision, method, kind.has_payload, kind.has_reply, places)


def attempt_title(step: ScenarioStep, attempt: Attempt) -> str:
    try:
        if step.label:
            title = step.titled(as_text(step.label.render(attempt.scope)))
        else:
            subject = one_line(as_text(step.subject.render(attempt.scope)), 60)
            title = step.titled(f"{step.verb} {subject}") if step.subject.names else step.title
    except (TemplateError, KeyError):
        title = step.title
    places = [f"row {attempt.row + 1}"] if attempt.row is not None else []
    places += [f"index {attempt.copy}"] if attempt.copy is not None else []
    return f"{title} ({', '.join(places)})" if places else title
