"""Finds out which eras a server speaks. Every command asks through `discover`, so they cannot disagree.

Only a definite answer means "does not speak it". Anything else is "could not tell", which is an error, with two
exceptions that are warnings. An older server owes `server/discover` no particular treatment, so it may end badly when
the handshake works; and a stateless server may refuse `initialize` with any code, even that of an internal error.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from wirelab._util.errors import FAILED, Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.protocol.busy import until_not_busy
from wirelab.protocol.outcomes import ENDED_BY_SERVER, INTERNAL_ERROR, Cause, Outcome
from wirelab.protocol.revisions import (
    NEWEST_HANDSHAKE,
    NEWEST_STATELESS,
    SSE,
    STDIO,
    carries,
    era,
    is_stateless,
    older_than,
)
from wirelab.protocol.session import ConnectFailed, RevisionRefused
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.protocol.wire.frames import Exchange

ERA_UNKNOWN = "era-unknown"  # the id of the warning
_BUSY = (429, 503)  # ask again
_SAYS_NOTHING = (408, 502, 504, *_BUSY)  # not the server's answer to the question

# Opens a connection at a revision, and gives the one that was agreed. Raises Unreachable.
Attempt = Callable[[str], str]


class EraAnswer(StrEnum):
    SPEAKS = "speaks"
    DOES_NOT = "does not"
    UNKNOWN = "could not tell"


class Support(NamedTuple):
    """Whether a server speaks one era or, if the user named revisions, one of those."""

    revision: str  # as agreed, or else as asked
    answer: EraAnswer
    failure: Unreachable | None = None
    is_warning: bool = False  # unknown, but no reason to fail a command that does not need this era

    @property
    def reason(self) -> str:
        why = str(self.failure)
        if self.answer is EraAnswer.UNKNOWN:
            return f"could not tell whether the server speaks {self.revision}, so that era was not tested: {why}"
        return why if self.revision in why else f"the server does not speak {self.revision}: {why}"


class Discovery(NamedTuple):
    answers: Sequence[Support] = ()  # oldest revision first
    guessed: bool = False  # every identity was denied, so each era is assumed

    @classmethod
    def failed(cls, error: Unreachable) -> "Discovery":
        return cls([Support(revision, EraAnswer.UNKNOWN, error) for revision in (NEWEST_HANDSHAKE, NEWEST_STATELESS)])

    @property
    def revisions(self) -> list[str]:
        """Those that the server speaks."""
        return [each.revision for each in self.answers if each.answer is EraAnswer.SPEAKS]

    @property
    def error(self) -> Unreachable | None:
        """Why an era could not be had, where that must stop a command."""
        return next((each.failure for each in self._unknown() if not each.is_warning), None)

    @property
    def warnings(self) -> list[str]:
        return [each.reason for each in self._unknown() if each.is_warning]

    def of_era(self, revision: str) -> Support | None:
        """The answer for the era that `revision` belongs to, if it was asked about."""
        return next((each for each in self.answers if era(each.revision) == era(revision)), None)

    def _unknown(self) -> Iterator[Support]:
        return (each for each in self.answers if each.answer is EraAnswer.UNKNOWN)


def eras_to_ask(transport: str) -> list[str]:
    """The newest revision of each era that the transport carries."""
    return [revision for revision in (NEWEST_HANDSHAKE, NEWEST_STATELESS) if carries(transport, revision)]


def discover(
    transport: str, attempt: Attempt, revisions: Sequence[str] = (), *, jobs: int = 2, one_will_do: bool = False
) -> Discovery:
    """Tries exactly the `revisions` or, with none, the newest that the server has of each era.

    With `one_will_do`, the stateless era is tried only if the server declines the handshake or dies of it.
    """
    exact, asked = bool(revisions), list(revisions) or eras_to_ask(transport)

    def ask(revision: str) -> str | Unreachable:
        outcome = _when_not_busy(attempt, revision)
        refusal = outcome.reply.error if isinstance(outcome, ConnectFailed) and not exact else None
        for older in older_revisions(revision, refusal):
            if isinstance(again := _when_not_busy(attempt, older), str):
                return again
        return outcome

    if one_will_do:
        outcomes = [first := ask(asked[0])]
        if asked[1:] and isinstance(first, Unreachable) and (_declines(first) or _exited_silently(first)):
            outcomes.append(ask(asked[1]))
    else:
        outcomes = side_by_side(ask, asked, jobs)
        if transport == STDIO and jobs > 1 and not all(map(_exited_silently, outcomes)):
            # A server that holds a lock or a port cannot run twice, so the copy that lost is started again, alone.
            outcomes = [
                ask(question) if _exited_silently(got) else got for question, got in zip(asked, outcomes, strict=True)
            ]

    blame(outcomes)
    spoken = any(isinstance(outcome, str) for outcome in outcomes)
    failures = [outcome for outcome in outcomes if isinstance(outcome, Unreachable)]
    if spoken or exact:
        return Discovery(
            [_support(question, got, spoken, exact) for question, got in zip(asked, outcomes, strict=False)]
        )
    # With no era at all there is one cause, and a refusal is the less telling of two failures.
    cause = next((failure for failure in failures if not _declines(failure)), failures[0])
    return Discovery.failed(cause if isinstance(failures[0], RevisionRefused) else failures[0])


def _support(revision: str, outcome: str | Unreachable, another_works: bool, exact: bool) -> Support:
    if isinstance(outcome, str):
        return Support(outcome, EraAnswer.SPEAKS)
    if another_works and not exact and not is_stateless(revision) and _failed_inside(outcome):
        return Support(revision, EraAnswer.UNKNOWN, outcome, is_warning=True)
    if _declines(outcome) if another_works else isinstance(outcome, RevisionRefused):
        return Support(revision, EraAnswer.DOES_NOT, outcome)
    was_asked = isinstance(outcome, ConnectFailed) and outcome.reply.status not in _SAYS_NOTHING
    return Support(revision, EraAnswer.UNKNOWN, outcome, is_stateless(revision) and was_asked and not exact)


def _failed_inside(failure: Unreachable) -> bool:
    """Whether the answer is an internal error, which says that the server is unwell and not that it lacks the era."""
    return isinstance(failure, ConnectFailed) and dig(failure.reply.error, "code") == INTERNAL_ERROR


def _declines(failure: Unreachable) -> bool:
    """Whether this is the server's own "no", given that it can be reached."""
    if not isinstance(failure, ConnectFailed) or failure.reply.status in (*_SAYS_NOTHING, *DENIALS):
        return False
    return isinstance(failure, RevisionRefused) or (400 <= failure.reply.status < 500 and not is_half_open(failure))


