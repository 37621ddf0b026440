"""Answers a server's elicitation by asking the person."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from wirelab._util.errors import InputError
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.cli.output import announce, complain
from wirelab.cli.talk.listing import type_text
from wirelab.client.arguments import choices, typed, types_of
from wirelab.protocol.json_schema import misfit, properties, required
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.envelopes import ASKS

CAPABILITIES: dict[str, Any] = {"elicitation": {"form": {}, "url": {}}}
_WAYS_OUT = ("/decline", "/cancel")


class _Left(Exception):
    """The person would rather not answer. The text is the action to send."""


def ask_terminal(question: str) -> str:
    """Unlike `input`, this sees Ctrl-C on any thread."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession[str](question, output=create_output(always_prefer_tty=True)).prompt()


class Interviewer:
    def __init__(self, session: Session, ask: Callable[[str], str] = ask_terminal) -> None:
        """`ask` gives a line, or raises EOFError or KeyboardInterrupt."""
        self._session = session
        self._ask = ask
        self.busy = threading.Lock()  # held while the person is being asked, which may be on another thread
        self.given: list[dict[str, Any]] = []

    def answer(self, method: str, params: Any) -> dict[str, Any] | None:
        if method != ASKS["elicitation"]:
            return None
        with self.busy, _clock_stopped(self._session):
            announce(f"The server asks: {dig(params, 'message')}  ({' or '.join(_WAYS_OUT)} to refuse)")
            try:
                answer = {"action": "accept", **self._content(params)}
            except _Left as left:
                answer = {"action": str(left)}
            self.given.append(answer)
        return answer

    def _content(self, params: Any) -> dict[str, Any]:
        is_url, schema = dig(params, "mode") == "url", dig(params, "requestedSchema")
        if is_url:
            announce(f"It wants you to open {one_line(str(dig(params, 'url')), 2000)}")
        if (is_url or not properties(schema)) and self._line("  accept? (yes|no): ").lower() not in ("y", "yes"):
            raise _Left("decline")
        if is_url:
            return {}
        values = {name: self._field(name, schema) for name in properties(schema)}
        return {"content": {name: value for name, value in values.items() if value is not None}}

    def _field(self, name: str, schema: Any) -> Any:
        """None if it is optional and left empty."""
        field = properties(schema)[name]
        default, is_list = dig(field, "default"), "array" in types_of(field, schema)
        options = type_text(dig(field, "items") if is_list and choices(dig(field, "items"), schema) else field, schema)
        notes = [options, "with commas" * is_list, "optional" * (name not in required(schema) and default is None)]
        notes.append("" if default is None else f"default {as_text(default)}")
        about = dig(field, "description")
        question = one_line(f"{name}{f' - {about}' if about else ''} ({', '.join(filter(None, notes))})", 400)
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


@contextlib.contextmanager
def _clock_stopped(session: Session) -> Iterator[None]:
    """The time that a person takes is not the server's, so the waiting calls' deadlines keep moving."""
    answered = threading.Event()

    def put_off() -> None:
        for call in list(session.router.pending):
            call.deadline = perf_counter() + call.timeout

    def keep_putting_off() -> None:
        while not answered.wait(session.timeout / 4):
            put_off()

    put_off()
    spawn(keep_putting_off)
    try:
        yield
    finally:
        answered.set()
        put_off()
