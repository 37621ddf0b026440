"""Tells the words of a runtime or a database from those of an author who refuses a call on purpose."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from wirelab.oracles.sdks import Said, read_error
from wirelab.protocol.wire.content import json_in


class Sign(Enum):
    BUG = auto()  # no author means to say this, whatever words are around it
    RAW = auto()  # a runtime's message; with an author's words before it, it is the reason for a refusal
    LEAK = auto()  # a library's message that may well have been passed on on purpose


@dataclass(frozen=True)
class Signature:
    sign: Sign
    pattern: str
    fair_for: str = ""  # it is a fair refusal from a tool that speaks of this, such as one that takes SQL


_SQL = r"\bsql|\bselect\b"
_PYTHON = [
    Signature(Sign.BUG, r"'\w+' object (has no attribute|is not (subscriptable|iterable|callable)|cannot be interp)"),
    Signature(Sign.BUG, r"(list|tuple|string|list assignment|pop) index out of range|pop from (an )?empty \w+"),
    Signature(Sign.BUG, r"unsupported operand type|not supported between instances of|can only concatenate"),
    Signature(Sign.BUG, r"can't (compare|subtract) offset-naive|unhashable type|object of type '\w+' has no len"),
    Signature(Sign.BUG, r"name '\w+' is not defined|cannot access local variable|referenced before assignment"),
    Signature(
        Sign.BUG, r"(min|max)\(\) (arg is an empty sequence|iterable argument is empty)|indices must be integers"
    ),
    Signature(Sign.BUG, r"Object of type \w+ is not JSON serializable|changed size during iteration"),
    Signature(Sign.BUG, r"unsupported format string passed to|argument must be .{1,60}, not '?NoneType"),
    Signature(Sign.BUG, r"range\(\) arg 3 must not be zero|list\.remove\(x\)|sequence item \d+: expected str"),
    Signature(Sign.BUG, r"generator didn't (stop|yield)|can't be used in 'await'|cannot unpack non-iterable"),
    Signature(
        Sign.BUG, r"No module named '|cannot import name '|takes \d+ positional arguments? but|Event loop is closed"
    ),
    Signature(Sign.BUG, r"\b(Attribute|UnboundLocal|Name|Assertion|ZeroDivision)Error(: |\()|KeyError[:(] ?\S+$"),
    Signature(Sign.RAW, r"(not enough|too many) values to unpack|maximum recursion depth|'\S+' codec can't \w+code"),
    Signature(Sign.RAW, r"\w+\(\) (missing \d+ required|got an unexpected keyword)|empty separator"),
    Signature(Sign.RAW, r"Traceback \(most recent call last\)|.{1,60} is not in list$|substring not found"),
    Signature(Sign.RAW, r"(float |integer )?(division|modulo)( or modulo)? by zero$", "divi|calcul|arithm|modul"),
    Signature(Sign.RAW, r"'[^' ]*'$|Sample larger than population"),
    Signature(
        Sign.RAW, r"(nothing to repeat|unterminated \w+|missing \), |bad escape).* at position \d", "regex|regular"
    ),
    Signature(Sign.RAW, r"cannot convert float \w+ to integer|int too large to convert|\[<class 'decimal\.|slice step"),
    Signature(Sign.RAW, r"Single '[{}]' encountered|expected '}' before|not all arguments converted|Replacement index"),
    Signature(Sign.RAW, r"\w+ requires at least \w+ data point|no median for empty data|coroutine raised StopIter"),
    Signature(Sign.RAW, r"Out of range float values|empty range for randrange|Cannot choose from an empty sequence"),
    Signature(Sign.LEAK, r"Invalid isoformat string|time data .* does not match format|Incorrect padding"),
    Signature(Sign.LEAK, r"math domain error|invalid literal for int|could not convert string to float"),
    Signature(Sign.LEAK, r"(day is out of range for month|date value out of range|year -?\d+ is out of range)"),
]
_JAVASCRIPT = [
    Signature(Sign.BUG, r"Cannot (read|set) propert(y|ies) .{0,80}(undefined|null)|Cannot destructure property"),
    Signature(Sign.BUG, r"[\w$)\]] is not (a function|iterable|a constructor)(?! of| name)\b(\W*$| \(| or its)"),
    Signature(Sign.BUG, r"Cannot convert undefined or null to object|Reduce of empty array with no initial value"),
    Signature(Sign.BUG, r"Do not know how to serialize a BigInt|Converting circular structure|Cannot mix BigInt"),
    Signature(Sign.BUG, r"Assignment to constant variable|before initialization$|(undefined|null) is not an object"),
    Signature(Sign.BUG, r"Cannot use 'in' operator|Cannot create property '|ERR_INVALID_ARG_TYPE|ReferenceError: "),
    Signature(
        Sign.RAW, r"Invalid (time value$|array length$|string length$|count value: |code point |typed array len)"
    ),
    Signature(Sign.RAW, r"Maximum call stack size exceeded|to\w+\(\) (digits |radix )?argument must be|URI malformed$"),
    Signature(Sign.RAW, r"The \"\w+\" argument must be of type|The value of \"\w+\" is out of range"),
    Signature(Sign.RAW, r"The number \S+ cannot be converted to a BigInt|Cannot convert .{0,80} to a BigInt"),
    Signature(Sign.RAW, r"Cannot convert argument to a ByteString|\w+ value is out of range\.$"),
    Signature(Sign.RAW, r"Invalid regular expression: /", "regex|regular"),
    Signature(Sign.RAW, r"Unexpected (end of JSON input|token .*JSON)|Expecting value: line \d", "json"),
    Signature(Sign.LEAK, r"Invalid (time zone specified|currency code|language tag)\W|Incorrect locale information"),
    Signature(Sign.LEAK, r"EISDIR: illegal operation"),
    Signature(Sign.LEAK, r"Invalid character$|The string to be (en|de)coded (contains|is not)"),
]
_GO = [
    Signature(Sign.BUG, r"runtime error: |nil pointer dereference|assignment to entry in nil map"),
    Signature(Sign.BUG, r"interface conversion: |\bpanic(:| recovered| in )"),
    Signature(Sign.LEAK, r"strconv\.\w+: parsing|sql: no rows in result set"),
]
_RUST = [
    Signature(Sign.BUG, r"\bpanicked at |called `\w+::(unwrap|expect)|is not a char boundary"),
    Signature(Sign.BUG, r"index out of bounds: the len is|attempt to \w+ (with overflow|by zero)"),
]
_JVM = [
    Signature(Sign.BUG, r"(NullPointer|IndexOutOfBounds|ClassCast|ConcurrentModification|NoSuchElement)Exception"),
    Signature(Sign.BUG, r'Cannot (invoke|read field|assign field) ".+" because|Cannot (read the|load from) .+ because'),
    Signature(Sign.BUG, r"Index -?\d+ out of bounds for length|begin -?\d+, end -?\d+, length \d+"),
    Signature(Sign.BUG, r"(class \S+|null) cannot be cast to|lateinit property \w+ has not been initialized"),
    Signature(Sign.RAW, r"java\.(?!lang\.Illegal|lang\.Security)[\w.]+(Exception|Error)"),
    Signature(Sign.RAW, r"/ by zero$|No value present$|(List|Collection|Array|Sequence|Char sequence) is empty\.$"),
    Signature(Sign.RAW, r"Key .+ is missing in the map\.$|Collection contains no element matching the predicate"),
    Signature(Sign.LEAK, r'For input string: "'),
]
_DOTNET = [
    Signature(Sign.BUG, r"System\.(NullReference|IndexOutOfRange|InvalidCast|DivideByZero)Exception"),
    Signature(Sign.BUG, r"Object reference not set to an instance|Index was (outside the bounds|out of range\. Must)"),
    Signature(Sign.BUG, r"Sequence contains no (matching )?element|The given key '.*' was not present in the dict"),
]
_RUBY_AND_PHP = [
    Signature(Sign.BUG, r"undefined method [`'].+' for |nil can't be coerced into|no implicit conversion of "),
    Signature(Sign.BUG, r"Call to a member function \w+\(\) on null|Undefined array key "),
]
_DATABASES = [
    Signature(Sign.BUG, r"near \".*\": syntax error|unrecognized token: \"|no such column: |fts5: syntax error", _SQL),
    Signature(Sign.BUG, r"syntax error at (or near|end of)|unterminated quoted string|error in your SQL syntax", _SQL),
    Signature(Sign.BUG, r"Incorrect number of bindings|Error binding parameter|cannot be bound to SQLite param", _SQL),
    Signature(
        Sign.BUG, r"SQLite objects created in a thread|transaction within a transaction|transaction is aborted", _SQL
    ),
    Signature(Sign.RAW, r"database is locked|deadlock detected|Python int too large|datatype mismatch", _SQL),
    Signature(Sign.RAW, r"NOT NULL constraint failed|null value in column|no such table: |integer overflow$", _SQL),
    Signature(Sign.LEAK, r"(UNIQUE|FOREIGN KEY|CHECK) constraint failed|duplicate key value violates|E11000 ", _SQL),
    Signature(Sign.LEAK, r"value too long for type|invalid input syntax for|Duplicate entry '|Data too long for", _SQL),
]
_SIGNATURES = [
    (re.compile(signature.pattern), signature)
    for signature in [*_PYTHON, *_JAVASCRIPT, *_GO, *_RUST, *_JVM, *_DOTNET, *_RUBY_AND_PHP, *_DATABASES]
]

# What only the server's author can use, wherever it is in a message.
_INNARDS = [
    Signature(Sign.LEAK, r"\[SQL: |Failed query: |Invalid `[\w.]+\(\)` invocation", _SQL),
    Signature(
        Sign.LEAK,
        r"Traceback \(most recent call last\)|node:internal/|(?<=\n) {4}at (?=.+\.[cm]?js:\d+:\d+)",
        r"\b(logs?|trace|command|script|tests?|build)\b",
    ),
]

# What a catch-all around every tool puts before an exception's message.
_CATCH_ALL = re.compile(
    r"(?:(?:(?:Tool )?(?:execution )?(?:error|failed)|(?:An )?(?:internal|unexpected)(?: server)? error(?: occurred)?"
    r"|SQLITE_\w+|(?:Type|Range|Value|Syntax|URI|Overflow|Operational|Integrity|Sqlite)Error): )+",
    re.I,
)
# It gives no reason. That decides nothing: it only makes the server's log worth reading.
_VAGUE = re.compile(
    r"(an? )?((internal|unexpected|unknown|server|tool) )*(error|failure)( occurred)?|something went wrong"
    r"|(\w+ ){0,3}failed|(failed|unable) to( \w+){1,4}",
    re.I,
)
# The server could not reach what it depends on, or the client lacks what it asks for: neither is the tool's bug.
_ELSEWHERE = re.compile(
    r"Connect(ion)?\w*(Error|Timeout)|fetch failed|ENOTFOUND|ECONN|EAI_AGAIN|getaddrinfo|gaierror|name resolution"
    r"|Name or service|URLError|HTTP\w*(Error|Exception)|connection refused|no such host|timed out|unreachable|dial tcp"
    r"|elicit|sampling|capabilit|back-?channel|task augmentation|rate limit",
    re.I,
)
NOT_THERE = re.compile(r"not found|no such|does ?n[o']t exist", re.I)
# "Error rate: 0.2%" and "Invalid rows: 3" are data, so one noun and then a number is not taken for a failure.
_SAYS_IT_FAILED = re.compile(
    r"\W*(?!\w+ \w+: [\d.]+%?(\s|$))"
    r"((error|exception|failure|failed)( ?[:!(\[]| - | \d{3}\b|\W*$)|error (\w+ing|while|in|during|occurred|from)\b"
    r"|an error occurred|failed to |unable to |could not |cannot |invalid |unknown |no such |Traceback \(most)"
    r"|[^\n]{0,100}\b(not found|does not exist|already exists)\W*$"
    r"|(database|db|sql\w*|api|http|network|connection|internal|unexpected|server|tool)( \w+)? error:",
    re.I,
)
_MOST_ENVELOPE_KEYS = 6  # an object with more is a record, whose own status may well be "failed"


def unwrapped(text: str) -> str:
    """An error's message, without what an SDK or a catch-all has put before it."""
    reading = read_error(text)
    message = reading.words if reading.said is Said.MESSAGE else text
    return message[found.end() :] if (found := _CATCH_ALL.match(message)) else message


