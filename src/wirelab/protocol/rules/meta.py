"""Rules on the keys and values of `_meta`, and on the names of extensions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from wirelab._util.text import show_json
from wirelab.protocol.revisions import Feature
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.content import PROTOCOL_OBJECTS
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import SERVER_INFO
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Metadata")

META_KEY = family.rule(
    "meta-key",
    "fail",
    "A key of `_meta` begins and ends with a letter or digit, after an optional prefix such as `com.example/`.",
    "Base protocol: _meta",
    "Rename the key. A name may hold `-`, `_` and `.`, and a prefix `-` and `.`.",
)
FASTMCP_KEY = family.variant(
    META_KEY,
    "warn",
    "That holds for FastMCP 2's `_fastmcp` too, which clients put up with.",
    "Base protocol: _meta",
    "Upgrade FastMCP.",
)
EXTENSION_NAME = family.variant(
    META_KEY, "fail", "The name of an extension is such a key, and has a prefix.", "Versioning: Extension Negotiation"
)
TRACE_CONTEXT = family.rule(
    "trace-context",
    "fail",
    "In 2026-07-28, `traceparent`, `tracestate` and `baggage` in `_meta` have their W3C formats.",
    "Base protocol: _meta",
    "Let an OpenTelemetry propagator write them.",
)
ANONYMOUS = family.rule(
    "server-info",
    "warn",
    "The result of `server/discover` names the server.",
    "Discovery: DiscoverResult",
    "Put a name and a version in _meta, under io.modelcontextprotocol/serverInfo.",
)

_LABEL = r"[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?"
_KEY = re.compile(rf"({_LABEL}(\.{_LABEL})*/)?([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?", re.ASCII)
_PAIRS = re.compile(r"[ \t]*([^\s,=]+[ \t]*=[^,]*)?(,[ \t]*([^\s,=]+[ \t]*=[^,]*)?)*")
_TRACE_FORMATS = {
    "traceparent": re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?"),
    "tracestate": _PAIRS,
    "baggage": _PAIRS,
}


@family.reply_judge
def _keys(conversation: Conversation) -> Iterator[Violation]:
    if not conversation.has(Feature.META_KEYS):
        return
    seen: set[str] = set()
    for message in conversation.received:
        if b'"_meta"' in message.frame.data:
            for key, value in _entries(message.body.get("result") or message.body.get("params")):
                if key not in seen and (violation := _entry(key, value, message.frame, conversation.stateless)):
                    seen.add(key)
                    yield violation


def _entries(node: Any) -> Iterator[tuple[str, Any]]:
    """Those of every `_meta` of the protocol's own objects."""
    for key, value in node.items() if isinstance(node, dict) else ():
        if key == "_meta" and isinstance(value, dict):
            yield from value.items()
        elif key in PROTOCOL_OBJECTS:
            for child in objects(value) or [value]:
                yield from _entries(child)


def _entry(key: str, value: Any, frame: Frame, stateless: bool) -> Violation | None:
    if not _KEY.fullmatch(key):
        text = f"_meta has the key {show_json(key, 80)}, which is not a valid name"
        if key == "_fastmcp":
            return replace(FASTMCP_KEY.broken(text, frame, cause=key), origin="sdk")
        return META_KEY.broken(text, frame, subject=key)
    if stateless and key in _TRACE_FORMATS and not (isinstance(value, str) and _TRACE_FORMATS[key].fullmatch(value)):
        return TRACE_CONTEXT.broken(f"the {key} {show_json(value, 80)} is not in the W3C's format", frame, subject=key)
    return None


@family.judge
def _discovery(conversation: Conversation) -> Iterator[Violation]:
    for _, frame, result in list(conversation.results("server/discover"))[:1] if conversation.stateless else ():
        extensions = dig(result, "capabilities", "extensions")
        for name in extensions if isinstance(extensions, dict) else ():
            if "/" not in name or not _KEY.fullmatch(name):
                text = f"the extension {show_json(name, 80)} is not named like com.example/name"
                yield EXTENSION_NAME.broken(text, frame, cause="extension", subject=name)
        if "supportedVersions" in result and dig(result, "_meta", SERVER_INFO) is None:
            yield ANONYMOUS.broken("the result of server/discover has no serverInfo in its _meta", frame)
