"""Runs servers as Compose services.

A lab that is up is used as it is. Otherwise a run gets a project and ports of its own, so that two runs
cannot meet and taking it down can harm nothing else.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.files import shown_path
from wirelab.lab.containers import ContainerControl, container_log, docker
from wirelab.lab.servers import Server, free_ports
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.transports.base import CONTAINER_NAME, Address

_BUILD_SECONDS = 1800.0


class NoEngine(Exception):
    """Compose cannot be used on this machine. The text says why."""


class ComposeServer(Server):
    def __init__(self, backend: "ComposeBackend", listed: Mapping[str, Any]) -> None:
        self._backend = backend
        self.name = listed["Service"]
        self.container = listed["ID"]
        self.state = listed.get("Health") or listed["State"] if listed["State"] == "running" else listed["State"]
        self.is_running = listed["State"] == "running"
        self.port = next((one["PublishedPort"] for one in listed.get("Publishers") or () if one["PublishedPort"]), 0)
        self._control = ContainerControl(listed["ID"])

    def why_stopped(self) -> str:
        state = docker(
            "inspect", "--format", "{{.State.Status}} {{.State.ExitCode}}", self.container or ""
        ).stdout.split()
        if not state:
            return "was removed"
        return "" if state[0] == "running" else f"exited with status {state[1]}"

    def log(self) -> str:
        return container_log(self.container or "")

    def act(self, action: str) -> None:
        self._control.act(action, self.port)
        if action in ("restart", "start", "rejoin") and (again := self._backend.containers().get(self.name)):
            self.port = again.port  # the engine picks a new one unless the Compose file names it


class ComposeBackend:
    def __init__(self, file: Path, services: Sequence[str], env: Mapping[str, str]) -> None:
        """`services` are all of the lab's that publish a port. Raises NoEngine."""
        self._file = file
        self._services = services
        self._passed = dict(env)
        self._env = dict(env)
        self._project: tuple[str, ...] = ()
        self._started_here = False
        self._found = self.containers()

    @property
    def is_up(self) -> bool:
        return any(server.is_running for server in self._found.values())

    def _command(self, *arguments: str) -> tuple[str, ...]:
        # By folder where the name is the usual one, so that compose.override.yaml applies as it does by hand.
        usual = re.fullmatch(r"(docker-)?compose\.ya?ml", self._file.name)
        place = ("--project-directory", str(self._file.parent)) if usual else ("--file", str(self._file))
        return ("compose", *place, *self._project, *arguments)

    def _compose(self, *arguments: str, seconds: float = 120.0) -> "subprocess.CompletedProcess[str]":
        return docker(*self._command(*arguments), env=self._env, seconds=seconds)

    def containers(self) -> dict[str, ComposeServer]:
        listed = self._compose("ps", "--all", "--format", "json", seconds=30)
        if listed.returncode:
            if docker("info", "--format", "{{.ID}}", seconds=10).stdout.strip() == "":
                raise NoEngine("No Docker engine answers")
            if docker("compose", "version").returncode:
                raise NoEngine("Docker has no Compose plugin")
            raise InputError(f"Compose cannot read {shown_path(self._file)}: {listed.stderr.strip()}")
        rows = [json.loads(line) for line in listed.stdout.splitlines() if line.startswith("{")]
        return {row["Service"]: ComposeServer(self, row) for row in rows if "oneoff=True" not in row["Labels"]}

    def needs_starting(self, services: Sequence[str]) -> bool:
        return not self.is_up or any(name not in self._found or not self._found[name].is_running for name in services)

    def start(self, services: Sequence[str], stdio_services: Sequence[str], keep: bool) -> dict[str, ComposeServer]:
        if not keep and not self.needs_starting(services):
            return self._found
        if not keep and not self.is_up and not self._project:
            self._project = ("--project-name", f"wirelab-run-{os.urandom(4).hex()}")
            ports = zip(self._services, free_ports(len(self._services)), strict=True)
            self._env |= {re.sub(r"\W", "_", f"{name}_PORT").upper(): str(port) for name, port in ports}
            self._found = {}
        self._started_here = self._started_here or not keep
        # At scale 0 a stdio service gets its image, network and volumes now; its connections would race to make them.
        idle = [word for name in stdio_services for word in ("--scale", f"{name}=0")]
        mode = () if keep else ("--no-recreate",)
        started = self._compose(
            "up", "--detach", "--build", *mode, *idle, *services, *stdio_services, seconds=_BUILD_SECONDS
        )
        if started.returncode:
            output = (started.stdout + started.stderr)[-limits.KEPT_LOG_BYTES :]
            last = output.strip().rpartition("\n")[2]
            if "no such service" in last:
                raise InputError(f"lab.yaml and {shown_path(self._file)} disagree: {last}")
            raise Unreachable(f"Compose could not start the lab: {last}", output)
        return self.containers()

    def stdio_address(self, service: str) -> Address:
        passed = [word for name in self._passed for word in ("--env", name)]
        run = ("run", "--rm", "--no-TTY", "--no-deps", "--name", CONTAINER_NAME, *passed, service)
        return Address(STDIO, command=("docker", *self._command("--progress", "quiet", *run)), env=self._env)

    def logs_command(self, services: Sequence[str], follow: bool) -> tuple[str, ...]:
        return ("docker", *self._command("--profile", "*", "logs", "--no-color", *["--follow"] * follow, *services))

    def close(self) -> None:
        """Stops what was started for this run alone."""
        if self._started_here and self._project:
            self.down("--rmi", "local", "--timeout", "2")
        elif self._started_here:
            before = {name for name, server in self._found.items() if server.is_running}
            if added := [name for name in self.containers() if name not in before]:
                self._compose("rm", "--stop", "--force", *added)

    def down(self, *options: str) -> int:
        removed = self._compose("--profile", "*", "down", "--volumes", "--remove-orphans", *options)
        if removed.returncode:
            raise Unreachable("Compose could not take the lab down", removed.stderr)
        return len(self._found)
