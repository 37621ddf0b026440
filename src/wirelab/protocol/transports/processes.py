"""Starts a server's process, and ends it with everything that it started."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter, sleep
from typing import IO, TYPE_CHECKING, Any

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected

if TYPE_CHECKING:
    import psutil  # late, as it is slow to import, and only ending a process needs it


def launch(
    command: Sequence[str], env: Mapping[str, str], cwd: str | None, wrapper: Sequence[str] = (), **streams: Any
) -> "subprocess.Popen[bytes]":
    environment = {**os.environ, **env}
    program = _find_program(command[0], environment.get("PATH"), cwd)
    try:
        if wrapper and not (os.stat(program) and os.access(program, os.X_OK)):  # the wrapper would start, and then fail
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        whole = [*wrapper, program, *command[1:]]
        # Its own process group: Ctrl-C reaches only us, and children that outlive a wrapper can still be found.
        return subprocess.Popen(whole, env=environment, cwd=cwd, start_new_session=True, **streams)
    except OSError as error:
        subject = f"the folder '{cwd}'" if cwd and not Path(cwd).is_dir() else f"'{command[0]}'"
        raise Disconnected(
            f"the command could not be started: {subject}: {error.strerror}", Cause.NOT_STARTED
        ) from None
    except ValueError as error:  # a null character, or text that the locale cannot spell
        raise Disconnected(
            f"the command could not be started with its arguments and environment: {error}", Cause.NOT_STARTED
        ) from None


def has_been_read(pipe: IO[bytes]) -> bool:
    """Whether a pipe is known to be empty. Only Linux tells that to the end that writes."""
    if sys.platform == "linux":
        import fcntl
        import termios

        with contextlib.suppress(OSError, ValueError):
            return not any(fcntl.ioctl(pipe.fileno(), termios.FIONREAD, bytes(4)))
    return False


def is_program(name: str) -> bool:
    import shutil

    return bool(shutil.which(name))


def _find_program(name: str, search_path: str | None, cwd: str | None) -> str:
    """Windows would not find `npx.cmd` under the name `npx`, and takes a relative path from our folder, not `cwd`."""
    import shutil  # late, as it loads three compression libraries

    if os.path.basename(name) == name:
        return shutil.which(name, path=search_path) or name
    path = str(Path(cwd or "", name).absolute())
    return shutil.which(path) or path


def tree(pid: int) -> list["psutil.Process"]:
    import psutil

    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def tell(members: Sequence["psutil.Process"], action: str) -> None:
    """Calls `terminate`, `kill`, `suspend` or `resume` on those that still exist."""
    for member in members:
        import psutil

        with contextlib.suppress(psutil.Error):
            getattr(member, action)()


def end_tree(pid: int, members: Sequence["psutil.Process"], grace: float) -> None:
    """Ends a process tree. `members` are listed while the root lives, as orphans cannot be traced afterwards."""
    if grace:
        tell(members, "terminate")
        tell(members, "resume")
        deadline = perf_counter() + grace
        while any(map(is_alive, members)) and perf_counter() < deadline:
            sleep(0.01)
    tell(members, "kill")
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def remove_container(name: str) -> None:
    """Removes a container, which ending its `docker run` does not do."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        command = ["docker", "rm", "--force", "--volumes", name]  # its unnamed ones, as `run --rm` would
        subprocess.run(command, capture_output=True, timeout=30, start_new_session=True)


def describe_exit(status: int) -> str:
    if status < 0 and -status in set(signal.Signals):
        return f"was ended by {signal.Signals(-status).name}"
    return f"exited with status {status}"