def signature_in(text: str, topic: str) -> tuple[Sign, str] | None:
    """The gravest sign in an error's text, and the words that show it. `topic` is all that the tool says of itself."""
    message, found = unwrapped(text), []
    for pattern, signature in _SIGNATURES:
        match = pattern.search(message) if signature.sign is Sign.BUG else pattern.match(message)
        if match and not (signature.fair_for and re.search(signature.fair_for, topic, re.I)):
            found.append((signature.sign, match[0]))
    return min(found, key=lambda pair: pair[0].value, default=None)


def innards_in(text: str, topic: str) -> str:
    """The words that show a statement or a stack trace in an error."""
    found = (re.search(each.pattern, text) for each in _INNARDS if not re.search(each.fair_for, topic, re.I))
    return next((match[0] for match in found if match), "")


def is_a_syntax_error(text: str) -> bool:
    """Whether a database says that it could not parse a statement."""
    return any(re.search(signature.pattern, text) for signature in _DATABASES[:2])


def is_withheld(text: str) -> bool:
    return read_error(text).said is Said.WITHHELD


def is_vague(text: str) -> bool:
    return bool(_VAGUE.fullmatch(unwrapped(text)[:200].rstrip(".!")))


def needs_the_log(text: str) -> bool:
    """Whether the server's log could show that this error is more than a refusal."""
    return is_withheld(text) or is_vague(text) or bool(signature_in(text, ""))


