"""wirelab gate"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from wirelab._util.errors import InputError
from wirelab._util.text import one_line
from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options, in_place_option
from wirelab.cli.reporting import Reports, report_options
from wirelab.cli.watch import WatchToo, watch_and_run
from wirelab.gate.engine import OnProgress, gate
from wirelab.gate.plan import STAGES, GatePlan
from wirelab.gate.report import render


@click.command("gate")
@click.argument("servers", metavar="[SERVER]...", nargs=-1, shell_complete=complete_target)
@click.option("--only", multiple=True, metavar="STAGE,...", help=f"Run only these of {', '.join(STAGES)}.")
@click.option("--fail-fast", is_flag=True, help="Begin no other stage once one has failed.")
@click.option("--watch", is_flag=True, help="Run again whenever a scenario or the server's source changes.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--update-baseline", is_flag=True, help="Write this run's findings to the gate's baseline.")
@connection_options
@in_place_option
@report_options
def command(
    servers: tuple[str, ...],
    only: tuple[str, ...],
    fail_fast: bool,
    watch: bool,
    strict: bool,
    update_baseline: bool,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Run compare, run, check, fuzz and load on lab.yaml's servers, as its `gate` section says, with one report.

    With no SERVER, it takes all that are not optional.
    """
    if watch and update_baseline:
        raise InputError("--watch cannot go with --update-baseline, which would accept every edit unseen")

    def run(watch_too: WatchToo = lambda _: None) -> int:
        plan = GatePlan(replace(flags), servers, only, update_baseline)  # new flags read lab.yaml again
        watch_too(plan.sources())
        with _live_display() as show:
            record = gate(plan, strict, fail_fast, show)
        return reports.publish(record, flags.trace, lines=render)

    return watch_and_run(run, [flags.lab_file or Path()]) if watch else run()


@contextmanager
def _live_display() -> Iterator[OnProgress]:
    """On a terminal, a line for each stage that has begun. They are gone when the report comes."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    doing = progress.TextColumn("{task.fields[doing]}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (progress.SpinnerColumn(), "{task.description}", progress.TimeElapsedColumn(), doing)
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4, expand=True
    ) as display:
        tasks = {name: display.add_task(name, start=False, total=1, visible=False, doing="") for name in STAGES}

        def show(stage: str, text: str) -> None:
            display.start_task(tasks[stage])
            display.update(tasks[stage], visible=True, completed=not text, doing=one_line(text) or "done")

        yield show
