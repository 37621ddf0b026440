"""The REPL's `ask`, `ai-status` and `ai-switch`."""

from collections.abc import Callable
from functools import partial

from wirelab._util.errors import InputError
from wirelab._util.text import printable
from wirelab.cli.output import announce, say, say_all
from wirelab.interactive.questions import Question
from wirelab.llm import settings
from wirelab.llm.conversation import Conversation
from wirelab.llm.errors import LLMSetupError
from wirelab.llm.model import Model
from wirelab.llm.sampling import sample
from wirelab.llm.terminal import ask_and_print, plain_warnings
from wirelab.llm.wire_tools import WireTools
from wirelab.protocol.session import Session


class Assistant:
    def __init__(
        self, ask_person: Callable[[str], str], provider: str | None, model: str | None, base_url: str | None
    ) -> None:
        self._ask_person = ask_person
        self._first_choice = partial(settings.resolve, provider, model, base_url)
        self._chat: Conversation | None = None

    def ask(self, question: str, session: Session) -> None:
        self._chat = chat = self._chat or Conversation(Model(self._first_choice()), None)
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
        model = Model(settings.resolve(provider, words[1] if words[1:] else name or None))
        self._chat = self._chat or Conversation(model, None)
        self._chat.model = model
        say(f"The model is now {printable(model.settings.label)}.")
