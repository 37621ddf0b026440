"""One client's state, and one request of that client."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from services.broken.faults import on

Json = dict[str, Any]
Send = Callable[[Any], None]

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISION = "2026-07-28"
META = "io.modelcontextprotocol/"
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.body: Json = {"code": code, "message": message} | ({"data": data} if data else {})


class Cancelled(Exception):
    """The request is to get no reply."""


class Peer:
    """A connection on stdio and SSE, a session or a single stateless request on Streamable HTTP."""

    def __init__(self) -> None:
        self.revision: str | None = None
        self.capabilities: Json = {}
        self.log_level: str | None = None
        self.discovered = self.has_called = False
        self.running: dict[str | int, Exchange] = {}
        self.questions: dict[str, queue.Queue[Json]] = {}

    def cancel_all(self) -> None:
        for exchange in list(self.running.values()):
            exchange.cancelled.set()


class Exchange:
    def __init__(self, request: Json, peer: Peer, send: Send) -> None:
        self.request, self.peer, self.send = request, peer, send
        self.id: str | int = request["id"]
        self.method: str = request["method"]
        self.params: Json = request.get("params", {})
        meta = self.params.get("_meta")
        self.meta: Json = meta if isinstance(meta, dict) else {}
        self.stateless = on("meta-revision-optional") and META + "clientCapabilities" in self.meta
        self.stateless |= META + "protocolVersion" in self.meta
        self.cancelled = threading.Event()

    @property
    def revision(self) -> str:
        return STATELESS_REVISION if self.stateless else self.peer.revision or HANDSHAKE_REVISIONS[-1]

    @property
    def client_capabilities(self) -> Json:
        declared: Json = self.meta.get(META + "clientCapabilities", {}) if self.stateless else self.peer.capabilities
        return declared

    def notify(self, method: str, params: Json) -> None:
        numbered = {"id": None} if on("notification-has-id") and method == "notifications/progress" else {}
        message = {"jsonrpc": "2.0", **numbered, "method": method, "params": params}
        self.send([message] if on("batched-progress") and method == "notifications/progress" else message)

    def log(self, level: str, text: str) -> None:
        wanted = self.meta.get(META + "logLevel") if self.stateless else self.peer.log_level
        if on("unasked-log") if self.stateless else on("undeclared-logging"):
            wanted = wanted or "debug"
        if wanted in LOG_LEVELS and (LOG_LEVELS.index(level) >= LOG_LEVELS.index(wanted) or on("log-level-ignored")):
            self.notify("notifications/message", {"level": level, "data": text})

    def pause(self, seconds: float | None) -> None:
        if self.cancelled.wait(seconds):
            raise Cancelled

    def ask(self, question: Json) -> Json:
        """Send the client a request, as the handshake era does, and wait for its response."""
        question_id = f"ask-{self.id}"
        answers = self.peer.questions[question_id] = queue.Queue()
        self.send({"jsonrpc": "2.0", "id": question_id, **question})
        try:
            while answers.empty():
                self.pause(0.01)
            return answers.get()
        finally:
            self.peer.questions.pop(question_id, None)
