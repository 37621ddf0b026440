"""Turns the choices of the Test page into the arguments of a command."""

from collections.abc import Sequence
from pathlib import Path

from wirelab._util.files import shown_path
from wirelab._util.secrets import redact
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.commands import Request


def run(bench: Bench, scenarios: Sequence[Path], choice: Choice | None, coverage: bool = False) -> Request:
    """With no choice, each scenario is played on its own server."""
    paths, measure = [shown_path(path) for path in scenarios], ["--coverage"] * coverage
    if choice:
        flags = [f"--target={choice.server}", *_connection(bench, choice), *measure]
        return Request("run", paths, flags, describe(choice))
    narrowed = [*_repeated("--transport", bench.flags.transports), *_repeated("--protocol", bench.flags.protocols)]
    return Request("run", paths, [*bench.flags.to_repeat(), *narrowed, *measure], "")


def check(bench: Bench, choice: Choice, tools: str | Sequence[str], probes: str) -> Request:
    flags = [*_connection(bench, choice), "--tools", _tools(tools), "--probes", probes]
    return Request("check", [choice.server], flags, describe(choice))


def fuzz(
    bench: Bench, choice: Choice, tools: str | Sequence[str], seconds: int, seed: int | None, examples: Sequence[Path]
) -> Request:
    flags = [*_connection(bench, choice), "--tools", _tools(tools), "--duration", str(seconds)]
    flags += ["--seed", str(seed)] if seed is not None else []
    flags += _repeated("--from", [shown_path(path) for path in examples])
    return Request("fuzz", [choice.server], flags, describe(choice))


def describe(choice: Choice) -> str:
    """Names the server, with whatever narrows it."""
    parts = {"": choice.server, "over ": choice.transport, "at ": choice.revision, "as ": choice.identity}
    return redact(" ".join(word + value for word, value in parts.items() if value))


def _tools(tools: str | Sequence[str]) -> str:
    """`tools` is none, read-only or all, or else names."""
    if isinstance(tools, str):
        return tools
    names = ",".join(tools)
    return f"{names}," if names in ("none", "read-only", "all") else names  # a tool may be called "all"


def _connection(bench: Bench, choice: Choice) -> list[str]:
    bench.target(choice)  # it refuses a typed command
    usual = bench.flags.transports if choice.server in bench.servers else ()
    transports = _repeated("--transport", [choice.transport] if choice.transport else usual)
    revision = ["--protocol", choice.revision] if choice.revision else []
    return [*bench.flags_for(choice).to_repeat(), *transports, *revision]


def _repeated(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
