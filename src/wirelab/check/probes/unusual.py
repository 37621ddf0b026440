"""Sends requests that are legal but unusual: in their ids, their spelling, their headers, or their lines on stdio."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter, sleep
from typing import Any

from wirelab._util.text import show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.liveness import is_lost
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import ONE_OFF, Trial, carries_headers, finish, refused, succeeded
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.rules import Rule
from wirelab.protocol.rules.framing import LINE_FRAMING, NOT_UTF8
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.transports.base import Headers
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.transports.stdio import StdioTransport

family = ProbeFamily("Legal but unusual requests")

LEGAL_REFUSED = family.rule(
    "legal-request-refused",
    "fail",
    "A request is served however it is spelt: any id, with or without `params`, with any `_meta`.",
    "Base protocol: Requests",
    "Parse the request as JSON and headers as HTTP defines them, treat what is optional as optional, "
    "and ignore what you do not know.",
)
HTTP_REFUSED = family.rule(
    "http-request-refused",
    "warn",
    "A request with a chunked body is served.",
    "RFC 9112: Transfer-Encoding",
    "Read the body through an HTTP library.",
)
VERSION_HEADER_NEEDED = family.variant(
    HTTP_REFUSED,
    "warn",
    "So is a request from an older client, which sends no version header.",
    "Transports: Protocol Version Header",
    "Take the session's revision when the header is absent.",
)
TEXT_REPLACED = family.variant(
    NOT_UTF8, "warn", "Non-ASCII text does not come back as question marks, unless a tool means it to.", ""
)

BY_CHUNK = "chunks"  # a cause: the server takes whatever one read returns for one message
NON_ASCII = "é漢😀"
_IDS = {
    "a string id": "wirelab-id",
    "a string id made of digits": "7007",
    "an empty string for its id": "",
    "the id 0": 0,
    "a negative id": -7,
    "an id beyond 32 bits": 2**53 - 1,
    "an id with quotes and a backslash": 'a "b" \\c',
    "an id with non-ASCII text": f"id-{NON_ASCII}",
}
_LARGE = 300_000  # bytes; several times a pipe's buffer, and well below the usual limits on a body


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    if not server.answered:
        return
    for title, request_id in _IDS.items():
        kind = type(request_id).__name__ if request_id else "falsy"
        cause = f"{kind} id" if str(request_id).isascii() else "text"
        yield Probe(f"a request with {title}", partial(_with_id, request_id), cause=cause)
    yield Probe("a request with escapes and spaces in its JSON", _respelt)
    yield Probe("a request with non-ASCII text in its params", _non_ascii, cause="text")
    if not server.stateless:
        yield Probe("a request with no params", _without_params)
    yield _legal("a request with unknown keys in _meta", {"_meta": {"example.com/trace": {"a": [1]}}})
    yield _legal("a list request with a progress token", {"_meta": {"progressToken": 7007}})
    yield Probe("an unknown notification", partial(_notify, "notifications/wirelab/unknown", {}), risky=True)
    if not server.stateless:
        progress = {"progressToken": "wirelab-never-sent", "progress": 1}
        yield Probe("progress for no request", partial(_notify, "notifications/progress", progress), risky=True)
        yield Probe("a second notifications/initialized", partial(_notify, "notifications/initialized", {}), True)
    late = partial(_notify, "notifications/cancelled", {"requestId": "wirelab-never-sent"})
    yield Probe("cancelling a request that is not running", late, risky=True)
    yield Probe(f"a request of {_LARGE // 1000} kB", _large, risky=True, cause=BY_CHUNK)
    if server.on_stdio:
        return
    yield _legal("a Content-Type with a charset", {}, {"content-type": "application/json; charset=utf-8"})
    yield Probe("header names in capitals", _capitals)
    if server.streamable:
        yield _legal("an Accept header in another order", {}, {"accept": "text/event-stream,application/json"})
        if not server.stateless and has(server.revision, Feature.VERSION_HEADER):
            bare = {"mcp-protocol-version": None}
            yield _legal("a request with no MCP-Protocol-Version header", {}, bare, VERSION_HEADER_NEEDED)
    if server.on_loopback:
        yield Probe("a chunked request body", _chunked, risky=True)


def must_serve(trial: Trial, call: Call, rule: Rule = LEGAL_REFUSED, cause: str = "") -> None:
    if refused(call):
        text = f"{trial.probe.title} was refused: {call.reply.describe()}"
        trial.report(rule, text, call, cause=cause or trial.probe.cause or trial.probe.title)


def _with_id(request_id: Any, trial: Trial) -> None:
    must_serve(
        trial, trial.ask(trial.server.ordinary, {}, request_id=request_id), cause=f"{type(request_id).__name__} id"
    )


def _without_params(trial: Trial) -> None:
    for method in trial.server.answered:
        if method not in trial.server.costly and not trial.timed_out:
            must_serve(trial, trial.ask(method))


def _legal(title: str, params: Json, headers: Headers | None = None, rule: Rule = LEGAL_REFUSED) -> Probe:
    def run(trial: Trial) -> None:
        must_serve(trial, trial.ask(trial.server.ordinary, params, headers=headers), rule)

    return Probe(title, run)


def _capitals(trial: Trial) -> None:
    if not carries_headers(trial.session):
        return
    call, transport = trial.prepare(trial.server.ordinary, {}), trial.session.transport
    assert isinstance(transport, HttpTransport)
    usual = {**transport.post_headers, **trial.session.headers(call.message, PLAIN)}
    changed = {name: value for name, value in usual.items() if name != "authorization"}
    headers = dict.fromkeys(changed) | {name.title(): value for name, value in changed.items()}
    call.options = replace(call.options, headers=headers | ONE_OFF)
    must_serve(trial, finish(call))


def _respelt(trial: Trial) -> None:
    call = trial.prepare(trial.server.ordinary, {})
    text = json.dumps(dict(reversed(call.message.items())), separators=(" ,\t", " : "))
    call.data = f" {text} ".replace("/", "\\/").replace('"method"', '"\\u006dethod"').encode()
    must_serve(trial, finish(call))


def report_mangled(trial: Trial, call: Call, said: str, between: tuple[str, str], source: str = "") -> None:
    """Reports what NON_ASCII became between two marks, if that shows a wrong encoding rather than a tool's own work."""
    became, end, _ = said.partition(between[0])[2].partition(between[1])
    signs = ("\ufffd", "Ã©", "√©", "├⌐", "\udcc3", "??")
    if end and NON_ASCII not in became and len(became) < 60 and any(sign in became for sign in signs):
        # Question marks may be a deliberate filter; other damage is proof of a wrong encoding.
        rule = TEXT_REPLACED if became.isascii() else NOT_UTF8
        trial.report(rule, f"the text {NON_ASCII} came back{source} mangled, as {show_json(became)}", call)


