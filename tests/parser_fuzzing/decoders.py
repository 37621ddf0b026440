"""Fuzz targets for what a server sends. Each raises only if Wirelab is at fault."""

import json
import re
from contextlib import suppress
from time import perf_counter

from wirelab._util.limits import LimitExceeded
from wirelab._util.text import escape_controls
from wirelab.protocol.transports.base import Disconnected
from wirelab.protocol.transports.lean_client import LeanClient, LeanResponse
from wirelab.protocol.wire.codec import NOT_JSON, decode, encode, same_json
from wirelab.protocol.wire.decoders import Event, LineDecoder, SseDecoder
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import record_frame
from wirelab.reports.timeline import indented

SMALL_LIMIT = 40


def splits(data):
    """Whole, byte by byte, and at a size that the input chooses."""
    for size in (len(data) + 1, 1, 2 + sum(data[-1:]) % 30):
        yield [data[start : start + size] for start in range(0, len(data), size)]


def _holds_to(kind, data, wanted):
    def fed(chunks, **limit):
        decoder = kind(**limit)
        with suppress(LimitExceeded):
            return [item for chunk in chunks for item in decoder.feed(chunk)], decoder.unfinished

    unlimited = [fed(chunks) for chunks in splits(data)]
    assert unlimited == [(wanted, unlimited[0][1])] * 3
    limited = [fed(chunks, limit=SMALL_LIMIT) for chunks in splits(data)]
    assert limited in (unlimited, [None] * 3)


def lines(data):
    _holds_to(LineDecoder, data, re.split(rb"\r?\n", data)[:-1])


def sse(data):
    """Against the standard's algorithm, written for a whole stream."""
    wanted, fields = [], {}
    for line in re.split(rb"\r\n|\r|\n", data.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, value = re.fullmatch(rb"([^:]*):? ?(.*)", line, re.S).groups()
        if not line:
            last = {name: values[-1].decode(errors="replace") for name, values in fields.items()}
            if last.keys() & {b"data", b"id", b"retry"}:
                text, retry = b"\n".join(fields.get(b"data", [])), last.get(b"retry")
                wanted.append(Event(last.get(b"event") or "message", text, last.get(b"id"), retry and int(retry)))
            fields = {}
        elif not (name == b"id" and b"\0" in value) and (name != b"retry" or re.fullmatch(rb"\d{1,15}", value)):
            fields.setdefault(name, []).append(value)
    _holds_to(SseDecoder, data, wanted)


def codec(data):
    """What is decoded is what the standard library reads, and can be sent on and shown."""
    try:
        value = decode(data)
    except LimitExceeded:
        return
    record = record_frame(Frame("received", "message", data, value), 0)
    assert escape_controls(record.text + record.summary) == record.text + record.summary
    if value is not NOT_JSON:
        assert repr(value) == repr(json.loads(data.decode()))
        assert b"\n" not in encode(value)
        assert same_json(decode(encode(value)), value)
        assert same_json(json.loads(indented(data.decode())), value)


class _Socket:
    def __init__(self, chunks):
        self._chunks = iter(chunks)

    def recv(self, size):
        return next(self._chunks, b"")

    def settimeout(self, *_):
        pass

    shutdown = close = settimeout


def http(data):
    """The answer is the same however the network splits it."""

    def read(chunks):
        response = LeanResponse(LeanClient("http://127.0.0.1/"), _Socket(chunks), reusable=True)
        deadline = perf_counter() + 60
        with suppress(Disconnected):
            status, headers = response.head(deadline)
            return status, dict(headers), b"".join(iter(lambda: response.read(deadline), b""))

    whole, *others = map(read, splits(data))
    assert others == [whole, whole]


_REPLY = b'{"jsonrpc":"2.0","id":1,"result":{"n":[1.5e10,-0,true,null],"text":"\\ud83d\\ude00 \xc3\xa9"}}'
_RESPONSES = [
    b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-A: 1\r\nX-A: 2\r\n\r\n{}",
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 None\r\nConnection: close\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n0\r\n\r\n",
    b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n",
    b"HTTP/1.1 101 Switch\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
]
# By name: the target, and its seeds.
TARGETS = {
    "lines": (lines, [b"a\r\nb\n\nc", _REPLY + b"\n"]),
    "sse": (sse, [b"\xef\xbb\xbfevent: a\r\ndata: b\rdata\n: c\nid: 7\nretry: 50\n\n", b"data: " + _REPLY + b"\n\n"]),
    "codec": (
        codec,
        [
            _REPLY,
            b"[18446744073709551615,-9223372036854775808,1e308]",
            b'{"method":"tools/call","params":{"name":"a"}}',
            b"[" * 127 + b"]" * 127,
        ],
    ),
    "http": (http, _RESPONSES),
}
