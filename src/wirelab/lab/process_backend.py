"""Runs servers as local processes. Those of `wirelab up` outlive us, and are found again through a state file."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirelab._util import limits, secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.files import shown_path, write_file
from wirelab._util.parallel import side_by_side
from wirelab._util.templates import ENV
from wirelab.lab import containers
from wirelab.lab.replicas import ProcessReplicas
from wirelab.lab.run_folder import RunFolder, birth_of, tree_born_at
from wirelab.lab.servers import RunningServer, free_ports, is_taken, local_port
from wirelab.lab.sources import SOURCE_ENDINGS, changed_since, dotenv_in, programs_in
from wirelab.lab.targets import HELPER, Endpoint, built_in
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import CONTAINER_NAME, Address, Disconnected
from wirelab.protocol.transports.http import origin

if TYPE_CHECKING:
    from wirelab.lab.disposable.files import Files

_STOP_SECONDS = 5.0  # between SIGTERM and SIGKILL, for calls under way to finish
_STATE = ("port", "pid", "born", "started", "definition", "container")


@dataclass(eq=False)
class ProcessServer(RunningServer):
    name: str
    port: int
    log_path: Path
    state_path: Path | None  # only for a server that stays up
    container: str | None = None  # when the process is a `docker run`
    pid: int | None = None
    born: float = 0.0
    started: float = math.inf  # by the clock of files, which `born` can miss by a second
    definition: int | None = None  # a checksum of its entry in lab.yaml
    address: Address | None = None
    run_folder: RunFolder | None = None  # only for a server that does not stay up
    _child: "subprocess.Popen[bytes] | None" = field(default=None, repr=False)

    def launch(self) -> None:
        address = self.address
        assert address
        self.started = time.time()
        with self.log_path.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            try:
                self._child = processes.launch(address.command, address.env, address.cwd, address.wrapper, **streams)
            except Disconnected as error:
                raise Unreachable(str(error)) from None
        self.pid = self._child.pid
        try:
            self.born = birth_of(self.pid)
            if self.run_folder:
                self.run_folder.note_process(self.pid, self.container)
            if self.state_path:
                write_file(self.state_path, json.dumps({name: getattr(self, name) for name in _STATE}))
        except BaseException:  # as on a full disk: with no record of it, nothing could stop it later
            self.stop(grace=0)
            raise

    def changed_source(self, is_helper: bool) -> str:
        """A file that it runs and that has been written since it started. Of a helper, only its command's own count."""
        self._members()  # another command may have restarted it
        if self.container or not self.address:
            return ""
        folder = Path(self.address.cwd or ".")
        programs = programs_in(self.address.command, folder)
        scripts = [path.parent for path in programs if path.name.endswith(SOURCE_ENDINGS)]
        return changed_since(self.started, programs if is_helper else [*programs, folder, *scripts])

    def _members(self) -> list[Any]:
        is_ours = self._child and self._child.poll() is None
        if self.state_path and not is_ours and self.state_path.exists():  # another command may have restarted it
            state = json.loads(self.state_path.read_text())
            if self.pid != state["pid"]:
                self.pid, self.born, self._child = state["pid"], state["born"], None
                self.started = state.get("started", math.inf)
        return tree_born_at(self.pid, self.born) if self.pid else []

    def why_stopped(self) -> str:
        runs = bool(self._members())
        if self._child:
            return "" if self._child.poll() is None else processes.describe_exit(self._child.returncode)
        return "" if runs else "has stopped"

    def environment(self) -> dict[str, str]:
        import psutil

        with contextlib.suppress(psutil.Error, IndexError):
            return dict(self._members()[0].environ())
        return {}

    def log(self) -> str:
        with self.log_path.open("rb") as log:
            log.seek(max(0, self.log_path.stat().st_size - limits.KEPT_LOG_BYTES))
            return log.read().decode(errors="replace")

    @cached_property
    def _control(self) -> containers.ContainerControl:
        return containers.ContainerControl(self.container or "")

    def act(self, action: str) -> None:
        if action == "stop":
            return self.stop()
        if action in ("kill", "restart"):
            if self.was_up and self.address:  # it comes back with the variables that `up` gave it
                self.address = replace(self.address, env=self.environment() or self.address.env)
            if self.container and action == "restart":
                containers.docker("stop", "--time", f"{_STOP_SECONDS:g}", self.container)
            self.stop(grace=_STOP_SECONDS if action == "restart" else 0)
        if action in ("start", "restart"):
            if self.why_stopped():
                self.launch()
        elif self.container and action != "kill":
            self._control.act(action, self.port)
        elif action in ("pause", "unpause"):
            processes.tell(self._members(), "suspend" if action == "pause" else "resume")
        return None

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
    def __init__(self, folder: Path, env: Mapping[str, str], run_folder: RunFolder, is_copy: bool = False) -> None:
        """The backend of a lab's copy takes no notice of the lab that is up."""
        self.files: Files | None = None
        self._folder = folder
        self._env = env
        self._home = run_folder.path / "up" if is_copy else folder / ".wirelab" / "processes"
        self._run_folder = run_folder
        self._ours: list[ProcessServer] = []
        self._helpers: list[ProcessServer] = []

    def kept(self) -> dict[str, ProcessServer]:
        """The servers that `up` started, whether or not they still run."""
        return {
            path.stem: ProcessServer(
                path.stem, log_path=path.with_suffix(".log"), state_path=path, **json.loads(path.read_text())
            )
            for path in sorted(self._home.glob("*.json"))
        }

    def kept_as(self, name: str) -> ProcessServer | None:
        return self.kept().get(_file_name(name))

    def stdio_address(self, endpoint: Endpoint, values: Mapping[str, Any]) -> Address:
        return self._address(endpoint.filled(self.values(endpoint, values)), CONTAINER_NAME)

    def start(self, endpoint: Endpoint, values: Mapping[str, Any], keep: bool) -> RunningServer:
        """Starts it, unless the lab that is up has it. Does not wait for it."""
        if keep:
            try:
                self._home.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                cause = f"{shown_path(self._folder / '.wirelab')} cannot be made: {error.strerror}"
                raise InputError(f"{cause}; `wirelab up` keeps its records and logs there") from None
        if endpoint.replicas == 1:
            return self._start_one(endpoint, values, keep)
        replicas = [self._start_one(replace(endpoint, name=name), values, keep) for name in endpoint.replica_names]
        stays_up = keep or all(replica.was_up for replica in replicas)
        pool_file = (self._home if stays_up else self._run_folder.path) / f"{_file_name(endpoint.name)}.pool"
        arguments = ("${port}", endpoint.affinity, "${pool}", *(str(replica.port) for replica in replicas))
        program = built_in(endpoint.balancer_name, "balancer", "http://127.0.0.1:${port}", arguments)
        # The balancer that is up knows only the replicas that are up.
        balancer = self._start_one(program, {"pool": str(pool_file)}, keep, reuse=stays_up)
        return ProcessReplicas(endpoint.name, balancer, replicas, pool_file)

    def _start_one(
        self, endpoint: Endpoint, values: Mapping[str, Any], keep: bool, reuse: bool = True
    ) -> ProcessServer:
        file_name = _file_name(endpoint.name)
        server = self.kept_as(endpoint.name) if reuse else None
        running = server is not None and not server.why_stopped()
        written = (endpoint.command, dict(endpoint.env), endpoint.cwd, endpoint.image)
        definition = None if endpoint.is_built_in else zlib.crc32(json.dumps(written).encode())
        if server and running and server.definition not in (None, definition):
            if not keep:
                raise InputError(f"{endpoint.name} is up as lab.yaml had it before a change; run `wirelab up` again")
            server.stop()
            running = False
        # Others in the lab that is up know its port, so `up` gives one that has stopped the same again.
        port = server.port if server and (running or keep) else free_ports(1)[0]
        filled = endpoint.filled({**self.values(endpoint, values), "port": port})
        if not (server and running):
            if endpoint.transport != HELPER:
                port = origin(filled.url)[2]
            elif filled.url:
                port = local_port(filled.url) or port
            if (endpoint.transport != HELPER or local_port(filled.url)) and is_taken(filled.url):
                cause = f"something else already listens at {filled.url}"
                raise Unreachable(f"{endpoint.name} was not started: {cause}; stop it, or drop `command` to test it")
            home = self._home if keep else Path(tempfile.mkdtemp(dir=self._run_folder.path))
            state_path = home / f"{file_name}.json" if keep else None
            server = ProcessServer(endpoint.name, port, home / f"{file_name}.log", state_path, definition=definition)
            server.container = f"wirelab-{file_name}-{os.urandom(4).hex()}" if endpoint.image else None
            server.run_folder = None if keep else self._run_folder
        server.was_up = running
        ports = ""
        if endpoint.image and endpoint.url:
            told = any("${port}" in text for text in (*endpoint.command, *endpoint.env.values()))
            ports = f"{server.port}:{server.port if told else containers.exposed_port(filled.image)}"
        server.address = self._address(filled, server.container or "", ports)
        if not running:
            if not keep:
                (self._helpers if endpoint.transport == HELPER else self._ours).append(server)
            server.launch()
        return server

    def _address(self, endpoint: Endpoint, container: str, ports: str = "") -> Address:
        env = {**endpoint.env, **self._env}
        command = endpoint.command
        if endpoint.image:
            command = containers.run_image(endpoint.image, container, env, command, ports)
        cwd = str(self._folder / endpoint.cwd) if endpoint.cwd else None
        # Hidden if the server logs one. It was not given them, so a tool that reads that file breaks no rule.
        secrets.remember_named(dotenv_in(Path(cwd or ".")), plain_words=False, is_given=False)
        address = Address(endpoint.transport, command=command, env=env, cwd=cwd)
        return self.files.confine(address) if self.files and endpoint.writes_here else address

    def make_files(self, own: Sequence[Endpoint], others: Sequence[Endpoint], like: "Files | None") -> None:
        """Makes the disposable files in which everything is started from now on. `own` are the server's endpoints."""
        from wirelab.lab.disposable.copied import Copied
        from wirelab.lab.disposable.folders import find_folders
        from wirelab.lab.disposable.overlay import Overlay

        self._run_folder.clear_leftovers()  # a killed command's copy may be large
        folders = find_folders(self._drafts(own), self._drafts(others))
        store = Path(os.path.realpath(self._run_folder.path), "layers")
        if sys.platform == "linux" and os.environ.get("WIRELAB_FILES") != "copy" and not isinstance(like, Copied):
            with contextlib.suppress(Unreachable, OSError):  # the kernel refused, as Ubuntu's does by default
                self.files = Overlay(folders, store / "view", like if isinstance(like, Overlay) else None)
        try:
            self.files = self.files or Copied(folders, store / "copy", like if isinstance(like, Copied) else None)
        except OSError as error:
            raise Unreachable(f"the server's folders could not be copied: {error}; --in-place needs no copy") from None

    def _drafts(self, endpoints: Sequence[Endpoint]) -> list[Address]:
        """How they will be started, as far as that is known before any port or address is."""
        drafts = []
        for endpoint in endpoints:
            values = {name: "" for name in endpoint.variables if not name.startswith(ENV)}
            with contextlib.suppress(InputError):  # an unset variable, which is reported if this one is ever started
                drafts.append(
                    self._address(endpoint.filled(self.values(endpoint, values), ["command", "env", "cwd"]), "")
                )
        return drafts or [Address(HELPER, cwd=str(self._folder))]

    def values(self, endpoint: Endpoint, values: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the variables that the backend knows."""
        return {**values, "python": sys.executable, **({"data": str(self.data)} if endpoint.uses("data") else {})}

    @property
    def data(self) -> Path:
        """The folder that ${data} names."""
        folder = (self._home if self._home.is_dir() else self._run_folder.path) / "data"
        folder.mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        """Stops what was started for this run alone."""
        side_by_side(ProcessServer.stop, self._ours)
        side_by_side(ProcessServer.stop, self._helpers)  # last, as a server may need them to shut down
        if self.files:
            self.files.close()

    def down(self) -> int:
        servers = list(self.kept().values())
        side_by_side(ProcessServer.stop, servers)
        shutil.rmtree(self._home, ignore_errors=True)
        if self._home.parent.is_dir() and not any(self._home.parent.iterdir()):
            self._home.parent.rmdir()
        return len(servers)


def _file_name(name: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in name)
