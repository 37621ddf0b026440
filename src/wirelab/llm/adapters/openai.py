"""Chat Completions: OpenAI, OpenRouter, Ollama and any compatible server."""

import json
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import httpx2
import openai
import orjson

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
from wirelab.llm.settings import PROVIDERS, Settings
from wirelab.llm.tools import PORTABLE_NAME

Json = dict[str, Any]


class Api:
    def __init__(self, settings: Settings, http: httpx2.Client) -> None:
        self._settings = settings
        self._client = openai.OpenAI(
            api_key=settings.api_key or NO_KEY,
            base_url=settings.base_url,
            default_headers=settings.headers,
            timeout=settings.timeout,
            max_retries=0,
            http_client=http,
        )
        # OpenAI's newer models refuse the old name; Ollama silently ignores the new one.
        self._limit_name = "max_completion_tokens" if settings.base_url == PROVIDERS["openai"].url else "max_tokens"
        self._reasoning_off = False

    def say(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def answer(self, answers: Sequence[CallAnswer]) -> list[Json]:
        # This API has no flag for a failed call.
        return [
            {
                "role": "tool",
                "tool_call_id": each.call.id,
                "content": f"Error: {each.text}" if each.failed else each.text,
            }
            for each in answers
        ]

    def send(self, request: Request, on_text: OnText | None) -> Reply:
        create, body = self._client.chat.completions.create, self._body(request)
        try:
            if on_text is None:
                return _reply(create(**body).to_dict(warnings=False))
            with create(**body, stream=True, stream_options={"include_usage": True}) as chunks:
                return _reply(_join((chunk.to_dict(warnings=False) for chunk in chunks), on_text))
        except openai.APIStatusError as error:
            raise Refusal(
                error_message(error.body), error.status_code, error.response.headers.get("retry-after")
            ) from None
        except openai.APIConnectionError as error:
            raise error.__cause__ or error from None
        except openai.APIError as error:
            _refuse(error.body)

    def adapt(self, refusal: Refusal) -> bool:
        if "max_completion_tokens" in str(refusal) and "'max_tokens'" in str(refusal):
            self._limit_name = "max_completion_tokens"
        elif "reasoning_effort to 'none'" in str(refusal):
            self._reasoning_off = True
        else:
            return False
        return True

    def _body(self, request: Request) -> Json:
        system = [self.say("system", request.system)] if request.system else []
        tools = [
            {
                "type": "function",
                "function": {"name": tool.alias, "description": tool.description, "parameters": tool.schema},
            }
            for tool in request.tools
        ]
        body = {
            "model": self._settings.model,
            "messages": [*system, *request.messages],
            "tools": tools or None,
            "tool_choice": request.choice if tools and request.choice != "auto" else None,
            "temperature": self._settings.temperature,
            "reasoning_effort": "none" if tools and self._reasoning_off else None,
            self._limit_name: self._settings.max_tokens,
        }
        return {name: value for name, value in body.items() if value is not None}


def _refuse(error: Any) -> NoReturn:
    """OpenRouter reports an upstream failure under HTTP 200, with the status as the error's code."""
    code = error.get("code") if isinstance(error, dict) else None
    raise Refusal(error_message(error), code if isinstance(code, int) else None) from None


def _join(chunks: Iterable[Json], on_text: OnText) -> Json:
    """The completion that a stream's chunks add up to."""
    text, finish, usage = "", None, None
    calls: list[Json] = []
    by_index: dict[object, Json] = {}
    reasoning: list[Json] = []
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or []:
            finish = choice.get("finish_reason") or finish
            delta = choice.get("delta") or {}
            if piece := delta.get("content") or delta.get("refusal"):
                text += piece
                on_text(piece)
            reasoning += delta.get("reasoning_details") or []
            for part in delta.get("tool_calls") or []:
                call = by_index.get(index := part.get("index"))
                # Some servers number every call 0, so a new id also starts a new call.
                if call is None or (part.get("id") and part["id"] != call.get("id")):
                    call = by_index[index] = {**part, "function": {"name": "", "arguments": ""}}
                    calls.append(call)
                function = part.get("function") or {}
                call["function"]["name"] = function.get("name") or call["function"]["name"]
                call["function"]["arguments"] += function.get("arguments") or ""
    if finish is None:
        raise cut_short()
    message = {"content": text, "tool_calls": calls, "reasoning_details": reasoning}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _reply(completion: Json) -> Reply:
    choice = (completion.get("choices") or [{}])[0]
    if error := completion.get("error") or choice.get("error"):
        _refuse(error)
    if choice.get("finish_reason") == "error":
        raise cut_short()
    said, usage = choice["message"], completion.get("usage") or {}
    text = said.get("content") or said.get("refusal") or ""
    calls: list[WantedCall] = []
    echoed = []
    for given in said.get("tool_calls") or []:
        unique = given.get("id") and all(given["id"] != call.id for call in calls)
        function = given["function"]
        call = WantedCall(
            given["id"] if unique else f"call_{uuid.uuid4().hex[:24]}",
            function.get("name") or "",
            _arguments(function.get("arguments")),
        )
        calls.append(call)
        # Servers refuse a history that holds a name or arguments which they would not have accepted from anyone.
        name = call.alias if PORTABLE_NAME.fullmatch(call.alias) else "unknown"
        arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {}, ensure_ascii=False)
        kept = {key: value for key, value in given.items() if key != "index"}
        echoed.append({**kept, "id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}})
    extras = {"tool_calls": echoed, "reasoning_details": said.get("reasoning_details")}
    return Reply(
        text=text,
        calls=calls,
        input_tokens=usage.get("prompt_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        truncated=choice.get("finish_reason") == "length",
        message={
            "role": "assistant",
            "content": text or None,
            **{key: value for key, value in extras.items() if value},
        },
    )


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return {} if given is None else given
    try:
        return orjson.loads(given.strip() or "{}")
    except ValueError:
        return given
