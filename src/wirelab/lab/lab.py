"""The lab: starts what a command needs on the right backend, and puts everything back afterwards."""

import contextlib
import signal
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable, WirelabError
from wirelab._util.parallel import side_by_side
from wirelab.lab.compose_backend import ComposeBackend, NoEngine
from wirelab.lab.connector import Connector, find_identity
from wirelab.lab.process_backend import ProcessBackend
from wirelab.lab.servers import Server
from wirelab.lab.targets import Endpoint, checked_headers
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.transports.base import Address

if TYPE_CHECKING:
    from wirelab.lab.config import LabConfig
    from wirelab.lab.identities import Identity

_UNDOING = {"pause": "unpause", "isolate": "rejoin", "kill": "start", "restart": "start"}


@dataclass(frozen=True)
class LabSettings:
    """What the flags say."""

    backend: str | None = None  # compose or process; else Compose when an engine answers
    headers: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT
    announce: Callable[[str], None] = lambda _: None


class Lab:
    def __init__(self, config: "LabConfig | None" = None, settings: LabSettings | None = None) -> None:
        self.config = config
        self.settings = settings or LabSettings()
        self.processes = ProcessBackend(config.folder if config else Path.cwd(), self.settings.env)
        self.servers: dict[Endpoint, Server] = {}  # those over HTTP that the lab runs
        self._addresses: dict[Endpoint, Address | Unreachable] = {}
        self._to_undo: dict[tuple[Endpoint, str], None] = {}
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False
        secrets.remember_headers(self.settings.headers)
        secrets.remember_named(self.settings.env)

    @cached_property
    def compose(self) -> ComposeBackend | None:
        config, backend = self.config, self.settings.backend
        if backend == "compose" and not (config and config.compose_file):
            raise InputError("--backend compose needs a lab.yaml with a Compose file beside it")
        if not (config and config.compose_file and any(endpoint.service for endpoint in config.endpoints)):
            return None
        up_on_processes = any(one.service and one.name in self.processes.kept() for one in config.endpoints)
        if backend == "process" or (backend is None and up_on_processes):
            self.settings.announce("The lab runs on local processes.")
            return None
        try:
            listening = [one.service for one in config.endpoints if one.service and one.transport != STDIO]
            return ComposeBackend(config.compose_file, listening, self.settings.env)
        except NoEngine as why:
            if backend:
                raise Unreachable(f"{why}, so --backend compose cannot be had") from None
            self.settings.announce(f"{why}, so the lab runs on local processes.")
            return None

    def start(self, endpoints: Sequence[Endpoint], identities: Iterable[str | None] = (), keep: bool = False) -> None:
        """Starts those that are not running. One that fails to start raises later, when its address is asked for."""
        used = [find_identity(self.identities, name) for name in identities if name]
        over_http = any(endpoint.transport != STDIO for endpoint in endpoints)
        # Filled in now, so that an unset variable stops the run before it begins.
        filled = [identity.filled() for identity in used] if over_http else []
        signs = any("claims" in settings for settings in filled)
        issuer = self.config.issuer if self.config else None
        if issuer and (signs or any(endpoint.uses("issuer.url") for endpoint in endpoints)):
            endpoints = [issuer, *endpoints]
        new = [endpoint for endpoint in dict.fromkeys(endpoints) if endpoint not in self._addresses]
        composed = [endpoint for endpoint in new if endpoint.service and self.compose]
        self._start_containers(composed, keep)
        for endpoint in new:
            if endpoint not in composed:
                with self._noting_failure(endpoint):
                    self._start_process(endpoint, keep)
        side_by_side(self._wait_for, [endpoint for endpoint in new if endpoint in self.servers])

    def forget_failures(self) -> None:
        """So that `start` tries again those that could not be started or have stopped since."""
        for endpoint, address in list(self._addresses.items()):
            if isinstance(address, Unreachable) or (endpoint in self.servers and self.servers[endpoint].why_stopped()):
                del self._addresses[endpoint]
                self.servers.pop(endpoint, None)

    def _start_containers(self, endpoints: Sequence[Endpoint], keep: bool) -> None:
        if not endpoints or not self.compose:
            return
        listening = [endpoint.service for endpoint in endpoints if endpoint.transport != STDIO]
        piped = [endpoint.service for endpoint in endpoints if endpoint.transport == STDIO]
        if keep or self.compose.needs_starting(listening):
            purpose = "" if keep else " for this run"
            self.settings.announce(f"Building and starting containers{purpose}; the first build takes a minute or so.")
        try:
            running = self.compose.start(listening, piped, keep)
        except Unreachable as error:
            self._addresses |= dict.fromkeys(endpoints, error)
            return
        for endpoint in endpoints:
            server = running.get(endpoint.service)
            if endpoint.transport == STDIO:
                self._addresses[endpoint] = self.compose.stdio_address(endpoint.service)
            elif server and server.is_running and (server.port or "${port}" not in endpoint.url):
                self._take(endpoint, server)
            else:
                why = (server.why_stopped() or "publishes no port") if server else "has no container"
                self._addresses[endpoint] = Unreachable(f"{endpoint.service} {why}", server.log() if server else "")

    def _start_process(self, endpoint: Endpoint, keep: bool) -> None:
        values = {"issuer.url": self.issuer_url} if endpoint.uses("issuer.url") else {}
        if endpoint.service and not (endpoint.command or endpoint.image):
            raise Unreachable(f"{endpoint.name} can run only under Compose, as it has no `command`")
        if endpoint.transport == STDIO:
            self._addresses[endpoint] = self.processes.stdio_address(endpoint, values)
        elif endpoint.command or endpoint.image:
            self._take(endpoint, self.processes.start(endpoint, values, keep))
        else:
            self._addresses[endpoint] = self._http_address(endpoint, 0)

    def _take(self, endpoint: Endpoint, server: Server) -> None:
        self.servers[endpoint] = server
        self._addresses[endpoint] = self._http_address(endpoint, server.port)

    def _http_address(self, endpoint: Endpoint, port: int) -> Address:
        filled = endpoint.filled({"port": port}, only=("url", "headers"))
        return Address(endpoint.transport, filled.url, checked_headers({**filled.headers, **self.settings.headers}))

    def _wait_for(self, endpoint: Endpoint) -> None:
        with self._noting_failure(endpoint):
            self.servers[endpoint].wait_until_it_answers(self.address(endpoint).url)

    @contextlib.contextmanager
    def _noting_failure(self, endpoint: Endpoint) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            self._addresses[endpoint] = error

    @property
    def identities(self) -> Mapping[str, "Identity"]:
        return self.config.identities if self.config else {}

    @property
    def issuer_url(self) -> str | None:
        """None unless something needed the issuer."""
        issuer = self.config.issuer if self.config else None
        return self.address(issuer).url if issuer and issuer in self._addresses else None

    def address(self, endpoint: Endpoint) -> Address:
        """Raises Unreachable for an endpoint that could not be started."""
        address = self._addresses[endpoint]
        if isinstance(address, Unreachable):
            raise address
        return address

    def connector(self, endpoint: Endpoint, identity: str | None = None) -> Connector:
        """Whatever sessions it leaves open, the lab closes."""
        address, timeout = self.address(endpoint), self.settings.timeout
        issuer_url = None if endpoint.transport == STDIO else self.issuer_url
        return Connector(address, self.identities, identity, issuer_url, timeout, self._keep_track)

    def _keep_track(self, session: Session) -> None:
        with self._lock:
            if self._closed:
                raise Unreachable("the run was interrupted")
            self._sessions.add(session)

    def log(self, endpoint: Endpoint) -> str:
        return self.servers[endpoint].log() if endpoint in self.servers else ""

    def why_cannot(self, endpoint: Endpoint, actions: Iterable[str]) -> str:
        """Why these `service` actions cannot be done here; empty if they can."""
        server = self.servers.get(endpoint)
        if not server and endpoint.transport != STDIO:
            return "Wirelab did not start this server, so it cannot stop or start it"
        if {"isolate", "rejoin"} & set(actions) and not (server and server.container):
            return "only a container that listens on a network can be isolated"
        return ""

    def act(self, endpoint: Endpoint, action: str) -> None:
        """Does a `service` action to a server over HTTP, and waits for one that should come back."""
        server = self.servers[endpoint]
        if action in _UNDOING:
            self._to_undo[endpoint, _UNDOING[action]] = None
        server.act(action)
        self._to_undo.pop((endpoint, "start" if action == "restart" else action), None)
        if action in ("restart", "start", "unpause", "rejoin") and not any(key[0] is endpoint for key in self._to_undo):
            self._take(endpoint, server)
            server.wait_until_it_answers(self.address(endpoint).url)

    def undo(self) -> None:
        """Leaves every server running and reachable, however a scenario ended."""
        for endpoint, action in reversed(list(self._to_undo)):
            with self._noting_failure(endpoint):
                self.act(endpoint, action)
            self._to_undo.pop((endpoint, action), None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        with uninterrupted(), contextlib.ExitStack() as last:
            last.callback(self.processes.close)
            if compose := self.__dict__.get("compose"):
                last.callback(compose.close)
            last.callback(lambda: side_by_side(Session.close, list(self._sessions)))
            with contextlib.suppress(WirelabError):
                self.undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave containers behind. Every step of the clean-up has its own time limit."""
    in_charge = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_charge else ()
    before = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
