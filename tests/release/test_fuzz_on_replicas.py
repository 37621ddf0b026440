"""`wirelab fuzz` through a balancer says which of its findings come from having several replicas."""

from tests.support.deployed import STATELESS, replica, write_deployed
from tests.support.fuzzing import fuzz

DRAFTS = """
import sys
from mcp.server import MCPServer

server, drafts = MCPServer("drafts"), {}


@server.tool()
async def save_draft(name: str, text: str) -> str:
    drafts[name] = text
    return "Saved."


@server.tool()
async def get_draft(name: str) -> str:
    return drafts.get(name, "")


@server.tool()
async def divide(by: int) -> float:
    return 1 / by


server.run("streamable-http", port=int(sys.argv[1]))
"""


def test_state_in_one_replica_is_told_from_a_bug_that_all_have(empty_folder):
    (empty_folder / "drafts.py").write_text(DRAFTS)
    write_deployed(servers={"mine": replica(replicas=2, command="${python} drafts.py ${port}")})
    findings = fuzz("mine", "all", "--protocol", STATELESS, "--duration", 8)["findings"]
    blamed = {(one["rule"], "only with several replicas" in " ".join(one["details"])) for one in findings}
    assert {("read-back", True), ("unhandled-exception", False)} <= blamed, findings
