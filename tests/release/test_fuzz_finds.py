"""`wirelab fuzz` finds one bug of each kind and nothing else, and what it saves passes once the bug is gone."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fuzzing import billing, found, fuzz, replay
from tests.support.node_tools import node_tool
from tests.support.releases import CURRENT, python_with
from wirelab.oracles import registry

pytestmark = pytest.mark.usefixtures("empty_folder")

ONE = "create_customer,get_customer"
BUGS = {
    "hangs": ("split_bill", "call-hangs", "split_bill", "fail"),
    "exits": ("split_bill", "call-crashes", "split_bill", "fail"),
    "catches-all": ("split_bill", "unhandled-exception", "split_bill", "fail"),
    "no-share": ("split_bill", "output-schema", "split_bill", "fail"),
    "double-delete": ("create_customer,delete_customer", "unhandled-exception", "delete_customer", "fail"),
    "latin-only": (ONE, "unhandled-exception", "get_customer", "fail"),
    "lost-credit": (f"{ONE},add_credit", "lost-update", "add_credit", "fail"),
    "false-hint": ("create_customer,list_customers", "annotation-untrue", "create_customer", "fail"),
    "needs-tone": ("none", "unhandled-exception", "remind", "fail"),
    "not-decoded": ("none", "template-not-decoded", "help://pages/{page}", "fail"),
    "mangles": (ONE, "read-back", "create_customer", "fail"),
    "drops-offset": (ONE, "read-back", "create_customer", "warn"),
    "stale-list": ("create_customer,list_customers", "read-back", "list_customers", "warn"),
    "keeps-tail": ("save_draft,get_draft", "read-back", "save_draft", "fail"),
    "stale-index": ("create_customer,update_customer,search_customers", "read-back", "update_customer", "warn"),
    "wipes-note": (f"{ONE},update_customer", "side-effect", "update_customer", "warn"),
    "dry-run-writes": (f"{ONE},update_customer", "side-effect", "update_customer", "fail"),
    "removes-the-last": (f"{ONE},delete_customer", "side-effect", "delete_customer", "warn"),
    "keeps-deleted": (f"{ONE},delete_customer", "not-removed", "delete_customer", "warn"),
    "stuck-count": ("create_customer,delete_customer,count_customers", "not-removed", "delete_customer", "warn"),
    "skips-one": ("create_customer,list_customers", "pages-differ", "list_customers", "warn"),
    "wrong-total": ("create_customer,list_customers", "pages-differ", "list_customers", "warn"),
    "ignores-tier": ("create_customer,list_customers", "argument-ignored", "list_customers", "warn"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_one_finding_with_a_scenario(bug):
    tools, *wanted = BUGS[bug]
    pages = ["pages"] * (tools == "none")
    report = fuzz(billing(bug, *pages), tools, "--save", "found", *["--timeout", 4] * (bug == "hangs"))
    also = [("pages-differ", "list_customers", "warn")] if bug == "stale-list" else []  # a stale page is a wrong one
    assert found(report) == [*also, tuple(wanted)]
    assert [replay(report["findings"][-1], billing(*on, *pages)) for on in ([bug], [])] == [1, 0]


def test_the_healthy_server_draws_nothing():
    report = fuzz(billing("pages"), "all")
    assert (report["exit_status"], found(report)) == (0, [("never-reached", "redeem", "warn")])
    assert [one["name"] for one in report["tools"] if not one["succeeded"]] == ["redeem"]


def test_a_number_that_lags_one_by_one_too_is_no_lost_update():
    assert found(fuzz(billing("first-few-free"), f"{ONE},add_credit")) == []


def test_the_same_seed_sends_the_same_calls():
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        fuzz(billing(f"log={name}"), "split_bill,get_draft", "--seed", seed, "--in-place")
    first, second, third = (Path(name).read_text() for name in "abc")
    assert first == second != third
    assert len({json.loads(line)[1].get("cents") or 0 for line in first.splitlines() if "[]" not in line}) > 30


def test_one_working_call_reaches_the_git_server(empty_folder, monkeypatch):
    def stop_once_it_is_learnt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(registry.registered(), "experiments", [(-1, stop_once_it_is_learnt)] * 2)
    repo = empty_folder / "repo"
    repo.mkdir()
    (repo / "a.txt").write_text("a\n")
    author = ["config", "user.name", "Test"], ["config", "user.email", "test@example.invalid"]
    for words in (["init"], *author, ["add", "."], ["commit", "-m", "first"]):
        subprocess.run(["git", *words], cwd=repo, check=True, capture_output=True)
    (repo / "a.txt").write_text("a change to commit\n")
    step = {"call": "git_status", "with": {"repo_path": str(repo)}}
    Path("seed.mcp.yaml").write_text(json.dumps({"scenario": "seed", "steps": [step]}))
    report = fuzz(shlex.join([python_with(*CURRENT), "-m", "mcp_server_git"]), "all", "--from", "seed.mcp.yaml")
    assert [one["name"] for one in report["tools"] if not one["succeeded"]] == []


def test_the_lost_edits_of_the_filesystem_server(empty_folder):
    (files := empty_folder / "files").mkdir()
    step = {"call": "list_directory", "with": {"path": str(files)}}
    Path("seed.mcp.yaml").write_text(json.dumps({"scenario": "seed", "steps": [step]}))
    target = shlex.join([*node_tool("mcp-server-filesystem"), str(files)])
    report = fuzz(target, "write_file,edit_file,read_text_file", "--from", "seed.mcp.yaml")
    assert ("lost-update", "edit_file", "fail") in found(report)


SDK_SERVER = """
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("three")

@server.tool()
def slips(flag: bool) -> float:
    return 1 / flag

@server.tool()
def raises(flag: bool) -> float:
    if not flag:
        raise ValueError("flag must be true")
    return 1

@server.tool()
def refuses(flag: bool) -> float:
    if not flag:
        raise ToolError("flag must be true")
    return 1

server.run()
"""


def test_the_python_sdks_log_tells_a_slip_from_a_refusal():
    Path("server.py").write_text(SDK_SERVER)
    report = fuzz(shlex.join([sys.executable, "server.py"]), "all")
    assert found(report) == [("unhandled-exception", "slips", "fail"), ("hidden-refusal", "raises", "warn")]
    assert "raised at server.py, line 9" in report["findings"][0]["details"]
