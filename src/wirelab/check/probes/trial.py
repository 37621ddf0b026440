"""One run of one probe: how it talks to the server, and what it found."""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from time import perf_counter, sleep
from typing import Any

from wirelab._util.text import printable
from wirelab.check.probes.base import Probe
from wirelab.check.probes.server import Json, Server
from wirelab.protocol.busy import throttled
from wirelab.protocol.outcomes import MISSING_CAPABILITY, Cause, Outcome
from wirelab.protocol.rules import Rule, Violation
from wirelab.protocol.rules.stateless import MAY_ASK
from wirelab.protocol.session import Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Answerer, Options
from wirelab.protocol.session.reply import DENIALS, Reply
from wirelab.protocol.session.rounds import needs_input
from wirelab.protocol.session.router import Waiter
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.base import Disconnected, Headers, spawn
from wirelab.protocol.transports.http import same_origin
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import NOT_JSON, dig, encode
from wirelab.protocol.wire.frames import Frame

# A server that refuses a request may leave its body unread, which would spoil the next one on that connection.
ONE_OFF = {"connection": "close"}

_EXIT_GRACE = 3.0  # seconds; longer than a client gives, as a server that outlasts it is called an orphan
_BRISK_GRACE = 1.0  # for a process whose ending no probe judges
_AFTER_STRAY_REPLY = 0.5  # seconds in which the true reply may still follow
_LOOKS_BETWEEN_LINES = 10  # a millisecond apart
_CAPABILITY = re.compile(r"elicit|sampling|roots|capabilit", re.I)
_DEFERRALS = 5  # a server that puts a request off more often than this may never answer it
_OWN_ID: Any = object()


