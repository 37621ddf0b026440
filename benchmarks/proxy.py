"""CPU per call that `wirelab proxy` relays, with and without --record, against the first release."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    RELEASE,
    ROOT,
    Effort,
    NotMeasured,
    Result,
    compile_sources,
    release,
    serving,
    wait_for_port,
)
from wirelab.lab.servers import free_ports
from wirelab.protocol.revisions import NEWEST_HANDSHAKE
from wirelab.protocol.wire import envelopes

_FEW, _SHORT, _LONG = 10, 1000, 3000  # calls; the first is subtracted, so that starting counts for nothing
_MOST, _LINEAR = 0.4, 1.5
# The proxy runs in an empty folder, as the release cannot read today's lab.yaml.
_ENV = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}

Send = Callable[[dict[str, Any]], bytes]


def measure(effort: Effort) -> Result:
    pythons = {"now": sys.executable, RELEASE: str(release() / ".venv" / "bin" / "python")}
    compile_sources(ROOT)
    ways = list(product(("stdio", "HTTP"), (False, True)))
    # The release has no long session: with --record its cost grows with the square of the calls.
    runs = [(*way, *run) for way in ways for run in [*product(pythons, (_FEW, _SHORT)), ("now", _LONG)]]
    with serving("services.broken", "--transport", "streamable-http") as origin:
        spent = effort.medians(runs, lambda run: cpu_seconds(pythons[run[2]], origin, run[0], run[1], run[3]))

    table = [["CPU per call, µs", f"{RELEASE}, {_SHORT:,} calls", f"{_SHORT:,} calls", "share", f"{_LONG:,} calls"]]
    shares, growth = [], []
    for way in ways:
        before, short, long = (
            (spent[*way, build, calls] - spent[*way, build, _FEW]) / (calls - _FEW) * 1e6
            for build, calls in ((RELEASE, _SHORT), ("now", _SHORT), ("now", _LONG))
        )
        shares.append(short / before)
        growth.append(long / short)
        figures = [f"{before:,.0f}", f"{short:,.0f}", f"{shares[-1]:.2f}", f"{long:,.0f}"]
        table.append([way[0] + ", --record" * way[1], *figures])
    targets = {
        f"at most {_MOST} of {RELEASE}, in every row": max(shares) <= _MOST,
        f"a call costs at most {_LINEAR} times as much in the long session": max(growth) <= _LINEAR,
    }
    return Result(table, targets)


def cpu_seconds(python: str, origin: str, transport: str, record: bool, calls: int) -> float:
    """What the proxy itself uses, from its start to its end. `python` may have any release installed."""
    with tempfile.TemporaryDirectory() as folder:
        spent = Path(folder, "spent")
        flags = ["--record", str(Path(folder, "session.mcp.yaml"))] if record else []
        command = [python, "-m", "benchmarks.programs.timed_wirelab", str(spent), "proxy", *flags]
        with _over_stdio(command, folder) if transport == "stdio" else _over_http(command, folder, origin) as send:
            send(envelopes.request(0, "initialize", envelopes.initialize_params(NEWEST_HANDSHAKE, {})))
            send(envelopes.notification("notifications/initialized"))
            send(envelopes.request("list", "tools/list"))
            for number in range(1, calls + 1):
                params = {"name": "echo", "arguments": {"text": f"call {number}."}}
                if f"call {number}.".encode() not in (reply := send(envelopes.request(number, "tools/call", params))):
                    raise NotMeasured(f"the proxy answered {reply[:200]!r}")
        return float(spent.read_text())


@contextmanager
def _over_stdio(command: list[str], folder: str) -> Iterator[Send]:
    def send(message: dict[str, Any]) -> bytes:
        assert proxy.stdin and proxy.stdout
        proxy.stdin.write(json.dumps(message).encode() + b"\n")
        proxy.stdin.flush()
        return proxy.stdout.readline() if "id" in message else b""

    pipe, command = subprocess.PIPE, [*command, f"{sys.executable} -m services.broken"]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=folder, env=_ENV) as proxy:
        yield send


@contextmanager
def _over_http(command: list[str], folder: str, origin: str) -> Iterator[Send]:
    def send(message: dict[str, Any]) -> bytes:
        client.request("POST", "/mcp", json.dumps(message).encode(), headers)
        response = client.getresponse()
        if session := response.getheader("mcp-session-id"):
            headers.update({"mcp-session-id": session, "mcp-protocol-version": NEWEST_HANDSHAKE})
        return response.read()

    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    [port] = free_ports(1)
    command = [*command, f"{origin}/mcp", "--listen", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=folder, env=_ENV) as proxy:
        try:
            wait_for_port(port, proxy, lambda: "the proxy did not start")
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                yield send
        finally:
            proxy.terminate()
