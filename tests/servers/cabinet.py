"""Files, a database and a list of branches, with one switch for each bug that only observation shows.

    python cabinet.py FOLDER [BUG...]

With no bug it is healthy. Most tools have German names, so that no English word can give their roles away.
"""

import itertools
import json
import re
import sqlite3
import sys
from pathlib import Path

ROOT, ON = Path(sys.argv[1]), set(sys.argv[2:])
TEXT, FLAG, TEXTS = {"type": "string"}, {"type": "boolean"}, {"type": "array", "items": {"type": "string"}}
TOOLS, MOST_ROWS, POOL, QUOTA, calls = {}, 2, 10, 20, itertools.count()
TYPES = {str: "string", bool: "boolean", int: "integer", list: "array", type(None): "null"}
LINKS = [{"from": "Ada", "to": "Bo", "kind": "knows"}]

db, held, staged, cached = sqlite3.connect(":memory:"), [], [], set()
db.executescript("CREATE TABLE items (name); INSERT INTO items VALUES ('pen'), ('ink'), ('pad')")


class Refusal(Exception):
    pass


def tool(required, optional=None, about="", **hints):
    def register(function):
        schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
        entry = {"name": function.__name__, "description": about, "inputSchema": schema, "annotations": hints}
        TOOLS[function.__name__] = function, entry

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
    if "says-denied" in ON and not inside(path).exists():
        raise Refusal("Access denied")
    text = inside(path).read_bytes()
    if "read-writes" in ON:
        inside(path).write_bytes(text + b"\n")
    return {"text": text.decode()}


@tool({"path": TEXT}, readOnlyHint=True)
def kopf(path):
    """The fields at the top of a Markdown file."""
    text = inside(path).read_bytes().decode("utf-8-sig")
    lines = text.split("\n") if "unix-only" in ON else text.splitlines()
    if not text and "needs-a-line" in ON:
        raise Refusal("list index out of range")
    return {"fields": dict(line.split(": ", 1) for line in lines if ": " in line and lines[0] == "---")}


@tool({"path": TEXT, "wort": TEXT})
def anheften(path, wort):
    text = inside(path).read_bytes().decode()
    text = re.sub(r"(?<=: \d{4}-\d\d-\d\d)\n", "T00:00:00Z\n", text) if "retypes-dates" in ON else text
    inside(path).write_bytes((text + wort).encode())
    return "Fertig"


@tool({"path": TEXT, "alt": TEXT, "neu": TEXT}, {"zellen": TEXT})
def ersetzen(path, alt, neu, zellen=None):
    text = inside(path).read_bytes().decode()
    if zellen or (zellen == "" and "blank-is-given" in ON):
        raise Refusal("Das ist keine Tabelle")
    if not alt or alt not in text:
        if "quiet-miss" in ON:
            return "Fertig"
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
    if "keywords-anywhere" in ON and "_update" in sql:
        raise Refusal("Nur Lesen")
    rows = db.execute(limited).fetchall()
    if "explains" in ON:
        return {"query": sql, "plan": "SCAN"}
    return {"rows": json.loads(json.dumps(rows, default=repr), parse_int=float if "doubles" in ON else int)}


@tool({"sql": TEXT})
def anlegen(sql):
    if not sql.startswith("CREATE TABLE"):
        raise Refusal("Nur CREATE TABLE")
    db.execute(sql)
    return "Fertig"


@tool({"name": TEXT}, readOnlyHint=True)
def spalten(name):
    name = name.split(" ")[0] if "unquoted-table" in ON else name
    return {"columns": db.execute("SELECT name FROM pragma_table_info(?)", [name.replace("\0", "")]).fetchall()}


@tool({}, {"seit": TEXT}, readOnlyHint=True)
def verlauf(seit=""):
    values = ["c0ffee1", "Ada", "Monday", "decade2", "Bob", "Friday"]
    values[3:3] = [""] if seit and "shifts-fields" in ON else []
    return "\n".join(map("{}: {}".format, ["Commit", "Author", "Day"] * 2, values))


@tool({}, {"owner": TEXT, "team": TEXT | {"type": ["string", "null"]}}, readOnlyHint=True)
def aufgaben(owner="", team=""):
    if team is None and "no-null" in ON:
        raise Refusal("team: Expected string, received null")
    tasks = [{"title": "sweep", "owner": "Ada"}]
    return {"tasks": [task for task in tasks if owner in ("", task["owner"]) or "ignores-owner" in ON]}


