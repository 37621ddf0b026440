"""Takes each message from the server to whoever waits for it, and answers the server's own requests."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, Protocol

from wirelab._util import limits
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Cause
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session.options import PLAIN, Answerer, Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.wire.codec import dig, encode, same_json
from wirelab.protocol.wire.envelopes import SUBSCRIPTION_ID
from wirelab.protocol.wire.frames import Frame

_ANSWERS_AT_ONCE = 100  # a flood of requests must not become a flood of threads


class Waiter:
    """What the router delivers to: a request in flight, or a task."""

    id: Any
    message: Any
    options: Options
    reply: Reply
    timeout: float
    deadline: float
    raw = False  # it may be malformed, so a reply with no id may be meant for it
    done = False
    inbox: queue.SimpleQueue[Frame | Disconnected] | None = None  # with none, frames go straight to `take`

    def take(self, frame: Frame) -> None:
        """Adds a notification, or a request of the server's, to the reply."""
        if frame.is_notification:
            if len(self.reply.notifications) >= limits.TRANSCRIPT_FRAMES:
                text = f"a call got more than the limit of {limits.TRANSCRIPT_FRAMES:,} notifications"
                raise Disconnected(text, Cause.LIMIT)
            self.reply.notifications.append(frame)
            if self.options.on_notification:
                self.options.on_notification(frame.message)
        elif frame.message["method"] != "ping":
            self.reply.requests.append({key: frame.message.get(key) for key in ("method", "params")})


class _Client(Protocol):
    """What the router uses of its connection."""

    revision: str
    answer: Answerer | None
    on_stray: Callable[[Frame], None]

    def tell(self, message: Any, options: Options) -> Reply: ...


class Router:
    def __init__(self, client: _Client) -> None:
        self._client = client
        self.pending: dict[Waiter, None] = {}  # a set that keeps its order
        self.ended: Disconnected | None = None  # why the shared stream ended
        self._unclaimed: deque[Frame] = deque(maxlen=limits.KEPT_NOTIFICATIONS)
        self._news = threading.Condition()
        self._answering = threading.Semaphore(_ANSWERS_AT_ONCE)

    def on_message(self, frame: Frame) -> None:
        waiters = list(self.pending)
        members = self.unbatch(frame, any(waiter.raw for waiter in waiters))
        for each in members or [frame]:
            if each.is_reply or isinstance(each.message, list):
                self._deliver_reply(each, waiters)
            elif each.is_notification:
                for waiter in waiters:
                    if concerns(each, waiter.message):
                        _deliver(each, waiter)
                self.handle(each, None)
            elif not each.is_request:
                self._client.on_stray(each)
        if requests := [each for each in members or [frame] if each.is_request]:
            owner = next((waiter for waiter in waiters if waiter.options.answer), waiters[0] if waiters else None)
            for request in requests if owner else ():
                assert owner
                _deliver(request, owner)
            # Not on the reader's thread: an answer may wait for a person, or for a server that waits for us.
            if self._answering.acquire(blocking=False):
                spawn(self._answer_aside, requests, owner, bool(members))

    def unbatch(self, frame: Frame, sent_raw: bool) -> list[Frame]:
        """The messages of a batch, where the revision has batches. The replies to a raw batch stay together."""
        batch = frame.message
        if not (isinstance(batch, list) and has(self._client.revision, Feature.BATCHES)):
            return []
        if sent_raw and not any(dig(each, "method") for each in batch):
            return []
        return [Frame("received", "message", encode(each), each, frame.exchange, at=frame.at) for each in batch]

    def _deliver_reply(self, frame: Frame, waiters: list[Waiter]) -> None:
        reply_id = dig(frame.message, "id")
        owners = (
            [waiter for waiter in waiters if same_json(waiter.id, reply_id)]
            or [waiter for waiter in waiters if str(waiter.id) == str(reply_id)]
            or [waiter for waiter in waiters if waiter.raw and reply_id is None]
        )
        if owners and owners[0].inbox is not None:
            self.pending.pop(owners[0], None)
            owners[0].inbox.put(frame)
        else:
            self._client.on_stray(frame)

    def on_disconnect(self, error: Disconnected) -> None:
        self.ended = self.ended or error
        for waiter in list(self.pending):
            if waiter.inbox is not None:
                waiter.inbox.put(self.ended)
        with self._news:
            self._news.notify_all()

    def handle(self, frame: Frame, owner: Waiter | None) -> None:
        """Answers a request, or keeps a notification for `claim`."""
        if frame.is_request:
            self.answer([frame], owner, as_batch=False)
        elif frame.is_notification:
            with self._news:
                self._unclaimed.append(frame)
                self._news.notify_all()

    def _answer_aside(self, requests: Sequence[Frame], owner: Waiter | None, as_batch: bool) -> None:
        try:
            self.answer(requests, owner, as_batch)
        finally:
            self._answering.release()

    def answer(self, requests: Sequence[Frame], owner: Waiter | None, as_batch: bool) -> None:
        options = owner.options if owner else PLAIN
        answers = [_answer_to(request.message, options.answer or self._client.answer) for request in requests]
        self._client.tell(answers if as_batch else answers[0], options.as_caller())

    def claim(self, method: str, deadline: float) -> Frame | None:
        """Takes the oldest notification of this method that nobody has claimed, waiting for one if need be."""
        with self._news:
            while True:
                if frame := next((kept for kept in self._unclaimed if kept.message["method"] == method), None):
                    self._unclaimed.remove(frame)
                    return frame
                if self.ended or perf_counter() >= deadline:
                    return None
                self._news.wait(deadline - perf_counter())

    def pause(self, seconds: float, until: Callable[[], bool]) -> None:
        """Sleeps, but not past the connection's end, nor past a notification after which `until` holds."""
        with self._news:
            self._news.wait_for(lambda: self.ended or until(), seconds)

    def forget_unclaimed(self) -> None:
        if self._unclaimed:
            with self._news:
                self._unclaimed.clear()


def concerns(notification: Frame, request: Any) -> bool:
    """Whether a notification on a shared stream may be for a request. Only progress and subscriptions say whose."""
    params = notification.message.get("params")
    if notification.message["method"] == "notifications/progress":
        return str(dig(params, "progressToken")) == str(dig(request, "params", "_meta", "progressToken"))
    subscription = dig(params, "_meta", SUBSCRIPTION_ID)
    return subscription is None or str(subscription) == str(dig(request, "id"))


def _answer_to(request: dict[str, Any], answerer: Answerer | None) -> dict[str, Any]:
    method = request["method"]
    result = {} if method == "ping" else answerer(method, request.get("params")) if answerer else None
    if result is None:
        error = {"code": METHOD_NOT_FOUND, "message": f"This client has no answer to {method}"}
        return {"jsonrpc": "2.0", "id": request["id"], "error": error}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def _deliver(frame: Frame, waiter: Waiter) -> None:
    if waiter.inbox is not None:
        waiter.inbox.put(frame)
    else:
        with contextlib.suppress(Disconnected):
            waiter.take(frame)
