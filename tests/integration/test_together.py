"""`together`: different steps at the same time."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import golden, wirelab
from tests.support.labs import assert_passed, play, write_lab, write_scenario
from tests.support.shop import ONE_CASE

# Answers nothing until two calls are waiting, so steps that were sent one after the other would time out.
PAIRING = """
import json, sys
waiting = []
for request in map(json.loads, sys.stdin):
    replies = []
    if request["method"] == "initialize":
        info = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        replies = [(request, info | {"serverInfo": {"name": "pairs", "version": "1"}})]
    elif request["method"] == "tools/list":
        replies = [(request, {"tools": []})]
    elif request["method"] == "tools/call" and len(waiting := [*waiting, request]) == 2:
        replies = [(call, {"content": [{"type": "text", "text": call["params"]["name"]}]}) for call in waiting]
        waiting = []
    elif "id" in request and request["method"] != "tools/call":
        error = {"code": -32601, "message": "no such method"}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}), flush=True)
    for call, result in replies:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def lab(empty_folder):
    Path("pairs.py").write_text(PAIRING)
    write_lab(mine={"stdio": {"command": [sys.executable, "-S", "pairs.py"]}})


def test_the_steps_are_in_flight_at_once_and_each_is_judged_by_itself():
    steps = """
        - together:
            - {call: left, capture: {name: $.text}}
            - {call: right, expect: {$.text: right}}
        - together:
            - {call: "${name}", expect: {$.text: left}}
            - {call: right, expect: {$.text: WANTED}}
    """
    assert_passed(play(steps.replace("WANTED", "right"), *ONE_CASE))
    report = play(steps.replace("WANTED", "wrong"), *ONE_CASE)
    assert [step["verdict"] for step in report["cases"][0]["steps"]] == ["passed", "passed", "passed", "failed"]
    assert report["findings"][0]["location"] == "scenarios/flow.mcp.yaml:9"


def test_what_cannot_leave_at_once_is_refused():
    faulty = [
        {"together": []},
        {"together": [{"call": "a"}, {"sleep": 1}]},
        {"together": [{"call": "a"}, {"call": "b", "until": 1}]},
        {"together": [{"call": "a"}, {"call": "b"}], "timeout": 1},
        {"together": [{"call": "a", "capture": {"id": "$.text"}}, {"call": "${id}"}]},
    ]
    refusals = [wirelab("run", write_scenario(f"- {json.dumps(step)}")) for step in faulty]
    assert {ran.status for ran in refusals} == {2}
    golden("errors/together", "\n".join(ran.err for ran in refusals))
