"""What the showcase remembers: whose it is, and that it stays bounded."""

import asyncio

import pytest
from mcp import Client, MCPError, types

from services.showcase import changes
from services.showcase.memory import Recent
from services.showcase.resumption import SessionEventStore
from services.showcase.server import server

REPLY = types.JSONRPCResponse(jsonrpc="2.0", id=1, result={})


def note(text):
    return types.JSONRPCNotification(jsonrpc="2.0", method=text)


async def within(store, session, work):
    """Await `work` as part of an HTTP request of `session`."""
    results = []

    async def app(*_):
        results.append(await work)

    await store.around(app)({"type": "http", "headers": [(b"mcp-session-id", session.encode())]}, None, None)
    return results[0]


async def replay(store, session, event_id):
    sent = []

    async def send(event):
        sent.append(getattr(event.message, "method", "reply"))

    await asyncio.wait_for(within(store, session, store.replay_events_after(event_id, send)), 30)
    return sent


def test_a_replay_keeps_to_its_session_and_stream():
    async def use():
        store = SessionEventStore()
        start = await within(store, "a", store.store_event("1", None))
        for session, stream in [("b", "1"), ("a", "2"), ("a", "1")]:
            await within(store, session, store.store_event(stream, note(session + stream)))
            await within(store, session, store.store_event(stream, REPLY))
        await within(store, "a", store.store_event("1", note("the id used again")))
        assert await replay(store, "a", start) == ["a1", "reply"]
        assert await replay(store, "b", start) == []
        assert await replay(store, "a", "made-up") == []

    asyncio.run(use())


def test_a_replay_follows_a_live_stream_to_its_reply():
    async def use():
        store = SessionEventStore()
        start = await within(store, "a", store.store_event("1", None))
        following = asyncio.create_task(replay(store, "a", start))
        for message in [*map(note, "xyz"), REPLY]:
            await asyncio.sleep(0)
            await within(store, "a", store.store_event("1", message))
        assert await following == ["x", "y", "z", "reply"]

    asyncio.run(use())


@pytest.mark.parametrize("limit", [{"max_events": 10}, {"max_bytes": 1000}])
def test_old_events_and_abandoned_streams_are_forgotten(limit):
    async def use():
        store = SessionEventStore(**limit)
        ids = [await within(store, "a", store.store_event(str(n), note("x" * 50))) for n in range(100)]
        await within(store, "a", store.store_event("99", REPLY))
        assert await replay(store, "a", ids[0]) == []
        assert await replay(store, "a", ids[-1]) == ["reply"]
        assert len(store._events) <= 11 and len(store._open_streams) <= 11

    asyncio.run(use())


def test_recent_keeps_the_keys_last_written():
    recent = Recent(2)
    for key in "abac":
        recent[key] = key
    assert list(recent) == ["a", "c"]


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
def test_subscriptions_are_limited_and_end_with_their_connection():
    async def use():
        async with Client(server, mode="legacy") as client:
            for number in range(changes.MAX_SUBSCRIPTIONS):
                await client.subscribe_resource(f"test://notes/{number}")
            with pytest.raises(MCPError, match="can subscribe to 100 URIs"):
                await client.subscribe_resource("test://notes/one-more")
            assert len(changes._subscribers) == 1
        assert changes._subscribers == {}

    asyncio.run(use())
