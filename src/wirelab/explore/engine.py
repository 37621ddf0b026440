"""`wirelab fuzz`: searches a server for bugs, confirms and shrinks what it finds, and fills in the run record."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic, perf_counter

from wirelab._util.errors import Unreachable
from wirelab._util.files import shown_path, write_file
from wirelab._util.text import count, one_line, printable, show_json
from wirelab.explore.cases import Problem
from wirelab.explore.examples import learn_offers, steps_in
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Operation, operations_in
from wirelab.explore.player import Player
from wirelab.explore.reach import Reach
from wirelab.explore.replicas import blame_replicas
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.saving import calls_of, scenario_of
from wirelab.explore.search import Search
from wirelab.explore.shrinking import Confirmed, Shrinker
from wirelab.explore.steps import MARK, Marks, Result
from wirelab.explore.tool_choice import ToolChoice, allows, check_choice
from wirelab.explore.trials import Trials
from wirelab.lab.opening import OpenTarget
from wirelab.oracles import rules
from wirelab.program.loader import SUFFIXES, Scenario
from wirelab.program.recording.hiding import Hider
from wirelab.protocol.revisions import NEWEST_HANDSHAKE
from wirelab.reports.record import CaseRecord, Finding, RunRecord, ToolRecord, case_id
from wirelab.reports.violations import finding_of
from wirelab.reports.waivers import Waivers

DEFAULT_DURATION = 30.0
DEFAULT_TIMEOUT = 10.0

_NAME = "fuzz"
_INTERRUPTED = "interrupted"
_LEAST_SHRINKING = 15.0  # seconds, after the search
_MOST_CALLS_SHOWN = 12
_ENDS_THE_SERVER = re.compile(r"(shut_?down|exit|quit|crash|(restart|stop|kill)[_-]?server)([_-]?server)?", re.I)


@dataclass(frozen=True)
class Progress:
    phase: str
    calls: int
    reached: int
    operations: int
    problems: int


@dataclass(frozen=True)
class Plan:
    tools: ToolChoice = "none"
    seed: int = 0
    duration: float = DEFAULT_DURATION
    timeout: float = DEFAULT_TIMEOUT
    examples: Sequence[Scenario] = ()
    save: Path | None = None
    server: str | None = None  # its name in lab.yaml, for the scenarios that are saved
    waivers: Waivers = field(default_factory=Waivers)
    rerun: str = ""
    on_progress: Callable[[Progress], None] = lambda _: None

    def flags(self, sources: Sequence[Path], against: str | None) -> list[str]:
        """The words of a command line that searches in the same way. `sources` are where the examples came from."""
        tools = self.tools if isinstance(self.tools, str) else ",".join(sorted(self.tools))
        given = [("--tools", tools), *(("--from", str(path)) for path in sources), ("--against", against)]
        given += [
            ("--seed", str(self.seed)),
            *[("--duration", f"{self.duration:g}")] * (self.duration != DEFAULT_DURATION),
        ]
        return [word for name, value in given if value is not None for word in (name, value)]


def fuzz(target: OpenTarget, plan: Plan, against: OpenTarget | None = None) -> RunRecord:
    record, began = RunRecord(_NAME, seed=plan.seed, tools=[]), perf_counter()
    with ExitStack() as stack:
        try:
            players = [_open(one, plan, stack) for one in (target, against) if one]
        except Unreachable as error:
            _unreachable(record, _case(record, target, target.flags.one_revision or NEWEST_HANDSHAKE, plan), error)
        else:
            _Run(record, Trials(*players), plan, stack).run()
    record.seconds = record.cases[0].seconds = round(perf_counter() - began, 3)
    return record


def was_interrupted(record: RunRecord) -> bool:
    """Ctrl-C ends the search with what is known by then, and the caller must end too."""
    return any(finding.rule == _INTERRUPTED for finding in record.findings)


def _open(target: OpenTarget, plan: Plan, stack: ExitStack) -> Player:
    stack.enter_context(target.lab.in_use(exclusive=True))
    player = Player(target, Marks(plan.seed), plan.timeout)
    stack.callback(player.close)
    return player


def _case(record: RunRecord, target: OpenTarget, revision: str, plan: Plan) -> CaseRecord:
    transport = target.endpoint.transport
    case = CaseRecord(case_id(_NAME, transport, revision), _NAME, printable(target.target.label), transport, revision)
    case.rerun = printable(plan.rerun)
    record.cases.append(case)
    return case


def _unreachable(record: RunRecord, case: CaseRecord, error: Unreachable) -> None:
    case.verdict, case.reason, case.log = "error", printable(str(error)), printable(error.log)
    record.findings.append(Finding("unreachable", "fail", str(error), case.id))


class _Run:
    def __init__(self, record: RunRecord, trials: Trials, plan: Plan, stack: ExitStack) -> None:
        self.record, self.trials, self.player, self.plan = record, trials, trials.player, plan
        self.case = _case(record, self.player.target, self.player.session.revision, plan)
        self.began = perf_counter()
        self.sandbox = Sandbox(f"fuzz-{plan.seed}")
        self.reach = Reach(Knowledge(self.sandbox))
        self.search = Search(trials, self.reach, plan.seed, plan.duration)
        self.listed: dict[tuple[str, str], Operation] = {}
        self.hider, self.keeps_scratch, self.is_interrupted = Hider(), False, False
        stack.callback(self.sandbox.close)
        if trials.reference:
            # Each build has a scratch folder of its own, or one would find what the other wrote.
            other = Sandbox(f"fuzz-{plan.seed}-against")
            stack.callback(other.close)
            trials.reference.moved = self.sandbox.folders()[-1], other.folders()[-1]

    def run(self) -> None:
        plan, knowledge, search = self.plan, self.reach.knowledge, self.search
        allowed = self._operations()
        check_choice(plan.tools, [one.name for one in self.listed.values() if one.verb == "call"])
        learn_offers(self.player.session, self.player.lists, allowed, knowledge)
        examples = [step for one in plan.examples for step in steps_in(one, list(self.listed.values()))]
        for step in examples:
            knowledge.learn_example(step.operation, step.arguments)
        playable = [step for step in examples if all(one.operation in allowed for one in (step, *step.setup))]
        if plan.examples and not examples:
            self._note("The scenarios of --from have no call that this server lists, so nothing was learnt from them.")
        search.on_progress = self._show_progress
        down = None
        try:
            search.run(self._operations, playable)
        except Unreachable as error:
            down = error
        except KeyboardInterrupt:
            self.is_interrupted = True
        for found in self._confirmed(down):
            self._report(found)
        if self.is_interrupted:
            self.case.verdict = "failed"
            self.record.findings.append(Finding(_INTERRUPTED, "fail", "the search was interrupted", self.case.id))
        if down and self.case.verdict == "passed":
            _unreachable(self.record, self.case, down)
        self._sum_up(has_ended_early=bool(down) or self.is_interrupted)

    def _operations(self) -> list[Operation]:
        """Those that may be called, as the server lists them now."""
        if self.player.calls:
            self.player.list_again()
        for operation in operations_in(self.player.lists):
            if not MARK.search(operation.name):  # a resource that a call of ours has made
                self.listed.setdefault((operation.verb, operation.name), operation)
        return [one for one in self.listed.values() if self._is_allowed(one)]

    def _is_allowed(self, operation: Operation) -> bool:
        if operation.verb != "call":
            return True
        return allows(self.plan.tools, operation.entry) and not _ENDS_THE_SERVER.fullmatch(operation.name)

    def _show_progress(self) -> None:
        search, calls = self.search, self.player.calls.total()
        reached = len(self.reach.working)
        self.plan.on_progress(Progress(search.phase, calls, reached, len(search.operations), len(search.suspects)))

    def _confirmed(self, down: Unreachable | None) -> Iterator[Confirmed]:
        """`down` is why the server did not come back, if it did not. Then nothing more can be tried."""
        suspects = sorted(
            self.search.suspects.values(), key=lambda one: (one.problem.rule.level != "fail", one.problem.is_doubtful)
        )
        deadline = monotonic() + max(_LEAST_SHRINKING, self.plan.duration / 2)
        self.search.phase, seen = "shrinking", set()
        for number, suspect in enumerate(suspects):
            problem, share = suspect.problem, (deadline - monotonic()) / min(len(suspects) - number, 3)
            if _root_of(problem) in seen:
                continue
            self._show_progress()
            shrinker = Shrinker(suspect, self.trials, self.reach, monotonic() + share)
            if not (down or self.is_interrupted):
                try:
                    shrinker.best = shrinker.run()
                except Unreachable as error:
                    down = error
                except KeyboardInterrupt:
                    self.is_interrupted = True
            found = replace(shrinker.best, was_repeated=True) if down and problem.rule is rules.CRASH else shrinker.best
            if (found.was_repeated or not problem.needs_repeating) and _root_of(found.problem) not in seen:
                seen.add(_root_of(found.problem))
                yield found
            elif not found.was_repeated and self.is_interrupted:
                self._note(f"Not confirmed: {problem.message}.")
            elif not found.was_repeated and problem.rule in (rules.HANG, rules.CRASH):
                self._note(f"Once, and not again, {problem.message}.")
        if down:
            self._note(f"The server did not come back, so the search ended there: {down}")

    def _report(self, found: Confirmed) -> None:
        problem, operation = found.problem, found.problem.operation
        tool = operation.name if operation.verb == "call" else None
        violation = problem.rule.broken(problem.message, *problem.frames[-1:], subject=operation.name, tool=tool)
        if self.plan.waivers.waives(replace(violation, revision=self.case.revision), self.case.id, None):
            return
        finding = finding_of(replace(violation, revision=self.case.revision), self.case.id, self.began)
        is_unproven = problem.rule is rules.CRASH and not found.was_repeated  # something else may have ended it
        finding.level = "warn" if problem.is_doubtful or is_unproven else problem.rule.level
        finding.step, finding.title, finding.cause = None, printable(operation.name), printable(problem.cause)
        finding.spec = "" if problem.rule in rules.family.rules and not problem.rule.spec else finding.spec
        calls = calls_of(found)
        lines = [*(_call_line(one) for one in calls[-_MOST_CALLS_SHOWN:]), *problem.details]
        if calls[_MOST_CALLS_SHOWN:]:
            lines.insert(0, f"after {count(len(calls) - _MOST_CALLS_SHOWN, 'earlier call')}:")
        if why := operation.misfit(problem.result.sent) if operation is problem.result.operation else None:
            lines.append(f"the arguments break the schema, and should be refused: {one_line(why, 120)}")
        if not found.was_repeated:
            again = "it did not happen again when these calls were repeated"
            lines.append("these calls were neither repeated nor cut down" if self.is_interrupted else again)
        if found.needs_more:
            lines.append("on a fresh server these calls did not show it: it needs something that earlier calls left")
        lines += [] if self.is_interrupted else blame_replicas(found, self.trials)
        if self.plan.save and problem.assertions is not None:
            finding.scenario = printable(shown_path(self._save(found, self.plan.save)))
            lines.append(f"saved: {finding.scenario}")
        finding.details = [printable(line) for line in lines]
        self.record.findings.append(finding)
        if finding.level == "fail":
            self.case.verdict = "failed"

    def _save(self, found: Confirmed, folder: Path) -> Path:
        """A file with other content is never overwritten: the user may have edited it."""
        note = f"Found by wirelab fuzz, with the seed {self.plan.seed}."
        text = scenario_of(found, self.plan.server, self.player.target.flags.identity, self.hider, note).text()
        if self.sandbox.scratch and str(self.sandbox.scratch) in text:
            self.keeps_scratch = True
            self.sandbox.keep()
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", found.problem.operation.name).strip("-")[:60]
        number = 1
        while (path := folder / f"{stem}-{found.problem.rule.id}{f'-{number}' * (number > 1)}{SUFFIXES[0]}").exists():
            with suppress(OSError):
                if path.read_bytes() == text.encode():
                    return path
            number += 1
        write_file(path, text)
        return path

    def _sum_up(self, has_ended_early: bool) -> None:
        player, search, listed = self.player, self.search, list(self.listed.values())
        tools = [one for one in listed if one.verb == "call"]
        allowed = [one for one in listed if self._is_allowed(one)]
        self.record.tools = [
            ToolRecord(printable(one.name), player.calls[one], player.succeeded[one]) for one in tools if one in allowed
        ]
        self._note(f"The seed was {self.plan.seed}: --seed {self.plan.seed} sends the same calls again.")
        if left := [one for one in tools if not allows(self.plan.tools, one.entry)]:
            how = "--tools read-only, --tools all or --tools NAME,..." if self.plan.tools == "none" else "--tools all"
            self._note(f"Skipped {len(left)} of {count(len(tools), 'tool')}: {how} allows calling them.")
        if ending := [one.name for one in tools if one not in left and one not in allowed]:
            self._note(f"Skipped {one_line(', '.join(ending))}, whose name says that it ends the server.")
        if others := [one for one in allowed if one.verb != "call"]:
            calls = sum(player.calls[one] for one in others)
            self._note(f"Prompts and resources: {count(calls, 'request')} to {len(others)} of them.")
        unreached = [one for one in allowed if not player.succeeded[one]]
        for operation in unreached:
            refusal = self.reach.refusals.get(operation)
            why = (refusal.text or refusal.reply.describe()) if refusal else "it was never called"
            self._note(f"Never reached {operation.label}: {one_line(why, 160)}")
        if unreached:
            self._note("What was never reached is not tested. --from gives it a scenario with a call that works.")
        if not search.is_complete and not has_ended_early:
            self._note(f"The {self.plan.duration:g} s ended before the systematic pass did: --duration gives it more.")
        if self.keeps_scratch:
            self._note(f"The scratch folder {self.sandbox.scratch} is kept, as a saved scenario uses it.")
        if self.hider.unset:
            self._note(f"Secrets were left out of the scenarios. Set {', '.join(self.hider.unset)} to run them.")

    def _note(self, text: str) -> None:
        self.record.notes.append(printable(text))


def _root_of(problem: Problem) -> object:
    """Problems that look different are still one finding if this is the same, such as two errors from one line."""
    if problem.place or problem.rule in (rules.CRASH, rules.DIFFERENCE):
        return problem.rule, problem.operation, problem.place
    return problem.key


def _call_line(result: Result) -> str:
    operation, step = result.operation, result.step
    what = operation.request(result.sent)[1].get("uri") or operation.name
    arguments = f" {show_json(result.sent, 300)}" if operation.verb in ("call", "prompt") else ""
    return f"{operation.verb} {one_line(what)}{arguments}{f', {step.copies} at once' * (step.copies > 1)}"
