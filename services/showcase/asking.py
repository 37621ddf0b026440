"""Asks the client a question in either era.

A handshake client is sent a request while the handler waits. A stateless client is sent an `input_required` result
and calls again, so the handler runs again from its start, with the answers so far in the sealed `requestState`.
"""

import functools
import json
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

from mcp import MCPError, types
from mcp.server.mcpserver import Context
from mcp.shared.message import ServerMessageMetadata
from pydantic import BaseModel, ValidationError

from services.showcase.catalog import is_stateless

P = ParamSpec("P")
R = TypeVar("R")

ANSWER_SECONDS = 600

_ANSWER_TYPES: dict[str, type[BaseModel]] = {
    "elicitation/create": types.ElicitResult,
    "sampling/createMessage": types.CreateMessageResult,
    "roots/list": types.ListRootsResult,
}


class _Unanswered(Exception):
    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


def interactive(handler: Callable[P, Awaitable[R]]) -> Callable[P, Awaitable[R | types.InputRequiredResult]]:
    """Lets a tool or prompt use `ask`."""

    @functools.wraps(handler)
    async def run(*args: P.args, **kwargs: P.kwargs) -> R | types.InputRequiredResult:
        try:
            return await handler(*args, **kwargs)
        except _Unanswered as unanswered:
            return unanswered.result

    return run


async def ask(ctx: Context, **questions: types.InputRequest) -> dict[str, Any]:
    """The client's result for each question, under the question's name."""
    _require_capabilities(ctx, [question for question in questions.values() if not can_answer(ctx, question)])
    if is_stateless(ctx):
        return _answers_so_far(ctx, questions)
    on_this_call = ServerMessageMetadata(related_request_id=ctx.request_context.request_id)
    return {
        name: await ctx.session.send_request(question, _ANSWER_TYPES[question.method], ANSWER_SECONDS, on_this_call)
        for name, question in questions.items()
    }


def can_answer(ctx: Context, question: types.InputRequest) -> bool:
    needed = types.ClientCapabilities.model_validate(_capability(question))
    return ctx.request_context.session.check_client_capability(needed)


def _capability(question: types.InputRequest) -> dict[str, Any]:
    if isinstance(question, types.ElicitRequest):
        return {"elicitation": {question.params.mode or "form": {}}}
    return {question.method.split("/")[0]: {}}


def _require_capabilities(ctx: Context, unanswerable: list[types.InputRequest]) -> None:
    if lacking := {name: value for question in unanswerable for name, value in _capability(question).items()}:
        code = types.MISSING_REQUIRED_CLIENT_CAPABILITY if is_stateless(ctx) else types.INVALID_REQUEST
        message = f"The client did not declare a capability that this needs: {', '.join(lacking)}"
        raise MCPError(code, message, {"requiredCapabilities": lacking})


def _answers_so_far(ctx: Context, questions: dict[str, types.InputRequest]) -> dict[str, Any]:
    fresh = {
        name: answer.model_dump(mode="json", by_alias=True) for name, answer in (ctx.input_responses or {}).items()
    }
    # A sealed answer wins: the client cannot take back what it said in an earlier round.
    known = fresh | json.loads(ctx.request_state or "{}")
    if open_questions := {name: question for name, question in questions.items() if name not in known}:
        raise _Unanswered(types.InputRequiredResult(input_requests=open_questions, request_state=json.dumps(known)))
    try:
        return {name: _ANSWER_TYPES[asked.method].model_validate(known[name]) for name, asked in questions.items()}
    except ValidationError:
        raise MCPError(types.INVALID_PARAMS, "An entry of inputResponses does not answer its question") from None


def form(message: str, *, optional: bool = False, **fields: dict[str, Any]) -> types.ElicitRequest:
    schema = {"type": "object", "properties": fields} | ({} if optional else {"required": list(fields)})
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def sample(prompt: str) -> types.CreateMessageRequest:
    message = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
    return types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=[message], max_tokens=100))
