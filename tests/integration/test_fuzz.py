"""`wirelab fuzz` from its flags to its reports. tests/release/test_fuzz_finds.py has one bug of each kind."""

import json
import re
import tempfile
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.fuzzing import billing, found, fuzz, little, replay
from tests.support.projects import run_pytest
from wirelab.cli.main import wirelab as group
from wirelab.oracles import registry, rules

pytestmark = pytest.mark.usefixtures("empty_folder")


def logged(name="calls.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_a_finding_is_shrunk_and_its_scenario_passes_after_either_fix():
    report = fuzz(billing("divides"), "split_bill", "--save", "found")
    assert (report["exit_status"], found(report)) == (1, [("unhandled-exception", "split_bill", "fail")])
    [finding] = report["findings"]
    assert [(step["call"], step["with"]) for step in finding["steps"]] == [("split_bill", {"cents": 1, "people": 0})]
    assert [replay(finding, billing(*fix)) for fix in (["divides"], [], ["lenient"])] == [1, 0, 0]


def test_a_scenario_keeps_every_earlier_call_that_a_fresh_server_needs():
    report = fuzz(billing("sorts-by-none"), "create_customer,list_customers", "--save", "found")
    [finding] = report["findings"]
    assert [replay(finding, billing(*switches)) for switches in (["sorts-by-none"], [])] == [1, 0]


def test_ctrl_c_reports_what_was_seen(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(registry.registered(), "experiments", [(5, interrupt)])
    ran = wirelab("fuzz", billing("divides"), "--tools", "split_bill", "--seed", 1, "--json", "-")
    assert (ran.status, [one["rule"] for one in ran.json["findings"]]) == (130, ["unhandled-exception", "interrupted"])


def test_the_search_goes_on_after_a_crash():
    report = fuzz(billing("exits", "keeps-tail"), "split_bill,save_draft,get_draft")
    assert found(report) == [("call-crashes", "split_bill", "fail"), ("read-back", "save_draft", "fail")]


@pytest.mark.parametrize("bug", ["hangs", "always-hangs"])
def test_a_hang_fails_however_short_the_time_out(bug):
    report = fuzz(billing(bug), "split_bill", "--timeout", 1)
    assert (report["exit_status"], found(report)) == (1, [("call-hangs", "split_bill", "fail")])


def test_a_cause_is_the_same_for_every_seed():
    reports = [fuzz(billing("divides"), "split_bill", "--seed", seed) for seed in (1, 2)]
    assert [report["findings"][0]["cause"] for report in reports] == ["integer division or modulo by zero"] * 2


def test_a_warning_fails_only_when_strict():
    arguments = billing("wipes-note"), "create_customer,get_customer,update_customer"
    assert [fuzz(*arguments, *flags)["exit_status"] for flags in ([], ["--strict"])] == [0, 1]


def test_only_the_allowed_tools_are_called():
    ran = wirelab("fuzz", billing("log=calls.jsonl"), "--in-place")
    assert (ran.status, Path("calls.jsonl").exists()) == (4, False)
    assert "Skipped 13 of 13 tools" in ran.out
    fuzz(billing("log=calls.jsonl"), "read-only", "--in-place")
    reads = {"get_customer", "search_customers", "count_customers", "get_draft", "split_bill"}
    assert {name for name, _ in logged()} == reads


def test_an_example_does_not_widen_the_choice_of_tools():
    Path("a.mcp.yaml").write_text("scenario: a\nsteps:\n  - call: create_customer\n    with: {name: Ann}\n")
    fuzz(billing("log=calls.jsonl"), "get_customer", "--from", "a.mcp.yaml", "--in-place")
    assert {name for name, _ in logged()} == {"get_customer"}


def test_a_tool_that_never_worked_is_named_until_an_example_reaches_it():
    report = fuzz(billing(), "redeem")
    [tool] = report["tools"]
    assert (tool["name"], tool["succeeded"], tool["calls"] > 1) == ("redeem", 0, True)
    assert (report["exit_status"], report["gaps"][0]["cause"].endswith("redeem: That voucher is not valid")) == (
        4,
        True,
    )
    Path("a.mcp.yaml").write_text("scenario: a\nsteps:\n  - call: redeem\n    with: {voucher: SPRING-77}\n")
    assert fuzz(billing(), "redeem", "--from", "a.mcp.yaml")["tools"][0]["succeeded"] > 0


def test_paths_stay_in_the_scratch_folder_and_hosts_are_reserved():
    assert found(fuzz(billing("log=calls.jsonl"), "send_report", "--in-place")) == []
    sent = [arguments for _, arguments in logged()]
    paths = {one["path"] for one in sent if isinstance(one.get("path"), str)}
    scratch = {Path(path).relative_to(tempfile.gettempdir()).parts[0] for path in paths}
    assert len(paths) > 10 and not any(".." in path for path in paths)
    assert len(scratch) == 1 and not Path(tempfile.gettempdir(), *scratch).exists()
    addresses = " ".join(str(one.get(name)) for one in sent for name in ("url", "email", "host"))
    hosts = set(re.findall(r"(?i)[\w.]+\.\w+(?![\w'.]*@)\b", addresses))
    assert hosts and {one for one in hosts if not re.search(r"(?i)\.invalid$|^192\.0\.2\.", one)} == set()


def test_a_second_build_is_an_oracle():
    report = fuzz(billing("rounds-up", "lenient"), "split_bill", "--against", billing("lenient"), "--save", "found")
    assert ("builds-differ", "split_bill", "fail") in found(report)
    finding = next(one for one in report["findings"] if one["rule"] == "builds-differ")
    assert [replay(finding, billing(*switches)) for switches in (["rounds-up"], [])] == [1, 0]
    assert found(fuzz(billing(), "save_draft,get_draft", "--against", billing())) == []


def test_a_baseline_accepts_what_is_known_and_nothing_else():
    flags = "--baseline", "known.yaml"
    assert fuzz(billing("divides"), "split_bill", *flags, "--update-baseline")["exit_status"] == 0
    assert found(fuzz(billing("divides"), "split_bill", *flags)) == []
    assert found(fuzz(billing("exits"), "split_bill", *flags)) == [("call-crashes", "split_bill", "fail")]
    assert found(fuzz(billing(), "split_bill", *flags)) == [("baseline-stale", "", "warn")]


def test_a_baseline_hides_no_other_tool_that_has_the_same_fault():
    server, flags, tools = billing("unflagged"), ("--baseline", "known.yaml"), "list_customers,save_draft"
    fuzz(server, tools, *flags, "--update-baseline")
    assert found(fuzz(server, tools, *flags)) == []
    assert found(fuzz(server, f"{tools},send_report", *flags)) == [("error-not-flagged", "send_report", "warn")]


def test_every_report_has_the_finding():
    fuzz(billing("divides"), "split_bill", "--junit", "r.xml", "--html", "r.html", "--markdown", "r.md")
    assert "division or modulo by zero" in ElementTree.parse("r.xml").find(".//failure").get("message")
    for name in ("r.html", "r.md"):
        assert all(words in Path(name).read_text(encoding="utf-8") for words in ("by zero", "ucceeded"))


def test_a_saved_file_that_was_edited_is_kept():
    path = Path(fuzz(billing("divides"), "split_bill", "--save", "found")["findings"][0]["scenario"])
    path.write_text("edited")
    again = fuzz(billing("divides"), "split_bill", "--save", "found")["findings"][0]["scenario"]
    assert (path.read_text(), Path(again).name) == ("edited", "split_bill-unhandled-exception-2.mcp.yaml")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([billing(), "--tools", "split_bil"], 2, "split_bill"),
        ([billing(), "--duration", "nan"], 2, "--duration"),
        ([billing(), "--from", "nowhere.mcp.yaml"], 2, "nowhere.mcp.yaml"),
        ([f"{billing().split()[0]} -c pass"], 3, "exited"),
    ],
)
def test_what_cannot_be_searched_does_not_pass(words, status, said):
    ran = wirelab("fuzz", *words)
    assert ran.status == status and said in ran.out + ran.err


