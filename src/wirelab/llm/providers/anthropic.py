"""Sets up Anthropic's Messages API."""

from typing import Any

import httpx2
from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from wirelab.llm.providers import NO_KEY, Dialect
from wirelab.llm.settings import LLMSettings

DEFAULT_MAX_TOKENS = 4096  # the API requires a limit


def build(settings: LLMSettings, dialect: Dialect, http: httpx2.AsyncClient) -> Model:
    client = _LenientAnthropic(
        api_key=settings.api_key or NO_KEY,
        base_url=settings.base_url.removesuffix("/v1"),
        # Later versions of the API take no temperature.
        default_headers=None if settings.temperature is None else {"anthropic-version": "2023-06-01"},
        timeout=settings.timeout,
        max_retries=0,
        http_client=http,
    )
    return AnthropicModel(
        settings.model,
        provider=AnthropicProvider(anthropic_client=client),
        profile={"json_schema_transformer": None},
        settings={"max_tokens": DEFAULT_MAX_TOKENS},
    )


class _LenientAnthropic(AsyncAnthropic):
    """Takes Ollama's empty reply, whose content is null and not a list."""

    def _process_response_data(self, *, data: object, cast_to: Any, response: Any) -> Any:
        if isinstance(data, dict) and data.get("type") == "message":
            data["content"] = data.get("content") or []
        return super()._process_response_data(data=data, cast_to=cast_to, response=response)
