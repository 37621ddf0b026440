"""Starts the programs of a lab on the right backend, and knows where each one is.

An endpoint is one transport of a server, a helper, a hook or the issuer. `start` works through them helpers first,
fills in each one's variables from those that already run, and hands it to Compose or to the process backend. What comes
of that is kept as the endpoint's address: a URL, a command for each stdio connection to run, or the error that
`address` raises to whoever asks. So one server that cannot start fails only its own cases.

A lab may find its servers already up, from `wirelab up`. It then uses them, never stops them, and takes turns with
other commands through a lock on its folder.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab._util.files import shown_path
from wirelab._util.parallel import side_by_side
from wirelab.lab.connector import find_identity
from wirelab.lab.locks import FolderLock
from wirelab.lab.settings import LabSettings
from wirelab.lab.targets import HELPER, Endpoint, checked_headers, helpers_named_in
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.transports.base import Address

# These are imported where they are first needed, as a server at a URL needs none of them.
if TYPE_CHECKING:
    from wirelab.lab.compose_backend import ComposeBackend
    from wirelab.lab.config import LabConfig
    from wirelab.lab.disposable.files import Files
    from wirelab.lab.identities import Identity
    from wirelab.lab.process_backend import ProcessBackend
    from wirelab.lab.run_folder import RunFolder
    from wirelab.lab.servers import RunningServer
    from wirelab.lab.upstream.relays import Relays

_UNDOING = {"pause": "unpause", "isolate": "rejoin", "kill": "start", "restart": "start"}
_REVIVING = ("restart", "start", "unpause", "rejoin")


class LabPrograms:
    def __init__(
        self,
        config: "LabConfig | None" = None,
        settings: LabSettings | None = None,
        original: "LabPrograms | None" = None,
    ) -> None:
        """A copy of an `original` has servers, helpers and files of its own, even beside a lab that is up."""
        self._original = original
        self.config = config
        self.settings = settings or LabSettings()
        self.folder = config.folder if config else Path.cwd()
        self.servers: dict[Endpoint, RunningServer] = {}  # the helpers, and the servers over HTTP, that the lab runs
        self._sharing = FolderLock(
            self.folder, lambda: self.settings.announce("Waiting for another command to finish with the lab.")
        )
        self._starting, self._closing = threading.RLock(), threading.RLock()
        self._closed = False
        self._has_announced_build = False
        self._addresses: dict[Endpoint, Address | Unreachable] = {}
        self._to_undo: dict[tuple[Endpoint, int, str], None] = {}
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
        composed = (
            [program for program in (*config.endpoints, *config.hooks.values()) if program.service] if config else []
        )
        if not (config and config.compose_file and composed):
            return None
        kept = self.processes.kept()
        up_on_processes = any(endpoint.parts(on_compose=False)[-1] in kept for endpoint in composed)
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
        issuer = self.config.issuer if self.config else None
        if self.settings.disposable:
            self.make_files(endpoints)
        if issuer and (signs or any(endpoint.uses("issuer.url") for endpoint in endpoints)):
            endpoints = [issuer, *endpoints]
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
                others = [*self.config.endpoints, *self.config.hooks.values()] if self.config else []
                like = self._original.files if self._original else None
                self.processes.make_files(endpoints, [program for program in others if program.writes_here], like)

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
        if endpoint.transport != HELPER and not (self.config and endpoint is self.config.issuer):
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
    def identities(self) -> Mapping[str, "Identity"]:
        return self.config.identities if self.config else {}

    @property
    def issuer_url(self) -> str | None:
        """The issuer's address; None unless something needed it."""
        issuer = self.config.issuer if self.config else None
        return self.address(issuer).url if issuer and issuer in self._addresses else None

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
                    server.wait_until_it_listens(url) if endpoint.transport == HELPER else server.wait_for_replica(
                        member, url
                    )
