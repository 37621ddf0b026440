"""What a run says, and its exit status, when the server is faulty, absent or of one era."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import golden, wirelab
from tests.support.labs import PUPPET, assert_passed, broken, play, puppet, rules, verdicts, write_lab, write_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")


def shown(steps, *flags):
    ran = wirelab("run", write_scenario(steps), *flags)
    return f"{ran.out}exit status {ran.status}\n"


def test_a_value_of_the_wrong_type_on_one_transport():
    write_lab(mine=broken(sse="error-not-flagged"))
    steps = """
        - list: tools
        - call: fail
          outcome: [ok, tool-error]
          expect:
            $.result.isError: true
    """
    golden("runs/one-transport", shown(steps))


def test_all_of_a_steps_failures_together():
    write_lab(mine=puppet(ANSWER='{"priority": "2", "title": "Printer", "tags": ["a", "b"]}'))
    steps = """
        - call: setting
          expect:
            $.json.priority: 2
            $.json.titel: Printer
          match:
            $.json.tags: {items: {enum: [a]}}
          absent:
            - $.json.title
    """
    golden("runs/assertions", shown(steps))


def test_a_tool_error_fails_a_bare_step():
    write_lab(mine=broken("stdio"))
    golden("runs/outcome", shown("- call: fail"))


def test_a_crash_shows_stderr():
    write_lab(mine=puppet())
    golden("runs/crash", shown("- call: die", "--protocol", "2025-11-25"))


def test_the_rerun_command_reproduces_the_failure_with_a_trace():
    report = play("- {call: setting, expect: {$.text: a}}", "--target", PUPPET, "--env", "ANSWER=b c")
    again = wirelab(*shlex.split(report["cases"][1]["rerun"])[1:], "--json", "-")
    assert again.json["findings"] == report["findings"][1:]
    assert '"text": "b c"' in again.err


def test_a_server_that_will_not_start_is_one_error():
    write_lab(mine={"stdio": {"command": ["${python}", "-c", "raise SystemExit('no module named config')"]}})
    for name in ("first", "second"):
        write_scenario("- list: tools", name=name)
    ran = wirelab("run", "scenarios", "--json", "-")
    assert (ran.status, len(ran.json["findings"])) == (3, 1)
    golden("runs/will-not-start", ran.err)


def test_no_step_passes_because_the_server_was_never_there():
    report = play("- {call: a, outcome: disconnected}", "--target", "no-such-program --flag")
    assert (report["exit_status"], set(verdicts(report).values())) == (3, {"error"})


@pytest.mark.parametrize("fault", ["log-during-call", "is-error-is-text", "output-mistyped", "id-changes-type"])
def test_the_protocols_rules_hold_under_any_scenario(fault):
    write_lab(mine=broken("stdio", stdio=fault))
    steps = """
        - {call: add, with: {a: 1, b: 2}}
        - raw: '{"jsonrpc": "2.0", "id": "7", "method": "ping"}'
    """
    report = play(steps, "--protocol", "2025-11-25")
    assert report["exit_status"] == 1
    assert all(finding["spec"] for finding in report["findings"])
    ignoring = [word for rule in rules(report) for word in ("--ignore", rule)]
    assert_passed(play(steps, "--protocol", "2025-11-25", *ignoring))


@pytest.mark.parametrize(
    ("env", "revisions"),
    [
        ({}, ["2025-11-25", "2026-07-28"]),
        ({"ERA": "stateless"}, ["2026-07-28"]),
        ({"ERA": "handshake"}, ["2025-11-25"]),
        ({"ERA": "handshake", "REVISION": "2024-11-05"}, ["2024-11-05"]),
        ({"ERA": "handshake", "IGNORE": "server/discover"}, ["2025-11-25"]),
    ],
)
def test_the_revisions_that_a_server_speaks_are_found(env, revisions):
    write_lab(mine=puppet(**env))
    report = play("- call: setting")
    assert_passed(report)
    assert [case["revision"] for case in report["cases"]] == revisions


def test_a_revision_that_the_server_lacks_is_unsupported():
    write_lab(mine=puppet(ERA="handshake", REVISION="2025-06-18"))
    report = play("- call: setting", "--protocol", "all")
    assert_passed(report)
    assert list(verdicts(report).values()) == ["unsupported"] * 2 + ["passed"] + ["unsupported"] * 2


def test_a_run_in_which_nothing_executed_does_not_pass():
    write_lab(mine=puppet())
    report = play("- call: setting", head="needs: [http]")
    assert report["exit_status"] == 1
    assert {case["reason"] for case in report["cases"]} == {"the scenario needs http"}


def test_a_secret_reaches_no_report(monkeypatch):
    monkeypatch.setenv("CI_TOKEN", "s3cr3t/t0ken")
    write_lab({"ci": {"token": "${env.CI_TOKEN}"}}, mine=broken("streamable-http"))
    steps = '- {call: echo, as: ci, with: {text: "${env.CI_TOKEN} k3y-v4lue"}, expect: {$.text: other}}'
    flags = ["--trace", "--header", "X-Api-Key: k3y-v4lue", "--html", "r.html", "--junit", "r.xml"]
    everything = str(play(steps, *flags)) + Path("r.html").read_text() + Path("r.xml").read_text()
    assert "authorization" in everything
    assert "s3cr3t" not in everything
    assert "k3y-v4lue" not in everything


def test_a_servers_text_cannot_steer_the_terminal():
    write_lab(mine=puppet(ANSWER="\x1b]0;title\x07\x9b2J\u202e"))
    command = [
        sys.executable,
        "-m",
        "wirelab",
        "run",
        write_scenario("- {call: setting, expect: {$.text: a}}"),
        "--trace",
    ]
    ran = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert ran.returncode == 1
    assert "title" in ran.stdout
    assert not set(ran.stdout + ran.stderr) & set("\x1b\x07\x9b\u202e")


def test_an_opening_list_of_tools_that_never_comes_fails_the_case():
    write_lab(mine=puppet(IGNORE="tools/list"))
    report = play("- {call: setting, timeout: 60}", "--protocol", "2025-11-25", "--timeout", "1")
    assert (report["exit_status"], rules(report)) == (1, ["tools-unlisted"])
