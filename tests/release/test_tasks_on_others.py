"""Our client's tasks, on servers built with other people's SDKs."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.labs import play, verdicts
from tests.support.node_tools import node_tool
from tests.support.releases import python_with

pytestmark = pytest.mark.usefixtures("empty_folder")

FASTMCP = """
from fastmcp import FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks")
server.add_extension(TasksExtension())

@server.tool(task=TaskConfig(mode="required"))
async def double(n: int) -> int:
    return 2 * n

server.run(show_banner=False)
"""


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
