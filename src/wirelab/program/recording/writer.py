"""The one writer of scenario files."""

import json
import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab.program.recording.assertions import ALL_CHANGES, NUMBERS_CHANGE, STEADY, AssertionWriter
from wirelab.program.recording.flows import Flows
from wirelab.program.recording.hiding import Hider, holds_secret, remember_environment, remember_secrets
from wirelab.program.recording.observation import Observation
from wirelab.program.recording.yaml_text import Filled, comment, item_lines, mapping_lines
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.values.varying import words_of

Samples = Sequence[Observation]  # of one request, sent once or several times

_RESTLESS = {"clock", "coin", "current", "dice", "now", "random", "roll", "stats", "time", "today", "uptime", "uuid"}
_SURVEYS = {"all", "count", "find", "list", "query", "recall", "search"}
_NAME_KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}
_MOST_NAMES = 100  # a longer list is too much to write out in a scenario


@dataclass
class DraftStep:
    body: dict[str, Any]
    note: str = ""  # a comment above it
    is_active: bool = True  # otherwise it is left as a comment

    def text(self) -> str:
        return "\n".join(f"  {line}" for line in _step_lines(self))


@dataclass
class ScenarioFile:
    title: str
    steps: list[DraftStep]
    server: str | None = None
    needs: list[str] = field(default_factory=list)
    note: str = ""
    keys: dict[str, Any] = field(default_factory=dict)  # any others that come before the steps

    def text(self) -> str:
        return self.head() + "\n\n".join(step.text() for step in self.steps) + "\n"

    def head(self) -> str:
        """All that comes before the first step."""
        head = {"scenario": self.title, "server": self.server, "needs": self.needs, **self.keys}
        lines = [
            *map(comment, self.note.splitlines()),
            *mapping_lines({key: value for key, value in head.items() if value}),
        ]
        return "\n".join([*lines, "steps:", ""])


def _step_lines(step: DraftStep) -> Iterator[str]:
    yield from [comment(step.note)] if step.note else []
    yield from (line if step.is_active else f"# {line}" for line in item_lines(step.body))


def steps_from(requests: Sequence[Samples], hider: Hider, identity: str | None = None) -> list[DraftStep]:
    """A step for each request, in their order."""
    steps = StepWriter(hider, identity, repeated=any(len(samples) > 1 for samples in requests))
    for samples in requests:
        steps.add(samples)
    return [*steps.changed().values()]


class StepWriter:
    """Is given requests in their order, and knows which of the steps so far a new one changes."""

    def __init__(self, hider: Hider, identity: str | None, repeated: bool = False) -> None:
        remember_environment()
        self.requests: list[Samples] = []
        self._hider, self._identity, self._repeated = hider, identity, repeated
        self._flows = Flows(only_created=repeated)
        self._sent: list[tuple[dict[str, Any], dict[str, str]]] = []  # each request as written, and the ids in it
        self._indexes: dict[Observation, int] = {}
        self._subjects: dict[tuple[str, str], None] = {}  # with their verbs
        self._lists: list[int] = []
        self._answers: dict[str, tuple[set[str], list[int]]] = {}  # to one request, and the steps that send it
        self._has_writes = False
        self._stale: set[int] = set()

    def add(self, samples: Samples) -> None:
        first, flows, index = samples[0], self._flows, len(self.requests)
        remember_secrets([first.arguments, first.answers, first.document.get("json") if first.verb != "list" else None])
        body, used = _request(first, flows, self._hider), flows.take_used()
        flows.note(first)
        self.requests.append(samples)
        self._sent.append((body, {str(capture.origin.value): flows.variables[capture] for capture in used}))
        self._indexes[first] = index
        self._stale |= {index, *(self._indexes[capture.origin.observation] for capture in used)}
        if first.verb == "list":
            self._lists.append(index)
        if (first.verb, first.subject) not in self._subjects:
            self._subjects[first.verb, first.subject] = None
            self._stale.update(self._lists)
        if not self._has_writes and first.writes:
            self._has_writes = True
            self._stale.update(range(index))
        answers, senders = self._answers.setdefault(_request_key(first), (set(), []))
        senders.append(index)
        if len(answers) < 2:
            answers.add(json.dumps([first.document.get("text"), first.document.get("json")]))
            self._stale.update(senders if len(answers) > 1 else ())

    def changed(self) -> dict[int, DraftStep]:
        """The steps that are new or different since the last call, by index."""
        stale, self._stale = sorted(self._stale), set()
        return {index: DraftStep({key: part for key, part in self._body(index).items() if part}) for index in stale}

    def _body(self, index: int) -> dict[str, Any]:
        samples, (sent, used), flows = self.requests[index], self._sent[index], self._flows
        first, body = samples[0], {**sent, "as": samples[0].identity or self._identity}
        if first.verb == "list" and first.reply.outcome == Outcome.OK:
            return body | _of_list(samples, self._subjects)
        body |= AssertionWriter(
            samples, self._doubt(first, bool(used)), flows.given, ChainMap(used, flows.ids)
        ).written()
        if captures := {flows.variables[capture]: capture.written() for capture in flows.captures.get(first, ())}:
            # What is captured is left out of the comparison already.
            paths = [written if isinstance(written, str) else written["path"] for written in captures.values()]
            volatile = [path for path in body.pop("volatile", ()) if path not in paths]
            body["expect"] = {path: value for path, value in body.get("expect", {}).items() if path not in paths}
            body |= {"capture": captures, "volatile": volatile}
        return body

    def _doubt(self, observation: Observation, has_id: bool) -> int:
        """Guesses how much of an answer will change next time, from what else the session did."""
        words = set(words_of(observation.subject))
        if _RESTLESS & words and observation.verb != "prompt":
            return ALL_CHANGES
        if self._repeated or observation.verb == "prompt":
            return STEADY
        if observation.writes:
            return NUMBERS_CHANGE
        if self._has_writes:
            is_survey = not observation.arguments or (_SURVEYS & words and observation.verb == "call")
            return ALL_CHANGES if is_survey and not has_id else STEADY
        return ALL_CHANGES if len(self._answers[_request_key(observation)][0]) > 1 else STEADY


