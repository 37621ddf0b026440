"""The benchmark's call through the SDK's client, with its default settings."""

import asyncio
import os
from time import monotonic

from mcp import Client

WANTED = {"polarity": 0.5, "subjectivity": 0.6, "assessment": "positive"}
MODE = "2026-07-28" if os.environ["REVISION"] == "2026-07-28" else "legacy"


async def user() -> None:
    async with Client(os.environ["URL"], mode=MODE) as client:
        end = monotonic() + float(os.environ["DURATION"])
        while monotonic() < end:
            result = await client.call_tool("sentiment_analysis", {"text": "i love mcp"})
            assert not result.is_error and result.structured_content == WANTED


async def main() -> None:
    await asyncio.gather(*(user() for _ in range(int(os.environ["USERS"]))))


asyncio.run(main())
