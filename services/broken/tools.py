"""Tool calls."""

import hmac
import json
import secrets
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from services.broken import catalog
from services.broken.exchange import Exchange, Json, RpcError
from services.broken.faults import die_if, on

_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "number": (int, float), "integer": (int,)}
_STATE = secrets.token_hex(16)
_notes: deque[str] = deque(maxlen=1000)
_labels: dict[object, str] = {}
has_run = False


def call(exchange: Exchange) -> Json:
    global has_run
    name, arguments = exchange.params.get("name"), exchange.params.get("arguments", {})
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise RpcError(-32602, "tools/call takes a name and an object of arguments")
    if on("arguments-required") and "arguments" not in exchange.params:
        raise RpcError(-32603, "Cannot read properties of undefined")
    tool = next((tool for tool in catalog.tools() if tool["name"] == name), None)
    if tool is None:
        if on("unknown-tool-succeeds"):
            return _text("done")
        if on("unknown-tool-is-error"):
            return _failure(f"Unknown tool: {name}")
        raise RpcError(-32602, f"Unknown tool: {name}")
    if problem := _problem(tool["inputSchema"], arguments):
        die_if("bad-arguments-fatal")
        return _text("done") if on("arguments-unchecked") and "outputSchema" not in tool else _failure(problem)
    has_run = True
    _side_effects(exchange, name)
    return _HANDLERS[name.removeprefix("small ").removeprefix("small.")](exchange, arguments)


def _problem(schema: Json, arguments: Json) -> str | None:
    for name, wanted in schema["properties"].items():
        if name not in arguments:
            if name in schema["required"]:
                return f"Missing argument: {name}"
        elif type(arguments[name]) not in _TYPES[wanted["type"]]:
            return f"Argument {name} must be of type {wanted['type']}"
        elif "minimum" in wanted and not wanted["minimum"] <= arguments[name] <= wanted["maximum"]:
            return f"Argument {name} must be from {wanted['minimum']} to {wanted['maximum']}"
    return None


def _side_effects(exchange: Exchange, name: str) -> None:
    if on("log-during-call"):
        sys.stdout.write(f"Calling {name}\n")
        sys.stdout.flush()
    if on("stray-cancel"):
        exchange.notify("notifications/cancelled", {"requestId": exchange.id})
    if on("log-on-two-streams") and not exchange.stateless:
        exchange.log("error", "Something to copy")
    if on("change-without-listen" if exchange.stateless else "unasked-list-changed"):
        exchange.notify("notifications/tools/list_changed", {})
    if on("unasked-update") and not exchange.stateless:
        exchange.notify("notifications/resources/updated", {"uri": "broken://greeting"})
    if on("stateless-server-request") and exchange.stateless:
        exchange.send({"jsonrpc": "2.0", "id": secrets.token_hex(4), "method": "ping"})
    exchange.log("info", f"Calling {name}")


