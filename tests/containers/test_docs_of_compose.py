"""The Compose commands in the manual, under a project of the test's own."""

import json
import os
import re
import shlex
import subprocess

import httpx2

from tests.browser.driving import Tab, chromium
from tests.support import ROOT, wait_until
from tests.support.demo_servers import INITIALIZE
from tests.support.docs import example


def output_of(line, given=""):
    words = shlex.split(line, comments=True)
    return subprocess.run(
        words, cwd=ROOT, input=given, stdout=subprocess.PIPE, text=True, check=True, timeout=900
    ).stdout


def test_up_one_stdio_connection_and_down(compose_lab):
    up, stdio, down = example("demo-compose").splitlines()
    # One server, as all of them are started by test_demo_lab.py.
    output_of(up.replace("--wait", "--wait sentiment-http"))
    assert output_of("docker compose ps --format {{.Service}}").split() == ["sentiment-http"]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE})
    assert json.loads(output_of(stdio, f"{request}\n"))["result"]["serverInfo"]["name"] == "sentiment"
    output_of(down)
    assert output_of("docker compose ps --all --quiet") == ""


def test_the_load_profile_takes_more_workers_during_a_test(compose_lab):
    up, more, down = example("load-profile").splitlines()
    output_of(up)
    with httpx2.Client(base_url=f"http://127.0.0.1:{os.environ['LOCUST_PORT']}", timeout=90, trust_env=False) as ui:

        def stats():
            return ui.get("/stats/requests").json()

        wait_until(lambda: len(stats()["workers"]) == 2)
        assert ui.post("/swarm", data={"user_count": 2, "spawn_rate": 2}).json()["success"]
        output_of(more)
        wait_until(lambda: len(stats()["workers"]) == 4 and stats()["stats"][-1]["num_requests"] > 10)
        assert stats()["errors"] == []
    output_of(down)
    assert output_of("docker compose ps --all --quiet") == ""


def test_the_playground_profile_reaches_the_demo_servers(compose_lab):
    up, down = re.findall(r"`(docker compose .*?)`", (ROOT / "docs/playground.md").read_text(encoding="utf-8"))
    output_of(up)
    with chromium() as browser:
        tab = Tab(browser, f"http://127.0.0.1:{os.environ['PLAYGROUND_PORT']}")
        tab.select("Server", "sentiment")
        tab.shows("sentiment_analysis")
        tab.fill("text", "i hate java")
        tab.press("Call")
        tab.shows('"polarity": -0.8')
    output_of(down)
    assert output_of("docker compose ps --all --quiet") == ""
