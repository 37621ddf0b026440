"""The rule for a server whose data is not disposable: a tool that may write acts only on what this run made.

Unless a tool has `readOnlyHint: true`, each argument that could say which thing to act on gets a thing that this run
made, one that the user's scenarios give to it, or one that cannot exist. It is never empty and never left out. That is
every text and number, in whatever language it is named, except those known to be something else: a choice, a
bounded number, a quantity, a date and the like. The tool's name plays no part in this.
"""

import os
from collections.abc import Mapping
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab.explore import texts
from wirelab.explore.operations import Operation, terms
from wirelab.explore.results import Result
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.steps import Fresh, Joined, Ref, Step, mark_for, marks_in, nodes
from wirelab.explore.values import Builder, Slot, asks_for_work
from wirelab.protocol.json_schema import is_number
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import MISSING, walk

NO_SUCH_NUMBER = 999_999_999  # above any serial id, and still within 32 bits

_NAMES = {"name", "username", "user", "table", "database", "collection", "bucket", "branch", "tag", "channel", "queue"}
_NAMES |= {"target", "source", "destination", "pattern", "glob", "prefix", "email", "namespace", "project"}
_POSITIONS = {"index", "position", "row"}
_FREE_KINDS = (texts.TEXT, texts.IDENTIFIER, texts.REGEX)
_MOST_IN_A_RANGE = 100_000_000  # a larger maximum is that of a type, and does not show that the number is a quantity


class Caution:
    def __init__(self, sandbox: Sandbox, is_needed: bool) -> None:
        self.is_needed = is_needed
        # What the user's scenarios give to tools that write, as texts: for any argument, or else only for its own.
        self._given: set[str | tuple[Operation, str, str]] = set()
        self.working: Mapping[Operation, Step] = {}
        self._sandbox = sandbox

    def applies_to(self, operation: Operation) -> bool:
        return self.is_needed and operation.verb == "call" and not operation.is_harmless

    def pickers(self, operation: Operation) -> list[str]:
        """The arguments that could say which thing to act on."""
        return [name for name in operation.properties if self.picks(operation, (name,))]

    def optional_pickers(self, operation: Operation) -> list[str]:
        """Those that must be given all the same, as a call without them could act on everything."""
        pickers = self.pickers(operation) if self.applies_to(operation) else []
        named = [name for name in pickers if self._is_named_so(operation, (name,))]
        return [] if set(named or pickers) & set(operation.required) else named[:1] or pickers

    def picks(self, operation: Operation, where: Where) -> bool:
        slot = _slot_at(operation, where)
        if self._is_named_so(operation, where):
            return True
        if slot.choices or not slot.is_number:
            return slot.type == "string" and not slot.choices and slot.kind in _FREE_KINDS
        is_quantity = slot.kind is texts.NUMERIC or slot.is_a_wait or slot.fixed_number or asks_for_work(slot.name)
        return not (is_quantity or slot.bounds()[1] <= _MOST_IN_A_RANGE)

    def _is_named_so(self, operation: Operation, where: Where) -> bool:
        """Whether its name, or a call that worked, says that it picks a thing."""
        slot = _slot_at(operation, where)
        if slot.choices or slot.type in ("boolean", "object"):
            return False
        base, last = self.working.get(operation), set(terms(key_of(where))[-1:])
        if texts.names_a_handle(key_of(where)) or (base and where in base.refs):
            return True
        return bool(last & _POSITIONS if slot.is_number else last & _NAMES or slot.kind is texts.PATH)

    def learn_example(self, operation: Operation, where: Where, value: Any) -> None:
        if not operation.is_harmless:
            self._given.add(
                str(value) if self._is_named_so(operation, where) else (operation, key_of(where), str(value))
            )

    def allows(self, operation: Operation, where: Where, value: Any) -> bool:
        """Whether an argument that picks may have this value."""
        if (operation, key_of(where), str(value)) in self._given:
            return True
        is_unknown_number = is_number(value) and not self._is_named_so(operation, where)
        return bool(value <= -NO_SUCH_NUMBER) if is_unknown_number else self.is_ours(value)

    def nothing(self, operation: Operation, slot: Slot) -> Any:
        """A value that names no thing. A number that could as well say how much to do is negative, to ask for none."""
        if not slot.is_number:
            return mark_for(slot.where)
        return NO_SUCH_NUMBER if self._is_named_so(operation, slot.where) else -NO_SUCH_NUMBER

    def is_ours(self, value: Any) -> bool:
        """Whether a value names a thing of this run or of the user's scenarios, or nothing at all."""
        if isinstance(value, Ref | Fresh | Joined) or marks_in(value) or (value and str(value) in self._given):
            return True
        if isinstance(value, str) and os.path.isabs(value):
            sandbox = self._sandbox
            return sandbox.holds(value) if sandbox.files else bool(sandbox.scratch and value == str(sandbox.scratch))
        return is_number(value) and value >= NO_SUCH_NUMBER

    def permits(self, result: Result) -> bool:
        """Whether a step may be sent."""
        step, operation = result.step, result.operation
        if not self.applies_to(operation) or step.is_given:
            return True
        pickers, base = self.pickers(operation), self.working.get(operation)
        if not pickers:  # then its first text may well be what it acts on
            first = step.arguments.get(operation.required[0]) if operation.required else "none"
            return not (first is None or (isinstance(first, str) and not first.strip(" \t\r\n*%./\\")))
        needed = [name for name in pickers if name in operation.required or (base and name in base.arguments)]
        if any(name not in step.arguments for name in needed) or not set(pickers) & set(step.arguments):
            return False
        if not base and any(name not in step.arguments for name in self.optional_pickers(operation)):
            return False
        for where, value in list(nodes(step.arguments))[1:]:
            if (isinstance(value, dict | list) and value) or not self.picks(operation, where):
                continue
            # The number of one kind of thing must not be sent for another, where it could be someone's.
            usual = walk(base.arguments, where) if base else MISSING
            is_misplaced = isinstance(value, Ref) and isinstance(usual, Ref) and is_number(value.example)
            is_misplaced = is_misplaced and value.step.operation is not usual.step.operation
            if is_misplaced or not self.allows(operation, where, value):
                return False
        return True


def _slot_at(operation: Operation, where: Where) -> Slot:
    """For a list, that of its items."""
    try:
        slot = Builder(operation.schema).slot_at(where)
        return Builder(operation.schema).slot_at((*where, 0)) if slot.type == "array" else slot
    except SCHEMA_ERRORS:
        return Slot(where, {})
