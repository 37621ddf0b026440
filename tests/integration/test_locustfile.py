"""Wirelab's users under the `locust` command."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.servers.load_target import ECHO, load_target
from tests.support import ROOT, free_port, wait_until
from tests.support.labs import PUPPET, broken, write_lab, write_scenario
from tests.support.locust_csv import counts

pytestmark = pytest.mark.usefixtures("empty_folder")

LOCUSTFILE = ROOT / "loadtest" / "locustfile.py"
HEADLESS = ["--headless", "--users", 3, "--spawn-rate", 100, "--run-time", 100, "--csv", "out", "--only-summary"]
TASKS = """
import gevent
from locust import constant, task
from wirelab.load import McpUser

class Tasks(McpUser):
    host = "mine"
    wait_time = constant(60)
    done = []
    todo = ["right", "wrong", "tool_error"]

    @task
    def one_each(self):
        try:
            getattr(self, self.todo.pop())()
        finally:
            self.done.append(self)
            if len(self.done) == 3:
                gevent.spawn(self.environment.runner.quit)

    def right(self):
        added = self.call("add", {"a": 1, "b": 2}, expect={"$.json.sum": lambda total: total > 2})
        self.call("echo", {"text": added["text"]}, expect={"$.json": {"sum": 3}})
        self.read(self.request("resources/list")["result"]["resources"][0]["uri"], name="first")

    def wrong(self):
        self.call("add", {"a": 0, "b": 1}, expect={"$.json.sum": True}, name="wrong")
        self.call("echo", {"text": ""}, name="never")

    def tool_error(self):
        self.call("fail")

    def on_stop(self):
        self.call("echo", {"text": ""}, name="goodbye")
        super().on_stop()
"""


@pytest.fixture
def target():
    with load_target() as served:
        yield served


@contextmanager
def locust(*arguments, file=LOCUSTFILE):
    command = [sys.executable, "-m", "locust", "-f", file, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def ended(process):
    output = process.communicate(timeout=120)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def test_headless_with_a_worker_counts_a_tool_error_and_a_reply_lost_at_the_end(target):
    target.trips, port = ["id as text", "tool error", "lose"], free_port()
    scenario = write_scenario(ECHO + "  timeout: 3\n- sleep: 0.2")
    lead = ["--master", "--master-bind-host", "127.0.0.1", "--master-bind-port", port]
    with (
        locust(
            *lead, *HEADLESS, "--ignore", "reply-id", "--scenario", scenario, "--host", f"{target.url}?key=a-secret-key"
        ) as master,
        locust("--worker", "--master-host", "127.0.0.1", "--master-port", port) as worker,
    ):
        wait_until(lambda: not target.trips)
        master.terminate()
        (status, output), (_, workers_output) = ended(master), ended(worker)
    assert status == 1, output
    assert counts("out")["call echo"] == counts("out")["Aggregated"] == (len(target.calls), 2)
    assert "tool-error: the tool reported an error" in output and "timeout: no reply came" in output
    assert "a-secret-key" not in output + workers_output
    assert sorted(target.ended) == sorted(target.opened)


def test_a_missing_server_ends_a_headless_test_at_once():
    with locust(*HEADLESS, "--host", f"http://127.0.0.1:{free_port()}/mcp") as process:
        status, output = ended(process)
    assert status == 3 and "nothing listens" in output


def test_tasks_in_python():
    write_lab(mine=broken("sse"))
    Path("tasks.py").write_text(TASKS)
    with locust(*HEADLESS, file="tasks.py") as process:
        status, output = ended(process)
    assert status == 1, output
    assert {row: counted for row, counted in counts("out").items() if row != "connect session"} == {
        **dict.fromkeys(["call add", "call echo", "request resources/list", "read first"], (1, 0)),
        **dict.fromkeys(["call wrong", "call fail"], (1, 1)),
        "call goodbye": (3, 0),
        "Aggregated": (9, 2),
    }


ONE_CALL = """
import gevent
from locust import constant, task
from wirelab.load import McpUser

class OneCall(McpUser):
    host = "noisy.py"
    wait_time = constant(600)

    @task
    def once(self):
        try:
            self.call("clock")
        finally:
            gevent.spawn(self.environment.runner.quit)
"""


@pytest.mark.parametrize(("ignored", "wanted"), [("reply-id", 1), ("stdout-noise", 0)])
def test_ignore_covers_what_comes_between_replies(ignored, wanted):
    Path("noisy.py").write_text(f"import os; print('hello', flush=True); os.system({PUPPET!r})")
    Path("tasks.py").write_text(ONE_CALL)
    with locust(*HEADLESS, "--users", 1, "--ignore", ignored, file="tasks.py") as process:
        status, output = ended(process)
    assert (status, counts("out")["call clock"]) == (wanted, (1, 0)), output


def test_the_web_ui_starts_a_test_but_no_program(target):
    write_lab(mine={"streamable-http": {"url": f"http://127.0.0.1:{free_port()}/mcp"}})
    port, scenario = free_port(), write_scenario(ECHO * 2 + "- sleep: 0.1")
    Path("program.py").write_text("open('ran', 'w')")

    def stats():
        return ui.get("/stats/requests").json()

    def swarm(host):
        assert ui.post("/swarm", data={"user_count": 1, "spawn_rate": 1, "host": host, "scenario": scenario}).is_success

    with (
        locust("--web-port", port) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False) as ui,
    ):
        wait_until(stats)
        assert {one.laddr.ip for one in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        assert "The scenario file to play" in ui.get("/").text
        refused = ui.post("/swarm", data={"user_count": 1, "spawn_rate": 1, "scenario": "flwo"}).json()
        assert (refused["success"], "flwo" in refused["message"], stats()["state"]) == (False, True, "ready")
        swarm("program.py")
        [error] = wait_until(lambda: stats()["errors"])
        assert "must be a URL or a server in lab.yaml" in error["error"] and not Path("ran").exists()
        wait_until(lambda: stats()["state"] == "stopped")  # and not running with no users
        swarm(target.url)
        wait_until(lambda: any(row["name"] == "echo (step 2)" and row["num_requests"] > 1 for row in stats()["stats"]))
        ui.post("/stop")
        assert sorted(target.ended) == sorted(target.opened) != []
        times = [
            time for row in stats()["stats"] for key, time in row.items() if "percentile" in key or "median" in key
        ]
        assert times and all(time == round(time, 2) for time in times)

        calls = len(target.calls)
        swarm("")  # now it is the scenario's own server, on which nothing listens
        wait_until(lambda: any("nothing listens" in one["error"] for one in stats()["errors"]))
        assert len(target.calls) == calls
