"""Accepts the JSON-RPC batches that revision 2025-03-26 requires and the SDK refuses.

A batch is split into its messages, and each reply travels by itself.
"""

import json
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from services.showcase.bodies import peek_json, with_body

BATCH_REVISION = "2025-03-26"

Incoming = SessionMessage | Exception

_BATCH = TypeAdapter(list[types.JSONRPCMessage])


def _members(document: Any) -> list[types.JSONRPCMessage]:
    """The messages of a well-formed batch, and none for anything else."""
    try:
        return _BATCH.validate_python(document, by_name=False) if isinstance(document, list) else []
    except ValidationError:
        return []


@asynccontextmanager
async def split_batches(incoming: AsyncIterable[Incoming]) -> AsyncIterator[ObjectReceiveStream[Incoming]]:
    """For stdio, where a batch arrives as the error that the SDK met in parsing it."""
    sender, receiver = anyio.create_memory_object_stream[Incoming]()

    async def forward() -> None:
        with sender:
            async for item in incoming:
                members = _members(item.errors()[0]["input"]) if isinstance(item, ValidationError) else []
                for member in members:
                    await sender.send(SessionMessage(member))
                if not members:
                    await sender.send(item)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(forward)
        yield receiver
        tasks.cancel_scope.cancel()


class BatchLayer:
    """For both HTTP transports: posts each member in turn, and joins the event streams that they answer with."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "POST" and _may_batch(Headers(scope=scope)):
            document, receive = await peek_json(receive)
            if _members(document):
                return await self._post_each(document, scope, receive, send)
        return await self._app(scope, receive, send)

    async def _post_each(self, members: list[Any], scope: Scope, receive: Receive, send: Send) -> None:
        response = _JoinedResponse(send)
        for member in members:
            await self._app(dict(scope), with_body(json.dumps(member).encode(), receive), response.add)
            if response.refused:
                break
        await response.finish()


def _may_batch(headers: Headers) -> bool:
    # The header came with the revision after it.
    return headers.get("mcp-protocol-version", BATCH_REVISION) == BATCH_REVISION


class _JoinedResponse:
    """One event stream if any member opened one, else the last member's plain response (202, or a refusal)."""

    def __init__(self, send: Send) -> None:
        self.refused = False
        self._send = send
        self._streaming = False
        self._member_streams = False
        self._plain: list[Message] = []

    async def add(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.refused = message["status"] >= 400
            self._member_streams = message["status"] == 200
            self._plain = [message]
            if self._member_streams and not self._streaming:
                self._streaming = True
                await self._send(message)
        elif self._member_streams:
            await self._send({**message, "more_body": True})
        else:
            self._plain.append(message)

    async def finish(self) -> None:
        for message in [{"type": "http.response.body"}] if self._streaming else self._plain:
            await self._send(message)
