"""Judges one call, with no expected value: did it crash, hang, or fail in a way that its author did not mean?"""

import json
import re
from dataclasses import replace
from typing import Any

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab._util.tracebacks import Raised, last_panic, last_python_exception
from wirelab._util.wrapped_log import as_one_line
from wirelab.explore.cases import ANSWERED, Problem, text_is_not, text_lacks
from wirelab.explore.operations import Operation, terms
from wirelab.explore.results import Result
from wirelab.explore.steps import MARK
from wirelab.explore.values import asks_for_work
from wirelab.oracles import error_texts, rules
from wirelab.oracles.error_texts import Sign
from wirelab.oracles.registry import of_call
from wirelab.oracles.sdks import Reading, Said, read_error
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.outcomes import ENDED_BY_SERVER, Cause, Outcome
from wirelab.protocol.rules.base import Rule
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import leaves, path_of
from wirelab.values.varying import without_values

INTERNAL_ERROR = -32603
UNVALIDATED = "arguments are not validated"  # the one cause of all that comes of breaking the schema
MUCH_WORK = 1000  # a number, or a length of text, from which a slow answer may be fair

_HOLDS_CODE = {"code", "script", "expression", "expr", "command", "formula", "program", "function", "source", "js"}
_HOLDS_CODE |= {"python", "py", "javascript", "typescript", "lua", "shell", "bash", "cmd", "snippet"}
_WAITS_ON_PURPOSE = re.compile(
    r"\b(waits?|blocks?|listens?) (for|until)\b|long.?poll|\btakes? [\w ]{0,20}minutes", re.I
)
_SPEAKS_OF_RUNNING = re.compile(r"\b(run|exec|eval|calc|interpret|compil)|python|javascript", re.I)
_LONGEST_BLAME = 3  # words, as in "Invalid search expression: ..."
_GARBLED = re.compile(
    r"\[object (Object|Promise)\]|<(coroutine|generator|[\w.]+) object (\S+ )?at 0x|%!\w\(|\bInvalid Date\b|\bNaN\b"
    r"|(?<!\bis )(?<!\bare )\bundefined\b(?! (behav|for|when|if|variable|reference|name|symbol))"
)
# A line of a command's output in place of a path: with a status before a tab, with a hash, or in C's quotes.
_UNPARSED_PATH = re.compile(r'\S{1,4}\t\S.*|.*\b[0-9a-f]{40} \S.*|".*\\[0-3][0-7]{2}.*"')
_NONE_IN_A_SENTENCE = re.compile(r"(?<=[a-z] )None\b")


@of_call
def judge_call(result: Result) -> Problem | None:
    reply = result.reply
    if reply.outcome == Outcome.DISCONNECTED and reply.cause in (*ENDED_BY_SERVER, Cause.REFUSED):
        return _crash(result)
    if reply.outcome == Outcome.TIMEOUT and not _reports_progress(result):
        return _hang(result)
    if reply.outcome == Outcome.HTTP_ERROR and reply.status == 500:
        return _error(rules.INTERNAL, result, f"failed: {reply.describe()}", ANSWERED)
    if result.refused:
        return _judge_error(result)
    return (_judge_text(result) or _judge_paths(result)) if result.worked else None


def is_extreme(arguments: Any) -> bool:
    """Whether there is a value that is legal, but that hardly any caller sends."""
    for _, value in leaves(arguments):
        if isinstance(value, int | float) and value and not 1e-100 < abs(value) <= 2**53:
            return True
        if isinstance(value, str) and ("\0" in value or re.match(r"(9999|0\d{3})-\d\d-", value)):
            return True
    return False


def asks_for_much(arguments: Any) -> bool:
    """A tiny number may be a step or a rate, and then asks for as much as a large count does."""
    sizes = (len(value) if isinstance(value, str) else value for _, value in leaves(arguments))
    return any(is_number(size) and size and not 1 / MUCH_WORK < abs(size) < MUCH_WORK for size in sizes)


def _reports_progress(result: Result) -> bool:
    return any(dig(frame.message, "method") == "notifications/progress" for frame in result.reply.notifications)


