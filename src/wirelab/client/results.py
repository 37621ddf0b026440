"""What a tool call gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

TOOL_ERROR = 1


@dataclass(frozen=True)
class ToolResult:
    content: str
    """The text blocks joined by newlines, or the error's message."""
    error_code: int = 0
    """0 for success, 1 when the tool reports an error, else the JSON-RPC error's code."""
    structured: Any = None
    """`structuredContent`, if there is one."""
    blocks: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """Every content block as sent, images and resources included."""


def from_result(result: Mapping[str, Any]) -> ToolResult:
    content = result.get("content")
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    text = "\n".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")
    return ToolResult(text, TOOL_ERROR if result.get("isError") else 0, result.get("structuredContent"), blocks)


def from_error(code: object, message: object) -> ToolResult:
    # A server may use 0 as an error's code, which here means success.
    return ToolResult(str(message), code if isinstance(code, int) and code else TOOL_ERROR)
