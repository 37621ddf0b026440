"""The bug finders that are measured: how each is started on a server, and what its report names."""

import codecs
import json
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import PROGRAMS, WIRELAB, peer

RENAMED = PROGRAMS / "renamed.py"
_CALL_SECONDS = "5"  # a peer's time-out, so that one hang does not take its whole turn


class Flag(NamedTuple):
    """One thing that a finder reported."""

    name: str  # of the tool, prompt or template
    cause: str  # in the finder's own terms
    fails: bool  # or else it only warns


@dataclass(frozen=True)
class Finder:
    """`arguments` takes the server's command, a seed and seconds. `report` is a file in the folder where it ran."""

    arguments: Callable[[list[str], int, int], list[str]]
    report: str
    flags: Callable[[Any], Iterator[Flag]]
    requirement: str = ""
    script: str = ""
    reads_stderr: bool = True  # if not, a server that logs a few tracebacks blocks, so its log is thrown away

    def program(self) -> list[str]:
        """Installs a peer under .tools/ on first use."""
        return [peer(self.requirement, self.script)] if self.requirement else WIRELAB

    def read(self, folder: Path) -> set[Flag] | None:
        """None when it left no report of a finished search."""
        try:
            return set(self.flags(json.loads((folder / self.report).read_bytes())))
        except (OSError, ValueError):
            return None


def _wirelab_arguments(server: list[str], seed: int, seconds: int) -> list[str]:
    effort = ["--seed", str(seed), "--duration", str(seconds)]
    return ["fuzz", shlex.join(server), "--tools", "all", *effort, "--json", "report.json"]


def _wirelab_flags(report: Any) -> Iterator[Flag]:
    if report["exit_status"] not in (0, 1):
        raise ValueError("the server was not reached")
    for finding in report["findings"]:
        yield Flag(finding.get("tool") or finding.get("subject", ""), finding["rule"], finding["level"] == "fail")


def _renamed_arguments(server: list[str], seed: int, seconds: int) -> list[str]:
    return _wirelab_arguments([sys.executable, "-S", str(RENAMED), *server], seed, seconds)


def _renamed_flags(report: Any) -> Iterator[Flag]:
    tools = {tool["name"]: codecs.encode(tool["name"], "rot13") for tool in report["tools"]}
    return (flag._replace(name=tools.get(flag.name, flag.name)) for flag in _wirelab_flags(report))


# No peer takes a duration, so its number of runs grows with the seconds.
def _fuzzer_arguments(server: list[str], seed: int, seconds: int) -> list[str]:
    return [
        *("--mode", "tools", "--phase", "both", "--protocol", "stdio", "--endpoint", shlex.join(server)),
        *("--runs", str(seconds), "--seed", str(seed), "--timeout", _CALL_SECONDS),
        *("--no-network", "--fs-root", "files", "--output-dir", "out", "--fail-if-no-tools"),
    ]


def _fuzzer_flags(report: Any) -> Iterator[Flag]:
    for finding in report["findings"]:
        yield Flag(finding["target"], finding["category"], finding["severity"] in ("high", "critical"))


def _runtime_check_arguments(server: list[str], seed: int, seconds: int) -> list[str]:
    return ["--include-destructive", "--sequential", "--json", "--timeout", _CALL_SECONDS, "--", *server]


def _runtime_check_flags(report: Any) -> Iterator[Flag]:
    if report["connect_error"]:
        raise ValueError(report["connect_error"])
    for tool in report["tools"]:
        for call in (*tool["crashes"], *tool["timeouts"]):
            yield Flag(tool["name"], f"{call['outcome']}: {call['case']} {call['property']}", True)
        if call := tool["valid_call_issue"]:
            yield Flag(tool["name"], call["outcome"], False)
    for group in report["sequence"]["groups"]:
        if group["stale_after_delete"]:
            yield Flag(group["delete_tool"], "stale after delete", True)


def _assert_arguments(server: list[str], seed: int, seconds: int) -> list[str]:
    effort = ["--runs", str(seconds * 10), "--seed", str(seed), "--timeout", f"{_CALL_SECONDS}s"]
    return ["fuzz", "--server", shlex.join(server), "--json", *effort]


def _assert_flags(report: Any) -> Iterator[Flag]:
    for tool in report["tools"]:
        for failure in tool.get("failures") or ():
            yield Flag(tool["tool"], f"{failure['status']}: {failure['label']}", True)


FINDERS = {
    "wirelab": Finder(_wirelab_arguments, "report.json", _wirelab_flags),
    "wirelab-renamed": Finder(_renamed_arguments, "report.json", _renamed_flags),
    "mcp-fuzzer": Finder(_fuzzer_arguments, "out/findings.json", _fuzzer_flags, "mcp-fuzzer==0.7.0", "mcp-fuzzer"),
    "mcp-runtime-check": Finder(
        _runtime_check_arguments, "stdout", _runtime_check_flags, "mcp-runtime-check==0.10.1", "mcp-fuzz"
    ),
    "mcp-assert": Finder(
        _assert_arguments, "stdout", _assert_flags, "mcp-assert==0.12.3", "mcp-assert", reads_stderr=False
    ),
}
