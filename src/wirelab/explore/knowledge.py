"""What is known about a server's data, and so which values to try for an argument, the likeliest first."""

import os
import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.source import key_of
from wirelab.explore import texts
from wirelab.explore.facts import Fact, Origin, facts_in, values_named_in
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.results import Result
from wirelab.explore.sandbox import SAMPLE_FILE, Sandbox
from wirelab.explore.steps import SENT, Joined, Ref, example_of, mark_for, marks_in
from wirelab.explore.texts import Kind, kind_of, names_a_handle
from wirelab.explore.values import Slot, declared_values, plain_values
from wirelab.program.recording.hiding import holds_secret, names_a_secret
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import leaves

_MOST_CANDIDATES = 5  # learnt ones, for one argument
_STRONG = 4  # a score from which a fact is tried before a made-up value
_ALLOWED_FOLDER = re.compile(r"""allowed (?:repository|director\w+|folder|root)s?:? ['"]?(/[^\s'",:]+)""")
_NAMING = {"id", "name", "title", "key", "slug", "path", "uuid", "code", "username"}
_POINTING = {"from", "to", "source", "src", "target", "parent", "other"}
_SEEKING = {"query", "q", "search", "keyword", "term", "pattern", "contain", "old", "find"}
_CONTENT = {"content", "text", "body"}
_MOVING = {"source", "src", "from", "destination", "dest", "dst", "to", "target"}
_FOLDERS = {"dir", "directory", "folder", "cwd", "root", "repo", "repository", "workdir", "workspace", "project"}


