"""What the two HTTP transports share: messages go by POST, and a long-lived stream gets a reader thread."""

from typing import Any

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Address, Disconnected, Headers, Listener
from wirelab.protocol.transports.response import Channel, Response
from wirelab.protocol.transports.transport import Transport
from wirelab.protocol.wire.codec import NOT_JSON
from wirelab.protocol.wire.frames import Transcript


class HttpTransport(Transport):
    def __init__(self, address: Address, transcript: Transcript, listener: Listener) -> None:
        super().__init__(address, transcript, listener)
        self.channel = Channel(address, transcript)
        self.post_url = address.url
        self.post_headers = {"content-type": "application/json"}

    def send(self, data: bytes, message: Any, headers: Headers, deadline: float) -> Response:
        return self.channel.request("POST", self.post_url, self.post_headers, headers, deadline, data, message)

    def send_half(self, data: bytes, headers: Headers, deadline: float) -> Response:
        return self.send(data[: len(data) // 2], NOT_JSON, {**headers, "content-length": str(len(data))}, deadline)

    def relay(self, stream: Response) -> Disconnected:
        """Hands a stream's messages to the listener until it ends, and says why it did."""
        try:
            while frame := stream.next(None):
                self.reading.wait()
                if frame.kind == "message":
                    self.listener.on_message(frame)
            ending = Disconnected("the server ended the event stream", Cause.STREAM_ENDED)
        except Disconnected as error:
            ending = error
        self.transcript.note("received", str(ending), stream.exchange, ending.cause)
        return ending
