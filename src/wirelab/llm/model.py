"""A provider's model behind the one policy for pacing, retries, time-outs and errors."""

import re
import weakref
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from time import monotonic

import httpx2

from wirelab._util import secrets
from wirelab._util.errors import missing_extra
from wirelab._util.text import one_line
from wirelab.llm import pacing
from wirelab.llm.adapters import Adapter, OnText, Refusal, Reply, Request
from wirelab.llm.errors import LLMError, LLMSetupError
from wirelab.llm.settings import PROVIDERS, Settings
from wirelab.protocol.transports.http import is_loopback

MAX_MESSAGE_CHARACTERS = 500
MAX_ADAPTATIONS = 2


class Model:
    """Safe to share between threads and conversations."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Not a short one: local servers are often given a word such as "ollama", which would vanish from every report.
        secrets.remember_if_likely("", settings.api_key or "")
        try:
            module = import_module(f"wirelab.llm.adapters.{PROVIDERS[settings.provider].api}")
        except ImportError:
            raise LLMSetupError(str(missing_extra(settings.provider, "llm"))) from None
        # Unlike the SDKs' own clients, this one follows no redirect, which would take the key to another host.
        http = httpx2.Client(
            timeout=settings.timeout,
            trust_env=not is_loopback(settings.base_url),
            event_hooks={"request": [partial(_set_deadline, settings.timeout)], "response": [_apply_deadline]},
        )
        weakref.finalize(self, http.close)
        self.api: Adapter = module.Api(settings, http)
        self._pace = pacing.pace_of(settings.base_url)

    def send(self, request: Request, on_text: OnText | None = None) -> Reply:
        """One reply, streamed to `on_text` if that is given."""
        stream = _Stream(on_text) if on_text else None
        retries = adaptations = 0
        while True:
            self._pace.take_turn(self.settings.interval)
            try:
                reply = self.api.send(request, stream)
            except Refusal as refusal:
                if refusal.status == 400 and adaptations < MAX_ADAPTATIONS and self.api.adapt(refusal):
                    adaptations += 1
                # Text that has been shown cannot be taken back.
                elif (
                    pacing.worth_retrying(refusal.status) and retries < pacing.RETRIES and not (stream and stream.begun)
                ):
                    self._pace.hold(pacing.retry_wait(retries, refusal.retry_after))
                    retries += 1
                else:
                    raise self._refused(refusal, retries) from None
            except Exception as error:
                if stream and error is stream.error:
                    raise
                raise self._failed(error) from None
            else:
                return self._whole(reply)

    def _whole(self, reply: Reply) -> Reply:
        """Running out of tokens is the settings' fault, not the model's, and half a call must never be run."""
        if reply.truncated and (reply.calls or not reply.text.strip()):
            variable = self.settings.variable("MAX_TOKENS")
            raise LLMError(f"{self.settings.label} reached its token limit before it had answered; raise {variable}")
        return reply

    def _refused(self, refusal: Refusal, retries: int) -> LLMError:
        settings = self.settings
        said = self._quote(refusal)
        if refusal.status is None:
            return LLMError(f"{settings.label}: {said}")
        hints = {
            401: f"check {' or '.join(PROVIDERS[settings.provider].key_variables) or 'the key'}",
            404: f"check the model (--model or {settings.variable('MODEL')}) and the address, {settings.base_url}",
            429: "MIN_REQUEST_INTERVAL slows requests down",
        }
        times = f" {retries + 1} times" if retries else ""
        hint = f" ({hints[refusal.status]})" if refusal.status in hints else ""
        return LLMError(f"{settings.label} answered HTTP {refusal.status}{times}: {said}{hint}")

    def _failed(self, error: Exception) -> LLMError:
        settings = self.settings
        if isinstance(error, httpx2.TimeoutException):
            variable = settings.variable("TIMEOUT")
            return LLMError(
                f"{settings.label} did not answer within {settings.timeout:g} s ({variable} sets the limit)"
            )
        if isinstance(error, httpx2.TransportError):
            return LLMError(f"{settings.label}: no answer from {settings.base_url}: {self._quote(error)}")
        # The SDKs do not check what they receive, so a reply of the wrong shape can raise anything.
        return LLMError(
            f"{settings.label}: the reply from {settings.base_url} is not one of this API "
            f"({type(error).__name__}: {self._quote(error)})"
        )

    def _quote(self, error: Exception) -> str:
        key = self.settings.api_key
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", secrets.REDACTED, str(error)) if key else str(error)
        return one_line(text, MAX_MESSAGE_CHARACTERS)


class _Stream:
    """The caller's `on_text`, with what the retry policy needs to know of it."""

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


def _set_deadline(seconds: float, request: httpx2.Request) -> None:
    request.extensions["deadline"] = monotonic() + seconds


def _apply_deadline(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Bounded(response.stream, response.request.extensions["deadline"])


class _Bounded(httpx2.SyncByteStream):
    """httpx times each read, not the reply, so a server that sends keep-alives could hold a request for ever."""

    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream = stream
        self._deadline = deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if monotonic() > self._deadline:
                raise httpx2.ReadTimeout("the reply took too long")
            yield chunk

    def close(self) -> None:
        self._stream.close()
