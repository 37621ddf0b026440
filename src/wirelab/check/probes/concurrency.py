"""Probes requests that overlap or are cancelled."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import perf_counter, sleep
from typing import Any

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted, with_text
from wirelab.check.probes.server import SLOW_SECONDS, Sample, Server
from wirelab.check.probes.trial import Trial, confirmed, finish, new_mark, refused, start, succeeded, together
from wirelab.explore.tool_choice import is_read_only
from wirelab.oracles.rules import LOST_UPDATE
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.reply import ConnectFailed
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import find_header_arguments
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("Concurrency and cancellation")

CROSSED = family.rule(
    "crossed-replies",
    "fail",
    "Overlapping requests each get their own result, even when two clients use the same id.",
    "Base protocol: Responses",
    "Keep a request's state in the request. Ids are unique only within one client: never key by id alone, "
    "and never share a transport between clients.",
)
BLOCKING = family.rule(
    "blocking-call",
    "warn",
    "A slow call does not hold up other requests.",
    "",
    "Run each request in a task or thread of its own, and keep blocking work off the event loop.",
)
OVERLAP_REFUSED = family.rule(
    "overlap-refused",
    "warn",
    "A request that works alone also works beside others.",
    "",
    "Queue for a shared resource instead of failing: models call tools in parallel.",
)
CANCEL_IGNORED = family.rule(
    "cancel-ignored",
    "warn",
    "In the handshake era, a cancelled call stops.",
    "Cancellation: Behavior Requirements",
    "Stop the work, and send nothing more for that request.",
)
SPEAKS_AFTER_CANCEL = family.rule(
    "speaks-after-cancel",
    "fail",
    "In 2026-07-28, nothing more is sent for a cancelled request.",
    "stdio: Cancellation",
    "Drop the progress and the reply of a request once it is cancelled.",
)

_BURST = 20  # more than a small pool of threads or connections holds, and too few to strain a server
_IN_FLIGHT = 0.2  # for a message that was on its way when the server learnt of the cancel
_STORES = 4  # readers, and writers; each writer costs two bursts


@family.probes(Stage.AFTER_CALLS)
def shared(server: Server) -> Iterator[Probe]:
    if server.answered:
        yield _overlapping(f"{_BURST} requests at once", _burst)
    echoing = [each for each in server.working if each.echoes]
    for sample in [each for each in echoing if dig(each.tool, "annotations", "readOnlyHint") is not False][:2]:
        yield _overlapping(f"overlapping calls of {quoted(sample.tool)}", partial(_echoes, sample), sample.name)
    if slow := server.slow:
        yield _overlapping(f"requests during a call of {quoted(slow.tool)}", partial(_during, slow), slow.name)
        cancel = confirmed(SPEAKS_AFTER_CANCEL if server.stateless else CANCEL_IGNORED, partial(_cancel, slow))
        yield Probe(f"cancelling a running call of {quoted(slow.tool)}", cancel, True, "overlap", tool=slow.name)
    elif server.allowed_tools:
        server.notes.append(
            f"No allowed tool succeeded in more than {SLOW_SECONDS} s and within the time-out, so blocking, buffering "
            "and cancelling in mid-call were not probed. Give a slow one its arguments with --sample."
        )
        for sample in server.working[:1]:
            yield Probe(f"cancelling a call of {quoted(sample.tool)} at once", partial(_cancel_at_once, sample), True)
    readers = [each for each in server.quick if is_read_only(each.tool) or _reads_by_name(each)]
    writers = [each for each in server.quick if each not in readers and with_text(server, each, "a") != each.params]
    if readers := [each for each in readers if not each.arguments][:_STORES]:
        for writer in writers[:_STORES]:
            title = f"{_BURST} calls of {quoted(writer.tool)} at once"
            yield _overlapping(title, partial(_writes, writer, readers), writer.name)


def _overlapping(title: str, run: Callable[[Trial], None], tool: str | None = None) -> Probe:
    return Probe(title, confirmed(OVERLAP_REFUSED, run), risky=True, cause="overlap", tool=tool)


@family.probes(Stage.LAST)
def apart(server: Server) -> Iterator[Probe]:
    if server.answered and not (server.on_stdio or server.one_client_only):
        yield Probe("two clients that use the same ids at once", _two_clients, risky=True, cause="overlap")


def _reads_by_name(sample: Sample) -> bool:
    return not sample.arguments and sample.name.lower().startswith(("read", "list", "get", "recall", "show", "dump"))


def _said(call: Call) -> str:
    return json.dumps(call.reply.result)


def _report_crossed(trial: Trial, marked: dict[str, Call], whose: str) -> None:
    for mark, call in marked.items():
        if mark not in _said(call) and (other := next((m for m in marked if m in _said(call)), None)):
            trial.explains_all = True
            trial.report(CROSSED, f"a call got the result of {whose}", marked[other], call, cause=whose)
            return


def _report_other_method(trial: Trial, calls: list[Call], whose: str) -> None:
    """A result shows which method it belongs to by its main key."""
    keys = {"tools/list": "tools", "resources/list": "resources", "prompts/list": "prompts", "tools/call": "content"}
    keys["server/discover"] = "supportedVersions"
    for call in calls:
        method, result = call.message["method"], call.reply.result
        if isinstance(result, dict) and keys.get(method) not in result:
            others = {each.message["method"] for each in calls} - {method}
            if source := next((other for other in others if keys.get(other) in result), None):
                trial.explains_all = True
                trial.report(CROSSED, f"{method} got the result of {source} from {whose}", call, cause=whose)
                return


def _report_refused(trial: Trial, calls: Iterable[Call]) -> None:
    """The same request is tried alone, as it may be the arguments that were refused."""
    for call in [each for each in calls if refused(each) or each.reply.outcome == Outcome.TOOL_ERROR][:1]:
        method, params = call.message["method"], call.message["params"]
        if succeeded(trial.ask(method, {key: params[key] for key in params if key != "_meta"}, patient=True)):
            trial.report(OVERLAP_REFUSED, f"{method} works alone, but not beside others: {call.reply.describe()}", call)


def _marked_call(trial: Trial, sample: Sample, mark: str, token: str | int, **how: Any) -> Call:
    """With a progress token, so that the rules see progress that goes to the wrong request."""
    params = with_text(trial.server, sample, mark) | {"_meta": {"progressToken": token}}
    return trial.prepare("tools/call", params, patient=True, **how)


def _burst(trial: Trial) -> None:
    methods = trial.server.answered
    calls = [trial.prepare(methods[n % len(methods)], {}, patient=True) for n in range(_BURST)]
    together(calls)
    _report_other_method(trial, calls, "another request")
    _report_refused(trial, calls)


def _echoes(sample: Sample, trial: Trial) -> None:
    """Replies larger than a pipe's buffer show writes that are not kept whole."""
    marks = [new_mark() for _ in range(6)]
    # An argument that is also a header stays short, as any server may limit those.
    padding = "" if any(find_header_arguments(sample.tool.get("inputSchema"))) else " x" * 20_000
    texts = {mark: mark + (padding if n % 2 else "") for n, mark in enumerate(marks)}
    marked = {m: trial.prepare("tools/call", with_text(trial.server, sample, texts[m]), patient=True) for m in marks}
    together(marked.values())
    _report_crossed(trial, marked, "another request")
    _report_refused(trial, marked.values())


