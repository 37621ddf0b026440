"""What the three transports have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.wire.frames import Frame, Transcript

if TYPE_CHECKING:
    from wirelab.protocol.transports.response import Response

# A value of None removes a header that would otherwise be sent.
Headers = Mapping[str, str | None]

# In a stdio command, stands for a name that is made for each connection's container.
CONTAINER_NAME = "<container name>"


class Disconnected(Exception):
    """The connection could not be made, or it ended."""

    def __init__(self, text: str, cause: Cause = Cause.NETWORK) -> None:
        super().__init__(text)
        self.cause = cause


class TimedOut(Exception):
    """A deadline passed."""


@dataclass(frozen=True)
class Address:
    """Where a running server is, or how a stdio server starts. Plain data, so it can go to another process."""

    transport: str
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # added to our own
    cwd: str | None = None


class Listener(Protocol):
    """Takes what comes on a stream that belongs to no one request. Called on that stream's reader thread."""

    def on_message(self, frame: Frame) -> None: ...

    def on_disconnect(self, error: Disconnected) -> None: ...


class Transport(ABC):
    replies_in_response = False  # whether a request's messages come in its own HTTP response
    stdin_closed_at: float | None = None

    def __init__(self, address: Address, transcript: Transcript, listener: Listener) -> None:
        self.address = address
        self.transcript = transcript
        self.listener = listener
        self.reading = threading.Event()  # cleared to stall the shared stream
        self.reading.set()

    @abstractmethod
    def open(self, headers: Headers, deadline: float) -> "Response | None":
        """Returns the HTTP response if the server refused."""

    @abstractmethod
    def send(self, data: bytes, message: Any, headers: Headers, deadline: float) -> "Response | None":
        """Sends `data`, whose parsed form is `message`. Over HTTP, the caller reads and closes the response."""

    @abstractmethod
    def send_half(self, data: bytes, headers: Headers, deadline: float) -> "Response | None":
        """Sends the first half of `data` as if the rest would follow."""

    def abandon_half(self) -> None:  # noqa: B027 - over HTTP, closing the response does it
        """Gives up on what `send_half` began."""

    @abstractmethod
    def cut(self) -> None:
        """Drops the shared stream with no goodbye."""

    @abstractmethod
    def close(self, headers: Headers) -> None:
        """Ends the connection politely and frees all that it held. Never raises."""

    def log(self) -> str:
        """The end of the server's stderr, where we can see it."""
        return ""


def remaining(deadline: float) -> float:
    seconds = deadline - perf_counter()
    if seconds <= 0:
        raise TimedOut
    return seconds


def spawn(work: Callable[..., object], *arguments: Any) -> threading.Thread:
    """A thread that cannot keep the program alive after Ctrl-C."""
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
