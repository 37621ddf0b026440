"""A request that a person makes, from the moment that it is made until it has ended.

One thread runs the request and blocks until its reply. A cancellation comes from another thread: it finds the request
among the session's pending ones, tells the server, and wakes the first thread. Whichever of the two ends the call first
decides its reply. A time-out tells the server too, and can coincide with a cancellation: whichever is first does it.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import Any, Literal

from wirelab._util.errors import WirelabError
from wirelab.interactive.questions import Question, Respondent
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.session import Options, Reply, Session, Task, tasks
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.router import Waiter
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.wire.codec import dig

METHODS = {"call": "tools/call", "prompt": "prompts/get", "read": "resources/read"}  # by a scenario's verb
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

State = Literal["running", "asking", "cancelling", "cancelled", "ended"]
News = Callable[[str, Any], None]  # given `progress`, `log` or `task`, and what the server said of it

_NEWS = {"notifications/progress": "progress", "notifications/message": "log"}
_NEVER_SENT = (Cause.REFUSED, Cause.UNRESOLVED)
_KEPT_LOGS = 200
_GLANCE_SECONDS = 0.02


class LiveCall:
    """Any thread may look at it or cancel it while another runs it. A connection has one at a time."""

    def __init__(
        self,
        session: Session,
        respondent: Respondent,
        verb: str,
        subject: str,
        arguments: dict[str, Any],
        *,
        timeout: float | None = None,
        task: bool | None = None,
        log_level: str | None = None,
        on_news: News = lambda kind, news: None,
    ) -> None:
        self.session, self.verb, self.subject, self.arguments = session, verb, subject, arguments
        self.as_task = task  # None leaves it to the tool
        self.timeout = timeout or session.timeout
        self.started = perf_counter()
        self.progress: Any = None  # the latest
        self.task: Any = None  # its latest state, if it runs as one
        self.logs: deque[Any] = deque(maxlen=_KEPT_LOGS)
        self.logs_heard = 0
        self.answers: dict[str, list[Any]] = {}
        self.reply = Reply()  # means nothing until `ended` is set
        self.ended = threading.Event()
        self.was_sent = False
        self._respondent, self._on_news = respondent, on_news
        self._earlier = respondent.waiting  # these are not its questions
        self._is_cancelled = False
        self._has_run = threading.Event()
        self._ending = threading.Lock()
        self._told_ids: set[Any] = set()  # of the requests that the server has been told to stop
        self._options = Options(
            timeout,
            progress=True,
            log_level=log_level if "logging" in session.server_capabilities else None,
            on_notification=self._hear,
            patient=True,
            task=task,
            on_task=self._see_task,
        )

    @property
    def state(self) -> State:
        if self.ended.is_set():
            return "cancelled" if self._is_cancelled and self.reply.outcome == Outcome.SILENCE else "ended"
        return "cancelling" if self._is_cancelled else "asking" if self._questions() else "running"

    @property
    def needs_stateless_era(self) -> bool:
        """Whether it was refused for want of tasks of a kind that its era lacks."""
        return tasks.is_demanded(self.reply) and not self.session.stateless

    def run(self) -> Reply:
        """Sends it and waits. Ctrl-C cancels it."""
        session, reply = self.session, Reply(Outcome.SILENCE, detail="the call was interrupted")
        self._respondent.given = self.answers
        asked = {"uri": self.subject} if self.verb == "read" else {"name": self.subject, "arguments": self.arguments}
        try:
            if not self._is_cancelled:
                self.was_sent = not session.router.ended
                reply = session.request(METHODS[self.verb], asked, self._options)
                self.was_sent &= not (reply.cause in _NEVER_SENT and reply.calls == 1)
            if reply.outcome == Outcome.TIMEOUT and not (reply.task or session.routes_by_headers):
                self._say_timed_out(dig(reply.request, "id"))
        except WirelabError as error:  # no token could be had
            self.was_sent, reply = False, Reply(Outcome.INVALID, detail=str(error))
            raise
        finally:
            # A result that beat the cancellation is true. An error is only how the server took it.
            if not self._is_cancelled or reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR):
                self._end(reply)
            elif not self.was_sent:
                self._end(Reply(Outcome.SILENCE, detail="the call was cancelled before it was sent"))
            self._has_run.set()
        return reply

    def start(self) -> None:
        """Runs it on a thread of its own."""

        def run_quietly() -> None:
            with contextlib.suppress(WirelabError):  # it is on the reply
                self.run()

        spawn(run_quietly)

    def cancel(self) -> None:
        """Tells the server in the era's way, and stops waiting. Returns at once."""
        if not (self._is_cancelled or self.ended.is_set()):
            self._is_cancelled = True
            spawn(self._give_up)

    def _give_up(self) -> None:
        """Looks again and again, as the request may be about to go, or be between two rounds."""
        told: dict[Waiter, str] = {}  # with why the server may go on all the same
        while True:
            for waiter in list(self.session.router.pending):
                if waiter.options.on_notification == self._hear and waiter not in told and _is_out(waiter):
                    is_due = not isinstance(waiter, Call) or self._is_first_to_tell(waiter.id)
                    told[waiter] = _stop(waiter) if is_due else ""
            for question in self._questions():
                question.withdraw()
            # A task's next poll may be far off, and a server need not answer a cancelled request.
            if self._has_run.wait(_GLANCE_SECONDS) or any(isinstance(waiter, Task) for waiter in told):
                break
        doubt = next(filter(None, told.values()), "")
        self._end(Reply(Outcome.SILENCE, detail=f"the call was cancelled{doubt}"))

    def _is_first_to_tell(self, request_id: Any) -> bool:
        with self._ending:
            is_first = request_id not in self._told_ids
            self._told_ids.add(request_id)
        return is_first

    def _say_timed_out(self, request_id: Any) -> None:
        """Without waiting, as a server that has hung would not take this either."""

        def say() -> None:
            with contextlib.suppress(WirelabError):
                self.session.notify("notifications/cancelled", {"requestId": request_id, "reason": "timed out"})

        if self._is_first_to_tell(request_id):
            spawn(say)

    def _end(self, reply: Reply) -> None:
        with self._ending:
            if self.ended.is_set():
                return
            reply.seconds = reply.seconds or perf_counter() - self.started
            self.reply, self._respondent.given = reply, {}
            for question in self._questions():
                question.withdraw()
            self.ended.set()

    def _questions(self) -> list[Question]:
        return [question for question in self._respondent.waiting if question not in self._earlier]

    def _hear(self, message: dict[str, Any]) -> None:
        kind, news = _NEWS.get(message["method"]), message.get("params")
        if kind == "progress":
            self.progress = news
        elif kind == "log":
            self.logs.append(news)
            self.logs_heard += 1
        if kind:
            self._on_news(kind, news)

    def _see_task(self, state: dict[str, Any]) -> None:
        self.task = state
        self._on_news("task", state)


