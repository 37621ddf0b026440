"""The tool loop: ask, run the calls that the model wants, hand back the results, until it answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from wirelab.client.results import TOOL_ERROR, ToolResult
from wirelab.llm.errors import ToolsRejected
from wirelab.llm.messages import CallResult, LLMReply, LLMRequest, Message, OnText, RequestedCall, TextMessage, ToolMode
from wirelab.llm.model import LanguageModel
from wirelab.llm.tools import Tool, ToolServer, offer, result_text

MAX_ROUNDS = 8  # with the next, it bounds what a model that goes in circles can cost
MAX_CALLS_PER_ROUND = 16
REMINDER = "Answer by calling one of the tools."

Stop = Literal["answered", "empty", "no-call", "token-limit", "round-limit"]
STOP_NOTES: dict[Stop, str] = {
    "empty": "The model's reply was empty.",
    "no-call": "The model called no tool, though it was told to.",
    "token-limit": "The answer was cut off at the model's token limit.",
    "round-limit": "The model was stopped at the limit on rounds of tool calls.",
}


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int


@dataclass(frozen=True)
class ModelCall:
    name: str
    """The server's name for the tool."""
    arguments: Any
    """A dict, unless the model sent something else."""
    result: ToolResult
    ran: bool
    """False if it never reached the server: an unknown tool, invalid arguments, or declined."""


@dataclass
class ChatAnswer:
    text: str = ""
    calls: list[ModelCall] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage(input_tokens=0, output_tokens=0, total_tokens=0))
    stop: Stop = "answered"


@dataclass(frozen=True)
class Callbacks:
    """Lets a front end follow the loop. Each is called on the thread that called `ask`."""

    on_text: OnText | None = None
    """Pieces of text as they arrive. Giving it turns streaming on."""
    on_call: Callable[[str, Any], None] = lambda name, arguments: None
    approve: Callable[[str, dict[str, Any]], bool] = lambda name, arguments: True
    """Asked after `on_call`, for a valid call to a tool that is not marked read-only."""
    on_result: Callable[[ModelCall], None] = lambda call: None
    on_warning: Callable[[str], None] = lambda text: None
    """Told when tools are left out, or the model did not see the whole request."""


@dataclass(frozen=True)
class _Exchange:
    question: str
    answer: str
    model: LanguageModel | None = None
    messages: list[Message] = field(default_factory=list)
    """The whole exchange, with its calls."""


