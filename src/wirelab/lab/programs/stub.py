"""The built-in stub: answers HTTP requests as it is told to, and records them. Usage: stub PORT

A request with the control header is the lab's, and any other is the server's, so no path is reserved.
"""

import base64
import contextlib
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import sleep
from typing import Any
from urllib.parse import unquote, urlsplit

from wirelab._util import limits

CONTROL_HEADER = "x-wirelab-stub"
_NO_ROUTE = 501


class StubServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.lock = threading.Lock()
        self.routes: list[dict[str, Any]] = []  # the newest last
        self.requests: list[dict[str, Any]] = []
        self.recorded_bytes = 0

    def control(self, order: str, body: bytes) -> dict[str, Any]:
        with self.lock:
            if order == "route":
                self.routes.append(json.loads(body))
                return {}
            taken = {"requests": self.requests, "overflowed": self.recorded_bytes > limits.STUB_BYTES}
            self.requests, self.recorded_bytes = [], 0
            if order == "reset":
                self.routes = []
                return {}
            return taken

    def record(self, request: dict[str, Any], size: int) -> dict[str, Any] | None:
        """Keeps the request, and gives the newest route that matches it."""
        method, path = request["method"], unquote(urlsplit(request["target"]).path)
        with self.lock:
            self.recorded_bytes += size
            if self.recorded_bytes <= limits.STUB_BYTES:
                self.requests.append(request)
            return next((route for route in reversed(self.routes) if _matches(route, method, path)), None)


def _matches(route: dict[str, Any], method: str, path: str) -> bool:
    pattern = ".*".join(map(re.escape, unquote(route["path"]).split("*")))
    return route["method"] in (None, method) and re.fullmatch(pattern, path) is not None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StubServer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a caller may give up on a delayed answer
            super().handle()

    def answer(self) -> None:
        body = self._body()
        # The test of Host keeps out a web page that has pointed its own name at this machine.
        if (order := self.headers[CONTROL_HEADER]) and self.headers["host"].startswith("127.0.0.1:"):
            return self._send(200, {}, json.dumps(self.server.control(order, body)).encode())
        headers = {name.lower(): ", ".join(self.headers.get_all(name, ())) for name in self.headers}
        request = {"method": self.command, "target": self.path, "headers": headers}
        size = len(body) + len(self.path) + len(str(self.headers))
        route = self.server.record({**request, "body": base64.b64encode(body).decode()}, size)
        if route is None:
            complaint = {"error": f"no `stub` step gives an answer to {self.command} {urlsplit(self.path).path}"}
            return self._send(_NO_ROUTE, {"content-type": "application/json"}, json.dumps(complaint).encode())
        sleep(route["delay"])
        if route["drop"]:
            self.close_connection = True
            return None
        return self._send(route["status"], route["headers"], base64.b64decode(route["body"]))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():  # trailers
            pass
        return b"".join(chunks)

    def _send(self, status: int, headers: dict[str, str], body: bytes) -> None:
        has_body = status not in (204, 304)
        self.send_response_only(status)
        for name, value in ({**headers, "content-length": str(len(body))} if has_body else headers).items():
            self.send_header(name, value.encode().decode("latin-1"))
        self.end_headers()
        if has_body and self.command != "HEAD":
            self.wfile.write(body)


if __name__ == "__main__":
    StubServer(int(sys.argv[1])).serve_forever()
