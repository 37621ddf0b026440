"""Probes version negotiation and shutdown."""

import contextlib
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from time import perf_counter, sleep

import psutil

from wirelab._util.text import one_line, show_json
from wirelab.check.probes import connecting
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.malformed import MALFORMED, send_unawaited
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, refused, succeeded
from wirelab.check.probes.unusual import LEGAL_REFUSED
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import (
    HANDSHAKE_REVISIONS,
    NEWEST_HANDSHAKE,
    REVISIONS,
    Feature,
    older_than,
    revisions_with,
)
from wirelab.protocol.session import Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.transports import processes
from wirelab.protocol.transports.stdio import StdioTransport
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode

family = ProbeFamily("Lifecycle")

NEGOTIATION = family.rule(
    "version-negotiation",
    "fail",
    "`initialize` echoes a revision that the server supports, and otherwise offers one that it does.",
    "Lifecycle: Version Negotiation",
    "Keep a list of the revisions that you implement; echo the client's if it is there, else answer with your newest.",
)
VERSION_REFUSED = family.rule(
    "version-refused",
    "warn",
    "An unknown revision gets an offer, rather than an error that lists the supported ones.",
    "Lifecycle: Version Negotiation",
    "Answer with your newest revision: few clients try again after an error.",
)
# A MUST, but a warning: the official SDKs refuse batches, and no known client sends one.
BATCH = family.rule(
    "batch",
    "warn",
    "In 2025-03-26, a batch is answered.",
    "Base protocol: Batching",
    "Answer each request of the array, or stop offering 2025-03-26, the only revision with batches.",
)
ORPHAN = family.rule(
    "orphan",
    "warn",
    "A stdio server exits when its stdin closes, and so do the processes that it started.",
    "Lifecycle: Shutdown",
    "Exit on EOF, stopping timers, threads and children: otherwise each client leaves a process behind.",
)
UNCLEAN_EXIT = family.rule(
    "unclean-exit",
    "warn",
    "Its exit status is then 0.",
    "Lifecycle: Shutdown",
    "Treat EOF as the normal end: clients show any other status as a crash.",
)

_PAST, _FUTURE, _WITH_BATCHES = "2020-01-01", "2099-01-01", revisions_with(Feature.BATCHES)[-1]
_GLANCE = 0.02
_OVERTAKINGS = 4
_RICH_CLIENT = {
    "capabilities": {
        "roots": {"listChanged": True},
        "sampling": {},
        "elicitation": {"form": {}, "url": {}},
        "experimental": {"example.com/feature": {}},
        "extensions": {"example.com/extension": {}},
    },
    "clientInfo": {**envelopes.WIRELAB, "title": "Wirelab", "description": "Checks MCP servers"},
}


@family.probes(Stage.CLOSING)
def shared(server: Server) -> Iterator[Probe]:
    if not server.stateless:
        yield Probe("a second initialize", _second_initialize, risky=True)
    if server.on_stdio:
        yield Probe("closing stdin", _close_stdin)


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    if server.stateless:
        return
    # Starting a stdio server is most of what a check costs, so two probes share one process where they may.
    if server.on_stdio and server.revision == NEWEST_HANDSHAKE:
        yield Probe(f"initialize with the revision {_FUTURE} and many capabilities", _future_client, cause="revision")
    else:
        yield from _future_and_rich_clients()
    if _WITH_BATCHES in (*older_than(server.revision), server.revision):
        yield Probe(f"a batch in {_WITH_BATCHES}", _batch, risky=True, cause=MALFORMED)
    for older in [] if server.on_stdio else older_than(server.revision):
        yield Probe(f"a client of {older}", partial(_older_revision, older), cause="revision")
    if server.streamable or not server.settings.risky:
        yield Probe(f"initialize with the revision {_PAST}", partial(_unknown_revision, _PAST), cause="revision")
    if not server.streamable:
        yield Probe("a request before initialize", _too_early, risky=True)


