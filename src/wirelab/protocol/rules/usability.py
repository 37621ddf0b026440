"""Rules on results that are well-formed, but that a client or a model cannot use."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.protocol.rules.base import Flaw, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation, Message
from wirelab.protocol.wire.codec import NOT_JSON, dig, encode, objects
from wirelab.protocol.wire.content import content_blocks, is_plain_text, json_in, text_blocks
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("What a client or a model can use")

TOO_LARGE = family.rule(
    "too-large",
    "warn",
    "A tool's result or a prompt has at most 100,000 characters, which is about 25,000 tokens.",
    "",
    "Send a page or a summary, or a resource link: common clients refuse or cut a longer result.",
)
TOO_MANY_TOOLS = family.variant(
    TOO_LARGE,
    "warn",
    "A server lists at most 128 tools, and describes each in at most 8,000 characters.",
    "",
    "Merge tools or offer them in sets, and move long guides into resources: providers refuse more.",
)
MISLABELLED = family.rule(
    "media-mislabelled",
    "warn",
    "Content is what its `mimeType` says.",
    "",
    "Take the type from the data, not from a default: a provider refuses the whole conversation over one such image.",
)
IMAGE_UNPORTABLE = family.rule(
    "image-portability",
    "warn",
    "An image is a PNG, JPEG, GIF or WebP of at most 5 MB and 8,000 pixels a side.",
    "",
    "Convert and scale it, or send it as a resource: LLM providers refuse any other.",
)
TEXT_UNUSABLE = family.rule(
    "text-unusable",
    "warn",
    "Text for a model has no half characters, terminal codes or binary data, and is not JSON encoded twice.",
    "",
    "Cut text between characters, turn colours off, send files as image or resource content, and serialize once.",
)
DATA_UNUSABLE = family.rule(
    "data-unusable",
    "warn",
    "`structuredContent` agrees with its copy in the text, and has no id that is too long for a JavaScript number.",
    "",
    "Serialize one value for both, and send an id above 2^53 as a string.",
)
INVISIBLE = family.rule(
    "invisible-text",
    "warn",
    "Titles, descriptions and instructions have no invisible characters.",
    "",
    "Remove them: a model reads what they spell, and the person who approves the tool cannot.",
)

_MOST_CHARACTERS, _MOST_TOOLS, _LONGEST_DESCRIPTION = 100_000, 128, 8_000  # the rules above say why
_MOST_IMAGE_BYTES, _LONGEST_SIDE = 5 * 2**20, 8_000
_ECHOES = 4  # how often a result may repeat what the client has sent
_HEAD = 2**17  # characters of base64: enough for the metadata before a JPEG's size
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/svg+xml": rb"\s*(<\?xml[^>]*>\s*)?<svg",
    "application/pdf": rb"%PDF-",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/ogg": rb"OggS",
}
_ALIASES = {"image/jpg": "image/jpeg", "audio/x-wav": "audio/wav", "audio/wave": "audio/wav", "audio/mp3": "audio/mpeg"}
_PORTABLE = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BLEMISHES = {
    "half of a character (a lone surrogate)": r"[\ud800-\udfff]",
    "terminal colour codes": r"\x1b\[[\d;]*m",
    "binary data": r"\x00|\ufffd{8}",
    "an image or a PDF in base64": r"(?:iVBORw0KGgo|/9j/4|R0lGOD|UklGR|JVBERi0)[A-Za-z0-9+/]{2000}",
}
_ANY_BLEMISH = re.compile("|".join(_BLEMISHES.values()))
_RESULT_KEYS = {"content", "isError", "structuredContent"}
_OPENS_WITH_CONTENT = re.compile(r'\{\s*"content"')
_ID = re.compile(r"(.*_)?(id|ID)|.*[a-z]Id")
# Controls, zero-width characters, the marks that reorder text, tags, and a run of variation selectors. Emoji and
# scripts such as Persian need joiners, direction marks and one selector, so those count only where no script does.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f\u202d\u202e\u2061-\u2064\U000e0000-\U000e007f]"
    r"|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}|[\u200b-\u200f\u2060\ufeff]{3}"
    r"|(?<![^\x00-\x7f])[\u200b-\u200d\u2060\ufeff]+(?![^\x00-\x7f])"
)
_REGION_FLAG = re.compile(r"\U0001f3f4[\U000e0030-\U000e007a]{3,7}\U000e007f")  # Scotland's is spelt in tags


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    for request, frame, result in conversation.outcomes:
        if request.method in ("initialize", "server/discover") or str(request.method).endswith("/list"):
            yield from _invisible_text(frame, result)
        if request.method == "tools/list":
            yield from _tools(frame, objects(result.get("tools")))
        elif request.method in ("tools/call", "prompts/get", "resources/read"):
            for rule, cause, text in _flaws(conversation, request, frame, result):
                text = f"the result of '{one_line(request.subject, 80)}' {text}"
                yield rule.broken(text, request.frame, frame, cause=cause, subject=request.subject, tool=request.tool)


def invisible_character(value: Any, key: str = "", among: re.Pattern[str] = _INVISIBLE) -> str | None:
    """Finds the first invisible character in a title, description or instructions, at any depth of `value`."""
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        return next(filter(None, (invisible_character(item, name, among) for name, item in members)), None)
    is_prose = isinstance(value, str) and key in ("title", "description", "instructions")
    found = among.search(_REGION_FLAG.sub("", value)) if is_prose else None
    return found[0][0] if found else None


def _invisible_text(frame: Frame, result: dict[str, Any]) -> Iterator[Violation]:
    instructions = {"name": "the server", "instructions": result.get("instructions")}
    for entry in [instructions, *(entry for entries in result.values() for entry in objects(entries))]:
        if character := invisible_character(entry):
            name = one_line(str(entry.get("name") or entry.get("uri")), 80)
            text = f"what is said of '{name}' has the invisible character U+{ord(character):04X}"
            yield INVISIBLE.broken(text, frame, subject=name)


def _tools(frame: Frame, tools: list[dict[str, Any]]) -> Iterator[Violation]:
    if len(tools) > _MOST_TOOLS:
        text = f"the server lists {len(tools):,} tools, and some providers take at most {_MOST_TOOLS}"
        yield TOO_MANY_TOOLS.broken(text, frame, cause="tools")
    for tool in tools:
        if isinstance(said := tool.get("description"), str) and len(said) > _LONGEST_DESCRIPTION:
            name = str(tool.get("name"))
            text = f"the description of '{one_line(name, 80)}' has {len(said):,} characters"
            yield TOO_MANY_TOOLS.broken(text, frame, cause="description", tool=name)


def _flaws(conversation: Conversation, request: Message, frame: Frame, result: dict[str, Any]) -> Iterator[Flaw]:
    embedded = []
    if not is_plain_text(result):
        blocks = content_blocks(result)
        embedded = objects([block.get("resource") for block in blocks])
        for item in blocks + embedded + objects(result.get("contents")):
            if isinstance(item.get("mimeType"), str):
                yield from _media(item, conversation.is_echo(item["mimeType"], frame))
    if request.method == "resources/read":
        return  # it is data, which the client need not show to a model
    texts, data = [block["text"] for block in text_blocks(result)], result.get("structuredContent")
    size = sum(map(len, texts)) + sum(len(str(each.get("text", ""))) for each in embedded)
    size = size or (len(encode(data)) if data else 0)
    if size > _MOST_CHARACTERS and size > _MOST_CHARACTERS + _ECHOES * conversation.longest_request:
        yield TOO_LARGE, "", f"has {size:,} characters, or about {size // 4:,} tokens"
    for text in texts:
        for what, pattern in _BLEMISHES.items() if _ANY_BLEMISH.search(text) else ():
            if (found := re.search(pattern, text)) and not conversation.is_echo(found[0], frame):
                yield TEXT_UNUSABLE, what, f"has {what} in its text"
        if (wrapping := _wrapping(text)) and not conversation.is_echo(text, frame):
            yield TEXT_UNUSABLE, "twice", wrapping
    if isinstance(data, dict):
        yield from _data(data, json_in(texts[0]) if len(texts) == 1 else NOT_JSON, conversation, frame)


def _wrapping(text: str) -> str | None:
    if text.startswith(('"{', '"[{')) and isinstance(json_in(str(json_in(text))), dict | list):
        return "is JSON that was encoded twice"
    # A document of rich text has the same form, but more keys.
    inner: Any = json_in(text) if _OPENS_WITH_CONTENT.match(text) else None
    if inner and any(block.get("type") == "text" for block in text_blocks(inner)) and inner.keys() <= _RESULT_KEYS:
        return "has a whole tool result inside its text"
    return None


def _media(item: dict[str, Any], is_clients_label: bool) -> Iterator[Flaw]:
    label = item["mimeType"].partition(";")[0].strip().lower()
    named, kind, encoded = _ALIASES.get(label, label), item.get("type"), item.get("data", item.get("blob"))
    text = item.get("text") if named == "application/json" else None
    if isinstance(text, str) and text.strip() and json_in(text.lstrip("\ufeff")) is NOT_JSON:
        yield MISLABELLED, "json", f"is labelled application/json, but is not JSON: {show_json(text, 60)}"
    if not isinstance(encoded, str) or "/" not in named or (head := _decoded_head(encoded)) is None:
        return  # other rules name a bad type or bad base64
    found = next((each for each, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)
    if kind in ("image", "audio") and not named.startswith(f"{kind}/"):
        yield MISLABELLED, "", f"has {kind} content of the type {one_line(label, 60)}"
    elif found and found != named and named in _SIGNATURES:
        yield MISLABELLED, "", f"has {found} data that is labelled {label}"
    elif not found and named in _PORTABLE and not is_clients_label:  # it may have uploaded any bytes under it
        yield MISLABELLED, "", f"has {'data that is no such image' if head else 'no data'} under the type {label}"
    elif kind == "image" and label not in _PORTABLE:
        yield IMAGE_UNPORTABLE, "", f"has an image of the type {one_line(label, 60)}"
    elif kind == "image" and len(encoded) > _MOST_IMAGE_BYTES:
        yield IMAGE_UNPORTABLE, "", f"has an image of {len(encoded) / 2**20:.1f} MB in base64"
    elif kind == "image" and (side := _longest_side(named, head)) > _LONGEST_SIDE:
        yield IMAGE_UNPORTABLE, "", f"has an image with a side of {side:,} pixels"


def _decoded_head(encoded: str) -> bytes | None:
    joined = encoded[:_HEAD].replace("\n", "").replace("\r", "")
    try:
        return base64.b64decode(joined if len(encoded) <= _HEAD else joined[: len(joined) // 4 * 4], validate=True)
    except ValueError:
        return None


def _longest_side(media_type: str, head: bytes) -> int:
    """Of a PNG or a JPEG, which is what screenshots are. 0 if it is not known."""
    if media_type == "image/png":
        return max(int.from_bytes(head[16:20]), int.from_bytes(head[20:24]))
    at = 2
    while media_type == "image/jpeg" and head[at : at + 1] == b"\xff":
        if head[at + 1 : at + 2] in (b"\xc0", b"\xc1", b"\xc2"):  # the segments that start a frame
            return max(int.from_bytes(head[at + 5 : at + 7]), int.from_bytes(head[at + 7 : at + 9]))
        at += 2 + int.from_bytes(head[at + 2 : at + 4])
    return 0


def _data(data: dict[str, Any], copy: Any, conversation: Conversation, frame: Frame) -> Iterator[Flaw]:
    # Only whole numbers and booleans are compared: two serializers may spell a time or a fraction differently.
    for key, value in data.items() if isinstance(copy, dict) and copy.keys() == data.keys() else ():
        if isinstance(value, int) and type(copy[key]) is type(value) and copy[key] != value:
            text = f"has {show_json(value)} as '{one_line(key, 60)}', and {show_json(copy[key])} in its text"
            yield DATA_UNUSABLE, "differs", text
            break
    for record in [data, *(each for value in data.values() for each in objects(value) or objects([value]))]:
        for key in record:
            is_long = type(value := dig(record, key)) is int and abs(value) > 2**53
            if is_long and _ID.fullmatch(key) and not conversation.is_echo(str(value), frame):
                yield DATA_UNUSABLE, "id", f"has the number {value} as '{one_line(key, 60)}', which JavaScript rounds"
                return
