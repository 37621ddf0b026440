"""An API that answers /N with N bytes, and throws away what it is sent. Usage: bare_api --port PORT"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PIECE = bytes(65536)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        unread, size = int(self.headers.get("content-length", 0)), int(self.path[1:])
        while unread and (data := self.rfile.read(min(unread, len(_PIECE)))):
            unread -= len(data)
        first = min(size, len(_PIECE))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (size, _PIECE[:first]))
        for start in range(first, size, len(_PIECE)):
            self.wfile.write(_PIECE[: size - start])

    do_POST = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