@family.probes(Stage.LAST)
def afterwards(server: Server) -> Iterator[Probe]:
    if server.refused_future_client:
        yield from _future_and_rich_clients()


def _future_and_rich_clients() -> Iterator[Probe]:
    yield Probe(f"initialize with the revision {_FUTURE}", partial(_unknown_revision, _FUTURE), cause="revision")
    yield Probe("initialize from a client with many capabilities", _rich_client)


def _open_transport(trial: Trial) -> Session:
    trial.session = trial.new_session(NEWEST_HANDSHAKE).open_transport()
    return trial.session


def _initialize(trial: Trial, revision: str, extra: Json | None = None) -> Call:
    """Opens by hand, to see an answer that a session would refuse. Completes the handshake if it can."""
    session = trial.session if trial.sessions else _open_transport(trial)
    call = trial.ask("initialize", envelopes.initialize_params(revision, {}) | (extra or {}), patient=True)
    if call.reply.exchange and isinstance(session.transport, StreamableHttpTransport):
        session.transport.join_session(call.given_session_id)
    if (agreed := dig(call.reply.result, "protocolVersion")) in HANDSHAKE_REVISIONS:
        session.agree_on(agreed)
        session.answer = lambda method, _: {"roots": []} if method == "roots/list" else None
        trial.tell("notifications/initialized")
    return call


def _future_client(trial: Trial) -> None:
    """A refusal could be for either reason, so then each is tried alone."""
    call = _initialize(trial, _FUTURE, _RICH_CLIENT)
    trial.server.refused_future_client = refused(call)
    if succeeded(call):
        trial.tell("notifications/roots/list_changed")
        _judge_offer(_FUTURE, trial, call)


def _unknown_revision(revision: str, trial: Trial) -> None:
    _judge_offer(revision, trial, _initialize(trial, revision))


def _judge_offer(revision: str, trial: Trial, call: Call) -> None:
    agreed = dig(call.reply.result, "protocolVersion")
    if agreed == revision:
        trial.report(NEGOTIATION, f"the server claims any revision: initialize with {revision} was echoed", call)
    elif succeeded(call) and agreed not in REVISIONS and not _may_be_newer(agreed):
        trial.report(NEGOTIATION, f"the server offered {show_json(agreed)}, which is no revision of MCP", call)
    elif refused(call):
        rule = VERSION_REFUSED if dig(call.reply.error, "data", "supported") else NEGOTIATION
        trial.report(rule, f"an unknown revision got no offer of another: {call.reply.describe()}", call, cause="error")
    elif agreed in HANDSHAKE_REVISIONS:
        _must_keep_to(trial, agreed)


def _may_be_newer(revision: object) -> bool:
    return isinstance(revision, str) and revision > REVISIONS[-1] and bool(re.fullmatch(r"\d{4}-\d\d-\d\d", revision))


def _older_revision(revision: str, trial: Trial) -> None:
    if dig(_initialize(trial, revision).reply.result, "protocolVersion") == revision:
        _must_keep_to(trial, revision)


def _must_keep_to(trial: Trial, agreed: str) -> None:
    if trial.server.answered and refused(call := trial.ask(trial.server.ordinary, {})):
        text = f"the server agreed on {agreed}, and then refused {trial.server.ordinary}: {call.reply.describe()}"
        trial.report(NEGOTIATION, text, call, cause="kept")


def _rich_client(trial: Trial) -> None:
    """Asks for the revision that the server itself offered, which it must then echo."""
    revision = trial.server.revision
    call = _initialize(trial, revision, _RICH_CLIENT)
    if refused(call):
        trial.report(
            LEGAL_REFUSED, f"{trial.probe.title} was refused: {call.reply.describe()}", call, cause="initialize"
        )
    elif succeeded(call) and (agreed := dig(call.reply.result, "protocolVersion")) != revision:
        text = f"the server offers {revision}, but answers {show_json(agreed)} when asked for it"
        trial.report(NEGOTIATION, text, call, cause="echo")
    elif succeeded(call):
        trial.tell("notifications/roots/list_changed")
        trial.ask(trial.server.ordinary, {})


