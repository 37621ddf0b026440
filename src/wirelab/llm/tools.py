"""An MCP server's tools as a model sees them, and a session as the tool loop's server."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import jsonschema_rs

from wirelab._util.errors import Unreachable, WirelabError
from wirelab.client.results import TOOL_ERROR, ToolResult, from_error, from_result
from wirelab.protocol.json_schema import is_too_costly
from wirelab.protocol.outcomes import METHOD_NOT_FOUND, Outcome
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.wire.codec import dig, objects

# What every provider takes as a function's name.
PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
MAX_RESULT_CHARACTERS = 50_000  # about 12,000 tokens, so that one result does not fill a model's context
MAX_PROBLEMS = 5  # enough for a model to mend its call, and short enough to be read


class ToolServer(Protocol):
    """All that the tool loop needs of an MCP client."""

    def list_tools(self) -> list[dict[str, Any]]:
        """Every tool, as `tools/list` describes it."""

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """A tool's error or a JSON-RPC error is a result; a lost connection is an exception, and ends the loop."""


@dataclass(frozen=True)
class Tool:
    name: str
    alias: str
    """The name that the model is given."""
    description: str
    schema: dict[str, Any]
    read_only: bool

    def problem_with(self, arguments: object) -> str | None:
        """Says why the arguments do not fit the tool. A schema that cannot be applied is left to its server."""
        if not isinstance(arguments, dict):
            return "the arguments are not a JSON object"
        if is_too_costly(self.schema, arguments):
            return None
        try:
            errors = list(self._validator.iter_errors(arguments))
        except ValueError:  # the schema is invalid, or points elsewhere
            return None
        places = [(".".join(map(str, error.instance_path)), error.message) for error in errors[:MAX_PROBLEMS]]
        return "; ".join(f"{place}: {message}" if place else message for place, message in places) or None

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(self.schema, offline=True)


def offer(listed: Iterable[Mapping[str, Any]]) -> dict[str, Tool]:
    """Prepares the tools of a `tools/list` result for a model, and gives them by alias."""
    named = {tool["name"]: tool for tool in listed if isinstance(tool.get("name"), str)}
    tools: dict[str, Tool] = {}
    for name, tool in named.items():
        alias = _alias(name, taken={*named, *tools})
        schema = tool.get("inputSchema")
        tools[alias] = Tool(
            name=name,
            alias=alias,
            description=str(tool.get("description") or tool.get("title") or ""),
            # OpenAI refuses an object schema without `properties`.
            schema={"type": "object", "properties": {}, **(schema if isinstance(schema, dict) else {})},
            read_only=dig(tool, "annotations", "readOnlyHint") is True,
        )
    return tools


def _alias(name: str, taken: set[str]) -> str:
    if PORTABLE_NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", plain):
        plain = f"_{plain}"
    alias = plain
    while alias in taken or len(alias) > 64:
        alias = f"{plain[:55]}_{hashlib.sha256(ascii((name, alias)).encode()).hexdigest()[:8]}"
    return alias


def result_text(result: ToolResult) -> str:
    """A result as text for the model. Binary content is named, not sent."""
    parts = [result.content] if result.content else []
    if not parts and result.structured is not None:
        parts.append(json.dumps(result.structured, ensure_ascii=False))
    parts += [_describe(block) for block in result.blocks if block.get("type") != "text"]
    text = "\n".join(parts) or "(the tool returned nothing)"
    if (extra := len(text) - MAX_RESULT_CHARACTERS) > 0:
        return f"{text[:MAX_RESULT_CHARACTERS]}\n[{extra} more characters were left out]"
    return text


def _describe(block: dict[str, Any]) -> str:
    resource = block.get("resource")
    details = resource if isinstance(resource, dict) else block
    if isinstance(details.get("text"), str):
        return str(details["text"])
    return (
        f"[{' '.join(str(part) for part in (block.get('type'), details.get('uri'), details.get('mimeType')) if part)}]"
    )


class WireTools:
    """A session as a `ToolServer`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def instructions(self) -> str | None:
        """What the server asks a client to tell its model."""
        instructions = dig(self._session.greeting.result, "instructions")
        return instructions if isinstance(instructions, str) else None

    def list_tools(self) -> list[dict[str, Any]]:
        reply = self._session.list("tools")
        if reply.outcome == Outcome.OK:
            return list(objects(dig(reply.result, "tools")))
        if dig(reply.error, "code") == METHOD_NOT_FOUND:
            return []
        if reply.outcome in (Outcome.RPC_ERROR, Outcome.INVALID):
            raise WirelabError(f"cannot list the tools: {reply.describe()}")
        raise self._lost("cannot list the tools", reply)

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        asked = {"name": name, "arguments": arguments}
        return self.result_of(name, self._session.request("tools/call", asked))

    def result_of(self, name: str, reply: Reply) -> ToolResult:
        """What a model is told of a call's ending. Raises Unreachable for one that it must not act on."""
        if reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR) and isinstance(reply.result, dict):
            return from_result(reply.result)
        if reply.outcome == Outcome.RPC_ERROR:
            return from_error(dig(reply.error, "code"), dig(reply.error, "message"))
        # Told of a time-out, a model would try again what may have run.
        if reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT):
            raise self._lost(f"the call to {name} may have run, but has no result", reply)
        return ToolResult(reply.describe(), TOOL_ERROR)

    def _lost(self, what: str, reply: Reply) -> Unreachable:
        return Unreachable(f"{what}: {reply.describe()}", self._session.transport.log())
