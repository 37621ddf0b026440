"""`MCPClient`: Wirelab's own blocking session behind an asyncio interface, with retries where they are safe."""

import asyncio
import random
from asyncio import sleep
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from mcp import MCPError, types
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from wirelab._util.errors import WirelabError
from wirelab._util.secrets import redact
from wirelab._util.text import printable
from wirelab.client.errors import MCPConnectionError, MCPTimeoutError
from wirelab.client.link import EndpointInfo, Link, in_thread
from wirelab.client.results import ToolResult, from_error, from_result
from wirelab.interactive.live_call import LiveCall
from wirelab.interactive.questions import Respondent
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import SSE
from wirelab.protocol.session import ConnectFailed, Options, Reply, Session
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS

Model = TypeVar("Model", bound=BaseModel)

_LONGEST_BACKOFF = 16  # seconds
_JITTER = 0.25  # keeps clients that failed together from coming back together
_SHOWN_LOG_CHARACTERS = 2000
_UNANSWERED = (Outcome.HTTP_ERROR, Outcome.DISCONNECTED, Outcome.TIMEOUT, Outcome.SILENCE)
_PERMANENT = (Cause.NOT_STARTED, Cause.TLS)


@dataclass(eq=False)
class _NoAnswer(Exception):
    """One attempt got no answer from the server."""

    reason: str
    may_have_run: bool = False
    is_transient: bool = True
    timed_out: bool = False
    is_stale: bool = False  # the server has forgotten this connection, so a new one can be tried at once


