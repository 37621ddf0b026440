"""wirelab init TARGET."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support import ROOT
from tests.support.broken_server import BROKEN, broken_server
from tests.support.cli import golden, wirelab
from tests.support.fuzzing import billing, little
from tests.support.labs import broken, write_lab
from wirelab._util import secrets

pytestmark = pytest.mark.usefixtures("empty_folder")


def written():
    return {path.as_posix(): path.read_text(encoding="utf-8") for path in sorted(Path().rglob("*.yaml"))}


def assert_passes(*flags):
    ran = wirelab("run", "scenarios", *flags)
    assert ran.status == 0, ran.out + ran.err


def test_what_it_writes_passes_and_notices_a_change():
    ran = wirelab("init", BROKEN, "--tools", "echo,add,picture,remember,recall,fail")
    scenarios = "".join(f"--- {name}\n{text}" for name, text in written().items() if name != "lab.yaml")
    golden("talk/init", ran.out + ran.err + scenarios)
    assert_passes()
    changed = wirelab("run", "scenarios/broken/tools.mcp.yaml", "-e", "BROKEN_FAULTS=object-as-text")
    assert (changed.status, "call echo" in changed.out) == (1, True)


def test_no_tool_is_called_unasked_and_a_secret_stays_out(monkeypatch):
    with broken_server("streamable-http", "--token", "right-token") as url:
        ran = wirelab("init", url, "-H", "Authorization: Bearer right-token", "--trace")
        assert (ran.status, "tools/call" in ran.err, "Set BROKEN_TOKEN" in ran.out) == (0, False, True)
        assert "  # - call: remember\n" in written()["scenarios/broken/tools.mcp.yaml"]
        assert "right-token" not in str(written())
        monkeypatch.setenv("BROKEN_TOKEN", "right-token")
        assert_passes()


def test_a_file_becomes_a_lab_that_works_in_another_checkout(empty_folder, monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    shutil.copy(ROOT / "tests/servers/puppet.py", "my server.py")
    assert wirelab("init", "my server.py", "--tools", "clock", "-e", "ANSWER=${x}").status == 0
    assert str(empty_folder) not in str(written())
    assert "$.json.now: {type: number}" in written()["scenarios/puppet/tools.mcp.yaml"]
    monkeypatch.chdir(shutil.move(empty_folder / "first", empty_folder / "second"))
    assert_passes()


def test_an_ordinary_variable_is_not_taken_for_a_secret(empty_folder, monkeypatch):
    monkeypatch.setenv("PWD", str(empty_folder))
    monkeypatch.setenv("USE_AUTH", "true")
    assert wirelab("init", billing()).status == 0
    assert secrets.redact(f"{empty_folder} true") == f"{empty_folder} true"


def test_a_server_from_mcp_json_keeps_its_name():
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"My Tools": {"command": BROKEN}}}))
    assert "called 'my-tools'" in wirelab("init", "My Tools", "--config", "mcp.json").out
    assert_passes("--protocol", "2025-11-25")


def test_it_overwrites_nothing():
    write_lab(mine=broken("stdio"))
    before = written()
    ran = wirelab("init", BROKEN)
    assert (ran.status, "Once it has this entry" in ran.err, written()) == (2, True, before)

    Path("scenarios/mine").mkdir(parents=True)
    Path("scenarios/mine/prompts.mcp.yaml").write_text("mine")
    before = written()
    ran = wirelab("init", "mine", "--tools", "all", "--trace")
    assert (ran.status, "does not overwrite" in ran.err, "tools/call" in ran.err, written()) == (2, True, False, before)


def test_a_fault_that_will_fail_the_scenarios_is_announced():
    ran = wirelab("init", f"{BROKEN} --fault log-at-start")
    assert (ran.status, "will fail until this is mended" in ran.err, "[stdout-noise]" in ran.err) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "give a TARGET, or --demo"),
        ([BROKEN, "--tools", "ecko"], 2, "Did you mean 'echo'?"),
        ([f"{BROKEN} --fault dies-at-launch"], 3, "exited with status"),
    ],
)
def test_a_failure_writes_nothing(words, status, said):
    ran = wirelab("init", *words)
    assert (ran.status, said in ran.err, [*Path().iterdir()]) == (status, True, []), ran.err


def test_optional_arguments_are_sent_and_a_read_follows_its_write():
    assert wirelab("init", billing(), "--tools", "create_customer,save_draft,get_draft,redeem").status == 0
    [text] = [text for name, text in written().items() if name != "lab.yaml"]
    steps = {step["call"]: step.get("with") for step in reversed(YAML(typ="safe").load(text)["steps"][1:])}
    assert steps["create_customer"].keys() >= {"name", "note", "tier"}
    assert steps["get_draft"]["key"] == steps["save_draft"]["key"]
    assert "redeem" not in steps and "No call of it worked" in text
    assert_passes()


TRACKER = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/tracker.py")])


def test_an_upstream_goes_into_the_lab_so_that_the_gate_meets_the_same_stub():
    shutil.copy(ROOT / "tests/servers/tracker.openapi.yaml", "api.yaml")
    tools = "list_tasks,all_titles,get_task,get_owner,list_comments"
    assert wirelab("init", TRACKER, "--tools", tools, "--upstream", "API=api.yaml").status == 0
    lab = YAML(typ="safe").load(Path("lab.yaml"))
    assert lab["helpers"] == {"API": {"stub": True, "openapi": "api.yaml"}}
    assert lab["servers"]["tracker"]["stdio"]["env"] == {"API": "${helpers.API.url}"}
    assert "\n  - call: " in written()["scenarios/tracker/tools.mcp.yaml"]
    assert_passes()


def test_no_id_is_pinned_that_the_stub_made_up_while_the_server_was_explored():
    schema = {"type": "object", "properties": {"id": {"type": "string", "format": "uuid"}, "url": {"type": "string"}}}
    operation = {"responses": {"200": {"description": "", "content": {"application/json": {"schema": schema}}}}}
    paths = {"/account": {"get": operation}, "/jobs": {"post": operation}}
    Path("api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    assert wirelab("init", little("wrapper"), "--tools", "all", "--upstream", "API=api.json").status == 0
    assert "\n  - call: get_account" in written()["scenarios/little/tools.mcp.yaml"]
    assert_passes()


def test_no_made_up_call_is_written_for_an_api_whose_data_must_be_kept():
    flags = (
        "--upstream",
        f"API={ROOT / 'tests/servers/tracker.openapi.yaml'}",
        "--upstream",
        "API=https://api.invalid",
    )
    ran = wirelab("init", TRACKER, "--tools", "all", *flags)
    assert (ran.status, "not `disposable`" in ran.err, written()) == (2, True, {})
    assert wirelab("init", TRACKER, *flags).status == 0
    assert YAML(typ="safe").load(Path("lab.yaml"))["helpers"]["API"]["url"] == "https://api.invalid"
