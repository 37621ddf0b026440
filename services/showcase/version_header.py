"""Refuses a stateless request whose version header is missing or names a handshake revision.

The SDK picks the era by that header alone, so it would complain of a missing session instead.
"""

from mcp import types
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from services.showcase.bodies import peek_json


class VersionHeaderLayer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["method"] == "POST":
            document, receive = await peek_json(receive)
            match document:
                case {
                    "id": int() | str() as request_id,
                    "params": {"_meta": {"io.modelcontextprotocol/protocolVersion": str(version)}},
                } if version != Headers(scope=scope).get("mcp-protocol-version"):
                    error = {"code": types.HEADER_MISMATCH, "message": "MCP-Protocol-Version must match the body"}
                    app = JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": error}, 400)
        await app(scope, receive, send)
