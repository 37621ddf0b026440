"""Collects what the server sends to the stubs, for a step's `$.upstream`."""

from collections.abc import Callable, Collection
from typing import Any

from wirelab._util.text import one_line
from wirelab.lab.lab import Lab
from wirelab.program.runner.attempts import Attempt
from wirelab.program.steps import Step


class Upstream:
    """The stubs of one case. Each method raises Unreachable if one of them has gone."""

    def __init__(self, lab: Lab, names: Collection[str], note: Callable[[str], None]) -> None:
        self._stubs = {**lab.started_stubs(), **{name: lab.stub(name) for name in names}}
        self._note = note
        self._requests: dict[str, list[dict[str, Any]]] = {}

    def reset(self) -> None:
        """Removes every route, so that no case meets those of another."""
        for stub in self._stubs.values():
            stub.reset()

    def begin_step(self) -> None:
        for name, stub in self._stubs.items():
            stub.take_requests()
            self._requests[name] = []

    def add_requests(self, step: Step, attempt: Attempt) -> None:
        """Gives the attempt all that each stub has got since the step began."""
        for name, stub in self._stubs.items():
            for request in stub.take_requests():
                self._requests[name].append(request)
                self._note(f"the stub '{name}' got {request['method']} {request['path']} {one_line(request['text'])}")
        attempt.document["upstream"] = {name: list(requests) for name, requests in self._requests.items()}
