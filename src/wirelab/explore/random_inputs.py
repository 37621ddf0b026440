"""Random valid arguments and random sequences of calls, drawn by Hypothesis. Nothing else imports it."""

import math
import os
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisException

from wirelab._util.source import Where
from wirelab.explore import texts
from wirelab.explore.operations import Json
from wirelab.explore.reach import Reach
from wirelab.explore.steps import Ref, Step, example_of, mark_for
from wirelab.explore.values import SCHEMA_ERRORS, Slot, asks_for_work, item_schema
from wirelab.protocol.json_schema import properties, required

Drawn = TypeVar("Drawn")

_DEEPEST = 4
_CHARACTERS = "abcxyzABC019 .,-_:/'\"()[]{}*+?%#@&=!\\\n\téßİñ漢ع😀\u0301\u200b"
_WORDS = ("the", "a", "Hello", "world", "2", "10", "3.5", "-", ".", ",", "\n", "\n\n", "#", "don't", "café", "x=1")
_YEARS = (1900, 2100)


def draw(strategy: st.SearchStrategy[Drawn], count: int, seed: str) -> list[Drawn]:
    """Up to `count` different examples. They are drawn ahead of any call, so the server cannot affect them."""
    examples: list[Drawn] = []
    checks, phases = list(hypothesis.HealthCheck), [hypothesis.Phase.generate]

    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=count, database=None, deadline=None, phases=phases, suppress_health_check=checks)
    @hypothesis.given(strategy)
    def collect(example: Drawn) -> None:
        examples.append(example)

    try:
        collect()
    except (HypothesisException, *SCHEMA_ERRORS):
        return examples  # a schema that nothing fits, or that is wrong
    return examples


def keep_caches_in(folder: str) -> None:
    """Or Hypothesis would leave a folder in the user's project."""
    set_hypothesis_home_dir(folder)


def variants(step: Step, reach: Reach) -> st.SearchStrategy[Step]:
    """Versions of a call with some of its arguments drawn anew. What names a thing that exists is kept."""
    strategies = _Strategies(step, reach)
    free = [name for name in step.operation.properties if not isinstance(step.arguments.get(name), Ref)]
    optional = {name: strategies.value(step.operation.properties[name], (name,)) for name in free}
    changes = st.fixed_dictionaries({}, optional=optional)
    return changes.map(lambda change: step.with_arguments(step.arguments | change))


def sequences(maker: Step, users: Sequence[Step], reach: Reach) -> st.SearchStrategy[list[Step]]:
    """A thing is made, and a few calls act on it."""
    calls = st.one_of([st.just(one) | variants(one, reach) for one in users])
    return st.tuples(variants(maker, reach), st.lists(calls, min_size=2, max_size=6)).map(
        lambda drawn: [drawn[0], *(one.again() for one in drawn[1])]
    )


class _Strategies:
    def __init__(self, step: Step, reach: Reach) -> None:
        self.operation, self.knowledge = step.operation, reach.knowledge
        self.builder, self.given = reach.builder(step.operation), step.arguments

    def value(self, schema: Any, where: Where) -> st.SearchStrategy[Any]:
        return st.deferred(lambda: st.one_of([self._branch(slot) for slot in self.builder.slots(schema, where)]))

    def _branch(self, slot: Slot) -> st.SearchStrategy[Any]:
        plain = self.builder.value(slot.schema, slot.where)
        if slot.choices:
            return st.sampled_from(slot.choices)
        if len(slot.where) > _DEEPEST or isinstance(plain, Ref) or slot.is_a_wait or slot.fixed_number:
            return st.just(self.given.get(slot.name, plain) if len(slot.where) == 1 else plain)
        match slot.type:
            case "object":
                return self._object(slot, plain)
            case "array" if not slot.schema.get("prefixItems"):
                items = self.value(item_schema(slot.schema, 0), (*slot.where, 0))
                least = min(slot.schema.get("minItems", 0), 20)
                return st.lists(items, min_size=least, max_size=max(least, min(slot.schema.get("maxItems", 6), 6)))
            case "integer" | "number":
                return _numbers(slot)
            case "boolean":
                return st.booleans()
            case "string":
                return self._text(slot, plain)
        return st.just(plain)

    def _object(self, slot: Slot, plain: Json) -> st.SearchStrategy[Any]:
        known = {name: self.value(schema, (*slot.where, name)) for name, schema in properties(slot.schema).items()}
        if not known and slot.schema.get("additionalProperties") is not False:
            values = self.value(slot.schema.get("additionalProperties"), (*slot.where, "key"))
            return st.dictionaries(st.sampled_from(_WORDS), values, max_size=3)
        needed = {name: known.pop(name, st.just(plain.get(name))) for name in required(slot.schema)}
        return st.fixed_dictionaries(needed, optional=known)

    def _text(self, slot: Slot, plain: Any) -> st.SearchStrategy[Any]:
        like = self.given.get(slot.name, plain) if len(slot.where) == 1 else plain
        kind, mark = self.knowledge.kind(self.operation, slot, like), mark_for(slot.where)
        if kind is texts.PATH:
            return st.just(like)
        listed = st.sampled_from([like, *(text.replace("@@", mark, 1) for text in kind.awkward if len(text) < 500)])
        if kind.closed:
            drawn: st.SearchStrategy[Any] = listed
        elif pattern := slot.pattern:
            drawn = st.builds(pattern.text, st.integers(0, 8), st.randoms(use_true_random=True))
        elif kind is texts.DATE:
            drawn = listed | st.dates(*(date(year, 1, 1) for year in _YEARS)).map(date.isoformat)
        elif kind is texts.MOMENT:
            moments = st.datetimes(*(datetime(year, 1, 1) for year in _YEARS)).map(datetime.isoformat)
            drawn = listed | st.tuples(moments, st.sampled_from(["Z", "+02:00", "-09:30"])).map("".join)
        else:
            characters = st.lists(st.sampled_from(_CHARACTERS), max_size=12).map("".join)
            prose = st.lists(st.sampled_from(_WORDS), max_size=12).map(" ".join)
            drawn = st.one_of(characters.map(mark.__add__), characters, prose, listed, _edited(str(example_of(like))))
        return drawn.map(lambda text: text if self.knowledge.sandbox.permits(text, kind) and slot.fits(text) else like)


def _edited(text: str) -> st.SearchStrategy[str]:
    """A text that works, with a part cut out or one character put in."""
    places = st.integers(0, len(text))
    return st.builds(
        lambda start, gap, new: text[:start] + new + text[start + gap :],
        places,
        st.integers(0, 3) | places,
        st.sampled_from(["", *_CHARACTERS.replace(os.sep, "")]),
    )


def _numbers(slot: Slot) -> st.SearchStrategy[Any]:
    """Large numbers are left to the systematic pass, which stops where they begin to cost."""
    (low, high), most = slot.bounds(), 30 if asks_for_work(slot.name) else 999
    low, high = max(low, min(-most, high)), min(high, max(most, low))
    whole = st.integers(math.ceil(low), max(math.floor(high), math.ceil(low)))
    if slot.type == "integer" or "multipleOf" in slot.schema:
        return whole
    return (
        whole | st.floats(low, high, allow_subnormal=False).map(lambda number: round(number, 2)) | st.floats(low, high)
    )
