"""The verbs and keys of a step, played on every transport and in both eras."""

import pytest

from tests.support.cli import wirelab
from tests.support.labs import assert_passed, broken, play, puppet, rules, verdicts, write_lab, write_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_every_verb_passes_on_a_healthy_server():
    write_lab(mine=broken())
    report = play(
        """
        - list: tools
          match:
            $.result.tools: {minItems: 6}   # more than a page
        - call: add
          each: [{a: 1, sum: 3}, {a: 0.5, sum: 2.5}]
          with: {a: "${a}", b: "${two}"}
          expect: {$.json.sum: "${sum}"}
          capture: {last: $.json.sum}
        - call: echo
          parallel: 4
          with: {text: "${index} é ${last} ${run.id} ${given}"}
          expect: {$.text: "${index} é 2.5 ${run.id} 007"}
          absent: [$.error]
        - call: slow
          with: {seconds: 0}
          progress: true
          expect: {"$.notifications[*].params.progress": [1, 2, 3]}
        - call: confirm
          answer: {elicitation: {action: decline}}
          expect: {$.text: decline, "$.requests[0].method": elicitation/create}
        - read: broken://greeting
          expect: {$.text: "Hello, world!"}
        - {read: "broken://nothing", outcome: rpc-error}
        - {prompt: greet, with: {name: 7}}
        - {call: fail, outcome: tool-error}
        - {request: no/such, outcome: error, expect: {$.error.code: -32601}}
        - notify: notifications/roots/list_changed
        - {raw: "{not json", outcome: [error, http-error]}
        - sleep: 0
        - connect: fresh
        - {call: echo, with: {text: again}}
        """,
        *("--var", "given=007"),
        head="vars: {two: 2}",
    )
    assert_passed(report)
    assert list(verdicts(report)) == [
        *("stdio,2025-11-25", "stdio,2026-07-28", "sse,2025-11-25"),
        *("streamable-http,2025-11-25", "streamable-http,2026-07-28"),
    ]
    assert [comparison["verdict"] for comparison in report["comparisons"]] == ["same"]


def test_protocol_all_takes_the_five_revisions():
    write_lab(mine=broken())
    report = play("- {call: add, with: {a: 1, b: 2}, expect: {$.json.sum: 3}}", "--protocol", "all")
    assert_passed(report)
    assert list(verdicts(report).values()) == ["passed"] * 14


HAPPENINGS = {
    "ok": "{call: say, with: {result: {content: []}}",
    "tool-error": "{call: say, with: {result: {content: [], isError: true}}",
    "rpc-error": "{request: no/such",
    "disconnected": "{call: die",
    "timeout": "{call: hang, timeout: 0.1",
}


@pytest.mark.parametrize("happening", HAPPENINGS)
def test_an_outcome_passes_only_when_it_is_the_one_asked_for(happening, monkeypatch):
    monkeypatch.setattr("wirelab.protocol.transports.stdio.StdioTransport.exit_grace", 0.2)
    write_lab(mine=puppet())
    for wanted in (*HAPPENINGS, "error", "http-error"):
        write_scenario(f"- {HAPPENINGS[happening]}, outcome: {wanted}}}", name=wanted)
    cases = wirelab("run", "scenarios", "--protocol", "2025-11-25", "--json", "-").json["cases"]
    passed = {case["scenario"] for case in cases if case["verdict"] == "passed"}
    assert passed == ({happening, "error"} if happening.endswith("error") else {happening})


@pytest.mark.parametrize(("ignored", "verdict"), [("tools/call", "passed"), ("", "failed")])
def test_silence_needs_a_connection_that_still_works(ignored, verdict):
    write_lab(mine=puppet(IGNORE=ignored))
    report = play("- {call: hang, timeout: 0.2, outcome: silence}", "--protocol", "2025-11-25", "--timeout", "1.5")
    assert verdicts(report) == {"stdio,2025-11-25": verdict}


def test_a_failed_step_ends_its_case():
    write_lab(mine=puppet())
    report = play("- {call: setting, expect: {$.text: other}}\n- call: die")
    assert [[step["verdict"] for step in case["steps"]] for case in report["cases"]] == [["failed"], ["failed"]]


def test_each_parallel_copy_is_checked():
    write_lab(mine=broken("streamable-http", http="swapped-replies"))
    steps = '- {call: slow, parallel: 3, with: {label: "n${index}", seconds: 0.5}, expect: {$.text: "n${index}"}}'
    assert rules(play(steps, "--protocol", "2025-11-25")) == ["expect"]


def test_a_known_failure_warns_and_fails_the_run_once_it_passes():
    write_lab(mine=puppet(ANSWER="wrong"))
    steps = """
        - call: setting
          expect: {$.text: right}
          known: {reason: not mended yet, transports: [stdio]}
        - call: clock
          volatile: $.json.now
    """
    report = play(steps)
    assert (report["exit_status"], rules(report)) == (0, ["known-failure"])
    assert [step["verdict"] for step in report["cases"][0]["steps"]] == ["known", "passed"]
    assert play(steps, "--strict")["exit_status"] == 1
    mended = play(steps, "--env", "ANSWER=right")
    assert (mended["exit_status"], rules(mended)) == (1, ["known-now-passes"])
    assert rules(play(steps.replace("[stdio]", "[sse]"))) == ["expect"]


def test_a_notification_that_never_comes_fails_await():
    write_lab(mine=puppet())
    steps = "- {call: noisy, with: {size: 1}}\n- {await: notifications/%s/list_changed, timeout: 0.2}"
    assert_passed(play(steps % "tools", "--protocol", "2025-11-25"))
    assert rules(play(steps % "prompts", "--protocol", "2025-11-25")) == ["outcome"]


def test_a_question_with_no_answer_is_named():
    write_lab(mine=broken("stdio"))
    report = play(
        "- {call: echo, with: {text: a}, answer: {elicitation: {}}}\n- {call: confirm, expect: {$.text: accept}}"
    )
    assert set(verdicts(report).values()) == {"failed"}
    assert "the step has no `answer` to the server's elicitation/create" in report["console"]


def test_scenarios_are_chosen_by_tag_and_name():
    write_lab(mine=puppet())
    for name, tags in (("first", "[quick]"), ("second", "[quick, risky]"), ("third", "[]")):
        write_scenario("- sleep: 0", f"tags: {tags}", name)

    def chosen(*flags):
        return [one["scenario"] for one in wirelab("run", "scenarios", "--json", "-", *flags).json["comparisons"]]

    assert chosen("--tag", "quick") == ["first", "second"]
    assert chosen("--skip-tag", "risky") == ["first", "third"]
    assert chosen("-k", "ir", "--tag", "quick") == ["first"]
