"""Probes the state that a tool hands out with its questions, in the stateless era."""

from collections.abc import Iterator
from functools import partial

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted
from wirelab.check.probes.server import Sample, Server
from wirelab.check.probes.trial import Trial, succeeded
from wirelab.protocol.rules.stateless import MISSING_CAPABILITY
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES

family = ProbeFamily("Tools that ask the client")

STATE_UNCHECKED = family.rule(
    "state-unchecked",
    "warn",
    "An altered `requestState` is refused.",
    "Multi Round-Trip Requests: Server Requirements (Basic Workflow)",
    "Sign or encrypt requestState. This is a MUST if it affects access or logic, which a client cannot see.",
)

_MOST_TOOLS = 3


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
