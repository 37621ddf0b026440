"""What the search reaches, what it spares, and what it says when it has seen too little."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.disposable import WAYS
from tests.support.fuzzing import billing, found, fuzz, little, replay
from wirelab._util.errors import Unreachable
from wirelab.explore import engine, learning
from wirelab.explore.cases import Case, Problem
from wirelab.lab.opening import OpenTarget
from wirelab.oracles import registry, rules

pytestmark = pytest.mark.usefixtures("empty_folder")
JSON = ("--json", "-")


def reached(report):
    return {tool["name"] for tool in report["tools"] if tool["succeeded"]}


def scenario(*steps, head=""):
    Path("seed.mcp.yaml").write_text(f"scenario: seed\n{head}steps:\n" + "".join(f"  - {step}\n" for step in steps))
    return "--from", "seed.mcp.yaml"


@pytest.mark.parametrize("command", ["fuzz", "check", "init"])
@pytest.mark.parametrize("tools", ["careless", "tickets", "fremd"])
def test_in_place_a_tool_acts_on_nothing_that_was_there(command, tools):
    files = [Path(name) for name in ("ticket1.md", "ticket2.md", "notes/a.md")]
    Path("notes").mkdir()
    for path in files:
        path.write_text("mine")
    assert wirelab(command, little(tools), "--tools", "all", "--in-place").status in (0, 1, 4)
    assert [path.read_text() for path in files] == ["mine"] * 3


def test_in_place_a_tool_still_gets_what_the_run_made():
    assert "show_ticket" in reached(fuzz(little("tickets"), "all", "--in-place"))
    assert reached(fuzz(little("fremd"), "all", "--in-place")) == {"schliessen", "aufraeumen"}


@pytest.mark.parametrize("command", ["fuzz", "check", "init"])
def test_a_tool_that_ends_the_server_is_spared(command):
    ran = wirelab(command, little("stopping"), "--tools", "all", "--trace")
    calls = [line for line in ran.err.splitlines() if "tools/call" in line]
    assert any("health" in line for line in calls) and not any("shutdown" in line for line in calls)


@pytest.mark.parametrize(
    ("target", "flags", "cause"),
    [
        (little("unconfigured"), ["all"], "API_ACCOUNT is not set"),
        (little("unconfigured"), ["none"], "No tool was allowed"),
        (little("unconfigured"), ["read-only"], "No tool says that it is read-only"),
        (billing(), ["split_bill,redeem", "--min-reach", 60], "Only 1 of 2"),
        (little("process"), ["version", "--against", little("process", "no-health", "no-version")], "compared"),
    ],
)
def test_too_little_seen_is_incomplete(target, flags, cause):
    report = fuzz(target, *flags, "--ignore", "builds-differ")
    assert (report["exit_status"], cause in report["gaps"][0]["cause"]) == (4, True)


def test_a_tool_that_only_the_disposable_files_stop_gets_their_remedy():
    [finding] = fuzz(little("walled"), "all")["findings"]
    [gap] = fuzz(little("walled"), "archive")["gaps"]
    assert finding["rule"] == "never-reached" and "--in-place" in finding["fix"] and "--in-place" in gap["remedy"]
    [gap] = wirelab("check", little("walled"), "--tools", "archive", "--sample", 'archive={"day": 2}', *JSON).json[
        "gaps"
    ]
    assert "--in-place" in gap["remedy"]
    assert wirelab("init", little("walled"), "--tools", "all").status == 0
    assert "--in-place" in Path("scenarios/little/tools.mcp.yaml").read_text()


def test_enough_seen_passes_with_a_warning_and_the_count():
    report = fuzz(billing(), "split_bill,redeem")
    assert (report["exit_status"], found(report)) == (0, [("never-reached", "redeem", "warn")])
    assert report["seen"][0] == "1 of 13 tools"


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_scenario_brings_its_files_along(way, empty_folder, monkeypatch):
    monkeypatch.setenv("WIRELAB_FILES", way)
    Path("first").mkdir()
    monkeypatch.chdir("first")
    [finding] = fuzz(little("lines"), "all", "--save", "found")["findings"]
    assert str(empty_folder) not in Path(finding["scenario"]).read_text()
    monkeypatch.chdir(shutil.move(empty_folder / "first", empty_folder / "second"))
    assert [replay(finding, little("lines", *fix)) for fix in ([], ["mended"])] == [1, 0]


def test_a_tool_gets_the_kind_of_file_that_another_makes():
    assert reached(fuzz(little("ledgers"), "all")) == {"create_ledger", "ledger_size"}


def test_every_choice_that_a_refusal_lists_is_tried():
    failures = [one for one in fuzz(little("modes"), "all")["findings"] if one["level"] == "fail"]
    assert [finding["steps"][0]["with"] for finding in failures] == [{"mode": "boxed"}]


@pytest.mark.parametrize("bug", ["divides", "trusts"])
def test_each_answer_to_a_form_is_tried(bug):
    [finding] = fuzz(little("asking", bug), "all", "--save", "found")["findings"]
    assert [replay(finding, little("asking", *on)) for on in ([bug], [])] == [1, 0]


def test_each_sort_of_text_from_a_model_is_tried():
    [finding] = fuzz(little("sampling", "trusts"), "all", "--save", "found")["findings"]
    assert finding["steps"][0]["answer"]["sampling"] == ""
    assert [replay(finding, little("sampling", *on)) for on in (["trusts"], [])] == [1, 0]
    assert found(fuzz(little("sampling"), "all")) == []


def test_a_seeds_hooks_and_stubs_go_with_each_variation_and_into_the_saved_scenario(monkeypatch):
    def write_lab(*switches):
        server = {"command": shlex.split(little("gated", *switches)), "env": {"API": "${helpers.api.url}"}}
        hook = {"command": [sys.executable, "-S", "-c", "open('opened', 'w')"]}
        lab = {"servers": {"mine": {"stdio": server}}, "helpers": {"api": {"stub": True}}, "hooks": {"open": hook}}
        Path("lab.yaml").write_text(json.dumps(lab))

    monkeypatch.setattr(registry.registered(), "experiments", [])  # it has no guard against a failing API
    write_lab("divides")
    steps = "{hook: open}", "{stub: api, with: {path: /rate, json: {rate: 6}}}", "{call: get_rate, with: {share: 2}}"
    [finding] = fuzz("mine", "all", *scenario(*steps), "--save", "found")["findings"]
    assert [next(iter(step)) for step in finding["steps"]] == ["hook", "stub", "call"]
    assert finding["steps"][-1]["with"] == {"share": 0}
    assert replay(finding, "mine") == 1
    write_lab()
    assert replay(finding, "mine") == 0


def test_the_model_is_learnt_whatever_the_tools_are_called():
    model = [note for note in fuzz(little("foreign"), "all", "--explain")["notes"] if note.startswith("Model")]
    assert "'notiz_anlegen': writes (observed)" in model[0] and "comes back from notiz_zeigen" in model[0]
    assert "'notiz_zeigen': reads (observed)" in model[1] and "'notiz_loeschen': writes (observed)" in model[2]


def test_a_seed_is_played_whole_with_its_files():
    seed = scenario(
        "{call: ledger_size, with: {path: '${files.project}/old.xlsx'}}",
        head="isolated: true\nfiles: {old.xlsx: LEDGER}\n",
    )
    assert reached(fuzz(little("ledgers"), "ledger_size", *seed)) == {"ledger_size"}


def test_a_call_that_the_user_says_works_must_work():
    seed = scenario("{call: redeem, with: {voucher: SPRING-76}}")
    assert found(fuzz(billing(), "redeem", *seed)) == [("example-fails", "redeem", "fail")]


def test_a_build_does_not_differ_from_itself():
    assert found(fuzz(little("process"), "all", "--against", little("process"))) == []


def test_a_lost_tool_and_a_difference_beside_a_harmless_one_are_shown():
    report = fuzz(little("process", "ill", "no-version"), "all", "--against", little("process"))
    assert {(one["subject"], one["cause"]) for one in report["findings"]} == {
        ("health", "json.ok"),
        ("version", "missing"),
    }


def test_a_seed_gives_the_same_findings_and_scenarios_on_a_stalling_machine_and_with_no_second_copy(monkeypatch):
    def search(*switches):
        server = billing("divides", "pages", "needs-tone", "keeps-tail", *switches)
        findings = fuzz(server, "split_bill,save_draft,get_draft", "--save", "found")["findings"]
        saved = {path.name: path.read_text() for path in Path("found").iterdir()}
        shutil.rmtree("found")
        return [(finding["rule"], finding["message"], finding["steps"]) for finding in findings], saved

    def no_copy(_):
        raise Unreachable("the port is taken")

    usual = search()
    assert len(usual[1]) == 3 and search("stalls") == usual
    monkeypatch.setattr(OpenTarget, "isolated", no_copy)
    assert search() == usual


def test_the_headline_names_what_the_clock_decided(monkeypatch):
    report = fuzz(little("slow"), "all")
    assert report["seen"] == ["1 of 1 tool", "fewer calls of 1 that is slow"] and "ponder" in report["notes"][-1]
    monkeypatch.setattr(engine.Schedule, "systematic", time_ends)
    assert "the systematic pass was cut short at 600 s" in fuzz(billing(), "split_bill")["seen"]


def time_ends(*_):
    raise engine.TimeIsUp


def test_a_search_that_had_not_begun_does_not_pass(monkeypatch):
    monkeypatch.setattr(learning, "_observe", time_ends)
    report = fuzz(billing(), "split_bill,redeem")
    assert (report["exit_status"], found(report)) == (4, []) and "had not begun" in report["gaps"][0]["cause"]


@pytest.mark.parametrize(("control", "wanted"), [("b", [("read-back", "save_draft", "fail")]), ("aa", [])])
def test_what_an_oracle_observes_is_a_failure_unless_its_control_shows_it_too(control, wanted, monkeypatch):
    def no_letter_a(explorer):
        write = next(step for step in explorer.model.working.values() if step.operation.name == "save_draft")

        def judge(trace):
            if (result := trace.get(write.key)) and result.sent["text"].startswith("a"):
                yield Problem(rules.READ_BACK, result, "it took an a", {"outcome": "error"}, is_observed=True)

        odd, plain = (write.with_arguments(write.arguments | {"text": text}) for text in ("a", control))
        yield Case([odd], odd, judge, control=[plain])

    monkeypatch.setattr(registry.registered(), "experiments", [(0, no_letter_a)])
    assert found(fuzz(billing(), "save_draft")) == wanted


def test_what_confirming_has_no_time_for_is_named_and_is_no_pass(monkeypatch):
    monkeypatch.setattr(engine, "LONGEST_CONFIRMING", 0)
    report = fuzz(billing("stale-list"), "create_customer,list_customers", "--save", "found")
    assert (report["exit_status"], list(Path().glob("found/*"))) == (4, [])
    assert "Confirming has 0 s" in report["gaps"][0]["cause"] and "(read-back)" in report["gaps"][0]["cause"]


def test_a_long_program_is_saved_if_the_bug_needs_it():
    [finding] = fuzz(little("filling"), "all", "--save", "found")["findings"]
    assert replay(finding, little("filling")) == 1


def test_a_long_program_that_was_not_cut_down_is_neither_saved_nor_shown_whole(monkeypatch):
    monkeypatch.setattr(engine, "SHRINKING_SHARE", 0)
    [finding] = (report := fuzz(little("filling"), "all", "--save", "found"))["findings"]
    assert (finding["level"], len(finding["steps"]), "scenario" in finding) == ("fail", 10, False)
    assert "not cut down" in finding["details"][-1] and "time ended before shrinking did" in report["seen"]


def test_a_folder_that_cannot_be_written_loses_no_finding():
    Path("found/split_bill-unhandled-exception.mcp.yaml").parent.mkdir()
    Path("found/split_bill-unhandled-exception.mcp.yaml").symlink_to("/dev/null/nowhere")
    report = fuzz(billing("divides"), "split_bill", "--save", "found")
    assert found(report) == [("unhandled-exception", "split_bill", "fail")]
    assert "could not be saved" in report["gaps"][0]["cause"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "target", [little("ledgers"), little("careless"), billing()], ids=["ledgers", "files", "bills"]
)
def test_init_writes_a_suite_that_passes_elsewhere_and_harms_nothing(target, way, empty_folder, monkeypatch):
    monkeypatch.setenv("WIRELAB_FILES", way)
    Path("first").mkdir()
    monkeypatch.chdir("first")
    Path("a.md").write_text("mine")
    ran = wirelab("init", target, "--tools", "all")
    assert ran.out.count("No call of") == ("billing" in target), ran.out + ran.err
    monkeypatch.chdir(shutil.move(empty_folder / "first", empty_folder / "second"))
    ran = wirelab("run", "scenarios")
    assert (ran.status, Path("a.md").read_text()) == (0, "mine"), ran.out


JOBS_API = """
import http.server, json, sys

jobs = []

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"jobs": jobs[:3]} if self.command == "GET" else {"made": True}).encode())

    def do_POST(self):
        jobs.append("a job")
        self.do_GET()

http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_init_pins_no_length_of_a_list_that_it_has_filled_itself():
    Path("api.py").write_text(JOBS_API)
    api = {"url": "http://127.0.0.1:${port}", "command": [sys.executable, "-S", "api.py", "${port}"]}
    server = {"command": shlex.split(little("wrapper")), "env": {"API": "${helpers.api.url}"}}
    Path("lab.yaml").write_text(json.dumps({"servers": {"mine": {"stdio": server}}, "helpers": {"api": api}}))
    assert wirelab("init", "mine", "--tools", "all").status == 0
    assert Path("scenarios/mine/tools.mcp.yaml").read_text().count("- call:") == 2
    ran = wirelab("run", "scenarios")
    assert ran.status == 0, ran.out
