"""python renamed.py COMMAND...: a stdio server whose tools have names in no known language, by ROT13."""

import codecs
import json
import os
import subprocess
import sys
import threading


def main() -> None:
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdout
    threading.Thread(target=pass_requests, args=[server], daemon=True).start()
    for line in server.stdout:
        if b'"inputSchema"' in line:
            reply = json.loads(line)
            for tool in reply["result"]["tools"]:
                tool["name"] = codecs.encode(tool["name"], "rot13")
            line = json.dumps(reply).encode() + b"\n"
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    os._exit(server.wait())  # the other thread may be waiting for input


def pass_requests(server: "subprocess.Popen[bytes]") -> None:
    assert server.stdin
    with server.stdin:
        for line in sys.stdin.buffer:
            if (request := json.loads(line)).get("method") == "tools/call":
                request["params"]["name"] = codecs.encode(request["params"]["name"], "rot13")
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()


if __name__ == "__main__":
    main()
