"""`wirelab init`: explores a server, and then writes the calls that worked as starter scenarios.

The calls are put into one program for each file. That is played three times, as `run` will play it, and what stays the
same becomes its assertions.
"""

import math
import re
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from string import ascii_lowercase
from time import monotonic, sleep
from typing import Any

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact
from wirelab.explore.explorer import Explorer
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.learning import reach_all
from wirelab.explore.model import Model
from wirelab.explore.operations import Json, Operation, Role, operations_in, read_lists
from wirelab.explore.player import Player
from wirelab.explore.results import Result
from wirelab.explore.sandbox import FILE, Sandbox, make_file
from wirelab.explore.saving import file_content
from wirelab.explore.seeds import learn_offers
from wirelab.explore.steps import Marks, Step, copied, mapped, with_setup
from wirelab.explore.tool_choice import ToolChoice, allows, check_choice
from wirelab.explore.values import plain_arguments
from wirelab.lab.opening import OpenTarget
from wirelab.program.recording import writer
from wirelab.program.recording.hiding import Hider, secrets_in
from wirelab.program.recording.observation import ANSWERED, Observation
from wirelab.program.recording.yaml_text import Filled, escaped
from wirelab.protocol.session import Session

_TITLES = {
    "resources": "The resources are listed and can be read",
    "prompts": "The prompts are listed and can be filled in",
    "tools": "The tools are listed and answer",
}
_FILE_OF = {"read": "resources", "prompt": "prompts", "call": "tools"}
_MOST_TRIED = 10  # templates, and prompts
_ROUNDS = 3
_CLOCK_TICK = 1.1  # so that a time in whole seconds shows itself
# Each is as long as a mark, so it fits wherever one does.
_WORDS = "specimen notebook umbrella daffodil mountain sandwich elephant lavender triangle festival squirrel envelope"
_FOLDER = re.compile(r"\$\{files\.\w+\}")


class _Words(Marks):
    """Ordinary words in place of marks, and the same ones in each round."""

    def __init__(self, must_be_unused: bool) -> None:
        self._numbers, self._must_be_unused = count(), must_be_unused

    def new(self) -> str:
        words = _WORDS.split()
        lap, place = divmod(next(self._numbers), len(words))
        if not (lap or self._must_be_unused):  # a real thing could be called `notebook`
            return words[place]
        return f"{words[place][:5]}q{ascii_lowercase[lap // 26 % 26]}{ascii_lowercase[lap % 26]}"


@dataclass
class _Program:
    steps: list[Step]
    rounds: dict[object, list[Result]] = field(default_factory=dict)  # by the key of each step
    left_out: dict[Operation, str] = field(default_factory=dict)  # why; empty if --tools does not allow it


