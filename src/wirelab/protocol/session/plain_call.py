"""The short way to repeat a tool call over Streamable HTTP, on a session whose frames nobody reads, as under load.

A `Call` goes through layers for streams, redirects, cookies, compression and faults, which cost more than all the rest
of a load test's work. Once a call has needed none of them, the next one reuses its request head, and expects one JSON
result with a Content-Length. Only that case is decided here. Anything else goes, with the bytes read so far, to a
`Call`, which carries on as if it had sent the request itself.
"""

from collections.abc import Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any

from wirelab._util.limits import LimitExceeded
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.lean_client import CHUNK, LeanClient, LeanResponse
from wirelab.protocol.transports.response import Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import decode, encode
from wirelab.protocol.wire.frames import Exchange, Frame

_FRAMING = {"content-length", "transfer-encoding", "connection"}
_NEEDS_HANDLING = {"transfer-encoding", "content-encoding", "set-cookie"}
_PLAIN_PARAMS = {"name", "arguments"}
_END_OF_HEAD = b"\r\n\r\n"
_OK = Outcome.OK


class PlainCall:
    def __init__(self, session: SessionState, options: Options, earlier: Reply, client: LeanClient) -> None:
        assert earlier.exchange and isinstance(session.transport, StreamableHttpTransport)
        self._session, self._transport, self._client, self._options = session, session.transport, client, options
        self._url, self._headers = earlier.exchange.url, earlier.exchange.request_headers
        self._session_id = self._headers.get("mcp-session-id")
        self._head = client.head("POST", self._url, self._headers, 0).removesuffix(b"0" + _END_OF_HEAD)
        self._meta = earlier.request["params"].get("_meta")

    @classmethod
    def after(
        cls, session: SessionState, params: Mapping[str, Any], options: Options, reply: Reply
    ) -> "PlainCall | None":
        """The way to repeat a call, if its request's head will do for the next one."""
        exchange, transport = reply.exchange, session.transport
        if not (exchange and exchange.content_type == "application/json" and reply.calls == 1 and not reply.task):
            return None
        if not (isinstance(transport, StreamableHttpTransport) and isinstance(transport.channel.client, LeanClient)):
            return None
        if (
            exchange.url != transport.post_url
            or _FRAMING & exchange.request_headers.keys()
            or transport.channel.cookies
        ):
            return None
        if options.progress or options.fault or options.task or params.keys() != _PLAIN_PARAMS:
            return None
        if session.header_arguments.get(params["name"]) or session.task_support.get(params["name"]) == "required":
            return None
        return cls(session, options, reply, transport.channel.client)

    def send(self, params: Mapping[str, Any], options: Options) -> Reply | Call | None:
        """A final result, or else the call to wait for. None if nothing was sent, as the head will no longer do."""
        session, transport = self._session, self._transport
        if (
            (options is not self._options and options != self._options)
            or params.keys() != _PLAIN_PARAMS
            or session.router.ended
        ):
            return None
        if transport.session_id != self._session_id or transport.channel.cookies:
            return None
        if (
            credentials := options.credentials or session.credentials
        ) and not credentials().items() <= self._headers.items():
            return None
        request_id, sent_params = next(session.ids), {**params, "_meta": self._meta} if self._meta else params
        message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": sent_params}
        data, started = encode(message), perf_counter()
        deadline = started + (options.timeout or session.timeout)
        try:
            connection = self._client.send(self._url, b"%b%d\r\n\r\n%b" % (self._head, len(data), data), deadline)
        except (Disconnected, TimedOut) as error:
            return Call(session, data, message, options).sent_already(started, error)

        received, failure = b"", None
        try:
            received = connection.recv(CHUNK)  # within the time-out that `send` set
            head, is_whole, body = received.partition(_END_OF_HEAD)
            if is_whole and (plain := _plain_head(head)):
                if not body and (left := deadline - perf_counter()) > 0:  # many servers write the head on its own
                    connection.settimeout(left)
                    received += (body := connection.recv(CHUNK))
                if len(body) == plain[0] and _is_final_result(answer := decode(body), request_id):
                    self._client.idle.append((connection, now := perf_counter()))
                    exchange = Exchange(0, "POST", self._url, self._headers, data, 200, plain[1])
                    frame = Frame("received", "message", body, answer, exchange, None, now)
                    return Reply(
                        _OK, frame, exchange, [], [], None, "", started, now - started, 1, None, message, None, session
                    )
        except OSError as error:
            failure = error
        except LimitExceeded:
            pass  # the call meets it too
        except BaseException:  # the user is being stopped
            connection.close()
            raise
        begun = LeanResponse(self._client, connection, True, received, failure)
        response = Response(transport.channel, "POST", self._url, self._headers, data, message, deadline, True, begun)
        return Call(session, data, message, options).sent_already(started, response)


def _is_final_result(answer: Any, request_id: int) -> bool:
    return (
        type(answer) is dict
        and answer.get("id") == request_id
        and len(answer) == 3  # so with no `method` or `error`, if it has `jsonrpc`
        and "jsonrpc" in answer
        and type(result := answer.get("result")) is dict
        and not result.get("isError")
        and "task" not in result
        and result.get("resultType", "complete") == "complete"
    )


@lru_cache(maxsize=512)  # a server's heads mostly stay the same for a second
def _plain_head(head: bytes) -> tuple[int, dict[str, str]] | None:
    """The length of the body and the headers, if the head announces plain JSON on a connection that stays open."""
    status, headers, stays_open = LeanResponse.parse_head(head + _END_OF_HEAD)
    is_json = Exchange(0, "", "", {}, response_headers=headers).content_type == "application/json"
    is_plain = status == 200 and stays_open and is_json and not _NEEDS_HANDLING & headers.keys()
    return (length, headers) if is_plain and (length := int(headers.get("content-length", 0))) else None
