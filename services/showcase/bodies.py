"""Lets an ASGI layer read a request's body and still pass the request on."""

import json
from typing import Any

from mcp.server.transport_security import DEFAULT_MAX_REQUEST_BODY_SIZE
from starlette.types import Message, Receive


async def peek_json(receive: Receive) -> tuple[Any, Receive]:
    """The body as JSON, or None for one that the SDK will refuse, and a `receive` that starts over."""
    body = bytearray()
    more = True
    while more and len(body) <= DEFAULT_MAX_REQUEST_BODY_SIZE:
        message = await receive()
        if message["type"] != "http.request":
            return None, receive
        body += message.get("body", b"")
        more = message.get("more_body", False)
    try:
        document = json.loads(body) if len(body) <= DEFAULT_MAX_REQUEST_BODY_SIZE else None
    except (ValueError, RecursionError):
        document = None
    return document, with_body(bytes(body), receive, more=more)


def with_body(body: bytes, receive: Receive, *, more: bool = False) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body, "more_body": more}]

    async def receive_body_first() -> Message:
        return pending.pop() if pending else await receive()

    return receive_body_first
