"""What a caller may choose about one request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from wirelab.protocol.transports.base import Headers

DEFAULT_TIMEOUT = 30.0

# The headers that prove who is calling, with lower-case names. Asked for each request, so tokens can be renewed.
Credentials = Callable[[], Headers]
# Given the method and params of what the server asks, the result, or None for no answer. May run on another thread.
Answerer = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Fault:
    kind: Literal["cut", "cancel", "stall", "half-request", "repeat"]
    after_messages: int = 0


@dataclass(frozen=True, slots=True)
class Options:
    timeout: float | None = None  # else the session's
    headers: Headers | None = None  # lower-case names
    credentials: Credentials | None = None  # else the session's
    progress: bool = False
    log_level: str | None = None
    answer: Answerer | None = None
    on_notification: Callable[[dict[str, Any]], None] | None = None
    fault: Fault | None = None


PLAIN = Options()
