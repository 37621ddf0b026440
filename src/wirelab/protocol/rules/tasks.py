"""Rules on tasks, in 2025-11-25's form and in the extension's: their fields, their statuses and their results."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wirelab._util.text import one_line, show_json
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.revisions import Feature
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.rules.progress import PROGRESS_TOKEN
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import ASKS, RELATED_TASK, TASK_ENDINGS, TASK_STATUSES, TASKS, task_in

family = RuleFamily("Tasks")

TASK_FIELDS = family.rule(
    "task-fields",
    "fail",
    "A task has its own `taskId`, a known status, two ISO 8601 times, and a `ttl` that is a number or null.",
    "Tasks: TTL and Resource Management",
    "Describe a task in one place, and use that for every reply.",
)
EXTENSION_FIELDS = family.variant(
    TASK_FIELDS,
    "fail",
    "In the extension that is `ttlMs`, and `tasks/get` has the `result`, `error` or `inputRequests` of its status.",
    "Tasks extension: Task Polling",
)
ID_REUSED = family.variant(
    TASK_FIELDS, "fail", "No two tasks have the same id.", "Tasks: Task ID Requirements", "Use a random UUID."
)
KEY_REUSED = family.variant(
    TASK_FIELDS,
    "fail",
    "Within a task, a key of `inputRequests` stands for one question.",
    "Tasks extension: Task Update Requests",
    "Give each question a new key: clients pass over one that they have answered.",
)
TASK_STATUS = family.rule(
    "task-status",
    "fail",
    "A task begins as `working`, and once it is completed, failed or cancelled, it stays so.",
    "Tasks: Task Status Lifecycle",
    "Answer with the task before you start its work, and ignore every change to one that has ended.",
)
EXTENSION_STATUS = family.variant(
    TASK_STATUS,
    "fail",
    "In the extension too an ended task stays so, and a result with `isError` completes it.",
    "Tasks extension: Task Execution Errors",
    "Ignore every change to a task that has ended, and keep `failed` for JSON-RPC errors.",
)
ERROR_COMPLETES = family.variant(
    TASK_STATUS,
    "warn",
    "In 2025-11-25, a task whose tool reports an error is `failed`.",
    "Tasks: Task Execution Errors",
    "Look at isError before you set the status.",
)
TASK_RESULT = family.rule(
    "task-result",
    "fail",
    "`tasks/result` waits for the task's end, and then gives its result each time.",
    "Tasks: Result Retrieval",
    "Hold the reply back while the task runs, and keep the result until its ttl is over.",
)
UNRELATED = family.rule(
    "task-unnamed",
    "fail",
    "A task's result and its questions name it in `_meta`.",
    "Tasks: Associating Task-Related Messages",
    'Add "io.modelcontextprotocol/related-task": {"taskId": ...} to _meta.',
)
UNAGREED = family.rule(
    "task-unagreed",
    "fail",
    "A call becomes a task only if the client asks for one, and the server declares `tasks.requests.tools.call`.",
    "Tasks: Task Support and Handling",
    "Declare the capability, and look for params.task.",
)
UNCALLABLE = family.variant(
    UNAGREED,
    "warn",
    "A tool needs a task only on a server that declares tasks.",
    "Tasks: Tool-Level Negotiation",
    "Declare tasks.requests.tools.call: without it, clients may not ask for a task.",
)
LATE_PROGRESS = family.variant(
    PROGRESS_TOKEN, "fail", "A task's progress stops when the task has ended.", "Progress: Behavior Requirements"
)

_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[+-]\d\d(:?\d\d)?)?")
_CARRIED = {"completed": "result", "failed": "error", "input_required": "inputRequests"}
_ASKS = (ASKS["elicitation"], ASKS["sampling"])
_NEWS = ("notifications/tasks/status", "notifications/tasks")


class _Look(NamedTuple):
    """One description of a task."""

    state: dict[str, Any]
    message: Message
    source: str  # the method that was answered, or the notification's

    @property
    def task_id(self) -> str:
        return str(self.state.get("taskId"))

    def follows(self, other: Message) -> bool:
        """Whether it was asked for after `other` had come. Any other two may have crossed on the way."""
        return bool(self.message.partner and self.message.partner.frame.at > other.frame.at)


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    is_core = conversation.has(Feature.CORE_TASKS)
    if is_core:
        yield from _agreement(conversation)
    declared, path = conversation.server_capabilities, ("tasks",) if is_core else ("extensions", TASKS)
    has_tasks = (is_core or conversation.stateless) and (declared is None or dig(declared, *path) is not None)
    if not has_tasks or not (looks := list(_looks(conversation, is_core))):
        return
    by_task: dict[str, list[_Look]] = {}
    for look in looks:
        if flaw := _flaw(look, is_core):
            rule = TASK_FIELDS if is_core else EXTENSION_FIELDS
            yield rule.broken(f"the task in {look.source} {flaw}", look.message.frame, subject=look.source)
            continue
        if look.source == "tools/call" and (earlier := _creation(by_task.get(look.task_id, []))):
            if is_core:
                text = f"two tasks have the id {show_json(look.task_id)}"
                yield ID_REUSED.broken(text, earlier.message.frame, look.message.frame, cause="id")
            return  # their histories cannot be told apart
        by_task.setdefault(look.task_id, []).append(look)
    for history in by_task.values():
        yield from _statuses(history, is_core)
        yield from () if is_core else _keys(history)
    if is_core:
        yield from _results(conversation, by_task)
        yield from _questions(conversation, looks)
        yield from _late_progress(conversation, by_task)


def _agreement(conversation: Conversation) -> Iterator[Violation]:
    declared = conversation.server_capabilities
    lacks_capability = declared is not None and dig(declared, "tasks", "requests", "tools", "call") is None
    for request, frame, result in conversation.results():
        # A plain result may have a key of its own that is called `task`.
        if request.method == "tools/call" and task_in(result, stateless=False) is not None and "content" not in result:
            if request.param("task") is None or lacks_capability:
                why = "the server does not declare tasks" if lacks_capability else "none was asked for"
                text = f"a call of '{one_line(str(request.tool))}' was answered with a task, though {why}"
                yield UNAGREED.broken(text, request.frame, frame, tool=request.tool)
        elif request.method == "tools/list" and lacks_capability:
            for tool in objects(result.get("tools")):
                if dig(tool, "execution", "taskSupport") == "required":
                    name = str(tool.get("name"))
                    text = f"the tool '{one_line(name, 80)}' needs a task, but the server does not declare tasks"
                    yield UNCALLABLE.broken(text, frame, tool=name)


def _looks(conversation: Conversation, is_core: bool) -> Iterator[_Look]:
    for message in conversation.received:
        request, result = message.partner, message.body.get("result")
        if message.method in _NEWS and isinstance(params := message.param(), dict):
            yield _Look(params, message, message.method)
        elif request and isinstance(result, dict):
            method = request.method
            if method == "tools/call" and (state := task_in(result, not is_core)) is not None:
                # One that was not agreed on has been reported, and its fields no longer matter.
                extension = dig(conversation.client_capabilities(request), "extensions", TASKS)
                if (request.param("task") if is_core else extension) is not None:
                    yield _Look(state, message, method)
            elif method == "tasks/get" or (is_core and method == "tasks/cancel"):
                yield _Look(result, message, method)
            elif is_core and method == "tasks/list":
                yield from (_Look(each, message, method) for each in objects(result.get("tasks")))


def _creation(history: list[_Look]) -> _Look | None:
    return next((look for look in history if look.source == "tools/call"), None)


def _flaw(look: _Look, is_core: bool) -> str | None:
    state, request, ttl = look.state, look.message.partner, "ttl" if is_core else "ttlMs"
    if not isinstance(state.get("taskId"), str):
        return f"has the taskId {show_json(state.get('taskId'), 60)}, which is not a string"
    if request and (asked := request.param("taskId")) not in (None, look.task_id):
        return f"is {show_json(look.task_id, 60)}, though {show_json(asked, 60)} was asked for"
    if (status := state.get("status")) not in TASK_STATUSES:
        return f"has the unknown status {show_json(status, 60)}"
    for key in ("createdAt", "lastUpdatedAt"):
        if not _TIME.fullmatch(str(state.get(key))):
            return f"has {show_json(state[key], 60)} as {key}, not an ISO 8601 time" if key in state else f"lacks {key}"
    if ttl not in state:
        return f"lacks {ttl}, which is null for a task that is kept for ever"
    if state[ttl] is not None and not is_number(state[ttl]):
        return f"has {show_json(state[ttl], 60)} as {ttl}, not a number"
    carried = _CARRIED.get(str(status)) if look.source == "tasks/get" and not is_core else None
    if carried and not isinstance(state.get(carried), dict):
        return f"is {status}, but has no {carried}"
    return None


def _statuses(history: list[_Look], is_core: bool) -> Iterator[Violation]:
    ended: _Look | None = None
    for look in history:
        status, frame = look.state["status"], look.message.frame
        if is_core and look.source == "tools/call" and status != "working":
            yield TASK_STATUS.broken(f"a task began as {status}, not as working", frame, cause="start")
        if not is_core and status == "failed" and dig(look.state, "result", "isError") is True:
            yield EXTENSION_STATUS.broken("a task is failed for a tool's error, not completed", frame, cause="isError")
        # The extension lets any task be marked as failed once its time is over.
        if ended and status != ended.state["status"] and look.follows(ended.message):
            if is_core or status != "failed":
                text = f"a task that was {ended.state['status']} became {status}"
                yield (TASK_STATUS if is_core else EXTENSION_STATUS).broken(text, ended.message.frame, frame)
            return
        ended = ended or (look if status in TASK_ENDINGS else None)


def _results(conversation: Conversation, by_task: dict[str, list[_Look]]) -> Iterator[Violation]:
    for request, frame, result in conversation.results("tasks/result"):
        assert request.partner
        task_id = str(request.param("taskId"))
        if not (history := by_task.get(task_id)):
            continue
        later = next((look for look in history if look.follows(request.partner)), None)
        if later and later.state["status"] not in TASK_ENDINGS:
            text = f"tasks/result was answered while the task was still {later.state['status']}"
            yield TASK_RESULT.broken(text, request.frame, frame, later.message.frame, cause="early")
        elif dig(result, "_meta", RELATED_TASK, "taskId") != task_id:
            yield UNRELATED.broken("the reply to tasks/result does not name its task", frame, cause="result")
        elif result.get("isError") is True and history[-1].state["status"] == "completed":
            text = "a task whose tool reported an error is completed, not failed"
            yield ERROR_COMPLETES.broken(text, history[-1].message.frame, frame, cause="isError")


def _questions(conversation: Conversation, looks: list[_Look]) -> Iterator[Violation]:
    """A question is taken to be a task's if that task waits for input, and nothing but tasks is being asked about."""
    by_message = {look.message: look for look in looks}
    waiting: set[str] = set()
    others: set[Message] = set()
    for message in conversation.messages:
        if look := by_message.get(message):
            (waiting.add if look.state.get("status") == "input_required" else waiting.discard)(look.task_id)
        if message.sent and message.is_request and not message.method.startswith("tasks/"):
            others.add(message)
        elif not message.sent and message.partner:
            others.discard(message.partner)
            if message.partner.method == "tasks/result":
                waiting.discard(str(message.partner.param("taskId")))
        elif message.method in _ASKS and waiting and not (others or message.param("_meta", RELATED_TASK, "taskId")):
            yield UNRELATED.broken(f"a task's {message.method} does not name it", message.frame, cause="question")


