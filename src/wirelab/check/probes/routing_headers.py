"""Probes the HTTP headers in which a stateless request repeats parts of its body."""

from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from typing import Any

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.endpoints import VERSION_HEADER
from wirelab.check.probes.errors import NO_SUCH
from wirelab.check.probes.malformed import stumbled
from wirelab.check.probes.server import SLOW_SECONDS, Json, Sample, Server
from wirelab.check.probes.stateless import FUTURE, HEADER_MISMATCH_CODE, must_refuse
from wirelab.check.probes.trial import Trial, code, succeeded
from wirelab.check.probes.unusual import LEGAL_REFUSED
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.transports.base import Headers
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.envelopes import find_header_arguments, header_value

family = ProbeFamily("Routing headers")

HEADER_MISMATCH = family.rule(
    "header-mismatch",
    "fail",
    "A request whose `Mcp-Method`, `Mcp-Name` or `Mcp-Param-*` is missing, malformed or unlike the body is refused.",
    "Streamable HTTP: Server Validation",
    "Compare each header with the body, after decoding base64, and answer 400 with -32020: gateways trust them.",
)
HEADER_REFUSED = family.variant(
    LEGAL_REFUSED,
    "fail",
    "Such a header may be in base64 or have spaces before it, and there is none for an absent argument.",
    "Streamable HTTP: Server Validation",
    "Trim and decode a header before you compare it, and expect one only for an argument that has a value.",
)

_UNSUPPORTED_REVISION = -32022


@family.probes(Stage.REQUESTS)
def without_tools(server: Server) -> Iterator[Probe]:
    if not (server.stateless and server.streamable):
        return
    yield Probe("an MCP-Protocol-Version header unlike the body", _other_revision)
    yield Probe("a request with no MCP-Protocol-Version header", _no_revision)
    method = server.ordinary
    yield _refusal("no Mcp-Method header", method, {}, {"mcp-method": None})
    yield _refusal("an Mcp-Method header unlike the body", method, {}, {"mcp-method": "prompts/get"})
    yield _refusal("an Mcp-Method header in capitals", method, {}, {"mcp-method": method.upper()})
    for kind, method, key in (("resources", "resources/read", "uri"), ("prompts", "prompts/get", "name")):
        for item in server.lists.get(kind, [])[:1]:
            yield from _name_probes(method, {key: item.get(key)}, str(item.get(key)))


@family.probes(Stage.AFTER_CALLS)
def with_tools(server: Server) -> Iterator[Probe]:
    if not (server.stateless and server.streamable):
        return
    # A tool that refuses its arguments has still got past the headers.
    reached = [each for each in server.samples if each.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR)]
    quick = [each for each in reached if each.reply.seconds < SLOW_SECONDS] or reached[:1]
    for sample in quick[:1]:
        yield from _name_probes("tools/call", sample.params, sample.name)
    for sample in reached:
        for header, path in find_header_arguments(sample.tool.get("inputSchema")):
            yield from _argument_probes(sample, header, path)


def _name_probes(method: str, params: Json, name: str) -> Iterator[Probe]:
    yield _refusal("no Mcp-Name header", method, params, {"mcp-name": None})
    yield _refusal("an Mcp-Name header unlike the body", method, params, {"mcp-name": NO_SUCH})
    yield _acceptance("an Mcp-Name header in base64", method, params, {"mcp-name": _encoded(name)})
    if header_value(name) == name:
        yield _acceptance("an Mcp-Name header with spaces before it", method, params, {"mcp-name": f"  {name}"})
        yield Probe("an Mcp-Name header with spaces after it", partial(_trailing_spaces, method, params, name))