class Trial:
    session: Session

    def __init__(self, server: Server, probe: Probe, number: int) -> None:
        self.server, self.probe, self.number = server, probe, number
        self.sessions: list[Session] = []
        self.judged: list[Session] = []  # those whose transcripts the rules read
        self.found: list[Violation] = []
        self.owed: list[Call] = []  # well-formed requests, each of which must get its reply
        self.explains_all = False  # whatever else the rules see here follows from what the probe found
        self.broke_it = False
        self.left_running = False  # a tool is still at work, which excuses a server that does one thing at a time
        self.ends_session = False
        self.is_conclusive = False  # of a shortcut: it showed all that the probes which it stands for would
        self.log = ""  # the server's, if it broke
        self.seconds = 0.0
        self._joined: Session | None = None
        self._joined_at = 0

    @property
    def title(self) -> str:
        return printable(self.probe.title)

    @property
    def frames(self) -> list[Frame]:
        shared = self._joined.transcript.frames[self._joined_at :] if self._joined else []
        own = [frame for each in self.sessions if each is not self._joined for frame in list(each.transcript.frames)]
        return [frame for frame in [*shared, *own] if frame.step == self.number]

    @property
    def timed_out(self) -> bool:
        return any(call.done and is_unheard(call) for call in self.owed)

    @property
    def was_throttled(self) -> bool:
        return bool(throttled(frame.exchange for frame in self.frames))

    @property
    def met_bad_gateway(self) -> bool:
        return any(frame.exchange and frame.exchange.status in (502, 503, 504) for frame in self.frames)

    @property
    def lost_session(self) -> bool:
        """Whether the shared session's own id got 404, which is how a server says that it has ended the session."""
        own = self._joined and self._joined.session_id
        exchanges = (frame.exchange for frame in self.frames if frame.exchange and frame.exchange.method == "POST")
        heard = [each.status for each in exchanges if own and each.request_headers.get("mcp-session-id") == own]
        return heard[-1:] == [404]

    def disregard(self) -> None:
        """Drops what the probe saw, as it is going to run again."""
        self.found, self.owed, self.explains_all, self.broke_it, self.log = [], [], True, False, ""

    def join(self, session: Session) -> None:
        """Takes its turn on a connection that another trial opened."""
        self.session, self._joined, self._joined_at = session, session, len(session.transcript.frames)
        session.transcript.step = self.number

    def connect_capable(self, capabilities: Json) -> Session:
        """A connection whose client declares at least these. On stdio, one that is open already if that can be."""
        if self._joined:
            self.session.declare(capabilities)
        elif self.server.spare:
            self.join(self.server.spare)
        else:
            self.connect(capabilities=capabilities)
        return self.session

    def run(self) -> None:
        began = perf_counter()
        try:
            self.probe.run(self)
        finally:
            self.seconds = perf_counter() - began

    def close(self, briskly: bool = False) -> None:
        for session in self.sessions:
            if session is self.server.spare:
                continue
            if briskly and isinstance(session.transport, StdioTransport) and not session.transport.container:
                session.transport.exit_grace = _BRISK_GRACE
            session.close()

    def report(self, rule: Rule, message: str, *calls: Call | Frame | None, cause: str = "", subject: str = "") -> None:
        """Records a violation, with the calls and frames that prove it. The probe's subject is the default."""
        frames = [frame for each in calls for frame in (proof(each) if isinstance(each, Call) else [each])]
        subject = subject or self.probe.subject
        self.found.append(rule.broken(message, *frames, cause=cause, subject=subject, tool=self.probe.tool))

    def new_session(
        self,
        revision: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        anonymous: bool = False,
        query: str = "",
        timeout: float | None = None,
        judged: bool = True,
        compressed: bool = False,
        capabilities: Mapping[str, Any] | None = None,
    ) -> Session:
        """Not yet opened. An `anonymous` one has none of the user's headers; a `compressed` one accepts gzip."""
        server, access = self.server, self.server.access
        server.close_spare()  # it may hold a lock that another copy of the server needs
        url = access.address.url
        if query:
            url += f"{'&' if '?' in url else '?'}{query}"
        own = {} if anonymous else access.address.headers
        encoding = {} if compressed else {"accept-encoding": "identity"}
        session: Session = access.connector.session(
            revision or server.revision,
            address=replace(access.address, url=url, headers={**encoding, **own, **(headers or {})}),
            timeout=timeout or server.long_wait,
            credentials=None if anonymous else access.credentials,
            capabilities=capabilities,
            on_frame=lambda frame: _hurry_after_stray_reply(session, frame),
        )
        session.transcript.step = self.number
        if isinstance(session.transport, StdioTransport):
            session.transport.exit_grace = max(session.transport.exit_grace, _EXIT_GRACE)
        if judged:
            self.judged.append(session)
        self.sessions.append(session)
        return session

    def connect(self, revision: str | None = None, answer: Answerer | None = None, **how: Any) -> Session:
        """Raises ConnectFailed. The first connection becomes the trial's `session`. `how` is as for `new_session`."""
        session = self.new_session(revision, timeout=self.server.opening_wait, **how)
        session.answer = answer
        if not hasattr(self, "session"):
            self.session = session
        session.open().learn_tools({"tools": self.server.allowed_tools})  # which arguments go in headers too
        return session

    def prepare(
        self,
        method: str,
        params: Json | None = None,
        *,
        request_id: Any = _OWN_ID,
        headers: Headers | None = None,
        patient: bool = False,
        session: Session | None = None,
        owed: bool = True,
    ) -> Call:
        timeout = self.server.long_wait if patient else self.server.wait_for(method)
        if self.server.on_stdio and not self._joined and not self.owed:
            timeout = self.server.opening_wait  # its own process may still be starting
        if method == "tools/call":  # a tool may have got past the time-out by progress, which this call cannot ask for
            timeout = max(timeout, 2 * self.server.seconds_taken.get(str(dig(params, "name")), 0))
        options = Options(timeout=timeout, headers={**ONE_OFF, **headers} if headers else None, patient=patient)
        call = (session or self.session).prepare(method, params, options)
        if request_id is not _OWN_ID:
            call.id = call.message["id"] = request_id
            call.data = encode(call.message)
        if owed:
            self.owed.append(call)
        return call

    def ask(self, method: str, params: Json | None = None, **how: Any) -> Call:
        """Sends a request and waits. If no reply comes, the engine reports it; a probe need not."""
        call = finish(self.prepare(method, params, **how))
        for _ in range(_DEFERRALS):
            # A server may put a request off with no question, by handing back a state to send it again with.
            result = call.reply.result
            if method not in MAY_ASK or not needs_input(call.reply) or result.get("inputRequests"):
                break
            if isinstance(state := result.get("requestState"), str):
                call = finish(self.prepare(method, {**(params or {}), "requestState": state}, **how))
        return call

    def call_tool(self, params: Json, **how: Any) -> Call:
        return self.ask("tools/call", params, patient=True, **how)

    def tell(self, method: str, params: Json | None = None) -> Reply:
        reply = self.session.tell(envelopes.notification(method, params), Options(timeout=self.server.short_wait))
        self.let_it_read()
        return reply

    def let_it_read(self) -> None:
        """Two lines in one chunk are a probe of their own, and should not spoil others."""
        if not isinstance(transport := self.session.transport, StdioTransport):
            return
        # What reads a container's stdin is not yet the server.
        stdin = transport.process.stdin if transport.process and not transport.container else None
        for _ in range(_LOOKS_BETWEEN_LINES):
            sleep(0.001)
            if stdin and processes.has_been_read(stdin):
                return


def confirmed(rule: Rule, run: Callable[[Trial], None]) -> Callable[[Trial], None]:
    """Wraps a probe that rests on timing: a violation of `rule` counts only if a second run shows it too."""

    def twice(trial: Trial) -> None:
        explained = trial.explains_all
        run(trial)
        if any(each.rule.id == rule.id for each in trial.found):
            trial.found = [each for each in trial.found if each.rule.id != rule.id]
            trial.explains_all = explained or (trial.explains_all and bool(trial.found))
            run(trial)

    return twice


