"""A small MCP server of both eras over HTTP, on the standard library. Usage: replica.py PORT

It keeps its sessions and notes in memory, and finishes its calls when it is told to stop. Its tools are `whoami`
(after `seconds`), `remember`, `recall`, and `charge`, which posts its arguments to $PAY_URL. With BUSY=N its first N
`server/discover` requests get 503. Beside MCP it has /stream, which stays open, /echo and /streams.
"""

import itertools
import json
import os
import signal
import sys
import threading
import time
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ME = uuid.uuid4().hex
INFO = {"name": "replica", "version": "1"}
sessions, notes, streams, calls = set(), [], set(), set()
numbers = itertools.count()  # with THROTTLED set, every seventh call gets 429
busy = [None] * int(os.environ.get("BUSY", 0))


def call(name, arguments):
    time.sleep(arguments.get("seconds", 0))
    if name == "remember":
        notes.append(arguments["note"])
    if name == "charge":
        with urllib.request.urlopen(f"{os.environ['PAY_URL']}/charges", json.dumps(arguments).encode()) as answer:
            return json.load(answer)
    return {"whoami": ME, "recall": notes, "setting": os.environ.get("SETTING")}.get(name, "done")


def result_of(method, params):
    if method == "initialize":
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": INFO}
    if method == "server/discover":
        meta = {"io.modelcontextprotocol/serverInfo": INFO}
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "_meta": meta}
    if method == "tools/list":
        names = ("whoami", "remember", "recall", "charge", "setting")
        return {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in names]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps(call(params["name"], params.get("arguments", {})))}]}
    return {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "content-type": "application/json", "content-length": len(data)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.path != "/stream":
            return self.reply(*((200, len(streams)) if self.path == "/streams" else (405,)))
        streams.add(self)
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: %b\n\n" % ME.encode())
        self.rfile.read(1)  # until the client hangs up
        return streams.discard(self)

    def do_DELETE(self):
        sessions.discard(self.headers["mcp-session-id"])
        self.reply(200)

    def do_POST(self):
        calls.add(self)
        try:
            self.answer(self.rfile.read(int(self.headers["content-length"])))
        finally:
            calls.discard(self)

    def answer(self, body):
        if self.path.startswith("/echo"):
            seen = {"me": ME, "path": self.path, "host": self.headers["host"], "size": len(body)}
            return self.reply(200, seen | {"headers": {name.lower(): value for name, value in self.headers.items()}})
        message = json.loads(body)
        method, params, headers = message["method"], message.get("params", {}), {}
        stateless = self.headers["mcp-protocol-version"] == "2026-07-28"
        if method == "server/discover" and busy:
            return self.reply(503, busy.pop(), retry_after=0)
        if method == "tools/call" and "THROTTLED" in os.environ and next(numbers) % 7 == 0:
            return self.reply(429, None, retry_after=0)
        if method == "tasks/get":  # its one task is named after it
            mine = params["taskId"] == ME
            return self.reply(*((200, {"result": {"taskId": ME}}) if mine else (400, {"error": {"code": -32602}})))
        if method == "initialize":
            sessions.add(headers.setdefault("mcp_session_id", uuid.uuid4().hex))
        elif not stateless and self.headers["mcp-session-id"] not in sessions:
            return self.reply(404)
        if "id" not in message:
            return self.reply(202)
        marks = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if stateless else {}
        result = result_of(method, params) | marks
        return self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result}, **headers)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer((os.environ.get("LISTEN_ON", "127.0.0.1"), int(sys.argv[1])), Handler)
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    server.serve_forever(poll_interval=0.05)
    server.socket.close()
    while calls:
        time.sleep(0.01)
