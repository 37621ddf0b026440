"""A question to a model, under way. It has a thread of its own, as Streamlit starts a page again at every click."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from wirelab._util.errors import WirelabError
from wirelab.client.results import ToolResult
from wirelab.llm.conversation import STOP_NOTES, Callbacks, Chat, ModelCall
from wirelab.llm.messages import LLMReply, LLMRequest, OnText, ToolMode
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import LLMSettings
from wirelab.llm.tools import WireTools
from wirelab.playground.connection import LiveConnection
from wirelab.playground.job import BackgroundJob
from wirelab.playground.sent_call import SentCall

_SECONDS_TO_DECIDE = 600
_GLANCE_SECONDS = 0.05


class _Stopped(WirelabError):
    pass


@dataclass
class ShownCall:
    name: str
    arguments: Any
    sent: SentCall | None = None  # once it has gone to the link
    call: ModelCall | None = None  # once the model has its result


class _LeavableModel(LanguageModel):
    """A request runs aside, so that the turn can stop while the model is silent."""

    wait: Callable[[threading.Event], None]

    def send(self, request: LLMRequest, on_text: OnText | None = None) -> LLMReply:
        send = super().send
        job = BackgroundJob(lambda: send(request, on_text))
        self.wait(job.done)
        if job.error:
            raise job.error
        assert job.result
        return job.result


def conversation_with(settings: LLMSettings) -> Chat:
    return Chat(_LeavableModel(settings), None)


class Turn:
    """It is the conversation's tool server too, so that a model's call is a call like any made by hand."""

    def __init__(
        self, chat: Chat, settings: LLMSettings, link: LiveConnection | None, question: str, tools: ToolMode
    ) -> None:
        self.question, self.model = question, settings.label
        self.parts: list[str | ShownCall] = []
        self.pending: ShownCall | None = None  # waits for the user's leave
        self.note = self.error = ""
        self.tokens = 0
        self.stopping = self.done = False
        self._link = link if tools != "none" else None
        self._allowed = False
        self._decided = threading.Event()
        if chat.model.settings != settings:
            chat.model = _LeavableModel(settings)
        assert isinstance(chat.model, _LeavableModel)
        chat.model.wait = self._wait
        chat.server = self if self._link else None
        chat.system = WireTools(self._link.session).instructions if self._link else None
        threading.Thread(target=self._ask, args=(chat, tools), daemon=True).start()

    def decide(self, shown: ShownCall, allowed: bool) -> None:
        """It names the call, so that a second click cannot allow the next one unseen."""
        if shown is self.pending:
            self.pending, self._allowed = None, allowed
            self._decided.set()

    def stop(self) -> None:
        self.stopping = True

    def list_tools(self) -> list[dict[str, Any]]:
        assert self._link
        job = BackgroundJob(self._link.fetch_tools)
        self._wait(job.done)
        if job.error:
            raise job.error
        return job.result or []

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        assert self._link
        try:
            sent = self._current.sent = self._link.call("call", name, arguments)
        except WirelabError as error:
            raise WirelabError(f"the call to {name} was not sent: {error}") from None
        while not sent.effects.done.wait(_GLANCE_SECONDS):
            if self.stopping:
                sent.call.cancel()
        if sent.call.state == "cancelled":
            self.stopping = True
            self._go_on()
        if not sent.call.was_sent:
            raise WirelabError(f"the call to {name} was not sent: {sent.call.reply.describe()}")
        return WireTools(self._link.session).result_of(name, sent.call.reply)

    def _ask(self, chat: Chat, tools: ToolMode) -> None:
        warnings: list[str] = []
        callbacks = Callbacks(self._on_text, self._on_call, self._approve, self._on_result, warnings.append)
        try:
            answer = chat.ask(self.question, tools=tools, callbacks=callbacks)
            self.note = " ".join([*dict.fromkeys(warnings), STOP_NOTES.get(answer.stop, "")]).strip()
            self.tokens = answer.usage["total_tokens"]
        except _Stopped as stopped:
            last = self.parts[-1] if self.parts else None
            is_unsent = isinstance(last, ShownCall) and not (last.sent or last.call)
            self.note = f"{stopped} The call to {self._current.name} was not sent." if is_unsent else str(stopped)
        except WirelabError as error:
            self.error = str(error)
        finally:
            self.pending, self.done = None, True

    def _go_on(self) -> None:
        if self._link and self._link.is_closed:
            raise _Stopped("Stopped, as the connection was closed.")
        if self.stopping:
            raise _Stopped("Stopped.")

    def _wait(self, event: threading.Event, seconds: float = float("inf")) -> None:
        deadline = monotonic() + seconds
        while not event.wait(_GLANCE_SECONDS):
            self.stopping = self.stopping or monotonic() > deadline
            self._go_on()

    def _on_text(self, piece: str) -> None:
        self._go_on()
        if self.parts and isinstance(last := self.parts[-1], str):
            self.parts[-1] = last + piece
        else:
            self.parts.append(piece)

    def _on_call(self, name: str, arguments: Any) -> None:
        self._go_on()
        self._current = ShownCall(name, arguments)
        self.parts.append(self._current)

    def _approve(self, name: str, arguments: dict[str, Any]) -> bool:
        self._decided.clear()
        self._allowed, self.pending = False, self._current
        self._wait(self._decided, _SECONDS_TO_DECIDE)  # the tab may be long gone
        self._go_on()
        return self._allowed

    def _on_result(self, call: ModelCall) -> None:
        self._current.call = call
