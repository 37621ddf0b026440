"""Wraps the API of tracker.openapi.yaml, at $API, in a few tools. $BUGS plants faults; with none it is healthy.

It serves stdio or, given a port, HTTP for two tenants. It needs only the standard library, so that it starts at once.
"""

import base64
import http.client
import json
import os
import queue
import sys
import threading
import time
import uuid
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode, urlsplit

BUGS = set(os.environ.get("BUGS", "").split(","))
HAS_HABITS = "HABITS" in os.environ  # legal ways that each look like one of the bugs
TIMEOUT, BACKOFF = float(os.environ.get("API_SECONDS", 4)), float(os.environ.get("BACKOFF", 0.01))
KEYS = {"Bearer token-of-ann": "api-key-of-acme-0001", "Bearer token-of-bob": "api-key-of-globex-0002"}
TOOLS, CACHE, SHARED, CALLER, ANSWERS = {}, {}, {}, threading.local(), queue.Queue()
TEXTS, MOMENT = {"type": "array", "items": {"type": "string"}}, {"type": "string", "format": "date-time"}
RANK = {"type": "number", "minimum": 1, "maximum": 4, "description": "1 is the most urgent"}
PRINTING = threading.Lock()


class Refusal(Exception):
    pass


def exchange(method, target, body, headers, host=""):
    if "shared-key" in BUGS:
        headers = headers | {"Authorization": f"Bearer {SHARED['key']}"}
    timeout = None if "no-timeout" in BUGS else TIMEOUT
    connection = http.client.HTTPConnection(host or urlsplit(os.environ["API"]).netloc, timeout=timeout)
    if "key-in-log" in BUGS:
        print(method, target, headers, file=sys.stderr, flush=True)
    text = json.dumps(body, ensure_ascii="ascii-body" not in BUGS)
    content = None if body is None else text.encode("ascii", "replace")
    try:
        connection.request(method, target.partition("#")[0], content, headers)
        socket, response = connection.sock, connection.getresponse()
        if "no-timeout-for-body" in BUGS and socket.fileno() > 0:
            socket.settimeout(None)
        if response.status == 302 and "key-follows-redirect" in BUGS:
            moved = urlsplit(response.headers["location"])
            return exchange(method, moved.path, body, headers, moved.netloc)
        return response.status, response.headers, response.read()
    except (OSError, ValueError, http.client.HTTPException):
        return 0, {}, b""
    finally:
        connection.close()


def api(method, target, body=None, raw=False):
    if "LOGS_IN" in os.environ and not SHARED.get("has token"):
        SHARED["has token"] = exchange("POST", "/token", {"grant_type": "client_credentials"}, {})[0] == 200
    headers = {"Authorization": f"Bearer {CALLER.key}", "Content-Type": "application/json"}
    has_key = target == "/bounties"  # the only POST that may be sent again
    headers |= {"Idempotency-Key": "bounty" if "one-key-for-all" in BUGS else str(uuid.uuid4())} if has_key else {}
    may_repeat = method == "GET" or has_key or "retries-posts" in BUGS
    for tries in range(1, 100 if "endless-retries" in BUGS else 4):
        if has_key and "new-key-each-try" in BUGS:
            headers["Idempotency-Key"] = str(uuid.uuid4())
        status, fields, content = exchange(method, target, body, headers)
        pause = fields.get("retry-after", "")
        if status == 429 and "drops-the-wait" in BUGS:
            break
        obeys_any = "obeys-any-pause" in BUGS and target.endswith("attachment")
        if status == 429 and pause.isdecimal() and int(pause) > 5 and not obeys_any:
            break
        if not (
            status == 429 or (may_repeat and (status == 0 or status >= (400 if "retries-refusals" in BUGS else 500)))
        ):
            break
        is_obeyed = pause.isdecimal() and "ignores-retry-after" not in BUGS
        time.sleep(int(pause) if is_obeyed else BACKOFF * min(tries, 3))
    if status == 401 and "keeps-token" not in BUGS:
        SHARED["has token"] = False
    if not 200 <= status < 300:
        key = f" with {headers}" if "key-in-error" in BUGS else ""
        content = content if "echoes-key" in BUGS else content.replace(CALLER.key.encode(), b"[key]")
        reason = "" if "vague-error" in BUGS else f": {content[:200].decode(errors='replace')}"
        advice = " Please try again." if "invites-retry" in BUGS else ""
        raise Refusal(f"The tracker answered {status or 'nothing'}{key}{reason}{advice}")
    if raw or (status == 204 and "parses-no-content" not in BUGS):
        return content
    try:
        return json.loads(content.decode("latin-1") if "latin-1" in BUGS else content)
    except ValueError:
        if "parses-no-content" in BUGS:
            raise
        raise Refusal("The tracker's answer is not JSON.") from None


