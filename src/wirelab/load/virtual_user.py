"""One user of a load test: plays the scenario again and again on its own connections, and measures each call."""

import threading
from collections.abc import Collection
from dataclasses import replace

from wirelab._util.errors import WirelabError
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.load import failures
from wirelab.load.failures import FailureGroup
from wirelab.load.tally import Meter
from wirelab.program.loader import Scenario
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.executor import Executor, StepResult
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import is_stateless
from wirelab.protocol.rules.single_reply import judge_replies
from wirelab.protocol.session import ConnectFailed, Reply, Session
from wirelab.protocol.session.opening import ERA_PROBE_ID
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.waivers import rules_in

PAUSE_AFTER_BREAK = 0.2  # seconds; a dead server must not be answered with a storm of connections
_PAUSE_WITHOUT_REPLY = 0.001  # an iteration that never waits would keep every other user from running
_DISCONNECTED = Outcome.DISCONNECTED  # looking up an enum's member is slow
_LARGEST_WAITING = 100_000  # bytes; beside judging a larger reply, a batch saves nothing
_NO_SUCH_SESSION = (400, 404)


class CallCounter:
    """Holds each call that has passed its step to the protocol's rules, and then counts it."""

    def __init__(self, meter: Meter, ignored: Collection[str] = (), batch: int = 1) -> None:
        """`ignored` names rules and findings. Up to `batch` calls wait to be judged together, or for `flush`."""
        self._meter, self._ignored, self._batch = meter, ignored, batch
        self._waiting: list[tuple[StepResult, Reply, float | None, bool, FailureGroup | None]] = []

    def add(
        self, played: StepResult, reply: Reply, late: float | None, warm_up: bool, problem: FailureGroup | None
    ) -> None:
        """`late` is how long a timed call had waited for a free user, and None for any other."""
        self._waiting.append((played, reply, late, warm_up, problem))
        if problem or len(self._waiting) >= self._batch or (reply.frame and len(reply.frame.data) > _LARGEST_WAITING):
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        verdicts = judge_replies([call[1] for call in waiting])
        for (played, reply, late, warm_up, problem), violations in zip(waiting, verdicts, strict=True):
            step = played.step
            if violations and not problem and step.kind.has_reply:
                problem = failures.of_violations(violations, self._ignored)
                problem = problem and replace(problem, step=step.number, line=step.line, known=played.known)
            if late is not None:
                # A refused connection fails at once, and would flatter the percentiles.
                seconds = None if reply.outcome is _DISCONNECTED else reply.seconds + late
                self._meter.called(step, reply, seconds, warm_up, problem)
            elif problem:
                self._meter.failed(problem)


class VirtualUser:
    def __init__(
        self,
        scenario: Scenario,
        connector: Connector,
        revision: str,
        meter: Meter,
        stopping: threading.Event | None = None,
        reconnect: int | None = None,
        counter: CallCounter | None = None,
    ) -> None:
        """`reconnect` is how many iterations one connection serves."""
        self._reconnect, self._iterations = reconnect, 0
        self.connections = Connections(connector, scenario, revision, under_load=True, on_connect=meter.connected)
        self._scenario = scenario
        self._meter, self._counter = meter, counter or CallCounter(meter)
        self._executor = Executor(scenario, self.connections, whole_documents=False, stopping=stopping)
        self._timed_steps = {step for step in scenario.steps if step.kind.connects and step.phase == "steps"}
        self._warming_up = True
        # Such steps leave the next iteration a log level that it did not ask for, or streams that would pile up.
        self._leaves_state = any(
            (step.verb == "subscribe" if is_stateless(revision) else step.model.log_level)
            or (step.model.fault and step.model.fault.kind == "stall")
            for step in scenario.steps
        )

    def connect(self) -> bool:
        """Opens the first step's connection ahead of time. Being turned away is left for the step to judge."""
        step = next((step for step in self._scenario.steps if step.verb != "sleep"), None)
        try:
            if step and step.kind.connects and not (step.connection.names or step.identity.names):
                self.connections.of(step.model.connection or step.model.as_)
        except WirelabError as error:
            if not (isinstance(error, ConnectFailed) and error.reply.status in DENIALS):
                self._meter.failed(failures.of_connecting(error))
                return False
        if listing := self.connections.failed_listing:
            text = printable(f"tools/list failed, so no result was held to its tool's schema: {listing.describe()}")
            self._meter.failed(FailureGroup("tools-unlisted", "tools/list failed", text, warns=True))
        return True

    def iterate(self, late: float = 0.0, may_warm_up: bool = True) -> float:
        """Plays once, and gives the seconds to pause for. `late` is how long ago the iteration should have begun."""
        broken = replied = False
        self._warming_up &= may_warm_up
        try:
            for played in self._executor.play():
                for attempt in played.attempts:
                    step, reply, problem = played.step, attempt.reply, None
                    replied = replied or reply.frame is not None
                    if attempt.failures:
                        problem = failures.of_attempt(attempt, step.number, played.known)
                        if breaks_connection(reply):
                            broken, logs = True, [session.log() for session in self.connections.sessions]
                            problem.log = printable("".join(logs))
                    # An attempt whose variables did not fit was never started.
                    is_timed = reply.calls and reply.started and step in self._timed_steps
                    self._counter.add(played, reply, late if is_timed else None, self._warming_up, problem)
                    late = 0.0 if is_timed else late
        except WirelabError as error:
            self._meter.failed(failures.of_connecting(error))
            broken = True
        self._warming_up = False
        self._end_iteration(broken)
        return PAUSE_AFTER_BREAK if broken else 0.0 if replied else _PAUSE_WITHOUT_REPLY

    def _end_iteration(self, broken: bool) -> None:
        for session in self.connections.sessions:
            # A notification of this iteration must not satisfy an `await` of the next.
            session.router.forget_unclaimed()
            while session.renewals:
                session.renewals -= 1
                self._meter.renewed()
            broken = broken or (bool(session.router.ended) and self._scenario.has_faults)
        self._iterations += 1
        if broken or self._leaves_state or self._iterations == self._reconnect:
            self._iterations = 0
            self.connections.close()


def breaks_connection(reply: Reply) -> bool:
    """Whether the connection is gone, or can no longer be trusted."""
    return reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT, Outcome.INVALID) or reply.status in _NO_SUCH_SESSION


def watch_for_strays(
    connector: Connector, meter: Meter, scenario: Scenario | None = None, ignored: Collection[str] = ()
) -> None:
    """From now on, junk and unasked-for replies on the connector's sessions are failures."""
    late_replies_expected = scenario is not None and any(
        step.model.fault or step.verb == "raw" or any(word in step.model.outcome for word in ("timeout", "silence"))
        for step in scenario.steps
    )
    earlier, ignored = connector.on_session, rules_in(ignored)  # a stray frame is about no tool

    def watch(session: Session) -> None:
        def on_stray(frame: Frame) -> None:
            # Once we have hung up, the replies that were on their way find nobody waiting.
            given_up_on = late_replies_expected or session.router.ended or dig(frame.message, "id") == ERA_PROBE_ID
            problem = failures.of_stray(frame, session.address.transport)
            if (failures.is_junk(frame) or not given_up_on) and problem.rule not in ignored:
                meter.failed(problem)

        session.on_stray = on_stray
        if earlier:
            earlier(session)

    connector.on_session = watch
