"""CPU per call of load generators, which all make the same call to one server."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import product
from urllib.request import ProxyHandler, build_opener

from benchmarks.harness import (
    PROGRAMS,
    REVISIONS,
    TOOLS,
    USERS,
    Effort,
    NotMeasured,
    Result,
    load_command,
    serving,
    tool,
    watch,
)
from wirelab.lab.connector import Connector
from wirelab.protocol.revisions import STREAMABLE_HTTP
from wirelab.protocol.transports.base import Address

OURS, WRK, K6, FAST_HTTP, SDK = "wirelab load", "wrk, which checks nothing", "k6", "Locust FastHttpUser", "SDK client"
_MOST = {K6: 0.5, FAST_HTTP: 1, SDK: 0.1}  # ours, as a share of theirs
_STEADY = (0.15, 0.95)  # the share of the calls that is measured, so that starting and ending count for nobody


def measure(effort: Effort) -> Result:
    from_conda_forge = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    k6 = tool("k6", TOOLS / "k6" / "bin", [*from_conda_forge, "--prefix", str(TOOLS / "k6"), "k6"])
    if not shutil.which("wrk"):
        raise NotMeasured("wrk is not on the PATH; apt and Homebrew have it")
    names, seconds = (OURS, WRK, K6, FAST_HTTP, SDK), effort.seconds
    with _counting_server() as origin:

        def microseconds(key: tuple[str, str]) -> float:
            revision, name = key
            url, shape = f"{origin}/mcp", ["--users", str(USERS), "--run-time", str(seconds)]
            command = {
                OURS: load_command(url, revision, seconds),
                WRK: ["wrk", "-t1", f"-c{USERS}", f"-d{seconds}", "-s", str(PROGRAMS / "wrk.lua"), url],
                K6: [k6, "run", "--quiet", "--no-usage-report", "--address", "", str(PROGRAMS / "k6.js")],
                FAST_HTTP: [
                    *(sys.executable, "-m", "locust", "-f", str(PROGRAMS / "fast_http_user.py"), "--headless"),
                    *("--only-summary", "--host", origin, "--spawn-rate", str(USERS), *shape),
                ],
                SDK: [sys.executable, str(PROGRAMS / "sdk_client.py")],
            }[name]
            env = {"URL": url, "REVISION": revision, "USERS": str(USERS), "DURATION": str(seconds)}
            with Connector(Address(STREAMABLE_HTTP, url)).connect(revision) as for_wrk:  # it cannot open one itself
                return _microseconds(origin, command, seconds, env | {"SESSION": for_wrk.session_id or ""})

        cost = effort.medians(list(product(REVISIONS, names)), microseconds)

    shares = {name: [cost[revision, OURS] / cost[revision, name] for revision in REVISIONS] for name in names}
    table = [["CPU per call", *(cell for revision in REVISIONS for cell in (f"{revision} µs", "ours as a share"))]]
    for name in names:
        pairs = zip(REVISIONS, shares[name], strict=True)
        table.append([name, *(cell for r, share in pairs for cell in (f"{cost[r, name]:,.0f}", f"{share:.3f}"))])
    return Result(
        table, {f"under {most:.2f} of {name}, in both eras": max(shares[name]) < most for name, most in _MOST.items()}
    )


def _counting_server() -> AbstractContextManager[str]:
    return serving("benchmarks.programs.counted_sentiment", "--transport", STREAMABLE_HTTP)


def _microseconds(origin: str, command: Sequence[str], seconds: float, env: Mapping[str, str]) -> float:
    """CPU per call, from samples of the server's count of calls and of the generator's CPU time."""
    samples = [(_calls(origin), cpu) for cpu, _ in watch(command, seconds, env)]
    before, made = samples[0][0], samples[-1][0] - samples[0][0]
    steady = [(calls, cpu) for calls, cpu in samples if _STEADY[0] * made < calls - before < _STEADY[1] * made]
    if not steady or steady[0][0] == steady[-1][0]:
        raise NotMeasured("too few calls were made; give more --seconds")
    return 1e6 * (steady[-1][1] - steady[0][1]) / (steady[-1][0] - steady[0][0])


def _calls(origin: str) -> int:
    with build_opener(ProxyHandler({})).open(f"{origin}/calls", timeout=60) as response:
        return int(response.read())
