"""Faults and `service` steps on a server that owes nothing to the SDK."""

import pytest

from tests.support.labs import assert_passed, broken, play, rules, verdicts, write_lab

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_every_fault_on_every_transport():
    write_lab(mine=broken())
    report = play("""
        - call: slow
          with: {seconds: 20, steps: 1000}
          progress: true
          fault: {kind: cancel, after_messages: 1}
          timeout: 1
          outcome: silence
        - call: remember
          with: {note: "${run.id}"}
          fault: {kind: repeat, after_messages: 1}
          expect: {$.repeated.text: remembered}
        - call: recall
          expect: {"$.json[?@ == '${run.id}']": ["${run.id}", "${run.id}"]}
          volatile: $.json
        - {call: echo, with: {text: a}, fault: {kind: stall}, timeout: 0.1, outcome: timeout}
        - {call: echo, with: {text: a}, fault: {kind: half-request}, timeout: 0.1, outcome: [timeout, error]}
        - call: slow
          with: {seconds: 0.1}
          progress: true
          fault: {kind: cut, after_messages: 2}
          outcome: disconnected
          expect: {"$.notifications[*].params.progress": [1, 2]}
        - connect: fresh
        - {call: echo, with: {text: a}}
    """)
    assert_passed(report)


def test_a_fault_that_never_fired_fails_the_step():
    write_lab(mine=broken())
    report = play("- {call: echo, with: {text: a}, fault: {kind: cut, after_messages: 2}, outcome: [ok, disconnected]}")
    assert (rules(report), set(verdicts(report).values())) == (["fault"], {"failed"})


def test_a_server_that_dies_of_a_cancel_is_not_silent():
    write_lab(mine=broken("stdio", stdio="crash-on-cancel"))
    steps = "- {call: slow, with: {seconds: 20, steps: 1000}, progress: true, timeout: 5, outcome: silence, fault: %s}"
    report = play(steps % "{kind: cancel, after_messages: 1}")
    assert set(verdicts(report).values()) == {"failed"}


def test_service_steps_act_on_processes():
    write_lab(mine=broken())
    report = play("""
        - {call: remember, with: {note: a}}
        - service: pause
        - {call: echo, with: {text: a}, timeout: 0.2, outcome: timeout}
        - service: unpause
        - {call: recall, expect: {$.json: [a]}}
        - service: kill
        - {call: echo, with: {text: a}, outcome: disconnected}
        - service: start
        - connect: fresh
        - {call: remember, with: {note: b}}
        - service: restart
        - connect: fresh
        - {call: recall, expect: {$.json: []}}
    """)
    assert_passed(report)
    assert set(verdicts(report).values()) == {"passed"}


@pytest.mark.parametrize("action", ["pause", "kill"])
def test_what_a_case_did_to_its_server_is_undone_for_the_next(action):
    write_lab(mine=broken("streamable-http"))
    report = play(f"- {{call: echo, with: {{text: a}}}}\n- service: {action}")
    assert list(verdicts(report).values()) == ["passed", "passed"]


def test_a_process_cannot_be_isolated():
    write_lab(mine=broken("sse"))
    [case] = play("- service: isolate")["cases"]
    assert (case["verdict"], case["reason"]) == (
        "unsupported",
        "only a container that listens on a network can be isolated",
    )