def _during(slow: Sample, trial: Trial) -> None:
    # Once could be a stall of the whole machine.
    if _overlap(slow, trial) and (held_up := _overlap(slow, trial)):
        waiting = f"{trial.server.heartbeat} waited {held_up[1].reply.seconds:.1f} s"
        trial.report(BLOCKING, f"{waiting}, until a call of {quoted(slow.tool)} ended", *held_up)


def _overlap(slow: Sample, trial: Trial) -> tuple[Call, Call] | None:
    """Two slow calls, with a cheap request between. Gives the first and the cheap one, if that had to wait."""
    token = 8000 + len(trial.owed)  # a number, as other probes use text
    marked = {mark: _marked_call(trial, slow, mark, token + n) for n, mark in enumerate((new_mark(), new_mark()))}
    first, second = marked.values()
    second.timeout *= 2  # it may have to wait its turn
    threads = [start(first)]
    sleep(slow.reply.seconds / 5)
    cheap = trial.prepare(trial.server.heartbeat, {}, patient=True)
    threads.append(start(cheap))
    sleep(slow.reply.seconds / 10)
    for thread in [*threads, start(second)]:
        thread.join()
    _report_crossed(trial, marked, "another request")
    _report_other_method(trial, [first, cheap], "another request")
    _report_refused(trial, [cheap, second, first])
    if not (first.reply.frame and cheap.reply.frame and first.reply.seconds >= SLOW_SECONDS):
        return None
    waited = cheap.reply.seconds > first.reply.seconds / 2 and cheap.reply.frame.at > first.reply.frame.at - 0.05
    return (first, cheap) if waited else None