def test_from_pytest():
    tests = f"""
        def test_healthy(wirelab_fuzz):
            assert wirelab_fuzz({billing()!r}, tools=["split_bill"])["tools"][0]["succeeded"]

        def test_buggy(wirelab_fuzz):
            wirelab_fuzz({billing("divides")!r}, tools="split_bill", save="found")
    """
    Path("test_fuzzed.py").write_text(textwrap.dedent(tests))
    ran = run_pytest()
    assert "FAILED test_fuzzed.py::test_buggy" in ran.out and "1 failed, 1 passed" in ran.out, ran.out
    assert 'call split_bill {"cents": 1, "people": 0}' in ran.out and "--tools split_bill --seed 0" in ran.out
    assert list(Path("found").iterdir())


def test_the_manual_has_every_flag_and_rule():
    page = (ROOT / "docs" / "fuzz.md").read_text(encoding="utf-8")
    own = [one.opts[0] for one in group.get_command(None, "fuzz").params[1:10]]
    assert [name for name in (*own, *(rule.id for rule in rules.family.rules)) if f"`{name}" not in page] == []


@pytest.mark.parametrize("step", ["{call: list_tickets, with: {id: 1}}", "{call: create_ticket, with: {title: '1'}}"])
def test_in_place_a_thing_is_not_ours_because_a_scenario_reads_it_or_has_its_number(step):
    Path("ticket1.md").write_text("mine")
    Path("a.mcp.yaml").write_text(f"scenario: a\nsteps: [{step}]")
    report = fuzz(little("tickets"), "show_ticket", "--from", "a.mcp.yaml", "--in-place")
    assert (report["tools"][0]["calls"] > 0, Path("ticket1.md").exists()) == (True, True)