def _request_key(observation: Observation) -> str:
    return json.dumps([observation.subject, observation.arguments, observation.identity], sort_keys=True)


def _request(observation: Observation, flows: Flows, hider: Hider) -> dict[str, Any]:
    def written(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: written(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [written(item, name) for item in value]
        value = flows.refer(value, name, observation)
        return hider.hide(value, name) if isinstance(value, str) and not isinstance(value, Filled) else value

    verb, subject = observation.verb, observation.subject
    answers = {
        kind: given[0] if len(given) == 1 and kind != "roots" else given for kind, given in observation.answers.items()
    }
    return {
        verb: written(subject, "uri") if verb == "read" else subject,
        "with": written(observation.arguments, ""),
        "task": observation.task,
        "progress": observation.progress,
        "timeout": observation.timeout,
        "answer": written(answers, ""),
    }


def _of_list(samples: Samples, subjects: Iterable[tuple[str, str]]) -> dict[str, Any]:
    kind = samples[0].subject
    key, name = LISTS[kind][1], _NAME_KEYS[kind]
    path = f"$.result.{key}[*].{name}"
    lists = [[str(item.get(name)) for item in objects(dig(sample.reply.result, key))] for sample in samples]
    names = lists[0]
    is_steady = all(other == names for other in lists) and not any(map(holds_secret, names))
    if len(lists) > 1 and is_steady and len(names) <= _MOST_NAMES:
        return {"expect": {path: names}}
    # What a server lists may depend on the client, so a recording counts only on what it went on to use.
    verb = {"tools": "call", "prompts": "prompt"}.get(kind)
    used = [subject for its_verb, subject in subjects if its_verb == verb]
    wanted = [{"contains": {"const": subject}} for subject in used if all(subject in other for other in lists)]
    match = {path: wanted[0] if len(wanted) == 1 else {"allOf": wanted}} if wanted else {}
    return {"match": match or {f"$.result.{key}": {"type": "array"}}, "volatile": [] if is_steady else ["$.result"]}


class SessionRecording:
    """Chooses which requests of a session become steps, and what the head of its file says."""

    def __init__(self, server: str | None, identity: str | None, hider: Hider) -> None:
        self.steps = StepWriter(hider, identity)
        self._server = server
        self._listed: set[str] = set()
        self._subjects: dict[str, None] = {}
        self._eras: set[str] = set()

    def add(self, observations: Iterable[Observation]) -> None:
        for observation in observations:
            if observation.verb != "list":
                self._subjects[observation.subject] = None
            elif observation.reply.outcome == Outcome.OK and observation.subject not in self._listed:
                self._listed.add(observation.subject)
            else:
                continue  # clients list again and again, and try lists that a server does not have
            # How a server asks, runs tasks and refuses is what the eras differ in most.
            if (
                observation.answers
                or observation.reply.task
                or (observation.reply.outcome == Outcome.RPC_ERROR and observation.verb != "read")
            ):
                self._eras.add(observation.era)
            self.steps.add([observation])

    def file(self, steps: list[DraftStep]) -> ScenarioFile:
        subjects = [*self._subjects] or ["its lists"]
        title = f"A recorded session: {', '.join(subjects[:4])}{' and more' if subjects[4:] else ''}"
        return ScenarioFile(secrets.redact(title), steps, self._server, [*self._eras] if len(self._eras) == 1 else [])


def refuse_existing(path: Path) -> None:
    """Raises InputError if the path exists, unless it is an empty file, as `mktemp` leaves."""
    if os.path.lexists(path) and not (path.is_file() and path.stat().st_size == 0):
        raise InputError(f"{path} exists already, and Wirelab does not overwrite it")
