"""One user of a load test, played an iteration at a time. This needs no Locust."""

import gzip
import json
import time
from contextlib import ExitStack, closing

import pytest

from tests.servers.load_target import ECHO, load_target
from tests.support.cli import wirelab
from tests.support.labs import PUPPET, write_scenario
from wirelab.lab.connector import Connector
from wirelab.lab.identities import Identity
from wirelab.lab.targets import parse_target
from wirelab.load.tally import TallyMeter
from wirelab.load.virtual_user import CallCounter, VirtualUser, watch_for_strays
from wirelab.program.loader import load_scenario
from wirelab.protocol.session import opening
from wirelab.protocol.session.plain_call import PlainCall
from wirelab.protocol.transports.base import Address


@pytest.fixture
def target():
    with load_target() as served:
        yield served


@pytest.fixture
def user(empty_folder, target):
    """Makes a player, and gives it with its tally. Its server is `target` unless a command is given."""

    def make(steps=ECHO, command=None, env=None, revision="2025-11-25", **settings):
        address = Address("streamable-http", target.url)
        if command:
            address = Address("stdio", command=parse_target(command).endpoints[0].command, env=env or {})
        scenario, meter, connector = load_scenario(write_scenario(steps)), TallyMeter(), Connector(address, **settings)
        watch_for_strays(connector, meter, scenario)
        player = VirtualUser(scenario, connector, revision, meter)
        stack.callback(player.connections.close)
        return player, meter.tally

    with ExitStack() as stack:
        yield make


def play(player, iterations):
    for _ in range(iterations):
        player.iterate()


def test_a_list_of_tools_that_never_comes_is_a_failure(user):
    player, tally = user("- call: setting", PUPPET, {"IGNORE": "tools/list"}, timeout=0.5)
    play(player, 1)
    assert (tally.calls, tally.failures) == (0, 1)


def test_one_connection_serves_every_iteration_and_the_first_is_warm_up(user, target):
    player, tally = user(ECHO * 2)
    play(player, 5)
    assert (tally.calls, tally.failures, len(target.calls), len(target.opened)) == (10, 0, 10, 1)
    assert (tally.warm_up.samples, tally.latency().samples, tally.connecting.samples) == (2, 8, 1)


@pytest.mark.parametrize(
    ("trip", "cause", "connections"),
    [
        ("tool error", "tool-error: the tool reported an error", 1),
        ("wrong value", "expect $.text failed", 1),
        ("id as text", "the request id # (integer) was answered as", 1),
        ("isError as text", "the tools/call result breaks the # schema at result.isError", 1),
        ("other id", "no valid reply: the reply to request # has the id #", 2),
        ("hang up", "disconnected: the server dropped the connection", 2),
        ("lose", "timeout: no reply came", 2),
    ],
)
def test_one_bad_answer_is_one_failure_and_a_break_is_mended(user, target, trip, cause, connections):
    target.trips = [None, None, trip]
    player, tally = user(ECHO + "  timeout: 2")
    play(player, 6)
    [problem] = tally.problems.values()
    assert problem.cause.startswith(cause)
    assert (tally.calls, tally.failures, len(target.opened)) == (6, 1, connections)
    assert len(target.ended) == connections - 1


def head(body, *fields, status=200, kind="application/json"):
    lines = [f"HTTP/1.1 {status} X", f"content-type: {kind}", f"content-length: {len(body)}", *fields]
    return "\r\n".join([*lines, "\r\n"]).encode()


def whole(body, *fields, **settings):
    return [head(body, *fields, **settings) + body]


def edited(old, new):
    return lambda body: whole(body.replace(old, new, 1))


