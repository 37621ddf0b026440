"""A stdio server that answers as each call tells it to. It speaks both eras, and starts in milliseconds.

say        its `result` or `error` argument is the reply
setting    returns an environment variable's JSON, so that two targets can differ
clock, create, show, log_in, noisy, ask, die, hang, spawn: see below
"""

import json
import os
import subprocess
import sys
import time

STATELESS = "2026-07-28"
CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}
CAPABILITIES = {"tools": {"listChanged": True}}
INFO = {"name": "puppet", "version": "1"}


def send(message):
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    sys.stdout.buffer.flush()


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def noisy(size):
    sys.stderr.write("e" * size)
    sys.stderr.flush()
    send({"method": "notifications/tools/list_changed"})
    return text("x" * size)


def ask():
    send({"id": "are-you-there", "method": "ping"})
    return text(sys.stdin.readline())


def die():
    sys.exit("the puppet died")


TOOLS = {
    "say": lambda result: result,
    "setting": lambda name="ANSWER": text(os.environ.get(name, "")),
    "clock": lambda: text({"now": int(time.time()), "setting": os.environ.get("ANSWER")}),
    "create": lambda title: text({"id": os.getpid(), "summary": f"#{os.getpid()}: {title}"}),
    "show": lambda id: text(f"ticket {id} is {os.environ.get('ANSWER', 'open')}"),
    "log_in": lambda: text({"access_token": os.environ.get("LOGIN")}),
    "noisy": noisy,
    "ask": ask,
    "die": die,
    "hang": lambda: time.sleep(600),
    "spawn": lambda: text({"pid": subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid}),
}


def answer(method, params, stateless):
    if method == "initialize" and os.environ.get("ERA") != "stateless":
        revision = os.environ.get("REVISION", params["protocolVersion"])
        return {"result": {"protocolVersion": revision, "capabilities": CAPABILITIES, "serverInfo": INFO}}
    if method == "server/discover" and os.environ.get("ERA") != "handshake":
        meta = {"io.modelcontextprotocol/serverInfo": INFO}
        return {
            "result": {"supportedVersions": [STATELESS], "capabilities": CAPABILITIES, "_meta": meta, **CACHE_HINTS}
        }
    if method == "tools/list":
        tools = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in TOOLS]
        tools = [] if os.environ.get("LISTS") == "nothing" else tools
        return {"result": {"tools": tools, **(CACHE_HINTS if stateless else {})}}
    if method == "tools/call":
        arguments = params["arguments"]
        return arguments if "error" in arguments else {"result": TOOLS[params["name"]](**arguments)}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request.get("method", "") == os.environ.get("DIE_OF"):
            sys.exit(1)
        if "id" in request and request["method"] != os.environ.get("IGNORE"):
            params = request.get("params", {})
            stateless = STATELESS in params.get("_meta", {}).values()
            reply = answer(request["method"], params, stateless)
            if stateless and "result" in reply:
                reply["result"]["resultType"] = "complete"
            if request["method"] == os.environ.get("DELAY"):
                import threading

                threading.Timer(3, send, [{"id": request["id"], **reply}]).start()
            else:
                send({"id": request["id"], **reply})