class MCPClient:
    """A client for the server at `endpoint`, which is anything that the command line takes as a TARGET.

    It connects at first use. `timeout` bounds, in seconds, each attempt to connect and each attempt at a request.
    `ca`, `cert` and `key` are PEM files, as for the flags of those names.
    """

    def __init__(
        self,
        endpoint: str | PathLike[str],
        timeout: float = 30.0,
        max_retries: int = 3,
        *,
        transport: str | None = None,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        ca: str | PathLike[str] | None = None,
        cert: str | PathLike[str] | None = None,
        key: str | PathLike[str] | None = None,
    ) -> None:
        if not timeout > 0:
            raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
        if max_retries < 0:
            raise ValueError(f"max_retries must be 0 or more, not {max_retries!r}")
        self.timeout = timeout
        self.max_retries = max_retries
        files = {name: Path(path) for name, path in (("ca", ca), ("cert", cert), ("key", key)) if path}
        self._link = Link(endpoint, transport, headers or {}, env or {}, files)
        self._listed: tuple[Session | None, set[str]] = None, set()  # the tools that are safe to repeat there
        self._closings = 0

    async def __aenter__(self) -> Self:
        try:
            await self._retrying("connecting", lambda _: asyncio.sleep(0, Reply()))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends the session and any process that was started. Using the client again connects again."""
        self._closings += 1
        await self._link.close()

    def get_endpoint_info(self) -> EndpointInfo:
        return self._link.info()

    async def check_connection(self) -> bool:
        """Whether the server answers now, even with an error. It makes one attempt, and raises nothing."""
        try:
            await self._retrying("connecting", partial(self._fetch, "tools"), retries=0)
        except (MCPConnectionError, MCPTimeoutError):
            return False
        return True

    async def list_tools(self) -> list[types.Tool]:
        return await self._list("tools", types.Tool)

    async def list_resources(self) -> list[types.Resource]:
        return await self._list("resources", types.Resource)

    async def list_resource_templates(self) -> list[types.ResourceTemplate]:
        return await self._list("templates", types.ResourceTemplate)

    async def list_prompts(self) -> list[types.Prompt]:
        return await self._list("prompts", types.Prompt)

    async def read_resource(self, uri: str) -> types.ReadResourceResult:
        reply = await self._retrying(f"reading {uri}", partial(self._send, "read", uri, {}))
        return _validated(types.ReadResourceResult, _result(reply))

    async def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> types.GetPromptResult:
        reply = await self._retrying(f"getting {name}", partial(self._send, "prompt", name, dict(arguments or {})))
        return _validated(types.GetPromptResult, _result(reply))

    async def invoke_tool(self, tool_name: str, kwargs: Mapping[str, Any] | None = None) -> ToolResult:
        """Calls a tool. An error from the tool or the server is a result with a non-zero `error_code`."""
        arguments = to_jsonable_python(dict(kwargs or {}))  # a value that JSON cannot hold is the caller's error

        async def call(session: Session) -> Reply:
            await self._learn_hints(session)
            return await self._send("call", tool_name, arguments, session)

        reply = await self._retrying(f"calling {tool_name}", call, is_repeatable=lambda: tool_name in self._listed[1])
        try:
            return from_result(_result(reply))
        except MCPError as error:
            return from_error(error.code, error.message)

    async def _list(self, kind: str, model: type[Model]) -> list[Model]:
        method, key = LISTS[kind]
        reply = await self._retrying(method, partial(self._fetch, kind))
        if dig(reply.error, "code") == types.METHOD_NOT_FOUND:
            return []
        if not isinstance(items := _result(reply).get(key), list):
            raise MCPError(types.INTERNAL_ERROR, f"the server's answer cannot be used: it has no list named {key}")
        return [_validated(model, item) for item in items]

    async def _learn_hints(self, session: Session) -> None:
        """Finds which tools are safe to repeat. It asks before the call, as a failed server may not answer."""
        if self._listed[0] is session or not self.max_retries:
            return
        try:
            await self._fetch("tools", session)
        except _NoAnswer as failure:
            if failure.is_transient or failure.is_stale:
                raise replace(failure, may_have_run=False) from None
            self._listed = session, set()

    async def _fetch(self, kind: str, session: Session) -> Reply:
        reply = _answered(await in_thread(session.list, kind, Options(self.timeout)), session, was_sent=True)
        if kind == "tools":
            tools = objects(dig(reply.result, "tools"))
            self._listed = session, {str(tool.get("name")) for tool in tools if _is_safe_to_repeat(tool)}
        return reply

    async def _send(self, verb: str, subject: str, arguments: dict[str, Any], session: Session) -> Reply:
        call = LiveCall(session, Respondent(), verb, subject, arguments, timeout=self.timeout)
        try:
            async with asyncio.timeout(self.timeout):  # the call's own is extended by progress
                return _answered(await in_thread(call.run), session, call.was_sent)
        except TimeoutError:
            raise _NoAnswer(f"no reply came within {self.timeout:g} s", may_have_run=True, timed_out=True) from None
        finally:
            call.cancel()

    async def _attempt(self, action: Callable[[Session], Awaitable[Reply]]) -> Reply:
        try:
            session = await self._link.session(self.timeout)
            try:
                return await action(session)
            except _NoAnswer as failure:
                if failure.is_stale:
                    self._link.forget(session)
                raise
        except TimeoutError:
            raise _NoAnswer(f"not connected within {self.timeout:g} s", timed_out=True) from None
        except ConnectFailed as error:
            timed_out = error.reply.outcome == Outcome.TIMEOUT
            raise _NoAnswer(f"{error}{_ending(error.log)}", False, _is_transient(error.reply), timed_out) from None
        except WirelabError as error:
            raise _NoAnswer(f"{error}{_ending(error.log)}", is_transient=False) from None

    async def _retrying(
        self,
        doing: str,
        action: Callable[[Session], Awaitable[Reply]],
        *,
        is_repeatable: Callable[[], bool] = lambda: True,
        retries: int | None = None,
    ) -> Reply:
        allowed = self.max_retries if retries is None else retries
        made, closings = 0, self._closings
        may_have_run = reconnected = False
        while True:
            if self._closings != closings:  # a retry would reopen what the caller has closed
                raise MCPConnectionError(f"{doing}: the client was closed", may_have_run=may_have_run)
            try:
                return await self._attempt(action)
            except _NoAnswer as raised:
                failure = raised
            may_have_run = may_have_run or failure.may_have_run
            unsafe = may_have_run and not is_repeatable()
            if failure.is_stale and not reconnected and not unsafe:
                reconnected = True
                continue
            if unsafe or not failure.is_transient or made >= allowed:
                break
            await sleep(min(2**made, _LONGEST_BACKOFF) * random.uniform(1, 1 + _JITTER))
            made += 1
        if unsafe:
            doing += " (not repeated: it may have run, and is not marked read-only or idempotent)"
        elif made:
            doing += f" ({made + 1} attempts)"
        kind = MCPTimeoutError if failure.timed_out else MCPConnectionError
        raise kind(printable(f"{self._link.label}: {doing}: {failure.reason}"), may_have_run=may_have_run)


def _is_safe_to_repeat(tool: dict[str, Any]) -> bool:
    return any(dig(tool, "annotations", hint) is True for hint in ("readOnlyHint", "idempotentHint"))


def _is_transient(reply: Reply) -> bool:
    if reply.outcome == Outcome.HTTP_ERROR:
        return reply.status in (408, 429) or reply.status >= 500
    return reply.outcome in _UNANSWERED and reply.cause not in _PERMANENT


def _answered(reply: Reply, session: Session, was_sent: bool) -> Reply:
    """Gives the reply, or raises _NoAnswer if it is not the server's answer to the request."""
    if reply.ended_session or (reply.status == 404 and session.address.transport == SSE):
        raise _NoAnswer("the server has ended the session", may_have_run=reply.calls > 1, is_stale=True)
    if reply.outcome not in _UNANSWERED:
        return reply
    # A 5xx may come from a proxy that had already passed the request on.
    was_refused = reply.outcome == Outcome.HTTP_ERROR and reply.status < 500 and reply.calls == 1
    reason = reply.describe() + (_ending(session.transport.log()) if session.router.ended else "")
    timed_out, is_stale = reply.outcome == Outcome.TIMEOUT, bool(session.router.ended) and not was_sent
    raise _NoAnswer(reason, was_sent and not was_refused, _is_transient(reply), timed_out, is_stale)


def _ending(log: str) -> str:
    tail = redact(log).strip()[-_SHOWN_LOG_CHARACTERS:]
    return f". Its stderr ends:\n{tail}" if tail else ""


def _result(reply: Reply) -> dict[str, Any]:
    """Gives the result, or raises MCPError."""
    if reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR) and isinstance(reply.result, dict):
        return reply.result
    if isinstance(code := dig(reply.error, "code"), int):
        raise MCPError(code, str(dig(reply.error, "message")), dig(reply.error, "data"))
    raise MCPError(types.INTERNAL_ERROR, f"the server's answer cannot be used: {reply.describe()}")


def _validated(model: type[Model], value: Any) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise MCPError(types.INTERNAL_ERROR, f"the server's answer cannot be used: {error}") from None
