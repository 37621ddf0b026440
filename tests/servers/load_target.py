"""A Streamable HTTP server in the test's own process, so that a test can see what a load really sent.

Every tool returns its `text`, unless that is "hang", or `trips` holds a way for the next call to go wrong:
a name, or a function from the right reply to the pieces of a raw response, where None hangs up.
It issues tokens too.
"""

import datetime
import ipaddress
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers import puppet

STALL_SECONDS = 1.0
ECHO = """
- call: echo
  with: {text: "${run.id}"}
  expect: {$.text: "${run.id}"}
"""


class Target(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.trips = []
        self.tools = None  # to list in place of the usual ones
        self.calls = []  # the token that each came with
        self.opened, self.ended, self.live = [], [], set()  # session ids
        self.numbers = count(1)
        self.one_at_a_time = threading.Lock()
        self.closing = threading.Event()

    @property
    def url(self):
        return f"{self.origin}/mcp"

    def handle_error(self, request, client_address):
        """Clients hang up, and refuse certificates."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_DELETE(self):
        self.server.ended.append(self.headers["mcp-session-id"])
        self.send(200)

    def do_POST(self):
        target, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        session, headers = self.headers["mcp-session-id"], {}
        if self.path == "/lab/token":
            return self.send(200, {"access_token": f"token-number-{next(target.numbers)}", "expires_in": 1.2})
        if session and session not in target.live:
            return self.send(404)
        if "id" not in message:
            return self.send(202)
        if message["method"] == "initialize":
            headers["mcp-session-id"] = session = f"session-{next(target.numbers)}"
            target.opened.append(session)
            target.live.add(session)
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if message["method"] == "tools/list" and target.trips[:1] == ["lose all"]:
            return self.call(reply, session, "")
        if message["method"] == "tools/list" and target.tools:
            return self.send(200, reply | {"result": {"tools": target.tools}})
        if message["method"] == "tools/call":
            return self.call(reply, session, message["params"]["arguments"]["text"])
        return self.send(200, reply | puppet.answer(message["method"], message.get("params", {}), False), headers)

    def call(self, reply, session, text):
        target = self.server
        with target.one_at_a_time:
            target.calls.append(self.headers["authorization"])
            how = target.trips.pop(0) if target.trips else "lose" if text == "hang" else None
            if how == "stall":
                time.sleep(STALL_SECONDS)
        reply["result"] = puppet.text("something else" if how == "wrong value" else text)
        if self.headers["mcp-protocol-version"] == "2026-07-28":
            reply["result"]["resultType"] = "complete"
        if how == "tool error":
            reply["result"] |= puppet.text(f"no luck with {self.headers['authorization']}") | {"isError": True}
        elif how == "other id":
            reply["id"] += 1000
        elif how == "id as text":
            reply["id"] = str(reply["id"])
        elif how == "id as float":
            reply["id"] = float(reply["id"])
        elif how == "code as text":
            reply = {"jsonrpc": "2.0", "id": reply["id"], "error": {"code": "-32602", "message": "No."}}
        elif how == "isError as text":
            reply["result"]["isError"] = "true"
        elif how == "forget session":
            target.live.discard(session)
        elif how in ("lose", "lose all"):
            target.closing.wait()
        if callable(how):
            for piece in how(json.dumps(reply).encode()):
                if piece is None:
                    self.close_connection = True
                else:
                    self.wfile.write(piece)
                    time.sleep(0.01)
        elif how in ("lose", "lose all", "hang up"):
            self.close_connection = True
        else:
            self.send(200, reply)

    def send(self, status, message=None, headers=None):
        body = json.dumps(message).encode() if message else b""
        self.send_response_only(status)
        for name, value in {"content-type": "application/json", "content-length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def load_target(certificate=None):
    """Over https if it is given a path, to which it writes a certificate of its own making."""
    with Target() as target:
        if certificate:
            certificate.write_bytes(_self_signed())
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            target.socket = context.wrap_socket(target.socket, server_side=True, do_handshake_on_connect=False)
            target.origin = target.origin.replace("http", "https")
        threading.Thread(target=target.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield target
        finally:
            target.closing.set()
            target.shutdown()


def _self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=load target")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + private
