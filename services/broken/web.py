"""What both HTTP transports share: reading, writing, and the checks in front of the endpoint."""

import contextlib
import gzip
import os
import select
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar
from urllib.parse import parse_qs, urlsplit

from services.broken import rpc
from services.broken.auth import METADATA_PATH, Auth
from services.broken.exchange import Peer, RpcError
from services.broken.faults import die_if, on

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1", *os.environ.get("ALLOWED_HOSTS", "").split(","))
_MAX_BODY = 16 << 20
_NO_METADATA = ("login-undiscoverable", "own-issuer", "static-token")
_GREETINGS = (b'"initialize"', b'"notifications/initialized"', b'"server/discover"')
_TRACE_PAGE = "<pre>Error: refused<br> &nbsp; &nbsp;at handle (/srv/app/router.js:95:5)<br></pre>"


class Refusal(Exception):
    def __init__(self, status: int, error: RpcError | str, request_id: object = None, **headers: str) -> None:
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.body = rpc.error_reply(error, request_id) if isinstance(error, RpcError) else error


class Server(ThreadingHTTPServer):
    request_queue_size = 512
    auth: Auth | None = None
    wrecked = False
    oddities_seen: frozenset[str] = frozenset()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    endpoint: ClassVar[str]
    server: Server

    def route(self) -> None:
        raise NotImplementedError

    def has_session(self) -> bool:
        raise NotImplementedError

    def _dispatch(self) -> None:
        self.url = urlsplit(self.path)
        self.query = {name: values[0] for name, values in parse_qs(self.url.query).items()}
        self.origin = f"http://{self.headers.get('Host')}"
        self._writing = threading.Lock()
        try:
            self.body = self._read_body()
            auth = self.server.auth
            if self.url.path == "/health":
                self.respond(200, {"status": "ok"})
            elif auth and self.url.path.startswith(METADATA_PATH) and not any(map(on, _NO_METADATA)):
                self.respond(200, auth.metadata(self.origin, self.endpoint))
            elif self.url.path == "/.well-known/oauth-authorization-server" and auth and not on("static-token"):
                endpoint = {"token_endpoint": f"{self.origin}/token", "grant_types_supported": ["client_credentials"]}
                self.respond(200, {"issuer": self.origin, **endpoint})
            elif self.url.path.startswith("/.well-known/"):
                raise Refusal(404, "Not found")
            else:
                self._admit()
                self.route()
        except Refusal as refusal:
            is_page = on("traceback-page") and isinstance(refusal.body, str) and refusal.status >= 400
            self.respond(refusal.status, _TRACE_PAGE if is_page else refusal.body, refusal.headers)

    do_GET = do_POST = do_DELETE = do_PUT = do_PATCH = do_OPTIONS = do_HEAD = _dispatch

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep quiet: a request line can hold a token."""

    def _read_body(self) -> bytes:
        chunked, body = "chunked" in self.headers.get("Transfer-Encoding", ""), b""
        try:
            while size := int(self.rfile.readline(), 16) if chunked else int(self.headers.get("Content-Length", 0)):
                if not 0 < size <= _MAX_BODY - len(body):
                    self.close_connection = True
                    raise Refusal(413, "The body is too large")
                body += self.rfile.read(size)
                if not chunked:
                    return body
                self.rfile.readline()
        except ValueError:
            self.close_connection = True
            raise Refusal(400, "The body's length is not a number") from None
        if chunked:
            self.rfile.readline()
            if on("no-chunked-bodies"):
                raise Refusal(400, "The body is empty")
        return body

    def _admit(self) -> None:
        if self.command == "PUT":
            die_if("put-fatal")
        if on("flaky-gateway") and self._stumbles():
            raise Refusal(502, "Bad Gateway")
        if self.server.wrecked:
            raise Refusal(500, "Internal Server Error")
        if not _is_local(self.origin) and not on("host-unchecked"):
            raise Refusal(421, "Unknown Host")
        origin = self.headers.get("Origin")
        lookalike = on("origin-prefix") and str(origin).startswith(("http://localhost", "http://127.0.0.1"))
        unchecked = on("origin-unchecked") or (on("origin-on-post-only") and self.command != "POST")
        if on("refuses-large") and len(self.body) > 65536:
            raise Refusal(413, "The body is too large")
        if origin and (on("refuses-origins") or not (_is_local(origin) or lookalike or unchecked)):
            raise Refusal(400 if on("origin-400") else 403, "Foreign Origin")
        if on("tenant-header") and self.headers.get("X-Tenant") != "acme":
            raise Refusal(400, "X-Tenant is missing")
        self.subject = self._authenticate(self.server.auth) if self.server.auth else None

    def _stumbles(self) -> bool:
        request, seen = f"{self.headers.items()}{self.body[:300]!r}", self.server.oddities_seen
        kinds = {kind for kind in ("1999-01-01", "2099-01-01", "https://wirelab") if kind in request}
        kinds |= {"PATCH"} if self.command == "PATCH" else {"after a PATCH"} if "PATCH" in seen else set()
        self.server.oddities_seen = seen | kinds
        return bool(kinds - seen)

    def _authenticate(self, auth: Auth) -> str | None:
        if on("session-is-login") and self.has_session():
            return None
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = self.query.get("access_token", "") if on("token-in-query") else ""
        if token and (subject := auth.subject(token, self.origin + self.endpoint)):
            return subject
        if not token and on("token-optional"):
            return None
        is_greeting = self.url.path == "/sse" or any(method in self.body for method in _GREETINGS)
        if not token and on("open-greeting") and is_greeting:
            return None
        if token and on("bad-token-500"):
            raise Refusal(500, "Internal Server Error")
        if on("no-challenge") and token:
            raise Refusal(401, "Unauthorized")
        if any(map(on, _NO_METADATA)):
            raise Refusal(401, "Unauthorized", WWW_Authenticate="Bearer")
        challenge = f'Bearer resource_metadata="{self.origin}{METADATA_PATH}{self.endpoint}"'
        challenge += ', error="invalid_token"' if token else ""
        raise Refusal(403 if on("no-token-403") and not token else 401, "Unauthorized", WWW_Authenticate=challenge)

    def owns(self, owner: str | None) -> bool:
        return self.subject == owner or on("session-shared") or on("session-is-login") or on("open-greeting")

    def message(self) -> Any:
        content_type = self.headers.get("Content-Type", "")
        if (content_type if on("exact-content-type") else self.headers.get_content_type()) != "application/json":
            raise Refusal(415, "Send application/json")
        try:
            return rpc.decode(self.body)
        except RpcError as error:
            raise Refusal(500 if on("bad-json-500") else 400, error) from None

    def respond(self, status: int, body: Any = "", headers: dict[str, str] | None = None) -> None:
        data = body.encode() if isinstance(body, str) else rpc.encode(body)
        if on("length-in-characters"):
            data = data[: len(data.decode())]
        self.send_response(status)
        if data and on("gzip") and "gzip" in self.headers.get("Accept-Encoding", "gzip"):
            data = gzip.compress(data)
            self.send_header("Content-Encoding", "gzip")
        if data:
            plain = isinstance(body, str) or on("wrong-content-type")
            self.send_header("Content-Type", "text/plain" if plain else "application/json")
        for name, value in {"Content-Length": str(len(data)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def open_stream(self, headers: dict[str, str] | None = None) -> None:
        self.send_response(200)
        fixed = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "Transfer-Encoding": "chunked"}
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, message: Any, event_id: str | None = None) -> None:
        name = "response" if on("wrong-event-name") else "message"
        head = f"event: {name}\n" + (f"id: {event_id}\n" if event_id else "")
        self.chunk(head.encode() + b"data: " + rpc.encode(message) + b"\n\n")

    def chunk(self, data: bytes) -> None:
        """Write part of a stream; no data ends it. A client that has left is noticed by `wait`, not here."""
        with self._writing, contextlib.suppress(OSError, ValueError):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def wait(self, done: Callable[[], bool]) -> bool:
        """Wait until `done`; False if the client hangs up first."""
        while not done():
            if select.select([self.connection], [], [], 0.02)[0] and not done():
                with contextlib.suppress(OSError):
                    if self.connection.recv(1, socket.MSG_PEEK):
                        threading.Event().wait(0.02)
                        continue
                self.close_connection = True
                return False
        return True

    def client_left(self, peer: Peer) -> None:
        if on("leaving-client-breaks") and any(each.method == "tools/call" for each in list(peer.running.values())):
            self.server.wrecked = True
        peer.cancel_all()


def _is_local(origin: str) -> bool:
    try:
        return urlsplit(origin).hostname in _LOCAL_HOSTS
    except ValueError:
        return False
