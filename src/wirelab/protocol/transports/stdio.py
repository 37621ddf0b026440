"""A child process, with a message a line on its stdin and stdout."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import IO, Any

from wirelab._util import limits
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected, Headers, Listener, spawn
from wirelab.protocol.transports.pipes import CHUNK, PipeReader, PipeWriter
from wirelab.protocol.transports.transport import Transport
from wirelab.protocol.wire.codec import decode
from wirelab.protocol.wire.decoders import LineDecoder
from wirelab.protocol.wire.frames import Frame, Transcript

_KILLED = (-9, 137)  # by SIGKILL, itself or in a container


def start_allowance(address: Address) -> float:
    """The seconds that a stdio server may take to start."""
    return limits.CONTAINER_START_SECONDS if _runs_container(address) else limits.START_SECONDS


def _runs_container(address: Address) -> bool:
    return Path(address.command[0]).stem in ("docker", "podman", "nerdctl", "kubectl")


class StdioTransport(Transport):
    exit_grace = 2.0  # seconds that a server gets to leave by itself once its stdin has closed

    def __init__(self, address: Address, transcript: Transcript, listener: Listener) -> None:
        super().__init__(address, transcript, listener)
        self.process: subprocess.Popen[bytes] | None = None
        self.container = f"wirelab-stdio-{os.urandom(6).hex()}" if CONTAINER_NAME in address.command else None
        self.exit_status: int | None = None  # after close(); None if the server had to be killed
        self.lines = LineDecoder()
        self._stderr = bytearray()
        if self.container:
            self.exit_grace = 10.0  # the engine's own clean-up counts too

    def open(self, headers: Headers, deadline: float) -> None:
        command = [self.container or word if word == CONTAINER_NAME else word for word in self.address.command]
        address, streams = self.address, dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = processes.launch(command, address.env, address.cwd, address.wrapper, bufsize=0, **streams)
        self.starting_until = perf_counter() + start_allowance(self.address)
        assert process.stdin and process.stdout
        self._stdin, self._stdout = PipeWriter(process.stdin), PipeReader(process.stdout, self._take)
        self._stderr_reader = spawn(self._read_stderr, process.stderr)
        self._stdout_reader = spawn(self._read_stdout, process)
        self.process = process

    def is_starting(self) -> bool:
        """True until the server has written a message or, where that can be seen, has read from its stdin."""
        process = self.process
        # The command that runs a container reads its stdin long before the server does.
        stdin = process.stdin if process and self._stdin.has_written and not _runs_container(self.address) else None
        if self.starting_until and stdin and processes.has_been_read(stdin):
            self.starting_until = 0.0
        return bool(self.starting_until)

    def send(self, data: bytes, message: Any, headers: Headers, deadline: float) -> None:
        self.transcript.add(Frame("sent", "message", data, message))
        self._stdin.write(data + b"\n")

    def send_half(self, data: bytes, headers: Headers, deadline: float) -> None:
        self.send_bytes(data[: len(data) // 2])

    def send_bytes(self, data: bytes) -> None:
        """Writes with no newline added."""
        self.transcript.add(Frame("sent", "message", data))
        self._stdin.write(data)

    def abandon_half(self) -> None:
        self._stdin.write(b"\n")

    def read_briefly(self, is_done: Callable[[], bool]) -> None:
        if self.reading.is_set():
            self._stdout.read_briefly(is_done)

    def read_in_background(self) -> None:
        self._stdout.read_in_background()

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            while chunk := stderr.read(CHUNK):
                self._stderr += chunk
                del self._stderr[: -limits.KEPT_LOG_BYTES]

    def _take(self, chunk: bytes) -> None:
        self.reading.wait()
        for line in self.lines.feed(chunk):
            frame = self.transcript.add(Frame("received", "message", line, decode(line)))
            if self.starting_until and b'"jsonrpc"' in line:
                self.starting_until = 0.0
            self.listener.on_message(frame)

    def _read_stdout(self, process: "subprocess.Popen[bytes]") -> None:
        try:
            self._stdout.read_to_end()
            if unfinished := self.lines.unfinished:
                # No client would take this for a message, whatever it holds.
                self.transcript.add(Frame("received", "message", unfinished))
            ending = self._why_stdout_ended(process)
        except limits.LimitExceeded as error:
            ending = Disconnected(str(error), Cause.LIMIT)
        self.transcript.note("received", str(ending), cause=Cause.KILLED if process.poll() in _KILLED else ending.cause)
        self.listener.on_disconnect(ending)

    def _why_stdout_ended(self, process: "subprocess.Popen[bytes]") -> Disconnected:
        try:
            status = process.wait(self.exit_grace)
        except subprocess.TimeoutExpired:
            return Disconnected("the server closed its stdout", Cause.STREAM_ENDED)
        self._stderr_reader.join(1)
        return Disconnected(f"the server {processes.describe_exit(status)}", Cause.EXITED)

    def cut(self) -> None:
        self._end(patience=0)

    def close(self, headers: Headers) -> None:
        self._end(self.exit_grace)

    def close_stdin(self) -> None:
        if self.stdin_closed_at is None:
            self.stdin_closed_at = perf_counter()
            self.transcript.note("sent", "stdin closed")
            self._stdin.write(None)

    def _end(self, patience: float) -> None:
        process, self.process = self.process, None
        if process is None:
            return
        members = [] if process.poll() is not None else processes.tree(process.pid)
        self.close_stdin()
        self.reading.set()
        try:
            self.exit_status = process.wait(patience)
        except subprocess.TimeoutExpired:
            members = members or processes.tree(process.pid)
            self.transcript.note("sent", "the process was still running, so it was stopped", cause=Cause.CLOSED)
        finally:
            processes.end_tree(process.pid, members, grace=min(patience, 1.0))
            if self.container and self.exit_status != 0:
                processes.remove_container(self.container)
        process.wait()
        self._stdout_reader.join(2)
        self._stderr_reader.join(1)

    def log(self) -> str:
        return self._stderr.decode(errors="replace")
