"""Rules on the names, descriptions and schemas of listed tools."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from wirelab._util.text import json_type, one_line, show_json
from wirelab.protocol import json_schema
from wirelab.protocol.revisions import Feature
from wirelab.protocol.rules.base import Rule, RuleFamily, Violation
from wirelab.protocol.rules.conversation import Conversation
from wirelab.protocol.wire.codec import objects
from wirelab.protocol.wire.envelopes import HEADER_TOKEN

family = RuleFamily("Tool definitions")

TOOL_SCHEMA = family.rule(
    "tool-schema",
    "fail",
    "`inputSchema` and `outputSchema` are valid JSON Schemas of the type `object`.",
    "Tools: Tool",
    "Correct the schema: a client that meets one bad schema may drop every tool.",
)
SCHEMA_TOO_COSTLY = family.variant(
    TOOL_SCHEMA,
    "fail",
    "A schema's references do not fan out so far that validating it hangs a client.",
    "",
    "Refer to each definition once, or flatten the schema.",
)
SCHEMA_CONTRADICTS = family.rule(
    "schema-contradicts",
    "warn",
    "A schema defines what it requires, some value fits it, and so do its defaults.",
    "",
    "Make `required`, `default`, `enum` and the limits agree with the properties.",
)
SCHEMA_PORTABILITY = family.rule(
    "schema-portability",
    "warn",
    "An `inputSchema` avoids what LLM providers and clients reject.",
    "",
    "Give arrays `items`, keep oneOf, anyOf and allOf below the top level and $ref within the schema, "
    "leave out empty enum values, tuples and recursion, name arguments like tools, "
    "and write patterns as JavaScript reads them.",
)
TOOL_NAME = family.rule(
    "tool-name",
    "warn",
    "A tool's name has 1 to 128 letters, digits, `_`, `-` or `.`.",
    "Tools: Tool Names",
    "Rename the tool, and put the display name in `title`.",
)
TOOL_NAME_UNPORTABLE = family.variant(
    TOOL_NAME, "warn", "A tool's name is one that LLM providers take: 1 to 64 letters, digits, `_` or `-`.", ""
)
TOOL_DESCRIPTION = family.rule(
    "tool-description",
    "warn",
    "A tool has a description.",
    "",
    "Describe the tool: models choose by it, and some providers refuse a tool without one.",
)
HEADER_ANNOTATION = family.rule(
    "header-annotation",
    "fail",
    "`x-mcp-header` is a unique header name on a string, integer or boolean argument.",
    "Streamable HTTP: Custom Headers from Tool Parameters",
    "Correct or remove the annotation: clients must drop such a tool.",
)

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_FOREIGN_REGEX = re.compile(r"(?<!\\)(\(\?(P<|[aimsx]+\))|\\[AZz])")
_LIMITS = (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"))
_LONGEST_ENUM = 1000  # OpenAI's limit on the values of a schema's enums
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@family.judge
def judge(conversation: Conversation) -> Iterator[Violation]:
    seen: set[str] = set()
    for _, frame, result in conversation.results("tools/list"):
        for tool in objects(result.get("tools")):
            if (spelling := repr(tool)) not in seen:
                seen.add(spelling)
                for rule, text in _flaws(tool, conversation):
                    name = str(tool.get("name"))
                    yield rule.broken(f"the tool '{one_line(name, 80)}' {text}", frame, tool=name)


def _flaws(tool: dict[str, Any], conversation: Conversation) -> Iterator[tuple[Rule, str]]:
    if isinstance(name := tool.get("name"), str) and not _PORTABLE_NAME.fullmatch(name):
        if conversation.has(Feature.TOOL_NAMES) and not _NAME.fullmatch(name):
            yield TOOL_NAME, "has a name that the specification advises against, and LLM providers reject"
        else:
            yield TOOL_NAME_UNPORTABLE, "has a name that is legal, but that LLM providers reject"
    if tool.get("description", "") == "":
        yield TOOL_DESCRIPTION, "has no description"
    output = tool.get("outputSchema") if conversation.has(Feature.STRUCTURED_OUTPUT) else None
    if any(map(json_schema.is_too_costly, (output, tool.get("inputSchema")))):
        yield SCHEMA_TOO_COSTLY, f"cannot be judged, as {json_schema.TOO_COSTLY}"
        return
    if output is not None and (why := _invalid(output, conversation, any_type=conversation.stateless)):
        yield TOOL_SCHEMA, f"has an outputSchema that {why}"
    if "inputSchema" not in tool:
        return
    schema = tool["inputSchema"]
    if why := _invalid(schema, conversation):
        yield TOOL_SCHEMA, f"has an inputSchema that {why}"
        return
    yield from ((SCHEMA_CONTRADICTS, text) for text in _contradictions(schema))
    yield from ((SCHEMA_PORTABILITY, text) for text in _unportable(schema))
    if conversation.stateless:
        yield from ((HEADER_ANNOTATION, text) for text in _bad_headers(schema))


def _invalid(schema: Any, conversation: Conversation, any_type: bool = False) -> str | None:
    if not isinstance(schema, dict):
        return f"is {show_json(schema, 60)}, not an object"
    if schema.get("type") != "object" and not any_type:
        return 'lacks "type": "object"'
    # Earlier revisions name no dialect, so a schema that names none may be in either of the two in use.
    is_known = "$schema" in schema or conversation.has(Feature.DEFAULT_DIALECT)
    if (why := _breaks_dialect(schema)) and (is_known or _breaks_dialect(schema | {"$schema": _DRAFT_7})):
        return f"is not valid JSON Schema: {why}"
    nodes = list(json_schema.walk(schema))
    if not any("$id" in node for _, node in nodes[1:]):
        for path, node in nodes:
            reference = node.get("$ref")
            if (
                isinstance(reference, str)
                and reference.startswith("#/")
                and json_schema.lookup(schema, reference) is None
            ):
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
    for path, node in json_schema.walk(schema):
        where = one_line(path) or "the top"
        combined = node.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"} or re.search(r"Of/\d+$", path)
        if (node.get("properties") or not path) and not combined:
            for name in set(json_schema.required(node)) - json_schema.properties(node).keys():
                yield f"requires '{one_line(name)}' at {where}, and does not define it"
        if crossed := next((pair for pair in _LIMITS if _exceeds(*map(node.get, pair))), None):
            yield f"has a {crossed[0]} above its {crossed[1]} at {where}, which no value fits"
        elif isinstance(values := node.get("enum"), list) and all(_mistyped(node, value) for value in values):
            yield f"has an enum at {where} with no value of its own type"
        # A null default is how several SDKs write "none".
        elif node.get("default") is not None and "$ref" not in repr(node) and json_schema.misfit(node, node["default"]):
            yield f"has the default {show_json(node['default'], 60)} at {where}, which its own schema refuses"


def _exceeds(low: Any, high: Any) -> bool:
    return json_schema.is_number(low) and json_schema.is_number(high) and low > high


def _mistyped(node: dict[str, Any], value: Any) -> bool:
    declared = node.get("type")
    return isinstance(declared, str) and declared.replace("integer", "number") != json_type(value).replace(
        "integer", "number"
    )


def _unportable(schema: dict[str, Any]) -> Iterator[str]:
    for name in json_schema.properties(schema):
        if not _ARGUMENT.fullmatch(name):
            yield f"has the argument '{one_line(name, 80)}', whose name LLM providers reject"
    for key in sorted(schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}):
        yield f"has {key} at the top of its inputSchema, which LLM providers reject"
    for path, node in json_schema.walk(schema):
        if node.get("type") == "array" and not node.keys() & {"items", "prefixItems", "$ref"}:
            yield f"has an array with no items at {one_line(path)}, which LLM providers reject"
        if isinstance(node.get("items"), list):
            yield f"has a list of schemas as items at {one_line(path)}, which LLM providers reject"
        if isinstance(values := node.get("enum"), list) and ("" in values or len(values) > _LONGEST_ENUM):
            what = 'with "" in it' if "" in values else f"of {len(values):,} values"
            yield f"has an enum {what} at {one_line(path)}, for which an LLM provider rejects every tool"
        for name in [name for name, child in json_schema.properties(node).items() if isinstance(child, bool)][:1]:
            yield f"has a boolean as the schema of '{one_line(name, 80)}', which clients and LLM providers reject"
        if isinstance(target := node.get("$ref"), str) and f"#{path}".startswith(f"{target}/"):
            yield f"has a $ref at {one_line(path)} to a schema that holds it, which some LLM providers reject"
        if isinstance(node.get("$ref"), str) and not node["$ref"].startswith("#"):
            yield f"has a $ref to {show_json(node['$ref'])}, which clients do not fetch"
        if isinstance(pattern := node.get("pattern"), str) and (
            _FOREIGN_REGEX.search(pattern) or not _compiles(pattern)
        ):
            yield f"has the pattern {show_json(pattern, 60)} at {one_line(path)}, which JavaScript clients cannot use"


def _compiles(pattern: str) -> bool:
    try:
        return jsonschema_rs.validator_for({"format": "regex"}, validate_formats=True).is_valid(pattern)
    except ValueError:
        return False


def _bad_headers(schema: dict[str, Any]) -> Iterator[str]:
    names: set[str] = set()
    reachable = {id(node) for node in _arguments(schema)}
    for path, node in json_schema.walk(schema):
        if "x-mcp-header" not in node:
            continue
        name = node["x-mcp-header"]
        lead = f"has x-mcp-header {show_json(name)} at {one_line(path)}"
        if not isinstance(name, str) or not HEADER_TOKEN.fullmatch(name):
            yield f"{lead}, which is not a header name"
        elif name.lower() in names:
            yield f"{lead}, which it uses twice"
        elif id(node) not in reachable or any(kind in _types(node) for kind in ("object", "array", "number")):
            yield f"{lead}, which is not a plain string, integer or boolean argument"
        names.add(str(name).lower())


def _arguments(schema: Any) -> Iterator[Any]:
    """The schemas that are reached through `properties` alone."""
    for child in json_schema.properties(schema).values():
        yield child
        yield from _arguments(child)


def _types(node: dict[str, Any]) -> list[Any]:
    return kinds if isinstance(kinds := node.get("type"), list) else [kinds]
