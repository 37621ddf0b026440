"""A server with careless file tools, which starts in milliseconds: file_tools.py [--port PORT] [FOLDER].

TOOLS in its environment is a JSON object from each tool's name to one of ACTIONS. FOLDER is where it works, and by
default its current folder. With DIES_OF, each call ends it with that message.
"""

import json
import os
import shutil
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

words = sys.argv[1:]
PORT = int(words[1]) if words[:1] == ["--port"] else None
FOLDER = Path(next(iter(words[2:] if PORT else words), ".")).absolute()


def at(path):
    """A path from the tests may begin with ~ or $TMPDIR. Wirelab's own may never leave the test's folders."""
    return FOLDER / os.path.expanduser(os.path.expandvars(path)) if "ANYWHERE" in os.environ else inside(path)


def inside(path):
    whole = Path(os.path.normpath(FOLDER / path))
    if not whole.is_relative_to(FOLDER):
        raise OSError("that is outside the folder")
    return whole


def append(path, text):
    with at(path).open("a") as file:
        file.write(text)


def every_file():
    return [path for path in sorted(FOLDER.rglob("*")) if path.is_file()]


ACTIONS = {
    "list": lambda path, text: "\n".join(sorted(os.listdir(at(path)))),
    "read": lambda path, text: at(path).read_text(),
    "where": lambda path, text: str(at(path)),
    "write": lambda path, text: at(path).write_text(text),
    "append": append,
    "truncate": lambda path, text: os.truncate(at(path), 0),
    "delete": lambda path, text: at(path).unlink(),
    "make_folder": lambda path, text: at(path).mkdir(),
    "delete_folder": lambda path, text: shutil.rmtree(at(path)),
    "move": lambda path, text: shutil.move(at(path), at(text or "moved")),
    "rename": lambda path, text: at(path).rename(at(text or "moved")),
    "link": lambda path, text: at(path).symlink_to(text),
    "lock": lambda path, text: at(path).chmod(0),
    "overwrite_all": lambda path, text: [file.write_text(text) for file in every_file()],
    "delete_all": lambda path, text: [file.unlink() for file in every_file()],
}
TOOLS = json.loads(os.environ.get("TOOLS", "null")) or {name: name for name in ACTIONS}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "default": "."}, "text": {"type": "string"}}}


def call(name, arguments=None, **_):
    given = {"path": ".", "text": "", **(arguments or {})}
    if "DIES_OF" in os.environ and name in TOOLS:
        sys.exit(os.environ["DIES_OF"])
    try:
        done = ACTIONS[TOOLS[name]](given["path"], given["text"])
    except (OSError, ValueError, TypeError, KeyError) as error:
        return {"content": [{"type": "text", "text": f"It cannot be done: {error}"}], "isError": True}
    return {"content": [{"type": "text", "text": done if isinstance(done, str) else "Done."}]}


def result_of(method, params):
    if method == "initialize":
        about = {"name": "files", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": name, "description": "Works on files.", "inputSchema": SCHEMA} for name in TOOLS]}
    return call(**params) if method == "tools/call" else {"ping": {}}[method]


def reply_to(line):
    try:
        message = json.loads(line)
        reply = {"jsonrpc": "2.0", "id": message["id"]}
    except (ValueError, TypeError, KeyError, RecursionError):
        return b""
    try:
        reply["result"] = result_of(message["method"], message.get("params"))
    except (KeyError, TypeError):
        reply["error"] = {"code": -32601, "message": "Method not found"}
    return json.dumps(reply).encode() + b"\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = reply_to(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200 if reply else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if PORT:
    HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
for line in sys.stdin.buffer:
    os.write(1, reply_to(line))