def _late_progress(conversation: Conversation, by_task: dict[str, list[_Look]]) -> Iterator[Violation]:
    endings: dict[str, Message] = {}  # by progress token
    for history in by_task.values():
        made, ended = _creation(history), next((look for look in history if look.state["status"] in TASK_ENDINGS), None)
        if made and ended and (call := made.message.partner) and call.param("_meta", "progressToken") is not None:
            endings[repr(call.param("_meta", "progressToken"))] = ended.message
    for message in conversation.received if endings else ():
        is_progress, frame = message.method == "notifications/progress", message.frame
        ending = endings.get(repr(message.param("progressToken"))) if is_progress else None
        # Two streams have no order between them.
        if ending and ending.frame.exchange is frame.exchange and frame.at > ending.frame.at:
            yield LATE_PROGRESS.broken("progress came for a task that had ended", ending.frame, message.frame)


def _keys(history: list[_Look]) -> Iterator[Violation]:
    first: dict[str, _Look] = {}
    for look in history:
        asked = look.state.get("inputRequests")
        for key, question in asked.items() if isinstance(asked, dict) else ():
            if (earlier := first.setdefault(key, look)).state["inputRequests"][key] != question:
                text = f"a task asked two different questions under the key {show_json(key, 60)}"
                yield KEY_REUSED.broken(text, earlier.message.frame, look.message.frame, cause="key")
                return
