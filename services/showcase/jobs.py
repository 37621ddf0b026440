"""Calls that take time: progress, cancellation, and streams that can be resumed."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import anyio
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from services.showcase.catalog import HARMLESS, READ_ONLY, catalog, read_only_tool
from services.showcase.memory import Recent

MAX_COUNT = 1000
MAX_SECONDS = 120
MAX_JOBS = 10_000
PAUSE_SECONDS = 0.05


class Status(BaseModel):
    state: Literal["running", "finished", "cancelled", "unknown"]
    counted: int = 0


@dataclass
class _Job:
    status: Status = field(default_factory=lambda: Status(state="running"))
    ended: anyio.Event = field(default_factory=anyio.Event)


_jobs: Recent[str, _Job] = Recent(MAX_JOBS)


@catalog.tool(annotations=HARMLESS)
async def count_slowly(
    ctx: Context,
    count: Annotated[int, Field(description="The number to count to.", ge=1, le=MAX_COUNT)] = 5,
    interval: Annotated[float, Field(description="Seconds between two numbers.", ge=0, le=MAX_SECONDS)] = 0.1,
    job: Annotated[str, Field(description="A name by which job_status finds this call.", max_length=200)] = "",
) -> Status:
    """Count from 1, with a progress notification for each number."""
    if (count - 1) * interval > MAX_SECONDS:
        raise ToolError(f"counting to {count} at that interval would take more than {MAX_SECONDS} seconds")
    record = _Job()
    if job:
        _jobs[job] = record
    try:
        for number in range(1, count + 1):
            await anyio.sleep(interval if number > 1 else 0)
            record.status.counted = number
            await ctx.report_progress(number, count, f"{number} of {count}")
        record.status.state = "finished"
    except anyio.get_cancelled_exc_class():
        record.status.state = "cancelled"
        raise
    finally:
        record.ended.set()
    return record.status


@catalog.tool(annotations=READ_ONLY)
async def job_status(
    job: Annotated[str, Field(description="The name given to count_slowly.")],
    wait: Annotated[float, Field(description="Seconds to wait for a running job to end.", ge=0, le=MAX_SECONDS)] = 0,
) -> Status:
    """Report whether a count_slowly call is running, finished or cancelled, and how far it got."""
    if (record := _jobs.get(job)) is None:
        return Status(state="unknown")
    with anyio.move_on_after(wait):
        await record.ended.wait()
    return record.status


@read_only_tool
async def test_tool_with_progress(ctx: Context) -> str:
    """Report progress of 0, 50 and 100 out of 100."""
    for progress in (0, 50, 100):
        await anyio.sleep(PAUSE_SECONDS if progress else 0)
        await ctx.report_progress(progress, 100)
    return "Reached 100."


@read_only_tool
async def test_reconnection(ctx: Context) -> str:
    """On Streamable HTTP at 2025-11-25, close the stream before answering, so that the client must resume it."""
    # The stream's first event id must go out first, which takes several turns of the event loop however busy it is.
    for _ in range(20):
        await anyio.sleep(PAUSE_SECONDS / 20)
    await ctx.close_sse_stream()
    await anyio.sleep(2 * PAUSE_SECONDS)
    return "The answer arrived."