def blames_something_else(text: str) -> bool:
    return bool(_ELSEWHERE.search(text[:500]))


def reports_failure(text: str, data: Any) -> bool:
    """Whether a result that is not flagged as an error says that the call failed. `data` is its JSON, if it has any."""
    if isinstance(data, dict) and len(data) == 1 and isinstance(inner := data.get("result", data.get("content")), str):
        text, data = inner, json_in(inner)  # an SDK has wrapped what the tool returned
    elif isinstance(data, dict) and len(data) == 1 and isinstance(data.get("result"), dict):
        data = data["result"]
    if isinstance(data, list):
        return False
    if not isinstance(data, dict):
        return bool(_SAYS_IT_FAILED.match(text[:200]))
    if data.get("success") is False or data.get("isError") is True:
        return True
    is_record = len(data) > _MOST_ENVELOPE_KEYS or any(key == "id" or key.endswith(("_id", "Id")) for key in data)
    has_error = isinstance(data.get("error"), str | dict | bool) and bool(data["error"])
    has_status = str(data.get("status")).lower() in ("error", "failed", "failure") and bool(
        {"message", "code"} & {*data}
    )
    return (has_error and not (is_record and "status" in data)) or (has_status and not is_record)


def is_an_error(text: str, data: Any) -> bool:
    """Whether a result calls itself a failure. "Not found" may be the very answer that was asked for."""
    return reports_failure(text, data) and bool(re.search(r"error|exception|fail|success|traceback", text[:200], re.I))
