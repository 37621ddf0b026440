"""`wirelab fuzz` finds one bug of each kind and nothing else, and what it saves passes once the bug is gone."""

import json
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.fuzzing import assert_finds, billing, found, fuzz, replay
from tests.support.node_tools import node_tool
from tests.support.releases import CURRENT, python_with
from wirelab.oracles import registry

pytestmark = pytest.mark.usefixtures("empty_folder")

ONE = "create_customer,get_customer"
LISTED = "create_customer,list_customers"
# The tools of each search, and the bugs that are on together in it.
SEARCHES = {
    "errors": (
        f"split_bill,{ONE},delete_customer",
        {
            "exits": ("call-crashes", "split_bill", "fail"),
            "double-delete": ("unhandled-exception", "delete_customer", "fail"),
            "latin-only": ("unhandled-exception", "get_customer", "fail"),
            "needs-tone": ("unhandled-exception", "remind", "fail"),
            "not-decoded": ("template-not-decoded", "help://pages/{page}", "fail"),
        },
    ),
    "log": ("split_bill", {"catches-all": ("unhandled-exception", "split_bill", "fail")}),
    "hang": ("split_bill", {"hangs": ("call-hangs", "split_bill", "fail")}),
    "race": (f"{ONE},add_credit", {"lost-credit": ("lost-update", "add_credit", "fail")}),
    "ids": (ONE, {"same-id": ("lost-update", "create_customer", "fail")}),
    "fields": (f"{ONE},update_customer", {"writes-old-copy": ("lost-update", "update_customer", "fail")}),
    "hint": (LISTED, {"false-hint": ("annotation-untrue", "create_customer", "fail")}),
    "stored": (
        f"{ONE},save_draft,get_draft,split_bill",
        {
            "mangles": ("read-back", "create_customer", "fail"),
            "keeps-tail": ("read-back", "save_draft", "fail"),
            "no-share": ("output-schema", "split_bill", "fail"),
        },
    ),
    "lost": (ONE, {"loses-dollars": ("read-back", "create_customer", "fail")}),
    "optional": (f"{ONE},update_customer", {"expands-dollars": ("read-back", "update_customer", "fail")}),
    "updates": (
        f"{ONE},update_customer,search_customers",
        {
            "drops-offset": ("read-back", "create_customer", "warn"),
            "stale-index": ("read-back", "update_customer", "warn"),
            "wipes-note": ("side-effect", "update_customer", "warn"),
            "dry-run-writes": ("side-effect", "update_customer", "fail"),
        },
    ),
    "removals": (
        f"{ONE},delete_customer,count_customers",
        {
            "removes-the-last": ("side-effect", "delete_customer", "warn"),
            "stuck-count": ("not-removed", "delete_customer", "warn"),
        },
    ),
    "kept": (f"{ONE},delete_customer", {"keeps-deleted": ("not-removed", "delete_customer", "warn")}),
    "pages": (
        LISTED,
        {
            "skips-one": ("pages-differ", "list_customers", "warn"),
            "ignores-tier": ("argument-ignored", "list_customers", "warn"),
        },
    ),
    "total": (LISTED, {"wrong-total": ("pages-differ", "list_customers", "warn")}),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_each_bug_is_one_finding_with_a_scenario(name):
    tools, bugs = SEARCHES[name]
    pages, flags = ["pages"] * (name == "errors"), ["--timeout", 4] * (name == "hang")
    assert_finds(bugs, partial(billing, *pages), tools, *flags)


def test_a_stale_list_is_found_and_so_are_its_wrong_pages():
    report = fuzz(billing("stale-list"), LISTED, "--save", "found")
    assert found(report) == [("pages-differ", "list_customers", "warn"), ("read-back", "list_customers", "warn")]
    assert [replay(report["findings"][-1], server) for server in (billing("stale-list"), billing())] == [1, 0]


def test_the_healthy_server_draws_nothing():
    report = fuzz(billing("pages"), "all")
    assert (report["exit_status"], found(report)) == (0, [("never-reached", "redeem", "warn")])
    assert [one["name"] for one in report["tools"] if not one["succeeded"]] == ["redeem"]


def test_a_number_that_lags_one_by_one_too_is_no_lost_update():
    assert found(fuzz(billing("first-few-free"), f"{ONE},add_credit")) == []


def test_a_field_that_another_overwrites_one_by_one_too_is_no_lost_update():
    report = fuzz(billing("overlaps", "wipes-note"), f"{ONE},update_customer")
    assert found(report) == [("side-effect", "update_customer", "warn")]


def test_a_conflict_that_is_told_in_words_and_a_read_that_refuses_on_purpose_do_not_fail():
    report = fuzz(billing("tells-conflicts", "fills-in"), f"{ONE},update_customer")
    assert (report["exit_status"], [each for each in found(report) if each[2] == "fail"]) == (0, [])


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
