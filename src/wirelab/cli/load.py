"""wirelab load"""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import click
from click.core import ParameterSource

from wirelab._util import limits
from wirelab._util.errors import InputError, missing_extra
from wirelab.cli.options import ConnectionFlags, connection_options, pairs, variable_option
from wirelab.cli.output import announce
from wirelab.cli.reporting import Reports, report_options
from wirelab.lab.flags import Number
from wirelab.load.engine import LoadRun
from wirelab.load.settings import LoadSettings, LoadShape, Thresholds, check_step_names
from wirelab.program.loader import load_scenarios
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.reports.load import console
from wirelab.reports.load.stored import read_report

_SECONDS_BETWEEN_LINES = 5.0  # of progress, where a line cannot be redrawn
_CAPACITY_USERS = 100  # over HTTP, unless --users is given: too few would be the limit themselves
_CLASHES = {
    ("find_capacity", "disrupt"): "a trial needs a steady server",
    ("find_capacity", "max_regression"): "targets are compared under one load, and the trials vary it",
    ("find_capacity", "max_memory_growth"): "memory grows with the rate of the trials",
    ("disrupt", "max_regression"): "targets are compared while they are steady",
    ("disrupt", "max_memory_growth"): "a restart frees the memory",
}


@click.command("load")
@click.argument("paths", metavar="SCENARIO...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--target", "targets", multiple=True, help="Load this, not the scenario's server. Repeat it for several.")
@click.option(
    "--users",
    "-u",
    type=click.IntRange(1, limits.LOAD_USERS),
    default=LoadShape.users,
    show_default=True,
    metavar="N",
    help="Users at once, each with its own connection.",
)
@click.option(
    "--duration",
    "-d",
    type=Number(0.1, limits.SECONDS),
    default=LoadShape.duration,
    show_default=True,
    metavar="SECONDS",
    help="How long to load each case.",
)
@click.option(
    "--rate",
    type=Number(0, limits.LOAD_RATE, min_open=True),
    metavar="R",
    help="Begin R iterations a second, over all users.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, limits.LOAD_WORKERS),
    default=0,
    metavar="N",
    help="Share the users among N Locust processes.",
)
@click.option("--reconnect", type=click.IntRange(1), metavar="N", help="Open a new connection every N iterations.")
@click.option(
    "--max-p95",
    multiple=True,
    metavar="[STEP=]MS",
    help="Fail if the 95th percentile is higher: of all calls, or of the step with this name, tool or number.",
)
@click.option(
    "--max-failures",
    type=Number(0, 100),
    default=0,
    show_default=True,
    metavar="PERCENT",
    help="Fail if more of the calls fail.",
)
@click.option(
    "--max-regression",
    type=Number(0, 100_000),
    metavar="PERCENT",
    help="Fail if a later --target is this much slower than the first, or this run than --baseline.",
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="REPORT",
    help="An earlier --json report, for --max-regression.",
)
@click.option(
    "--max-memory-growth",
    type=Number(0),
    metavar="MIB",
    help="Fail if the server's memory, once warm, grows by more and is still growing.",
)
@click.option(
    "--find-capacity",
    is_flag=True,
    help="Search for the highest rate that keeps the thresholds, in trials of --duration.",
)
@click.option(
    "--disrupt",
    type=click.Choice(["restart", "kill"]),
    help="Do this to each replica in turn, and report the calls lost and the time to recover.",
)
@click.option("--ignore", "ignored", multiple=True, metavar="RULE", help="Leave this rule out of the verdict.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@variable_option
@connection_options
@report_options
def command(
    paths: tuple[Path, ...],
    targets: tuple[str, ...],
    ignored: tuple[str, ...],
    strict: bool,
    variables: tuple[str, ...],
    flags: ConnectionFlags,
    reports: Reports,
    **load: Any,
) -> int:
    """Run SCENARIO under Locust, on one transport and revision after another, with every answer checked."""
    if not find_spec("locust"):
        raise missing_extra("wirelab load", "load")
    lab_settings, given = flags.lab_settings, pairs(variables, "--var")
    scenarios = load_scenarios(paths, given)
    typed = _typed_flags(load)
    _refuse_clashes(typed, targets)
    overall_p95, p95_by_step = _p95_limits(load["max_p95"])
    check_step_names(p95_by_step, scenarios)
    to_repeat = [word for name, value in typed.items() for word in _words(name, value)]
    to_repeat += [*flags.to_repeat(), *(word for variable in variables for word in ("--var", variable))]
    if ignored:
        from wirelab.check.registry import known_rules  # it imports every probe

        ignored = tuple(known_rules(ignored))
        to_repeat += _words("ignore", ignored)
    aim = Aim(targets, flags.transports, flags.identity, to_repeat)
    settings = LoadSettings(
        LoadShape(load["users"], load["duration"], load["rate"], load["workers"], load["reconnect"]),
        Thresholds(load["max_failures"], overall_p95, p95_by_step, load["max_regression"], load["max_memory_growth"]),
        *(flags.protocols, given, flags.trace),
        ignored=ignored,
        baseline=read_report(load["baseline"]) if load["baseline"] else None,
        find_capacity=load["find_capacity"],
        http_users=_CAPACITY_USERS if load["find_capacity"] and "users" not in typed else None,
        disrupt=load["disrupt"],
        announce=announce,
        on_progress=_Progress().show,
    )
    run = LoadRun(settings)
    with Labs(flags.finder, lab_settings) as labs:
        record = run.run([labs.job(scenario, aim) for scenario in scenarios])
        record.strict = strict
        status = reports.publish(record, flags.trace, console.layout(record))
    if run.interrupted:
        raise click.Abort
    return status


def _typed_flags(given: dict[str, Any]) -> dict[str, Any]:
    """Those that were not left at their defaults, in the order of --help."""
    context = click.get_current_context()
    names = (parameter.name for parameter in context.command.params if parameter.name in given)
    return {name: given[name] for name in names if context.get_parameter_source(name) != ParameterSource.DEFAULT}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _words(name: str, value: Any) -> list[str]:
    """A flag as it would be typed."""
    if value is True:
        return [_flag(name)]
    values = value if isinstance(value, tuple) else [f"{value:.12g}" if isinstance(value, float) else str(value)]
    return [word for given in values for word in (_flag(name), given)]


def _refuse_clashes(typed: dict[str, Any], targets: tuple[str, ...]) -> None:
    for (first, second), why in _CLASHES.items():
        if first in typed and second in typed:
            raise InputError(f"{_flag(first)} cannot go with {_flag(second)}: {why}")
    if "baseline" in typed and "max_regression" not in typed:
        raise InputError("--baseline needs --max-regression PERCENT, which says how much slower this run may be")
    if "max_regression" in typed and "baseline" not in typed and len(targets) < 2:
        raise InputError("--max-regression needs something to compare with: --target twice, or --baseline REPORT")


def _p95_limits(given: tuple[str, ...]) -> tuple[float | None, dict[str, float]]:
    """The limit for all calls, and those by step."""
    found: dict[str | None, float] = {}
    for text in given:
        step, equals, number = text.rpartition("=")
        try:
            found[step.strip() if equals else None] = Number(0).convert(number, None, None)
        except click.BadParameter:
            raise InputError(f"--max-p95 takes MS or STEP=MS, such as 250 or search=250; not '{text}'") from None
    return found.get(None), {step: most for step, most in found.items() if step is not None}


class _Progress:
    def __init__(self) -> None:
        self._shown: set[str] = set()
        self._shown_at = 0.0

    def show(self, case_id: str, text: str) -> None:
        line = text and f"{case_id}: {text}"
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line[1 - shutil.get_terminal_size().columns :]}", err=True, nl=False)
        elif line and (case_id not in self._shown or perf_counter() > self._shown_at + _SECONDS_BETWEEN_LINES):
            self._shown.add(case_id)
            self._shown_at = perf_counter()
            announce(line)