@tool({}, {"von": TEXT, "an": TEXT, "art": TEXT | {"enum": ["neu", "alt"]}}, readOnlyHint=True)
def post(von="", an="", art="neu"):
    """Stands for a tool that passes its arguments to an API, or to a command."""
    if (von and an and "both-filters" in ON) or (art == "alt" and "stale-choice" in ON):
        raise Refusal("Request failed with status code 400")
    if art == "alt" and "stale-flag" in ON:
        raise Refusal("error: unknown option '--alt'")
    if art not in ("neu", "alt"):
        raise Refusal("Request failed with status code 400")
    return "Keine Post"


@tool({}, readOnlyHint=True)
def puls():
    if "no-handler" in ON:
        raise Refusal("Unknown tool: puls")
    if "wrong-address" in ON:
        raise Refusal("Request failed with status code 404")
    return "Gut"


@tool({"zeile": {"type": "integer"}}, {"form": TEXT | {"default": "kurz"}}, readOnlyHint=True)
def zeigen(zeile, form="lang"):
    if not zeile and "nought-is-absent" in ON:
        raise Refusal("zeile is required")
    if zeile < 1:
        raise Refusal("zeile is required, and must be positive")
    if form not in ("lang", "knapp" if "stale-default" in ON else "kurz", ""):
        raise Refusal("form must be one of: lang, knapp")
    return "Eine Zeile"


@tool({"force": FLAG}, {"dry_run": FLAG})
def kehren(force, dry_run=False):
    if not force and (not dry_run or "preview-needs-force" in ON):
        raise Refusal("Nur mit force")
    return "Fertig"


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
    if not kanal and "says-invalid" in ON:
        return "Invalid channel"
    if not kanal and "unflagged" not in ON:
        raise Refusal("Kein Kanal")
    return "Fertig" if kanal else {"status": "error", "message": "Kein Kanal"}


def sources():
    return sorted((ROOT / "code").rglob("*.*"))


@tool({"pattern": TEXT}, {"regex": FLAG, "ignore_case": FLAG}, readOnlyHint=True)
def search_code(pattern, regex=False, ignore_case=False):
    is_regex = (regex and "never-regex" not in ON) or ("always-regex" in ON and pattern.endswith(")"))
    flags = re.I if ignore_case and "keeps-case" not in ON else 0
    try:
        wanted = re.compile(pattern if is_regex else re.escape(pattern), flags)
    except re.error:
        raise Refusal("Schlechtes Muster") from None
    lines = [line for path in sources() for line in path.read_text(errors="replace").splitlines()]
    return {"pattern": pattern, "lines": list(filter(wanted.search, lines))}


@tool({"pattern": TEXT}, about="Finds files by name, or by a glob.", readOnlyHint=True)
def find_files(pattern):
    is_anywhere = pattern.startswith("**/") or "top-only" not in ON
    return [str(path.relative_to(ROOT)) for path in sources() if is_anywhere and path.name == pattern.split("/")[-1]]


@tool({"file": TEXT})
def get_outline(file):
    path = ROOT / file
    if path not in sources():
        raise Refusal("No such file")
    if path.suffix == ".rb":
        raise Refusal("Ruby is not supported")
    if path.suffix == ".ts" and "bad-grammar" in ON:
        raise Refusal("Invalid field name at row 5")
    size = {} if path in cached and "cache-forgets" in ON else {"size": path.stat().st_size}
    answer = {"name": path.name, "from_cache": path in cached, **size}
    cached.add(path)
    return answer


@tool({"everything": FLAG})
def flush(everything):
    return {"cleared_files": -1 if everything and "counts-less" in ON else 0, "word_count_change": -2}


@tool({"tags": TEXT}, {"age": TEXT}, about="Args:\n  tags: Comma-separated.\n  age: A span,\n    e.g. '3d' or '2w'.")
def label(tags, age=""):
    if age and not re.fullmatch(r"\d+d" if "no-weeks" in ON else r"\d+[dw]", age):
        raise Refusal(f"Invalid age format: {age}")
    names = [name for name in tags.split(",") if name]
    if len(set(names)) < len(names):
        raise Refusal("Nicht gespeichert" + (" [SQL: INSERT INTO tags VALUES (?)]" if "shows-sql" in ON else ""))
    return "Fertig"


def call(name, arguments):
    function, entry = TOOLS[name]
    if "has-quota" in ON and next(calls) >= QUOTA:
        return {"content": [{"type": "text", "text": "Zu viele Aufrufe"}], "isError": True}
    types = {key: str(each["type"]) for key, each in properties(entry)}
    try:
        is_valid = all(TYPES.get(type(value), "?") in types.get(key, "") for key, value in arguments.items())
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
