"""A model at the terminal, for `chat` and the REPL. A model's and a server's text is printed as plain text."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import click

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab._util.text import one_line, printable, show_json
from wirelab.cli.output import announce, say, say_all
from wirelab.interactive.questions import Question
from wirelab.llm import settings
from wirelab.llm.conversation import STOP_NOTES, Callbacks, Chat, ModelCall
from wirelab.llm.errors import LLMSetupError
from wirelab.llm.model import LanguageModel
from wirelab.llm.sampling import sample
from wirelab.llm.tools import WireTools, result_text
from wirelab.protocol.session import Session

# Nobody should approve what they cannot see, so arguments are cut far later than results.
SHOWN_ARGUMENTS, SHOWN_RESULT = 20_000, 300
SHOWN_WARNING = 500  # characters: a few sentences

_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_LONGEST_ESCAPE = 12  # of one character: a surrogate pair in JSON, or four bytes in a URL


class Assistant:
    def __init__(
        self, ask_person: Callable[[str], str], provider: str | None, model: str | None, base_url: str | None
    ) -> None:
        self._ask_person = ask_person
        self._first_choice = partial(settings.resolve, provider, model, base_url)
        self._chat: Chat | None = None

    def ask(self, question: str, session: Session) -> None:
        self._chat = chat = self._chat or Chat(LanguageModel(self._first_choice()), None)
        chat.server = tools = WireTools(session)
        chat.system = tools.instructions
        with plain_warnings():
            ask_and_print(chat, question, self._confirm)

    def sample(self, question: Question) -> None:
        """Shows the model's answer to a server's question, and sends it if the person agrees."""
        with plain_warnings():
            draft = sample(self._chat.model.settings if self._chat else self._first_choice(), question)
        announce(f"  {draft.model}: {draft.text}")
        if self._confirm("  send it?"):
            question.say(draft.text, draft.model, draft.stop_reason)

    def _confirm(self, question: str) -> bool:
        try:
            return self._ask_person(f"{question} [y/N] ").strip().lower() in ("y", "yes")
        except EOFError:
            return False

    def status(self) -> None:
        try:
            chosen = self._chat.model.settings if self._chat else self._first_choice()
        except LLMSetupError as error:
            say(printable(str(error)))
            return
        rows = {
            "model": chosen.label,
            "address": chosen.base_url,
            "configured": ", ".join(settings.configured()) or "none",
        }
        say_all(f"{name:<12}{printable(value)}" for name, value in rows.items())

    def switch(self, words: list[str]) -> None:
        """The conversation goes on with the new model."""
        if not 1 <= len(words) <= 2:
            raise InputError(f"usage: ai-switch PROVIDER [MODEL]; the providers are {', '.join(settings.PROVIDERS)}")
        provider, _, name = words[0].partition(":")
        model = LanguageModel(settings.resolve(provider, words[1] if words[1:] else name or None))
        self._chat = self._chat or Chat(model, None)
        self._chat.model = model
        say(f"The model is now {printable(model.settings.label)}.")


def ask_and_print(chat: Chat, question: str, confirm: Callable[[str], bool]) -> None:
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

    def on_result(call: ModelCall) -> None:
        failed = call.result.error_code != 0
        label = "" if not failed else "error: " if call.ran else "not run: "
        _to_stderr(f"  <- {label}{one_line(result_text(call.result), SHOWN_RESULT)}", "red" if failed else "green")

    def on_warning(text: str) -> None:
        end_line()
        _to_stderr(printable(text), "yellow")

    try:
        answer = chat.ask(question, callbacks=Callbacks(on_text, on_call, approve, on_result, on_warning))
    finally:
        end_line()
    if answer.stop in STOP_NOTES:
        _to_stderr(STOP_NOTES[answer.stop], "yellow")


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
    say(click.style(line, fg=colour), err=True)
