"""The demo lab on the real compose.yaml."""

import json
import signal
import subprocess
import sys
import time

import pytest

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.docs import commands
from tests.support.shell_examples import assert_as_shown, shell
from wirelab.lab.containers import docker

LISTENING = [
    f"{server}-{end}" for server in ("sentiment", "toolbox", "showcase", "helpdesk") for end in ("sse", "http")
]
HTTP_CASES = {("sse", "2025-11-25"), ("streamable-http", "2025-11-25"), ("streamable-http", "2026-07-28")}
STDIO_CASES = {("stdio", "2025-11-25"), ("stdio", "2026-07-28")}
OVER_HTTP = ("--transport", "sse", "--transport", "streamable-http")


@pytest.fixture(scope="module")
def stack(compose_lab):
    return compose_lab(*LISTENING)


@pytest.fixture(autouse=True)
def in_the_checkout(stack, monkeypatch):
    monkeypatch.chdir(ROOT)


def passed_cases(*arguments):
    ran = wirelab("run", *arguments, "--json", "-")
    assert ran.status == 0, ran.err
    passed = [case for case in ran.json["cases"] if case["verdict"] == "passed"]
    assert {case["scenario"] for case in passed} == {case["scenario"] for case in ran.json["cases"]}
    return {(case["transport"], case["revision"]) for case in passed}


def inspected(stack, service):
    return json.loads(docker("inspect", stack.get_container(service, include_all=True).ID).stdout)[0]


def test_the_readmes_two_commands():
    (up, _), scenario = commands("readme-lab")
    assert shell(up).returncode == 0
    assert_as_shown([scenario])


@pytest.mark.parametrize("name", ["toolbox", "showcase", "helpdesk", "auth"])
def test_the_scenarios_pass_over_http(name):
    assert passed_cases(f"scenarios/{name}", *OVER_HTTP) == HTTP_CASES


def test_stdio_is_a_container_per_connection_and_none_is_left(stack):
    one_each = ["toolbox/1-calculator", "showcase/interaction", "helpdesk/round-trip"]
    assert passed_cases(*(f"scenarios/{name}" for name in one_each)) == HTTP_CASES | STDIO_CASES
    assert {one.Service for one in stack.get_containers(include_all=True)} == {"issuer", *LISTENING}


def test_a_pair_of_replicas_behind_nginx_survives_the_loss_of_either():
    assert passed_cases("scenarios/replicas") == HTTP_CASES


def test_the_faults_are_survived():
    assert passed_cases("scenarios/faults") == HTTP_CASES | STDIO_CASES


@pytest.mark.parametrize("service", ["issuer", *LISTENING])
def test_each_container_is_hardened(stack, service):
    container = inspected(stack, service)
    host = container["HostConfig"]
    assert (container["Config"]["User"], host["ReadonlyRootfs"], host["CapDrop"]) == ("10001:10001", True, ["ALL"])
    assert [binding["HostIp"] for binding in host["PortBindings"]["8000/tcp"]] == ["127.0.0.1"]
    assert container["Config"]["Healthcheck"]["Test"]


@pytest.mark.parametrize(("header", "status"), [("Origin: http://evil.example", 403), ("Host: evil.example", 421)])
def test_host_and_origin_are_checked_inside_a_container(header, status):
    ran = wirelab("list", "sentiment", "--transport", "streamable-http", "--header", header)
    assert ran.status == 3
    assert f"HTTP {status}" in ran.err


def test_a_failing_case_carries_its_containers_log(stack, tmp_path):
    scenario = tmp_path / "wrong.mcp.yaml"
    scenario.write_text("scenario: Wrong\nserver: toolbox\nsteps: [{call: no_such_tool}]")
    ran = wirelab("run", scenario, "--transport", "sse", "--json", "-")
    [case] = ran.json["cases"]
    assert (ran.status, case["verdict"]) == (1, "failed")
    assert case["log"].strip().splitlines()[-1] in "".join(stack.get_logs("toolbox-sse"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupted_run_unpauses_its_container(stack, tmp_path):
    scenario = tmp_path / "paused.mcp.yaml"
    scenario.write_text("scenario: Paused\nserver: toolbox\nsteps: [{service: pause}, {sleep: 600}]")
    with subprocess.Popen([sys.executable, "-m", "wirelab", "run", scenario, "--transport", "sse"]) as run:
        while not inspected(stack, "toolbox-sse")["State"]["Paused"]:
            assert run.poll() is None
            time.sleep(0.2)
        run.send_signal(signal.SIGTERM)
        assert run.wait(60) == 130
    assert inspected(stack, "toolbox-sse")["State"]["Status"] == "running"
