"""Rules on content blocks and resources: their kinds, encodings, media types and URIs."""

import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import show_json
from wirelab.protocol.revisions import Feature, is_stateless
from wirelab.protocol.rules.base import Flaw, RuleFamily, Violation
from wirelab.protocol.rules.content import MESSAGE_SHAPE
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.wire.codec import objects
from wirelab.protocol.wire.content import content_blocks, is_plain_text
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Media and URIs")

BASE64 = family.rule(
    "not-base64",
    "fail",
    "Binary content is plain base64.",
    "Resources: Security Considerations",
    "Send standard, padded base64 with no 'data:' prefix.",
)
MEDIA_TYPE = family.rule(
    "media-type",
    "fail",
    "An image, audio or an embedded resource in a prompt has a valid MIME type.",
    "Prompts: PromptMessage",
    "Set mimeType to a type and a subtype, such as image/png.",
)
OTHER_MEDIA_TYPE = family.variant(MEDIA_TYPE, "warn", "Elsewhere too, a `mimeType` is a MIME type.", "")
RESOURCE_URI = family.rule(
    "resource-uri",
    "fail",
    "Resources have URIs as RFC 3986 defines them, and templates are URI templates.",
    "Resources: Custom URI Schemes",
    "Give each URI a scheme, such as file:///, percent-encode spaces and other such characters, and close every brace.",
)
LATER_CONTENT = family.variant(
    MESSAGE_SHAPE,
    "fail",
    "Content is of a kind that the agreed revision has: audio from 2025-03-26, resource links from 2025-06-18.",
    "Tools: Tool Result",
    "Send an older client text in its place, or do not agree on that revision: it rejects the whole result.",
)

_METHODS = {"tools/call", "prompts/get", "resources/read", *(method for method, _ in LISTS.values())}
_KINDS = {"audio": Feature.AUDIO, "resource_link": Feature.RESOURCE_LINKS}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+\s*(;.*)?", re.ASCII)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_NOT_IN_A_URI = re.compile(r"[^\w.~:/?#\[\]@!$&'()*+,;=%-]|%(?![0-9A-Fa-f]{2})", re.ASCII)


def uri_flaw(uri: str) -> str | None:
    """Why a text is no URI, to follow its name in a sentence."""
    if not _SCHEME.match(uri):
        return "has no scheme"
    return f"has {show_json(found[0])}, which must be percent-encoded" if (found := _NOT_IN_A_URI.search(uri)) else None


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    if is_stateless(conversation.revision) and not conversation.stateless:
        return
    for request, frame, result in conversation.outcomes:
        if request.method in _METHODS and not is_plain_text(result):
            blocks = content_blocks(result)
            embedded = objects([block.get("resource") for block in blocks])
            resources = objects(result.get("resources")) + objects(result.get("contents")) + embedded
            media = [block for block in blocks if block.get("type") in ("image", "audio")]
            links = [block for block in blocks if block.get("type") == "resource_link"]
            for rule, cause, text in (*_kinds(conversation, request, blocks), *_media(request, media, resources)):
                yield rule.broken(text, request.frame, frame, cause=cause, subject=request.subject, tool=request.tool)
            yield from _uris(request, frame, resources + links)
            yield from _templates(frame, objects(result.get("resourceTemplates")))


def _kinds(conversation: Conversation, request: Message, blocks: list[Any]) -> Iterator[Flaw]:
    for kind, feature in _KINDS.items():
        if not conversation.has(feature) and any(block.get("type") == kind for block in blocks):
            text = f"the {request.method} result has {kind} content, which {conversation.revision} does not have"
            yield LATER_CONTENT, "later", text


def _media(request: Message, media: list[dict[str, Any]], resources: list[dict[str, Any]]) -> Iterator[Flaw]:
    for data in [block.get("data") for block in media] + [resource.get("blob") for resource in resources]:
        if isinstance(data, str):
            joined = data.replace("\n", "").replace("\r", "")
            if len(joined) % 4 or not _BASE64.fullmatch(joined):
                yield BASE64, "", f"binary content is not base64: {show_json(data, 40)}"
    rule = MEDIA_TYPE if request.method == "prompts/get" else OTHER_MEDIA_TYPE
    for item in media + resources:
        if isinstance(named := item.get("mimeType"), str) and not _MEDIA_TYPE.fullmatch(named):
            if not _is_echo(request, named):
                yield rule, "", f"{show_json(named, 60)} is not a MIME type"
        elif rule is MEDIA_TYPE and "uri" in item and "mimeType" not in item:
            yield rule, "", "a resource that is embedded in a prompt has no mimeType"


def _uris(request: Message, frame: Frame, resources: list[dict[str, Any]]) -> Iterator[Violation]:
    for resource in resources:
        if isinstance(uri := resource.get("uri"), str) and (why := uri_flaw(uri)) and not _is_echo(request, uri):
            subject = request.tool or uri
            yield RESOURCE_URI.broken(
                f"the resource URI {show_json(uri)} {why}", frame, subject=subject, tool=request.tool
            )


def _is_echo(request: Message, text: str) -> bool:
    """Whether the flaw in a text is the client's own, sent back as it came."""
    arguments = request.param("arguments")
    given = [request.param("uri"), *(arguments.values() if isinstance(arguments, dict) else ())]
    return any(
        isinstance(each, str) and (each == text or (each in text and _NOT_IN_A_URI.search(each))) for each in given
    )


def _templates(frame: Frame, templates: list[dict[str, Any]]) -> Iterator[Violation]:
    for template in templates:
        if isinstance(text := template.get("uriTemplate"), str) and re.search(r"[{}]", re.sub(r"\{[^{}]+\}", "", text)):
            yield RESOURCE_URI.broken(f"the URI template {show_json(text)} has unmatched braces", frame, subject=text)
