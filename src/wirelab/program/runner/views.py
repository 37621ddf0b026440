"""What of a step is compared: its outcome and payload, less what the protocol varies on purpose."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.source import Where
from wirelab.protocol.outcomes import MISSING_RESOURCE_CODES
from wirelab.protocol.revisions import Feature, era, has
from wirelab.protocol.wire.codec import NOT_JSON, dig, objects, same_json
from wirelab.protocol.wire.content import json_in, json_of, text_blocks

_ENVELOPE = ("_meta", "resultType", "ttlMs", "cacheScope", "requestState", "nextCursor")
_SORTED_BY = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}
# The fields and kinds of content that some revisions lack.
FIELD_FEATURES = {
    "annotations": Feature.TOOL_ANNOTATIONS,
    "title": Feature.TITLES,
    "outputSchema": Feature.STRUCTURED_OUTPUT,
    "structuredContent": Feature.STRUCTURED_OUTPUT,
    "lastModified": Feature.LAST_MODIFIED,
    "icons": Feature.ICONS,
    "execution": Feature.CORE_TASKS,
}
_CONTENT_FEATURES = {"audio": Feature.AUDIO, "resource_link": Feature.RESOURCE_LINKS}
# The server's own data, in which a key such as `title` or `_meta` is nobody's field but its own.
_OPAQUE = ("inputSchema", "outputSchema", "structuredContent")
SAME_AS_JSON = "(the same as $.json)"


@dataclass(slots=True)
class ComparedAnswer:
    """A reply, and what is needed to compare it with another."""

    outcome: str
    document: dict[str, Any]
    revision: str
    method: str
    has_payload: bool = True
    well_formed: bool = True  # the request was
    volatile: dict[Where, bool] = field(default_factory=dict)  # places in the document: whether the type is kept


def view(answer: ComparedAnswer, revisions: Sequence[str], structured: bool = True) -> dict[str, Any]:
    """Reduces an answer to what is the same at all of these revisions."""
    seen: dict[str, Any] = {"outcome": str(answer.outcome)}
    document = answer.document
    if answer.outcome == "http-error":
        return {**seen, "http": {"status": dig(document, "http", "status")}}
    if not answer.has_payload or answer.outcome in ("disconnected", "timeout", "silence", "input-required"):
        return seen
    if isinstance(error := document.get("error"), dict):
        is_missing = answer.method == "resources/read" and error.get("code") in MISSING_RESOURCE_CODES
        if is_missing and len(set(map(era, revisions))) > 1:
            return {**seen, "error": {"code": "missing resource"}}
        # Each transport words its own complaint about malformed input.
        return {**seen, "error": error if answer.well_formed else {"code": error.get("code")}}
    if not isinstance(document.get("result"), dict):
        return {**seen, "result": document.get("result")}
    lacking = {
        name for name, feature in FIELD_FEATURES.items() if not all(has(revision, feature) for revision in revisions)
    }
    result = _without(document["result"], lacking if structured else lacking | {"structuredContent"})
    return {**seen, **_result_view(result)}


def document_from(seen: dict[str, Any]) -> dict[str, Any]:
    """Undoes `view`: builds a document that has this view."""
    document = json.loads(json.dumps(seen))
    result = document.get("result")
    if dig(result, "structuredContent") == SAME_AS_JSON:
        result["structuredContent"] = document.get("json")
    messages = [dig(message, "content") for message in objects(dig(result, "messages"))]
    for block in objects([*objects(dig(result, "content")), *objects(dig(result, "contents")), *messages]):
        if block.get("text") == SAME_AS_JSON:
            block["text"] = json.dumps(document.get("json"))
        elif isinstance(block.get("text"), dict | list):
            block["text"] = json.dumps(block["text"])
    return dict(document)


def _without(value: Any, lacking: set[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, lacking) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key not in lacking and key != "_meta" and item is not None}
    return {key: item if key in _OPAQUE else _without(item, lacking) for key, item in kept.items()}


def _result_view(result: dict[str, Any]) -> dict[str, Any]:
    """Changes `result`, which is a copy. JSON inside text is opened up, so that a difference has a path."""
    for key in _ENVELOPE:
        result.pop(key, None)
    if result.get("isError") is False:
        del result["isError"]
    for key, name in _SORTED_BY.items():
        if isinstance(result.get(key), list):  # the protocol promises no order
            result[key].sort(key=lambda item, name=name: str(dig(item, name)))
    parsed = json_of(result)
    if "structuredContent" in result:
        result["structuredContent"] = SAME_AS_JSON
    for block in text_blocks(result):
        inner = json_in(block["text"])
        if isinstance(inner, dict | list):
            block["text"] = SAME_AS_JSON if same_json(inner, parsed) else inner
    is_shown = "structuredContent" in result or isinstance(parsed, dict | list)
    return {"json": parsed, "result": result} if is_shown and parsed is not NOT_JSON else {"result": result}


def beyond_revision(answer: ComparedAnswer, oldest: str) -> Iterator[Where]:
    """Places that hold a kind of content which the older revision lacks, so a server must put something else there."""
    result = answer.document.get("result")
    for key, inner in (("content", ()), ("messages", ("content",))):
        items = dig(result, key)
        kinds = [dig(item, *inner, "type") for item in items] if isinstance(items, list) else []
        if any(kind in kinds and not has(oldest, feature) for kind, feature in _CONTENT_FEATURES.items()):
            yield ("result", key)


def volatile_places(answer: ComparedAnswer) -> Iterator[tuple[Where, bool]]:
    """The places of captured and volatile values as they are in the view, and whether each keeps its type there."""
    result = answer.document.get("result")
    json_is_text = dig(result, "structuredContent") is None
    for place, typed in answer.volatile.items():
        where = _as_sorted(place, result)
        if where[:2] == ("result", "structuredContent"):
            yield ("json", *where[2:]), typed
        elif where == ("result",) or (
            json_is_text and where[:2] in (("text",), ("result", "content"), ("result", "contents"))
        ):
            yield ("json",), False
        if where == ("text",):
            yield from ((text, False) for text in _text_places(result))
        # The view opens up a block's text if it is JSON.
        yield where, typed and not (where[:1] == ("result",) and where[-1] == "text")


def _as_sorted(where: Where, result: Any) -> Where:
    if len(where) < 3 or where[0] != "result" or not isinstance(where[2], int):
        return where
    items = result[where[1]]
    order = list(range(len(items)))
    if name := _SORTED_BY.get(str(where[1])):
        order.sort(key=lambda index: str(dig(items[index], name)))
    return (*where[:2], order.index(where[2] % len(items)), *where[3:])


def _text_places(result: Any) -> Iterator[Where]:
    for key, inner in (("content", ("text",)), ("contents", ("text",)), ("messages", ("content", "text"))):
        items = dig(result, key)
        for index in range(len(items) if isinstance(items, list) else 0):
            yield ("result", key, index, *inner)
