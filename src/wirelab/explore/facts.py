"""Reads values that an argument might take out of results, descriptions and error messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from typing import Any

from wirelab._util.source import key_of
from wirelab.explore.operations import Operation, terms
from wirelab.explore.results import Result
from wirelab.explore.steps import MARK, SENT, Fresh, Ref, marks_in
from wirelab.explore.texts import names_a_handle
from wirelab.oracles.records import structure_of
from wirelab.values.paths import leaves, walk
from wirelab.values.varying import literal_pattern

_MOST_FACTS = 200  # from one result
_LONGEST_TEXT = 4000  # that is searched
_WORD = re.compile(r"\w(?:[\w.@/-]*\w)?")
_SERIAL = r"[\w-]+(?:\.\d+)*"  # the next one may be of a part, as in task-7.1
_LABEL = re.compile(r"""([A-Za-z_]+(?: [Ii][Dd])?)["']?(?: ?[:=] ?| #| )["'`]?$""")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^'\n]{1,80})'|"([^"\n]{1,80})"|`([^`\n]{1,80})`)""")
_INTRODUCES_VALUES = re.compile(
    r"(?:\be\.g\.|\bfor example|\bexamples?:|\bsuch as|\blike|\bone of|\beither|\btry|\buse|\bchoose from"
    r"|\bmust be(?: one of)?"
    r"|\b(?:available|valid|supported|allowed|known|expected|options)\b[\w ]{0,20}(?::|\bare\b)|:(?=[^:]+,))"
    r"[,:]? *([^\n]{1,300})",
    re.I,
)


class Origin(Enum):
    MADE = auto()  # by a call of this run
    EXAMPLE = auto()  # from the user
    SEEN = auto()  # it was on the server already, or worked in another call


@dataclass(frozen=True, eq=False)
class Fact:
    """A value, with the words that say what it is."""

    value: Any  # JSON, or a Ref
    key: tuple[str, ...]  # the terms of its field's name; none for a word from a text
    nouns: frozenset[str]
    origin: Origin
    operation: Operation | None = None

    @property
    def example(self) -> Any:
        return self.value.example if isinstance(self.value, Ref) else self.value


def facts_in(result: Result, again: Result | None = None) -> Iterator[Fact]:
    """What a call that worked has made or shown. A value that it gives `again`, after a new set-up, is not ours."""
    step, operation = result.step, result.operation
    is_ours = operation.writes or any(earlier.operation.writes for earlier in step.setup)
    origin = Origin.MADE if is_ours else Origin.SEEN
    sent = dict(leaves(result.sent))
    for where, value in sent.items():
        given, words = walk(step.arguments, where), tuple(terms(key_of(where)))
        nouns = operation.nouns | set(terms(" ".join(map(str, where[:-1]))))
        is_new = isinstance(given, Fresh) or marks_in(value) or names_a_handle(key_of(where))
        if operation.writes and is_new and not isinstance(given, Ref):
            yield Fact(Ref(step, (SENT, *where), value), words, nouns, origin, operation)
            if (word := MARK.search(str(value))) and " " in str(value):  # such as the table in a CREATE TABLE
                inner = frozenset(terms(str(value)[: word.start()])[-1:])
                yield Fact(Ref(step, (SENT, *where), word[0], f"({MARK.pattern})"), ("name",), inner, origin, operation)
        elif isinstance(given, str) and not marks_in(given) and _is_short(given):
            yield Fact(given, words, nouns, Origin.SEEN, operation)

    echoes = {(key_of(where), str(value)) for where, value in sent.items()}
    for where, key, value, pattern in islice(_values_in(result), _MOST_FACTS):
        is_echo = (key, str(value)) in echoes or (isinstance(value, str) and value in sent.values())
        # An invoice's contact_id is had sooner from the call that made the contact.
        is_echo |= is_ours and len(terms(key)) > 1 and names_a_handle(key) and value in result.program_texts
        if not is_echo and (is_ours or not marks_in(value)):
            nouns = operation.nouns | set(terms(" ".join(map(str, where[1:-1]))))
            ref = Ref(step, where, value, pattern)
            is_made = is_ours and (not again or _is_new(ref, result, again))
            if pattern or where != ("text",) or not is_made:
                yield Fact(
                    ref if is_made else value, tuple(terms(key)), nouns, origin if is_made else Origin.SEEN, operation
                )


def _is_new(ref: Ref, result: Result, again: Result) -> bool:
    """In a list, only an item with a mark of ours counts: others may be adding to it too."""
    items = [walk(result.document, ref.where[: at + 1]) for at, part in enumerate(ref.where) if isinstance(part, int)]
    return again.worked and ref.value_in(again.document) != ref.example and all(map(marks_in, items[-1:]))


def _values_in(result: Result) -> Iterator[tuple[Any, str, Any, str]]:
    """The place, the name and the value of each, and the pattern that picks it out of a text."""
    data, text = result.data, result.text[:_LONGEST_TEXT]
    found = [(where, value) for where, value in islice(leaves(data, ("json",)), _MOST_FACTS) if _is_short(value)]
    for where, value in found:
        key = key_of(where[1:])
        yield where, "" if key == "result" else key, value, ""
    if structure_of(result) is not None:
        return
    for word in _WORD.finditer(text):
        label = _LABEL.search(text[max(0, word.start() - 30) : word.start()])
        is_serial = bool(re.search(r"\d", word[0])) or bool(label and names_a_handle(label[1]) and ":" in label[0])
        pattern = _picking(text, word, label) if is_serial else ""
        is_named = label and (names_a_handle(label[1]) or re.search("[:=]", label[0]))
        yield ("text",), label[1] if label and is_named else "id" if pattern else "", word[0], pattern


def _is_short(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and 0 < len(value) <= 200 and "\n" not in value)


def _picking(text: str, word: re.Match[str], label: re.Match[str] | None) -> str:
    """A pattern that finds the word again when it has another value, if there is one."""
    prefix = re.match(r"[A-Za-z]+[-_]", word[0]) if not re.match(r"[0-9a-f]{8}-", word[0]) else None
    shape = r"\d+" if word[0].isdigit() else f"{prefix[0]}{_SERIAL}" if prefix else _SERIAL
    leads = [literal_pattern(label[0])] if label and not MARK.search(label[0]) else []
    # After a label any prefix will do, so a saved scenario outlives a change of it.
    patterns = [f"{lead}([A-Za-z]+{prefix[0][-1]}{_SERIAL})" for lead in leads if prefix]
    patterns += [f"{lead}({shape})" for lead in (*leads, "#", r"\(", r"\[", r"\b")]
    patterns.append(f"\\b([\\w-]{{{len(word[0])}}})\\b")
    return next(
        (pattern for pattern in patterns if (found := re.search(pattern, text)) and found.span(1) == word.span()), ""
    )


def values_named_in(text: str) -> list[str]:
    """What a description or an error message quotes, or offers after words such as "one of" and "e.g."."""
    text = text[:_LONGEST_TEXT]
    values = [next(filter(None, found)) for found in _QUOTED.findall(text)]
    for listed in _INTRODUCES_VALUES.findall(text):
        if not _QUOTED.search(listed):
            sentence = re.split(r"\.(?: |$)|[);]", listed)[0]
            values += [value.strip(" [({}]") for value in re.split(r",(?: or| and)?|\bor\b|\|", sentence)]
    return [value for value in dict.fromkeys(values) if value and not MARK.search(value) and len(value.split()) < 8][
        :20
    ]
