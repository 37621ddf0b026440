"""Lists what the server declares, and uses what it lists."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from time import perf_counter
from urllib.parse import unquote

from wirelab._util import limits
from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.server import LARGE_LIST_BYTES, Json, Server
from wirelab.check.probes.trial import Trial, code, refused, succeeded, wants_capability
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules.capabilities import LOG_LEVELS
from wirelab.protocol.rules.stateless import SUBSCRIPTION
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS

family = ProbeFamily("Declared features")

PING = family.rule(
    "ping",
    "fail",
    "`ping` gets an empty result.",
    "Ping: Behavior Requirements",
    "Answer ping with {}: clients drop a server that fails their keep-alive.",
)
NOT_IMPLEMENTED = family.rule(
    "not-implemented",
    "warn",
    "The methods of a declared capability exist.",
    "Lifecycle: Capability Negotiation",
    "Implement the method, or stop declaring the capability.",
)
LIST_FAILS = family.rule(
    "list-fails",
    "fail",
    "Declared tools can be listed, and a list's own cursors work.",
    "Tools: Listing Tools",
    "Return the page; an empty list is fine.",
)
CURSOR_LOOP = family.rule(
    "cursor-loop",
    "fail",
    "Following `nextCursor` comes to an end.",
    "Pagination",
    "Read params.cursor, and leave nextCursor out of the last page.",
)
DUPLICATE_ITEM = family.rule(
    "duplicate-item",
    "warn",
    "No name or URI is listed twice.",
    "Tools: Tool Names",
    "Give each item a name of its own, and start each page after the last item of the one before.",
)
LIST_UNSTABLE = family.rule(
    "list-unstable",
    "warn",
    "A list keeps its items and their order until the server says that it changed, and listing is no change.",
    "Tools: List Changed Notification",
    "Finish registering before you answer, sort the list, and send list_changed only for a real change.",
)
RESOURCE_MISMATCH = family.rule(
    "resource-mismatch",
    "warn",
    "A resource is read with the URI and the MIME type that it is listed with.",
    "",
    "Copy uri and mimeType from the resource's own entry.",
)
LISTED_UNUSABLE = family.rule(
    "listed-unusable",
    "warn",
    "What is listed can be read, fetched or called.",
    "",
    "Build the list and the handlers from one table.",
)

KEYS = {"tools": "name", "resources": "uri", "templates": "uriTemplate", "prompts": "name"}
METHOD_NOT_FOUND = -32601
_STALE_PAGES = 20
_TRIED = 25
_RELISTINGS = 3
_SLOW_LIST = 1.0


@family.probes(Stage.LISTS)
def shared(server: Server) -> Iterator[Probe]:
    if server.stateless:
        server.answered.append("server/discover")
    for kind, (method, _) in LISTS.items():
        if server.declares(_capability(kind)):
            yield Probe(method, partial(_list, kind))
    if not server.stateless:
        yield Probe("a ping", _ping)
    for kind in [kind for kind in server.lists if LISTS[kind][0] not in server.costly]:
        yield Probe(f"{LISTS[kind][0]} again", partial(_list_again, kind))
    for resource in _some(server, "resources"):
        if isinstance(uri := resource.get("uri"), str):
            yield Probe(f"reading {one_line(uri, 80)}", partial(_read, resource), cause="read")
    for template in _some(server, "templates"):
        if isinstance(pattern := template.get("uriTemplate"), str):
            yield Probe(f"reading from {one_line(pattern, 80)}", partial(_read_template, pattern), cause="read")
    for prompt in _some(server, "prompts"):
        if isinstance(name := prompt.get("name"), str):
            yield Probe(f"getting the prompt '{one_line(name, 80)}'", partial(_prompt, prompt), cause="prompt")
    for reference in _completable(server) if server.declares("completions") else ():
        yield Probe("completion/complete", partial(_declared, "completions", "completion/complete", reference))
    if server.stateless:
        if any(server.declares(kind, "listChanged") for kind in LISTS) or server.declares("resources", "subscribe"):
            yield Probe("subscriptions/listen", _listen)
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


def _capability(kind: str) -> str:
    return "resources" if kind == "templates" else kind


def _ping(trial: Trial) -> None:
    call = trial.ask("ping", {})
    if refused(call):
        trial.report(PING, f"ping failed: {call.reply.describe()}", call)
    elif succeeded(call):
        trial.server.answered.append("ping")
        if isinstance(result := call.reply.result, dict) and result.keys() - {"_meta", "resultType"}:
            trial.report(PING, f"ping was answered with {show_json(result, 80)}, not an empty result", call)


def _is_missing(trial: Trial, capability: str, call: Call) -> bool:
    if code(call) == METHOD_NOT_FOUND:
        text = f"the server declares {capability}, but {call.message['method']} gives -32601 (method not found)"
        trial.report(NOT_IMPLEMENTED, text, call, cause=capability)
    return bool(code(call) == METHOD_NOT_FOUND)


def _declared(capability: str, method: str, params: Json, trial: Trial) -> None:
    _is_missing(trial, capability, trial.ask(method, params))


def _set_levels(trial: Trial) -> None:
    """Ends on a high one, to which the rules then hold the server."""
    for level in [*LOG_LEVELS[::-1], "warning"]:
        call = trial.ask("logging/setLevel", {"level": level})
        if refused(call) and not _is_missing(trial, "logging", call):
            text = f"the server declares logging, but refuses the level {level}: {call.reply.describe()}"
            trial.report(NOT_IMPLEMENTED, text, call, cause="logging")
        if not succeeded(call):
            return


def _list(kind: str, trial: Trial) -> None:
    method, key = LISTS[kind]
    # Servers that demand params exist; that is another probe's finding, and must not hide the list.
    call = trial.ask(method, {})
    if refused(call) and call.reply.status not in (401, 403):
        # Templates have no capability of their own, so a server with none may lack the method.
        if kind != "templates" and not _is_missing(trial, kind, call):
            rule = LIST_FAILS if kind == "tools" else LISTED_UNUSABLE
            trial.report(rule, f"the server declares {kind}, but {method} failed: {call.reply.describe()}", call)
    elif succeeded(call):
        trial.server.answered.append(method)
        if call.reply.frame and (len(call.reply.frame.data) > LARGE_LIST_BYTES or call.reply.seconds > _SLOW_LIST):
            trial.server.costly.add(method)
        trial.server.lists[kind] = _pages(trial, call, key, KEYS[kind])


def _pages(trial: Trial, call: Call, key: str, identity: str) -> list[Json]:
    method = call.message["method"]
    items: dict[str, Json] = {}
    cursors: set[str] = set()
    duplicate: tuple[str, Call] | None = None
    stale, deadline = 0, perf_counter() + trial.server.long_wait
    while succeeded(call):
        known = len(items)
        for item in objects(dig(call.reply.result, key)):
            if (name := show_json(item.get(identity), 2000)) in items and identity in item:
                duplicate = duplicate or (name, call)
            items.setdefault(name, item)
        stale = stale + 1 if len(items) == known else 0
        if not isinstance(cursor := dig(call.reply.result, "nextCursor"), str):
            break
        if cursor in cursors or stale > _STALE_PAGES:
            why = "leads to the same page again" if cursor in cursors else f"follows {stale} pages with nothing new"
            trial.report(CURSOR_LOOP, f"{method} never ends: the nextCursor {show_json(cursor, 60)} {why}", call)
            return list(items.values())
        if len(cursors) + 1 >= limits.PAGES:
            trial.report(CURSOR_LOOP, f"{method} has not ended after the limit of {limits.PAGES:,} pages", call)
            break
        if perf_counter() > deadline:
            trial.server.notes.append(f"Only the first {len(cursors) + 1:,} pages of {method} were read in time.")
            break
        cursors.add(cursor)
        call = trial.ask(method, {"cursor": cursor})
    if refused(call):
        trial.report(LIST_FAILS, f"{method} refused its own nextCursor: {call.reply.describe()}", call, cause="cursor")
    if duplicate:
        trial.report(DUPLICATE_ITEM, f"{method} has {one_line(duplicate[0])} twice", duplicate[1])
    return list(items.values())


def _list_again(kind: str, trial: Trial) -> None:
    method, key = LISTS[kind]
    calls = [trial.ask(method, {}) for _ in range(_RELISTINGS)]
    if not all(map(succeeded, calls)):
        return
    first = [repr(item.get(KEYS[kind])) for item in trial.server.lists[kind]]
    pages = [[repr(item.get(KEYS[kind])) for item in objects(dig(call.reply.result, key))] for call in calls]
    received = trial.session.transcript.messages("received")
    changes = [each for each in received if dig(each.message, "method") == f"notifications/{kind}/list_changed"]
    if len([each for each in changes if each.step == trial.number]) >= _RELISTINGS - 1:
        text = f"{method} sets off list_changed, so a client that lists again on it never stops"
        trial.report(LIST_UNSTABLE, text, calls[0], changes[-1], cause="loop")
    for call, page in zip(calls, pages, strict=True):
        names, is_whole = list(dict.fromkeys(page)), dig(call.reply.result, "nextCursor") is None
        if not changes and len(page) > len(pages[0]) and len(names) < len(page):
            trial.report(DUPLICATE_ITEM, f"{method} repeats its items each time that it is asked", call)
        elif not changes and names != (first if is_whole else first[: len(names)]):
            reordered = set(names) == set(first) if is_whole else set(names) <= set(first)
            what = "in another order" if reordered else "with other items, and no list_changed came"
            trial.report(LIST_UNSTABLE, f"{method} was answered a second time {what}", call)


def _read(resource: Json, trial: Trial) -> None:
    uri = resource["uri"]
    call, shown = trial.ask("resources/read", {"uri": uri}, patient=True), one_line(uri, 80)
    if call.reply.outcome == Outcome.RPC_ERROR and not _is_missing(trial, "resources", call):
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
        _is_missing(trial, "resources", trial.ask("resources/read", {"uri": uri}, patient=True))


def required_arguments(prompt: Json) -> list[str]:
    return [str(each.get("name")) for each in objects(prompt.get("arguments")) if each.get("required") is True]


def _prompt(prompt: Json, trial: Trial) -> None:
    arguments = dict.fromkeys(required_arguments(prompt), "1")
    call = trial.ask("prompts/get", {"name": prompt["name"], "arguments": arguments}, patient=True)
    # An error may be fair if it is about arguments that we made up, or about a capability that we lack.
    fair = arguments or wants_capability(call.reply)
    if call.reply.outcome == Outcome.RPC_ERROR and not _is_missing(trial, "prompts", call) and not fair:
        text = f"the listed prompt '{one_line(prompt['name'], 80)}' cannot be fetched: {call.reply.describe()}"
        trial.report(LISTED_UNUSABLE, text, call, cause="prompt")


def _completable(server: Server) -> Iterator[Json]:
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
    reply = trial.session.subscribe(kind, Options(timeout=trial.server.short_wait))
    if dig(reply.error, "code") == METHOD_NOT_FOUND:
        text = "the server declares change notifications, but subscriptions/listen gives -32601 (method not found)"
        trial.report(NOT_IMPLEMENTED, text, reply.frame, cause="listen")
    elif reply.outcome == Outcome.TIMEOUT and not reply.notifications:
        sent = trial.session.transcript.messages("sent")[-1]
        trial.report(SUBSCRIPTION, "subscriptions/listen was never acknowledged", sent)


def undeclared(server: Server) -> Iterator[Probe]:
    """Asks for what was not declared; the rules judge an answer."""
    for kind in ("tools", "resources", "prompts"):
        if not server.declares(kind) and not server.ignores_unknown_methods:
            yield Probe(f"{kind}/list, which was not declared", partial(_undeclared, kind), cause="unknown method")


def _undeclared(kind: str, trial: Trial) -> None:
    if items := objects(dig(trial.ask(f"{kind}/list", {}).reply.result, kind)):
        trial.server.lists[kind] = items
