"""`--client sdk`: the official client gets the answers that ours does."""

import pytest

from tests.support import ROOT, free_port
from tests.support.demo_process import demo_url
from tests.support.labs import assert_passed, broken, play, puppet, rules, verdicts, write_lab
from wirelab.program.loader import load_scenarios
from wirelab.program.runner.cases import play_case, wire_connections
from wirelab.program.runner.comparison import describe, differing_places
from wirelab.program.runner.engine import Runner
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.sdk_client import blocking
from wirelab.sdk_client.session import sdk_connections

pytestmark = pytest.mark.usefixtures("empty_folder")

SDK = ("--client", "sdk")
ADD = "- call: add\n  with: {a: 2, b: 3}\n  expect:\n    $.json.sum: 5"


@pytest.mark.parametrize("transport", ["sse", "streamable-http"])
def test_both_clients_get_the_same_answers_from_the_showcase(transport):
    played = set()
    with demo_url("showcase", transport) as url, Labs() as labs:
        jobs = [labs.job(scenario, Aim([url])) for scenario in load_scenarios([ROOT / "scenarios" / "showcase"])]
        for case in Runner().plan(jobs):
            theirs = play_case(case, sdk_connections)
            if theirs.record.verdict != "unsupported":
                both = [play_case(case, wire_connections), theirs]
                assert [one.record.verdict for one in both] == ["passed"] * 2, [one.findings for one in both]
                assert describe([*differing_places(both).differing], both) == []
                assert '"name":"wirelab"' not in "".join(frame.text for frame in theirs.record.frames)
                played.add(case.job.scenario.name.removeprefix("showcase/"))
    assert played >= {"content", "headers", "interaction"}


def test_it_plays_every_transport_and_revision():
    write_lab(mine=broken())
    report = play(
        f"{ADD}\n- call: fail\n  outcome: tool-error\n- call: none\n  outcome: rpc-error", *SDK, "--protocol=all"
    )
    assert_passed(report)
    assert list(verdicts(report).values()) == ["passed"] * 14
    assert "no protocol rule was checked" in report["console"]


def test_it_misses_what_ours_sees_and_its_own_refusal_fails_the_step():
    write_lab(mine=broken("stdio", "sse", stdio="log-during-call", sse="output-mistyped"))
    flags = ["--protocol=2025-11-25"]
    assert "stdout-noise" in rules(play(ADD, *flags))
    report = play(ADD, *flags, *SDK)
    assert verdicts(report) == {"stdio,2025-11-25": "passed", "sse,2025-11-25": "failed"}
    assert "the SDK's client refused" in report["console"] and "--client sdk" in report["cases"][1]["rerun"]


def test_a_denial_keeps_its_http_status():
    server = broken("sse", "streamable-http")
    for endpoint in server.values():
        endpoint["command"] += " --token right-token"
    write_lab({"good": {"token": "right-token"}, "bad": {"token": "wrong-token"}}, mine=server)
    denied = "- list: tools\n  as: bad\n  outcome: http-error\n  expect:\n    $.http.status: 401"
    assert_passed(play(f"{ADD}\n  as: good\n{denied}", *SDK))


@pytest.mark.parametrize("step", ["call: die\n  outcome: disconnected", "call: hang\n  outcome: timeout"])
def test_no_reply(step):
    write_lab(mine=puppet())
    timeout = 0.2 if "hang" in step else 60
    assert_passed(play(f"- list: tools\n- {step}\n  timeout: {timeout}", *SDK, "--protocol=2025-11-25"))


@pytest.mark.parametrize("step", ["raw: x", "service: kill", "{call: hang, fault: {kind: cut}}"])
def test_what_it_cannot_play_is_unsupported_and_does_not_pass(step):
    write_lab(mine=puppet())
    report = play(f"- {step}", *SDK)
    assert (report["exit_status"], set(verdicts(report).values())) == (1, {"unsupported"})
    assert "the SDK's client cannot" in report["console"]


def test_a_server_that_is_not_there():
    write_lab(mine={"sse": {"url": f"http://127.0.0.1:{free_port()}/sse"}})
    assert play(ADD, *SDK)["exit_status"] == 3


def test_a_reply_that_comes_before_the_caller_waits_is_kept(monkeypatch):
    schedule = blocking.asyncio.run_coroutine_threadsafe

    def finished_at_once(work, loop):
        future = schedule(work, loop)
        future.result()
        return future

    monkeypatch.setattr(blocking.asyncio, "run_coroutine_threadsafe", finished_at_once)
    write_lab(mine=puppet())
    assert_passed(play("- call: setting", *SDK, "--protocol=2025-11-25"))
