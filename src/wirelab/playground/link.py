"""One browser tab's connection, with the calls that were made on it."""

import contextlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.interactive.catalog import Catalog, ServerFailed
from wirelab.interactive.live_call import LOG_LEVELS, LiveCall
from wirelab.interactive.questions import CAPABILITIES, Respondent
from wirelab.interactive.saving import observation_of
from wirelab.lab.opening import OpenTarget
from wirelab.playground.traffic import Traffic
from wirelab.program.recording.observation import Observation
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Reply
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.trace import live_trace

_SECONDS_BETWEEN_LOOKS = 3.0  # at a server that the lab runs; for a container, each look is a command


@dataclass(frozen=True)
class CallSettings:
    timeout: float | None = None
    log_level: str = LOG_LEVELS[0]
    roots: Sequence[str] = ()


@dataclass(frozen=True)
class Made:
    """A call on a link."""

    number: int
    call: LiveCall
    traffic: Traffic


class Link:
    def __init__(self, opened: OpenTarget, revision: str | None, settings: CallSettings) -> None:
        self.opened, self._settings = opened, settings
        self.respondent = Respondent(roots=settings.roots)
        self.opening = self._traffic = Traffic()
        self.heard = self._looked = monotonic()  # when the server last sent anything
        self.latest: Made | None = None
        self.shown: dict[tuple[str, str], Made | str] = {}  # by kind and name: its last call, or why none was sent
        self.history: deque[LiveCall] = deque(maxlen=limits.PLAYGROUND_CALLS)
        self.problems: list[str] = []
        self.is_closed = False
        self._server = opened.lab.servers.get(opened.endpoint)  # this one, even if another is started in its place
        self._lost, self._log = "", ""
        self._trace = live_trace() if opened.flags.trace else None
        self._level_set: tuple[str, int] | None = None  # and in which of the connection's sessions
        self.session = self.respondent.session = opened.connect(
            revision, capabilities=CAPABILITIES, answer=self.respondent.answer, recording=False, on_frame=self._keep
        )
        self.catalog = Catalog(self.session)
        self.session.listen()
        if not self.session.stateless and "logging" in self.session.server_capabilities:
            with contextlib.suppress(WirelabError):  # the lists will meet it too
                self.session.request("logging/setLevel", {"level": self._level_to_send()})
        self._list_all()

    @property
    def lost(self) -> str:
        """Why the connection is of no more use; empty while it is not known to be."""
        if self.latest and self.latest.call.ended.is_set():
            self._note(self.latest.call.reply)
        return self._lost or str(self.session.router.ended or "")

    @property
    def log(self) -> str:
        """The end of the output of a server that is lost, where it can be seen."""
        self._log = self._log or self.session.transport.log() or (self._server.log() if self._server else "")
        return self._log

    @property
    def identity(self) -> str | None:
        """Who the server is told that we are."""
        return None if self.session.address.transport == STDIO else self.opened.identity

    @property
    def is_run_by_the_lab(self) -> bool:
        return self._server is not None

    @property
    def running(self) -> Made | None:
        return self.latest if self.latest and not self.latest.call.ended.is_set() else None

    def look_at_server(self) -> None:
        """Notices that a server which the lab runs has stopped. HTTP would not say so before the next request."""
        server = self._server
        if server and not self._lost and monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            self._looked = monotonic()
            with contextlib.suppress(WirelabError):
                if why := server.why_stopped():
                    self._lost = f"the server {why}"

    def use(self, settings: CallSettings) -> None:
        self._settings = settings
        with contextlib.suppress(WirelabError):  # no token could be had, which the next call will say
            self.respondent.set_roots(settings.roots)

    def entries(self, kind: str) -> dict[str, dict[str, Any]]:
        return self.catalog.known.get(kind, {})

    def refresh(self) -> None:
        if not self.running:
            self._traffic = Traffic()
        self._list_all()

    def fetch_tools(self) -> list[dict[str, Any]]:
        """Raises ServerFailed."""
        self._traffic = Traffic()
        self._fetch("tools")
        return [*self.entries("tools").values()]

    def call(self, verb: str, subject: str, arguments: dict[str, Any], task: bool | None = None) -> Made:
        """Starts a call. Raises WirelabError if it cannot be sent."""
        if why := self.lost or ("another call is still running" if self.running else ""):
            raise WirelabError(why)
        asked = (self.session, self.respondent, verb, subject, arguments)
        call = LiveCall(*asked, timeout=self._settings.timeout, task=task, log_level=self._level_to_send())
        self._traffic = Traffic()
        self.latest = made = Made(self.latest.number + 1 if self.latest else 1, call, self._traffic)
        self.history.append(call)
        call.start()
        return made

    def observations(self) -> list[Observation]:
        """The calls that a scenario can repeat."""
        return [*filter(None, (observation_of(call, self.catalog) for call in list(self.history)))]

    def close(self) -> None:
        self.is_closed = True
        if running := self.running:
            running.call.cancel()
            running.call.ended.wait(self.session.timeout)
        for question in self.respondent.waiting:
            question.withdraw()
        self.session.close()

    def _level_to_send(self) -> str | None:
        """A handshake session remembers its level."""
        before, self._level_set = self._level_set, (self._settings.log_level, self.session.renewals)
        return self._settings.log_level if self.session.stateless or before != self._level_set else None

    def _list_all(self) -> None:
        """A list that cannot be had leaves the others usable."""
        self.problems = []
        for kind in LISTS:
            try:
                if kind == "tools" or self.catalog.declares(kind):
                    self._fetch(kind)
            except WirelabError as error:
                self.problems.append(str(error))
                if self.lost or not isinstance(error, ServerFailed) or error.reply.status in DENIALS:
                    break

    def _fetch(self, kind: str) -> None:
        try:
            self.catalog.fetch(kind)
        except ServerFailed as error:
            self._note(error.reply)
            raise

    def _keep(self, frame: Frame) -> None:
        if self._trace:
            self._trace(frame)
        if frame.direction == "received" and frame.kind != "note":
            self.heard = monotonic()
        self._traffic.add(frame)

    def _note(self, reply: Reply) -> None:
        if not self._lost and (reply.outcome == Outcome.DISCONNECTED or reply.ended_session):
            self._lost = reply.describe()
