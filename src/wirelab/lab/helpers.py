"""Runs a hook of lab.yaml."""

import contextlib
import os
import subprocess
import tempfile
from dataclasses import dataclass

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected


@dataclass(frozen=True)
class HookResult:
    status: int | None  # None if it was stopped for taking too long
    stdout: bytes
    stderr: str  # its end


def run_hook(name: str, address: Address, stdin: bytes, timeout: float) -> HookResult:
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
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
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