def task_path(id):
    if not id.strip(".") and "takes-no-id" not in BUGS:
        raise Refusal("That is no task's id.")
    return f"/tasks/{quote(id, safe='/?#=' if 'raw-id' in BUGS else '', errors='replace')}"


def tool(read_only=False, required=(), **properties):
    def register(function):
        members = {name: kind if isinstance(kind, dict) else {"type": kind} for name, kind in properties.items()}
        schema = {"type": "object", "properties": members, "required": list(required)}
        entry = {"name": function.__name__, "description": function.__doc__, "inputSchema": schema}
        TOOLS[function.__name__] = function, entry | {"annotations": {"readOnlyHint": read_only}}
        return function

    return register


def shown(task):
    notes = task.get("notes", "").strip() if "null-notes" in BUGS else task.get("notes")
    points = (task["points"] or 1) if "zero-points" in BUGS else task["points"]
    tags = task["tags"] if "missing-tags" in BUGS else task.get("tags", [])
    if "relabels-time" in BUGS and task.get("due"):
        task = task | {"due": f"{task['due'][:19]}Z"}
    if "strict-answers" in BUGS and "added" in " ".join(task):
        raise Refusal("The tracker's answer has an unexpected form.")
    if "cuts-notes" in BUGS:
        notes = notes and notes[:1000]
    plain = {key: task.get(key) for key in ("id", "title", "done", "due")}
    if "misreads-owner" in BUGS:
        plain["ownerId"] = task.get("ownerId")
    return plain | {"notes": notes, "tags": tags} | ({} if HAS_HABITS and not points else {"points": points})


def page_of(**query):
    if "misnamed-search" in BUGS and "q" in query:
        query["text"] = query.pop("q")
    if "joins-tags" in BUGS and query.get("tag"):
        query["tag"] = ",".join(query["tag"])
    spell = str if "python-flags" in BUGS else json.dumps
    query = {name: spell(it) if isinstance(it, bool) else it for name, it in query.items() if it is not None}
    return api("GET", f"/tasks?{urlencode(query, True, safe='&=' if 'raw-query' in BUGS else '', errors='replace')}")


@tool(True, done="boolean", cursor="string", tags=TEXTS)
def list_tasks(done=None, cursor=None, tags=None):
    """Lists tasks."""
    if "inverts-done" in BUGS and done is not None:
        done = not done
    try:
        page = page_of(done=(done or None) if "drops-false" in BUGS else done, cursor=cursor, tag=tags)
    except Refusal:
        if "empty-on-error" not in BUGS:
            raise
        return {"tasks": []}
    more = {} if "hides-cursor" in BUGS else {"next_cursor": page["next_cursor"]}
    if "hides-more" in BUGS:
        more = {"next_cursor": None, "note": "Pass the cursor for more."}
    return {"tasks": [shown(task) for task in page.get("items" if "wrong-key" in BUGS else "data", [])], **more}


