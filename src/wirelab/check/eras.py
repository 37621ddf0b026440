"""Finds out which eras a server speaks, and examines it in each."""

from collections.abc import Sequence
from time import perf_counter

from wirelab._util.parallel import side_by_side
from wirelab.check.examination import Examination
from wirelab.check.probes import authorization, connecting
from wirelab.check.probes.lifecycle import NEGOTIATION
from wirelab.check.probes.liveness import CRASH
from wirelab.check.probes.server import Server, Settings, Subject
from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import HANDSHAKE_REVISIONS, NEWEST_HANDSHAKE, NEWEST_STATELESS, SSE, STDIO
from wirelab.protocol.session import ConnectFailed, RevisionRefused
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig


class Survey:
    """With no `revisions` asked for, the newest of each era that the server speaks is taken."""

    def __init__(self, subject: Subject, settings: Settings, revisions: Sequence[str]) -> None:
        self.subject, self.settings, self.exact = subject, settings, bool(revisions)
        transport = subject.address.transport
        self.revisions = revisions or [NEWEST_HANDSHAKE, *([] if transport == SSE else [NEWEST_STATELESS])]
        self.on_stdio = transport == STDIO
        self.examined: list[Examination] = []
        self.refused: list[Examination] = []  # revisions that the server does not speak, which is its right
        self.unreachable: Examination | None = None
        self._answered_at: float | None = None
        self._is_down = False

    def run(self) -> None:
        tried = side_by_side(self._examine, self.revisions, jobs=2 if self.on_stdio else 1)
        if self.on_stdio and any(each and (not each.failure or each.failure.reply.frame) for each in tried):
            tried = [
                self._examine(each.server.revision) if each and _may_have_collided(each) else each for each in tried
            ]
        attempts = [each for each in tried if each]
        self.examined = [each for each in attempts if not each.failure]
        for examination in self.examined:
            examination.finish_alone()
        for examination in attempts:
            if examination.failure:
                self._sort_out(examination, examination.failure, attempts)
        self.examined.sort(key=lambda each: each.server.revision)

    def _examine(self, revision: str) -> Examination | None:
        if self._is_down:
            return None
        examination = self._open(revision)
        for older in [] if self.exact else _worth_trying(examination):
            if not (again := self._open(older)).failure:
                examination = again
                break
        if not examination.failure:
            examination.run()
            self._is_down = examination.is_down and not self.on_stdio
        return examination

    def _open(self, revision: str) -> Examination:
        server = Server(self.subject, self.settings, revision)
        examination = Examination(server)

        def give_up() -> bool:
            """A server may ignore the era that it does not speak; its answer in the other shows that it is up."""
            since = self._answered_at and max(self._answered_at, examination.began)
            return bool(since and not self.exact and perf_counter() - since > server.patience)

        if examination.open(self.exact, give_up) or examination.opening.found or _was_heard(examination):
            self._answered_at = self._answered_at or perf_counter()
        return examination

    def _sort_out(self, examination: Examination, failure: ConnectFailed, attempts: list[Examination]) -> None:
        opening, stateless = examination.opening, examination.server.stateless
        speaking = [each for each in attempts if not each.failure]
        listed = [dig(each.server.greeting.result, "supportedVersions") for each in speaking if each.server.stateless]
        promised = any(isinstance(versions, list) and examination.server.revision in versions for versions in listed)
        refused = isinstance(failure, RevisionRefused)
        if opening.found:
            opening.explains_all = True
        elif promised and refused and failure.reply.outcome != Outcome.OK:
            text = f"server/discover lists {examination.server.revision}, but {failure}"
            opening.report(NEGOTIATION, text, failure.reply.frame, cause="listed")
        elif (
            (refused and self.exact)
            or (stateless and attempts[1:])
            or (speaking and not (promised or _is_half_open(failure)))
        ):
            return self.refused.append(examination)
        elif self.unreachable or any(each.failure for each in self.examined):
            return None  # one cause, already told
        elif failure.reply.status in DENIALS:
            if not self.subject.credentials:
                examination.run_apart(authorization.apart(examination.server))
            if not any(found.rule.level == "fail" for trial in examination.trials for found in trial.found):
                self.unreachable = examination
                return None
            examination.server.notes.append("Nothing else was checked: give credentials with --header or --as.")
        elif _died_on_initialize(failure, attempts):
            text = f"the server starts, but did not survive initialize from a client with no capabilities: {failure}"
            opening.report(CRASH, text, *failure.transcript.messages("sent")[:1], *failure.transcript.frames[-1:])
            opening.explains_all, opening.log = True, failure.log
        elif not connecting.explain(opening, failure):
            self.unreachable = examination
            return None
        return self.examined.append(examination)


def _is_half_open(failure: ConnectFailed) -> bool:
    """The server took up the handshake, so it is not one that knows only the stateless era."""
    return any(
        b'"protocolVersion"' in frame.data and b'"result"' in frame.data
        for frame in failure.transcript.messages("received")
    )


def _died_on_initialize(failure: ConnectFailed, attempts: list[Examination]) -> bool:
    """Rather than at launch: the copy that was asked in the other era replied."""
    others = (each.failure for each in attempts if each.failure and each.failure is not failure)
    replied = any(other.reply.outcome == Outcome.RPC_ERROR for other in others)
    return replied and failure.transcript.transport == STDIO and failure.reply.cause is Cause.EXITED


def _was_heard(examination: Examination) -> bool:
    return bool(examination.failure and _is_half_open(examination.failure))


def _may_have_collided(examination: Examination) -> bool:
    """With the copy that was started for the other era, over a lock or a port."""
    failure = examination.failure
    if not failure or examination.opening.found:
        return False
    return failure.reply.cause is Cause.EXITED and not failure.transcript.messages("received")


def _worth_trying(examination: Examination) -> list[str]:
    """Older revisions, for a server that answers one which it does not know with an error."""
    error = examination.failure.reply.error if examination.failure and not examination.server.stateless else None
    supported = dig(error, "data", "supported")
    if isinstance(supported, list):
        return [revision for revision in HANDSHAKE_REVISIONS[-2::-1] if revision in supported]
    return list(HANDSHAKE_REVISIONS[-2::-1]) if "version" in str(dig(error, "message")).lower() else []
