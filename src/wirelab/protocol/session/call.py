"""One request in flight, from its sending to its outcome.

A call is sent, and then advanced a frame at a time until it is done, so that a fault can act between any two frames.
Frames come by one of two ways. Over Streamable HTTP the call reads its own response, on the caller's thread. Over stdio
and SSE all calls share one stream, and the router puts each call's frames into its inbox.

The deadline moves: progress puts it off, and so does a stdio server that is still starting. In the handshake era, a
response that breaks after an event id is opened again where it stopped. Every other ending goes through `finish`.
"""

import queue
from collections.abc import Mapping
from copy import copy
from time import perf_counter
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import DENIALS, Reply, describe_status
from wirelab.protocol.session.router import Waiter, concerns
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut, remaining
from wirelab.protocol.transports.response import EVENT_STREAM, Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import NOT_JSON, dig, encode
from wirelab.protocol.wire.frames import Frame

_GLANCE_SECONDS = 0.05  # between looks at whether a stdio server has started


class Call(Waiter):
    """One request and its reply. No method raises for what a server does: every ending is an outcome on `reply`."""

    def __init__(self, session: SessionState, data: bytes, message: Any, options: Options, raw: bool = False) -> None:
        self.session = session
        self.data = data
        self.message = message
        self.options = options
        self.raw = raw
        self.id = dig(message, "id")
        self.timeout = options.timeout or session.timeout
        self.reply = Reply(request=message, session=None if raw else session)
        self.cancelled = False
        self.received = 0  # messages for this request, its reply included
        self.response: Response | None = None
        self._first_response: Response | None = None  # the POST's own, if the stream has been resumed since
        self.inbox = None if session.transport.replies_in_response else queue.SimpleQueue()
        self._stray: Frame | None = None
        self._drop: Disconnected | None = None  # why the stream is being resumed, until more of it comes
        self._progress_at = 0.0

    @classmethod
    def of(cls, session: SessionState, method: str, params: Mapping[str, Any] | None, options: Options) -> "Call":
        """A well-formed request in the era's envelope, not yet sent."""
        message = session.envelope(method, params, options)
        return cls(session, encode(message), message, options)

    @property
    def given_session_id(self) -> str | None:
        """The session id in the answer to `initialize`, which a resumed stream need not repeat."""
        response = self._first_response or self.response
        return response.exchange.response_headers.get("mcp-session-id") if response else None

    def run(self) -> Reply:
        """Sends the request, unless that has been done, and waits. Ctrl-C cancels it."""
        if not self.reply.started:
            self.send()
        try:
            return self.wait()
        except KeyboardInterrupt:
            self.cancel()
            self.abandon(Outcome.SILENCE, "the call was interrupted")
            raise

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

    def sent_already(self, started: float, sent: Response | Disconnected | TimedOut) -> "Call":
        """Takes the place of `send`, for a request that `PlainCall` has sent, or has failed to."""
        self.headers = self.session.headers(self.message, self.options)
        self.reply.started, self.deadline = started, started + self.timeout
        self.session.router.pending[self] = None
        if isinstance(sent, Response):
            self.response = sent
        else:
            self._fail(sent)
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
            self._allow_for_start()
            if perf_counter() >= self.deadline:
                self._fail(TimedOut())
        except Disconnected as error:
            self._fail(error)

    def _allow_for_start(self) -> None:
        """Puts the deadline off while a stdio server is starting, so that the time-out runs from when it has."""
        if (until := self.session.transport.starting_until) and self._is_opening():
            renewed = perf_counter() + self.timeout
            self.deadline = max(self.deadline, min(renewed, until) if self.session.transport.is_starting() else renewed)

    def _is_opening(self) -> bool:
        return not self.raw and self.message["method"] in ("initialize", "server/discover")

    def _read_own_response(self) -> None:
        response = self.response
        assert response
        try:
            frame = response.next(self.deadline)
        except Disconnected as error:
            if self.session.stateless or self.cancelled or not response.can_resume(error):
                raise
            self._drop = error
            return self._reopen(response)
        if frame is None:
            return self._response_ended(response)
        if response.exchange.status == 200:
            self._drop = None
        if frame.kind != "message":
            return None
        members = self.session.router.unbatch(frame, self.raw) if isinstance(frame.message, list) else None
        for each in members or [frame]:
            if self._is_reply_to_us(each) and not self.done:
                if self._stray:
                    self.session.on_stray(self._stray)
                self.take(each)
            elif each.is_reply or not isinstance(each.message, dict):
                self._stray = each
            else:
                self.take(each)
                if not (members and each.is_request):
                    self.session.router.handle(each, self)
        if members and (requests := [each for each in members if each.is_request]):
            self.session.router.answer(requests, self, as_batch=True)
        return self._read_to_end(response) if self.done else None

    def _read_shared_stream(self, inbox: "queue.SimpleQueue[Frame | Disconnected]") -> None:
        if self.session.transport.starting_until:
            self._allow_for_start()
            return self.advance_within(_GLANCE_SECONDS)
        if self.response and not self.reply.exchange:
            frames = self.response.drain(self.deadline)
            self.reply.exchange = self.response.exchange
            if self.response.exchange.status >= 300:
                self.reply.frame = frames[0] if frames else None
                return self.finish(Outcome.HTTP_ERROR)
        transport, pending = self.session.transport, self.session.router.pending
        if len(pending) == 1:
            transport.read_briefly(lambda: not inbox.empty())
        if len(pending) > (self in pending):  # the other calls' replies must not wait for us
            transport.read_in_background()
        try:
            self._take_shared(inbox.get(timeout=remaining(self.deadline)))
        except queue.Empty:
            remaining(self.deadline)  # raises, unless the deadline was put off while a person answered a question
        return None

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
        if frame.is_notification or frame.is_request:
            super().take(frame)
            if frame.message["method"] == "notifications/progress" and concerns(frame, self.message):
                self._progress_at = now = perf_counter()
                latest = self.reply.started + self.options.longest_wait(self.timeout)
                self.deadline = max(self.deadline, min(now + self.timeout, latest))
        else:
            self.reply.frame = frame
            self._judge(frame.message)
            self.reply.seconds = frame.at - self.reply.started
            if not self.raw and self.message["method"] == "tools/list":
                self.session.learn_tools(self.reply.result)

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
        """Reads what follows the reply, which frees the connection for the next request and shows it to the rules."""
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
        if self._drop and exchange.status >= 300:
            self.finish(
                Outcome.DISCONNECTED, f"{self._drop}; asked for the rest, {describe_status(exchange)}", Cause.DROPPED
            )
        elif exchange.status >= 300:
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
        elif response.can_resume() and not self.session.stateless:
            # A server may end a resumable stream early, to have the client poll for the rest.
            self._reopen(response)
        else:
            self.finish(Outcome.DISCONNECTED, "the server ended the response without a reply", Cause.STREAM_ENDED)

    def _reopen(self, broken: Response, wait: bool = True) -> None:
        transport = self.session.transport
        assert isinstance(transport, StreamableHttpTransport)
        self._first_response = self._first_response or broken
        try:
            self.response = transport.resume(broken, self.headers, self.deadline, wait)
        except Disconnected as error:
            raise self._drop or error from None  # a server that has died is told by the drop, not by what follows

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
            self._reopen(self.response, wait=False)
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
            self.session.notify("notifications/cancelled", {"requestId": self.id}, self.options.as_caller())

    def abandon(self, outcome: Outcome, detail: str, cause: Cause | None = None) -> None:
        """Stops waiting, and drops the request's own HTTP response."""
        if self.response:
            self.response.close()
        self.finish(outcome, detail, cause)

    def _fail(self, error: Disconnected | TimedOut) -> None:
        if isinstance(error, TimedOut):
            self.abandon(Outcome.TIMEOUT, *self._why_timed_out())
        else:
            self.abandon(
                Outcome.SILENCE if self.cancelled and self.inbox is None else Outcome.DISCONNECTED,
                str(error),
                error.cause,
            )

    def _why_timed_out(self) -> tuple[str, Cause | None]:
        if self._is_opening() and self.session.transport.is_starting():
            seconds = round(self.deadline - self.reply.started)
            return (
                f"no reply came, and the server showed no sign of having started, within {seconds} s",
                Cause.NOT_STARTED,
            )
        longest = self.options.longest_wait(self.timeout)
        if longest > self.timeout and self._progress_at + self.timeout > self.reply.started + longest:
            return (
                f"no reply came within {longest:g} s, the longest that progress extends the wait",
                Cause.STILL_WORKING,
            )
        since = " of the last progress" if self._progress_at and longest > self.timeout else ""
        return f"no reply came within {self.timeout:g} s{since}", None

    def finish(self, outcome: Outcome, detail: str = "", cause: Cause | None = None) -> None:
        reply = self.reply.end(outcome, detail, cause)
        reply.seconds = perf_counter() - reply.started
        if self.response and self.response.exchange.status:
            reply.exchange = self.response.exchange
        self.done = True
        self.session.router.pending.pop(self, None)
