"""`wirelab fuzz`: learns a server's model, searches it for bugs, and confirms what it finds."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from time import monotonic, perf_counter

from wirelab._util.errors import Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.explore.confirming import Confirmation
from wirelab.explore.explorer import Explorer, Suspect
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.learning import learn
from wirelab.explore.model import Model
from wirelab.explore.operations import Operation, operations_in
from wirelab.explore.player import Player, TimeIsUp
from wirelab.explore.report import INTERRUPTED, NAME, Report, by_cause
from wirelab.explore.sandbox import Sandbox
from wirelab.explore.schedule import Schedule, bases_of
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
# Backstops, which the headline names if one is met. The work is counted, so that any machine does the same.
LONGEST_SEARCH = 600.0  # seconds, without --duration
LONGEST_CONFIRMING = 300.0  # seconds after the search, or --duration if that is longer
SHRINKING_SHARE = 1 / 2  # of the time for confirming; the rest is kept so that every suspect gets its turn

_SECONDS_A_BARREN_ROUND = 5  # of --duration buy one more random round that turns up nothing new
_COPIES = 2  # the same on every machine, so that a seed gives the same findings; one client cannot keep more busy
_FEWEST_SHARED = 4  # calls to vary, below which a second copy is not worth its start
_MOST_SHOWINGS = 3  # of one cause that are tried, until one is confirmed
_MOST_RESTARTS = 40  # of one copy while confirming, after which none is spent on a program that is short already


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
        self.report, self.plan, self.player, self.stack, self.began = report, plan, players[0], stack, monotonic()
        sandbox = Sandbox(f"fuzz-{plan.seed}", self.player.files)
        stack.callback(sandbox.close)
        self.model = Model(Knowledge(sandbox))
        self.player.permits = self.model.knowledge.caution.permits
        for reference in players[1:]:
            reference.follow(self.player)
            if not sandbox.files:  # each build has a scratch folder of its own, or one would find what the other wrote
                other = Sandbox(f"fuzz-{plan.seed}-against")
                stack.callback(other.close)
                reference.moved = {sandbox.folders()[-1]: other.folders()[-1]}
        self.explorers: list[Explorer] = []  # one for each copy of the server
        self._threads: list[threading.Thread] = []
        self._left_over: list[Callable[[Explorer], None]] = []  # background work for which no copy could be had
        self.explorer = self._explorer(*players)
        self._searchers = [self.explorer]  # those of them that share the search, and confirm its suspects
        self.listed: dict[tuple[str, str], Operation] = {}
        self.phase = "reach"
        self.is_finished = False  # the systematic pass is and, without --duration, the random round too
        self._was_hurried = False
        self._next_mark = ""  # after learning, which has left those that an earlier run stored
        self.ending: BaseException | None = None  # Ctrl-C, or why the server did not come back

    def _explorer(self, player: Player, reference: Player | None = None) -> Explorer:
        explorer = Explorer(self.model, player, reference, self.began + (self.plan.duration or LONGEST_SEARCH))
        explorer.on_play = lambda _: self._show_progress()
        explorer.in_background = self._in_background
        self.explorers.append(explorer)
        return explorer

    def run(self) -> None:
        seeds = self._seeds()
        with self._noting_the_end():
            with suppress(TimeIsUp):
                learn(self.explorer, self._operations, [seed.case() for seed in seeds])
                self._next_mark = copy(self.player.marks).new()
                self._search()
                self._finish_background()
            self.explorer.judge_batch()
        self._confirm()
        if isinstance(self.ending, Unreachable):
            self.report.note(f"The server did not come back, so the search ended there: {self.ending}")
        is_unlearnt = not self._next_mark
        self.report.sum_up(self.explorer, list(self.listed.values()), self.ending, is_unlearnt)
        if not (self.is_finished or self.ending):
            say = self.report.not_begun if is_unlearnt else self.report.cut_short
            say(self.plan.duration or LONGEST_SEARCH)
        self.report.name_the_slow(self.player.tally.slow)
        if self._was_hurried:
            self.report.record.seen.append("time ended before shrinking did")

    @contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        try:
            yield
        except (Unreachable, KeyboardInterrupt) as ending:
            self.ending = self.ending or ending
            for explorer in self.explorers:
                explorer.deadline = 0

    def _seeds(self) -> list[Seed]:
        allowed, listed, knowledge = self._operations(), list(self.listed.values()), self.model.knowledge
        check_choice(self.plan.tools, [operation.name for operation in listed if operation.verb == "call"])
        learn_offers(self.player.session, self.player.lists, allowed, knowledge)
        seeds = [Seed(scenario, allowed, listed, self.player.files) for scenario in self.plan.examples]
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

    def _search(self) -> None:
        """Deals the calls and the experiments out to the copies. Which gets what rests only on the lists."""
        bases, experiments, explorer = bases_of(self.model), registered().experiments, self.explorer
        is_isolable = self.player.files and not (explorer.reference or self.model.knowledge.caution.is_needed)
        copies = (
            _COPIES if is_isolable and len(bases) >= _FEWEST_SHARED and not explorer.target.why_not_isolated() else 1
        )
        shares = [Schedule(self.model, bases[number::copies], experiments[number::copies]) for number in range(copies)]
        self.phase, finished = "edges", set[int]()

        def search(number: int, own: Explorer) -> None:
            with suppress(TimeIsUp):
                shares[number].systematic(own)
                self.phase = "random"
                finished.update([number] if self.plan.duration else [])
                rounds = max(1, int((self.plan.duration or 0) / _SECONDS_A_BARREN_ROUND))
                shares[number].random(Random(f"{self.plan.seed} {number}"), rounds)
                finished.add(number)
            own.judge_batch()

        def search_beside(number: int) -> bool:
            with self._noting_the_end():
                if own := self._copy(number) if number else explorer:
                    self._searchers += [own] if number else []
                    search(number, own)
                    return True
            return False

        for number, was_searched in enumerate(side_by_side(search_beside, range(copies))):
            if not was_searched and not self.ending:  # the server cannot run beside itself, so it stands in for a copy
                explorer.refresh(always=True)
                explorer.player.marks = Marks(self.plan.seed + number)
                search(number, explorer)
        self.is_finished = len(finished) == copies

    def _in_background(self, work: Callable[[Explorer], None]) -> None:
        def run(number: int) -> None:
            if self.player.target.why_not_isolated() or not (own := self._copy(number)):
                self._left_over.append(work)
                return
            with self._noting_the_end(), suppress(TimeIsUp):
                work(own)

        self._threads.append(thread := threading.Thread(target=run, args=[_COPIES + len(self._threads)], daemon=True))
        thread.start()

    def _finish_background(self) -> None:
        for thread in self._threads:  # a wait that is under way says nothing unless it outlasts a usual time-out
            thread.join(max(0.0, self.explorer.deadline + 2 * self.plan.timeout - monotonic()))
        if any(thread.is_alive() for thread in self._threads):
            self.report.note("Time ended before the slowest probes did, such as the wait for a silent API.")
        for work in self._left_over:
            work(self.explorer)

    def _copy(self, number: int) -> Explorer | None:
        try:
            target = self.stack.enter_context(self.player.target.isolated())
            player = Player(target, Marks(self.plan.seed + number), self.plan.timeout, self.player.tally)
        except Unreachable:
            return None
        self.stack.callback(player.close)
        player.follow(self.player)
        return self._explorer(player)

    def _show_progress(self) -> None:
        model, calls = self.model, sum(self.player.tally.calls.copy().values())
        suspects = sum(len(explorer.suspects) for explorer in self.explorers)
        self.plan.on_progress(Progress(self.phase, calls, len(model.working), len(model.operations), suspects))

    def _confirm(self) -> None:
        """Confirms one suspect of each cause, the gravest first. Once the search has been ended, nothing is played."""
        explorers = dict.fromkeys([*self._searchers, *self.explorers])
        suspects = [suspect for explorer in explorers for suspect in list(explorer.suspects.values())]
        # Before they are grouped, so that one which a baseline accepts cannot hide another tool's.
        suspects = [suspect for suspect in suspects if self.plan.waivers.update or not self._is_waived(suspect)]
        suspects.sort(key=lambda each: (each.problem.is_doubtful, each.problem.rule.level != "fail", each.doubt))
        groups, copies = by_cause(suspects), len(self._searchers)
        seconds = max(LONGEST_CONFIRMING, self.plan.duration or 0)
        deadline = monotonic() + seconds * SHRINKING_SHARE
        for explorer in self._searchers:
            explorer.player.deadline = monotonic() + seconds
        found = [Confirmation(group[0], self.explorer, deadline) for group in groups]
        self.phase = "shrinking"

        def confirm(number: int) -> None:
            own = self._searchers[number]
            most_restarts = own.player.restarts + _MOST_RESTARTS * _COPIES // copies
            for index in range(number, len(groups), copies):
                # So that a finding's words rest neither on the copy, nor on how many calls came before.
                own.player.marks = Marks(f"{self._next_mark} {groups[index][0].problem.key}")
                for suspect in groups[index][:_MOST_SHOWINGS] if not self.ending else ():
                    self._show_progress()
                    found[index] = Confirmation(suspect, own, deadline, own.player.restarts < most_restarts)
                    found[index].run(will_save=bool(self.plan.save))
                    if found[index].is_reportable or found[index].is_out_of_time:
                        break

        with self._noting_the_end():
            side_by_side(confirm, range(copies))
        for confirmation, group in zip(found, groups, strict=True):
            if isinstance(self.ending, Unreachable) and confirmation.problem.result.is_lost:
                confirmation.was_repeated = True  # a server that stays down needs no second proof
            names = dict.fromkeys(suspect.problem.operation.name for suspect in group)
            self.report.add(confirmation, [name for name in names if name != confirmation.problem.operation.name])
            for suspect in group if self.plan.waivers.update and confirmation.is_reportable else ():
                self._is_waived(suspect)  # which gives each tool an entry of its own
        self._was_hurried = any(confirmation.was_hurried for confirmation in found)
        self.report.unconfirmed([each.problem for each in found if each.is_out_of_time], seconds)

    def _is_waived(self, suspect: Suspect) -> bool:
        problem = suspect.problem
        violation = problem.rule.broken(problem.message, subject=problem.operation.name, cause=problem.cause)
        return self.plan.waivers.waives(violation, self.report.case.id, None)
