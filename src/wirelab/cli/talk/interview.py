"""Answers a server's questions by asking the person at the terminal."""

import threading
from collections.abc import Callable
from typing import Any

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.cli.output import announce, complain
from wirelab.interactive.arguments import typed
from wirelab.interactive.questions import Question
from wirelab.protocol.json_schema import misfit, properties, required
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.values.schemas import choices, types_of

Sampler = Callable[[Question], None]

_MODEL = "/model"
_WAYS_OUT = ("/decline", "/cancel")


class _Left(Exception):
    """The person would rather not answer. The text is the action to send."""


def ask_terminal(question: str) -> str:
    """Unlike `input`, this sees Ctrl-C on any thread."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession[str](question, output=create_output(always_prefer_tty=True)).prompt()


class Interviewer:
    def __init__(self, ask: Callable[[str], str] = ask_terminal, sample: Sampler | None = None) -> None:
        """`ask` gives a line, or raises EOFError or KeyboardInterrupt. `sample` has a model answer a question."""
        self._ask, self._sample = ask, sample
        self.busy = threading.Lock()  # held while the person is being asked, which may be on another thread

    def put(self, question: Question) -> None:
        with self.busy:
            try:
                if not question.settled.is_set():  # its call may have ended while another question had the terminal
                    (self._elicit if question.kind == "elicitation" else self._stand_in_for_model)(question)
            except _Left as left:
                question.refuse(str(left))

    def _elicit(self, question: Question) -> None:
        announce(f"The server asks: {question.message}  ({' or '.join(_WAYS_OUT)} to refuse)")
        url, schema = question.url, question.schema
        if url is not None:
            announce(f"It wants you to open {one_line(url, 2000)}")
        while not question.settled.is_set():
            is_bare = url is not None or not properties(schema)
            if is_bare and self._line("  accept? (yes|no): ").lower() not in ("y", "yes"):
                raise _Left("decline")
            if url is not None:
                return question.accept()
            values = {name: self._field(name, schema) for name in properties(schema)}
            try:
                question.accept({name: value for name, value in values.items() if value is not None})
            except InputError as error:
                complain(str(error))
        return None

    def _stand_in_for_model(self, question: Question) -> None:
        ways = f"{_MODEL} has the model answer; " if self._sample else ""
        announce(f"The server asks for a model's answer  ({ways}{_WAYS_OUT[0]} to refuse)")
        for role, text in question.conversation:
            announce(f"  {one_line(role)}: {text}")
        while not question.settled.is_set():
            text = self._line("  answer: ")
            try:
                if text == _MODEL and self._sample:
                    self._sample(question)
                else:
                    question.say(text)
            except WirelabError as error:
                complain(str(error))

    def _field(self, name: str, schema: Any) -> Any:
        """None if it is optional and left empty."""
        from wirelab.cli.talk.listing import type_text

        field = properties(schema)[name]
        default, is_list = dig(field, "default"), "array" in types_of(field, schema)
        options = type_text(dig(field, "items") if is_list and choices(dig(field, "items"), schema) else field, schema)
        notes = [options, "with commas"] if is_list else [options]
        if default is not None or name not in required(schema):
            notes.append("optional" if default is None else f"default {as_text(default)}")
        about = dig(field, "description")
        question = one_line(f"{name}{f' - {about}' if about else ''} ({', '.join(notes)})", 400)
        while True:
            text = self._line(f"  {question}: ")
            if not text and (default is not None or name not in required(schema)):
                return default
            try:
                if not text:
                    raise InputError(f"{name} is required")
                is_several = is_list and not isinstance(json_in(text), list)
                value = typed(name, [*map(str.strip, text.split(","))] if is_several else [text], field, schema)
                if why := misfit(field, value):
                    raise InputError(why)
                return value
            except InputError as error:
                complain(str(error))

    def _line(self, question: str) -> str:
        try:
            text = self._ask(question).strip()
        except (EOFError, KeyboardInterrupt):
            raise _Left("cancel") from None
        if text in _WAYS_OUT:
            raise _Left(text[1:])
        return text