@tool(True, text={"type": ["string", "null"]})
def all_titles(text=""):
    """Gives the title of every task, or of those that hold a text."""
    text = str(text) if "null-as-text" in BUGS else text
    text = text or None
    titles, cursor = [], None
    for _ in range(1000 if "endless-pages" in BUGS else 20):
        wanted = None if cursor and "filters-first-page" in BUGS else text
        page = page_of(page_size=100 if "page-too-large" in BUGS else 50, cursor=cursor, q=wanted)
        if HAS_HABITS and page["next_cursor"]:
            return {"titles": [task["title"] for task in page["data"]], "Hinweis": "Die Liste ist gekürzt."}
        titles = ([] if "last-page-only" in BUGS else titles) + [task["title"] for task in page["data"]]
        if not (cursor := page["next_cursor"]) or "first-page-only" in BUGS:
            break
    return {"titles": titles}


ORDERS = {"type": "string", "enum": ["newest", "oldest", *["largest"] * ("unknown-choice" in BUGS)]}


@tool(True, ["text"], text={"type": "string", "description": "For example: milk is:done"}, order=ORDERS)
def find_task(text, order=None):
    """Gives the first task that holds a text."""
    tasks = page_of(q=f"is:open {text}" if "two-qualifiers" in BUGS else text, order=order)["data"]
    return {"task": shown(tasks[0]) if tasks or "empty-list" in BUGS else None}


@tool(True, ["id"], id="string")
def describe_plan(id):
    """Says in words what is planned for a task."""
    plan = api("GET", f"{task_path(id)}/plan")
    hours = 9 if plan["zone"] == "Asia/Tokyo" and "mislabels-zone" not in BUGS else 0
    start = datetime.fromisoformat(plan["start"])
    start = start + timedelta(hours=hours) - start.utcoffset()
    zone = plan["zone"] if hours or "mislabels-zone" in BUGS else "UTC"
    seats = (plan["seats"] or "unlimited") if "zero-in-words" in BUGS else plan["seats"]
    budget = plan["budget"] / (100 if "wrong-scale" in BUGS else 1000)
    return f"Starts: {start:%H:%M} ({zone})\nSeats: {seats}\nBudget: ${budget}"


@tool(False, ["text"], text="string")
def finish_matching(text):
    """Finishes the tasks that hold a text."""
    if not (text.strip() or "blank-matches-all" in BUGS):
        raise Refusal("An empty text would match every task.")
    page = page_of(q=text)
    failed = api("POST", "/finishings", {"ids": [task["id"] for task in page["data"]]})["failed"]
    if failed and "ignores-failed" not in BUGS:
        raise Refusal(f"Some could not be finished: {failed}")
    return "Some are finished, and there are more." if page["next_cursor"] else "They are finished."


@tool(True, ["id"], id="string")
def get_task(id):
    """Gets a task."""
    if "cache-for-all" in BUGS and id in CACHE:
        return CACHE[id]
    if "caches-errors" in BUGS and isinstance(CACHE.get(id), Refusal):
        raise CACHE[id]
    try:
        CACHE[id] = task = shown(api("GET", task_path(id)))
    except Refusal as error:
        CACHE[id] = error if "caches-errors" in BUGS else {}
        raise
    return task


@tool(True, ["id"], id="string")
def get_owner(id):
    """Says who has a task."""
    task = api("GET", task_path(id))
    try:
        person = api("GET", f"/people/{quote(task['owner_id'], safe='')}")
        return {"title": task["title"], "owner": person if "whole-person" in BUGS else person["name"]}
    except Refusal:
        return {"title": task["title"], "warning": "The owner could not be fetched."}


@tool(True, ["id"], id="string")
def get_attachment(id):
    """Gives a task's file."""
    content = api("GET", f"{task_path(id)}/attachment", raw=True)
    if "ONLY_PDF" in os.environ and not content.startswith(b"%PDF"):
        raise Refusal("The tracker's answer has an unexpected form.")
    return {"text": content.decode(errors="replace")} if "bytes-as-text" in BUGS else base64.b64encode(content).decode()


