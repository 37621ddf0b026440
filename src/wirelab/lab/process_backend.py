"""Runs servers as local processes. Those of `wirelab up` outlive us, and are found again through a state file."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.lab import containers
from wirelab.lab.servers import Server, free_ports, is_taken
from wirelab.lab.targets import Endpoint
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected
from wirelab.protocol.transports.http import origin

_STOP_SECONDS = 5.0


@dataclass(eq=False)
class ProcessServer(Server):
    name: str
    port: int
    log_path: Path
    state_path: Path | None  # only for a server that stays up
    container: str | None = None  # when the process is a `docker run`
    pid: int | None = None
    born: float = 0.0  # with the pid, tells our process from a later one that got the same number
    address: Address | None = None
    _child: "subprocess.Popen[bytes] | None" = field(default=None, repr=False)

    def launch(self) -> None:
        assert self.address
        with self.log_path.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            try:
                self._child = processes.launch(self.address.command, self.address.env, self.address.cwd, **streams)
            except Disconnected as error:
                raise Unreachable(str(error)) from None
        self.pid = self._child.pid
        self.born = next((member.create_time() for member in processes.tree(self.pid)), 0.0)
        if self.state_path:
            state = {"port": self.port, "pid": self.pid, "born": self.born, "container": self.container}
            self.state_path.write_text(json.dumps(state))

    def _members(self) -> list[Any]:
        members = processes.tree(self.pid) if self.pid else []
        ours = members and processes.is_alive(members[0]) and abs(members[0].create_time() - self.born) < 2
        return members if ours else []

    def why_stopped(self) -> str:
        if self._child:
            return "" if self._child.poll() is None else processes.describe_exit(self._child.returncode)
        return "" if self._members() else "has stopped"

    def log(self) -> str:
        with self.log_path.open("rb") as log:
            log.seek(max(0, self.log_path.stat().st_size - limits.KEPT_LOG_BYTES))
            return log.read().decode(errors="replace")

    @cached_property
    def _control(self) -> containers.ContainerControl:
        return containers.ContainerControl(self.container or "")

    def act(self, action: str) -> None:
        if action in ("kill", "restart"):
            self.stop(grace=_STOP_SECONDS if action == "restart" else 0)
        if action in ("start", "restart"):
            if self.why_stopped():
                self.launch()
        elif self.container and action != "kill":
            self._control.act(action, self.port)
        elif action in ("pause", "unpause"):
            processes.tell(self._members(), "suspend" if action == "pause" else "resume")

    def stop(self, grace: float = _STOP_SECONDS) -> None:
        members = self._members()
        if self.container:
            processes.remove_container(self.container)
        if self.pid and (members or self._child):
            processes.end_tree(self.pid, members, grace)
        if self._child:
            self._child.wait()
        self.pid = self._child = None


class ProcessBackend:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._env = env
        self._home = folder / ".wirelab" / "processes"
        self._scratch: Path | None = None
        self._ours: list[ProcessServer] = []

    def kept(self) -> dict[str, ProcessServer]:
        """The servers that `up` started, whether or not they still run."""
        return {
            path.stem: ProcessServer(
                path.stem, log_path=path.with_suffix(".log"), state_path=path, **json.loads(path.read_text())
            )
            for path in sorted(self._home.glob("*.json"))
        }

    def stdio_address(self, endpoint: Endpoint, values: Mapping[str, Any]) -> Address:
        return self._address(endpoint.filled(self._values(endpoint, values)), CONTAINER_NAME)

    def start(self, endpoint: Endpoint, values: Mapping[str, Any], keep: bool) -> ProcessServer:
        if keep:
            self._home.mkdir(parents=True, exist_ok=True)
        file_name = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in endpoint.name)
        server = self.kept().get(file_name)
        running = server is not None and not server.why_stopped()
        port = server.port if server and running else free_ports(1)[0]
        filled = endpoint.filled({**self._values(endpoint, values), "port": port})
        if not (server and running):
            if is_taken(filled.url):
                cause = f"something else already listens at {filled.url}"
                raise Unreachable(f"{endpoint.name} was not started: {cause}; stop it, or drop `command` to test it")
            home = self._home if keep else Path(tempfile.mkdtemp(dir=self._scratch_folder()))
            state_path = home / f"{file_name}.json" if keep else None
            server = ProcessServer(endpoint.name, origin(filled.url)[2], home / f"{file_name}.log", state_path)
            server.container = f"wirelab-{file_name}-{os.urandom(4).hex()}" if endpoint.image else None
        ports = ""
        if endpoint.image:
            told = any("${port}" in text for text in (*endpoint.command, *endpoint.env.values()))
            ports = f"{server.port}:{server.port if told else containers.exposed_port(filled.image)}"
        server.address = self._address(filled, server.container or "", ports)
        if not running:
            if not keep:
                self._ours.append(server)
            server.launch()
        return server

    def _address(self, endpoint: Endpoint, container: str, ports: str = "") -> Address:
        env = {**endpoint.env, **self._env}
        command = endpoint.command
        if endpoint.image:
            command = containers.run_image(endpoint.image, container, env, command, ports)
        cwd = str(self._folder / endpoint.cwd) if endpoint.cwd else None
        return Address(endpoint.transport, command=command, env=env, cwd=cwd)

    def _values(self, endpoint: Endpoint, values: Mapping[str, Any]) -> dict[str, Any]:
        known = {**values, "python": sys.executable}
        if endpoint.uses("data"):
            known["data"] = (self._home if self._home.is_dir() else self._scratch_folder()) / "data"
            known["data"].mkdir(exist_ok=True)
            known["data"] = str(known["data"])
        return known

    def _scratch_folder(self) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="wirelab-"))
        return self._scratch

    def close(self) -> None:
        """Stops what was started for this run alone."""
        side_by_side(ProcessServer.stop, self._ours)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def down(self) -> int:
        servers = list(self.kept().values())
        side_by_side(ProcessServer.stop, servers)
        shutil.rmtree(self._home, ignore_errors=True)
        if self._home.parent.is_dir() and not any(self._home.parent.iterdir()):
            self._home.parent.rmdir()
        return len(servers)
