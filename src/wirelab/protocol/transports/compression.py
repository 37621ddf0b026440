"""Decompresses a response's body as it comes, a bounded piece at a time."""

import zlib

from wirelab._util.text import one_line
from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected
from wirelab.protocol.transports.http import HttpResponse

ACCEPTED = "gzip, deflate"
_PIECE = 65536
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Decompressed:
    """An HttpResponse whose `read` gives the plain bytes."""

    def __init__(self, response: HttpResponse, encoding: str) -> None:
        self._response = response
        self._encoding = encoding
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.head, self.close = response.head, response.close

    def read(self, deadline: float | None) -> bytes:
        while True:
            data = self._stream.unconsumed_tail
            if self._stream.eof:  # gzip may come as several members
                data, self._stream = self._stream.unused_data, zlib.decompressobj(_GZIP_OR_ZLIB)
            # With no input, this gives what the last piece had no room for.
            if plain := self._decompress(data):
                return plain
            if self._stream.eof:
                continue
            if not (data := self._response.read(deadline)):
                return b""
            if plain := self._decompress(data):
                return plain

    def _decompress(self, data: bytes) -> bytes:
        try:
            return self._stream.decompress(data, _PIECE)
        except zlib.error:
            self.close()
            text = f"the response's body is encoded as '{one_line(self._encoding)}', not valid gzip or deflate"
            raise Disconnected(text, Cause.BAD_HTTP) from None
