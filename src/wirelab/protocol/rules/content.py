"""Rules on the shape of messages, and on the results of tools."""

import re
from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line
from wirelab.protocol import json_schema
from wirelab.protocol.revisions import Feature, has, is_stateless
from wirelab.protocol.rules.base import Flaw, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.rules.tool_schemas import SCHEMA_TOO_COSTLY
from wirelab.protocol.wire import shapes
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.frames import Frame
from wirelab.values.paths import path_of

family = RuleFamily("Results and content")

MESSAGE_SHAPE = family.rule(
    "message-shape",
    "fail",
    "A message has the fields and types that its revision defines.",
    "Schema reference",
    "Correct the field that is named.",
)
NULL_FIELD = family.rule(
    "null-field",
    "fail",
    "An optional field is left out, not null.",
    "Schema reference",
    "Omit empty fields when serializing: clients that validate reject the whole message.",
)
OUTPUT_SCHEMA = family.rule(
    "output-schema",
    "fail",
    "A tool with an `outputSchema` returns `structuredContent` that fits it.",
    "Tools: Output Schema",
    "Return structuredContent that fits the schema, or set isError.",
)
STRUCTURED_ONLY = family.rule(
    "structured-only",
    "warn",
    "`structuredContent` comes with `content` too.",
    "Tools: Structured Content",
    "Add the same JSON as a text block: many clients show a model nothing else.",
)
SAYS_NOTHING = family.rule(
    "says-nothing",
    "warn",
    "A tool's error has a message, and its text is not an object's default spelling.",
    "",
    "Await and serialize the value, and say what went wrong: the text is all that a model sees.",
)

_OPTIONAL = frozenset(
    {"nextCursor", "description", "title", "mimeType", "annotations", "outputSchema", "arguments", "required"}
    | {"isError", "instructions", "size", "icons", "_meta", "total", "hasMore", "listChanged", "subscribe"}
    | {"tools", "resources", "prompts", "logging", "completions", "experimental", "execution", "text", "blob"}
    | {"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint", "audience", "priority"}
)
# Where the protocol's own objects are; anything else may be the server's data.
PROTOCOL_OBJECTS = frozenset(
    {"tools", "resources", "resourceTemplates", "prompts", "arguments", "content", "contents", "messages", "resource"}
    | {"capabilities", "serverInfo", "annotations", "completion"}
)
_JUDGED_ELSEWHERE = re.compile(r'"(resultType|ttlMs|cacheScope)" is a required')
_UNSERIALIZED = re.compile(r"\[object (Object|Promise)\]|<[\w.<> ]{1,200} at 0x[0-9a-fA-F]+>")
_MOST_COMPLETIONS = 100  # the specification's limit


@family.reply_judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    revision = conversation.revision
    if is_stateless(revision) and not conversation.stateless:
        return
    for message in conversation.initiated:
        role: shapes.Role = "request" if message.is_request else "notification"
        yield from _shape(role, message.method, revision, message.body, message.frame)
    output_schemas = {**conversation.output_schemas}
    for request, frame, result in conversation.outcomes:
        if not shapes.is_known("result", request.method, revision):
            continue
        flaws = list(_shape("result", request.method, revision, result, frame))
        yield from flaws or _nulls(request.method, result, frame)
        if request.method == "tools/list":
            output_schemas |= {str(tool.get("name")): tool.get("outputSchema") for tool in objects(result.get("tools"))}
        elif request.method == "tools/call" and not flaws and "content" in result:
            name = str(request.param("name"))
            schema = output_schemas.get(name) if has(revision, Feature.STRUCTURED_OUTPUT) else None
            for rule, cause, text in (*_text(result), *_output(result, schema)):
                text = f"the tool '{one_line(name)}' {text}"
                yield rule.broken(text, request.frame, frame, cause=cause, tool=name)
        elif (
            not flaws and isinstance(values := dig(result, "completion", "values"), list) and values[_MOST_COMPLETIONS:]
        ):
            text = f"a completion has {len(values)} values, and may have at most {_MOST_COMPLETIONS}"
            yield MESSAGE_SHAPE.broken(text, frame, cause="values")


def _shape(role: shapes.Role, method: str, revision: str, value: Any, frame: Frame) -> Iterator[Violation]:
    for flaw in shapes.flaws(role, method, revision, value):
        in_schema = flaw.path[:1] == ("tools",) and flaw.path[2:3] in (("inputSchema",), ("outputSchema",))
        in_envelope = role != "result" and (flaw.path[:1] == ("jsonrpc",) or '"jsonrpc"' in flaw.message)
        in_token = flaw.path[-1:] == ("progressToken",) or '"progressToken"' in flaw.message
        if not (in_schema or in_envelope or in_token or _JUDGED_ELSEWHERE.match(flaw.message)):
            where = one_line(path_of(flaw.path, role))
            text = f"the {one_line(method)} {role} breaks the {revision} schema at {where}: {flaw.message}"
            field = next((part for part in reversed(flaw.path) if isinstance(part, str)), flaw.message)
            yield MESSAGE_SHAPE.broken(text, frame, cause=field, subject=f"{method} {field}")
            return


def _nulls(method: str, result: dict[str, Any], frame: Frame) -> Iterator[Violation]:
    def search(node: dict[str, Any], path: str) -> Iterator[str]:
        for key, value in node.items():
            if value is None and key in _OPTIONAL:
                yield f"{path}.{key}"
            elif key in PROTOCOL_OBJECTS and isinstance(value, dict):
                yield from search(value, f"{path}.{key}")
            elif key in PROTOCOL_OBJECTS:
                for index, item in enumerate(objects(value)):
                    yield from search(item, f"{path}.{key}[{index}]")

    if b"null" in frame.data and (path := next(search(result, "result"), None)):
        yield NULL_FIELD.broken(
            f"the {method} reply has null at {path}, which the schema does not allow",
            frame,
            subject=f"{method} {path.rpartition('.')[2]}",
        )


def _text(result: dict[str, Any]) -> Iterator[Flaw]:
    blocks = objects(result["content"])
    texts = [str(block.get("text")) for block in blocks if block.get("type") == "text"]
    if spelling := next(filter(_UNSERIALIZED.fullmatch, texts), None):
        yield SAYS_NOTHING, "", f"returned the text '{one_line(spelling)}'"
    elif result.get("isError") and len(texts) == len(blocks) and not (any(texts) or result.get("structuredContent")):
        yield SAYS_NOTHING, "error", "reported an error with no message"


def _output(result: dict[str, Any], schema: Any) -> Iterator[Flaw]:
    if result.get("isError") is True:
        return
    if isinstance(schema, dict) and "structuredContent" not in result:
        yield OUTPUT_SCHEMA, "", "has an outputSchema and returned no structuredContent"
    elif isinstance(schema, dict) and (why := json_schema.misfit(schema, result["structuredContent"])):
        if why != json_schema.TOO_COSTLY:
            yield OUTPUT_SCHEMA, "", f"returned structuredContent that breaks its outputSchema: {one_line(why)}"
        elif not json_schema.is_too_costly(schema):  # else the listing has shown it
            yield SCHEMA_TOO_COSTLY, "", f"has a result that cannot be judged, as {why}"
    # An SDK wraps an empty list or None as {"result": ...}, and has no text to give for it.
    elif not result["content"] and isinstance(data := result.get("structuredContent"), dict) and any(data.values()):
        yield STRUCTURED_ONLY, "", "returned structuredContent and empty content"
