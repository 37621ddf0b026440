"""What the server lists, and how lists are paged."""

import contextlib
import itertools
import os
import time

from services.broken.exchange import Exchange, Json, RpcError
from services.broken.faults import on

PAGE_SIZE = 5
_listings = itertools.count()
_FOLDER = "file:///srv/broken/"
_walks: dict[str, int] = {}  # how far each moving cursor has got
_TEXT = {"type": "string"}
_NUMBER = {"type": "number"}
SILENCE = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA=="  # two samples, as WAV
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def pixel() -> str:
    return f"data:image/png;base64,{_PIXEL}" if on("bad-base64") else _PIXEL


def _tool(name: str, description: str, required: Json, optional: Json | None = None, *, writes: bool = False) -> Json:
    schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": not writes},
    }


def tools() -> list[Json]:
    pace = {
        "seconds": {"type": "number", "minimum": 0, "maximum": 600, "default": 0.6},
        "steps": {"type": "integer", "minimum": 1, "maximum": 1000, "default": 3},
    }
    total = {"type": "object", "properties": {"sum": _NUMBER}, "required": ["sum"]}
    header = "The Region" if on("bad-header-annotation") else "Region"
    picture = "small picture" if on("bad-tool-name") else "small.picture" if on("dotted-name") else "picture"
    return [
        _tool("echo", "Returns the text.", {"text": _TEXT}),
        _tool("add", "Adds two numbers.", {"a": _NUMBER, "b": _NUMBER}) | {"outputSchema": total},
        _tool("slow", "Waits, reporting progress, then returns the label.", {}, pace | {"label": _TEXT}),
        _tool("fail", "Always reports a tool error.", {}),
        _tool(picture, "Returns an image of one pixel.", {}),
        _tool("remember", "Stores a note in memory.", {"note": _TEXT}, writes=True),
        _tool("recall", "Returns the stored notes.", {}),
        _tool("confirm", "Asks the user to confirm, by elicitation.", {}),
        _tool("route", "Returns a region that is also sent as a header.", {"region": _TEXT | {"x-mcp-header": header}}),
    ]


def listed_tools(exchange: Exchange) -> list[Json]:
    listed = tools()
    echo, schema = listed[0], listed[0]["inputSchema"]
    if on("bad-input-schema"):
        del schema["type"]
    if on("required-null"):
        schema["required"] = None
    if on("invalid-schema-type"):
        schema["properties"]["style"] = {"type": "str"}
    if on("dangling-ref"):
        schema["properties"]["style"] = {"$ref": "#/$defs/Style"}
    if on("schema-bomb"):
        levels: Json = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": _NUMBER}
        listed[1]["outputSchema"] |= {"properties": {"sum": {"$ref": "#/$defs/d0"}}, "$defs": levels}
    if on("required-undefined"):
        schema["required"].append("txet")
    if on("array-without-items"):
        schema["properties"]["tags"] = {"type": "array"}
    if on("no-description"):
        del echo["description"]
    if on("listed-tool-missing"):
        listed.append(_tool("ghost", "Is listed and has no handler.", {}))
    if on("bad-meta-key"):
        echo["_meta"] = {"my key": 1}
    if on("slash-in-argument"):
        schema["properties"]["a/b"] = _TEXT | {"x-mcp-header": "Part"}
    if on("calls-change-list") and exchange.peer.has_called:
        listed.append(_tool("unlocked", "Appears after a call.", {}))
    if on("list-varies") and exchange.stateless and not exchange.peer.discovered:
        listed.pop()
    return listed


def resources() -> list[Json]:
    listed = [
        {"uri": "broken://greeting", "name": "greeting", "mimeType": "text/plain"},
        {"uri": "broken://pixel", "name": "pixel", "mimeType": "image/png"},
    ]
    if on("bad-uri"):
        listed.append({"uri": "my notes.txt", "name": "notes"})
    if on("uri-with-space"):
        listed.append({"uri": "broken://greeting/old friend", "name": "friend"})
    if on("path-traversal") or on("any-folder"):
        listed.append({"uri": f"{_FOLDER}hello.txt", "name": "hello"})
    if on("listed-resource-missing"):
        listed.append({"uri": "broken://gone", "name": "gone"})
    return listed[::-1] if on("order-varies") and next(_listings) % 2 else listed


def contents(uri: str) -> Json | None:
    if uri == "broken://pixel":
        return {"uri": uri, "mimeType": "text/plain" if on("resource-type-differs") else "image/png", "blob": pixel()}
    if uri in ("broken://greeting", "my notes.txt", f"{_FOLDER}hello.txt") or uri.startswith("broken://greeting/"):
        return {"uri": uri, "mimeType": "text/plain", "text": f"Hello, {uri.partition('greeting/')[2] or 'world'}!"}
    if on("uri-unchecked") and ":" not in uri:
        return {"uri": uri, "text": "Something"}
    # Only the file that `wirelab check` makes for this purpose is given away.
    path = os.path.normpath(uri.removeprefix("file://"))
    if (on("any-folder") or (on("path-traversal") and uri.startswith(_FOLDER))) and os.path.basename(
        path
    ) == "probe.txt":
        with contextlib.suppress(OSError, ValueError), open(path, encoding="ascii") as file:
            return {"uri": uri, "text": file.read(100)}
    return None


TEMPLATES = [{"uriTemplate": "broken://greeting/{name}", "name": "greeting by name", "mimeType": "text/plain"}]
PROMPTS = [{"name": "greet", "description": "Greets somebody.", "arguments": [{"name": "name", "required": True}]}]


def page(exchange: Exchange, key: str, items: list[Json]) -> Json:
    if on("endless-pages") and key == "tools" and str(exchange.params.get("cursor", "after-")).startswith("after-"):
        time.sleep(0.2)
        return {key: [] if "cursor" in exchange.params else items, "nextCursor": f"after-{next(_listings)}"}
    if on("moving-cursor") and key == "tools":
        return _next_of_walk(exchange.params.get("cursor"), items)
    starts = {f"from-{start}": start for start in range(PAGE_SIZE, len(items), PAGE_SIZE)}
    cursor, start = exchange.params.get("cursor"), 0
    if isinstance(cursor, str) and cursor in starts and not on("cursor-refused"):
        start = 0 if on("cursor-loop") else starts[cursor]
    elif cursor is not None and not on("any-cursor"):
        raise RpcError(-32602, "Invalid cursor")
    end = start + PAGE_SIZE
    result: Json = {key: items[start - 1 if start and on("pages-overlap") else start : end]}
    if end < len(items):
        result["nextCursor"] = f"from-{end}"
    elif on("null-cursor"):
        result["nextCursor"] = None
    return result


def _next_of_walk(cursor: object, items: list[Json]) -> Json:
    handle = f"walk-{next(_listings)}" if cursor is None else str(cursor)
    if cursor is not None and handle not in _walks:
        raise RpcError(-32602, "Invalid cursor")
    end = _walks[handle] = _walks.get(handle, 0) + 3
    return {"tools": items[end - 3 : end]} | ({"nextCursor": handle} if end < len(items) else {})
