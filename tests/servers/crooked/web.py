"""Its HTTP side: sessions, streams, and the metadata of a login."""

import contextlib
import json
import queue
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.crooked.methods import Methods
from tests.servers.crooked.requests import Refusal, Request


@dataclass(eq=False)
class Client:
    capabilities: dict = field(default_factory=dict)
    level: str = "debug"
    has_extra: bool = False
    subscribed: set = field(default_factory=set)
    questions: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)
    data: dict = field(default_factory=dict)
    stream: queue.Queue = field(default_factory=queue.Queue)


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, status, body=None, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Connection": "close", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def event(self, message):
        if not self.streaming:
            self.streaming = True
            self.send(200, headers={"Content-Type": "text/event-stream"})
        self.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode() if message else b":\n\n")

    def serve(self):
        app, self.streaming = self.server.app, False
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        app.requests.append((self.path, self.headers))
        if self.path.partition("?")[0] != "/mcp":
            document = app.documents.get(self.path, 404)
            return self.send(document) if isinstance(document, int) else self.send(200, document)
        if (app.documents or "login" in app.on) and "Authorization" not in self.headers:
            return self.send(401, headers={"WWW-Authenticate": f'Bearer resource_metadata="{app.metadata_url}"'})
        client = app.clients.get(session := self.headers.get("Mcp-Session-Id"))
        if self.command == "POST":
            return self.post(app, client, json.loads(body))
        if client and self.command == "GET":
            self.event(None)
            for message in iter(client.stream.get, None):
                self.event(message)
            return None
        if client:
            app.clients.pop(session).stream.put(None)
        return self.send(200 if client else 404)

    do_GET = do_POST = do_DELETE = serve

    def post(self, app, client, message):
        if "method" not in message or "id" not in message:
            app.take(client, message)
            return self.send(202)
        params, headers = message.get("params", {}), {}
        if message["method"] == "initialize":
            headers["Mcp-Session-Id"] = session = uuid.uuid4().hex
            client = app.clients[session] = Client(params["capabilities"])
        own = params.get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities")
        user = self.headers.get("Authorization")
        request = Request(message["id"], params, client or Client(own), client is None, user, self.event)
        try:
            result = app.answer(message["method"], request)
            reply = {"result": {"resultType": "complete", **result} if request.stateless else result}
        except Refusal as refusal:
            reply = {"error": refusal.error}
        reply |= {"jsonrpc": "2.0", "id": message["id"]}
        if self.streaming:
            return self.event(reply)
        return self.send(400 if reply.get("error", {}).get("code") == -32021 else 200, reply, headers)


class Server(ThreadingHTTPServer):
    block_on_close = False

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError):  # a client that leaves is no news
            raise


@contextlib.contextmanager
def crooked(*switches):
    """Gives its origin and its methods. With `documents`, by path, it serves those and wants a token."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.app = Methods(set(switches))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.app
        finally:
            server.shutdown()
