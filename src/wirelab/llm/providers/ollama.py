"""Notices when Ollama has cut a request to fit its context, which it does without saying so."""

import json

from wirelab.llm.messages import LLMRequest
from wirelab.llm.settings import LLMSettings
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.response import fetch
from wirelab.protocol.wire.codec import dig, objects

CHARACTERS_PER_TOKEN = 5  # on the high side, so that a request that fits is not said to overflow
SMALLEST_CONTEXT = 1024
SLACK = 8  # a prompt that was cut comes within a few tokens of the limit


def overflow_warning(settings: LLMSettings, request: LLMRequest, input_tokens: int) -> str:
    """A warning if the request did not fit, else nothing.

    Ollama first drops the oldest messages, which only an estimate of the size shows. It then cuts what is left,
    which shows as a count of input tokens at the limit.
    """
    texts = [request.system or "", *(message.text for message in request.messages)]
    texts += [tool.description + json.dumps(tool.schema, separators=(",", ":")) for tool in request.tools]
    tokens = max(input_tokens + SLACK, sum(map(len, texts)) // CHARACTERS_PER_TOKEN)
    if tokens < SMALLEST_CONTEXT or not (context := _context_length(settings)) or tokens < context:
        return ""
    return (
        f"{settings.label} did not see the whole request: Ollama cuts it to a context of {context:,} tokens. "
        "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise the model's num_ctx."
    )


def _context_length(settings: LLMSettings) -> int | None:
    """The context that the model is loaded with, if the server tells."""
    headers = {"authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
    try:
        answer = fetch("GET", f"{settings.base_url.removesuffix('/v1')}/api/ps", headers, timeout=settings.timeout)
        loaded = json.loads(answer.body)
    except (Disconnected, TimedOut, ValueError):
        return None
    for model in objects(dig(loaded, "models")):
        if model.get("name") in (settings.model, f"{settings.model}:latest"):
            return length if isinstance(length := model.get("context_length"), int) else None
    return None
