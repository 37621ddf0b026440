"""Runs tools as tasks, in both forms: sees one to its end, cancels another, and asks about tasks that do not exist.

The rules in `protocol/rules/tasks.py` judge each description that this brings to light.
"""

from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from wirelab._util.text import show_json
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.calls import TOOL_TIMEOUT, paced, quoted
from wirelab.check.probes.errors import ANY_CURSOR, NO_SUCH
from wirelab.check.probes.lists import LISTED_UNUSABLE, listed_now
from wirelab.check.probes.server import Json, Sample, Server
from wirelab.check.probes.trial import Trial, code, refused, succeeded
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import INVALID_PARAMS, METHOD_NOT_FOUND, MISSING_CAPABILITY, Outcome
from wirelab.protocol.revisions import Feature, has
from wirelab.protocol.rules import Rule
from wirelab.protocol.rules.tasks import TASK_RESULT
from wirelab.protocol.session import Reply, Task
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.tasks import is_demanded
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, RELATED_TASK, TASK_ENDINGS, TASKS, with_tasks

if TYPE_CHECKING:
    from wirelab.explore.first_calls import FirstCalls
    from wirelab.explore.operations import Operation

family = ProbeFamily("Running and cancelling tasks")

TASK_ERROR = family.rule(
    "task-error",
    "fail",
    "An unknown task or cursor gets -32602, and so does cancelling a task that has ended.",
    "Tasks: Protocol Errors",
    "Look the task up first, and answer with the code that is named: clients stop polling on it.",
)
EXTENSION_ERROR = family.variant(
    TASK_ERROR,
    "fail",
    "In the extension, `tasks/get` gives -32602 for an unknown task, and -32021 to a client that does not declare it.",
    "Tasks extension: Protocol Errors",
)
EXTENSION_ERROR_ADVISED = family.variant(
    TASK_ERROR, "warn", "So do `tasks/update` and `tasks/cancel`.", "Tasks extension: Protocol Errors"
)
TASK_NEEDED = family.rule(
    "task-needed",
    "fail",
    "A tool whose `taskSupport` is `required` does not serve a plain call.",
    "Tasks: Tool-Level Negotiation",
    "Answer -32601, or declare the tool's taskSupport as optional.",
)
# A MUST, but a warning: the TypeScript SDK refuses with a tool error, and no client may send such a call.
REFUSED_OTHERWISE = family.variant(TASK_NEEDED, "warn", "It refuses one with -32601.", "Tasks: Tool-Level Negotiation")
TASK_LOST = family.rule(
    "task-lost",
    "fail",
    "A task can be fetched from its creation until its `ttl` is over, and is listed meanwhile.",
    "Tasks: Task Listing",
    "Store the task before you announce it, where every later request finds it, and look it up by params.taskId.",
)
NOT_DURABLE = family.variant(
    TASK_LOST, "fail", "In the extension too, it can be fetched at once.", "Tasks extension: Task Creation"
)
# A MUST, but a warning: the TypeScript SDK breaks it, and no client should send such a request.
LED_ASTRAY = family.variant(
    TASK_LOST,
    "warn",
    "`tasks/get` goes by its `taskId`, whatever task its `_meta` names.",
    "Tasks: Associating Task-Related Messages",
)
NOT_CANCELLED = family.rule(
    "task-cancel",
    "fail",
    "A running task is `cancelled` before `tasks/cancel` is answered.",
    "Tasks: Task Cancellation",
    "Set the status first, then stop the work, and answer with the task.",
)
NOT_ACKNOWLEDGED = family.variant(
    NOT_CANCELLED,
    "fail",
    "In the extension, `tasks/cancel` gets an empty result.",
    "Tasks extension: Task Cancellation",
    "Acknowledge with nothing but resultType, whether or not the work can be stopped.",
)
NOT_ACCEPTED = family.variant(
    TASK_RESULT,
    "fail",
    "A tool that declares `taskSupport` answers a request for a task with one.",
    "Tasks: Result Retrieval",
    "Return {task: ...} at once, and the tool's result from tasks/result.",
)

_MOST_EXAMINED, _MOST_TRIED = 3, 25  # tools; each task is waited for, and one store holds every tool's tasks
_NO_SUCH_TASK = "00000000-0000-4000-8000-000000000000"  # in the usual form, so that it is looked up