# Each with the failures that it is.
RESPONSES = {
    "at once": (whole, 0),
    "in three pieces": (lambda body: [head(body), body[:9], body[9:]], 0),
    "a split head": (lambda body: [head(body)[:20], head(body)[20:] + body], 0),
    "an interim response": (lambda body: [b"HTTP/1.1 100 Continue\r\n\r\n", *whole(body)], 0),
    "compressed": (lambda body: whole(gzip.compress(body), "content-encoding: gzip"), 0),
    "as an event": (lambda body: whole(b"data: %b\n\n" % body, kind="text/event-stream"), 0),
    "a cookie": (lambda body: whole(body, "set-cookie: a=b"), 0),
    "then closed": (lambda body: [*whole(body, "connection: close"), None], 0),
    "more follows": (lambda body: [head(body) + body + b"junk"], 0),
    "a session that ends": ("forget session", 0),
    "cut short": (lambda body: [head(body), body[:9], None], 1),
    "only a head": (lambda body: [head(body)], 1),
    "as text": (lambda body: whole(body, kind="text/plain"), 1),
    "status 500": (lambda body: whole(body, status=500), 1),
    "not HTTP": (lambda body: [b"hello\r\n\r\n" + body], 1),
    "not JSON": (edited(b"{", b"<"), 1),
    "no version": (edited(b'"2.0"', b'"1.0"'), 1),
    "also an error": (edited(b"{", b'{"error": {"code": 1, "message": "no"}, '), 1),
    "also a null error": (edited(b"{", b'{"error": null, '), 1),
    "too deep": (edited(b"{", b'{"deep": %b, ' % (b"[" * 5000 + b"]" * 5000)), 1),
    **{how: (how, 1) for how in ("tool error", "wrong value", "other id", "id as text", "isError as text", "hang up")},
}
CHAINED = (
    ECHO
    + """  timeout: 1
  capture: {said: $.text}
- {call: echo, timeout: 1, with: {text: "${said}"}, expect: {$.text: "${run.id}"}}
"""
)


@pytest.mark.parametrize("name", RESPONSES)
def test_the_short_way_judges_as_the_usual_one_and_sends_nothing_twice(user, target, monkeypatch, name):
    def outcome():
        target.calls, target.opened, target.trips = [], [], [None] * 4 + [how]
        player, tally = user(CHAINED)
        play(player, 5)
        causes = [problem.cause for problem in tally.problems.values()]
        return tally.failures, tally.calls, len(target.calls), causes, tally.latency().samples, len(target.opened)

    (how, failures), taken, send = RESPONSES[name], [], PlainCall.send
    monkeypatch.setattr(PlainCall, "send", lambda *given: taken.append(send(*given)) or taken[-1])
    short = outcome()
    assert len(taken) > 2 and all(taken[:3])
    monkeypatch.setattr(PlainCall, "after", lambda *_: None)
    assert short == outcome() and short[:2] == (failures, short[2])


def test_a_session_that_the_server_ends_is_renewed(user, target):
    target.trips = [None, None, "forget session"]
    player, tally = user(ECHO)
    play(player, 6)
    assert (tally.calls, tally.failures, len(target.opened)) == (6, 0, 2)


@pytest.mark.parametrize(
    ("trip", "outcome", "rules"), [("code as text", "rpc-error", ["envelope"]), ("id as float", "ok", [])]
)
def test_an_envelope_is_judged_as_run_judges_it(user, target, trip, outcome, rules):
    steps = f"- call: echo\n  with: {{text: a}}\n  outcome: {outcome}"
    target.trips = [trip, trip]
    player, tally = user(steps)
    play(player, 1)
    ran = wirelab("run", write_scenario(steps), "--target", target.url, "--protocol", "2025-11-25", "--json", "-")
    assert [problem.rule for problem in tally.problems.values()] == rules
    assert [finding["rule"] for finding in ran.json["findings"] if finding["level"] == "fail"] == rules


RESULTS = {
    "output-schema": {"content": [], "structuredContent": {"count": "three"}},
    "message-shape": {"content": [{"type": "text"}], "structuredContent": {"count": 3}},
    "not-base64": {
        "content": [{"type": "image", "mimeType": "image/png", "data": "?"}],
        "structuredContent": {"count": 3},
    },
    "structured-only": {"content": [], "structuredContent": {"count": 3}},
    None: {"content": [{"type": "text", "text": '{"count": 3}'}], "structuredContent": {"count": 3}},
}


