"""A result for reading, and the frames that carried it."""

import re
from collections.abc import Sequence
from typing import Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.text import count
from wirelab.playground.traffic import Traffic
from wirelab.playground.views import safe
from wirelab.protocol.wire.codec import dig, objects, same_json
from wirelab.protocol.wire.content import json_in
from wirelab.reports.record import FrameRecord

_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_MEDIA_TYPE = re.compile(r"(image|audio)/[a-z0-9.+-]+")
_ARROWS = {"sent": "→", "received": "←"}


def result(value: Any) -> None:
    """Of a tool, a resource or a prompt."""
    if messages := objects(dig(value, "messages")):
        for message in messages[: limits.PLAYGROUND_BLOCKS]:
            safe.text(message.get("role"), "wl-muted")
            content(objects([message.get("content")]))
    else:
        blocks = objects(dig(value, "content")) or objects(dig(value, "contents"))
        structured = dig(value, "structuredContent")
        content(blocks, structured if blocks or structured is not None else value)


def content(blocks: Sequence[dict[str, Any]], structured: Any = None) -> None:
    for block in blocks[: limits.PLAYGROUND_BLOCKS]:
        _block(block)
    if left_out := len(blocks[limits.PLAYGROUND_BLOCKS :]):
        st.caption(f"{count(left_out, 'more block')} not shown")
    texts = (block["text"] for block in blocks if isinstance(block.get("text"), str))
    if structured is not None and not any(same_json(json_in(text), structured) for text in texts):
        safe.as_json(structured)


def _block(block: dict[str, Any]) -> None:
    body = block["resource"] if isinstance(block.get("resource"), dict) else block
    text, data, kind = body.get("text"), body.get("data", body.get("blob")), str(body.get("mimeType") or "")
    is_encoded = isinstance(data, str) and _BASE64.fullmatch(data)
    size = count(len(str(data).rstrip("=")) * 3 // 4, "byte") if is_encoded else ""
    if caption := "  ·  ".join(str(part) for part in (body.get("uri"), kind, size) if part):
        safe.text(caption, "wl-muted")
    if isinstance(text, str):
        if isinstance(parsed := json_in(text), dict | list):
            safe.as_json(parsed)
        else:
            safe.text(text, "wl-box")
    elif is_encoded and _MEDIA_TYPE.fullmatch(kind):
        source = f'class="wl-media" src="data:{kind};base64,{data}"'
        is_image = kind.startswith("image")
        st.html(f'<img {source} alt="The server\'s image">' if is_image else f"<audio {source} controls></audio>")
    elif not is_encoded:
        safe.as_json(block)


def frames(traffic: Traffic) -> None:
    rows = list(map(_frame, traffic.records()))
    if traffic.left_out:
        rows.insert(limits.PLAYGROUND_FRAMES // 2, f"<p>{count(traffic.left_out, 'frame')} not shown</p>")
    st.html(f'<div class="wl-frames">{"".join(rows)}</div>')


def _frame(frame: FrameRecord) -> str:
    """Messages are open, exactly as they were sent; HTTP heads are folded."""
    lines = [*(f"{name}: {value}" for name, value in (frame.headers or {}).items()), frame.text]
    body = safe.html("\n".join(filter(None, lines)))
    return (
        f'<details class="wl-{frame.direction}"{" open" * (frame.kind == "message")}>'
        f"<summary><time>{frame.at_ms:,.1f} ms</time><b>{_ARROWS[frame.direction]}</b> {safe.html(frame.summary)}"
        f'</summary><div class="wl-text">{body}</div></details>'
    )