def offers_tasks(server: Server) -> bool:
    if server.stateless:
        return server.declares("extensions", TASKS)
    return has(server.revision, Feature.CORE_TASKS) and server.declares("tasks", "requests", "tools", "call")


def _support(tool: Json) -> Any:
    return dig(tool, "execution", "taskSupport")


@family.probes(Stage.REQUESTS)
def without_tools(server: Server) -> Iterator[Probe]:
    if offers_tasks(server):
        yield Probe("requests about a task that does not exist", _unknown, cause="tasks")


@family.probes(Stage.AFTER_CALLS)
def with_tools(server: Server) -> Iterator[Probe]:
    if not offers_tasks(server):
        if has(server.revision, Feature.CORE_TASKS):
            for sample in [each for each in server.working if each is not server.slow][:1]:
                yield Probe(f"a call of {quoted(sample.tool)} that asks for a task", partial(_undeclared, sample))
        return
    if server.stateless:  # any call may become a task, and a slow one is the likeliest to
        needy = [each.tool for each in server.samples if is_demanded(each.reply)]
        tools = [each.tool for each in sorted(server.working, key=lambda each: -each.reply.seconds)]
        server.samples = [each for each in server.samples if each.tool not in needy]
    else:
        needy = [tool for tool in server.allowed_tools if _support(tool) == "required"]
        tools = [tool for tool in server.allowed_tools if _support(tool) == "optional"]
    if tools := (needy + tools)[:_MOST_TRIED]:
        from wirelab.explore.first_calls import FirstCalls

        calls = FirstCalls(tools, server)
        for operation in sorted(calls.operations, key=lambda each: tools.index(each.entry)):
            title, run = f"a call of {quoted(operation.entry)} as a task", partial(_as_task, calls, operation)
            yield Probe(title, run, cause="call", tool=operation.name)
    if not server.task_samples:
        server.notes.append("No task was seen to run: --tools must allow a tool that runs as one.")


def ask(trial: Trial, method: str, task_id: str, more: Json | None = None, **how: Any) -> Call:
    """One request about a task, from a client that takes tasks."""
    meta = {"_meta": {CLIENT_CAPABILITIES: with_tasks({})}} if trial.server.stateless else {}
    return trial.ask(method, {"taskId": task_id, **meta, **(more or {})}, **how)


def start(trial: Trial, params: Json) -> Task | Reply:
    token = {"progressToken": f"task-{trial.number}-{len(trial.session.transcript.frames)}"}
    return trial.session.start_call(params | {"_meta": token}, Options(timeout=trial.server.long_wait, task=True))


def _expect(trial: Trial, rule: Rule, call: Call, what: str, wanted: int = INVALID_PARAMS) -> None:
    if (call.reply.frame and code(call) != wanted) or call.reply.outcome == Outcome.OK:
        method = call.message["method"]
        text = f"{method} {what} did not get {wanted}: {call.reply.describe()}"
        trial.report(rule, text, call, cause=str(wanted), subject=method)


def _unknown(trial: Trial) -> None:
    server, what = trial.server, "for an unknown task"
    if server.stateless:
        _expect(trial, EXTENSION_ERROR, ask(trial, "tasks/get", _NO_SUCH_TASK), what)
        _expect(trial, EXTENSION_ERROR_ADVISED, ask(trial, "tasks/cancel", _NO_SUCH_TASK), what)
        _expect(trial, EXTENSION_ERROR_ADVISED, ask(trial, "tasks/update", _NO_SUCH_TASK, {"inputResponses": {}}), what)
        return
    for method in ("tasks/get", "tasks/result", *(["tasks/cancel"] if server.declares("tasks", "cancel") else [])):
        _expect(trial, TASK_ERROR, ask(trial, method, _NO_SUCH_TASK), what)
    if server.declares("tasks", "list"):
        call = trial.ask("tasks/list", {"cursor": f"{NO_SUCH}-cursor"})
        if succeeded(call):  # as the Python SDK does, for every list
            trial.report(ANY_CURSOR, "tasks/list accepted a nonsense cursor", call)
        elif code(call) != METHOD_NOT_FOUND:  # which another probe reports
            _expect(trial, TASK_ERROR, call, "with a made-up cursor")


def _undeclared(sample: Sample, trial: Trial) -> None:
    """The rules see it if a task comes back. A refusal is let pass: it is what the TypeScript SDK does."""
    trial.call_tool(sample.params | {"task": {}})


