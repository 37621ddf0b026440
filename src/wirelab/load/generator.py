"""The users of one Locust process, from connecting to closing. Only for a process that Locust has patched."""

import os
from collections.abc import Callable
from itertools import count
from time import perf_counter, process_time

import gevent
import psutil
from gevent.event import Event
from gevent.lock import Semaphore
from locust import User, task
from locust.env import Environment

from wirelab._util import limits
from wirelab._util.text import one_line
from wirelab.load.messages import Assignment, Report, Stage
from wirelab.load.meters import TallyMeter
from wirelab.load.player import Player, watch_for_strays
from wirelab.load.problems import GENERATOR, Problem
from wirelab.load.schedule import Schedule
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Session
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame
from wirelab.scenario.loader import Scenario

_CONNECTING_AT_ONCE = 5  # over HTTP; more would overflow the smallest usual listen queue
_PROGRESS_SECONDS = 0.5


class Generator:
    def __init__(self, assignment: Assignment, worker: int, send: Callable[[Report], None]) -> None:
        self.go, self.stopping = Event(), Event()
        self._assignment = assignment
        self._worker = worker
        self._send = send
        self._scenario = Scenario(assignment.name, assignment.source, assignment.model, assignment.variables)
        self._meter = TallyMeter()
        self._players: list[Player] = []
        self._connected: list[Event] = []
        self._finished: list[Event] = []
        self._frames: list[FrameRecord] = []
        self._tick = 0
        self._began = self._stopped = self._cpu_before = 0.0
        shape, connector = assignment.shape, assignment.connector
        self._schedule = Schedule(shape.rate, shape.duration, worker, shape.generators) if shape.rate else None
        self._on_stdio = connector.address.transport == STDIO
        at_once = max(1, (os.cpu_count() or 1) // shape.generators) if self._on_stdio else _CONNECTING_AT_ONCE
        self._gate = Semaphore(at_once)
        self._frames_left = limits.LOAD_TRACED_FRAMES if assignment.trace and not worker else 0
        self._traced: Session | None = None
        connector.on_session = self._trace
        watch_for_strays(connector, self._meter, self._scenario)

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
        assignment, connected, finished = self._assignment, Event(), Event()
        player = Player(self._scenario, assignment.connector, assignment.revision, self._meter, self.stopping)
        self._players.append(player)
        self._connected.append(connected)
        self._finished.append(finished)

        def run_user() -> None:
            try:
                self._connect(player)
                connected.set()
                self.go.wait()
                if self._schedule:
                    self._play_at_rate(player, self._schedule)
                else:
                    self._play_unpaced(player)
            except Exception as error:
                cause = one_line(f"Wirelab itself went wrong ({type(error).__name__}: {error})")
                self._meter.failed(Problem(GENERATOR, cause, cause))
            finally:
                connected.set()
                finished.set()

        return run_user

    def _connect(self, player: Player) -> None:
        with self._gate:
            if not player.connect():
                for _ in range(
                    len(self._players) - self._gate.counter
                ):  # opens the gate: the others must not queue up for a time-out each
                    self._gate.release()

    def _play_unpaced(self, player: Player) -> None:
        stopping = self.stopping
        while not stopping.is_set():
            if pause := player.iterate():
                stopping.wait(pause)

    def _play_at_rate(self, player: Player, schedule: Schedule) -> None:
        while not self.stopping.is_set() and (due := schedule.take()) is not None:
            late = perf_counter() - self._began - due
            # A user that was free on time starts late only by the timer's fault, which is not the server's.
            if late < 0 and self.stopping.wait(-late):
                return
            if player.iterate(max(late, 0.0)):
                gevent.sleep(0)  # the rate sets the pace, but an iteration that never waited must let others run

    def report_until_done(self, spawned: Event) -> None:
        """Reports until every user has finished."""
        spawned.wait()
        while len(gevent.wait(self._connected, _PROGRESS_SECONDS)) < len(self._connected):
            self._report(Stage.CONNECTING)
        self._report(Stage.READY)
        self.go.wait()
        shape = self._assignment.shape
        for tick in count():
            self._tick = tick
            due = self._began + shape.duration * (tick + 1) / shape.ticks
            if self.stopping.wait(max(0, due - perf_counter())) or tick + 1 == shape.ticks:
                break
            self._report(Stage.RUNNING)
        self.stop()
        # A call in flight gets its whole time-out: that is how a reply lost at the end is noticed.
        while len(gevent.wait(self._finished, _PROGRESS_SECONDS)) < len(self._finished):
            self._report(Stage.RUNNING)
        self._report(Stage.FINISHED)

    def start(self) -> None:
        self._began, self._cpu_before = perf_counter(), process_time()
        self.go.set()

    def stop(self) -> None:
        if self.stopping.is_set():
            return
        self.stopping.set()
        self._stopped = perf_counter()
        if self._schedule and self._began:
            for seconds, times in self._schedule.missed(self._stopped - self._began):
                self._meter.tally.missed += times
                self._meter.tally.missed_waits.add(seconds, times)

    def close(self) -> None:
        gevent.joinall([gevent.spawn(player.connections.close) for player in self._players])
        self._report(Stage.CLOSED)

    def _report(self, stage: Stage) -> None:
        report = Report(self._worker, stage, self._tick, self._meter.take(), memory=psutil.Process().memory_info().rss)
        if self._began:
            report.seconds = max(self._stopped or perf_counter(), self._meter.last_reply_at) - self._began
            report.cpu_seconds = process_time() - self._cpu_before
        report.frames, self._frames = self._frames, []
        for player in self._players if self._on_stdio else ():
            for transport in (session.transport for session in player.connections.sessions):
                if isinstance(transport, StdioTransport) and transport.container:
                    report.server_containers.append(transport.container)
                elif isinstance(transport, StdioTransport) and transport.process:
                    report.server_pids.append(transport.process.pid)
        self._send(report)


def user_class(generator: Generator | None) -> type[User]:
    """Makes the Locust user class. A master has no generator, and needs only the name of the class."""

    class LoadUser(User):
        def __init__(self, environment: Environment) -> None:
            super().__init__(environment)
            assert generator
            self._task = generator.add_user()

        # One task for the whole test: going back to Locust between iterations costs a tenth of a call.
        @task
        def play(self) -> None:
            self._task()
            Event().wait()

    return LoadUser