class Starter:
    def __init__(self, choice: ToolChoice) -> None:
        self._choice = choice
        self.programs: dict[str, _Program] = {}  # by file
        self.faults: dict[str, str] = {}  # the protocol rules that the server broke meanwhile
        self.unreached: dict[str, str] = {}  # what the server said to each operation of which no call worked
        self._folders: dict[str, str] = {}  # the word that stands for each ${files.NAME} while assertions are made

    @property
    def has_skipped_tools(self) -> bool:
        return "tools" in self.programs and "" in self.programs["tools"].left_out.values()

    def plan(self, session: Session) -> None:
        """Decides which files there will be. Calls no tool."""
        lists = read_lists(session)
        check_choice(self._choice, [tool["name"] for tool in lists.get("tools", ())])
        self._lists = {kind: found if kind == "tools" else found[:_MOST_TRIED] for kind, found in lists.items()}
        self._operations = list(operations_in(self._lists))
        for name in _TITLES:
            kinds = [kind for kind in ((name, "templates") if name == "resources" else (name,)) if lists.get(kind)]
            self.programs |= {name: _Program([Step(Operation("list", kind)) for kind in kinds])} if kinds else {}
        if not self.programs:
            raise WirelabError("the server lists no tools, resources or prompts, so there is nothing to write about")

    def try_out(self, target: OpenTarget, revisions: list[str], own_files: Sequence[Path]) -> None:
        """`own_files` are those that are about to be written, which a tool that lists the folder will show."""
        player = Player(target, Marks(secrets.randbits(32)), target.flags.timeout, revision=revisions[0], answers=False)
        with closing(player):
            self._files, model = player.files, self._explore(player)
            self._arrange(model)
            self._is_isolated = bool(player.has_changed_files or any(map(_names_files, model.working.values())))
            first_ended, is_cautious = 0.0, model.knowledge.caution.is_needed
            has_tools = any(step.operation.verb == "call" for step in self.programs.get("tools", _Program([])).steps)
            for number in range(-1 if has_tools else 0, _ROUNDS):
                if number == _ROUNDS - 1:
                    sleep(max(0.0, first_ended + _CLOCK_TICK - monotonic()))
                if number > 0 and not self._is_isolated:
                    # So that no count or made-up id is pinned which holds only beside what the search has left.
                    target.lab.relays.begin_case()
                    player.marks = Marks(secrets.randbits(32))
                    player.play(with_setup(step for step in model.users() if step.operation.role is Role.MAKE))
                # The last round is on fresh data, as a list that the search has filled would seem to have one length.
                keeps_data = not self._is_isolated and number < _ROUNDS - 1
                player.restart(revisions[max(number, 0) % len(revisions)], keeps_data)
                for path in own_files:
                    if player.files and not path.exists():
                        make_file(player.files, {"path": player.files.translated(str(path.absolute())), "text": ""})
                player.marks = _Words(is_cautious) if number >= 0 else player.marks
                self._round(player, number)
                first_ended = monotonic() if number == 0 else first_ended

    def _explore(self, player: Player) -> Model:
        for operation in self._operations:
            if operation.verb == "call" and not allows(self._choice, operation.entry):
                self.programs["tools"].left_out[operation] = ""
            elif operation.verb == "call" and any(secrets_in(plain_arguments(operation.schema))):
                self.programs["tools"].left_out[operation] = "It takes a secret: give one, as ${env.NAME}."
        allowed = [each for each in self._operations if each not in self.programs[_FILE_OF[each.verb]].left_out]
        # A scenario is kept, so it has no use for a scratch folder that is not.
        model = Model(Knowledge(Sandbox(files=player.files)))
        player.permits = model.knowledge.caution.permits
        learn_offers(player.session, self._lists, allowed, model.knowledge)
        reach_all(Explorer(model, player, None, math.inf), lambda: allowed, ())
        for operation in (operation for operation in allowed if operation not in model.working):
            refusal = model.reach.refusals.get(operation)
            self.unreached[operation.label] = (refusal.text or refusal.reply.describe()) if refusal else "none was safe"
            why = _why_unreached(operation, refusal)
            if player.files and (line := player.tally.walled.get(operation)):
                self.unreached[operation.label] = line
                why = f"The disposable files may have refused it. {player.files.remedy}"
            self.programs[_FILE_OF[operation.verb]].left_out[operation] = why
        player.take_violations()  # those of calls that were only tried
        return model

    def _arrange(self, model: Model) -> None:
        """One call of each operation, a write with all its options. Things are made first, and removed last."""
        steps = list[Step]()
        for step in sorted(model.working.values(), key=lambda step: step.operation.role is not Role.MAKE):
            fullest, operation = model.fullest_of(step), step.operation
            is_full = operation.writes and operation.role is not Role.REMOVE and not any(secrets_in(fullest.arguments))
            steps.append(fullest if is_full else step)
        changed = {each.key for step in steps if step.operation.role is Role.CHANGE for each in step.setup}
        reads = [step for step in steps if step.operation.role is Role.READ and step.operation.verb == "call"]
        later = [read.again() for read in reads if any(each.key in changed for each in read.setup)][:3]
        removals = sorted((step for step in steps if step.operation.role is Role.REMOVE), key=lambda s: -len(s.setup))
        for step in [*(step for step in steps if step.operation.role is not Role.REMOVE), *later, *removals]:
            needs_tools = any(each.operation.verb == "call" for each in step.setup)
            self.programs["tools" if needs_tools else _FILE_OF[step.operation.verb]].steps.append(step)
        for program in self.programs.values():
            program.steps = with_setup(program.steps)

    def _round(self, player: Player, number: int) -> None:
        """Tools come last, so that the others meet the server as their own scenarios will: untouched."""
        is_rehearsal = number < 0
        for program in self.programs.values():
            if number == 0:  # under `run`, each scenario meets stubs that have been sent nothing
                player.target.lab.relays.begin_case()
            program.steps.sort(
                key=lambda step: step.operation.verb != FILE
            )  # a scenario's files are there from the start
            trace = player.play(program.steps, patient=True)
            for lost in (
                result for result in trace.new if result.operation.is_request and result.reply.outcome not in ANSWERED
            ):
                program.left_out[lost.operation] = _why_unreached(lost.operation, lost)
            if is_rehearsal:
                # A step whose thing an earlier one has moved or used up gets a thing of its own.
                failed = [step for step in program.steps if step.setup and not trace.worked(step)]
                own = [each for step in failed for each in copied(with_setup([step]))]
                program.steps = with_setup([*(step for step in program.steps if step not in failed), *own])
            for result in trace.new if not is_rehearsal else ():
                program.rounds.setdefault(result.step.key, []).append(result)
            program.steps = [step for step in program.steps if step.operation not in program.left_out]
            if player.is_broken:
                player.restart()
        violations = [*player.opening_violations(), *(violation for _, violation in player.take_violations())]
        self.faults |= {found.rule.id: found.message for found in violations if found.rule.level == "fail"}

    def files(self, server: str, hider: Hider, identity: str | None) -> dict[str, writer.ScenarioFile]:
        files = {}
        for name, program in reversed(self.programs.items()):
            played = [program.rounds[step.key] for step in program.steps if step.key in program.rounds]
            samples = [list(map(self._observation, results)) for results in played if results[0].operation.verb != FILE]
            steps = writer.steps_from(samples, hider, identity)
            for step in steps:
                step.body = self._with_variables(step.body)
            made = [self._masked(results[0].sent) for results in played if results[0].operation.verb == FILE]
            head: Json = {"files": self._with_variables({file["path"]: file_content(file) for file in made})}
            needs_own = (
                made or "${files." in str([step.body for step in steps]) or (name == "tools" and self._is_isolated)
            )
            comments = [
                _left_out(each, program.left_out[each]) for each in self._operations if each in program.left_out
            ]
            if steps:
                keys = {"isolated": bool(needs_own), **head}
                files[name] = writer.ScenarioFile(_TITLES[name], [*steps, *comments], server, keys=keys)
        if "tools" in files and self.has_skipped_tools:
            files["tools"].note = "The calls in comments have not been made. Take out the # of those that are safe."
        return files

    def _observation(self, result: Result) -> Observation:
        operation, sent = result.operation, self._masked(result.sent)
        subject = operation.request(sent)[1].get("uri", operation.name)
        seen = Observation(operation.verb, subject, {} if operation.verb == "read" else sent, result.reply)
        seen.tool = operation.entry
        if self._is_isolated and operation.verb == "call":
            seen.document = self._masked(seen.document)
        return seen

    def _masked(self, value: Any) -> Any:
        """With a plain word for each of the server's folders, whose paths are others on another machine."""

        def word(variable: re.Match[str]) -> str:
            return self._folders.setdefault(variable[0], f"wirelabfolder{ascii_lowercase[len(self._folders) % 26]}")

        files = self._files
        return (
            mapped(value, lambda leaf: _FOLDER.sub(word, files.portable(leaf)) if isinstance(leaf, str) else leaf)
            if files
            else value
        )

    def _with_variables(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._with_variables(key): self._with_variables(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._with_variables, value))
        for variable, word in self._folders.items():
            value = (
                Filled(escaped(value).replace(word, variable)) if isinstance(value, str) and word in value else value
            )
        return value


def _names_files(step: Step) -> bool:
    return any(each.operation.verb == FILE for each in step.setup)


def _why_unreached(operation: Operation, result: Result | None) -> str:
    if result and result.reply.outcome not in ANSWERED:
        return f"When it was tried, {result.reply.describe()}."
    if operation.verb == "read" and operation.properties:
        return "Fill in the {...}."
    return "No call of it worked. Put in real arguments." if operation.properties else "It was refused."


def _left_out(operation: Operation, why: str) -> writer.DraftStep:
    arguments = plain_arguments(operation.schema)
    summary = redact(str(operation.entry.get("description") or "")).strip().partition("\n")[0].partition(". ")[0]
    body = {operation.verb: operation.name, **({"with": arguments} if arguments and operation.verb != "read" else {})}
    return writer.DraftStep(body, why or summary[:110], is_active=False)
