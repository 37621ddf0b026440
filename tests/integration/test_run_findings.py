"""What `run` says of a step, of a slip in a scenario and of its own limits; and the flags of the quick loop."""

import pytest

from tests.support.cli import wirelab
from tests.support.labs import assert_passed, broken, play, puppet, rules, write_lab, write_scenario
from tests.support.projects import run_pytest
from tests.support.shop import ONE_CASE
from wirelab._util import limits

MEGABYTE = "{call: noisy, with: {size: 1000000}}"


@pytest.fixture(autouse=True)
def lab(empty_folder):
    write_lab(mine=puppet())


def test_slips_that_let_a_step_pass_are_warnings_that_name_the_nearest():
    write_lab(mine=broken("stdio"))
    steps = """
        - {call: eccho, outcome: error}
        - {call: echo, with: {txt: a}, outcome: error}
        - {call: echo, with: {text: a}, answer: {elicitation: {ok: true}}}
        - {call: no_such_tool, outcome: error}
        - {call: echoo, outcome: error, name: an unknown tool}
    """
    report = play(steps, *ONE_CASE)
    told = [(finding["step"], finding["rule"], finding["message"][-20:]) for finding in report["findings"]]
    assert report["exit_status"] == 0
    assert told == [
        (1, "misspelt-tool", "Did you mean 'echo'?"),
        (2, "unknown-argument", "Did you mean 'text'?"),
        (3, "answer-unused", "it asked for nothing"),
    ]
    assert_passed(play(steps, *ONE_CASE, "--strict", "--ignore", ",".join(rules(report))))


def test_a_finding_has_its_calls_as_they_were_sent_and_its_command():
    steps = """
        - {call: setting, with: {name: HOME}, capture: {home: $.text}}
        - {call: "${tool}", with: {id: "${id}"}, outcome: tool-error, each: [{tool: show, id: 7}]}
    """
    report = play(steps, *ONE_CASE)
    [finding] = report["findings"]
    assert finding["steps"][1:] == [{"call": "show", "with": {"id": 7}, "outcome": "tool-error"}]
    assert (
        finding["rerun"].startswith("wirelab run scenarios/flow.mcp.yaml") and finding["title"] == "call show (row 1)"
    )
    assert 'the result: "ticket 7 is open"' in report["console"]
    assert report["seen"][0] == "2 steps" and report["seen"][1].startswith("2 of ") and "hang" in report["uncalled"]


def test_a_finding_names_the_line_of_the_server_that_raised():
    [finding] = play("- {call: noisy, with: {size: many}}", *ONE_CASE)["findings"]
    assert finding["source"].startswith("puppet.py")


def test_a_scenario_may_carry_more_than_one_call_may(monkeypatch):
    monkeypatch.setattr(limits, "TRANSCRIPT_BYTES", 2 * limits.MIB)
    assert_passed(play(f"- {MEGABYTE}\n" * 3, *ONE_CASE, "--ignore", "too-large"))


def test_a_limit_of_our_own_leaves_a_case_incomplete(monkeypatch):
    monkeypatch.setattr(limits, "TRANSCRIPT_BYTES", limits.MIB)
    report = play(f"- {MEGABYTE}\n" * 5, *ONE_CASE, "--ignore", "too-large")
    assert (report["exit_status"], report["findings"], report["cases"][0]["verdict"]) == (4, [], "incomplete")
    assert "step 5, call noisy, met one of Wirelab's own limits" in report["gaps"][0]["cause"]


def test_pytest_fails_a_case_that_is_incomplete(monkeypatch):
    monkeypatch.setattr(limits, "TRANSCRIPT_BYTES", limits.MIB)
    ran = run_pytest(str(write_scenario(f"- {MEGABYTE}\n" * 5)), "--wirelab-protocol=2025-11-25")
    assert ran.status == 1 and "INCOMPLETE: step 5" in ran.out and "remedy: " in ran.out


def test_a_target_on_which_nothing_was_played_is_not_compared():
    write_lab(mine=puppet(), old=puppet(ERA="handshake"))
    report = play("- call: setting", "--target=mine", "--target=old", "--protocol=2026-07-28")
    assert report["exit_status"] == 4 and "no case could be played on old" in report["gaps"][0]["cause"]


def test_the_headline_counts_steps_that_were_never_played():
    refused = "- {call: say, with: {error: {code: -32602, message: nope}}, may_refuse: true}\n- call: setting"
    assert "(1 of 2 steps, " in play(refused, *ONE_CASE)["console"]


def played(*flags):
    return [case["scenario"] for case in wirelab("run", *ONE_CASE, "--json", "-", *flags).json["cases"]]


def test_the_quick_loop():
    assert "there is no folder `scenarios`" in wirelab("run").err
    for name, outcome in (("a", "ok"), ("b", "error"), ("c", "error")):
        write_scenario(f"- {{call: setting, outcome: {outcome}}}", name=name)
    assert played() == ["a", "b", "c"]
    assert played("--fail-fast", "--jobs", "1") == ["a", "b"]
    write_scenario("- call: setting", name="b")
    assert [played("--last-failed"), played("--last-failed")] == [["b", "c"], ["c"]]
    write_scenario("- call: setting", name="c")
    assert [played("--last-failed"), played("--last-failed")] == [["c"], ["a", "b", "c"]]