def _as_task(calls: "FirstCalls", operation: "Operation", trial: Trial) -> None:
    """Each attempt to find working arguments is a task, and the first few tools' tasks are examined closely."""
    server, tool = trial.server, operation.entry
    known = next((each.arguments for each in server.working if each.name == operation.name), None)
    is_examined = len(server.task_samples) >= _MOST_EXAMINED
    ran: list[Sample] = []

    def request(asked: "Operation", arguments: Json) -> tuple[Json, Reply]:
        nonlocal is_examined
        arguments = arguments if asked.name in server.settings.samples else paced(asked.schema, arguments)
        params = {"name": asked.name, "arguments": arguments}
        if not isinstance(task := start(trial, params), Task):
            _judge_plain_answer(trial, asked.entry, task)
            return arguments, task
        reply = _see_through(trial, asked.entry, task) if is_examined else _examine(trial, asked.entry, params, task)
        is_examined = True
        if asked is operation:
            ran.append(Sample(tool, arguments, reply))
        return arguments, reply

    found = calls.find(operation, request, server.settings.samples.get(operation.name, known))
    server.task_samples += ran[-1:]
    if found and not found.worked and known is None:
        server.notes.append(f"No task of {quoted(tool)} succeeded: --sample gives a tool arguments that work.")
    if found and not server.stateless and _support(tool) == "required":
        _plain_call(trial, tool, found.sent)


def _judge_plain_answer(trial: Trial, tool: Json, reply: Reply) -> None:
    if reply.outcome == Outcome.TIMEOUT:
        trial.left_running = True
        trial.report(TOOL_TIMEOUT, f"{quoted(tool)} gave neither a task nor a result: {reply.describe()}", reply.frame)
    elif dig(reply.error, "code") == METHOD_NOT_FOUND or is_demanded(reply):
        text = f"the listed tool {quoted(tool)} cannot be called as a task: {reply.describe()}"
        trial.report(LISTED_UNUSABLE, text, reply.frame, cause="tool")
    elif reply.outcome == Outcome.OK and not trial.server.stateless:
        text = f"{quoted(tool)} has the taskSupport {_support(tool)}, but was asked for a task and gave a plain result"
        trial.report(NOT_ACCEPTED, text, reply.frame, cause="plain")


def _plain_call(trial: Trial, tool: Json, arguments: Json) -> None:
    call = trial.call_tool({"name": tool["name"], "arguments": arguments})
    if succeeded(call) and dig(call.reply.result, "task") is None:  # the rules name a task that was not asked for
        trial.report(TASK_NEEDED, f"{quoted(tool)} requires a task, but served a plain call", call)
    elif call.reply.frame and not succeeded(call) and code(call) != METHOD_NOT_FOUND:
        text = f"a plain call of {quoted(tool)}, which requires a task, did not get -32601: {call.reply.describe()}"
        trial.report(REFUSED_OTHERWISE, text, call)


def _is_kept(task: Task) -> bool:
    """Whether its time is far from over, so that the server cannot have dropped it by right."""
    ttl: Any = task.state.get("ttlMs" if task.connection.stateless else "ttl")
    return not is_number(ttl) or (perf_counter() - task.reply.started) * 1000 < ttl / 2


def _is_there(trial: Trial, task: Task, when: str) -> Call | None:
    call = ask(trial, "tasks/get", task.task_id)
    if refused(call) and _is_kept(task):
        text = f"a task cannot be fetched {when}: {call.reply.describe()}"
        trial.report(NOT_DURABLE if trial.server.stateless else TASK_LOST, text, task.created.frame, call)
    return call if succeeded(call) else None


