"""The benchmarks count a bug only if a finding in its words tells the faulty server from the mended one."""

import shlex
import sys
from pathlib import Path

import pytest

from benchmarks import real_bugs, wrappers

SERVER = """
import json, sys

def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}

SCHEMA = {"type": "object", "properties": {"flag": {"type": "boolean"}}}
ERRORS = {"first": "list index out of range", "second": "unhashable type", "third": "name 'x' is not defined"}
for request in map(json.loads, sys.stdin):
    params, result = request.get("params", {}), {}
    if request["method"] == "initialize":
        info = {"name": "made-up", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ERRORS]}
    elif request["method"] == "tools/call":
        fails = params["name"] in sys.argv[1] and params.get("arguments", {}).get("flag") is True
        result = text(ERRORS[params["name"]], isError=True) if fails else text("Done")
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"result": result} if result or request["method"] == "ping" else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def test_only_a_mended_bug_in_its_own_words_is_counted(tmp_path, monkeypatch):
    # A release's folder is named after the tools that are broken in it, and the server is told that name.
    monkeypatch.setattr(real_bugs, "install", lambda packages, *_: Path(packages))
    monkeypatch.setattr(real_bugs, "isolated", lambda *command: list(command))
    (server := tmp_path / "server.py").write_text(SERVER)
    bugs = [
        {"id": "rounding", "tool": "first", "words": ["round", "first", "$"], "mended": "third"},
        {"id": "index", "tool": "first", "words": ["index"], "mended": "third"},
        {"id": "spelling", "tool": "second", "words": ["spelt", "second", "$"], "mended": "third"},
        {"id": "still-there", "tool": "third", "words": ["defined"], "mended": "third"},
    ]
    release = {
        "release": "made-up@1",
        "registry": "pypi",
        "install": "first,second,third",
        "command": f"{shlex.join([sys.executable, '-S', str(server)])} {{bin}}",
        "env": {},
        "setup": "",
        "everyday": [{"call": "first"}],
        "bugs": bugs,
    }
    rows = real_bugs.rows_of(release, real_bugs.RealBugs(real_bugs.PUBLISHED, tmp_path))
    assert [row[1] for row in rows] == ["-", "found", "perhaps another bug", "-"]
    assert real_bugs.summed_up(rows, counts_only=True).table[0] == ["found, of 4", "1", ""]


@pytest.mark.parametrize(
    ("tool", "message", "healthy_too", "level"),
    [
        ("pay", "a write is sent twice", False, "fail"),
        ("pay", "a write is sent twice", True, "-"),
        ("refund", "a write is sent twice", False, "-"),
        ("pay", "a key is in the error", False, "-"),
    ],
)
def test_a_wrappers_bug_is_counted_only_by_a_finding_of_its_own(tool, message, healthy_too, level):
    finding = {"rule": "any", "level": "fail", "tool": tool, "message": message, "details": []}
    bug = {"tool": "pay", "words": ["twice"]}
    assert wrappers.verdict(bug, [finding], [finding] if healthy_too else [])[0] == level
