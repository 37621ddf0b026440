"""One thin module per API. An adapter translates; pacing, retries and the tool loop are above it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from wirelab.llm.tools import Tool

# Sent to a server that needs no key. With none at all, an SDK would go looking for the user's real one.
NO_KEY = "none"

Choice = Literal["auto", "required", "none"]
OnText = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    messages: Sequence[Any]
    """In the API's own form, as the adapter made them."""
    tools: Sequence[Tool] = ()
    choice: Choice = "auto"
    system: str | None = None


@dataclass(frozen=True)
class WantedCall:
    id: str | None
    alias: str
    arguments: Any
    """As the model gave them: its text, if that was not JSON."""


@dataclass(frozen=True)
class CallAnswer:
    call: WantedCall
    text: str
    failed: bool


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[WantedCall]
    input_tokens: int
    output_tokens: int
    truncated: bool
    """It stopped at the token limit."""
    message: Any = field(repr=False)
    """What to send back as this turn. It keeps the signatures and reasoning that providers want to see again."""


class Refusal(Exception):
    """A provider's error, whichever SDK raised it."""

    def __init__(self, message: str, status: int | None = None, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Adapter(Protocol):
    def say(self, role: Literal["user", "assistant"], text: str) -> Any: ...

    def answer(self, answers: Sequence[CallAnswer]) -> list[Any]: ...

    def send(self, request: Request, on_text: OnText | None) -> Reply:
        """One request, streamed if `on_text` is given. Raises `Refusal` for an error that the provider reports."""

    def adapt(self, refusal: Refusal) -> bool:
        """Change the next request as a 400 asks, and say whether this 400 asked for anything known."""


def cut_short() -> Refusal:
    return Refusal("the reply ended before it was complete")


def error_message(body: object) -> str:
    """The message in an error body, which nearly every server nests under `error`."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return body if isinstance(body, str) else json.dumps(body, default=str)
