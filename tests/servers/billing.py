"""Customers and drafts, with one switch for each bug that `wirelab fuzz` should find.

    python billing.py [BUG...] [lenient] [pages] [stalls] [log=FILE] [tools=FILE]

With no bug it is healthy, and refuses bad input on purpose; `lenient` makes it take that input instead. `pages` adds a
prompt and a template, and `log` appends each call to a file. `tools` lists others in place of its own,
which echo their arguments. It imports little, so that it restarts quickly.
"""

import itertools
import json
import os
import sys
import threading
import time
import traceback
from urllib.parse import unquote

ON = set(sys.argv[1:])
NEED_THREADS = {"lost-credit", "same-id", "writes-old-copy", "overlaps", "tells-conflicts", "hangs", "always-hangs"}
LOG = next((word[4:] for word in ON if word.startswith("log=")), None)
TYPES = {"string": (str,), "integer": (int,), "boolean": (bool,)}
TEXT, WHOLE, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
TIER = {"type": "string", "enum": ["free", "pro"]}
PAGES = {"index": "Start here.", "tea time": "At four."}

TOOLS, customers, index, drafts, credits, listings, ids = {}, {}, {}, {}, {}, {}, itertools.count(1)
served = itertools.count()
state, output = threading.Lock(), threading.Lock()


class Refusal(Exception):
    pass


def tool(required, optional=None, output=None, **hints):
    def register(function):
        schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
        entry = {"name": function.__name__, "inputSchema": schema, "annotations": hints}
        TOOLS[function.__name__] = function, entry | ({"outputSchema": output} if output else {})

    return register


def let_others_run(seconds=0.02):
    state.release()
    time.sleep(seconds)
    state.acquire()


def customer(id):
    if id not in customers:
        raise Refusal(f"No customer has the id {id}")
    return customers[id]


@tool({"name": TEXT}, {"note": TEXT, "tier": TIER, "renews_at": TEXT}, readOnlyHint="false-hint" in ON)
def create_customer(name, note="", tier="free", renews_at=""):
    id, name = next(ids), name.encode("ascii", "replace").decode() if "mangles" in ON else name
    if "same-id" in ON:
        id = len(customers) + 1
        let_others_run(0.5 if id == 1 else 0.05)  # a saved scenario has one try, and its second call may be late
    customers[id], index[id] = {"id": id, "name": name, "note": note, "tier": tier, "credit": 0}, name
    customers[id]["renews_at"] = renews_at.replace("+05:30", "Z") if "drops-offset" in ON else renews_at
    customers[id]["name"] = "" if "loses-dollars" in ON and "$1" in name else name
    return customers[id]


@tool({"id": WHOLE}, {"letterhead": FLAG}, readOnlyHint=True)
def get_customer(id, letterhead=False):
    if letterhead and "latin-only" in ON:
        customer(id)["name"].encode("latin-1")
    if "fills-in" in ON and "{x}" in customer(id)["name"]:
        raise Refusal("The placeholder x has no value")
    return customer(id)


@tool({"id": WHOLE}, {"name": TEXT, "note": TEXT, "dry_run": FLAG})
def update_customer(id, dry_run=False, **changes):
    found = customer(id)
    if "expands-dollars" in ON:
        changes = {name: value.replace("$$", "$") for name, value in changes.items()}
    if ON & {"writes-old-copy", "overlaps", "tells-conflicts"}:
        old = dict(found)
        let_others_run()
        if "tells-conflicts" in ON and found != old:
            return "Another call came first, so nothing was saved."
        found |= old if "writes-old-copy" in ON else {}
    if not dry_run or "dry-run-writes" in ON:
        found |= ({"note": ""} if "wipes-note" in ON else {}) | changes
        index[id] = index[id] if "stale-index" in ON else found["name"]
    return "Done."


@tool({"id": WHOLE})
def delete_customer(id):
    if "removes-the-last" in ON and id not in customers and customers:
        id = max(customers)
    if "double-delete" in ON and id in index:
        customers.get(id).clear()
    else:
        customer(id)
    if "keeps-deleted" not in ON:
        del customers[id]
    return "Deleted."


@tool({}, {"limit": WHOLE | {"minimum": 1, "maximum": 50}, "offset": WHOLE | {"minimum": 0}, "tier": TIER})
def list_customers(limit=50, offset=0, tier=None):
    found = [one for one in reversed(customers.values()) if tier in (None, one["tier"]) or "ignores-tier" in ON]
    if "sorts-by-none" in ON and tier == "free" and len(found) > 2:
        found.sort(key=lambda one: one.get("rank"))
    page = found[offset + ("skips-one" in ON and offset > 0) :][:limit]
    listing = {"customers": page, "total": len(page if "wrong-total" in ON else found)}
    return listings.setdefault((limit, offset, tier), listing) if "stale-list" in ON else listing


@tool({"query": TEXT}, readOnlyHint=True)
def search_customers(query):
    return {"customers": [one for id, one in customers.items() if query in index[id]][-20:]}


@tool({}, readOnlyHint=True)
def count_customers():
    return {"count": len(index if "stuck-count" in ON else customers)}


@tool({"customer_id": WHOLE, "cents": WHOLE | {"minimum": 1}})
def add_credit(customer_id, cents):
    before = customer(customer_id)["credit"]
    if "lost-credit" in ON:
        let_others_run()
    is_waived = "first-few-free" in ON and next(credits.setdefault(customer_id, itertools.count())) < 4
    customer(customer_id)["credit"] = before + cents * (not is_waived)
    return "Added."


