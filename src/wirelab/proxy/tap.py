"""One connection with the server, as the proxy overhears it."""

from collections.abc import Callable
from typing import Any

from wirelab._util import secrets
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, REVISIONS, STREAMABLE_HTTP
from wirelab.protocol.rules.conversation import id_key
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_of
from wirelab.protocol.wire.envelopes import PROTOCOL_VERSION
from wirelab.protocol.wire.frames import Frame, Transcript
from wirelab.proxy.faults import Fault, Faults, Outlet
from wirelab.scenario.recording.hiding import remember_secrets


class Tap:
    def __init__(self, number: int, transport: str, faults: Faults, heard: "Callable[[Tap, Frame, str], None]") -> None:
        """`heard` is given each frame, with a remark if it answers a request."""
        self.number = number
        self.transcript = Transcript(transport, NEWEST_HANDSHAKE, recording=False, on_frame=self._hear)
        self.has_replied = False
        self._faults, self._heard = faults, heard
        self._methods: dict[tuple[int, str], str] = {}  # of the requests that await a reply
        self._doomed: dict[Frame, Fault] = {}

    def pass_on(self, frame: Frame, outlet: Outlet, rewritten: Frame | None = None) -> None:
        outlet.pass_on(rewritten or frame, self._doomed.pop(frame, None))

    def _hear(self, frame: Frame) -> None:
        _remember_secrets(frame)
        remark = ""
        if frame.direction == "sent":
            self._note_sent(frame)
        elif frame.is_reply and (method := self._answered(frame)):
            self.has_replied = True
            if method == "initialize":
                self._take_revision(dig(frame.message, "result", "protocolVersion"))
            remark, fault = self._faults.count(method)
            if fault:
                self._doomed[frame] = fault
                remark += f"; {fault}"
        self._heard(self, frame, remark)

    def _note_sent(self, frame: Frame) -> None:
        params = dig(frame.message, "params")
        if frame.kind == "http" and frame.exchange:
            self._take_revision(frame.exchange.request_headers.get("mcp-protocol-version"))
        elif frame.is_request:
            self._take_revision(dig(params, "_meta", PROTOCOL_VERSION) or dig(params, "protocolVersion"))
            self._methods[self._key(frame)] = str(frame.message["method"])

    def _answered(self, reply: Frame) -> str | None:
        key = self._key(reply)
        if key not in self._methods and reply.exchange and reply.exchange.method == "GET":  # a stream that was resumed
            key = next((other for other in list(self._methods) if other[1] == key[1]), key)
        return self._methods.pop(key, None)

    def _key(self, frame: Frame) -> tuple[int, str]:
        """Clients that have no session share a tap, and may use the same ids."""
        lane = frame.exchange.number if frame.exchange and self.transcript.transport == STREAMABLE_HTTP else 0
        return lane, id_key(frame.message.get("id"))

    def _take_revision(self, revision: Any) -> None:
        if revision in REVISIONS:
            self.transcript.revision = revision


def awaits_reply(message: Any) -> bool:
    return dig(message, "method") not in (None, "subscriptions/listen") and "id" in message


def _remember_secrets(frame: Frame) -> None:
    """Those of the client and the server, which no flag told us of."""
    if frame.kind == "http" and frame.exchange:
        headers = frame.exchange.request_headers
        secrets.remember_headers({name: value for name, value in headers.items() if secrets.is_secret_name(name)})
        secrets.remember_url(frame.exchange.url)
    params, result = dig(frame.message, "params"), dig(frame.message, "result")
    found = dig(result, "content") if frame.direction == "sent" else json_of(result)
    remember_secrets([dig(params, "arguments"), dig(params, "inputResponses"), found])
