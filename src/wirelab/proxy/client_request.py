"""A client's request to the proxy's port, whose response carries MCP messages as JSON or as an event stream."""

import socket
from time import perf_counter

import h11

from wirelab._util import limits
from wirelab.lab.listener import END, HttpRequest
from wirelab.protocol.transports.response import EVENT_STREAM
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.faults import ClientStream

_KEEP_ALIVE_SECONDS = 15.0  # well within the minute after which clients and proxies give a quiet stream up


class ClientRequest(HttpRequest, ClientStream):
    def __init__(self, connection: socket.socket, http: h11.Connection) -> None:
        super().__init__(connection, http)
        self.body = b""
        self._is_streaming = False
        self._written_at = 0.0

    def read_head(self) -> bool:
        """Reads the body too, and returns whether the request is one to pass on."""
        if not super().read_head():
            return False
        body = bytearray()
        for piece in self.body_pieces():
            body += piece
            if len(body) > limits.FRAME_BYTES:
                self.refuse(413, f"the request is larger than the limit of {limits.FRAME_BYTES:,} bytes")
                return False
        self.body = bytes(body)
        # The proxy may hold credentials, which a web page must not borrow.
        if not (self.target.startswith("/") and self.is_local):
            self.refuse(403, "only a client on this machine is served")
        return not self.is_over

    def stream(self) -> None:
        """Begins an event stream, unless it has begun."""
        with self._lock:
            if not self._is_streaming:
                self.write(head={"content-type": EVENT_STREAM})
                self._is_streaming, self._written_at = True, perf_counter()

    def send(self, frame: Frame, copies: int = 1) -> None:
        if self._is_streaming or copies > 1:  # one JSON body cannot hold two replies
            self.send_event("message", frame.data, frame.event_id, copies=copies)
        else:
            self.answer(frame.data)

    def send_event(self, name: str, data: bytes, id: str | None, retry_ms: int | None = None, copies: int = 1) -> None:
        self.stream()
        self.write(h11.Data(_event(name, data, id, retry_ms) * copies))
        self._written_at = perf_counter()

    def cut(self, frame: Frame) -> None:
        with self._lock:
            whole = _event("message", frame.data, frame.event_id) if self._is_streaming else frame.data
            head = None if self._is_streaming else {"content-length": str(len(whole))}
            self.write(h11.Data(whole[: len(whole) - len(frame.data) // 2 - 1]), head=head)
            self.hang_up()

    def finish(self) -> None:
        """Ends the response. After a dropped reply it stays open, as it would if the server had lost the request."""
        self.wait_for_delayed()
        if self.has_dropped:
            self.wait_until_over()
        elif self._is_streaming:
            self.write(END)

    def fail(self, cause: str) -> None:
        """Breaks the client's side, because the server's side broke."""
        self.wait_for_delayed()
        if not self._is_streaming:
            self.refuse(502, cause)
        self.hang_up()

    def keep_alive(self) -> None:
        if self._is_streaming and perf_counter() > self._written_at + _KEEP_ALIVE_SECONDS:
            self.write(h11.Data(b": keep-alive\n\n"))
            self._written_at = perf_counter()


def _event(name: str, data: bytes, id: str | None, retry_ms: int | None = None) -> bytes:
    fields = {"event": name, "id": id, "retry": retry_ms}
    head = "".join(f"{key}: {value}\n" for key, value in fields.items() if value is not None).encode()
    return head + b"".join(b"data: %b\n" % line for line in data.splitlines() or [b""]) + b"\n"
