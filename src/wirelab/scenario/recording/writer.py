"""The one writer of scenario files."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.scenario.recording.assertions import ALL_CHANGES, NUMBERS_CHANGE, STEADY, Assertions
from wirelab.scenario.recording.flows import Flows
from wirelab.scenario.recording.hiding import Hider, holds_secret, remember_secrets
from wirelab.scenario.recording.observation import Observation, words_of
from wirelab.scenario.recording.yaml_text import Filled, comment, item_lines, mapping_lines

Samples = Sequence[Observation]  # of one request, sent once or several times

_RESTLESS = {"clock", "coin", "current", "dice", "now", "random", "roll", "stats", "time", "today", "uptime", "uuid"}
_SURVEYS = {"all", "count", "find", "list", "query", "recall", "search"}
_NAME_KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}
_MOST_NAMES = 100


@dataclass
class Step:
    body: dict[str, Any]
    note: str = ""  # a comment above it
    is_active: bool = True  # otherwise it is left as a comment


@dataclass
class ScenarioFile:
    title: str
    steps: list[Step]
    server: str | None = None
    needs: list[str] = field(default_factory=list)
    note: str = ""

    def text(self) -> str:
        head = {"scenario": self.title, "server": self.server, "needs": self.needs}
        lines = [*map(comment, self.note.splitlines()), *mapping_lines({key: one for key, one in head.items() if one})]
        steps = ("\n".join(f"  {line}" for line in _step_lines(step)) for step in self.steps)
        return "\n".join([*lines, "steps:", "\n\n".join(steps), ""])


def _step_lines(step: Step) -> Iterator[str]:
    yield from [comment(step.note)] if step.note else []
    yield from (line if step.is_active else f"# {line}" for line in item_lines(step.body))


def steps_from(requests: Sequence[Samples], hider: Hider, identity: str | None = None) -> list[Step]:
    """A step for each request, in their order."""
    repeated = any(len(samples) > 1 for samples in requests)
    remember_secrets(dict(os.environ))
    flows = Flows(only_created=repeated)
    bodies = []
    for first, *_ in requests:
        remember_secrets([first.arguments, first.answers, first.document.get("json") if first.verb != "list" else None])
        bodies.append(_request(first, flows, hider))
        flows.note(first)

    ids = {str(capture.origin.value): variable for capture, variable in flows.variables.items()}
    for samples, body in zip(requests, bodies, strict=True):
        first = samples[0]
        sent = json.dumps(body)
        body |= {"as": identity} if identity else {}
        if first.verb == "list" and first.reply.outcome == Outcome.OK:
            body |= _of_list(samples, requests)
            continue
        used = {str(one.origin.value): name for one, name in flows.variables.items() if f"${{{name}}}" in sent}
        doubt = _doubt(first, requests, repeated, has_id=bool(used))
        body |= Assertions(samples, doubt, flows.given, ids | used).written()
        captures = {name: one.written() for one, name in flows.variables.items() if one.origin.observation is first}
        if captures:
            # What is captured is left out of the comparison already.
            paths = [one if isinstance(one, str) else one["path"] for one in captures.values()]
            volatile = [path for path in body.pop("volatile", ()) if path not in paths]
            body["expect"] = {path: value for path, value in body.get("expect", {}).items() if path not in paths}
            body |= {"capture": captures, "volatile": volatile}
    return [Step({key: part for key, part in body.items() if part}) for body in bodies]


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
        kind: given[0] if len(given) == 1 or kind == "roots" else given for kind, given in observation.answers.items()
    }
    return {
        verb: written(subject, "uri") if verb == "read" else subject,
        "with": written(observation.arguments, ""),
        "answer": written(answers, ""),
    }


def _doubt(observation: Observation, requests: Sequence[Samples], repeated: bool, has_id: bool) -> int:
    """Guesses how much of an answer will change next time, from what else the session did."""
    words = set(words_of(observation.subject))
    if _RESTLESS & words and observation.verb != "prompt":
        return ALL_CHANGES
    if repeated or observation.verb == "prompt":
        return STEADY
    if observation.writes:
        return NUMBERS_CHANGE
    session = [samples[0] for samples in requests]
    if any(other.writes for other in session):
        is_survey = not observation.arguments or (_SURVEYS & words and observation.verb == "call")
        return ALL_CHANGES if is_survey and not has_id else STEADY
    same = [one for one in session if (one.subject, one.arguments) == (observation.subject, observation.arguments)]
    answers = {json.dumps([one.document.get("text"), one.document.get("json")]) for one in same}
    return ALL_CHANGES if len(answers) > 1 else STEADY


def _of_list(samples: Samples, requests: Sequence[Samples]) -> dict[str, Any]:
    kind = samples[0].subject
    key, name = LISTS[kind][1], _NAME_KEYS[kind]
    path = f"$.result.{key}[*].{name}"
    lists = [[str(one.get(name)) for one in objects(dig(sample.reply.result, key))] for sample in samples]
    names = lists[0]
    is_steady = all(other == names for other in lists) and not any(map(holds_secret, names))
    if len(lists) > 1 and is_steady and len(names) <= _MOST_NAMES:
        return {"expect": {path: names}}
    # What a server lists may depend on the client, so a recording counts only on what it went on to use.
    verb = {"tools": "call", "prompts": "prompt"}.get(kind)
    used = dict.fromkeys(first.subject for first, *_ in requests if first.verb == verb)
    wanted = [{"contains": {"const": one}} for one in used if all(one in other for other in lists)]
    match = {path: wanted[0] if len(wanted) == 1 else {"allOf": wanted}} if wanted else {}
    return {"match": match or {f"$.result.{key}": {"type": "array"}}, "volatile": [] if is_steady else ["$.result"]}


def recorded_scenario(
    session: Sequence[Observation], server: str | None, identity: str | None, hider: Hider
) -> ScenarioFile:
    # Clients list again and again, and try lists that a server does not have.
    lists = {one.subject: one for one in reversed(session) if one.verb == "list" and one.reply.outcome == Outcome.OK}
    kept = [one for one in session if one.verb != "list" or lists.get(one.subject) is one]
    subjects = list(dict.fromkeys(one.subject for one in kept if one.verb != "list")) or ["its lists"]
    title = f"A recorded session: {', '.join(subjects[:4])}{' and more' * (len(subjects) > 4)}"
    # How a server asks, and how it refuses, are what the eras differ in most.
    eras = {one.era for one in kept if one.answers or (one.reply.outcome == Outcome.RPC_ERROR and one.verb != "read")}
    steps = steps_from([[one] for one in kept], hider, identity)
    return ScenarioFile(secrets.redact(title), steps, server, [*eras] if len(eras) == 1 else [])


def refuse_existing(path: Path) -> None:
    """Raises InputError if the path exists, unless it is an empty file, as `mktemp` leaves."""
    if os.path.lexists(path) and not (path.is_file() and path.stat().st_size == 0):
        raise InputError(f"{path} exists already, and Wirelab does not overwrite it")
