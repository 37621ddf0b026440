"""The connections of one case, or of one user under load."""

from collections.abc import Callable, Collection
from time import perf_counter
from typing import Any, Literal

from wirelab._util.errors import Unreachable
from wirelab.lab import containers
from wirelab.lab.connector import Connector
from wirelab.program.loader import Scenario
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import ConnectFailed, Outcome, Reply, Session
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.stdio import StdioTransport


class ListTimedOut(Unreachable):
    """The server greeted a new client, and never answered its tools/list."""


def can_take_spare(scenario: Scenario) -> bool:
    """Whether a session that discovery opened is the very one that the scenario would begin by opening."""
    return scenario.steps[0].kind.connects and not (scenario.capabilities or scenario.runs_alone)


class Connections:
    """Opens sessions as steps need them: one for each identity over HTTP, and one in all on stdio."""

    def __init__(
        self,
        connector: Connector,
        scenario: Scenario,
        revision: str,
        under_load: bool = False,
        on_connect: Callable[[float], None] | None = None,
    ) -> None:
        """Under load nothing is recorded. `on_connect` is given the seconds that each opening took."""
        self.connector = connector
        self.revision = revision
        self.history: list[Session] = []  # all that were tried, for the record
        self.ever_opened = False
        self.failed_listing: Reply | None = None  # to the `tools/list` that follows an opening
        self._scenario = scenario
        self._under_load = under_load
        self._on_connect = on_connect
        self._open: dict[str | None, Session] = {}
        self._step: int | None = None
        self._paused = False

    def of(self, identity: str | None, timeout: float | None = None) -> Session:
        """Returns the identity's session, and opens it within `timeout` at first use. Raises ConnectFailed."""
        key = None if self.connector.address.transport == STDIO else identity or self.connector.identity
        return self._open.get(key) or self._connect(key, timeout)

    def adopt(self, session: Session) -> None:
        """Takes an open session as that of the connector's own identity."""
        self._open[None if self.connector.address.transport == STDIO else self.connector.identity] = session
        self.ever_opened = True

    def _connect(self, identity: str | None, timeout: float | None) -> Session:
        scenario = self._scenario
        spare = None if timeout else self._take_spare()
        session = spare or self.connector.session(
            self.revision,
            identity,
            capabilities=scenario.capabilities,
            recording=not self._under_load,
            timeout=timeout or self.connector.timeout,
        )
        if not self._under_load:
            self.history.append(session)
        if session.credentials:
            session.credentials()  # so that getting a token is not timed as the server's work
        started = perf_counter()
        try:
            if not spare:
                session.open(exact=True)
        except ConnectFailed as error:
            # With no handshake to get past, the step itself must be sent: it may be let in where discovery is not.
            if not (session.stateless and error.reply.status in DENIALS):
                raise
            session.greeting = error.reply
        else:
            self.ever_opened = True
            self._open[identity] = session  # already, so that it is closed even if we are interrupted below
            if scenario.listens:
                session.listen()
            # As real clients do. It also lets the rules hold results to their tools' schemas.
            if scenario.calls_tools and "tools" in session.server_capabilities:
                listed = session.list("tools")
                if listed.outcome != Outcome.OK and listed.status not in DENIALS:
                    self.failed_listing = listed
                if self._under_load and listed.outcome == Outcome.TIMEOUT:  # there is no record to judge afterwards
                    raise ListTimedOut(f"tools/list: {listed.describe()}")
        if self._on_connect:
            self._on_connect(perf_counter() - started)
        session.timeout, session.transcript.step = self.connector.timeout, self._step
        self._open[identity] = session
        return session

    def _take_spare(self) -> Session | None:
        spares = self.connector.spares
        return spares.take(self.revision) if spares and not self.history and can_take_spare(self._scenario) else None

    @property
    def sessions(self) -> Collection[Session]:
        """The open sessions."""
        return self._open.values()

    def enter_step(self, number: int | None) -> None:
        self._step = number
        for session in self._open.values():
            session.transcript.step = number

    def note(self, text: str, direction: Literal["sent", "received"] = "sent") -> None:
        """Records what we did or, as `received`, what the server did besides replying."""
        for session in self._open.values():
            session.transcript.note(direction, text)

    def act_on_stdio(self, action: str) -> None:
        """Does a `service` action to a stdio server. Only the next `connect: fresh` starts it again."""
        transport = self.of(None).transport if action != "start" else None
        if not isinstance(transport, StdioTransport):
            return
        self._paused = action == "pause"
        if action in ("kill", "restart"):
            transport.cut()
        elif transport.container:
            containers.ContainerControl(transport.container).act(action)
        elif transport.process:
            processes.tell(processes.tree(transport.process.pid), "suspend" if self._paused else "resume")

    def close(self) -> dict[str, Any]:
        """Closes every session, and returns a stdio server's exit status. New ones can be opened afterwards."""
        closed: dict[str, Any] = {}
        if self._paused:
            self.act_on_stdio("kill")
        while self._open:
            session = self._open.popitem()[1]
            session.close()
            if isinstance(session.transport, StdioTransport):
                closed["exit_status"] = session.transport.exit_status
        return closed
