"""Sets up OpenAI, OpenRouter, Ollama and any other server of the Chat Completions API."""

import json
from functools import cached_property
from typing import Any

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider

from wirelab.llm.providers import NO_KEY, Dialect
from wirelab.llm.providers.failures import error_in_body
from wirelab.llm.settings import PROVIDERS, LLMSettings
from wirelab.protocol.wire.codec import dig, objects

_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "error")

_UNUSED_TAGS = ("<wirelab-thinking>", "</wirelab-thinking>")  # or the library would cut <think> out of the answer


def build(settings: LLMSettings, dialect: Dialect, http: httpx2.AsyncClient) -> Model:
    client = _LenientOpenAI(
        api_key=settings.api_key or NO_KEY,
        base_url=settings.base_url,
        default_headers=settings.headers,
        timeout=settings.timeout,
        max_retries=0,
        http_client=http,
    )
    profile = OpenAIModelProfile(
        json_schema_transformer=None,
        thinking_tags=_UNUSED_TAGS,
        openai_chat_supports_max_completion_tokens=dialect.max_completion_tokens,
        # The library goes by the model's name, but a gateway may take what OpenAI would not.
        openai_chat_function_tools_require_reasoning_off=False,
    )
    if settings.provider == "openrouter" or settings.base_url == PROVIDERS["openrouter"].url:
        return OpenRouterModel(settings.model, provider=_OpenRouter(openai_client=client), profile=profile)
    if settings.provider == "ollama":
        return OpenAIChatModel(settings.model, provider=OllamaProvider(openai_client=client), profile=profile)
    provider = OpenAIProvider(openai_client=client)
    if dialect.responses_api:
        # Unlike Chat Completions, this API keeps conversations unless it is told not to.
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(settings.model, provider=provider, profile=profile, settings=unstored)
    return OpenAIChatModel(settings.model, provider=provider, profile=profile)


class _OpenRouter(OpenRouterProvider):
    @staticmethod
    def model_profile(model_name: str) -> ModelProfile | None:
        """Leaves a name without `VENDOR/` for the server to judge."""
        return OpenRouterProvider.model_profile(model_name if "/" in model_name else f"unknown/{model_name}")


class _LenientOpenAI(AsyncOpenAI):
    """Mends what compatible servers leave out of a completion or a chunk, or word otherwise than pydantic-ai expects.

    A client serves one request.
    """

    def _process_response_data(self, *, data: object, cast_to: Any, response: Any) -> Any:
        if isinstance(data, dict) and cast_to.__name__.startswith("ChatCompletion"):
            self._complete(data, streamed=cast_to.__name__.endswith("Chunk"))
        return super()._process_response_data(data=data, cast_to=cast_to, response=response)

    def _complete(self, data: dict[str, Any], streamed: bool) -> None:
        choices = list(objects(data.get("choices")))
        # OpenRouter reports an upstream failure under HTTP 200.
        if error := next((holder["error"] for holder in (data, *choices) if holder.get("error")), None):
            raise error_in_body(error)
        _fill(data, model="", provider="", choices=[])
        data.update(id="", created=0)  # we use neither, and servers disagree on their types
        data["object"] = "chat.completion.chunk" if streamed else "chat.completion"
        if isinstance(usage := data.get("usage"), dict):
            _fill(usage, prompt_tokens=0, completion_tokens=0, total_tokens=0)
        for choice in choices:
            _fill(choice, index=0)
            if (reason := choice.get("finish_reason")) not in _FINISH_REASONS:
                choice["finish_reason"] = "stop" if reason else None
            message = choice.get("delta" if streamed else "message")
            if isinstance(message, dict):
                _fill(message, role="assistant")
            for call in objects(dig(message, "tool_calls")):
                function = call.setdefault("function", {})
                if not isinstance(arguments := function.get("arguments"), str):
                    function["arguments"] = "" if arguments is None else json.dumps(arguments)
                if streamed:
                    call["index"] = self._call_number(call)
                else:
                    _fill(call, id="", type="function")
                    _fill(function, name="")

    def _call_number(self, delta: dict[str, Any]) -> int:
        """Numbers the streamed calls. Some servers give each the index 0, so a new id also starts a new call."""
        index, given_id = delta.get("index"), delta.get("id")
        for number, (known_index, known_id) in reversed(list(enumerate(self._calls))):
            if known_index == index and given_id in (known_id, None, ""):
                delta["function"].pop("name", None)  # some repeat it, and the library would join the two
                return number
        self._calls.append((index, given_id))
        return len(self._calls) - 1

    @cached_property
    def _calls(self) -> list[tuple[object, object]]:
        return []


def _fill(data: dict[str, Any], **defaults: Any) -> None:
    data.update({name: default for name, default in defaults.items() if data.get(name) is None})
