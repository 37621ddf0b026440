"""What a caller may choose about one request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from wirelab._util import limits
from wirelab.protocol.transports.base import Headers
from wirelab.protocol.wire.frames import Exchange

DEFAULT_TIMEOUT = 30.0

# The headers that prove who is calling, with lower-case names. Asked for each request, so tokens can be renewed.
Credentials = Callable[[], Headers]
# Given the method and params of what the server asks, the result, or None for no answer. May run on another thread.
Answerer = Callable[[str, Any], Any]


class Fault(NamedTuple):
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
    patient: bool = False  # progress extends even a `timeout` given here; it always extends the session's
    renew: bool = True  # if the server has ended the session, begin another and send the request again
    task: bool | None = None  # call a tool as a task: wherever the server can, never, or (None) if the tool needs it
    on_task: Callable[[dict[str, Any]], None] | None = None  # given the task's state, whenever that changes

    def as_caller(self) -> "Options":
        """Only what says who is calling, for the messages that go with a request."""
        return Options(credentials=self.credentials, headers=self.headers)

    def longest_wait(self, usual: float) -> float:
        """The seconds that a request may take in all, if it keeps showing that it is at work."""
        if self.timeout and not self.patient:
            return self.timeout
        return (self.timeout or usual) * limits.PROGRESS_TIMEOUTS


PLAIN = Options()


def recovers(credentials: Credentials | None, denial: Exchange | None) -> bool:
    """Lets credentials that have a `recover` method renew themselves. Says whether to send the request again."""
    return bool(denial and (recover := getattr(credentials, "recover", None)) and recover(denial))
