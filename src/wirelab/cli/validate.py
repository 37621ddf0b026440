"""wirelab validate"""

from pathlib import Path

import click

from wirelab._util.text import count
from wirelab.cli.options import lab_option, pairs, variable_option
from wirelab.cli.output import announce, say
from wirelab.lab.finder import Finder
from wirelab.lab.upstream.openapi import load_description
from wirelab.llm.evals import suite
from wirelab.program.loader import SUFFIXES, find_files, load_scenarios
from wirelab.program.runner.jobs import check_names


@click.command("validate")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@variable_option
@lab_option
def command(paths: tuple[Path, ...], variables: tuple[str, ...], lab_file: Path | None) -> None:
    """Check the scenarios and evals in PATHS, and the lab.yaml that they use. No server is started."""
    lab_files = [path for path in paths if path.name == "lab.yaml"]
    for path in lab_files:
        for api in Finder(path).required_lab().apis.values():
            if api.openapi and "://" not in api.openapi:
                load_description(api.openapi)
        say(f"{path} is valid.")
    finder = Finder(lab_file)
    files = find_files([path for path in paths if path not in lab_files], (*SUFFIXES, *suite.SUFFIXES))
    evals = [file for file in files if suite.is_eval(file)]
    if others := [file for file in files if file not in evals]:
        scenarios = load_scenarios(others, pairs(variables, "--var"))
        for scenario in scenarios:
            # With no lab.yaml, the names may be meant for one that `run --lab` will be given.
            if config := finder.lab(scenario.source.path):
                check_names(scenario, config, config.apis)
                if scenario.model.server:
                    finder.own_server(scenario.source, scenario.model.server)
        steps = count(sum(len(scenario.steps) for scenario in scenarios), "step")
        say(f"{count(len(scenarios), 'scenario')} with {steps}: valid.")
        if any(scenario.model.server and not finder.lab(scenario.source.path) for scenario in scenarios):
            announce("There is no lab.yaml, so the names of servers, hooks and identities were not checked.")
    if suites := suite.load_suites(evals):
        for loaded in suites:
            if loaded.model.server and finder.lab(loaded.source.path):
                finder.own_server(loaded.source, loaded.model.server)
        say(f"{count(len(suites), 'eval')} with {count(sum(len(loaded.cases) for loaded in suites), 'case')}: valid.")
