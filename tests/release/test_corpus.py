"""Each bug of the benchmark's corpus is there when it is switched on, and is not in the healthy server.

The client here is a few lines of its own, so that the proof owes nothing to the Wirelab that the corpus measures.
"""

import codecs
import itertools
import json
import os
import queue
import re
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from benchmarks.corpus import BUGS, KINDS, command
from benchmarks.corpus.finders import RENAMED, Flag
from benchmarks.corpus.measure import choose_bugs, verdict
from tests.support.demo_servers import INITIALIZE
from tests.support.fuzzing import found, fuzz
from tests.support.node_tools import node_tool

PATIENCE_SECONDS, HANG_SECONDS = 90, 1.5


class Client:
    def __init__(self, process):
        self.process, self.lines, self.ids, self.latest = process, queue.Queue(), itertools.count(1), {}
        threading.Thread(target=lambda: [*map(self.lines.put, process.stdout), self.lines.put("")], daemon=True).start()
        self.ask("initialize", INITIALIZE)
        self.send([{"method": "notifications/initialized"}])

    def send(self, messages):
        with suppress(BrokenPipeError):
            self.process.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **one}) + "\n" for one in messages))
            self.process.stdin.flush()

    def ask(self, method, params, times=1, seconds=PATIENCE_SECONDS):
        """The last reply as text, or what came in its place."""
        self.send([{"id": next(self.ids), "method": method, "params": params} for _ in range(times)])
        while times:
            try:
                line = self.lines.get(timeout=seconds)
            except queue.Empty:
                return "no reply"
            if not line:
                self.lines.put(line)
                return "exited"
            if not line.startswith("{"):
                return f"not JSON: {line}"
            reply = json.loads(line)
            times -= "id" in reply
        if "error" in reply:
            return f"error: {reply['error']['message']}"
        result = reply["result"]
        if "content" in result and "structuredContent" not in result:
            return result["content"][0]["text"]
        return json.dumps(result.get("structuredContent", result), separators=(",", ":"), ensure_ascii=False)

    def play(self, calls, last_seconds=PATIENCE_SECONDS):
        for call in calls:
            [(title, given)] = call.items()
            name, _, times = title.partition(" x")
            values = {key: self.latest.get(str(value), value) for key, value in given.items()}
            request = (name, values) if "/" in name else ("tools/call", {"name": name, "arguments": values})
            text = self.ask(*request, int(times or 1), last_seconds if call is calls[-1] else PATIENCE_SECONDS)
            if text.startswith("{"):
                self.latest |= {f"${key}": value for key, value in json.loads(text).items()}
        return text


@contextmanager
def started(server, folder, *bugs):
    if server.suffix == ".mjs":
        node_tool("mcp-server-memory")  # installed together with the SDKs
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    process = subprocess.Popen(command(server, *bugs), env={**os.environ, "TMPDIR": str(folder)}, **pipes)
    try:
        yield Client(process)
    finally:
        process.kill()
        process.wait()


def test_the_corpus_is_large_and_a_third_is_held_out():
    assert len({bug.name for bug in BUGS}) == len(BUGS) >= 40
    assert sum(bug.part == "held_out" for bug in BUGS) >= len(BUGS) // 3
    assert {bug.kind for bug in BUGS} == set(KINDS)


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_the_bug_is_there(bug, tmp_path):
    with started(bug.server, tmp_path, bug.name) as client:
        text = client.play(bug.calls, HANG_SECONDS if bug.kind == "hang" else PATIENCE_SECONDS)
    assert re.search(bug.buggy, text) and not re.search(bug.healthy, text), text


@pytest.mark.parametrize("server", sorted({bug.server for bug in BUGS}), ids=lambda path: path.name)
def test_the_healthy_server_has_none_of_them(server, tmp_path):
    with started(server, tmp_path) as client:
        for bug in (bug for bug in BUGS if bug.server == server):
            text = client.play(bug.calls)
            assert re.search(bug.healthy, text) and not re.search(bug.buggy, text), (bug.name, text)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ({Flag("get_note", "exception", True), Flag("get_note", "odd", False)}, "failure"),
        ({Flag("get_note", "odd", False), Flag("list_notes", "exception", True)}, "warning"),
        ({Flag("get_notes", "exception", True), Flag("forget_note", "exception", True)}, "-"),
        ({Flag("get_note", "always", True)}, "-"),
        (None, "no report"),
    ],
)
def test_only_a_new_finding_on_the_right_tool_counts(flags, wanted):
    [bug] = choose_bugs(["id-overflow"])
    assert verdict(bug, flags, on_healthy={Flag("get_note", "always", True)}) == wanted


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("zero-is-default", "createTask,getTask"),
        ("stale-cache", "createTask,getTask,updateTask"),
        ("old-tail-kept", "write_file,read_file"),
        ("removes-the-last", "contacts_add,contacts_get,contacts_remove"),
    ],
)
def test_the_findings_are_the_same_when_the_tools_have_other_names(name, tools, empty_folder):
    [bug] = choose_bugs([name])
    node_tool("mcp-server-memory")
    start = command(bug.server, name)
    usual = found(fuzz(shlex.join(start), tools))
    renamed = found(fuzz(shlex.join([sys.executable, "-S", str(RENAMED), *start]), rot13(tools)))
    assert {tool for _, tool, _ in usual} & set(bug.names)
    assert sorted((rule, rot13(tool), level) for rule, tool, level in usual) == sorted(renamed)


def rot13(text):
    return codecs.encode(text, "rot13")
