"""CPU per call of four load generators. All make the same call to one server, and check its answer."""

import sys
from itertools import product
from urllib.request import ProxyHandler, build_opener

from loadtest.bench.harness import (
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

OURS, SDK, FAST_HTTP, K6 = "wirelab load", "SDK client", "Locust FastHttpUser", "k6"
_STEADY = (0.15, 0.95)  # the share of the calls that is measured, so that starting and ending count for nobody


def measure(effort: Effort) -> Result:
    from_conda_forge = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    k6 = tool("k6", TOOLS / "k6" / "bin", [*from_conda_forge, "--prefix", str(TOOLS / "k6"), "k6"])
    names, seconds = (OURS, K6, FAST_HTTP, SDK), effort.seconds
    with serving("loadtest.bench.programs.counted_sentiment", "--transport", "streamable-http") as origin:

        def microseconds(key: tuple[str, str]) -> float:
            revision, name = key
            url, shape = f"{origin}/mcp", ["--users", str(USERS), "--run-time", str(seconds)]
            command = {
                OURS: load_command(url, revision, seconds),
                K6: [k6, "run", "--quiet", "--no-usage-report", "--address", "", str(PROGRAMS / "k6.js")],
                FAST_HTTP: [
                    *(sys.executable, "-m", "locust", "-f", str(PROGRAMS / "fast_http_user.py"), "--headless"),
                    *("--only-summary", "--host", origin, "--spawn-rate", str(USERS), *shape),
                ],
                SDK: [sys.executable, str(PROGRAMS / "sdk_client.py")],
            }[name]
            env = {"URL": url, "REVISION": revision, "USERS": str(USERS), "DURATION": str(seconds)}
            return _steady_cost([(_calls(origin), cpu) for cpu, _ in watch(command, seconds, env)]) * 1e6

        cost = effort.medians(list(product(REVISIONS, names)), microseconds)

    table = [["CPU per call", *(cell for revision in REVISIONS for cell in (f"{revision} µs", "ours as a share"))]]
    targets = {}
    for name in names:
        shares = {revision: cost[revision, OURS] / cost[revision, name] for revision in REVISIONS}
        table.append([name, *(cell for r in REVISIONS for cell in (f"{cost[r, name]:,.0f}", f"{shares[r]:.3f}"))])
        if name == SDK:
            targets["at most a tenth of the SDK client, in both eras"] = max(shares.values()) <= 0.1
        elif name != OURS:
            targets[f"less than {name}, in both eras"] = max(shares.values()) < 1
    return Result(table, targets)


def _calls(origin: str) -> int:
    with build_opener(ProxyHandler({})).open(f"{origin}/calls", timeout=60) as response:
        return int(response.read())


def _steady_cost(samples: list[tuple[int, float]]) -> float:
    """CPU seconds per call, from samples of the server's count of calls and the generator's CPU seconds."""
    before, made = samples[0][0], samples[-1][0] - samples[0][0]
    steady = [(calls, cpu) for calls, cpu in samples if _STEADY[0] * made < calls - before < _STEADY[1] * made]
    if not steady or steady[0][0] == steady[-1][0]:
        raise NotMeasured("too few calls were made; give more --seconds")
    return (steady[-1][1] - steady[0][1]) / (steady[-1][0] - steady[0][0])
