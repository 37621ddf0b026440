"""wirelab prompt"""

import click

from wirelab.cli.completion import complete_argument, complete_name, complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.talk.once import args_option, ask_once, given_arguments, json_option, unchecked_option
from wirelab.interactive.arguments import split_pairs


@click.command("prompt")
@click.argument("target", shell_complete=complete_target)
@click.argument("name", metavar="PROMPT", shell_complete=complete_name)
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1, shell_complete=complete_argument)
@args_option
@unchecked_option
@json_option
@connection_options
def command(
    target: str,
    name: str,
    words: tuple[str, ...],
    given: str | None,
    unchecked: bool,
    destination: str | None,
    flags: ConnectionFlags,
) -> None:
    """Get one of TARGET's prompts, and print its messages."""
    pairs, base = split_pairs(words), given_arguments(given)
    ask_once(target, flags, destination, lambda caller: caller.prompt(name, pairs, base), not unchecked)
