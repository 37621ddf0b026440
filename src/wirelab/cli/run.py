"""wirelab run"""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import click

from wirelab._util.errors import InputError
from wirelab._util.text import count
from wirelab.cli.options import ConnectionFlags, connection_options, pairs, variable_option
from wirelab.cli.output import announce, show_progress
from wirelab.cli.reporting import Reports, report_options, waiver_options
from wirelab.lab.flags import Number
from wirelab.program.loader import Selection, load_scenarios
from wirelab.program.runner import last_failed as failures
from wirelab.program.runner.cases import wire_connections
from wirelab.program.runner.engine import Runner, RunSettings
from wirelab.program.runner.jobs import Aim, Labs
from wirelab.reports.waivers import Waivers


@click.command("run")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--target", "targets", multiple=True, help="Play against this, not the scenario's server. Several are compared."
)
@click.option("--tag", "tags", multiple=True, help="Only scenarios with this tag.")
@click.option("--skip-tag", "skip_tags", multiple=True, metavar="TAG", help="No scenario with this tag.")
@click.option("--name", "-k", "names", multiple=True, help="Only scenarios with this in their name or title.")
@click.option(
    "--row",
    "rows",
    multiple=True,
    type=click.IntRange(min=1),
    metavar="N",
    help="Only this row of a scenario's `each`.",
)
@variable_option
@click.option("--update", is_flag=True, help="Write the golden files that are missing or no longer hold.")
@click.option("--client", type=click.Choice(["wire", "sdk"]), default="wire", help="Whose client plays the steps.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), default=RunSettings.jobs, metavar="N", help="Cases at once.")
@click.option("--no-rerun", is_flag=True, help="Never run a case twice to tell volatile values from differences.")
@click.option("--coverage", is_flag=True, help="Report what each server offers that no scenario exercised.")
@click.option("--min-coverage", type=Number(0, 100), metavar="PERCENT", help="Fail below this share of tools.")
@click.option("--fail-fast", "-x", is_flag=True, help="Begin no case once one has failed.")
@click.option("--last-failed", is_flag=True, help="Only the scenarios that did not pass last time; all, if none.")
@click.option("--watch", is_flag=True, help="Run again whenever a scenario or the server's source changes.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@waiver_options
@connection_options
@report_options
def command(
    paths: tuple[Path, ...],
    targets: tuple[str, ...],
    tags: tuple[str, ...],
    skip_tags: tuple[str, ...],
    names: tuple[str, ...],
    rows: tuple[int, ...],
    variables: tuple[str, ...],
    update: bool,
    client: str,
    jobs: int,
    no_rerun: bool,
    coverage: bool,
    min_coverage: float | None,
    fail_fast: bool,
    last_failed: bool,
    watch: bool,
    strict: bool,
    waivers: Waivers,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Run the scenarios in PATHS on every transport and revision of their server, and compare the cases.

    With no PATHS, it takes the folder `scenarios`.
    """
    paths = paths or (_usual_folder(flags),)
    if update and len(targets) > 1:
        raise InputError("--update takes the golden files from one server, so give at most one --target")
    if watch and (update or waivers.update):
        raise InputError("--watch cannot go with --update or --update-baseline, which would accept every edit unseen")
    lab_settings, given = flags.lab_settings._replace(records=update), pairs(variables, "--var")
    to_repeat = [*flags.to_repeat(), *(word for variable in variables for word in ("--var", variable))]
    make_connections = wire_connections
    if client == "sdk":
        from wirelab.sdk_client.session import sdk_connections

        make_connections, to_repeat = sdk_connections, [*to_repeat, "--client", "sdk"]
    aim = Aim(targets, flags.transports, flags.identity, to_repeat)
    settings = RunSettings(
        flags.protocols,
        jobs,
        not no_rerun,
        waivers,
        make_connections,
        show_progress,
        announce,
        update,
        fail_fast=fail_fast,
    )

    def run(watch_too: Callable[[Iterable[Path]], None] | None = None) -> int:
        with nullcontext() if watch else _kept_until_exit():
            loaded = load_scenarios(paths, given, Selection(tags, skip_tags, names))
        if not (scenarios := [row for scenario in loaded for row in scenario.by_row(rows)]):
            raise InputError("no scenario has the chosen row")
        failed_before = failures.last_failed(scenarios) if last_failed else []
        scenarios = failed_before or scenarios
        meter = None
        if coverage or min_coverage is not None:
            from wirelab.program.runner.coverage import CoverageMeter

            meter = CoverageMeter()
        # A new finder, since one keeps the lab.yaml that it has read.
        with Labs(replace(flags).finder, lab_settings) as labs:
            planned = [labs.job(scenario, aim) for scenario in scenarios]
            if watch_too:
                from wirelab.program.watching import paths_of

                watch_too(path for job in planned for path in paths_of(job))
            record = Runner(replace(settings, coverage=meter)).run(planned)
            record.strict = strict
            if meter:
                if min_coverage:
                    meter.add_untested(planned)
                meter.add_to(record, min_coverage)
            if last_failed:
                chosen = f"the {count(len(scenarios), 'scenario')} that did not pass last time"
                record.notes.append(f"Ran only {chosen}." if failed_before else "None failed last time, so all ran.")
            failures.note_failures(scenarios, record)
            if client == "sdk":
                record.notes.append(
                    "The SDK's client played the steps. It hides the bytes, so no protocol rule was checked."
                )
            return reports.publish(record, flags.trace, waivers=waivers)

    if not watch:
        return run()
    from wirelab.cli.watch import watch_and_run

    return watch_and_run(run, [path if path.is_dir() else path.parent for path in paths])


def _usual_folder(flags: ConnectionFlags) -> Path:
    """`scenarios` in the current folder, or else beside lab.yaml."""
    config = None if Path("scenarios").is_dir() else replace(flags).finder.lab()
    folder = config.folder / "scenarios" if config else Path("scenarios")
    if not folder.is_dir():
        raise InputError("there is no folder `scenarios`; give a path, or have `wirelab init TARGET` write one")
    return folder


@contextmanager
def _kept_until_exit() -> Iterator[None]:
    """Keeps the collector from walking what is made meanwhile, then and later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
