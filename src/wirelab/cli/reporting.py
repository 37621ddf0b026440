"""The report flags, and the writing of a run record to wherever they point."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import click

from wirelab._util.errors import InputError
from wirelab.cli.options import Command
from wirelab.cli.output import STANDARD_OUTPUT, check_writable, say_all, write
from wirelab.reports import console
from wirelab.reports.record import RunRecord

_FORMATS = {
    "json": ("json_report", "Write the result as JSON; - is standard output."),
    "junit": ("junit", "Write a JUnit XML report."),
    "html": ("html", "Write a self-contained HTML report."),
}


@dataclass(frozen=True)
class Reports:
    destinations: dict[str, str]  # by format

    @property
    def takes_stdout(self) -> bool:
        """If so, what is meant for people goes to standard error."""
        return STANDARD_OUTPUT in self.destinations.values()

    def publish(
        self,
        record: RunRecord,
        trace: bool = False,
        render: Callable[[RunRecord], Iterable[str]] = console.render,
        modules: Mapping[str, str] | None = None,
    ) -> int:
        """Writes every report, and gives the exit status. `modules` has a command's own, by format."""
        for name, destination in self.destinations.items():
            module = (modules or {}).get(name, f"wirelab.reports.{_FORMATS[name][0]}")
            write(destination, import_module(module).render(record))
        if trace:
            say_all(console.traces(record), err=True)
        say_all(render(record), err=self.takes_stdout)
        return record.exit_status


def report_options(command: Command) -> Command:
    """Adds --json, --junit and --html, and hands them to the command as one argument, `reports`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        destinations = {name: destination for name in _FORMATS if (destination := given.pop(name))}
        if len(set(destinations.values())) < len(destinations):
            raise InputError("two reports cannot go to the same place")
        for destination in destinations.values():
            check_writable(destination)
        return command(reports=Reports(destinations), **given)

    wrapped: Command = gathered
    for name, (_, summary) in reversed(_FORMATS.items()):
        wrapped = click.option(f"--{name}", metavar="FILE", help=summary)(wrapped)
    return wrapped
