"""What is known about a server's data, and so which values to try for an argument, the likeliest first."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from wirelab._util.source import key_of
from wirelab.explore import texts
from wirelab.explore.caution import Caution
from wirelab.explore.facts import Fact, Origin, facts_in, values_named_in
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.results import Result
from wirelab.explore.sandbox import Sandbox, extensions_in
from wirelab.explore.steps import MARK, SENT, Joined, Ref, Step, example_of, mark_for, marks_in
from wirelab.explore.texts import Kind, kind_of, names_a_handle
from wirelab.explore.values import Slot, declared_values, plain_values
from wirelab.program.recording.hiding import holds_secret, names_a_secret
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.content import json_in
from wirelab.values.paths import leaves, walk

_MOST_CANDIDATES = 5  # learnt ones, for one argument
_MOST_SCORED = 400  # facts, for one argument
_STRONG = 4  # a score from which a fact is tried before a made-up value
_ALLOWED_FOLDER = re.compile(r"""allowed (?:repository|director\w+|folder|root)s?:? ['"]?(/[^\s'",:]+)""")
_SPEAKS_OF_FILES = re.compile(r"no such (file|dir)|ENOENT|\b(file|directory) (not found|does not exist)", re.I)
_NAMING = {"id", "name", "title", "key", "slug", "path", "uuid", "code", "username"}
_POINTING = {"from", "to", "source", "src", "target", "parent", "other"}
_SEEKING = {"query", "q", "search", "keyword", "term", "pattern", "contain", "old", "find", "anchor"}
_CONTENT = {"content", "text", "body"}
_MOVING = {"source", "src", "from", "destination", "dest", "dst", "to", "target"}
_FOLDERS = {"dir", "directory", "folder", "cwd", "root", "repo", "repository", "workdir", "workspace", "project"}


