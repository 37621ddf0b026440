"""A TCP server that answers each HTTP request with whatever bytes a function gives it."""

import contextlib
import json
import socketserver
import threading
from dataclasses import dataclass
from email.message import Message
from http.client import parse_headers

HOLD = object()  # among the pieces of an answer: say no more until the client leaves
HANG_UP = object()


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int

    @property
    def message(self):
        return json.loads(self.body or "{}")


def response(status=200, body=b"", **headers):
    """A whole response. `content_type="a"` is the header Content-Type."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(status, content_length=len(body), **headers) + body


def head(status=200, **headers):
    fields = "".join(f"{name.replace('_', '-').title()}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Canned\r\n{fields}\r\n".encode()


@contextlib.contextmanager
def canned(answer, tls=None):
    """Gives the origin and the requests so far. `answer(request)` gives bytes, or the pieces of an answer.

    `tls` is a server's SSLContext.
    """
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                while (line := self.rfile.readline().split()) and self.answered(*line[:2]):
                    pass

        def answered(self, method, target):
            headers = parse_headers(self.rfile)
            body = self.rfile.read(int(headers.get("content-length", 0)))
            request = Request(method.decode(), target.decode(), headers, body, self.client_address[1])
            requests.append(request)
            pieces = answer(request)
            for piece in [pieces] if isinstance(pieces, bytes) else pieces:
                if piece is HOLD:
                    self.rfile.read()
                if not isinstance(piece, bytes):
                    return False
                self.wfile.write(piece)
            return True

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}", requests
        finally:
            server.shutdown()
