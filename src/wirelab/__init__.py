"""Wirelab: a test lab for MCP servers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wirelab.client.client import MCPClient
    from wirelab.client.errors import MCPConnectionError, MCPTimeoutError
    from wirelab.client.results import ToolResult
    from wirelab.llm.bridges import AnthropicBridge, GeminiBridge, OllamaBridge, OpenAIBridge, OpenRouterBridge
    from wirelab.llm.errors import LLMError

__all__ = [
    "AnthropicBridge",
    "GeminiBridge",
    "LLMError",
    "MCPClient",
    "MCPConnectionError",
    "MCPTimeoutError",
    "OllamaBridge",
    "OpenAIBridge",
    "OpenRouterBridge",
    "ToolResult",
]

# Imported on first use: the command line must start fast, and Locust must patch the process before anything loads ssl.
_HOMES = {
    "AnthropicBridge": "llm.bridges",
    "GeminiBridge": "llm.bridges",
    "LLMError": "llm.errors",
    "MCPClient": "client.client",
    "MCPConnectionError": "client.errors",
    "MCPTimeoutError": "client.errors",
    "OllamaBridge": "llm.bridges",
    "OpenAIBridge": "llm.bridges",
    "OpenRouterBridge": "llm.bridges",
    "ToolResult": "client.results",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
