"""wirelab fuzz"""

import secrets
import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from wirelab._util import limits
from wirelab._util.text import count
from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options, in_place_option
from wirelab.cli.output import check_writable
from wirelab.cli.progress import live_progress
from wirelab.cli.reporting import Reports, report_options, waiver_options
from wirelab.explore.engine import (
    DEFAULT_MIN_REACH,
    DEFAULT_TIMEOUT,
    LONGEST_SEARCH,
    Plan,
    Progress,
    fuzz,
    was_interrupted,
)
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.flags import Number
from wirelab.lab.opening import open_target
from wirelab.program.loader import load_scenarios
from wirelab.reports.waivers import Waivers


@click.command("fuzz")
@click.argument("target", shell_complete=complete_target)
@click.option(
    "--tools", default="none", metavar="read-only|all|NAME,...", help="Which tools may be called. [default: none]"
)
@click.option(
    "--from",
    "sources",
    multiple=True,
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="Scenarios whose calls work, to learn values from.",
)
@click.option("--against", metavar="TARGET", help="Send the same calls to this build too, and report differences.")
@click.option("--seed", type=click.IntRange(0, 2**63), help="The same seed gives the same calls. [default: random]")
@click.option(
    "--duration",
    type=Number(0, limits.SECONDS, min_open=True),
    metavar="SECONDS",
    help=f"The longest time to search for. [default: until the systematic pass ends, at most {LONGEST_SEARCH:g}]",
)
@click.option(
    "--min-reach",
    type=Number(0, 100),
    default=DEFAULT_MIN_REACH,
    metavar="PERCENT",
    help=f"The verdict is INCOMPLETE if fewer of the allowed tools ever work. [default: {DEFAULT_MIN_REACH:g}]",
)
@click.option("--explain", is_flag=True, help="Show what was learnt of each tool, and what could not be checked.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write a scenario for each finding.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@waiver_options
@connection_options
@in_place_option
@report_options
def command(
    target: str,
    tools: str,
    sources: tuple[Path, ...],
    against: str | None,
    seed: int | None,
    duration: float | None,
    min_reach: float,
    explain: bool,
    save: Path | None,
    strict: bool,
    waivers: Waivers,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Find the bugs in the tools, prompts and templates of the server TARGET, by generating calls.

    No tool is called unless --tools allows it. Those that write are called thousands of times, so give the server
    data that you can lose. A call is a hang after 10 seconds, or --timeout.
    """
    choice, examples = parse_choice(tools), load_scenarios(sources) if sources else []
    if save:
        check_writable(str(save / "finding.mcp.yaml"))
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    is_default = click.get_current_context().get_parameter_source("timeout") is ParameterSource.DEFAULT
    timeout = DEFAULT_TIMEOUT if is_default else flags.timeout
    plan = Plan(choice, seed, duration, timeout, examples, save, waivers=waivers, min_reach=min_reach, explain=explain)
    rerun = shlex.join(["wirelab", "fuzz", target, *flags.to_repeat(), *plan.flags(sources, against)])

    with ExitStack() as stack:
        opened = stack.enter_context(open_target(target, flags))
        other = stack.enter_context(open_target(against, flags)) if against else None
        name = target if not flags.mcp_json and target in flags.finder.names() else None
        with live_progress(not flags.trace) as show:
            show("fuzz", "connecting")
            plan = replace(plan, on_progress=lambda now: show("fuzz", _progress_text(now)))
            record = fuzz(opened, replace(plan, server=name, rerun=rerun), other)
        record.strict = strict
        status = reports.publish(record, waivers=waivers)
    if was_interrupted(record):
        raise click.Abort
    return status


def _progress_text(now: Progress) -> str:
    reached = f"{now.reached} of {now.operations} reached"
    return f"{now.phase}: {count(now.calls, 'call')}, {reached}, {count(now.problems, 'suspect')}"
