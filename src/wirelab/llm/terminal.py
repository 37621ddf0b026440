"""Shows an answer as it happens, for chat and the REPL. A model's and a server's text is printed as plain text."""

import os
from collections.abc import Callable
from typing import Any

import click

from wirelab._util.text import one_line, printable, show_json
from wirelab.llm.conversation import STOP_NOTES, Answer, Call, Callbacks, Conversation
from wirelab.llm.messages import Choice
from wirelab.llm.tools import result_text

# Nobody should approve what they cannot see, so arguments are cut far later than results.
SHOWN_ARGUMENTS, SHOWN_RESULT = 20_000, 300


def ask_and_print(chat: Conversation, question: str, confirm: Callable[[str], bool], tools: Choice = "auto") -> Answer:
    """The model's words go to stdout and everything else to stderr. `confirm` gets a question for the user."""
    mid_line = False

    def on_text(piece: str) -> None:
        nonlocal mid_line
        click.echo(printable(piece), nl=False)
        mid_line = not piece.endswith("\n")

    def end_line() -> None:
        nonlocal mid_line
        if mid_line:
            click.echo()
        mid_line = False

    def on_call(name: str, arguments: Any) -> None:
        end_line()
        _to_stderr(f"  -> {one_line(name)} {show_json(arguments, SHOWN_ARGUMENTS)}", "cyan")

    def approve(name: str, _: dict[str, Any]) -> bool:
        return confirm(f"     {one_line(name)} is not marked read-only. Run it?")

    def on_result(call: Call) -> None:
        failed = call.result.error_code != 0
        label = "" if not failed else "error: " if call.ran else "not run: "
        _to_stderr(f"  <- {label}{one_line(result_text(call.result), SHOWN_RESULT)}", "red" if failed else "green")

    def on_warning(text: str) -> None:
        end_line()
        _to_stderr(printable(text), "yellow")

    try:
        answer = chat.ask(question, tools=tools, callbacks=Callbacks(on_text, on_call, approve, on_result, on_warning))
    finally:
        end_line()
    if answer.stop in STOP_NOTES:
        _to_stderr(STOP_NOTES[answer.stop], "yellow")
    return answer


def _to_stderr(line: str, colour: str) -> None:
    click.secho(line, fg=None if os.environ.get("NO_COLOR") else colour, err=True)
