"""Working calls for `check`: reach on a small budget.

Its programs are walked as the player's are. Each call goes out through a probe, which needs its frames, its questions
or its task.
"""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wirelab.explore import texts
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Json, Operation, Role, tool_operation
from wirelab.explore.reach import Reach, in_order
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.seeds import Seed
from wirelab.explore.steps import Marks, Step, copied, put, with_setup
from wirelab.explore.values import Builder, Slot
from wirelab.protocol.session import Reply
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import leaves

if TYPE_CHECKING:
    from wirelab.check.probes.server import Server

# Sends one call, and gives the arguments as they were sent, with the reply.
Request = Callable[[Operation, Json], tuple[Json, Reply]]

_ATTEMPTS = 4


class FirstCalls:
    def __init__(self, tools: Iterable[Json], server: "Server") -> None:
        """The user's `--sample` arguments and scenarios teach it values."""
        self.operations, files = in_order(list(map(tool_operation, tools))), server.access.files
        knowledge = Knowledge(Sandbox(f"check-{secrets.token_hex(4)}", files), not server.access.is_contained())
        self.reach = Reach(knowledge, _ATTEMPTS)
        self.results: dict[Operation, Result] = {}  # of the call that worked, or else of the first
        self._marks = Marks(secrets.randbits(32))
        self._trace = Trace()
        self._trace.files = files
        self.reach.on_taken = self._marks.jump
        for operation in self.operations:
            knowledge.learn_example(operation, server.settings.samples.get(operation.name, {}))
        for scenario in server.settings.examples:
            for step in Seed(scenario, self.operations, self.operations, files).examples:
                knowledge.learn_example(step.operation, step.arguments)

    def find(self, operation: Operation, request: Request, given: Json | None = None) -> Result | None:
        """Tries a few sets of arguments, or only those that are `given`."""
        self.reach.forget(operation)
        self.results.pop(operation, None)
        if given is None:
            self.reach.find(operation, lambda step: self.send(step, request))
        elif result := self.send(Step(operation, given, is_given=True), request):
            self.reach.note(result, lambda _: None)
        return self.results.get(operation)

    def send(self, step: Step, request: Request) -> Result | None:
        """What the step refers to is made only if it has not been. A removal gets a thing of its own."""
        steps = with_setup([step])
        steps = copied(steps) if step.operation.role is Role.REMOVE else steps
        self._trace.pop(steps[-1].key, None)
        for [due] in self._trace.due(steps, self._marks, self.reach.knowledge.caution.permits):
            due.sent, due.reply = request(due.operation, due.sent)
            if due.is_lost:
                break
        result = replace(sent, step=step) if (sent := self._trace.get(steps[-1].key)) else None
        if result and (result.worked or step.operation not in self.results):
            self.results[step.operation] = result
        return result


def with_free_text(result: Result, text: str) -> Json:
    """A call's arguments with `text` wherever any text will do.

    Optional text is often a filter, so it is given only when no required argument takes text.
    """
    builder, arguments = Builder(result.operation.schema), result.sent
    knowledge = Knowledge(Sandbox())

    def takes_it(slot: Slot, like: Any = None) -> bool:
        is_text = slot.schema.get("type") == "string" and not slot.choices and not slot.pattern
        kind = knowledge.kind(result.operation, slot, like)
        return is_text and kind in (texts.TEXT, texts.IDENTIFIER) and "format" not in slot.schema and slot.fits(text)

    try:
        places = [
            where
            for where, value in leaves(arguments)
            if isinstance(value, str) and takes_it(builder.slot_at(where), value)
            if where not in result.step.refs or result.operation.role is Role.LIST
        ]
        absent = [name for name in result.operation.properties if name not in arguments]
        for where in places or [(name,) for name in absent if takes_it(builder.slot_at((name,)))]:
            arguments = put(arguments, where, text)
    except SCHEMA_ERRORS:
        return result.sent
    return arguments
