"""Finds the values that a server made up and the client sent back, which a replay has to capture."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import json_type
from wirelab.program.recording.hiding import holds_secret, names_a_secret
from wirelab.program.recording.observation import Observation
from wirelab.program.recording.yaml_text import Filled, escaped
from wirelab.protocol.outcomes import Outcome
from wirelab.values.paths import leaves, path_of
from wirelab.values.varying import is_opaque, literal_pattern, names_an_id, tokens, words_of

_MOST_VALUES = 2000  # of one result
_LONGEST_TEXT = 4000  # that is searched for ids
_PART = re.compile(r"([^/?&=#\s,;\"'()]+)")
_HANDLE_WORDS = {"code", "key", "name", "number", "path", "slug", "uri", "url"}


@dataclass(frozen=True)
class ValueOrigin:
    """Where a result has a value."""

    observation: Observation
    where: Where
    value: str | int
    pattern: str = ""  # picks it out of a longer text

    @property
    def key(self) -> str:
        """The value's own key, or empty if it has none."""
        return "" if self.pattern or self.where == ("json", "result") else key_of(self.where[1:])


@dataclass(frozen=True)
class Capture:
    origin: ValueOrigin
    kind: str  # the JSON type that the value is sent as

    def written(self) -> Any:
        origin = self.origin
        more = {"pattern": origin.pattern, "type": "" if self.kind == json_type(origin.value) else self.kind}
        more = {key: value for key, value in more.items() if value}
        return {"path": path_of(origin.where), **more} if more else path_of(origin.where)


class Flows:
    """Tracks which values of earlier results later requests send back. Give it a session's requests in order."""

    def __init__(self, only_created: bool = False) -> None:
        """With `only_created`, an id that was merely listed is never taken: a replay must not act on real data."""
        self.variables: dict[Capture, str] = {}
        self.ids: dict[str, str] = {}  # the variable of each captured value
        self.captures: dict[Observation, list[Capture]] = {}
        self.given: set[str] = set()  # the texts and words that the client made up itself
        self._only_created = only_created
        self._origins: dict[str, dict[object, ValueOrigin]] = {}  # of equally good ones, the first
        self._used: list[Capture] = []
        self._stems: Counter[str] = Counter({"index": 1})  # how many variables are named after each

    def take_used(self) -> list[Capture]:
        """The captures that `refer` has used since the last call."""
        used, self._used = self._used, []
        return used

    def note(self, observation: Observation) -> None:
        if observation.reply.outcome != Outcome.OK or observation.verb == "list":
            return
        if self._only_created and not observation.writes:
            return
        ids_sent = {str(value) for where, value in leaves(observation.arguments) if names_an_id(key_of(where))}
        for origin in islice(self._origins_in(observation), _MOST_VALUES):
            text = str(origin.value)
            # Text that was sent is an echo, but a number may come back as a new id by chance.
            if text not in ids_sent and (text not in self.given or (text.isdigit() and observation.writes)):
                kind = (observation.subject, observation.writes, origin.where, origin.pattern)
                self._origins.setdefault(text, {}).setdefault(kind, origin)

    def _origins_in(self, observation: Observation) -> Iterator[ValueOrigin]:
        document = observation.document
        key = "json" if isinstance(document.get("json"), dict | list) else "text"
        for where, value in leaves(document.get(key), (key,)):
            if isinstance(value, str | int) and not isinstance(value, bool):
                yield ValueOrigin(observation, where, value)
            if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
                for token in tokens(value):
                    if token[0] != value and re.search(r"\d", token[0]) and (pattern := _picking(value, token)):
                        yield ValueOrigin(observation, where, token[0], pattern)

    def refer(self, value: Any, name: str, user: Observation) -> Any:
        """A scalar that `user` sent as `name`, with variables for what came from the server."""
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        if origin := self._origin(str(value), name, user):
            return Filled(self._use(origin, json_type(value), name))
        if isinstance(value, int):
            return value
        parts = _PART.split(value)
        role = "id" if "://" in value and " " not in value else ""
        found = [(part, self._origin(part, role, user) if index % 2 else None) for index, part in enumerate(parts)]
        own = "".join(" " if origin else part for part, origin in found)
        self.given.update([own, *(token[0] for token in tokens(own))])
        if own == value or holds_secret(own):
            return value
        kinds = [(part, origin, json_type(origin.value) if origin else "") for part, origin in found]
        return Filled("".join(self._use(origin, kind) if origin else escaped(part) for part, origin, kind in kinds))

    def _origin(self, text: str, name: str, user: Observation) -> ValueOrigin | None:
        def is_plausible(origin: ValueOrigin) -> bool:
            is_new = origin.observation.writes
            if origin.key == name and (names_a_secret(name) or (is_new and _HANDLE_WORDS & set(words_of(name)))):
                return True
            return is_opaque(text) or (names_an_id(name) and (names_an_id(origin.key) or (is_new and not origin.key)))

        # Several things may have the id 1: `ticket_id`, or the `id` of `get_ticket`, is the ticket's.
        nouns = {word.removesuffix("s") for word in words_of(name)[:-1] or words_of(user.subject)}

        def fit(origin: ValueOrigin) -> tuple[bool, bool, bool]:
            about = {word.removesuffix("s") for word in words_of(f"{origin.observation.subject} {origin.where}")}
            return bool(about & nouns), origin.observation.writes, not origin.pattern

        return max(filter(is_plausible, self._origins.get(text, {}).values()), key=fit, default=None)

    def _use(self, origin: ValueOrigin, kind: str, name: str = "") -> str:
        capture = Capture(origin, kind)
        if capture not in self.variables:
            stem = "_".join(words_of(name or origin.key)) or "id"
            self._stems[stem] += 1
            variable = stem if self._stems[stem] == 1 else f"{stem}_{self._stems[stem]}"
            self.variables[capture] = self.ids[str(origin.value)] = variable
            self.captures.setdefault(origin.observation, []).append(capture)
        self._used.append(capture)
        return f"${{{self.variables[capture]}}}"


def _picking(text: str, token: re.Match[str]) -> str:
    """A pattern that finds the token by the words before it, if there is one."""
    before = re.split(r"\S*\d\S*|\n", text[max(0, token.start() - 60) : token.start()])[-1]
    lead = "".join(re.findall(r"\w+\W*|\W+", before)[-2:])
    shape = r"(\d+)\b" if token[0].isdigit() else r"([\w-]+)" if re.fullmatch(r"[\w-]+", token[0]) else r"([\w.:+-]*\w)"
    pattern = (literal_pattern(lead) or "^") + shape
    found = re.search(pattern, text)
    return pattern if found and found.span(1) == token.span() and not holds_secret(lead) else ""
