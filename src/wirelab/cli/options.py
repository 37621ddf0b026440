"""The flags that every command which connects has, spelt the same on all of them."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import click

from wirelab.cli.output import announce
from wirelab.lab.flags import FLAG_TYPES
from wirelab.lab.flags import ConnectionFlags as ConnectionFlags
from wirelab.lab.flags import pairs as pairs
from wirelab.protocol.revisions import REVISIONS
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.wire.frames import Frame

Command = Callable[..., Any]


def _option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(flag, *names, type=FLAG_TYPES[flag.removeprefix("--")], **settings)


lab_option = _option("--lab", "lab_file", help="The lab.yaml to use, if not the nearest.")
backend_option = _option(
    "--backend", envvar="WIRELAB_BACKEND", help="How the lab runs servers. [default: compose if an engine answers]"
)
variable_option = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="Set a scenario variable."
)

_CONNECTION_OPTIONS = [
    _option("--transport", "transports", multiple=True, help="Use this transport."),
    _option(
        "--protocol",
        "protocols",
        multiple=True,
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
    _option("--ca", help="Also trust the authority in this PEM file."),
    _option("--cert", help="Show the client certificate in this PEM file."),
    _option("--key", help="The certificate's key, if it is in a file of its own."),
    _option(
        "--timeout",
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"How long to wait for a reply. [default: {DEFAULT_TIMEOUT:g}, unless said above]",
    ),
    click.option("--trace", is_flag=True, help="Show every frame, on standard error."),
    _option("--config", "mcp_json", help="Take servers from this mcp.json."),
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

    wrapped: Command = gathered
    for option in reversed(_CONNECTION_OPTIONS):
        wrapped = option(wrapped)
    return wrapped
