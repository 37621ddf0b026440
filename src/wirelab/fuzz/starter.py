"""Starter scenarios, from trying a live server."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import Any

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact
from wirelab.fuzz.samples import sample_arguments
from wirelab.fuzz.tool_choice import ToolChoice, allows, check_choice
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules import judge
from wirelab.protocol.session import Session
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.scenario.recording.changing import names_an_id
from wirelab.scenario.recording.hiding import Hider, secrets_in
from wirelab.scenario.recording.observation import ANSWERED, Observation, words_of
from wirelab.scenario.recording.writer import ScenarioFile, Step, steps_from
from wirelab.scenario.verbs import METHODS

_TITLES = {
    "tools": "The tools are listed and answer",
    "resources": "The resources are listed and can be read",
    "prompts": "The prompts are listed and can be filled in",
}
_MOST_TRIED = 10  # resources, and prompts
_CLOCK_TICK = 1.1  # so that a time in whole seconds shows itself
_CREATING = {"add", "create", "insert", "new", "open", "start"}
_DESTROYING = {"close", "delete", "drop", "remove"}


@dataclass(eq=False)
class Planned:
    verb: str
    subject: str
    arguments: dict[str, Any] = field(default_factory=dict)
    entry: dict[str, Any] = field(default_factory=dict)
    why_not: str | None = None  # if it is left as a comment
    samples: list[Observation] = field(default_factory=list)


class Starter:
    def __init__(self, choice: ToolChoice) -> None:
        self._choice = choice
        self.plans: dict[str, list[Planned]] = {}  # by file
        self.faults: dict[str, str] = {}  # the protocol rules that the server broke meanwhile

    def plan(self, session: Session) -> None:
        """Calls no tool."""
        listed = {kind: _listed(session, kind) for kind in LISTS}
        check_choice(self._choice, [tool["name"] for tool in listed["tools"] or ()])
        # Tools come last, so that the others meet the server as their own scenarios will: untouched.
        plans = {
            "resources": [*_resource_plans(listed["resources"], listed["templates"])],
            "prompts": [*_prompt_plans(listed["prompts"])],
            "tools": [*self._tool_plans(listed["tools"])],
        }
        self.plans = {name: plan for name, plan in plans.items() if plan}
        if not self.plans:
            raise WirelabError("the server lists no tools, resources or prompts, so there is nothing to write about")

    def _tool_plans(self, tools: list[dict[str, Any]] | None) -> Iterator[Planned]:
        if not tools:
            return
        yield Planned("list", "tools")

        def place(tool: dict[str, Any]) -> int:
            words = set(words_of(tool["name"]))
            return 2 if words & _DESTROYING else 0 if words & _CREATING and len(words) > 1 else 1

        for tool in sorted(tools, key=place):
            arguments = sample_arguments(tool.get("inputSchema"))
            why_not = None if allows(self._choice, tool) else ""
            if why_not is None and any(secrets_in(arguments)):
                why_not = "It takes a secret: give one, as ${env.NAME}."
            yield Planned("call", tool["name"], arguments, tool, why_not)

    def try_out(self, connect: Callable[[str], Session], revisions: list[str]) -> None:
        """Three rounds, each on a new connection, show what stays the same across eras, time and repetition."""
        first_ended = 0.0
        for number in range(3):
            if number == 2:
                sleep(max(0.0, first_ended + _CLOCK_TICK - monotonic()))
            self._round(connect, revisions[number % len(revisions)])
            first_ended = first_ended or monotonic()

    def _round(self, connect: Callable[[str], Session], revision: str) -> None:
        session = connect(revision)
        created: list[Observation] = []
        try:
            for planned in (one for plan in self.plans.values() for one in plan if one.why_not is None):
                seen = _observe(session, planned, _with_ids(planned, created))
                planned.samples.append(seen)
                created += [seen] if seen.writes and _CREATING & set(words_of(seen.subject)) else []
                if seen.reply.outcome not in ANSWERED:
                    planned.why_not = f"When it was tried, {seen.reply.describe()}."
                    session.close()
                    session = connect(revision)
        finally:
            session.close()
        self.faults |= {one.rule.id: one.message for one in judge(session.transcript) if one.rule.level == "fail"}

    def files(self, server: str, hider: Hider, identity: str | None) -> dict[str, ScenarioFile]:
        files = {}
        for name, plan in reversed(self.plans.items()):
            tried = [planned for planned in plan if planned.why_not is None]
            steps = dict(zip(tried, steps_from([one.samples for one in tried], hider, identity), strict=True))
            for planned, step in steps.items():
                if planned.samples[0].reply.outcome != Outcome.OK and planned.arguments:
                    step.note = "The sample arguments were refused. Put in real ones, and take out `outcome`."
            if steps:
                files[name] = ScenarioFile(_TITLES[name], [steps.get(one) or _left_out(one) for one in plan], server)
        if "tools" in files and any(planned.why_not == "" for planned in self.plans["tools"]):
            files["tools"].note = "The calls in comments have not been made. Take out the # of those that are safe."
        return files


def _listed(session: Session, kind: str) -> list[dict[str, Any]] | None:
    if ("resources" if kind == "templates" else kind) not in session.server_capabilities:
        return None
    reply = session.list(kind)
    if reply.outcome not in (Outcome.OK, Outcome.RPC_ERROR):
        raise WirelabError(f"the {kind} could not be listed: {reply.describe()}")
    return [entry for entry in objects(dig(reply.result, LISTS[kind][1])) if isinstance(entry.get("name"), str)]


def _resource_plans(
    resources: list[dict[str, Any]] | None, templates: list[dict[str, Any]] | None
) -> Iterator[Planned]:
    if resources:
        yield Planned("list", "resources")
        yield from (Planned("read", str(entry.get("uri")), entry=entry) for entry in resources[:_MOST_TRIED])
    if templates:
        yield Planned("list", "templates")
        for entry in templates[:_MOST_TRIED]:
            yield Planned("read", str(entry.get("uriTemplate")), entry=entry, why_not="Fill in the {...}.")


def _prompt_plans(prompts: list[dict[str, Any]] | None) -> Iterator[Planned]:
    if prompts:
        yield Planned("list", "prompts")
        for entry in prompts[:_MOST_TRIED]:
            names = [str(one.get("name")) for one in objects(entry.get("arguments")) if one.get("required")]
            yield Planned("prompt", entry["name"], sample_arguments({"required": names}), entry)


def _with_ids(planned: Planned, created: list[Observation]) -> dict[str, Any]:
    """Where a tool wants the id of what an earlier one created, it gets that one."""
    arguments = dict(planned.arguments)
    for name in filter(names_an_id, arguments):
        nouns = set(words_of(name)[:-1] or words_of(planned.subject)[1:])
        for maker in (one for one in created if nouns & set(words_of(one.subject))):
            made = dig(maker.document, "json", name) or dig(maker.document, "json", "id")
            arguments[name] = made if type(made) is type(arguments[name]) else arguments[name]
    return arguments


def _observe(session: Session, planned: Planned, arguments: dict[str, Any]) -> Observation:
    verb, subject = planned.verb, planned.subject
    params = {"uri": subject} if verb == "read" else {"name": subject, "arguments": arguments}
    reply = session.list(subject) if verb == "list" else session.request(METHODS[verb], params)
    return Observation(verb, subject, arguments, reply, tool=planned.entry)


def _left_out(planned: Planned) -> Step:
    summary = redact(str(planned.entry.get("description") or "")).strip().partition("\n")[0].partition(". ")[0]
    body = {planned.verb: planned.subject, **({"with": planned.arguments} if planned.arguments else {})}
    return Step(body, planned.why_not or summary[:110], is_active=False)
