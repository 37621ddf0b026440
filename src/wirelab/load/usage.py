"""A server's CPU time and memory during a test: by psutil for processes, by the docker SDK for containers."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from time import perf_counter
from typing import Any, NamedTuple

import psutil

from wirelab.lab import containers
from wirelab.lab.servers import peers_of
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback, origin

_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.05, 0.5  # seconds between readings
_REST = 3  # times as long as a reading took, since asking the engine about many containers is dear
_SEARCH_SECONDS = 5  # between searches for new processes, each of which costs as much as dozens of calls
# These pass messages on to a server that runs elsewhere, and their figures would be taken for the server's.
_FORWARDERS = {
    *("docker", "docker-proxy", "docker-compose", "com.docker.backend", "podman", "nerdctl", "kubectl", "wsl"),
    *("rootlesskit", "rootlessport", "gvproxy", "vpnkit", "pasta"),
    *("ssh", "sshd", "socat", "nc", "ncat", "nginx", "caddy", "haproxy", "mcp-remote"),
}

Sample = tuple[int | str, float, int]  # of what, its CPU seconds so far, and its memory in bytes


class UsageReading(NamedTuple):
    at: float = 0.0
    cpu_seconds: float = 0.0  # of all that were ever watched
    memory: int = 0  # bytes, of those that run now


class UsageMonitor:
    """Reads the CPU time and memory of all that it is told to watch, added up."""

    def __init__(self) -> None:
        self.latest: UsageReading | None = None
        self.programs: set[str] = set()  # by name, with the scripts that they run
        self.forwarder = ""  # the watched program that stands in for the server, whose figures are then not given
        self.may_be_proxy = False  # it is a listener that somebody else started
        self.onward_address = ""  # where it was seen to connect to
        self._watched: dict[object, tuple[list[int], list[str]]] = {}
        self._cpu_seconds: dict[int | str, float] = {}
        self._total_cpu_seconds = 0.0
        self._engine: Any = None
        self.follows_closely = False  # whether a process that the server starts must count from the next reading on
        self._searched: tuple[list[int], float, set[int]] = [], 0.0, set()  # the roots, when, and what was found
        self._parents: dict[int, int] = {}  # of every process of the machine
        self._lock = threading.Lock()

    def watch(self, group: object, pids: Iterable[int], container_names: Iterable[str]) -> None:
        """Takes the place of what was watched under the same `group`."""
        self._watched = {**self._watched, group: (list(pids), list(container_names))}

    @contextlib.contextmanager
    def sampling(self, interval: float) -> Iterator[None]:
        """Keeps `latest` fresh enough for a timeline that has a point every `interval` seconds."""
        done = threading.Event()
        period = min(max(interval / 2, _SHORTEST_PERIOD), _LONGEST_PERIOD)

        def keep_reading() -> None:
            cost = 0.0
            while not done.wait(max(period, _REST * cost)):
                began = perf_counter()
                self.read()
                cost = perf_counter() - began

        thread = spawn(keep_reading)
        try:
            yield
        finally:
            done.set()
            thread.join()

    def identify(self) -> None:
        """Finds out which programs are watched. Call it before the load, as a tool may well run `docker` itself."""
        with self._lock:
            self.programs = {name for pid in self._family() for name in _program_names(pid)}
            self.forwarder = min(self.programs & _FORWARDERS, default="")
            for name in self._containers()[:1]:  # they all have one image
                with contextlib.suppress(Exception):  # as in `_of_containers`
                    self._engine = self._engine or containers.engine()
                    commands = [row[-1] for row in self._engine.api.top(name)["Processes"]]
                    self.programs |= {PurePath(command.split()[0]).name for command in commands}

    def read(self) -> UsageReading | None:
        """None if the server cannot be read."""
        with self._lock:
            family = self._family()
            if self.follows_closely and self.may_be_proxy and not self.onward_address:
                self.onward_address = next(iter(peers_of(family)), "")
            samples = [] if self.forwarder else [*_of_processes(family), *self._of_containers(self._containers())]
            for key, seconds, _ in samples:
                before, self._cpu_seconds[key] = self._cpu_seconds.get(key, 0.0), seconds
                self._total_cpu_seconds += seconds - before if seconds >= before else seconds  # a container restarted
            memory = sum(memory for _, _, memory in samples)
            self.latest = UsageReading(perf_counter(), self._total_cpu_seconds, memory) if memory else None
            return self.latest

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _containers(self) -> list[str]:
        return [name for _, names in self._watched.values() for name in names]

    def _family(self) -> set[int]:
        """The watched processes and their descendants: a server may stand behind `npx`, or start a worker late."""
        roots = [pid for pids, _ in self._watched.values() for pid in pids]
        earlier_roots, searched_at, family = self._searched
        if roots == earlier_roots and not self.follows_closely and perf_counter() < searched_at + _SEARCH_SECONDS:
            return family
        waiting, family = [*roots], set()
        # Only a new process is asked for its parent, as asking all of them costs as much as a hundred calls.
        self._parents = {pid: self._parents[pid] if pid in self._parents else _parent(pid) for pid in psutil.pids()}
        children = defaultdict(list)
        for pid, parent in self._parents.items():
            children[parent].append(pid)
        while waiting:
            if (pid := waiting.pop()) not in family:
                family.add(pid)
                waiting += children[pid]
        self._searched = roots, perf_counter(), family
        return family

    def _of_containers(self, names: list[str]) -> Iterator[Sample]:
        for name in names:
            # No docker SDK, or a container that has gone: the test goes on without the figure.
            with contextlib.suppress(Exception):
                self._engine = self._engine or containers.engine()
                stats = self._engine.api.stats(name, stream=False, one_shot=True)
                memory = stats["memory_stats"]
                cached = memory["stats"].get("total_inactive_file", memory["stats"].get("inactive_file", 0))
                yield name, stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9, memory["usage"] - cached


def _parent(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return 0


def _program_names(pid: int) -> set[str]:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        scripts = [word for word in process.cmdline()[1:2] if PurePath(word).is_absolute()]
        return {PurePath(word).name.removesuffix(".exe") for word in (process.name(), *scripts)}
    return set()


def _of_processes(pids: Iterable[int]) -> Iterator[Sample]:
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            times = process.cpu_times()
            yield pid, times.user + times.system, process.memory_info().rss


def local_listeners(url: str) -> list[int]:
    """The process behind a loopback URL that Wirelab did not start, if the system will say."""
    if not is_loopback(url):
        return []
    port = origin(url)[2]
    try:
        sockets = [socket for socket in psutil.net_connections("tcp") if socket.status == psutil.CONN_LISTEN]
        pids = {socket.pid for socket in sockets if socket.pid and socket.laddr and socket.laddr.port == port}
        return [pid for pid in pids if not _program_names(pid) & _FORWARDERS]
    except psutil.Error:
        return []
