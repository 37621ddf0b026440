"""Where the showcase does what the SDK does not, seen as plain HTTP and lines."""

import json
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from tests.support import ROOT
from tests.support.demo_process import demo_command, demo_url

ACCEPT = {"Accept": "application/json, text/event-stream"}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, tool, **arguments):
    return request(id, "tools/call", name=tool, arguments=arguments, _meta={"progressToken": id})


def initialize(revision):
    return request(0, "initialize", protocolVersion=revision, capabilities={}, clientInfo={"name": "t", "version": "1"})


BATCH = [request("a", "ping"), INITIALIZED, call("b", "echo", text="hi")]
BATCH_RESULTS = {"a": {}, "b": {"content": [{"type": "text", "text": "hi"}], "isError": False}}


def events(response):
    """The id and the message of each event that has one."""
    event_id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            event_id = line[4:]
        elif line.startswith("data: {"):
            yield event_id, json.loads(line[6:])


def messages(response):
    return [message for _, message in events(response)]


@pytest.fixture(scope="module")
def url():
    with demo_url("showcase", "streamable-http") as url:
        yield url


@contextmanager
def session(url, revision="2025-11-25"):
    with httpx2.Client(headers=ACCEPT, timeout=30) as client:
        client.headers["Mcp-Session-Id"] = client.post(url, json=initialize(revision)).headers["mcp-session-id"]
        client.headers["MCP-Protocol-Version"] = revision
        client.post(url, json=INITIALIZED)
        yield client


@pytest.mark.parametrize("revision", ["2025-06-18", "2025-11-25"])
def test_a_stream_cut_again_and_again_loses_and_repeats_nothing(url, revision):
    with session(url, revision) as client, session(url, revision) as other:
        with client.stream("POST", url, json=call(1, "count_slowly", count=40, interval=0.002)) as response:
            last_id, message = next(events(response))
        other.post(url, json=call(1, "count_slowly", count=3, interval=0))
        assert messages(other.get(url, headers={"Last-Event-ID": last_id})) == []
        seen = [message]
        while "result" not in message:
            with client.stream("GET", url, headers={"Last-Event-ID": last_id}) as response:
                last_id, message = next(events(response))
            seen.append(message)
    assert [note["params"]["progress"] for note in seen[:-1]] == list(range(1, 41))
    assert message["result"]["structuredContent"] == {"state": "finished", "counted": 40}


def test_a_list_change_reaches_only_the_caller_and_an_update_only_subscribers(url):
    with session(url) as watcher, session(url) as writer, watcher.stream("GET", url) as stream:
        for name in ("kept", "dropped"):
            watcher.post(url, json=request(1, "resources/subscribe", uri=f"test://notes/{name}"))
        watcher.post(url, json=request(2, "resources/unsubscribe", uri="test://notes/dropped"))
        writer.post(url, json=call(1, "announce_list_change", kind="tools"))
        for name in ("other", "dropped", "kept"):
            writer.post(url, json=call(2, "write_note", name=name, text="x"))
        assert next(events(stream))[1]["params"] == {"uri": "test://notes/kept"}


def test_a_batch_on_streamable_http(url):
    with session(url, "2025-03-26") as client:
        assert {reply["id"]: reply["result"] for reply in messages(client.post(url, json=BATCH))} == BATCH_RESULTS
        notified = client.post(url, json=[INITIALIZED, INITIALIZED])
        assert (notified.status_code, notified.content) == (202, b"")
        assert [client.post(url, json=bad).status_code for bad in ([], [1], [BATCH])] == [400, 400, 400]
        assert client.post(url, json=BATCH, headers={"Mcp-Session-Id": "gone"}).status_code == 404
    with session(url, "2025-06-18") as client:
        assert client.post(url, json=BATCH).status_code == 400


def test_a_batch_on_sse():
    with demo_url("showcase", "sse") as url, httpx2.Client(timeout=30) as client, client.stream("GET", url) as stream:
        data = (line[6:] for line in stream.iter_lines() if line.startswith("data: "))
        endpoint = url.removesuffix("/sse") + next(data)
        client.post(endpoint, json=initialize("2025-03-26"))
        next(data)
        assert client.post(endpoint, json=BATCH).status_code == 202
        replies = [json.loads(next(data)) for _ in BATCH_RESULTS]
    assert {reply["id"]: reply["result"] for reply in replies} == BATCH_RESULTS


def test_a_batch_on_stdio_and_a_clean_exit_in_the_middle_of_a_call():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(demo_command("showcase"), cwd=ROOT, text=True, **pipes) as process:
        for line in (initialize("2025-03-26"), BATCH):
            print(json.dumps(line), file=process.stdin, flush=True)
        replies = [json.loads(process.stdout.readline()) for _ in range(3)]
        _, errors = process.communicate(json.dumps(call(2, "count_slowly", count=100, interval=1)) + "\n", timeout=60)
    assert {reply["id"]: reply["result"] for reply in replies[1:]} == BATCH_RESULTS
    assert (process.returncode, errors) == (0, "")


@pytest.mark.parametrize("version", [{}, {"MCP-Protocol-Version": "2025-11-25"}])
def test_a_stateless_body_needs_its_version_header(url, version):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    headers = ACCEPT | version | {"Mcp-Method": "tools/list"}
    response = httpx2.post(url, json=request(7, "tools/list", _meta=meta), headers=headers)
    assert (response.status_code, response.json()["id"], response.json()["error"]["code"]) == (400, 7, -32020)


def test_an_oversized_body_is_still_refused(url):
    chunks = iter([b'["', *[b"x" * 2**20] * 4, b'"]'])
    assert httpx2.post(url, content=chunks, headers=ACCEPT | {"Content-Type": "application/json"}).status_code == 413


@pytest.mark.parametrize(
    ("revision", "tool"),
    [("2024-11-05", "test_audio_content"), ("2025-03-26", "link_to_resource"), ("2025-03-26", "greet")],
)
def test_an_old_client_is_sent_nothing_that_its_revision_lacks(url, revision, tool):
    with session(url, revision) as client:
        [reply] = messages(client.post(url, json=call(1, tool)))
    assert reply["result"]["isError"] and "needs protocol revision" in reply["result"]["content"][0]["text"]
