"""The pytest plugin, from another project's folder."""

import json
import re
import shlex
import sys
import textwrap
from dataclasses import fields
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.deployed import replica, write_deployed
from tests.support.docs import commands, example
from tests.support.labs import broken, puppet, write_lab, write_scenario
from tests.support.projects import ALONE, run_pytest, start_pytest
from tests.support.shop import shop
from wirelab.pytest_plugin import FLAGS
from wirelab.pytest_plugin.connection import StepDocument

PAGE = "docs/pytest.md"
CASES = ["stdio,2025-11-25", "stdio,2026-07-28", "sse,2025-11-25"]
CASES += ["streamable-http,2025-11-25", "streamable-http,2026-07-28"]


@pytest.fixture(autouse=True)
def project(empty_folder):
    write_lab(mine=broken())
    Path("scenarios").mkdir()
    Path("scenarios/add.mcp.yaml").write_text(example("pytest-scenario"))


def test_the_page_s_examples_pass_with_plain_pytest_and_leave_nothing_running(empty_folder, monkeypatch):
    [(line, shown)] = commands("pytest-collect")
    assert run_pytest(*shlex.split(line)[1:]).out.partition(" in ")[0] == shown.partition(" in ")[0]

    monkeypatch.setenv("STARTED_IN", str(empty_folder))
    Path("test_mine.py").write_text(example("pytest-tests"))
    ran = start_pytest("-v")
    names = ("add", "test_adding_zero_changes_nothing", "test_text_is_refused")
    items = ["add[comparison]", *(f"{name}[{case}]" for name in names for case in CASES)]
    assert (ran.status, ran.verdicts) == (0, dict.fromkeys(items, "PASSED")), ran.out
    environments = [process.info["environ"] or {} for process in psutil.process_iter(["environ"])]
    assert [one for one in environments if one.get("STARTED_IN") == str(empty_folder)] == []


def test_the_page_names_every_flag_and_attribute():
    words = {f"--wirelab-{name}" for name in FLAGS} | {part.name for part in fields(StepDocument)}
    assert words <= set(re.findall(r"`([\w-]+)`", (ROOT / PAGE).read_text(encoding="utf-8")))


def test_x_stops_at_the_first_failure_which_reads_as_in_the_terminal():
    write_lab(mine=broken(sse="output-mistyped"))
    ran = run_pytest("-v", "-x", "-k", "not stdio")
    assert (ran.status, ran.verdicts) == (1, {"add[sse,2025-11-25]": "FAILED"})
    assert "scenarios/add.mcp.yaml:8" in ran.out and "rerun: wirelab run" in ran.out and "Traceback" not in ran.out


def test_the_comparison_alone_fails_on_a_difference_and_on_a_case_that_fails():
    write_lab(a=puppet(ANSWER="1"), b=puppet(ANSWER="2"))
    write_scenario("- call: setting", name="differs")
    write_scenario("- call: setting\n  expect:\n    $.json: 1", name="fails")
    write_scenario("- list: tools", name="same")
    flags = ["--wirelab-target=a", "--wirelab-target=b", "--wirelab-protocol=2025-11-25"]
    ran = run_pytest("-v", "-k", "comparison and not add", *flags)
    wanted = {"differs[comparison]": "FAILED", "fails[comparison]": "FAILED", "same[comparison]": "PASSED"}
    assert (ran.status, ran.verdicts) == (1, wanted)
    assert "differs between cases" in ran.out


def test_python_tests_that_all_lack_their_era_do_not_pass():
    write_lab(mine=puppet(ERA="handshake"))
    Path("test_era.py").write_text("import pytest\n@pytest.mark.wirelab('mine')\ndef test_it(wirelab_connection): ...")
    ran = run_pytest("test_era.py", "-k", "2026")
    assert (ran.status, "nothing was executed" in ran.out) == (1, True)


def test_a_run_that_only_skips_does_not_pass():
    write_lab(mine=puppet(ERA="handshake"))
    ran = run_pytest("-v", "-k", "2026")
    assert (ran.status, ran.verdicts) == (1, {"add[stdio,2026-07-28]": "SKIPPED"})
    assert "nothing was executed" in ran.out


def test_wrong_input_is_told_once_and_in_words():
    write_scenario("- call: a\n  expcet: {}")
    ran = run_pytest()
    assert ran.status == 2 and "Did you mean 'expect'?\n  scenarios/flow.mcp.yaml:5" in ran.out
    ran = run_pytest("--wirelab-transport=pigeon")
    assert ran.status == pytest.ExitCode.USAGE_ERROR and ran.out.count("'--wirelab-transport': 'pigeon'") == 1


PYTHON_TESTS = """
import pytest

@pytest.mark.wirelab("noisy")
def test_rules(wirelab_connection):
    wirelab_connection.call("add", {"a": 1, "b": 2})

@pytest.mark.wirelab("mine")
def test_tool_error(wirelab_connection):
    wirelab_connection.call("fail")

@pytest.mark.wirelab("dead")
def test_dead(wirelab_connection):
    pass

@pytest.mark.wirelab("mine", answer={"elicitation": {"action": "decline"}})
def test_answer(wirelab_connection):
    assert wirelab_connection.call("confirm").requests[0]["method"] == "elicitation/create"

def test_identity(wirelab_connect):
    connection = wirelab_connect("locked", identity="ci")
    assert connection.list("tools").http["status"] == 200
    assert connection.list("tools", headers={"Authorization": None}, outcome="http-error").http["status"] == 401
"""


