"""The lab as a command uses it: connections to what it has started, fresh data, copies, and putting everything back.

starting.py has the other half, which starts the programs. A disposable lab starts its processes in one set of
disposable files, and `copy` makes another such lab that shares nothing with it but the issuer.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from wirelab._util import limits
from wirelab._util.errors import Unreachable, WirelabError
from wirelab._util.parallel import side_by_side, uninterrupted
from wirelab.lab.connector import Connector
from wirelab.lab.discovery import Discovery
from wirelab.lab.settings import LabSettings
from wirelab.lab.spares import Spares
from wirelab.lab.starting import LabPrograms
from wirelab.lab.targets import Endpoint
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import Address

# These are imported where they are first needed, as a server at a URL needs none of them.
if TYPE_CHECKING:
    from wirelab.lab.config import LabConfig
    from wirelab.lab.hooks import HookResult


class Lab(LabPrograms):
    def __init__(
        self, config: "LabConfig | None" = None, settings: LabSettings | None = None, original: "Lab | None" = None
    ) -> None:
        super().__init__(config, settings, original)
        self.spares: dict[Endpoint, Spares] = {}  # for the endpoints whose next discovery is to keep its sessions
        self.known_eras: dict[Endpoint, Discovery] | None = None  # set by whoever wants each server asked only once
        self.peers: dict[str, None] = {}  # what the lab's processes have been seen connected to, beyond the lab
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._copies: weakref.WeakSet[Lab] = weakref.WeakSet()
        self._lock = threading.Lock()

    def copy(self, backend: str | None = None) -> "Lab":
        """Makes a lab like this one, with disposable files and nothing started. On processes it shares the issuer."""
        backend = backend or ("compose" if self.compose else "process")
        copy = Lab(self.config, self.settings._replace(backend=backend, disposable=True, announce=lambda _: None), self)
        with self._lock:
            if self._closed:
                raise Unreachable("the run was interrupted")
            self._copies.add(copy)
        issuer = self.config.issuer if self.config else None
        if issuer and issuer in self._addresses and not self.compose:
            copy._addresses[issuer] = self._addresses[issuer]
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
        if self.known_eras is None:
            return self._discover(endpoint, identities, jobs)
        if endpoint not in self.known_eras or self.known_eras[endpoint].guessed:
            self.known_eras[endpoint] = self._discover(endpoint, identities, jobs)
        return self.known_eras[endpoint]

    def _discover(self, endpoint: Endpoint, identities: Sequence[str | None], jobs: int) -> Discovery:
        try:
            connector = self.connector(endpoint)
            with self.on_one_replica(endpoint) if endpoint.replicas > 1 else self.in_use():
                return connector.discover(identities, jobs)
        except Unreachable as error:
            return Discovery.failed(error)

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
            last.callback(self._close_if_made, "run_folder", "remove")
            last.callback(self._close_if_made, "relays", "close")
            last.callback(self._close_if_made, "processes", "close")
            last.callback(self._close_if_made, "compose", "close")
            last.callback(lambda: side_by_side(Session.close, list(self._sessions)))
            last.callback(side_by_side, Lab.close, list(self._copies))
            with contextlib.suppress(WirelabError):
                self.undo()

    def _close_if_made(self, part: str, method: str) -> None:
        if made := self.__dict__.get(part):
            getattr(made, method)()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
