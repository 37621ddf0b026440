"""Registers the helpdesk's tools with MCP, and says which scope each needs."""

from collections.abc import Callable
from sqlite3 import Connection
from typing import Annotated, TypeVar

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from services.helpdesk import tickets, weather
from services.helpdesk.errors import HelpdeskError
from services.helpdesk.tickets import LEAST_URGENT, MAX_CHARACTERS, MOST_URGENT

TOOL_SCOPES = {
    "get_weather": "weather:read",
    "create_ticket": "tickets:write",
    "get_ticket": "tickets:read",
    "find_tickets": "tickets:read",
}

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False)

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
# Strict, or `true` would pass for 1.
Integer = Annotated[int, Field(strict=True)]
Result = TypeVar("Result")


def create_server(db: Connection) -> MCPServer:
    server = MCPServer("helpdesk", version="1.0.0", instructions="Files and finds support tickets.", log_level=None)
    one_at_a_time = anyio.CapacityLimiter(1)

    async def answer(work: Callable[[], Result]) -> Result:
        """In a thread, as a write waits for the disk and for other processes."""
        try:
            return await anyio.to_thread.run_sync(work, limiter=one_at_a_time)
        except HelpdeskError as refusal:
            raise ToolError(str(refusal)) from refusal

    @server.tool(title="Get the weather", annotations=READS)
    async def get_weather(city: Annotated[Text, Field(description="A city, such as London.")]) -> weather.Weather:
        """Get the weather in a city: its temperature in Celsius and the conditions. This is sample data."""
        return await answer(lambda: weather.get_weather(city))

    @server.tool(title="Create a ticket", annotations=ADDS)
    async def create_ticket(
        title: Annotated[Text, Field(description="What is wrong, in one line.", min_length=1)],
        priority: Annotated[
            Integer, Field(description="From 1 (most urgent) to 5 (least).", ge=MOST_URGENT, le=LEAST_URGENT)
        ],
        idempotency_key: Annotated[
            Text | None, Field(description="Any unique text. A retry with the same key gives the same ticket.")
        ] = None,
    ) -> tickets.Ticket:
        """Create a support ticket for a problem, and return it with its id."""
        return await answer(lambda: tickets.create_ticket(db, title, priority, idempotency_key))

    @server.tool(title="Get a ticket", annotations=READS)
    async def get_ticket(id: Annotated[Integer, Field(description="The ticket's id.", ge=1)]) -> tickets.Ticket:
        """Get one support ticket by its id."""
        return await answer(lambda: tickets.get_ticket(db, id))

    @server.tool(title="Find tickets", annotations=READS)
    async def find_tickets(
        query: Annotated[Text, Field(description="Text that the title contains, in any case. Empty finds all.")],
    ) -> tickets.Found:
        """Search support tickets by title. Returns the newest 50 that match, and the total."""
        return await answer(lambda: tickets.find_tickets(db, query))

    return server
