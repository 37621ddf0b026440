"""Where the lines of `repl` and `chat` come from: a person at a terminal, or a pipe."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.output import create_output

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.text import one_line
from wirelab.cli.output import announce
from wirelab.cli.talk.interview import ask_terminal
from wirelab.program.recording.hiding import holds_secret, names_a_secret, secrets_in

# Given the words before the one being typed, and that one: each candidate, and what to say of it.
Offers = Callable[[list[str], str], dict[str, str]]


class Pipe:
    def __init__(self) -> None:
        self._lines = self._read()

    def _read(self) -> Iterator[str]:
        with click.open_file("-", "rb") as stdin:
            while line := stdin.readline(limits.FRAME_BYTES + 1):
                if len(line) > limits.FRAME_BYTES:
                    raise InputError(f"a line is longer than the limit of {limits.FRAME_BYTES // limits.MIB} MiB")
                try:
                    yield line.decode("utf-8-sig").strip()
                except UnicodeDecodeError:
                    raise InputError("the piped input is not UTF-8 text") from None

    def commands(self, label: str, offers: Offers | None = None) -> Iterator[str]:
        return self._lines

    def answer(self, question: str) -> str:
        announce(question)
        with contextlib.suppress(StopIteration, InputError):
            return next(self._lines)
        raise EOFError


class Keyboard:
    def commands(self, label: str, offers: Offers | None = None) -> Iterator[str]:
        """With `offers` they are the REPL's commands, which are completed and kept in its history."""
        prompt: PromptSession[str] = PromptSession(
            label,
            history=_history() if offers else None,
            completer=_WordCompleter(offers) if offers else None,
            complete_while_typing=False,
            output=create_output(always_prefer_tty=True),
        )
        while True:
            try:
                yield prompt.prompt()
            except KeyboardInterrupt:
                continue
            except EOFError:
                return

    def answer(self, question: str) -> str:
        return ask_terminal(question)


class _WordCompleter(Completer):
    def __init__(self, offers: Offers) -> None:
        self._offers = offers

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        *before, typed = re.split(r"\s+", document.text_before_cursor.lstrip())
        for word, about in self._offers(before, typed).items():
            if word.startswith(typed) and word.isprintable():
                yield Completion(word, -len(typed), display_meta=one_line(about, 60))


class _DiscreetHistory(FileHistory):
    """A line that may hold a secret is kept for this session only."""

    def store_string(self, string: str) -> None:
        names = re.findall(r"""([\w-]+)["']?\s*[=:]""", string)
        if not (holds_secret(string) or any(secrets_in(string)) or any(map(names_a_secret, names))):
            with contextlib.suppress(OSError):
                super().store_string(string)


def _history() -> History:
    path = Path(click.get_app_dir("wirelab"), "history")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError:
        return InMemoryHistory()
    return _DiscreetHistory(path)
