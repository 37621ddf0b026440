"""Splits a stream of bytes into messages: server-sent events, as the HTML standard defines them, and lines."""

from typing import NamedTuple

from wirelab._util import limits

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Event(NamedTuple):
    """One event. Unlike in a browser, one with no data is given too: its id and retry prime a resumable stream."""

    type: str
    data: bytes
    id: str | None = None
    retry_ms: int | None = None


class SseDecoder:
    def __init__(self, limit: int = limits.FRAME_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._at_start = True
        self._after_cr = False
        self._begin_event()

    def _begin_event(self) -> None:
        self._type = b""
        self._data: bytearray | None = None
        self._id: str | None = None
        self._retry_ms: int | None = None

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        if not chunk:
            return []
        # A CR ends its line at once, so the LF of a CRLF that was split in two must not end another.
        lines = (chunk[1:] if self._after_cr and chunk[0] == 10 else chunk).splitlines()
        self._after_cr = chunk[-1] == 13
        rest = b"" if self._after_cr or chunk[-1] == 10 else lines.pop()
        if lines and self._partial:
            lines[0] = bytes(self._partial + lines[0])
            self._partial.clear()
        if lines and self._at_start:
            self._check_size(lines[0])  # with its mark, as it was while unfinished
            lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            self._at_start = False
        self._partial += rest

        events = []
        for line in lines:
            if line:
                self._take_field(line)
            else:
                if self._data is not None or self._id is not None or self._retry_ms is not None:
                    kind = self._type.decode(errors="replace") or "message"
                    events.append(Event(kind, bytes(self._data or b""), self._id, self._retry_ms))
                self._begin_event()
        self._check_size(self._partial)
        return events

    def _take_field(self, line: bytes) -> None:
        self._check_size(line)
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            if self._data is None:
                self._data = bytearray(value)
            else:
                self._data += b"\n" + value
        elif name == b"event":
            self._type = value
        elif name == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit() and len(value) < 16:
            self._retry_ms = int(value)

    def _check_size(self, line: bytes | bytearray) -> None:
        if len(line) + len(self._data or b"") > self._limit:
            raise limits.LimitExceeded(f"an event is larger than the limit of {self._limit:,} bytes")

    @property
    def unfinished(self) -> bytes:
        """The data of an event that no blank line has ended yet; a client never sees it."""
        return bytes((self._data or b"") + self._partial)


class LineDecoder:
    def __init__(self, limit: int = limits.FRAME_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes, without their LF or CRLF."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial + lines[0])
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > self._limit or any(len(line) > self._limit for line in lines):
            raise limits.LimitExceeded(f"a line is longer than the limit of {self._limit:,} bytes")
        return [line.removesuffix(b"\r") for line in lines]

    @property
    def unfinished(self) -> bytes:
        """What has come since the last newline."""
        return bytes(self._partial)
