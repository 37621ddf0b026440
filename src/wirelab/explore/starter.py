"""Starter scenarios, from trying a live server."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle
from time import monotonic, sleep

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact
from wirelab.explore.first_calls import FirstCalls
from wirelab.explore.operations import Json, Operation, Role, operations_in, read_lists
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.seeds import learn_offers
from wirelab.explore.steps import Marks, Step, with_setup
from wirelab.explore.tool_choice import ToolChoice, allows, check_choice
from wirelab.explore.values import plain_arguments
from wirelab.program.recording import writer
from wirelab.program.recording.hiding import Hider, secrets_in
from wirelab.program.recording.observation import ANSWERED, Observation
from wirelab.protocol.rules import judge
from wirelab.protocol.session import Reply, Session

_TITLES = {
    "resources": "The resources are listed and can be read",
    "prompts": "The prompts are listed and can be filled in",
    "tools": "The tools are listed and answer",
}
_FILE_OF = {"read": "resources", "prompt": "prompts", "call": "tools"}
_MOST_TRIED = 10  # templates, and prompts
_CLOCK_TICK = 1.1  # so that a time in whole seconds shows itself
# Each is as long as a mark, so it fits wherever one does.
_WORDS = "specimen notebook umbrella daffodil mountain sandwich elephant lavender triangle festival squirrel envelope"


class _Words(Marks):
    """Ordinary words in place of marks, and the same ones in each round."""

    def __init__(self) -> None:
        self._words = cycle(_WORDS.split())

    def new(self) -> str:
        return next(self._words)


@dataclass(eq=False)
class Planned:
    step: Step
    why_not: str | None = None  # if it is left as a comment; empty if --tools does not allow it
    samples: list[Observation] = field(default_factory=list)


class Starter:
    def __init__(self, choice: ToolChoice) -> None:
        self._choice = choice
        self.plans: dict[str, list[Planned]] = {}  # by file
        self.faults: dict[str, str] = {}  # the protocol rules that the server broke meanwhile
        self.unreached: dict[str, str] = {}  # what the server said to each operation of which no call worked

    def plan(self, session: Session) -> None:
        """Decides which files there will be. Calls no tool."""
        lists = read_lists(session)
        check_choice(self._choice, [tool["name"] for tool in lists.get("tools", ())])
        self._lists = {kind: found if kind == "tools" else found[:_MOST_TRIED] for kind, found in lists.items()}
        self._operations = list(operations_in(self._lists))
        # Tools come last, so that the others meet the server as their own scenarios will: untouched.
        for name in _TITLES:
            kinds = [kind for kind in (name, *["templates"] * (name == "resources")) if lists.get(kind)]
            self.plans |= {name: [Planned(Step(Operation("list", kind))) for kind in kinds]} if kinds else {}
        if not self.plans:
            raise WirelabError("the server lists no tools, resources or prompts, so there is nothing to write about")

    def try_out(self, connect: Callable[[str], Session], revisions: list[str]) -> None:
        """Finds calls that work. Three rounds of them, each on a new connection, show what stays the same."""
        self._find_calls(_Line(lambda: connect(revisions[0]), self.faults))
        first_ended = 0.0
        for number in range(3):
            if number == 2:
                sleep(max(0.0, first_ended + _CLOCK_TICK - monotonic()))
            revision = revisions[number % len(revisions)]
            self._round(_Line(lambda revision=revision: connect(revision), self.faults))  # type: ignore[misc]
            first_ended = first_ended or monotonic()

    def _find_calls(self, line: "_Line") -> None:
        with line:
            for name, plan in self.plans.items():
                listed = [one for one in self._operations if _FILE_OF[one.verb] == name]
                why_not = {one: self._why_not(one) for one in listed}
                # A scenario is kept, so it has no use for a scratch folder that is not.
                calls = FirstCalls([one for one in listed if why_not[one] is None], Sandbox())
                learn_offers(line.session, self._lists, calls.operations, calls.reach.knowledge)
                plan += [Planned(step) for step in self._working(calls, line)]
                for operation in listed:
                    result = calls.results.get(operation)
                    if result and operation not in calls.reach.working:
                        self.unreached[operation.label] = result.text or result.reply.describe()
                        why_not[operation] = _why_unreached(result)
                    if why_not[operation] is not None:
                        plan.append(Planned(Step(operation, plain_arguments(operation.schema)), why_not[operation]))

    def _why_not(self, operation: Operation) -> str | None:
        if operation.verb == "call" and not allows(self._choice, operation.entry):
            return ""
        takes_secret = operation.verb == "call" and any(secrets_in(plain_arguments(operation.schema)))
        return "It takes a secret: give one, as ${env.NAME}." if takes_secret else None

    def _working(self, calls: FirstCalls, line: "_Line") -> list[Step]:
        """A call of each operation, and one more with its optional arguments."""
        steps, reach = list[Step](), calls.reach
        for operation in calls.operations:
            calls.find(operation, line.request)
        for operation in sorted(calls.operations, key=lambda one: (one.role is not Role.MAKE, one.role is Role.REMOVE)):
            if not (step := reach.working.get(operation)):
                continue
            fullest = (
                step
                if operation.role is Role.REMOVE
                else reach.with_optional(step, lambda one: calls.send(one, line.request))
            )
            if fullest is step or any(secrets_in(fullest.arguments)):
                steps.append(step)
            elif operation.role is Role.MAKE:
                # The reads are of the thing that has every field.
                steps += [step.with_arguments(fullest.arguments), step.again()]
            else:
                steps += [step, fullest]
        changes = [one for one in steps if one.operation.role is Role.CHANGE]
        reads = [one for one in steps if one.operation.role is Role.READ and one.refs]
        later = [read.again() for read in reads if any(set(one.setup) & set(read.setup) for one in changes)][:3]
        removals = [one for one in steps if one.operation.role is Role.REMOVE]
        removals.sort(key=lambda one: -len(one.setup))
        return with_setup([*(one for one in steps if one not in removals), *later, *removals])

    def _round(self, line: "_Line") -> None:
        trace, words = Trace(), _Words()
        with line:
            for planned in (one for plan in self.plans.values() for one in plan if one.why_not is None):
                step, operation = planned.step, planned.step.operation
                if not (filled := trace.fill(step, words)):
                    planned.why_not = "When it was tried, an earlier step did not give what it needs."
                    continue
                result = trace[step.key] = Result(step, *line.request(operation, filled.sent))
                subject = operation.request(result.sent)[1].get("uri", operation.name)
                arguments = {} if operation.verb == "read" else result.sent
                planned.samples.append(
                    Observation(operation.verb, subject, arguments, result.reply, tool=operation.entry)
                )
                if result.reply.outcome not in ANSWERED:
                    planned.why_not = _why_unreached(result)

    def files(self, server: str, hider: Hider, identity: str | None) -> dict[str, writer.ScenarioFile]:
        files = {}
        for name, plan in reversed(self.plans.items()):
            tried = [planned for planned in plan if planned.why_not is None]
            steps = dict(zip(tried, writer.steps_from([one.samples for one in tried], hider, identity), strict=True))
            if steps:
                files[name] = writer.ScenarioFile(
                    _TITLES[name], [steps.get(one) or _left_out(one) for one in plan], server
                )
        if "tools" in files and any(planned.why_not == "" for planned in self.plans["tools"]):
            files["tools"].note = "The calls in comments have not been made. Take out the # of those that are safe."
        return files


class _Line:
    """A connection that is made again after a call that got no answer."""

    def __init__(self, connect: Callable[[], Session], faults: dict[str, str]) -> None:
        self._connect, self._faults = connect, faults
        self.session = connect()

    def request(self, operation: Operation, arguments: Json) -> tuple[Json, Reply]:
        session = self.session
        reply = (
            session.list(operation.name) if operation.verb == "list" else session.request(*operation.request(arguments))
        )
        if reply.outcome not in ANSWERED:
            session.close()
            self.session = self._connect()
        return arguments, reply

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.session.close()
        self._faults |= {one.rule.id: one.message for one in judge(self.session.transcript) if one.rule.level == "fail"}


def _why_unreached(result: Result) -> str:
    if result.reply.outcome not in ANSWERED:
        return f"When it was tried, {result.reply.describe()}."
    if result.operation.verb == "read" and result.sent:
        return "Fill in the {...}."
    return "No call of it worked. Put in real arguments." if result.operation.properties else "It was refused."


def _left_out(planned: Planned) -> writer.Step:
    operation, arguments = planned.step.operation, plain_arguments(planned.step.operation.schema)
    summary = redact(str(operation.entry.get("description") or "")).strip().partition("\n")[0].partition(". ")[0]
    body = {operation.verb: operation.name, **({"with": arguments} if arguments and operation.verb != "read" else {})}
    return writer.Step(body, planned.why_not or summary[:110], is_active=False)
