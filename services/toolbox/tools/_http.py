"""Calls another service's JSON API, and fails with a message that holds no credential."""

import functools
import logging
import ssl
from collections.abc import Mapping
from typing import Any

import anyio
import httpx2
from mcp.server.mcpserver.exceptions import ToolError

# It logs each URL at INFO, and a URL may hold a key.
logging.getLogger("httpx2").setLevel(logging.WARNING)


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def request_json(
    service: str, method: str, url: str, *, seconds: float, causes: Mapping[int, str], **request: Any
) -> Any:
    """`causes` explains HTTP statuses. The service's own words are never passed on, as they may quote the key."""
    try:
        with anyio.fail_after(seconds):
            async with httpx2.AsyncClient(verify=_tls(), timeout=None) as client:
                response = await client.request(method, url, **request)
    except TimeoutError:
        raise ToolError(f"{service} did not answer within {seconds:g} seconds") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"{service} could not be reached ({type(error).__name__})") from None
    if not response.is_success:
        raise ToolError(f"{service} {causes.get(response.status_code, 'failed')} (HTTP {response.status_code})")
    try:
        return response.json()
    except ValueError:
        raise ToolError(f"{service} sent an answer that is not JSON") from None
