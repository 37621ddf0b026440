"""Probes tools that ask the client for input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted
from wirelab.check.probes.liveness import NO_REPLY
from wirelab.check.probes.server import Json, Sample, Server
from wirelab.check.probes.trial import Trial, succeeded, wants_capability
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.rules.stateless import INPUT_REQUIRED, MISSING_CAPABILITY
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import ASKS, CLIENT_CAPABILITIES

family = ProbeFamily("Tools that ask the client")

STATE_UNCHECKED = family.rule(
    "state-unchecked",
    "warn",
    "An altered `requestState` is refused.",
    "Multi Round-Trip Requests: Server Requirements (Basic Workflow)",
    "Sign or encrypt requestState. This is a MUST if it affects access or logic, which a client cannot see.",
)

_MOST_TOOLS = 3
_CAPABLE: dict[str, Any] = {"elicitation": {"form": {}}, "sampling": {}, "roots": {}}
_NO_FORMS: dict[str, Any] = {"elicitation": {"url": {}}, "sampling": {"tools": {}}, "roots": {}}
_ANSWERS = {
    ASKS["elicitation"]: {"action": "decline"},
    ASKS["sampling"]: {"role": "assistant", "content": {"type": "text", "text": "Yes."}, "model": "wirelab"},
    ASKS["roots"]: {"roots": []},
}


@family.probes(Stage.AFTER_CALLS)
def shared(server: Server) -> Iterator[Probe]:
    needy = [each for each in server.samples if dig(each.reply.error, "code") == MISSING_CAPABILITY]
    for sample in needy[:_MOST_TOOLS] if server.stateless else ():
        yield Probe(
            f"a call of {quoted(sample.tool)} that needs input",
            partial(_needs_input, sample),
            risky=True,
            tool=sample.name,
        )


@family.probes(Stage.LAST)
def afterwards(server: Server) -> Iterator[Probe]:
    if asking := [each for each in server.samples if wants_capability(each.reply)][:_MOST_TOOLS]:
        yield Probe("calls from a client that answers questions", partial(_answering, asking, _CAPABLE), True, "asking")
        if has(server.revision, Feature.URL_ELICITATION):
            yield Probe(
                "calls from a client that opens URLs but shows no forms",
                partial(_answering, asking, _NO_FORMS),
                True,
                "asking",
            )


def _answer(method: str, _: Any) -> Any:
    return _ANSWERS.get(method)


def _answering(samples: list[Sample], capabilities: Json, trial: Trial) -> None:
    """It declines whatever a person would have to agree to. The rules judge the questions."""
    session = trial.session = trial.new_session(capabilities=capabilities, timeout=trial.server.opening_wait)
    session.answer = _answer
    session.open().timeout = trial.server.long_wait
    for sample in samples:
        reply = session.request("tools/call", sample.params)
        shown = session.transcript.messages("received")[-1:] + session.transcript.messages("sent")[-1:]
        if reply.outcome == Outcome.TIMEOUT and reply.requests:
            text = f"{quoted(sample.tool)} asked the client, was answered, and never replied: is its reader blocked?"
            trial.report(NO_REPLY, text, *shown, cause="asking")
            return
        # Asking again and again after a refusal is the server's right.
        if session.stateless and reply.calls > 1 and reply.error and "requestState" in reply.describe():
            text = f"{quoted(sample.tool)} does not take the input that it asked for: {reply.describe()}"
            trial.report(INPUT_REQUIRED, text, *shown[::-1])


def _needs_input(sample: Sample, trial: Trial) -> None:
    if not isinstance(needed := dig(sample.reply.error, "data", "requiredCapabilities"), dict):
        return
    params = sample.params | {"_meta": {CLIENT_CAPABILITIES: needed}}
    asked = trial.call_tool(params).reply.result
    trial.call_tool(sample.params)  # the rules see whether it has remembered the capabilities
    state, questions = dig(asked, "requestState"), dig(asked, "inputRequests")
    if not (isinstance(state, str) and state and isinstance(questions, dict)):
        return
    if all(dig(question, "method") == "elicitation/create" for question in questions.values()):
        middle = len(state) // 2
        altered = state[:middle] + ("1" if state[middle] == "0" else "0") + state[middle + 1 :]
        answers = {key: {"action": "decline"} for key in questions}
        call = trial.call_tool(params | {"requestState": altered, "inputResponses": answers})
        if succeeded(call) and dig(call.reply.result, "resultType") != "input_required":
            trial.report(STATE_UNCHECKED, f"the tool {quoted(sample.tool)} accepted an altered requestState", call)
