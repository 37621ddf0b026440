"""wirelab chat"""

import sys
from collections.abc import Callable

import click

from wirelab._util.errors import InputError, WirelabError, suggestion
from wirelab._util.text import count, one_line
from wirelab.cli.llm_options import base_url_option, model_option, provider_option
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, complain, say
from wirelab.cli.talk.assistant import ask_and_print, plain_warnings
from wirelab.cli.talk.keyboard import Keyboard, Pipe
from wirelab.lab.opening import open_target
from wirelab.llm.conversation import Chat
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve
from wirelab.llm.tools import WireTools, offer

COMMANDS = ("/tools", "/clear", "/help", "/exit")
HELP = "/tools lists the tools, /clear forgets the conversation, /exit or Ctrl-D leaves. Ctrl-C stops an answer."


@click.command("chat")
@click.argument("target")
@provider_option
@model_option
@base_url_option
@click.option("--system", metavar="TEXT", help="The system prompt. [default: the server's instructions]")
@click.option("--yes", "-y", is_flag=True, help="Run tools that are not marked read-only without asking.")
@connection_options
def command(
    target: str,
    provider: str | None,
    model: str | None,
    base_url: str | None,
    system: str | None,
    yes: bool,
    flags: ConnectionFlags,
) -> None:
    """Talk to an LLM that has TARGET's tools. Piped input is one question a line."""
    chosen = LanguageModel(resolve(provider, model, base_url))
    in_person = sys.stdin.isatty()
    confirm: Callable[[str], bool] = (lambda _: True) if yes else _ask_user if in_person else _decline
    with plain_warnings(), open_target(target, flags) as opened, opened.connect() as session:
        server = WireTools(session)
        chat = Chat(chosen, server, system=server.instructions if system is None else system)
        if in_person:
            announce(f"{chosen.settings.label} with {count(len(server.list_tools()), 'tool')}.\n{HELP}")
        for line in filter(None, map(str.strip, (Keyboard() if in_person else Pipe()).commands("\nyou> "))):
            if line in ("/exit", "/quit"):
                break
            try:
                _respond(line, chat, server, confirm)
            except (KeyboardInterrupt, click.Abort):
                if not in_person:
                    raise
                announce("Stopped.")
            except WirelabError as error:
                if not in_person or session.router.ended:
                    raise
                complain(str(error))


def _respond(line: str, chat: Chat, server: WireTools, confirm: Callable[[str], bool]) -> None:
    if line == "/tools":
        for tool in offer(server.list_tools()).values():
            say(f"{one_line(tool.name)}{' (read-only)' if tool.read_only else ''}: {one_line(tool.description)}")
    elif line == "/clear":
        chat.clear()
        announce("The conversation is forgotten.")
    elif line == "/help":
        announce(HELP)
    elif line.startswith("/") and line[1:].isalpha():
        raise InputError(f"there is no command {line}.{suggestion(line, COMMANDS)}")
    else:
        ask_and_print(chat, line, confirm)


def _ask_user(question: str) -> bool:
    return click.confirm(question, default=False, err=True)


def _decline(question: str) -> bool:
    announce(f"{question} No: the input is not a terminal, and --yes was not given.")
    return False
