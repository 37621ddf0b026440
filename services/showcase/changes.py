"""Subscriptions, resource updates and list changes, in both eras."""

import contextlib
from typing import Annotated, Any, Literal

import anyio
from mcp import MCPError, types
from mcp.server import subscriptions
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceNotFoundError
from pydantic import Field

from services.showcase.catalog import HARMLESS, catalog, is_stateless
from services.showcase.memory import Recent, connection_of

MAX_NOTES = 10_000
MAX_NOTE_CHARACTERS = 1000
MAX_SUBSCRIPTIONS = 100
MAX_URI_CHARACTERS = 2000
DELIVERY_SECONDS = 5

_LIST_EVENTS: dict[str, subscriptions.ServerEvent] = {
    "tools": subscriptions.ToolsListChanged(),
    "resources": subscriptions.ResourcesListChanged(),
    "prompts": subscriptions.PromptsListChanged(),
}

# Stateless clients listen on the bus. Handshake clients are told on their own connection.
_bus = subscriptions.InMemorySubscriptionBus()
listen = subscriptions.ListenHandler(_bus)
_subscribers: dict[Connection, set[str]] = {}
_notes: Recent[str, str] = Recent(MAX_NOTES)


async def subscribe(request: ServerRequestContext[Any], params: types.SubscribeRequestParams) -> types.EmptyResult:
    connection = connection_of(request)
    if connection not in _subscribers:
        _subscribers[connection] = set()
        connection.exit_stack.callback(_subscribers.pop, connection)
    if len(_subscribers[connection] - {params.uri}) >= MAX_SUBSCRIPTIONS or len(params.uri) > MAX_URI_CHARACTERS:
        limits = f"{MAX_SUBSCRIPTIONS} URIs of up to {MAX_URI_CHARACTERS} characters"
        raise MCPError(types.INVALID_PARAMS, f"A connection can subscribe to {limits}")
    _subscribers[connection].add(params.uri)
    return types.EmptyResult()


async def unsubscribe(request: ServerRequestContext[Any], params: types.UnsubscribeRequestParams) -> types.EmptyResult:
    _subscribers.get(connection_of(request), set()).discard(params.uri)
    return types.EmptyResult()


@catalog.resource("test://notes/{name}", mime_type="text/plain")
async def note(name: str) -> str:
    """A note that write_note has written."""
    if name not in _notes:
        raise ResourceNotFoundError(f"There is no note named {name}")
    return _notes[name]


@catalog.tool(annotations=HARMLESS.model_copy(update={"destructive_hint": True}), structured_output=False)
async def write_note(
    name: Annotated[str, Field(description="The last part of the note's URI.", pattern=r"^[A-Za-z0-9_-]{1,200}$")],
    text: Annotated[str, Field(description="The note's new text.", max_length=MAX_NOTE_CHARACTERS)],
) -> str:
    """Write or overwrite the resource test://notes/NAME, and tell those who subscribed to it."""
    uri = f"test://notes/{name}"
    _notes[name] = text
    await _bus.publish(subscriptions.ResourceUpdated(uri=uri))
    # A subscriber that has stopped reading must not hold up the writer or the others.
    with anyio.move_on_after(DELIVERY_SECONDS):
        async with anyio.create_task_group() as deliveries:
            for connection, uris in _subscribers.items():
                if uri in uris:
                    deliveries.start_soon(_tell_updated, connection, uri)
    return f"Wrote {uri}"


async def _tell_updated(connection: Connection, uri: str) -> None:
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        await connection.send_resource_updated(uri)


@catalog.tool(annotations=HARMLESS, structured_output=False)
async def announce_list_change(
    kind: Annotated[Literal["tools", "resources", "prompts"], Field(description="Which list.")], ctx: Context
) -> str:
    """Send a list_changed notification. The list stays as it is, so that other clients' answers do too."""
    if is_stateless(ctx):
        await _bus.publish(_LIST_EVENTS[kind])
    else:
        # Only the caller: a handshake client cannot opt out of these.
        await connection_of(ctx.request_context).notify(f"notifications/{kind}/list_changed", None)
    return f"Announced a change to the {kind}."


@catalog.tool(annotations=HARMLESS, structured_output=False)
async def test_trigger_tool_change(ctx: Context) -> str:
    """Announce a change to the list of tools."""
    return await announce_list_change("tools", ctx)


@catalog.tool(annotations=HARMLESS, structured_output=False)
async def test_trigger_prompt_change(ctx: Context) -> str:
    """Announce a change to the list of prompts."""
    return await announce_list_change("prompts", ctx)
