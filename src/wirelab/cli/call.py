"""wirelab call, read and prompt: one request on a connection of its own."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.cli.completion import complete_argument, complete_name, complete_target
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import STANDARD_OUTPUT, check_writable
from wirelab.cli.talk import results
from wirelab.cli.talk.caller import Answered, Caller
from wirelab.cli.talk.interview import Interviewer
from wirelab.interactive.arguments import json_object, split_pairs
from wirelab.interactive.questions import WITHOUT_ROOTS, Respondent
from wirelab.lab.opening import open_target
from wirelab.protocol.revisions import NEWEST_STATELESS, carries

args_option = click.option(
    "--args", "given", metavar="JSON", help="The arguments as a JSON object; @FILE reads a file, and - standard input."
)
unchecked_option = click.option("--unchecked", is_flag=True, help="Send names that the server does not list, too.")
json_option = click.option("--json", "destination", metavar="FILE", help="Write the raw result; - is standard output.")


@click.command("call")
@click.argument("target", shell_complete=complete_target)
@click.argument("name", metavar="TOOL", shell_complete=complete_name)
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1, shell_complete=complete_argument)
@args_option
@unchecked_option
@click.option("--task/--no-task", default=None, help="Call it as a task, or never. [default: if the tool needs one]")
@json_option
@connection_options
def call(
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
    pairs, base = split_pairs(words), _given_arguments(given)
    _ask_once(target, flags, destination, lambda caller: caller.call(name, pairs, base, task), not unchecked)


@click.command("read")
@click.argument("target", shell_complete=complete_target)
@click.argument("uri", shell_complete=complete_name)
@json_option
@connection_options
def read(target: str, uri: str, destination: str | None, flags: ConnectionFlags) -> None:
    """Read one of TARGET's resources. In a pipe or a file it is written byte for byte."""
    _ask_once(target, flags, destination, lambda caller: caller.read(uri))


@click.command("prompt")
@click.argument("target", shell_complete=complete_target)
@click.argument("name", metavar="PROMPT", shell_complete=complete_name)
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1, shell_complete=complete_argument)
@args_option
@unchecked_option
@json_option
@connection_options
def prompt(
    target: str,
    name: str,
    words: tuple[str, ...],
    given: str | None,
    unchecked: bool,
    destination: str | None,
    flags: ConnectionFlags,
) -> None:
    """Get one of TARGET's prompts, and print its messages."""
    pairs, base = split_pairs(words), _given_arguments(given)
    _ask_once(target, flags, destination, lambda caller: caller.prompt(name, pairs, base), not unchecked)


def _given_arguments(given: str | None) -> dict[str, Any]:
    if given is None or not (given == "-" or given.startswith("@")):
        return json_object("{}" if given is None else given, "--args")
    name = "standard input" if given == "-" else given[1:]
    try:
        with click.open_file("-", "rb") if given == "-" else Path(name).open("rb") as file:
            content = file.read(limits.FRAME_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}") from None
    if len(content) > limits.FRAME_BYTES:
        raise InputError(f"{name} is larger than the limit of {limits.FRAME_BYTES // limits.MIB} MiB")
    return json_object(content, name)


def _ask_once(
    target: str,
    flags: ConnectionFlags,
    destination: str | None,
    ask: Callable[[Caller], Answered],
    checked: bool = True,
) -> None:
    check_writable(destination)
    in_person = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    capabilities = WITHOUT_ROOTS if in_person else {}
    with open_target(target, flags) as opened:
        may_change_era = not flags.protocols and carries(opened.endpoint.transport, NEWEST_STATELESS)
        for revision in (None, NEWEST_STATELESS):
            with opened.connect(revision, capabilities=capabilities) as session:
                respondent = Respondent(Interviewer().put)
                if in_person:
                    respondent.session, session.answer = session, respondent.answer
                caller = Caller(session, respondent, checked)
                answered = ask(caller)
                # A server of both eras may have the tasks that a tool needs only in the stateless one.
                if not (may_change_era and answered.call.needs_stateless_era):
                    _show(caller, answered, destination)
                    break


def _show(caller: Caller, answered: Answered, destination: str | None) -> None:
    if destination:
        results.write_json(destination, results.raw(answered.reply))
    if destination == STANDARD_OUTPUT:
        caller.raise_for_failure(answered)
    else:
        caller.show(answered, exact=True)
