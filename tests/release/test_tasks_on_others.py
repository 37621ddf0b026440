"""Tasks and MCP Apps, in our client and under `check`, on servers built with other people's SDKs."""

import shlex
from pathlib import Path

import pytest

from tests.servers.crooked.web import crooked
from tests.support.checking import HANDSHAKE, STATELESS, examine
from tests.support.cli import wirelab
from tests.support.labs import play, verdicts
from tests.support.node_tools import TOOLS, node_tool
from tests.support.releases import python_with

pytestmark = pytest.mark.usefixtures("empty_folder")

FASTMCP = """
from datetime import timedelta

from fastmcp import FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks")
server.add_extension(TasksExtension())

@server.tool(task=TaskConfig(mode="required", poll_interval=timedelta(seconds=0.2)))
async def double(n: int) -> int:
    return 2 * n

server.run(show_banner=False)
"""
APP = """
import { registerAppResource, registerAppTool, RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps/server";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const uri = "ui://clock/face.html";
const text = '<!doctype html><script type="module" src="https://cdn.example.com/clock.js"></script>';
const csp = { resourceDomains: [process.env.ORIGIN ?? "https://cdn.example.com"] };

serveStdio(() => {
  const server = new McpServer({ name: "clock", version: "1" });
  const _meta = { ui: { resourceUri: process.env.VIEW ?? uri } };
  const content = [{ type: "text", text: "Noon" }];
  registerAppTool(server, "time", { description: "The time.", _meta }, () => ({ content }));
  const contents = [{ uri, mimeType: RESOURCE_MIME_TYPE, text, _meta: { ui: { csp } } }];
  registerAppResource(server, "face", uri, {}, () => ({ contents }));
  return server;
});
"""


def about(record, word):
    return sorted(f"{each.rule} {each.level}" for each in record.findings if word in each.rule)


def titles(record):
    return [step.title for case in record.cases for step in case.steps]


def test_a_task_of_2025_11_25_that_asks_a_question_on_the_typescript_sdk():
    steps = """
    - call: simulate-research-query
      with: {topic: python, ambiguous: true}
      answer:
        elicitation: {action: accept, content: {interpretation: snake}}
      expect: {$.task.status: completed, "$.requests[*].method": [elicitation/create]}
      match: {$.text: {pattern: snake}}
    """
    report = play(steps, "--target", shlex.join([*node_tool("mcp-server-everything"), "stdio"]))
    assert verdicts(report) == {"stdio,2025-11-25": "passed"}, report["console"]


def test_call_finds_the_era_in_which_fastmcp_has_its_tasks():
    Path("server.py").write_text(FASTMCP)
    ran = wirelab("call", shlex.join([python_with("fastmcp-tasks==4.2.8"), "server.py"]), "double", "n=4")
    assert (ran.status, ran.out) == (0, "8\n"), ran.err
    assert ": completed" in ran.err


def test_check_passes_the_tasks_of_the_typescript_sdk():
    command = shlex.join([*node_tool("mcp-server-everything"), "stdio"])
    record = examine(command, "simulate-research-query", [HANDSHAKE])
    assert "a call of 'simulate-research-query' as a task" in titles(record)
    assert (record.exit_status, about(record, "task")) == (0, ["task-lost warn", "task-needed warn"])
    assert {each.origin for each in record.findings if "task" in each.rule} == {"sdk"}


def test_check_passes_the_tasks_of_fastmcp():
    Path("server.py").write_text(FASTMCP)
    record = examine(shlex.join([python_with("fastmcp-tasks==4.2.8"), "server.py"]), "double", [STATELESS])
    assert "a call of 'double' as a task" in titles(record)
    assert (record.exit_status, about(record, "task")) == (0, [])
    assert not [note for note in record.notes if "No task" in note]


@pytest.mark.parametrize(
    ("env", "revisions", "found"),
    [
        ([], [], []),
        (["VIEW=ui://clock/other.html"], [STATELESS], ["app-view-missing fail"]),
        (["ORIGIN=https://example.com"], [STATELESS], ["app-blocked warn"]),
    ],
)
def test_check_reads_the_views_of_the_apps_sdk(env, revisions, found):
    Path("node_modules").symlink_to(TOOLS / "npm/node_modules", target_is_directory=True)
    Path("app.mjs").write_text(APP)
    record = examine(shlex.join([node_tool("mcp-server-memory")[0], "app.mjs"]), "none", revisions, env=env)
    assert ("a host that shows views" in titles(record), about(record, "app-")) == (True, found)


@pytest.mark.parametrize("revision", [HANDSHAKE, STATELESS])
def test_load_sees_each_task_through_to_its_result(revision):
    Path("build.mcp.yaml").write_text("scenario: Build\nsteps:\n  - call: build\n    expect: {$.text: Built.}\n")
    with crooked("quick-tasks") as (origin, app):
        flags = ["--target", f"{origin}/mcp", "--protocol", revision, "--users", 2, "--duration", 2]
        ran = wirelab("load", "build.mcp.yaml", *flags)
    assert (ran.status, len(app.tasks.all) > 2) == (0, True), ran.out + ran.err
