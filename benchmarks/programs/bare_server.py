"""A stdio server that costs next to nothing, so that what is measured is its client: python bare_server.py TOOLS"""

import json
import sys
from typing import Any

LISTED = [
    {
        "name": f"tool_{number}",
        "description": f"Echoes its text; number {number}.",
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string", "maxLength": 100 + number}}},
    }
    for number in range(int(sys.argv[1]))
]
INFO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}

for line in sys.stdin:
    request = json.loads(line)
    results: dict[str, Any] = {"initialize": INFO, "ping": {}, "tools/list": {"tools": LISTED}}
    params = request.get("params") or {}
    if params.get("name") == "tool_0":
        results["tools/call"] = {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
    result = results.get(request.get("method"))
    reply = {"error": {"code": -32601, "message": "Not found"}} if result is None else {"result": result}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
