"""Runs servers as Compose services.

A lab that is up is used as it is. Otherwise a run gets a project and ports of its own, so that two runs
cannot meet and taking it down can harm nothing else.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.files import shown_path, write_file
from wirelab.lab.compose_additions import Service, replicated, with_environment
from wirelab.lab.containers import HOST_FROM_CONTAINER, ContainerControl, bridge_address, container_log, docker
from wirelab.lab.process_backend import ProcessBackend
from wirelab.lab.replicas import NginxReplicas
from wirelab.lab.run_folder import RunFolder
from wirelab.lab.servers import RunningServer, free_ports, is_taken, local_port
from wirelab.lab.sources import changed_since
from wirelab.lab.targets import Endpoint, built_in
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.transports.base import CONTAINER_NAME, Address

_BUILD_SECONDS = 1800.0  # a first build may compile a server and all that it depends on


class NoEngine(Exception):
    """Compose cannot be used on this machine. The text says why."""


class ComposeServer(RunningServer):
    def __init__(self, backend: "ComposeBackend", listed: Mapping[str, Any]) -> None:
        self._backend = backend
        self.name = listed["Service"]
        self.container = listed["ID"]
        self.state = listed.get("Health") or listed["State"] if listed["State"] == "running" else listed["State"]
        self.is_running = listed["State"] == "running"
        published: Mapping[str, int] = next(
            (port for port in listed.get("Publishers") or () if port["PublishedPort"]), {}
        )
        self.port, self.inner_port = published.get("PublishedPort", 0), published.get("TargetPort", 0)
        self.created = datetime.strptime(listed["CreatedAt"][:25], "%Y-%m-%d %H:%M:%S %z").timestamp()
        self._control = ContainerControl(listed["ID"])

    def has_old_image(self) -> bool:
        """Whether the name of its image has gone to another build since."""
        shown = docker("inspect", "--format", "{{.Image}} {{.Config.Image}}", self.container or "").stdout.split()
        return bool(shown) and docker("image", "inspect", "--format", "{{.Id}}", shown[1]).stdout.strip() != shown[0]

    def why_stopped(self) -> str:
        state = docker(
            "inspect", "--format", "{{.State.Status}} {{.State.ExitCode}}", self.container or ""
        ).stdout.split()
        if not state:
            return "was removed"
        return "" if state[0] == "running" else f"exited with status {state[1]}"

    def log(self) -> str:
        return container_log(self.container or "")

    def environment(self) -> dict[str, str]:
        shown = docker("inspect", "--format", "{{json .Config.Env}}", self.container or "").stdout
        entries = (entry.partition("=") for entry in json.loads(shown.strip() or "null") or ())
        return {name: value for name, _, value in entries}

    def act(self, action: str) -> None:
        self._control.act(action, self.port)
        if action in ("restart", "start", "rejoin") and (again := self._backend.containers().get(self.name)):
            self.port = again.port  # the engine picks a new one unless the Compose file names it


class ComposeBackend:
    def __init__(
        self,
        file: Path,
        endpoints: Sequence[Endpoint],
        env: Mapping[str, str],
        run_folder: RunFolder,
        is_copy: bool = False,
    ) -> None:
        """Looks for the lab's containers. `endpoints` are all of the lab's that name a service. Raises NoEngine."""
        self._file = file
        self._endpoints = endpoints
        self._passed = dict(env)
        self._env = {**env, "COMPOSE_IGNORE_ORPHANS": "true"}  # replicas are not in the user's file
        self._run_folder = run_folder
        self._project: tuple[str, ...] = ()
        self._additions: dict[str, Service] = {}
        self._started_here = False
        self._found = {} if is_copy else self.containers()

    @property
    def is_up(self) -> bool:
        return any(server.is_running for server in self._found.values())

    def _command(self, *arguments: str) -> tuple[str, ...]:
        usual = re.fullmatch(r"(docker-)?compose\.ya?ml", self._file.name)
        if usual and not self._additions:  # by folder, so that compose.override.yaml applies as it does by hand
            return ("compose", "--project-directory", str(self._file.parent), *self._project, *arguments)
        files = [self._file, *(sorted(self._file.parent.glob(f"{self._file.stem}.override.y*ml")) if usual else ())]
        files += [self._additions_file] if self._additions else []
        return ("compose", *(f"--file={file}" for file in files), *self._project, *arguments)

    @property
    def _additions_file(self) -> Path:
        return self._run_folder.path / "compose.json"

    @cached_property
    def _resolved(self) -> dict[str, Any]:
        """The user's Compose file, with its variables filled in."""
        shown = self._compose("--profile", "*", "config", "--format", "json")
        if shown.returncode:
            raise InputError(f"Compose cannot read {shown_path(self._file)}: {shown.stderr.strip()}")
        return dict(json.loads(shown.stdout))

    def _definition(self, endpoint: Endpoint) -> Service:
        if endpoint.service not in self._resolved["services"]:
            raise InputError(f"lab.yaml and {shown_path(self._file)} disagree: no such service: {endpoint.service}")
        return dict(self._resolved["services"][endpoint.service])

    def unset_in_file(self, endpoint: Endpoint, env: Mapping[str, str]) -> dict[str, str]:
        """Those of the variables to which the Compose file gives no value of its own."""
        return {name: env[name] for name in env if not self._definition(endpoint).get("environment", {}).get(name)}

    def describe(self, endpoint: Endpoint, env: Mapping[str, str]) -> None:
        """Adds to the Compose file what this endpoint needs: the variables, and its replicas."""
        added = with_environment({**env, **self._passed})
        if endpoint.replicas > 1:
            alone = sum(other.service == endpoint.service for other in self._endpoints) == 1
            self._additions |= replicated(endpoint, self._definition(endpoint), added, self._resolved["name"], alone)
        elif added["environment"] and self._definition(endpoint):
            self._additions[endpoint.service] = added
        else:
            return
        write_file(self._additions_file, json.dumps({"services": self._additions}), private=True)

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

    def needs_starting(self, endpoints: Sequence[Endpoint]) -> bool:
        names = _listening(endpoints)
        return not self.is_up or any(name not in self._found or not self._found[name].is_running for name in names)

    def choose_project(self, keep: bool) -> None:
        """Gives the run a project and ports of its own, unless the lab is up or is to stay up."""
        if not keep and not self.is_up and not self._project:
            self._project = ("--project-name", f"wirelab-run-{os.urandom(4).hex()}")
            self._run_folder.note_project(self._project[1])
            listening = [endpoint.service for endpoint in self._endpoints if endpoint.transport != STDIO]
            ports = zip(listening, free_ports(len(listening)), strict=True)
            self._env |= {re.sub(r"\W", "_", f"{name}_PORT").upper(): str(port) for name, port in ports}
            self._found = {}

    def start(self, endpoints: Sequence[Endpoint], keep: bool) -> dict[str, ComposeServer]:
        """Starts what does not run yet, and gives the project's containers by service."""
        if keep or self.needs_starting(endpoints):
            self._up(endpoints, keep)
            running = self.containers()
        else:
            running = self._found
        if self.is_up and not keep:
            self._refuse_old_code(endpoints)
        for name, server in running.items():
            before = self._found.get(name)
            server.was_up = before is not None and before.container == server.container
            if not (keep or server.was_up or self._project):
                self._run_folder.note_container(server.container or "")
        return running

    def _refuse_old_code(self, endpoints: Sequence[Endpoint]) -> None:
        """Builds again if the source has changed since `up`. Raises InputError if a container has old code."""
        services = self._with_dependencies([endpoint.service for endpoint in endpoints])
        built = {name: Path(service["build"]["context"]) for name, service in services.items() if "build" in service}
        since = min(server.created for server in self._found.values() if server.is_running)
        if not (changed := changed_since(since, built.values())):
            return
        if (build := self._compose("--profile", "*", "build", *built, seconds=_BUILD_SECONDS)).returncode:
            raise Unreachable("Compose could not build the changed source", build.stderr[-limits.KEPT_LOG_BYTES :])
        for name in (name for endpoint in endpoints for name in endpoint.parts(on_compose=True)):
            if name in self._found and self._found[name].has_old_image():
                cause = f"{shown_path(Path(changed))} has changed since"
                raise InputError(f"{name} is up with old code, as {cause}; run `wirelab up` again")

    def _with_dependencies(self, names: Sequence[str]) -> dict[str, Service]:
        found: dict[str, Service] = {}
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = self._resolved["services"].get(name, {})
                waiting += found[name].get("depends_on", ())
        return found

    def server_of(self, endpoint: Endpoint, running: Mapping[str, ComposeServer]) -> RunningServer:
        """Makes the endpoint's server from its containers. Raises Unreachable if one does not run."""
        for name in (names := endpoint.parts(on_compose=True)):
            server = running.get(name)
            if not (server and server.is_running and (server.port or "${port}" not in endpoint.url)):
                why = (server.why_stopped() or "publishes no port") if server else "has no container"
                raise Unreachable(f"{name} {why}", server.log() if server else "")
        *replicas, front = (running[name] for name in names)
        if not replicas:
            return front
        return NginxReplicas(endpoint.name, front, replicas, endpoint.affinity, replicas[0].inner_port)

    def _up(self, endpoints: Sequence[Endpoint], keep: bool) -> None:
        services = _listening(endpoints)
        stdio_services = [endpoint.service for endpoint in endpoints if endpoint.transport == STDIO]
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

    def lasting_data(self, endpoint: Endpoint) -> Iterator[str]:
        """Names what the service, and those that it depends on, can write that outlasts the run."""
        for name, service in self._with_dependencies([endpoint.service]).items():
            if name != endpoint.service and name in self._found and self._found[name].is_running:
                is_issuer = any(other.service == name and other.is_built_in for other in self._endpoints)
                yield from [] if is_issuer else [f"the service {name}, which `wirelab up` started"]
            for mount in (mount for mount in service.get("volumes", ()) if not mount.get("read_only")):
                volume = self._resolved.get("volumes", {}).get(mount.get("source")) or {}
                is_own = self._project and volume.get("name", "").endswith(f"_{mount.get('source')}")
                if mount["type"] == "bind" or (
                    volume and (volume.get("external") or volume.get("driver_opts") or not is_own)
                ):
                    yield f"{mount['source']}, which is mounted in the service {name}"

    def discard(self) -> bool:
        """Removes the containers and volumes of the run's own project. Says whether it has one."""
        if self._project:
            self.down("--timeout", "0")
        return bool(self._project)

    def stdio_address(self, service: str) -> Address:
        run = ("run", "--rm", "--no-TTY", "--no-deps", "--name", CONTAINER_NAME, service)
        return Address(STDIO, command=("docker", *self._command("--progress", "quiet", *run)), env=self._env)

    def logs_command(self, services: Sequence[str], follow: bool) -> tuple[str, ...]:
        return (
            "docker",
            *self._command("--profile", "*", "logs", "--no-color", *(["--follow"] if follow else []), *services),
        )

    def close(self) -> None:
        """Stops what was started for this run alone."""
        if self._started_here and self._project:
            self.down("--rmi", "local", "--timeout", "2")
        elif self._started_here:
            before = {name for name, server in self._found.items() if server.is_running}
            if added := [name for name in self.containers() if name not in before and self._knows(name)]:
                self._compose("rm", "--stop", "--force", *added)

    def _knows(self, service: str) -> bool:
        return service in self._additions or service in self._resolved["services"]

    def down(self, *options: str) -> int:
        removed = self._compose("--profile", "*", "down", "--volumes", "--remove-orphans", *options)
        if removed.returncode:
            raise Unreachable("Compose could not take the lab down", removed.stderr)
        return len(self._found)


def _listening(endpoints: Sequence[Endpoint]) -> list[str]:
    """The services of those that are not on stdio."""
    return [name for endpoint in endpoints if endpoint.transport != STDIO for name in endpoint.parts(on_compose=True)]


def url_in_container(
    url: str, neighbour: RunningServer | None, processes: ProcessBackend, keep: bool, folder: str
) -> str:
    """Rewrites a URL on loopback, and starts a relay for it if need be.

    `neighbour` is the helper's server, if the container is a Compose service and so may share its network.
    """
    if not (port := local_port(url)):
        return url
    if isinstance(neighbour, ComposeServer):
        place = f"{neighbour.name}:{neighbour.inner_port or port}"
    else:
        place = f"{HOST_FROM_CONTAINER}:{port}"
        if (bridge := bridge_address()) and not is_taken(relayed := f"tcp://{bridge}:{port}"):
            relay = processes.start(built_in(f"relay-{port}", "relay", "", [bridge, str(port), folder]), {}, keep)
            relay.wait_until(lambda: is_taken(relayed), f"listen on {bridge}")
    login, at, _ = urlsplit(url).netloc.rpartition("@")
    return urlsplit(url)._replace(netloc=f"{login}{at}{place}").geturl()
