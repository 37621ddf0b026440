"""What can be asserted of an answer, so that the step passes again and still notices a change."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import json_type
from wirelab.program.recording.hiding import holds_secret, names_a_secret, secrets_in
from wirelab.program.recording.observation import Observation
from wirelab.program.recording.yaml_text import Filled
from wirelab.protocol.outcomes import MISSING_RESOURCE_CODES
from wirelab.protocol.wire.codec import dig, objects, same_json
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import path_of
from wirelab.values.varying import changing_spans, literal_pattern, names_a_changing_value, names_an_id

STEADY, NUMBERS_CHANGE, ALL_CHANGES = range(3)

_MOST_ASSERTIONS, _MOST_VOLATILE = 12, 6  # for one step, which a person has to read and keep up
_ITEMS_CHECKED, _SHORT_LIST = 2, 8
_DEEPEST = 8
_LONGEST_TEXT, _TEXT_BEGINNING = 200, 60
_LARGEST_PLAIN_NUMBER = 10**9  # above it, a number may well be a time


class AssertionWriter:
    """Builds the assertions for one request. If it was sent several times, they hold only what all answers share."""

    def __init__(self, samples: Sequence[Observation], doubt: int, given: set[str], ids: Mapping[str, str]) -> None:
        """`given` is what the client made up, and `ids` names the variable of each value that was captured."""
        self._samples, self._doubt, self._given, self._ids = samples, doubt, given, ids
        self._expect: dict[str, Any] = {}
        self._match: dict[str, Any] = {}
        self._volatile: list[str] = []

    def written(self) -> dict[str, Any]:
        outcomes = sorted({sample.reply.outcome for sample in self._samples})
        if len(outcomes) > 1:
            return {"outcome": outcomes, "volatile": ["$.result", "$.error"]}
        if outcomes == ["rpc-error"]:
            self._error()
        elif self._samples[0].verb != "request":
            self._result()
        volatile = [*dict.fromkeys(self._volatile)]
        parts = {
            "outcome": None if outcomes == ["ok"] else outcomes[0],
            "expect": self._expect,
            "match": self._match,
            "volatile": ["$.result"] if len(volatile) > _MOST_VOLATILE or "$.result" in volatile else volatile,
        }
        return {key: part for key, part in parts.items() if part}

    def _all(self, *keys: str) -> list[Any]:
        return [dig(sample.document, *keys) for sample in self._samples]

    def _error(self) -> None:
        codes = self._all("error", "code")
        if self._samples[0].verb != "read" or codes[0] not in MISSING_RESOURCE_CODES:
            self._value(("error", "code"), codes, STEADY)
        if not _agree(self._all("error")):
            self._volatile.append("$.error")

    def _result(self) -> None:
        parsed, texts = self._all("json"), self._all("text")
        if all(isinstance(value, dict | list) for value in parsed):
            self._value(("json",), parsed, self._doubt)
            if not same_json(json_in(texts[0]), parsed[0]) and (self._volatile or not _agree(texts)):
                self._volatile.append("$.text")
        elif any(texts):
            self._value(("text",), texts, self._doubt)
        for key, detail in (("content", "type"), ("contents", "mimeType")):
            blocks = [objects(value) for value in self._all("result", key)]
            details = [[block.get(detail) for block in sample] for sample in blocks]
            others = [[block for block in sample if "text" not in block] for sample in blocks]
            if others[0] and _agree(details) and all(details[0]) and self._doubt != ALL_CHANGES:
                self._expect[f"$.result.{key}[*].{detail}"] = details[0]
            if not (_agree(others) and _agree(details)):
                self._volatile.append("$.result")

    def _value(self, where: Where, values: list[Any], doubt: int) -> None:
        first, key = values[0], key_of(where[1:])
        kinds = {json_type(value) for value in values}
        if len(kinds - {"integer", "number"}) + bool(kinds & {"integer", "number"}) > 1:
            # A volatile value keeps its type, so it is what holds this one that is free.
            self._volatile.append(path_of(where[:-1] or ("result",)))
        elif isinstance(first, dict | list) and (
            len(where) > _DEEPEST or names_a_secret(key) or _is_environment(first)
        ):
            self._changes(where, {"type": json_type(first)})
        elif isinstance(first, dict):
            self._object(where, values, ALL_CHANGES if names_a_changing_value(key) else doubt)
        elif isinstance(first, list):
            self._list(where, values, ALL_CHANGES if names_a_changing_value(key) else doubt)
        elif first is None:
            if doubt != ALL_CHANGES and not names_a_changing_value(key):
                self._add(self._expect, where, None)
        else:
            self._scalar(where, values, doubt)

    def _object(self, where: Where, values: list[Any], doubt: int) -> None:
        shared = [key for key in values[0] if all(key in value for value in values) and self._is_fixed_name(key)]
        if not values[0] or any(len(value) != len(shared) for value in values):
            self._add(self._match, where, {"type": "object"})
        if any(len(value) != len(shared) for value in values):
            self._volatile.append(path_of(where))
        for key in shared:
            self._value((*where, key), [value[key] for value in values], doubt)

    def _is_fixed_name(self, key: str) -> bool:
        return len(key) <= _TEXT_BEGINNING and not holds_secret(key) and not self._spans(key, key.isdigit())

    def _list(self, where: Where, values: list[Any], doubt: int) -> None:
        first = values[0]
        if doubt != STEADY or len({len(value) for value in values}) > 1:
            self._changes(where, {"type": "array"})
        elif len(first) <= _SHORT_LIST and _agree(values) and all(map(self._is_plain, first)):
            self._add(self._expect, where, first)
        else:
            self._add(self._match, where, {"minItems": len(first), "maxItems": len(first)})
            for index in range(min(len(first), _ITEMS_CHECKED)):
                self._value((*where, index), [value[index] for value in values], doubt)
            if not _agree([value[_ITEMS_CHECKED:] for value in values]):
                self._volatile.append(path_of(where))

    def _is_plain(self, value: Any) -> bool:
        if isinstance(value, str):
            return len(value) <= _TEXT_BEGINNING and not holds_secret(value) and not self._spans(value, False)
        return not isinstance(value, dict | list) and abs(value or 0) < _LARGEST_PLAIN_NUMBER

    def _scalar(self, where: Where, values: list[Any], doubt: int) -> None:
        first, key = values[0], key_of(where[1:])
        is_whole = all(type(value) is int for value in values) and names_an_id(key)
        kind = {"type": "integer" if is_whole else json_type(first).replace("integer", "number")}
        is_echo = isinstance(first, str) and first in self._given and not first.isdigit()
        if str(first) in self._ids and (names_an_id(key) or not str(first).isdigit()) and self._is_sent(first):
            self._add(self._expect, where, Filled(f"${{{self._ids[str(first)]}}}"))
        elif any(secrets_in(first, key)) or holds_secret(str(first)):
            self._changes(where, kind)
        elif not (is_echo and _agree(values)) and (doubt == ALL_CHANGES or names_a_changing_value(key)):
            self._changes(where, kind if where != ("text",) or not all(values) else {"minLength": 1})
        elif isinstance(first, str):
            self._text(where, values, doubt == NUMBERS_CHANGE and not is_echo)
        elif (isinstance(first, bool) and _agree(values)) or (
            _agree(values) and self._is_plain(first) and (doubt == STEADY or self._is_sent(first, key))
        ):
            self._add(self._expect, where, first)
        else:
            self._changes(where, kind)

    def _is_sent(self, value: Any, name: str | None = None) -> bool:
        arguments = self._samples[0].arguments
        return any(same_json(value, sent) for key, sent in arguments.items() if name in (None, key))

    def _text(self, where: Where, texts: list[str], numbers: bool) -> None:
        if len(texts[0]) <= _LONGEST_TEXT and _agree(texts) and not self._spans(texts[0], numbers):
            self._add(self._expect, where, texts[0])
            return
        patterns = (self._pattern(texts[0], wider) for wider in (numbers, True))
        # Each wildcard multiplies what a failing match costs here, so other samples are compared by their own pattern.
        fitting = (
            pattern
            for pattern in patterns
            if all(pattern in (self._pattern(t, numbers), self._pattern(t, True)) for t in texts)
        )
        pattern = next(fitting, "")
        if re.search(r"\w", pattern):
            self._add(self._match, where, {"pattern": pattern})
        else:
            self._add(self._match, where, {"minLength": 1} if all(texts) else {"type": "string"})
        if not _agree(texts) or self._spans(texts[0][:_LONGEST_TEXT], numbers):
            self._volatile.append(path_of(where))

    def _pattern(self, text: str, numbers: bool) -> str:
        """A regular expression for the text, or for the beginning of a long one."""
        is_whole = len(text) <= _LONGEST_TEXT
        text = text if is_whole else re.sub(r"\S*$", "", text[:_TEXT_BEGINNING]).rstrip()
        edges = [0, *(edge for span in self._spans(text, numbers) for edge in span), len(text)]
        kept = [literal_pattern(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        return f"^{'.+'.join(kept)}{'$' if is_whole else ''}"

    def _spans(self, text: str, numbers: bool) -> list[tuple[int, int]]:
        return changing_spans(text, self._given, lambda word: word in self._ids or holds_secret(word), numbers)

    def _changes(self, where: Where, schema: dict[str, Any]) -> None:
        self._add(self._match, where, schema)
        self._volatile.append(path_of(where))

    def _add(self, assertions: dict[str, Any], where: Where, value: Any) -> None:
        if len(self._expect) + len(self._match) < _MOST_ASSERTIONS:
            assertions[path_of(where)] = value


def _is_environment(value: Any) -> bool:
    """A server that shows its environment shows this machine's, which has no place in a file that is shared."""
    return isinstance(value, dict) and sum(os.environ.get(key) == item for key, item in value.items() if item) > 1


def _agree(values: Sequence[Any]) -> bool:
    return all(same_json(values[0], other) for other in values[1:])
