"""Probes the `_meta` and the headers that stateless requests carry."""

from collections.abc import Iterator
from functools import partial

from wirelab._util.text import one_line, show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.endpoints import VERSION_HEADER
from wirelab.check.probes.errors import STATELESS_ERROR
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import Trial, code, finish, refused, succeeded
from wirelab.check.probes.unusual import must_serve
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules import Rule
from wirelab.protocol.session import Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.wire.codec import dig, encode, objects
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, CLIENT_INFO, PROTOCOL_VERSION

family = ProbeFamily("Stateless requests")

META_UNCHECKED = family.rule(
    "meta-unchecked",
    "fail",
    "A request with an unknown revision, or without the required `_meta`, is refused.",
    "Base protocol: _meta",
    "Answer -32022 with data.supported for the revision, and -32602 for a missing field.",
)
HEADER_MISMATCH = family.rule(
    "header-mismatch",
    "fail",
    "`Mcp-Method`, `Mcp-Name` and `Mcp-Param-*` must be present and equal to the body.",
    "Streamable HTTP: Server Validation",
    "Compare each header with the body, after decoding base64, and answer 400 with -32020: gateways trust them.",
)
KEEPS_STATE = family.rule(
    "keeps-state",
    "fail",
    "A request needs none before it, and lists are the same on every connection.",
    "Base protocol: Statelessness",
    "Take all that a request needs from the request itself.",
)

_FUTURE = "2099-01-01"


@family.probes(Stage.REQUESTS)
def shared(server: Server) -> Iterator[Probe]:
    if not server.stateless:
        return
    yield Probe("a stateless request of an unknown revision", _unknown_revision)
    yield Probe("a request whose _meta lacks clientCapabilities", _without_capabilities)
    yield Probe("a request whose _meta lacks the optional clientInfo", _without_info)
    if not server.streamable:
        return
    yield Probe("an MCP-Protocol-Version header unlike the body", _other_version)
    for title, value in (("no Mcp-Method header", None), ("an Mcp-Method header unlike the body", "prompts/get")):
        yield Probe(title, partial(mismatched, server.ordinary, {}, {"mcp-method": value}))
    for kind, method, key in (("resources", "resources/read", "uri"), ("prompts", "prompts/get", "name")):
        for item in server.lists.get(kind, [])[:1]:
            params = {key: item.get(key)}
            yield Probe("no Mcp-Name header", partial(mismatched, method, params, {"mcp-name": None}))
            yield Probe(
                "an Mcp-Name header unlike the body", partial(mismatched, method, params, {"mcp-name": "other"})
            )


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    if server.stateless and (kind := next((kind for kind in ("tools", "prompts") if kind in server.lists), None)):
        yield Probe(f"{kind}/list on a new connection, with no server/discover first", partial(_undiscovered, kind))


def must_refuse(trial: Trial, call: Call, rule: Rule, wanted: int, cause: str = "") -> bool:
    """True if it was refused in the prescribed way."""
    title, status = trial.probe.title, call.reply.status
    if call.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
        trial.report(rule, f"{title} was served, not refused with {wanted}", call, cause=cause)
    elif refused(call) and str(code(call)) != str(wanted):
        trial.report(rule, f"{title} did not get {wanted}: {call.reply.describe()}", call, cause=cause)
    elif refused(call) and trial.server.streamable and status != 400:
        trial.report(STATELESS_ERROR, f"{title} got HTTP {status}, not 400", call, cause="status")
    return refused(call) and str(code(call)) == str(wanted)


def _unknown_revision(trial: Trial) -> None:
    headers = {"mcp-protocol-version": _FUTURE}
    call = trial.ask(trial.server.ordinary, {"_meta": {PROTOCOL_VERSION: _FUTURE}}, headers=headers)
    if must_refuse(trial, call, META_UNCHECKED, -32022, "revision") and not dig(call.reply.error, "data", "supported"):
        trial.report(STATELESS_ERROR, "the error -32022 lacks data.supported", call, cause="-32022")


def _without(trial: Trial, key: str) -> Call:
    call = trial.prepare(trial.server.ordinary, {})
    call.message["params"] = {
        "_meta": {name: value for name, value in call.message["params"]["_meta"].items() if name != key}
    }
    call.data = encode(call.message)
    return finish(call)


def _without_capabilities(trial: Trial) -> None:
    must_refuse(trial, _without(trial, CLIENT_CAPABILITIES), META_UNCHECKED, -32602, "capabilities")


def _without_info(trial: Trial) -> None:
    must_serve(trial, _without(trial, CLIENT_INFO))


def _other_version(trial: Trial) -> None:
    call = trial.ask(trial.server.ordinary, {}, headers={"mcp-protocol-version": _FUTURE})
    if succeeded(call):
        trial.report(VERSION_HEADER, f"a request with MCP-Protocol-Version: {_FUTURE} was served, not refused", call)


def mismatched(method: str, params: dict[str, object], headers: dict[str, str | None], trial: Trial) -> None:
    must_refuse(trial, trial.ask(method, params, headers=headers, patient=True), HEADER_MISMATCH, -32020)


def _undiscovered(kind: str, trial: Trial) -> None:
    def names(session: Session) -> set[str] | None:
        reply = session.list(kind)
        return (
            {str(item.get("name")) for item in objects(dig(reply.result, kind))}
            if reply.outcome == Outcome.OK
            else None
        )

    trial.session = trial.new_session().open_transport()
    call = trial.ask(f"{kind}/list", {}, patient=True)
    if refused(call):
        trial.report(KEEPS_STATE, f"{kind}/list fails unless server/discover came first: {call.reply.describe()}", call)
    if not succeeded(call):
        return
    first = {str(item.get("name")) for item in trial.server.lists[kind]}
    listings = [names(trial.session) for _ in range(1 if trial.server.on_stdio else 3)]
    if all(listing in (None, first) for listing in listings):
        return
    # The list may have changed since, so only connections made from now on are compared with each other.
    trial.session.close()
    trial.session = trial.new_session().open()
    distinct = [listing for listing in [*listings, names(trial.session)] if listing is not None]
    if varying := sorted(set.union(*distinct) - set.intersection(*distinct)):
        text = f"{kind}/list varies by connection: {one_line(show_json(varying))} is listed on only some"
        trial.report(KEEPS_STATE, text, call, cause="varies")
