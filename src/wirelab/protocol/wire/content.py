"""Reads the text and the JSON out of a result."""

from base64 import b64decode
from typing import Any

from wirelab._util.limits import LimitExceeded
from wirelab.protocol.wire.codec import NOT_JSON, decode, dig, objects

_OF_A_TOOL = {"content", "structuredContent", "isError", "resultType", "_meta"}
_OF_TEXT = {"type", "text", "annotations", "_meta"}


def text_blocks(result: Any) -> list[dict[str, Any]]:
    """The objects that hold a tool's, a resource's or a prompt's `text`."""
    if not isinstance(result, dict):
        return []
    if "content" in result:
        blocks = result["content"]
    else:
        blocks = result.get("contents") or [dig(message, "content") for message in objects(result.get("messages"))]
    return [block for block in objects(blocks) if isinstance(block.get("text"), str)]


def content_blocks(result: dict[str, Any]) -> list[dict[str, Any]]:
    """The blocks of a tool's result, or of a prompt's messages."""
    blocks = objects(result.get("content"))
    if "messages" in result:
        blocks += objects([message.get("content") for message in objects(result["messages"])])
    return blocks


def is_plain_text(result: dict[str, Any]) -> bool:
    """Whether a result is a tool's text, with no media or resource in it, as most are."""
    return result.keys() <= _OF_A_TOOL and all(
        block.get("type") == "text" and block.keys() <= _OF_TEXT for block in objects(result.get("content"))
    )


def text_of(result: Any) -> str:
    return "\n".join([block["text"] for block in text_blocks(result)])


def bytes_of(resource: dict[str, Any]) -> bytes | None:
    """The text or the blob of one of a resource's contents. None if that cannot be decoded."""
    try:
        return text.encode() if isinstance(text := resource.get("text"), str) else b64decode(resource.get("blob") or "")
    except (TypeError, ValueError):
        return None


def json_of(result: Any) -> Any:
    """The structured content, else the text parsed, else NOT_JSON."""
    structured = dig(result, "structuredContent")
    return json_in(text_of(result)) if structured is None else structured


def json_in(text: str | bytes) -> Any:
    try:
        return decode(text)
    except LimitExceeded:
        return NOT_JSON
