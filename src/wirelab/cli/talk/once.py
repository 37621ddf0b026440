"""One request on a connection of its own: the body of `call`, `read` and `prompt`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.cli.options import ConnectionFlags
from wirelab.cli.output import STANDARD_OUTPUT, check_writable
from wirelab.cli.talk import results
from wirelab.cli.talk.caller import Answered, Caller
from wirelab.cli.talk.interview import Interviewer
from wirelab.interactive.arguments import json_object
from wirelab.interactive.questions import WITHOUT_ROOTS, Respondent
from wirelab.lab.opening import open_target
from wirelab.protocol.revisions import NEWEST_STATELESS, carries

args_option = click.option(
    "--args", "given", metavar="JSON", help="The arguments as a JSON object; @FILE reads a file, and - standard input."
)
unchecked_option = click.option("--unchecked", is_flag=True, help="Send names that the server does not list, too.")
json_option = click.option("--json", "destination", metavar="FILE", help="Write the raw result; - is standard output.")


def given_arguments(given: str | None) -> dict[str, Any]:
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


def ask_once(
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
