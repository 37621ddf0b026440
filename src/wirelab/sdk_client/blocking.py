"""The SDK's async client on a thread of its own, for callers that block."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextvars import copy_context
from functools import partial
from time import perf_counter
from typing import Any

from mcp import Client, ConnectionClosedError, types
from pydantic import BaseModel, TypeAdapter

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.sdk_client.host import CLOSE_SECONDS, SdkHost
from wirelab.sdk_client.request import SdkRequest, as_json, current
from wirelab.sdk_client.tap import SdkTap, TappedHttp

Operation = Callable[[], Awaitable[Any]]

_ANSWERS: dict[str, TypeAdapter[Any]] = {
    "elicitation": TypeAdapter(types.ElicitResult),
    "sampling": TypeAdapter(types.CreateMessageResult | types.CreateMessageResultWithTools),
    "roots": TypeAdapter(types.ListRootsResult),
}


class BlockingClient:
    def __init__(self, session: Session) -> None:
        self.tap = SdkTap(session)
        callbacks = {kind: partial(self._answer, kind) for kind in session.capabilities}
        self.host = SdkHost(
            session.address,
            partial(TappedHttp, self.tap),
            session.revision,
            self.tap,
            elicitation_callback=callbacks.get("elicitation"),
            elicitation_capabilities=types.ElicitationCapability(),
            sampling_callback=callbacks.get("sampling"),
            list_roots_callback=callbacks.get("roots"),
            input_required_max_rounds=limits.INPUT_ROUNDS,
        )
        self._session = session
        self._stopping = asyncio.Event()
        self._lock = threading.Lock()
        self._closed = False
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = spawn(asyncio.run, self._live(started))
        self._loop = started.result()

    def send(self, outgoing: SdkRequest, operation: Operation) -> Reply:
        with self._lock:
            work = (
                None if self._closed else asyncio.run_coroutine_threadsafe(self._send(outgoing, operation), self._loop)
            )
        try:
            if not work:
                raise CancelledError
            work.result()
        except CancelledError:
            outgoing.reply.end(Outcome.DISCONNECTED, "the connection was closed")
        outgoing.reply.seconds = perf_counter() - outgoing.reply.started
        if isinstance(outgoing.failure, WirelabError):
            raise outgoing.failure
        return outgoing.reply

    async def _send(self, outgoing: SdkRequest, operation: Operation) -> None:
        timeout = outgoing.options.timeout or self._session.timeout
        current.set(outgoing)
        self.tap.pending[outgoing] = None
        try:
            result = await self.host.race(operation(), outgoing.stuck, timeout)
        except TimeoutError:
            outgoing.reply.end(Outcome.TIMEOUT, f"no reply came within {timeout:g} s")
        except Exception as error:
            outgoing.fail(error)
        else:
            outgoing.succeed(as_json(result) if isinstance(result, BaseModel) else result)
        finally:
            del self.tap.pending[outgoing]

    @property
    def client(self) -> Client:
        assert self.host.client, "the client has not connected"
        return self.host.client

    async def enter(self) -> types.InitializeResult | None:
        """Connects. In the handshake era, that is the handshake."""
        self.host.start(copy_context())
        await self.host.settled.wait()
        if not self.host.client:
            raise self.host.error or ConnectionClosedError(0, "it was closed")
        return self.client.session.initialize_result

    async def _answer(self, kind: str, context: Any, params: Any = None) -> Any:
        outgoing = self.tap.answering.pop(context.request_id, None) or current.get()
        current.set(outgoing)  # so that the answer goes out with the step's credentials
        answerer = outgoing and outgoing.options.answer
        answer = answerer(ASKS[kind], params and as_json(params)) if answerer else None
        if answer is None:
            return types.ErrorData(code=types.METHOD_NOT_FOUND, message=f"This client has no answer to {ASKS[kind]}")
        return _ANSWERS[kind].validate_python(answer)

    async def _live(self, started: "Future[asyncio.AbstractEventLoop]") -> None:
        started.set_result(asyncio.get_running_loop())
        await self._stopping.wait()
        await self.host.close()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(2 * CLOSE_SECONDS)
