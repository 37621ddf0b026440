"""The tool loop for async programs: one class per provider, over an `MCPClient`."""

import asyncio
import threading
import warnings
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, TypeVar

from wirelab.client.results import ToolResult
from wirelab.llm.conversation import MAX_ROUNDS, Callbacks, Chat, ModelCall, Stop, Usage
from wirelab.llm.messages import ToolMode
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve

if TYPE_CHECKING:
    from wirelab.client.client import MCPClient

T = TypeVar("T")
_WARN = Callbacks(on_warning=warnings.warn)


class ToolCall(TypedDict):
    name: str
    arguments: Any


class QueryResult(TypedDict):
    tool_call: ToolCall | None
    """The first call that the model asked for."""
    tool_result: ToolResult | None
    answer: str
    calls: list[ModelCall]
    usage: Usage
    stop: Stop


class Bridge:
    provider: ClassVar[str]

    def __init__(
        self, client: "MCPClient", api_key: str | None = None, model: str | None = None, *, base_url: str | None = None
    ) -> None:
        self.client = client
        self._model = LanguageModel(resolve(model=f"{self.provider}:{model or ''}", base_url=base_url, api_key=api_key))

    @property
    def model(self) -> str:
        return self._model.settings.model

    async def process_query(
        self, text: str, *, tools: ToolMode = "auto", system: str | None = None, max_rounds: int = MAX_ROUNDS
    ) -> QueryResult:
        """Answer one question, running the tools that the model calls. Queries share no history."""
        server = _BlockingClient(self.client, asyncio.get_running_loop())
        conversation = Chat(self._model, server, system=system, max_rounds=max_rounds)
        try:
            answer = await asyncio.to_thread(conversation.ask, text, tools=tools, callbacks=_WARN)
        finally:
            server.cancel()
        first = answer.calls[0] if answer.calls else None
        return QueryResult(
            tool_call=ToolCall(name=first.name, arguments=first.arguments) if first else None,
            tool_result=first.result if first else None,
            answer=answer.text,
            calls=answer.calls,
            usage=answer.usage,
            stop=answer.stop,
        )


class OpenAIBridge(Bridge):
    """OpenAI, or with `base_url` any server that speaks Chat Completions."""

    provider = "openai"


class AnthropicBridge(Bridge):
    provider = "anthropic"


class GeminiBridge(Bridge):
    provider = "gemini"


class OpenRouterBridge(Bridge):
    provider = "openrouter"


class OllamaBridge(Bridge):
    provider = "ollama"

    def __init__(
        self, client: "MCPClient", api_key: str | None = None, model: str | None = None, *, host: str | None = None
    ) -> None:
        super().__init__(client, api_key, model, base_url=host)


class _BlockingClient:
    """Makes an async client into a `ToolServer`, for the tool loop's thread."""

    def __init__(self, client: "MCPClient", loop: asyncio.AbstractEventLoop) -> None:
        self._client = client
        self._loop = loop
        self._lock = threading.Lock()
        self._pending: Future[Any] | None = None
        self._cancelled = False

    def list_tools(self) -> list[dict[str, Any]]:
        tools = self._wait_for(self._client.list_tools())
        return [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in tools]

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return self._wait_for(self._client.invoke_tool(name, arguments))

    def cancel(self) -> None:
        """Stops further tool calls once nobody waits for the query. The thread itself cannot be cancelled."""
        with self._lock:
            self._cancelled = True
            if self._pending:
                self._pending.cancel()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._cancelled:
                work.close()
                raise CancelledError
            self._pending = pending = asyncio.run_coroutine_threadsafe(work, self._loop)
        return pending.result()
