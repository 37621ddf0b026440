"""Tool calls that run as tasks, in both forms.

In 2025-11-25 the client asks for a task, polls `tasks/get`, and fetches the result with `tasks/result`, during which
the server asks its questions. In the extension the client only declares that it takes tasks; the questions and the
result are inside the answers to `tasks/get`, and `tasks/update` answers the questions.
"""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

from wirelab._util import limits
from wirelab._util.text import one_line, show_json
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import MISSING_CAPABILITY, Cause, Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.session import rounds
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.session.router import Waiter
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, TASK_ENDINGS, TASK_STATUSES, TASKS, task_in
from wirelab.protocol.wire.frames import Frame

_NEWS = ("notifications/tasks/status", "notifications/tasks")
_USUAL_POLL_MS, _SHORTEST_POLL_MS = 250, 10
_CANCEL_SECONDS = 5.0  # the caller has given up on the task, and should not wait a second time-out


def server_offers(connection: SessionState) -> bool:
    """Whether the server declares that tool calls can be tasks."""
    path = ("extensions", TASKS) if connection.stateless else ("tasks", "requests", "tools", "call")
    feature = Feature.TASKS_EXTENSION if connection.stateless else Feature.CORE_TASKS
    return dig(connection.server_capabilities, *path) is not None and has(connection.revision, feature)


def is_demanded(refusal: Reply) -> bool:
    """Whether an error says that the tool runs only for a client that declares the extension."""
    wanted = dig(refusal.error, "data", "requiredCapabilities", "extensions", TASKS)
    return dig(refusal.error, "code") == MISSING_CAPABILITY and wanted is not None


def is_asked_by_hand(params: Mapping[str, Any] | None) -> bool:
    """Whether the caller wrote the request for a task itself, and so wants the task's description as the reply."""
    return params is not None and (
        "task" in params or dig(params.get("_meta"), CLIENT_CAPABILITIES, "extensions", TASKS) is not None
    )


def task_or_reply(connection: SessionState, reply: Reply, options: Options) -> "Task | Reply":
    """The task that a call's reply announces, if it announces one."""
    state = task_in(reply.result, connection.stateless)
    if state is None or reply.outcome != Outcome.OK:
        return reply
    if not (options.task or dig(connection.capabilities, "extensions", TASKS) is not None):
        return reply.end(Outcome.INVALID, "the server answered with a task, which this call did not allow")
    if not isinstance(dig(state, "taskId"), str):
        return reply.end(Outcome.INVALID, "the server answered with a task that has no taskId")
    return Task(connection, reply, state, options)


