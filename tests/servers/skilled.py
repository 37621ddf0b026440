"""A server with one skill, whose entry or files a test may spoil."""

import base64
import hashlib

from tests.servers.canned import canned, response

URI, NOTES = "skill://acme/refunds/SKILL.md", "skill://acme/refunds/notes/a%20b.bin"
TEXT = "---\nname: refunds\ndescription: Größe\nreviewed: 2026-01-02\nquick: yes\n---\nRefund it.\n"
FIELDS = {"name": "refunds", "description": "Größe", "reviewed": "2026-01-02", "quick": "yes"}
EXTENSION = "io.modelcontextprotocol/skills"


def listed(uri, content):
    return {"uri": uri, "digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}


def skilled(text=TEXT, entry=(), notes=(), served=b"\xff\x00", settings=None, lacks="", unknown=-32602, tools=()):
    files = [listed(URI, text.encode()), listed(NOTES, b"\xff\x00") | dict(notes)]
    skill = {"uri": URI, "frontmatter": FIELDS, "resources": files} | dict(entry)
    contents = {URI: {"text": text}, NOTES: served and {"blob": base64.b64encode(served).decode()}}
    capabilities = {"tools": {}, "resources": {}, "extensions": {EXTENSION: {} if settings is None else settings}}
    info = {"name": "skilled", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info},
        "ping": {},
        "tools/list": {"tools": list(tools)},
        "resources/list": {"resources": []},
        "resources/templates/list": {"resourceTemplates": []},
        "skills/list": {"skills": [skill]},
    }

    def outcome(method, uri):
        if method == lacks or method not in (*results, "skills/get", "resources/read"):
            return -32601
        if method == "skills/get":
            return {"skill": skill} if uri == URI else unknown
        if method == "resources/read":
            return {"contents": [{"uri": uri, **contents[uri]}]} if contents.get(uri) else -32002
        return results[method]

    def answer(request):
        if "id" not in (message := request.message):
            return response(202 if message else 405)
        found = outcome(message["method"], message.get("params", {}).get("uri"))
        body = {"error": {"code": found, "message": "No"}} if isinstance(found, int) else {"result": found}
        return response(200, {"jsonrpc": "2.0", "id": message["id"], **body}, content_type="application/json")

    return canned(answer)
