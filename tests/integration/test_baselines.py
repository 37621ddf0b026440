"""--baseline, --update-baseline and --ignore."""

import json
from pathlib import Path

import pytest

from tests.support.cli import wirelab
from tests.support.docs import example
from tests.support.labs import broken, rules, write_lab, write_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")

ADD = "- call: add\n  with: {a: 2, b: 3}"
OLD, NEW = "2025-11-25", "2026-07-28"


def gate(command, faults, *flags, revision=OLD):
    write_lab(mine=broken("stdio", stdio=faults))
    own = {"run": [write_scenario(ADD)], "check": ["mine", "--probes=safe", "--tools=add"]}[command]
    return wirelab(command, *own, f"--protocol={revision}", "--strict", "--json=-", *flags)


def entries():
    return json.loads(Path("b.json").read_text())["accepted"]


def write_entries(*accepted):
    Path("b.json").write_text(json.dumps({"accepted": accepted}, indent=1))


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_baseline_accepts_what_it_lists_until_that_is_mended(command):
    assert gate(command, "output-without-text", "--baseline=b.json", "--update-baseline").status == 0
    assert [(entry["rule"], entry["subject"]) for entry in entries()] == [("structured-only", "add")]

    accepted = gate(command, "output-without-text", "--baseline=b.json")
    assert (accepted.status, accepted.json["findings"]) == (0, [])
    assert accepted.json["ignored"] == [{"rule": "structured-only", "by": "baseline", "subjects": ["add"]}]
    assert "known" in [step["verdict"] for step in accepted.json["cases"][0]["steps"]]

    mended = gate(command, "", "--baseline=b.json")
    assert (mended.status, rules(mended.json)) == (1, ["baseline-stale"])
    assert mended.json["findings"][0]["location"] == "b.json:4"


def test_the_same_rule_broken_by_another_subject_still_counts():
    write_entries({"rule": "structured-only", "subject": "subtract", "seen_in": {"other": ""}})
    ran = gate("run", "output-without-text", "--baseline=b.json")
    assert (ran.status, rules(ran.json)) == (1, ["structured-only"])


def test_a_narrower_run_neither_finds_an_entry_stale_nor_removes_it():
    gate("run", "output-without-text", "--baseline=b.json", "--update-baseline")
    write_entries(entries()[0] | {"reason": "for now"})
    before = entries()
    ran = gate("run", "", "--baseline=b.json", revision=NEW)
    assert (ran.status, ran.json["notes"]) == (0, ["This run did not reach 1 finding of the baseline."])
    gate("run", "", "--baseline=b.json", "--update-baseline", revision=NEW)
    gate("run", "output-without-text", "--baseline=b.json", "--update-baseline")
    assert gate("run", "dies-at-launch", "--baseline=b.json", "--update-baseline").status == 3
    assert entries() == before
    gate("run", "", "--baseline=b.json", "--update-baseline")
    assert entries() == []


def test_a_failed_assertion_is_never_accepted():
    write_lab(mine=broken("stdio"))
    scenario = write_scenario(ADD + "\n  expect: {$.json.sum: 6}")
    ran = wirelab("run", scenario, f"--protocol={OLD}", "--baseline=b.json", "--update-baseline")
    assert (ran.status, entries()) == (1, []) and "`known`" in ran.out


def test_every_report_names_an_ignored_rule():
    files = {name: Path(f"r.{name}") for name in ("junit", "html", "markdown")}
    ran = gate("check", "no-ping", "--ignore=ping", *(f"--{name}={path}" for name, path in files.items()))
    assert ran.status == 0
    assert "ignored" in [step["verdict"] for step in ran.json["cases"][0]["steps"]]
    for text in (ran.err, files["html"].read_text(), files["markdown"].read_text()):
        assert "Left out by --ignore: ping (1 finding)." in text
    assert '<property name="wirelab.ignore" value="ping" />' in files["junit"].read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline=none.json"], "the baseline none.json does not exist; --update-baseline writes it"),
        (["--update-baseline"], "--update-baseline needs --baseline FILE"),
        (["--baseline=b.json", "--update-baseline"], "unknown key 'subjet'. Did you mean 'subject'?\n  b.json:5"),
    ],
)
def test_a_wrong_baseline_is_refused_and_left_as_it_is(flags, message):
    write_entries({"rule": "ping", "subjet": "x"})
    ran = gate("run", "", *flags)
    assert ran.status == 2 and message in ran.err and entries() == [{"rule": "ping", "subjet": "x"}]


def test_the_manual_s_example():
    Path("b.json").write_text(example("baseline"))
    assert gate("run", "output-without-text", "--baseline=b.json").status == 0
