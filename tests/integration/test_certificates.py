"""--ca, --cert and --key reach a server from every way in. test_http_clients.py has each way that TLS can fail."""

import asyncio
from pathlib import Path

import pytest

from tests.servers.canned import canned, response
from tests.support.certificates import make_certificates, server_context
from tests.support.cli import wirelab
from tests.support.labs import assert_passed, play, write_lab, write_scenario
from tests.support.projects import run_pytest
from wirelab import MCPClient, MCPConnectionError

FILES = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
FLAGS = [f"--{name}={path}" for name, path in FILES.items()]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "private", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "hi", "description": "Greets.", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "hello"}]},
}


def answer(request):
    """It also needs its cookie back, as a server behind a sticky balancer does."""
    message = request.message
    if "id" not in message:
        return response(202 if request.method == "POST" else 405)
    if message["method"] == "tools/call" and request.headers["cookie"] != "replica=b":
        return response(404)
    result = RESULTS.get(message["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    body = {"jsonrpc": "2.0", "id": message["id"], **reply}
    return response(200, body, content_type="application/json", set_cookie="replica=b")


@pytest.fixture
def url(empty_folder, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)  # with it, the system's own settings would not be used
    with canned(answer, server_context(make_certificates(Path.cwd()), wants_certificate=True)) as (origin, _):
        yield f"{origin}/mcp"


def test_each_failure_names_the_flag_that_mends_it(url):
    for flags, status, said in ((FLAGS[:0], 3, "--ca"), (FLAGS[:1], 3, "--cert and --key"), (FLAGS[:2], 2, "--key")):
        ran = wirelab("call", url, "hi", *flags)
        assert (ran.status, said in ran.err) == (status, True), ran.err
    assert wirelab("call", url, "hi", *FLAGS).out == "hello\n"


def test_in_lab_yaml_paths_start_from_its_folder_and_a_flag_wins(url, monkeypatch):
    write_lab(mine={"streamable-http": {"url": url, **FILES}})
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert_passed(play("- call: hi"))
    assert wirelab("call", "mine", "hi", "--cert=../stranger.pem", "--key=../stranger.key").status == 3


def test_under_load_and_in_pytest(url):
    write_lab(mine={"streamable-http": {"url": url}})
    scenario = write_scenario("- call: hi")
    ran = wirelab("load", scenario, "--users=1", "--duration=0.5", *FLAGS)
    assert ran.status == 0, ran.out + ran.err
    assert "1 passed" in run_pytest(*(flag.replace("--", "--wirelab-") for flag in FLAGS)).out


def test_the_python_client(url):
    async def call(**files):
        async with MCPClient(url, max_retries=0, **files) as client:
            return await client.invoke_tool("hi")

    assert asyncio.run(call(**FILES)).error_code == 0
    with pytest.raises(MCPConnectionError, match="not trusted"):
        asyncio.run(call())
    with pytest.raises(ValueError, match="no such file"):
        MCPClient(url, ca="missing.pem")
