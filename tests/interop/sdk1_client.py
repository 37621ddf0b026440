"""Runs under SDK 1.x: makes the calls that its argument lists, and prints what came back."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


async def give_name(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def visit(transport, target, calls):
    if transport == "stdio":
        connection = stdio_client(StdioServerParameters(command=target[0], args=target[1:]))
    else:
        connection = (sse_client if transport == "sse" else streamable_http_client)(target[0])
    progress, results = [], []

    async def note_progress(done, total, message):
        progress.append(done)

    async with connection as streams, ClientSession(*streams[:2], elicitation_callback=give_name) as session:
        hello = await session.initialize()
        for tool, arguments in calls:
            result = await session.call_tool(tool, arguments, progress_callback=note_progress)
            results.append(result.structuredContent or result.content[0].text)
    return {
        "server": hello.serverInfo.name,
        "revision": hello.protocolVersion,
        "results": results,
        "progress": progress,
    }


async def main():
    print(json.dumps([await visit(**entry) for entry in json.loads(sys.argv[1])]))


asyncio.run(main())
