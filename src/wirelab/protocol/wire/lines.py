"""Splits a stdio stream into lines."""

from wirelab._util import limits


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
