"""Probes the `_meta` of stateless requests, the state that a tool hands out, and whether requests stand alone."""

import contextlib
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import quoted
from wirelab.check.probes.lists import listed_now, names_of
from wirelab.check.probes.server import Json, Sample, Server
from wirelab.check.probes.trial import Trial, code, finish, last_received, refused, succeeded
from wirelab.check.probes.unusual import must_serve
from wirelab.protocol.outcomes import MISSING_CAPABILITY, Outcome
from wirelab.protocol.rules import Rule
from wirelab.protocol.rules.stateless import STATELESS_ERROR
from wirelab.protocol.session import ConnectFailed
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, encode, objects
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, CLIENT_INFO, PROTOCOL_VERSION

family = ProbeFamily("Stateless requests")

META_UNCHECKED = family.rule(
    "meta-unchecked",
    "fail",
    "A request whose `_meta` lacks the revision or the client's capabilities is refused.",
    "Base protocol: _meta",
    "Answer -32602, and over HTTP 400.",
)
UNKNOWN_REVISION = family.variant(
    META_UNCHECKED,
    "fail",
    "A request of an unknown revision gets -32022, which lists the supported ones.",
    "Versioning: Protocol Version Negotiation",
    "Answer -32022 with data.supported.",
)
# A MUST, but a warning: the TypeScript SDK does this, and no client changes its revision once it has been served.
CHECKED_ONCE = family.variant(
    UNKNOWN_REVISION,
    "warn",
    "On stdio, that holds for later requests as it does for the first.",
    "Versioning: Protocol Version Negotiation",
)
KEEPS_STATE = family.rule(
    "keeps-state",
    "fail",
    "A request needs none before it.",
    "Base protocol: Statelessness",
    "Take all that a request needs from the request itself.",
)
LIST_VARIES = family.variant(
    KEEPS_STATE, "fail", "Tools, resources and prompts are the same on every connection.", "Tools: Capabilities"
)

HEADER_MISMATCH_CODE = -32020
FUTURE = "2099-01-01"


STATE_UNCHECKED = family.rule(
    "state-unchecked",
    "warn",
    "An altered `requestState` is refused.",
    "Multi Round-Trip Requests: Server Requirements (Basic Workflow)",
    "Sign or encrypt requestState. This is a MUST if it affects access or logic, which a client cannot see.",
)

_MOST_TOOLS = 3  # the state is made by the SDK, so a few tools show what all would


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    if not server.stateless:
        return
    rule = CHECKED_ONCE if server.on_stdio and _listed(server) else UNKNOWN_REVISION
    yield Probe("a stateless request of an unknown revision", partial(_unknown_revision, rule))
    yield Probe("a request whose _meta lacks clientCapabilities", _without_capabilities)
    yield Probe("a request whose _meta lacks protocolVersion", _without_revision)
    yield Probe("a request whose _meta lacks the optional clientInfo", _without_info)


@family.probes(Stage.CHANGES)
def after_calls(server: Server) -> Iterator[Probe]:
    if server.stateless and server.streamable and server.samples:
        yield Probe("listing again after calls", _after_calls)


@family.probes(Stage.CLIENTS)
def apart(server: Server) -> Iterator[Probe]:
    if server.stateless and (kinds := _listed(server)) and not _was_seen_to_keep_no_state(server, kinds):
        yield Probe(
            f"{kinds[0]}/list on a new connection, with no server/discover first", partial(_undiscovered, kinds)
        )


def _was_seen_to_keep_no_state(server: Server, kinds: list[str]) -> bool:
    """Whether a stdio server listed its tools before `server/discover`, and the other era's process listed the same."""
    if server.early_tools is None or "tools" not in kinds:
        return False
    others = [era.lists for era in server.access.eras if not era.stateless and era.lists]

    def agrees(lists: dict[str, list[Json]], kind: str) -> bool:
        return kind in lists and names_of(kind, lists[kind]) == names_of(kind, server.lists[kind])

    return agrees({"tools": server.early_tools}, "tools") and any(
        all(agrees(lists, kind) for kind in kinds) for lists in others
    )


def must_refuse(trial: Trial, call: Call, rule: Rule, wanted: int, cause: str = "", title: str = "") -> bool:
    """True if it was refused in the prescribed way."""
    title, status = title or trial.probe.title, call.reply.status
    if call.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
        trial.report(rule, f"{title} was served, not refused with {wanted}", call, cause=cause)
    elif status in DENIALS or (wanted == HEADER_MISMATCH_CODE and 400 <= status < 500 and call.reply.error is None):
        return False  # an intermediary may refuse with a status alone
    elif refused(call) and str(code(call)) != str(wanted):
        trial.report(rule, f"{title} did not get {wanted}: {call.reply.describe()}", call, cause=cause)
    elif refused(call) and trial.server.streamable and status != 400:
        trial.report(STATELESS_ERROR, f"{title} got HTTP {status}, not 400", call, cause="status")
    return refused(call) and str(code(call)) == str(wanted)


def _unknown_revision(if_served: Rule, trial: Trial) -> None:
    headers = {"mcp-protocol-version": FUTURE}
    call = trial.ask(trial.server.ordinary, {"_meta": {PROTOCOL_VERSION: FUTURE}}, headers=headers)
    rule, title = if_served if succeeded(call) else UNKNOWN_REVISION, "a stateless request of an unknown revision"
    if not must_refuse(trial, call, rule, -32022, "revision", title):
        return  # whether a first request fares better is then for a new process to show
    if not dig(call.reply.error, "data", "supported"):
        trial.report(STATELESS_ERROR, "the error -32022 lacks data.supported", call, cause="-32022")
    transcript = trial.session.transcript
    if (first := transcript.messages("sent")[0].message)["method"] == "tools/list":
        replies = (frame.message for frame in transcript.messages("received") if frame.is_reply)
        result = next((reply.get("result") for reply in replies if reply.get("id") == first["id"]), None)
        trial.server.early_tools = objects(result.get("tools")) if isinstance(result, dict) else None


