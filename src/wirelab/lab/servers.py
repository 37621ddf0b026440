"""What a backend gives the lab: a server that listens on HTTP, however it is run."""

import socket
from abc import ABC, abstractmethod
from time import perf_counter, sleep
from urllib.parse import urljoin

from wirelab._util.errors import Unreachable
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import origin
from wirelab.protocol.transports.response import fetch

START_SECONDS = 90.0


class Server(ABC):
    name: str
    port: int
    pid: int | None = None
    container: str | None = None

    @abstractmethod
    def why_stopped(self) -> str:
        """Empty while it runs."""

    @abstractmethod
    def log(self) -> str: ...

    @abstractmethod
    def act(self, action: str) -> None:
        """Does a `service` step's action. The lab waits for the server afterwards."""

    def wait_until_it_answers(self, url: str, seconds: float = START_SECONDS) -> None:
        """Any HTTP answer will do. An open port would not: Docker's proxy accepts before the server does."""
        deadline, look_again_at = perf_counter() + seconds, 0.0
        while not answers(url):
            if perf_counter() >= look_again_at:
                if stopped := self.why_stopped():
                    raise Unreachable(f"{self.name} {stopped} before it answered", self.log())
                look_again_at = perf_counter() + (2.0 if self.container else 0.0)  # asking an engine is dear
            if perf_counter() > deadline:
                raise Unreachable(f"{self.name} did not answer at {url} within {seconds:g} s", self.log())
            sleep(0.05)


def answers(url: str) -> bool:
    try:
        fetch("GET", urljoin(url, "/health"), timeout=2, read_body=False)
    except Disconnected as error:
        return error.cause is Cause.TLS  # it is up, and the connection that follows will say what is wrong
    except TimedOut:
        return False
    return True


def is_taken(url: str) -> bool:
    try:
        socket.create_connection(origin(url)[1:], timeout=1).close()
    except OSError:
        return False
    return True


def free_ports(number: int) -> list[int]:
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(number)]  # all at once, so that none repeats
    ports = [holder.getsockname()[1] for holder in held]
    for holder in held:
        holder.close()
    return ports