class Knowledge:
    def __init__(self, sandbox: Sandbox, own_data_only: bool = False) -> None:
        """With `own_data_only`, a call that writes is never given what was on the server already."""
        self.sandbox = sandbox
        self.facts: list[Fact] = []
        self.offered: dict[tuple[Operation, str], list[str]] = {}  # by the server's completions, for an argument
        self._own_data_only = own_data_only

    def learn(self, result: Result) -> None:
        self.facts += [fact for fact in facts_in(result) if not holds_secret(str(fact.example))]

    def learn_example(self, operation: Operation, arguments: Any) -> None:
        """Takes the values of a call that the user says works."""
        for where, value in leaves(arguments):
            if isinstance(value, str) and self.kind(operation, Slot(where, {}), value) is texts.PATH:
                self.sandbox.allow_folder_of(value)
            if not isinstance(value, Ref | Joined) and not marks_in(value):
                key = tuple(terms(key_of(where)))
                self.facts.append(Fact(value, key, operation.nouns, Origin.EXAMPLE, operation))

    def learn_offer(self, operation: Operation, name: str, values: list[str]) -> None:
        self.offered.setdefault((operation, name), []).extend(values)
        self.facts += [Fact(value, tuple(terms(name)), operation.nouns, Origin.SEEN) for value in values]

    def kind(self, operation: Operation, slot: Slot, like: Any = None) -> Kind:
        if operation.nouns & {"file", "directory", "folder"} and set(terms(slot.name)) <= _MOVING:
            return texts.PATH
        kind = kind_of(slot.schema, slot.name, example_of(like))
        is_query = kind is texts.TEXT and terms(slot.name)[-1:] in (["query"], ["statement"])
        is_sql = is_query and re.search(r"\b(SQL|SELECT)", str(operation.entry.get("description")))
        return texts.SQL if is_sql else kind

    def candidates(self, operation: Operation, slot: Slot) -> list[Any]:
        """Values for a text, a number or a boolean. Never empty."""
        plain = plain_values(slot)
        if slot.is_a_wait or (slot.is_number and slot.fixed_number):
            return plain
        kind = self.kind(operation, slot)
        scored = [(self._score(fact, operation, slot, kind), fact) for fact in self.facts]
        scored = sorted((pair for pair in scored if pair[0] > 0), key=lambda pair: -pair[0])
        learnt = [(score, value) for score, fact in scored[:50] if (value := _as_type(fact.value, slot)) is not None]
        strong = [value for score, value in learnt if score >= _STRONG][:_MOST_CANDIDATES]
        weak = [value for score, value in learnt if score < _STRONG][:_MOST_CANDIDATES]
        offered = self.offered.get((operation, slot.name), [])[:3]
        stated = [*declared_values(slot), *self.values_in(str(slot.schema.get("description", "")), operation, slot)]
        stated = [value for value in stated if self.sandbox.permits(value, kind)]
        if kind is texts.PATH and slot.type == "string" and not slot.choices:
            plain, stated = list(self._paths(operation, slot)), []
        elif kind is texts.SQL:
            plain = [*kind.plain]
        # What is stored gets a new name, so that it can be made again, and recognised.
        is_stored = operation.writes and operation.role is not Role.OTHER and bool(marks_in(plain[:1]))
        made_up = [*plain[:1], *stated, *plain[1:]] if is_stored else [*stated, *plain]
        unique = {_identity(value): value for value in [*strong, *offered, *made_up[:3], *weak, *made_up[3:]]}
        return [value for value in unique.values() if slot.fits(value)] or plain

    def values_in(self, text: str, operation: Operation, slot: Slot) -> list[Any]:
        """The values for an argument that a description or an error message names."""
        kind = self.kind(operation, slot)
        named = [one for one in values_named_in(text) if one not in operation.properties and one != operation.name]
        typed = [_as_type(one, slot) for one in named if self.sandbox.permits(one, kind) and not kind.closed]
        if kind is texts.PATH and not operation.writes:
            # A server that confines paths says where to, and there is no harm in looking there.
            typed += _ALLOWED_FOLDER.findall(text)[:1]
        return [value for value in typed if value is not None and slot.fits(value)]

    def _paths(self, operation: Operation, slot: Slot) -> Iterator[str]:
        mark, is_folder = mark_for(slot.where), _names_a_folder(operation, slot)
        new = mark if is_folder else f"{mark}.txt"
        for folder in self.sandbox.folders():
            # A folder of the user's is not given to a call that could remove or replace it.
            if folder and (_is_context(operation, slot) or (is_folder and not operation.writes)):
                yield folder
            if not operation.writes or operation.name.endswith(("add", "stage")):
                yield from _files_in(folder)
            yield os.path.join(folder, new)
            if folder and not operation.writes:
                yield folder
        # A server that takes no path of ours keeps its files in a place of its own.
        yield new

    def _score(self, fact: Fact, operation: Operation, slot: Slot, kind: Kind) -> int:
        """How well a fact suits an argument; 0 if it must not be sent."""
        if (fact.operation is operation and fact.origin is not Origin.EXAMPLE) or slot.choices:
            return 0
        words = tuple(terms(slot.name))
        score = _likeness(fact, words, operation)
        if not score or not self._may_send(fact, operation, slot, kind):
            return 0
        is_handle = names_a_handle(slot.name) or bool(set(words) & (fact.nouns - operation.nouns | _POINTING))
        is_about_it = bool(fact.nouns & operation.nouns) and not set(words[:-1]) & (fact.nouns - operation.nouns)
        if fact.origin is Origin.EXAMPLE:
            is_new_name = operation.role is Role.MAKE and kind in (texts.TEXT, texts.EMAIL) and not is_handle
            return _STRONG - 1 if is_new_name else score
        if not is_handle and (slot.type != "string" or fact.key[-1:] in (("status",), ("message",))):
            return 0
        if operation.role is Role.MAKE:
            # Its own name is new, unless the server is what names such things.
            is_theirs = isinstance(fact.value, Ref) and fact.value.where[0] != SENT and names_a_handle(slot.name)
            is_new = not is_handle or (is_about_it and fact.nouns >= operation.nouns and not is_theirs)
        else:
            is_new = operation.writes and not is_handle and not _picks_the_thing(operation, slot)
        return min(score, _STRONG - 1) if is_new else score + (fact.origin is Origin.MADE) * 2 * (score >= 3)

    def _may_send(self, fact: Fact, operation: Operation, slot: Slot, kind: Kind) -> bool:
        value = fact.example
        if fact.origin is Origin.MADE:
            return self.sandbox.permits(value, kind) and (not kind.closed or kind_of({}, "_".join(fact.key)) is kind)
        if kind is texts.PATH and operation.writes:
            is_database = "db" in terms(slot.name) and operation.role is not Role.REMOVE
            return fact.origin is Origin.EXAMPLE and (is_database or _is_context(operation, slot))
        if fact.origin is Origin.EXAMPLE:
            return True
        if (operation.writes and self._own_data_only) or names_a_secret(slot.name):
            return False
        is_lookup = not operation.writes and kind in (texts.PATH, texts.EMAIL)
        return is_lookup or (self.sandbox.permits(value, kind) and not kind.closed)


