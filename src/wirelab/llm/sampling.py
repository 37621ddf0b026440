"""Puts a server's sampling request to a model."""

from dataclasses import dataclass, replace

from wirelab.interactive.questions import Question
from wirelab.llm.errors import LLMError
from wirelab.llm.messages import LLMRequest, TextMessage
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import LLMSettings
from wirelab.protocol.wire.codec import dig


@dataclass(frozen=True)
class SampledAnswer:
    text: str
    model: str
    stop_reason: str


def sample(settings: LLMSettings, question: Question) -> SampledAnswer:
    """The model gets the request's text and nothing else, and keeps to its `maxTokens`. Raises LLMError."""
    said = question.conversation
    messages = [
        TextMessage("assistant" if role == "assistant" else "user", text) for role, text in said if role != "system"
    ]
    if not messages:
        raise LLMError("the server's request holds no message for a model")
    asked = dig(question.params, "maxTokens")
    if type(asked) is int and asked > 0:
        settings = replace(settings, max_tokens=min(asked, settings.max_tokens or asked))
    system = "\n".join(text for role, text in said if role == "system")
    reply = LanguageModel(settings).send(LLMRequest(messages, system=system or None))
    return SampledAnswer(reply.text, settings.model, "maxTokens" if reply.truncated else "endTurn")
