"""MCP Apps: judges how tools name their views, and reads each view as a host would."""

import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, last_received, rejected, succeeded, wants_capability
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.content import bytes_of
from wirelab.protocol.wire.envelopes import PREFIX
from wirelab.protocol.wire.frames import Frame

family = ProbeFamily("MCP Apps")

VIEW_MISSING = family.rule(
    "app-view-missing",
    "fail",
    "The view that a tool names can be read.",
    "MCP Apps: Resource Discovery",
    "Register a resource under exactly that URI, declare `resources`, and ship the built HTML with the server.",
)
VIEW_INVALID = family.rule(
    "app-view",
    "fail",
    "A view is HTML, under a `ui://` URI and the type `text/html;profile=mcp-app`.",
    "MCP Apps: UI Resource Format",
    "Use that scheme and that type, in the contents that are read too: hosts show nothing else.",
)
DECLARATION = family.rule(
    "app-declaration",
    "fail",
    "The fields of `_meta.ui` have their types, and `visibility` holds only `model` and `app`.",
    "MCP Apps: Resource Discovery",
    "Correct the field that is named.",
)
IGNORED = family.variant(
    DECLARATION,
    "warn",
    "A tool names its view in `_meta.ui.resourceUri`, and `csp` and `permissions` are on the view, where hosts look.",
    "MCP Apps: Resource Discovery",
    "Move the field. For a view, put it in _meta.ui of the contents that resources/read returns.",
)
BLOCKED = family.rule(
    "app-blocked",
    "warn",
    "A view declares each origin that it loads from or connects to, and loads nothing by a relative URL.",
    "MCP Apps: UI Resource Format",
    "Add the origin to _meta.ui.csp, or bundle the file into the page: the host blocks it, and the view stays blank.",
)
NO_FALLBACK = family.rule(
    "app-without-text",
    "fail",
    "A tool with a view still returns `content`.",
    "MCP Apps: Server Behavior",
    "Say the result in a text block too: the model sees nothing else, and nor does a host without views.",
)

EXTENSION, VIEW_TYPE = PREFIX + "ui", "text/html;profile=mcp-app"
HOST = {"extensions": {EXTENSION: {"mimeTypes": [VIEW_TYPE]}}}
_OLD_KEY = "ui/resourceUri"
_MOST_VIEWS = 25  # as for resources: a page can be megabytes, and the report says what was left
_TYPES: dict[str, type] = {
    "resourceUri": str,
    "visibility": list,
    "csp": dict,
    "permissions": dict,
    "domain": str,
    "prefersBorder": bool,
}
_DOMAINS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    if server.stateless and _may_have_views(server, is_cheap=True):  # each request says what its client can do
        yield Probe("a host that shows views", _as_host, cause="read")


@family.probes(Stage.CLIENTS)
def apart(server: Server) -> Iterator[Probe]:
    # On stdio another handshake may cost a process, which a default check does not spend on a guess.
    is_cheap = not server.on_stdio or bool(server.spare or server.allowed_tools)
    if not server.stateless and _may_have_views(server, is_cheap):
        yield Probe("a host that shows views", _as_host, cause="read")


def _may_have_views(server: Server, is_cheap: bool) -> bool:
    """A server may offer views only to a host that declares them."""
    return "tools" in server.lists and (
        (is_cheap and "tools/list" not in server.costly)
        or server.declares("extensions", EXTENSION)
        or any(map(_mentions_view, server.lists["tools"]))
        or any(str(each.get("uri")).startswith("ui:") for each in server.lists.get("resources", []))
    )


@family.probes(Stage.CHANGES)
def after_calls(server: Server) -> Iterator[Probe]:
    if any(_view_of(each.tool) for each in server.working):
        yield Probe("the results of tools that have views", _fallbacks)


def _mentions_view(tool: Json) -> bool:
    """The key `ui` is not reserved, so a server may have its own use for it."""
    ui = dig(tool, "_meta", "ui")
    is_ours = "resourceUri" in ui or "app" in str(ui.get("visibility")) if isinstance(ui, dict) else "ui://" in str(ui)
    return is_ours or dig(tool, "_meta", _OLD_KEY) is not None


def _view_of(tool: Json) -> str | None:
    uri = dig(tool, "_meta", "ui", "resourceUri") or dig(tool, "_meta", _OLD_KEY)
    return uri if isinstance(uri, str) else None


def _fallbacks(trial: Trial) -> None:
    for sample in trial.server.working:
        is_for_model = dig(sample.tool, "_meta", "ui", "visibility") != ["app"]
        # An SDK has no text to give for an empty list, which it wraps as {"result": []}.
        is_nothing = isinstance(data := dig(sample.reply.result, "structuredContent"), dict) and not any(data.values())
        if _view_of(sample.tool) and is_for_model and dig(sample.reply.result, "content") == [] and not is_nothing:
            text = f"{quoted(sample.tool)} has a view, and returned empty content"
            trial.report(NO_FALLBACK, text, sample.reply.frame, subject=sample.name)