@pytest.mark.parametrize("rule", RESULTS)
def test_a_result_is_judged_as_run_judges_it_however_many_sound_ones_came_first(user, target, rule):
    def answer(result):
        return lambda body: whole(json.dumps(json.loads(body) | {"result": result}).encode())

    steps, schema = "- {call: echo, with: {text: a}}", {"type": "object", "properties": {"count": {"type": "integer"}}}
    target.tools = [
        {"name": "echo", "description": "Counts", "inputSchema": {"type": "object"}, "outputSchema": schema}
    ]
    target.trips = [answer(RESULTS[None])] * 12 + [answer(RESULTS[rule])] * 3
    player, tally = user(steps)
    play(player, 14)
    ran = wirelab("run", write_scenario(steps), "--target", target.url, "--protocol", "2025-11-25", "--json", "-")
    under_load = [(problem.rule, problem.count, problem.is_failure) for problem in tally.problems.values()]
    assert under_load == [(found["rule"], 2, found["level"] == "fail") for found in ran.json["findings"]]
    assert [problem[0] for problem in under_load] == ([rule] if rule else [])


def test_in_a_batch_of_replies_only_the_bad_one_fails(empty_folder, target):
    target.trips, meter = [None, None, "id as text"], TallyMeter()
    counter, connector = CallCounter(meter, batch=16), Connector(Address("streamable-http", target.url))
    user = VirtualUser(load_scenario(write_scenario(ECHO)), connector, "2025-11-25", meter, counter=counter)
    with closing(user.connections):
        play(user, 20)
    counter.flush()
    assert (meter.tally.calls, meter.tally.failures) == (20, 1)


def test_a_failed_step_ends_only_its_own_iteration(user, target):
    target.trips = ["wrong value"]
    player, tally = user(ECHO * 2)
    play(player, 2)
    assert [(step.calls, step.failures) for step in tally.steps.values()] == [(2, 1), (1, 0)]


def test_a_known_failure_is_noted_but_not_counted(user, target):
    target.trips = ["tool error"]
    player, tally = user(ECHO + "  known: it is flaky")
    play(player, 2)
    assert (tally.failures, [problem.known for problem in tally.problems.values()]) == (0, [True])


def test_a_first_iteration_that_comes_late_in_the_test_is_no_warm_up(user):
    player, tally = user()
    player.iterate(may_warm_up=False)
    assert (tally.warm_up.samples, tally.latency().samples) == (0, 1)


def test_lateness_is_added_to_the_first_call_alone(user):
    player, tally = user(ECHO * 2)
    player.iterate()
    player.iterate(late=600)
    first, second = (step.latency.summary()["max"] for step in tally.steps.values())
    assert first >= 600_000 > second


@pytest.mark.parametrize(("revision", "connections"), [("2025-11-25", 3), ("2026-07-28", 1)])
def test_a_sessions_log_level_does_not_reach_the_next_iteration(user, revision, connections):
    player, tally = user(ECHO + "  log_level: debug", revision=revision)
    play(player, 3)
    assert (tally.connecting.samples, tally.failures) == (connections, 0)


def test_a_token_is_renewed_on_the_same_connection(user, target):
    identities = {"me": Identity("me", {"claims": {"sub": "me"}})}
    player, tally = user(identities=identities, identity="me", issuer_url=target.origin)
    for _ in range(3):
        player.iterate()
        time.sleep(0.15)  # past the time to renew one of the target's tokens
    assert (len(set(target.calls)), len(target.opened), tally.failures) == (3, 1, 0)


def test_a_stdio_server_that_dies_is_started_again_and_its_stderr_kept(user):
    player, tally = user("- call: die", PUPPET)
    play(player, 2)
    [problem] = tally.problems.values()
    assert (tally.failures, tally.connecting.samples, tally.latency().samples) == (2, 2, 0)
    assert "the puppet died" in problem.log


def test_junk_on_stdout_is_a_failure(user, empty_folder):
    (empty_folder / "noisy.py").write_text(f"import os; print('hello', flush=True); os.system({PUPPET!r})")
    player, tally = user("- call: clock", "noisy.py")
    play(player, 1)
    assert [problem.rule for problem in tally.problems.values()] == ["stdout-noise"]


def test_a_slow_start_is_no_failure(user, empty_folder, monkeypatch):
    monkeypatch.setattr(opening, "SILENCE_SECONDS", 0.1)
    (empty_folder / "slow.py").write_text(f"import os, time; time.sleep(0.4); os.system({PUPPET!r})")
    player, tally = user("- call: clock", "slow.py", revision="2026-07-28")
    play(player, 1)
    assert (tally.calls, tally.problems) == (1, {})
