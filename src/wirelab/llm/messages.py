"""What is sent to a model and what comes back, in one form for every provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from wirelab.llm.tools import Tool

ToolMode = Literal["auto", "required", "none"]
OnText = Callable[[str], None]


@dataclass(frozen=True)
class TextMessage:
    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class RequestedCall:
    """A tool call that the model asks for."""

    id: str
    alias: str
    arguments: Any
    """As the model gave them: its text, if that was not JSON."""


@dataclass(frozen=True)
class CallResult:
    call: RequestedCall
    text: str
    failed: bool


@dataclass(frozen=True)
class LLMReply:
    text: str
    calls: list[RequestedCall]
    input_tokens: int = 0
    output_tokens: int = 0
    truncated: bool = False
    """It stopped at the token limit."""
    original: Any = field(default=None, repr=False)
    """pydantic-ai's response, with the signatures and reasoning that providers want to see again."""
    warning: str = ""
    """Why the reply may not be to the whole request."""


Message = TextMessage | LLMReply | CallResult


@dataclass(frozen=True)
class LLMRequest:
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    choice: ToolMode = "auto"
    system: str | None = None
