"""What each SDK says for its own part: of an exception, a broken result and a bad argument, and which faults it has.

No server says what it is built on, so an SDK is known by its wording, which each entry takes from that SDK's source.
tests/release/test_sdks.py holds the Python and TypeScript entries to the SDKs themselves.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from wirelab.protocol.rules import Violation
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame

EXPRESS_HOST_REFUSAL = b'"code":-32000,"message":"Invalid Host: '


@dataclass(frozen=True)
class Habit:
    """A rule that an SDK breaks, whatever is built on it."""

    proof: bytes = b""  # a pattern for the offending frames
    fix: str = ""  # what the author can do instead
    stdio_causes: tuple[str, ...] = ()  # a failure is put down to the SDK only on stdio, and with one of these causes


@dataclass(frozen=True)
class Sdk:
    """The first four are patterns for the start of an error's text."""

    name: str
    withheld: str = ""  # all that it says of an exception whose message it keeps to itself
    broken_result: str = ""
    bad_argument: str = ""
    wrapping: str = ""  # what it puts before an exception's message
    refusal: str = ""  # how an author gives the client a reason
    validates: bool = True  # if not, arguments that it cannot convert get `withheld` as well
    signature: bytes = b""  # a pattern for an error that only it sends to the probes of `check`
    habits: Mapping[str, Habit] = field(default_factory=dict)  # by rule


_COMMON = {"any-cursor": Habit(), "bad-input-ignored": Habit(), "batch": Habit()}
_NULL_ID = {"null-id": Habit(b'"message":"Parse error')}
_GO_ENDS_SESSION = Habit(
    fix="Go's SDK ends a stdio session at a line that it cannot read, or that has a space after it. Give "
    "mcp.IOTransport a reader that trims each line and drops those that are no message, or use --baseline.",
    stdio_causes=("malformed input", "a request with escapes and spaces in its JSON"),
)
_RUST_NEEDS_INITIALIZE = Habit(
    fix="Rust's SDK fails in `serve` unless the first request is initialize. Call it again, or use --baseline.",
    stdio_causes=("a request before initialize",),
)
SDKS = (
    Sdk(
        "Python",  # versions 1 and 2; FastMCP is built on them, and has their habits
        withheld=r"Error (executing tool|rendering prompt|creating resource from template|reading resource) \S+(?<!:)",
        broken_result=r"Output validation error|\d+ validation errors? for \w+Output\b",
        bad_argument=r"Input validation error|\d+ validation errors? for \w+Arguments\b",
        wrapping=r"Error (executing tool|rendering prompt|reading resource|creating resource from template)( \S+)?: ",
        refusal="raise ToolError",
        signature=rb'"message":"(Invalid request parameters","data":""|params._meta is missing the required envelope)',
        habits={
            **_COMMON,
            **_NULL_ID,
            "error-code": Habit(b'"message":"Invalid request parameters"'),
            "http-500": Habit(rb'"message":"Error handling POST request"|\\ud83d'),
            "missing-resource": Habit(b'"message":"(Unknown resource: |Resource not found: \')'),
            "undeclared-notification": Habit(b'"notifications/message"'),
            "unknown-tool": Habit(b'"text":"Unknown tool: '),
        },
    ),
    Sdk(
        "FastMCP",
        withheld=r"Error calling tool '\S+'",
        broken_result=r"structured_content must be a dict or None",
        bad_argument=r"\d+ validation errors? for call\[",
        wrapping=r"Error calling tool '\S+': ",
        refusal="raise ToolError",
    ),
    Sdk(
        "TypeScript",  # versions 1 and 2
        broken_result=r"Output validation error|Invalid structured content|Invalid tools/call result"
        r"|Tool \S+ has an output schema but no structured",
        bad_argument=r"Input validation error|Invalid arguments for (tool|prompt) ",
        wrapping=r"MCP error -?\d+: |Tool '\S+' execution failed: ",
        signature=rb'\\"path\\": \[\\n +\\"params\\"|"message":"(MCP error -32602: |Invalid _meta envelope for )'
        rb"|Bad Request: Unsupported protocol version[^\"]*\(supported versions: ",
        habits={
            **_COMMON,
            **_NULL_ID,
            "meta-unchecked": Habit(),
            "missing-resource": Habit(b'"message":"(MCP error -32602: Resource |Resource not found: )'),
            "task-lost": Habit(b"related-task"),
            "task-needed": Habit(b'"text":"MCP error -32601: Tool '),
            "unknown-tool": Habit(b'"text":"MCP error -32602: Tool '),
        },
    ),
    Sdk(
        "TypeScript's Express app",
        signature=EXPRESS_HOST_REFUSAL,
        habits={"traceback-leaked": Habit(b"node_modules.(body-parser|raw-body)")},
    ),
    Sdk(
        "Go",  # it does not recover from a panic, which so ends the server
        broken_result=r"marshaling output: |validating tool output: ",
        bad_argument=r'(invalid params: )?validating "arguments": ',
        signature=rb'"message":"(handling \S+: invalid params: unmarshaling |duplicate ."initialize." received)',
        habits={
            **_COMMON,
            "crash": _GO_ENDS_SESSION,
            "error-code": Habit(b'"code":0,'),
            "missing-resource": Habit(b'"message":"Resource not found"'),
        },
    ),
    Sdk(
        "mark3labs",  # it sends any error that a handler returns as -32603
        broken_result=r"output schema validation failed: ",
        bad_argument=r'input schema validation failed: |failed to bind arguments: |required argument "\S+" not found',
        signature=rb'"message":"unparsable \S+ request: ',
        habits={**_COMMON, **_NULL_ID},
    ),
    Sdk(
        "Java",  # it sends any exception as -32603, with its message
        broken_result=r"Tool \(\S+\) output validation failed: |Response missing structured content",
        bad_argument=r"Tool \(\S+\) input validation failed: ",
    ),
    Sdk(
        "Spring AI",  # it gives the exception's message, and on a second line that of its root cause
        withheld=r"(null|Error invoking method: \S+)\r?\nnull",
        wrapping=r"Error invoking method: (\S+\r?\n)?|(?P<line>[^\r\n]+)\r?\n(?=(?P=line)$)",
        refusal="throw an exception that has a message",
    ),
    Sdk(
        "Kotlin",
        withheld=r"Error executing tool \S+: null",
        wrapping=r"Error executing tool \S+: ",
        refusal="throw an exception that has a message",
        validates=False,
    ),
    Sdk(
        "C#",
        withheld=r"An error occurred( invoking '\S+')?\.",
        wrapping=r"An error occurred invoking '\S+': ",
        refusal="throw McpException",
        validates=False,
        signature=rb'"message":"Method \S+ is not available\.',
        habits={**_COMMON, **_NULL_ID},
    ),
    Sdk(
        "Rust",  # a panic ends only the request's task, so the client gets no reply
        broken_result=r"Failed to serialize structured content: ",
        bad_argument=r"failed to deserialize parameters: ",
        signature=rb'"code":-32601,"message":"wirelab/no-such-method"',
        habits={**_COMMON, "crash": _RUST_NEEDS_INITIALIZE},
    ),
    Sdk(
        "Ruby",  # a result that breaks its schema is withheld as well
        withheld=r"Internal error( calling tool \S+(?<!:)| handling \S+ request)?",
        bad_argument=r"Missing required arguments: |Invalid arguments: ",
        wrapping=r"Internal error calling tool \S+: ",
        refusal="return a Tool::Response with error: true",
    ),
    Sdk(
        "PHP",
        withheld=r"Error while (executing tool|handling prompt|reading resource)|Internal server error\.",
        bad_argument=r"Invalid parameters for tool '",
        refusal="throw ToolCallException",
    ),
)


