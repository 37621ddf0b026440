"""One request through pydantic-ai's `direct` API. Pacing, retries and the tool loop are above it."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import httpx2
import orjson
from pydantic_ai import messages as library
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from wirelab.llm.errors import ProviderError
from wirelab.llm.messages import CallResult, LLMReply, LLMRequest, Message, OnText, RequestedCall
from wirelab.llm.providers import Dialect
from wirelab.llm.providers.failures import translate
from wirelab.llm.settings import LLMSettings
from wirelab.llm.tools import PORTABLE_NAME

Build = Callable[[LLMSettings, Dialect, httpx2.AsyncClient], Model]


def send(
    build: Build,
    settings: LLMSettings,
    policy: dict[str, Any],
    dialect: Dialect,
    request: LLMRequest,
    on_text: OnText | None,
) -> LLMReply:
    """Makes one request, streamed if `on_text` is given. Raises `ProviderError` or `TimeoutError`.

    `policy` holds the HTTP client's proxy and trust.
    """

    async def with_client() -> library.ModelResponse:
        # Unlike the SDKs' own clients, this one follows no redirect, which would take the key to another host.
        async with httpx2.AsyncClient(timeout=settings.timeout, **policy) as http:
            model = build(settings, dialect, http)
            # httpx times each read, not the reply, so a server that sends keep-alives could hold it for ever.
            async with asyncio.timeout(settings.timeout):
                return await _ask(model, request, _model_settings(settings, dialect, request), on_text)

    try:
        response = asyncio.run(with_client())
    except Exception as error:
        raise translate(error, settings) from None
    _check_ending(response, streamed=on_text is not None)
    return _reply(response)


async def _ask(
    model: Model, request: LLMRequest, settings: ModelSettings, on_text: OnText | None
) -> library.ModelResponse:
    history = _history(request.system, request.messages)
    tools = [
        ToolDefinition(name=tool.alias, description=tool.description, parameters_json_schema=tool.schema, strict=False)
        for tool in request.tools
    ]
    parameters = ModelRequestParameters(function_tools=tools)
    if on_text is None:
        return await model_request(model, history, model_settings=settings, model_request_parameters=parameters)
    async with model_request_stream(
        model, history, model_settings=settings, model_request_parameters=parameters
    ) as stream:
        async for event in stream:
            match event:
                case (
                    library.PartStartEvent(part=library.TextPart(content=piece))
                    | library.PartDeltaEvent(delta=library.TextPartDelta(content_delta=piece))
                ) if piece:
                    on_text(piece)
        return stream.get()


def _model_settings(settings: LLMSettings, dialect: Dialect, request: LLMRequest) -> ModelSettings:
    chosen = ModelSettings()
    if settings.max_tokens is not None:
        chosen["max_tokens"] = settings.max_tokens
    if settings.temperature is not None:
        chosen["temperature"] = settings.temperature
    if request.tools and (request.choice != "required" or dialect.can_force_call):
        chosen["tool_choice"] = request.choice
    return chosen


def _history(system: str | None, messages: Sequence[Message]) -> list[library.ModelMessage]:
    history: list[library.ModelMessage] = []
    parts: list[library.ModelRequestPart] = [library.SystemPromptPart(system)] if system else []
    for message in messages:
        if isinstance(message, CallResult):
            call = message.call
            result = library.ToolReturnPart(_sendable_name(call.alias), message.text, call.id)
            parts.append(replace(result, outcome="failed") if message.failed else result)
        elif isinstance(message, LLMReply):
            history += [library.ModelRequest(parts), message.original]
            parts = []
        elif message.role == "assistant":
            history += [library.ModelRequest(parts), library.ModelResponse([library.TextPart(message.text)])]
            parts = []
        else:
            parts.append(library.UserPromptPart(message.text))
    return [*history, library.ModelRequest(parts)]


def _check_ending(response: library.ModelResponse, streamed: bool) -> None:
    """Raises for a reply that the provider withheld or broke off, which would otherwise look like an empty one."""
    details = response.provider_details or {}
    reason = details.get("block_reason") or details.get("finish_reason")
    if details.get("refusal") or reason == "refusal":
        raise ProviderError(f"the model refused to answer: {details.get('refusal') or 'it gave no reason'}")
    if response.finish_reason == "content_filter":
        what = "prompt" if "block_reason" in details else "reply"
        raise ProviderError(f"the {what} was blocked by the provider's content filter: {reason}")
    if reason == "MALFORMED_FUNCTION_CALL":
        raise ProviderError(f"the model wrote a tool call that the provider could not read: {reason}")
    if "error" in (response.finish_reason, reason):
        raise ProviderError(f"the reply ended before it was complete: {reason}")
    if not reason and (streamed or response.finish_reason is None):
        raise ProviderError("the reply ended before it was complete", temporary=streamed)


def _reply(response: library.ModelResponse) -> LLMReply:
    """Also makes the response fit to be sent back: servers refuse a history that holds what they would not take."""
    calls: list[RequestedCall] = []
    kept: list[library.ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, library.ToolCallPart):
            unique = part.tool_call_id and all(part.tool_call_id != call.id for call in calls)
            call_id = part.tool_call_id if unique else f"call_{uuid.uuid4().hex[:24]}"
            arguments = _arguments(part.args)
            calls.append(RequestedCall(call_id, part.tool_name, arguments))
            sendable: dict[str, Any] = {
                "tool_call_id": call_id,
                "tool_name": _sendable_name(part.tool_name),
                "args": arguments if isinstance(arguments, dict) else {},
            }
            kept.append(replace(part, **sendable))
        elif not isinstance(part, library.TextPart) or part.content.strip() or part.provider_details:
            kept.append(part)
    return LLMReply(
        text="".join(part.content for part in response.parts if isinstance(part, library.TextPart)),
        calls=calls,
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        truncated=response.finish_reason == "length",
        original=replace(response, parts=kept),
    )


def _sendable_name(alias: str) -> str:
    return alias if PORTABLE_NAME.fullmatch(alias) else "unknown"


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return {} if given is None else given
    try:
        return orjson.loads(given.strip() or "{}")
    except ValueError:
        return given
