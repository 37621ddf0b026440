"""Finds the calls from which the experiments start: those that work, and that reach an API."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from wirelab.explore.cases import Case
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Role
from wirelab.explore.results import Result
from wirelab.explore.steps import Step, nodes, with_setup
from wirelab.oracles.upstream.observed import (
    ObservedCall,
    SeenRequest,
    answering,
    consent_arguments,
    question_in,
    requests_of,
)
from wirelab.protocol.wire.codec import dig
from wirelab.values.schemas import choices, types_of

_MOST_VERSIONS = 6  # of one call that are tried
_OBSERVED: "WeakKeyDictionary[Explorer, list[ObservedCall]]" = WeakKeyDictionary()  # every experiment starts from them


def observed_calls(explorer: Explorer) -> list[ObservedCall]:
    """A call of each operation that reaches an API, and each version of it whose requests are of another form."""
    if explorer not in _OBSERVED:
        model = explorer.model
        asking = [refusal.step for refusal in model.reach.refusals.values() if refusal.operation not in model.working]
        bases = [*model.working.values(), *asking] if explorer.target.lab.relays.running else []
        plain = [call for base in bases if (call := _first_that_works(explorer, base))]
        _OBSERVED[explorer] = [*plain, *(version for call in plain for version in _versions(explorer, call))]
    return _OBSERVED[explorer]


def plain_calls(explorer: Explorer) -> list[ObservedCall]:
    return [call for call in observed_calls(explorer) if not call.plain]


def refused_calls(explorer: Explorer) -> Iterator[ObservedCall]:
    """A call of each tool that never works, say for want of a record, but that still shows what it sends."""
    working = {call.step.operation for call in observed_calls(explorer)} | explorer.model.working.keys()
    for operation, refusal in list(explorer.model.reach.refusals.items()):
        requests = requests_of(refusal) if refusal.refused and operation not in working else []
        if requests and not any(map(_is_unanswered, requests)):
            yield ObservedCall(refusal.step, refusal, requests, refusal.step.setup)


def _first_that_works(explorer: Explorer, base: Step) -> ObservedCall | None:
    """A call may have worked only on one of the API's own records, which is soon used up, for want of a fuller one."""
    first = explorer.model.reach.first_tries.get(base.operation, base)
    is_better = first.setup and not base.setup and not base.is_given
    return (_plain_call(explorer, first) if is_better else None) or _plain_call(explorer, base)


def _plain_call(explorer: Explorer, base: Step) -> ObservedCall | None:
    """One that asks for consent is given it."""
    step = base.with_arguments(base.arguments | consent_arguments(base))
    full = with_setup(map(explorer.model.fullest_of, step.setup))
    for setup in [full, *([step.setup] if full != step.setup else [])]:
        result = _look(explorer, setup, step)
        if result and (question := question_in(result)):
            result = _look(explorer, setup, step := answering(step, "accept", question))
        if call := _observed(result, setup):
            return _with_something_to_list(explorer, call)
    return None


def _with_something_to_list(explorer: Explorer, call: ObservedCall) -> ObservedCall:
    """A new thing has no comments, say, until the call that adds them has been made."""
    if call.step.operation.writes or not call.step.setup or not _lists_nothing(call):
        return call
    adders = [step for step in explorer.model.working.values() if step.operation.role is Role.MAKE]
    for adder in [step for step in adders if step.depends_on(call.step.setup[-1])][:_MOST_VERSIONS]:
        setup = with_setup([*call.setup, adder])
        if (fuller := _observed(_look(explorer, setup, call.step), setup)) and not _lists_nothing(fuller):
            return fuller
    return call


def _lists_nothing(call: ObservedCall) -> bool:
    answer = call.requests[-1].response.get("json")
    return dig(answer, "id") is None and any(value == [] and len(where) < 3 for where, value in nodes(answer))


def _versions(explorer: Explorer, call: ObservedCall) -> Iterator[ObservedCall]:
    """An option may add a request, as `notify` does, or choose another one, as `action` does."""
    step, labels = call.step, {call.label(request) for request in call.requests}
    fullest = explorer.model.fullest.get(step.operation, step).arguments
    options = [{name: value for name, value in fullest.items() if name not in step.arguments}]
    for name, schema in step.operation.properties.items():
        values = [True, False] if "boolean" in types_of(schema, step.operation.schema) else []
        usual = step.arguments.get(name, dig(schema, "default") or False)
        # The choices of a mere filter are sent as they are, and so are seen in the fullest version.
        values += choices(schema, step.operation.schema) if name in step.arguments else []
        options += [{name: value} for value in values if value != usual and name not in consent_arguments(step)]
    for option in filter(None, options[: _MOST_VERSIONS + 1]):
        version = _observed(_look(explorer, call.setup, call.given(**option)), call.setup)
        if version and (option is options[0] or set(map(version.label, version.requests)) - labels):
            labels |= set(map(version.label, version.requests))
            yield replace(version, plain=call)


def _look(explorer: Explorer, setup: list[Step], step: Step) -> Result | None:
    return explorer.play(Case(with_setup([*setup, step]))).get(step.key)


def _observed(result: Result | None, setup: list[Step]) -> ObservedCall | None:
    requests = requests_of(result) if result and result.worked else []
    if result and any(request.succeeded for request in requests) and not any(map(_is_unanswered, requests)):
        return ObservedCall(result.step, result, requests, with_setup([*setup, result.step])[:-1])
    return None


def _is_unanswered(request: SeenRequest) -> bool:
    return "problem" in request.entry or bool(request.response.get("truncated"))
