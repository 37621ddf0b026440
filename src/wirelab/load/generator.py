"""One Locust process of `wirelab load`, with its share of the users.

The command writes an assignment to its standard input. The users connect, and wait. Each further line is the shape of
a round, which they all play on the connections that they have; a timer greenlet sends a report at each tick, as a line
of JSON on standard output, with what was measured since the last. The end of the input has them close their sessions.
"""

import locust  # noqa: F401 - first, as it patches the standard library

# isort: split

import contextlib
import gc
import os
import pickle
import sys
from collections.abc import Callable
from itertools import count
from time import perf_counter, process_time

import gevent
import psutil
from gevent.event import AsyncResult, Event
from gevent.lock import Semaphore
from locust import User, task
from locust.env import Environment

from wirelab._util import limits, secrets
from wirelab._util.text import one_line
from wirelab.load.failures import GENERATOR, FailureGroup
from wirelab.load.green_socket import GreenSocket
from wirelab.load.locust_processes import REPORT, SHAPE, STOP, Assignment, GeneratorPhase, GeneratorReport
from wirelab.load.settings import LoadShape, RateSchedule
from wirelab.load.shared_steps import without_shared_steps
from wirelab.load.tally import TallyMeter
from wirelab.load.virtual_user import CallCounter, VirtualUser, watch_for_strays
from wirelab.program.loader import Scenario
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules.single_reply import load_rules
from wirelab.protocol.session import Session
from wirelab.protocol.transports.lean_client import LeanClient
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame

_CONNECTING_AT_ONCE = 5  # over HTTP; more would overflow the smallest usual listen queue
_JUDGED_AT_ONCE = 16  # calls; more would save little, and hold the other users up for over half a millisecond
_PROGRESS_SECONDS = 0.5  # as often as a round reports
_LAG_PROBE_SECONDS = 0.01  # often enough to see a stall that moves a p95, and seldom enough to cost nothing
_TIMER_SLACK_SECONDS = 0.002  # a timer that is no later than this is on time


class _Countdown:
    """Is done once each user has passed it."""

    def __init__(self, users: int = 0) -> None:
        self.left = users
        self._done = Event()

    def count_down(self) -> None:
        self.left -= 1
        if not self.left:
            self._done.set()

    def wait(self, seconds: float) -> bool:
        self._done.clear()
        return not self.left or bool(self._done.wait(seconds))


class _Round:
    """One spell of load. Users keep their connections from one to the next."""

    def __init__(self, shape: LoadShape, worker: int, users: int) -> None:
        self.shape = shape
        duration = limits.SECONDS if shape.open_ended else shape.duration
        self.schedule = RateSchedule(shape.rate, duration, worker, shape.generators) if shape.rate else None
        self.playing = _Countdown(users)
        self.over = Event()  # no iteration falls due any more
        self.next = AsyncResult()
        self.began, self.cpu_before = perf_counter(), process_time()
        self.stopped = self.lag = self.longest_lag = 0.0
        self.tick = 0


