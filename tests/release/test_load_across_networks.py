"""A Locust master, two workers and a server, each in a network namespace of its own. The workers have no files."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import ROOT, missing, wait_until
from tests.support.locust_csv import counts

ADDRESSES = {"master": "10.9.0.1", "server": "10.9.0.2", "worker1": "10.9.0.3", "worker2": "10.9.0.4"}
ORIGIN = f"http://{ADDRESSES['server']}:8000"
LOCUST = [sys.executable, "-m", "locust"]
SCENARIO = """
scenario: Files travel with it
server: mine
each: rows.csv
steps:
  - use: ../shared/echo.steps.yaml
    with: {text: "${word} ${run.id}"}
  - sleep: 0.05
"""
STEPS = """
steps:
  - call: echo
    with: {text: "${text}"}
    expect: {$.text: "${text}"}
"""


class Network:
    """The namespaces hang on a bridge in one more, so the machine's own network is never touched."""

    def __init__(self, closing):
        self._closing, self._holders = closing, {}
        self._add("switch", "ip link add name hub type bridge && ip link set hub up")
        for name, address in ADDRESSES.items():
            self._add(name, "ip link set lo up")
            cable = f"ip link add name {name} type veth peer name eth0 netns {self._holders[name].pid}"
            self.run("switch", "sh", "-c", f"{cable} && ip link set dev {name} master hub up")
            self.run(name, "sh", "-c", f"ip address add {address}/24 dev eth0 && ip link set eth0 up")

    def _add(self, name, setup):
        command = ["unshare", "--net", "sh", "-c", f"{setup} && echo ready && exec cat"]
        self._holders[name] = self._launch(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self._holders[name].stdout.readline() != b"ready\n":
            missing("the right to make network namespaces and bridges")

    def _launch(self, command, **settings):
        process = self._closing.enter_context(subprocess.Popen(command, **settings))
        self._closing.callback(process.kill)
        return process

    def _inside(self, name, command):
        return ["nsenter", "--target", str(self._holders[name].pid), "--net", *map(str, command)]

    def run(self, name, *command):
        return subprocess.run(self._inside(name, command), check=True, capture_output=True, timeout=60).stdout

    def start(self, name, *command, **env):
        """In an empty folder of its own. What it prints goes to NAME.log."""
        Path(name).mkdir(exist_ok=True)
        with open(f"{name}.log", "wb") as log:
            return self._launch(self._inside(name, command), cwd=name, stdout=log, stderr=log, env=os.environ | env)

    def calls(self):
        """As the server counts them."""
        ask = (
            f"import http.client as h; c = h.HTTPConnection('{ADDRESSES['server']}', 8000); c.request('GET', '/calls')"
        )
        return int(self.run("server", sys.executable, "-S", "-c", f"{ask}; print(int(c.getresponse().read()))"))


@pytest.fixture
def network(empty_folder):
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        missing("iproute2 and util-linux")
    with ExitStack() as closing:
        made = Network(closing)
        server = ROOT / "benchmarks/programs/waiting_server.py"
        made.start("server", sys.executable, "-S", server, "--host", ADDRESSES["server"], "--port", 8000, "--ms", 5)
        yield made


def start_test(network, token="${env.LOAD_TOKEN}"):
    """Gives the master and the workers."""
    lab = {"servers": {"mine": {"streamable-http": {"url": f"{ORIGIN}/mcp"}, "identity": "me"}}}
    files = {"flows/echo.mcp.yaml": SCENARIO, "flows/rows.csv": "word\none\ntwo\n", "shared/echo.steps.yaml": STEPS}
    for name, text in {**files, "lab.yaml": json.dumps(lab | {"identities": {"me": {"token": token}}})}.items():
        Path("master", name).parent.mkdir(parents=True, exist_ok=True)
        Path("master", name).write_text(text)
    load = ["--headless", "--users", 4, "--spawn-rate", 100, "--run-time", 300, "--csv", "out", "--only-summary"]
    lead = ["-f", ROOT / "loadtest/locustfile.py", "--master", "--expect-workers", 2, "--scenario", "flows/echo"]
    master = network.start("master", *LOCUST, *lead, *load)
    join = ["-f", "-", "--worker", "--master-host", ADDRESSES["master"]]
    workers = []
    for name in ("worker1", "worker2"):
        # Locust keeps the locustfile that it fetches under one name in the temporary folder, as if it were alone there.
        (temporary := Path(f"{name}-tmp").resolve()).mkdir()
        workers.append(network.start(name, *LOCUST, *join, LOAD_TOKEN="a-token", TMPDIR=str(temporary)))
    return master, workers


def is_loading(worker):
    """Whether its namespace has an open connection to the server's port, 8000."""
    return ":1F40 01 " in Path(f"/proc/{worker.pid}/net/tcp").read_text()


def end_test(master):
    master.terminate()  # Ctrl-C lands in whichever greenlet is running, and gevent prints that one's traceback
    status, log = master.wait(120), Path("master.log").read_text()
    assert "Traceback" not in log, log
    return status, log


def test_the_masters_counts_are_the_servers(network):
    master, workers = start_test(network)
    wait_until(lambda: all(map(is_loading, workers)) and network.calls() > 100)
    status, log = end_test(master)
    assert status == 0, log
    assert counts("master/out")["call echo"] == (network.calls(), 0)
    assert counts("master/out")["connect session"] == (4, 0)
    assert [*Path("worker1").iterdir()] == []


def test_a_worker_that_is_cut_off_is_reported_and_fails_the_test(network):
    master, workers = start_test(network)
    wait_until(lambda: all(map(is_loading, workers)))
    network.run("switch", "ip", "link", "set", "dev", "worker2", "down")
    status, log = end_test(master)
    assert (status, log.count("ERROR/wirelab: the worker "), "was lost" in log) == (1, 1, True), log


def test_a_secret_in_lab_yaml_stays_with_the_master(network):
    master, _ = start_test(network, token="written-out-token")
    for log in ("worker1.log", "worker2.log"):
        wait_until(lambda log=log: "the master does not send" in Path(log).read_text())
    assert end_test(master)[0] == 1 and "written-out-token" not in Path("worker1.log").read_text()