def _text(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": "false" if on("is-error-is-text") else False}


def _failure(text: str) -> Json:
    if on("leaks-traceback"):
        text = f'Traceback (most recent call last):\n  File "/srv/app/tools.py", line 7, in run\nValueError: {text}'
    return _text(text) | {"isError": True}


def _add(exchange: Exchange, arguments: Json) -> Json:
    total: Any = arguments["a"] + arguments["b"]
    if abs(total) == float("inf"):
        return _failure("The sum is too large")
    structured = {"sum": str(total) if on("output-mistyped") else float("nan") if on("nan-output") else total}
    result = _text(json.dumps(structured))
    if on("output-without-text"):
        result["content"] = []
    return result if on("output-missing") else result | {"structuredContent": structured}


def _fail(exchange: Exchange, arguments: Json) -> Json:
    if on("tool-hangs"):
        exchange.pause(None)
    if exchange.stateless and (on("unknown-result-type") or on("unagreed-task")):
        return _text("done") | {"resultType": "task" if on("unagreed-task") else "banana"}
    if on("tool-error-hidden"):
        raise RpcError(-32603, "Internal error")
    return _text("Error: it failed") if on("error-not-flagged") else _failure("This tool always fails")


def _slow(exchange: Exchange, arguments: Json) -> Json:
    if on("optional-needed") and "label" not in arguments:
        return _failure("KeyError: 'label'")
    others = [each for each in list(exchange.peer.running.values()) if each.params.get("name") == "slow"]
    if on("refuses-when-busy") and others[1:]:
        return _failure("The database is locked")
    steps, label = arguments.get("steps", 3), arguments.get("label", "done")
    slot = exchange.id if on("crossed-replies") else exchange.peer if on("swapped-replies") else None
    if slot is not None:
        _labels[slot] = label
    for step in range(1, steps + 1):
        exchange.pause(arguments.get("seconds", 0.6) / steps)
        if not on("buffered-stream"):
            report_progress(exchange, steps - step if on("progress-backwards") else step, steps)
    if on("buffered-stream"):
        for step in range(1, steps + 1):
            report_progress(exchange, step, steps)
    return _text(str(_labels.get(slot, label)))


def report_progress(exchange: Exchange, progress: int, total: int) -> None:
    if "progressToken" in exchange.meta:
        token = "job-1" if on("progress-wrong-token") else exchange.meta["progressToken"]
        total = 1 if on("progress-over-total") else total
        exchange.notify("notifications/progress", {"progressToken": token, "progress": progress, "total": total})


def _picture(exchange: Exchange, arguments: Json) -> Json:
    if on("audio-too-early"):
        return {"content": [{"type": "audio", "mimeType": "audio/wav", "data": catalog.SILENCE}]}
    return {"content": [{"type": "image", "mimeType": "image/png", "data": catalog.pixel()}]}


def _remember(exchange: Exchange, arguments: Json) -> Json:
    global _notes
    if on("lost-writes"):
        copy = _notes.copy()
        time.sleep(0.03)
        _notes = copy
    _notes.append(arguments["note"][:1000])
    return _text("remembered")


def _confirm(exchange: Exchange, arguments: Json) -> Json:
    form: Json = {"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}
    if on("nested-form") or on("password-form"):
        form["properties"] |= {"address": {"type": "object"}} if on("nested-form") else {"password": {"type": "string"}}
    question: Json = {"method": "elicitation/create", "params": {"message": "Are you sure?", "requestedSchema": form}}
    if on("unanswered-tool-use") and "sampling" in exchange.client_capabilities:
        use = {"role": "assistant", "content": {"type": "tool_use", "id": "use-1", "name": "ask", "input": {}}}
        question = {"method": "sampling/createMessage", "params": {"messages": [use], "maxTokens": 10}}
    modes = exchange.client_capabilities.get("elicitation")
    able = isinstance(modes, dict) and ("form" in modes or "url" not in modes) and exchange.revision >= "2025-06-18"
    if not able and not on("ignores-client-capabilities"):
        if exchange.stateless:
            raise RpcError(-32021, "This tool needs elicitation", {"requiredCapabilities": {"elicitation": {}}})
        return _failure("This tool needs elicitation")
    if not exchange.stateless:
        answer = exchange.ask(question).get("result")
    elif on("empty-input-required"):
        return {"resultType": "input_required"}
    elif not isinstance(responses := exchange.params.get("inputResponses"), dict) or (
        on("asks-again") and responses.get("sure") == {"action": "decline"}
    ):
        return {"resultType": "input_required", "inputRequests": {"sure": question}, "requestState": _STATE}
    elif on("state-unchecked") or hmac.compare_digest(ascii(exchange.params.get("requestState")), ascii(_STATE)):
        answer = responses.get("sure")
    else:
        raise RpcError(-32602, "Invalid requestState")
    return _text(str(answer.get("action"))) if isinstance(answer, dict) else _failure("The client gave no answer")


_HANDLERS: dict[str, Callable[[Exchange, Json], Json]] = {
    "echo": lambda _, arguments: _text("[object Object]" if on("object-as-text") else arguments["text"]),
    "add": _add,
    "slow": _slow,
    "fail": _fail,
    "picture": _picture,
    "remember": _remember,
    "recall": lambda *_: _text(json.dumps(list(_notes), ensure_ascii=False)),
    "confirm": _confirm,
    "route": lambda _, arguments: _text(arguments["region"]),
}
