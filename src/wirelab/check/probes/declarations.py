"""Holds a server to what it says of itself: read-only tools, change notifications, links and sizes."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from wirelab._util.text import one_line
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted, with_text
from wirelab.check.probes.features import RESOURCE_MISMATCH
from wirelab.check.probes.lists import LIST_UNSTABLE, LISTED_UNUSABLE, listed_now, names_of
from wirelab.check.probes.server import Json, Sample, Server
from wirelab.check.probes.trial import Trial, hears_soon, last_received, new_mark, refused, succeeded, wants_capability
from wirelab.explore.tool_choice import is_read_only
from wirelab.oracles.rules import ANNOTATION
from wirelab.protocol.session.call import Call
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.content import bytes_of
from wirelab.protocol.wire.envelopes import LISTS

family = ProbeFamily("What the server says of itself")

WRITES = family.variant(
    ANNOTATION, "warn", "A tool with `readOnlyHint` changes nothing that another tool or a resource shows.", ""
)
NO_UPDATE = family.rule(
    "update-unsent",
    "warn",
    "A server that offers subscriptions tells a subscriber when a tool has changed the resource.",
    "Resources: Subscriptions",
    "Send notifications/resources/updated after each change, or stop declaring `subscribe`.",
)
WRONG_SIZE = family.variant(
    RESOURCE_MISMATCH, "warn", "A resource's `size` is the number of its bytes.", "", "Count bytes, before any base64."
)

_MOST = 6  # of each kind of thing, as every tool is tried against every read
_KEEPS_HISTORY = re.compile(r"log|histor|audit|recent|stat(?!e)|metric|usage|trace|event|cache|debug", re.I)
_Read = tuple[str, str, Json]  # its name, a method and params


def _uris(server: Server) -> list[str]:
    return [each["uri"] for each in server.lists.get("resources", []) if isinstance(each.get("uri"), str)][:_MOST]


@family.probes(Stage.FEATURES)
def without_tools(server: Server) -> Iterator[Probe]:
    for resource in [each for each in server.lists.get("resources", []) if type(each.get("size")) is int][:2]:
        uri = str(resource.get("uri"))
        yield Probe(f"measuring {one_line(uri, 80)}", partial(_size, resource), cause="read", subject=uri)


@family.probes(Stage.CHANGES)
def after_calls(server: Server) -> Iterator[Probe]:
    if not server.samples:
        return
    if not server.stateless and any(server.declares(kind, "listChanged") for kind in ("tools", "resources", "prompts")):
        yield Probe("listing again after calls", _changed_lists)
    links = {
        block["uri"]: sample
        for sample in server.working
        for block in objects(dig(sample.reply.result, "content"))
        if block.get("type") == "resource_link" and isinstance(block.get("uri"), str)
    }
    # A client may open a file or a web address by itself, and a removal may have taken the thing away since.
    for uri in [each for each in links if server.declares("resources") and not re.match(r"https?:|file:", each)][:2]:
        yield Probe(f"following a link of {quoted(links[uri].tool)}", partial(_link, links[uri]), tool=links[uri].name)


@family.probes(Stage.AFTER_CALLS)
def with_tools(server: Server) -> Iterator[Probe]:
    from_name = [each for each in server.quick if is_read_only(each.tool) and _sounds_like_writing(each)]
    takes_text = [each for each in server.quick if is_read_only(each.tool) and each not in from_name]
    takes_text = [each for each in takes_text if with_text(server, each, "a") != each.params]
    if from_name or takes_text:
        yield Probe("calls of read-only tools, between reads", partial(_read_only, from_name[:_MOST], takes_text))
    writers = [each for each in server.quick if not is_read_only(each.tool)]
    if writers and _uris(server) and server.declares("resources", "subscribe") and not server.stateless:
        yield Probe("calls while subscribed to resources", partial(_updates, writers[:_MOST]))


def _sounds_like_writing(sample: Sample) -> bool:
    from wirelab.explore.operations import Role

    return bool(sample.found and sample.found.operation.role in (Role.MAKE, Role.CHANGE, Role.REMOVE))


def _size(resource: Json, trial: Trial) -> None:
    call = trial.ask("resources/read", {"uri": resource.get("uri")}, patient=True)
    contents = objects(dig(call.reply.result, "contents"))
    if len(contents) != 1 or (content := bytes_of(contents[0])) is None:
        return
    # Line endings and encodings change a size a little, and the resource may have changed since it was listed.
    is_far = max(len(content), resource["size"]) > 1.25 * min(len(content), resource["size"]) + 16
    if is_far and resource in objects(dig(trial.ask("resources/list", {}).reply.result, "resources")):
        text = f"{trial.probe.subject} is listed with {resource['size']:,} bytes, and has {len(content):,}"
        trial.report(WRONG_SIZE, text, call, cause="size")


def _link(sample: Sample, trial: Trial) -> None:
    """The tool is called again, so that its link is a fresh one."""
    call = trial.call_tool(sample.params)
    blocks = [each for each in objects(dig(call.reply.result, "content")) if each.get("type") == "resource_link"]
    for uri in [str(each.get("uri")) for each in blocks if not re.match(r"https?:|file:", str(each.get("uri")))][:1]:
        read = trial.ask("resources/read", {"uri": uri}, patient=True)
        if refused(read) and not wants_capability(read.reply):
            text = f"{quoted(sample.tool)} links to {one_line(uri, 80)}, which cannot be read: {read.reply.describe()}"
            trial.report(LISTED_UNUSABLE, text, call, read, cause="link")


def _can_hear(trial: Trial) -> bool:
    """Whether a notification outside any request has a way to this client."""
    exchanges = (frame.exchange for frame in trial.session.transcript.frames if frame.exchange)
    return not trial.server.streamable or any(each.method == "GET" and each.status == 200 for each in exchanges)


def _was_told(trial: Trial, method: str, since: int = 0) -> bool:
    """Waits a moment, as a server may gather its changes."""
    return hears_soon(trial.session, method, since, trial.server.short_wait / 2)


def _changed_lists(trial: Trial) -> None:
    server, session = trial.server, trial.session
    for kind in [each for each in server.lists if server.declares(each, "listChanged")]:
        method = LISTS[kind][0]
        # A connection that was made anew, after a crash, has not seen the first list.
        was_first = any(dig(each.message, "method") == method for each in session.transcript.messages("sent"))
        if method in server.costly or not was_first or not _can_hear(trial):
            continue
        before, now = names_of(kind, server.lists[kind]), listed_now(trial, kind)
        if now is not None and (changed := before ^ now) and not _was_told(trial, f"notifications/{kind}/list_changed"):
            text = f"{method} gained or lost '{one_line(min(changed), 80)}', and the declared list_changed never came"
            trial.report(LIST_UNSTABLE, text, last_received(session), cause="silent", subject=method)


def _reads(server: Server) -> list[_Read]:
    """What shows the server's data, and needs no argument. A record of calls is meant to change with each."""
    tools = [each for each in server.quick if not each.arguments and not _sounds_like_writing(each)]
    tools = [each for each in tools if is_read_only(each.tool) or (each.found and each.found.operation.reads)]
    reads = [(quoted(each.tool), "tools/call", each.params) for each in tools[: 2 * _MOST]]
    reads += [(one_line(uri, 80), "resources/read", {"uri": uri}) for uri in _uris(server)]
    return [each for each in reads if not _KEEPS_HISTORY.search(each[0])]


