"""What can go wrong under load, worded so that failures with one cause fall into one group."""

import re
from dataclasses import dataclass

from wirelab._util.errors import WirelabError
from wirelab._util.text import one_line, printable
from wirelab.program.runner.connections import ListTimedOut
from wirelab.program.runner.executor import Attempt
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules.content import MESSAGE_SHAPE
from wirelab.protocol.rules.framing import NOT_JSONRPC, STDOUT_NOISE
from wirelab.protocol.rules.replies import DUPLICATE_REPLY, envelope_violation, id_violation
from wirelab.protocol.session import ConnectFailed, Reply, RevisionRefused
from wirelab.protocol.wire.frames import Frame

CONNECT, REVISION, GENERATOR = "connect", "revision", "generator"

# Ids, counts and times differ from call to call. HTTP statuses and error codes tell causes apart.
_VARYING = re.compile(r"(HTTP \d+|error -?\d+)|[\w.-]*\d[\w.-]*")


@dataclass(slots=True)
class Problem:
    """A group of failures with one cause. All of its text is printable and free of secrets."""

    rule: str
    cause: str  # the same for every failure of the group
    example: str  # the first of them in full
    step: int | None = None
    line: int | None = None
    known: bool = False  # its step is known to fail, so it counts as no failure
    log: str = ""
    count: int = 1
    status: int = 0  # over HTTP
    timed_out: bool = False


def of_attempt(attempt: Attempt, step: int, known: bool) -> Problem:
    first = attempt.failures[0]
    if first.rule == "outcome":
        cause = f"{first.got[0]}: {_generalized(first.hint)}"
    else:
        cause = printable(f"{first.rule} {first.subject} failed") if first.rule != first.subject else first.rule
    example = printable("\n".join(failure.message for failure in attempt.failures))
    status, timed_out = attempt.reply.status, attempt.reply.outcome == Outcome.TIMEOUT
    return Problem(first.rule, cause, example, step, first.line, known, status=status, timed_out=timed_out)


def of_outcome(reply: Reply) -> Problem:
    described = printable(reply.describe())
    return Problem("outcome", f"{reply.outcome}: {_generalized(described)}", described)


def of_connecting(error: WirelabError) -> Problem:
    rule, text = REVISION if isinstance(error, RevisionRefused) else CONNECT, printable(str(error))
    log, status = printable(getattr(error, "log", "")), error.reply.status if isinstance(error, ConnectFailed) else 0
    timed_out = isinstance(error, ListTimedOut)
    return Problem(rule, f"no connection: {_generalized(text)}", text, log=log, status=status, timed_out=timed_out)


def of_stray(frame: Frame, transport: str) -> Problem:
    """Describes a frame that no call was waiting for."""
    if is_junk(frame):
        rule, cause = STDOUT_NOISE if transport == STDIO else NOT_JSONRPC, "the server sent what is not JSON-RPC"
    else:
        rule, cause = DUPLICATE_REPLY, "a reply came twice, or to a client that had not asked for it"
    return Problem(rule.id, cause, f"{cause}: {one_line(frame.data) or 'an empty line'}")


def is_junk(frame: Frame) -> bool:
    return not (frame.is_reply and frame.message.keys() & {"jsonrpc", "result", "error"})


def of_reply(frame: Frame) -> Problem | None:
    """Holds a reply to the protocol's rules that need no transcript, and are cheap enough for every call."""
    body = frame.message
    violation = envelope_violation(frame, body)
    if not violation and type(got := body.get("id")) in (str, float, bool) and frame.is_reply:
        violation = id_violation(int(got), got, frame)  # it was matched to a request of ours, whose ids are integers
    if violation:
        rule, cause = violation.rule, violation.message
    elif type(result := body.get("result")) is dict and type(result.get("isError", False)) is not bool:
        rule, cause = MESSAGE_SHAPE, "isError is not a boolean"
    else:
        return None
    return Problem(rule.id, _generalized(cause), f"{printable(cause)}: {one_line(frame.data)}")


def _generalized(text: str) -> str:
    return _VARYING.sub(lambda found: found[1] or "#", " ".join(printable(text).split()))[:160]