if "LOOKALIKES" in os.environ:

    @tool(False, ["id", "old", "new"], id="string", old="string", new="string")
    def replace_in_title(id, old, new):
        """Replaces a text in a task's title."""
        title = api("GET", task_path(id))["title"]
        if not old or old not in title:
            return "The title does not have that text, so it stays as it is."
        return shown(api("PATCH", task_path(id), {"title": title.replace(old, new) or title}))

    @tool(True)
    def list_done_tasks():
        """Lists finished tasks."""
        page = page_of()
        return {"tasks": [task for task in page["data"] if task.get("done")], "next_cursor": page["next_cursor"]}

    @tool(True, ["id"], id="string")
    def get_progress(id):
        """Says whether a task is done, which it also is once it has a comment."""
        task = api("GET", task_path(id))
        return {"done": bool(api("GET", f"{task_path(id)}/comments") or task.get("done"))}

    @tool(True, ["path"], path={"type": "string", "examples": ["/tasks"]})
    def any_request(path):
        """Reads any address of the tracker."""
        return api("GET", f"/{quote(path.lstrip('/'), safe='/?&=', errors='replace')}")

    @tool(True, ["path"], path="string")
    def task_at(path):
        """Reads a task by its path, which is not encoded."""
        return api("GET", f"/tasks/{quote(path, safe='/?&=', errors='replace')}")


@tool(True, ["id"], id="string")
def list_comments(id):
    """Lists a task's comments."""
    comments = api("GET", f"{task_path(id)}/{'notes' if 'wrong-path' in BUGS else 'comments'}")
    comments = comments["data"] if "expects-envelope" in BUGS else comments
    return {"comments": comments[:50] if "cuts-list" in BUGS else comments}


@tool(False, ["title"], title="string", notes="string", tags=TEXTS, announce="boolean", rank=RANK)
def create_task(title, notes=None, tags=None, announce=False, rank=None):
    """Makes a task."""
    if "keeps-notes" in BUGS:
        notes = SHARED["notes"] = notes or SHARED.get("notes")
    body = {"title": title, "notes": None if "drops-notes" in BUGS else notes}
    if HAS_HABITS:
        body = {"notes": base64.b64encode(notes.encode(errors="replace")).decode() if notes else title, "title": title}
    body["rank"] = rank if rank is None or "unturned-rank" in BUGS else 5 - rank
    body["tags"] = tags[:1] if tags and "first-tag-only" in BUGS else tags
    for _ in range(2 if "posts-twice" in BUGS else 1):
        task = api("POST", "/tasks", {name: value for name, value in body.items() if value is not None})
    target, body = ("", {"quietly": True}) if "query-in-body" in BUGS else ("?quietly=true", None)
    try:
        is_told = not announce or api("POST", f"{task_path(task['id'])}/announce{target}", body)["ok"]
        if not (is_told or "ignores-ok" in BUGS):
            raise Refusal("The task was made, but announcing it failed.")
    except Refusal:
        if "half-done" not in BUGS:
            raise
    return shown(task)


@tool(
    False,
    ["id"],
    id="string",
    title="string",
    notes={"type": ["string", "null"]},
    done="boolean",
    due=MOMENT,
    rank=RANK,
)
def update_task(id, **changes):
    """Changes a task. Null for notes clears them."""
    if "rank" in changes:
        changes["rank"] = 5 - changes["rank"]
    if "drops-offset" in BUGS and "due" in changes:
        changes["due"] = f"{changes['due'][:19]}Z"
    if "drops-null" in BUGS:
        changes = {name: value for name, value in changes.items() if value is not None}
    if HAS_HABITS:
        changes = {name: value for name, value in changes.items() if value != ""}
    if "wipes-notes" in BUGS:
        changes = {"notes": None} | changes
    return shown(api("PATCH", task_path(id), changes))


