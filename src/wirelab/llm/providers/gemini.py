"""Sets up Gemini's generateContent API."""

import httpx2
from google.genai import Client
from google.genai.types import HttpOptions
from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from wirelab.llm.providers import NO_KEY, Dialect
from wirelab.llm.settings import LLMSettings


def build(settings: LLMSettings, dialect: Dialect, http: httpx2.AsyncClient) -> Model:
    options = HttpOptions(
        base_url=settings.base_url,
        api_version="v1beta",  # it serves preview models as well as stable ones
        timeout=round(settings.timeout * 1000),
        httpx_async_client=http,
    )
    client = Client(api_key=settings.api_key or NO_KEY, vertexai=False, http_options=options)
    return GoogleModel(
        settings.model, provider=GoogleProvider(client=client), profile={"json_schema_transformer": None}
    )
