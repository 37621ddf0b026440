"""What a server asks of the person at a client: a form, a page to visit, a model's answer, or the roots."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from wirelab._util.errors import InputError
from wirelab._util.templates import as_text
from wirelab.protocol.json_schema import misfit
from wirelab.protocol.session import Session
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import ASKS

if TYPE_CHECKING:
    from wirelab.lab.opening import OpenTarget

WITHOUT_ROOTS: dict[str, Any] = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
CAPABILITIES: dict[str, Any] = {**WITHOUT_ROOTS, "roots": {"listChanged": True}}
BY_HAND = "typed-by-hand"  # the model's name, in an answer that none gave

_KIND_OF = {method: kind for kind, method in ASKS.items()}
_numbers = count(1)


class Question:
    """An elicitation or a sampling. The first answer holds, on whichever thread it is given."""

    def __init__(self, kind: str, params: Any) -> None:
        self.kind, self.params = kind, params
        self.number = next(_numbers)
        self.answer: dict[str, Any] | None = None
        self.settled = threading.Event()

    @property
    def message(self) -> str:
        return str(dig(self.params, "message") or "")

    @property
    def url(self) -> str | None:
        """The page to visit, if that is what it asks."""
        return str(dig(self.params, "url")) if dig(self.params, "mode") == "url" else None

    @property
    def schema(self) -> Any:
        return dig(self.params, "requestedSchema")

    @property
    def conversation(self) -> list[tuple[str, str]]:
        """What a model is to answer, as roles and texts. Other content stands as its type in brackets."""
        system = dig(self.params, "systemPrompt")
        messages = objects(dig(self.params, "messages"))
        said = [(str(message.get("role")), _text_of(message.get("content"))) for message in messages]
        return [("system", as_text(system)), *said] if system else said

    def accept(self, content: dict[str, Any] | None = None) -> None:
        """Raises InputError for content that does not fit the form."""
        if content is not None and (why := misfit(self.schema, content)):
            raise InputError(why)
        self._settle({"action": "accept", **({} if content is None else {"content": content})})

    def say(self, text: str, model: str = BY_HAND, stop_reason: str = "endTurn") -> None:
        content = {"type": "text", "text": text}
        self._settle({"role": "assistant", "content": content, "model": model, "stopReason": stop_reason})

    def refuse(self, action: str = "decline") -> None:
        """`action` is decline or cancel. A sampling has no word for either, so it is left without an answer."""
        self._settle({"action": action} if self.kind == "elicitation" else None)

    def withdraw(self) -> None:
        self._settle(None)

    def _settle(self, answer: dict[str, Any] | None) -> None:
        if not self.settled.is_set():
            self.answer = answer
            self.settled.set()


def _text_of(content: Any) -> str:
    blocks = objects(content if isinstance(content, list) else [content])
    return "\n".join(
        str(block.get("text")) if block.get("type") == "text" else f"[{block.get('type')}]" for block in blocks
    )


class Respondent:
    """Answers for one connection. `show` is given each question, which it may settle itself or leave for later."""

    def __init__(self, show: Callable[[Question], None] = lambda _: None, roots: Sequence[str] = ()) -> None:
        self.session: Session | None = None  # once it is open; a server may ask before that is known here
        self.roots = [*roots]
        self.given: dict[str, list[Any]] = {}  # by kind, as a scenario's `answer` has them
        self._show = show
        self._asked: dict[Question, None] = {}

    @property
    def waiting(self) -> list[Question]:
        return [question for question in list(self._asked) if not question.settled.is_set()]

    def connect(self, opened: "OpenTarget", revision: str | None = None, **settings: Any) -> Session:
        """Opens a session whose questions it answers. It may last all day, so it keeps no transcript."""
        self.session = opened.connect(
            revision, capabilities=CAPABILITIES, answer=self.answer, recording=False, **settings
        )
        self.session.listen()
        return self.session

    def answer(self, method: str, params: Any) -> dict[str, Any] | None:
        kind, given = _KIND_OF.get(method), self.given
        if kind is None:
            return None
        if kind == "roots":
            given[kind] = [{"uri": uri} for uri in self.roots]
            return {"roots": given[kind]}
        self._asked[question := Question(kind, params)] = None
        try:
            with _clock_stopped(self.session) if self.session else contextlib.nullcontext():
                self._show(question)
                question.settled.wait()
        finally:
            del self._asked[question]
        mode = {} if question.url is None else {"mode": "url"}
        given.setdefault(kind, []).extend([question.answer | mode] if question.answer else [])
        return question.answer

    def set_roots(self, roots: Sequence[str]) -> None:
        """Tells the server of a change, in the era that has a way to."""
        has_changed, self.roots = [*roots] != self.roots, [*roots]
        if has_changed and self.session and not self.session.stateless:
            self.session.notify("notifications/roots/list_changed")


def root_uri(text: str) -> str:
    """A folder's URI. One that is a URI already stays as it is."""
    try:
        return text if "://" in text else Path(text).expanduser().absolute().as_uri()
    except RuntimeError:
        raise InputError(f"the home folder in {text} is not known") from None


@contextlib.contextmanager
def _clock_stopped(session: Session) -> Iterator[None]:
    """The time that a person takes is not the server's, so the waiting calls' deadlines keep moving."""
    answered = threading.Event()

    def put_off() -> float:
        """Gives the seconds until it is due again."""
        calls = list(session.router.pending)
        for call in calls:
            call.deadline = perf_counter() + call.timeout
        return min([session.timeout, *(call.timeout for call in calls)]) / 4

    def keep_putting_off() -> None:
        while not answered.wait(put_off()):
            pass

    spawn(keep_putting_off)
    try:
        yield
    finally:
        answered.set()
        put_off()