def new_mark() -> str:
    """A word that no server has seen, by which to know what comes back."""
    return f"wirelab{secrets.token_hex(5)}"


def finish(call: Call) -> Call:
    call.send().wait()
    return call


def start(call: Call) -> threading.Thread:
    """Runs a call beside others. Its own thread reads it, so that its frames carry their true times."""
    if call.session.address.transport == "stdio":
        return spawn(call.send().wait)
    return spawn(finish, call)


def together(calls: Iterable[Call]) -> None:
    for thread in [start(call) for call in calls]:
        thread.join()


def proof(call: Call) -> list[Frame]:
    """The request as it was sent, the HTTP heads if they matter, and the reply."""
    frames, exchange = list(call.session.transcript.frames), call.response.exchange if call.response else None
    odd = call.options.headers or call.reply.status >= 300 or call.reply.frame is None
    shown = [
        frame
        for frame in frames
        if (frame.direction == "sent" and frame.data is call.data)
        or (odd and exchange and frame.kind == "http" and frame.exchange is exchange)
    ]
    return [*shown, call.reply.frame] if call.reply.frame else shown


def carries_headers(session: Session) -> bool:
    """False for an SSE endpoint on another origin, to which only the standard headers are sent."""
    transport = session.transport
    return not isinstance(transport, HttpTransport) or bool(same_origin(session.address.url, transport.post_url))


def last_head(session: Session) -> Frame | None:
    heads = (frame for frame in reversed(session.transcript.frames) if frame.kind == "http")
    return next((frame for frame in heads if frame.direction == "received"), None)


def last_received(session: Session) -> Frame | None:
    return next(reversed(session.transcript.messages("received")), None)


def heard(session: Session, *methods: str, since: int = 0) -> list[Frame]:
    """The server's own messages of these methods, from a place in the transcript on."""
    frames = session.transcript.frames[since:]
    return [frame for frame in frames if frame.direction == "received" and dig(frame.message, "method") in methods]


def hears_soon(session: Session, method: str, since: int, seconds: float) -> bool:
    session.router.pause(seconds, until=lambda: bool(heard(session, method, since=since)))
    return bool(heard(session, method, since=since))


def code(call: Call) -> Any:
    return dig(call.reply.error, "code")


def is_unheard(call: Call) -> bool:
    return call.reply.outcome == Outcome.TIMEOUT or call.reply.cause is Cause.GARBLED


def succeeded(call: Call) -> bool:
    """Whether the final result came. A request for input is not one."""
    return call.reply.outcome == Outcome.OK and not (dig(call.message, "method") in MAY_ASK and needs_input(call.reply))


def refused(call: Call) -> bool:
    return call.reply.outcome == Outcome.RPC_ERROR or (
        call.reply.outcome == Outcome.HTTP_ERROR and call.reply.status < 500
    )


def rejected(call: Call) -> bool:
    """Whether it was refused for itself. A denial is about who asks."""
    return refused(call) and call.reply.status not in DENIALS


def wants_capability(reply: Reply) -> bool:
    """An error that is fair, as it asks for something that this client did not declare."""
    is_error = reply.outcome in (Outcome.TOOL_ERROR, Outcome.RPC_ERROR)
    return is_error and (dig(reply.error, "code") == MISSING_CAPABILITY or bool(_CAPABILITY.search(reply.describe())))


def _hurry_after_stray_reply(session: Session, frame: Frame) -> None:
    """A reply that is garbled or misaddressed reaches no call. The rules name it; waiting longer would add nothing."""
    if frame.direction == "sent" or frame.kind == "http" or session.transport.replies_in_response:
        return
    waiting = [call for call in list(session.router.pending) if not call.raw]
    if len(waiting) != 1:
        return
    if frame.message is NOT_JSON:
        meant_for_it = b'"jsonrpc"' in frame.data and b'"id"' in frame.data
    else:
        # A reply with no id may be for a notification or a bad line, and says nothing of a request that came later.
        sent = [each for each in session.transcript.frames[-8:] if each.direction == "sent" and each.kind == "message"]
        excused = dig(frame.message, "id") is None and not all(each.is_request for each in sent[-2:])
        meant_for_it = frame.is_reply and "jsonrpc" in frame.message and not (excused or _is_known(session, frame))
    if meant_for_it:
        _give_up_soon(waiting[0])


def _is_known(session: Session, reply: Frame) -> bool:
    sent = (frame for frame in reversed(session.transcript.frames) if frame.direction == "sent" and frame.is_request)
    return any(str(frame.message["id"]) == str(reply.message.get("id")) for frame in sent)


def _give_up_soon(call: Waiter) -> None:
    def give_up() -> None:
        if call.inbox and not call.done and perf_counter() < call.deadline:
            call.inbox.put(Disconnected("what came was no reply that a client could use", Cause.GARBLED))

    timer = threading.Timer(_AFTER_STRAY_REPLY, give_up)
    timer.daemon = True
    timer.start()
