"""Compares two replies. The comparison of cases, golden files and `fuzz --against` all go through here."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.templates import as_text
from wirelab._util.text import json_type, printable
from wirelab.program.matching import differences, show_apart
from wirelab.program.runner.documents import document_of
from wirelab.program.runner.views import ComparedAnswer, beyond_revision, view, volatile_places
from wirelab.protocol.session import Reply
from wirelab.protocol.wire.codec import dig
from wirelab.values import varying
from wirelab.values.paths import MISSING, is_within, path_of

OUTCOME: Where = ("outcome",)
_TELLING_LENGTH = 6  # a value this long does not equal another by chance
_UNNAMED = ("", "json", "text", "result")  # a whole reply is under one of these


@dataclass(frozen=True)
class Mismatch:
    """A place where two replies differ. A value that one of them lacks is MISSING."""

    where: Where
    left: Any
    right: Any
    by_form: bool = False  # both are fresh ids or times, which is no fault
    is_volatile: bool = False  # its value was declared free, so only its presence or type is at fault

    @property
    def changes_type(self) -> bool:
        return type_of(self.left) != type_of(self.right)

    @property
    def path(self) -> str:
        return place_text(self.where)

    def describe(self) -> str:
        return printable(f"{self.path}: {' against '.join(show_apart([self.left, self.right]))}")


class Equivalents:
    """Pairs of values that stand for the same thing on the two sides, such as the ids that each was given."""

    def __init__(self, inherited: "Equivalents | None" = None) -> None:
        self._layers: list[Equivalents] = [self, *inherited._layers] if inherited else [self]
        self._whole: dict[
            tuple[str, str], set[str] | None
        ] = {}  # each with the keys that it holds under, or None for all
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._lengths: set[int] = set()

    def add(self, left: Any, right: Any, keys: Collection[str] | None = None) -> None:
        """`keys` are the names that the value goes by.

        With them, a short value such as the id 1 stands for its twin only under those or an id's, not as a quantity.
        """
        for where, ours, theirs in differences(left, right):
            if type_of(ours) != type_of(theirs):
                continue
            pair, text = (json.dumps(ours), json.dumps(theirs)), as_text(ours)
            known = self._whole.get(pair, set())
            is_anywhere = keys is None or known is None or len(text) >= _TELLING_LENGTH
            self._whole[pair] = None if is_anywhere else {*(known or ()), *(keys or ()), key_of(where)}
            if text:
                self._texts[text].add(as_text(theirs))
                self._lengths.add(len(text))

    def add_captured(self, left: Any, right: Any, keys: Collection[str]) -> None:
        """Of an object or a list, takes only the ids, the times, and the fields that `keys` name."""
        for where, ours, theirs in differences(left, right):
            if not where or key_of(where) in keys or varying.may_vary(key_of(where) or "id", ours):
                self.add(ours, theirs, [*keys, key_of(where)])

    def explain(self, left: Any, right: Any, key: str = "") -> bool:
        """Whether the values, which are under `key`, are a known pair, or texts that differ only in known pairs."""
        if left is MISSING or right is MISSING:
            return False
        pair = json.dumps(left), json.dumps(right)
        if homes := [layer._whole[pair] for layer in self._layers if pair in layer._whole]:
            is_unnamed = key in _UNNAMED or varying.names_an_id(key)
            return is_unnamed or any(keys is None or key in keys or key.removesuffix("s") in keys for keys in homes)
        if not (isinstance(left, str) and isinstance(right, str)):
            return False
        inside: dict[str, set[str]] = defaultdict(set)
        for layer in self._layers:
            for text in layer._occurring_in(left):
                inside[text] |= layer._texts[text]
        return bool(inside) and _same_but_for(left, right, inside)

    def _occurring_in(self, text: str) -> set[str]:
        # By the cheaper way: with an id for each of many rows, trying them all in every reply would be quadratic.
        if len(self._texts) <= len(text) * len(self._lengths):
            return {known for known in self._texts if known in text}
        pieces = (text[start : start + size] for size in self._lengths for start in range(len(text) - size + 1))
        return {piece for piece in pieces if piece in self._texts}


def compare_replies(
    method: str, left: Reply, right: Reply, revisions: tuple[str, str], equivalents: Equivalents | None = None
) -> list[Mismatch]:
    """Lists the differences between two replies to one request, less ids, times and what the protocol varies."""
    answers = [
        ComparedAnswer(reply.outcome, document_of(reply), revision, method)
        for reply, revision in zip((left, right), revisions, strict=True)
    ]
    return [found for found in compare_answers(answers[0], answers[1], equivalents) if not found.by_form]


def compare_answers(
    left: ComparedAnswer, right: ComparedAnswer, equivalents: Equivalents | None = None
) -> Iterator[Mismatch]:
    """Yields each place that differs and that neither a volatile path nor an equivalent accounts for."""
    if left.outcome != right.outcome:
        yield Mismatch(OUTCOME, left.outcome, right.outcome)
        return
    revisions = left.revision, right.revision
    # Only the newest revision allows structured content that is not an object.
    shapes = [dig(answer.document, "result", "structuredContent") for answer in (left, right)]
    structured = left.revision == right.revision or all(isinstance(shape, dict | None) for shape in shapes)
    found = list(differences(view(left, revisions, structured), view(right, revisions, structured)))
    if not found:
        return
    typed = {**dict(volatile_places(left)), **dict(volatile_places(right))}
    free = {*typed, *beyond_revision(right, left.revision), *beyond_revision(left, right.revision)}
    known = Equivalents(equivalents)
    for where, ours, theirs in found:
        if is_within(where, free):
            known.add(ours, theirs, [key_of(where)])  # a volatile value is often repeated in the text
    fresh = Equivalents(known)  # and so is an id that only its key gives away
    for where, ours, theirs in found:
        if varying.same_form(ours, theirs, key_of(where)):
            fresh.add(ours, theirs)
    for where, ours, theirs in found:
        if is_within(where, free):
            if typed.get(where) and type_of(ours) != type_of(theirs):
                yield Mismatch(where, ours, theirs, is_volatile=True)
        elif not known.explain(ours, theirs, key_of(where)):
            yield Mismatch(where, ours, theirs, by_form=_same_but_for_forms(ours, theirs, key_of(where), fresh))


def _same_but_for_forms(left: Any, right: Any, key: str, known: Equivalents) -> bool:
    if known.explain(left, right, key):
        return True
    # A sentence may hold both a captured value and a time.
    texts = isinstance(left, str) and isinstance(right, str)
    return texts and varying.marks_agree(left, right) and known.explain(varying.masked(left), varying.masked(right))


def _same_but_for(left: str, right: str, pairs: dict[str, set[str]]) -> bool:
    """Each occurrence may be the equivalent or the text itself: a ticket's id 1 changes, its priority 1 does not."""
    pattern = "|".join(map(re.escape, sorted(pairs, key=len, reverse=True)))
    ends = {0}
    for index, piece in enumerate(re.split(f"({pattern})", left)):
        spellings = (piece, *pairs[piece]) if index % 2 else (piece,)
        ends = {end + len(text) for end in ends for text in spellings if right.startswith(text, end)}
    return len(right) in ends


def type_of(value: Any) -> str:
    return "nothing" if value is MISSING else json_type(value).replace("integer", "number")


def place_text(where: Where) -> str:
    return "outcome" if where == OUTCOME else path_of(where)
