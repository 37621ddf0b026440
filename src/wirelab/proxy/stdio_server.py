"""The proxy as a stdio server, which a client starts in place of the real one."""

import contextlib
import os
import threading

from wirelab._util import limits
from wirelab._util.errors import InputError, Unreachable, WirelabError
from wirelab.lab.connector import Connector
from wirelab.protocol.rules.conversation import id_key
from wirelab.protocol.transports.base import Disconnected, spawn
from wirelab.protocol.transports.pipes import CHUNK
from wirelab.protocol.wire.codec import NOT_JSON, dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.decoders import LineDecoder
from wirelab.protocol.wire.frames import Frame
from wirelab.proxy.faults import ClientStream
from wirelab.proxy.monitor import Monitor
from wirelab.proxy.server_link import ServerLink, open_link
from wirelab.proxy.tap import awaits_reply

_STDIN, _STDOUT = 0, 1  # unbuffered: a thread that waits on Python's own streams would hold up the exit
_POLL_SECONDS = 0.5  # on Windows, Ctrl-C does not interrupt a wait


class StdioServer(ClientStream):
    def __init__(self, connector: Connector, monitor: Monitor) -> None:
        super().__init__()
        self._connector, self._monitor = connector, monitor
        self._tap = monitor.tap(connector.address.transport)
        self._writing = threading.Lock()
        self._awaited: set[str] = set()
        self._has_input_ended = False
        self._is_cut = False
        self._failure: WirelabError | None = None
        self._over = threading.Event()

    def serve(self) -> None:
        """Until either side leaves. Raises if the server left first."""
        server = open_link(self._connector, self._tap, self, self._monitor)
        try:
            spawn(self._read, server)
            while not self._over.wait(_POLL_SECONDS):
                pass
            self.wait_for_delayed()
        finally:
            self._over.set()
            server.close()
        if self._failure:
            raise self._failure

    def _read(self, server: ServerLink) -> None:
        lines = LineDecoder()
        try:
            with contextlib.suppress(OSError):
                while chunk := os.read(_STDIN, CHUNK):
                    for line in lines.feed(chunk):
                        self._forward(line, server)
        except limits.LimitExceeded as error:
            self._end(InputError(f"from the client, {error}"))
        # A script that pipes its requests in still wants their replies.
        self._has_input_ended = True
        if self._awaited:
            self._over.wait(self._connector.timeout)
        self._end()

    def _forward(self, line: bytes, server: ServerLink) -> None:
        message = json_in(line)
        if awaits_reply(message):
            self._awaited.add(id_key(message["id"]))
        elif dig(message, "method") == "notifications/cancelled":
            self._awaited.discard(id_key(dig(message, "params", "requestId")))
        server.send(line, message)

    def on_message(self, frame: Frame) -> None:
        self._tap.pass_on(frame, self)
        if frame.is_reply:
            self._awaited.discard(id_key(frame.message.get("id")))
            if self._has_input_ended and not self._awaited:
                self._end()

    def on_disconnect(self, error: Disconnected) -> None:
        self._end((WirelabError if self._tap.has_replied else Unreachable)(str(error)))

    def _end(self, failure: WirelabError | None = None) -> None:
        if not self._over.is_set():
            self._failure = failure
            self._over.set()

    def send(self, frame: Frame, copies: int = 1) -> None:
        self._write((_as_line(frame) + b"\n") * copies)

    def cut(self, frame: Frame) -> None:
        line = _as_line(frame)
        self._write(line[: len(line) // 2], is_last=True)
        self._end()

    def _write(self, data: bytes, is_last: bool = False) -> None:
        with self._writing:
            unsent = memoryview(b"" if self._is_cut else data)
            self._is_cut |= is_last
            try:
                while unsent:
                    unsent = unsent[os.write(_STDOUT, unsent) :]
            except OSError:
                self._end()


def _as_line(frame: Frame) -> bytes:
    """Over HTTP, JSON may be spread over several lines."""
    return frame.data if frame.message is NOT_JSON and not frame.exchange else b" ".join(frame.data.splitlines())
