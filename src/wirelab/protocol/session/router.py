"""Takes each message from the server to whoever waits for it, and answers the server's own requests."""

import contextlib
import threading
from collections import deque
from time import perf_counter
from typing import TYPE_CHECKING, Any

from wirelab._util import limits
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import PLAIN, Options
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.wire.codec import dig, same_json
from wirelab.protocol.wire.envelopes import SUBSCRIPTION_ID
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.protocol.session.session import Session

_METHOD_NOT_FOUND = -32601
_ANSWERS_AT_ONCE = 100  # a flood of requests must not become a flood of threads


class Router:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.pending: dict[Call, None] = {}  # a set that keeps its order
        self.ended: Disconnected | None = None  # why the shared stream ended
        self._unclaimed: deque[Frame] = deque(maxlen=limits.KEPT_NOTIFICATIONS)
        self._news = threading.Condition()
        self._answering = threading.Semaphore(_ANSWERS_AT_ONCE)

    def on_message(self, frame: Frame) -> None:
        calls = list(self.pending)
        if frame.is_reply or isinstance(frame.message, list):
            self._deliver_reply(frame, calls)
        elif frame.is_request:
            owner = next((call for call in calls if call.options.answer), calls[0] if calls else None)
            if owner:
                _deliver(frame, owner)
            # Not on the reader's thread: an answer may wait for a person, or for a server that waits for us.
            if self._answering.acquire(blocking=False):
                spawn(self._answer_aside, frame, owner)
        elif frame.is_notification:
            for call in calls:
                if concerns(frame, call.message):
                    _deliver(frame, call)
            self.handle(frame, None)
        else:
            self._session.on_stray(frame)

    def _deliver_reply(self, frame: Frame, calls: list[Call]) -> None:
        reply_id = dig(frame.message, "id")
        owners = (
            [call for call in calls if same_json(call.id, reply_id)]
            or [call for call in calls if str(call.id) == str(reply_id)]
            or [call for call in calls if call.raw and reply_id is None]
        )
        if owners and owners[0].inbox is not None:
            self.pending.pop(owners[0], None)
            owners[0].inbox.put(frame)
        else:
            self._session.on_stray(frame)

    def on_disconnect(self, error: Disconnected) -> None:
        self.ended = self.ended or error
        for call in list(self.pending):
            if call.inbox is not None:
                call.inbox.put(self.ended)
        with self._news:
            self._news.notify_all()

    def handle(self, frame: Frame, owner: Call | None) -> None:
        """Answers a request, or keeps a notification for `claim`."""
        if frame.is_request:
            self._answer(frame.message, owner.options if owner else PLAIN)
        elif frame.is_notification:
            with self._news:
                self._unclaimed.append(frame)
                self._news.notify_all()

    def _answer_aside(self, frame: Frame, owner: Call | None) -> None:
        try:
            self.handle(frame, owner)
        finally:
            self._answering.release()

    def _answer(self, request: dict[str, Any], options: Options) -> None:
        method = request["method"]
        answerer = options.answer or self._session.answer
        result = {} if method == "ping" else answerer(method, request.get("params")) if answerer else None
        answer: dict[str, Any] = {"jsonrpc": "2.0", "id": request["id"]}
        if result is None:
            answer["error"] = {"code": _METHOD_NOT_FOUND, "message": f"This client has no answer to {method}"}
        else:
            answer["result"] = result
        self._session.tell(answer, Options(credentials=options.credentials, headers=options.headers))

    def claim(self, method: str, deadline: float) -> Frame | None:
        """The oldest notification of this method that nobody has claimed, waiting for one if need be."""
        with self._news:
            while True:
                if frame := next((kept for kept in self._unclaimed if kept.message["method"] == method), None):
                    self._unclaimed.remove(frame)
                    return frame
                if self.ended or perf_counter() >= deadline:
                    return None
                self._news.wait(deadline - perf_counter())

    def forget_unclaimed(self) -> None:
        if self._unclaimed:
            with self._news:
                self._unclaimed.clear()


def concerns(notification: Frame, request: Any) -> bool:
    """On a shared stream, only progress and subscriptions say which request they belong to."""
    params = notification.message.get("params")
    if notification.message["method"] == "notifications/progress":
        return str(dig(params, "progressToken")) == str(dig(request, "params", "_meta", "progressToken"))
    subscription = dig(params, "_meta", SUBSCRIPTION_ID)
    return subscription is None or str(subscription) == str(dig(request, "id"))


def _deliver(frame: Frame, call: Call) -> None:
    if call.inbox is not None:
        call.inbox.put(frame)
    else:
        with contextlib.suppress(Disconnected):
            call.take(frame)
