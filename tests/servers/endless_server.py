"""A stdio server that passes the limit named by its argument when its tools are listed."""

import json
import os
import sys


def write(text):
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def reply(request, result):
    write(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}\n')


def for_ever(text):
    while True:
        write(text)


def log(data):
    params = {"level": "info", "data": data}
    return json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": params}) + "\n"


def pages(request, tools):
    reply(request, json.dumps({"tools": tools, "nextCursor": os.urandom(8).hex()}))


def stderr(request):
    for _ in range(3000):
        sys.stderr.buffer.write(b"e" * 2**20)
    sys.exit("the last words")


WAYS = {
    "line": lambda _: for_ever("x" * 2**20),
    "depth": lambda request: reply(request, '{"tools":' + "[" * 10**6 + "]" * 10**6 + "}"),
    "small-frames": lambda _: for_ever(log("x") * 1000),
    "large-frames": lambda _: for_ever(log("x" * 2**20)),
    "dense-frames": lambda _: for_ever(log([{}] * 10**6).replace(" ", "")),
    "densest-frame": lambda _: for_ever(log([{}] * 11 * 10**6).replace(" ", "")),
    "junk": lambda _: for_ever("junk\n" * 1000),
    "pages": lambda request: pages(request, []),
    "large-pages": lambda request: pages(request, [{"name": "x" * 2**20, "inputSchema": {"type": "object"}}]),
    "stderr": stderr,
}

if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "initialize":
            info = {"capabilities": {"tools": {}, "logging": {}}, "serverInfo": {"name": "endless", "version": "1"}}
            reply(request, json.dumps({"protocolVersion": request["params"]["protocolVersion"], **info}))
        elif request["method"] == "tools/list":
            WAYS[sys.argv[1]](request)
        elif "id" in request:
            error = {"code": -32601, "message": "Method not found"}
            write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}) + "\n")
