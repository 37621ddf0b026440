"""wirelab load"""

import shutil
import sys
from importlib.util import find_spec
from math import isnan
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from wirelab._util import limits
from wirelab._util.errors import missing_extra
from wirelab.cli.options import ConnectionFlags, connection_options, pairs, variable_option
from wirelab.cli.output import announce
from wirelab.cli.reporting import Reports, report_options
from wirelab.load.engine import LoadRun, LoadSettings
from wirelab.load.measurement import Measurement
from wirelab.load.messages import LoadShape, Stage
from wirelab.load.verdict import Thresholds
from wirelab.reports.load import console
from wirelab.scenario.loader import load_scenarios
from wirelab.scenario.runner.jobs import Aim, Labs

_SECONDS_BETWEEN_LINES = 5.0  # of progress, where a line cannot be redrawn


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"{value} is not a number.", param, ctx) if isnan(number) else number


@click.command("load")
@click.argument("paths", metavar="SCENARIO...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--target", "targets", multiple=True, help="Load this, not the scenario's server. Several are compared.")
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
    type=_Number(0.1, limits.SECONDS),
    default=LoadShape.duration,
    show_default=True,
    metavar="SECONDS",
    help="How long to load each case.",
)
@click.option(
    "--rate",
    type=_Number(0, limits.LOAD_RATE, min_open=True),
    metavar="R",
    help="Begin R iterations a second, over all users.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, limits.LOAD_WORKERS),
    default=0,
    metavar="N",
    help="Share the users among N Locust workers.",
)
@click.option("--max-p95", type=_Number(0), metavar="MS", help="Fail if the 95th percentile is higher.")
@click.option(
    "--max-failures",
    type=_Number(0, 100),
    default=0,
    show_default=True,
    metavar="PERCENT",
    help="Fail if more of the calls fail.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@variable_option
@connection_options
@report_options
def command(
    paths: tuple[Path, ...],
    targets: tuple[str, ...],
    users: int,
    duration: float,
    rate: float | None,
    workers: int,
    max_p95: float | None,
    max_failures: float,
    strict: bool,
    variables: tuple[str, ...],
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Run SCENARIO under Locust, on one transport and revision after another, with every answer checked."""
    if not find_spec("locust"):
        raise missing_extra("wirelab load", "load")
    lab_settings, given = flags.lab_settings, pairs(variables, "--var")
    scenarios = load_scenarios(paths, given)
    numbers = {"--users": users, "--duration": duration, "--rate": rate, "--workers": workers}
    numbers |= {"--max-p95": max_p95, "--max-failures": max_failures}
    to_repeat = [word for flag, value in numbers.items() if value for word in (flag, f"{value:g}")]
    to_repeat += [*flags.to_repeat(), *(word for variable in variables for word in ("--var", variable))]
    aim = Aim(targets, flags.transports, flags.identity, to_repeat)
    shape, thresholds = LoadShape(users, duration, rate, workers), Thresholds(max_failures, max_p95)
    run = LoadRun(LoadSettings(shape, thresholds, flags.protocols, given, flags.trace, announce, _Progress().show))
    with Labs(flags.finder, lab_settings) as labs:
        record = run.run([labs.job(scenario, aim) for scenario in scenarios])
        record.strict = strict
        status = reports.publish(record, flags.trace, console.render, {"html": "wirelab.reports.load.html"})
    if run.interrupted:
        raise click.Abort
    return status


class _Progress:
    def __init__(self) -> None:
        self._case_id = ""
        self._shown_at = 0.0

    def show(self, case_id: str, stage: Stage, so_far: Measurement) -> None:
        if sys.stderr.isatty():
            line = "" if stage == Stage.CLOSED else _progress_line(case_id, stage, so_far)
            click.echo(f"\r\x1b[K{line[1 - shutil.get_terminal_size().columns :]}", err=True, nl=False)
        elif stage < Stage.CLOSED and (
            case_id != self._case_id or perf_counter() > self._shown_at + _SECONDS_BETWEEN_LINES
        ):
            self._case_id, self._shown_at = case_id, perf_counter()
            announce(_progress_line(case_id, stage, so_far))


def _progress_line(case_id: str, stage: Stage, so_far: Measurement) -> str:
    tally, shape = so_far.tally, so_far.shape
    if stage <= Stage.READY:
        return f"{case_id}: {min(tally.connecting.samples, shape.users):,} of {shape.users:,} users connected"
    waiting = ", waiting for replies" if stage == Stage.RUNNING and so_far.seconds >= shape.duration else ""
    clock = f"{min(so_far.seconds, shape.duration):.0f} of {shape.duration:g} s{waiting}"
    p95 = console.number(tally.latency().summary()["p95"])
    return f"{case_id}: {clock}, {tally.calls:,} calls, {tally.failures:,} failed, p95 {p95} ms"
