"""Serves a stdio server over Streamable HTTP: a process for each session, and one for all stateless requests."""

import contextlib
import secrets
import threading
from collections import deque
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import Unreachable
from wirelab._util.parallel import side_by_side
from wirelab._util.text import printable
from wirelab.lab.connector import Connector
from wirelab.lab.listener import JSON
from wirelab.protocol.revisions import STDIO, is_stateless
from wirelab.protocol.rules.conversation import id_key
from wirelab.protocol.session.router import concerns
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.client_request import ClientRequest
from wirelab.proxy.monitor import Monitor
from wirelab.proxy.server_link import message_frame, open_link

_SHARED = "stateless"  # in place of a session id: one process serves every stateless request
_STATELESS_STATUS = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}


@dataclass(eq=False)
class _Waiter:
    request: ClientRequest
    asked: dict[str, Any]  # by the client
    sent: dict[str, Any]  # to the server
    done: threading.Event = field(default_factory=threading.Event)


class Gateway:
    path = "/mcp"

    def __init__(self, connector: Connector, monitor: Monitor) -> None:
        self._connector, self._monitor = connector, monitor
        self._children: dict[str, _ServerProcess] = {}  # by session id; the one that was used last comes last
        self._lock = threading.Lock()

    def handle(self, request: ClientRequest) -> None:
        message = json_in(request.body)
        if request.target.partition("?")[0] != self.path:
            request.refuse(404, f"the server is at {self.path}")
        elif request.method == "POST" and not isinstance(message, dict):
            request.refuse(400, "the body must be one JSON-RPC message")
        elif request.method not in ("POST", "GET", "DELETE"):
            request.refuse(405, "the server takes POST, GET and DELETE")
        elif child := self._child(request, message):
            if request.method == "POST":
                child.post(request, message)
            elif request.method == "GET":
                child.listen(request)
            else:
                child.close()
                request.answer(b"")

    def _child(self, request: ClientRequest, message: Any) -> "_ServerProcess | None":
        """Finds or starts the process for a request. Refuses the request if there is none."""
        key, opens = request.headers.get("mcp-session-id"), dig(message, "method") == "initialize"
        if opens:
            key = secrets.token_hex(16)
        elif key is None and request.method == "POST" and is_stateless(request.headers.get("mcp-protocol-version", "")):
            key, opens = _SHARED, True
        with self._lock:
            self._children = {name: child for name, child in self._children.items() if not child.ended}
            if key is None:
                request.refuse(400 if request.method == "POST" else 405, "the request has no session id")
            elif key not in self._children and not opens:
                request.refuse(404, "the session has ended")
            else:
                return self._use(key, request)
        return None

    def _use(self, key: str, request: ClientRequest) -> "_ServerProcess | None":
        try:
            child = self._children.pop(key, None) or _ServerProcess(self._connector, self._monitor, key == _SHARED)
        except Unreachable as error:
            self._monitor.say(f"error: {error}")
            request.fail(printable(str(error)))
            return None
        self._children[key] = child
        if len(self._children) > limits.PROXY_PROCESSES:  # many clients never end their sessions
            spawn(self._children.pop(next(iter(self._children))).close)
        request.response_headers = {"content-type": JSON, **({} if key == _SHARED else {"mcp-session-id": key})}
        return child

    def close(self) -> None:
        side_by_side(_ServerProcess.close, list(self._children.values()))


class _ServerProcess:
    """One process, and the HTTP responses that wait on it."""

    def __init__(self, connector: Connector, monitor: Monitor, is_shared: bool) -> None:
        self.ended = ""
        self._is_shared = is_shared
        self._ids = count(1)
        self._waiters: dict[str, _Waiter] = {}
        self._listener: ClientRequest | None = None
        self._undelivered: deque[Frame] = deque(maxlen=limits.KEPT_NOTIFICATIONS)
        self._closing = threading.Lock()
        self._tap = monitor.tap(STDIO)
        with self._closing:  # a process that dies at once is closed from another thread
            self._server = open_link(connector, self._tap, self, monitor)

    def post(self, request: ClientRequest, message: dict[str, Any]) -> None:
        if "method" not in message or message.get("id") is None:
            self._server.send(b" ".join(request.body.splitlines()), message)
            request.status = 202
            request.answer(b"")
            return
        waiter = _Waiter(request, message, self._renumbered(message) if self._is_shared else message)
        key = id_key(waiter.sent["id"])
        self._waiters[key] = waiter
        request.on_client_left = waiter.done.set
        self._server.send(encode(waiter.sent), waiter.sent)
        if not self.ended:
            waiter.done.wait()
        if not self._waiters.pop(key, None):
            request.finish()
        elif self.ended:
            request.fail(printable(self.ended))
        elif self._is_shared:  # in the stateless era, a client cancels by leaving
            cancellation = envelopes.notification("notifications/cancelled", {"requestId": waiter.sent["id"]})
            self._server.send(encode(cancellation), cancellation)

    def _renumbered(self, message: dict[str, Any]) -> dict[str, Any]:
        """Gives a request a fresh id and progress token, as those of clients that share a process may clash."""
        own = {**message, "id": next(self._ids)}
        if dig(message, "params", "_meta", "progressToken") is not None:
            own["params"] = {**own["params"], "_meta": {**own["params"]["_meta"], "progressToken": own["id"]}}
        return own

    def listen(self, request: ClientRequest) -> None:
        request.stream()
        self._listener = request
        with contextlib.suppress(IndexError):
            while True:
                request.send(self._undelivered.popleft())
        if not self.ended:
            request.wait_until_over()

    def on_message(self, frame: Frame) -> None:
        if frame.is_reply:
            if waiter := self._waiters.pop(id_key(frame.message.get("id")), None):
                if self._is_shared:
                    code = dig(frame.message, "error", "code")
                    waiter.request.status = _STATELESS_STATUS.get(code, 200) if isinstance(code, int) else 200
                self._tap.pass_on(frame, waiter.request, _as_asked(frame, waiter))
                waiter.done.set()
        elif isinstance(frame.message, dict):
            waiters = [waiter for waiter in reversed([*self._waiters.values()]) if concerns(frame, waiter.sent)]
            if waiters and waiters[0].asked["method"] != "initialize":
                waiters[0].request.stream()
                waiters[0].request.send(_as_asked(frame, waiters[0]))
            elif self._listener and not self._listener.is_over:
                self._listener.send(frame)
            else:
                self._undelivered.append(frame)

    def on_disconnect(self, error: Disconnected) -> None:
        self.ended = self.ended or str(error)
        for waiter in list(self._waiters.values()):
            waiter.done.set()
        if self._listener:
            self._listener.hang_up()
        spawn(self.close)

    def close(self) -> None:
        self.ended = self.ended or "the session was ended"
        with self._closing:
            self._server.close()


def _as_asked(frame: Frame, waiter: _Waiter) -> Frame:
    """Puts the client's own id and progress token back into a frame."""
    if waiter.sent is waiter.asked:
        return frame
    message = json_in(frame.data)  # a copy, as the transcript keeps the original
    if frame.is_reply:
        message["id"] = waiter.asked["id"]
    if dig(message, "params", "progressToken") is not None:
        message["params"]["progressToken"] = dig(waiter.asked, "params", "_meta", "progressToken")
    for part in ("params", "result"):
        if dig(message, part, "_meta", envelopes.SUBSCRIPTION_ID) is not None:
            message[part]["_meta"][envelopes.SUBSCRIPTION_ID] = waiter.asked["id"]
    return message_frame(message)