def test_what_passes_and_fails_a_python_test():
    locked = broken("streamable-http")
    locked["streamable-http"]["command"] += " --token s3cret-token"
    faulty = {"noisy": broken("stdio", stdio="log-during-call"), "dead": broken("stdio", stdio="dies-at-launch")}
    write_lab({"ci": {"token": "s3cret-token"}}, mine=broken("stdio"), locked=locked, **faulty)
    Path("test_mine.py").write_text(PYTHON_TESTS)
    ran = run_pytest("-v", "test_mine.py", "--wirelab-protocol=2025-11-25")
    assert {name.partition("[")[0]: verdict for name, verdict in ran.verdicts.items()} == {
        "test_rules": "ERROR",
        "test_tool_error": "FAILED",
        "test_dead": "ERROR",
        "test_answer": "PASSED",
        "test_identity": "PASSED",
    }, ran.out
    for cause in ("[stdout-noise]", "wanted the outcome ok, got tool-error", "fault dies-at-launch"):
        assert cause in ran.out


def test_xdist_workers_have_their_own_servers_and_do_not_stop_shared_ones():
    write_lab(mine=broken("streamable-http"))
    write_scenario("- service: restart\n- list: tools", "needs: [stateless]", name="restart")
    restart = "restart[streamable-http,2026-07-28]"
    own = run_pytest("-v", "-pxdist", "-n2")
    assert (own.status, own.verdicts.get(restart), own.verdicts.get("add[comparison]")) == (0, "PASSED", "PASSED"), (
        own.out
    )
    try:
        assert wirelab("up").status == 0
        shared = run_pytest("-v", "-pxdist", "-n1")
    finally:
        wirelab("down")
    assert (shared.status, shared.verdicts[restart]) == (0, "SKIPPED"), shared.out


def test_a_project_that_does_not_use_it_imports_nothing_more():
    Path("test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    assert [name for name in sys.modules if 'wirelab' in name] == ['wirelab', 'wirelab.pytest_plugin']\n"
        "    assert not {'click', 'pydantic', 'mcp', 'ruamel', 'testcontainers'} & sys.modules.keys()\n"
    )
    Path("scenarios/add.mcp.yaml").unlink()
    ran = start_pytest("-v", *ALONE)
    assert ran.verdicts == {"test_modules": "PASSED"}, ran.out


def test_an_autouse_fixture_runs_around_each_case_and_can_reach_the_lab():
    write_deployed(helpers={"pay": {"stub": True}}, servers={"mine": replica(env={"SETTING": "${data}"})})
    write_scenario('- {call: recall, expect: {"$.json[0]": seeded}}', name="add")
    Path("scenarios/conftest.py").write_text(
        textwrap.dedent("""
        import pytest

        @pytest.fixture(autouse=True)
        def seed(wirelab_lab, wirelab_connect):
            server = wirelab_connect(wirelab_lab.url("mine"))
            assert server.call("setting").json == str(wirelab_lab.data)
            assert wirelab_lab.url("pay").startswith("http://127.0.0.1:")
            server.call("remember", {"note": "seeded"})
            yield
            print("cleaned up")
        """)
    )
    ran = run_pytest("-v", "-k", "not comparison")
    assert (ran.status, ran.out.count("cleaned up")) == (0, 2), ran.out


def test_a_python_test_sets_routes_sees_requests_and_runs_hooks():
    hooks = {"echo": [sys.executable, "-S", "-c", "print(input())"], "fail": [sys.executable, "-S", "-c", "1 / 0"]}
    lab = {"helpers": {"pay": {"stub": True}}, "hooks": hooks, "servers": {"mine": shop(PAY_URL="${helpers.pay.url}")}}
    Path("lab.yaml").write_text(json.dumps(lab))
    Path("scenarios/add.mcp.yaml").unlink()
    Path("test_pay.py").write_text(
        textwrap.dedent("""
        def test_a_route(wirelab_lab, wirelab_connect):
            wirelab_lab.stub("pay", path="/charges", json={"id": "ch_1"})
            assert wirelab_connect("mine").call("charge", {"dollars": 2}).json == {"id": "ch_1"}
            assert [request["json"] for request in wirelab_lab.requests("pay")] == [{"cents": 200}]
            assert wirelab_lab.hook("echo", {"a": 1}).strip() == '{"a":1}'

        def test_the_route_is_gone(wirelab_lab, wirelab_connect):
            wirelab_connect("mine").call("charge", {"dollars": 2}, outcome="tool-error")

        def test_a_failing_hook(wirelab_lab):
            wirelab_lab.hook("fail")
        """)
    )
    ran = start_pytest("-v", *ALONE)
    assert list(ran.verdicts.values()) == ["PASSED", "PASSED", "FAILED"], ran.out
    assert "ZeroDivisionError" in ran.out
