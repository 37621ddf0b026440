"""The steps `hook` and `stub`, and `$.upstream`."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import golden, wirelab
from tests.support.labs import assert_passed, play, rules, write_scenario
from tests.support.shop import ONE_CASE, shop


@pytest.fixture(autouse=True)
def lab(empty_folder):
    hooks = {
        "echo": "import sys; print(sys.stdin.read())",
        "fail": "raise SystemExit('no such table')",
        "note": "open('noted', 'a').write('x')",
        "hang": "import time; time.sleep(600)",
    }
    lab = {
        "helpers": {"pay": {"stub": True}},
        "hooks": {name: [sys.executable, "-S", "-c", code] for name, code in hooks.items()},
        "servers": {
            "mine": shop(PAY_URL="${helpers.pay.url}"),
            "buggy": shop(PAY_URL="${helpers.pay.url}", BUG="dollars"),
        },
    }
    Path("lab.yaml").write_text(json.dumps(lab))


CHARGE = """
    - stub: pay
      with: {method: POST, path: /charges, status: 201, json: {id: "${run.id}"}}
    - call: charge
      each: [{dollars: 12, cents: 1200}, {dollars: 1, cents: 100}]
      with: {dollars: "${dollars}"}
      expect:
        $.json.id: ${run.id}
        $.upstream.pay[*].json.cents: ["${cents}"]
        $.upstream.pay[0].query: {v: "2"}
    - call: charge
      with: {dollars: 1}
      parallel: 3
      match: {$.upstream.pay: {minItems: 3, maxItems: 3}}
    - {call: job, expect: {$.upstream.pay: []}}
    - {stub: pay, with: {method: POST, path: /charges, status: 503, text: down}}
    - {call: charge, with: {dollars: 1}, outcome: tool-error, match: {$.text: {pattern: "503"}}}
"""


def test_a_step_sees_what_the_server_sent_upstream():
    assert_passed(play(CHARGE))
    report = play(CHARGE, *ONE_CASE, "--target", "buggy", "--html", "page.html")
    assert "wanted [1200] (array), got [12] (array)" in report["findings"][0]["message"]
    assert "upstream pay: POST /charges" in report["console"] and '{"cents": 12} -> 201' in report["console"]
    assert "<b>← upstream pay: POST /charges" in Path("page.html").read_text()


def test_a_scenario_meets_no_route_of_another():
    write_scenario("- {stub: pay, with: {json: {}}}\n- {call: charge, with: {dollars: 1}}", name="a")
    write_scenario('- {call: charge, with: {dollars: 1}, outcome: error, expect: {"$.upstream.pay[0].method": POST}}')
    report = wirelab("run", "scenarios", *ONE_CASE, "--json", "-").json
    assert [(finding["scenario"], finding["rule"]) for finding in report["findings"]] == [
        ("flow", "upstream-unanswered")
    ]


def test_a_route_with_a_typo_passes_nothing():
    call = "- {call: charge, with: {dollars: 1}, outcome: tool-error}"
    declined = "- {stub: pay, with: {path: /charges, status: 402}}"
    typo = declined.replace("charges", "chargse")
    assert_passed(play(f"{declined}\n{call}", *ONE_CASE))
    report = play(f"{typo}\n{call}", *ONE_CASE)
    assert (report["exit_status"], rules(report)) == (1, ["upstream-unanswered"])
    report = play(f"{declined}\n{typo}\n{call}", *ONE_CASE)
    [warning] = report["findings"]
    assert (report["exit_status"], warning["rule"], warning["location"]) == (
        0, "stub-unused", "scenarios/flow.mcp.yaml:5"
    )  # fmt: skip


def test_a_hook_gets_its_values_as_data_and_its_output_can_be_asserted():
    steps = """
        - {hook: echo, with: {name: "$(touch pwned); 'é'"}, capture: {name: $.json.name}}
        - {call: echo, with: {name: "${name}"}, expect: {$.json.name: "$(touch pwned); 'é'"}}
        - {hook: echo, expect: {$.text: "{}"}, golden: rows.json}
        - {hook: fail, outcome: error}
    """
    assert_passed(play(steps, "--update"))
    assert not Path("pwned").exists()
    assert rules(play("- {hook: echo, with: {a: 1}, golden: rows.json}", *ONE_CASE)) == ["golden"]


def test_a_hook_that_fails_or_hangs_fails_its_case():
    report = play("- call: job", *ONE_CASE, head="setup: [hook: fail]\nteardown: [{hook: hang, timeout: 0.1}]")
    golden("runs/hooks", report["console"])


def test_what_lab_yaml_does_not_name_is_refused():
    faulty = [
        "hook: python other.py",
        "stub: pya",
        "{call: job, absent: $.upstream.bank}",
        "{stub: pay, with: {stauts: 500}}",
        "{stub: pay, with: {status: 99}}",
        "{stub: pay, with: {json: 1, text: a}}",
        "{stub: pay, with: {base64: '*'}}",
        "{stub: pay, with: {when: {qeury: {}}}}",
        "{service: kill, with: {replica: 0}}",
    ]
    refusals = [wirelab("run", write_scenario(f"- {step}")) for step in faulty]
    assert {ran.status for ran in refusals} == {2}
    golden("errors/hooks-and-stubs", "\n".join(ran.err for ran in refusals))


def test_load_plays_those_of_the_setup_once_for_all_users():
    head = """setup:
  - {hook: echo, with: {id: ch_7}, capture: {charge: $.json.id}}
  - {stub: pay, with: {json: {id: "${charge}"}}}
teardown: [{hook: note}]"""
    scenario = write_scenario('- {call: charge, with: {dollars: 1}, expect: {$.json.id: "${charge}"}}', head)
    ran = wirelab("load", scenario, *ONE_CASE, "--users", "2", "--duration", "0.5")
    assert ran.status == 0, ran.out + ran.err
    assert Path("noted").read_text() == "x"
    ran = wirelab("load", write_scenario("- call: job", 'setup: [{hook: echo, with: {a: "${run.id}"}}]'), *ONE_CASE)
    assert "played once for all users" in ran.out + ran.err


def test_load_refuses_them_with_a_reason():
    ran = wirelab("load", write_scenario("- hook: echo"), *ONE_CASE)
    assert ran.status != 0
    assert "a scenario with a `hook` step cannot be played by many users at once" in ran.out + ran.err
