"""Serves the catalog through the SDK's low-level server.

MCPServer cannot page a list, serve a handshake client's subscriptions and log level, or answer an unknown tool with
a protocol error.
"""

import base64
import logging
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.caching import CacheHint
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError, UnexpectedToolError
from mcp.server.models import InitializationOptions
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

# These register themselves.
from services.showcase import changes, content, interaction, jobs, library, logs, tasks  # noqa: F401
from services.showcase.batches import split_batches
from services.showcase.catalog import catalog, is_stateless
from services.showcase.skill import serve_skills

T = TypeVar("T")
Request = ServerRequestContext[Any]
PageParams = types.PaginatedRequestParams | None

TOOLS_PER_PAGE = 15
OTHERS_PER_PAGE = 2
HANDSHAKE_RESOURCE_NOT_FOUND = -32002

logger = logging.getLogger(__name__)

_tools_by_name: dict[str, types.Tool] = {}


def _page(request: Request, params: PageParams, items: list[T], size: int) -> tuple[list[T], str | None]:
    """The items at the request's cursor, and the next cursor. A cursor is good for one list only."""
    cursors = [None] + [
        base64.urlsafe_b64encode(f"{request.method} {start}".encode()).decode()
        for start in range(size, len(items), size)
    ]
    cursor = params.cursor if params else None
    if cursor not in cursors:
        raise MCPError(types.INVALID_PARAMS, "Unknown cursor")
    number = cursors.index(cursor)
    return items[number * size : (number + 1) * size], [*cursors, None][number + 1]


async def _tools() -> dict[str, types.Tool]:
    if not _tools_by_name:
        # The conformance suite's fixtures go last, for the sake of clients that read only one page.
        for tool in sorted(await catalog.list_tools(), key=lambda tool: (tool.name.startswith("test_"), tool.name)):
            schema = tool.input_schema | content.SCHEMA_OVERRIDES.get(tool.name, {})
            _tools_by_name[tool.name] = tool.model_copy(update={"input_schema": schema})
    return _tools_by_name


async def _list_tools(request: Request, params: PageParams) -> types.ListToolsResult:
    tools, cursor = _page(request, params, list((await _tools()).values()), TOOLS_PER_PAGE)
    return types.ListToolsResult(tools=tools, next_cursor=cursor)


async def _list_resources(request: Request, params: PageParams) -> types.ListResourcesResult:
    resources, cursor = _page(request, params, await catalog.list_resources(), OTHERS_PER_PAGE)
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


async def _list_templates(request: Request, params: PageParams) -> types.ListResourceTemplatesResult:
    templates = sorted(await catalog.list_resource_templates(), key=lambda template: template.name)
    templates, cursor = _page(request, params, templates, OTHERS_PER_PAGE)
    return types.ListResourceTemplatesResult(resource_templates=templates, next_cursor=cursor)


async def _list_prompts(request: Request, params: PageParams) -> types.ListPromptsResult:
    prompts, cursor = _page(request, params, await catalog.list_prompts(), OTHERS_PER_PAGE)
    return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


def _context(request: Request, params: types.InputResponseRequestParams) -> Context:
    return Context(request_context=request, mcp_server=catalog, input_params=params)


async def _call_tool(
    request: Request, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    if params.name not in await _tools():
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
    try:
        return await catalog.call_tool(params.name, params.arguments or {}, _context(request, params))
    except ToolError as error:
        if isinstance(error, UnexpectedToolError):
            logger.exception("Tool %s crashed", params.name)
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)


async def _read_resource(
    request: Request, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult | types.InputRequiredResult:
    ctx = _context(request, params)
    try:
        parts = await catalog.read_resource(params.uri, ctx)
    except ResourceNotFoundError:
        code = types.INVALID_PARAMS if is_stateless(ctx) else HANDSHAKE_RESOURCE_NOT_FOUND
        raise MCPError(code, "Resource not found", {"uri": params.uri}) from None
    if isinstance(parts, types.InputRequiredResult):
        return parts
    return types.ReadResourceResult(
        contents=[
            types.BlobResourceContents(
                uri=params.uri, mime_type=part.mime_type, blob=base64.b64encode(part.content).decode()
            )
            if isinstance(part.content, bytes)
            else types.TextResourceContents(uri=params.uri, mime_type=part.mime_type, text=part.content)
            for part in parts
        ]
    )


async def _get_prompt(
    request: Request, params: types.GetPromptRequestParams
) -> types.GetPromptResult | types.InputRequiredResult:
    try:
        return await catalog.get_prompt(params.name, params.arguments, _context(request, params))
    except ValueError as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None


class _Showcase(Server[Any]):
    def create_initialization_options(self, *args: Any, **kwargs: Any) -> InitializationOptions:
        return super().create_initialization_options(
            NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        )

    async def run(self, read_stream: Any, *args: Any, **kwargs: Any) -> None:
        async with split_batches(read_stream) as messages:
            await super().run(messages, *args, **kwargs)


_NEVER_CHANGES = CacheHint(ttl_ms=60_000, scope="public")

server = _Showcase(
    "showcase",
    version="1.0.0",
    title="Protocol showcase",
    instructions="Demonstrates every feature of MCP. The conformance suite calls the tools named test_*.",
    cache_hints={
        "tools/list": _NEVER_CHANGES,
        "prompts/list": _NEVER_CHANGES,
        "resources/list": _NEVER_CHANGES,
        "resources/templates/list": _NEVER_CHANGES,
    },
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    on_list_resources=_list_resources,
    on_list_resource_templates=_list_templates,
    on_read_resource=_read_resource,
    on_subscribe_resource=changes.subscribe,
    on_unsubscribe_resource=changes.unsubscribe,
    on_subscriptions_listen=changes.listen,
    on_list_prompts=_list_prompts,
    on_get_prompt=_get_prompt,
    on_completion=library.complete,
)
# The constructor's own argument for this one warns that logging is deprecated.
server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, logs.set_level)
serve_skills(server)
server.middleware.append(tasks.middleware)
server.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=server.name))
