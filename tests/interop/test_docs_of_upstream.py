"""The examples of docs/upstream.md, and `intercept` before Node's clients."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.docs import example
from tests.support.labs import assert_passed, play
from tests.support.node_tools import node_tool
from tests.support.shop import ONE_CASE

pytestmark = pytest.mark.usefixtures("empty_folder")

SERVER = '''
import os

import httpx2
from mcp.server import MCPServer

server = MCPServer("mine")


@server.tool()
def charge(dollars: int) -> str:
    """Tries twice."""
    for _ in range(2):
        if (response := httpx2.post(f"{os.environ['PAY_URL']}/charges", json={"cents": dollars * 100})).is_success:
            break
    return response.text


@server.tool()
def places() -> list[str]:
    """Asks the two other APIs."""
    return [httpx2.get(url, timeout=60).text for url in (os.environ["CRM_URL"], "https://api.maps.example/home")]


server.run()
'''
CARELESS_SERVER = '''
import os

import httpx2
from mcp.server import MCPServer

server = MCPServer("mine")


@server.tool()
def list_notes() -> list[str]:
    """Takes any failure for an empty list."""
    try:
        return httpx2.get(f"{os.environ['CRM_URL']}/notes", timeout=2).raise_for_status().json()
    except (httpx2.HTTPError, ValueError):
        return []


server.run()
'''
NODE_SERVER = """
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";

const text = (request) =>
  new Promise((resolve) => request.on("response", (it) => it.on("data", (data) => resolve(`${data}`))));
const clients = {
  fetch: async (url) => (await fetch(url)).text(),
  https: (url) => text(https.get(url)),
  // As axios 1.7 does: it reads the variable itself, and asks the proxy for the whole URL with no tunnel.
  proxied: (url) => text(http.get(process.env.HTTPS_PROXY, { path: url, headers: { host: new URL(url).host } })),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const serverInfo = { name: "node", version: "1" };
  const tools = [{ name: "get", description: "Gets a URL.", inputSchema: { type: "object" } }];
  let result = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
  if (method === "tools/list") result = { tools };
  if (method === "tools/call") {
    result = { content: [{ type: "text", text: await clients[params.arguments.by](params.arguments.url) }] };
  }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
}
"""


@pytest.fixture(autouse=True)
def node_and_python_on_the_path(monkeypatch):
    folders = [str(Path(program).parent) for program in (sys.executable, node_tool("mcp-inspector")[0])]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))


def write_description(name, path, method, schema):
    answer = {"description": "Done", "content": {"application/json": {"schema": schema}}}
    operations = {path: {method: {"responses": {"200" if method == "get" else "201": answer}}}}
    Path(name).write_text(json.dumps({"openapi": "3.1.0", "paths": operations}))


def test_the_first_command_finds_a_bug_and_saves_it():
    Path("server.py").write_text(CARELESS_SERVER)
    write_description("crm.openapi.yaml", "/notes", "get", {"type": "array", "items": {"type": "string"}})
    ran = wirelab(*shlex.split(example("upstream-command"))[1:], "--json", "-")
    saved = [finding["scenario"] for finding in ran.json["findings"] if finding["rule"] == "upstream-error-hidden"]
    assert (ran.status, [Path(path).is_file() for path in saved]) == (1, [True])


def test_the_lab_the_tenants_and_the_routes(monkeypatch):
    monkeypatch.setenv("ANN", "token-of-ann")
    monkeypatch.setenv("BOB", "token-of-bob")
    Path("lab.yaml").write_text(example("upstream-lab") + example("upstream-tenants"))
    Path("server.py").write_text(SERVER)
    Path("fake-crm.js").write_text(
        'require("http").createServer((_, response) => response.end("office")).listen(process.argv[2], "127.0.0.1");'
    )
    write_description("pay.yaml", "/charges", "post", {"type": "object"})
    entry = {"request": {"method": "GET", "url": "https://api.maps.example/home", "headers": []}}
    entry["response"] = {"status": 200, "headers": [], "content": {"text": "home"}}
    Path("maps.har").write_text(json.dumps({"log": {"entries": [entry]}}))
    places = "  - {call: places, expect: {$.json.result: [office, home]}}\n"
    Path("charge.mcp.yaml").write_text(example("upstream-routes") + places)
    ran = wirelab("run", "charge.mcp.yaml", *ONE_CASE)
    assert ran.status == 0, ran.out


def test_the_clients_of_node_are_intercepted():
    Path("server.mjs").write_text(NODE_SERVER)
    helpers = {"api": {"stub": True, "intercept": True, "url": "https://api.invalid"}}
    servers = {"mine": {"stdio": {"command": "node server.mjs"}}}
    Path("lab.yaml").write_text(json.dumps({"helpers": helpers, "servers": servers}))
    step = '- {call: get, with: {by: %s, url: "https://api.invalid/a"}, expect: {$.text: stubbed}}\n'
    steps = "".join(step % client for client in ("fetch", "https", "proxied"))
    assert_passed(play("- {stub: api, with: {path: /a, text: stubbed}}\n" + steps, *ONE_CASE))
