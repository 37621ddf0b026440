"""Turns what pydantic-ai and the SDKs raise into a `ProviderError`, or into `TimeoutError`."""

import contextlib
import json
from collections.abc import Iterator

import httpx2
from pydantic_ai import exceptions

from wirelab.llm.errors import ProviderError
from wirelab.llm.settings import LLMSettings
from wirelab.protocol.wire.codec import dig


def translate(error: Exception, settings: LLMSettings) -> Exception:
    chain = list(_causes(error))
    if ours := next((link for link in chain if isinstance(link, ProviderError)), None):
        return ours
    if any(isinstance(link, TimeoutError | httpx2.TimeoutException) for link in chain):
        return TimeoutError()
    if broken := next((link for link in chain if isinstance(link, httpx2.TransportError)), None):
        # A connection that was dropped may work the next time. One that could not be made is a wrong address.
        dropped = isinstance(broken, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
        cause = str(chain[-1]) or str(broken) or "the connection was closed"
        return ProviderError(f"no answer from {settings.base_url}: {cause}", temporary=dropped)
    if isinstance(error, exceptions.ModelRequestRejectedError) and len(chain) == 1:
        return ProviderError(error.message, 400)  # the library knows that the provider would refuse it
    if isinstance(error, exceptions.ModelAPIError) and not isinstance(error, exceptions.UnexpectedModelBehavior):
        return _reported(error, chain[1] if chain[1:] else error)
    # The SDKs do not check what they receive, so a reply of the wrong shape can raise anything.
    return ProviderError(f"the reply from {settings.base_url} is not one of this API ({type(error).__name__}: {error})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _reported(error: exceptions.ModelAPIError, from_sdk: BaseException) -> ProviderError:
    """An error that the provider put into words. The SDK's exception has the whole body, which the library cuts."""
    body = getattr(from_sdk, "body", None) or getattr(from_sdk, "details", None) or error.body or error.message
    status = getattr(getattr(from_sdk, "response", None), "status_code", 200)
    if status == 200:  # an error in a stream, for which the library knows the status that it would have had
        status = getattr(error, "status_code", None)
    # The library drops a wait that it finds too long, where we would wait for as long as we may.
    retry_after = (getattr(error, "headers", None) or {}).get("retry-after") or error.retry_after
    out_of_credit = isinstance(error, exceptions.ModelQuotaExceededError)
    return ProviderError(
        _message(body),
        None if status == 200 else status,
        temporary=_is_temporary(status) and not out_of_credit,
        retry_after=None if retry_after is None else str(retry_after),
    )


def error_in_body(error: object) -> ProviderError:
    """For an error that came under HTTP 200, with the status as its code."""
    code = dig(error, "code")
    status = code if isinstance(code, int) else None
    return ProviderError(_message(error), status, temporary=_is_temporary(status))


def _is_temporary(status: int | None) -> bool:
    return status is not None and (status == 429 or 500 <= status <= 599)


def _message(body: object) -> str:
    """The message in an error body. OpenRouter's own says little, and has the upstream link in `metadata.raw`."""
    upstream = None
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        upstream, body = upstream or dig(body, "metadata", "raw"), inner
    message = body if isinstance(body, str) else json.dumps(body, default=str)
    with contextlib.suppress(TypeError, ValueError):
        upstream = json.loads(upstream or "")
    return f"{message}: {_message(upstream)}" if upstream else message
