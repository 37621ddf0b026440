"""Addresses, deadlines and failures: the terms that all transports share."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.wire.frames import Frame

# A value of None removes a header that would otherwise be sent.
Headers = Mapping[str, str | None]

# In a stdio command, stands for a name that is made for each connection's container.
CONTAINER_NAME = "<container name>"

WANTS_CERTIFICATE = "give a client certificate with --cert and --key"


class Disconnected(Exception):
    """The connection could not be made, or it ended."""

    def __init__(self, text: str, cause: Cause = Cause.NETWORK) -> None:
        super().__init__(text)
        self.cause = cause


class TimedOut(Exception):
    """A deadline passed."""


class Tls(NamedTuple):
    """The paths of PEM files."""

    ca: str | None = None  # an authority to trust, besides the system's
    cert: str | None = None  # the client's certificate, which may hold its key too
    key: str | None = None


NO_TLS = Tls()


@dataclass(frozen=True)
class Address:
    """Where a running server is, or how a stdio server starts. Plain data, so it can go to another process."""

    transport: str
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # added to our own
    cwd: str | None = None
    tls: Tls = NO_TLS
    wrapper: tuple[str, ...] = ()  # goes before the command, and becomes it


class Listener(Protocol):
    """Takes what comes on a stream that belongs to no one request. Called on that stream's reader thread."""

    def on_message(self, frame: Frame) -> None: ...

    def on_disconnect(self, error: Disconnected) -> None: ...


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
