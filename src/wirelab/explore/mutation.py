"""Random changes to a call that works."""

import math
from datetime import datetime, timedelta
from random import Random
from typing import Any

from wirelab._util.source import Where
from wirelab.explore import texts
from wirelab.explore.reach import Reach
from wirelab.explore.steps import Joined, Ref, Step, example_of, mark_for
from wirelab.explore.values import Slot, asks_for_work
from wirelab.program.recording.hiding import holds_secret
from wirelab.protocol.json_schema import properties, required
from wirelab.values.building import SCHEMA_ERRORS, item_schema

_DEEPEST = 4
_CHARACTERS = "abcxyzABC019 .,-_:/'\"()[]{}*+?%#@&=!\\\n\téßİñ漢ع😀\u0301\u200b"
_WORDS = ("the", "a", "Hello", "world", "2", "10", "3.5", "-", ".", ",", "\n", "\n\n", "#", "don't", "café", "x=1")


def mutated(step: Step, reach: Reach, random: Random) -> Step:
    """A valid version of a call, with some of its arguments drawn anew. What names a thing that exists is kept."""
    drawer, known = _Drawer(step, reach, random), step.operation.properties
    free = [name for name in known if not isinstance(step.arguments.get(name), Ref | Joined)]
    arguments = dict(step.arguments)
    for name in random.sample(free, random.randint(1, len(free))) if free else ():
        try:
            changed = arguments | {name: drawer.value(known[name], (name,))}
        except SCHEMA_ERRORS:
            continue
        arguments = arguments if step.operation.misfit(example_of(changed)) else changed
    return step.with_arguments(arguments)


class _Drawer:
    def __init__(self, step: Step, reach: Reach, random: Random) -> None:
        self.step, self.knowledge, self.random = step, reach.knowledge, random
        self.builder = reach.builder(step.operation)

    def value(self, schema: Any, where: Where) -> Any:
        random = self.random
        slot = random.choice(self.builder.slots(schema, where))
        if slot.choices:
            return random.choice(slot.choices)
        given = self.step.arguments.get(slot.name) if len(where) == 1 else None
        plain = self.builder.value(slot.schema, where) if given is None else given
        if len(where) > _DEEPEST or isinstance(plain, Ref) or slot.is_a_wait or slot.fixed_number:
            return plain
        match slot.type:
            case "object" if known := properties(slot.schema):
                names = [name for name in known if name in required(slot.schema) or random.random() < 0.5]
                return {name: self.value(known[name], (*where, name)) for name in names}
            case "object":
                values = slot.schema.get("additionalProperties")
                return {key: self.value(values, (*where, "key")) for key in random.sample(_WORDS, random.randint(0, 3))}
            case "array" if not slot.schema.get("prefixItems"):
                length = min(slot.schema.get("minItems", 0), 20) + random.randint(0, 6)
                length = min(length, slot.schema.get("maxItems", length))
                return [self.value(item_schema(slot.schema, 0), (*where, 0)) for _ in range(length)]
            case "integer" | "number":
                return self._number(slot)
            case "boolean":
                return random.random() < 0.5
            case "string":
                kind = self.knowledge.kind(self.step.operation, slot, plain)
                text = plain if kind is texts.PATH else self._text(slot, kind, plain)
                return text if self.knowledge.sandbox.permits(text, kind) else plain
        return plain

    def _number(self, slot: Slot) -> float:
        """Large numbers are left to the systematic pass, which stops where they begin to cost."""
        (low, high), most = slot.bounds(), 30 if asks_for_work(slot.name) else self.random.choice((5, 40, 999))
        low, high = max(low, min(-most, high)), min(high, max(most, low))
        if slot.type == "integer" or "multipleOf" in slot.schema or self.random.random() < 0.3:
            return self.random.randint(math.ceil(low), max(math.floor(high), math.ceil(low)))
        return round(self.random.uniform(low, high), self.random.choice((1, 2, 3, 15)))

    def _text(self, slot: Slot, kind: texts.Kind, like: Any) -> Any:
        random, mark = self.random, mark_for(slot.where)
        listed = random.choice([like, *(text.replace("@@", mark, 1) for text in kind.awkward if len(text) < 500)])
        if kind.closed:
            return listed
        if slot.pattern:
            return slot.pattern.text(random.randint(0, 8), random)
        if kind in (texts.DATE, texts.MOMENT):
            moment = (datetime(1900, 1, 1) + timedelta(seconds=random.randrange(200 * 365 * 86_400))).isoformat()
            return moment[:10] if kind is texts.DATE else moment + random.choice(("Z", "+02:00", "-09:30"))
        characters = "".join(random.choices(_CHARACTERS, k=random.randint(0, 12)))
        prose = " ".join(random.choices(_WORDS, k=random.randint(0, 12)))
        text = mark if holds_secret(str(like)) else str(example_of(like))  # a part of a secret could not be hidden
        start = random.randint(0, len(text))
        edited = text[:start] + characters[:1].strip("/\\") + text[start + random.randint(0, 3) :]
        return random.choice((mark + characters, characters, prose, listed, edited))
