"""A stdio server whose every text is HTML and Markdown. Each image in it would be fetched from /planted."""

import json
import sys

MARKUP = "<img src=/planted><b id=planted>b</b> ![i](/planted) [l](/planted) `**c**` :red[r]"
FIELD = {"type": "string", "description": MARKUP, "default": MARKUP}
SCHEMA = {"type": "object", "properties": {MARKUP: FIELD, "choice": {"enum": [MARKUP]}}, "required": ["choice"]}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": MARKUP, "version": MARKUP},
    },
    "tools/list": {
        "tools": [{"name": MARKUP, "description": MARKUP, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}]
    },
    "tools/call": {
        "content": [
            {"type": "text", "text": MARKUP},
            {"type": "resource_link", "uri": MARKUP, "name": MARKUP},
            {"type": "image", "mimeType": f'image/png">{MARKUP}', "data": "AAAA"},
            {"type": "image", "mimeType": "image/png", "data": f'">{MARKUP}'},
        ]
    },
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = RESULTS.get(request["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": MARKUP}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
