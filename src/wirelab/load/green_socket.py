"""A socket for greenlets that mostly wait for replies.

gevent's own tries each read before it waits, and sets up a watcher and a timer for each wait. This one waits first,
and leaves its watcher and its timer running from one wait to the next.
"""

import _socket
import socket
from time import perf_counter

import gevent
from gevent.hub import Waiter
from gevent.socket import wait_write

_READ = 1


class GreenSocket:
    """Takes over a plain, connected socket. One greenlet reads at a time; any may close it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = _socket.socket(fileno=connection.detach())
        self._socket.setblocking(False)
        self._loop = gevent.get_hub().loop
        self._readable = self._loop.io(self._socket.fileno(), _READ)
        self._timer = self._loop.timer(0)
        self._timer_due: float | None = None
        self._timeout: float | None = None
        self._deadline: float | None = None
        self._reader: Waiter | None = None

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def send(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0

    def sendall(self, data: bytes) -> None:
        deadline = None if self._timeout is None else perf_counter() + self._timeout
        rest = memoryview(data)
        while rest := rest[self.send(rest) :]:
            wait_write(self._socket.fileno(), deadline and max(deadline - perf_counter(), 0), TimeoutError())

    def recv(self, size: int) -> bytes:
        if self._timeout == 0:
            return self._socket.recv(size)
        self._deadline = None if self._timeout is None else perf_counter() + self._timeout
        while True:
            self._wait()
            try:
                return self._socket.recv(size)
            except BlockingIOError:
                if self._deadline is not None and perf_counter() >= self._deadline:
                    raise TimeoutError from None

    def _wait(self) -> None:
        if not self._readable.active:
            self._readable.start(self._on_readable)
        if self._deadline is not None and (self._timer_due is None or self._deadline < self._timer_due):
            self._timer.close()
            self._timer, self._timer_due = self._loop.timer(max(self._deadline - perf_counter(), 0)), self._deadline
            self._timer.start(self._on_timer, update=True)
        self._reader = Waiter()
        try:
            self._reader.get()
        finally:
            self._reader = None

    def _on_readable(self) -> None:
        if self._reader is None:
            self._readable.stop()
        self._wake()

    def _on_timer(self) -> None:
        """It may have been set for an earlier wait; the reader then finds its own deadline still ahead."""
        self._timer_due = None
        self._wake()

    def _wake(self) -> None:
        if self._reader is not None:
            self._reader.switch(None)

    def shutdown(self, how: int) -> None:
        self._socket.shutdown(how)

    def close(self) -> None:
        self._readable.close()
        self._timer.close()
        self._socket.close()
        self._loop.run_callback(self._wake)
