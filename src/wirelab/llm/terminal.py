"""Shows an answer as it happens, for chat and the REPL. A model's and a server's text is printed as plain text."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import click

from wirelab._util import secrets
from wirelab._util.text import one_line, printable, show_json
from wirelab.llm.conversation import STOP_NOTES, Answer, Call, Callbacks, Conversation
from wirelab.llm.messages import ToolMode
from wirelab.llm.tools import result_text

# Nobody should approve what they cannot see, so arguments are cut far later than results.
SHOWN_ARGUMENTS, SHOWN_RESULT = 20_000, 300
SHOWN_WARNING = 500

_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_LONGEST_ESCAPE = 12  # of one character: a surrogate pair in JSON, or four bytes in a URL


def ask_and_print(
    chat: Conversation, question: str, confirm: Callable[[str], bool], tools: ToolMode = "auto"
) -> Answer:
    """The model's words go to stdout and everything else to stderr. `confirm` gets a question for the user."""
    held, mid_line = "", False

    def on_text(piece: str) -> None:
        nonlocal held, mid_line
        held += piece
        cut = _safe_to_show(held)
        click.echo(printable(held[:cut]), nl=False)
        held, mid_line = held[cut:], not piece.endswith("\n")

    def end_line() -> None:
        nonlocal held, mid_line
        click.echo(printable(held), nl=mid_line)
        held, mid_line = "", False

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


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Shows Python's warnings, such as pydantic-ai's of a setting that a model ignores, once each, as plain lines."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (line := one_line(str(message), SHOWN_WARNING)) not in shown:
            shown.add(line)
            _to_stderr(f"warning: {line}", "yellow")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def _safe_to_show(text: str) -> int:
    """How much of a text that is still arriving can be redacted by itself. A model streams a secret in many pieces.

    The last word waits, which is enough for a secret that is one ASCII word. Any other waits from where it may begin.
    """
    cut = len(text)
    for secret in secrets.remembered():
        if secret.strip(_WORD_CHARACTERS):
            start = re.split("[^A-Za-z0-9]", secret)[0] or secret[0]  # the same in every spelling
            if (found := text.find(start, max(0, len(text) - _LONGEST_ESCAPE * len(secret)))) >= 0:
                cut = min(cut, found)
    cut = len(text[:cut].rstrip(_WORD_CHARACTERS))
    edges = list(accumulate(map(len, secrets.split_off(text))))
    return next((begin for begin, end in zip(edges[::2], edges[1::2], strict=False) if begin < cut < end), cut)


def _to_stderr(line: str, colour: str) -> None:
    click.secho(line, fg=None if os.environ.get("NO_COLOR") else colour, err=True)