def _cancel(slow: Sample, trial: Trial) -> None:
    server, session = trial.server, trial.session
    token = new_mark()
    doomed = trial.prepare("tools/call", slow.params | {"_meta": {"progressToken": token}}, patient=True, owed=False)
    bystander = trial.prepare("tools/call", slow.params, patient=True)
    bystander.timeout *= 2
    threads = [start(doomed), start(bystander)]
    sleep(slow.reply.seconds / 4)
    doomed.cancel()
    # Whatever is answered after the cancel shows that the server has read it.
    barrier = trial.ask(server.heartbeat, {}, patient=True, owed=False).reply.frame
    threads[1].join()
    sleep(0.1)
    doomed.abandon(Outcome.SILENCE, "the call was cancelled")
    # With no session, the server cannot tell whose request the notification means.
    if barrier is None or (server.streamable and not session.session_id):
        return

    def is_about_it(frame: Frame) -> bool:
        if frame.is_reply:  # a short error that confirms the cancel is common, and harmless before 2026-07-28
            return frame.message.get("id") == doomed.id and (server.stateless or "result" in frame.message)
        return bool(dig(frame.message, "params", "progressToken") == token)

    received = session.transcript.messages("received")
    if late := [frame for frame in received if frame.at > barrier.at + _IN_FLIGHT and is_about_it(frame)]:
        what = "its reply" if late[-1].is_reply else "progress"
        text = (
            f"{quoted(slow.tool)} carried on after it was cancelled: {what} came {late[-1].at - barrier.at:.1f} s later"
        )
        trial.report(SPEAKS_AFTER_CANCEL if server.stateless else CANCEL_IGNORED, text, doomed, late[-1])


def _cancel_at_once(sample: Sample, trial: Trial) -> None:
    call = trial.prepare("tools/call", sample.params, patient=True, owed=False).send()
    call.cancel()
    sleep(0.05)
    call.abandon(Outcome.SILENCE, "the call was cancelled")


def _writes(writer: Sample, readers: list[Sample], trial: Trial) -> None:
    def write(count: int) -> dict[str, Call]:
        marks = [new_mark() for _ in range(count)]
        return {m: trial.prepare("tools/call", with_text(trial.server, writer, m), patient=True) for m in marks}

    def lost(writes: dict[str, Call], reader: Sample) -> tuple[list[str], Call]:
        read = trial.call_tool(reader.params)
        return [mark for mark, call in writes.items() if succeeded(call) and mark not in _said(read)], read

    single = write(1)
    if not all(succeeded(finish(call)) for call in single.values()):
        return
    if (reader := next((each for each in readers if not lost(single, each)[0]), None)) is None:
        return
    parallel = write(_BURST)
    together(parallel.values())
    _report_refused(trial, parallel.values())
    missing, read = lost(parallel, reader)
    if not missing or not succeeded(read):
        return
    # The reader may show only some of what is stored, so the same number of writes is tried one by one.
    serial, began = write(_BURST), perf_counter()
    all_written = all(succeeded(finish(call)) and perf_counter() - began < 10 for call in serial.values())
    if all_written and not lost(serial, reader)[0] and lost(parallel, reader)[0]:
        kept = sum(map(succeeded, parallel.values()))
        text = f"{kept} parallel calls of {quoted(writer.tool)} succeeded, but {quoted(reader.tool)} shows only "
        text += f"{kept - len(missing)} of them; one by one, none is lost"
        trial.report(LOST_UPDATE, text, parallel[missing[0]], read)
    trial.owed = [call for call in trial.owed if call.done]


def _two_clients(trial: Trial) -> None:
    server = trial.server
    try:
        sessions = trial.connect(), trial.connect()
    except ConnectFailed:
        return  # the probe for a second client reports it
    whose = "another client that used the same id"
    if sample := server.slow or next(
        (each for each in server.working if each.echoes and is_read_only(each.tool)), None
    ):
        calls = [(new_mark(), session) for session in sessions]
        marked = {mark: _marked_call(trial, sample, mark, mark, request_id=900, session=s) for mark, s in calls}
        first, second = marked.values()
        third = trial.prepare(server.ordinary, {}, request_id=900, session=trial.connect())
        threads = []
        for call in (first, second, third):
            threads.append(start(call))
            sleep(sample.reply.seconds / 5)
        for thread in threads:
            thread.join()
        _report_crossed(trial, marked, whose)
        _report_other_method(trial, [first, second, third], whose)
    for request_id in range(901, 911):
        if trial.found or not all(call.reply.frame for call in trial.owed):
            return
        methods = (server.heartbeat, server.ordinary)
        pair = [trial.prepare(m, {}, request_id=request_id, session=s) for m, s in zip(methods, sessions, strict=True)]
        together(pair)
        _report_other_method(trial, pair, whose)
