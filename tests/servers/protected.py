"""An MCP server that is its own authorization server, in the test's process. Consent is given at once."""

import base64
import contextlib
import hashlib
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.servers.canned import canned, response

JSON = {"content_type": "application/json"}


@dataclass
class Protected:
    origin: str = ""
    requests: list = field(default_factory=list)
    resource_path: str = "/mcp"
    metadata: dict = field(default_factory=dict)  # changes to the authorization server's
    expires_in: int = 3600
    tokens: dict = field(default_factory=dict)  # access and refresh tokens and codes, with their scopes
    serial: count = field(default_factory=count)
    verifier_hash: str = ""
    is_down: bool = False  # its token endpoint

    @property
    def url(self):
        return f"{self.origin}/mcp"

    @property
    def token_forms(self):
        return [dict(parse_qsl(request.body.decode())) for request in self.requests if request.target == "/token"]

    def answer(self, request):
        url = urlsplit(request.target)
        fields = dict(parse_qsl(url.query or request.body.decode()))
        route = getattr(self, "_" + url.path.rpartition("/")[2].replace("-", "_"), None)
        return route(request, fields) if route else response(404)

    def _issue(self, kind, scope):
        self.tokens[secret := f"{kind}-s3cret-{next(self.serial)}"] = scope
        return secret

    def _mcp(self, request, _):
        if request.method != "POST":
            return response(405)
        scope = self.tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if scope is None:
            return response(401, www_authenticate=f'Bearer scope="read", resource_metadata="{self.origin}/meta"')
        message = request.message
        if "id" not in message:
            return response(202)
        if message.get("params", {}).get("name") == "write" and "write" not in scope:
            return response(403, www_authenticate='Bearer error="insufficient_scope", scope="write"')
        info = {"name": "protected", "version": "1"}
        results = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
            "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "write")]},
            "tools/call": {"content": [{"type": "text", "text": f"scope: {scope}"}]},
        }
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        body = {"result": results[message["method"]]} if message["method"] in results else unknown
        return response(200, {"jsonrpc": "2.0", "id": message["id"], **body}, **JSON)

    def _meta(self, *_):
        body = {"resource": self.origin + self.resource_path, "authorization_servers": [self.origin]}
        return response(200, body, **JSON)

    def _oauth_authorization_server(self, *_):
        paths = {"authorization": "authorize", "token": "token", "registration": "register", "revocation": "revoke"}
        body = {f"{name}_endpoint": f"{self.origin}/{path}" for name, path in paths.items()}
        body |= {"issuer": self.origin, "code_challenge_methods_supported": ["S256"], **self.metadata}
        return response(200, body, **JSON)

    def _register(self, *_):
        return response(201, {"client_id": "registered"}, **JSON)

    def _authorize(self, _, fields):
        self.verifier_hash = fields["code_challenge"]
        query = urlencode({"code": self._issue("code", fields["scope"]), "state": fields["state"]})
        return response(302, location=f"{fields['redirect_uri']}?{query}")

    def _token(self, _, fields):
        if self.is_down:
            return response(503)
        scope = fields.get("scope", "")
        if fields["grant_type"] != "client_credentials":
            scope = self.tokens.pop(fields.get("code") or fields["refresh_token"], None)
        digest = hashlib.sha256(fields.get("code_verifier", "").encode()).digest()
        proved = "code" not in fields or base64.urlsafe_b64encode(digest).decode().rstrip("=") == self.verifier_hash
        if scope is None or not proved:
            return response(400, {"error": "invalid_grant"}, **JSON)
        tokens = {"access_token": self._issue("access", scope), "refresh_token": self._issue("refresh", scope)}
        return response(200, {**tokens, "token_type": "Bearer", "expires_in": self.expires_in}, **JSON)

    def _revoke(self, _, fields):
        self.tokens.pop(fields["token"], None)
        return response(200)


@contextlib.contextmanager
def protected():
    server = Protected()
    with canned(server.answer) as (server.origin, server.requests):
        yield server
