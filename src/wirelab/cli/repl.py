"""wirelab repl"""

import sys

import click

from wirelab._util.errors import PASSED, WirelabError
from wirelab.cli.completion import complete_target
from wirelab.cli.llm_options import base_url_option, model_option, provider_option
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, complain
from wirelab.cli.talk.assistant import Assistant
from wirelab.cli.talk.keyboard import Keyboard, Pipe
from wirelab.cli.talk.listing import server_name
from wirelab.cli.talk.shell import Shell
from wirelab.lab.opening import open_target


@click.command("repl")
@click.argument("target", shell_complete=complete_target)
@provider_option
@model_option
@base_url_option
@connection_options
def command(target: str, provider: str | None, model: str | None, base_url: str | None, flags: ConnectionFlags) -> int:
    """Talk to TARGET by hand. Piped input is one command a line, and the first that fails sets the exit status."""
    in_person, status = sys.stdin.isatty(), PASSED
    with open_target(target, flags) as opened:
        lines = Keyboard() if in_person else Pipe()
        shell = Shell(opened, target, lines.answer, Assistant(lines.answer, provider, model, base_url))
        if in_person:
            session = shell.caller.session
            announce(f"{server_name(session)}, over {session.address.transport}. `help` lists the commands.")
            shell.prefetch()
        for line in lines.commands("mcp> ", shell.offers):
            try:
                if not shell.run(line):
                    break
            except KeyboardInterrupt:
                if not in_person:
                    raise
                announce("\nCancelled.")
            except WirelabError as error:
                complain(str(error), error.log)
                status = status or error.exit_status
    return PASSED if in_person else status
