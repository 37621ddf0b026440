"""One browser tab's connection to a server, and the calls that are made on it.

Streamlit draws a page anew at every click, so nothing here makes the page wait. A `ConnectionAttempt` starts the server
and connects in the background, and gives a `LiveConnection`, which runs each call in the background too. The page only
looks at them, as often as it likes.
"""

import contextlib
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import monotonic, sleep
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab._util.tracebacks import log_ending
from wirelab.interactive.catalog import Catalog, ServerFailed
from wirelab.interactive.live_call import LOG_LEVELS, LiveCall
from wirelab.interactive.questions import Respondent
from wirelab.interactive.saving import observation_of
from wirelab.lab.connector import find_identity
from wirelab.lab.logins import log_in_to, login_file
from wirelab.lab.oauth.browser import Callback
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.lab.oauth.store import LoginFile
from wirelab.lab.opening import OpenTarget
from wirelab.playground.job import BackgroundJob
from wirelab.playground.sent_call import Effects, FrameLog, SentCall, take_effects
from wirelab.playground.workspace import ServerChoice, Workspace
from wirelab.program.recording.observation import Observation
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import Credentials, Reply
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.trace import live_trace

_SECONDS_BETWEEN_LOOKS = 3.0  # at a server that the lab runs; for a container, each look is a command
_SECONDS_TO_CLOSE = 5.0  # that a new connection waits for the one before it
_SECONDS_FOR_THE_LOG = 0.05  # it is written before the reply, but another thread reads it
_LOG_LINES = 10

History = deque[Observation | None]  # None stands for a call that a scenario cannot repeat


@dataclass(frozen=True)
class CallSettings:
    timeout: float | None = None
    log_level: str = LOG_LEVELS[0]
    roots: Sequence[str] = ()


class LiveConnection:
    def __init__(
        self,
        opened: OpenTarget,
        revision: str | None,
        settings: CallSettings,
        credentials: Credentials | None,
        history: History,
    ) -> None:
        self.opened, self.history, self._settings = opened, history, settings
        self.respondent = Respondent(roots=settings.roots)
        self.opening = self._frames = FrameLog()
        self.heard = self._looked = monotonic()  # when the server last sent anything
        self.latest: SentCall | None = None
        self.shown: dict[tuple[str, str], SentCall | str] = {}  # by kind and name: its last call, or why none was sent
        self.refreshing: BackgroundJob[None] | None = None
        self.problems: list[str] = []
        self.is_closed = False
        self._server = opened.lab.servers.get(opened.endpoint)  # this one, even if another is started in its place
        self._lost, self._log, self._log_shown = "", "", ""
        self._trace = live_trace() if opened.flags.trace else None
        self._level_set: tuple[str, int] | None = None  # and in which of the connection's sessions
        self.session = self.respondent.connect(opened, revision, credentials=credentials, on_frame=self._keep)
        self.catalog = Catalog(self.session)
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
        self._log = self._log or self._read_log()
        return self._log

    def _read_log(self) -> str:
        return self.session.transport.log() or (self._server.log() if self._server else "")

    @property
    def identity(self) -> str | None:
        """Who the server is told that we are."""
        return None if self.session.address.transport == STDIO else self.opened.identity

    @property
    def is_run_by_the_lab(self) -> bool:
        return self._server is not None

    @property
    def running(self) -> SentCall | None:
        return self.latest if self.latest and not self.latest.effects.done.is_set() else None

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
            self._frames = FrameLog()
        self.refreshing = BackgroundJob(self._list_all)

    def fetch_tools(self) -> list[dict[str, Any]]:
        """Raises ServerFailed."""
        self._frames = FrameLog()
        self._fetch("tools")
        return [*self.entries("tools").values()]

    def call(self, verb: str, subject: str, arguments: dict[str, Any], task: bool | None = None) -> SentCall:
        """Starts a call. Raises WirelabError if it cannot be sent."""
        if why := self.lost or ("another call is still running" if self.running else ""):
            raise WirelabError(why)
        asked = (self.session, self.respondent, verb, subject, arguments)
        call = LiveCall(*asked, timeout=self._settings.timeout, task=task, log_level=self._level_to_send())
        self._frames = FrameLog()
        take_effects(self.opened)  # those from before are not this call's
        call.start()
        number = self.latest.number + 1 if self.latest else 1
        self.latest = SentCall(number, call, self._frames, BackgroundJob(lambda: self._finish(call)))
        return self.latest

    def _finish(self, call: LiveCall) -> Effects:
        call.ended.wait()
        self.history.append(observation_of(call, self.catalog, self.identity))
        changes, files = take_effects(self.opened), self.opened.files
        if call.reply.outcome not in (Outcome.TOOL_ERROR, Outcome.RPC_ERROR):
            return Effects(changes)
        # An SDK may say only that the tool failed, and leave the cause to the log.
        sleep(_SECONDS_FOR_THE_LOG)
        shown, self._log_shown = self._log_shown, self._read_log()
        log = self._log_shown.removeprefix(shown)
        is_excused = files and files.explains(call.reply.describe(), log)
        excuse = f"Disposable files may have refused that write. {files.remedy}" if files and is_excused else ""
        return Effects(changes, "\n".join(log_ending(log, _LOG_LINES)), excuse)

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
        self._frames.add(frame)

    def _note(self, reply: Reply) -> None:
        if not self._lost and (reply.outcome == Outcome.DISCONNECTED or reply.ended_session):
            self._lost = reply.describe()


