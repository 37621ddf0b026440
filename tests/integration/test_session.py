"""What a server may legally demand of a client, each beside the nearest thing that it may not."""

import itertools
import json
import sys
import time
from contextlib import contextmanager

import pytest

from tests.servers.canned import HANG_UP, HOLD, canned, head, response
from wirelab._util import limits
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS
from wirelab.protocol.session import Cause, ConnectFailed, Options, Outcome, Session
from wirelab.protocol.transports.base import Address
from wirelab.protocol.wire.envelopes import CLIENT_CAPABILITIES, TASKS

STREAM = {"content_type": "text/event-stream"}
DONE = {"content": [{"type": "text", "text": "done"}]}
QUESTION = {"q": {"method": "elicitation/create", "params": {}}}


def reply_to(request, **payload):
    return {"jsonrpc": "2.0", "id": request.message["id"], **payload}


def as_json(request, status=200, headers=None, **payload):
    return response(status, reply_to(request, **payload), content_type="application/json", **headers or {})


def event(message):
    return f"data: {json.dumps(message)}\n\n".encode()


@contextmanager
def talking(methods, revision=NEWEST_HANDSHAKE, capabilities=None, **settings):
    """An open session, and the requests so far. `methods` maps a method, or GET, to what gives a result or bytes."""
    sessions = itertools.count(1)
    greeting = {"protocolVersion": revision, "supportedVersions": [revision], "capabilities": capabilities or {}}
    usual = {
        "initialize": lambda sent: as_json(sent, headers={"mcp_session_id": next(sessions)}, result=greeting),
        "server/discover": lambda _: greeting,
        "tools/list": lambda _: {"tools": []},
    }

    def answer(request):
        name = request.message.get("method") if isinstance(request.message, dict) else None
        made = (usual | methods).get(name or request.method, lambda _: response(202))(request)
        return as_json(request, result=made) if isinstance(made, dict) else made

    with (
        canned(answer) as (origin, requests),
        Session(Address("streamable-http", origin), revision, **settings) as session,
    ):
        yield session.open(), requests


def sent(requests, method):
    return [each for each in requests if isinstance(each.message, dict) and each.message.get("method") == method]


def dropping(first):
    return lambda _: [head(transfer_encoding="chunked", **STREAM), b"%x\r\n%b\r\n" % (len(first), first), HANG_UP]


def test_a_stream_that_is_dropped_after_an_event_id_is_resumed():
    rest = response(200, event({"jsonrpc": "2.0", "id": 2, "result": {}}), **STREAM)
    with talking({"ping": dropping(b"id: a\nretry: 1\ndata:\n\n"), "GET": lambda _: rest}) as (session, requests):
        assert session.request("ping").outcome == Outcome.OK
        assert (requests[-1].headers["last-event-id"], requests[-1].headers["mcp-session-id"]) == ("a", "1")


@pytest.mark.parametrize("first", [b": no id\n\n", b"id: a\nretry: 1\ndata:\n\n"])
def test_a_drop_that_cannot_be_resumed_stays_a_drop(first):
    with talking({"ping": dropping(first), "GET": lambda _: response(405)}) as (session, _):
        reply = session.request("ping")
    assert (reply.outcome, reply.cause) == (Outcome.DISCONNECTED, Cause.DROPPED)


def test_initialize_is_resumed_under_the_session_id_that_its_head_gave():
    rest = event({"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": NEWEST_HANDSHAKE}})
    methods = {
        "initialize": lambda _: response(200, b"id: a\nretry: 1\ndata:\n\n", mcp_session_id="s", **STREAM),
        "GET": lambda _: response(200, rest, **STREAM),
    }
    with talking(methods) as (session, requests):
        assert [each.headers["mcp-session-id"] for each in requests] == [None, "s", "s"]
        assert session.session_id == "s"


def expiring(after):
    """Each session serves so many pings."""
    served = []

    def ping(request):
        served.append(request.headers["mcp-session-id"])
        return {} if served.count(served[-1]) <= after else response(404)

    return {"ping": ping, "resources/subscribe": lambda _: {}}


def test_a_session_that_has_ended_is_renewed_with_its_subscriptions():
    with talking(expiring(after=2)) as (session, requests):
        session.subscribe("x://a")
        assert [session.request("ping").outcome for _ in range(4)] == [Outcome.OK] * 4
        assert (session.renewals, session.session_id) == (1, "2")
        assert session.request("ping", None, Options(renew=False)).status == 404
    assert [each.headers["mcp-session-id"] for each in sent(requests, "initialize")] == [None, None]
    assert [each.headers["mcp-session-id"] for each in sent(requests, "resources/subscribe")] == ["1", "2"]


