"""Lists what the server declares, through every page, and finds a request that is known to work."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

from wirelab._util import limits
from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.server import LARGE_LIST_BYTES, Json, Server
from wirelab.check.probes.trial import Trial, code, heard, refused, rejected, succeeded
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, MISSING_CAPABILITY, Outcome
from wirelab.protocol.rules import Rule
from wirelab.protocol.rules.pagination import CURSOR_LOOP, LIST_TOO_LONG
from wirelab.protocol.session import Options, Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS

family = ProbeFamily("Lists")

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
LIST_NOT_IMPLEMENTED = family.variant(
    NOT_IMPLEMENTED,
    "fail",
    "In 2026-07-28, declared tools, resources and prompts can be listed.",
    "Tools: Capabilities",
)
LIST_FAILS = family.rule(
    "list-fails",
    "fail",
    "Declared tools can be listed, and a list's own cursors work. In 2026-07-28, so can resources and prompts.",
    "Tools: Listing Tools",
    "Return the page; an empty list is fine.",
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
LISTED_UNUSABLE = family.rule(
    "listed-unusable",
    "warn",
    "What is listed can be read, fetched or called.",
    "",
    "Build the list and the handlers from one table.",
)

KEYS = {"tools": "name", "resources": "uri", "templates": "uriTemplate", "prompts": "name", "tasks": "taskId"}
_STALE_PAGES = 20  # in a row; a server that filters its pages may have nothing new for a while
_RELISTINGS = 3  # so that a notice for each listing can be told from one change
_SLOW_LIST = 1.0  # seconds; a slower list is too dear to serve as a sign of life


@family.probes(Stage.LISTS)
def shared(server: Server) -> Iterator[Probe]:
    if server.stateless:
        server.answered.append("server/discover")
    for kind, (method, _) in LISTS.items():
        if server.declares("resources" if kind == "templates" else kind):
            yield Probe(method, partial(_list, kind), subject=method)
    if not server.stateless:
        yield Probe("a ping", _ping)
    for kind in [kind for kind in server.lists if LISTS[kind][0] not in server.costly]:
        yield Probe(f"{LISTS[kind][0]} again", partial(_list_again, kind), subject=LISTS[kind][0])


def names_of(kind: str, items: list[Json]) -> frozenset[str]:
    return frozenset(str(item.get(KEYS[kind])) for item in items)


def listed_now(trial: Trial, kind: str, session: Session | None = None) -> frozenset[str] | None:
    """The names on all pages of a list, or None if it cannot be had."""
    reply = (session or trial.session).list(kind, Options(trial.server.long_wait))
    key = LISTS[kind][1] if kind in LISTS else kind
    return names_of(kind, objects(dig(reply.result, key))) if reply.outcome == Outcome.OK else None


def _ping(trial: Trial) -> None:
    call = trial.ask("ping", {})
    if refused(call):
        trial.report(PING, f"ping failed: {call.reply.describe()}", call)
    elif succeeded(call):
        trial.server.answered.append("ping")
        if isinstance(result := call.reply.result, dict) and result.keys() - {"_meta", "resultType"}:
            trial.report(PING, f"ping was answered with {show_json(result, 80)}, not an empty result", call)


def is_missing(trial: Trial, capability: str, call: Call, rule: Rule = NOT_IMPLEMENTED) -> bool:
    """Reports a declared method that does not exist."""
    if code(call) == METHOD_NOT_FOUND:
        text = f"the server declares {capability}, but {call.message['method']} gives -32601 (method not found)"
        trial.report(rule, text, call, cause=capability)
    return bool(code(call) == METHOD_NOT_FOUND)


def _list(kind: str, trial: Trial) -> None:
    method, key = LISTS[kind]
    # Servers that demand params exist; that is another probe's finding, and must not hide the list.
    call = trial.ask(method, {})
    if rejected(call) and code(call) != MISSING_CAPABILITY:
        # Templates have no capability of their own, so a server with none may lack the method.
        missing = LIST_NOT_IMPLEMENTED if trial.server.stateless else NOT_IMPLEMENTED
        if kind != "templates" and not is_missing(trial, kind, call, missing):
            rule = LIST_FAILS if kind == "tools" or trial.server.stateless else LISTED_UNUSABLE
            trial.report(rule, f"the server declares {kind}, but {method} failed: {call.reply.describe()}", call)
    elif succeeded(call):
        if method not in trial.server.answered:
            trial.server.answered.append(method)
        if call.reply.frame and (len(call.reply.frame.data) > LARGE_LIST_BYTES or call.reply.seconds > _SLOW_LIST):
            trial.server.costly.add(method)
        trial.server.lists[kind] = _pages(trial, call, key, KEYS[kind])


def _pages(trial: Trial, call: Call, key: str, identity: str) -> list[Json]:
    method = call.message["method"]
    items: dict[str, Json] = {}
    cursors: set[str] = set()
    duplicate: tuple[str, Call] | None = None
    pages, stale, deadline = 1, 0, perf_counter() + trial.server.long_wait
    while succeeded(call):
        known, page = len(items), objects(dig(call.reply.result, key))
        for item in page:
            if (name := show_json(item.get(identity), 2000)) in items and identity in item:
                duplicate = duplicate or (name, call)
            items.setdefault(name, item)
        stale = 0 if len(items) > known else stale + bool(page)
        if not isinstance(cursor := dig(call.reply.result, "nextCursor"), str):
            break
        # A cursor may be a handle that the server moves along, so one that comes again is a loop only with its page.
        if (cursor in cursors and stale) or stale > _STALE_PAGES:
            why = "leads to the same page again" if cursor in cursors else f"follows {stale} pages with nothing new"
            trial.report(CURSOR_LOOP, f"{method} never ends: the nextCursor {show_json(cursor, 60)} {why}", call)
            trial.server.costly.add(method)
            return list(items.values())
        if pages >= limits.PAGES or perf_counter() > deadline:
            rule = CURSOR_LOOP if key == "tools" or not items else LIST_TOO_LONG
            limit = "the most that Wirelab reads" if pages >= limits.PAGES else f"in {trial.server.long_wait:g} s"
            trial.report(rule, f"{method} has not ended after {pages:,} pages, {limit}", call)
            trial.server.costly.add(method)
            break
        pages += 1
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
    changes = heard(trial.session, f"notifications/{kind}/list_changed")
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


def undeclared(server: Server) -> Iterator[Probe]:
    """Asks for what was not declared; the rules judge an answer."""
    for kind in ("tools", "resources", "prompts"):
        if not server.declares(kind) and not server.ignores_unknown_methods:
            yield Probe(f"{kind}/list, which was not declared", partial(_undeclared, kind), cause="unknown method")


def _undeclared(kind: str, trial: Trial) -> None:
    if items := objects(dig(trial.ask(f"{kind}/list", {}).reply.result, kind)):
        trial.server.lists[kind] = items
