"""How each era wraps a message: its `_meta` and its HTTP headers."""

import base64
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from wirelab.protocol.revisions import NEWEST_STATELESS, Feature, has
from wirelab.protocol.wire.codec import dig, encode

PREFIX = "io.modelcontextprotocol/"
PROTOCOL_VERSION = PREFIX + "protocolVersion"
CLIENT_CAPABILITIES = PREFIX + "clientCapabilities"
CLIENT_INFO = PREFIX + "clientInfo"
SERVER_INFO = PREFIX + "serverInfo"
LOG_LEVEL = PREFIX + "logLevel"
TASKS = PREFIX + "tasks"
RELATED_TASK = PREFIX + "related-task"
SUBSCRIPTION_ID = PREFIX + "subscriptionId"

WIRELAB = {"name": "wirelab", "version": "1"}

# What `list` takes: the method, and the key of the items in its result.
LISTS = {
    "tools": ("tools/list", "tools"),
    "resources": ("resources/list", "resources"),
    "templates": ("resources/templates/list", "resourceTemplates"),
    "prompts": ("prompts/list", "prompts"),
}
SKILLS = PREFIX + "skills"  # the extension's id
# What a server may ask of a client, by the capability that allows it.
ASKS = {"elicitation": "elicitation/create", "sampling": "sampling/createMessage", "roots": "roots/list"}
TASK_ENDINGS = ("completed", "failed", "cancelled")
TASK_STATUSES = ("working", "input_required", *TASK_ENDINGS)

_NAME_PARAMETER = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
_PLAIN_VALUE = re.compile(r"(?!=\?base64\?)([!-~]([ -~]*[!-~])?)?")
HEADER_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

HeaderArguments = list[tuple[str, tuple[str, ...]]]


def notification(method: str, params: Any = None) -> dict[str, Any]:
    return (
        {"jsonrpc": "2.0", "method": method}
        if params is None
        else {"jsonrpc": "2.0", "method": method, "params": params}
    )


def request(request_id: Any, method: str, params: Any = None) -> dict[str, Any]:
    message = {"jsonrpc": "2.0", "id": request_id, "method": method}
    if params is not None:
        message["params"] = params
    return message


def initialize_params(revision: str, capabilities: Mapping[str, Any]) -> dict[str, Any]:
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": WIRELAB}


def stateless_meta(capabilities: Mapping[str, Any], revision: str = NEWEST_STATELESS) -> dict[str, Any]:
    return {PROTOCOL_VERSION: revision, CLIENT_CAPABILITIES: capabilities, CLIENT_INFO: WIRELAB}


def with_tasks(capabilities: Mapping[str, Any]) -> dict[str, Any]:
    """A client's capabilities, with the tasks extension."""
    return {**capabilities, "extensions": {**capabilities.get("extensions", {}), TASKS: {}}}


def task_in(result: Any, stateless: bool) -> dict[str, Any] | None:
    """The description of the task that a call's result announces, if it announces one."""
    state = (result if dig(result, "resultType") == "task" else None) if stateless else dig(result, "task")
    return state if isinstance(state, dict) else None


def with_meta(params: Mapping[str, Any] | None, meta: Mapping[str, Any]) -> dict[str, Any]:
    """Adds `_meta` to params. Keys that the caller put there win, so that a scenario can send wrong ones."""
    if not params:
        return {"_meta": meta}
    own = params.get("_meta", meta)
    return {**params, "_meta": {**meta, **own} if own is not meta and isinstance(own, dict) else own}


def version_headers(revision: str) -> dict[str, str]:
    return {"mcp-protocol-version": revision} if has(revision, Feature.VERSION_HEADER) else {}


def routing_headers(message: Any, header_arguments: Mapping[str, HeaderArguments]) -> dict[str, str]:
    """The headers in which the stateless era repeats parts of the body, for gateways."""
    method = dig(message, "method")
    if not isinstance(method, str):
        return {}
    headers = {"mcp-method": header_value(method)}
    if method in _NAME_PARAMETER and isinstance(name := dig(message, "params", _NAME_PARAMETER[method]), str):
        headers["mcp-name"] = header_value(name)
        if method == "tools/call":
            for header, path in header_arguments.get(name, ()):
                if (value := dig(message, "params", "arguments", *path)) is not None:
                    headers[header] = header_value(value if isinstance(value, str) else encode(value).decode())
    return headers


@lru_cache(maxsize=256)
def header_value(text: str) -> str:
    if _PLAIN_VALUE.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def find_header_arguments(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The header and the path of each argument that a tool's schema marks with `x-mcp-header`."""
    properties = dig(schema, "properties")
    for name, child in properties.items() if isinstance(properties, dict) else ():
        header = dig(child, "x-mcp-header")
        if isinstance(header, str) and HEADER_TOKEN.fullmatch(header):
            yield f"mcp-param-{header.lower()}", (*path, name)
        yield from find_header_arguments(child, (*path, name))
