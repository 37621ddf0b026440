"""The gates of `wirelab load` on real servers, each with a fault so large that no noise can hide it."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.servers.load_target import ECHO, load_target
from tests.support import ROOT, free_port, wait_until
from tests.support.cli import wirelab
from tests.support.deployed import HANDSHAKE, STATELESS, replica, write_deployed
from tests.support.docs import commands, names
from tests.support.labs import PUPPET, puppet, write_scenario
from tests.support.node_tools import node_tool
from wirelab.load import case_load

pytestmark = pytest.mark.usefixtures("empty_folder")

MEMORY_SERVERS = ROOT / "tests/servers/memory_servers.py"
MEMORY_GATE = ["--protocol", HANDSHAKE, "--users", 1, "--duration", 2, "--max-memory-growth", 2]
WHOAMI = "- call: whoami\n  with: {seconds: 0.02}"


def waiting(flags):
    return replica(command="${python} -S waiting_server.py --port ${port} " + flags)


@pytest.fixture(autouse=True)
def lab(empty_folder):
    shutil.copy(ROOT / "benchmarks/programs/waiting_server.py", empty_folder)
    servers = {
        "mine": waiting("--ms 5"),
        "slow": waiting("--ms 150"),
        "narrow": waiting("--ms 50 --slots 2"),
        "calls": waiting("--ms 5 --leak tools/call"),
        "sessions": waiting("--ms 5 --leak initialize"),
        "cache": waiting("--ms 5 --leak tools/call --keep 30"),
        "pair": replica(replicas=2),
        "single": replica(),
        "piped": puppet(),
    }
    write_deployed(servers=servers)


def load(flags, steps=ECHO, protocol=HANDSHAKE):
    """The exit status, the cases by target, and the rules that failed by target."""
    ran = wirelab("load", write_scenario(steps), "--protocol", protocol, "--json", "-", *flags.split())
    assert ran.out, ran.err
    Path("report.json").write_text(ran.out)
    cases = {case["target"]: case for case in ran.json["cases"]}
    failed = [one for one in ran.json["findings"] if one["level"] == "fail"]
    rules = {name: {one["rule"] for one in failed if one["case"] == case["id"]} for name, case in cases.items()}
    return ran.status, cases, rules


def test_a_slower_build_fails_beside_the_first_and_against_its_report():
    flags = "--users 4 --duration 1 --max-regression 100"
    status, cases, rules = load(f"--target mine --target slow {flags} --html page.html --markdown page.md")
    assert (status, rules) == (1, {"mine": set(), "slow": {"max-regression"}})
    found = cases["slow"]["regression"]
    assert 1 < found["low"] <= found["ratio"] <= found["high"] and len(found["rounds"]) >= 10
    assert "<circle" in Path("page.html").read_text() and "95% interval" in Path("page.md").read_text()
    Path("report.json").rename("both.json")

    # A target that the report lacks is held to its first.
    status, _, rules = load(f"--target narrow --target slow --baseline both.json {flags} --duration 2")
    assert (status, rules) == (1, {"narrow": {"max-regression"}, "slow": set()})
    assert "weaker" in Path("report.json").read_text()
    refused = wirelab("load", write_scenario(ECHO), "--baseline", "both.json", "--max-regression", 10)
    assert (refused.status, "give --users 4" in refused.err) == (2, True)


def test_leaks_per_call_and_per_session_fail_and_a_cache_does_not():
    flags = "--users 4 --duration 3 --max-memory-growth 0.5"
    _, cases, rules = load(f"--target calls --target sessions --target cache {flags}")
    assert rules == {"calls": {"max-memory-growth"}, "sessions": set(), "cache": set()}
    assert all(point["memory_mib"] > 1 for point in cases["calls"]["timeline"])
    assert any("cpu_percent" in point for point in cases["calls"]["timeline"])
    status, cases, rules = load(f"--target sessions --reconnect 2 {flags}")
    assert (status, rules) == (1, {"sessions": {"max-memory-growth"}})
    assert cases["sessions"]["connections"] >= cases["sessions"]["calls"] / 2


def test_a_leak_in_a_worker_that_starts_at_the_first_call_fails():
    command = shlex.join([sys.executable, str(MEMORY_SERVERS), "worker"])
    ran = wirelab("load", write_scenario(ECHO), "--target", command, *MEMORY_GATE)
    assert (ran.status, "max-memory-growth" in ran.out) == (1, True), ran.out


def test_the_memory_of_a_client_of_docker_is_not_taken_for_the_servers(empty_folder):
    client = empty_folder / "docker"
    client.write_text(f"#!/bin/sh\n{PUPPET}\n")
    client.chmod(0o755)
    ran = wirelab("load", write_scenario("- call: clock"), "--target", f"{client} run -i image", *MEMORY_GATE)
    assert (ran.status, "runs behind `docker`" in ran.out) == (4, True), ran.out


def test_the_memory_behind_a_url_counts_only_if_the_listener_is_the_server():
    port = free_port()
    with load_target() as served:
        command = [sys.executable, MEMORY_SERVERS, "proxy", str(port), str(served.server_port)]
        with subprocess.Popen(command) as proxy:
            try:
                wait_until(lambda: psutil.Process(proxy.pid).net_connections())
                behind = wirelab("load", write_scenario(ECHO), "--target", f"http://127.0.0.1:{port}/mcp", *MEMORY_GATE)
            finally:
                proxy.kill()
        direct = wirelab("load", write_scenario(ECHO), "--target", served.url, *MEMORY_GATE, "--max-memory-growth", 500)
    assert (behind.status, f"connects to 127.0.0.1:{served.server_port}" in behind.out) == (4, True), behind.out
    assert direct.status == 0, direct.out


def test_a_sound_node_server_is_not_blamed_for_its_garbage():
    command, steps = shlex.join(node_tool("mcp-server-everything")), "- {call: echo, with: {message: hello}}"
    ran = wirelab("load", write_scenario(steps), "--target", command, *MEMORY_GATE)
    assert ran.status == 0 or (ran.status, "garbage that node" in ran.out) == (4, True), ran.out


def test_the_capacity_is_no_more_than_the_server_can_serve():
    status, cases, _ = load("--target narrow --find-capacity --users 30 --duration 1 --max-p95 echo=2000")
    case = cases["narrow"]
    assert status == 0 and 0 < case["capacity_per_second"] == case["rate"] < 40 * 1.25
    assert {trial["kept"] for trial in case["trials"]} == {True, False}


def test_a_server_that_keeps_no_rate_has_no_capacity():
    status, cases, rules = load("--target slow --find-capacity --users 4 --duration 0.5 --rate 8 --max-p95 1")
    assert (status, cases["slow"]["capacity_per_second"], "capacity" in rules["slow"]) == (1, 0, True)


def test_a_rolling_restart_loses_nothing_and_a_single_replica_fails():
    flags = "--target pair --target single --users 4 --duration 1 --disrupt restart --html page.html"
    status, cases, rules = load(flags, WHOAMI, STATELESS)
    assert (status, rules["pair"], "disruption" in rules["single"]) == (1, set(), True)
    told = [(one["replica"], one["lost_calls"], one["recovery_seconds"]) for one in cases["pair"]["disruptions"]]
    assert told == [(1, 0, 0), (2, 0, 0)]
    [lost] = cases["single"]["disruptions"]
    assert lost["lost_calls"] == cases["single"]["failures"] > 0 and "recovery_seconds" in lost


def test_a_kill_loses_the_calls_in_flight():
    status, cases, rules = load(
        "--target pair --users 6 --duration 1 --disrupt kill", WHOAMI.replace("0.02", "0.3"), STATELESS
    )
    assert (status, "disruption" in rules["pair"]) == (1, True)
    assert sum(one["lost_calls"] for one in cases["pair"]["disruptions"]) == cases["pair"]["failures"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--target URL --disrupt restart", "did not start this server"),
        ("--target mine --target URL --max-memory-growth 5", "its memory cannot be read"),
        ("--target piped --disrupt kill", "on stdio each user has a server of its own"),
        ("--target piped --max-memory-growth 5 --reconnect 5", "starts a new server each time"),
        ("--target mine --target piped --max-regression 5", "to compare with"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_before_any_load(monkeypatch, flags, said):
    monkeypatch.setattr(case_load, "local_listeners", lambda url: [])  # as for a server on another machine
    with load_target() as served:
        ran = wirelab("load", write_scenario(ECHO), *flags.replace("URL", served.url).split())
    assert (ran.status, said in ran.err, served.calls) == (2, True, []), ran.err


def test_the_manuals_commands_have_flags_that_go_together():
    """They name servers of the reader's, so they go as far as looking for those."""
    examples = commands(*names("load-gate-"))
    assert len(examples) == 4
    for command, _ in examples:
        ran = wirelab("load", write_scenario(ECHO), *command.split()[3:], "--lab", "nowhere")
        assert (ran.status, "nowhere" in ran.err) == (2, True), ran.err
