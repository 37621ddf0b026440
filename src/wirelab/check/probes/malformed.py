"""Sends input that is not valid JSON-RPC."""

from collections.abc import Iterator
from functools import partial

from wirelab._util.text import show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.errors import ERROR_CODE
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import ONE_OFF, Trial, confirmed, proof
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("Malformed input")

BAD_INPUT_IGNORED = family.rule(
    "bad-input-ignored",
    "warn",
    "Text that is not JSON gets the error -32700, or HTTP 400.",
    "JSON-RPC 2.0: Error object",
    "Send a parse error, so that the client's author can see what went wrong.",
)
BAD_INPUT_SERVED = family.rule(
    "bad-input-served",
    "warn",
    "What is not a JSON-RPC 2.0 request gets no result, and a response gets no reply.",
    "JSON-RPC 2.0: Request object",
    "Check jsonrpc, id and method, and answer -32600. Drop a response that you do not expect.",
)
NULL_ID = family.rule(
    "null-id",
    "warn",
    "From 2025-11-25, an error for an unreadable request has no id.",
    "Base protocol: Error Responses",
    "Leave the id out. JSON-RPC allows null, but MCP's schemas do not, and strict clients reject it.",
)
HTTP_500 = family.rule(
    "http-500",
    "warn",
    "A client's mistake gets a 4xx status, not a 5xx.",
    "",
    "Catch the error and answer 400: clients retry on a 5xx, and monitors count it as an outage.",
)

MALFORMED = "malformed input"
_BYTES = {
    "a line that is not JSON": b"this is not JSON",
    "JSON that is cut short": b'{"jsonrpc":"2.0","id":"wirelab-cut","meth',
    "an empty line": b"",
    "bytes that are not UTF-8": b'{"jsonrpc":"2.0","method":"notifications/\xff\xfe"}',
    "JSON that is not an object": b"42",
    "the JSON value null": b"null",
    "an empty array": b"[]",
    "an array of numbers": b"[1,2]",
    "JSON that is nested 5,000 deep": b"[" * 5000,
    "half of a surrogate pair": b'{"jsonrpc":"2.0","method":"notifications/\\ud83d"}',
    "a cancellation with no params": b'{"jsonrpc":"2.0","method":"notifications/cancelled"}',
    "a response that nobody asked for": b'{"jsonrpc":"2.0","id":"wirelab-stray","result":{}}',
    "an error that nobody asked for": b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}',
}
_LEFT_OUT = object()
_CHANGES: dict[str, dict[str, object]] = {
    "a request with no method": {"method": _LEFT_OUT},
    "a method that is not a string": {"method": 42},
    "params that are not an object": {"params": "text"},
    "params that are an array": {"params": []},
    "params that are null": {"params": None},
    "a _meta that is not an object": {"params": {"_meta": "text"}},
    "an id that is null": {"id": None},
    "an id with half of a surrogate pair": {"id": "\ud83d"},
    "an id that is an object": {"id": {"a": 1}},
    "a request of JSON-RPC 1.0": {"jsonrpc": "1.0"},
}
_MUST_FAIL = ("a request with no method", "a method that is not a string", "a request of JSON-RPC 1.0")


@family.probes(Stage.BAD_INPUT)
def shared(server: Server) -> Iterator[Probe]:
    for title, data in _BYTES.items():
        if data or server.on_stdio:
            worded = title if server.on_stdio else title.replace("a line", "a body")
            yield Probe(worded, confirmed(BAD_INPUT_IGNORED, partial(_bytes, data)), True, MALFORMED)
    for title, change in _CHANGES.items():
        yield Probe(title, partial(_changed, change), True, MALFORMED)


def send_unawaited(trial: Trial, data: bytes) -> tuple[Call, list[Frame]]:
    """Sends what may rightly get no reply, and gives the replies that it got. A later request bounds the wait."""
    session, server = trial.session, trial.server
    before = len(session.transcript.frames)
    call = Call(session, data, json_in(data), Options(timeout=server.short_wait, headers=ONE_OFF), raw=True).send()
    barrier = None
    trial.let_it_read()
    if server.streamable:
        call.wait()
    else:
        if call.response:
            call.inbox = None  # only the POST's own answer is awaited
            call.wait()
        call.finish(call.reply.outcome)
        barrier = trial.ask(server.heartbeat, {}, owed=False).reply.frame
    frames = session.transcript.frames[before:]
    answers = [frame for frame in frames if frame.direction == "received" and frame is not barrier]
    return call, [frame for frame in answers if frame.is_reply or isinstance(frame.message, list)]


def _bytes(data: bytes, trial: Trial) -> None:
    call, replies = send_unawaited(trial, data)
    stumbled(trial, call)
    if b"wirelab-stray" in data and call.reply.status < 400:
        for reply in [each for each in replies if dig(each.message, "id") == "wirelab-stray"]:
            text = "a response was answered as if it were a request, so two such peers would never stop"
            trial.report(BAD_INPUT_SERVED, text, *proof(call)[:1], reply, cause="response")
    if not data.startswith(b"this"):
        return
    if not replies and call.reply.status < 400:
        trial.report(BAD_INPUT_IGNORED, f"{trial.probe.title} is ignored: no parse error came", call)
    for reply in replies[:1]:
        if (code := dig(reply.message, "error", "code")) is not None and str(code) != "-32700":
            text = f"{trial.probe.title} got the code {show_json(code)}, not -32700"
            trial.report(ERROR_CODE, text, *proof(call)[:1], reply, cause="parse")
        if (
            has(trial.server.revision, Feature.ERROR_WITHOUT_ID)
            and reply.is_reply
            and reply.message.get("id", 0) is None
        ):
            trial.report(NULL_ID, 'the parse error has "id": null', reply)


def _changed(change: dict[str, object], trial: Trial) -> None:
    message = trial.prepare(trial.server.ordinary, {}, owed=False).message | change
    call, replies = send_unawaited(
        trial, encode({key: value for key, value in message.items() if value is not _LEFT_OUT})
    )
    stumbled(trial, call)
    for reply in replies:
        is_ours = dig(reply.message, "id") == message["id"]
        if trial.probe.title in _MUST_FAIL and is_ours and dig(reply.message, "result") is not None:
            trial.report(BAD_INPUT_SERVED, f"{trial.probe.title} got a result", *proof(call)[:1], reply)


def stumbled(trial: Trial, call: Call) -> bool:
    """Reports a client's mistake that got a 5xx status, or a dropped connection."""
    if call.reply.status >= 500:
        trial.report(HTTP_500, f"{trial.probe.title} got HTTP {call.reply.status}", call)
    elif call.reply.outcome == Outcome.DISCONNECTED and not trial.server.on_stdio:
        trial.report(HTTP_500, f"{trial.probe.title} got no HTTP answer: {call.reply.detail}", call)
    else:
        return False
    return True
