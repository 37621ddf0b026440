"""Uses what the server lists and declares: resources, prompts, completions, logging and subscriptions."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from urllib.parse import unquote

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.lists import LISTED_UNUSABLE, NOT_IMPLEMENTED, is_missing
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, confirmed, refused, succeeded, wants_capability
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Outcome
from wirelab.protocol.rules.capabilities import LOG_LEVELS
from wirelab.protocol.rules.stateless import SUBSCRIPTION
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS

family = ProbeFamily("Declared features")

RESOURCE_MISMATCH = family.rule(
    "resource-mismatch",
    "warn",
    "A resource is read with the URI and the MIME type that it is listed with.",
    "",
    "Copy uri and mimeType from the resource's own entry.",
)

_TRIED = 25  # of each kind, which keeps the check of a huge catalog to seconds


@family.probes(Stage.FEATURES)
def shared(server: Server) -> Iterator[Probe]:
    for resource in _some(server, "resources"):
        if isinstance(uri := resource.get("uri"), str):
            yield Probe(f"reading {one_line(uri, 80)}", partial(_read, resource), cause="read", subject=uri)
    for template in _some(server, "templates"):
        if isinstance(pattern := template.get("uriTemplate"), str):
            yield Probe(
                f"reading from {one_line(pattern, 80)}", partial(_read_template, pattern), cause="read", subject=pattern
            )
    for prompt in _some(server, "prompts"):
        if isinstance(name := prompt.get("name"), str):
            yield Probe(
                f"getting the prompt '{one_line(name, 80)}'", partial(_prompt, prompt), cause="prompt", subject=name
            )
    for reference in completable(server) if server.declares("completions") else ():
        yield Probe("completion/complete", partial(_declared, "completions", "completion/complete", reference))
    if server.stateless:
        if any(server.declares(kind, "listChanged") for kind in LISTS) or server.declares("resources", "subscribe"):
            yield Probe("subscriptions/listen", confirmed(SUBSCRIPTION, _listen))
        return
    if server.declares("logging"):
        yield Probe("logging/setLevel", _set_levels)
    if server.declares("tasks", "list"):
        yield Probe("tasks/list", partial(_declared, "tasks.list", "tasks/list", {}))
    if server.declares("resources", "subscribe") and (resources := server.lists.get("resources")):
        for method in ("resources/subscribe", "resources/unsubscribe"):
            yield Probe(method, partial(_declared, "resources.subscribe", method, {"uri": resources[0].get("uri")}))


def _some(server: Server, kind: str) -> list[Json]:
    """Spread over the whole list, as items that were added together tend to break together."""
    items = server.lists.get(kind, [])
    if len(items) <= _TRIED:
        return items
    server.notes.append(f"Tried {_TRIED} of the {len(items):,} {kind}.")
    return [items[n * (len(items) - 1) // (_TRIED - 1)] for n in range(_TRIED)]


def _declared(capability: str, method: str, params: Json, trial: Trial) -> None:
    is_missing(trial, capability, trial.ask(method, params))


def _set_levels(trial: Trial) -> None:
    """Ends on a high one, to which the rules then hold the server."""
    for level in [*LOG_LEVELS[::-1], "warning"]:
        call = trial.ask("logging/setLevel", {"level": level})
        if refused(call) and not is_missing(trial, "logging", call):
            text = f"the server declares logging, but refuses the level {level}: {call.reply.describe()}"
            trial.report(NOT_IMPLEMENTED, text, call, cause="logging")
        if not succeeded(call):
            return


def _read(resource: Json, trial: Trial) -> None:
    uri = resource["uri"]
    call, shown = trial.ask("resources/read", {"uri": uri}, patient=True), one_line(uri, 80)
    if wants_capability(call.reply):
        trial.server.notes.append(f"{shown} was not read, as it needs a capability of the client.")
    elif call.reply.outcome == Outcome.RPC_ERROR and not is_missing(trial, "resources", call):
        text = f"the listed resource {shown} cannot be read: {call.reply.describe()}"
        trial.report(LISTED_UNUSABLE, text, call, cause="resource")
    # One that has several parts, such as a folder, gives each its own URI and type.
    elif len(contents := objects(dig(call.reply.result, "contents"))) == 1:
        got, types = contents[0].get("uri"), [str(each.get("mimeType") or "") for each in (resource, contents[0])]
        if isinstance(got, str) and not unquote(got).lower().startswith(unquote(uri).lower().rstrip("/")):
            trial.report(RESOURCE_MISMATCH, f"reading {shown} gave the contents of {one_line(got, 80)}", call)
        elif got == uri and all(types) and len({each.partition(";")[0].strip().lower() for each in types}) > 1:
            text = f"{shown} is listed as {one_line(types[0], 60)}, and read as {one_line(types[1], 60)}"
            trial.report(RESOURCE_MISMATCH, text, call, cause="type")


def _read_template(template: str, trial: Trial) -> None:
    """With made-up values, so an error is fair. One that names a host is left alone, as the server would fetch it."""
    uri = re.sub(r"\{[^{}]*\}", "1", re.sub(r"\{[?&#;][^{}]*\}", "", template))
    if not re.match(r"https?:|\{", template, re.I):
        is_missing(trial, "resources", trial.ask("resources/read", {"uri": uri}, patient=True))


def required_arguments(prompt: Json) -> list[str]:
    return [str(each.get("name")) for each in objects(prompt.get("arguments")) if each.get("required") is True]


def _prompt(prompt: Json, trial: Trial) -> None:
    arguments = dict.fromkeys(required_arguments(prompt), "1")
    call = trial.ask("prompts/get", {"name": prompt["name"], "arguments": arguments}, patient=True)
    # An error may be fair if it is about arguments that we made up, or about a capability that we lack.
    fair = arguments or wants_capability(call.reply)
    if call.reply.outcome == Outcome.RPC_ERROR and not is_missing(trial, "prompts", call) and not fair:
        text = f"the listed prompt '{one_line(prompt['name'], 80)}' cannot be fetched: {call.reply.describe()}"
        trial.report(LISTED_UNUSABLE, text, call, cause="prompt")


def completable(server: Server) -> Iterator[Json]:
    """The first argument of a prompt, and of a template."""
    prompts = (
        ({"type": "ref/prompt", "name": prompt.get("name")}, argument.get("name"))
        for prompt in server.lists.get("prompts", [])
        for argument in objects(prompt.get("arguments"))
    )
    templates = (
        ({"type": "ref/resource", "uri": template["uriTemplate"]}, name)
        for template in server.lists.get("templates", [])
        for name in re.findall(r"\{\W?(\w+)", str(template.get("uriTemplate")))
    )
    for reference, name in [*islice(prompts, 1), *islice(templates, 1)]:
        yield {"ref": reference, "argument": {"name": name, "value": ""}}


def _listen(trial: Trial) -> None:
    """The rules judge what comes. The subscription stays open, to hear what later probes set off."""
    kind = next((kind for kind in LISTS if trial.server.declares(kind, "listChanged")), "resources")
    reply = trial.session.subscribe(kind, Options(timeout=trial.server.patience))
    if dig(reply.error, "code") == METHOD_NOT_FOUND:
        text = "the server declares change notifications, but subscriptions/listen gives -32601 (method not found)"
        trial.report(NOT_IMPLEMENTED, text, reply.frame, cause="listen")
    elif reply.outcome == Outcome.TIMEOUT and not reply.notifications:
        sent = trial.session.transcript.messages("sent")[-1]
        trial.report(SUBSCRIPTION, "subscriptions/listen was never acknowledged", sent)
