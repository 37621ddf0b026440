"""wirelab check"""

import shlex
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from wirelab._util.errors import InputError
from wirelab._util.limits import LimitExceeded
from wirelab._util.text import one_line, printable
from wirelab.check.engine import CheckPlan, check
from wirelab.check.probes.server import CheckSettings
from wirelab.cli.options import ConnectionFlags, connection_options, in_place_option, pairs
from wirelab.cli.reporting import Reports, report_options, waiver_options
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.opening import open_target
from wirelab.program.runner.matrix import asked_revisions
from wirelab.protocol.wire.codec import decode
from wirelab.reports.waivers import Waivers


@click.command("check")
@click.argument("target")
@click.option("--tools", metavar="none|read-only|all|NAME,...", help="Which tools may be called. [default: none]")
@click.option(
    "--sample", "samples", multiple=True, metavar="TOOL=JSON", help="Call an allowed tool with these arguments."
)
@click.option(
    "--probes",
    type=click.Choice(["safe", "all"]),
    help="Whether to run probes that could crash or strain a server. [default: all if it is local, else safe]",
)
@click.option(
    "--profile",
    "profiles",
    multiple=True,
    type=click.Choice(["claude", "openai"]),
    help="Also apply the review rules of this directory.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@waiver_options
@connection_options
@in_place_option
@report_options
def command(
    target: str,
    tools: str | None,
    samples: tuple[str, ...],
    probes: str | None,
    profiles: tuple[str, ...],
    strict: bool,
    waivers: Waivers,
    flags: ConnectionFlags,
    reports: Reports,
) -> int:
    """Find the faults of the server TARGET, in each era that it speaks. No tool is called unless --tools allows it.

    A tool, a list or a read may take 15 seconds, longer on a busy machine, or --timeout.
    """
    is_default = click.get_current_context().get_parameter_source("timeout") is ParameterSource.DEFAULT
    timeout = None if is_default else flags.timeout
    settings = CheckSettings(parse_choice(tools or "none"), _samples(samples), timeout=timeout, profiles=profiles)
    for name in settings.samples:
        if settings.tools == "none" or (isinstance(settings.tools, frozenset) and name not in settings.tools):
            raise InputError(f"--sample names '{one_line(name)}', which --tools does not allow")
    given = [("--tools", tools), ("--probes", probes), *(("--sample", each) for each in samples)]
    given += [("--profile", profile) for profile in profiles]
    words = ["wirelab", "check", target, *flags.to_repeat(), *(word for pair in given if pair[1] for word in pair)]

    def rerun(transport: str, revision: str) -> str:
        return shlex.join([*map(str, words), "--transport", transport, "--protocol", revision, "--trace"])

    plan = CheckPlan(settings, probes, asked_revisions(flags.protocols), flags.identity, waivers, rerun)
    with open_target(target, flags, every_transport=True) as opened:
        record = check(opened.lab, opened.target, plan)
        record.strict = strict
        if settings.tools != "none" and not (containment := opened.containment()).is_complete:
            record.notes.append(printable(containment.sentence))
        return reports.publish(record, flags.trace, waivers=waivers)


def _samples(given: Sequence[str]) -> dict[str, dict[str, Any]]:
    try:
        samples = {name: decode(text) for name, text in pairs(given, "--sample", form="TOOL=JSON").items()}
    except LimitExceeded as error:
        raise InputError(f"--sample: {error}") from None
    for name, arguments in samples.items():
        if not isinstance(arguments, dict):
            raise InputError(
                f"""the --sample for '{one_line(name)}' must be a JSON object, such as {{"city": "Oslo"}}"""
            )
    return samples
