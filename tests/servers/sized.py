"""A correct stdio server of both eras with as many tools as TOOLS says, for measuring what a command costs.

Each five tools keep one kind of thing in memory. The environment sets the rest:

    STARTS=FILE      each copy adds a line to it
    DELAY=SECONDS    it takes so long to start; LATER_DELAY is for the second copy alone, once it has read a line
    EXIT_WORK=SECONDS   when stdin closes, a thread of the lowest priority works for so long
    COLD=SECONDS     the first call of a `count` takes so long
    AGAIN=no         it refuses a second initialize
    BUG=NAME         `count` of the first kind is wrong: `crash`, `schema`, `notifies` or `gone`
"""

import itertools
import json
import os
import sys
import threading
import time

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
STATELESS, META = "2026-07-28", "io.modelcontextprotocol/"
INFO, CAPABILITIES, CACHE = {"name": "sized", "version": "1"}, {"tools": {}}, {"ttlMs": 0, "cacheScope": "private"}
BUG = os.environ.get("BUG")
TOOLS, AGREED = {}, []


class Refusal(Exception):
    pass


class RpcError(Exception):
    pass


def add_kind(kind):
    things, numbers = {}, itertools.count(1)

    def create(title):
        number = f"{kind}-{next(numbers)}"
        things[number] = {"id": number, "title": title}
        return things[number]

    def get(id):
        if id not in things:
            raise Refusal(f"There is no such {kind}.")
        return things[id]

    def rename(id, title):
        get(id)["title"] = title
        return things[id]

    def count():
        time.sleep(float(os.environ.pop("COLD", 0)))
        if BUG == "crash" and kind == KINDS[0]:
            sys.exit("Error: the count broke")
        if BUG == "notifies" and kind == KINDS[0]:
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
        return {"count": str(len(things)) if BUG == "schema" and kind == KINDS[0] else len(things)}

    for verb, function in {"create": create, "get": get, "rename": rename, "count": count}.items():
        add_tool(f"{verb}_{kind}", function, is_read_only=verb in ("get", "count"))
    add_tool(f"delete_{kind}", lambda id: {"deleted": things.pop(get(id)["id"])["id"]}, is_read_only=False)
    TOOLS[f"count_{kind}"][0]["outputSchema"] = {"type": "object", "properties": {"count": {"type": "integer"}}}


def add_tool(name, function, is_read_only):
    names = list(function.__code__.co_varnames[: function.__code__.co_argcount])
    schema = {"type": "object", "properties": {key: {"type": "string", "description": key} for key in names}}
    entry = {"name": name, "description": name.replace("_", " "), "inputSchema": schema | {"required": names}}
    TOOLS[name] = entry | {"annotations": {"readOnlyHint": is_read_only}}, function


def call(name, arguments):
    if not isinstance(name, str) or name not in TOOLS or not isinstance(arguments, dict):
        raise RpcError(-32602, "Unknown tool")
    entry, function = TOOLS[name]
    names = entry["inputSchema"]["required"]
    try:
        if wrong := [key for key in names if not isinstance(arguments.get(key), str)]:
            raise Refusal(f"'{wrong[0]}' must be a string.")
        value = function(*(arguments[key] for key in names))
    except Refusal as refusal:
        return {"content": [{"type": "text", "text": str(refusal)}], "isError": True}
    return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}


def serve(method, params):
    meta = params.get("_meta") if isinstance(params.get("_meta"), dict) else {}
    stateless = META + "protocolVersion" in meta
    if stateless and meta[META + "protocolVersion"] != STATELESS:
        raise RpcError(-32022, "Unknown revision", {"supported": [STATELESS], "requested": "another"})
    if stateless and META + "clientCapabilities" not in meta:
        raise RpcError(-32602, "The client's capabilities are missing")
    marks = {"resultType": "complete", "_meta": {META + "serverInfo": INFO}} if stateless else {}
    if method == "initialize" and not stateless and not (AGREED and os.environ.get("AGAIN") == "no"):
        AGREED.append(asked if (asked := params.get("protocolVersion")) in REVISIONS else REVISIONS[-1])
        return {"protocolVersion": AGREED[-1], "capabilities": CAPABILITIES, "serverInfo": INFO}
    if method == "server/discover" and stateless:
        return {"supportedVersions": [STATELESS], "capabilities": CAPABILITIES, **CACHE, **marks}
    if method == "ping" and not stateless:
        return {}
    if method == "tools/list":
        if "cursor" in params:
            raise RpcError(-32602, "Unknown cursor")
        return {"tools": [entry for entry, _ in TOOLS.values()], **(CACHE if stateless else {}), **marks}
    if method == "tools/call":
        return call(params.get("name"), params.get("arguments", {})) | marks
    raise RpcError(-32601, "Method not found")


def answer(message):
    if isinstance(message, list) and AGREED[-1:] == ["2025-03-26"]:
        return [answer(member) for member in message]
    if not isinstance(message, dict) or "method" not in message or type(message.get("id")) not in (int, str):
        return None
    try:
        if message.get("jsonrpc") != "2.0" or not isinstance(message.get("params", {}), dict):
            raise RpcError(-32600, "Invalid request")
        outcome = {"result": serve(message["method"], message.get("params", {}))}
    except RpcError as error:
        outcome = {"error": dict(zip(("code", "message", "data"), error.args, strict=False))}
    return {"jsonrpc": "2.0", "id": message["id"], **outcome}


def work(seconds):
    os.nice(19)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def main():
    later_delay = 0.0
    if path := os.environ.get("STARTS"):
        with open(path, "a") as starts:
            starts.write("started\n")
            starts.flush()
            later_delay = float(os.environ.get("LATER_DELAY", 0)) if starts.tell() == 2 * len("started\n") else 0
    time.sleep(float(os.environ.get("DELAY", 0)))
    for line in sys.stdin.buffer:
        time.sleep(later_delay)
        later_delay = 0
        try:
            reply = answer(json.loads(line))
        except (ValueError, RecursionError):
            reply = {"jsonrpc": "2.0", "error": {"code": -32700, "message": "Parse error"}}
        if reply:
            print(json.dumps(reply), flush=True)
    if seconds := os.environ.get("EXIT_WORK"):
        threading.Thread(target=work, args=[float(seconds)]).start()


KINDS = list(map("".join, itertools.product("bcdfg", ("al", "en", "ir", "ot", "um"), ("ka", "lo", "mi", "nu"))))
for name in KINDS[: int(os.environ.get("TOOLS", 5)) // 5]:
    add_kind(name)
if BUG == "gone":
    del TOOLS[f"count_{KINDS[0]}"]

if __name__ == "__main__":
    main()
