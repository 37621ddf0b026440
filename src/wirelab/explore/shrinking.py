"""Cuts a program down to the fewest steps and the simplest values. All that it asks is: does it still fail so?"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from wirelab._util.source import Where
from wirelab.explore.operations import Operation, Role
from wirelab.explore.reach import Reach
from wirelab.explore.steps import MARK, Fresh, Joined, Ref, Step, example_of, nodes, numbered, put
from wirelab.explore.values import Builder
from wirelab.program.recording.hiding import holds_secret
from wirelab.protocol.json_schema import is_number
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import MISSING, walk

StillFails = Callable[[list[Step]], bool]


def fewer_steps(steps: list[Step], kept: Collection[object], still_fails: StillFails) -> list[Step]:
    """Drops runs of steps, ever shorter ones. Those whose keys are `kept` stay, and so does what a step refers to."""
    size = len(steps)
    while size:
        end, tried = len(steps), None
        while end > 0:
            fewer = _without(steps, range(max(0, end - size), end), kept)
            if len(fewer) < len(steps) and fewer != tried and still_fails(tried := fewer):
                steps = fewer
            end = min(end - size, len(steps))
        size = min(size, len(steps)) // 2
    return steps


def _without(steps: list[Step], dropped: range, kept: Collection[object]) -> list[Step]:
    needed, fewer = set(kept), []
    for index, step in reversed(list(enumerate(steps))):
        if index not in dropped or step.key in needed:
            fewer.append(step)
            needed |= {ref.step.key for ref in step.all_refs}
    return fewer[::-1]


def simpler_values(steps: list[Step], fixed: Collection[object], reach: Reach, still_fails: StillFails) -> list[Step]:
    """Takes one simplification after another, until none is left. The steps whose keys are `fixed` are not changed."""
    for index in reversed(range(len(steps))):
        while steps[index].key not in fixed and steps[index].operation.is_request:
            versions = ([*steps[:index], step, *steps[index + 1 :]] for step in _versions(steps[index], reach))
            if not (simpler := next(filter(still_fails, versions), None)):
                break
            steps = simpler
    return steps


def _versions(step: Step, reach: Reach) -> Iterator[Step]:
    if step.copies > 1:
        yield replace(step, copies=1, in_turn=False, arguments=numbered(step.arguments, 0))
    is_valid = not step.operation.misfit(example_of(step.arguments))
    for where, value in list(nodes(step.arguments))[1:]:
        for simpler in _values(step.operation, where, value, reach):
            arguments = put(step.arguments, where, simpler)
            if not (is_valid and step.operation.misfit(example_of(arguments))):
                yield step.with_arguments(arguments)


def _values(operation: Operation, where: Where, value: Any, reach: Reach) -> Iterator[Any]:
    base = reach.base(operation)
    usual = walk(base.arguments, where) if base else MISSING
    try:
        slot = Builder(operation.schema).slot_at(where)
    except SCHEMA_ERRORS:
        return
    if not slot.is_a_wait and (where[1:] or where[0] not in operation.required):
        yield MISSING
    if value == usual or isinstance(value, Ref | Fresh | Joined) or slot.fixed_number or holds_secret(str(value)):
        return
    if usual is not MISSING and not any(isinstance(part, Ref | Joined) for _, part in nodes(usual)):
        yield usual
    if isinstance(value, list) and len(value) > 3:
        yield value[: len(value) // 2]
    elif is_number(value) and abs(value) > 1:
        yield from _smaller(value)
    elif isinstance(value, str) and not (kind := reach.knowledge.kind(operation, slot, usual)).closed:
        head = found[0] if operation.role is Role.MAKE and (found := MARK.match(value)) else ""
        shorter = (head + text for text in _shorter(value[len(head) :]))
        yield from (text for text in shorter if reach.knowledge.sandbox.permits(text, kind) and text != value)


def _smaller(number: Any) -> Iterator[float]:
    sign = 1 if number > 0 else -1
    if isinstance(number, float):
        rounded = (round(number), round(number, 2))
        yield from dict.fromkeys(near for near in rounded if near != number and abs(near) < 2**63)
    elif abs(number) > 1000:
        yield from (10**power * sign for power in range(len(str(abs(number))) - 1))
    else:
        yield from (number - sign * (abs(number) >> shift) for shift in range(1, abs(number).bit_length()))


def _shorter(text: str) -> Iterator[str]:
    if MARK.search(text):
        yield MARK.sub("", text).lstrip(" ")
        yield MARK.sub("a", text)
        return
    size = len(text) // 2
    while size >= max(1, len(text) // 16):
        yield from (text[:start] + text[start + size :] for start in range(0, len(text), size))
        size //= 2
