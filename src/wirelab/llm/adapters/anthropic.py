"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

import anthropic
import httpx2

from wirelab.llm.adapters import (
    NO_KEY,
    CallAnswer,
    OnText,
    Refusal,
    Reply,
    Request,
    WantedCall,
    cut_short,
    error_message,
)
from wirelab.llm.settings import Settings

Json = dict[str, Any]

# The API requires a limit.
DEFAULT_MAX_TOKENS = 4096
# An error in a stream comes under HTTP 200; these are the statuses that it would have had.
STREAM_STATUSES = {"rate_limit_error": 429, "api_error": 500, "overloaded_error": 529}


class Api:
    def __init__(self, settings: Settings, http: httpx2.Client) -> None:
        self._settings = settings
        self._client = anthropic.Anthropic(
            api_key=settings.api_key or NO_KEY,
            base_url=settings.base_url.removesuffix("/v1"),
            timeout=settings.timeout,
            max_retries=0,
            http_client=http,
        )
        self._choices = {"auto": "auto", "required": "any", "none": "none"}

    def say(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def answer(self, answers: Sequence[CallAnswer]) -> list[Json]:
        results = [
            {"type": "tool_result", "tool_use_id": each.call.id, "content": each.text, "is_error": each.failed}
            for each in answers
        ]
        return [{"role": "user", "content": results}]

    def send(self, request: Request, on_text: OnText | None) -> Reply:
        try:
            if on_text is None:
                return _reply(self._client.messages.create(**self._body(request)))
            with self._client.messages.stream(**self._body(request)) as stream:
                for piece in stream.text_stream:
                    on_text(piece)
                return _reply(stream.get_final_message())
        except anthropic.APIStatusError as error:
            status = STREAM_STATUSES.get(str(error.type)) if error.status_code == 200 else error.status_code
            raise Refusal(error_message(error.body), status, error.response.headers.get("retry-after")) from None
        except anthropic.APIConnectionError as error:
            raise error.__cause__ or error from None

    def adapt(self, refusal: Refusal) -> bool:
        # A model that is thinking cannot be forced to call a tool. The tool loop asks it in words instead.
        if "tool_choice" not in str(refusal):
            return False
        self._choices["required"] = "auto"
        return True

    def _body(self, request: Request) -> Json:
        settings = self._settings
        body: Json = {
            "model": settings.model,
            "max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": list(request.messages),
        }
        if request.system:
            body["system"] = request.system
        if request.tools:
            body["tool_choice"] = {"type": self._choices[request.choice]}
            body["tools"] = [
                {"name": tool.alias, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if settings.temperature is not None:
            body["extra_body"] = {"temperature": settings.temperature}
        return body


def _reply(message: anthropic.types.Message) -> Reply:
    if message.stop_reason is None:
        raise cut_short()
    # Ollama sends no content for an empty reply, and Anthropic refuses a blank text block that is sent back.
    blocks = [block for block in message.content or [] if block.type != "text" or (block.text or "").strip()]
    usage = message.usage
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        calls=[WantedCall(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
        input_tokens=usage.input_tokens
        + (usage.cache_read_input_tokens or 0)
        + (usage.cache_creation_input_tokens or 0),
        output_tokens=usage.output_tokens,
        truncated=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        message={"role": "assistant", "content": blocks},
    )