def _without(trial: Trial, key: str) -> Call:
    call = trial.prepare(trial.server.ordinary, {})
    call.message["params"] = {
        "_meta": {name: value for name, value in call.message["params"]["_meta"].items() if name != key}
    }
    call.data = encode(call.message)
    return finish(call)


def _without_capabilities(trial: Trial) -> None:
    must_refuse(trial, _without(trial, CLIENT_CAPABILITIES), META_UNCHECKED, -32602, "_meta")


def _without_info(trial: Trial) -> None:
    must_serve(trial, _without(trial, CLIENT_INFO))


def _without_revision(trial: Trial) -> None:
    """A server of both eras may take the request for an older client's, and serve or refuse it in that way."""
    call = _without(trial, PROTOCOL_VERSION)
    if dig(call.reply.result, "resultType") or code(call) == -32602:
        must_refuse(trial, call, META_UNCHECKED, -32602, "_meta")


def _listed(server: Server) -> list[str]:
    kinds = ("tools", "prompts", "resources")
    return [kind for kind in kinds if kind in server.lists and f"{kind}/list" not in server.costly]


def _report_varying(trial: Trial, kind: str, listings: list[frozenset[str] | None], how: str) -> None:
    """A list may change over time, so it counts only if it goes back to what it was."""
    states = [state for state, _ in groupby(each for each in listings if each is not None)]
    if len(set(states)) < len(states):
        varying = one_line(show_json(sorted(frozenset.union(*states) - frozenset.intersection(*states))))
        text = f"{kind}/list {how}: {varying} is listed on only some"
        trial.report(LIST_VARIES, text, last_received(trial.session), cause="varies", subject=kind)


def _undiscovered(kinds: list[str], trial: Trial) -> None:
    server = trial.server
    second = trial.session = trial.new_session().open_transport()
    if server.on_stdio:  # the first request of a process, which would cost too much to start for this alone
        _unknown_revision(UNKNOWN_REVISION, trial)
    call = trial.ask(f"{kinds[0]}/list", {}, patient=True)
    if refused(call) and server.on_stdio:  # that request may be to blame
        second.close()
        second = trial.session = trial.new_session().open_transport()
        trial.owed.clear()
        call = trial.ask(f"{kinds[0]}/list", {}, patient=True)
    if refused(call):
        trial.report(
            KEEPS_STATE, f"{kinds[0]}/list fails unless server/discover came first: {call.reply.describe()}", call
        )
    if not succeeded(call):
        return
    seen = {kind: [names_of(kind, server.lists[kind]), listed_now(trial, kind)] for kind in kinds}
    if not server.on_stdio:  # each request may reach another replica
        seen[kinds[0]] += [listed_now(trial, kinds[0]) for _ in range(2)]
    if not (differing := [kind for kind in kinds if len({*seen[kind]} - {None}) > 1]):
        return
    if server.on_stdio:
        second.close()  # it may hold a lock
    third = trial.session = trial.new_session(timeout=server.opening_wait).open()
    for kind in differing:
        later = [
            listed_now(trial, kind, each) for each in ([third] if server.on_stdio else [third, second, third, second])
        ]
        _report_varying(trial, kind, seen[kind] + later, "varies by connection")


def _after_calls(trial: Trial) -> None:
    """A change that a call makes for everyone is fair, so the list is compared with that of a new connection."""
    for kind in _listed(trial.server):
        if (now := listed_now(trial, kind)) != names_of(kind, trial.server.lists[kind]):
            with contextlib.suppress(ConnectFailed), trial.new_session().open() as fresh:
                listings = [now, listed_now(trial, kind, fresh), listed_now(trial, kind)]
                _report_varying(trial, kind, listings, "was changed by calls, for their connection alone")


@family.probes(Stage.AFTER_CALLS)
def with_tools(server: Server) -> Iterator[Probe]:
    needy = [each for each in server.samples if dig(each.reply.error, "code") == MISSING_CAPABILITY]
    for sample in needy[:_MOST_TOOLS] if server.stateless else ():
        yield Probe(
            f"a call of {quoted(sample.tool)} that needs input",
            partial(_needs_input, sample),
            risky=True,
            tool=sample.name,
        )


def _needs_input(sample: Sample, trial: Trial) -> None:
    if not isinstance(needed := dig(sample.reply.error, "data", "requiredCapabilities"), dict):
        return
    params = sample.params | {"_meta": {CLIENT_CAPABILITIES: needed}}
    asked = trial.call_tool(params).reply.result
    trial.call_tool(sample.params)  # the rules see whether it has remembered the capabilities
    state, questions = dig(asked, "requestState"), dig(asked, "inputRequests")
    if not (isinstance(state, str) and state and isinstance(questions, dict)):
        return
    if all(dig(question, "method") == "elicitation/create" for question in questions.values()):
        middle = len(state) // 2
        altered = state[:middle] + ("1" if state[middle] == "0" else "0") + state[middle + 1 :]
        answers = {key: {"action": "decline"} for key in questions}
        call = trial.call_tool(params | {"requestState": altered, "inputResponses": answers})
        if succeeded(call) and dig(call.reply.result, "resultType") != "input_required":
            trial.report(STATE_UNCHECKED, f"the tool {quoted(sample.tool)} accepted an altered requestState", call)
