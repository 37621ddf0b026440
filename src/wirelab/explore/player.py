"""Sends steps to one server, starts it again when it dies or hangs, and keeps only what the rules have yet to read."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from time import sleep

from wirelab._util import limits
from wirelab._util.parallel import side_by_side
from wirelab.explore.operations import Json, Lists, Operation, read_lists
from wirelab.explore.steps import Marks, Result, Step, Trace, fill, mapped, numbered
from wirelab.lab.opening import OpenTarget
from wirelab.oracles.server_log import ServerLog
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules import Violation, judge
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.frames import Frame, Transcript

_LEAST_PATIENCE = 3.0  # seconds
_PATIENCE_FACTOR = 20  # times the slowest answer so far
_THROTTLED_TRIES = 5
_BATCH_FRAMES, _BATCH_BYTES = 1000, 4 * limits.MIB
_NO_REPLY = (Outcome.DISCONNECTED, Outcome.TIMEOUT)


class Player:
    def __init__(self, target: OpenTarget, marks: Marks, timeout: float) -> None:
        self.target, self.marks, self.timeout = target, marks, timeout
        self.calls: Counter[Operation] = Counter()
        self.succeeded: Counter[Operation] = Counter()
        self.slowest: defaultdict[Operation, float] = defaultdict(float)
        self.quickest: dict[Operation, float] = {}  # of the calls that worked
        self.restarts = 0
        self.is_changed = False  # a call may have changed the server's state since it started
        self.is_broken = False
        self.moved: tuple[str, str] | None = None  # a folder, and the one that this server is given in its place
        self._revision: str | None = None
        self._frames: list[Frame] = []
        self._results: list[Result] = []  # a frame's `step` is its call's place here
        self._violations: list[tuple[Result, Violation]] = []
        self._bytes = 0
        self._connect()

    def _connect(self) -> None:
        flags = self.target.flags
        self._tracer = flags.make_tracer() if flags.trace and flags.make_tracer else None
        self._frames, self._opening = [], list[Frame]()
        self._log = ServerLog(lambda: self.session.log() or self.target.lab.log(self.target.endpoint))
        self.session: Session = self.target.connect(self._revision, recording=False, on_frame=self._keep)
        self._revision = self.session.revision
        self.lists: Lists = {}
        self.list_again()

    def list_again(self) -> None:
        """The rules read each batch of calls after these lists, to know the tools' schemas."""
        self._judge()
        self.lists = read_lists(self.session)
        self._opening, self._frames = [*self._opening, *self._frames], []

    def _keep(self, frame: Frame) -> None:
        if self._tracer:
            self._tracer(frame)
        frame.step = len(self._results)
        self._frames.append(frame)
        self._bytes += len(frame.data)

    @property
    def can_restart(self) -> bool:
        target = self.target
        return target.endpoint.transport == STDIO or target.endpoint in target.lab.servers

    def restart(self) -> None:
        """Connects again, to a new process where Wirelab runs the server. Raises Unreachable."""
        self._judge()
        if self.is_broken and self.target.endpoint.transport == STDIO:
            self.session.transport.cut()
        self.session.close()
        if self.target.endpoint in self.target.lab.servers:
            for action in ("kill", "start"):
                self.target.lab.act(self.target.endpoint, action)
        self.restarts += 1
        self._connect()
        self.is_changed = self.is_broken = False

    def play(self, steps: Iterable[Step], known: Trace | None = None, patient: bool = False) -> Trace:
        """Sends those of the steps that are not in `known`, as far as their references can be filled in."""
        trace = dict(known or {})
        for step in steps:
            condition = trace.get(step.only_if)
            if step.key in trace or (step.only_if and not (condition and condition.worked)):
                continue
            if filled := fill(step, trace, self.marks):
                if step.pause:
                    sleep(step.pause)
                trace[step.key] = self._send(step, *filled, patient)
                if self.is_broken:
                    break
        return trace

    def _send(self, step: Step, arguments: Json, marks: list[str], patient: bool) -> Result:
        operation = step.operation
        # Until a tool has answered once, nothing says how long it should take.
        is_known = operation in self.slowest and not patient
        patience = max(_LEAST_PATIENCE, _PATIENCE_FACTOR * self.slowest[operation]) if is_known else self.timeout
        timeout = min(patience * (1 if step.in_turn else step.copies) ** 0.5, self.timeout * step.copies)
        options = Options(timeout=timeout, progress=operation.verb == "call")
        if moved := self.moved:
            arguments = mapped(arguments, lambda leaf: _moved(leaf, *moved))

        def send(index: int) -> Result:
            sent = numbered(arguments, index) if step.copies > 1 else arguments
            if self.is_broken:
                return Result(step, sent, Reply(Outcome.SILENCE))
            result = Result(step, sent, self._request(operation, sent, options), marks)
            result.usual_seconds = self.quickest.get(operation, 0.0)
            self.is_broken |= result.reply.outcome in _NO_REPLY
            return result

        results = side_by_side(send, range(step.copies), 1 if step.in_turn else None)
        results[0].copies = results if step.copies > 1 else []
        self.is_changed |= operation.writes
        self.calls[operation] += len(results)
        self.succeeded[operation] += sum(result.worked for result in results)
        if failed := [result for result in results if not result.worked]:
            log = self._log.about(failed[0], patient) if self.can_restart else ""
            for result in failed:
                result.log = log
        if not self.is_broken and step.copies == 1 and (results[0].worked or operation in self.slowest):
            self.slowest[operation] = max(self.slowest[operation], results[0].reply.seconds)
        if results[0].worked:
            self.quickest[operation] = min(self.quickest.get(operation, self.timeout), results[0].reply.seconds)
        self._results.append(results[0])
        return results[0]

    def _request(self, operation: Operation, arguments: Json, options: Options) -> Reply:
        for tries in range(_THROTTLED_TRIES):
            reply = self.session.request(*operation.request(arguments), options)
            if reply.status != 429:
                break
            sleep(0.25 * 2**tries)
        return reply

    @property
    def has_full_batch(self) -> bool:
        return len(self._frames) > _BATCH_FRAMES or self._bytes > _BATCH_BYTES

    def take_violations(self) -> list[tuple[Result, Violation]]:
        """The protocol rules that the calls since the last time have broken."""
        self._judge()
        violations, self._violations = self._violations, []
        return violations

    def _judge(self) -> None:
        if not self._results:
            return
        frames, results = self._frames, self._results
        self._frames, self._results, self._bytes = [], [], 0
        transcript = Transcript(self.session.address.transport, self.session.revision, frames=self._opening + frames)
        new = set(frames)
        for violation in judge(transcript):
            if violation.frames and violation.frames[-1] in new:
                self._violations.append((results[min(violation.step or 0, len(results) - 1)], violation))

    def close(self) -> None:
        if self.is_broken and self.target.endpoint.transport == STDIO:
            self.session.transport.cut()
        self.session.close()


def _moved(value: object, old: str, new: str) -> object:
    is_inside = isinstance(value, str) and (value == old or value.startswith(old + os.sep))
    return new + str(value).removeprefix(old) if is_inside else value
