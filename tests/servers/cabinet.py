"""Files, a database and a list of branches, with one switch for each bug that only observation shows.

    python cabinet.py FOLDER [BUG...]

With no bug it is healthy. Its tools have German names, so that no English word can give their roles away.
"""

import itertools
import json
import sqlite3
import sys
from pathlib import Path

ROOT, ON = Path(sys.argv[1]), set(sys.argv[2:])
TEXT, FLAG, TEXTS = {"type": "string"}, {"type": "boolean"}, {"type": "array", "items": {"type": "string"}}
TOOLS, MOST_ROWS, POOL, QUOTA, calls = {}, 2, 10, 20, itertools.count()
LINKS = [{"from": "Ada", "to": "Bo", "kind": "knows"}]

db, held, staged = sqlite3.connect(":memory:"), [], []
db.executescript("CREATE TABLE items (name); INSERT INTO items VALUES ('pen'), ('ink'), ('pad')")


class Refusal(Exception):
    pass


def tool(required, optional=None, **hints):
    def register(function):
        schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
        TOOLS[function.__name__] = function, {"name": function.__name__, "inputSchema": schema, "annotations": hints}

    return register


def inside(path):
    found = Path(path).absolute() if "uses-cwd" in ON else ROOT / path
    if found.parent != ROOT:
        raise Refusal(f"{found} ist nicht im Ordner")
    return found


@tool({"path": TEXT, "text": TEXT})
def schreiben(path, text):
    inside(path).write_bytes(text.encode())
    return "Fertig"


@tool({"path": TEXT}, readOnlyHint=True)
def lesen(path):
    text = inside(path).read_bytes()
    if "read-writes" in ON:
        inside(path).write_bytes(text + b"\n")
    return {"text": text.decode()}


@tool({"path": TEXT, "alt": TEXT, "neu": TEXT})
def ersetzen(path, alt, neu):
    text = inside(path).read_bytes().decode()
    if not alt or alt not in text:
        if "refusal-empties" in ON:
            inside(path).write_bytes(b"")
        raise Refusal("Kein Treffer")
    text = text.replace("\r\n", "\n") if "unix-endings" in ON and "\r" not in alt else text
    inside(path).write_bytes(text.replace(alt, neu.replace("$$", "$") if "dollars" in ON else neu).encode())
    return "Fertig"


@tool({"sql": TEXT}, readOnlyHint=True)
def abfrage(sql):
    sql = sql.split(";")[0] if "splits" in ON else sql.strip().rstrip(";")
    limited = f"{sql} LIMIT {MOST_ROWS}" if "appends-limit" in ON else f"SELECT * FROM ({sql}\n) LIMIT {MOST_ROWS}"
    return {"rows": db.execute(limited).fetchall()}


@tool({}, {"merged": FLAG}, readOnlyHint=True)
def zweige(merged=None):
    only_merged = merged is not None if "any-flag" in ON else merged
    return {"branches": ["main"] if only_merged else ["main", "side"]}


@tool({"names": TEXTS})
def merken(names):
    return "Fertig"


@tool({"names": TEXTS}, readOnlyHint=True)
def knoten(names):
    touches = all if "inner-links" in ON else any
    links = [link for link in LINKS if touches(link[end] in names for end in ("from", "to"))]
    return {"nodes": [{"name": name} for name in ("Ada", "Bo") if name in names], "links": links}


@tool({"files": TEXTS}, {"all": FLAG})
def vormerken(files, all=False):
    new = [name for name in ("a.txt", "b.txt") if (all or name in files) and name not in staged]
    staged.extend(new)
    return {"added": [name for name in new if name in files] if "echoes-files" in ON else new}


@tool({}, readOnlyHint=True)
def zustand():
    if len(held) >= POOL:
        raise Refusal("Zu viele Verbindungen")
    return {"staged": staged, "changedFiles": ["M\tc.txt" if "raw-lines" in ON else "c.txt"]}


@tool({"kanal": TEXT})
def abonnieren(kanal):
    held.extend([kanal] if "keeps-connections" in ON else [])
    if not kanal and "unflagged" not in ON:
        raise Refusal("Kein Kanal")
    return "Fertig" if kanal else {"status": "error", "message": "Kein Kanal"}


def call(name, arguments):
    function, entry = TOOLS[name]
    if "has-quota" in ON and next(calls) >= QUOTA:
        return {"content": [{"type": "text", "text": "Zu viele Aufrufe"}], "isError": True}
    types = {key: {"string": str, "boolean": bool, "array": list}[each["type"]] for key, each in properties(entry)}
    try:
        is_valid = all(type(value) is types.get(key) for key, value in arguments.items())
        if not is_valid or not arguments.keys() >= set(entry["inputSchema"]["required"]):
            raise Refusal("Falsche Argumente")
        value = function(**arguments)
    except (Refusal, OSError, ValueError, sqlite3.Error) as error:
        text = "Geht nicht" if isinstance(error, OSError | ValueError) else str(error)
        return {"content": [{"type": "text", "text": text}], "isError": True}
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def properties(entry):
    return entry["inputSchema"]["properties"].items()


def answer(method, params):
    match method:
        case "initialize":
            info = {"name": "cabinet", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [entry for _, entry in TOOLS.values()]}}
        case "tools/call":
            return {"result": call(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32601, "message": "Method not found"}}


for request in map(json.loads, sys.stdin.buffer):
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