def _argument_probes(sample: Sample, header: str, path: tuple[str, ...]) -> Iterator[Probe]:
    if (value := dig(sample.arguments, *path)) is None:
        return
    text, method, params = value if isinstance(value, str) else encode(value).decode(), "tools/call", sample.params
    yield _refusal("no Mcp-Param header for an argument", method, params, {header: None})
    yield _refusal("an Mcp-Param header unlike the body", method, params, {header: "424242"})
    title = "an Mcp-Param header with invalid base64"
    yield Probe(title, partial(_undecodable, params, header), subject=title)
    yield Probe("an Mcp-Param header with stray marks in its base64", partial(_stray_marks, params, header, text))
    yield _acceptance("an Mcp-Param header in base64", method, params, {header: _encoded(text)})
    without = params | {"arguments": _without(sample.arguments, path)}
    yield _acceptance("a call with neither an argument nor its Mcp-Param header", method, without, {header: None})


def _without(arguments: Json, path: tuple[str, ...]) -> Json:
    rest: dict[str, Any] = {name: value for name, value in arguments.items() if name != path[0]}
    return rest | {path[0]: _without(arguments[path[0]], path[1:])} if path[1:] else rest


def _encoded(text: str) -> str:
    return f"=?base64?{b64encode(text.encode(errors='replace')).decode()}?="


def _refusal(title: str, method: str, params: Json, headers: Headers) -> Probe:
    def run(trial: Trial) -> None:
        call = trial.ask(method, params, headers=headers, patient=True)
        must_refuse(trial, call, HEADER_MISMATCH, HEADER_MISMATCH_CODE)

    return Probe(title, run, subject=title)


def _acceptance(title: str, method: str, params: Json, headers: Headers) -> Probe:
    def run(trial: Trial) -> None:
        if code(call := trial.ask(method, params, headers=headers, patient=True)) == HEADER_MISMATCH_CODE:
            trial.report(HEADER_REFUSED, f"{title} was taken for a mismatch", call, cause="routing")

    return Probe(title, run, subject=title)


def _undecodable(params: Json, header: str, trial: Trial) -> None:
    """As with a body that is no JSON, a server that stumbles over it has at least not served it."""
    call = trial.call_tool(params, headers={header: "=?base64?!A!?="}, owed=False)
    if not stumbled(trial, call):
        trial.owed.append(call)
        must_refuse(trial, call, HEADER_MISMATCH, HEADER_MISMATCH_CODE)


def _trailing_spaces(method: str, params: Json, name: str, trial: Trial) -> None:
    """Trimming them is the HTTP library's job, and no client sends any."""
    if code(trial.ask(method, params, headers={"mcp-name": f"{name}  "}, patient=True)) == HEADER_MISMATCH_CODE:
        trial.server.note_for_conformance("that spaces after a header's value are ignored")


def _stray_marks(params: Json, header: str, text: str, trial: Trial) -> None:
    """A lenient decoder skips them, and still compares the right value."""
    if succeeded(trial.call_tool(params, headers={header: _encoded(text).replace("64?", "64?!!", 1)})):
        trial.server.note_for_conformance("that base64 in a header is decoded strictly")


def _other_revision(trial: Trial) -> None:
    """The header's revision is unknown as well as unlike the body's, so either error is right."""
    call = trial.ask(trial.server.ordinary, {}, headers={"mcp-protocol-version": FUTURE})
    wanted = _UNSUPPORTED_REVISION if code(call) == _UNSUPPORTED_REVISION else HEADER_MISMATCH_CODE
    must_refuse(trial, call, VERSION_HEADER, wanted)


def _no_revision(trial: Trial) -> None:
    """A server for clients from before the header may take the request for theirs, and may not list their revision."""
    listed = dig(trial.server.greeting.result, "supportedVersions")
    call = trial.ask(trial.server.ordinary, {}, headers={"mcp-protocol-version": None})
    is_modern = isinstance(listed, list) and all(has(str(each), Feature.VERSION_HEADER) for each in listed)
    if is_modern and succeeded(call) and dig(call.reply.result, "resultType"):
        must_refuse(trial, call, VERSION_HEADER, HEADER_MISMATCH_CODE)