def _batch(trial: Trial) -> None:
    if dig(_initialize(trial, _WITH_BATCHES).reply.result, "protocolVersion") != _WITH_BATCHES:
        return
    _must_keep_to(trial, _WITH_BATCHES)
    batch = [envelopes.request(f"batch-{n}", trial.server.heartbeat, {}) for n in (1, 2)]
    call, replies = send_unawaited(trial, encode(batch))

    def is_answered() -> bool:
        received = b"".join(frame.data for frame in trial.session.transcript.messages("received"))
        return all(request["id"].encode() in received for request in batch)

    # On a shared stream a later request may overtake the batch, so several must do so, some time apart.
    for _ in range(0 if trial.server.streamable else _OVERTAKINGS):
        if is_answered() or any(dig(reply.message, "error") for reply in replies):
            break
        sleep(trial.server.short_wait / 8 / _OVERTAKINGS)
        trial.ask(trial.server.heartbeat, {}, owed=False)
    if not is_answered() or refused(call):
        trial.report(BATCH, f"the server agrees on {_WITH_BATCHES}, but refuses or ignores a batch", call)


def _too_early(trial: Trial) -> None:
    """Serving it, refusing it and ignoring it are all allowed; only ending is not."""
    _open_transport(trial)
    early = trial.prepare(trial.server.ordinary, {}, owed=False).send()
    trial.let_it_read()
    _unknown_revision(_PAST, trial)
    early.abandon(Outcome.SILENCE, "no reply is owed")


def _second_initialize(trial: Trial) -> None:
    trial.ask("initialize", envelopes.initialize_params(trial.server.revision, {}))
    trial.tell("notifications/initialized")


def _close_stdin(trial: Trial) -> None:
    transport, frames = trial.session.transport, trial.session.transcript.frames
    assert isinstance(transport, StdioTransport)
    assert transport.process
    trial.ends_session = True
    members, grace = processes.tree(transport.process.pid), transport.exit_grace
    transport.close_stdin()
    staying = _staying(members, grace)
    if not staying:
        # A process looks dead once its main thread has ended, and has a status only when the others have too.
        with contextlib.suppress(subprocess.TimeoutExpired):
            transport.process.wait(grace * 5)
    if transport.process.poll() is None:
        transport.exit_grace = 0.01
    trial.session.close()
    notes = [frame for frame in frames[-4:] if frame.kind == "note"]
    if any(sample.reply.outcome == Outcome.TIMEOUT for sample in trial.server.samples):
        return  # finishing a call first is fair
    if transport.exit_status is None:
        trial.report(ORPHAN, f"the server was still running {grace:g} s after its stdin closed", *notes)
    elif staying:
        text = f"the server exited when its stdin closed, but left '{one_line(staying[0])}' running"
        trial.report(ORPHAN, text, *notes, cause="child")
    elif transport.exit_status:
        last = "".join(f": {one_line(line)}" for line in transport.log().strip().splitlines()[-1:])
        ending = processes.describe_exit(transport.exit_status)
        trial.report(UNCLEAN_EXIT, f"when its stdin closed, the server {ending}{last}", *notes)


def _staying(members: list[psutil.Process], grace: float) -> list[str]:
    """The names of those that do not end. Time that they spend waiting for a busy machine's CPU does not count."""
    idle, used_before, began = 0.0, connecting.cpu_seconds(members), perf_counter()
    while living := [member for member in members if processes.is_alive(member)]:
        with contextlib.suppress(psutil.Error):
            if max(idle, connecting.cpu_seconds(members) - used_before) > grace or perf_counter() - began > grace * 5:
                return [member.name() for member in living]
            idle += 0 if any(member.status() == psutil.STATUS_RUNNING for member in living) else _GLANCE
        sleep(_GLANCE)
    return []
