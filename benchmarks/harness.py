"""What the sections share: servers on loopback, programs that are watched from outside, and rounds."""

import compileall
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import monotonic, sleep
from typing import Any, TypeVar

import psutil

from wirelab.lab.servers import free_ports
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS
from wirelab.protocol.transports import processes

ROOT = Path(__file__).parents[1]
PROGRAMS = Path(__file__).parent / "programs"
TOOLS = ROOT / ".tools"
SCENARIO = ROOT / "scenarios" / "sentiment" / "one-call.mcp.yaml"
REVISIONS = (NEWEST_HANDSHAKE, NEWEST_STATELESS)
USERS = 10
WIRELAB = [sys.executable, "-m", "wirelab"]

_PATIENCE_SECONDS = 120  # for a program to start, or to end once its time is up
_SAMPLE_SECONDS = 0.2

Key = TypeVar("Key")


class NotMeasured(Exception):
    """A tool is missing, or a program failed, so there is no figure worth giving."""


@dataclass(frozen=True)
class Effort:
    seconds: int
    rounds: int

    def medians(self, keys: Sequence[Key], measure: Callable[[Key], float]) -> dict[Key, float]:
        """Each round takes every key in turn, so that a noisy minute does not fall on one of them alone."""
        rounds = [{key: measure(key) for key in keys} for _ in range(self.rounds)]
        return {key: median(figures[key] for figures in rounds) for key in keys}


@dataclass(frozen=True)
class Result:
    table: list[list[str]]
    targets: dict[str, bool]  # whether each holds


def require_node() -> None:
    if subprocess.run([ROOT / ".ci" / "node-tools"], stdout=sys.stderr).returncode:
        raise NotMeasured("Node and the TypeScript SDKs could not be installed")


def path_with_node() -> str:
    return os.pathsep.join([str(TOOLS / "node" / "bin"), os.environ["PATH"]])


@contextmanager
def serving(module: str, *arguments: str) -> Iterator[str]:
    """Runs `python -m MODULE ARGUMENTS --port PORT`, and gives its origin."""
    [port] = free_ports(1)
    with _started([sys.executable, "-m", module, *arguments, "--port", str(port)], {}) as (process, output):
        wait_for_port(port, process, lambda: f"{module} did not start: {output()}")
        yield f"http://127.0.0.1:{port}"


def wait_for_port(port: int, process: "subprocess.Popen[bytes]", complaint: Callable[[], str]) -> None:
    deadline = monotonic() + _PATIENCE_SECONDS
    while not _listens(port):
        if process.poll() is not None or monotonic() > deadline:
            raise NotMeasured(complaint())
        sleep(0.1)


def sentiment_service(transport: str = "streamable-http") -> AbstractContextManager[str]:
    return serving("services.sentiment", "--transport", transport)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _started(
    command: Sequence[str], env: Mapping[str, str]
) -> Iterator[tuple["subprocess.Popen[bytes]", Callable[[], str]]]:
    """With a function that gives the end of what it printed."""

    def output() -> str:
        log.seek(0)
        return log.read()[-2000:].decode(errors="replace")

    with tempfile.TemporaryFile("a+b") as log:
        process = processes.launch(command, env, str(ROOT), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield process, output
        finally:
            processes.tell(processes.tree(process.pid) if process.poll() is None else [], "kill")
            process.wait()


def watch(command: Sequence[str], seconds: float, env: Mapping[str, str]) -> Iterator[tuple[float, int]]:
    """The CPU seconds so far and the memory of a program and its children, again and again until it has ended well."""
    deadline = monotonic() + seconds + _PATIENCE_SECONDS
    with _started(command, env) as (process, output):
        while process.poll() is None and monotonic() < deadline:
            with suppress(psutil.Error):
                members = processes.tree(process.pid)
                yield (
                    sum(sum(member.cpu_times()[:2]) for member in members),
                    sum(member.memory_info().rss for member in members),
                )
            sleep(_SAMPLE_SECONDS)
        if process.poll() != 0:
            raise NotMeasured(f"{' '.join(command)} failed: {output()}")


def load_command(url: str, revision: str, seconds: float, users: int = USERS) -> list[str]:
    shape = ["--users", str(users), "--duration", str(seconds)]
    return [*WIRELAB, "load", str(SCENARIO), "--target", url, "--protocol", revision, *shape]


def load(command: Sequence[str], seconds: float) -> tuple[dict[str, Any], int]:
    """The one case of a `wirelab load` that passed, and the peak memory of all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        peak = max(memory for _, memory in watch([*command, "--json", str(report)], seconds, {}))
        [case] = json.loads(report.read_bytes())["cases"]
        return case, peak


def tool(name: str, folder: Path, install: Sequence[str]) -> str:
    """The program in `folder` or on the PATH. If it is in neither, `install` is to put it in `folder`."""
    path = os.pathsep.join([str(folder), os.environ["PATH"]])
    if not shutil.which(name, path=path):
        with suppress(FileNotFoundError):
            subprocess.run(install, stdout=sys.stderr)
    if found := shutil.which(name, path=path):
        return found
    raise NotMeasured(f"{name} is not on the PATH, and this did not install it: {' '.join(install)}")


def peer(requirement: str, script: str) -> str:
    """The path of a Python package's script. The first use installs it in an environment of its own, under .tools."""
    home = TOOLS / "peers" / requirement.replace("==", "-")
    if not (home / "bin" / script).exists():
        _install(home, requirement)
    return str(home / "bin" / script)


def compile_sources(root: Path) -> None:
    """Writes the bytecode that pip would have. Without it, PYTHONDONTWRITEBYTECODE makes each start compile anew."""
    for folder in ("src", "services"):
        compileall.compile_dir(root / folder, quiet=1)


def _install(home: Path, *what: str) -> None:
    make = ["venv", "--clear", "--python", sys.executable, str(home)]
    for step in (make, ["pip", "install", "--compile-bytecode", "--python", str(home), *what]):
        if subprocess.run([sys.executable, "-m", "uv", "--quiet", *step], stdout=sys.stderr).returncode:
            raise NotMeasured(f"uv could not install {what[-1]}")
