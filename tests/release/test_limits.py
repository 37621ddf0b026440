"""Past a limit, the refusal is clear and fits in 2 GB. The step's own time-out is too long to be what ends it."""

import gzip
import itertools
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.canned import canned, head, response
from tests.servers.endless_server import WAYS
from tests.support import ROOT
from wirelab._util import limits

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("empty_folder")

SERVER = ROOT / "tests/servers/endless_server.py"
HEAD = "scenario: Lists\nsteps: [{list: tools}]\n"


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 1024**3, 2 * 1024**3))

    command = [sys.executable, "-m", "wirelab", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=120)
    output = ran.stdout + ran.stderr
    assert "MemoryError" not in output
    assert len(output) < 100_000
    return ran.returncode, output


def against(command, target):
    Path("lists.mcp.yaml").write_text(HEAD)
    words = ["run", "lists.mcp.yaml", "--target"] if command == "run" else [command]
    return capped(*words, target, "--timeout", "3000", "--protocol", "2025-11-25")


ALIASES = "".join(f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
FILES = {
    "size": (lambda: HEAD + "#" * 2 * limits.FILE_BYTES, "larger than the limit"),
    "nesting": (lambda: HEAD + "vars: " + "[" * 10**6, "nested deeper than the limit"),
    "aliases": (lambda: HEAD + "vars:\n  a0: &a0 x\n" + ALIASES, "aliases expanded"),
    "variables": (
        lambda: (
            HEAD + "vars:\n  v0: xxxxxxxx\n" + "".join(f"  v{n + 1}: " + f"${{v{n}}}" * 9 + "\n" for n in range(12))
        ),
        "limit",
    ),
    "variables in lists": (
        lambda: HEAD + "vars:\n  v0: x\n" + "".join(f"  v{n + 1}:\n" + f"    - ${{v{n}}}\n" * 9 for n in range(12)),
        "limit",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_past_a_limit(kind):
    text, cause = FILES[kind]
    Path("big.mcp.yaml").write_text(text())
    status, output = capped("validate", "big.mcp.yaml")
    assert (status, cause in output) == (2, True), output


@pytest.mark.parametrize(
    ("command", "way"),
    [
        *(("run", way) for way in WAYS if way != "stderr"),
        *itertools.product(["check", "list"], ["line", "large-frames", "dense-frames"]),
    ],
)
def test_a_stdio_server_past_a_limit(command, way):
    status, output = against(command, shlex.join([sys.executable, str(SERVER), way]))
    assert (status in (1, 3, 4), "limit" in output) == (True, True), output


def test_only_the_end_of_stderr_is_kept():
    status, output = against("run", shlex.join([sys.executable, str(SERVER), "stderr"]))
    assert (status, "the server exited" in output) == (1, True), output


JSON, EVENTS = {"content_type": "application/json"}, {"content_type": "text/event-stream"}
STREAMS = {
    "body": lambda: itertools.chain([head(**JSON)], itertools.repeat(b"x" * 2**20)),
    "event": lambda: itertools.chain([head(**EVENTS)], itertools.repeat(b"data: " + b"x" * 2**10 + b"\n")),
    "events": lambda: itertools.chain([head(**EVENTS)], itertools.repeat(b"event: tick\ndata: x\n\n" * 1000)),
    "gzip": lambda: response(body=gzip.compress(b" " * 2**24) * 200, content_encoding="gzip", **JSON),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_an_http_server_past_a_limit(kind):
    with canned(lambda _: STREAMS[kind]()) as (origin, _):
        status, output = against("run", f"{origin}/mcp")
    assert (status, "limit" in output) == (3, True), output