class Knowledge:
    def __init__(self, sandbox: Sandbox, is_cautious: bool = False) -> None:
        self.sandbox, self.caution = sandbox, Caution(sandbox, is_cautious)
        self.offered: dict[tuple[Operation, str], list[str]] = {}  # by the server's completions, for an argument
        self.facts: list[Fact] = []
        self._takes_relative_paths: bool | None = None  # as the first path that worked was
        self._takers: defaultdict[str, defaultdict[str, set[Operation]]] = defaultdict(lambda: defaultdict(set))
        self._about: defaultdict[str, list[Fact]] = defaultdict(list)  # by each word of their keys and nouns

    def learn(self, result: Result, again: Result | None = None) -> None:
        self._add(fact for fact in facts_in(result, again) if not holds_secret(str(fact.example)))
        for name, value in result.step.arguments.items():
            if isinstance(value, str) and not (marks_in(value) or holds_secret(value)):
                self._takers[name][value].add(result.operation)
        for where, path in leaves(result.sent):
            if isinstance(path, str) and self.kind(result.operation, Slot(where, {}), path) is texts.PATH:
                if self._takes_relative_paths is None:
                    self._takes_relative_paths = not os.path.isabs(path)
                is_new_folder = marks_in(os.path.dirname(path) if os.path.splitext(path)[1] else path)
                if not is_new_folder and (self.sandbox.holds(path) or not os.path.isabs(path)):
                    self.sandbox.favour(path)

    def _add(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self.facts.append(fact)
            for word in {*fact.key, *fact.nouns}:
                self._about[word].append(fact)

    def _relevant(self, operation: Operation, slot: Slot) -> list[Fact]:
        """So that the cost of a guess does not grow with the number of tools."""
        if len(self.facts) <= _MOST_SCORED:
            return self.facts
        words = sorted({*terms(slot.name), *operation.nouns}, key=lambda word: (len(self._about[word]), word))
        about = [fact for word in words for fact in self._about[word][:_MOST_SCORED]]
        return list(dict.fromkeys([*about[:_MOST_SCORED], *self.facts[-_MOST_SCORED // 4 :]]))

    def learn_example(self, operation: Operation, arguments: Any) -> None:
        """Takes the values of a call that the user says works."""
        for where, value in leaves(arguments):
            if isinstance(value, str) and self.kind(operation, Slot(where, {}), value) is texts.PATH:
                self.sandbox.favour(value)
            if not isinstance(value, Ref | Joined) and not marks_in(value):
                self.caution.learn_example(operation, where, value)
                self._add([Fact(value, tuple(terms(key_of(where))), operation.nouns, Origin.EXAMPLE, operation)])

    def learn_offer(self, operation: Operation, name: str, values: list[str]) -> None:
        self.offered.setdefault((operation, name), []).extend(values)
        self._add(Fact(value, tuple(terms(name)), operation.nouns, Origin.SEEN) for value in values)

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
        scored = [(self._score(fact, operation, slot, kind), fact) for fact in self._relevant(operation, slot)]
        scored = sorted((pair for pair in scored if pair[0] > 0), key=lambda pair: -pair[0])
        learnt = [(score, value) for score, fact in scored[:50] if (value := _as_type(fact.value, slot)) is not None]
        strong = [value for score, value in learnt if score >= _STRONG][:_MOST_CANDIDATES]
        weak = [value for score, value in learnt if score < _STRONG][:_MOST_CANDIDATES]
        offered = self.offered.get((operation, slot.name), [])[:3]
        stated = [*declared_values(slot), *self.values_in(str(slot.schema.get("description", "")), operation, slot)]
        stated = [value for value in stated if self.sandbox.permits(value, kind)]
        if kind is texts.PATH and slot.type == "string" and not slot.choices:
            plain, stated = list(self._paths(operation, slot)), []
            if self._takes_relative_paths:
                plain.sort(key=lambda path: os.path.isabs(example_of(path)))
        elif kind is texts.SQL:
            plain = [text.replace("@@", mark_for(slot.where)) for text in kind.plain]
        # What is stored gets a new name, so that it can be made again, and recognised.
        may_name = operation.role is not Role.OTHER or bool(_NAMING & set(terms(slot.name)[-1:]))
        is_stored = operation.writes and may_name and bool(marks_in(plain[:1]))
        made_up = [*plain[:1], *stated, *plain[1:]] if is_stored else [*stated, *plain]
        first = 1 if kind is texts.PATH else 3
        # What several tools have taken under this name, such as a workspace, is likely to suit this one.
        shared = [value for value, takers in self._takers[slot.name].items() if len(takers) > 1 and not kind.closed]
        values = [
            *strong[:3],
            *offered,
            *(shared if len(slot.where) == 1 and not slot.choices else [])[:1],
            *made_up[:first],
            *weak[:2],
            *made_up[first:3],
            *strong[3:],
        ]
        values += [*made_up[3:8], *weak[2:], *made_up[8:]]
        if self.caution.applies_to(operation) and self.caution.picks(operation, slot.where):
            nothing = self.caution.nothing(operation, slot)
            values = [value for value in values if self.caution.allows(operation, slot.where, value)] or [nothing]
        unique = {_identity(value): value for value in values}
        return [value for value in unique.values() if slot.fits(value)] or plain

    def values_in(self, text: str, operation: Operation, slot: Slot) -> list[Any]:
        """The values for an argument that a description or an error message names."""
        kind = self.kind(operation, slot)
        named = [value for value in values_named_in(text) if value not in (*operation.properties, operation.name)]
        typed = [_as_type(value, slot) for value in named if self.sandbox.permits(value, kind) and not kind.closed]
        if kind is texts.PATH and operation.is_harmless:
            # A server that confines paths says where to, and there is no harm in looking there.
            typed += _ALLOWED_FOLDER.findall(text)[:1]
        return [value for value in typed if value is not None and slot.fits(value)]

    def hints_in(self, refusal: Result, slot: Slot) -> list[Any]:
        """What a refusal suggests for an argument that it blames."""
        operation, sent = refusal.operation, walk(refusal.sent, slot.where)
        text = refusal.text.replace(operation.name, "")
        if self.caution.applies_to(operation) and slot.where[0] in (
            self.caution.pickers(operation) or operation.required[:1]
        ):
            hints = []  # it may be listing the things that it has
        else:
            hints = [value for value in self.values_in(text, operation, slot) if value != sent and not marks_in(value)]
        if isinstance(sent, str) and self.kind(operation, slot, sent) is texts.PATH:
            extension = os.path.splitext(sent)[1]
            if wanted := [found for found in extensions_in(text.replace(sent, "")) if found != extension]:
                self.sandbox.learn_extensions(wanted[0])
                return [*islice(self._paths(operation, slot, wanted), 3), *hints]
            if "already exists" in text and sent in text:
                return [os.path.join(os.path.dirname(sent), mark_for(slot.where) + extension), *hints]
        elif slot.type == "string" and not slot.choices and self.sandbox.files and _SPEAKS_OF_FILES.search(text):
            return [*hints, *islice(self._paths(operation, slot), 3)]  # it takes a path, though nothing said so
        elif marks_in(sent) and str(sent) in text and not self.caution.applies_to(operation):
            # It says what it wanted in place of a made-up word, or else it may want one of the user's own words.
            kind = kind_of({"description": text}, "")
            words = [fact.value for fact in self.facts if fact.origin is Origin.EXAMPLE and str(fact.value).isalpha()]
            others = [value for value in kind.plain if "@@" not in value and not kind.closed] or words
            return [*hints, *(value for value in others if slot.fits(value) and value not in refusal.sent.values())]
        return hints

    def _paths(self, operation: Operation, slot: Slot, extensions: Sequence[str] = ()) -> Iterator[Any]:
        """Files and folders, old and new, in each of the sandbox's folders and then relative to the first."""
        sandbox, mark, folders = self.sandbox, mark_for(slot.where), self.sandbox.folders()
        described = f"{slot.schema.get('description', '')} {slot.name.replace('_', ' ')}"
        spoken = [*extensions_in(described), *sandbox.extensions[:1]]
        wants_folder = not extensions and _names_a_folder(operation, slot)
        extensions = extensions or [*spoken, *extensions_in(str(operation.entry.get("description"))), ".txt"][:1]
        is_new = operation.role is Role.MAKE and not _is_context(operation, slot)
        for number, folder in enumerate(folders):
            new = os.path.join(folder, mark if wants_folder else mark + extensions[0])
            inside = [path for path in sandbox.existing if path.startswith(folder)]
            subfolders = [
                path[:-1] for path in inside if path.endswith("/") and path.count("/") == folder.count("/") + 2
            ]
            old: list[Any] = (
                [folder, *subfolders[:3]] if operation.role is not Role.REMOVE or _is_context(operation, slot) else []
            )
            if not wants_folder:
                files = [path for path in inside if not path.endswith("/")]
                kinds = dict.fromkeys([*extensions, *(os.path.splitext(path)[1] for path in files), ".png"])
                samples = [
                    step
                    for extension in islice(kinds, 1 if number else 4)
                    if (step := sandbox.sample(folder, extension))
                ]
                same = [path for path in files if path.endswith(extensions[0])][:1]
                made = [Ref(step, (SENT, "path"), step.arguments["path"]) for step in samples]
                relative = [Ref(step, (SENT, "name"), step.arguments["name"]) for step in samples[:1]]
                old = [*made[:1], *same, *relative, *old[:1], *made[1:], *old[1:]]
                self._learn_samples(samples)
            yield from [new, *old[: 1 if number else 2]] if is_new else [*old[:1], *old[1:3], new, *old[3:]]
            if not number:  # a server that takes no path of ours keeps its files in a place of its own
                yield os.path.basename(new)
                yield from (os.path.relpath(path, folder) for path in inside[:20] if path in (*subfolders, *old))
        yield mark if wants_folder else mark + extensions[0]
        yield mark

    def _learn_samples(self, samples: Sequence[Step]) -> None:
        for step in samples:
            if marks_in(step.arguments.get("text")) and not any(
                fact.operation is step.operation for fact in self._about["content"]
            ):
                word = Ref(step, (SENT, "text"), marks_in(step.arguments["text"])[0], f"({MARK.pattern})")
                self._add([Fact(word, ("content",), frozenset({"file"}), Origin.MADE, step.operation)])

    def _score(self, fact: Fact, operation: Operation, slot: Slot, kind: Kind) -> int:
        """How well a fact suits an argument; 0 if it must not be sent."""
        if (fact.operation is operation and fact.origin is not Origin.EXAMPLE) or slot.choices:
            return 0
        words = tuple(terms(slot.name))
        score = _likeness(fact, words, operation)
        if not score or not self._may_send(fact, operation, slot, kind):
            return 0
        if kind is texts.PATH and fact.origin is not Origin.EXAMPLE:
            extension, wanted = os.path.splitext(str(fact.example))[1], self.sandbox.extensions
            is_other_sort = bool(extension) == _names_a_folder(operation, slot) or (
                extension and wanted and extension not in wanted
            )
            if is_other_sort and "path" in words:
                return 1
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
        if self.caution.applies_to(operation) and is_number(fact.example) and score < _STRONG:
            return 0  # the number of one thing of ours may be that of another's
        is_made = fact.origin is Origin.MADE and fact.operation is not None and fact.operation.is_request
        # A tool that may be a maker is first offered a new name, which can be recognised later.
        is_new |= (
            operation.writes and operation.role is Role.OTHER and fact.origin is Origin.SEEN and slot.type == "string"
        )
        is_new &= not (_SEEKING & set(words) and len(words) > 1)  # the text to look for is one that is there
        return min(score, _STRONG - 1) if is_new else score + is_made * 2 * (score >= 3)

    def _may_send(self, fact: Fact, operation: Operation, slot: Slot, kind: Kind) -> bool:
        value = fact.example
        if fact.origin is Origin.MADE:
            return self.sandbox.permits(value, kind) and (not kind.closed or kind_of({}, "_".join(fact.key)) is kind)
        if fact.origin is Origin.EXAMPLE:
            return True
        if names_a_secret(slot.name) or (self.caution.applies_to(operation) and not self.caution.is_ours(value)):
            return False
        is_lookup = operation.is_harmless and kind in (texts.PATH, texts.EMAIL)
        is_contained_path = kind is texts.PATH and bool(self.sandbox.files)
        return is_lookup or (self.sandbox.permits(value, kind) and (is_contained_path or not kind.closed))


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
    if words == ("name",) and len(fact.key) == 1 and fact.key[0] in operation.nouns and not operation.writes:
        return 4  # the name of a label, and one of a task's labels
    if fact.key[-1:] == ("name",) and words[-1:] == fact.key[-2:-1]:
        return 4  # source_sheet, and a sheet_name
    if _SEEKING & set(words) and fact.origin is Origin.MADE and marks_in(fact.example):
        return 3 + shares_noun + bool(_CONTENT & set(fact.key) and {"old", *_CONTENT} & set(words))
    if set(words) <= _POINTING | {"id", "name"} and _POINTING & set(words) and is_naming:
        return 3 + bool(shares_noun or is_id or marks_in(fact.example))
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
    described = set(terms(str(slot.schema.get("description", ""))[:40])) or operation.nouns
    return bool(
        _FOLDERS & words or (not {"file", "filename", "filepath"} & (words | described) and described & _FOLDERS)
    )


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
