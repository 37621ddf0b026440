"""The benchmark's call as one would write it with Locust's FastHttpUser."""

import os
from itertools import count
from typing import Any

from locust import FastHttpUser, task

REVISION = os.environ["REVISION"]
WANTED = {"polarity": 0.5, "subjectivity": 0.6, "assessment": "positive"}
PREFIX = "io.modelcontextprotocol/"


class Caller(FastHttpUser):
    def on_start(self) -> None:
        self.ids = count(1)
        self.headers = {"accept": "application/json, text/event-stream"}
        self.params: dict[str, Any] = {"name": "sentiment_analysis", "arguments": {"text": "i love mcp"}}
        if REVISION == "2026-07-28":
            self.headers |= {"mcp-method": "tools/call", "mcp-name": "sentiment_analysis"}
            self.params["_meta"] = {f"{PREFIX}protocolVersion": REVISION, f"{PREFIX}clientCapabilities": {}}
        else:
            hello = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "locust", "version": "1"}}
            self.headers["mcp-session-id"] = self.post(id=0, method="initialize", params=hello).headers[
                "mcp-session-id"
            ]
            self.post(method="notifications/initialized")
        self.headers["mcp-protocol-version"] = REVISION

    def post(self, checked: bool = False, **message: Any) -> Any:
        body = {"jsonrpc": "2.0", **message}
        return self.client.post("/mcp", json=body, headers={**self.headers}, catch_response=checked)

    @task
    def call(self) -> None:
        request_id = next(self.ids)
        with self.post(checked=True, id=request_id, method="tools/call", params=self.params) as response:
            reply = response.json()
            if (
                reply["id"] != request_id
                or reply["result"]["isError"]
                or reply["result"]["structuredContent"] != WANTED
            ):
                response.failure("wrong answer")
