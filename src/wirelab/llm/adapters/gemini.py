"""Gemini's generateContent API."""

from collections.abc import Iterable, Sequence

import httpx2
from google import genai
from google.genai import errors, types

from wirelab.llm.adapters import NO_KEY, CallAnswer, OnText, Refusal, Reply, Request, WantedCall, cut_short
from wirelab.llm.settings import Settings

MODES = {
    "auto": types.FunctionCallingConfigMode.AUTO,
    "required": types.FunctionCallingConfigMode.ANY,
    "none": types.FunctionCallingConfigMode.NONE,
}


class Api:
    def __init__(self, settings: Settings, http: httpx2.Client) -> None:
        self._settings = settings
        options = types.HttpOptions(
            base_url=settings.base_url,
            # The version that serves preview models as well as stable ones.
            api_version="v1beta",
            timeout=round(settings.timeout * 1000),
            httpx_client=http,
        )
        self._client = genai.Client(api_key=settings.api_key or NO_KEY, vertexai=False, http_options=options)

    def say(self, role: str, text: str) -> types.Content:
        return types.Content(role="user" if role == "user" else "model", parts=[types.Part(text=text)])

    def answer(self, answers: Sequence[CallAnswer]) -> list[types.Content]:
        responses = [
            types.FunctionResponse(
                id=each.call.id, name=each.call.alias, response={"error" if each.failed else "output": each.text}
            )
            for each in answers
        ]
        return [types.Content(role="user", parts=[types.Part(function_response=each) for each in responses])]

    def send(self, request: Request, on_text: OnText | None) -> Reply:
        models, model = self._client.models, self._settings.model
        contents, config = list(request.messages), self._config(request)
        try:
            if on_text is None:
                return _reply([models.generate_content(model=model, contents=contents, config=config)], None)
            return _reply(models.generate_content_stream(model=model, contents=contents, config=config), on_text)
        except errors.APIError as error:
            raise Refusal(error.message or str(error.details), error.code, _retry_after(error)) from None

    def adapt(self, refusal: Refusal) -> bool:
        return False

    def _config(self, request: Request) -> types.GenerateContentConfig:
        config = types.GenerateContentConfig(
            system_instruction=request.system,
            temperature=self._settings.temperature,
            max_output_tokens=self._settings.max_tokens,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        if request.tools:
            # `parameters` takes only a subset of JSON Schema; `parameters_json_schema` takes it whole.
            functions = [
                types.FunctionDeclaration(
                    name=tool.alias, description=tool.description, parameters_json_schema=tool.schema
                )
                for tool in request.tools
            ]
            config.tools = [types.Tool(function_declarations=functions)]
            config.tool_config = types.ToolConfig(
                function_calling_config=types.FunctionCallingConfig(mode=MODES[request.choice])
            )
        return config


def _retry_after(error: errors.APIError) -> str | None:
    """Gemini puts the wait in the error's details, as a duration such as `17s`."""
    inner = error.details.get("error") if isinstance(error.details, dict) else None
    for detail in inner.get("details", []) if isinstance(inner, dict) else []:
        if "retryDelay" in detail:
            return str(detail["retryDelay"]).removesuffix("s")
    return error.response.headers.get("retry-after") if isinstance(error.response, httpx2.Response) else None


def _reply(chunks: Iterable[types.GenerateContentResponse], on_text: OnText | None) -> Reply:
    text, finish = "", None
    parts: list[types.Part] = []
    usage = types.GenerateContentResponseUsageMetadata()
    for chunk in chunks:
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            raise Refusal(f"the prompt was blocked: {chunk.prompt_feedback.block_reason.value}")
        usage = chunk.usage_metadata or usage
        for candidate in chunk.candidates or []:
            finish = candidate.finish_reason or finish
            for part in (candidate.content and candidate.content.parts) or []:
                if part.text or part.function_call or part.thought_signature:
                    parts.append(part)
                if part.text and not part.thought:
                    text += part.text
                    if on_text:
                        on_text(part.text)
    if finish is None:
        raise cut_short()
    calls = [part.function_call for part in parts if part.function_call]
    return Reply(
        text=text,
        calls=[WantedCall(call.id, call.name or "", call.args or {}) for call in calls],
        input_tokens=usage.prompt_token_count or 0,
        output_tokens=(usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
        truncated=finish == types.FinishReason.MAX_TOKENS,
        message=types.Content(role="model", parts=parts),
    )
