"""The Streamable HTTP transport, with sessions for the handshake era and none for the stateless one."""

import base64
import itertools
import secrets
import threading
from collections import deque
from typing import Any

from services.broken import methods, rpc
from services.broken.exchange import HANDSHAKE_REVISIONS, META, STATELESS_REVISION, Json, Peer, RpcError
from services.broken.faults import die_if, on, used_up
from services.broken.web import Handler, Refusal

_STATELESS_STATUS = {-32601: 404, -32600: 400, -32602: 400, -32020: 400, -32021: 400, -32022: 400}
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_COOKIE = "replica=b"
_numbers = itertools.count(1)


class _Session:
    def __init__(self, owner: str | None) -> None:
        self.id = str(next(_numbers)) if on("guessable-session") else secrets.token_hex(16)
        if on("session-id-with-space"):
            self.id = f"session {self.id}"
        self.owner = owner
        self.peer = Peer()
        self.listener: Handler | None = None
        self.has_listened = False
        self.requests = itertools.count(1)
        self.streams: dict[str, _Response] = {}
        self.events: deque[tuple[str, Any]] = deque(maxlen=200)


_sessions: dict[str, _Session] = {}


class _Response:
    """The answer to one POST: plain JSON, or a stream once something has to go before the reply."""

    def __init__(self, handler: Handler, session: _Session | None, headers: dict[str, str]) -> None:
        self.handler, self.session, self.headers = handler, session, headers
        self.name = secrets.token_hex(4)
        self.streaming = self.sent = self.finished = False
        self._held: list[Any] = []
        self._count = itertools.count(1)

    def send(self, message: Any) -> None:
        is_reply = "method" not in message
        if on("gzip-buffers") and "gzip" in self.handler.headers.get("Accept-Encoding", "") and not is_reply:
            self._held.append(message)
            return
        while self._held:
            self._write(self._held.pop(0), is_reply=False)
        self._write(message, is_reply)

    def _write(self, message: Any, is_reply: bool) -> None:
        if self.sent and not self.streaming:
            return  # a second response would be read as that of the connection's next request
        always = ("duplicate-reply", "wrong-event-name", "stream-left-open", "repeated-event-ids")
        if not self.sent and is_reply and (self._status(message) != 200 or not any(map(on, always))):
            self.handler.respond(self._status(message), message, self.headers)
        else:
            self.open()
            self.handler.event(message, self._store(message))
        self.sent = True
        copied = on("reply-on-get-stream") if is_reply else on("message-on-two-streams")
        copied = copied or (on("log-on-two-streams") and "method" in message and message["method"].endswith("/message"))
        if copied and self.session and self.session.listener:
            self.session.listener.event(message)

    def open(self) -> None:
        if not self.streaming:
            self.streaming = True
            self.handler.open_stream(self.headers)
            if self.session:
                self.session.streams[self.name] = self

    def finish(self) -> None:
        if self.streaming and on("stream-left-open"):
            self.handler.wait(lambda: False)
        elif self.streaming:
            self.handler.chunk(b"")
        if self.session:
            self.session.streams.pop(self.name, None)
        self.finished = True

    def _status(self, reply: Any) -> int:
        if "error" not in reply or reply["error"] is None:
            return 200
        if self.session is None and not on("errors-are-200"):
            return _STATELESS_STATUS.get(int(reply["error"]["code"]), 200)
        return 200 if "id" in reply else 400

    def _store(self, message: Any) -> str | None:
        if self.session is None:
            return None
        event_id = f"{'stream' if on('repeated-event-ids') else self.name}-{next(self._count)}"
        self.session.events.append((event_id, message))
        return event_id


