"""python -m benchmarks [SECTION]..."""

import os
import platform
import sys
from pathlib import Path

import click

from benchmarks import command_cost, generators, real_bugs, regression_gate, scale, servers, upstream, wrappers
from benchmarks.corpus import measure as fuzz
from benchmarks.corpus.finders import FINDERS
from benchmarks.harness import TOOLS, Effort, NotMeasured
from wirelab.reports.console import aligned

SECTIONS = {
    "generator": generators.measure,
    "server": servers.measure,
    "memory": scale.measure_memory,
    "users": scale.measure_users,
    "user-cost": scale.measure_user_cost,
    "regression-gate": regression_gate.measure,
    "upstream": upstream.measure,
    "commands": command_cost.measure,
}
_ALL = [*SECTIONS, "real-bugs", "wrappers", "wrappers-healthy", *fuzz.SECTIONS]
_PATH = click.Path(path_type=Path, resolve_path=True)
_FILE = click.Path(path_type=Path, resolve_path=True, exists=True, dir_okay=False)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(_ALL))
@click.option("--seconds", type=click.IntRange(1, 600), default=5, show_default=True, help="Of each load.")
@click.option("--rounds", type=click.IntRange(1, 99), default=3, show_default=True, help="A figure is their median.")
@click.option("--duration", type=click.IntRange(1, 600), default=30, show_default=True, help="Seconds of each search.")
@click.option("--seeds", type=click.IntRange(1, 999), default=20, show_default=True, help="On each healthy server.")
@click.option("--finder", "finders", multiple=True, type=click.Choice(list(FINDERS)), help="Only these; repeatable.")
@click.option("--bug", "bugs", multiple=True, help="Only this bug, kind, server or part of the corpus; repeatable.")
@click.option("--jobs", type=click.IntRange(1, 64), default=1, show_default=True, help="Searches at once.")
@click.option("--real-bugs", "bug_list", type=_FILE, default=real_bugs.PUBLISHED, help="A list of releases with bugs.")
@click.option("--release", "releases", multiple=True, help="Only this release of that list; repeatable.")
@click.option("--installed", type=_PATH, default=TOOLS / "releases", help="Where the releases are installed.")
@click.option("--keep", type=_PATH, help="Copy the reports on releases and wrappers to this folder.")
@click.option("--counts-only", is_flag=True, help="Name no release and no bug, so that the list stays held out.")
def main(
    sections: tuple[str, ...],
    seconds: int,
    rounds: int,
    duration: int,
    seeds: int,
    finders: tuple[str, ...],
    bugs: tuple[str, ...],
    jobs: int,
    bug_list: Path,
    releases: tuple[str, ...],
    installed: Path,
    keep: Path | None,
    counts_only: bool,
) -> None:
    """Measure the sections that are named, or all. Exits with 1 if a target is missed or cannot be measured."""
    try:
        search = fuzz.FuzzEffort(duration, seeds, finders or list(FINDERS), fuzz.choose_bugs(bugs), jobs)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--bug") from None
    click.echo(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    all_held = True
    for name in sections or _ALL:
        click.secho(f"\n{name}", bold=True)
        try:
            if name == "real-bugs":
                result = real_bugs.measure(real_bugs.RealBugs(bug_list, installed, counts_only, releases, keep, jobs))
            elif name == "wrappers":
                result = wrappers.measure_found(jobs, keep, counts_only)
            elif name == "wrappers-healthy":
                result = wrappers.measure_healthy(jobs, keep, seeds)
            else:
                result = SECTIONS[name](Effort(seconds, rounds)) if name in SECTIONS else fuzz.SECTIONS[name](search)
        except NotMeasured as error:
            click.echo(f"NOT MEASURED: {error}")
            all_held = False
            continue
        click.echo("\n".join(aligned(result.table)))
        for target, held in result.targets.items():
            click.echo(f"{'holds ' if held else 'MISSED'}  {target}")
            all_held &= held
    sys.exit(0 if all_held else 1)


main()
