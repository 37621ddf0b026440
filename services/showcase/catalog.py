"""Where the feature modules register their tools, resources and prompts."""

from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

# Never served: it derives schemas from signatures, and server.py answers from it.
catalog: MCPServer[Any] = MCPServer("showcase", log_level=None)

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
HARMLESS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

read_only_tool = catalog.tool(annotations=READ_ONLY, structured_output=False)


def speaks(ctx: Context, revision: str) -> bool:
    """Whether the client's revision is `revision` or later. Revisions are dates, so they sort as text."""
    return ctx.request_context.protocol_version >= revision


def is_stateless(ctx: Context) -> bool:
    return speaks(ctx, "2026-07-28")


def require_revision(ctx: Context, revision: str, feature: str) -> None:
    if not speaks(ctx, revision):
        raise ToolError(f"{feature} needs protocol revision {revision} or later")
