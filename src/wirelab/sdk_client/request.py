"""One request through the SDK, and the reply that the runner expects of it."""

import asyncio
import ssl
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import httpx2
from mcp import ConnectionClosedError, MCPError
from pydantic import ValidationError

from wirelab._util.text import one_line
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Options, Reply
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.transports import tls
from wirelab.protocol.transports.http import os_error_in
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange, Frame

# The SDK words these as JSON-RPC errors, though the server sent none.
_SDK_COMPLAINTS = ("Failed to parse ", "Unexpected content type", "SSE stream failed", "server answered a request with")


@dataclass(eq=False)
class SdkRequest:
    method: str
    options: Options
    sdk_answers: bool = False  # whether the SDK itself goes through the rounds of input
    reply: Reply = field(default_factory=lambda: Reply(started=perf_counter()))
    message: Any = None  # as it was last sent
    asked_for_input: bool = False  # by the last result
    posted: asyncio.Event = field(default_factory=asyncio.Event)
    stuck: asyncio.Event = field(default_factory=asyncio.Event)  # no reply can come, and the SDK would wait for it
    failure: BaseException | None = None  # of the network, or of getting a token

    def see_reply(self, message: Any) -> None:
        self.asked_for_input = dig(message, "result", "resultType") == "input_required"
        questions = dig(message, "result", "inputRequests")
        if self.sdk_answers and self.asked_for_input and isinstance(questions, dict):
            self.reply.requests += [asked(question) for question in questions.values()]

    def succeed(self, result: Any) -> None:
        if self._refusal():
            return self.fail(None)
        self.reply.frame = None if result is None else _frame({"result": result})
        self.reply.outcome = Outcome.TOOL_ERROR if dig(result, "isError") is True else Outcome.OK
        return None

    def fail(self, raised: BaseException | None) -> None:
        reply, error = self.reply, self.failure or raised
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if refusal := self._refusal():
            body = json_in(refusal.body)
            reply.frame = _frame(body) if dig(body, "error") is not None else None
            # The stateless revision sends ordinary JSON-RPC errors under 400 and 404.
            is_reply = reply.frame and dig(self.message, "id") is not None and body.get("id") == self.message["id"]
            reply.outcome = Outcome.RPC_ERROR if is_reply and refusal.status not in DENIALS else Outcome.HTTP_ERROR
        elif isinstance(error, httpx2.RequestError):
            reply.end(Outcome.DISCONNECTED, _network_failure(error))
        elif error is None or isinstance(error, ConnectionClosedError | OSError):
            reply.end(Outcome.DISCONNECTED, f"the SDK lost its connection: {error or 'it was closed'}")
        elif isinstance(error, MCPError) and self.asked_for_input:
            reply.end(Outcome.INPUT_REQUIRED, "the server asked for input and got no answer")
        elif isinstance(error, MCPError) and not error.message.startswith(_SDK_COMPLAINTS):
            reply.outcome, reply.frame = Outcome.RPC_ERROR, _frame({"error": as_json(error.error)})
        else:
            reply.end(Outcome.INVALID, f"the SDK's client refused: {_complaint(error)}")

    def _refusal(self) -> Exchange | None:
        return self.reply.exchange if self.reply.status >= 300 else None


# The SDK sends each message, and passes on each HTTP response, in the context of the task that asked for it.
current: ContextVar[SdkRequest | None] = ContextVar("request", default=None)


def as_json(model: Any) -> Any:
    """What the SDK understood, without the defaults that it would add."""
    return model.model_dump(by_alias=True, mode="json", exclude_unset=True)


def asked(request: Any) -> dict[str, Any]:
    return {key: dig(request, key) for key in ("method", "params")}


def _network_failure(error: httpx2.RequestError) -> str:
    if isinstance(error, httpx2.LocalProtocolError):  # its text quotes the header
        return "a header holds a character that HTTP does not allow"
    if isinstance(cause := os_error_in(error), ssl.SSLError):
        return f"TLS failed: {tls.explain(cause)}"
    return str(error) or type(error).__name__


def _frame(message: Any) -> Frame:
    return Frame("received", "message", message=message)


def _complaint(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return one_line(f"{error.title} {'.'.join(map(str, first['loc']))}: {first['msg']}", 300)
    return one_line(str(error) or type(error).__name__, 300)
