"""Probes how a stdio server cuts its input into lines."""

from collections.abc import Iterator
from time import perf_counter, sleep

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.liveness import is_lost
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import Trial, finish
from wirelab.check.probes.unusual import BY_CHUNK, NON_ASCII
from wirelab.protocol.rules.framing import LINE_FRAMING
from wirelab.protocol.session.call import Call
from wirelab.protocol.transports.stdio import StdioTransport

family = ProbeFamily("Lines on stdio")


@family.probes(Stage.FRAMING)
def shared(server: Server) -> Iterator[Probe]:
    if server.on_stdio and server.answered:
        yield Probe("a line that ends in CRLF", _crlf)
        yield Probe("a string with U+2028 in it", _unicode_break, risky=True, cause="text")
        yield Probe("a line that arrives in two pieces", _split, risky=True, cause=BY_CHUNK)
        yield Probe("two lines in one write", _joined, risky=True, cause=BY_CHUNK)


def _crlf(trial: Trial) -> None:
    call = trial.prepare(trial.server.heartbeat, {})
    call.data += b"\r"
    _must_read(trial, finish(call))


def _unicode_break(trial: Trial) -> None:
    _must_read(trial, trial.ask(trial.server.heartbeat, {"_meta": {"example.com/text": "\u2028\u0085"}}))


def _split(trial: Trial) -> None:
    """The cut falls inside a character of the id, which comes back."""
    transport = trial.session.transport
    assert isinstance(transport, StdioTransport)
    call = trial.prepare(trial.server.heartbeat, {}, request_id=f"split-{NON_ASCII}")
    middle = call.data.index("漢".encode()) + 1
    transport.send_bytes(call.data[:middle])
    sleep(0.05)
    call.data = call.data[middle:]
    _must_read(trial, finish(call))


def _joined(trial: Trial) -> None:
    first, second = (trial.prepare(trial.server.heartbeat, {}) for _ in range(2))
    second.data = first.data = first.data + b"\n" + second.data
    first.deadline = perf_counter() + first.timeout
    trial.session.router.pending[first] = None
    finish(second)
    first.wait()
    _must_read(trial, first if is_lost(first) else second)


def _must_read(trial: Trial, call: Call) -> None:
    if not is_lost(call):
        return
    # Whatever is answered next shows that the line was not just slow in coming.
    trial.ask(trial.server.heartbeat, {}, patient=True, owed=False)
    answered = (frame for frame in trial.frames if frame.direction == "received" and b'"result"' in frame.data)
    if len(list(answered)) <= len(trial.owed):
        trial.explains_all = True
        cause = trial.probe.cause or trial.probe.title
        trial.report(LINE_FRAMING, f"the server cannot read {trial.probe.title}: no result came", call, cause=cause)
