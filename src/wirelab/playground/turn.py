"""A question under way. It has a thread of its own, as Streamlit starts a page again at every click."""

import threading
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.errors import WirelabError
from wirelab.llm.conversation import STOP_NOTES, Call, Callbacks, Conversation
from wirelab.llm.messages import Choice
from wirelab.playground.link import Link, Traffic

_SECONDS_TO_DECIDE = 600


class _Stopped(Exception):
    pass


@dataclass
class ShownCall:
    name: str
    arguments: Any
    call: Call | None = None  # once it has ended
    traffic: Traffic = field(default_factory=Traffic)


class Turn:
    def __init__(self, chat: Conversation, link: Link | None, question: str, tools: Choice) -> None:
        self.question = question
        self.model = chat.model.settings.label
        self.parts: list[str | ShownCall] = []
        self.pending: ShownCall | None = None  # waits for the user's leave
        self.note = self.error = ""
        self.tokens = 0
        self.stopping = self.done = False
        self._link = link
        self._allowed = False
        self._decided = threading.Event()
        threading.Thread(target=self._ask, args=(chat, tools), daemon=True).start()

    def decide(self, shown: ShownCall, allowed: bool) -> None:
        """It names the call, so that a second click cannot allow the next one unseen."""
        if shown is self.pending:
            self.pending, self._allowed = None, allowed
            self._decided.set()

    def stop(self) -> None:
        self.stopping = True
        self._decided.set()

    def _ask(self, chat: Conversation, tools: Choice) -> None:
        warnings: list[str] = []
        callbacks = Callbacks(self._on_text, self._on_call, self._approve, self._on_result, warnings.append)
        try:
            answer = chat.ask(self.question, tools=tools, callbacks=callbacks)
            self.note = " ".join([*dict.fromkeys(warnings), STOP_NOTES.get(answer.stop, "")]).strip()
            self.tokens = answer.usage["total_tokens"]
        except _Stopped:
            self.note = "Stopped."
        except WirelabError as error:
            self.error = str(error)
        finally:
            self.pending, self.done = None, True

    def _go_on(self) -> None:
        if self.stopping:
            raise _Stopped

    def _on_text(self, piece: str) -> None:
        self._go_on()
        if self.parts and isinstance(last := self.parts[-1], str):
            self.parts[-1] = last + piece
        else:
            self.parts.append(piece)

    def _on_call(self, name: str, arguments: Any) -> None:
        assert self._link
        self._go_on()
        self._link.take_traffic()
        self._current = ShownCall(name, arguments)
        self.parts.append(self._current)

    def _approve(self, name: str, arguments: dict[str, Any]) -> bool:
        self._decided.clear()
        self._allowed, self.pending = False, self._current
        if self.stopping or not self._decided.wait(_SECONDS_TO_DECIDE):
            self.stopping = True  # the tab may be long gone
        self._go_on()
        return self._allowed

    def _on_result(self, call: Call) -> None:
        assert self._link
        self._current.traffic = self._link.take_traffic()
        self._current.call = call
