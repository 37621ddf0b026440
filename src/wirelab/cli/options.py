"""The flags that every command which connects has, spelt the same on all of them."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.cli.output import announce
from wirelab.lab.finding import Finder
from wirelab.lab.lab import LabSettings
from wirelab.lab.targets import checked_headers
from wirelab.protocol.revisions import REVISIONS, TRANSPORTS
from wirelab.protocol.session.options import DEFAULT_TIMEOUT

Command = Callable[..., Any]

lab_option = click.option(
    "--lab", "lab_file", type=click.Path(exists=True, path_type=Path), help="The lab.yaml to use, if not the nearest."
)
backend_option = click.option(
    "--backend",
    type=click.Choice(["compose", "process"]),
    envvar="WIRELAB_BACKEND",
    help="How the lab runs servers. [default: compose if an engine answers]",
)
variable_option = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="Set a scenario variable."
)

_CONNECTION_OPTIONS = [
    click.option("--transport", "transports", multiple=True, type=click.Choice(TRANSPORTS), help="Use this transport."),
    click.option(
        "--protocol",
        "protocols",
        multiple=True,
        type=click.Choice([*REVISIONS, "all"]),
        metavar="REVISION|all",
        help=f"Use this protocol revision: {', '.join(REVISIONS)}.",
    ),
    click.option("--header", "-H", "headers", multiple=True, metavar="'NAME: VALUE'", help="Send this HTTP header."),
    click.option(
        "--env", "-e", "env", multiple=True, metavar="NAME=VALUE", help="Add this to a started server's environment."
    ),
    click.option("--as", "identity", metavar="IDENTITY", help="Call as this identity from lab.yaml."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, limits.SECONDS, min_open=True),
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"How long to wait for a reply. [default: {DEFAULT_TIMEOUT:g}]",
    ),
    click.option("--trace", is_flag=True, help="Show every frame, on standard error."),
    click.option(
        "--config",
        "mcp_json",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Take servers from this mcp.json.",
    ),
    lab_option,
    backend_option,
]


@dataclass(frozen=True)
class ConnectionFlags:
    transports: Sequence[str] = ()
    protocols: Sequence[str] = ()
    headers: Sequence[str] = ()
    env: Sequence[str] = ()
    identity: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    trace: bool = False
    mcp_json: Path | None = None
    lab_file: Path | None = None
    backend: str | None = None

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.lab_file, self.mcp_json)

    @cached_property
    def lab_settings(self) -> LabSettings:
        headers = checked_headers(pairs(self.headers, "--header", ":=", "'NAME: VALUE'"))
        return LabSettings(self.backend, headers, pairs(self.env, "--env"), self.timeout, announce)

    @property
    def one_revision(self) -> str | None:
        """For a command that makes one connection."""
        if len(self.protocols) > 1 or "all" in self.protocols:
            raise InputError("this command makes one connection, so --protocol takes one revision")
        return self.protocols[0] if self.protocols else None

    def to_repeat(self) -> list[str]:
        """The flags that a rerun needs. Their secrets are replaced when the command is shown."""
        single = {"--as": self.identity, "--config": self.mcp_json, "--lab": self.lab_file, "--backend": self.backend}
        given = [(flag, str(value)) for flag, value in single.items() if value]
        given += [("--timeout", f"{self.timeout:g}")] if self.timeout != DEFAULT_TIMEOUT else []
        given += [*(("--header", header) for header in self.headers), *(("--env", variable) for variable in self.env)]
        return [word for pair in given for word in pair]


def connection_options(command: Command) -> Command:
    """Adds the flags, and hands them to the command as one argument, `flags`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        flags = ConnectionFlags(**{field.name: given.pop(field.name) for field in fields(ConnectionFlags)})
        return command(flags=flags, **given)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_CONNECTION_OPTIONS), gathered)


def pairs(given: Sequence[str], flag: str, separators: str = "=", form: str = "NAME=VALUE") -> dict[str, str]:
    split = [re.split(f"[{separators}]", text, maxsplit=1) for text in given]
    if any(len(parts) != 2 or not parts[0].strip() for parts in split):
        raise InputError(f"{flag} takes {form}")  # without quoting it: it may be a bare token
    return {name.strip(): value for name, value in split}
