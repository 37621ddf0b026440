"""The HTTP+SSE transport."""

import secrets
from typing import Any, NamedTuple

from services.broken import rpc
from services.broken.exchange import Peer
from services.broken.faults import on
from services.broken.web import Handler, Refusal


class _Session(NamedTuple):
    peer: Peer
    stream: Handler
    owner: str | None


_sessions: dict[str, _Session] = {}


class SseHandler(Handler):
    endpoint = "/sse"

    def has_session(self) -> bool:
        return self.query.get("session_id") in _sessions

    def route(self) -> None:
        routes = {"/sse": ("GET", self._stream), "/messages": ("POST", self._post)}
        if on("moved-stream"):
            routes["/sse/"] = routes["/sse"]
            if self.url.path == "/sse":
                raise Refusal(302, "", Location="/sse/")
        if self.url.path not in routes:
            raise Refusal(404, "Not found")
        method, handle = routes[self.url.path]
        if self.command != method:
            raise Refusal(405, "Method not allowed", Allow=method)
        handle()

    def _stream(self) -> None:
        if on("single-client") and _sessions:
            raise Refusal(500, "Already connected to a transport")
        session_id, peer = secrets.token_hex(16), Peer()
        _sessions[session_id] = _Session(peer, self, self.subject)
        try:
            self.open_stream()
            path = "/mcp/messages" if on("endpoint-404") else "/messages"
            origin = "http://broken.invalid:8000" if on("foreign-endpoint") else ""
            if on("other-origin"):
                origin = (
                    f"http://{'127.0.0.1' if 'localhost' in self.origin else 'localhost'}:{self.server.server_port}"
                )
            if not on("no-endpoint-event"):
                self.chunk(f"event: endpoint\ndata: {origin}{path}?session_id={session_id}\n\n".encode())
            self.wait(lambda: False)
        finally:
            del _sessions[session_id]
            self.client_left(peer)

    def _post(self) -> None:
        session = _sessions.get(self.query.get("session_id", ""))
        if session is None or not self.owns(session.owner):
            raise Refusal(404, "Unknown session")
        message = self.message()
        if on("reply-in-post"):
            sent: list[Any] = []
            rpc.receive(message, session.peer, sent.append, wait=True)
            self.respond(200, sent[-1] if sent else "")
        else:
            self.respond(202)
            rpc.receive(message, session.peer, session.stream.event)