def _likeness(fact: Fact, words: tuple[str, ...], operation: Operation) -> int:
    """By their names alone."""
    if not words:
        return 0
    shares_noun = bool(fact.nouns & operation.nouns)
    names_its_noun = bool(set(words) & fact.nouns)
    is_naming = bool(_NAMING & set(fact.key[-1:])) and len(fact.key) == 1
    is_id = fact.key[-1:] in (("id",), ("uuid",))
    if fact.key == words:
        return 7 if len(words) > 1 or shares_noun else 3 if is_naming else 4
    if names_its_noun and (is_naming or set(fact.key[:-1]) & set(words)) and fact.key[-1] == words[-1]:
        return 6  # ticket_id, and the id of a ticket
    if words[-1] in fact.nouns and is_naming:
        return 4 + is_id  # project, and the id or the name of a project
    if _SEEKING & set(words) and fact.origin is Origin.MADE and marks_in(fact.example):
        return 3 + shares_noun + ("old" in words and bool(_CONTENT & set(fact.key)))
    if set(words) <= _POINTING | {"id", "name"} and _POINTING & set(words) and is_naming:
        return 3 + (shares_noun or is_id)
    if names_a_handle("_".join(words)) and (names_a_handle("_".join(fact.key)) or not fact.key):
        is_same_thing = names_its_noun or (shares_noun and len(words) == 1)
        return 3 + bool(fact.key) if is_same_thing else 1
    if fact.key[-1:] == words[-1:]:
        return 2 + shares_noun
    return 1 if (shares_noun or names_its_noun) and (is_naming or not fact.key) else 0


def _picks_the_thing(operation: Operation, slot: Slot) -> bool:
    """Whether an argument says which thing a tool acts on, and not what it is to become."""
    words = set(terms(slot.name))
    if "old" in words or (operation.role is Role.REMOVE and slot.where[0] in operation.required):
        return True
    has_handle = any(map(names_a_handle, operation.required))
    return not has_handle and "new" not in words and list(slot.where[:1]) == operation.required[:1]


def _is_context(operation: Operation, slot: Slot) -> bool:
    """Whether an argument is the folder in which a tool works, and not one that it could remove."""
    words = set(terms(slot.name))
    if operation.role is Role.REMOVE:
        return bool(words & {"repo", "repository", "cwd"}) and not operation.nouns & _FOLDERS
    return bool(words & _FOLDERS)


def _names_a_folder(operation: Operation, slot: Slot) -> bool:
    words = set(terms(slot.name))
    return bool(_FOLDERS & words or ("file" not in words and operation.nouns & {"directory", "dir", "folder"}))


def _files_in(folder: str) -> list[str]:
    if not os.path.isabs(folder) or not os.path.isdir(folder) or not os.access(folder, os.R_OK):
        return []
    paths = (os.path.join(folder, name) for name in sorted(os.listdir(folder), key=lambda n: (n != SAMPLE_FILE, n)))
    return [one for one in paths if os.path.isfile(one) and not os.path.islink(one) and f"{os.sep}." not in one][:1]


def _as_type(value: Any, slot: Slot) -> Any:
    """A learnt value as the type that an argument takes, or None."""
    plain = value.example if isinstance(value, Ref) else value
    typed = json_in(plain) if isinstance(plain, str) and slot.type != "string" else plain
    typed = str(typed) if slot.type == "string" and type(typed) is int else typed
    types = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}.get(slot.type, ())
    if type(typed) not in types:
        return None
    return Ref(value.step, value.where, typed, value.pattern) if isinstance(value, Ref) else typed


def _identity(value: Any) -> object:
    return (value.step.key, value.where, value.pattern) if isinstance(value, Ref) else repr(value)
