"""Probes version negotiation and shutdown."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter, sleep
from typing import Any

import psutil

from wirelab._util.text import one_line, show_json
from wirelab.check.probes import connecting
from wirelab.check.probes.answers import CAPABLE, declining
from wirelab.check.probes.apps import HOST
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
_GLANCE = 0.02  # seconds between looks; most servers are gone within a few
_LONGEST_EXIT = 60.0  # seconds, for a server that is ready to run all the while and gets next to no CPU
_OVERTAKINGS = 4  # later requests that are answered before a batch counts as ignored, as one could be a race
_RICH_CLIENT: Json = {
    "capabilities": {
        **CAPABLE,
        "experimental": {"example.com/feature": {}},
        "extensions": {"example.com/extension": {}, **HOST["extensions"]},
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
    first = [
        Probe(f"initialize with the revision {_FUTURE}", partial(_unknown_revision, _FUTURE), cause="revision"),
        Probe("initialize from a client with many capabilities", _rich_client),
        *([] if server.streamable else [Probe("a request before initialize", _too_early, risky=True)]),
    ]
    if _can_share_a_process(server):
        yield Probe(f"an early request, and initialize with {_FUTURE}", _all_first_steps, shortcut_for=first)
        return
    yield from (*first, *_older_clients(server))
    for older in [] if server.on_stdio else older_than(server.revision):
        yield Probe(f"a client of {older}", partial(_older_revision, older), cause="revision")


@family.probes(Stage.CLIENTS)
def afterwards(server: Server) -> Iterator[Probe]:
    """A server that negotiates again, as the Python and TypeScript SDKs do, needs no new process to do so."""
    if _can_share_a_process(server):
        for probe, shortcut in zip(_older_clients(server), (_batch_on_spare, _past_on_spare), strict=True):
            may_reuse = server.spare and server.initializes_again
            yield replace(probe, run=shortcut, shortcut_for=[probe]) if may_reuse else probe


def _can_share_a_process(server: Server) -> bool:
    return server.on_stdio and server.revision == NEWEST_HANDSHAKE and server.settings.risky


def _older_clients(server: Server) -> Iterator[Probe]:
    if _WITH_BATCHES in (*older_than(server.revision), server.revision):
        yield Probe(f"a batch in {_WITH_BATCHES}", _batch, risky=True, cause=MALFORMED)
    if server.streamable or server.revision == NEWEST_HANDSHAKE or not server.settings.risky:  # or `_too_early` does
        yield Probe(f"initialize with the revision {_PAST}", partial(_unknown_revision, _PAST), cause="revision")


def _open_transport(trial: Trial, **how: Any) -> Session:
    trial.session = trial.new_session(NEWEST_HANDSHAKE, **how).open_transport()
    return trial.session


def _initialize(trial: Trial, revision: str, extra: Json | None = None) -> Call:
    """Opens by hand, to see an answer that a session would refuse. Completes the handshake if it can."""
    session = trial.session if trial.sessions else _open_transport(trial)
    call = trial.ask("initialize", envelopes.initialize_params(revision, {}) | (extra or {}), patient=True)
    if call.reply.exchange and isinstance(session.transport, StreamableHttpTransport):
        session.transport.join_session(call.given_session_id)
    if (agreed := _agreed(call)) in HANDSHAKE_REVISIONS:
        session.agree_on(agreed)
        session.answer = declining
        trial.tell("notifications/initialized")
    return call


def _agreed(call: Call) -> Any:
    return dig(call.reply.result, "protocolVersion")


def _all_first_steps(trial: Trial) -> None:
    """If all goes well, the process is left as the spare, whose client declares all that later probes need."""
    session, server = _open_transport(trial, capabilities=_RICH_CLIENT["capabilities"]), trial.server
    early = trial.prepare(server.ordinary, {}, owed=False).send()
    trial.let_it_read()
    call = _initialize(trial, _FUTURE, _RICH_CLIENT)
    early.abandon(Outcome.SILENCE, "no reply is owed")
    if _agreed(call) == server.revision:
        trial.tell("notifications/roots/list_changed")
        if succeeded(trial.ask(server.ordinary, {})):
            trial.is_conclusive, server.spare = True, session


def _batch_on_spare(trial: Trial) -> None:
    """The conversation gets a transcript of its own, as the rules judge each by one revision."""
    earlier, trial.server.spare = trial.server.spare, None
    assert earlier
    trial.session = trial.new_session(NEWEST_HANDSHAKE)
    trial.session.inherit_process(earlier)
    _batch(trial)
    # What the earlier client set off, such as a log message, would look like a fault here.
    is_quiet = not any(dig(frame.message, "method") for frame in trial.session.transcript.messages("received"))
    if is_quiet and trial.session.revision == _WITH_BATCHES and all(map(succeeded, trial.owed)):
        trial.is_conclusive, trial.server.spare = True, trial.session


def _past_on_spare(trial: Trial) -> None:
    """The spare last agreed on an older revision, so an offer of the newest is no mere repetition."""
    assert trial.server.spare
    trial.join(trial.server.spare)
    trial.is_conclusive = _agreed(trial.ask("initialize", envelopes.initialize_params(_PAST, {}))) == NEWEST_HANDSHAKE


def _unknown_revision(revision: str, trial: Trial) -> None:
    agreed = _agreed(call := _initialize(trial, revision))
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
    if _agreed(_initialize(trial, revision)) == revision:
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
    elif succeeded(call) and (agreed := _agreed(call)) != revision:
        text = f"the server offers {revision}, but answers {show_json(agreed)} when asked for it"
        trial.report(NEGOTIATION, text, call, cause="echo")
    elif succeeded(call):
        trial.tell("notifications/roots/list_changed")
        trial.ask(trial.server.ordinary, {})


def _batch(trial: Trial) -> None:
    if _agreed(_initialize(trial, _WITH_BATCHES)) != _WITH_BATCHES:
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
    call = trial.ask("initialize", envelopes.initialize_params(trial.server.revision, {}))
    trial.server.initializes_again = succeeded(call)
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
    if trial.server.has_call_running:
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
            if (
                max(idle, connecting.cpu_seconds(members) - used_before) > grace
                or perf_counter() - began > _LONGEST_EXIT
            ):
                return [member.name() for member in living]
            idle += 0 if any(map(_is_busy, living)) else _GLANCE
        sleep(_GLANCE)
    return []


def _is_busy(process: psutil.Process) -> bool:
    """Whether it works, or waits for a CPU or the disk. On Linux a process's status is only its main thread's."""
    threads = [psutil.Process(thread.id) for thread in process.threads()] if sys.platform == "linux" else [process]
    return any(thread.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP) for thread in threads)
