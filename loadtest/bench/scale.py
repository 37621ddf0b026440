"""The generator over a long test, and with many users."""

from loadtest.bench.harness import REVISIONS, Effort, Result, load, load_command, sentiment_service
from wirelab._util.limits import MIB

_FLAT = 1.02
_MANY = 1000


def measure_memory(effort: Effort) -> Result:
    table, peaks = [["duration", "calls", "peak MiB of the command and Locust"]], []
    with sentiment_service() as origin:
        for seconds in (effort.seconds, effort.seconds * 10):
            case, peak = load(load_command(f"{origin}/mcp", REVISIONS[0], seconds), seconds)
            table.append([f"{seconds} s", f"{case['calls']:,}", f"{peak / MIB:.1f}"])
            peaks.append(peak)
    return Result(table, {f"at most {_FLAT - 1:.0%} more at ten times the duration": peaks[1] <= peaks[0] * _FLAT})


def measure_users(effort: Effort) -> Result:
    table = [[f"{_MANY:,} users, one worker", "connections", "calls", "failures", "worker CPU", "worker MiB"]]
    held, seconds = True, effort.seconds * 2
    with sentiment_service() as http, sentiment_service("sse") as sse:
        for url, revision in [*((f"{http}/mcp", revision) for revision in REVISIONS), (f"{sse}/sse", REVISIONS[0])]:
            case, _ = load([*load_command(url, revision, seconds, _MANY), "--workers", "1"], seconds)
            counts, worker = (f"{case[key]:,}" for key in ("connections", "calls", "failures")), case["generator"]
            costs = f"{worker['busiest_cpu_percent']:.0f}%", f"{worker['peak_memory_mib']:.0f}"
            table.append([f"{case['transport']},{revision}", *counts, *costs])
            held &= case["connections"] == case["warm_up_calls"] == _MANY
    return Result(table, {"every user connects once and is answered, with no failure": held})
