"""A handshake-era server that logs each call it runs, and can die or fall silent after running it.

As a script it serves stdio, logging to the file named by its argument.
"""

import asyncio
import json
import os
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HINTS = {"write": {}, "read": {"readOnlyHint": True}, "put": {"idempotentHint": True}}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints} for name, hints in HINTS.items()]


def answer(message, log):
    """The reply to a request, or the mishap that its arguments order for this run of the tool."""
    params = message.get("params", {})
    if message["method"] == "initialize":
        info = {"name": "flaky", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif message["method"] == "tools/list":
        result = {"tools": TOOLS}
    elif message["method"] == "tools/call":
        with log.open("a") as file:
            print(params["name"], file=file)
        mishaps, run = params["arguments"].get("mishaps", []), len(log.read_text().split())
        if run <= len(mishaps):
            return mishaps[run - 1]
        result = {"content": [{"type": "text", "text": str(os.getpid())}]}
    else:
        return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no such method"}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.methods.append(message["method"])
        if self.headers.get("Mcp-Session-Id", server.session) != server.session:
            return self.send(404)
        if message["method"] == "tools/call" and server.refusals:
            return self.send(server.refusals.pop(0))
        reply = answer(message, server.log) if "id" in message else 202
        if reply == "hang":
            server.over.wait()
        elif isinstance(reply, int):
            self.send(reply)
        elif reply != "die":
            self.send(200, json.dumps(reply))
        return None

    def do_DELETE(self):
        self.server.methods.append("DELETE")
        self.send(200)

    def do_GET(self):
        self.send(405)

    def send(self, status, body=""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class FlakyServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, log, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.log, self.methods, self.refusals, self.session = log, [], [], "first"
        self.over = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def __exit__(self, *_):
        self.over.set()
        self.shutdown()
        self.server_close()


def on_stdio(log, *flags):
    return shlex.join([sys.executable, __file__, str(log), *flags])


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        if message["method"] == "server/discover" and "--old" in sys.argv:
            sys.exit("unknown request")
        reply = answer(message, Path(sys.argv[1])) if "id" in message else "hang"
        if reply == "die":
            sys.exit(f"out of memory {os.environ.get('DB_PASSWORD', '')}")
        if reply != "hang":
            print(json.dumps(reply), flush=True)
