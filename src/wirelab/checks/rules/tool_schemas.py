"""Tool definitions"""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from wirelab.checks import schemas
from wirelab.checks.rules.base import Rule, Violation
from wirelab.checks.rules.conversation import Conversation
from wirelab.text import one_line, show_json
from wirelab.wire.codec import objects

TOOL_SCHEMA = Rule(
    "tool-schema",
    "fail",
    "`inputSchema` and `outputSchema` are valid JSON Schemas of the type `object`.",
    "Tools: Tool",
    "Correct the schema: a client that meets one bad schema may drop every tool.",
)
SCHEMA_CONTRADICTS = Rule(
    "schema-contradicts",
    "warn",
    "A schema defines what it requires, and its defaults fit it.",
    "Tools: Tool",
    "Make `required`, `default` and `enum` agree with the properties.",
)
SCHEMA_PORTABILITY = Rule(
    "schema-portability",
    "warn",
    "An `inputSchema` avoids what LLM providers and clients reject.",
    "Tools: Tool",
    "Give arrays `items`, keep oneOf, anyOf and allOf below the top level, and keep $ref within the schema.",
)
TOOL_NAME = Rule(
    "tool-name",
    "warn",
    "A tool's name has 1 to 64 letters, digits, `_` or `-`.",
    "Tools: Tool Names",
    "Rename the tool, and put the display name in `title`.",
)
TOOL_DESCRIPTION = Rule(
    "tool-description",
    "warn",
    "A tool has a description.",
    "Tools: Tool",
    "Describe the tool: models choose by it, and some providers refuse a tool without one.",
)
HEADER_ANNOTATION = Rule(
    "header-annotation",
    "fail",
    "`x-mcp-header` is a unique header name on a string, integer or boolean argument.",
    "Streamable HTTP: Custom Headers from Tool Parameters",
    "Correct or remove the annotation: clients must drop such a tool.",
)

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def judge(conversation: Conversation) -> Iterator[Violation]:
    seen: set[str] = set()
    for _, frame, result in conversation.results("tools/list"):
        for tool in objects(result.get("tools")):
            if (spelling := repr(tool)) not in seen:
                seen.add(spelling)
                for rule, text in _flaws(tool, conversation.stateless):
                    yield rule.broken(f"the tool '{one_line(str(tool.get('name')), 80)}' {text}", frame)


def _flaws(tool: dict[str, Any], stateless: bool) -> Iterator[tuple[Rule, str]]:
    if isinstance(tool.get("name"), str) and not _NAME.fullmatch(tool["name"]):
        yield TOOL_NAME, "has a name that LLM providers reject"
    if tool.get("description", "") == "":
        yield TOOL_DESCRIPTION, "has no description"
    if tool.get("outputSchema") is not None and (why := _invalid(tool["outputSchema"], any_type=stateless)):
        yield TOOL_SCHEMA, f"has an outputSchema that {why}"
    if "inputSchema" not in tool:
        return
    schema = tool["inputSchema"]
    if why := _invalid(schema, any_type=False):
        yield TOOL_SCHEMA, f"has an inputSchema that {why}"
        return
    yield from ((SCHEMA_CONTRADICTS, text) for text in _contradictions(schema))
    yield from ((SCHEMA_PORTABILITY, text) for text in _unportable(schema))
    if stateless:
        yield from ((HEADER_ANNOTATION, text) for text in _bad_headers(schema))


def _invalid(schema: Any, any_type: bool) -> str | None:
    if not isinstance(schema, dict):
        return f"is {show_json(schema, 60)}, not an object"
    if schema.get("type") != "object" and not any_type:
        return 'lacks "type": "object"'
    # Earlier revisions name no dialect, so a schema that names none may be in either of the two in use.
    if (why := _breaks_dialect(schema)) and ("$schema" in schema or _breaks_dialect(schema | {"$schema": _DRAFT_7})):
        return f"is not valid JSON Schema: {why}"
    nodes = list(schemas.walk(schema))
    if not any("$id" in node for _, node in nodes[1:]):
        for path, node in nodes:
            reference = node.get("$ref")
            if isinstance(reference, str) and reference.startswith("#/") and schemas.lookup(schema, reference) is None:
                return f"has a $ref to {show_json(reference)} at {one_line(path)}, which leads nowhere"
    return None


def _breaks_dialect(schema: dict[str, Any]) -> str | None:
    if "json-schema.org" not in str(schema.get("$schema", _DRAFT_7)):
        return None
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        return one_line(f"/{'/'.join(map(str, error.instance_path))} is {show_json(error.instance, 60)}")
    except (ValueError, jsonschema_rs.ReferencingError):
        pass
    return None


def _contradictions(schema: dict[str, Any]) -> Iterator[str]:
    for path, node in schemas.walk(schema):
        where = one_line(path) or "the top"
        combined = node.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"} or re.search(r"Of/\d+$", path)
        if (node.get("properties") or not path) and not combined:
            for name in set(schemas.required(node)) - schemas.properties(node).keys():
                yield f"requires '{one_line(name)}' at {where}, and does not define it"
        if node.get("enum") == []:
            yield f"has an empty enum at {where}, which no value fits"
        # A null default is how several SDKs write "none".
        elif node.get("default") is not None and "$ref" not in repr(node) and schemas.misfit(node, node["default"]):
            yield f"has the default {show_json(node['default'], 60)} at {where}, which its own schema refuses"


def _unportable(schema: dict[str, Any]) -> Iterator[str]:
    for key in sorted(schema.keys() & {"oneOf", "anyOf", "allOf"}):
        yield f"has {key} at the top of its inputSchema, which LLM providers reject"
    for path, node in schemas.walk(schema):
        if node.get("type") == "array" and not node.keys() & {"items", "prefixItems", "$ref"}:
            yield f"has an array with no items at {one_line(path)}, which LLM providers reject"
        if isinstance(node.get("$ref"), str) and not node["$ref"].startswith("#"):
            yield f"has a $ref to {show_json(node['$ref'])}, which clients do not fetch"


def _bad_headers(schema: dict[str, Any]) -> Iterator[str]:
    names: set[str] = set()
    for path, node in schemas.walk(schema):
        if "x-mcp-header" not in node:
            continue
        name = node["x-mcp-header"]
        lead = f"has x-mcp-header {show_json(name)} at {one_line(path)}"
        if not isinstance(name, str) or not _HEADER.fullmatch(name):
            yield f"{lead}, which is not a header name"
        elif name.lower() in names:
            yield f"{lead}, which it uses twice"
        elif node.get("type") in ("object", "array", "number") or not re.fullmatch(r"(/properties/[^/]*)+", path):
            yield f"{lead}, which is not a plain string, integer or boolean argument"
        names.add(str(name).lower())