class ConnectionAttempt:
    """A failure is kept like a success, or every click would wait for it again."""

    def __init__(
        self,
        workspace: Workspace,
        choice: ServerChoice,
        settings: CallSettings,
        after: "ConnectionAttempt | None" = None,
    ) -> None:
        """It waits for the connection before it to close, as a server on stdio may hold a file or a port."""
        self.choice = choice
        self.opened: OpenTarget | None = None  # once the server has been started
        self.credentials: Credentials | None = None
        self.login: PendingLogin | None = None
        self.history: History = deque(maxlen=limits.PLAYGROUND_CALLS)
        if after and after.goes_on_as(choice):
            self.history = after.history
        self._closing: BackgroundJob[None] | None = None
        earlier = after.close() if after else None

        def connect() -> LiveConnection:
            if earlier and after and after.link:
                earlier.done.wait(_SECONDS_TO_CLOSE)
            self.opened = workspace.open(choice)
            self.credentials = self.opened.connector().credentials()
            return LiveConnection(self.opened, choice.revision, settings, self.credentials, self.history)

        self.job = BackgroundJob(connect)

    def goes_on_as(self, choice: ServerChoice) -> bool:
        """Whether only the caller changes, while the server keeps its data. The calls so far then stay to be saved."""
        is_same_server = choice != self.choice and replace(choice, identity=self.choice.identity) == self.choice
        starts_anew = choice.disposable or (self.opened and self.opened.endpoint.transport == STDIO)
        return is_same_server and not starts_anew

    @property
    def login_has_expired(self) -> bool:
        return isinstance(self.credentials, LoginCredentials) and self.credentials.has_expired

    @property
    def link(self) -> LiveConnection | None:
        return self.job.result

    @property
    def is_closed(self) -> bool:
        return self._closing is not None

    @property
    def login_file(self) -> LoginFile | None:
        """Where the login that this connection would use is kept. None if it would use none."""
        opened = self.opened
        if not opened or opened.endpoint.transport == STDIO:
            return None
        if opened.identity and "login" not in find_identity(opened.lab.identities, opened.identity).settings:
            return None
        with contextlib.suppress(WirelabError):  # the server has not started, which the page says
            return login_file(opened)[0]
        return None

    def close(self) -> BackgroundJob[None]:
        def close() -> None:
            self.job.done.wait()
            if self.link:
                self.link.close()
            if self.opened:
                self.opened.close()

        if self.login:
            self.login.cancel()
        if self.link:
            self.link.is_closed = True
        self._closing = self._closing or BackgroundJob(close)
        return self._closing


class PendingLogin:
    """A login under way. The person opens `url` in a tab of their own."""

    def __init__(self, opened: OpenTarget, client: Mapping[str, str], scopes: Sequence[str]) -> None:
        self.url = ""
        self.is_cancelled = False
        self.callback: Callback | None = None
        self.job = BackgroundJob(lambda: log_in_to(opened, client, scopes, self._show))

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.callback:
            self.callback.cancel()

    def _show(self, url: str, callback: Callback) -> None:
        self.callback, self.url = callback, url
        if self.is_cancelled:
            callback.cancel()
