"""The HTTP client for a server behind a proxy, on httpx2."""

import contextlib
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import httpx2

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, TimedOut, remaining
from wirelab.protocol.transports.http import (
    IDLE_SECONDS,
    HttpClient,
    HttpResponse,
    add_header,
    bad_header,
    network_failure,
)


class HttpxClient:
    def __init__(self, settings: Mapping[str, Any], direct: HttpClient) -> None:
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
        self._client = httpx2.Client(limits=limits, **settings)
        self._proxy = settings["proxy"]
        self._direct = direct

    def start(self, method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> HttpResponse:
        if int(headers.get("content-length", 0)) > len(body):  # half a request, which httpx2 refuses to send
            return self._direct.start(method, url, headers, body, deadline)
        timeouts: dict[str, float | None] = dict.fromkeys(("connect", "read", "write", "pool"), remaining(deadline))
        encoded = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in headers.items()]
        try:
            # Built apart from the client, which would add headers and cookies of its own.
            request = httpx2.Request(method, url, headers=encoded, content=body, extensions={"timeout": timeouts})
            response = self._send(request, deadline)
        except (httpx2.TimeoutException, TimeoutError):
            raise TimedOut from None
        except httpx2.LocalProtocolError:
            raise bad_header() from None
        except httpx2.ProxyError as error:
            raise Disconnected(f"the proxy refused the connection: {error}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, RuntimeError) as error:
            if self._proxy and (failure := _failure(self._proxy, error)).cause in (Cause.REFUSED, Cause.UNRESOLVED):
                raise Disconnected(f"the environment's proxy cannot be reached: {failure}") from None
            raise _failure(url, error) from None
        timeouts["read"] = None  # read() keeps the deadline from here on
        return HttpxResponse(url, response)

    def _send(self, request: httpx2.Request, deadline: float) -> httpx2.Response:
        """Sends on a thread, because httpx2 times each read apart, which a dripping server would satisfy for ever."""
        sent: Future[httpx2.Response] = Future()

        def send() -> None:
            try:
                sent.set_result(self._client.send(request, stream=True))
            except Exception as error:
                sent.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            return sent.result(remaining(deadline))
        except (TimeoutError, TimedOut):
            sent.add_done_callback(lambda late: None if late.exception() else late.result().close())
            raise

    def close(self) -> None:
        self._client.close()
        self._direct.close()


class HttpxResponse:
    def __init__(self, url: str, response: httpx2.Response) -> None:
        self._url = url
        self._response = response
        self._chunks = response.iter_raw()
        self._socket: socket.socket = response.extensions["network_stream"].get_extra_info("socket")
        self._busy = threading.Lock()
        self._stopped: Exception | None = None

    def head(self, deadline: float) -> tuple[int, dict[str, str]]:
        headers: dict[str, str] = {}
        for name, value in self._response.headers.multi_items():
            add_header(headers, name, value)
        return self._response.status_code, headers

    def read(self, deadline: float | None) -> bytes:
        watchdog = None
        with self._busy:
            try:
                if deadline is not None:
                    watchdog = threading.Timer(remaining(deadline), self._interrupt, [TimedOut()])
                    watchdog.daemon = True
                    watchdog.start()
                chunk = b"" if self._stopped else next(self._chunks, b"")
                if self._stopped:
                    raise self._stopped
                return chunk
            except (TimedOut, Disconnected):
                self._response.close()
                raise
            except httpx2.HTTPError as error:
                raise self._stopped or _failure(self._url, error) from None
            finally:
                if watchdog:
                    watchdog.cancel()

    def _interrupt(self, why: Exception) -> None:
        if not self._response.is_closed:
            self._stopped = why
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._interrupt(Disconnected("the stream was closed", Cause.CLOSED))
        with self._busy:
            self._response.close()


def _failure(url: str, error: Exception) -> Disconnected:
    if isinstance(error, httpx2.RemoteProtocolError):
        if "disconnected" in str(error) or "closed connection" in str(error):
            return Disconnected("the server dropped the connection", Cause.DROPPED)
        return Disconnected(f"the server's answer is not valid HTTP: {error}", Cause.BAD_HTTP)
    return network_failure(url, error)
