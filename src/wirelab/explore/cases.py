"""A case is a few calls to try, and a problem is what an oracle sees in them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.source import Where
from wirelab.explore.operations import Json, Operation
from wirelab.explore.steps import Result, Step, Trace
from wirelab.program.recording.changing import literal_pattern
from wirelab.protocol.rules.base import Rule
from wirelab.protocol.wire.frames import Frame

ANSWERED = {"outcome": ["ok", "error"]}  # a fix may take the input or refuse it


@dataclass(frozen=True, eq=False)
class Problem:
    rule: Rule
    result: Result  # the call that shows it
    message: str
    # The keys of that call's step in a scenario, which fail now and pass after a fix. None if there are no such keys.
    assertions: Json | None
    cause: str = ""  # with the rule and the operation, what a finding is known by; the same in every run
    culprit: Operation | None = None  # if it is not the one that shows it
    is_doubtful: bool = False  # a warning, whatever the rule's level
    needs_repeating: bool = True  # it is dropped unless it happens again
    details: tuple[str, ...] = ()
    place: str = ""  # the line of the server's code, if its log shows that
    frames: tuple[Frame, ...] = ()
    last_step: Json | None = None  # a further step of the scenario, if that is where the assertions are

    @property
    def operation(self) -> Operation:
        return self.culprit or self.result.operation

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule.id, self.operation.name, self.cause


Relation = Callable[[Trace], Iterable[Problem]]


@dataclass(frozen=True, eq=False)
class Case:
    steps: list[Step]
    pivot: Step | None = None  # the call that is under test; the others set it up, or look at what it did
    relation: Relation = field(default=lambda _: ())
    where: Where = ()  # the one argument of the pivot that is varied
    size: float = 0  # of that argument, if it is a number that could ask for much work
    is_minimal: bool = False  # its relation needs every step as it is


def text_has(*texts: str) -> Json:
    patterns: list[Any] = [{"pattern": literal_pattern(text)} for text in texts]
    return {"match": {"$.text": patterns[0] if len(patterns) == 1 else {"allOf": patterns}}}


def text_lacks(text: str) -> Json:
    """Holds for a result and for an error, which have their text in different places."""
    return {**ANSWERED, "absent": [f"$..[?search(@, {json.dumps(_pattern(text), ensure_ascii=False)})]"]}


def text_is_not(text: str) -> Json:
    """A word with a digit, such as an id or a position, may be another in the next run."""
    if re.search(r"\d", text):
        pattern = re.sub(
            r"[\w-]+", lambda word: "[A-Za-z0-9_-]+" if re.search(r"\d", word[0]) else word[0], _pattern(text)
        )
        return {**ANSWERED, "absent": [f"$..[?match(@, {json.dumps(pattern, ensure_ascii=False)})]"]}
    return {**ANSWERED, "absent": [f"$..[?@ == {json.dumps(text, ensure_ascii=False)}]"]}


def _pattern(text: str) -> str:
    return "".join(one if one.isalnum() or one in " :'_-,/=\n" else "." for one in text)
