"""wirelab read"""

import click

from wirelab.cli.completion import complete_name, complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.talk.once import ask_once, json_option


@click.command("read")
@click.argument("target", shell_complete=complete_target)
@click.argument("uri", shell_complete=complete_name)
@json_option
@connection_options
def command(target: str, uri: str, destination: str | None, flags: ConnectionFlags) -> None:
    """Read one of TARGET's resources. In a pipe or a file it is written byte for byte."""
    ask_once(target, flags, destination, lambda caller: caller.read(uri))