def _look(trial: Trial, read: _Read) -> Call:
    return trial.ask(read[1], read[2], patient=True)


def _seen(call: Call) -> Any:
    return dig(call.reply.result, "content") or dig(call.reply.result, "contents")


def _read_only(sound_like_writers: list[Sample], others: list[Sample], trial: Trial) -> None:
    server, reads = trial.server, _reads(trial.server)
    marks = {new_mark(): each for each in [*sound_like_writers, *others[: 2 * _MOST]] if reads}
    calls = {mark: trial.call_tool(with_text(server, sample, mark)) for mark, sample in marks.items()}
    for read in reads:
        shown = _look(trial, read)
        for mark in [each for each in marks if each in str(_seen(shown)) and succeeded(calls[each])]:
            sample = marks.pop(mark)
            text = f"{quoted(sample.tool)} has readOnlyHint: true, but {read[0]} then shows what it was sent"
            trial.report(WRITES, text, calls[mark], shown, subject=sample.name)
    for sample in [each for each in marks.values() if each in sound_like_writers]:
        if read_ := next((each for each in reads if _is_changed_by(trial, sample, each)), None):
            text = f"{quoted(sample.tool)} has readOnlyHint: true, but each call changes what {read_[0]} shows"
            trial.report(WRITES, text, *trial.owed[-3:], subject=sample.name)


def _is_changed_by(trial: Trial, sample: Sample, read: _Read) -> bool:
    """Twice in a row, with two reads each time to show that it does not change by itself."""
    for _ in range(2):
        before = _seen(_look(trial, read))
        if before != _seen(_look(trial, read)):
            return False
        trial.call_tool(sample.params)
        if before == _seen(_look(trial, read)):
            return False
    return True


def _updates(writers: list[Sample], trial: Trial) -> None:
    server = trial.server
    uris = [
        uri for uri in _uris(server) if _can_hear(trial) and succeeded(trial.ask("resources/subscribe", {"uri": uri}))
    ]
    reads: list[_Read] = [(uri, "resources/read", {"uri": uri}) for uri in uris]
    seen, marks = len(trial.session.transcript.frames), {new_mark(): each for each in writers}
    before = [_seen(_look(trial, read)) for read in reads]
    calls = {mark: trial.call_tool(with_text(server, sample, mark)) for mark, sample in marks.items() if reads}
    for read, old in zip(reads, before, strict=True):
        if _seen(shown := _look(trial, read)) == old or _KEEPS_HISTORY.search(read[0]):
            continue
        changer = next((marks[mark] for mark in calls if mark in str(_seen(shown))), None)
        changer = changer or next((each for each in writers if _is_changed_by(trial, each, read)), None)
        if changer and not _was_told(trial, "notifications/resources/updated", seen):
            text = f"{quoted(changer.tool)} changed {one_line(read[0], 80)}, and its subscriber was not told"
            trial.report(NO_UPDATE, text, shown, subject=read[0])
            break
    # The subscriptions stay, as an update may still be on its way.
