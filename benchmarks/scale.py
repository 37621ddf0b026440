"""The generator over a long test, and with many users."""

from benchmarks.harness import (
    PROGRAMS,
    REVISIONS,
    WIRELAB,
    Effort,
    Result,
    load,
    load_command,
    sentiment_service,
    serving,
)
from wirelab._util.limits import MIB

_FLAT = 1.02
_FEW, _MANY = 100, 1000
_MOST_KIB = 100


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


def measure_user_cost(effort: Effort) -> Result:
    """The memory that one more user takes in a worker, from two tests at a low rate."""
    peaks = {}
    with serving("benchmarks.programs.waiting_server") as origin:
        for users in (_FEW, _MANY * 2):
            shape = ["--users", str(users), "--rate", str(_MANY), "--duration", "3", "--protocol", REVISIONS[0]]
            command = [*WIRELAB, "load", str(PROGRAMS / "echo.mcp.yaml"), "--target", f"{origin}/mcp", *shape]
            peaks[users] = load(command, 3)[0]["generator"]
    few, many = peaks.values()
    each = (many["peak_memory_mib"] - few["peak_memory_mib"]) * 1024 / (_MANY * 2 - _FEW)
    rows = [
        [f"{users:,}", f"{cost['peak_memory_mib']:.0f}", f"{cost['cpu_ms_per_call'] * 1000:.0f}"]
        for users, cost in peaks.items()
    ]
    table = [
        [f"users, at {_MANY:,} calls a second", "worker MiB", "CPU per call, µs"],
        *rows,
        ["KiB a user", f"{each:.0f}", ""],
    ]
    return Result(table, {f"a user takes at most {_MOST_KIB} KiB": each <= _MOST_KIB})
