"""The Locust processes of one case. They are processes of their own because Locust patches whatever imports it."""

import contextlib
import pickle
import queue
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import IO, Self

from wirelab._util.errors import WirelabError
from wirelab._util.text import one_line
from wirelab.load.messages import REPORT, SHAPE, STOP, Assignment, Report, Stage
from wirelab.load.settings import LoadShape
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import spawn

_POLL_SECONDS = 0.2
_SILENCE_SECONDS = 60  # after which a process counts as lost


class GeneratorLost(WirelabError):
    """A Locust process ended before its time."""


class LocustProcesses:
    def __init__(self, assignment: Assignment, on_launch: Callable[[int], None]) -> None:
        """`on_launch` is given the id of each process."""
        self._assignment, self._on_launch = assignment, on_launch
        self._heard_at: dict[int, float] = {}
        self._stages = dict.fromkeys(range(assignment.shape.generators), Stage.CONNECTING)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit
        self._generators: dict[int, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        for worker in self._stages:
            # With -P, a locust.py or a queue.py in the user's folder cannot take the place of the real one.
            command = [sys.executable, "-P", "-m", "wirelab.load.locust_main", str(worker)]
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
        self._stages = dict.fromkeys(self._stages, Stage.READY)
        self._order(SHAPE.dump_json(shape) + b"\n")
        self._heard_at = dict.fromkeys(self._stages, perf_counter())

    def stop(self) -> None:
        self._order(STOP)

    def _order(self, order: bytes) -> None:
        for process in self._generators.values():
            _write(process, order)

    def close_sessions(self) -> None:
        """Has the generators end their users' sessions."""
        self._heard_at = {}
        for process in self._generators.values():
            _close_stdin(process)

    def reports_until(self, stage: Stage, patience: float = float("inf")) -> Iterator[Report]:
        """Until every generator has got that far, or patience ends. Raises GeneratorLost once for each that is."""
        deadline = perf_counter() + patience
        look_at = perf_counter() + _POLL_SECONDS
        while min(self._stages.values(), default=stage) < stage and perf_counter() < deadline:
            with contextlib.suppress(queue.Empty):
                report = REPORT.validate_json(self._lines.get(timeout=_POLL_SECONDS))
                if report.worker in self._stages:
                    self._stages[report.worker] = report.stage
                if report.worker in self._heard_at:
                    self._heard_at[report.worker] = perf_counter()
                yield report
            if perf_counter() >= look_at:
                look_at = perf_counter() + _POLL_SECONDS
                self._check_on_processes()

    def _check_on_processes(self) -> None:
        silence = _SILENCE_SECONDS + self._assignment.shape.duration / 10  # a round may report only once
        for worker, heard_at in self._heard_at.items():
            if self._stages.get(worker, Stage.CLOSED) < Stage.FINISHED and perf_counter() > heard_at + silence:
                del self._stages[worker]
                raise GeneratorLost(f"a Locust process has not reported for {silence:.0f} s")
        for worker, process in self._generators.items():
            told_to_close = process.stdin is not None and process.stdin.closed
            if (status := process.poll()) is None or (told_to_close and status == 0):
                continue
            del self._generators[worker]
            self._stages.pop(worker, None)
            _close_stdin(process)
            self._errors.seek(0)
            last_line = one_line(self._errors.read().strip().rpartition(b"\n")[2]) if status > 0 else ""
            ending = f"a Locust process {processes.describe_exit(status)}"
            raise GeneratorLost(f"{ending}: {last_line}" if last_line else ending)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._generators.values():
            processes.tell(processes.tree(process.pid), "kill")
            _close_stdin(process)
            process.wait()
        self._errors.close()


def _write(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert process.stdin
    with contextlib.suppress(OSError, ValueError):  # its end is noticed, and explained, by whoever waits for it
        process.stdin.write(data)
        process.stdin.flush()


def _close_stdin(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    with contextlib.suppress(OSError):
        process.stdin.close()
