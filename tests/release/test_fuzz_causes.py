"""One cause is one finding, a legal refusal is none, and a caller that is always turned away is no pass."""

import json
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.servers.protected import protected
from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.fuzzing import assert_finds, found, fuzz, little

pytestmark = pytest.mark.usefixtures("empty_folder")


def server(name):
    return shlex.join([sys.executable, str(ROOT / "tests/servers/one_cause.py"), name])


def test_a_corrupted_store_is_one_finding_for_all_that_read_it():
    [finding] = fuzz(server("store"), "all")["findings"]
    [others] = [line for line in finding["details"] if line.startswith("also: ")]
    assert (finding["rule"], len(others.split(", "))) == ("unhandled-exception", 3)


def test_a_bug_behind_a_cache_is_saved_with_the_read_that_fills_it():
    assert_finds({"slips": ("unhandled-exception", "read_page", "fail")}, partial(little, "cached"), "all")


def test_tools_that_are_unreached_for_one_reason_are_one_finding():
    report = fuzz(server("unconfigured"), "all", "--min-reach", 0)
    assert found(report) == [("never-reached", "get_part0", "warn")]
    assert report["findings"][0]["details"][0].endswith("and 3 more")


@pytest.mark.parametrize(("client", "findings"), [("trusting", 1), ("careful", 0)])
def test_a_client_that_overlooks_the_apis_flag_is_one_finding(client, findings):
    fields = {"ok": {"type": "boolean", "example": True}, "name": {"type": "string"}}
    content = {"application/json": {"schema": {"type": "object", "properties": fields, "required": [*fields]}}}
    paths = {f"/{path}": {"get": {"responses": {"200": {"content": content}}}} for path in ("team", "user", "room")}
    Path("api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    report = fuzz(server(client), "all", "--upstream", "API=api.json")
    hidden = [finding for finding in report["findings"] if finding["rule"] == "upstream-error-hidden"]
    assert [finding["details"][-1].count("get_") for finding in hidden] == [2] * findings


def test_a_tool_that_needs_either_of_two_arguments_needs_no_optional_one():
    report = wirelab("check", server("either"), "--tools", "all", "--probes", "safe", "--json", "-").json
    assert "optional-needed" not in [finding["rule"] for finding in report["findings"]]


@pytest.mark.parametrize("command", ["fuzz", "check"])
def test_a_caller_that_may_call_nothing_leaves_the_run_incomplete(command):
    with protected() as guarded:
        guarded.tokens["only-reads-123"] = "read"
        flags = ("--header", "Authorization: Bearer only-reads-123", "--tools", "write", "--json", "-")
        report = wirelab(command, guarded.url, *flags).json
    assert report["exit_status"] != 0 and any("403" in gap["cause"] for gap in report["gaps"])