def test_a_session_that_never_served_a_request_is_not_renewed():
    with talking(expiring(after=0)) as (session, _):
        assert (session.request("ping").status, session.renewals) == (404, 0)


@pytest.mark.parametrize(("names", "cause"), [("abc", None), ("aaa", Cause.ENDLESS_PAGES)])
def test_one_cursor_may_stand_for_several_pages_but_not_for_the_same(names, cause):
    pages = iter([{"prompts": [name], **({"nextCursor": "c"} if n < 2 else {})} for n, name in enumerate(names)])
    with talking({"prompts/list": lambda _: next(pages)}) as (session, _):
        reply = session.list("prompts")
    assert reply.cause is cause
    assert cause or reply.result["prompts"] == [*names]


def test_a_whole_list_has_one_deadline():
    numbers = itertools.count()

    def page(_):
        time.sleep(0.02)
        return {"prompts": [], "nextCursor": str(next(numbers))}

    with talking({"prompts/list": page}) as (session, _):
        assert session.list("prompts", Options(timeout=0.5)).outcome in (Outcome.INVALID, Outcome.TIMEOUT)
    assert next(numbers) <= 27


def test_a_batch_of_requests_is_answered_as_a_batch():
    batch = [{"jsonrpc": "2.0", "id": name, "method": "ping"} for name in "ab"]
    methods = {"ping": lambda request: response(200, event(batch) + event([reply_to(request, result={})]), **STREAM)}
    with talking(methods, "2025-03-26") as (session, requests):
        assert session.request("ping").result == {}
        assert requests[-1].message == [{"jsonrpc": "2.0", "id": name, "result": {}} for name in "ab"]


@pytest.mark.parametrize(("action", "outcome"), [("decline", Outcome.INPUT_REQUIRED), ("accept", Outcome.INVALID)])
def test_a_server_may_ask_again_after_a_refusal_but_not_for_ever(action, outcome):
    methods = {"prompts/get": lambda _: {"resultType": "input_required", "inputRequests": QUESTION}}
    with talking(methods, NEWEST_STATELESS, answer=lambda *_: {"action": action}) as (session, _):
        assert session.request("prompts/get", {"name": "p"}).outcome == outcome


def test_arguments_go_in_headers_from_the_first_call_and_after_the_schema_has_changed():
    names = iter(["Old", "New"])

    def tools(_):
        return {"tools": [{"name": "t", "inputSchema": {"properties": {"a": {"x-mcp-header": next(names)}}}}]}

    def call(request):
        return DONE if request.headers["mcp-param-new"] else as_json(request, 400, error={"code": -32020})

    with talking({"tools/list": tools, "tools/call": call}, NEWEST_STATELESS) as (session, requests):
        assert session.request("tools/call", {"name": "t", "arguments": {"a": "x"}}).result == DONE
    assert [each.headers["mcp-param-old"] for each in sent(requests, "tools/call")] == ["x", None]


@pytest.mark.parametrize(
    ("options", "token", "waits"),
    [
        (Options(progress=True), "progress-2", 200),
        (Options(progress=True), "another", None),
        (Options(progress=True, timeout=20), "progress-2", None),
        (Options(progress=True, timeout=20, patient=True), "progress-2", 200),
    ],
)
def test_progress_extends_the_wait_up_to_a_maximum(options, token, waits):
    progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token}}
    with talking({"ping": lambda _: [head(**STREAM), event(progress) * 2, HOLD]}, timeout=20) as (session, _):
        call = session.prepare("ping", None, options).send()
        first = call.deadline
        call.advance()
        assert (call.deadline > first) == bool(waits)
        call.reply.started -= 195  # as if it had been reporting progress for so long
        call.deadline = time.perf_counter() + 1
        before = call.deadline
        call.advance()
        assert call.deadline == (max(before, call.reply.started + waits) if waits else before)


GREETS = (
    "import json, sys; m = json.loads(input()); "
    "print(json.dumps({'jsonrpc': '2.0', 'id': m['id'], 'result': m['params']}), flush=True); sys.stdin.read()"
)