class Chat:
    """A history of questions and answers. `model` and `server` may be replaced between questions."""

    def __init__(
        self,
        model: LanguageModel,
        server: ToolServer | None,
        *,
        system: str | None = None,
        max_rounds: int = MAX_ROUNDS,
    ) -> None:
        self.model = model
        self.server = server
        self.system = system
        self.max_rounds = max_rounds
        self._history: list[_Exchange] = []
        self._rejected: dict[LanguageModel, list[Tool]] = {}

    def clear(self) -> None:
        self._history.clear()

    def ask(self, question: str, *, tools: ToolMode = "auto", callbacks: Callbacks | None = None) -> ChatAnswer:
        """`tools` is `none` for the model alone, `auto` if it may call tools, and `required` if it must."""
        if not question.strip():
            raise ValueError("the question is empty")
        offered = offer(self.server.list_tools()) if self.server and tools != "none" else {}
        rejected = self._rejected.get(self.model, [])
        offered = {alias: tool for alias, tool in offered.items() if tool not in rejected}
        earlier = self._earlier(with_calls=bool(offered))
        request = LLMRequest([*earlier, TextMessage("user", question)], (), tools, self.system)
        answer = ChatAnswer()
        try:
            messages = self._loop(request, offered, callbacks or Callbacks(), answer)
        except BaseException:
            # What ran has happened; a model that is not told so would do it again.
            if done := [call for call in answer.calls if call.ran]:
                self._history.append(_Exchange(question, _interrupted(done)))
            raise
        self._history.append(_Exchange(question, _not_empty(answer.text), self.model, messages[len(earlier) :]))
        return answer

    def _earlier(self, *, with_calls: bool) -> list[Message]:
        """The history to send. Calls hold one model's ids and signatures and need tools, so may be left out."""
        messages: list[Message] = []
        for past in self._history:
            if with_calls and past.model is self.model:
                messages += past.messages
            else:
                messages += [TextMessage("user", past.question), TextMessage("assistant", past.answer)]
        return messages

    def _loop(
        self, request: LLMRequest, offered: dict[str, Tool], callbacks: Callbacks, answer: ChatAnswer
    ) -> list[Message]:
        messages = list(request.messages)

        def send(choice: ToolMode, on_text: OnText | None = callbacks.on_text) -> LLMReply:
            reply = self._send(replace(request, messages=list(messages), choice=choice), offered, on_text, callbacks)
            answer.usage["input_tokens"] += reply.input_tokens
            answer.usage["output_tokens"] += reply.output_tokens
            answer.usage["total_tokens"] += reply.input_tokens + reply.output_tokens
            return reply

        if request.choice == "required" and offered:
            # Not streamed: Ollama ignores `tool_choice`, and an answer without a call is not to be shown yet.
            reply = send("required", on_text=None)
            if not reply.calls:
                messages += [TextMessage("assistant", _not_empty(reply.text)), TextMessage("user", REMINDER)]
                reply = send("required", on_text=None)
            if callbacks.on_text and reply.text:
                callbacks.on_text(reply.text)
        else:
            reply = send("auto")
        rounds = 0
        while reply.calls and offered and rounds < self.max_rounds:
            rounds += 1
            messages.append(reply)
            for place, wanted in enumerate(reply.calls):
                call = self._call(wanted, place, offered, callbacks)
                answer.calls.append(call)
                callbacks.on_result(call)
                messages.append(CallResult(wanted, result_text(call.result), call.result.error_code != 0))
            reply = send("auto" if rounds < self.max_rounds else "none")
        answer.text = reply.text
        if rounds == self.max_rounds:
            answer.stop = "round-limit"
        elif request.choice == "required" and not answer.calls:
            answer.stop = "no-call"
        elif not reply.text.strip():
            answer.stop = "empty"
        elif reply.truncated:
            answer.stop = "token-limit"
        # The reply itself where possible, as it holds the reasoning that some providers want back.
        is_sendable = reply.text.strip() and not reply.calls
        return [*messages, reply if is_sendable else TextMessage("assistant", _not_empty(reply.text))]

    def _send(
        self, request: LLMRequest, offered: dict[str, Tool], on_text: OnText | None, callbacks: Callbacks
    ) -> LLMReply:
        """Sends the request with the tools on offer. Those that the provider rejects are taken out of `offered`."""
        while True:
            try:
                reply = self.model.send(replace(request, tools=list(offered.values())), on_text)
            except ToolsRejected as error:
                if len(error.aliases) == len(offered):
                    raise
                self._rejected.setdefault(self.model, []).extend(offered.pop(alias) for alias in error.aliases)
                callbacks.on_warning(f"Going on with fewer tools, as {error}")
            else:
                if reply.warning:
                    callbacks.on_warning(reply.warning)
                return reply

    def _call(self, wanted: RequestedCall, place: int, offered: dict[str, Tool], callbacks: Callbacks) -> ModelCall:
        """Checks one call and runs it. Calls run one after another, since one may depend on another."""
        assert self.server is not None
        tool = offered.get(wanted.alias)
        name = tool.name if tool else wanted.alias
        callbacks.on_call(name, wanted.arguments)
        if place >= MAX_CALLS_PER_ROUND:
            refusal = f"Not run: at most {MAX_CALLS_PER_ROUND} calls can be made at once."
        elif tool is None:
            refusal = f"There is no tool named {name!r}. The tools are: {', '.join(offered)}."
        elif problem := tool.problem_with(wanted.arguments):
            refusal = f"Invalid arguments: {problem}."
        elif not tool.read_only and not callbacks.approve(name, wanted.arguments):
            refusal = "The user declined this call. Do not try it again."
        else:
            return ModelCall(name, wanted.arguments, self.server.call_tool(name, wanted.arguments), ran=True)
        return ModelCall(name, wanted.arguments, ToolResult(refusal, TOOL_ERROR), ran=False)


def _not_empty(text: str) -> str:
    """Stands in for an empty turn, which providers refuse in a history."""
    return text if text.strip() else "(no answer)"


def _interrupted(calls: list[ModelCall]) -> str:
    lines = [
        f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}: {result_text(call.result)}" for call in calls
    ]
    return "\n".join(["I was interrupted after making these calls:", *lines])