class StreamableHandler(Handler):
    endpoint = "/mcp"
    has_called = False  # on this connection

    def has_session(self) -> bool:
        return self.headers.get("Mcp-Session-Id") in _sessions

    def route(self) -> None:
        if on("redirect") and self.url.path == "/mcp":
            raise Refusal(307, "", Location="/mcp/")
        if self.url.path != ("/mcp/" if on("redirect") else "/mcp"):
            raise Refusal(404, "Not found")
        if on("cors-hides-session") and self.command == "OPTIONS":
            self.respond(204, "", {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"})
            return
        handle = {"POST": self._post, "GET": self._get, "DELETE": self._delete}.get(self.command)
        if on("no-get-stream") and self.command != "POST":
            raise Refusal(405, "Method not allowed", Allow="POST")
        if handle is None or (self.command != "POST" and self.headers["MCP-Protocol-Version"] == STATELESS_REVISION):
            raise Refusal(405, "Method not allowed", Allow="POST, GET, DELETE")
        handle()

    def _post(self) -> None:
        if on("exact-accept") and self.headers.get("Accept") != "application/json, text/event-stream":
            raise Refusal(406, "Not acceptable")
        message = self.message()
        fields = message if isinstance(message, dict) else {}
        if fields.get("method") == "server/discover" and used_up("busy-once"):
            raise Refusal(503, "Busy", Retry_After="1")
        if type(fields.get("id")) is int and fields["id"] < 0 and used_up("one-bad-gateway"):
            raise Refusal(502, "Bad Gateway")
        stateless = META + "protocolVersion" in _object(_object(fields, "params"), "_meta")
        if stateless or self.headers["MCP-Protocol-Version"] == STATELESS_REVISION:
            self._stateless(message, fields)
        elif fields.get("method") == "initialize" and not self.has_session():
            self._initialize(message)
        else:
            session = self._session()
            if on("error-ends-session") and "id" in fields and not methods.is_known(str(fields.get("method"))):
                _sessions.pop(session.id, None)
            if on("expiring-sessions") and "id" in fields and next(session.requests) > 30:
                _sessions.pop(session.id, None)
                raise Refusal(404, "The session has expired")
            self._exchange(message, session.peer, _Response(self, session, {}))

    def _initialize(self, message: Json) -> None:
        if on("single-client") and _sessions:
            raise Refusal(400, RpcError(-32600, "Server already initialized"), message.get("id"))
        if on("at-capacity") and _sessions:
            raise Refusal(503, "Too many sessions")
        session = _Session(self.subject)
        _sessions[session.id] = session
        cookie = {"Set-Cookie": f"{_COOKIE}; Path=/"} if on("sticky-cookie") else {}
        self._exchange(message, session.peer, _Response(self, session, {"Mcp-Session-Id": session.id, **cookie}))
        if session.peer.revision is None:
            _sessions.pop(session.id, None)

    def _stateless(self, message: Any, fields: Json) -> None:
        if "id" in fields and "method" in fields:
            self._compare_headers(fields)
        peer, response = Peer(), _Response(self, None, {})
        peer.discovered = next(_numbers) % 3 == 0  # Gives list-varies something to vary by.
        peer.has_called = self.has_called = self.has_called or fields.get("method") == "tools/call"
        if fields.get("method") in ("tools/call", "subscriptions/listen"):
            threading.Thread(target=self._cancel_on_hang_up, args=(peer, response), daemon=True).start()
        self._exchange(message, peer, response)

    def _cancel_on_hang_up(self, peer: Peer, response: _Response) -> None:
        try:
            stayed = self.wait(lambda: response.finished)
        except (OSError, ValueError):  # The handler closed the socket first.
            return
        if not stayed and any(each.method == "tools/call" for each in list(peer.running.values())):
            die_if("crash-on-cancel")
        if not stayed:
            peer.cancel_all()

    def _compare_headers(self, request: Json) -> None:
        params = _object(request, "params")
        revision = _object(params, "_meta").get(META + "protocolVersion")
        if revision is None and not on("meta-revision-optional"):
            raise Refusal(400, RpcError(-32602, f"_meta lacks {META}protocolVersion"), request["id"])
        wanted = {} if on("version-header-ignored") else {"MCP-Protocol-Version": revision}
        if not on("routing-headers-ignored"):
            wanted["Mcp-Method"] = request["method"]
            wanted["Mcp-Name"] = params.get(_NAMED_BY.get(str(request["method"]), ""))
            if (request["method"], params.get("name")) == ("tools/call", "route") and not on("bad-header-annotation"):
                wanted["Mcp-Param-Region"] = _object(params, "arguments").get("region")
        optional = {"Mcp-Param-Region": "param-header-optional", "MCP-Protocol-Version": "version-header-optional"}
        for name, value in wanted.items():
            if name not in self.headers and name in optional and on(optional[name]):
                continue
            if isinstance(value, str) and _header_text(self.headers.get(name)) != value:
                if on("gateway"):
                    raise Refusal(400, "Bad Request")
                if on("version-mismatch-200") and name == "MCP-Protocol-Version":
                    raise Refusal(200, RpcError(-32603, "Internal error"), request["id"])
                error = RpcError(-32020, f"The {name} header does not match the body")
                raise Refusal(200 if on("errors-are-200") else 400, error, request["id"])

    def _exchange(self, message: Any, peer: Peer, response: _Response) -> None:
        rpc.receive(message, peer, response.send, wait=True)
        if not response.sent:
            if isinstance(message, dict) and "id" in message and "method" in message:
                response.open()  # A cancelled request ends as a stream with no reply on it.
            elif on("notification-200" if "method" in message else "response-200"):
                self.respond(200, "OK")
            else:
                self.respond(202)
        response.finish()

    def _session(self) -> _Session:
        revision = self.headers.get("MCP-Protocol-Version", HANDSHAKE_REVISIONS[-1])
        agreed = [*HANDSHAKE_REVISIONS, *(each.peer.revision for each in list(_sessions.values()))]
        if revision not in agreed and not on("version-header-ignored"):
            raise Refusal(400, methods.unsupported_revision(revision))
        if "Mcp-Session-Id" not in self.headers:
            raise Refusal(400, RpcError(-32600, "Mcp-Session-Id is missing"))
        session_id = self.headers["Mcp-Session-Id"]
        session = _sessions.get(session_id)
        if session is None and on("any-session") and len(_sessions) > 0:
            session = next(iter(_sessions.values()))
        if on("sticky-cookie") and _COOKIE not in self.headers.get("Cookie", ""):
            session = None
        if session is None or not self.owns(session.owner):
            raise Refusal(400 if on("dead-session-400") else 404, RpcError(-32600, "Unknown session"))
        is_recent = str(session.peer.revision) >= "2025-06-18"
        if on("version-header-needed") and is_recent and "MCP-Protocol-Version" not in self.headers:
            raise Refusal(400, RpcError(-32600, "MCP-Protocol-Version is missing"))
        return session

    def _get(self) -> None:
        if on("get-404"):
            raise Refusal(404, "Cannot GET /mcp")
        session = self._session()
        if on("no-resumption") and "Last-Event-ID" in self.headers:
            raise Refusal(400, RpcError(-32600, "No such event"))
        if on("stream-not-freed") and session.has_listened and "Last-Event-ID" not in self.headers:
            raise Refusal(409, "Only one stream is allowed for a session")
        session.has_listened = True
        self.open_stream()
        if last := self.headers.get("Last-Event-ID"):
            self._resume(session, last)
        else:
            session.listener = self
            self.wait(lambda: session.id not in _sessions)
            if session.listener is self:
                session.listener = None
        self.chunk(b"")

    def _resume(self, session: _Session, last: str) -> None:
        stream = last.partition("-")[0]

        def replay() -> bool:
            nonlocal last
            finished, events = stream not in session.streams, list(session.events)
            ids = [event_id for event_id, _ in events]
            for event_id, message in events[ids.index(last) + 1 :] if last in ids else []:
                if event_id.startswith(stream) or on("replays-other-streams"):
                    self.event(message, event_id)
                    last = event_id
            return finished

        self.wait(replay)

    def _delete(self) -> None:
        session = self._session()
        if on("delete-500"):
            raise Refusal(500, "Internal Server Error")
        if on("delete-ends-all"):
            _sessions.clear()
        if on("late-delete"):
            threading.Timer(0.2, _sessions.pop, [session.id, None]).start()
        elif not on("session-survives-delete"):
            _sessions.pop(session.id, None)
        self.client_left(session.peer)
        self.respond(200)


def _object(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _header_text(value: str | None) -> str | None:
    if value and value.startswith("=?base64?") and value.endswith("?=") and not on("base64-header-refused"):
        try:
            return base64.b64decode(value[9:-2], validate=True).decode()
        except ValueError:
            return None
    return value and value.strip()