def is_half_open(failure: ConnectFailed) -> bool:
    """Whether the server took up the handshake before it failed, which shows that it has that era."""
    received = failure.transcript.messages("received")
    return any(b'"protocolVersion"' in frame.data and b'"result"' in frame.data for frame in received)


def _when_not_busy(attempt: Attempt, revision: str) -> str | Unreachable:
    def answer() -> str | Unreachable:
        try:
            return attempt(revision)
        except Unreachable as error:
            return error

    def busy(answered: str | Unreachable) -> list[Exchange]:
        exchange = answered.reply.exchange if isinstance(answered, ConnectFailed) else None
        return [exchange] if exchange and exchange.status in _BUSY else []

    return until_not_busy(answer, busy)


def older_revisions(asked: str, error: Any) -> list[str]:
    """Those worth trying with a server that answers a revision it does not know with an error, not with its own."""
    older, supported = older_than(asked)[::-1], dig(error, "data", "supported")
    if isinstance(supported, list):
        return [revision for revision in older if revision in supported]
    return list(older) if "version" in str(dig(error, "message")).lower() else []


def _exited_silently(outcome: str | Unreachable) -> bool:
    if not isinstance(outcome, ConnectFailed) or outcome.reply.cause not in ENDED_BY_SERVER:
        return False
    return not any(frame.is_reply for frame in outcome.transcript.messages("received"))


def blame(outcomes: Sequence[str | Unreachable]) -> None:
    """Gives the exit status of a failed server to those attempts to connect that did reach it."""
    for failure in outcomes:
        if isinstance(failure, ConnectFailed) and (
            died_on_initialize(failure, outcomes) or _answered_unusably(failure) or _has_no_endpoint(failure)
        ):
            failure.exit_status = FAILED


def exited_in_handshake(failure: ConnectFailed) -> bool:
    transcript = failure.transcript
    is_handshake = transcript.transport == STDIO and not is_stateless(transcript.revision)
    return is_handshake and failure.reply.cause is Cause.EXITED


def died_on_initialize(failure: ConnectFailed, outcomes: Sequence[str | Unreachable]) -> bool:
    """Rather than at launch: the copy that was asked in the other era replied."""
    return exited_in_handshake(failure) and any(
        isinstance(other, str) or (isinstance(other, ConnectFailed) and other.reply.outcome == Outcome.RPC_ERROR)
        for other in outcomes
    )


def _answered_unusably(failure: ConnectFailed) -> bool:
    """Whether the answer to `initialize` was written, in a form, at a time or to a place that no client can use."""
    reply = failure.reply
    is_lost = reply.outcome in (Outcome.TIMEOUT, Outcome.INVALID) or reply.cause in ENDED_BY_SERVER
    if not is_lost or reply.cause is Cause.NOT_STARTED:
        return False
    heard = b"".join(frame.data for frame in failure.transcript.frames if frame.direction == "received")
    heard += reply.exchange.body if reply.exchange and reply.exchange.content_type != "text/html" else b""
    logged = (dig(json_in(line.encode()), "result", "protocolVersion") for line in failure.log.splitlines())
    return (b'"protocolVersion"' in heard and b'"result"' in heard) or any(logged)


def _has_no_endpoint(failure: ConnectFailed) -> bool:
    """Whether an SSE stream opened, and named no URL that takes messages."""
    is_refused = failure.reply.status in (404, 405) and bool(failure.transcript.messages("sent"))
    return failure.transcript.transport == SSE and (failure.reply.cause is Cause.NO_ENDPOINT or is_refused)
