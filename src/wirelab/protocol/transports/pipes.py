"""A child's stdin and stdout. Each has a thread, as a pipe has no portable time-out.

Waking those threads takes longer than a quick server does, so the caller uses the pipe itself while that cannot block.
"""

import contextlib
import queue
import select
import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import IO

from wirelab._util.limits import LimitExceeded
from wirelab.protocol.transports.base import spawn

CHUNK = 65536
LOAN_SECONDS = 0.005  # for which a caller reads the pipe itself; a quick server has answered by then


def _readiness(pipe: IO[bytes], to_write: bool) -> Callable[[float], object] | None:
    """What waits that many milliseconds for the pipe. Windows has none, and gevent's threads cost no waking."""
    if sys.platform == "win32" or select.poll.__module__ != "select":
        return None
    poll = select.poll()
    poll.register(pipe, select.POLLOUT if to_write else select.POLLIN)
    return poll.poll


class PipeWriter:
    """Writes in order, and never blocks. A broken pipe is left to the reader, which can know the exit status."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.has_written = False
        self._pipe, self._has_room = pipe, _readiness(pipe, to_write=True)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._done = 0
        self._lock = threading.Lock()
        spawn(self._write_queued)

    def write(self, data: bytes | None) -> None:
        """None closes the pipe, after all that came before."""
        with self._lock:
            is_free = self._queued == self._done
            if sys.platform != "win32" and is_free and self._has_room and data:
                if len(data) <= select.PIPE_BUF and self._has_room(0):
                    with contextlib.suppress(OSError):
                        self._write(data)
                    return
            self._queued += 1
            self._outbox.put(data)

    def _write_queued(self) -> None:
        with contextlib.suppress(OSError), self._pipe:
            while (data := self._outbox.get()) is not None:
                self._write(data)
                self._done += 1

    def _write(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[self._pipe.write(unsent) :]
            self.has_written = True


class PipeReader:
    """Hands each chunk to `take`, in order. While the pipe is lent to a caller, its own thread rests."""

    def __init__(self, pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
        self._pipe, self._take, self._has_data = pipe, take, _readiness(pipe, to_write=False)
        self._lock = threading.Lock()
        self._lent_until, self._recalled = 0.0, threading.Event()
        self._lend_once: Callable[[], bool] | None = None
        self._error: LimitExceeded | None = None

    def read_to_end(self) -> None:
        """The work of the pipe's own thread. Raises the LimitExceeded of `take`, on whichever thread it came."""
        with self._pipe:
            while True:
                while (rest := self._lent_until - perf_counter()) > 0:
                    self._recalled.wait(rest)
                    self._recalled.clear()
                self._lock.acquire()  # it is kept at the end, so that nobody reads a closed pipe
                if self._error:
                    raise self._error
                if not (chunk := self._pipe.read(CHUNK)):
                    return
                self._take(chunk)
                if (is_done := self._lend_once) and is_done():
                    self._lend_once, self._lent_until = None, perf_counter() + LOAN_SECONDS
                self._lock.release()

    def read_briefly(self, is_done: Callable[[], bool]) -> None:
        """Reads on the caller's thread for a moment. If the pipe's own is at it, that makes way once `is_done`."""
        if not self._has_data:
            return
        if not self._lock.acquire(blocking=False):
            self._lend_once = is_done
            return
        self._lent_until = until = perf_counter() + LOAN_SECONDS
        try:
            while not (self._error or is_done()) and (rest := until - perf_counter()) > 0:
                if not (self._has_data(rest * 1000) and (chunk := self._pipe.read(CHUNK))):
                    return
                self._take(chunk)
        except LimitExceeded as error:
            self._error = error
        finally:
            self._lock.release()

    def read_in_background(self) -> None:
        """Ends a loan at once."""
        was_lent = self._lent_until > perf_counter()
        self._lend_once, self._lent_until = None, 0.0
        if was_lent:
            self._recalled.set()
