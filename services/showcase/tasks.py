"""A tool that runs as a task: in 2025-11-25's way, and by the extension of the stateless era.

The SDK has neither, so a middleware answers the task methods and runs the tool's own handler in the background.
"""

import asyncio
import secrets
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast

import anyio
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.message import ServerMessageMetadata
from pydantic import Field

from services.showcase.asking import ANSWER_SECONDS, form
from services.showcase.catalog import HARMLESS, catalog
from services.showcase.memory import Recent, connection_of

Request = ServerRequestContext[Any, Any]
Json = dict[str, Any]

TOOL = "brew_tea"
WITH_CORE_TASKS, WITH_EXTENSION = "2025-11-25", "2026-07-28"
EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
MAX_TASKS = 10_000
MAX_SECONDS = 120
TTL_MS = 600_000
POLL_MS = 100
ENDED = ("completed", "failed", "cancelled")
MILK = form("Milk?", milk={"type": "boolean"})


@catalog.tool(annotations=HARMLESS, structured_output=False)
async def brew_tea(
    seconds: Annotated[float, Field(description="How long it takes.", ge=0, le=MAX_SECONDS)] = 0.2,
    milk: Annotated[Literal["yes", "no", "ask"], Field(description="With ask, the task asks the user.")] = "no",
) -> str:
    """Brew a cup of tea. Where the revision has tasks, this runs only as one."""
    if milk == "ask":
        raise ToolError("only a task can ask about milk, and only of a client that declares elicitation")
    await anyio.sleep(seconds)
    return f"Your tea is ready, {'with' if milk == 'yes' else 'without'} milk."


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class _Task:
    owner: object | None  # the connection; a stateless client has only the id, which cannot be guessed
    id: str = field(default_factory=secrets.token_urlsafe)
    status: str = "working"
    created: str = field(default_factory=_now)
    updated: str = field(default_factory=_now)
    expires: float = field(default_factory=lambda: time.monotonic() + TTL_MS / 1000)
    ending: Json = field(default_factory=dict)  # `result` or `error`
    answer: "asyncio.Future[Any]" = field(default_factory=asyncio.Future)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    worker: "asyncio.Task[None] | None" = None

    def move_to(self, status: str, **ending: Any) -> None:
        if self.status not in ENDED:
            self.status, self.updated, self.ending = status, _now(), ending
            self.changed.set()
            self.changed = asyncio.Event()

    def describe(self) -> Json:
        times = {"ttl": TTL_MS, "pollInterval": POLL_MS} if self.owner else {"ttlMs": TTL_MS, "pollIntervalMs": POLL_MS}
        return {
            "taskId": self.id,
            "status": self.status,
            "createdAt": self.created,
            "lastUpdatedAt": self.updated,
        } | times


_tasks: Recent[str, _Task] = Recent(MAX_TASKS)


async def middleware(ctx: Request, call_next: CallNext) -> HandlerResult:
    method, params, revision = ctx.method, ctx.params or {}, ctx.protocol_version
    if method in ("initialize", "server/discover", "tools/list"):
        return _declare(method, revision, await call_next(ctx))
    if ctx.request_id is None or revision < WITH_CORE_TASKS or not isinstance(params, dict):
        return await call_next(ctx)
    is_core = revision < WITH_EXTENSION
    if method == "tools/call" and params.get("name") == TOOL:
        if is_core and not isinstance(params.get("task"), dict):
            raise MCPError(types.METHOD_NOT_FOUND, f"{TOOL} must be called as a task")
        task = _start(ctx, call_next, is_core)
        return {"task": task.describe()} if is_core else {**task.describe(), "resultType": "task"}
    if method == "tools/call" and is_core and params.get("task") is not None:
        raise MCPError(types.METHOD_NOT_FOUND, f"Only {TOOL} can be called as a task")
    if is_core and method in ("tasks/get", "tasks/result", "tasks/cancel", "tasks/list"):
        return await _answer_core(ctx, params)
    if not is_core and method in ("tasks/get", "tasks/update", "tasks/cancel"):
        return {**_answer_extension(ctx, params), "resultType": "complete"}
    return await call_next(ctx)


