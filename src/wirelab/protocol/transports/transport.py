"""The interface of a transport: it moves and records bytes, and repairs nothing."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from wirelab.protocol.transports.base import Address, Headers, Listener
from wirelab.protocol.transports.response import Response
from wirelab.protocol.wire.frames import Transcript


class Transport(ABC):
    replies_in_response = False  # whether a request's messages come in its own HTTP response
    stdin_closed_at: float | None = None
    starting_until = 0.0  # the end of the allowance for starting; 0 once the server is known to have started

    def __init__(self, address: Address, transcript: Transcript, listener: Listener) -> None:
        self.address = address
        self.transcript = transcript
        self.listener = listener
        self.reading = threading.Event()  # cleared to stall the shared stream
        self.reading.set()

    @abstractmethod
    def open(self, headers: Headers, deadline: float) -> Response | None:
        """Returns the HTTP response if the server refused."""

    @abstractmethod
    def send(self, data: bytes, message: Any, headers: Headers, deadline: float) -> Response | None:
        """Sends `data`, whose parsed form is `message`. Over HTTP, the caller reads and closes the response."""

    @abstractmethod
    def send_half(self, data: bytes, headers: Headers, deadline: float) -> Response | None:
        """Sends the first half of `data` as if the rest would follow."""

    def abandon_half(self) -> None:  # noqa: B027 - over HTTP, closing the response does it
        """Gives up on what `send_half` began."""

    def read_briefly(self, is_done: Callable[[], bool]) -> None:  # noqa: B027 - it only saves time
        """Reads the shared stream on the caller's thread, for a moment or until `is_done`."""

    def read_in_background(self) -> None:  # noqa: B027 - as above
        """For whoever is about to wait without reading: after `read_briefly`, nobody else reads for a moment."""

    @abstractmethod
    def cut(self) -> None:
        """Drops the shared stream with no goodbye."""

    @abstractmethod
    def close(self, headers: Headers) -> None:
        """Ends the connection politely and frees all that it held. Never raises."""

    def is_starting(self) -> bool:
        return False

    def log(self) -> str:
        """The end of the server's stderr, where we can see it."""
        return ""
