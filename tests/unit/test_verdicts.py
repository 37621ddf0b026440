"""The verdict, its gaps and a finding's identity, as each report and a baseline have them."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from click import unstyle

from wirelab.protocol.rules.base import Rule
from wirelab.reports import console, html, junit, markdown
from wirelab.reports.record import CaseRecord, Finding, Gap, RunRecord, ToolRecord
from wirelab.reports.waivers import Waivers

CASE = "fuzz[stdio,2025-11-25]"
RAISED = Rule("unhandled-exception", "fail", "", "", "")
DIVIDED = "the tool 'share' raised ZeroDivisionError: division by zero"
FORMS = {
    "console": lambda record: unstyle("\n".join(console.render(record))),
    "json": lambda record: json.dumps(record.as_json()),
    "junit": junit.render,
    "html": html.render,
    "markdown": markdown.render,
}


def searched(verdict="passed", **more):
    return RunRecord("fuzz", cases=[CaseRecord(CASE, "fuzz", "server", "stdio", "2025-11-25", verdict)], **more)


@pytest.mark.parametrize("form", FORMS)
def test_a_gap_is_incomplete_in_every_report(form):
    record = searched(seen=["1 of 14 tools"], gaps=[Gap("no key was set", "Set the key.")])
    text = FORMS[form](record)
    assert record.exit_status == 4 and "PASSED" not in text and "1 passed" not in text and '"passed"' not in text
    assert all(words in text for words in ("no key was set", "Set the key.", "1 of 14 tools"))
    assert ("incomplete" if form == "json" else "INCOMPLETE") in text


@pytest.mark.parametrize("named", [None, CASE])
def test_junit_has_one_error_for_a_gap(named):
    record = searched(gaps=[Gap("too few samples", "Run longer.", named)])
    record.cases.append(CaseRecord("other", "fuzz", "server", "sse", "2025-11-25"))
    root = fromstring(junit.render(record))
    assert root.get("errors") == "1" and [error.get("type") for error in root.iter("error")] == ["incomplete"]


def test_a_failure_outranks_a_gap_and_each_is_counted():
    findings = [Finding("unhandled-exception", "fail", "it raised", CASE, cause=str(number)) for number in range(7)]
    again = Finding("unhandled-exception", "fail", "it raised, in other words", CASE, cause="3")
    record = searched("failed", findings=[*findings, again], gaps=[Gap("no key was set", "Set the key.")])
    text = FORMS["console"](record)
    assert record.exit_status == 1 and "FAILED: 7 failures" in text and "no key was set" in text


@pytest.mark.parametrize("form", FORMS)
def test_a_finding_shows_its_calls_its_line_and_its_command(form):
    steps = [{"call": "share", "with": {"people": 90210}}]
    finding = Finding("unhandled-exception", "fail", DIVIDED, CASE, steps=steps, source="bill.py:12", rerun="again")
    text = FORMS[form](searched("failed", findings=[finding]))
    assert all(words in text for words in ("90210", "bill.py:12", "again"))


@pytest.fixture
def baseline(tmp_path):
    entry = {"rule": RAISED.id, "subject": "share", "reason": "mine", "message": DIVIDED, "seen_in": {CASE: ""}}
    (path := tmp_path / "baseline.json").write_text(json.dumps({"format": 1, "accepted": [entry]}))
    return path


def accepts(waivers, message, cause):
    return waivers.waives(RAISED.broken(message, cause=cause, tool="share"), CASE, None)


def test_an_entry_without_a_cause_accepts_only_what_it_was_written_for(baseline):
    assert accepts(Waivers(baseline=baseline), "'share' ended in ZeroDivisionError: division by zero", "bill.py")
    assert not accepts(Waivers(baseline=baseline), "the tool 'share' raised KeyError: 'x'", "KeyError")


def test_an_update_gives_an_entry_its_cause_and_keeps_its_reason(baseline):
    accepts(updating := Waivers(baseline=baseline, update=True), DIVIDED, "in share")
    updating.settle(searched(tools=[ToolRecord("share", 9, 5)]))
    [entry] = json.loads(baseline.read_text())["accepted"]
    assert (entry["cause"], entry["reason"]) == ("in share", "mine")
    assert accepts(Waivers(baseline=baseline), "in other words", "in share")
    assert not accepts(Waivers(baseline=baseline), DIVIDED, "in round_up")


@pytest.mark.parametrize(
    ("tools", "kept"),
    [([], 1), ([ToolRecord("other", 9, 5)], 1), ([ToolRecord("share", 9, 0)], 1), ([ToolRecord("share", 9, 5)], 0)],
)
def test_an_update_keeps_the_entries_that_the_run_could_not_reach(baseline, tools, kept):
    Waivers(baseline=baseline, update=True).settle(searched(tools=tools))
    assert len(json.loads(baseline.read_text())["accepted"]) == kept


@pytest.mark.parametrize(("still_seen", "stale"), [(["add"], 0), ([], 2)])
def test_a_race_is_stale_only_when_no_tool_shows_it(tmp_path, still_seen, stale):
    entries = [{"rule": "lost-update", "subject": name, "seen_in": {CASE: ""}} for name in ("add", "link")]
    (path := tmp_path / "baseline.json").write_text(json.dumps({"format": 1, "accepted": entries}))
    waivers, record = Waivers(baseline=path), searched(tools=[ToolRecord("add", 9, 5), ToolRecord("link", 9, 5)])
    for name in still_seen:
        assert waivers.waives(Rule("lost-update", "fail", "", "", "").broken("one was lost", tool=name), CASE, None)
    waivers.settle(record)
    assert [finding.rule for finding in record.findings] == ["baseline-stale"] * stale


@pytest.mark.parametrize("ignored", ["lost-write", "lost-update"])
@pytest.mark.parametrize("broken", ["lost-write", "lost-update"])
def test_either_id_selects_a_lost_update(ignored, broken):
    assert Waivers([ignored]).waives(Rule(broken, "fail", "", "", "").broken("one was lost"), CASE, None)