def _is_out(waiter: Waiter) -> bool:
    """Whether it has gone to the server, so that a cancellation cannot overtake it."""
    return not isinstance(waiter, Call) or waiter.inbox is not None or waiter.response is not None


def _stop(waiter: Waiter) -> str:
    """Cancels a request or a task. Gives a clause if the server may go on with it."""
    try:
        if isinstance(waiter, Task):
            reply = waiter.cancel()
            return "" if reply.outcome == Outcome.OK else f", but its task may go on: {reply.describe()}"
        assert isinstance(waiter, Call)
        waiter.cancel()
    except WirelabError as error:
        return f", but the server could not be told: {error}"
    finally:
        waiter.deadline = 0
        if waiter.inbox is not None:
            waiter.inbox.put(Disconnected("the call was cancelled", Cause.CLOSED))
        elif isinstance(waiter, Call) and waiter.response:
            waiter.response.close()
    return ""


def progress_text(progress: Any) -> str:
    """Such as `3/5 copying`."""
    figures = [dig(progress, key) for key in ("progress", "total") if dig(progress, key) is not None]
    shown = "/".join(f"{figure:.10g}" if isinstance(figure, float) else str(figure) for figure in figures)
    return f"{shown} {dig(progress, 'message') or ''}".strip()


def task_text(state: Any) -> str:
    return f"task {dig(state, 'taskId')}: {dig(state, 'status')} {dig(state, 'statusMessage') or ''}".strip()
