"""A server's CPU time and memory during a test: by psutil for processes, by the docker SDK for containers."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import psutil

from wirelab.lab import containers
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.transports.http import is_loopback, origin

_SAMPLE_SECONDS = 1.0
_SAMPLES_PER_SEARCH = 10  # finding descendants reads every process of the machine, which costs as much as 100 calls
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


class Usage:
    """Of all that it is told to watch, added up. What appears after the start is counted from its own start."""

    def __init__(self) -> None:
        self.peak_memory: int | None = None
        self._watched: dict[object, tuple[list[int], list[str]]] = {}
        self._first: dict[int | str, float] = {}
        self._latest: dict[int | str, float] = {}
        self._done = threading.Event()
        self._sampler: threading.Thread | None = None
        self._engine: Any = None
        self._family: tuple[object, list[int]] = (None, [])

    def watch(self, group: object, pids: Iterable[int], container_names: Iterable[str]) -> None:
        """Takes the place of what was watched under the same `group`."""
        self._watched = {**self._watched, group: (list(pids), list(container_names))}

    def start(self) -> None:
        self._sample(0)
        self._first = dict(self._latest)
        self._sampler = spawn(self._keep_sampling)

    def stop(self) -> None:
        self._done.set()
        if self._sampler:
            self._sampler.join()

    @property
    def cpu_seconds(self) -> float | None:
        return sum(now - self._first.get(key, 0) for key, now in self._latest.items()) if self._latest else None

    def _keep_sampling(self) -> None:
        for number in count(1):
            if self._done.wait(_SAMPLE_SECONDS):
                break
            self._sample(number // _SAMPLES_PER_SEARCH)
        self._sample(-1)
        if self._engine:
            self._engine.close()

    def _sample(self, search: int) -> None:
        """Descendants are looked for again whenever `search` changes."""
        groups = self._watched.values()
        roots = [pid for pids, _ in groups for pid in pids]
        if self._family[0] != (search, roots):
            self._family = (search, roots), _with_descendants(roots)
        samples = [
            *_of_processes(self._family[1]),
            *self._of_containers([name for _, names in groups for name in names]),
        ]
        if samples:
            self._latest |= {key: seconds for key, seconds, _ in samples}
            self.peak_memory = max(self.peak_memory or 0, sum(memory for _, _, memory in samples))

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
