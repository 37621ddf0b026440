"""The Locust processes of one case, and what passes between them and the command.

They are processes of their own because Locust patches whatever imports it.
"""

import contextlib
import pickle
import queue
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from time import perf_counter
from typing import IO

from pydantic import TypeAdapter

from wirelab._util.errors import WirelabError
from wirelab._util.source import Source
from wirelab._util.text import one_line
from wirelab.lab.connector import Connector
from wirelab.load.settings import LoadShape
from wirelab.load.tally import LoadTally
from wirelab.program.model import ScenarioModel
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import spawn
from wirelab.reports.record import FrameRecord

_POLL_SECONDS = 0.2  # how soon a process that has died is noticed
_SILENCE_SECONDS = 60  # after which a process counts as lost


# After the assignment, standard input has a line for each round, which is its LoadShape as JSON, or this. Its end says
# to close the connections.
STOP = b"stop\n"


@dataclass(frozen=True)
class Assignment:
    """All that a generator needs to know. It goes by standard input, as it holds secrets."""

    shape: LoadShape
    name: str
    source: Source
    model: ScenarioModel
    variables: Mapping[str, str]
    connector: Connector
    revision: str
    secrets: Mapping[str, str]
    trace: bool
    ignored: frozenset[str]  # rules


class GeneratorPhase(IntEnum):
    CONNECTING = 0
    READY = 1
    RUNNING = 2
    FINISHED = 3
    CLOSED = 4


@dataclass
class GeneratorReport:
    """A generator's periodic report. The tally is what it has measured since its last report."""

    worker: int
    phase: GeneratorPhase
    tick: int
    tally: LoadTally
    seconds: float = 0.0  # from the start to the last reply or the order to stop, whichever is later
    cpu_seconds: float = 0.0  # since the start
    lag: float = 0.0  # seconds since the start for which the generator could not run
    longest_lag: float = 0.0
    memory: int = 0
    server_pids: list[int] = field(default_factory=list)  # on stdio
    server_containers: list[str] = field(default_factory=list)
    frames: list[FrameRecord] = field(default_factory=list)


REPORT, SHAPE = TypeAdapter(GeneratorReport), TypeAdapter(LoadShape)


class GeneratorLost(WirelabError):
    """A Locust process ended before its time."""


class LocustProcesses:
    def __init__(self, assignment: Assignment, on_launch: Callable[[int], None]) -> None:
        """`on_launch` is given the id of each process."""
        self._assignment, self._on_launch = assignment, on_launch
        self._heard_at: dict[int, float] = {}
        self._phases = dict.fromkeys(range(assignment.shape.generators), GeneratorPhase.CONNECTING)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit
        self._generators: dict[int, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        for worker in self._phases:
            # With -P, a locust.py or a queue.py in the user's folder cannot take the place of the real one.
            command = [sys.executable, "-P", "-m", "wirelab.load.generator", str(worker)]
            self._generators[worker] = process = processes.launch(
                command, {}, None, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
            )
            self._on_launch(process.pid)
            spawn(self._read, process.stdout)
        self._order(pickle.dumps(self._assignment))

    def _read(self, stdout: IO[bytes]) -> None:
        with stdout:
            for line in stdout:
                if line.endswith(b"\n"):
                    self._lines.put(line)

    def start_round(self, shape: LoadShape) -> None:
        self._phases = dict.fromkeys(self._phases, GeneratorPhase.READY)
        self._order(SHAPE.dump_json(shape) + b"\n")
        self._heard_at = dict.fromkeys(self._phases, perf_counter())

    def stop(self) -> None:
        self._order(STOP)

    def _order(self, order: bytes) -> None:
        for process in self._generators.values():
            assert process.stdin
            with contextlib.suppress(OSError, ValueError):  # its end is noticed, and explained, by whoever waits for it
                process.stdin.write(order)
                process.stdin.flush()

    def close_sessions(self) -> None:
        """Has the generators end their users' sessions."""
        self._heard_at = {}
        for process in self._generators.values():
            _close_stdin(process)

    def reports_until(self, phase: GeneratorPhase, patience: float = float("inf")) -> Iterator[GeneratorReport]:
        """Until every generator has got that far, or patience ends. Raises GeneratorLost once for each that is."""
        deadline = perf_counter() + patience
        look_at = perf_counter() + _POLL_SECONDS
        while min(self._phases.values(), default=phase) < phase and perf_counter() < deadline:
            with contextlib.suppress(queue.Empty):
                report = REPORT.validate_json(self._lines.get(timeout=_POLL_SECONDS))
                if report.worker in self._phases:
                    self._phases[report.worker] = report.phase
                if report.worker in self._heard_at:
                    self._heard_at[report.worker] = perf_counter()
                yield report
            if perf_counter() >= look_at:
                look_at = perf_counter() + _POLL_SECONDS
                self._check_on_processes()

    def _check_on_processes(self) -> None:
        silence = _SILENCE_SECONDS + self._assignment.shape.duration / 10  # a round may report only once
        for worker, heard_at in self._heard_at.items():
            if (
                self._phases.get(worker, GeneratorPhase.CLOSED) < GeneratorPhase.FINISHED
                and perf_counter() > heard_at + silence
            ):
                del self._phases[worker]
                raise GeneratorLost(f"a Locust process has not reported for {silence:.0f} s")
        for worker, process in self._generators.items():
            told_to_close = process.stdin is not None and process.stdin.closed
            if (status := process.poll()) is None or (told_to_close and status == 0):
                continue
            del self._generators[worker]
            self._phases.pop(worker, None)
            _close_stdin(process)
            self._errors.seek(0)
            last_line = one_line(self._errors.read().strip().rpartition(b"\n")[2]) if status > 0 else ""
            ending = f"a Locust process {processes.describe_exit(status)}"
            raise GeneratorLost(f"{ending}: {last_line}" if last_line else ending)

    def close(self) -> None:
        for process in self._generators.values():
            processes.tell(processes.tree(process.pid), "kill")
            _close_stdin(process)
            process.wait()
        self._errors.close()


def _close_stdin(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    with contextlib.suppress(OSError):
        process.stdin.close()
