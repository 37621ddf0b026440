"""A socket for greenlets that mostly wait for replies.

gevent's own tries each read before it waits, and sets up a watcher and a timer for each wait. This one waits first,
and leaves its watcher and its timer running from one wait to the next.
"""

import _socket
import socket
from time import perf_counter
from typing import Any

import gevent
from gevent.socket import wait_write

_READ = 1  # the event loop's flag for a readable socket


class GreenSocket:
    """Takes over a plain, connected socket. One greenlet reads at a time; any may close it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = _socket.socket(fileno=connection.detach())
        self._socket.setblocking(False)
        self._hub = gevent.get_hub()
        self._loop = self._hub.loop
        self._readable = self._loop.io(self._socket.fileno(), _READ)
        self._timer = self._loop.timer(0)
        self._timer_due: float | None = None
        self._timeout: float | None = None
        self._reader: Any = None  # the greenlet that waits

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
        deadline = None if self._timeout is None else perf_counter() + self._timeout
        while True:
            if not self._readable.active:
                self._readable.start(self._on_readable)
            if deadline is not None and (self._timer_due is None or deadline < self._timer_due):
                self._timer.close()
                self._timer, self._timer_due = self._loop.timer(max(deadline - perf_counter(), 0)), deadline
                self._timer.start(self._on_timer, update=True)
            self._reader = gevent.getcurrent()
            try:
                self._hub.switch()
            finally:
                self._reader = None
            try:
                return self._socket.recv(size)
            except BlockingIOError:
                if deadline is not None and perf_counter() >= deadline:
                    raise TimeoutError from None

    def _on_readable(self) -> None:
        if self._reader is None:
            self._readable.stop()
        else:
            self._reader.switch()

    def _on_timer(self) -> None:
        """It may have been set for an earlier wait; the reader then finds its own deadline still ahead."""
        self._timer_due = None
        self._wake()

    def _wake(self) -> None:
        if self._reader is not None:
            self._reader.switch()

    def shutdown(self, how: int) -> None:
        self._socket.shutdown(how)

    def close(self) -> None:
        self._readable.close()
        self._timer.close()
        self._socket.close()
        self._loop.run_callback(self._wake)
