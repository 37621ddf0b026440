"""A Streamable HTTP server whose service time is a wait, so that its speed is known and it costs little CPU.

It speaks the handshake era, and its one tool, `echo`, returns its `text`. GET /calls says how many calls it has had.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import re
from collections import deque
from typing import Any

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--ms", type=float, default=0, help="the mean time of a call")
parser.add_argument("--jitter", type=float, default=0, help="by what share a call's time varies either way")
parser.add_argument("--slots", type=int, default=10_000, help="how many calls it serves at once")
parser.add_argument("--leak", choices=["tools/call", "initialize"], help="keeps 64 KiB for each of these")
parser.add_argument("--keep", type=int, help="but only the last so many, as a cache does")
flags = parser.parse_args()

slots = asyncio.Semaphore(flags.slots)
kept: deque[bytes] = deque(maxlen=flags.keep)
calls = 0


async def result_of(method: str, params: dict[str, Any]) -> dict[str, Any]:
    global calls
    if method == flags.leak:
        kept.append(os.urandom(64) * 1024)
    if method == "initialize":
        info = {"name": "waiting", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": "echo", "description": "Returns its text.", "inputSchema": {"type": "object"}}]}
    calls += 1
    async with slots:
        await asyncio.sleep(flags.ms / 1000 * random.uniform(1 - flags.jitter, 1 + flags.jitter))
    return {"content": [{"type": "text", "text": params["arguments"]["text"]}]}


async def answer(head: bytes, body: bytes) -> tuple[int, Any]:
    if not head.startswith(b"POST"):
        return (200, calls) if head.startswith(b"GET /calls") else (405, None)
    message = json.loads(body)
    if "id" not in message:
        return 202, None
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] not in ("initialize", "tools/list", "tools/call"):
        return 200, reply | {"error": {"code": -32601, "message": "No such method"}}
    return 200, reply | {"result": await result_of(message["method"], message.get("params", {}))}


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            status, value = await answer(head, await reader.readexactly(int(length[1]) if length else 0))
            body = b"" if value is None else json.dumps(value).encode()
            fields = b"content-type: application/json\r\ncontent-length: %d" % len(body)
            writer.write(b"HTTP/1.1 %d \r\n%b\r\n\r\n%b" % (status, fields, body))


async def main() -> None:
    await (await asyncio.start_server(serve, flags.host, flags.port, backlog=1024)).serve_forever()


asyncio.run(main())
