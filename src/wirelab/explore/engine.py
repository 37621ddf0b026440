"""`wirelab fuzz`: learns a server's model, searches it for bugs, and confirms what it finds."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from time import monotonic, perf_counter

from wirelab._util.errors import Unreachable
from wirelab._util.text import printable
from wirelab.explore.confirming import Confirmation
from wirelab.explore.explorer import Explorer, TimeIsUp
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.model import Model
from wirelab.explore.operations import Operation, operations_in
from wirelab.explore.player import Player
from wirelab.explore.report import INTERRUPTED, NAME, Report
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.schedule import Schedule, bases_of, learn
from wirelab.explore.seeds import Seed, learn_offers
from wirelab.explore.steps import MARK, Marks
from wirelab.explore.tool_choice import ToolChoice, allows, check_choice
from wirelab.lab.opening import OpenTarget
from wirelab.oracles.registry import registered
from wirelab.program.loader import Scenario
from wirelab.protocol.revisions import NEWEST_HANDSHAKE
from wirelab.reports.record import RunRecord
from wirelab.reports.waivers import Waivers

DEFAULT_TIMEOUT = 10.0
DEFAULT_MIN_REACH = 50.0  # percent
LONGEST_SEARCH = 600.0  # seconds, without --duration

_RANDOM_UNTIL = 30.0  # seconds from the start, without --duration
_SECONDS_A_BARREN_ROUND = 10  # of --duration buy one more random round that turns up nothing new
_LEAST_SHRINKING = 60.0  # seconds, after the search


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
    duration: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    examples: Sequence[Scenario] = ()
    save: Path | None = None
    server: str | None = None  # its name in lab.yaml, for the scenarios that are saved
    waivers: Waivers = field(default_factory=Waivers)
    rerun: str = ""
    min_reach: float = DEFAULT_MIN_REACH
    explain: bool = False
    on_progress: Callable[[Progress], None] = lambda _: None

    def flags(self, sources: Sequence[Path], against: str | None) -> list[str]:
        """The words of a command line that searches in the same way. `sources` are where the examples came from."""
        tools = self.tools if isinstance(self.tools, str) else ",".join(sorted(self.tools))
        given = [("--tools", tools), *(("--from", str(path)) for path in sources), ("--against", against)]
        given += [("--seed", str(self.seed)), ("--duration", f"{self.duration:g}" if self.duration else None)]
        given += [("--min-reach", f"{self.min_reach:g}" if self.min_reach != DEFAULT_MIN_REACH else None)]
        return [word for name, value in given if value is not None for word in (name, value)]


def fuzz(target: OpenTarget, plan: Plan, against: OpenTarget | None = None) -> RunRecord:
    record, began = RunRecord(NAME, seed=plan.seed, tools=[]), perf_counter()
    with ExitStack() as stack:
        try:
            players = [_open(opened, plan, stack) for opened in (target, against) if opened]
        except Unreachable as error:
            Report(record, plan, target, target.flags.one_revision or NEWEST_HANDSHAKE).unreachable(error)
        else:
            _Search(Report(record, plan, target, players[0].session.revision), players, plan, stack).run()
    record.seconds = record.cases[0].seconds = round(perf_counter() - began, 3)
    return record


def was_interrupted(record: RunRecord) -> bool:
    """Ctrl-C ends the search with what is known by then, and the caller must end too."""
    return any(finding.rule == INTERRUPTED for finding in record.findings)


def _open(target: OpenTarget, plan: Plan, stack: ExitStack) -> Player:
    stack.enter_context(target.lab.in_use(exclusive=True))
    player = Player(target, Marks(plan.seed), plan.timeout)
    stack.callback(player.close)
    return player


class _Search:
    def __init__(self, report: Report, players: list[Player], plan: Plan, stack: ExitStack) -> None:
        self.report, self.plan, self.player, self.began = report, plan, players[0], monotonic()
        sandbox = Sandbox(f"fuzz-{plan.seed}")
        stack.callback(sandbox.close)
        for reference in players[1:]:
            # Each build has a scratch folder of its own, or one would find what the other wrote.
            other = Sandbox(f"fuzz-{plan.seed}-against")
            stack.callback(other.close)
            reference.moved = {sandbox.folders()[-1]: other.folders()[-1]}
        self.model = Model(Knowledge(sandbox))
        deadline = self.began + (plan.duration or LONGEST_SEARCH)
        self.explorer = Explorer(self.model, self.player, players[1] if players[1:] else None, deadline)
        self.explorer.on_play = lambda _: self._show_progress()
        self.listed: dict[tuple[str, str], Operation] = {}
        self.phase = "reach"
        self.is_complete = False  # the systematic pass came to its end
        self.ending: BaseException | None = None  # Ctrl-C, or why the server did not come back

    def run(self) -> None:
        seeds = self._seeds()
        try:
            with suppress(TimeIsUp):
                self._search(seeds)
        except (Unreachable, KeyboardInterrupt) as ending:
            self.ending = ending
        self.explorer.judge_batch()
        self._confirm()
        cut_short = not (self.is_complete or self.ending)
        self.report.sum_up(self.explorer, list(self.listed.values()), self.ending, cut_short)

    def _seeds(self) -> list[Seed]:
        allowed, listed, knowledge = self._operations(), list(self.listed.values()), self.model.knowledge
        check_choice(self.plan.tools, [operation.name for operation in listed if operation.verb == "call"])
        learn_offers(self.player.session, self.player.lists, allowed, knowledge)
        seeds = [Seed(scenario, allowed, listed) for scenario in self.plan.examples]
        for step in (step for seed in seeds for step in seed.examples):
            knowledge.learn_example(step.operation, step.arguments)
        if seeds and not any(seed.examples for seed in seeds):
            self.report.note("The scenarios of --from have no call that this server lists, so they taught nothing.")
        return seeds

    def _operations(self) -> list[Operation]:
        """Those that may be called, as the server lists them now."""
        if self.player.tally.calls:
            self.player.list_again()
        for operation in operations_in(self.player.lists):
            if not MARK.search(operation.name):  # a resource that a call of ours has made
                self.listed.setdefault((operation.verb, operation.name), operation)
        return [each for each in self.listed.values() if each.verb != "call" or allows(self.plan.tools, each.entry)]

    def _search(self, seeds: list[Seed]) -> None:
        explorer, duration = self.explorer, self.plan.duration
        learn(explorer, self._operations, [seed.case() for seed in seeds])
        schedule = Schedule(explorer, bases_of(self.model), registered().experiments)
        self.phase = "edges"
        schedule.systematic()
        self.phase, self.is_complete = "random", True
        explorer.deadline = self.began + (duration or _RANDOM_UNTIL)
        schedule.random(Random(self.plan.seed), max(1, int((duration or 0) / _SECONDS_A_BARREN_ROUND)))

    def _show_progress(self) -> None:
        model, calls = self.model, self.player.tally.calls.total()
        suspects = len(self.explorer.suspects)
        self.plan.on_progress(Progress(self.phase, calls, len(model.working), len(model.operations), suspects))

    def _confirm(self) -> None:
        """Confirms and reports each suspect, the gravest first. Once the search has been ended, nothing is played."""
        suspects = list(self.explorer.suspects.values())
        suspects.sort(key=lambda suspect: (suspect.problem.is_doubtful, suspect.problem.rule.level != "fail"))
        deadline = monotonic() + max(_LEAST_SHRINKING, (self.plan.duration or 0) / 2)
        self.phase = "shrinking"
        for suspect in suspects:
            if self.report.has_cause_of(suspect.problem):
                continue
            self._show_progress()
            found = Confirmation(suspect, self.explorer, deadline)
            try:
                if not self.ending:
                    found.run()
                    self.report.add(found, can_play=True)
                    continue
            except (Unreachable, KeyboardInterrupt) as ending:
                self.ending = ending
            if isinstance(self.ending, Unreachable) and suspect.problem.result.is_lost:
                found.was_repeated = True  # a server that stays down needs no second proof
            self.report.add(found, can_play=False)
        if isinstance(self.ending, Unreachable):
            self.report.note(printable(f"The server did not come back, so the search ended there: {self.ending}"))
