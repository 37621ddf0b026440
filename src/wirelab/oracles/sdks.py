"""Marks the findings that a server has from an official SDK, and not from its own code.

No server says what it is built on, so an SDK is known by the wording of the errors that the probes draw from it. A
finding is then the SDK's if it is one of that SDK's habits, and its proof is in the SDK's words too.
tests/release/test_sdks.py holds this table to the SDKs themselves.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from wirelab.protocol.rules import Violation
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame

_ANY = b""
EXPRESS_HOST_REFUSAL = b'"code":-32000,"message":"Invalid Host: '


@dataclass(frozen=True)
class _Sdk:
    signature: bytes  # a pattern for an error that only it sends
    habits: Mapping[str, bytes]  # by rule, a pattern for the offending frame


_COMMON = {"any-cursor": _ANY, "bad-input-ignored": _ANY, "batch": _ANY, "null-id": b'"message":"Parse error'}
_PYTHON = _Sdk(  # versions 1 and 2, and FastMCP, which is built on them
    rb'"message":"(Invalid request parameters","data":""|params._meta is missing the required envelope key)',
    {
        **_COMMON,
        "error-code": b'"message":"Invalid request parameters"',
        "http-500": rb'"message":"Error handling POST request"|\\ud83d',
        "missing-resource": b'"message":"(Unknown resource: |Resource not found: \')',
        "undeclared-notification": b'"notifications/message"',
        "unknown-tool": b'"text":"Unknown tool: ',
    },
)
_TYPESCRIPT = _Sdk(  # versions 1 and 2
    rb'\\"path\\": \[\\n +\\"params\\"|"message":"(MCP error -32602: |Invalid _meta envelope for protocol revision)'
    rb"|Bad Request: Unsupported protocol version[^\"]*\(supported versions: ",
    {
        **_COMMON,
        "meta-unchecked": _ANY,
        "missing-resource": b'"message":"(MCP error -32602: Resource |Resource not found: )',
        "task-lost": b"related-task",
        "task-needed": b'"text":"MCP error -32601: Tool ',
        "unknown-tool": b'"text":"MCP error -32602: Tool ',
    },
)
_EXPRESS_APP = _Sdk(EXPRESS_HOST_REFUSAL, {"traceback-leaked": b"node_modules.(body-parser|raw-body)"})


def attribution(frames: Iterable[Frame]) -> Callable[[Violation], Violation]:
    """Reads what a server sent, and gives a function that sets the `origin` of its violations."""
    replies = [frame for frame in frames if frame.direction == "received" and frame.is_reply]
    errors = b"\n".join(frame.data for frame in replies if "error" in frame.message)
    sdks = [sdk for sdk in (_PYTHON, _TYPESCRIPT, _EXPRESS_APP) if re.search(sdk.signature, errors)]
    has_own_cursors = any(dig(frame.message, "result", "nextCursor") for frame in replies)

    def attribute(violation: Violation) -> Violation:
        rule = violation.rule
        if rule.level == "fail" or (rule.id == "any-cursor" and has_own_cursors):
            return violation
        proof = b"\n".join(frame.data + (frame.exchange.body if frame.exchange else b"") for frame in violation.frames)
        is_habit = any(rule.id in sdk.habits and re.search(sdk.habits[rule.id], proof) for sdk in sdks)
        return replace(violation, origin="sdk") if is_habit else violation

    return attribute
