"""A server's CPU time and memory during a test: by psutil for processes, by the docker SDK for containers."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import psutil

from wirelab.lab import containers
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback, origin

_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.05, 0.5  # seconds between readings
_REST = 3  # times as long as a reading took, since asking the engine about many containers is dear
_SECONDS_BETWEEN_SEARCHES = 10  # finding descendants reads every process of the machine, which costs 100 calls
# These listen on a server's behalf, and their figures would pass for the server's.
_FORWARDERS = (
    "docker",
    "podman",
    "rootless",
    "gvproxy",
    "vpnkit",
    "pasta",
    "ssh",
    "socat",
    "kubectl",
    "nginx",
    "caddy",
)

Sample = tuple[int | str, float, int]  # of what, its CPU seconds so far, and its memory in bytes


class Reading(NamedTuple):
    at: float = 0.0
    cpu_seconds: float = 0.0  # of all that were ever watched
    memory: int = 0  # bytes, of those that run now


class Usage:
    """Reads the CPU time and memory of all that it is told to watch, added up."""

    def __init__(self) -> None:
        self.latest: Reading | None = None
        self._watched: dict[object, tuple[list[int], list[str]]] = {}
        self._cpu_seconds: dict[int | str, float] = {}
        self._total_cpu_seconds = 0.0
        self._engine: Any = None
        self._roots: list[int] = []
        self._family: list[int] = []
        self._search_at = 0.0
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

    def read(self) -> Reading | None:
        """None if nothing that is watched can be read."""
        with self._lock:
            groups = self._watched.values()
            roots = [pid for pids, _ in groups for pid in pids]
            if roots != self._roots or perf_counter() > self._search_at:
                self._roots, self._family = roots, _with_descendants(roots)
                self._search_at = perf_counter() + _SECONDS_BETWEEN_SEARCHES
            names = [name for _, names in groups for name in names]
            samples = [*_of_processes(self._family), *self._of_containers(names)]
            for key, seconds, _ in samples:
                before, self._cpu_seconds[key] = self._cpu_seconds.get(key, 0.0), seconds
                self._total_cpu_seconds += seconds - before if seconds >= before else seconds  # a container restarted
            memory = sum(memory for _, _, memory in samples)
            self.latest = Reading(perf_counter(), self._total_cpu_seconds, memory) if memory else None
            return self.latest

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _of_containers(self, names: list[str]) -> Iterator[Sample]:
        for name in names:
            # No docker SDK, or a container that has gone: the test goes on without the figure.
            with contextlib.suppress(Exception):
                self._engine = self._engine or containers.engine()
                stats = self._engine.api.stats(name, stream=False, one_shot=True)
                memory = stats["memory_stats"]
                cached = memory["stats"].get("total_inactive_file", memory["stats"].get("inactive_file", 0))
                yield name, stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9, memory["usage"] - cached


def _with_descendants(roots: list[int]) -> list[int]:
    """A server often stands behind `npx` or `uv run`."""
    children: dict[int, list[int]] = defaultdict(list)
    for process in psutil.process_iter(["ppid"]) if roots else ():
        children[process.info["ppid"]].append(process.pid)
    waiting, seen = list(roots), set()
    while waiting:
        if (pid := waiting.pop()) not in seen:
            seen.add(pid)
            waiting += children[pid]
    return list(seen)


def _of_processes(pids: list[int]) -> Iterator[Sample]:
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
        sockets = [one for one in psutil.net_connections("tcp") if one.status == psutil.CONN_LISTEN]
        pids = {one.pid for one in sockets if one.pid and one.laddr and one.laddr.port == port}
        return [pid for pid in pids if not any(name in psutil.Process(pid).name() for name in _FORWARDERS)]
    except psutil.Error:
        return []
