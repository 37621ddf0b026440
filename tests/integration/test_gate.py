"""`wirelab gate`, from `init` to the report."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.checking import SIZED
from tests.support.cli import wirelab
from tests.support.docs import example
from wirelab.explore.cases import Case
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.opening import open_target
from wirelab.oracles import registry

pytestmark = pytest.mark.usefixtures("empty_folder")

COUNT = "scenario: Count\nserver: mine\nsteps:\n  - call: count_balka\n"


def write_gate(scenario=COUNT, servers=("mine",), **section):
    server = {"stdio": {"command": shlex.split(SIZED)}}
    Path("lab.yaml").write_text(json.dumps({"servers": dict.fromkeys(servers, server), "gate": section}))
    if scenario:
        Path("scenarios").mkdir(exist_ok=True)
        Path("scenarios/count.mcp.yaml").write_text(scenario)


def gate(*flags):
    ran = wirelab("gate", "--json", "-", *flags)
    assert ran.out, ran.err
    assert ran.status == ran.json["exit_status"]
    return ran.json | {"console": ran.err}


def verdicts(report):
    return " ".join(stage["verdict"] for stage in report["stages"])


def test_init_and_gate_are_the_whole_way():
    assert wirelab("init", SIZED, "--tools", "create_balka,count_balka").out.endswith("Next: wirelab gate\n")
    report = gate("--strict", "--html", "gate.html", "--markdown", "gate.md", "--junit", "gate.xml")
    assert [stage["name"] for stage in report["stages"]] == ["compare", "run", "check", "fuzz", "load"]
    assert (report["exit_status"], verdicts(report)) == (0, "passed passed passed passed skipped")
    assert report["console"].startswith("PASSED: 6 passed") and "(2 of 5 tools, without load)" in report["console"]
    for name in ("gate.html", "gate.md"):
        assert "nothing to do" in Path(name).read_text()

    report = gate("-e", "BUG=gone", "--fail-fast")
    assert (report["exit_status"], verdicts(report)) == (1, "failed skipped skipped skipped skipped")
    assert [finding["message"] for finding in report["findings"]] == ["tool count_balka: was removed"]
    assert verdicts(gate("-e", "BUG=gone", "--only=compare,fuzz")) == "failed skipped skipped skipped skipped"


@pytest.mark.parametrize(("bug", "rule"), [("schema", "output-schema"), ("crash", "call-crashes")])
def test_a_cause_that_three_stages_meet_is_told_once(bug, rule):
    write_gate(tools=["count_balka"])
    report = gate("-e", f"BUG={bug}", "--protocol", "2025-11-25")
    assert verdicts(report) == "skipped failed failed failed skipped"
    (finding,) = report["findings"]
    assert (finding["rule"], "check" in finding["details"][-1]) == (rule, True)


def test_one_baseline_serves_every_stage_and_load_comes_last():
    write_gate(tools=["count_balka"], load={"scenario": "scenarios/count.mcp.yaml", "users": 1, "duration": 0.2})
    flags = ("-e", "BUG=schema", "--protocol", "2025-11-25", "--only", "run,load")
    assert verdicts(gate(*flags)) == "skipped failed skipped skipped skipped"
    report = gate(*flags, "--update-baseline")
    assert (report["exit_status"], verdicts(report)) == (0, "skipped passed skipped skipped passed")
    assert len({case["id"] for case in report["cases"]}) == 2
    assert gate(*flags[:-1], "run,check")["exit_status"] == 0
    assert [finding["rule"] for finding in gate(*flags[2:-1], "run")["findings"]] == ["baseline-stale"]


def test_a_gate_of_one_server_keeps_what_the_baseline_accepts_of_another():
    sound = {"stdio": {"command": shlex.split(SIZED)}}
    servers = {"sound": sound, "noisy": {"stdio": sound["stdio"] | {"env": {"BUG": "notifies"}}}}
    Path("lab.yaml").write_text(json.dumps({"servers": servers, "gate": {"tools": "all"}}))
    flags = ("--only=check", "--protocol=2025-11-25", "--strict")
    assert gate(*flags, "--update-baseline")["exit_status"] == 0
    assert gate("sound", *flags)["findings"] == gate("sound", *flags, "--update-baseline")["findings"] == []
    assert gate(*flags)["findings"] == []
    assert [finding["rule"] for finding in gate(*flags, "-e", "BUG=")["findings"]] == ["baseline-stale"]


def test_under_load_a_baseline_accepts_only_its_own_findings_and_the_report_names_the_era_left_out():
    write_gate(load={"scenario": "scenarios/count.mcp.yaml", "users": 1, "duration": 0.2})
    accepted = [{"rule": "output-schema", "subject": "another_tool"}]
    Path("baseline.json").write_text(json.dumps({"format": 1, "accepted": accepted}))
    report = gate("-e", "BUG=schema", "--only", "load")
    assert verdicts(report) == "skipped skipped skipped skipped failed"
    assert any("2026-07-28 was not loaded" in note for note in report["notes"])


def test_a_load_test_that_cannot_be_played_says_why():
    write_gate(scenario=COUNT + "isolated: true\n", load={"scenario": "scenarios/count.mcp.yaml"})
    report = gate("--only=load")
    assert (report["exit_status"], report["stages"][-1]["note"]) == (4, "0 calls")
    assert "`isolated`" in report["gaps"][0]["cause"]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_reports_the_stages_that_ended_and_what_the_search_has_seen(monkeypatch):
    def interrupt(explorer):
        explorer.judge_batch()
        os.kill(os.getpid(), signal.SIGINT)
        while True:  # until the gate ends the search
            yield Case([])

    write_gate(scenario=COUNT.replace("count_balka", "none_such"), tools=["count_balka"])
    monkeypatch.setattr(registry.registered(), "experiments", [(5, interrupt)])
    ran = wirelab("gate", "-e", "BUG=schema", "--protocol", "2025-11-25", "--only", "run,fuzz,check", "--json", "-")
    assert (ran.status, {"outcome", "output-schema", "interrupted"} - {it["rule"] for it in ran.json["findings"]}) == (
        130,
        set(),
    )
    assert [stage["verdict"] for stage in ran.json["stages"] if stage["name"] in ("run", "fuzz")] == ["failed"] * 2


def test_a_gate_that_called_no_tool_is_incomplete_unless_that_was_asked_for():
    write_gate(scenario=None)
    assert (gate("--protocol=2026-07-28")["exit_status"], gate("--only", "run")["exit_status"]) == (4, 4)
    write_gate(scenario=None, tools="none")
    assert gate("--protocol=2026-07-28")["exit_status"] == 0


@pytest.mark.parametrize(
    "unseen",
    [
        COUNT + "needs: [http]\n",
        COUNT + "    expect: {$.json.count: 7}\n    known: It is wrong\n",
        COUNT.replace("count_balka", "get_balka\n    with: {id: none}\n    may_refuse: true"),
    ],
    ids=["unsupported", "known to fail", "refused"],
)
def test_a_call_that_a_scenario_only_names_is_not_one_that_worked(unseen):
    write_gate(scenario=unseen)
    Path("scenarios/list.mcp.yaml").write_text("scenario: List\nsteps:\n  - list: tools\n")
    report = gate("--protocol=2026-07-28")
    assert (report["exit_status"], report["seen"][0]) == (4, "0 of 5 tools")


def test_advice_that_names_a_flag_says_what_the_gate_has_for_it():
    write_gate(tools=["count_balka"])
    notes = gate("--protocol=2026-07-28", "--only=check,fuzz")["notes"]
    assert "The gate takes `tools` in lab.yaml in place of --tools, and a scenario in place of --sample." in notes
    assert not any("--seed" in note for note in notes)


def test_the_headline_says_that_the_search_was_cut_short(monkeypatch):
    def endless(explorer):
        while True:
            yield Case([])

    write_gate(tools=["count_balka"], fuzz_duration=5)
    monkeypatch.setattr(registry.registered(), "experiments", [(5, endless)])
    report = gate("--only=fuzz", "--protocol=2025-11-25")
    assert "fuzz cut short" in report["seen"] and "--duration 5" in report["cases"][0]["rerun"]


def test_run_takes_up_what_failed_in_the_gate():
    write_gate()
    Path("scenarios/wrong.mcp.yaml").write_text(COUNT + "    expect: {$.json.count: 7}\n")
    assert gate("--protocol=2026-07-28", "--only=run")["exit_status"] == 1
    ran = wirelab("run", "--last-failed", "--protocol=2026-07-28", "--json", "-")
    assert [case["scenario"] for case in ran.json["cases"]] == ["wrong"]


def test_the_command_that_repeats_a_comparison_accepts_what_the_gate_does():
    write_gate(scenario=None, accept="accept.json")
    change = {"subject": "tool count_balka", "message": "was removed"}
    Path("accept.json").write_text(json.dumps({"changes": [change, change | {"subject": "tool other"}]}))
    assert wirelab("snapshot", "mine", "--json", "contract.json").status == 0
    (finding,) = gate("--only=compare", "-e", "BUG=gone")["findings"]
    again = wirelab(*shlex.split(finding["rerun"])[1:], "--json", "-")
    assert (finding["fix"], [found["rule"] for found in again.json["findings"]]) == ("", ["accept-stale"])


@pytest.mark.parametrize("saved_with", [[], ["--protocol=2025-11-25"]], ids=["both eras", "one revision"])
def test_a_chosen_revision_is_no_change_of_contract(saved_with):
    write_gate(scenario=None)
    assert wirelab("snapshot", "mine", "--json", "contract.json", *saved_with).status == 0
    for revision in ("2025-11-25", "all"):
        assert gate("--only=compare", "--protocol", revision)["exit_status"] == 0
    (finding,) = gate("--only=compare", "--protocol=2025-11-25", "-e", "BUG=gone")["findings"]
    assert ("--protocol" in finding["rerun"], "--protocol" in finding["fix"]) == (bool(saved_with),) * 2


def test_a_chosen_transport_that_lacks_an_era_is_no_change_of_contract():
    sse = {"url": "http://127.0.0.1:${port}/sse", "command": "${python} -m http.server ${port} --bind 127.0.0.1"}
    Path("lab.yaml").write_text(json.dumps({"servers": {"mine": {"stdio": {"command": SIZED}, "sse": sse}}}))
    assert wirelab("snapshot", "mine", "--transport=stdio", "--json", "contract.json").status == 0
    report = gate("--only=compare", "--transport=sse")
    assert (report["exit_status"], report["stages"][0]["note"].partition(":")[0]) == (4, "left out by --transport")


def test_a_rule_of_the_protocol_is_told_once_though_fuzz_blames_a_tool():
    write_gate(tools=["count_balka"])
    report = gate("-e", "BUG=notifies", "--protocol=2025-11-25")
    (finding,) = report["findings"]
    assert (finding["rule"], finding["details"][-1]) == ("undeclared-notification", "also found by: check, fuzz")


def test_the_stages_ask_once_which_eras_a_server_speaks(tmp_path):
    write_gate(servers=["mine", "other"], contract="contracts")
    assert wirelab("snapshot", "mine", "--json", "contracts/mine.json").status == 0
    report = gate("mine", "--only=compare,run", "--in-place", "-e", f"STARTS={tmp_path / 'starts'}")
    # Two for discovery, and one for each of the stages' three connections that cannot go on with one of those.
    assert (report["exit_status"], len((tmp_path / "starts").read_text().split()) <= 2 + 3) == (0, True)
    assert "contracts/other.json" in wirelab("gate").err


def test_a_scenario_that_writes_leaves_the_users_files_alone():
    write_gate()
    assert gate("--only=run", "-e", "STARTS=written.txt")["exit_status"] == 0
    assert not Path("written.txt").exists()


def test_a_copy_that_a_stage_left_open_ends_with_the_lab():
    with open_target(SIZED, ConnectionFlags(disposable=True)) as opened:
        process = opened.isolated().connect().transport.process
        assert process.poll() is None
    assert process.poll() is not None


def test_a_server_that_does_not_start_is_one_error():
    write_gate(tools="all")
    report = gate("-e", "TOOLS=many")
    assert (report["exit_status"], verdicts(report)) == (3, "skipped error skipped skipped skipped")
    assert len(report["findings"]) == 1


@pytest.mark.parametrize(
    ("section", "flags", "cause"),
    [
        ({}, ["--only", "fuz"], "Did you mean 'fuzz'"),
        ({}, ["mien"], "Did you mean 'mine'"),
        ({"contract": "gone.json"}, [], "gone.json"),
        ({"scenarios": "gone"}, [], "gone"),
        ({"ignore": ["pign"]}, [], "no rule 'pign'"),
        ({"tools": ""}, [], "`tools` under `gate` is empty"),
        ({"load": {"users": 2}}, [], "scenario"),
    ],
)
def test_a_wrong_setting_is_named(section, flags, cause):
    write_gate(**section)
    ran = wirelab("gate", *flags)
    assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_the_manuals_section_is_read():
    write_gate(**YAML().load(example("gate-section"))["gate"])
    Path("scenarios/count.mcp.yaml").rename("scenarios/browse.mcp.yaml")
    assert "contract.json" in wirelab("gate").err


def test_the_pytest_fixture():
    write_gate()
    Path("test_mine.py").write_text(
        "def test_gate(wirelab_gate):\n    assert wirelab_gate(only='run')['stages'][1]['verdict'] == 'passed'\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:locust", "test_mine.py"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    failed = subprocess.run([*command, "--wirelab-env", "BUG=schema"], capture_output=True, text=True)
    assert (failed.returncode, "[output-schema]" in failed.stdout) == (1, True)
