"""Calls the allowed tools, with valid and invalid arguments."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.errors import ARGUMENTS_UNCHECKED, NO_SUCH
from wirelab.check.probes.lists import LISTED_UNUSABLE
from wirelab.check.probes.server import SLOW_SECONDS, Json, Sample, Server
from wirelab.check.probes.trial import Trial, code, refused, succeeded, wants_capability
from wirelab.check.probes.unusual import LEGAL_REFUSED, NON_ASCII, report_mangled
from wirelab.oracles.rules import ERROR_NOT_FLAGGED
from wirelab.protocol import json_schema
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in, text_of
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.explore.first_calls import FirstCalls
    from wirelab.explore.operations import Operation

family = ProbeFamily("Tool calls")

TOOL_TIMEOUT = family.rule(
    "tool-timeout",
    "warn",
    "A tool replies within the time-out, which its progress extends.",
    "",
    "Make sure that every path replies, failures too. If the tool is just slow, send progress, or raise --timeout.",
)
ERROR_HIDDEN = family.rule(
    "error-hidden",
    "warn",
    "A tool's failure is a result with `isError`, not a JSON-RPC internal error.",
    "Tools: Error Handling",
    "Catch the tool's exception and return its message with isError, so that the model can correct itself.",
)
OPTIONAL_NEEDED = family.rule(
    "optional-needed",
    "warn",
    "A tool works without the arguments that its schema calls optional.",
    "",
    "Apply the default in the handler, or add the argument to `required`.",
)
BUFFERED = family.rule(
    "buffered-stream",
    "warn",
    "Progress arrives as it is produced.",
    "",
    "Flush after each message, and turn off buffering and compression in middleware and proxies.",
)

_PACE = {
    r"(.*_)?(ms|millis|milliseconds)|.*[a-z]Ms": 600,
    r"(.*_)?(seconds|secs?|duration|delay|sleep|wait)(_s)?|.*[a-z]Seconds": 0.6,
    r"interval": 0.2,
    r"steps|ticks": 3,
}
_MARKS = ("wirelabtext", "txetbaleriw")
_COLDEST_SECONDS = 2.0  # a call that takes longer is slow for good
_TEXT_TOOLS = 8  # a wrong encoding is the whole server's, so one tool that echoes is enough to show it
_MOST_RETIMED, _SLOWEST_RETIMED = 3, 2.0  # so that it costs a server whose tools are all slow only seconds


@family.probes(Stage.CALLS)
def shared(server: Server) -> Iterator[Probe]:
    tools = [tool for tool in server.allowed_tools if dig(tool, "execution", "taskSupport") != "required"]
    if not tools:
        return
    from wirelab.explore.first_calls import FirstCalls  # a check that calls no tool needs none of it

    calls = FirstCalls(tools, server)
    for operation in calls.operations:
        run = partial(_first_call, calls, operation)
        yield Probe(f"a call of {quoted(operation.entry)}", run, cause="call", tool=operation.name)
    for operation, refusal in list(calls.reach.refusals.items()):
        sample = Sample(operation.entry, refusal.sent, refusal.reply)
        if sample.name not in server.settings.samples and (optional := _optional(sample)):
            title = f"a call of {quoted(sample.tool)} with an optional argument"
            yield Probe(title, partial(_with_optional, sample, optional), cause="call", tool=sample.name)
    plain = [sample for sample in server.working if not (sample.reply.notifications or sample.reply.requests)]
    for sample in [each for each in plain if SLOW_SECONDS <= each.reply.seconds < _SLOWEST_RETIMED][:_MOST_RETIMED]:
        yield Probe(f"a second call of {quoted(sample.tool)}", partial(_retime, sample), cause="call", tool=sample.name)
    for sample in [each for each in server.working if _lumped(each.reply)][:1]:
        yield Probe(
            f"a second call of {quoted(sample.tool)} with progress", partial(_buffered, sample), tool=sample.name
        )
    quick = server.quick
    for sample in [each for each in quick if with_text(server, each, "a") != each.params][:_TEXT_TOOLS]:
        title = f"a call of {quoted(sample.tool)} with non-ASCII text"
        yield Probe(title, partial(_text, sample), cause="text", tool=sample.name)
    for sample in [each for each in quick if not each.arguments][:1]:
        yield Probe(f"a call of {quoted(sample.tool)} with no arguments key", partial(_no_arguments, sample))
    for sample in server.samples:
        if sample.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR, Outcome.RPC_ERROR):
            for what, arguments in _invalid_arguments(sample):
                run = partial(_invalid_call, sample, arguments)
                yield Probe(f"a call of {quoted(sample.tool)} {what}", run, True, "invalid arguments", tool=sample.name)
    for sample in quick[:1]:
        for what, value in (("null", None), ("a string", "text")):
            run = partial(_survives, {"name": sample.name, "arguments": value})
            yield Probe(f"a call of {quoted(sample.tool)} whose arguments are {what}", run, True, "invalid arguments")


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    if server.on_loopback and (slow := server.slow) and len(_progress(slow.reply)) > 1 and not _lumped(slow.reply):
        yield Probe(f"a call of {quoted(slow.tool)} from a client that accepts gzip", partial(_compressed, slow))


def quoted(tool: Json) -> str:
    return f"'{one_line(tool['name'], 80)}'"


def paced(schema: Any, arguments: Json) -> Json:
    """Where an argument looks like a duration, it is set so that the tool is slow enough to time and no slower."""
    known, arguments = json_schema.properties(schema), dict(arguments)
    for name in known:
        pace = next((value for pattern, value in _PACE.items() if re.fullmatch(pattern, name)), None)
        if name == "count" and "interval" in known:
            pace = 3
        is_paced = pace and dig(known[name], "type") in ("number", "integer")
        if is_paced and (fitting := [value for value in (pace, 1) if not json_schema.misfit(known[name], value)]):
            arguments[name] = fitting[0]
    return arguments


def with_text(server: Server, sample: Sample, text: str) -> Json:
    """The call's params with `text` wherever free text fits, unless the user chose the arguments."""
    if sample.name in server.settings.samples or not sample.found:
        return sample.params
    from wirelab.explore.first_calls import with_free_text

    return sample.params | {"arguments": with_free_text(sample.found, text)}


