"""Starts demo servers as processes and talks to them in raw HTTP, so that their tests owe nothing to Wirelab."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx2

from tests.support import ROOT, free_port

INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


@dataclass
class Running:
    process: subprocess.Popen
    origin: str
    log_file: object

    def log(self):
        self.log_file.seek(0)
        return self.log_file.read().decode()


@contextmanager
def running(*arguments, port=None, **environment):
    """Runs `python ARGUMENTS --port PORT`, and waits for /health."""
    port = port or free_port()
    command = [sys.executable, *arguments, "--port", str(port)]
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(command, cwd=ROOT, env={**os.environ, **environment}, stderr=log) as process,
    ):
        server = Running(process, f"http://127.0.0.1:{port}", log)
        try:
            deadline = time.monotonic() + 90
            with client() as http:
                while not _healthy(http, server.origin):
                    assert process.poll() is None and time.monotonic() < deadline, server.log()
                    time.sleep(0.1)
            yield server
        finally:
            process.kill()


def _healthy(http, origin):
    try:
        return http.get(f"{origin}/health").is_success
    except httpx2.TransportError:
        return False


def client():
    return httpx2.Client(timeout=30, trust_env=False, headers={"Accept": "application/json, text/event-stream"})


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def event_data(lines):
    return (line.removeprefix("data: ") for line in lines if line.startswith("data: "))


class RawSession(ExitStack):
    """One connection, of the kind "sse", "handshake" or "stateless". Each request may bring another token."""

    def __init__(self, origin, kind, token=None):
        super().__init__()
        self.http = self.enter_context(client())
        self.kind, self.token, self.url, self.headers = kind, token, f"{origin}/mcp", {}
        self.ids = itertools.count(1)
        if kind == "sse":
            stream = self.enter_context(self.http.stream("GET", f"{origin}/sse", headers=bearer(token)))
            self.events = event_data(stream.raise_for_status().iter_lines())
            self.url = origin + next(self.events)
        if kind != "stateless":
            response, _ = self.request("initialize", INITIALIZE, token)
            if kind == "handshake":
                self.headers = {"Mcp-Session-Id": response.headers["mcp-session-id"]}
            self.post({"method": "notifications/initialized"}, bearer(token)).raise_for_status()

    def post(self, message, headers):
        return self.http.post(self.url, json={"jsonrpc": "2.0", **message}, headers={**self.headers, **headers})

    def request(self, method, params, token):
        """The HTTP response, and the reply if the request was accepted."""
        headers = bearer(token)
        if self.kind == "stateless":
            params = {**params, "_meta": STATELESS}
            headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": params.get("name", "")}
        response = self.post({"id": next(self.ids), "method": method, "params": params}, headers)
        if not response.is_success:
            return response, None
        if self.kind == "sse":
            return response, json.loads(next(self.events))
        return response, json.loads(next(event_data(response.text.split("\r\n")), response.text))

    def attempt(self, token, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments}, token)[0]

    def call(self, tool, **arguments):
        response, reply = self.request("tools/call", {"name": tool, "arguments": arguments}, self.token)
        response.raise_for_status()
        return reply["result"]
