"""The load on one case: its Locust processes, which connect once and then play any number of rounds."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from time import perf_counter

import psutil

from wirelab._util import secrets
from wirelab.load.failures import GENERATOR, FailureGroup
from wirelab.load.locust_processes import Assignment, GeneratorLost, GeneratorPhase, LocustProcesses
from wirelab.load.measurement import Measurement
from wirelab.load.settings import LoadSettings, LoadShape
from wirelab.load.usage import UsageMonitor, local_listeners
from wirelab.program.runner.matrix import MatrixCase
from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.console import number

_SECONDS_AFTER_ABORT = 1.0  # for the calls in flight
_CLOSING_SECONDS = 60.0  # thousands of users may each have a session to end


class CaseLoad:
    """`connect` and `play` may raise KeyboardInterrupt or GeneratorLost. What was measured until then is kept."""

    def __init__(self, case: MatrixCase, shape: LoadShape, settings: LoadSettings) -> None:
        self.case, self.shape = case, shape
        self.rounds: list[Measurement] = []  # those that make the case's figures
        self.usage = server_usage(case)
        self.usage.follows_closely = settings.thresholds.max_memory_growth is not None
        self._settings = settings
        self._outside_rounds = Measurement(shape)
        scenario, lab = case.job.scenario, case.job.lab
        connector = replace(lab.connector(case.endpoint, case.identity), on_session=None)
        assignment = Assignment(
            *(shape, scenario.name, scenario.source, scenario.model, settings.variables),
            *(connector, case.revision, secrets.remembered(), settings.trace, frozenset(settings.ignored)),
        )
        self._locusts = LocustProcesses(assignment, lab.run_folder.note_process)

    @property
    def total(self) -> Measurement:
        shape = replace(self.shape, rate=self.rounds[-1].shape.rate) if self.rounds else self.shape
        return Measurement.of_all(shape, [self._outside_rounds, *self.rounds])

    def connect(self) -> bool:
        """Starts Locust, connects its users, and returns whether any of them could."""
        measured = self._outside_rounds
        self._settings.on_progress(self.case.id, _progress(GeneratorPhase.CONNECTING, measured, ""))
        self._locusts.start()
        with self._noting_loss():
            self._follow(measured, GeneratorPhase.READY)
        self.usage.identify()
        return bool(measured.tally.connecting.samples) or measured.tally.other_failures < self.shape.users

    def play(self, shape: LoadShape, label: str = "", until: Callable[[], bool] | None = None) -> Measurement:
        """Plays one round. With `until`, it goes on past its duration for as long as that returns False."""
        if until:
            shape = replace(shape, open_ended=True, began_at=perf_counter())
        measured = Measurement(shape, self.usage.read())
        self.rounds.append(measured)
        psutil.cpu_percent()  # its next reading covers the time from here
        try:
            with self.usage.sampling(shape.duration / shape.ticks), self._noting_loss():
                self._locusts.start_round(shape)
                self._follow(measured, GeneratorPhase.FINISHED, label, until=until)
        except (KeyboardInterrupt, GeneratorLost):
            self._locusts.stop()
            with suppress(GeneratorLost), self._noting_loss():
                self._follow(measured, GeneratorPhase.FINISHED, label, _SECONDS_AFTER_ABORT)
            raise
        finally:
            measured.machine_cpu_percent = psutil.cpu_percent()
            measured.finish(self.usage.read())
        return measured

    def _follow(
        self,
        measured: Measurement,
        phase: GeneratorPhase,
        label: str = "",
        patience: float = float("inf"),
        until: Callable[[], bool] | None = None,
    ) -> None:
        for report in self._locusts.reports_until(phase, patience):
            if report.phase < GeneratorPhase.CLOSED:
                self.usage.watch(report.worker, report.server_pids, report.server_containers)
            measured.take(report, self.usage.latest)
            self._settings.on_progress(self.case.id, _progress(report.phase, measured, label))
            if until and until():
                self._locusts.stop()
                until = None

    @contextmanager
    def _noting_loss(self) -> Iterator[None]:
        try:
            yield
        except GeneratorLost as error:
            self._outside_rounds.tally.note(
                FailureGroup(GENERATOR, str(error), f"{error}, so the figures are incomplete")
            )
            raise

    def close(self) -> None:
        """Ends the users' sessions, and then Locust."""
        with closing(self._locusts), closing(self.usage), suppress(GeneratorLost), self._noting_loss():
            self._locusts.close_sessions()
            self._follow(self._outside_rounds, GeneratorPhase.CLOSED, patience=_CLOSING_SECONDS)


def server_usage(case: MatrixCase) -> UsageMonitor:
    """Watches a case's server over HTTP. The generators say where those on stdio are."""
    usage = UsageMonitor()
    if not watch_replicas(usage, case) and case.endpoint.transport != STDIO:
        usage.watch("server", local_listeners(case.job.lab.address(case.endpoint).url), [])
        usage.may_be_proxy = True
    return usage


def watch_replicas(usage: UsageMonitor, case: MatrixCase) -> bool:
    """Watches the servers that the lab runs for a case, as they are now, and returns whether there are any."""
    replicas = case.job.lab.replicas(case.endpoint)
    pids = [replica.pid for replica in replicas if replica.pid and not replica.container]
    usage.watch("server", pids, [replica.container for replica in replicas if replica.container])
    return bool(replicas)


def _progress(phase: GeneratorPhase, so_far: Measurement, label: str) -> str:
    tally, shape = so_far.tally, so_far.shape
    if phase == GeneratorPhase.CLOSED:
        return ""
    if phase <= GeneratorPhase.READY:
        return f"{min(tally.connecting.samples, shape.users):,} of {shape.users:,} users connected"
    clock = f"{min(so_far.seconds, shape.duration):.0f} of {shape.duration:g} s"
    if phase == GeneratorPhase.RUNNING and so_far.seconds >= shape.duration:
        clock += ", still watching the server" if shape.open_ended else ", waiting for replies"
    p95 = number(tally.latency().summary()["p95"])
    return f"{label or clock}, {tally.calls:,} calls, {tally.failures:,} failed, p95 {p95} ms"
