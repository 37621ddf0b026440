"""The users of one Locust process, from connecting to closing. Only for a process that Locust has patched."""

import os
from collections.abc import Callable
from itertools import count
from time import perf_counter, process_time

import gevent
import psutil
from gevent.event import AsyncResult, Event
from gevent.lock import Semaphore
from locust import User, task
from locust.env import Environment

from wirelab._util import limits
from wirelab._util.text import one_line
from wirelab.load.messages import Assignment, Report, Stage
from wirelab.load.player import Player, watch_for_strays
from wirelab.load.problems import GENERATOR, Problem
from wirelab.load.settings import LoadShape, Schedule
from wirelab.load.tally import TallyMeter
from wirelab.program.loader import Scenario
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Session
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame

_CONNECTING_AT_ONCE = 5  # over HTTP; more would overflow the smallest usual listen queue
_PROGRESS_SECONDS = 0.5
_LAG_PROBE_SECONDS = 0.01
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
        self.schedule = Schedule(shape.rate, duration, worker, shape.generators) if shape.rate else None
        self.playing = _Countdown(users)
        self.over = Event()  # no iteration falls due any more
        self.next = AsyncResult()
        self.began, self.cpu_before = perf_counter(), process_time()
        self.stopped = self.lag = self.longest_lag = 0.0
        self.tick = 0


class Generator:
    def __init__(self, assignment: Assignment, worker: int, send: Callable[[Report], None]) -> None:
        self._stopping = Event()  # for good, and in the middle of an iteration if need be
        self._assignment = assignment
        self._worker = worker
        self._send = send
        self._scenario = Scenario(assignment.name, assignment.source, assignment.model, assignment.variables)
        self._meter = TallyMeter()
        self._players: list[Player] = []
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
        player = Player(
            self._scenario,
            given.connector,
            given.revision,
            self._meter,
            self._stopping,
            given.shape.reconnect,
            given.ignored,
        )
        self._players.append(player)
        self._connecting.left += 1

        def run_user() -> None:
            self._guarded(self._connect, player)
            self._connecting.count_down()
            this: _Round = self._first_round.get()
            while True:
                self._guarded(self._play_at_rate if this.schedule else self._play_unpaced, player, this)
                this.playing.count_down()
                this = this.next.get()

        return run_user

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Exception as error:
            cause = one_line(f"Wirelab itself went wrong ({type(error).__name__}: {error})")
            self._meter.failed(Problem(GENERATOR, cause, cause))

    def _connect(self, player: Player) -> None:
        with self._gate:
            if not player.connect():
                # Opens the gate, so that the others do not queue up for a time-out each.
                for _ in range(len(self._players) - self._gate.counter):
                    self._gate.release()

    def _play_unpaced(self, player: Player, this: _Round) -> None:
        over = this.over
        while not over.is_set():
            if pause := player.iterate():
                over.wait(pause)

    def _play_at_rate(self, player: Player, this: _Round) -> None:
        assert this.schedule
        while not this.over.is_set() and (due := this.schedule.take()) is not None:
            late = perf_counter() - this.began - due
            # A user that was free on time starts late only by the timer's fault, which is not the server's.
            if late < 0 and self._stopping.wait(-late):
                return
            if player.iterate(max(late, 0.0), may_warm_up=due < this.shape.warm_up_seconds):
                gevent.sleep(0)  # the rate sets the pace, but an iteration that never waited must let others run

    def keep_reporting(self, spawned: Event) -> None:
        """Reports on the connecting and on each round, and ends each round when its time is up."""
        spawned.wait()
        while not self._connecting.wait(_PROGRESS_SECONDS):
            self._report(Stage.CONNECTING)
        self._report(Stage.READY)
        this: _Round = self._first_round.get()
        while True:
            self._follow(this)
            this = this.next.get()

    def _follow(self, this: _Round) -> None:
        shape = this.shape
        for tick in count():
            this.tick = tick
            due = this.began + shape.duration * (tick + 1) / shape.ticks
            if this.over.wait(max(0, due - perf_counter())) or (tick + 1 == shape.ticks and not shape.open_ended):
                break
            self._report(Stage.RUNNING)
        self._end_round() if shape.whole_iterations else self.stop()
        # A call in flight gets its whole time-out: that is how a reply lost at the end is noticed.
        while not this.playing.wait(_PROGRESS_SECONDS):
            self._report(Stage.RUNNING)
        self._report(Stage.FINISHED)

    def start_round(self, shape: LoadShape) -> None:
        promised = self._round.next if self._round else self._first_round
        self._round = _Round(shape, self._worker, len(self._players))
        self._meter.clock_origin = shape.began_at
        gevent.spawn(_measure_lag, self._round)
        promised.set(self._round)

    def _end_round(self) -> None:
        if not (this := self._round) or this.over.is_set():
            return
        this.over.set()
        this.stopped = perf_counter()
        for seconds, times in this.schedule.missed(this.stopped - this.began) if this.schedule else ():
            self._meter.tally.missed += times
            self._meter.tally.missed_waits.add(seconds, times)

    def stop(self) -> None:
        """Ends the load for good."""
        self._stopping.set()
        self._end_round()

    def close(self) -> None:
        gevent.joinall([gevent.spawn(player.connections.close) for player in self._players])
        self._report(Stage.CLOSED)

    def _report(self, stage: Stage) -> None:
        report = Report(self._worker, stage, 0, self._meter.take(), memory=self._process.memory_info().rss)
        if this := self._round:
            report.tick, report.lag, report.longest_lag = this.tick, this.lag, this.longest_lag
            report.seconds = max(this.stopped or perf_counter(), self._meter.last_reply_at) - this.began
            report.cpu_seconds = process_time() - this.cpu_before
        report.frames, self._frames = self._frames, []
        for player in self._players if self._on_stdio else ():
            for transport in (session.transport for session in player.connections.sessions):
                if isinstance(transport, StdioTransport) and transport.container:
                    report.server_containers.append(transport.container)
                elif isinstance(transport, StdioTransport) and transport.process:
                    report.server_pids.append(transport.process.pid)
        self._send(report)


def _measure_lag(this: _Round) -> None:
    """Adds up how late a short timer fires. For that long the process could neither send a call nor read a reply."""
    last = perf_counter()

    def on_timer() -> None:  # a callback, as a greenlet that slept would cost a call's CPU each time
        nonlocal last
        now = perf_counter()
        late, last = now - last - _LAG_PROBE_SECONDS - _TIMER_SLACK_SECONDS, now
        if late > 0:
            this.lag += late
            this.longest_lag = max(this.longest_lag, late)

    with gevent.get_hub().loop.timer(_LAG_PROBE_SECONDS, _LAG_PROBE_SECONDS) as timer:
        timer.start(on_timer, update=True)
        this.over.wait()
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