def _crash(result: Result) -> Problem:
    why = last_python_exception(result.log) or last_panic(result.log)
    message = f"a call of {result.operation.label} got no reply: {result.reply.describe()}"
    details = (f"the server's log: {one_line(str(why), 300)}",) if why else ()
    has_exited = result.reply.cause is Cause.EXITED
    return Problem(rules.CRASH, result, message, ANSWERED, needs_repeating=not has_exited, details=details)


def _hang(result: Result) -> Problem:
    why = last_panic(result.log)
    message = f"{result.operation.label} did not answer: {result.reply.describe()}"
    details = [f"the server's log: {one_line(why, 300)}"] if why else []
    details += ["Rust's SDK sends no reply for a handler that panics: return an error"] if "panicked at" in why else []
    keys = {**ANSWERED, "timeout": max(round(result.reply.seconds), 10)}
    about = f"{result.operation.name.replace('_', ' ')}. {result.operation.entry.get('description')}"
    is_doubtful = asks_for_much(result.sent) or _may_take_long(result) or bool(_WAITS_ON_PURPOSE.search(about))
    return Problem(rules.HANG, result, message, keys, is_doubtful=is_doubtful and not why, details=tuple(details))


def _may_take_long(result: Result) -> bool:
    """Whether a number says how often to do something, or the usual call would be as slow if done so many times."""
    numbers = [(key_of(where), value) for where, value in leaves(result.sent) if is_number(value) and value > 1]
    return any(
        (value >= 20 and asks_for_work(name)) or value * result.usual_seconds > result.reply.seconds / 3
        for name, value in numbers
    )


def _judge_error(result: Result) -> Problem | None:
    text, operation, reading = result.text.strip(), result.operation, read_error(result.text)
    is_withheld, raised = reading.said is Said.WITHHELD, last_python_exception(result.log)
    if reading.said is Said.BROKEN_RESULT:
        what = f"broke its own schema: {one_line(text)}"
        return _error(rules.BROKEN_RESULT, result, what, text_lacks(reading.words.lstrip("0123456789 ")))
    logged = (raised or last_panic(result.log)) if is_withheld else ""
    if reading.said is Said.BAD_ARGUMENT or error_texts.blames_something_else(
        f"{text} {logged}".replace(operation.name, "")
    ):
        return None
    if raised and raised.escaped and (is_withheld or _is_quoted(raised, text)):
        return _judge_exception(result, raised, is_withheld)
    if reading.sdk and is_withheld and not reading.sdk.validates and operation.misfit(result.sent):
        return None
    if (is_withheld or error_texts.is_vague(text)) and (problem := _judge_logged(result)):
        return problem
    return _judge_withheld(result, reading) if is_withheld else _judge_message(result)


def _judge_withheld(result: Result, reading: Reading) -> Problem:
    """The SDK has kept an exception to itself, and the log shows no slip."""
    assert reading.sdk
    operation, keys, said = result.operation, _not_withheld(result), one_line(result.text.strip())
    if reading.sdk.name == "C#":  # it says the same of ArgumentException, and of a number too large for its type
        problem = _error(rules.HIDDEN_REFUSAL, result, f"refused, but the client was told only: {said}", keys)
        return replace(problem, details=(f"with the C# SDK, {reading.sdk.refusal}",), root=reading.sdk.name)
    is_internal = dig(result.reply.error, "code") == INTERNAL_ERROR
    # An SDK says the same of a prompt's or a template's argument that it could not convert.
    is_doubtful = operation.verb != "call" or bool(is_internal and operation.misfit(result.sent))
    rule = rules.INTERNAL if is_internal else rules.UNHANDLED
    problem = _error(rule, result, f"failed, and the server says only: {said}", keys, is_doubtful=is_doubtful)
    if (raised := last_python_exception(result.log)) and problem.root != UNVALIDATED:
        problem = replace(problem, root=without_values(MARK.sub("", str(raised))))
    is_anyones = reading.words.rstrip(".").endswith(" error")  # JSON-RPC's own words for -32603
    return problem if is_anyones else replace(problem, details=(f"to refuse on purpose, {reading.sdk.refusal}",))


