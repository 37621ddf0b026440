"""The flags that every command which connects has, spelt the same on all of them."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from wirelab._util import limits
from wirelab.cli.output import announce
from wirelab.lab.flags import BACKENDS, ConnectionFlags, pairs
from wirelab.protocol.revisions import REVISIONS, TRANSPORTS
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.wire.frames import Frame

__all__ = [
    "ConnectionFlags",
    "backend_option",
    "connection_options",
    "in_place_option",
    "lab_option",
    "pairs",
    "variable_option",
]

Command = Callable[..., Any]

lab_option = click.option(
    "--lab", "lab_file", type=click.Path(exists=True, path_type=Path), help="The lab.yaml to use, if not the nearest."
)
backend_option = click.option(
    "--backend",
    type=click.Choice(BACKENDS),
    envvar="WIRELAB_BACKEND",
    help="How the lab runs servers. [default: compose if an engine answers]",
)
variable_option = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="Set a scenario variable."
)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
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
    click.option(
        "--upstream",
        "upstreams",
        multiple=True,
        metavar="NAME=URL|FILE",
        help="Set the server's variable NAME to a relay of this API, or to a stub of this OpenAPI file.",
    ),
    click.option("--as", "identity", metavar="IDENTITY", help="Call as this identity from lab.yaml."),
    click.option("--ca", type=_FILE, help="Also trust the authority in this PEM file."),
    click.option("--cert", type=_FILE, help="Show the client certificate in this PEM file."),
    click.option("--key", type=_FILE, help="The certificate's key, if it is in a file of its own."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, limits.SECONDS, min_open=True),
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"How long to wait for a reply. [default: {DEFAULT_TIMEOUT:g}, unless said above]",
    ),
    click.option("--trace", is_flag=True, help="Show every frame, on standard error."),
    click.option(
        "--config",
        "mcp_json",
        type=_FILE,
        help="Take servers from this mcp.json.",
    ),
    lab_option,
    backend_option,
]


def in_place_option(command: Command) -> Command:
    """Gives the command's servers disposable files, and adds the flag that declines them."""

    @click.option("--in-place", is_flag=True, help="Let a started server's writes through to the real files.")
    @functools.wraps(command)
    def chosen(flags: ConnectionFlags, **given: Any) -> Any:
        return command(flags=replace(flags, disposable=not flags.in_place), **given)

    return chosen


def _live_trace() -> Callable[[Frame], None]:
    from wirelab.reports.trace import live_trace

    return live_trace()


def connection_options(command: Command) -> Command:
    """Adds the flags, and hands them to the command as one argument, `flags`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        chosen = {field.name: given.pop(field.name) for field in fields(ConnectionFlags) if field.name in given}
        flags = ConnectionFlags(**chosen, announce=announce, make_tracer=_live_trace)
        return command(flags=flags, **given)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_CONNECTION_OPTIONS), gathered)