class Task(Waiter):
    """`wait` sees a task through. `get`, `result`, `update` and `cancel` are one request each, for probes."""

    def __init__(self, connection: SessionState, created: Reply, state: dict[str, Any], options: Options) -> None:
        self.connection, self.created, self.options = connection, created, options
        self.task_id: str = state["taskId"]
        self.state: dict[str, Any] = {}  # as the server last described it
        self.statuses: list[Any] = []  # each that it was seen in, in order
        self.id, self.message = object(), created.request  # no reply is for it, but its call's progress is
        self.reply = replace(created, notifications=[*created.notifications], requests=[*created.requests])
        self.reply.started = created.started or perf_counter()
        self.timeout = options.longest_wait(connection.timeout)
        self.deadline = self.reply.started + self.timeout
        self._taken: set[Frame] = set()
        self._answered: set[str] = set()
        self._has_news = False
        self._see(state)

    @property
    def status(self) -> Any:
        return self.state.get("status")

    def get(self) -> Reply:
        reply = self._ask("tasks/get")
        if reply.outcome == Outcome.OK and isinstance(reply.result, dict):
            self._see(reply.result)
        return reply

    def result(self) -> Reply:
        """2025-11-25 only. The server holds the reply back until the task has ended."""
        return self._ask("tasks/result", seconds=max(self.deadline - perf_counter(), 1.0))

    def update(self, responses: Mapping[str, Any]) -> Reply:
        """The extension only."""
        return self._ask("tasks/update", {"inputResponses": responses})

    def cancel(self) -> Reply:
        """May be called from another thread, while `wait` runs."""
        return self._ask("tasks/cancel", seconds=min(self.connection.timeout, _CANCEL_SECONDS))

    def wait(self) -> Reply:
        """The reply that the call would have had without a task. A task that is given up on is cancelled."""
        router = self.connection.router
        router.pending[self] = None
        try:
            last = self._follow()
        except KeyboardInterrupt:
            self.cancel()
            raise
        finally:
            self.done = True
            router.pending.pop(self, None)
        reply = self.reply.end(last.outcome, last.detail, last.cause)
        reply.frame, reply.exchange, reply.seconds = last.frame, last.exchange, perf_counter() - reply.started
        described = {key: value for key, value in self.state.items() if key not in ("result", "resultType", "_meta")}
        reply.task = {**described, "statuses": self.statuses}
        if self.status not in TASK_ENDINGS and reply.outcome in (Outcome.TIMEOUT, Outcome.INPUT_REQUIRED):
            self.cancel()
        return reply

    def _follow(self) -> Reply:
        # The first description holds neither questions nor a result, so anything but `working` is asked about at once.
        if self.status == "working":
            self._pause()
        while True:
            if (poll := self.get()).outcome != Outcome.OK:
                return poll
            if self.status not in TASK_STATUSES:
                return Reply(Outcome.INVALID, detail=f"the task has the unknown status {show_json(self.status)}")
            if self.status == "cancelled":
                why = f": {one_line(str(said))}" if (said := self.state.get("statusMessage")) else ""
                return Reply(Outcome.SILENCE, detail=f"the task was cancelled{why}", cause=Cause.TASK_CANCELLED)
            if self.status != "working" and not self.connection.stateless:
                return self._fetch_result()
            if self.status in TASK_ENDINGS:
                return self._inlined_result(poll)
            if self.status == "input_required" and (unanswered := self._supply_input()):
                return unanswered
            if perf_counter() >= self.deadline:
                return Reply(Outcome.TIMEOUT, detail=f"the task was still {self.status} after {self.timeout:g} s")
            self._pause()

    def _pause(self) -> None:
        asked = self.state.get("pollIntervalMs" if self.connection.stateless else "pollInterval", _USUAL_POLL_MS)
        milliseconds = max(asked, _SHORTEST_POLL_MS) if is_number(asked) else _USUAL_POLL_MS
        seconds = min(milliseconds, (self.deadline - perf_counter()) * 1000) / 1000
        self.connection.router.pause(seconds, until=lambda: self._has_news)
        self._has_news = False

    def _fetch_result(self) -> Reply:
        reply = self.result()
        if self.status not in TASK_ENDINGS and reply.frame:
            self.get()  # to learn how it ended
        return reply

    def _inlined_result(self, poll: Reply) -> Reply:
        key = "result" if self.status == "completed" else "error"
        if not isinstance(payload := self.state.get(key), dict):
            return poll.end(Outcome.INVALID, f"the task is {self.status}, but has no {key}")
        message = {"jsonrpc": "2.0", "id": dig(self.message, "id"), key: payload}
        poll.frame = Frame("received", "message", message=message)
        if key == "error":
            return poll.end(Outcome.RPC_ERROR)
        return poll.end(Outcome.TOOL_ERROR if payload.get("isError") is True else Outcome.OK)

    def _supply_input(self) -> Reply | None:
        """Answers the questions that are new. Returns the call's ending if that cannot be done."""
        asked = self.state.get("inputRequests")
        new = (
            {key: question for key, question in asked.items() if key not in self._answered}
            if isinstance(asked, dict)
            else {}
        )
        if not new:
            return None
        if len(self._answered) >= limits.TASK_QUESTIONS:
            text = f"the task asked more than the limit of {limits.TASK_QUESTIONS} questions"
            return Reply(Outcome.INVALID, detail=text, cause=Cause.ENDLESS_INPUT)
        began, deadline = perf_counter(), self.deadline
        responses = rounds.answer_all(self.reply, new, self.options.answer or self.connection.answer)
        if responses is None:
            return self.reply
        self.deadline = deadline + perf_counter() - began  # a person may have been answering
        self._answered.update(responses)
        acknowledged = self.update(responses)
        return None if acknowledged.outcome == Outcome.OK else acknowledged

    def _ask(self, method: str, params: Mapping[str, Any] | None = None, seconds: float | None = None) -> Reply:
        options = replace(self.options.as_caller(), timeout=seconds, answer=self.options.answer, task=True)
        reply = Call.of(self.connection, method, {"taskId": self.task_id, **(params or {})}, options).run()
        if not self.done:
            self.reply.calls += 1
            self.reply.requests += reply.requests
            for frame in reply.notifications:
                self.take(frame)
        return reply

    def take(self, frame: Frame) -> None:
        if frame in self._taken:  # on a shared stream, it comes both directly and with a poll
            return
        self._taken.add(frame)
        if frame.message["method"] not in _NEWS:
            super().take(frame)
        elif dig(frame.message, "params", "taskId") == self.task_id:
            self._has_news = self._has_news or dig(frame.message, "params", "status") != self.status

    def _see(self, state: dict[str, Any]) -> None:
        changed = any(state.get(key) != self.state.get(key) for key in ("status", "statusMessage"))
        if state.get("status") != self.status:
            self.statuses.append(state.get("status"))
        self.state = state
        if changed and self.options.on_task:
            self.options.on_task({**state, "taskId": self.task_id})
