"""Plays programs on one copy of a server, through the executor that `run` uses, and watches what each step does.

A program is sent a step at a time, each filled in from the results so far, and goes on after a refusal. The server is
started again when it dies or hangs. Frames are kept only until the protocol's rules have read them, a batch at a time.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from time import monotonic, sleep

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab._util.source import Source
from wirelab._util.validation import validate
from wirelab.explore.operations import Json, Lists, Operation, read_lists
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import FILE
from wirelab.explore.saving import DEFAULT_ANSWER, as_data, body_of
from wirelab.explore.steps import Marks, Step, numbered
from wirelab.lab.opening import OpenTarget
from wirelab.oracles.server_log import ServerLog
from wirelab.program.loader import Scenario
from wirelab.program.model import ScenarioModel
from wirelab.program.recording.yaml_text import Filled
from wirelab.program.runner.answers import scripted
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.executor import Executor, StepResult
from wirelab.program.runner.isolation import FileWatch
from wirelab.program.runner.upstream import Upstream
from wirelab.program.senders import Context
from wirelab.program.steps import ScenarioStep
from wirelab.program.variables import Scopes
from wirelab.protocol.busy import throttled, until_not_busy
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules import Violation, judge
from wirelab.protocol.session import Session
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript

_LEAST_PATIENCE = 3.0  # seconds
_PATIENCE_FACTOR = 20  # times the slowest answer so far
_BATCH_FRAMES, _BATCH_BYTES = 1000, 4 * limits.MIB
_FRAMES_A_TOOL = 20  # the rules read the lists again with each batch, so a long list needs long batches


class TimeIsUp(Exception):
    """The search has used its time, or confirming has."""


class Tally:
    """How often each operation was called and worked, and how long it took, on all copies of one server."""

    def __init__(self) -> None:
        self.calls: Counter[Operation] = Counter()
        self.succeeded: Counter[Operation] = Counter()
        self.slowest: dict[Operation, float] = {}  # of the answers since it first worked
        self.quickest: dict[Operation, float] = {}  # of the calls that worked
        self.slow: set[Operation] = set()  # those that got fewer calls for it, which is all that the clock decides
        self.walled: dict[Operation, str] = {}  # a line which shows that the disposable files refused it something
        self._lock = threading.Lock()

    def add(self, result: Result, is_typical: bool) -> None:
        operation, seconds = result.operation, result.reply.seconds
        with self._lock:
            self.calls[operation] += 1
            self.succeeded[operation] += result.worked
            if result.worked:
                self.quickest[operation] = min(self.quickest.get(operation, seconds), seconds)
            if operation in self.quickest and is_typical and not result.is_lost:
                self.slowest[operation] = max(self.slowest.get(operation, 0), seconds)


class Player:
    def __init__(
        self,
        target: OpenTarget,
        marks: Marks,
        timeout: float,
        tally: Tally | None = None,
        revision: str | None = None,
        answers: bool = True,
    ) -> None:
        """Connects. Raises Unreachable, as each method does if the server does not come back."""
        self.target, self.marks, self.timeout, self.tally = target, marks, timeout, tally or Tally()
        self.permits: Callable[[Result], bool] = lambda _: True  # whether a step, filled in, is safe to send
        self.moved: dict[str, str] = {}  # each folder that steps name, and where this copy has it
        self.is_changed = False  # a call may have changed the server's data since it started
        self.is_broken = False
        self.restarts = 0
        self.deadline = float("inf")  # after which no step is sent and nothing is restarted
        self.has_fresh_data = True  # the last restart put the data back as it was at first
        self.has_changed_files = False  # at any time
        self._revision, self._answer = revision, DEFAULT_ANSWER if answers else None
        self._results: list[list[Result]] = []  # a frame's `step` is the place here of its call, or of its group
        self._violations: list[tuple[Result, Violation]] = []
        self._bytes, self._has_stubbed = 0, False
        # What the executor and the connections are told of the steps to come.
        self._outline = _compiled([{"call": "any", "progress": True, "answer": self._answer}])
        self._connect()

    def _connect(self) -> None:
        target = self.target
        self._tracer = target.flags.make_tracer() if target.flags.trace and target.flags.make_tracer else None
        self._frames, self._opening = list[Frame](), list[Frame]()
        self.session: Session = target.connect(
            self._revision,
            recording=False,
            on_frame=self._keep,
            capabilities=self._outline.capabilities,
            answer=scripted(self._answer) if self._answer else None,
        )
        self._revision = self.session.revision
        self._connections = Connections(target.connector(), self._outline, self._revision, under_load=True)
        self._connections.adopt(self.session)
        self._context = Context(self._connections, lab=target.lab, timeout=self._connections.connector.timeout)
        self._log = ServerLog(lambda: self.session.log() or target.lab.log(target.endpoint))
        self.lists: Lists = {}
        self.list_again()
        self.files, self.new_files = target.files, 0
        if self.files:
            self.files.changes()  # what it writes as it starts is no call's doing

    def list_again(self) -> None:
        """The rules read each batch of calls after these lists, to know the tools' schemas."""
        self._judge()
        known, self.lists = self.lists, read_lists(self.session)
        self._opening += self._frames if self.lists != known or not self._opening else []
        self._frames, self._bytes = [], 0

    def _keep(self, frame: Frame) -> None:
        if self._tracer:
            self._tracer(frame)
        frame.step = len(self._results)
        self._frames.append(frame)
        self._bytes += len(frame.data)

    def follow(self, first: "Player") -> None:
        """Makes this a further copy or build, for steps that were made for the first and name its folders."""
        self.permits = first.permits
        ours, theirs = (player.files.variables if player.files else {} for player in (self, first))
        self.moved |= {path: ours[name] for name, path in theirs.items() if ours.get(name, path) != path}

    @property
    def can_restart(self) -> bool:
        target = self.target
        return (
            target.endpoint.transport == STDIO or target.endpoint in target.lab.servers or bool(target.endpoint.reset)
        )

    def restart(self, revision: str | None = None, keeps_data: bool = False) -> None:
        """Connects again, to a new process with fresh data as far as Wirelab can see to that."""
        self._check_time()
        self._judge()
        self.close()
        self._revision, self.restarts = revision or self._revision, self.restarts + 1
        self.has_fresh_data = (self.is_broken or not keeps_data) and self.target.fresh_data()
        self._connect()
        self.is_changed = self.is_broken = False

    def _check_time(self) -> None:
        if monotonic() > self.deadline:
            raise TimeIsUp

    def close(self) -> None:
        if self.is_broken and self.target.endpoint.transport == STDIO:
            self.session.transport.cut()
        self._connections.close()

    def play(self, steps: Iterable[Step], known: Trace | None = None, patient: bool = False) -> Trace:
        """Sends those of the steps that are not in `known`, as far as they can be filled in and are safe.

        Unless it is `patient`, a call is given up long before the time-out if its tool has always answered quickly.
        """
        trace = Trace(known)
        trace.revision, trace.moved, trace.files = self.session.revision, self.moved, self.files
        executor = Executor(self._outline, self._connections, self._context, whole_documents=False)
        executor.upstream = Upstream(self.target.lab, (), self._connections.note)
        self._has_stubbed = False
        try:
            for results in trace.due(steps, self.marks, self.permits):
                self._check_time()
                self._has_stubbed |= results[0].operation.verb == "stub"
                self._send(results, executor, patient)
                if self.is_broken:
                    break
        finally:
            self.new_files += sum(result.operation.verb == FILE for result in trace.new)
            if self._has_stubbed:
                with suppress(Unreachable):
                    executor.upstream.reset()
        return trace

    def _send(self, results: list[Result], executor: Executor, patient: bool) -> None:
        """Sends one step, or those of one group, and gives each result what was seen."""
        first = results[0]
        if first.step.pause:
            sleep(first.step.pause)
        steps, variables = self._as_scenario(results, patient)
        played = until_not_busy(lambda: executor.play_group(steps, Scopes(variables)), _throttlings)
        changed = {change.path: change for change in self.files.changes()} if self.files else None
        self.new_files += sum({"added": 1, "removed": -1}.get(change.change, 0) for change in (changed or {}).values())
        self.is_changed |= bool(changed)
        self.has_changed_files |= bool(changed)
        for result, step in zip(results, played, strict=True):
            result.changed = changed
            self._take(result, step)
        if failed := [each for result in results for each in result.copies or [result] if not each.worked]:
            log = self._log.about(failed[0], patient) if self.can_restart else ""
            for result in failed:
                result.log = log
                if self.files and (line := self.files.explains(result.text, log)):
                    self.tally.walled.setdefault(result.operation, line)
        self._results.append(results)

    def _as_scenario(self, results: list[Result], patient: bool) -> tuple[list[ScenarioStep], Json]:
        """The steps for the executor, and their variables. A plain call is compiled once, not for each value."""
        first = results[0]
        if first.operation.verb == "call" and not (results[1:] or first.keys or first.step.copies > 1):
            return _plain_call(first.operation.name, self._patience(first, patient)["timeout"]), {"with": first.sent}
        bodies = [self._patience(result, patient) | body_of(result, result.sent, result.keys) for result in results]
        return _compiled([{"together": bodies}] if bodies[1:] else bodies).steps, {}

    def _patience(self, result: Result, patient: bool) -> Json:
        """Until a tool has answered once, nothing says how long it should take."""
        step, slowest = result.step, self.tally.slowest.get(result.operation)
        if not step.operation.is_request:
            return {}
        seconds = self.timeout if slowest is None or patient else max(_LEAST_PATIENCE, _PATIENCE_FACTOR * slowest)
        copies = 1 if step.in_turn else step.copies
        timeout = min(min(seconds, self.timeout) * copies**0.5, limits.SECONDS)
        return {"timeout": timeout, "progress": step.operation.verb == "call"}

    def _take(self, result: Result, played: StepResult) -> None:
        operation, arguments = result.operation, result.sent
        result.usual_seconds = self.tally.quickest.get(operation, 0.0)
        copies = [result, *(replace(result) for _ in played.attempts[1:])]
        for index, (copy, attempt) in enumerate(zip(copies, played.attempts, strict=True)):
            copy.reply, copy.attempt = attempt.reply, attempt
            copy.sent = numbered(arguments, index) if result.step.copies > 1 else arguments
            self.is_broken |= copy.is_lost
            if operation.is_request:
                self.tally.add(copy, is_typical=result.step.copies == 1 and not self._has_stubbed)
        result.copies = copies if result.step.copies > 1 else []
        self.is_changed |= not operation.is_harmless or operation.verb == FILE

    def failures_in(self, steps: list[Json], head: Json) -> tuple[list[int], list[Violation]]:
        """Plays a whole scenario as `run` would. Gives the numbers of the steps that fail, and the broken rules."""
        self._judge()
        scenario = _compiled(steps, head)
        if self.files:
            scenario = scenario.with_folders(self.files.variables)
            for path, content in scenario.files_to_make():
                self.files.write(path, content)
        watch = FileWatch(self.files) if self.files else None
        played = list(Executor(scenario, self._connections, self._context, files=watch).play())
        self.is_changed = True
        self.is_broken |= any(not attempt.reply.frame for step in played for attempt in step.attempts if step.failed)
        return [step.step.number for step in played if step.failed], self._new_violations()

    @property
    def has_full_batch(self) -> bool:
        most_frames = max(_BATCH_FRAMES, _FRAMES_A_TOOL * len(self.lists.get("tools", ())))
        return len(self._frames) > most_frames or self._bytes > _BATCH_BYTES

    def take_violations(self) -> list[tuple[Result, Violation]]:
        """The protocol rules that the calls since the last time have broken."""
        self._judge()
        violations, self._violations = self._violations, []
        return violations

    def opening_violations(self) -> list[Violation]:
        """The protocol rules that the server broke before the first call."""
        return judge(Transcript(self.session.address.transport, self.session.revision, frames=self._opening))

    def _judge(self) -> None:
        if results := self._results:
            last, self._results = len(results) - 1, []
            for found in self._new_violations():
                group = results[min(found.step or 0, last)]
                answered = (result for result in group if result.reply.frame is found.frames[-1])
                self._violations.append((next(answered, group[0]), found))

    def _new_violations(self) -> list[Violation]:
        frames, self._frames, self._bytes = self._frames, [], 0
        transcript = Transcript(self.session.address.transport, self.session.revision, frames=self._opening + frames)
        new = set(frames)
        return [violation for violation in judge(transcript) if violation.frames and violation.frames[-1] in new]


def _throttlings(played: list[StepResult]) -> list[Exchange]:
    """Copies are not sent again, as some of them may have been served."""
    exchanges = [attempt.reply.exchange for step in played for attempt in step.attempts]
    return [] if exchanges[1:] else throttled(exchanges)


@lru_cache(maxsize=1024)
def _plain_call(tool: str, timeout: float) -> list[ScenarioStep]:
    step = {"call": tool, "with": Filled("${with}"), "timeout": timeout, "progress": True}
    return _compiled([step], {"vars": {"with": {}}}).steps


def _compiled(steps: list[Json], head: Json | None = None) -> Scenario:
    source = Source(Path("generated"), data=as_data({"scenario": "generated", **(head or {}), "steps": steps}))
    return Scenario("generated", source, validate(source, ScenarioModel), {})
