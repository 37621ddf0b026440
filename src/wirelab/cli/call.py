"""wirelab call"""

import click

from wirelab.cli.completion import complete_argument, complete_name, complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.talk.once import args_option, ask_once, given_arguments, json_option, unchecked_option
from wirelab.interactive.arguments import split_pairs


@click.command("call")
@click.argument("target", shell_complete=complete_target)
@click.argument("name", metavar="TOOL", shell_complete=complete_name)
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1, shell_complete=complete_argument)
@args_option
@unchecked_option
@click.option("--task/--no-task", default=None, help="Call it as a task, or never. [default: if the tool needs one]")
@json_option
@connection_options
def command(
    target: str,
    name: str,
    words: tuple[str, ...],
    given: str | None,
    unchecked: bool,
    task: bool | None,
    destination: str | None,
    flags: ConnectionFlags,
) -> None:
    """Call one of TARGET's tools, and print the result's text. Each VALUE takes its type from the tool's schema."""
    pairs, base = split_pairs(words), given_arguments(given)
    ask_once(target, flags, destination, lambda caller: caller.call(name, pairs, base, task), not unchecked)
