"""The flags, reports and exit statuses of wirelab check, and its pages in the manual."""

import json
import re
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import ROOT, free_port
from tests.support.checking import HANDSHAKE, STATELESS, broken
from tests.support.cli import wirelab
from tests.support.docs import commands
from tests.support.labs import PUPPET, rules, write_scenario
from wirelab.check import engine

pytestmark = pytest.mark.usefixtures("empty_folder")


def check(*flags, faults=(), transport="stdio"):
    with broken(transport, *faults) as target:
        ran = wirelab("check", target, "--protocol", STATELESS, "--json", "-", *flags)
    assert ran.out, ran.err
    assert ran.status == ran.json["exit_status"]
    return ran.json | {"console": ran.err}


def calls(report):
    sent = [frame for case in report["cases"] for frame in case["frames"] if frame["direction"] == "sent"]
    return [json.loads(frame["text"])["params"] for frame in sent if frame["summary"].startswith("tools/call ")]


def called(report):
    return {params.get("name") for params in calls(report)} - {"wirelab-no-such-tool"}


def test_no_tool_is_called_unasked_and_the_summary_says_how_to_allow_it():
    report = check()
    assert (report["exit_status"], calls(report)) == (0, [])
    assert "Skipped 9 of 9 tools: --tools read-only" in report["console"]


def test_read_only_leaves_out_what_writes():
    report = check("--tools", "read-only", "--probes", "safe")
    assert called(report) == {"echo", "add", "slow", "fail", "picture", "recall", "confirm", "route"}


def test_a_sample_is_the_only_valid_call_of_its_tool():
    report = check("--tools", "remember", "--sample", 'remember={"note": "mine"}', "--probes", "safe")
    assert {
        (each["name"], each["arguments"].get("note")) for each in calls(report) if "no-such" not in each["name"]
    } == {("remember", "mine")}


def test_safe_probes_spare_a_fragile_server():
    report = check("--probes", "safe", faults=["bad-line-fatal", "large-request-fatal", "unknown-notification-fatal"])
    assert report["findings"] == []
    assert re.search(r"Skipped \d+ probes that could crash .* --probes all", report["console"])


@pytest.mark.parametrize(("flags", "found"), [([], []), (["--probes", "all"], ["crash"])])
def test_a_server_elsewhere_gets_rough_probes_only_on_request(flags, found, monkeypatch):
    monkeypatch.setattr(engine, "is_loopback", lambda url: False)
    assert rules(check(*flags, faults=["bad-line-fatal"], transport="streamable-http")) == found


@pytest.mark.parametrize(
    ("flags", "status", "found"),
    [
        ([], 0, ["tool-description"]),
        (["--strict"], 1, ["tool-description"]),
        (["--strict", "--ignore=tool-description"], 0, []),
    ],
)
def test_a_warning_fails_only_if_strict_and_not_ignored(flags, status, found):
    report = check("--probes", "safe", *flags, faults=["no-description"])
    assert (report["exit_status"], rules(report)) == (status, found)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ignore", "crash,stdout-nosie"], "Did you mean 'stdout-noise'?"),
        (["--tools", "ecoh"], "Did you mean 'echo'?"),
        (["--tools", ","], "--tools takes"),
        (["--sample", "echo={}"], "which --tools does not allow"),
        (["--tools", "all", "--sample", "echo=[1]"], "must be a JSON object"),
    ],
)
def test_a_wrong_flag_is_named(flags, cause):
    with broken("stdio") as target:
        ran = wirelab("check", target, "--protocol", STATELESS, "--probes", "safe", *flags)
    assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_run_knows_the_same_rules():
    ran = wirelab("run", write_scenario("- list: tools"), "--target", PUPPET, "--ignore", "stdout-nosie")
    assert (ran.status, "Did you mean 'stdout-noise'?" in ran.err) == (2, True)


def test_every_report_holds_the_finding_with_its_proof():
    report = check("--junit", "r.xml", "--html", "r.html", faults=["bad-line-fatal"])
    (finding,) = report["findings"]
    assert (report["format"], report["exit_status"], finding["level"]) == (1, 1, "fail")
    assert finding["message"] == "the server did not survive a line that is not JSON: the server exited with status 1"
    assert finding["frames"][0]["text"] == "this is not JSON"
    assert finding["message"] in ElementTree.parse("r.xml").find(".//failure").text
    assert finding["message"] in Path("r.html").read_text(encoding="utf-8")
    assert "broken: fatal: fault bad-line-fatal" in report["console"]


def test_a_crashs_log_stands_under_that_finding_alone():
    report = check(faults=["bad-line-fatal", "cursor-loop"])
    assert (rules(report), report["console"].count("broken: fatal")) == (["crash", "cursor-loop"], 1)


def test_a_server_that_dies_at_launch_is_one_error_with_its_stderr():
    report = check(faults=["dies-at-launch"])
    assert (report["exit_status"], len(report["findings"])) == (3, 1)
    assert "broken: fatal: fault dies-at-launch" in report["console"]


def test_a_report_is_written_when_nothing_listens():
    ran = wirelab("check", f"http://127.0.0.1:{free_port()}/mcp", "--json", "-")
    assert (ran.status, rules(ran.json)) == (3, ["unreachable"])


def test_a_revision_that_the_server_lacks_is_no_fault_and_no_pass():
    ran = wirelab("check", PUPPET, "--env", "ERA=stateless", "--protocol", HANDSHAKE, "--json", "-")
    assert (ran.status, ran.json["findings"], ran.json["cases"][0]["verdict"]) == (1, [], "unsupported")


def steady(text):
    return re.sub(r" *[\d.]+ m?s\b", " _", text)


@pytest.mark.parametrize("name", ["check-noise", "check-sample"])
def test_the_manuals_examples(name, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    python = f"{sys.executable} -S "
    examples = commands(name)
    assert examples
    for command, shown in examples:
        ran = wirelab(*shlex.split(command.replace('"python ', f'"{python}'))[1:])
        assert steady((ran.out + ran.err).replace(python, "python ")) == steady(shown)


def test_a_tool_that_outlasts_the_time_out_by_progress_is_given_as_long_in_later_probes():
    flags = ("--tools", "slow", "--sample", 'slow={"seconds": 3.3}', "--timeout", "3", "--probes", "safe")
    with broken("stdio") as target:
        ran = wirelab("check", target, "--protocol", HANDSHAKE, "--json", "-", *flags)
    assert (ran.status, ran.json["findings"]) == (0, [])
    assert len(calls(ran.json)) > 2
