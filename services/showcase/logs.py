"""Log messages, at the level that the client asks for."""

from typing import Any, get_args

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import Context

from services.showcase.catalog import is_stateless, read_only_tool
from services.showcase.memory import connection_of

LEVELS: tuple[types.LoggingLevel, ...] = get_args(types.LoggingLevel)


async def set_level(request: ServerRequestContext[Any], params: types.SetLevelRequestParams) -> types.EmptyResult:
    connection_of(request).state["log_level"] = params.level
    return types.EmptyResult()


async def _log(ctx: Context, level: types.LoggingLevel, text: str) -> None:
    """A handshake client sets a level for its connection, a stateless one for each request. No level, no log."""
    request = ctx.request_context
    if is_stateless(ctx):
        lowest = (request.meta or {}).get("io.modelcontextprotocol/logLevel")
    else:
        lowest = connection_of(request).state.get("log_level")
    if lowest in LEVELS and LEVELS.index(level) >= LEVELS.index(lowest):
        params = types.LoggingMessageNotificationParams(level=level, logger="showcase", data=text)
        await request.session.send_notification(types.LoggingMessageNotification(params=params), request.request_id)


@read_only_tool
async def test_tool_with_logging(ctx: Context) -> str:
    """Log three messages at the info level, a moment apart."""
    for text in ("Starting", "Working", "Finishing"):
        await _log(ctx, "info", text)
        await anyio.sleep(0.05)
    return "Done."


@read_only_tool
async def test_logging_tool(ctx: Context) -> str:
    """Log one message at each level, from debug to emergency."""
    for level in LEVELS:
        await _log(ctx, level, f"A message at the {level} level")
    return "Done."
