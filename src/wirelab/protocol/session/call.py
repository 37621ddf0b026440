"""One request in flight."""

import queue
from copy import copy
from time import perf_counter, sleep
from typing import TYPE_CHECKING, Any

from wirelab._util import limits
from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import DENIALS, Reply, describe_status
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut, remaining
from wirelab.protocol.transports.response import EVENT_STREAM, Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import NOT_JSON, dig
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.protocol.session.session import Session

_DEFAULT_RETRY_MS = 100


class Call:
    """Nothing that a server does makes a method here raise: every ending is an outcome on `reply`."""

    def __init__(self, session: "Session", data: bytes, message: Any, options: Options, raw: bool = False) -> None:
        self.session = session
        self.data = data
        self.message = message
        self.options = options
        self.raw = raw  # it may be malformed, so a reply with no id may be meant for it
        self.id = dig(message, "id")
        self.timeout = options.timeout or session.timeout
        self.reply = Reply()
        self.done = False
        self.cancelled = False
        self.received = 0  # messages for this request, its reply included
        self.response: Response | None = None
        self.inbox: queue.SimpleQueue[Frame | Disconnected] | None = (
            None if session.transport.replies_in_response else queue.SimpleQueue()
        )
        self._stray: Frame | None = None

    def send(self, half: bool = False) -> "Call":
        session, transport = self.session, self.session.transport
        self.headers: Headers = session.headers(self.message, self.options)
        self.reply.started = perf_counter()
        self.deadline = self.reply.started + self.timeout
        session.router.pending[self] = None
        try:
            if session.router.ended:
                raise copy(session.router.ended)
            if half:
                self.response = transport.send_half(self.data, self.headers, self.deadline)
            else:
                self.response = transport.send(self.data, self.message, self.headers, self.deadline)
        except (Disconnected, TimedOut) as error:
            self._fail(error)
        return self

    def wait(self) -> Reply:
        while not self.done:
            self.advance()
        return self.reply

    def advance(self) -> None:
        """Takes one more frame, or learns that none will come."""
        try:
            if self.inbox is None:
                self._read_own_response()
            else:
                self._read_shared_stream(self.inbox)
        except (Disconnected, TimedOut) as error:
            self._fail(error)

    def advance_within(self, seconds: float) -> None:
        """On a shared stream: takes one more frame if it comes that soon, and otherwise leaves the call open."""
        assert self.inbox is not None
        try:
            self._take_shared(self.inbox.get(timeout=seconds))
        except queue.Empty:
            if perf_counter() >= self.deadline:
                self._fail(TimedOut())
        except Disconnected as error:
            self._fail(error)

    def _read_own_response(self) -> None:
        assert self.response
        frame = self.response.next(self.deadline)
        if frame is None:
            self._response_ended(self.response)
        elif frame.kind != "message":
            return
        elif self._is_reply_to_us(frame):
            if self._stray:
                self.session.on_stray(self._stray)
            self.take(frame)
            self._read_to_end(self.response)
        elif frame.is_reply or not isinstance(frame.message, dict):
            self._stray = frame
        else:
            self.take(frame)
            self.session.router.handle(frame, self)

    def _read_shared_stream(self, inbox: "queue.SimpleQueue[Frame | Disconnected]") -> None:
        if self.response and not self.reply.exchange:
            frames = self.response.drain(self.deadline)
            self.reply.exchange = self.response.exchange
            if self.response.exchange.status >= 300:
                self.reply.frame = frames[0] if frames else None
                self.finish(Outcome.HTTP_ERROR)
                return
        try:
            self._take_shared(inbox.get(timeout=remaining(self.deadline)))
        except queue.Empty:
            remaining(self.deadline)  # raises, unless the deadline was put off while a person answered a question

    def _take_shared(self, item: Frame | Disconnected) -> None:
        if isinstance(item, Disconnected):
            raise copy(item)
        self.take(item)

    def _is_reply_to_us(self, frame: Frame) -> bool:
        if not frame.is_reply:
            return self.raw and isinstance(frame.message, list)
        # A retyped id still tells whom the reply is for; the rules report it, sooner than a time-out would.
        return self.raw or frame.message.get("id") == self.id or str(frame.message.get("id")) == str(self.id)

    def take(self, frame: Frame) -> None:
        self.received += 1
        if frame.is_notification:
            if len(self.reply.notifications) >= limits.TRANSCRIPT_FRAMES:
                raise Disconnected(
                    f"a call got more than the limit of {limits.TRANSCRIPT_FRAMES:,} notifications", Cause.LIMIT
                )
            self.reply.notifications.append(frame)
            if self.options.on_notification:
                self.options.on_notification(frame.message)
        elif frame.is_request:
            if frame.message["method"] != "ping":
                self.reply.requests.append({key: frame.message.get(key) for key in ("method", "params")})
        else:
            self.reply.frame = frame
            self._judge(frame.message)
            self.reply.seconds = frame.at - self.reply.started

    def _judge(self, message: Any) -> None:
        status = self.response.exchange.status if self.response else 0
        if isinstance(message, list):
            self.finish(Outcome.OK)
        elif status in DENIALS or (status >= 300 and message.get("error") is None):
            self.finish(Outcome.HTTP_ERROR)
        elif message.get("error") is not None:
            self.finish(Outcome.RPC_ERROR)
        elif "result" not in message:
            self.finish(Outcome.INVALID, "the reply has neither a result nor an error")
        else:
            self.finish(Outcome.TOOL_ERROR if dig(message["result"], "isError") is True else Outcome.OK)

    def _read_to_end(self, response: Response) -> None:
        """Frees the connection for the next request, and shows the rules whatever follows the reply."""
        try:
            deadline = perf_counter() + self.session.patience_after_reply
            while frame := response.next(deadline):
                if frame.is_request or frame.is_notification:
                    self.session.router.handle(frame, self)
                elif frame.kind == "message":
                    self.session.on_stray(frame)
        except TimedOut:
            self.session.patience_after_reply = 0.01  # this server leaves its streams open
        except Disconnected:
            pass

    def _response_ended(self, response: Response) -> None:
        exchange, stray = response.exchange, self._stray
        if exchange.status >= 300:
            self.reply.frame = stray
            self.finish(Outcome.HTTP_ERROR)
        elif self.cancelled or (self.raw and exchange.status == 202):
            self.finish(Outcome.SILENCE, "the server sent no reply")
        elif stray and stray.is_reply:
            other = show_json(stray.message.get("id"))
            self.finish(Outcome.INVALID, f"the reply to request {show_json(self.id)} has the id {other}")
        elif stray:
            kind = "JSON" if stray.message is NOT_JSON else "a JSON-RPC message"
            self.finish(Outcome.INVALID, f"the server's answer is not {kind}: {one_line(stray.data)}")
        elif exchange.content_type != EVENT_STREAM:
            self.finish(Outcome.INVALID, f"{describe_status(exchange)}{'' if exchange.body else ' with no reply'}")
        elif response.last_event_id and not self.session.stateless:
            # A server may end a resumable stream early, to have the client poll for the rest.
            sleep(min((response.retry_ms or _DEFAULT_RETRY_MS) / 1000, remaining(self.deadline)))
            self._reopen(response)
        else:
            self.finish(Outcome.DISCONNECTED, "the server ended the response without a reply", Cause.STREAM_ENDED)

    def _reopen(self, broken: Response) -> None:
        transport = self.session.transport
        assert isinstance(transport, StreamableHttpTransport)
        self.response = transport.get(self.headers, self.deadline, broken.last_event_id)
        self.response.last_event_id, self.response.retry_ms = broken.last_event_id, broken.retry_ms

    def resume(self, timeout: float) -> Reply:
        """Asks for the rest of a stream that was cut. The reply then covers both halves."""
        if not (self.response and self.response.last_event_id):
            return Reply(Outcome.INVALID, detail="the cut stream had no event id, so it cannot be resumed")
        if self.reply.frame:
            self._judge(self.reply.frame.message)
            return self.reply
        self.done, self.timeout, self.deadline = False, timeout, perf_counter() + timeout
        self.session.router.pending[self] = None
        try:
            self._reopen(self.response)
        except (Disconnected, TimedOut) as error:
            self._fail(error)
        return self.wait()

    def cancel(self) -> None:
        """Cancels in the era's own way. A reply may still come; `wait` tells."""
        self.cancelled = True
        if self.session.stateless and self.response:
            self.session.transcript.note("sent", "cancelled by closing the response", self.response.exchange)
            self.abandon(Outcome.SILENCE, "the call was cancelled, and no reply can follow")
        else:
            as_caller = Options(credentials=self.options.credentials, headers=self.options.headers)
            self.session.notify("notifications/cancelled", {"requestId": self.id}, as_caller)

    def abandon(self, outcome: Outcome, detail: str, cause: Cause | None = None) -> None:
        """Stops waiting, and drops the request's own HTTP response."""
        if self.response:
            self.response.close()
        self.finish(outcome, detail, cause)

    def _fail(self, error: Disconnected | TimedOut) -> None:
        if isinstance(error, TimedOut):
            self.abandon(Outcome.TIMEOUT, f"no reply came within {self.timeout:g} s")
        else:
            self.abandon(
                Outcome.SILENCE if self.cancelled and self.inbox is None else Outcome.DISCONNECTED,
                str(error),
                error.cause,
            )

    def finish(self, outcome: Outcome, detail: str = "", cause: Cause | None = None) -> None:
        reply = self.reply.end(outcome, detail, cause)
        reply.seconds = perf_counter() - reply.started
        if self.response and self.response.exchange.status:
            reply.exchange = self.response.exchange
        self.done = True
        self.session.router.pending.pop(self, None)
