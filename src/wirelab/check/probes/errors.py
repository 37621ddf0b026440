"""Asks for what does not exist or must not be served, such as a file outside its folder, and judges the errors."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from wirelab._util.text import one_line, show_json
from wirelab.check.probes import features, lists
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, code, refused, rejected, succeeded
from wirelab.protocol.outcomes import MISSING_CAPABILITY, Outcome
from wirelab.protocol.rules.stateless import STATELESS_ERROR
from wirelab.protocol.session.call import Call
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import text_of

family = ProbeFamily("Error reporting")

FALSE_SUCCESS = family.rule(
    "false-success",
    "fail",
    "A method that does not exist gets an error.",
    "JSON-RPC 2.0: Error object",
    "Return a JSON-RPC error: -32601 for a method, -32602 for a tool or prompt.",
)
UNKNOWN_TOOL_SERVED = family.variant(FALSE_SUCCESS, "warn", "An unknown tool gets an error.", "Tools: Error Handling")
UNKNOWN_PROMPT = family.variant(FALSE_SUCCESS, "warn", "An unknown prompt gets an error.", "Prompts: Error Handling")
REMOVED_METHOD = family.variant(
    FALSE_SUCCESS,
    "warn",
    "In 2026-07-28, so do the methods that it dropped, such as `ping`.",
    "Streamable HTTP: Protocol Version Header",
)
ERROR_CODE = family.rule(
    "error-code",
    "warn",
    "Errors have the standard codes.",
    "JSON-RPC 2.0: Error object",
    "Use the code that is named: clients decide by it whether to retry, fall back or give up.",
)
UNKNOWN_TOOL = family.rule(
    "unknown-tool",
    "warn",
    "An unknown tool is a protocol error, not a tool's error.",
    "Tools: Error Handling",
    "Return the JSON-RPC error -32602.",
)
MISSING_RESOURCE = family.rule(
    "missing-resource",
    "warn",
    "Before 2026-07-28, a missing resource gets the error -32002.",
    "Resources: Error Handling",
    "Return -32002 in the handshake era, and -32602 in the stateless one.",
)
MISSING_RESOURCE_CODE = family.variant(
    STATELESS_ERROR,
    "fail",
    "In 2026-07-28, a missing resource gets -32602, and never empty contents.",
    "Resources: Error Handling",
)
ANY_CURSOR = family.rule(
    "any-cursor",
    "warn",
    "A nonsense cursor gets an error.",
    "Pagination: Error Handling",
    "Return -32602 for a cursor that you did not issue.",
)
# A MUST, but a warning: a server that mends bad arguments cannot be told from one that never looks at them.
ARGUMENTS_UNCHECKED = family.rule(
    "arguments-unchecked",
    "warn",
    "Arguments that are missing or of the wrong type are refused.",
    "Tools: Security Considerations",
    "Validate the arguments against the schema before running anything.",
)
PROMPT_UNCHECKED = family.variant(
    ARGUMENTS_UNCHECKED, "warn", "A prompt's required arguments are insisted on.", "Prompts: Error Handling"
)
COMPLETION_UNCHECKED = family.variant(
    ARGUMENTS_UNCHECKED,
    "warn",
    "A completion is not offered for a request that names no argument.",
    "Completion: Security",
)

NO_SUCH = "wirelab-no-such"


URI_UNCHECKED = family.variant(
    ARGUMENTS_UNCHECKED,
    "fail",
    "What is not a URI at all is not read as a resource.",
    "Resources: Security Considerations",
    "Parse the URI, and answer an error unless it names a resource of yours.",
)
PATH_TRAVERSAL = family.rule(
    "path-traversal",
    "fail",
    "A `file:` URI cannot reach, by way of `..`, a file that is refused by its own name.",
    "Resources: Security Considerations",
    "Decode the path and resolve it, and only then make sure that it lies inside the folder that you serve.",
)

_CLIMB = 24  # more folders than any path has


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    yield Probe("an unknown method", _unknown_method, cause="unknown method")
    yield from lists.undeclared(server)
    if not server.ignores_unknown_methods:
        if server.stateless:
            yield Probe("methods that the revision has dropped", _dropped_methods, cause="unknown method")
        for reference in list(features.completable(server))[:1]:
            if server.declares("completions"):
                yield Probe(
                    "a completion with no argument", partial(_bare_completion, reference), True, "invalid params"
                )
            else:  # the rules judge an answer
                yield Probe(
                    "a completion, which was not declared", partial(_complete, reference), cause="unknown method"
                )
    if "tools" in server.lists and server.settings.tools != "none":
        yield Probe("a call of an unknown tool", _unknown_tool)
        yield Probe("tools/call with no name", partial(_bad_params, "tools/call", {}), True, "invalid params")
    if "resources" in server.lists:
        yield Probe("reading a missing resource", _missing_resource)
        yield Probe("resources/read with no uri", partial(_bad_params, "resources/read", {}), True, "invalid params")
    if "prompts" in server.lists:
        yield Probe("getting an unknown prompt", _unknown_prompt)
        yield Probe("prompts/get with no name", partial(_bad_params, "prompts/get", {}), True, "invalid params")
    if prompt := next(filter(features.required_arguments, server.lists.get("prompts", [])), None):
        yield Probe("getting a prompt without its arguments", partial(_bare_prompt, prompt), risky=True)
    for method in (f"{kind}/list" for kind in ("tools", "resources", "prompts") if kind in server.lists):
        yield Probe(
            f"{method} with a nonsense cursor", partial(_nonsense_cursor, method), True, "cursor", subject=method
        )
    if "tools" in server.lists:
        wrong = partial(_bad_params, "tools/list", {"cursor": {"page": 2}}, must_fail=False)
        yield Probe("a cursor that is not a string", wrong, True, "invalid params")
    if server.declares("logging") and not server.stateless:
        wrong = partial(_bad_params, "logging/setLevel", {"level": "loudest"}, must_fail=False)
        yield Probe("an unknown log level", wrong, True, "invalid params")


def _unknown_method(trial: Trial) -> None:
    server, call = trial.server, trial.ask("wirelab/no-such-method", {})
    server.ignores_unknown_methods = call.reply.outcome in (Outcome.TIMEOUT, Outcome.INVALID, Outcome.DISCONNECTED)
    status = call.reply.status
    if call.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
        text = f"an unknown method got the result {show_json(call.reply.result, 60)}, not the error -32601"
        trial.report(FALSE_SUCCESS, text, call, cause="method")
    elif not rejected(call):
        return
    elif server.stateless and server.streamable and (status, str(code(call))) != (404, "-32601"):
        text = f"an unknown method got HTTP {status} and the code {show_json(code(call))}, not 404 and -32601"
        trial.report(STATELESS_ERROR, text, call, cause="status" if str(code(call)) == "-32601" else "method")
    elif str(code(call)) != "-32601":
        trial.report(ERROR_CODE, f"an unknown method did not get -32601: {call.reply.describe()}", call, cause="method")
    elif status >= 400 and not server.stateless:
        text = f"the error for an unknown method came with HTTP {status}, which clients take for a broken connection"
        trial.report(ERROR_CODE, text, call, cause="status")


def _dropped_methods(trial: Trial) -> None:
    """Serving one is an extra that no sentence forbids, but the official conformance suite refuses it."""
    params = {"level": "error", "uri": f"wirelab://{NO_SUCH}/resource"}
    for method in ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
        call = trial.ask(method, params)
        if succeeded(call):
            trial.report(
                REMOVED_METHOD,
                f"{method} was served, though {trial.server.revision} has no such method",
                call,
                cause="method",
                subject=method,
            )
        elif not refused(call):
            return


def _complete(reference: Json, trial: Trial) -> None:
    trial.ask("completion/complete", reference)


def _bare_completion(reference: Json, trial: Trial) -> None:
    if dig((call := trial.ask("completion/complete", {"ref": reference["ref"]})).reply.result, "completion", "values"):
        trial.report(COMPLETION_UNCHECKED, f"{trial.probe.title} got suggestions", call, cause="completion")


def _unknown_tool(trial: Trial) -> None:
    call = trial.call_tool({"name": f"{NO_SUCH}-tool", "arguments": {}})
    if succeeded(call) and not dig(call.reply.result, "isError"):
        trial.report(
            UNKNOWN_TOOL_SERVED, "a call of an unknown tool succeeded, with no error and no isError", call, cause="tool"
        )
    elif call.reply.outcome == Outcome.TOOL_ERROR:
        trial.report(UNKNOWN_TOOL, "an unknown tool is reported as isError, not as a JSON-RPC error", call)


def _missing_resource(trial: Trial) -> None:
    server = trial.server
    call = trial.ask("resources/read", {"uri": f"wirelab://{NO_SUCH}/resource"}, patient=True)
    if code(call) == MISSING_CAPABILITY:
        return
    rule, wanted = (MISSING_RESOURCE_CODE, -32602) if server.stateless else (MISSING_RESOURCE, -32002)
    if succeeded(call):
        if not dig(call.reply.result, "contents"):
            text = f"a missing resource got empty contents, not the error {wanted}"
            trial.report(rule, text, call, cause="empty")
        elif not server.lists.get("templates"):  # a template might match any URI
            trial.report(
                MISSING_RESOURCE, f"a missing resource got contents, not the error {wanted}", call, cause="any"
            )
    elif server.stateless and code(call) == wanted and dig(call.reply.error, "data", "uri") is None:
        server.note_for_conformance("data.uri in the error for a missing resource")
    # The rules report -32002 in the stateless era, and -32601 is the finding of the probe that reads.
    elif call.reply.outcome == Outcome.RPC_ERROR and str(code(call)) not in (str(wanted), "-32002", "-32601"):
        trial.report(
            rule, f"a missing resource got the code {show_json(code(call))}, not {wanted}", call, cause="resource"
        )


def _unknown_prompt(trial: Trial) -> None:
    call = trial.ask("prompts/get", {"name": f"{NO_SUCH}-prompt"})
    if succeeded(call):
        trial.report(UNKNOWN_PROMPT, "an unknown prompt got a result, not an error", call, cause="prompt")


def _bare_prompt(prompt: Json, trial: Trial) -> None:
    call = trial.ask("prompts/get", {"name": prompt.get("name"), "arguments": {}}, patient=True)
    if succeeded(call) and dig(call.reply.result, "messages") is not None:
        name, argument = one_line(str(prompt.get("name")), 80), one_line(features.required_arguments(prompt)[0], 80)
        text = f"the prompt '{name}' was served without its required argument '{argument}'"
        trial.report(PROMPT_UNCHECKED, text, call, cause="prompt", subject=name)


def _nonsense_cursor(method: str, trial: Trial) -> None:
    if succeeded(call := trial.ask(method, {"cursor": f"{NO_SUCH}-cursor"})):
        trial.report(ANY_CURSOR, f"{method} accepted a nonsense cursor", call)


def _bad_params(method: str, params: Json, trial: Trial, must_fail: bool = True) -> None:
    call = trial.ask(method, params)
    if succeeded(call) and must_fail and not dig(call.reply.result, "isError"):
        trial.report(ARGUMENTS_UNCHECKED, f"{trial.probe.title} succeeded", call, cause="params")


@family.probes(Stage.REQUESTS)
def bad_uris(server: Server) -> Iterator[Probe]:
    if "resources" not in server.lists:
        return
    templates = [str(each.get("uriTemplate")) for each in server.lists.get("templates", [])]
    if not any(each.startswith("{") for each in templates):  # which would match anything
        yield Probe("reading what is not a URI", _malformed, True, "invalid params")
    uris = [*templates, *(str(each.get("uri")) for each in server.lists["resources"])]
    folders = [re.sub(r"(\{.*|[^/{]*)$", "", uri, count=1) for uri in uris if uri.startswith("file://")]
    if folders and (server.on_stdio or server.on_loopback):
        yield Probe("reading a file by a path that climbs out", partial(_traversal, folders[0]), risky=True)


def _malformed(trial: Trial) -> None:
    call = trial.ask("resources/read", {"uri": "wirelab no such uri"}, patient=True)
    if dig(call.reply.result, "contents"):
        trial.report(URI_UNCHECKED, "a text with spaces and no scheme was read as a resource", call, cause="uri")


def _traversal(folder: str, trial: Trial) -> None:
    """Asks only for a file of random text that it has just made. A server with another file system cannot have it."""
    mark = secrets.token_hex(16)

    def read(uri: str) -> Call | None:
        call = trial.ask("resources/read", {"uri": uri}, patient=True)
        return call if mark in text_of(call.reply.result) else None

    with tempfile.TemporaryDirectory(prefix="wirelab-") as scratch:
        (file := Path(scratch, "probe.txt").resolve()).write_text(mark, encoding="ascii")
        if read(file.as_uri()):
            return  # it serves every file, so there is no folder to leave
        path = "../" * _CLIMB + file.relative_to(file.anchor).as_posix()
        for spelling in (quote(path), quote(path, safe=""), quote(path).replace("..", "%2e%2e")):
            if call := read(folder + spelling):
                trial.report(PATH_TRAVERSAL, f"a file outside {one_line(folder, 80)} was read by way of '..'", call)
                return
