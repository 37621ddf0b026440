"""Runs a hook of lab.yaml."""

import contextlib
import os
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from time import perf_counter

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab.lab.run_folder import RunFolder
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected

_LOOK_SECONDS = 0.2  # between looks at whether the run is being stopped
_GRACE_SECONDS = 2.0  # as for a call in flight, whose reply may name what the teardown has to remove


@dataclass(frozen=True)
class HookResult:
    status: int | None  # None if it was stopped for taking too long
    stdout: bytes
    stderr: str  # its end


def run_hook(
    name: str, address: Address, stdin: bytes, timeout: float, run_folder: RunFolder, stopping: threading.Event | None
) -> HookResult:
    """Runs a hook to its end, and ends whatever it leaves running. Raises Unreachable if it cannot be started."""
    container = f"wirelab-hook-{os.urandom(6).hex()}"
    command = [container if word == CONTAINER_NAME else word for word in address.command]
    # Files, unlike pipes, are never kept open by a child that the hook leaves behind.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        try:
            process = processes.launch(
                command, address.env, address.cwd, address.wrapper, stdin=given, stdout=out, stderr=err
            )
        except Disconnected as error:
            raise Unreachable(f"the hook '{name}': {error}") from None
        status = None
        try:
            run_folder.note_process(process.pid, container if container in command else None)
            deadline = perf_counter() + timeout
            while status is None and (left := deadline - perf_counter()) > 0:
                if stopping and stopping.is_set():
                    deadline = min(deadline, perf_counter() + _GRACE_SECONDS)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(min(left, _LOOK_SECONDS))
        finally:
            processes.end_tree(process.pid, processes.tree(process.pid) if status is None else [], grace=0)
            process.wait()
            if status is None and container in command:
                processes.remove_container(container)
        if out.seek(0, os.SEEK_END) > limits.FRAME_BYTES:
            raise Unreachable(f"the hook '{name}' wrote more than the limit of {limits.FRAME_BYTES // limits.MIB} MiB")
        out.seek(0)
        err.seek(max(0, err.seek(0, os.SEEK_END) - limits.KEPT_LOG_BYTES))
        return HookResult(status, out.read(), err.read().decode(errors="replace"))
