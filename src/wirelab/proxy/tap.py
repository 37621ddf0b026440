"""Follows one connection with the server: pairs its replies with their requests, and picks out those with a fault."""

from collections.abc import Callable
from typing import Any

from wirelab._util import secrets
from wirelab.program.recording.hiding import remember_secrets
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, REVISIONS, STREAMABLE_HTTP
from wirelab.protocol.rules.conversation import id_key
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_of
from wirelab.protocol.wire.envelopes import PROTOCOL_VERSION
from wirelab.protocol.wire.frames import Frame, Transcript
from wirelab.proxy.faults import ClientStream, Faults, ReplyFault


class Tap:
    def __init__(
        self, number: int, transport: str, faults: Faults, on_frame: "Callable[[Tap, Frame, str], None]"
    ) -> None:
        """`on_frame` is given each frame, with a remark if it answers a request."""
        self.number = number
        self.transcript = Transcript(transport, NEWEST_HANDSHAKE, recording=False, on_frame=self._on_frame)
        self.has_replied = False
        self._faults, self._report = faults, on_frame
        self._methods: dict[tuple[int, str], str] = {}  # of the requests that await a reply
        self._due_faults: dict[Frame, ReplyFault] = {}

    def pass_on(self, frame: Frame, client: ClientStream, rewritten: Frame | None = None) -> None:
        client.pass_on(rewritten or frame, self._due_faults.pop(frame, None))

    def _on_frame(self, frame: Frame) -> None:
        remark = ""
        if frame.direction == "sent":
            self._note_sent(frame)
        elif frame.is_reply and (method := self._answered(frame)):
            self.has_replied = True
            if method == "initialize":
                self.take_revision(dig(frame.message, "result", "protocolVersion"))
            remark, fault = self._faults.count(method)
            if fault:
                self._due_faults[frame] = fault
                remark += f"; {fault}"
        self._report(self, frame, remark)

    def _note_sent(self, frame: Frame) -> None:
        params = dig(frame.message, "params")
        if frame.kind == "http" and frame.exchange:
            self.take_revision(frame.exchange.request_headers.get("mcp-protocol-version"))
        elif frame.is_request:
            self.take_revision(dig(params, "_meta", PROTOCOL_VERSION) or dig(params, "protocolVersion"))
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

    def take_revision(self, revision: Any) -> None:
        if revision in REVISIONS:
            self.transcript.revision = revision


def awaits_reply(message: Any) -> bool:
    return dig(message, "method") not in (None, "subscriptions/listen") and "id" in message


def remember_secrets_of(frame: Frame) -> None:
    """Remembers the secrets in a frame, which no flag told us of."""
    if frame.kind == "http" and frame.exchange and frame.direction == "sent":
        headers = frame.exchange.request_headers
        secrets.remember_headers({name: value for name, value in headers.items() if secrets.is_secret_name(name)})
        if "?" in frame.exchange.url or "@" in frame.exchange.url:
            secrets.remember_url(frame.exchange.url)
    elif isinstance(message := frame.message, dict):
        params, result = message.get("params"), message.get("result")
        found = dig(result, "content") if frame.direction == "sent" else json_of(result)
        remember_secrets([dig(params, "arguments"), dig(params, "inputResponses"), found])
