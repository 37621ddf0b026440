"""The time of one tool call over HTTP from a shell: `wirelab call` against the release's, and Inspector's CLI."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import RELEASE, ROOT, TOOLS, Effort, Result, release, sentiment_service, tool
from benchmarks.timing import in_turns, table_of, timed, wirelab_in

OURS, INSPECTOR = "wirelab call", "Inspector's CLI"
_CALLS_A_ROUND = 5


def measure(effort: Effort) -> Result:
    install = [str(ROOT / ".ci" / "node-tools")]
    inspector = tool("mcp-inspector", TOOLS / "npm" / "node_modules" / ".bin", install)
    node = tool("node", TOOLS / "node" / "bin", install)
    with sentiment_service() as origin, tempfile.TemporaryDirectory() as home:
        url, name, argument = f"{origin}/mcp", "sentiment_analysis", "text=i love mcp"
        commands = {
            OURS: [wirelab_in(ROOT), "call", url, name, argument],
            RELEASE: [wirelab_in(release()), "call", url, name, argument],
            INSPECTOR: [
                *(node, inspector, "--cli", url, "--transport", "http", "--stored-auth-only"),
                *("--method", "tools/call", "--tool-name", name, "--tool-arg", argument),
            ],
        }
        calls = {key: partial(timed, one, "positive", Path(home), {"HOME": home}) for key, one in commands.items()}
        times = in_turns(calls, effort.rounds * _CALLS_A_ROUND)
    targets = {
        f"at most 0.7 of the time of {RELEASE}": times[OURS].elapsed <= 0.7 * times[RELEASE].elapsed,
        "at most half the time of Inspector's CLI": times[OURS].elapsed <= 0.5 * times[INSPECTOR].elapsed,
    }
    return Result(table_of("one call", times), targets)
