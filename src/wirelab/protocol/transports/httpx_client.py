"""The default HTTP client: TLS, proxies and compression, by httpx2."""

import contextlib
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future

import httpx2

from wirelab.protocol.outcomes import Cause
from wirelab.protocol.transports.base import Disconnected, TimedOut, remaining
from wirelab.protocol.transports.http import IDLE_SECONDS, bad_header, is_loopback, network_failure, origin


class HttpxClient:
    def __init__(self, url: str) -> None:
        secure = origin(url)[0] == "https"
        self._client = httpx2.Client(
            verify=secure,  # loading the authorities is slow, and plain HTTP has no use for them
            trust_env=secure or not is_loopback(url),
            # A proxy from the environment could not reach our loopback.
            mounts={f"all://{httpx2.URL(url).netloc.decode()}": None} if is_loopback(url) else None,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS),
        )

    def start(self, method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> "HttpxResponse":
        timeouts: dict[str, float | None] = dict.fromkeys(("connect", "read", "write", "pool"), remaining(deadline))
        fields = {"accept-encoding": "gzip, deflate", **headers}
        encoded = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in fields.items()]
        try:
            # Built apart from the client, which would add the cookies of one identity to another's request.
            request = httpx2.Request(method, url, headers=encoded, content=body, extensions={"timeout": timeouts})
            response = self._send(request, deadline)
        except (httpx2.TimeoutException, TimeoutError):
            raise TimedOut from None
        except httpx2.LocalProtocolError:
            raise bad_header() from None
        except (httpx2.HTTPError, httpx2.InvalidURL, RuntimeError) as error:
            raise _failure(url, error) from None
        timeouts["read"] = None  # read() keeps the deadline from here on
        return HttpxResponse(url, response)

    def _send(self, request: httpx2.Request, deadline: float) -> httpx2.Response:
        """On a thread, because httpx2 times each read apart, which a dripping server would satisfy for ever."""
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


class HttpxResponse:
    def __init__(self, url: str, response: httpx2.Response) -> None:
        self._url = url
        self._response = response
        self._chunks = response.iter_bytes()
        self._socket: socket.socket = response.extensions["network_stream"].get_extra_info("socket")
        self._busy = threading.Lock()
        self._stopped: Exception | None = None

    def head(self, deadline: float) -> tuple[int, dict[str, str]]:
        return self._response.status_code, dict(self._response.headers.items())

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
