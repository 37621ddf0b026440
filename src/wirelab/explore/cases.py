"""What oracles deal in: a case is a program to try, and a problem is what an oracle sees when it is played."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wirelab.explore.operations import Json, Operation
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step
from wirelab.protocol.rules.base import Rule
from wirelab.protocol.wire.frames import Frame
from wirelab.values.varying import literal_pattern

if TYPE_CHECKING:
    from wirelab.explore.edges import Edge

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
    is_observed: bool = False  # a failure, whatever the rule's level, once it has been seen twice on fresh data
    needs_repeating: bool = True  # it is dropped unless it happens again
    details: tuple[str, ...] = ()
    place: str = ""  # the line of the server's code, if its log shows that
    frames: tuple[Frame, ...] = ()
    last_step: Json | None = None  # a further step of the scenario, if that is where the assertions are
    root: str = ""  # problems of one rule that share one are a single finding, whichever operations they are about
    proof: Trace | None = None  # calls that show it for certain, and that are too slow to play again
    recurs: int = 0  # it is dropped unless so many more plays, on a new process, give the very same message

    @property
    def operation(self) -> Operation:
        return self.culprit or self.result.operation

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule.id, self.operation.name, self.cause


Judge = Callable[[Trace], Iterable[Problem]]


@dataclass(frozen=True, eq=False)
class Case:
    steps: Sequence[Step]
    pivot: Step | None = None  # the call that is under test; the others set it up, or look at what it did
    judge: Judge | None = None
    control: Sequence[Step] = ()  # other versions of some of the steps, with which the judge must find nothing
    fresh: bool = False  # it is played on fresh data
    judges_alone: bool = False  # no other oracle is asked, as the case provokes what they would take for a fault
    is_minimal: bool = False  # its judge needs every step as it is
    edge: "Edge | None" = None  # how the pivot differs from a call that works, in the systematic pass
    looks: Sequence[tuple[Step | None, Step]] = ()  # each read after the pivot, with the same one before it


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
    return "".join(letter if letter.isalnum() or letter in " :'_-,/=\n" else "." for letter in text)
