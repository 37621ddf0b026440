"""wirelab validate"""

from pathlib import Path

import click

from wirelab.cli.options import lab_option, pairs, variable_option
from wirelab.cli.output import say
from wirelab.lab.finding import Finder
from wirelab.runner.jobs import Labs, check_identities
from wirelab.scenario.loader import load_scenarios
from wirelab.text import count


@click.command("validate")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@variable_option
@lab_option
def command(paths: tuple[Path, ...], variables: tuple[str, ...], lab_file: Path | None) -> None:
    """Check the scenarios in PATHS and the lab.yaml that they use. No server is started."""
    lab_files = [path for path in paths if path.name == "lab.yaml"]
    for path in lab_files:
        Finder(path).lab()
        say(f"{path} is valid.")
    if others := [path for path in paths if path not in lab_files]:
        finder = Finder(lab_file)
        scenarios = load_scenarios(others, pairs(variables, "--var"))
        for scenario in scenarios:
            # With no lab.yaml, the names may be meant for one that `run --lab` will be given.
            if config := finder.lab(scenario.source.path):
                check_identities(scenario, config)
                if scenario.model.server:
                    Labs(finder).own_server(scenario)
        steps = count(sum(len(scenario.steps) for scenario in scenarios), "step")
        say(f"{count(len(scenarios), 'scenario')} with {steps}: valid.")
