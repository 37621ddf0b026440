"""A cheaper way through the usual exchange under load: one POST, answered with a result as plain JSON.

It judges nothing. Any other answer is handed, with the bytes that were read, to the Call that would have sent it.
"""

from collections.abc import Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any

from wirelab._util import limits
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Options, Reply, Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.transports.base import Disconnected, Headers, TimedOut
from wirelab.protocol.transports.lean_client import CHUNK, LeanClient, LeanResponse
from wirelab.protocol.transports.response import Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import decode, encode
from wirelab.protocol.wire.frames import Exchange, Frame

_END_OF_HEAD = b"\r\n\r\n"
_NEEDS_HANDLING = {"transfer-encoding", "content-encoding", "set-cookie"}
_OK = Outcome.OK


class Shortcut:
    def __init__(self, session: Session, transport: StreamableHttpTransport, client: LeanClient) -> None:
        self._session, self._transport, self._client = session, transport, client
        self._channel, self._url = transport.channel, transport.post_url
        # The last request's head, up to the number of its content-length, and what it was made of.
        self._made_of: tuple[Headers, str | None] | None = None
        self._fields: dict[str, str] = {}
        self._head = b""

    @classmethod
    def install(cls, session: Session) -> None:
        """Gives a session the shortcut, if its transport has one."""
        transport = session.transport
        if isinstance(transport, StreamableHttpTransport) and isinstance(transport.channel.client, LeanClient):
            if not {"content-length", "transfer-encoding", "connection"} & {*map(str.lower, session.address.headers)}:
                session.shortcut = cls(session, transport, transport.channel.client).exchange

    def exchange(self, method: str, params: Mapping[str, Any] | None, options: Options) -> Reply:
        session = self._session
        if (
            options.headers
            or method == "tools/list"
            or self._channel.cookies
            or session.router.ended
            or session.transcript.is_read
        ):
            return session.prepare(method, params, options).run()
        message = session.envelope(method, params, options)
        data, headers = encode(message), session.headers(message, options)
        if (headers, self._transport.session_id) != self._made_of:
            self._make_head(headers)
        fields, started = self._fields, perf_counter()
        deadline = started + (options.timeout or session.timeout)
        try:
            connection = self._client.send(self._url, b"%b%d\r\n\r\n%b" % (self._head, len(data), data), deadline)
        except (Disconnected, TimedOut) as error:
            return Call(session, data, message, options).take_over(headers, started, error)

        received, failure = b"", None
        try:
            received = connection.recv(CHUNK)  # its time-out is that of the sending
            head, complete, body = received.partition(_END_OF_HEAD)
            if complete and (plain := _plain_head(head)):
                length, response_headers = plain
                if not body and (left := deadline - perf_counter()) > 0:  # many servers write the head on its own
                    connection.settimeout(left)
                    received += (body := connection.recv(CHUNK))
                if len(body) == length and _is_result(answer := decode(body), message["id"]):
                    now = perf_counter()
                    self._client.idle.append((connection, now))
                    exchange = Exchange(0, "POST", self._url, fields, data, 200, response_headers)
                    frame = Frame("received", "message", body, answer, exchange, None, now)
                    return Reply(_OK, frame, exchange, [], [], None, "", started, now - started, request=message)
        except OSError as error:
            failure = error
        except limits.LimitExceeded:
            pass  # the Call meets it too
        except BaseException:  # the user is being stopped
            connection.close()
            raise
        begun = LeanResponse(self._client, connection, True, received, failure)
        response = Response(self._channel, "POST", self._url, fields, data, message, deadline, True, begun)
        return Call(session, data, message, options).take_over(headers, started, response)

    def _make_head(self, headers: Headers) -> None:
        fields = self._channel.fields(self._url, self._transport.post_headers, headers)
        self._head = self._client.head("POST", self._url, fields, 0).removesuffix(b"0" + _END_OF_HEAD)
        self._made_of, self._fields = (headers, self._transport.session_id), fields


def _is_result(answer: Any, request_id: int) -> bool:
    return (
        type(answer) is dict
        and len(answer) == 3
        and "jsonrpc" in answer
        and answer.get("id") == request_id
        and type(result := answer.get("result")) is dict
        and result.get("isError") is not True
    )


@lru_cache(maxsize=512)  # from one reply to the next, a head mostly stays the same for a second
def _plain_head(head: bytes) -> tuple[int, dict[str, str]] | None:
    """The length of the body and the headers, if the head announces plain JSON on a connection that stays open."""
    status, headers, stays_open = LeanResponse.parse_head(head + _END_OF_HEAD)
    is_json = Exchange(0, "", "", {}, response_headers=headers).content_type == "application/json"
    if status != 200 or not (stays_open and is_json) or _NEEDS_HANDLING & headers.keys():
        return None
    return (length, headers) if (length := int(headers.get("content-length", 0))) else None
