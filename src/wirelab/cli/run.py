"""wirelab run"""

from pathlib import Path

import click

from wirelab._util.errors import InputError
from wirelab.cli.options import ConnectionFlags, connection_options, pairs, variable_option
from wirelab.cli.output import announce, show_progress
from wirelab.cli.reporting import Reports, report_options, waiver_options
from wirelab.reports.waivers import Waivers
from wirelab.scenario.loader import Selection, load_scenarios
from wirelab.scenario.runner.cases import wire_connections
from wirelab.scenario.runner.engine import Runner, RunSettings
from wirelab.scenario.runner.jobs import Aim, Labs


@click.command("run")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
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
    strict: bool,
    waivers: Waivers,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Run the scenarios in PATHS on every transport and revision of their server, and compare the cases."""
    lab_settings = flags.lab_settings
    scenarios = load_scenarios(paths, pairs(variables, "--var"), Selection(tags, skip_tags, names))
    if not (scenarios := [one for scenario in scenarios for one in scenario.by_row(rows)]):
        raise InputError("no scenario has the chosen row")
    if update and len(targets) > 1:
        raise InputError("--update takes the golden files from one server, so give at most one --target")
    to_repeat = [*flags.to_repeat(), *(word for variable in variables for word in ("--var", variable))]
    make_connections = wire_connections
    if client == "sdk":
        from wirelab.client.sdk.cases import sdk_connections

        make_connections, to_repeat = sdk_connections, [*to_repeat, "--client", "sdk"]
    aim = Aim(targets, flags.transports, flags.identity, to_repeat)
    runner = Runner(
        RunSettings(flags.protocols, jobs, not no_rerun, waivers, make_connections, show_progress, announce, update)
    )
    with Labs(flags.finder, lab_settings) as labs:
        record = runner.run([labs.job(scenario, aim) for scenario in scenarios])
        record.strict = strict
        if client == "sdk":
            record.notes.append(
                "The SDK's client played the steps. It hides the bytes, so no protocol rule was checked."
            )
        return reports.publish(record, flags.trace, waivers=waivers)
