"""A lab: starts its programs on the right backend, knows where each one is, and puts everything back.

An endpoint is one transport of a server, a helper, a hook or the issuer. `start` works through them helpers first,
fills in each one's variables from those that already run, and hands it to Compose or to the process backend. What comes
of that is kept as the endpoint's address: a URL, a command for each stdio connection to run, or the error that
`address` raises to whoever asks. So one server that cannot start fails only its own cases.

A lab may find its servers already up, from `wirelab up`. It then uses them, never stops them, and takes turns with
other commands through a lock on its folder. A disposable lab starts its processes in one set of disposable files, and
`copy` makes another such lab that shares nothing with it but the issuer.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from wirelab._util import limits, secrets
from wirelab._util.errors import InputError, Unreachable, WirelabError
from wirelab._util.files import shown_path
from wirelab._util.parallel import side_by_side, uninterrupted
from wirelab.lab.connector import Connector, find_identity
from wirelab.lab.discovery import Discovery
from wirelab.lab.flags import LabSettings
from wirelab.lab.locks import FolderLock
from wirelab.lab.spares import Spares
from wirelab.lab.targets import HELPER, Endpoint, checked_headers, helpers_named_in
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import Address

# These are imported where they are first needed, as a server at a URL needs none of them.
if TYPE_CHECKING:
    from wirelab.lab.compose_backend import ComposeBackend
    from wirelab.lab.config import LabConfig
    from wirelab.lab.disposable.files import Files
    from wirelab.lab.hooks import HookResult
    from wirelab.lab.identities import Identity
    from wirelab.lab.process_backend import ProcessBackend
    from wirelab.lab.run_folder import RunFolder
    from wirelab.lab.servers import RunningServer
    from wirelab.lab.upstream.relays import Relays

_UNDOING = {"pause": "unpause", "isolate": "rejoin", "kill": "start", "restart": "start"}
_REVIVING = ("restart", "start", "unpause", "rejoin")

Played = TypeVar("Played")


class Lab:
    def __init__(
        self, config: "LabConfig | None" = None, settings: LabSettings | None = None, original: "Lab | None" = None
    ) -> None:
        """A copy of an `original` has servers, helpers and files of its own, even beside a lab that is up."""
        self._original = original
        self.config = config
        self.settings = settings or LabSettings()
        self.folder = config.folder if config else Path.cwd()
        self.identities: Mapping[str, Identity] = config.identities if config else {}
        self._issuer = config.issuer if config else None
        self._programs = config.programs if config else []
        self.servers: dict[Endpoint, RunningServer] = {}  # the helpers, and the servers over HTTP, that the lab runs
        self._sharing = FolderLock(
            self.folder, lambda: self.settings.announce("Waiting for another command to finish with the lab.")
        )
        self._starting, self._closing = threading.RLock(), threading.RLock()
        self._closed = False
        self._has_announced_build = False
        self._addresses: dict[Endpoint, Address | Unreachable] = {}
        self._to_undo: dict[tuple[Endpoint, int, str], None] = {}
        self.spares: dict[Endpoint, Spares] = {}  # for the endpoints whose next discovery is to keep its sessions
        self.known_eras: dict[Endpoint, Discovery] | None = None  # set by whoever wants each server asked only once
        self.peers: dict[str, None] = {}  # what the lab's processes have been seen connected to, beyond the lab
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._copies: weakref.WeakSet[Lab] = weakref.WeakSet()
        self._lock = threading.Lock()
        secrets.remember_headers(self.settings.headers)
        secrets.remember_named(self.settings.env)
        secrets.remember_environment()

    @cached_property
    def run_folder(self) -> "RunFolder":
        from wirelab.lab.run_folder import RunFolder

        return RunFolder(self.folder)

    @cached_property
    def processes(self) -> "ProcessBackend":
        from wirelab.lab.process_backend import ProcessBackend

        return ProcessBackend(self.folder, self.settings.env, self.run_folder, bool(self._original))

    @cached_property
    def relays(self) -> "Relays":
        from wirelab.lab.upstream.relays import Relays

        return Relays(self, self._original.relays if self._original else None)

    @property
    def files(self) -> "Files | None":
        """The disposable files; None unless something has been started in them."""
        return self.processes.files if self.settings.disposable else None

    @cached_property
    def compose(self) -> "ComposeBackend | None":
        config, backend = self.config, self.settings.backend
        if backend == "compose" and not (config and config.compose_file):
            raise InputError("--backend compose needs a lab.yaml with a Compose file beside it")
        composed = [program for program in self._programs if program.service]
        if not (config and config.compose_file and composed):
            return None
        up_on_processes = any(self.processes.kept_as(endpoint.parts(on_compose=False)[-1]) for endpoint in composed)
        if backend == "process" or (backend is None and up_on_processes):
            self.settings.announce("The lab runs on local processes.")
            return None
        from wirelab.lab.compose_backend import ComposeBackend, NoEngine

        try:
            return ComposeBackend(
                config.compose_file, composed, self.settings.env, self.run_folder, bool(self._original)
            )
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
        if self.settings.disposable:
            self.make_files(endpoints)
        if self._issuer and (signs or any(endpoint.uses("issuer.url") for endpoint in endpoints)):
            endpoints = [self._issuer, *endpoints]
        with self._starting, self._sharing.held() if self.config else contextlib.nullcontext():
            if not self._addresses and any(endpoint.location for endpoint in endpoints):
                self.run_folder.clear_leftovers()
            self._start(endpoints, keep)

    def make_files(self, endpoints: Sequence[Endpoint]) -> None:
        """Makes them before the first process starts, for the folders of all that may ever start in them."""
        with self._starting, self._closing:  # or Ctrl-C would remove the folder while another thread still fills it
            if self._closed:
                raise Unreachable("the run was interrupted")
            needed = [program for program in self.with_helpers(endpoints) if program.writes_here]
            if not self.files and any(not (program.service and self.compose) for program in needed):
                like = self._original.files if self._original else None
                self.processes.make_files(endpoints, [other for other in self._programs if other.writes_here], like)

    def with_helpers(self, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
        """The endpoints and all the helpers that they need, each after its own."""
        needed = [self.with_helpers(self._helpers_of(endpoint)) for endpoint in endpoints]
        return list(dict.fromkeys([*(helper for helpers in needed for helper in helpers), *endpoints]))

    def in_container(self, endpoint: Endpoint) -> bool:
        return bool(endpoint.image or (endpoint.service and self.compose))

    def is_shared(self, endpoint: Endpoint) -> bool:
        """Whether it belongs to the lab that is up."""
        return any(replica.was_up for replica in self.replicas(endpoint))

    def _start(self, endpoints: Sequence[Endpoint], keep: bool) -> None:
        new = [endpoint for endpoint in dict.fromkeys(endpoints) if endpoint not in self._addresses]
        if helpers := [helper for endpoint in new for helper in self._helpers_of(endpoint)]:
            self._start(helpers, keep)
        for endpoint in new:
            with self._noting_failure(endpoint):
                for helper in self._helpers_of(endpoint):
                    self.address(helper)
        new = [endpoint for endpoint in new if endpoint not in self._addresses]
        composed = [endpoint for endpoint in new if endpoint.service and self.compose]
        self._start_containers(composed, keep)
        for endpoint in new:
            if endpoint not in composed:
                with self._noting_failure(endpoint):
                    self._start_process(endpoint, keep)
        side_by_side(self._wait_for, [endpoint for endpoint in new if endpoint in self.servers])
        for endpoint in new:
            if self.is_shared(endpoint) and not endpoint.is_built_in:
                with self._noting_failure(endpoint):
                    self._restart_if_changed(endpoint)

    def _restart_if_changed(self, endpoint: Endpoint) -> None:
        """A server that is up would otherwise be tested as it was, and pass whatever has been broken since."""
        for number, replica in enumerate(self.replicas(endpoint), 1):
            if changed := replica.changed_source(endpoint.transport == HELPER):
                with self._sharing.held(exclusive=True):
                    if replica.changed_source(endpoint.transport == HELPER):  # unless another command was first
                        self.settings.announce(
                            f"Restarting {replica.name}, as {shown_path(Path(changed))} has changed."
                        )
                        self.act(endpoint, "restart", number)

    def _helpers_of(self, endpoint: Endpoint) -> list[Endpoint]:
        return self.config.helpers_of(endpoint) if self.config else []

    def in_use(self, exclusive: bool = False) -> contextlib.AbstractContextManager[None]:
        """Keeps commands that share a lab that is up from disturbing each other. Call it once the lab has started."""
        return self._sharing.held(exclusive) if self.is_up else contextlib.nullcontext()

    @property
    def is_up(self) -> bool:
        """Whether `wirelab up` has left it running. Ask once the lab has started."""
        compose = self.__dict__.get("compose")
        return bool(self.config and (self.processes.kept() or (compose and compose.is_up)))

    def is_server(self, endpoint: Endpoint) -> bool:
        """Whether it is under test, unlike a helper, a hook or the issuer."""
        hooks = [hook.name for hook in self.config.hooks.values()] if self.config else []
        return not (endpoint.transport == HELPER or endpoint.is_built_in or endpoint.name in hooks)

    def _start_containers(self, endpoints: Sequence[Endpoint], keep: bool) -> None:
        if not endpoints or not self.compose:
            return
        compose = self.compose
        if (keep or compose.needs_starting(endpoints)) and not self._has_announced_build:
            purpose, self._has_announced_build = "" if keep else " for this run", True
            self.settings.announce(f"Building and starting containers{purpose}; the first build takes a minute or so.")
        try:
            compose.choose_project(keep)
            added = {endpoint: self._helper_variables(compose, endpoint, keep) for endpoint in endpoints}
            for endpoint, env in added.items():
                compose.describe(endpoint, env)
            running = compose.start(endpoints, keep)
        except Unreachable as error:
            self._addresses |= dict.fromkeys(endpoints, error)
            return
        for endpoint in endpoints:
            with self._noting_failure(endpoint):
                if endpoint.transport == STDIO:
                    self._addresses[endpoint] = compose.stdio_address(endpoint.service)
                else:
                    self._adopt(endpoint, compose.server_of(endpoint, running), added[endpoint])

    def _helper_variables(self, compose: "ComposeBackend", endpoint: Endpoint, keep: bool) -> dict[str, str]:
        """Fills in the entries of a service's `env` that name a helper, as only the lab knows those addresses."""
        naming = {key: text for key, text in endpoint.env.items() if helpers_named_in(text)}
        part = replace(endpoint, command=(), url="", headers={}, env=compose.unset_in_file(endpoint, naming))
        part = self._with_relays(part, keep, in_container=True)
        return dict(
            part.filled(self.processes.values(part, self._values(part, keep, in_container=True)), only=["env"]).env
        )

    def _with_relays(self, endpoint: Endpoint, keep: bool, in_container: bool) -> Endpoint:
        """A server with the variables of --upstream and `intercept`. Its own `env` may change the latter."""
        if not ((self.config or self.settings.upstreams) and self.is_server(endpoint)):
            return endpoint
        if self.settings.upstreams and not (endpoint.is_startable or in_container):
            raise InputError("--upstream sets a variable of the server, so it needs one that Wirelab starts")
        added = self.relays.variables(keep, lambda url: self._as_seen(url, None, keep) if in_container else url)
        own = {name: text for name, text in endpoint.env.items() if name not in self.settings.upstreams}
        return replace(endpoint, env=added | own) if added else endpoint

    def _as_seen(self, url: str, neighbour: "RunningServer | None", keep: bool) -> str:
        from wirelab.lab.compose_backend import url_in_container

        compose_file = self.config.compose_file if self.config else None
        return url_in_container(
            url, neighbour, self.processes, keep, str(compose_file.parent if compose_file else self.folder)
        )

    def _start_process(self, endpoint: Endpoint, keep: bool) -> None:
        if endpoint.service and not (endpoint.command or endpoint.image):
            raise Unreachable(f"{endpoint.name} can run only under Compose, as it has no `command`")
        values = self._values(endpoint, keep, in_container=bool(endpoint.image))
        program = self._with_relays(endpoint, keep, in_container=bool(endpoint.image))
        if endpoint.transport == STDIO:
            self._addresses[endpoint] = self.processes.stdio_address(program, values)
        elif endpoint.transport == HELPER and endpoint.is_built_in:
            self._addresses[endpoint] = Address(HELPER, self.relays.start(endpoint.name, "", keep).url)
        elif endpoint.command or endpoint.image:
            added = {name: program.env[name] for name in self.settings.upstreams if name in program.env}
            self._adopt(endpoint, self.processes.start(program, values, keep), added)
        else:
            self._addresses[endpoint] = self._http_address(endpoint, 0)

    def _values(self, endpoint: Endpoint, keep: bool = False, in_container: bool = False) -> dict[str, Any]:
        """The addresses that the endpoint names, by their variables."""
        values = {"issuer.url": self.issuer_url} if endpoint.uses("issuer.url") else {}
        for helper in (self.config.helpers[name] for name in endpoint.helpers if self.config):
            url = self.relays.url_for(endpoint, helper, own_url := self.address(helper).url, keep)
            if in_container:
                is_neighbour = endpoint.service and self.compose and url == own_url
                url = self._as_seen(url, self.servers.get(helper) if is_neighbour else None, keep)
            values[f"helpers.{helper.name}.url"] = url
        return values

    def _adopt(self, endpoint: Endpoint, server: "RunningServer", added: Mapping[str, str]) -> None:
        """Takes a started server, unless it was up without the variables that this command would have given it."""
        if endpoint.transport != HELPER and endpoint is not self._issuer:
            server.require_environment({**added, **self.settings.env})
        self._take(endpoint, server)

    def _take(self, endpoint: Endpoint, server: "RunningServer") -> None:
        self.servers[endpoint] = server
        self._addresses[endpoint] = self._http_address(endpoint, server.port)

    def _http_address(self, endpoint: Endpoint, port: int) -> Address:
        values = self.processes.values(endpoint, self._values(endpoint)) if endpoint.transport == HELPER else {}
        filled = endpoint.filled({**values, "port": port}, only=("url", "headers", "ca", "cert", "key"))
        headers = checked_headers({**filled.headers, **self.settings.headers})
        tls = self.settings.tls_for(filled, self.config.folder if self.config else "")
        return Address(endpoint.transport, filled.url, headers, tls=tls)

    def _wait_for(self, endpoint: Endpoint) -> None:
        with self._noting_failure(endpoint):
            server, url = self.servers[endpoint], self.address(endpoint).url
            server.wait_until_it_listens(url) if endpoint.transport == HELPER else server.wait_until_it_answers(url)

    @contextlib.contextmanager
    def _noting_failure(self, endpoint: Endpoint) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            self._addresses[endpoint] = error

    @property
    def issuer_url(self) -> str | None:
        """The issuer's address; None unless something needed it."""
        return self.address(self._issuer).url if self._issuer in self._addresses else None

    def address(self, endpoint: Endpoint) -> Address:
        """Gives a started endpoint's address. Raises Unreachable for one that could not be started."""
        address = self._addresses[endpoint]
        if isinstance(address, Unreachable):
            raise address
        return address

    def replicas(self, endpoint: Endpoint) -> Sequence["RunningServer"]:
        """The copies of a server over HTTP: one unless it has `replicas`, and none unless the lab runs it."""
        return self.servers[endpoint].replicas if endpoint in self.servers else []

    def act(self, endpoint: Endpoint, action: str, replica: int | None = None) -> None:
        """Does a `service` action to one replica, counted from 1, or to each in turn. Waits for one that comes back."""
        for number in [replica] if replica else range(1, endpoint.replicas + 1):
            server = self.servers[endpoint]
            member = server.replicas[number - 1]
            if action in _UNDOING:
                self._to_undo[endpoint, number, _UNDOING[action]] = None
            with server.without(member) if action == "restart" else contextlib.nullcontext():
                member.act(action)
                self._to_undo.pop((endpoint, number, "start" if action == "restart" else action), None)
                if action in _REVIVING and not any(key[:2] == (endpoint, number) for key in self._to_undo):
                    self._take(endpoint, server)
                    url = self.address(endpoint).url
                    if endpoint.transport == HELPER:
                        server.wait_until_it_listens(url)
                    else:
                        server.wait_for_replica(member, url)

    def copy(self, backend: str | None = None) -> "Lab":
        """Makes a lab like this one, with disposable files and nothing started. On processes it shares the issuer."""
        backend = backend or ("compose" if self.compose else "process")
        copy = Lab(self.config, self.settings._replace(backend=backend, disposable=True, announce=lambda _: None), self)
        with self._lock:
            if self._closed:
                raise Unreachable("the run was interrupted")
            self._copies.add(copy)
        if self._issuer in self._addresses and not self.compose:
            copy._addresses[self._issuer] = self._addresses[self._issuer]
        return copy

    def why_not_side_by_side(self, endpoint: Endpoint) -> str:
        """Why copies of this lab could not each have the server to themselves; empty if they could."""
        if not endpoint.is_startable:
            return "Wirelab did not start this server, so it cannot start another"
        for program in self.with_helpers([endpoint]):
            if program.is_startable and program.url and "${port}" not in program.url:
                return f"{program.name} has no ${{port}} in its `url`, so a second one cannot run"
            if program.reset and not program.is_startable:
                return f"they would share {program.name}, and reset each other's data"
        return ""

    def fresh_data(self, endpoints: Sequence[Endpoint], keep_installed: bool = False) -> bool:
        """Closes every session, throws away what was written, starts the servers again, and runs the `reset` hooks.

        Says whether that gave these servers and their helpers fresh data. Raises Unreachable if one does not come back.
        """
        with self._starting:
            side_by_side(Session.close, list(self._sessions))
            self.undo()
            own = [program for program in self.servers if not (program.is_built_in or self.is_shared(program))]
            own = [program for program in own if not (program.service and self.compose)]
            for program in reversed(own):
                self.servers[program].act("stop" if keep_installed else "kill")  # what is kept must hold no stale lock
            if self.files:
                self.files.reset(keep_installed)
            composed = [program for program in self._addresses if program.service and self.compose]
            if has_new_containers := bool(composed and self.compose and self.compose.discard()):
                for program in composed:
                    del self._addresses[program]
                    self.servers.pop(program, None)
                self._start(composed, keep=False)
            for program in own:  # in the order in which they first started, helpers before their servers
                self.servers[program].act("start")
                self._take(program, self.servers[program])
                self._wait_for(program)
            self.relays.begin_case()
            self.run_reset_hooks(endpoints)

        def is_fresh(program: Endpoint) -> bool:
            if program.service and self.compose:
                return has_new_containers and not any(self.compose.lasting_data(program))
            return not self.is_shared(program) and bool(program.image or (program.writes_here and self.files))

        programs = [program for program in self.with_helpers(endpoints) if not self.relays.stands_in_for(program.name)]
        is_stood_in = all(map(self.relays.stands_in_for, self.settings.upstreams))
        return is_stood_in and all(program.reset or program.is_built_in or is_fresh(program) for program in programs)

    def run_reset_hooks(self, endpoints: Sequence[Endpoint]) -> None:
        """Runs those of the servers and their helpers. Raises Unreachable if one fails, or a program is not up."""
        programs = self.with_helpers(endpoints)
        for program in programs:
            self.address(program)
        for hook in dict.fromkeys(program.reset for program in programs if program.reset):
            if (result := self.run_hook(hook, b"", limits.START_SECONDS)).status != 0:
                raise Unreachable(f"the hook '{hook}' failed, so there is no fresh data", result.stderr)

    def ports(self) -> set[int]:
        """Those at which the lab's own parts listen on this machine."""
        from wirelab.lab.servers import local_port

        started = [address for address in self._addresses.values() if isinstance(address, Address)]
        return {local_port(address.url) for address in started} | self.relays.ports()

    def pids(self) -> list[int]:
        """Of the user's programs that run now."""
        servers = [replica for program in self.servers if not program.is_built_in for replica in self.replicas(program)]
        started = [getattr(session.transport, "process", None) for session in list(self._sessions)]
        return [process.pid for process in (*servers, *started) if process and process.pid]

    def forget_failures(self) -> None:
        """Lets `start` try again those that could not be started or have stopped since."""
        for endpoint, address in list(self._addresses.items()):
            if isinstance(address, Unreachable) or (endpoint in self.servers and self.servers[endpoint].why_stopped()):
                del self._addresses[endpoint]
                self.servers.pop(endpoint, None)

    def connector(self, endpoint: Endpoint, identity: str | None = None) -> Connector:
        """Makes a connector. The lab closes whatever sessions it leaves open."""
        address, timeout = self.address(endpoint), self.settings.timeout
        issuer_url = None if endpoint.transport == STDIO else self.issuer_url
        spares = self.spares.get(endpoint)
        return Connector(address, self.identities, identity, issuer_url, timeout, self._keep_track, spares=spares)

    def discover(self, endpoint: Endpoint, identities: Sequence[str | None] = (None,), jobs: int = 2) -> Discovery:
        """Asks a started endpoint which eras it speaks. That is one replica's to say, whatever the balancer does."""
        known = {} if self.known_eras is None else self.known_eras
        if endpoint not in known or known[endpoint].guessed:
            try:
                connector = self.connector(endpoint)
                with self.on_one_replica(endpoint) if endpoint.replicas > 1 else self.in_use():
                    known[endpoint] = connector.discover(identities, jobs)
            except Unreachable as error:
                known[endpoint] = Discovery.failed(error)
        return known[endpoint]

    def _keep_track(self, session: Session) -> None:
        with self._lock:
            if self._closed:
                raise Unreachable("the run was interrupted")
            self._sessions.add(session)

    def log(self, endpoint: Endpoint) -> str:
        return self.servers[endpoint].log() if endpoint in self.servers else ""

    def log_of(self, error: Unreachable, endpoint: Endpoint) -> str:
        """The log of a server that could not be reached, which says if disposable files may have stopped it."""
        log = error.log or self.log(endpoint)
        if self.files and self.files.explains(log) and self.files.remedy not in log:
            return f"{log.rstrip()}\nwirelab: disposable files may have refused that write. {self.files.remedy}"
        return log

    def run_hook(
        self, name: str, stdin: bytes, timeout: float, stopping: threading.Event | None = None
    ) -> "HookResult":
        """Runs one of lab.yaml's hooks, after starting the helpers that it names."""
        from wirelab.lab.hooks import run_hook

        assert self.config
        self.start([hook := self.config.hooks[name]])
        return run_hook(name, self.address(hook), stdin, timeout, self.run_folder, stopping)

    def again_on_one_replica(self, endpoint: Endpoint, play: Callable[[], Played]) -> Played | None:
        """Plays what has failed again, to see whether replicas are its cause. None unless this lab runs several."""
        if endpoint.replicas == 1 or endpoint not in self.servers:
            return None
        with self.on_one_replica(endpoint):
            return play()

    @contextlib.contextmanager
    def on_one_replica(self, endpoint: Endpoint) -> Iterator[None]:
        """Has the balancer send everything to the first replica."""
        with self.in_use(exclusive=True), self.servers[endpoint].first_replica_only():
            yield

    def why_cannot(self, endpoint: Endpoint, actions: Iterable[str], highest_replica: int = 1) -> str:
        """Why these `service` actions cannot be done here; empty if they can."""
        if not endpoint.is_startable:
            return "Wirelab did not start this server, so it cannot stop or start it"
        if highest_replica > endpoint.replicas:
            return f"the scenario acts on replica {highest_replica}, and this server has {endpoint.replicas}"
        if {"isolate", "rejoin"} & set(actions) and (endpoint.transport == STDIO or not self.in_container(endpoint)):
            return "only a container that listens on a network can be isolated"
        return ""

    def undo(self) -> None:
        """Leaves every server running and reachable, however a scenario ended."""
        for endpoint, number, action in reversed(list(self._to_undo)):
            with self._noting_failure(endpoint):
                self.act(endpoint, action, number)
            self._to_undo.pop((endpoint, number, action), None)

    def close(self) -> None:
        """Closes its copies too: after Ctrl-C, the threads that made them never will."""
        with uninterrupted(), self._closing, contextlib.ExitStack() as last:
            with self._lock:
                was_closed, self._closed = self._closed, True
            if was_closed:
                return
            for part in ("run_folder", "relays", "processes", "compose"):  # closed last to first
                last.callback(self._close_if_made, part)
            last.callback(lambda: side_by_side(Session.close, list(self._sessions)))
            last.callback(side_by_side, Lab.close, list(self._copies))
            with contextlib.suppress(WirelabError):
                self.undo()

    def _close_if_made(self, part: str) -> None:
        if made := self.__dict__.get(part):
            made.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
