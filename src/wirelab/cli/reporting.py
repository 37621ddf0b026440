"""The report flags, and the writing of a run record to wherever they point."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import click

from wirelab._util.errors import InputError
from wirelab._util.text import json_text
from wirelab.cli.options import Command
from wirelab.cli.output import STANDARD_OUTPUT, check_writable, say_all, write
from wirelab.reports import console
from wirelab.reports.record import RunRecord
from wirelab.reports.waivers import Waivers

_FORMATS = {
    "json": "Write the result as JSON; - is standard output.",
    "junit": "Write a JUnit XML report.",
    "html": "Write a self-contained HTML report.",
    "markdown": "Write Markdown, for a pull request or a CI job's summary.",
}


class Reports(NamedTuple):
    destinations: dict[str, str]  # by format

    @property
    def takes_stdout(self) -> bool:
        """If so, what is meant for people goes to standard error."""
        return STANDARD_OUTPUT in self.destinations.values()

    def publish(
        self,
        record: RunRecord,
        trace: bool = False,
        layout: console.Layout | None = None,
        waivers: Waivers | None = None,
        lines: Callable[[RunRecord], Iterable[str]] | None = None,
    ) -> int:
        """Writes every report of a run, and gives the exit status. One that cannot be written costs no other.

        `lines` makes the console's report, where that is not the usual one.
        """
        failures = []
        try:
            if waivers:
                waivers.settle(record)
        except InputError as error:
            failures.append(str(error))
        if trace:
            say_all(console.traces(record), err=True)
        told = replace(record, findings=layout.findings) if layout and layout.findings is not None else record
        for name, destination in self.destinations.items():
            try:
                write(destination, _render(name, record if name == "junit" else told, layout))
            except InputError as error:
                failures.append(str(error))
        say_all(lines(record) if lines else console.render(told, layout), err=self.takes_stdout)
        if failures:
            raise InputError("\n  ".join(failures))
        return record.exit_status


def _render(name: str, record: RunRecord, layout: console.Layout | None) -> str:
    """Each renderer is imported late, as most runs want none."""
    if name == "json":
        data = layout.json if layout and layout.json else record.as_json()
        return json_text(data) + "\n"
    if name == "html" and layout and layout.page:
        return layout.page(record)
    render = import_module(f"wirelab.reports.{name}").render
    return str(render(record) if name == "junit" else render(record, layout=layout))


def waiver_options(command: Command) -> Command:
    """Adds --ignore, --baseline and --update-baseline, and hands them to the command as one argument, `waivers`."""

    @click.option("--ignore", "ignored", multiple=True, metavar="RULE", help="Leave this rule out of the verdict.")
    @click.option(
        "--baseline", type=click.Path(dir_okay=False, path_type=Path), help="Accept the findings that this file lists."
    )
    @click.option("--update-baseline", is_flag=True, help="Write this run's findings to the --baseline file.")
    @functools.wraps(command)
    def gathered(ignored: tuple[str, ...], baseline: Path | None, update_baseline: bool, **given: Any) -> Any:
        if update_baseline:
            if not baseline:
                raise InputError("--update-baseline needs --baseline FILE")
            check_writable(str(baseline))
        if ignored:
            from wirelab.check.registry import known_rules

            ignored = known_rules(ignored)
        return command(waivers=Waivers(ignored, baseline, update_baseline), **given)

    return gathered


def report_options(command: Command) -> Command:
    """Adds --json, --junit, --html and --markdown, and hands them to the command as one argument, `reports`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        destinations = {name: destination for name in _FORMATS if (destination := given.pop(name))}
        if len(set(destinations.values())) < len(destinations):
            raise InputError("two reports cannot go to the same place")
        for destination in destinations.values():
            check_writable(destination)
        return command(reports=Reports(destinations), **given)

    wrapped: Command = gathered
    for name, summary in reversed(_FORMATS.items()):
        wrapped = click.option(f"--{name}", metavar="FILE", help=summary)(wrapped)
    return wrapped
