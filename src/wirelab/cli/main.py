"""The entry point: finds the subcommand, and turns every error into a message and an exit status."""

import contextlib
import errno
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import click

from wirelab._util.errors import BAD_INPUT, FAILED, WirelabError, suggestion
from wirelab.cli.output import complain

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each command's module and attribute, and its line in --help, which must not have to import them all.
COMMANDS = {
    "gate": ("gate:command", "Run compare, run, check, fuzz and load, with one report."),
    "run": ("run:command", "Run scenarios on every transport and revision, and compare the cases."),
    "validate": ("validate:command", "Check scenario and eval files, with no server."),
    "check": ("check:command", "Find a server's faults, with no scenario."),
    "fuzz": ("fuzz:command", "Find the bugs in a server's own tools, by generating calls."),
    "load": ("load:command", "Run a scenario as a load test."),
    "snapshot": ("snapshot:command", "Save a server's contract."),
    "compare": ("compare:command", "Sort the changes between two contracts."),
    "up": ("lab:up", "Start the lab's servers."),
    "down": ("lab:down", "Stop the lab, and remove what it made."),
    "status": ("lab:status", "Show the lab's servers."),
    "logs": ("lab:logs", "Show the logs of the lab's servers."),
    "list": ("list:command", "List a server's tools, resources and prompts."),
    "call": ("call:call", "Call a tool."),
    "read": ("call:read", "Read a resource."),
    "prompt": ("call:prompt", "Get a prompt."),
    "repl": ("repl:command", "Talk to a server by hand."),
    "login": ("login:login", "Log in to a server through a browser."),
    "logout": ("login:logout", "Remove a stored login."),
    "init": ("init:command", "Write lab.yaml and starter scenarios, or the demo lab."),
    "proxy": ("proxy:command", "Sit between a client and a server: trace, record, inject faults."),
    "chat": ("chat:command", "Talk to an LLM that has the server's tools."),
    "eval": ("eval:command", "Measure whether a model picks the right tool."),
    "playground": ("playground:command", "Open the web app."),
    "schema": ("schema:command", "Print the JSON Schema of a file format, for editors."),
    "completion": ("completion:command", "Print the script that gives a shell completion."),
}
_INTERRUPTED = 130  # as a shell reports SIGINT
_DEBUG = click.Option(["--debug"], is_flag=True, expose_value=False, help="Show a traceback with any error.")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(f"there is no command '{cmd_name}'.{suggestion(cmd_name, COMMANDS)}", ctx)
        module, _, attribute = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f"wirelab.cli.{module}"), attribute)
        if _DEBUG not in command.params:
            command.params.append(_DEBUG)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=line) for name, (_, line) in COMMANDS.items() if name.startswith(incomplete)]
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=_LazyGroup, params=[_DEBUG], context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="mcp-wirelab", prog_name="wirelab")
def wirelab() -> None:
    """A test lab for MCP servers.

    Exit status: 0 passed, 1 the server failed, 2 the input is wrong, 3 the server could not be started or reached,
    4 incomplete: something that was asked for could not be tested.
    """


def main() -> NoReturn:
    # As Ctrl-C does, so that a cancelled CI job or a closed terminal cleans up too.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = invoke(sys.argv[1:])
    gc.freeze()  # or the collector would walk every object once more at exit
    sys.exit(status)


def invoke(arguments: list[str]) -> int:
    """Runs a command line and gives its exit status, which a command returns or raises."""
    try:
        return wirelab.main(arguments, prog_name="wirelab", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        complain("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # the reader has left, as `head` does; the last flush must not complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, WirelabError):
            complain(str(error), error.log)
            return error.exit_status
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            complain(f"{error.filename or 'a file'} cannot be written: {error.strerror}")
            return BAD_INPUT
        complain(f"Wirelab itself went wrong ({type(error).__name__}: {error}); --debug shows where")
        return FAILED
