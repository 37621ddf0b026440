"""What crossed the wire, in order, exactly as it was."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from typing import Any, Literal

from wirelab._util import limits, secrets
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.wire.codec import NOT_JSON, dig, rough_values

_CALLS = ("tools/call", "prompts/get", "resources/read")
_UNITS = ("frames", "MiB", "values")


@dataclass(slots=True, eq=False)
class Exchange:
    """One HTTP request and its response. Header names are in lower case."""

    number: int
    method: str
    url: str
    request_headers: dict[str, str]
    request_body: bytes = b""
    status: int = 0  # until the response's head has come
    response_headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""  # a response body that is not protocol messages, such as an error page

    @property
    def content_type(self) -> str:
        return _media_type(self.response_headers.get("content-type", ""))


@lru_cache(maxsize=16)
def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


@dataclass(slots=True, eq=False)
class Frame:
    """One entry of a transcript. Its kinds:

    message  what stood where a JSON-RPC message belongs: a line, a body, an event's data
    http     the head of a request or a response; see `exchange`
    event    a server-sent event that carries no message, such as `endpoint`
    note     something that happened: a stream ended, the process exited, a fault fired
    """

    direction: Literal["sent", "received"]
    kind: Literal["message", "http", "event", "note"]
    data: bytes = b""
    message: Any = NOT_JSON
    exchange: Exchange | None = None
    event_id: str | None = None
    at: float = field(default_factory=perf_counter)
    step: int | None = None
    cause: Cause | None = None  # what a note is about, for the rules

    @property
    def is_reply(self) -> bool:
        return isinstance(self.message, dict) and "method" not in self.message

    @property
    def is_request(self) -> bool:
        return isinstance(self.message, dict) and "method" in self.message and self.message.get("id") is not None

    @property
    def is_notification(self) -> bool:
        return isinstance(self.message, dict) and "method" in self.message and self.message.get("id") is None


@dataclass(eq=False)
class Transcript:
    """The frames of one connection. With `recording` off nothing is kept, so memory stays flat under load."""

    transport: str
    revision: str  # the one asked for, until the server has agreed on one
    recording: bool = True
    on_frame: Callable[[Frame], None] | None = None
    step: int | None = None  # stamped on each frame
    frames: list[Frame] = field(default_factory=list)
    _bytes: int = 0
    _values: int = 0
    _used_before_call: tuple[float, ...] = (0, 0, 0)
    _sent_as_secrets: set[str] = field(default_factory=set)

    @property
    def is_read(self) -> bool:
        """Whether a frame is worth making only to be added."""
        return self.recording or self.on_frame is not None

    def add(self, frame: Frame) -> Frame:
        if self.on_frame:
            self.on_frame(frame)
        if self.recording:
            if frame.direction == "received" and frame.kind in ("message", "event"):
                self._admit(frame)
            elif frame.direction == "sent" and dig(frame.message, "method") in _CALLS:
                self._used_before_call = self._used
            if frame.kind == "message":
                self._hide_returned_secrets(frame)
            frame.step = self.step
            self.frames.append(frame)
        return frame

    def _hide_returned_secrets(self, frame: Frame) -> None:
        """Before anything can quote it. What the client itself sent under such a name, as `fuzz` does, is only data."""
        if frame.direction == "sent":
            self._sent_as_secrets.update(secrets.named_in(frame.data))
        elif dig(frame.message, "result", "content") is not None:
            for secret in set(secrets.named_in(frame.data)) - self._sent_as_secrets:
                secrets.remember_returned(secret)

    def _admit(self, frame: Frame) -> None:
        """A server that never stops soon meets the limits of one call. A long scenario gets several times as much."""
        self._bytes += len(frame.data)
        self._values += rough_values(frame.data)
        most = limits.TRANSCRIPT_FRAMES, limits.TRANSCRIPT_BYTES // limits.MIB, limits.VALUES
        for used, before, limit, unit in zip(self._used, self._used_before_call, most, _UNITS, strict=True):
            if used - before > limit:
                raise limits.LimitExceeded(f"one call carried more than the limit of {limit:,} {unit}")
            if used > (limit := limit * limits.CALLS_AT_THE_LIMIT):
                raise limits.LimitExceeded(f"one connection carried more than the limit of {limit:,} {unit}")

    @property
    def _used(self) -> tuple[float, ...]:
        return len(self.frames) + 1, self._bytes / limits.MIB, self._values

    def note(
        self,
        direction: Literal["sent", "received"],
        text: str,
        exchange: Exchange | None = None,
        cause: Cause | None = None,
    ) -> None:
        """Records something that happened: `sent` for what we did, `received` for what the server did."""
        self.add(Frame(direction, "note", text.encode(errors="backslashreplace"), exchange=exchange, cause=cause))

    def messages(self, direction: Literal["sent", "received"]) -> list[Frame]:
        return [frame for frame in self.frames if frame.kind == "message" and frame.direction == direction]