def _judge_message(result: Result) -> Problem | None:
    """Many SDKs send every refusal as -32603, so only a runtime's own words show that an error was not meant."""
    text, operation = result.text.strip(), result.operation
    signature = error_texts.signature_in(text, _topic(operation))
    if not signature and not _runs_code(operation) and (words := error_texts.innards_in(text, _topic(operation))):
        what = f"shows the client a statement or a stack trace: {one_line(text)}"
        return replace(_error(rules.RAW_ERROR, result, what, text_lacks(words), "innards"), root=words)
    if not signature or _runs_code(operation) or _blames_an_argument(result, signature[1]):
        return None
    if error_texts.is_a_syntax_error(text) and any("\0" in str(value) for _, value in leaves(result.sent)):
        return None  # a database stops reading at a NUL, however well it is quoted
    sign, words = signature
    # The Python SDK logs this for a ToolError, which the author has raised.
    was_raised = f"Tool'{operation.name}'failed" in as_one_line(result.log).replace(" ", "")
    if sign is Sign.LEAK or (sign is Sign.RAW and was_raised):
        return _error(rules.RAW_ERROR, result, f"gave a library's error: {one_line(text)}", _not_raw(text, words))
    keys = text_lacks(words) if sign is Sign.BUG else _not_raw(text, words)
    return _error(rules.UNHANDLED, result, f"failed with an exception: {one_line(text)}", keys, cause=words)


def _blames_an_argument(result: Result, words: str) -> bool:
    """Whether the author has said which argument is wrong, and quotes a library only for the reason."""
    lead, colon, reason = error_texts.unwrapped(result.text).partition(": ")
    said = terms(lead)
    is_lead = bool(colon) and words in reason and len(said) <= _LONGEST_BLAME
    return is_lead and any(set(terms(name)) <= set(said) for name in result.sent)


def _judge_exception(result: Result, raised: Raised, is_withheld: bool) -> Problem | None:
    """The server's log shows the exception that a Python SDK caught."""
    text, operation = result.text.strip(), result.operation
    keys = _not_withheld(result) if is_withheld else text_is_not(text)
    if not raised.place and "ValidationError" in raised.name:
        if operation.verb != "call" or not is_withheld:
            return None  # the SDK has refused an argument
        return _error(rules.BROKEN_RESULT, result, f"broke its own schema: {one_line(raised.message)}", keys)
    topic = _topic(operation)
    signature = error_texts.signature_in(str(raised), topic) or error_texts.signature_in(raised.message, topic)
    if raised.on_purpose or (raised.on_purpose is None and not signature):  # FastMCP logs no line of source
        what = f"refused with {one_line(str(raised))}, but the client was told only: {one_line(text)}"
        return replace(_error(rules.HIDDEN_REFUSAL, result, what, keys), root="Python") if is_withheld else None
    # Where the client is told why, letting a library refuse the input may be the author's way.
    if not raised.place or not (is_withheld or (signature and not _runs_code(operation))):
        return None
    is_doubtful = not is_withheld and bool(signature and signature[0] is Sign.LEAK)
    cause = f"{raised.name} in {raised.place.partition(', line')[0]}"  # a line moves with each edit
    if not is_withheld and (told := _judge_message(result)) and told.rule is rules.UNHANDLED:
        cause = told.cause  # the log may come too late for another such call, which is then known by its reply
    return Problem(
        rules.UNHANDLED,
        result,
        f"{operation.label} raised {one_line(str(raised))}",
        keys,
        cause=cause,
        is_doubtful=is_doubtful or is_extreme(result.sent),
        needs_repeating=False,
        details=(f"raised at {one_line(raised.place)}",),
        place=raised.place,
        root=UNVALIDATED if operation.misfit(result.sent) else raised.place,
    )


