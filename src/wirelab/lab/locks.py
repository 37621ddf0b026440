"""Locks between Wirelab's own processes. The system lets go of them when a process dies. Windows goes without."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path


class FolderLock:
    """Shared or exclusive. Holds within one process may nest and overlap: the strongest of them counts."""

    def __init__(self, folder: Path, on_wait: Callable[[], None]) -> None:
        self._folder, self._on_wait = folder, on_wait
        self._holds: list[bool] = []
        self._descriptor: int | None = None
        self._mutex = threading.Lock()

    @contextlib.contextmanager
    def held(self, exclusive: bool = False) -> Iterator[None]:
        try:
            with self._mutex:
                self._holds.append(exclusive)
                self._apply()
            yield
        finally:
            with self._mutex:
                self._holds.remove(exclusive)
                self._apply()

    def _apply(self) -> None:
        if sys.platform != "win32":
            import fcntl

            if self._holds:
                if self._descriptor is None:
                    self._descriptor = os.open(self._folder, os.O_RDONLY)
                mode = fcntl.LOCK_EX if any(self._holds) else fcntl.LOCK_SH
                try:
                    fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    self._on_wait()
                    fcntl.flock(self._descriptor, mode)
                except OSError:
                    pass  # a file system with no locks must not stop a run
            elif self._descriptor is not None:
                with contextlib.suppress(OSError):
                    fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # under Locust, gevent puts off the close
                os.close(self._descriptor)
                self._descriptor = None


def try_lock(folder: Path) -> int | None:
    """Gives a descriptor that holds the folder until it is closed, or None if another process holds it."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return descriptor
            except OSError:
                os.close(descriptor)
    return None