def test_starting_has_its_own_allowance():
    command = (sys.executable, "-S", "-c", f"import json, time; time.sleep(1.5); {GREETS}")
    with Session(Address("stdio", command=command), timeout=1) as session:
        assert session.open().greeting.outcome == Outcome.OK


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows whether a pipe has been read")
@pytest.mark.parametrize(
    ("script", "allowance", "cause"), [("exec sleep 60", 0.5, Cause.NOT_STARTED), ("cat 3>&1 >/dev/null", 600, None)]
)
def test_the_allowance_ends_when_it_is_used_up_or_the_server_reads(monkeypatch, script, allowance, cause):
    monkeypatch.setattr(limits, "START_SECONDS", allowance)
    session = Session(Address("stdio", command=("sh", "-c", script)), timeout=0.2)
    session.transport.exit_grace = 0.1
    with pytest.raises(ConnectFailed) as raised:
        session.open()
    assert (raised.value.reply.outcome, raised.value.reply.cause) == (Outcome.TIMEOUT, cause)


def state(status, **more):
    return {"taskId": "t1", "status": status, "pollInterval": 1, "pollIntervalMs": 1, **more}


def core_tasks(support, *statuses):
    polls = iter(statuses)
    methods = {
        "tools/list": lambda _: {"tools": [{"name": "t", "execution": {"taskSupport": support}}]},
        "tools/call": lambda request: {"task": state("working")} if "task" in request.message["params"] else DONE,
        "tasks/get": lambda _: state(next(polls)),
        "tasks/result": lambda _: DONE,
    }
    return talking(methods, capabilities={"tasks": {"requests": {"tools": {"call": {}}}}})


@pytest.mark.parametrize(
    ("support", "wish", "as_task"),
    [
        ("required", None, True),
        ("required", False, False),
        ("optional", None, False),
        ("optional", True, True),
        ("forbidden", True, False),
    ],
)
def test_when_a_tool_is_called_as_a_task(support, wish, as_task):
    with core_tasks(support, "working", "completed") as (session, _):
        reply = session.request("tools/call", {"name": "t"}, Options(task=wish))
    assert reply.result == DONE
    assert (reply.task and reply.task["statuses"]) == (["working", "completed"] if as_task else None)


def test_a_task_that_is_asked_for_by_hand_is_not_followed():
    with core_tasks("required") as (session, _):
        assert session.request("tools/call", {"name": "t", "task": {}}).result == {"task": state("working")}


def extension(*states, demands=True):
    polls = itertools.chain(states, itertools.repeat(states[-1]))

    def call(request):
        if demands and not request.message["params"]["_meta"][CLIENT_CAPABILITIES].get("extensions"):
            needed = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            return as_json(request, 400, error={"code": -32021, "data": needed})
        return state("working", resultType="task")

    methods = {"tools/call": call, "tasks/get": lambda _: next(polls)}
    return talking(methods | dict.fromkeys(("tasks/update", "tasks/cancel"), lambda _: {}), NEWEST_STATELESS)


def test_the_extension_is_declared_on_demand_and_each_question_is_answered_once():
    asking, shown = state("input_required", inputRequests=QUESTION), []
    options = Options(answer=lambda *_: {"action": "accept"}, on_task=lambda task: shown.append(task["status"]))
    with extension(asking, asking, state("completed", result=DONE)) as (session, requests):
        reply = session.request("tools/call", {"name": "t"}, options)
    assert (reply.result, len(reply.requests), shown) == (DONE, 1, ["working", "input_required", "completed"])
    [update] = sent(requests, "tasks/update")
    assert update.message["params"]["inputResponses"] == {"q": {"action": "accept"}}
    assert update.headers["mcp-name"] == "t1"


@pytest.mark.parametrize(
    ("last", "outcome", "cancels"),
    [
        (state("completed", result={"isError": True}), Outcome.TOOL_ERROR, 0),
        (state("failed", error={"code": -32603}), Outcome.RPC_ERROR, 0),
        (state("cancelled"), Outcome.SILENCE, 0),
        (state("completed"), Outcome.INVALID, 0),
        (state("finished"), Outcome.INVALID, 0),
        (state("input_required", inputRequests=QUESTION), Outcome.INPUT_REQUIRED, 1),
        (state("working"), Outcome.TIMEOUT, 1),
    ],
)
def test_each_way_that_a_task_can_end(last, outcome, cancels):
    with extension(last) as (session, requests):
        task = session.start_call({"name": "t"})
        task.deadline = time.perf_counter() + 0.05
        assert task.wait().outcome == outcome
    assert len(sent(requests, "tasks/cancel")) == cancels


def test_a_task_for_a_client_that_takes_none_is_no_reply():
    with extension(state("working"), demands=False) as (session, _):
        assert session.request("tools/call", {"name": "t"}).outcome == Outcome.INVALID