def _non_ascii(trial: Trial) -> None:
    """With no tool to echo it, an error that quotes the request is the next best thing."""
    server, name = trial.server, f"wirelab-no-such-{NON_ASCII}-end"
    if "prompts" in server.lists:
        call = trial.ask("prompts/get", {"name": name}, owed=False)
    else:
        call = trial.ask(server.ordinary, {"_meta": {"example.com/text": name}})
    report_mangled(trial, call, json.dumps(call.reply.error, ensure_ascii=False), ("such-", "-end"))


def _notify(method: str, params: Json, trial: Trial) -> None:
    """The rules judge a reply."""
    trial.tell(method, params)


def _large(trial: Trial) -> None:
    """Refusing it is fair; dying or losing it is not. A character will straddle some chunk's end."""
    call = trial.prepare(trial.server.ordinary, {"_meta": {"example.com/padding": "漢" * (_LARGE // 3)}}, owed=False)
    call.raw = True  # a server that stops reading cannot know the id to refuse
    if finish(call).reply.outcome == Outcome.TIMEOUT:
        trial.owed.append(call)


def _chunked(trial: Trial) -> None:
    if not carries_headers(trial.session):
        return
    call = trial.prepare(trial.server.ordinary, {}, headers={"transfer-encoding": "chunked"}, owed=False)
    pieces = (call.data[:10], call.data[10:], b"")
    call.data, call.raw = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces), True
    if not succeeded(finish(call)):
        trial.explains_all = True
        trial.report(
            HTTP_REFUSED, f"a chunked request body was not served: {call.reply.describe()}", call, cause="chunked"
        )


@family.probes(Stage.FRAMING)
def lines_on_stdio(server: Server) -> Iterator[Probe]:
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
