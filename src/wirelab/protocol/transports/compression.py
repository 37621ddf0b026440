"""Decompresses a response's body as it comes, a bounded piece at a time."""

import zlib

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected
from wirelab.protocol.transports.http import HttpResponse

ACCEPTED = "gzip, deflate"
_PIECE = 65536  # bytes at a time, so that a small body that unpacks to gigabytes meets the limit first
_MOST_ENCODINGS = 5  # on one body; each is a level of recursion
_GZIP_OR_ZLIB, _RAW_DEFLATE = zlib.MAX_WBITS | 32, -zlib.MAX_WBITS
_ZLIB_METHOD = 8  # in the low half of a zlib stream's first byte


def decompressed(response: HttpResponse, content_encoding: str) -> HttpResponse:
    """As httpx and Node's fetch do, this takes an unknown encoding for none: some servers name a charset there."""
    for encoding in reversed(content_encoding.lower().replace(" ", "").split(",")[:_MOST_ENCODINGS]):
        if encoding in ("gzip", "x-gzip", "deflate"):
            response = _Decompressed(response, encoding)
    return response


class _Decompressed:
    def __init__(self, response: HttpResponse, encoding: str) -> None:
        self._response, self._encoding = response, encoding
        self._stream: zlib._Decompress | None = None  # until a member begins; gzip may come as several
        self._unread = b""
        self.head, self.close = response.head, response.close

    def read(self, deadline: float | None) -> bytes:
        # With no input, a stream still gives what its last piece had no room for.
        while not (plain := self._decompress()):
            self._unread = self._unread or self._response.read(deadline)
            if not self._unread and self._stream:
                raise self._broken("its end is cut off")
            if not self._unread:
                break
        return plain

    def _decompress(self) -> bytes:
        if self._unread and not self._stream:
            # "deflate" means zlib's format, but some servers leave its header out.
            is_raw = self._encoding == "deflate" and self._unread[0] & 0x0F != _ZLIB_METHOD
            self._stream = zlib.decompressobj(_RAW_DEFLATE if is_raw else _GZIP_OR_ZLIB)
        if not (stream := self._stream):
            return b""
        try:
            plain = stream.decompress(self._unread, _PIECE)
        except zlib.error:
            raise self._broken("it is not valid") from None
        self._unread, self._stream = (stream.unused_data, None) if stream.eof else (stream.unconsumed_tail, stream)
        return plain

    def _broken(self, why: str) -> Disconnected:
        self.close()
        return Disconnected(f"the response's body is encoded as {self._encoding}, but {why}", Cause.BAD_HTTP)