def _first_call(calls: "FirstCalls", operation: "Operation", trial: Trial) -> None:
    """Tries a few sets of arguments, until one works."""
    server, judged = trial.server, list[Call]()
    given = server.settings.samples.get(operation.name)

    def request(asked: "Operation", arguments: Json) -> tuple[Json, Reply]:
        arguments = arguments if asked.name in server.settings.samples else paced(asked.schema, arguments)
        meta = {"progressToken": f"wirelab-{trial.number}-{len(judged)}"}
        judged.append(trial.call_tool({"name": asked.name, "arguments": arguments, "_meta": meta}, owed=False))
        _judge_call(trial, asked.entry, judged[-1])
        return arguments, judged[-1].reply

    found = calls.find(operation, request, given)
    # A first call is often the slowest by far, and the later probes leave slow tools out.
    is_cold = found and found.worked and SLOW_SECONDS <= found.reply.seconds < _COLDEST_SECONDS
    if found and is_cold and not (_progress(found.reply) or paced(operation.schema, {})):
        again = calls.send(found.step.again(), request)
        found = again if again and again.worked and again.reply.seconds < found.reply.seconds else found
    if found:
        server.remember(Sample(operation.entry, found.sent, found.reply, found=found))


def _retime(sample: Sample, trial: Trial) -> None:
    """A first call may be slow from a late import or a busy machine, and many probes take only quick tools."""
    call = trial.call_tool(sample.params)
    if succeeded(call) and call.reply.seconds < SLOW_SECONDS:
        sample.reply = call.reply


def _judge_call(trial: Trial, tool: Json, call: Call) -> None:
    reply = call.reply
    if reply.outcome == Outcome.TIMEOUT:
        call.cancel()
        trial.left_running = True
        how = "was still reporting progress after" if _progress(reply) else "gave no reply in"
        trial.report(TOOL_TIMEOUT, f"the tool {quoted(tool)} {how} {reply.seconds:.0f} s, so no result was seen", call)
        return
    trial.owed.append(call)
    said = text_of(reply.result) if reply.outcome == Outcome.TOOL_ERROR else str(dig(reply.error, "message"))
    unknown = rf"(unknown|no such) tool\W+{re.escape(tool['name'])}|tool\W+{re.escape(tool['name'])}\W+not found"
    if re.search(unknown, said, re.I) or (code(call) == -32601 and not reply.requests):
        text = f"the listed tool {quoted(tool)} cannot be called: {reply.describe()}"
        trial.report(LISTED_UNUSABLE, text, call, cause="tool")
    elif code(call) == -32603 and not wants_capability(reply):
        trial.report(ERROR_HIDDEN, f"the failure of {quoted(tool)} is not a result: {reply.describe()}", call)
    _is_unflagged(trial, tool, call)


def _optional(sample: Sample) -> Json:
    """The optional argument that the tool's error names, with a value. If it names two, either of them may do."""
    from wirelab.explore.values import plain_arguments

    reply, schema = sample.reply, dig(sample.tool, "inputSchema")
    said = text_of(reply.result) if reply.outcome == Outcome.TOOL_ERROR else str(dig(reply.error, "message"))
    left_out = [name for name in json_schema.properties(schema) if name not in sample.arguments]
    is_either_or = sum(bool(re.search(rf"\b{re.escape(name)}\b", said)) for name in left_out) > 1
    for name in [] if is_either_or else left_out:
        if f"'{name}'" in said or f'"{name}"' in said or "undefined" in said or "NoneType" in said:
            return {name: plain_arguments(schema, [name]).get(name)}
    return {}


