"""Rules on transcripts written by hand: what is odd but legal, and faults that services/broken has no switch for."""

import json

import pytest

from wirelab.protocol.rules import judge
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.envelopes import initialize_params, stateless_meta
from wirelab.protocol.wire.frames import Exchange, Frame, Transcript

REVISION = "2025-11-25"
GREETING = {"protocolVersion": REVISION, "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}


def frame(direction, body, exchange=None):
    data = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", **body}).encode()
    return Frame(direction, "message", data, json_in(data), exchange)


def exchange_of(number, method, result, params=None):
    request = {"id": number, "method": method, "params": params or {}}
    return [frame("sent", request), frame("received", {"id": number, "result": result})]


def broken(*frames, transport="stdio", declared=None):
    opening = exchange_of(1, "initialize", GREETING, initialize_params(REVISION, declared or {}))
    opening.append(frame("sent", {"method": "notifications/initialized"}))
    return sorted(found.rule.id for found in judge(Transcript(transport, REVISION, frames=[*opening, *frames])))


@pytest.mark.parametrize(
    ("transport", "method", "status", "body"),
    [
        ("streamable-http", "DELETE", 200, b'{"ok": true}'),
        ("streamable-http", "GET", 409, {"id": None, "error": {"code": -32600, "message": "One stream only"}}),
        ("sse", "POST", 200, b'{"status": "accepted"}'),
        ("sse", "POST", 403, {"id": None, "error": {"code": -32000, "message": "Invalid Origin"}}),
    ],
)
def test_json_where_no_message_belongs_is_not_judged(transport, method, status, body):
    headers = {"content-type": "application/json"}
    exchange = Exchange(9, method, "/mcp", {"mcp-session-id": "a"}, status=status, response_headers=headers)
    assert broken(frame("received", body, exchange), transport=transport) == []


@pytest.mark.parametrize(("size", "found"), [(10, ["reply-id"]), (300_000, [])])
def test_only_a_huge_request_may_be_refused_without_its_id(size, found):
    request = frame("sent", {"id": 2, "method": "ping", "params": {"_meta": {"a": "x" * size}}})
    assert broken(request, frame("received", {"id": None, "error": {"code": -32600, "message": "No"}})) == found


def test_a_character_that_is_cut_between_two_chunks_must_survive():
    whole = json.dumps({"jsonrpc": "2.0", "id": "漢", "method": "ping"}, ensure_ascii=False).encode()
    cut = whole.index("漢".encode()) + 1
    pieces = Frame("sent", "message", whole[:cut]), Frame("sent", "message", whole[cut:], json_in(whole))
    assert broken(*pieces, frame("received", {"id": "\ufffd\ufffd", "result": {}})) == ["not-utf8"]


def test_the_rest_of_a_torn_message_is_no_log_line():
    assert broken(frame("received", b'{"jsonrpc":"2.0","id'), frame("received", b'":2,"result":{}}')) == ["not-jsonrpc"]


@pytest.mark.parametrize(("declared", "found"), [({"form": {}}, ["client-capability"]), ({"url": {}}, [])])
def test_elicitation_by_url_is_a_capability_of_its_own(declared, found):
    params = {"mode": "url", "url": "https://example.invalid/", "elicitationId": "a", "message": "Log in"}
    question = frame("received", {"id": "q", "method": "elicitation/create", "params": params})
    assert broken(question, declared={"elicitation": declared}) == found


def test_a_stateless_request_is_judged_by_its_own_capabilities():
    asking = {"resultType": "input_required", "inputRequests": {"a": {"method": "roots/list"}}}
    frames = exchange_of("era", "initialize", GREETING, initialize_params(REVISION, {}))
    frames += exchange_of(2, "tools/call", asking, {"name": "t", "_meta": stateless_meta({"roots": {}})})
    assert "client-capability" not in {each.rule.id for each in judge(Transcript("stdio", "2026-07-28", frames=frames))}


@pytest.mark.parametrize(
    ("name", "schema", "found"),
    [
        ("a", True, ["schema-portability"]),
        ("a", {"type": ["string", "null"], "default": None, "pattern": "^(?!x)\\p{L}+$"}, []),
        ("a", {"type": "number", "enum": [1, 2]}, []),
        ("a", {"type": "string", "enum": [1, 2]}, ["schema-contradicts"]),
        ("a", {"type": "integer", "minimum": 5, "maximum": 1}, ["schema-contradicts"]),
        ("a", {"type": "integer", "default": "5"}, ["schema-contradicts"]),
        ("a", {"type": "string", "pattern": "(?P<year>\\d+)"}, ["schema-portability"]),
        ("a", {"type": "string", "pattern": "[a-"}, ["schema-portability"]),
        ("filter[name]", {"type": "string"}, ["schema-portability"]),
        ("a", {"type": "string", "required": True}, ["tool-schema"]),
    ],
    ids=str,
)
def test_an_arguments_schema(name, schema, found):
    tool = {"name": "t", "description": "T", "inputSchema": {"type": "object", "properties": {name: schema}}}
    assert broken(*exchange_of(2, "tools/list", {"tools": [tool]})) == found


@pytest.mark.parametrize(
    ("texts", "is_error", "found"),
    [
        ([], False, []),
        (["Never print [object Object]."], False, []),
        (["<coroutine object fetch at 0x7f00>"], False, ["says-nothing"]),
        ([""], True, ["says-nothing"]),
    ],
)
def test_a_tools_text(texts, is_error, found):
    result = {"content": [{"type": "text", "text": text} for text in texts], "isError": is_error}
    assert broken(*exchange_of(2, "tools/call", result, {"name": "t"})) == found
