"""wirelab gate"""

from dataclasses import replace
from pathlib import Path

import click

from wirelab._util.errors import InputError
from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options, in_place_option
from wirelab.cli.progress import live_progress
from wirelab.cli.reporting import Reports, report_options
from wirelab.cli.watch import WatchToo, watch_and_run
from wirelab.explore.engine import was_interrupted
from wirelab.gate.engine import gate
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
        with live_progress() as show:
            record = gate(plan, strict, fail_fast, show)
        status = reports.publish(record, flags.trace, lines=render)
        if was_interrupted(record):
            raise KeyboardInterrupt
        return status

    return watch_and_run(run, [flags.lab_file or Path()]) if watch else run()
