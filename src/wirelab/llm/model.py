"""Sends requests to a model, with one policy for pacing, retries and error messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

from wirelab._util import secrets
from wirelab._util.errors import InputError, missing_extra
from wirelab._util.text import one_line
from wirelab.llm import pacing
from wirelab.llm.errors import LLMError, LLMSetupError, ProviderError, ToolsRejected
from wirelab.llm.messages import LLMReply, LLMRequest, OnText
from wirelab.llm.providers import Dialect, ollama
from wirelab.llm.settings import PROVIDERS, LLMSettings
from wirelab.llm.tools import Tool
from wirelab.protocol.transports.http_policy import httpx_settings

MAX_MESSAGE_CHARACTERS = 500
MAX_ADAPTATIONS = 3  # one for each thing that a Dialect can change

# How providers point at a tool: "function 'NAME'", "function_declarations[3]", "tools[3]" or "tools.3".
_TOOL_NAME = re.compile(r"schema for (?:function|tool) ['\"`]([\w-]+)", re.I)
_TOOL_INDEX = re.compile(r"\b(?:tools\[0\]\.function_?declarations|tools)[.\[](\d+)", re.I)
_TOOL_LIMIT = re.compile(
    r"(?:\btools'.*?maximum (?:length|number of items is)|tools .*?the maximum is) (\d+)"
    r"|at most (\d+) (?:function|tool)",
    re.I,
)


class LanguageModel:
    """A provider's model. Safe to share between threads and conversations."""

    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        # Not a short one: local servers are often given a word such as "ollama", which would vanish from every report.
        secrets.remember_if_likely("", settings.api_key or "")
        try:
            build = import_module(f"wirelab.llm.providers.{PROVIDERS[settings.provider].api}").build
            from wirelab.llm.providers.request import send
        except ImportError:
            raise LLMSetupError(str(missing_extra(settings.provider, "llm"))) from None
        try:
            policy = httpx_settings(settings.base_url)
        except InputError as error:
            raise LLMSetupError(str(error)) from None
        self._dialect = Dialect(responses_api=settings.base_url == PROVIDERS["openai"].url)
        self._send_once: Callable[[LLMRequest, OnText | None], LLMReply] = partial(
            send, build, settings, policy, self._dialect
        )
        self._pace = pacing.pace_of(settings.base_url)

    def send(self, request: LLMRequest, on_text: OnText | None = None) -> LLMReply:
        """Gets one reply, streamed to `on_text` if that is given. Raises `LLMError`."""
        stream = _Stream(on_text) if on_text else None
        retries = adaptations = 0
        while True:
            self._pace.take_turn(self.settings.interval)
            try:
                return self._checked(request, self._send_once(request, stream))
            except TimeoutError:
                limit = f"{self.settings.timeout:g} s ({self.settings.variable('TIMEOUT')} sets the limit)"
                raise LLMError(f"{self.settings.label} did not answer within {limit}") from None
            except ProviderError as error:
                if stream and stream.error:
                    raise stream.error from None
                if error.status == 400 and adaptations < MAX_ADAPTATIONS and self._dialect.adapt_to(str(error)):
                    adaptations += 1
                # Text that has been shown cannot be taken back.
                elif error.temporary and retries < pacing.RETRIES and not (stream and stream.begun):
                    self._pace.hold(pacing.retry_wait(retries, error.retry_after))
                    retries += 1
                else:
                    raise self._explained(error, request.tools, retries) from None

    def _checked(self, request: LLMRequest, reply: LLMReply) -> LLMReply:
        # Running out of tokens is the settings' fault, not the model's, and half a call must never be run.
        if reply.truncated and (reply.calls or not reply.text.strip()):
            variable = self.settings.variable("MAX_TOKENS")
            raise LLMError(f"{self.settings.label} reached its token limit before it had answered; raise {variable}")
        if self.settings.provider == "ollama":
            return replace(reply, warning=ollama.overflow_warning(self.settings, request, reply.input_tokens))
        return reply

    def _explained(self, error: ProviderError, tools: Sequence[Tool], retries: int) -> LLMError:
        settings, said = self.settings, self._quote(error)
        if error.status is None:
            return LLMError(f"{settings.label}: {said}{f' (tried {retries + 1} times)' if retries else ''}")
        if error.status in (400, 422) and (rejected := _rejected_tools(str(error), tools)):
            names = one_line(", ".join(tool.name for tool in rejected))
            which = f"the tool {names}" if len(rejected) == 1 else f"{len(rejected)} of the tools ({names})"
            return ToolsRejected(f"{settings.label} does not take {which}: {said}", [tool.alias for tool in rejected])
        hints = {
            401: f"check {' or '.join(PROVIDERS[settings.provider].key_variables)}",
            404: f"check the model (--model or {settings.variable('MODEL')}) and the address, {settings.base_url}",
            429: "MIN_REQUEST_INTERVAL slows requests down" if error.temporary else "check the account's credit",
        }
        times = f" {retries + 1} times" if retries else ""
        hint = f" ({hints[error.status]})" if error.status in hints else ""
        return LLMError(f"{settings.label} answered HTTP {error.status}{times}: {said}{hint}")

    def _quote(self, error: Exception) -> str:
        key = self.settings.api_key
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", secrets.REDACTED, str(error)) if key else str(error)
        return one_line(text, MAX_MESSAGE_CHARACTERS)


def _rejected_tools(message: str, tools: Sequence[Tool]) -> list[Tool]:
    """The tools that an error message blames: those that it points at, or those past the limit that it states."""
    if limit := _TOOL_LIMIT.search(message):
        return list(tools[int(limit[1] or limit[2]) :])
    names, indexes = _TOOL_NAME.findall(message), _TOOL_INDEX.findall(message)
    return [tool for index, tool in enumerate(tools) if tool.alias in names or str(index) in indexes]


class _Stream:
    """Wraps the caller's `on_text`, to note whether any text was shown and whether the callback raised."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self.begun = False
        self.error: Exception | None = None

    def __call__(self, piece: str) -> None:
        self.begun = True
        try:
            self._on_text(piece)
        except Exception as error:
            self.error = error
            raise
