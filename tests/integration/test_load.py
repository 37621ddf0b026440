"""`wirelab load`, under real Locust. Each case costs a start of Locust, so a test checks several things at once."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.servers.load_target import ECHO, STALL_SECONDS, load_target
from tests.support import free_port, wait_until
from tests.support.cli import wirelab
from tests.support.labs import broken, puppet, rules, verdicts, write_lab, write_scenario
from wirelab._util import limits

pytestmark = pytest.mark.usefixtures("empty_folder")

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"


@pytest.fixture
def target():
    with load_target() as served:
        write_lab(mine={"streamable-http": {"url": served.url}})
        yield served


def load(steps, *flags, protocol=HANDSHAKE):
    """The report, with what the console showed under "console"."""
    chosen = ["--protocol", protocol] if protocol else []
    ran = wirelab("load", write_scenario(steps), "--users", 2, "--duration", 0.3, *chosen, "--json", "-", *flags)
    assert ran.out, ran.err
    assert ran.status == ran.json["exit_status"]
    return ran.json | {"console": ran.err}


def test_every_transport_and_era_side_by_side():
    write_lab(mine=broken())
    report = load(ECHO, "--html", "load.html", protocol=None)
    labels = [f"stdio,{HANDSHAKE}", f"stdio,{STATELESS}", f"sse,{HANDSHAKE}"]
    labels += [f"streamable-http,{HANDSHAKE}", f"streamable-http,{STATELESS}"]
    assert verdicts(report) == dict.fromkeys(labels, "passed"), report["console"]
    assert (report["format"], report["exit_status"]) == (1, 0)
    for case in report["cases"]:
        assert (case["failures"], case["connections"], case["warm_up_calls"]) == (0, 2, 2)
        assert case["calls"] == case["samples"] + 2
        assert list(case["latency_ms"]) == ["p50", "p95", "p99", "max"]
        assert case["server"]["cpu_ms_per_call"] is not None and case["server"]["peak_memory_mib"] > 1
    page = Path("load.html").read_text(encoding="utf-8")
    assert all(label in page and label in report["console"] for label in labels)
    assert "<polyline" in page and "src=" not in page and "<link" not in page


def test_workers_share_the_users_and_the_rate_and_end_their_sessions(target):
    report = load(ECHO, "--workers", 2, "--users", 4, "--rate", 30, "--duration", 1, "--max-p95", 60_000)
    [case] = report["cases"]
    assert case["verdict"] == "passed", report["console"]
    assert case["calls"] == len(target.calls) == 30 - case["missed_iterations"]
    assert case["samples"] + case["warm_up_calls"] == 30
    assert case["connections"] == 4
    assert sorted(target.ended) == sorted(target.opened)


def test_a_tool_error_a_wrong_value_and_a_reply_lost_at_the_very_end_fail(target):
    target.trips = ["tool error", "tool error", "wrong value", "lose"]
    write_lab({"me": {"token": "a-secret-token"}}, mine={"streamable-http": {"url": target.url}})
    report = load(ECHO, "--users", 5, "--as", "me", "--timeout", 3, "--html", "load.html")
    [case] = report["cases"]
    assert (report["exit_status"], case["verdict"], case["failures"]) == (1, "failed", 4)
    assert case["calls"] == len(target.calls)
    assert {cause["cause"]: cause["count"] for cause in case["causes"]} == {
        "tool-error: the tool reported an error: no luck with Bearer [redacted]": 2,
        "expect $.text failed": 1,
        "timeout: no reply came within # s": 1,
    }
    assert "a-secret-token" not in json.dumps(report) + Path("load.html").read_text(encoding="utf-8")
    assert "scenarios/flow.mcp.yaml:6" in report["console"]


def test_another_users_answer_fails():
    write_lab(mine=broken("streamable-http", http="crossed-replies"))
    steps = """
    - call: slow
      with: {label: "${run.id}", seconds: 1, steps: 1}
      expect: {$.text: "${run.id}"}
    """
    report = load(steps, "--users", 3)
    assert report["exit_status"] == 1
    assert [cause["cause"] for cause in report["cases"][0]["causes"]] == ["expect $.text failed"]


def test_at_a_rate_a_stall_delays_all_that_fell_due_during_it(target):
    target.trips = [None, "stall"]
    report = load(ECHO, "--users", 1, "--rate", 50, "--duration", STALL_SECONDS * 1.2, "--max-p95", 200)
    # Timed from when it was sent, only one call in sixty would be slow.
    assert report["cases"][0]["latency_ms"]["p50"] > 200
    assert "max-p95" in rules(report) or "the generator's doing" in report["gaps"][0]["cause"]


def test_a_p95_of_two_calls_is_incomplete_and_a_rule_can_be_ignored(target):
    target.trips = ["id as text"]
    report = load(ECHO, "--users", 1, "--rate", 2, "--duration", 1, "--max-p95", 60_000, "--ignore", "reply-id")
    assert (report["exit_status"], report["seen"]) == (4, [f"{len(target.calls)} calls"])
    assert "INCOMPLETE" in report["console"] and "needs 20 timed calls" in report["gaps"][0]["cause"]


def test_more_users_than_the_rate_needs_do_not_hide_a_stall_as_warm_up(target):
    report = load(ECHO, "--users", 20, "--rate", 20, "--duration", 1, "--reconnect", 1)
    [case] = report["cases"]
    assert case["warm_up_calls"] <= 2 and case["samples"] == case["calls"] - case["warm_up_calls"]
    assert sorted(target.ended) == sorted(target.opened)


def test_https_with_a_trusted_certificate_only(monkeypatch, empty_folder):
    with load_target(empty_folder / "target.pem") as served:
        refused = load(ECHO, "--target", served.url, protocol=STATELESS)
        assert refused["exit_status"] == 3 and "TLS with 127.0.0.1" in refused["console"]
        monkeypatch.setenv("SSL_CERT_FILE", str(empty_folder / "target.pem"))
        report = load(ECHO, "--target", served.url, protocol=STATELESS)
    assert report["exit_status"] == 0, report["console"]
    assert report["cases"][0]["calls"] == len(served.calls) > 0


def test_stdio_users_are_capped_and_their_processes_end(monkeypatch):
    monkeypatch.setattr(limits, "LOAD_STDIO_USERS", 3)
    write_lab(mine=puppet())
    before = set(psutil.Process().children(recursive=True))
    report = load("- call: clock", "--users", 50)
    assert (report["exit_status"], report["cases"][0]["connections"]) == (0, 3)
    assert "stdio is capped at 3 users, not 50" in report["console"]
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_server_that_is_not_there_is_one_error_with_a_report():
    report = load(ECHO, "--target", f"http://127.0.0.1:{free_port()}/mcp")
    assert (report["exit_status"], rules(report)) == (3, ["unreachable"])
    assert (report["cases"][0]["verdict"], report["cases"][0]["calls"]) == ("error", 0)


def test_a_scenario_that_acts_on_its_server_is_not_played():
    write_lab(mine=puppet())
    report = load("- service: restart")
    assert set(verdicts(report).values()) == {"unsupported"} and report["exit_status"] != 0


@pytest.mark.parametrize(
    "flag", ["--users=0", "--duration=nan", "--duration=inf", "--rate=0", "--max-failures=101", "--workers=-1"]
)
def test_a_number_that_makes_no_sense_is_refused(flag):
    ran = wirelab("load", write_scenario(ECHO), flag)
    assert ran.status == 2 and flag.partition("=")[0] in ran.err


@pytest.mark.parametrize(("mishap", "rule"), [("Ctrl-C", "interrupted"), ("a killed generator", "generator")])
def test_a_test_that_is_cut_short_fails_and_keeps_its_report(target, mishap, rule):
    arguments = ["load", write_scenario(ECHO), "--protocol", HANDSHAKE, "--duration", "600", "--json", "report.json"]
    with subprocess.Popen([sys.executable, "-m", "wirelab", *arguments], stderr=subprocess.PIPE) as command:
        try:
            wait_until(lambda: target.calls or command.poll() is not None)
            [generator] = psutil.Process(command.pid).children()
            command.send_signal(signal.SIGINT) if mishap == "Ctrl-C" else generator.kill()
            assert b"Traceback" not in command.communicate(timeout=90)[1]
        finally:
            command.kill()
    report = json.loads(Path("report.json").read_bytes())
    assert command.returncode != 0 and rule in rules(report)
    assert not generator.is_running()
    assert mishap != "Ctrl-C" or sorted(target.ended) == sorted(target.opened)


@pytest.mark.parametrize(("dies", "verdict"), [(True, "failed"), (False, "passed")])
def test_allowed_failures_do_not_excuse_a_server_that_is_gone(target, dies, verdict):
    def hang_up(_):
        if dies:
            target.shutdown()
            target.socket.close()
        return [None]

    target.trips = [None, hang_up]
    report = load(ECHO, "--users", 1, "--duration", 1, "--max-failures", 99)
    [case] = report["cases"]
    assert case["failures"] and case["verdict"] == verdict, report["console"]
    assert [one["rule"] for one in report["findings"] if one["level"] == "fail"] == ["server-gone"] * dies


def load_with_hangs(scenario):
    Path("hangs.mcp.yaml").write_text(f"scenario: Hangs\nserver: mine\n{scenario}")
    flags = "--protocol", HANDSHAKE, "--users", 1, "--duration", 0.5, "--timeout", 0.7, "--max-failures", 99
    ran = wirelab("load", "hangs.mcp.yaml", *flags, "--json", "-")
    assert ran.json["cases"][0]["failures"], ran.err
    return [
        (one["rule"], one["message"].rpartition("allows: ")[2])
        for one in ran.json["findings"]
        if one["level"] == "fail"
    ]


STEPS = "steps: [{call: echo, with: {text: hi}}]"


@pytest.mark.parametrize(
    ("scenario", "trips", "stuck"),
    [
        (STEPS, [None, *["lose"] * 100], "'call echo'"),
        (STEPS, [None, *["lose all"] * 100], "tools/list"),
        (f"setup: [{{call: echo, with: {{text: a}}}}]\n{STEPS}", [None, None, *["lose"] * 100], "'setup: call echo'"),
        (STEPS, [None, *["lose"] * 3], None),
    ],
    ids=["a step", "the listing too", "the set-up", "it recovers"],
)
def test_allowed_failures_do_not_excuse_a_server_that_is_stuck(target, scenario, trips, stuck):
    target.trips = trips
    assert load_with_hangs(scenario) == [("server-gone", f"{stuck} timed out 3 times in a row")] * bool(stuck)


def test_a_few_rows_that_hang_are_no_stuck_server(target):
    target.trips = [None, "lose"]  # whichever rows the load itself meets
    rows = ", ".join(f"{{text: {text}}}" for text in ["hang"] * 3 + ["hi"] * 5)
    assert load_with_hangs(f"each: [{rows}]\nsteps: [{{call: echo, with: {{text: '${{text}}'}}}}]") == []


def test_ctrl_c_while_a_stuck_server_is_tried_still_gives_the_report(target, monkeypatch):
    monkeypatch.setattr("wirelab.load.survival.VirtualUser.iterate", lambda _: signal.raise_signal(signal.SIGINT))
    target.trips = [None, "lose"]
    assert [rule for rule, _ in load_with_hangs(STEPS)] == ["interrupted"]
