"""Collects what the server sends to its upstream APIs, for a step's `$.upstream`, and fails a step that goes astray."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

from wirelab._util import limits
from wirelab._util.text import one_line
from wirelab.lab.lab import Lab
from wirelab.program.matching import Failure
from wirelab.program.runner.attempts import Attempt
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.outcomes import Cause


class Upstream:
    """The relays of one case. Each method raises Unreachable if one of them has gone."""

    def __init__(self, lab: Lab, names: Collection[str], note: Callable[[str, Literal["received"]], None]) -> None:
        self._relays = lab.relays.running | {name: lab.relays.get(name) for name in names}
        self._note = note
        self._requests: dict[str, list[dict[str, Any]]] = {}
        self.unused_routes: list[int] = []  # the numbers of the `stub` steps that the last reset found unused

    def reset(self) -> None:
        """Removes every route, so that no case meets those of another."""
        self.unused_routes = sorted({number for relay in self._relays.values() for number in relay.remove_routes()})

    def begin_step(self) -> None:
        for name, relay in self._relays.items():
            relay.take_requests()
            self._requests[name] = []

    def add_requests(self, step: ScenarioStep, attempt: Attempt) -> None:
        """Gives the attempt all that each relay has got since the step began."""
        for name, relay in self._relays.items():
            for request in relay.take_requests():
                self._requests[name].append(request)
                self._note(exchange_line(name, request), "received")
        requests = attempt.document["upstream"] = {name: list(sent) for name, sent in self._requests.items()}
        for name, sent in requests.items():
            if step.reads_upstream and any(request.get("truncated") for request in sent):
                limit = limits.STUB_BYTES // limits.MIB
                cause = f"'{name}' was sent more than the limit of {limit} MiB in one step"
                attempt.reply.cause, attempt.reply.detail = Cause.LIMIT, cause
                attempt.failures.append(Failure("limit", "$.upstream", step.line, ("all", ""), ("a part", ""), cause))
            # What arrives during a hook or a `stub` step is left over from an earlier one.
            if step.kind.connects or step.reads_upstream:
                attempt.failures += [failure for request in sent for failure in _failures(step, name, request)][:1]


def exchange_line(name: str, request: dict[str, Any]) -> str:
    sent = f"{request_line(request)} {one_line(request['text'])}".rstrip()
    return f"upstream {name}: {sent} -> {request.get('response', {}).get('status', 'no answer')}"


def request_line(request: dict[str, Any]) -> str:
    return f"{request['method']} {one_line(request['path'])}"


def _failures(step: ScenarioStep, name: str, request: dict[str, Any]) -> Iterator[Failure]:
    subject = f"{request_line(request)} to '{name}'"
    fits = ("what the description allows", "")
    # A step that expects an error may be sending a wrong value on purpose, for the API to refuse.
    if (flaw := request.get("violation")) and (step.model.outcome == "ok" or flaw["keyword"] == "operation"):
        yield Failure("upstream-invalid-request", subject, step.line, fits, ("another request", ""), flaw["message"])
    if flaw := request.get("response", {}).get("violation"):
        hint = f"{flaw['message']}; to send it anyway, give it as `text`"
        yield Failure("stub-invalid-answer", subject, step.line, fits, ("another answer from the stub", ""), hint)
    if problem := request.get("problem"):
        yield Failure("upstream-unanswered", subject, step.line, ("an answer", ""), ("none", ""), problem)