def _declare(method: str, revision: str, answer: HandlerResult) -> HandlerResult:
    result = cast(Json, answer)
    if method == "server/discover":
        result["capabilities"].setdefault("extensions", {})[EXTENSION] = {}
    elif method == "initialize" and result["protocolVersion"] == WITH_CORE_TASKS:
        result["capabilities"]["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
    elif method == "tools/list" and revision == WITH_CORE_TASKS:
        for tool in result["tools"]:
            if tool["name"] == TOOL:
                tool["execution"] = {"taskSupport": "required"}
    return result


def _require_extension(request: Request) -> None:
    declared = ((request.params or {}).get("_meta") or {}).get(CLIENT_CAPABILITIES) or {}
    if EXTENSION not in (declared.get("extensions") or {}):
        lacking: Json = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This needs the tasks extension", lacking)


def _start(request: Request, call_next: CallNext, is_core: bool) -> _Task:
    if not is_core:
        _require_extension(request)
    params = {key: value for key, value in (request.params or {}).items() if key != "task"}
    arguments = types.CallToolRequestParams.model_validate(params).arguments or {}
    can_ask = request.session.check_client_capability(
        types.ClientCapabilities(elicitation=types.ElicitationCapability())
    )
    task = _Task(connection_of(request) if is_core else None)

    async def work() -> None:
        try:
            if arguments.get("milk") == "ask" and can_ask:
                task.move_to("input_required")
                async with asyncio.timeout(ANSWER_SECONDS):
                    answer = types.ElicitResult.model_validate(await task.answer)
                params["arguments"] = {**arguments, "milk": "yes" if (answer.content or {}).get("milk") else "no"}
            result: Any = await call_next(replace(request, params=params))
            # A tool's error fails a task of 2025-11-25, and completes one of the extension.
            task.move_to("failed" if is_core and result.get("isError") else "completed", result=result)
        except (MCPError, ValueError, TimeoutError):
            task.move_to("failed", error={"code": types.INTERNAL_ERROR, "message": "No usable answer came"})

    task.worker = asyncio.create_task(work())
    _tasks[task.id] = task
    return task


def _find(params: Json, owner: object | None) -> _Task:
    task = _tasks.get(str(params.get("taskId")))
    if task is None or task.owner is not owner or time.monotonic() > task.expires:
        raise MCPError(types.INVALID_PARAMS, "There is no such task")
    return task


def _cancel(task: _Task) -> None:
    task.move_to("cancelled", error={"code": types.INTERNAL_ERROR, "message": "The task was cancelled"})
    if task.worker:
        task.worker.cancel()


def _take_answer(task: _Task, answer: Any) -> None:
    if task.status == "input_required":
        task.move_to("working")
        task.answer.set_result(answer)


async def _answer_core(request: Request, params: Json) -> Json:
    owner = connection_of(request)
    if request.method == "tasks/list":
        if params.get("cursor") is not None:
            raise MCPError(types.INVALID_PARAMS, "Unknown cursor")
        now = time.monotonic()
        return {"tasks": [task.describe() for task in _tasks.values() if task.owner is owner and task.expires > now]}
    task = _find(params, owner)
    if request.method == "tasks/result":
        return await _result(request, task)
    if request.method == "tasks/cancel":
        if task.status in ENDED:
            raise MCPError(types.INVALID_PARAMS, f"The task is already {task.status}")
        _cancel(task)
    return task.describe()


async def _result(request: Request, task: _Task) -> Json:
    """Waits for the task's end, and asks its question on this request's stream."""
    related = {RELATED_TASK: {"taskId": task.id}}
    while task.status not in ENDED:
        if task.status == "input_required":
            question = MILK.model_copy(update={"params": MILK.params.model_copy(update={"meta": related})})
            here = ServerMessageMetadata(related_request_id=request.request_id)
            _take_answer(task, await request.session.send_request(question, types.ElicitResult, ANSWER_SECONDS, here))
        else:
            await task.changed.wait()
    if "error" in task.ending:
        raise MCPError(**task.ending["error"])
    return {**task.ending["result"], "_meta": related}


def _answer_extension(request: Request, params: Json) -> Json:
    _require_extension(request)
    task = _find(params, None)
    if request.method == "tasks/cancel":
        _cancel(task)
    elif request.method == "tasks/update":
        if isinstance(responses := params.get("inputResponses"), dict) and "milk" in responses:
            _take_answer(task, responses["milk"])
    elif task.status == "input_required":
        return {**task.describe(), "inputRequests": {"milk": MILK.model_dump(by_alias=True, exclude_none=True)}}
    else:
        return task.describe() | ({} if task.status == "cancelled" else task.ending)
    return {}
