"""Registers the analysis with MCP."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from services.sentiment.analysis import MAX_CHARACTERS, Sentiment, analyse

server = MCPServer("sentiment", version="1.0.0", instructions="Scores the sentiment of English text.", log_level=None)
# The SDK makes a tracing span for each message even when nothing exports them. This is its way to opt out.
server.middleware[:] = [layer for layer in server.middleware if type(layer).__name__ != "OpenTelemetryMiddleware"]


# Async, because the hop to a worker thread costs more than the analysis of a short text.
@server.tool(title="Sentiment analysis", annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
async def sentiment_analysis(
    text: Annotated[str, Field(description="The English text to score.", max_length=MAX_CHARACTERS)],
) -> Sentiment:
    """Score how positive or negative a text is (polarity, -1 to 1) and how much of it is opinion (0 to 1)."""
    return analyse(text)
