"""The Compose commands on the page about the demo servers, under a project of the test's own."""

import json
import shlex
import subprocess

from tests.demo_servers import INITIALIZE
from tests.docs import blocks
from tests.support import ROOT


def output_of(line, given=""):
    words = shlex.split(line, comments=True)
    return subprocess.run(
        words, cwd=ROOT, input=given, stdout=subprocess.PIPE, text=True, check=True, timeout=900
    ).stdout


def test_up_one_stdio_connection_and_down(compose_lab):
    up, stdio, down = blocks("docs/demo-servers.md", "sh")[1].splitlines()
    # One server, as all of them are started by test_demo_lab.py.
    output_of(up.replace("--wait", "--wait sentiment-http"))
    assert output_of("docker compose ps --format {{.Service}}").split() == ["sentiment-http"]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE})
    assert json.loads(output_of(stdio, f"{request}\n"))["result"]["serverInfo"]["name"] == "sentiment"
    output_of(down)
    assert output_of("docker compose ps --all --quiet") == ""
