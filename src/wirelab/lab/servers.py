"""What a backend gives the lab: a server or a helper that listens on a port, however it is run."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from time import perf_counter, sleep
from urllib.parse import urljoin, urlsplit

from wirelab._util.errors import InputError, Unreachable
from wirelab._util.limits import START_SECONDS
from wirelab.lab.containers import docker, listens_inside
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.http import is_loopback, origin
from wirelab.protocol.transports.response import fetch


class RunningServer(ABC):
    name: str
    port: int
    pid: int | None = None
    container: str | None = None
    was_up = False  # it ran before this command, so it has none of this command's settings

    @abstractmethod
    def why_stopped(self) -> str:
        """Says how it ended; empty while it runs."""

    @abstractmethod
    def log(self) -> str: ...

    @abstractmethod
    def act(self, action: str) -> None:
        """Does a `service` step's action. The lab waits for the server afterwards."""

    @abstractmethod
    def environment(self) -> dict[str, str]:
        """The variables that it was started with."""

    def require_environment(self, wanted: Mapping[str, str]) -> None:
        """Refuses a server that was up already without these variables: the run would test something else."""
        if wanted and any(replica.was_up for replica in self.replicas):
            present = self.environment()
            if names := [name for name, value in wanted.items() if present.get(name) != value]:
                raise InputError(
                    f"{self.name} is up already, without this value of {', '.join(names)}; "
                    "run `wirelab down` first, and give any --env to `wirelab up` too"
                )

    def changed_source(self, is_helper: bool) -> str:
        """A file that has been written since it started, and that a restart would take up."""
        return ""

    @property
    def replicas(self) -> Sequence["RunningServer"]:
        return [self]

    def without(self, replica: "RunningServer") -> AbstractContextManager[None]:
        """Keeps new requests from one replica, if there is another to take them."""
        return nullcontext()

    def first_replica_only(self) -> AbstractContextManager[None]:
        return nullcontext()

    def wait_for_replica(self, replica: "RunningServer", url: str) -> None:
        self.wait_until_it_answers(url)

    def wait_until_it_answers(self, url: str) -> None:
        """Waits for any HTTP answer. An open port is not enough: Docker's proxy accepts before the server does."""
        self.wait_until(lambda: answers(url), f"answer at {url}")

    def wait_until_it_listens(self, url: str) -> None:
        """Waits for a helper, which may speak any protocol: for its port, and for a container's health check."""
        self.wait_until(lambda: _listens(url) and not self._is_starting(url), "become ready")

    def _is_starting(self, url: str) -> bool:
        if not self.container:
            return False
        if local_port(url) and not listens_inside(self.container):  # a busy machine's proxy is slow to hang up
            return True
        health = ("inspect", "--format", "{{if .State.Health}}{{.State.Health.Status}}{{end}}")
        return docker(*health, self.container).stdout.strip() not in ("", "healthy")

    def wait_until(self, is_ready: Callable[[], bool], what: str) -> None:
        deadline, look_again_at = perf_counter() + START_SECONDS, 0.0
        while not is_ready():
            if perf_counter() >= look_again_at:
                if stopped := self.why_stopped():
                    raise Unreachable(f"{self.name} {stopped} before it answered", self.log())
                look_again_at = perf_counter() + (2.0 if self.container else 0.0)  # asking an engine is dear
            if perf_counter() > deadline:
                raise Unreachable(f"{self.name} did not {what} within {START_SECONDS:g} s", self.log())
            sleep(0.05)


def answers(url: str) -> bool:
    try:
        fetch("GET", urljoin(url, "/health"), timeout=2, read_body=False)
    except Disconnected as error:
        return error.cause is Cause.TLS  # it is up, and the connection that follows will say what is wrong
    except TimedOut:
        return False
    return True


def local_port(url: str) -> int:
    """The port that the URL names on this machine, or 0."""
    try:
        return (urlsplit(url).port or 0) if is_loopback(url) else 0
    except ValueError:
        return 0


def _listens(url: str) -> bool:
    """Whether a connection stays open. Docker's proxy accepts one before the container listens, but hangs up."""
    if not local_port(url):
        return True
    try:
        with socket.create_connection(origin(url)[1:], timeout=0.2) as connection, suppress(TimeoutError):
            return bool(connection.recv(1))
    except OSError:
        return False
    return True


def is_taken(url: str) -> bool:
    try:
        socket.create_connection(origin(url)[1:], timeout=1).close()
    except OSError:
        return False
    return True


def peers_of(pids: Iterable[int], but: Collection[int] = ()) -> list[str]:
    """The addresses that these processes have connected to, apart from each other and the ports `but`."""
    import psutil

    links = []
    for pid in pids:
        with suppress(psutil.Error):
            links += psutil.Process(pid).net_connections("tcp")
    ours = {*but, *(link.laddr.port for link in links if link.status == psutil.CONN_LISTEN)}
    outward = (link.raddr for link in links if link.raddr and not ours & {link.laddr.port, link.raddr.port})
    return [f"{peer.ip}:{peer.port}" for peer in outward]


def free_ports(number: int) -> list[int]:
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(number)]  # all at once, so that none repeats
    ports = [holder.getsockname()[1] for holder in held]
    for holder in held:
        holder.close()
    return ports
