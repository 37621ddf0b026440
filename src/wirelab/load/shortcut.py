"""A cheaper way to repeat a plain `call` step over Streamable HTTP, once it has passed in the usual way.

The reply is decoded and held to the same rules and assertions. But only a pass is decided here: anything else goes,
with the bytes that were read, to the executor, which carries on as if it had sent the request itself.
"""

from functools import lru_cache
from socket import socket
from time import perf_counter
from typing import Any

from wirelab._util.limits import LimitExceeded
from wirelab._util.templates import TemplateError, UnsetVariable
from wirelab.load.problems import of_reply
from wirelab.program.match_schemas import SchemaError
from wirelab.program.runner.documents import document_of
from wirelab.program.steps import Step
from wirelab.program.variables import Scopes
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Options, Reply, Session
from wirelab.protocol.session.call import Call
from wirelab.protocol.transports.base import Disconnected, TimedOut
from wirelab.protocol.transports.lean_client import CHUNK, LeanClient, LeanResponse
from wirelab.protocol.transports.response import Response
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire.codec import decode, encode
from wirelab.protocol.wire.frames import Exchange, Frame
from wirelab.values.paths import PathError

# Lists of what is known to be harmless, so that a new feature is not skipped by default.
_PLAIN_KEYS = {"call", "with", "expect", "match", "absent", "capture", "volatile", "as", "name", "timeout"}
_PLAIN_ROOTS = {"result", "text", "json", "elapsed_ms"}

_FRAMING = {"content-length", "transfer-encoding", "connection"}
_NEEDS_HANDLING = {"transfer-encoding", "content-encoding", "set-cookie"}
_END_OF_HEAD = b"\r\n\r\n"
_OK = Outcome.OK


def is_plain(step: Step) -> bool:
    """Whether a step is one timed call of one tool, whose assertions read nothing but its reply."""
    return (
        (step.verb, step.phase) == ("call", "steps")
        and step.written.keys() <= _PLAIN_KEYS
        and not (step.subject.names or step.identity.names)
        and step.roots is not None
        and step.roots <= _PLAIN_ROOTS
    )


def shortcut_after(step: Step, session: Session, passed: Reply) -> "Shortcut | None":
    """The shortcut for a plain step that has just passed, if that took one POST which can be repeated as it was."""
    exchange, transport = passed.exchange, session.transport
    if not (exchange and exchange.content_type == "application/json" and passed.calls == 1 and not passed.task):
        return None
    if not (isinstance(transport, StreamableHttpTransport) and isinstance(transport.channel.client, LeanClient)):
        return None
    if exchange.url != transport.post_url or _FRAMING & exchange.request_headers.keys() or transport.channel.cookies:
        return None
    if session.header_arguments.get(step.value) or session.task_support.get(step.value) == "required":
        return None
    if session.transcript.is_read:
        return None
    return Shortcut(step, session, transport, transport.channel.client, passed.request, exchange.request_headers)


class Shortcut:
    def __init__(
        self,
        step: Step,
        session: Session,
        transport: StreamableHttpTransport,
        client: LeanClient,
        request: dict[str, Any],
        headers: dict[str, str],
    ) -> None:
        self._step, self._session, self._transport, self._client = step, session, transport, client
        self._request, self._headers, self._session_id = request, headers, transport.session_id
        self._timeout = step.model.timeout or session.timeout
        self._head = client.head("POST", transport.post_url, headers, 0).removesuffix(b"0" + _END_OF_HEAD)

    def play(self, scopes: Scopes) -> Reply | None:
        """The reply, if the step passed. Otherwise the executor must play it, and finds any request that was sent."""
        step, session, transport = self._step, self._session, self._transport
        if session.router.ended or transport.session_id != self._session_id or transport.channel.cookies:
            return None
        if session.credentials and not session.credentials().items() <= self._headers.items():
            return None
        message = self._request.copy()
        try:
            scope = scopes.of(step) if step.uses else scopes.own
            if step.arguments.names:
                if type(arguments := step.arguments.render(scope)) is not dict:
                    return None
                message["params"] = {**message["params"], "arguments": arguments}
        except (TemplateError, UnsetVariable):
            return None
        message["id"] = next(session.ids)
        data, started = encode(message), perf_counter()
        request, deadline = b"%b%d\r\n\r\n%b" % (self._head, len(data), data), started + self._timeout
        try:
            connection = self._client.send(transport.post_url, request, deadline)
        except (Disconnected, TimedOut) as error:
            self._hand_over(message, data, started, error)
            return None

        received, failure = b"", None
        try:
            received = connection.recv(CHUNK)  # within the time-out that `send` set
            head, is_whole, body = received.partition(_END_OF_HEAD)
            if is_whole and (length := _plain_length(head)):
                if not body and (left := deadline - perf_counter()) > 0:  # many servers write the head on its own
                    connection.settimeout(left)
                    received += (body := connection.recv(CHUNK))
                if len(body) == length and _is_final_result(answer := decode(body), message["id"]):
                    frame = Frame("received", "message", body, answer, None, None, now := perf_counter())
                    reply = Reply(_OK, frame, None, [], [], None, "", started, now - started)
                    document, assertions = document_of(reply, step.roots), step.assertions
                    if not (of_reply(frame) or assertions.check(document, scope)) and (
                        not assertions.captures or self._captures(document, scope, scopes)
                    ):
                        self._client.idle.append((connection, now))
                        return reply
        except OSError as error:
            failure = error
        except (LimitExceeded, TemplateError, UnsetVariable, PathError, SchemaError):
            pass  # the executor meets it too
        except BaseException:  # the user is being stopped
            connection.close()
            raise
        self._hand_over(message, data, started, self._response(connection, data, received, failure, deadline))
        return None

    def _captures(self, document: dict[str, Any], scope: dict[str, Any], scopes: Scopes) -> bool:
        captured, failures = self._step.assertions.capture(document, scope)
        for name, (_, value) in () if failures else captured.items():
            scopes.capture(name, value)
        return not failures

    def _response(
        self, connection: socket, data: bytes, received: bytes, failure: OSError | None, deadline: float
    ) -> Response:
        begun, transport = LeanResponse(self._client, connection, True, received, failure), self._transport
        return Response(transport.channel, "POST", transport.post_url, self._headers, data, None, deadline, True, begun)

    def _hand_over(self, message: Any, data: bytes, started: float, sent: Response | Disconnected | TimedOut) -> None:
        def finish(options: Options) -> Reply:
            return Call(self._session, data, message, options).take_over(started, sent)

        self._session.begun_call = finish


def _is_final_result(answer: Any, request_id: int) -> bool:
    return (
        type(answer) is dict
        and answer.get("id") == request_id
        and "method" not in answer
        and type(result := answer.get("result")) is dict
        and not result.get("isError")
        and "task" not in result
        and result.get("resultType", "complete") == "complete"
    )


@lru_cache(maxsize=512)  # a server's heads mostly stay the same for a second
def _plain_length(head: bytes) -> int:
    """The length of the body, if the head announces plain JSON on a connection that stays open; otherwise 0."""
    status, headers, stays_open = LeanResponse.parse_head(head + _END_OF_HEAD)
    is_json = Exchange(0, "", "", {}, response_headers=headers).content_type == "application/json"
    is_plain = status == 200 and stays_open and is_json and not _NEEDS_HANDLING & headers.keys()
    return int(headers.get("content-length", 0)) if is_plain else 0