class Said(Enum):
    """Each value is the name of the pattern in `Sdk`."""

    WITHHELD = "withheld"
    BROKEN_RESULT = "broken_result"
    BAD_ARGUMENT = "bad_argument"
    MESSAGE = "wrapping"  # the words of the author or of an exception


@dataclass(frozen=True)
class Reading:
    said: Said
    words: str  # the SDK's own, or else the message without what SDKs have put before it
    sdk: Sdk | None = None


_PATTERNS = [
    (said, sdk, re.compile(f"(?:{pattern})$" if said is Said.WITHHELD else pattern))
    for said in Said
    for sdk in SDKS
    if (pattern := getattr(sdk, said.value))
]
_LONGEST_ERROR = 2000  # characters that are read; a stack trace may follow


def read_error(text: str) -> Reading:
    """Tells an SDK's part of an error's text from the rest."""
    reading = Reading(Said.MESSAGE, text.strip()[:_LONGEST_ERROR])
    while True:
        matches = ((said, sdk, found) for said, sdk, pattern in _PATTERNS if (found := pattern.match(reading.words)))
        if not (first := next(matches, None)):
            return reading
        said, sdk, found = first
        if said is not Said.MESSAGE:
            return Reading(said, found[0], sdk)
        reading = Reading(said, reading.words[found.end() :], sdk)


def attribution(frames: Iterable[Frame]) -> Callable[[Violation], Violation]:
    """Reads what a server sent, and gives a function that sets the `origin` of its violations."""
    replies = [frame for frame in frames if frame.direction == "received" and frame.is_reply]
    errors = b"\n".join(frame.data for frame in replies if "error" in frame.message)
    sdks = [sdk for sdk in SDKS if sdk.signature and re.search(sdk.signature, errors)]
    has_own_cursors = any(dig(frame.message, "result", "nextCursor") for frame in replies)

    def attribute(violation: Violation) -> Violation:
        rule = violation.rule
        if rule.id == "any-cursor" and has_own_cursors:
            return violation
        proof = b"\n".join(frame.data + (frame.exchange.body if frame.exchange else b"") for frame in violation.frames)
        for habit in (sdk.habits[rule.id] for sdk in sdks if rule.id in sdk.habits):
            is_its_failure = violation.cause in habit.stdio_causes and not any(f.exchange for f in violation.frames)
            if re.search(habit.proof, proof) and (rule.level != "fail" or is_its_failure):
                return replace(violation, rule=replace(rule, fix=habit.fix or rule.fix), origin="sdk")
        return violation

    return attribute
