"""Rules on how messages are encoded and delimited."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line
from wirelab.protocol.revisions import STDIO, Feature
from wirelab.protocol.rules.base import RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import dig, encode
from wirelab.protocol.wire.frames import Frame

family = RuleFamily("Framing")

STDOUT_NOISE = family.rule(
    "stdout-noise",
    "fail",
    "stdout holds nothing but JSON-RPC messages.",
    "Transports: stdio",
    "Send logs and banners to stderr, those of libraries and child processes too.",
)
LINE_FRAMING = family.rule(
    "line-framing",
    "fail",
    "Each stdio message is one line that ends with a newline.",
    "Transports: stdio",
    "Write compact JSON and a newline in one write, with no headers, and read the input line by line.",
)
NOT_JSONRPC = family.rule(
    "not-jsonrpc",
    "fail",
    "What stands in a message's place is valid JSON, and a JSON-RPC message.",
    "Base protocol: Messages",
    "Serialize with a JSON library, with NaN and Infinity off, and count Content-Length in bytes.",
)
NOT_UTF8 = family.rule(
    "not-utf8",
    "fail",
    "Messages are read and written as UTF-8.",
    "Transports",
    "Set UTF-8 on input and output, whatever the locale, and decode whole messages, not chunks.",
)
SSE_FRAMING = family.rule(
    "sse-framing",
    "fail",
    "A message on a stream is a complete event of the type `message`.",
    "Transports: Sending Messages to the Server",
    "Write 'event: message', then 'data: ' and the JSON on one line, then an empty line.",
)
BATCH_SENT = family.variant(
    NOT_JSONRPC,
    "fail",
    "From 2025-06-18, each message is sent by itself, never in a batch.",
    "Base protocol: Messages",
    "Send the messages one by one.",
)
DUPLICATE_KEY = family.rule(
    "duplicate-key",
    "warn",
    "No JSON object has the same key twice.",
    "RFC 8259: Objects",
    "Build messages with a JSON library: of two values, some parsers take the first and others the last.",
)
DUPLICATE_QUESTION = family.variant(
    DUPLICATE_KEY,
    "fail",
    "Each entry of `inputRequests` has a key of its own.",
    "Multi Round-Trip Requests: Server Requirements (Basic Workflow)",
)


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    junk = conversation.junk
    if conversation.transport == STDIO and (misframed := _misframed(junk)):
        yield misframed
    else:
        torn = False  # a message was broken up, and its other parts are no log lines
        for frame in junk:
            violation = _diagnose(frame, conversation.transport == STDIO)
            if not (torn and violation.rule is STDOUT_NOISE and frame.data.endswith(b"}")):
                yield violation
            torn = torn or violation.rule is NOT_JSONRPC
    for frame in conversation.frames:
        if frame.kind == "event" and not frame.data.startswith(b"endpoint: ") and b'"jsonrpc"' in frame.data:
            name = one_line(frame.data.partition(b":")[0], 40)
            yield SSE_FRAMING.broken(f"a message came in an SSE event named '{name}', which clients ignore", frame)


@family.judge
def _batches(conversation: Conversation) -> Iterator[Violation]:
    if conversation.has(Feature.SINGLE_MESSAGES):
        was_sent_one = False  # JSON-RPC answers an array with an array
        for message in conversation.messages:
            if isinstance(message.frame.message, list) and not message.provoked:
                was_sent_one = was_sent_one or message.sent
                if not message.sent and (message.method or not was_sent_one):
                    text = f"the server sent a batch, which {conversation.revision} does not have"
                    yield BATCH_SENT.broken(text, message.frame, cause="batch")
                    return


@family.reply_judge
def _duplicate_keys(conversation: Conversation) -> Iterator[Violation]:
    for frame in dict.fromkeys(message.frame for message in conversation.received):
        # Parsing again is slow, and needless if no key went missing the first time.
        if b'" :' in frame.data or frame.data.count(b'":') > encode(frame.message).count(b'":'):
            for key, parent in _repeated_keys(frame.data)[:1]:
                is_question = parent == dig(frame.message, "result", "inputRequests")
                text = f"an object has the key '{one_line(key, 60)}' twice"
                yield (DUPLICATE_QUESTION if is_question else DUPLICATE_KEY).broken(text, frame, cause=key)


def _repeated_keys(data: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each with the object that has it."""
    found: list[tuple[str, dict[str, Any]]] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(built := dict(pairs)) < len(pairs):
            found.append((Counter(key for key, _ in pairs).most_common(1)[0][0], built))
        return built

    with contextlib.suppress(ValueError, RecursionError):
        json.loads(data, object_pairs_hook=build)
    return found


def _misframed(junk: list[Frame]) -> Violation | None:
    """A wrong way to frame messages makes junk of every line, and is one cause."""
    for index, frame in enumerate(junk):
        if re.fullmatch(rb"content-length: *\d+", frame.data, re.I):
            return LINE_FRAMING.broken("the server frames messages with LSP's Content-Length headers, not lines", frame)
        if frame.data == b"{" and any(b'"jsonrpc"' in later.data for later in junk[index : index + 4]):
            return LINE_FRAMING.broken("a message is pretty-printed over several lines", *junk[index : index + 3])
    return None


def _diagnose(frame: Frame, on_stdout: bool) -> Violation:
    shown = f"'{one_line(frame.data, 80)}'"
    if not re.match(rb'(\xef\xbb\xbf)?\s*\[?\{.*"(jsonrpc|result|error)"', frame.data, re.S) or (
        on_stdout and isinstance(frame.message, dict)
    ):
        if on_stdout:
            what = shown if frame.data.strip() else "an empty line"
            return STDOUT_NOISE.broken(f"the server wrote {what} to stdout, which is not JSON-RPC", frame)
        return NOT_JSONRPC.broken(f"the server sent {shown}, which is not JSON-RPC", frame)
    try:
        text = frame.data.decode()
    except UnicodeDecodeError as error:
        return NOT_UTF8.broken(f"a message has the byte 0x{frame.data[error.start]:02x}, which is not UTF-8", frame)
    constants: list[str] = []
    try:
        json.loads(text, parse_constant=constants.append)
    except json.JSONDecodeError as error:
        if on_stdout and error.msg == "Extra data":
            return LINE_FRAMING.broken("a message is followed by more on its line, with no newline between", frame)
        return NOT_JSONRPC.broken(
            f"a message is not valid JSON ({error.msg}, at character {error.pos}): {shown}", frame
        )
    except (ValueError, RecursionError):
        pass
    if constants:
        return NOT_JSONRPC.broken(f"a message holds {constants[0]}, which JSON does not have", frame)
    if on_stdout:
        return LINE_FRAMING.broken("a message has no newline after it, so clients wait for ever", frame)
    return NOT_JSONRPC.broken(f"the server sent {shown}, which is not JSON-RPC", frame)