def _with_optional(sample: Sample, optional: Json, trial: Trial) -> None:
    if succeeded(call := trial.call_tool({"name": sample.name, "arguments": sample.arguments | optional})):
        text = f"{quoted(sample.tool)} works only with '{one_line(next(iter(optional)), 60)}', which is not required"
        trial.report(OPTIONAL_NEEDED, f"{text}: {sample.reply.describe()}", sample.reply.frame, call)


def _progress(reply: Reply) -> list[Frame]:
    return [frame for frame in reply.notifications if frame.message["method"] == "notifications/progress"]


def _lumped(reply: Reply) -> list[Frame]:
    """The progress of a slow call, if all of it came at the very end."""
    progress = _progress(reply)
    late = len(progress) > 1 and reply.started + reply.seconds - progress[0].at < reply.seconds / 10
    return progress if late and reply.seconds >= SLOW_SECONDS else []


def _buffered(sample: Sample, trial: Trial) -> None:
    """Once could be a slow first call, or a stall of our own."""
    reply = trial.call_tool(sample.params | {"_meta": {"progressToken": trial.number}}).reply
    if progress := _lumped(reply):
        text = f"the {len(progress)} progress notifications of {quoted(sample.tool)} came together, at the end"
        trial.report(BUFFERED, f"{text} of a call of {reply.seconds:.1f} s", *progress[:3], reply.frame)


def _compressed(sample: Sample, trial: Trial) -> None:
    trial.connect(compressed=True)
    if _lumped(trial.call_tool(sample.params | {"_meta": {"progressToken": "compressed"}}).reply):
        _buffered(sample, trial)


def _is_unflagged(trial: Trial, tool: Json, call: Call) -> bool:
    from wirelab.oracles.error_texts import is_an_error

    text = text_of(call.reply.result)
    if unflagged := succeeded(call) and not dig(call.reply.result, "isError") and is_an_error(text, json_in(text)):
        trial.report(ERROR_NOT_FLAGGED, f"the tool {quoted(tool)} said '{one_line(text, 80)}' without isError", call)
    return unflagged


def _text(sample: Sample, trial: Trial) -> None:
    call = trial.call_tool(with_text(trial.server, sample, f'{NON_ASCII.join(_MARKS)} "two"\nlines'))
    said = json.dumps(call.reply.result or call.reply.error, ensure_ascii=False)
    sample.echoes = succeeded(call) and _MARKS[0] in said
    report_mangled(trial, call, said, _MARKS, f" from {quoted(sample.tool)}")


def _no_arguments(sample: Sample, trial: Trial) -> None:
    call = trial.call_tool({"name": sample.name})
    if (refused(call) or call.reply.outcome == Outcome.TOOL_ERROR) and succeeded(trial.call_tool(sample.params)):
        text = f"{quoted(sample.tool)} works with empty arguments, but not with none: {call.reply.describe()}"
        trial.report(LEGAL_REFUSED, text, call, cause="arguments")


def _invalid_arguments(sample: Sample) -> Iterator[tuple[str, Json]]:
    schema = sample.tool.get("inputSchema")
    for name in [name for name in json_schema.required(schema) if name in sample.arguments][:1]:
        without = {key: value for key, value in sample.arguments.items() if key != name}
        yield f"without its required argument '{one_line(name, 60)}'", without
        wrong: Any = "text" if isinstance(sample.arguments[name], dict | list) else {"wrong": ["type"]}
        if json_schema.misfit(schema, sample.arguments | {name: wrong}):
            yield f"with '{one_line(name, 60)}' of the wrong type", sample.arguments | {name: wrong}
    for name in [name for name, known in json_schema.properties(schema).items() if dig(known, "enum")][:1]:
        yield f"with '{one_line(name, 60)}' outside its enum", sample.arguments | {name: f"{NO_SUCH}-value"}


def _invalid_call(sample: Sample, arguments: Json, trial: Trial) -> None:
    call = trial.call_tool({"name": sample.name, "arguments": arguments})
    complete = succeeded(call) and dig(call.reply.result, "content") is not None
    if complete and not dig(call.reply.result, "isError") and not _is_unflagged(trial, sample.tool, call):
        trial.report(ARGUMENTS_UNCHECKED, f"{trial.probe.title} succeeded", call, cause="tool")


def _survives(params: Json, trial: Trial) -> None:
    trial.call_tool(params)