@tool({"key": TEXT, "text": TEXT})
def save_draft(key, text):
    drafts[key] = text + (drafts.get(key, "")[len(text) :] if "keeps-tail" in ON else "")
    return "Saved."


@tool({"key": TEXT}, readOnlyHint=True)
def get_draft(key):
    if key not in drafts:
        raise Refusal("No such draft")
    return {"text": drafts[key], "length": len(drafts[key])}


@tool({"cents": WHOLE, "people": WHOLE}, {"memo": TEXT}, {"type": "object", "required": ["each"]}, readOnlyHint=True)
def split_bill(cents, people, memo=""):
    if people == 0 and "exits" in ON:
        os._exit(7)
    if (people == 0 and "hangs" in ON) or "always-hangs" in ON:
        time.sleep(60)
    if people == 0 and "no-share" in ON:
        return {}
    if people == 0 and not ON & {"divides", "catches-all", "lenient"}:
        raise Refusal("people must not be 0")
    if "rounds-up" in ON:
        return {"each": -(-cents // (people or 1))}
    return {"each": cents // (people or "lenient" in ON)}


@tool({"path": TEXT, "url": TEXT, "email": TEXT, "host": TEXT}, {"label": TEXT})
def send_report(**_):
    return "Nothing was sent."


@tool({"voucher": TEXT})
def redeem(voucher):
    if voucher != "SPRING-77":
        raise Refusal("That voucher is not valid")
    return "Redeemed."


for path in (word[6:] for word in ON if word.startswith("tools=")):
    with open(path, encoding="utf-8") as file:
        TOOLS = {entry["name"]: (None, entry) for entry in json.load(file)}


def check(schema, arguments):
    for name in {*schema["required"], *arguments}:
        rule, value = schema["properties"].get(name), arguments.get(name)
        if not rule or type(value) not in TYPES[rule["type"]] or value not in rule.get("enum", [value]):
            raise Refusal(f"Invalid argument: {name}")
        if type(value) is int and not rule.get("minimum", value) <= value <= rule.get("maximum", value):
            raise Refusal(f"Invalid argument: {name}")


def call(name, arguments):
    function, entry = TOOLS[name]
    if not function:
        return {"content": [{"type": "text", "text": json.dumps(arguments)}]}
    try:
        check(entry["inputSchema"], arguments)
        with state:
            text = value if isinstance(value := function(**arguments), str) else json.dumps(value)
    except Exception as error:
        if is_hidden := "catches-all" in ON and not isinstance(error, Refusal):
            traceback.print_exc()
        if "unflagged" in ON:
            return {"content": [{"type": "text", "text": f"Error: {error}"}]}
        text = "Something went wrong" if is_hidden else str(error)
        return {"content": [{"type": "text", "text": text}], "isError": True}
    return {"content": [{"type": "text", "text": text}]} | (
        {"structuredContent": value} if "outputSchema" in entry else {}
    )


def answer(method, params):
    match method:
        case "initialize":
            capabilities = {"tools": {}, "prompts": {}, "resources": {}, "completions": {}}
            info = {"name": "billing", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}
        case "ping":
            return {}
        case "tools/list":
            return {"tools": [entry for _, entry in TOOLS.values()]}
        case "tools/call":
            return call(params["name"], params.get("arguments", {}))
        case "prompts/list" | "resources/list" | "resources/templates/list" if "pages" not in ON:
            return {"prompts": [], "resources": [], "resourceTemplates": []}
        case "prompts/list":
            return {"prompts": [{"name": "remind", "arguments": [{"name": "tone"}]}]}
        case "prompts/get":
            tone = params["arguments"].get("tone", None if "needs-tone" in ON else "kind")
            if not isinstance(tone, str | None) or (tone is None and "tone" in params["arguments"]):
                raise Refusal(-32602, "tone must be text")
            return {"messages": [{"role": "user", "content": {"type": "text", "text": f"Be {tone.lower()}."}}]}
        case "resources/list":
            return {"resources": []}
        case "resources/templates/list":
            return {"resourceTemplates": [{"name": "page", "uriTemplate": "help://pages/{page}"}]}
        case "completion/complete":
            return {"completion": {"values": list(PAGES) if params["argument"]["name"] == "page" else []}}
        case "resources/read":
            name = params["uri"].removeprefix("help://pages/")
            if text := PAGES.get(name if "not-decoded" in ON else unquote(name)):
                return {"contents": [{"uri": params["uri"], "text": text}]}
            raise Refusal(-32002, "Resource not found")
    raise Refusal(-32601, "Method not found")


def serve(request):
    if "stalls" in ON and next(served) % 97 == 5:  # as on a crowded machine
        time.sleep(0.6)
    try:
        reply = {"result": answer(request["method"], request.get("params", {}))}
    except Exception as error:
        code, message = error.args if isinstance(error, Refusal) else (-32603, str(error))
        reply = {"error": {"code": code, "message": message}}
    with output:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


for request in map(json.loads, sys.stdin.buffer):
    if LOG and request.get("method") == "tools/call":
        with open(LOG, "a", encoding="utf-8") as log:
            print(json.dumps([request["params"]["name"], request["params"].get("arguments")]), file=log)
    if "id" in request and ON & NEED_THREADS:
        threading.Thread(target=serve, args=[request], daemon=True).start()
    elif "id" in request:
        serve(request)
