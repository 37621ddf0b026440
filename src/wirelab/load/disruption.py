"""--disrupt: restarts or kills each replica in turn under load, and finds what each time cost."""

import threading
from itertools import zip_longest
from time import perf_counter

from wirelab._util.errors import WirelabError
from wirelab._util.text import count, printable
from wirelab.load.case_load import CaseLoad, watch_replicas
from wirelab.load.measurement import Measurement
from wirelab.load.settings import Thresholds
from wirelab.load.verdict import has_too_many_failures
from wirelab.protocol.revisions import is_stateless
from wirelab.protocol.transports.base import spawn
from wirelab.reports.load.record import Disruption, LoadCase
from wirelab.reports.record import Finding, Gap, Level

RULE = "disruption"

_DEAD_SECONDS = 0.5  # between a kill and the start
_QUIET_SECONDS = 1.5  # with no failure, after which the server has recovered
_RECOVERY_SECONDS = 15.0  # the longest wait for that
_POLL_SECONDS = 0.1  # no generator reports much more often


class _Disruptor:
    """Acts on a thread of its own, while the command follows the load."""

    def __init__(self, load: CaseLoad, action: str, done: list[Disruption]) -> None:
        self.cancelled, self.finished = threading.Event(), threading.Event()
        self.error = ""
        self.recovered: set[int] = set()
        self._load, self._action, self._done = load, action, done
        self._thread: threading.Thread | None = None

    def is_done(self) -> bool:
        """Is asked at each report. The first shows that the load is under way."""
        self._thread = self._thread or spawn(self._run, self._load.rounds[-1])
        return self.finished.is_set()

    def end(self) -> None:
        self.cancelled.set()
        if self._thread:
            self._thread.join()

    def _run(self, measured: Measurement) -> None:
        began, duration = measured.shape.began_at or 0, measured.shape.duration
        replicas = self._load.case.endpoint.replicas
        try:
            for number in range(1, replicas + 1):
                if self.cancelled.wait(began + duration * number / (replicas + 1) - perf_counter()):
                    return
                self._done.append(disruption := Disruption(number, self._action, round(perf_counter() - began, 2)))
                self._disrupt(number)
                disruption.down_seconds = round(perf_counter() - began - disruption.at_seconds, 2)
                if self._wait_for_quiet(measured, perf_counter() - began):
                    self.recovered.add(number)
            self.cancelled.wait(began + duration - perf_counter())
        except WirelabError as error:
            self.error = printable(str(error))
        finally:
            self.finished.set()

    def _disrupt(self, number: int) -> None:
        case = self._load.case
        case.job.lab.act(case.endpoint, self._action, number)
        if self._action == "kill":
            self.cancelled.wait(_DEAD_SECONDS)
            case.job.lab.act(case.endpoint, "start", number)
        watch_replicas(self._load.usage, case)

    def _wait_for_quiet(self, measured: Measurement, since: float) -> bool:
        """Goes by the generators' reports, and not by our own clock, so that no failure can still be on its way."""
        while measured.seconds < max(since, measured.tally.last_failure) + _QUIET_SECONDS:
            if self.cancelled.wait(_POLL_SECONDS) or measured.seconds > since + _RECOVERY_SECONDS:
                return False
        return True


def play(load: CaseLoad, result: LoadCase, action: str, thresholds: Thresholds) -> list[Finding | Gap]:
    """Plays one round, which lasts until the last replica has recovered if that is later than its duration."""
    disruptor = _Disruptor(load, action, result.disruptions)
    try:
        measured = load.play(load.shape, until=disruptor.is_done)
    finally:
        disruptor.end()
    level: Level = "fail" if has_too_many_failures(measured.tally, thresholds.max_failures) else "warn"
    findings: list[Finding | Gap] = []
    for disruption, following in zip_longest(result.disruptions, result.disruptions[1:]):
        end = following.at_seconds if following else float("inf")
        lost = {
            at: times
            for at, times in measured.tally.failed_at.seconds()
            if disruption.at_seconds - 0.01 <= at < end - 0.01
        }
        disruption.lost_calls = sum(lost.values())
        if disruption.replica in disruptor.recovered:
            disruption.recovery_seconds = round(max([disruption.at_seconds, *lost]) - disruption.at_seconds, 2)
        what = f"the {action} of {f'replica {disruption.replica}' if load.case.endpoint.replicas > 1 else 'the server'}"
        if disruption.down_seconds is None:
            findings.append(Finding(RULE, "fail", f"{what} did not end well: {disruptor.error or 'it was cut short'}"))
        elif lost:
            recovery = disruption.recovery_seconds
            after = "and calls still failed long after" if recovery is None else f"over {recovery:,.2f} s"
            message = f"{what} cost {count(disruption.lost_calls, 'call')} {after}; {_likely_cause(load, action)}"
            findings.append(Finding(RULE, level, message))
        elif load.case.endpoint.replicas == 1:
            message = f"no call happened to fall while the server was down; {_likely_cause(load, action)}"
            findings.append(Finding(RULE, "warn" if thresholds.max_failures else "fail", message))
        elif not _calls_between(measured, disruption.at_seconds, disruption.at_seconds + disruption.down_seconds):
            findings.append(Gap(f"no call was made during {what}", "Give more load."))
    return findings


def _calls_between(measured: Measurement, start: float, end: float) -> bool:
    starts = [0.0, *(point.seconds for point in measured.points)]
    return any(
        point.calls_per_second and point.seconds > start and begins < end
        for point, begins in zip(measured.points, starts, strict=False)
    )


def _likely_cause(load: CaseLoad, action: str) -> str:
    if load.case.endpoint.replicas == 1:
        return "with one replica nothing can take over, so give it `replicas: 2` in lab.yaml"
    if not is_stateless(load.case.revision):
        return "a session ends with the replica that holds it, unless sessions are kept in a shared store"
    if action == "kill":
        return "a kill loses the calls in flight, and --max-failures says how many may be"
    return "on SIGTERM a server should finish the calls in flight, and it should keep no state in memory"
