"""wirelab check on real servers: no failure for the sound ones, and the known faults by name."""

import shlex

import pytest

from tests.support import ROOT
from tests.support.checking import examine
from tests.support.node_tools import node_tool
from tests.support.releases import CURRENT, python_with

OLD_TIME = "mcp-server-time==2025.8.4"


def failures(record):
    return {finding.rule: finding.message for finding in record.findings if finding.level == "fail"}


@pytest.mark.parametrize(("module", "tools"), [("mcp_server_time", "all"), ("mcp_server_git", "none")])
def test_the_reference_servers_pass_in_both_eras(module, tools, empty_folder):
    record = examine(shlex.join([python_with(*CURRENT), "-m", module]), tools)
    assert (failures(record), [case.verdict for case in record.cases]) == ({}, ["passed", "passed"])


@pytest.mark.parametrize(("server", "tools"), [("helpdesk", "all"), ("showcase", "none")])
def test_the_labs_servers_pass(server, tools):
    record = examine(server, tools, lab_file=ROOT / "lab.yaml", backend="process", transports=["streamable-http"])
    assert (failures(record), [case.verdict for case in record.cases]) == ({}, ["passed", "passed"])


def test_server_everything_passes_with_the_common_departures_as_warnings():
    # Named one by one, as another of its tools fetches a URL.
    tools = "echo,get-sum,get-tiny-image,get-resource-links,get-structured-content,trigger-long-running-operation"
    record = examine(shlex.join(node_tool("mcp-server-everything")), tools)
    assert (failures(record), record.exit_status) == ({}, 0)
    assert {"any-cursor", "bad-input-ignored", "batch", "unknown-tool"} <= {each.rule for each in record.findings}


def test_an_old_sdk_retypes_ids():
    python = python_with(OLD_TIME, "mcp==1.9.4", "pydantic==2.11.7", "pydantic-settings==2.10.1")
    record = examine(shlex.join([python, "-m", "mcp_server_time", "--local-timezone", "UTC"]))
    assert failures(record)["reply-id"] == 'the request id "7007" (string) was answered as 7007 (integer)'


def test_an_old_server_dies_on_the_new_sdk():
    record = examine(shlex.join([python_with(OLD_TIME, "mcp==2.4.1"), "-m", "mcp_server_time"]))
    assert (record.exit_status, len(record.findings)) == (3, 1)
    assert "Traceback" in record.cases[0].log


def test_server_memory_loses_parallel_writes(tmp_path):
    env = [f"MEMORY_FILE_PATH={tmp_path / 'memory.jsonl'}"]
    record = examine(shlex.join(node_tool("mcp-server-memory")), "create_entities,read_graph", env=env)
    assert list(failures(record)) == ["lost-update"]
