"""wirelab eval"""

import sys
from dataclasses import replace
from pathlib import Path

import click

from wirelab._util import limits
from wirelab._util.errors import InputError, WirelabError
from wirelab.cli.llm_options import base_url_option, provider_option
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import complain
from wirelab.cli.reporting import Reports, report_options
from wirelab.cli.talk.assistant import plain_warnings
from wirelab.lab.opening import open_target
from wirelab.llm.evals.run import JOBS, Evaluation, PreparedSuite
from wirelab.llm.evals.suite import Suite, load_suites
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve
from wirelab.llm.tools import WireTools, offer


@click.command("eval")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--target", help="Take the tools from this, not from the eval's server.")
@provider_option
@click.option(
    "--model", "models", multiple=True, metavar="[PROVIDER:]MODEL", help="The model. Several are compared side by side."
)
@base_url_option
@click.option(
    "--runs",
    type=click.IntRange(1, limits.EVAL_RUNS),
    metavar="N",
    help="Ask each case N times, whatever the file says.",
)
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 64),
    default=JOBS,
    metavar="N",
    help=f"Requests at once to each model. [default: {JOBS}]",
)
@connection_options
@report_options
def command(
    paths: tuple[Path, ...],
    target: str | None,
    provider: str | None,
    models: tuple[str, ...],
    base_url: str | None,
    runs: int | None,
    jobs: int,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Measure whether a model picks the right tool for each case in PATHS. No tool is run."""
    suites = load_suites(paths)
    servers = [_server(suite, target, flags) for suite in suites]
    chosen = _models(provider, models, base_url)
    requests = len(chosen) * sum(len(suite.cases) * (runs or suite.model.runs) for suite in suites)
    if requests > limits.EVAL_REQUESTS:
        raise InputError(f"this would make {requests:,} requests, more than the limit of {limits.EVAL_REQUESTS:,}")
    seen: dict[tuple[str, Path | None], PreparedSuite] = {}
    prepared = []
    for suite, (server, its_flags) in zip(suites, servers, strict=True):
        key = server, its_flags.lab_file
        seen[key] = replace(seen[key], suite=suite) if key in seen else _prepare(suite, server, its_flags)
        prepared.append(seen[key])

    evaluation = Evaluation(prepared, chosen, runs)
    bar = click.progressbar(length=requests, show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty())
    with plain_warnings(), bar:
        record = evaluation.run(jobs, lambda: bar.update(1))
    return reports.publish(record.run, layout=record.finish())


def _models(provider: str | None, names: tuple[str, ...], base_url: str | None) -> list[LanguageModel]:
    settings = {
        resolved.label: resolved for resolved in (resolve(provider, name, base_url) for name in names or [None])
    }
    if base_url and len({resolved.provider for resolved in settings.values()}) > 1:
        raise InputError("--base-url would get the keys of several providers; set OPENAI_BASE_URL or its like instead")
    return [LanguageModel(resolved) for resolved in settings.values()]


def _server(suite: Suite, target: str | None, flags: ConnectionFlags) -> tuple[str, ConnectionFlags]:
    """The TARGET, and flags that lead to the lab nearest the file."""
    target = target or flags.finder.own_server(suite.source, suite.model.server, "eval").label
    config = flags.finder.lab(suite.source.path)
    return target, replace(flags, lab_file=config.path) if config else flags


def _prepare(suite: Suite, server: str, flags: ConnectionFlags) -> PreparedSuite:
    """Gets the server's tools. It is stopped again before any model is asked."""
    try:
        with open_target(server, flags) as opened, opened.connect() as session:
            tools = WireTools(session)
            return PreparedSuite(suite, offer(tools.list_tools()), tools.instructions)
    except InputError:
        raise
    except WirelabError as error:
        complain(str(error), error.log)
        return PreparedSuite(suite, {}, error=str(error))
