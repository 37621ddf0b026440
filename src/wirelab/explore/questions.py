"""Answers to what a server asks in the middle of a call: forms to fill in, and text from a model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from wirelab.explore.edges import Edges
from wirelab.explore.operations import Json, Operation
from wirelab.explore.reach import Reach
from wirelab.explore.results import Result
from wirelab.explore.saving import DEFAULT_ANSWER
from wirelab.explore.steps import Step, example_of
from wirelab.explore.values import Builder, plain_values
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import ASKS

_MOST_FORMS = 3  # one after another
_MOST_VALUES = 40
_SAMPLED: tuple[Any, ...] = ("", "{}", 'Sure! Here it is:\n```json\n{"a": 1}\n```', "é漢😀 " * 500)


def forms_in(result: Result) -> list[Json]:
    """The schema of each form that the server asked to have filled in."""
    asked = (request for request in result.reply.requests if dig(request, "method") == ASKS["elicitation"])
    return [form for request in asked if isinstance(form := dig(request, "params", "requestedSchema"), dict)]


def accepting(result: Result) -> Step | None:
    """A version of the step that says yes to each form, unless it does so already."""
    forms, given = forms_in(result)[:_MOST_FORMS], dig(result.step.keys, "answer", "elicitation")
    if len(forms) <= (len(given) if isinstance(given, list) else _MOST_FORMS if given else 0):
        return None
    return _answering(result.step, elicitation=[_accepted(_filled_in(form)) for form in forms])


def other_answers(result: Result, reach: Reach) -> Iterator[Step]:
    """Versions of a step that decline, cancel, accept with each value, and get each sort of text from the model."""
    step, given = result.step, dig(result.step.keys, "answer", "elicitation")
    forms = forms_in(result)
    for action in ("decline", "cancel") if forms else ():
        yield _answering(step, elicitation={"action": action})
    for number, form in enumerate(forms[: len(given)]) if isinstance(given, list) else ():
        question = Step(Operation("call", "form", form), _filled_in(form))
        edges = sorted(Edges(question, reach).singles(), key=lambda edge: edge.rank)
        valid = [edge for edge in edges if not question.operation.misfit(example_of(edge.arguments))]
        for edge in valid[1:_MOST_VALUES]:
            yield _answering(step, elicitation=[*given[:number], _accepted(edge.arguments), *given[number + 1 :]])
    if any(dig(request, "method") == ASKS["sampling"] for request in result.reply.requests):
        yield from (_answering(step, sampling=text) for text in _SAMPLED)


def _filled_in(form: Json) -> Json:
    builder = Builder(form, lambda slot: True if slot.type == "boolean" else plain_values(slot)[0])
    return builder.arguments(Operation("call", "form", form).properties)


def _accepted(content: Json) -> Json:
    return {"action": "accept", "content": content}


def _answering(step: Step, **answer: Any) -> Step:
    return replace(step, keys=step.keys | {"answer": step.keys.get("answer", DEFAULT_ANSWER) | answer})
