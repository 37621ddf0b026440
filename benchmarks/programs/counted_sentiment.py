"""The sentiment service, with a count of its POSTs at /calls, so that no generator is taken at its word."""

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from services.sentiment.server import server
from services.serve import serve


def counted(app: ASGIApp, endpoint: str) -> ASGIApp:
    posts = 0

    async def count(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal posts
        posts += scope.get("method") == "POST"
        await (PlainTextResponse(str(posts)) if scope.get("path") == "/calls" else app)(scope, receive, send)

    return count


serve(server, json_response=True, wrap=counted)
