"""Tells the words of a runtime or a database from those of an author who refuses a call on purpose."""

import re
from dataclasses import dataclass
from enum import Enum, auto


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
_SIGNATURES = [
    # Python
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
    # JavaScript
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
    Signature(Sign.LEAK, r"Invalid character$|The string to be (en|de)coded (contains|is not)"),
    # Go, Rust, Java and .NET
    Signature(
        Sign.BUG, r"runtime error: |nil pointer dereference|assignment to entry in nil map|interface conversion: "
    ),
    Signature(Sign.BUG, r"\bpanic(:| recovered|ked at| in )|called `\w+::(unwrap|expect)|is not a char boundary"),
    Signature(Sign.BUG, r"index out of bounds: the len is|attempt to \w+ (with overflow|by zero)"),
    Signature(Sign.BUG, r"(NullPointer|IndexOutOfBounds|ClassCast|ConcurrentModification|NullReference)Exception"),
    Signature(
        Sign.BUG, r"Cannot invoke \".+\" because|Index -?\d+ out of bounds for length|class \S+ cannot be cast to"
    ),
    Signature(Sign.BUG, r"Object reference not set to an instance|begin -?\d+, end -?\d+, length \d+"),
    Signature(Sign.RAW, r"java\.(?!lang\.Illegal|lang\.Security)[\w.]+(Exception|Error)|/ by zero$|No value present$"),
    Signature(Sign.LEAK, r"For input string: \"|strconv\.\w+: parsing|sql: no rows in result set"),
    # Databases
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
_COMPILED = [(re.compile(signature.pattern), signature) for signature in _SIGNATURES]

# What an SDK, or a catch-all around every tool, puts before an exception's message.
_WRAPPING = re.compile(
    r"(?:(?:MCP error -?\d+|Error (?:executing|calling) tool \S+|Error rendering prompt \S+|Error reading resource \S+"
    r"|Error creating resource from template(?: \S+)?|(?:Tool )?(?:execution )?(?:error|failed)|SQLITE_\w+"
    r"|Tool '\S+' execution failed|(?:An )?(?:internal|unexpected)(?: server)? error(?: occurred)?"
    r"|(?:Type|Range|Value|Syntax|URI|Overflow|Operational|Integrity|Sqlite)Error): )+",
    re.I,
)
# All that an SDK says of an exception whose message it keeps to itself.
_WITHHELD = re.compile(
    r"Error (executing|calling) tool \S+(?<!:)|Error rendering prompt \S+(?<!:)|An error occurred invoking '\S+'\."
    r"|Error (creating resource from template|reading resource) \S+(?<!:)"
)
_INTERNAL = re.compile(r"(MCP error -32603: )?Internal( server)? error\.?", re.I)
_VAGUE = re.compile(
    r"(an? )?((internal|unexpected|unknown|server|tool) )*(error|failure)( occurred)?|something went wrong"
    r"|(\w+ ){0,3}failed|(failed|unable) to( \w+){1,4}",
    re.I,
)
_BROKEN_OUTPUT = re.compile(
    r"Output validation error|Invalid structured content|has an output schema but no structured"
    r"|Invalid tools/call result|validation errors? for \w+Output\b"
)
_REFUSAL = re.compile(
    r"\b(invalid|must|should|required?s?|missing|unknown|no such|not|no|cannot|can't|only|already|denied|forbidden"
    r"|unauthori[sz]ed|unsupported|too|exceeds?|empty|expected|needs?|insufficient|limit|bad|malformed|refused"
    r"|unrecogni[sz]ed|illegal|outside|least|most|between|unavailable|please|wrong|negative|positive"
    r"|locked|closed|full|frozen|expired|taken|exists|duplicate|conflicts?|stock|zero|blank|disabled|archived|paid"
    r"|cancell?ed|overlaps?|before|after|less|greater|more|minimum|maximum|rejected|declined|use|try)\b|n't\b",
    re.I,
)
# The server could not reach what it depends on, or the client lacks what it asks for: neither is the tool's bug.
_ELSEWHERE = re.compile(
    r"Connect(ion)?\w*(Error|Timeout)|fetch failed|ENOTFOUND|ECONN|EAI_AGAIN|getaddrinfo|gaierror|name resolution"
    r"|Name or service|URLError|HTTP\w*Error|connection refused|no such host|timed out|unreachable|dial tcp"
    r"|elicit|sampling|capabilit|back-?channel|task augmentation|rate limit",
    re.I,
)


def unwrapped(text: str) -> str:
    found = _WRAPPING.match(text)
    return text[found.end() :] if found else text


def signature_in(text: str, topic: str) -> tuple[Sign, str] | None:
    """The gravest sign in an error's text, and the words that show it. `topic` is all that the tool says of itself."""
    message, found = unwrapped(text.strip()[:2000]), []
    for pattern, signature in _COMPILED:
        match = pattern.search(message) if signature.sign is Sign.BUG else pattern.match(message)
        if match and not (signature.fair_for and re.search(signature.fair_for, topic, re.I)):
            found.append((signature.sign, match[0]))
    return min(found, key=lambda pair: pair[0].value, default=None)


def is_withheld(text: str) -> bool:
    return bool(_WITHHELD.fullmatch(text.strip()))


def is_internal_error(text: str) -> bool:
    return bool(_INTERNAL.fullmatch(text.strip()))


def is_vague(text: str) -> bool:
    """Whether it gives no reason, as a catch-all's message does."""
    return bool(_VAGUE.fullmatch(unwrapped(text.strip()[:200]).rstrip(".!")))


def needs_the_log(text: str) -> bool:
    """Whether the server's log could show that this error is more than a refusal."""
    return is_withheld(text) or is_vague(text) or not reads_as_refusal(text) or bool(signature_in(text, ""))


def broken_output_in(text: str) -> str:
    """The words in which an SDK says that a tool's result breaks the tool's own schema."""
    return found[0] if (found := _BROKEN_OUTPUT.search(text[:500])) else ""


def reads_as_refusal(text: str) -> bool:
    return bool(_REFUSAL.search(unwrapped(text)[:500]))


def blames_something_else(text: str) -> bool:
    return bool(_ELSEWHERE.search(text[:500]))