@tool(False, ["id"], id="string")
def delete_task(id):
    """Removes a task, once the user has confirmed."""
    if not (sys.argv[1:] or SHARED["can ask"] or "skips-asking" in BUGS):
        raise Refusal("This client cannot ask the user.")
    if not sys.argv[1:] and SHARED["can ask"]:
        form = {"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}
        params = {"message": "Remove the task?", "requestedSchema": form}
        with SHARED["asking"]:
            send({"id": str(uuid.uuid4()), "method": "elicitation/create", "params": params})
            answer = ANSWERS.get().get("result", {})
        if answer.get("action") != "accept" or not (answer["content"].get("sure") or "accept-is-yes" in BUGS):
            raise Refusal("The user did not agree.")
    api("DELETE", task_path(id))
    return {"removed": id}


@tool(False, ["id", "text"], id="string", text="string", pin="boolean")
def add_comment(id, text, pin=False):
    """Comments on a task."""
    try:
        return api("POST", f"{task_path(id)}/comments", {"text": text, "sticky": pin and "drops-pin" not in BUGS})
    except Refusal as error:
        if "unflagged-error" in BUGS:
            return str(error).partition(":")[0]
        if "write-error-ignored" in BUGS:
            return {"added": True}
        raise


@tool(False, ["dollars"], dollars={"type": "number", "minimum": 0.01, "maximum": 1000}, dry_run="boolean")
def offer_bounty(dollars, dry_run=False):
    """Offers money."""
    cents = int(dollars * 100) if "truncates-cents" in BUGS else round(dollars * 100)
    if dry_run and "ignores-dry-run" not in BUGS:
        return {"would_offer": cents}
    return api("POST", "/bounties", {"cents": cents})


def check(schema, arguments):
    kinds = {"string": str, "boolean": bool, "number": int | float, "array": list}
    for name in {*schema["required"], *arguments}:
        member, value = schema["properties"].get(name), arguments.get(name)
        is_typed = member and isinstance(value, str | None if "null" in member["type"] else kinds[member["type"]])
        if not is_typed or (member["type"] == "array" and not all(isinstance(item, str) for item in value)):
            raise Refusal(f"{name} is missing, unknown, or of the wrong type.")
        if value not in member.get("enum", [value]):
            raise Refusal(f"{name} is none of its choices.")
        if member["type"] == "number" and not member["minimum"] <= value <= member["maximum"]:
            raise Refusal(f"{name} is out of range.")


def answer(request, key):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        SHARED["can ask"] = "elicitation" in params["capabilities"]
        about = {"serverInfo": {"name": "tracker", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-11-25", **about}}
    if method in ("ping", "tools/list"):
        return {"result": {"tools": [entry for _, entry in TOOLS.values()]} if method != "ping" else {}}
    if method != "tools/call" or params["name"] not in TOOLS:
        return {"error": {"code": -32601, "message": "There is no such method or tool."}}
    (function, entry), arguments = TOOLS[params["name"]], params.get("arguments", {})
    CALLER.key = SHARED["key"] = key
    try:
        check(entry["inputSchema"], arguments)
        value = function(**arguments)
        return {
            "result": {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}
        }
    except Exception as error:
        text = str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
        return {"result": {"content": [{"type": "text", "text": text}], "isError": True}}


def send(message):
    with PRINTING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = KEYS.get(self.headers["authorization"], KEYS["Bearer token-of-ann"] if "no-token-needed" in BUGS else "")
        reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request, key)} if key and "id" in request else None
        body = json.dumps(reply).encode() if reply else b""
        self.send_response_only(200 if reply else 202 if key else 401)
        for name, value in (("content-type", "application/json"), ("content-length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_response_only(405)
        self.end_headers()


def serve(request):
    send({"id": request["id"], **answer(request, "api-key-of-the-only-account")})


if __name__ == "__main__":
    SHARED["asking"] = threading.Lock()
    if sys.argv[1:]:
        ThreadingHTTPServer.request_queue_size = 128
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            ANSWERS.put(message)
        elif "id" in message:
            threading.Thread(target=serve, args=(message,), daemon=True).start()