def _as_host(trial: Trial) -> None:
    listing = trial.connect_capable(HOST).list("tools", Options(trial.server.long_wait))
    frame = last_received(trial.session)
    views: dict[str, Json] = {}
    for tool in filter(_mentions_view, objects(dig(listing.result, "tools")) if listing.outcome == Outcome.OK else []):
        _judge_tool(trial, tool, frame)
        if uri := _view_of(tool):
            views.setdefault(uri, tool)
    if len(views) > _MOST_VIEWS:
        trial.server.notes.append(f"Tried {_MOST_VIEWS} of the {len(views):,} views.")
    for uri, tool in list(views.items())[:_MOST_VIEWS]:
        _read_view(trial, uri, tool, frame)


def _mistyped(ui: Any) -> str | None:
    """What is wrong with a `_meta.ui`, to follow "has"."""
    if not isinstance(ui, dict):
        return None if ui is None else f"{show_json(ui, 60)} as _meta.ui"
    for key, kind in _TYPES.items():
        if ui.get(key) is not None and not isinstance(ui[key], kind):
            return f"{show_json(ui[key], 60)} as _meta.ui.{key}"
    if any(each not in ("model", "app") for each in ui.get("visibility") or ()):
        return f"{show_json(ui['visibility'], 60)} as _meta.ui.visibility"
    for key in _DOMAINS:
        listed = dig(ui, "csp", key)
        if listed is not None and not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
            return f"{show_json(listed, 60)} as _meta.ui.csp.{key}"
    return None


def _judge_tool(trial: Trial, tool: Json, frame: Frame | None) -> None:
    ui, name = dig(tool, "_meta", "ui"), str(tool.get("name"))
    lead = f"the tool '{one_line(name, 80)}'"
    if flaw := _mistyped(ui):
        trial.report(DECLARATION, f"{lead} has {flaw}", frame, subject=name)
    elif (old := dig(tool, "_meta", _OLD_KEY)) not in (None, dig(ui, "resourceUri")):
        text = f"{lead} names the view {show_json(old, 80)} only under the deprecated key {_OLD_KEY}"
        trial.report(IGNORED, text, frame, cause="old", subject=name)
    elif dig(ui, "visibility") == []:
        trial.report(IGNORED, f"{lead} has an empty visibility, so nobody may call it", frame, subject=name)


def _read_view(trial: Trial, uri: str, tool: Json, listing: Frame | None) -> None:
    lead = f"the view {one_line(uri, 80)} of '{one_line(str(tool.get('name')), 80)}'"
    if not uri.startswith("ui://"):  # and not read, as the server might fetch it
        trial.report(VIEW_INVALID, f"{lead} does not have a ui:// URI", listing, cause="uri", subject=uri)
        return
    call = trial.ask("resources/read", {"uri": uri}, patient=True)
    contents = objects(dig(call.reply.result, "contents"))
    if rejected(call) and not wants_capability(call.reply):
        trial.report(VIEW_MISSING, f"{lead} cannot be read: {call.reply.describe()}", call, subject=uri)
    elif succeeded(call) and not contents:
        trial.report(VIEW_MISSING, f"{lead} was read with no contents", call, subject=uri)
    elif contents:
        view = next((each for each in contents if "mcp-app" in str(each.get("mimeType"))), contents[0])
        _judge_view(trial, lead, uri, tool, view, call)


def _judge_view(trial: Trial, lead: str, uri: str, tool: Json, view: Json, call: Call) -> None:
    from wirelab.check.probes.app_pages import blocked_in, is_html

    listed = next((each for each in trial.server.lists.get("resources", []) if each.get("uri") == uri), None)
    ui = dig(view, "_meta", "ui") or dig(listed, "_meta", "ui")
    page = str(view.get("text") or (bytes_of({"blob": view.get("blob")}) or b"").decode(errors="replace"))
    if re.sub(r'[\s"]|;\s*charset=[\w-]+', "", str(view.get("mimeType")).lower()) != VIEW_TYPE:
        text = f"{lead} has the type {show_json(view.get('mimeType'), 60)}"
        trial.report(VIEW_INVALID, text, call, cause="type", subject=uri)
    elif not is_html(page):
        trial.report(VIEW_INVALID, f"{lead} is not HTML: {show_json(page, 60)}", call, cause="html", subject=uri)
    elif flaw := _mistyped(ui):
        trial.report(DECLARATION, f"{lead} has {flaw}", call, subject=uri)
    elif key := next((k for k in ("csp", "permissions") if _is_lost(dig(tool, "_meta", "ui", k), dig(ui, k))), None):
        trial.report(IGNORED, f"{lead} has no {key}, and the tool's own is ignored", call, cause="place", subject=uri)
    else:
        for what in blocked_in(page, dig(ui, "csp") or {}):
            trial.report(BLOCKED, f"{lead} {what}", call, subject=uri)


def _is_lost(on_tool: Any, on_view: Any) -> bool:
    return isinstance(on_tool, dict) and any(value != [] for value in on_tool.values()) and not on_view
