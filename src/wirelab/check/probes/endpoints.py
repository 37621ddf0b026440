"""Probes the HTTP endpoint: methods, headers, Origin and CORS."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter
from urllib.parse import urlsplit

from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.malformed import HTTP_500
from wirelab.check.probes.server import Server
from wirelab.check.probes.trial import ONE_OFF, Trial, carries_headers, last_head, succeeded
from wirelab.oracles.sdks import EXPRESS_HOST_REFUSAL
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.session.reply import ConnectFailed, describe_status
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut
from wirelab.protocol.transports.http_transport import HttpTransport
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.transports.sse import SseTransport
from wirelab.protocol.wire.frames import Exchange, Frame

family = ProbeFamily("The HTTP endpoint")

ORIGIN = family.rule(
    "origin-unchecked",
    "fail",
    "A request from a foreign `Origin` is refused.",
    "Transports: Security Warning",
    "Compare Origin with a list of whole origins, and answer 403: otherwise any web page can call the server.",
)
# A MUST, but a warning: this is what the TypeScript SDK's Express app does, and no web page gains by it.
ORIGIN_BEHIND_HOST = family.variant(
    ORIGIN,
    "warn",
    "That holds too where the SDK's check of `Host`, and the browser's of CORS, keep web pages out.",
    "Transports: Security Warning",
    "Add middleware that answers 403 to a foreign Origin.",
)
ORIGIN_STATUS = family.rule(
    "origin-status",
    "fail",
    "From 2025-11-25, the refusal of an `Origin` is a 403.",
    "Transports: Security Warning",
    "Answer 403 Forbidden.",
)
HOST = family.rule(
    "host-unchecked",
    "warn",
    "A server on loopback refuses a foreign `Host`.",
    "",
    "Allow only the server's own host names, against DNS rebinding.",
)
CORS = family.rule(
    "cors-incomplete",
    "warn",
    "A server that lets a web page in also lets it send and read MCP's headers.",
    "Fetch Standard: CORS protocol",
    "Allow Mcp-Session-Id and MCP-Protocol-Version, and put Mcp-Session-Id in Access-Control-Expose-Headers.",
)
VERSION_HEADER = family.rule(
    "version-header",
    "fail",
    "An unsupported `MCP-Protocol-Version` gets 400. In 2026-07-28, so does one that is missing or unlike the body.",
    "Transports: Protocol Version Header",
    "Check the header on every request after initialize.",
)
GET_METHOD = family.rule(
    "get-method",
    "fail",
    "GET gives an event stream or 405.",
    "Transports: Listening for Messages from the Server",
    "If you offer no stream, answer 405: clients take anything else for a broken connection.",
)
STREAM_LEFT_OPEN = family.rule(
    "stream-left-open",
    "warn",
    "A POST's stream ends after its reply.",
    "Transports: Sending Messages to the Server",
    "End the response: each open one holds a connection, and some clients wait for its end.",
)

_FOREIGN = "wirelab.invalid"
_HEAD_WAIT = 1.0  # seconds; short, as a server may rightly hold a stream's head back until it has an event


@family.probes(Stage.BAD_INPUT)
def shared(server: Server) -> Iterator[Probe]:
    if server.on_stdio or not server.answered:
        return
    if server.streamable:
        yield Probe("a POST that is read to its end", _stream_ends)
    if server.streamable and not server.stateless:
        if has(server.revision, Feature.VERSION_HEADER):
            yield Probe("a nonsense MCP-Protocol-Version header", _version_header)
        yield Probe("a GET whose stream is then dropped", _get)
    for method in ("OPTIONS", "PUT", "PATCH"):
        yield Probe(f"an HTTP {method}", partial(_other_method, method), True, "HTTP method")
    if server.streamable:
        for header in ("accept", "content-type", *([] if server.stateless else ["mcp-session-id"])):
            yield Probe(f"a POST with no {header.title()} header", partial(_without, header), True, "missing header")


@family.probes(Stage.SEPARATE)
def apart(server: Server) -> Iterator[Probe]:
    if not server.on_stdio and server.answered:
        yield Probe("a foreign Origin", _origin)
        if server.streamable and not server.stateless:
            yield Probe("a client in a web page", _cors)


def bare_request(session: Session, method: str, url: str, headers: Headers, wait: float) -> Exchange | None:
    """Any request with no body. A stream is dropped as soon as its head has come."""
    assert isinstance(session.transport, HttpTransport)
    deadline = perf_counter() + wait
    with contextlib.suppress(Disconnected, TimedOut):
        response = session.transport.channel.request(method, url, ONE_OFF, headers, deadline)
        if response.head(deadline).content_type != EVENT_STREAM:
            with contextlib.suppress(Disconnected, TimedOut):
                response.drain(deadline)
        response.close()
        return response.exchange
    return None


def in_session(session: Session, method: str, changes: Headers | None = None) -> Exchange | None:
    """A GET or DELETE as a client would send it, but for `changes`."""
    accept = EVENT_STREAM if method == "GET" else f"application/json, {EVENT_STREAM}"
    headers = {**session.headers(None, PLAIN), "accept": accept, "mcp-session-id": session.session_id}
    return bare_request(session, method, session.address.url, {**headers, **(changes or {})}, _HEAD_WAIT)


def _stream_ends(trial: Trial) -> None:
    if trial.session.patience_after_reply < 1:  # the session has met such a stream; see whether it does again
        trial.session.patience_after_reply = 1.0
        call = trial.ask(trial.server.ordinary, {})
        if trial.session.patience_after_reply < 1:
            trial.report(STREAM_LEFT_OPEN, "a POST's event stream stays open after the reply", call)


def _version_header(trial: Trial) -> None:
    call = trial.ask(trial.server.ordinary, {}, headers={"mcp-protocol-version": "1999-01-01"}, owed=False)
    if call.reply.status and call.reply.status != 400:
        text = f"a request with MCP-Protocol-Version: 1999-01-01 got HTTP {call.reply.status}, not 400"
        trial.report(VERSION_HEADER, text, call)


def _get(trial: Trial) -> None:
    session = trial.session
    # No head in time is no fault: some servers hold it back until they have an event. 409 refuses a second stream.
    exchange = in_session(session, "GET")
    if (
        exchange
        and exchange.status not in (405, 409)
        and (exchange.status, exchange.content_type) != (200, EVENT_STREAM)
    ):
        trial.report(
            GET_METHOD, f"GET gave neither an event stream nor 405: {describe_status(exchange)}", last_head(session)
        )


def _other_method(method: str, trial: Trial) -> None:
    session = trial.session
    exchange = bare_request(session, method, session.address.url, session.headers(None, PLAIN), _HEAD_WAIT)
    if exchange and exchange.status == 500:
        trial.report(HTTP_500, f"an HTTP {method} got 500, not 405", last_head(session), cause="method")


def _without(header: str, trial: Trial) -> None:
    call = trial.ask(trial.server.heartbeat, {}, headers={header: None}, owed=False)
    if call.reply.status >= 500:
        trial.report(HTTP_500, f"{trial.probe.title} got HTTP {call.reply.status}", call, cause="header")


def _connects_with(trial: Trial, headers: dict[str, str]) -> tuple[bool, Session, list[Frame]]:
    """Whether a client with these headers is served, its closed session, and the heads of its first exchange."""
    with trial.new_session(headers=headers | ONE_OFF) as session, contextlib.suppress(ConnectFailed):
        session.open()
    heads = [frame for frame in session.transcript.frames if frame.kind == "http"]
    return bool(session.greeting.frame), session, heads[:2]


def _origin(trial: Trial) -> None:
    """The names are only ever sent as header values."""
    server = trial.server
    url = urlsplit(server.access.address.url)
    host_refusal = _foreign_host(trial) if server.on_loopback else b""
    lookalikes = f"http://localhost.{_FOREIGN}", f"{url.scheme}://{url.hostname}.{_FOREIGN}"
    for origin in (f"https://{_FOREIGN}", *lookalikes, "null"):
        served, session, heads = _connects_with(trial, {"origin": origin})
        # On SSE, the stream alone gives the session away.
        if served or (isinstance(session.transport, SseTransport) and session.transcript.messages("sent")):
            text = f"a client with the foreign Origin {origin} was served"
            if EXPRESS_HOST_REFUSAL in host_refusal and _keeps_pages_out(trial, origin, heads):
                trial.found.append(replace(ORIGIN_BEHIND_HOST.broken(text, *heads), origin="sdk"))
            else:
                trial.report(ORIGIN, text, *heads)
            break
        refusal = last_head(session)
        status = refusal.exchange.status if refusal and refusal.exchange else 403
        if status != 403 and server.streamable and has(server.revision, Feature.ORIGIN_403):
            trial.report(ORIGIN_STATUS, f"a foreign Origin was refused with HTTP {status}, not 403", *heads)
    else:
        _origin_later(trial)


def _foreign_host(trial: Trial) -> bytes:
    """Gives the body of the refusal, if there is one."""
    served, session, heads = _connects_with(trial, {"host": _FOREIGN})
    if served:
        trial.report(HOST, f"a request with the Host {_FOREIGN} was served", *heads)
    return b"" if served else b"".join(frame.data for frame in session.transcript.messages("received"))


def _keeps_pages_out(trial: Trial, origin: str, heads: list[Frame]) -> bool:
    """A page may POST only with the leave of CORS, or with a Content-Type that needs none."""
    has_leave = any("access-control-allow-origin" in each.exchange.response_headers for each in heads if each.exchange)
    as_text = {"origin": origin, "content-type": "text/plain; x=application/json"}
    return trial.server.streamable and not has_leave and not _connects_with(trial, as_text)[0]


def _origin_later(trial: Trial) -> None:
    if trial.server.stateless:
        return
    foreign = {"origin": f"https://{_FOREIGN}"}
    with trial.connect() as session:
        call = trial.ask(trial.server.heartbeat, {}, headers=foreign, owed=False)
        if succeeded(call) and carries_headers(session):
            trial.report(ORIGIN, "a foreign Origin is refused on connecting, but served within a session", call)
        elif trial.server.streamable and (stream := in_session(session, "GET", foreign)) and stream.status == 200:
            trial.report(ORIGIN, "a foreign Origin is refused on POST, but served on GET", last_head(session))


def _cors(trial: Trial) -> None:
    page = {"origin": "http://localhost:6274"}
    session = trial.connect()
    needed = [*(["mcp-session-id"] if session.session_id else []), *session.headers(None, PLAIN)]
    asking = {"access-control-request-method": "POST", "access-control-request-headers": ",".join(needed)}
    preflight = bare_request(session, "OPTIONS", session.address.url, page | asking, _HEAD_WAIT)
    if not (preflight and "access-control-allow-origin" in preflight.response_headers):
        return

    def lacks(exchange: Exchange, header: str, name: str) -> bool:
        return not {name, "*"} & {each.strip() for each in exchange.response_headers.get(header, "").lower().split(",")}

    if refused := [name for name in needed if lacks(preflight, "access-control-allow-headers", name)]:
        trial.report(CORS, f"CORS is on, but a web page may not send {refused[0].title()}", last_head(session))
    elif session.session_id:
        served, other, heads = _connects_with(trial, page)
        opening = other.greeting.exchange
        if served and opening and lacks(opening, "access-control-expose-headers", "mcp-session-id"):
            trial.report(CORS, "CORS is on, but a web page cannot read Mcp-Session-Id", *heads)