def _judge_logged(result: Result) -> Problem | None:
    """A catch-all has told the client nothing, and has logged a panic or an exception that no author means."""
    logged = str(last_python_exception(result.log) or last_panic(result.log))
    signature = error_texts.signature_in(logged, _topic(result.operation))
    if not signature or signature[0] is not Sign.BUG or _runs_code(result.operation):
        return None
    what = f"failed with {show_json(result.text.strip(), 80)}, and the server logged: {one_line(logged)}"
    problem = _error(rules.UNHANDLED, result, what, _not_withheld(result), cause=signature[1])
    # The entry may be another call's. The reply is the same for every exception, so it cannot tell two causes apart.
    return replace(problem, needs_repeating=True, root=logged if problem.root != UNVALIDATED else UNVALIDATED)


def _judge_text(result: Result) -> Problem | None:
    operation, text = result.operation, result.text
    if len(text) > 1500 or operation.verb == "read" or _runs_code(operation) or is_extreme(result.sent):
        return None
    found = _GARBLED.search(text) or (_NONE_IN_A_SENTENCE.search(text) if operation.verb == "prompt" else None)
    if not found or found[0] in f"{result.sent} {_topic(operation)}":
        return None
    if any(result.upstream.values()) and operation.misfit(result.sent):
        return None  # the API repeats what it was sent for a missing argument, and that request has its own finding
    message = f"{operation.label} has {found[0]} in its result: {one_line(text[max(0, found.start() - 60) :], 120)}"
    root = " ".join(text[: found.end()].split()[-3:])
    return Problem(rules.GARBLED, result, message, text_lacks(found[0]), root=root)


def _judge_paths(result: Result) -> Problem | None:
    written = str(result.data).lower()
    for where, value in leaves(result.data, ("json",)) if "file" in written or "path" in written else ():
        is_a_path = isinstance(value, str) and {"file", "path"} & set(terms(key_of(where)))
        if is_a_path and _UNPARSED_PATH.fullmatch(value) and not ("\t" in value and MARK.search(value)):
            message = f"{result.operation.label} gives {show_json(value, 80)} as a path, at {path_of(where)}"
            keys = {"absent": [f"$..[?@ == {json.dumps(value)}]"]}
            return Problem(rules.GARBLED, result, message, keys, "path")
    return None


def _error(
    rule: Rule, result: Result, what: str, keys: dict[str, Any], cause: str = "", is_doubtful: bool = False
) -> Problem:
    operation = result.operation
    # A message that is the same from several tools has one cause, such as a store that cannot be read.
    root = MARK.sub("", error_texts.unwrapped(result.text)) if cause or rule is rules.RAW_ERROR else ""
    if cause and error_texts.is_a_syntax_error(result.text):  # the message quotes a statement, which varies
        root = "a character that ends SQL" if is_extreme(result.sent) else f"SQL in {operation.name}"
    cause = without_values(MARK.sub("", cause))
    return Problem(
        rule,
        result,
        f"{operation.label} {what}",
        keys,
        cause=cause,
        root=UNVALIDATED if operation.misfit(result.sent) else root,
        is_doubtful=is_doubtful or is_extreme(result.sent),
        needs_repeating=False,
    )


def _not_withheld(result: Result) -> dict[str, Any]:
    text = result.text.strip()
    return text_lacks(text.partition("://")[0].rpartition(" ")[0]) if "://" in text else text_is_not(text)


def _not_raw(text: str, words: str) -> dict[str, Any]:
    """A fix may keep the library's words, after some of its own."""
    return text_is_not(text) if len(text) < 200 else text_lacks(text[: text.index(words) + len(words)][:200])


def _is_quoted(raised: Raised, text: str) -> bool:
    start = "".join(raised.message.split())[:30]
    return bool(start) and "".join(error_texts.unwrapped(text).split()).startswith(start)


def _runs_code(operation: Operation) -> bool:
    """Whether its errors may be those of the code that it was given."""
    holds_code = any(set(terms(name)) <= _HOLDS_CODE for name in operation.properties)
    return holds_code and bool(_SPEAKS_OF_RUNNING.search(_topic(operation)))


def _topic(operation: Operation) -> str:
    described = [f"{name} {dig(schema, 'description') or ''}" for name, schema in operation.properties.items()]
    return " ".join([str(operation.entry.get("description", "")), *described])