def _examine(trial: Trial, tool: Json, params: Json, task: Task) -> Reply:
    """A second task is cancelled while the first runs, so that one wait shows what becomes of both."""
    server = trial.server
    if not _is_there(trial, task, "right after its creation"):
        return Reply(Outcome.TIMEOUT)
    can_cancel = server.stateless or server.declares("tasks", "cancel")
    if isinstance(other := start(trial, params), Task) and other.task_id == task.task_id:
        return Reply(Outcome.TIMEOUT)  # the rules name it
    if isinstance(other, Task) and can_cancel:
        _cancel(trial, other)
    if server.stateless:
        plain = trial.ask("tasks/get", {"taskId": task.task_id})
        _expect(trial, EXTENSION_ERROR, plain, "from a client without the extension", MISSING_CAPABILITY)
    else:
        _with_other_in_meta(trial, task)
        _is_listed(trial, task)
    reply = _see_through(trial, tool, task)
    if reply.frame and (ended := _is_there(trial, task, "after its end")) and not server.stateless:
        again = ask(trial, "tasks/result", task.task_id, patient=True)
        if again.reply.frame and again.reply.outcome != reply.outcome and _is_kept(task):
            text = f"a second tasks/result did not give the same result: {again.reply.describe()}"
            trial.report(TASK_RESULT, text, reply.frame, again, cause="again")
        if can_cancel and dig(ended.reply.result, "status") in TASK_ENDINGS:
            _expect(trial, TASK_ERROR, ask(trial, "tasks/cancel", task.task_id), "for a task that has ended")
    if isinstance(other, Task) and can_cancel:
        trial.session.router.pause(min(reply.seconds / 2, 0.3), until=bool)  # its work began a little later
        looked = ask(trial, "tasks/get", other.task_id)  # a server may have deleted it
        if not server.stateless and dig(looked.reply.result, "status") == "cancelled":
            ask(trial, "tasks/result", other.task_id, patient=True)  # any answer will do, but there must be one
    return reply


def _see_through(trial: Trial, tool: Json, task: Task) -> Reply:
    if trial.server.stateless:
        reply = task.wait()
    else:  # `tasks/result` must wait for the end, so nothing need be polled
        call = ask(trial, "tasks/result", task.task_id, patient=True, owed=False)
        reply = call.reply
        if reply.outcome != Outcome.TIMEOUT:
            trial.owed.append(call)
        if task.get().outcome != Outcome.OK:
            return reply
        if reply.outcome == Outcome.TIMEOUT and task.status in TASK_ENDINGS:
            reply = ask(trial, "tasks/result", task.task_id).reply  # it may have ended only just now
        elif reply.outcome == Outcome.TIMEOUT and trial.server.declares("tasks", "cancel"):
            task.cancel()
        elif reply.error and task.status not in TASK_ENDINGS:
            text = f"tasks/result did not wait for a task that is {task.status}: {reply.describe()}"
            trial.report(TASK_RESULT, text, call, cause="early")
        elif reply.error and task.status == "completed" and _is_kept(task):
            trial.report(TASK_RESULT, f"a completed task has no result: {reply.describe()}", call, cause="none")
    if reply.outcome == Outcome.TIMEOUT and task.status not in TASK_ENDINGS:
        trial.left_running = True
        text = f"a task of {quoted(tool)} was still {task.status} after {task.timeout:.0f} s, so no result was seen"
        trial.report(TOOL_TIMEOUT, text, task.created.frame)
    return reply


def _with_other_in_meta(trial: Trial, task: Task) -> None:
    call = ask(trial, "tasks/get", task.task_id, {"_meta": {RELATED_TASK: {"taskId": _NO_SUCH_TASK}}}, owed=False)
    if not succeeded(call) and succeeded(ask(trial, "tasks/get", task.task_id)):
        text = f"tasks/get fails when its _meta names another task: {call.reply.describe()}"
        trial.report(LED_ASTRAY, text, call, cause="related")


def _is_listed(trial: Trial, task: Task) -> None:
    listed = listed_now(trial, "tasks") if trial.server.declares("tasks", "list") else None
    if listed is not None and task.task_id not in listed and succeeded(call := ask(trial, "tasks/get", task.task_id)):
        trial.report(TASK_LOST, "a task that can be fetched is not in tasks/list", call, cause="list")


def _cancel(trial: Trial, task: Task) -> None:
    call = ask(trial, "tasks/cancel", task.task_id, patient=True)
    result, after = call.reply.result, ask(trial, "tasks/get", task.task_id)
    status, stateless = dig(after.reply.result, "status"), trial.server.stateless
    if refused(call) and status not in (None, *TASK_ENDINGS):
        text = f"a task that is {status} cannot be cancelled: {call.reply.describe()}"
        trial.report(NOT_ACKNOWLEDGED if stateless else NOT_CANCELLED, text, call, after)
    elif succeeded(call) and stateless:
        if isinstance(result, dict) and result.keys() - {"resultType", "_meta"}:
            trial.report(NOT_ACKNOWLEDGED, f"tasks/cancel was answered with {show_json(result, 80)}", call)
    elif succeeded(call) and dig(result, "status") in ("working", "input_required", "completed", "failed"):
        trial.report(NOT_CANCELLED, f"tasks/cancel succeeded, but says that the task is {result['status']}", call)