class Generator:
    def __init__(self, assignment: Assignment, worker: int, send: Callable[[GeneratorReport], None]) -> None:
        self._stopping = Event()  # for good, and in the middle of an iteration if need be
        self._assignment = assignment
        self._worker = worker
        self._send = send
        scenario = Scenario(assignment.name, assignment.source, assignment.model, assignment.variables)
        self._scenario = without_shared_steps(scenario)
        self._meter = TallyMeter()
        self._counter = CallCounter(self._meter, assignment.ignored, _JUDGED_AT_ONCE)
        load_rules(assignment.revision)
        self._users: list[VirtualUser] = []
        self._connecting = _Countdown()
        self._first_round = AsyncResult()
        self._round: _Round | None = None
        self._frames: list[FrameRecord] = []
        self._process = psutil.Process()
        shape, connector = assignment.shape, assignment.connector
        self._on_stdio = connector.address.transport == STDIO
        at_once = max(1, (os.cpu_count() or 1) // shape.generators) if self._on_stdio else _CONNECTING_AT_ONCE
        self._gate = Semaphore(at_once)
        self._frames_left = limits.LOAD_TRACED_FRAMES if assignment.trace and not worker else 0
        self._traced: Session | None = None
        connector.on_session = self._trace
        watch_for_strays(connector, self._meter, self._scenario, assignment.ignored)

    def _trace(self, session: Session) -> None:
        began = perf_counter()

        def keep(frame: Frame) -> None:
            self._frames.append(record_frame(frame, began))
            self._frames_left -= 1
            if not self._frames_left:
                session.transcript.on_frame = None

        if self._frames_left and not self._traced:
            self._traced, session.transcript.on_frame = session, keep

    def add_user(self) -> Callable[[], None]:
        """Adds a user, and returns the function that runs it."""
        given = self._assignment
        user = VirtualUser(
            self._scenario,
            given.connector,
            given.revision,
            self._meter,
            self._stopping,
            given.shape.reconnect,
            self._counter,
        )
        self._users.append(user)
        self._connecting.left += 1

        def run_user() -> None:
            self._guarded(self._connect, user)
            self._connecting.count_down()
            current: _Round = self._first_round.get()
            while True:
                self._guarded(self._play_at_rate if current.schedule else self._play_unpaced, user, current)
                current.playing.count_down()
                current = current.next.get()

        return run_user

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Exception as error:
            cause = one_line(f"Wirelab itself went wrong ({type(error).__name__}: {error})")
            self._meter.failed(FailureGroup(GENERATOR, cause, cause))

    def _connect(self, user: VirtualUser) -> None:
        with self._gate:
            if not user.connect():
                # Opens the gate, so that the others do not queue up for a time-out each.
                for _ in range(len(self._users) - self._gate.counter):
                    self._gate.release()

    def _play_unpaced(self, user: VirtualUser, current: _Round) -> None:
        over = current.over
        while not over.is_set():
            if pause := user.iterate():
                over.wait(pause)

    def _play_at_rate(self, user: VirtualUser, current: _Round) -> None:
        assert current.schedule
        while not current.over.is_set() and (due := current.schedule.take()) is not None:
            late = perf_counter() - current.began - due
            # A user that was free on time starts late only by the timer's fault, which is not the server's.
            if late < 0 and self._stopping.wait(-late):
                return
            if user.iterate(max(late, 0.0), may_warm_up=due < current.shape.warm_up_seconds):
                gevent.sleep(0)  # the rate sets the pace, but an iteration that never waited must let others run

    def keep_reporting(self, spawned: Event) -> None:
        """Reports on the connecting and on each round, and ends each round when its time is up."""
        spawned.wait()
        while not self._connecting.wait(_PROGRESS_SECONDS):
            self._report(GeneratorPhase.CONNECTING)
        self._report(GeneratorPhase.READY)
        current: _Round = self._first_round.get()
        while True:
            self._follow(current)
            current = current.next.get()

    def _follow(self, current: _Round) -> None:
        shape = current.shape
        for tick in count():
            current.tick = tick
            due = current.began + shape.duration * (tick + 1) / shape.ticks
            if current.over.wait(max(0, due - perf_counter())) or (tick + 1 == shape.ticks and not shape.open_ended):
                break
            self._report(GeneratorPhase.RUNNING)
        self._end_round() if shape.whole_iterations else self.stop()
        # A call in flight gets its whole time-out: that is how a reply lost at the end is noticed.
        while not current.playing.wait(_PROGRESS_SECONDS):
            self._report(GeneratorPhase.RUNNING)
        self._report(GeneratorPhase.FINISHED)

    def start_round(self, shape: LoadShape) -> None:
        promised = self._round.next if self._round else self._first_round
        self._round = _Round(shape, self._worker, len(self._users))
        self._meter.clock_origin = shape.began_at
        gevent.spawn(_measure_lag, self._round)
        promised.set(self._round)

    def _end_round(self) -> None:
        if not (current := self._round) or current.over.is_set():
            return
        current.over.set()
        current.stopped = perf_counter()
        for seconds, times in current.schedule.missed(current.stopped - current.began) if current.schedule else ():
            self._meter.tally.missed += times
            self._meter.tally.missed_waits.add(seconds, times)

    def stop(self) -> None:
        """Ends the load for good."""
        self._stopping.set()
        self._end_round()

    def close(self) -> None:
        gevent.joinall([gevent.spawn(user.connections.close) for user in self._users])
        self._report(GeneratorPhase.CLOSED)

    def _report(self, phase: GeneratorPhase) -> None:
        self._guarded(self._counter.flush)
        report = GeneratorReport(self._worker, phase, 0, self._meter.take(), memory=self._process.memory_info().rss)
        if current := self._round:
            report.tick, report.lag, report.longest_lag = current.tick, current.lag, current.longest_lag
            report.seconds = max(current.stopped or perf_counter(), self._meter.last_reply_at) - current.began
            report.cpu_seconds = process_time() - current.cpu_before
        report.frames, self._frames = self._frames, []
        for user in self._users if self._on_stdio else ():
            for transport in (session.transport for session in user.connections.sessions):
                if isinstance(transport, StdioTransport) and transport.container:
                    report.server_containers.append(transport.container)
                elif isinstance(transport, StdioTransport) and transport.process:
                    report.server_pids.append(transport.process.pid)
        self._send(report)


def _measure_lag(current: _Round) -> None:
    """Adds up how late a short timer fires. For that long the process could neither send a call nor read a reply."""
    last = perf_counter()

    def on_timer() -> None:  # a callback, as a greenlet that slept would cost a call's CPU each time
        nonlocal last
        now = perf_counter()
        late, last = now - last - _LAG_PROBE_SECONDS - _TIMER_SLACK_SECONDS, now
        if late > 0:
            current.lag += late
            current.longest_lag = max(current.longest_lag, late)

    with gevent.get_hub().loop.timer(_LAG_PROBE_SECONDS, _LAG_PROBE_SECONDS) as timer:
        timer.start(on_timer, update=True)
        current.over.wait()
    on_timer()


def user_class(generator: Generator) -> type[User]:
    """Makes the Locust user class."""

    class LoadUser(User):
        def __init__(self, environment: Environment) -> None:
            super().__init__(environment)
            self._task = generator.add_user()

        # One task for the whole test: going back to Locust between iterations costs a tenth of a call.
        @task
        def play(self) -> None:
            self._task()

    return LoadUser


def main(worker: int) -> None:
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    for secret, placeholder in assignment.secrets.items():
        secrets.remember(secret, placeholder)
    limits.allow_many_files()
    LeanClient.adopt = GreenSocket
    generator, spawned = Generator(assignment, worker, _print), Event()
    environment = Environment(user_classes=[user_class(generator)])
    environment.events.spawning_complete.add_listener(lambda **_: spawned.set())
    runner = environment.create_local_runner()
    users = len(range(worker, assignment.shape.users, assignment.shape.generators))
    runner.start(users, spawn_rate=users)
    reporter = gevent.spawn(generator.keep_reporting, spawned)
    while order := _next_order():
        if order == STOP:
            generator.stop()
            continue
        gc.freeze()  # the modules and the connections stay, so the collector need not pause to walk them
        generator.start_round(SHAPE.validate_json(order))
    reporter.kill()
    generator.stop()
    runner.user_greenlets.kill()
    generator.close()


def _next_order() -> bytes:
    order: bytes = gevent.get_hub().threadpool.apply(sys.stdin.buffer.readline)
    return order


def _print(report: GeneratorReport) -> None:
    with contextlib.suppress(OSError):  # if the command was killed, there is still the closing to do
        sys.stdout.buffer.write(REPORT.dump_json(report) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
