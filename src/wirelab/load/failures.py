"""What can go wrong under load, worded so that failures with one cause fall into one group."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from wirelab._util.errors import WirelabError
from wirelab._util.text import one_line, printable
from wirelab.program.runner.connections import ListTimedOut
from wirelab.program.runner.executor import Attempt
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.rules.base import Violation
from wirelab.protocol.rules.framing import NOT_JSONRPC, STDOUT_NOISE
from wirelab.protocol.rules.leaks import SECRET_LEAKED
from wirelab.protocol.rules.replies import DUPLICATE_REPLY
from wirelab.protocol.session import ConnectFailed, Reply, RevisionRefused
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.waivers import names_of

CONNECT, REVISION, GENERATOR = "connect", "revision", "generator"

# Ids, counts and times differ from call to call. HTTP statuses and error codes tell causes apart.
_VARYING = re.compile(r"(HTTP \d+|error -?\d+)|[\w.-]*\d[\w.-]*")


@dataclass(slots=True)
class FailureGroup:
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
    warns: bool = False  # it breaks a rule that is only a warning

    @property
    def is_failure(self) -> bool:
        return not (self.known or self.warns)


def of_attempt(attempt: Attempt, step: int, known: bool) -> FailureGroup:
    first = attempt.failures[0]
    if first.rule == "outcome":
        cause = f"{first.got[0]}: {_generalized(first.hint)}"
    else:
        cause = printable(f"{first.rule} {first.subject} failed") if first.rule != first.subject else first.rule
    example = printable("\n".join(failure.message for failure in attempt.failures))
    status, timed_out = attempt.reply.status, attempt.reply.outcome == Outcome.TIMEOUT
    return FailureGroup(first.rule, cause, example, step, first.line, known, status=status, timed_out=timed_out)


def of_outcome(reply: Reply) -> FailureGroup:
    described = printable(reply.describe())
    return FailureGroup("outcome", f"{reply.outcome}: {_generalized(described)}", described)


def of_connecting(error: WirelabError) -> FailureGroup:
    rule, text = REVISION if isinstance(error, RevisionRefused) else CONNECT, printable(str(error))
    log, status = printable(error.log), error.reply.status if isinstance(error, ConnectFailed) else 0
    timed_out = isinstance(error, ListTimedOut)
    return FailureGroup(rule, f"no connection: {_generalized(text)}", text, log=log, status=status, timed_out=timed_out)


def of_stray(frame: Frame, transport: str) -> FailureGroup:
    """Describes a frame that no call was waiting for."""
    if is_junk(frame):
        rule, cause = STDOUT_NOISE if transport == STDIO else NOT_JSONRPC, "the server sent what is not JSON-RPC"
    else:
        rule, cause = DUPLICATE_REPLY, "a reply came twice, or to a client that had not asked for it"
    return FailureGroup(rule.id, cause, f"{cause}: {one_line(frame.data) or 'an empty line'}")


def is_junk(frame: Frame) -> bool:
    return not (frame.is_reply and frame.message.keys() & {"jsonrpc", "result", "error"})


def of_violations(violations: list[Violation], ignored: Collection[str] = ()) -> FailureGroup | None:
    """The gravest of the protocol's rules that a reply breaks."""
    counted = [violation for violation in violations if not any(name in ignored for name in names_of(violation))]
    if not (worst := min(counted, key=lambda violation: violation.rule.level != "fail", default=None)):
        return None
    example = f"{printable(worst.message)}: {one_line(worst.frames[-1].data)}"
    # One reply cannot show whether an earlier step gave the server the secret that it holds.
    warns = worst.rule.level == "warn" or worst.rule.id == SECRET_LEAKED.id
    return FailureGroup(worst.rule.id, _generalized(worst.message), example, warns=warns)


def _generalized(text: str) -> str:
    return _VARYING.sub(lambda found: found[1] or "#", " ".join(printable(text).split()))[:160]
