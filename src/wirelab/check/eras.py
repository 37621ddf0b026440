"""Examines a server in each era that it speaks, and names the fault where an era cannot be opened.

Discovery is not a step of its own here: each attempt that it makes is the opening of an examination, which goes on to
the probes if it succeeds. So no process is started only to ask, and `check` agrees with the other commands on the eras.
"""

from collections.abc import Sequence
from time import perf_counter

from wirelab._util.errors import FAILED, Unreachable
from wirelab.check.examination import Examination
from wirelab.check.probes import authorization, connecting
from wirelab.check.probes.lifecycle import NEGOTIATION
from wirelab.check.probes.liveness import CRASH
from wirelab.check.probes.server import CheckSettings, Server, ServerAccess
from wirelab.lab.discovery import EraAnswer, Support, died_on_initialize, discover, exited_in_handshake, is_half_open
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO, is_stateless
from wirelab.protocol.session import ConnectFailed, RevisionRefused
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig


class EraSurvey:
    """With no `revisions` asked for, the newest of each era that the server speaks is taken."""

    def __init__(self, access: ServerAccess, settings: CheckSettings, revisions: Sequence[str]) -> None:
        self.access, self.settings, self.exact = access, settings, bool(revisions)
        self.revisions = revisions
        self.on_stdio = access.address.transport == STDIO
        self.examined: list[Examination] = []
        self.refused: list[Examination] = []  # revisions that the server does not speak, which is its right
        self.unreachable: Examination | None = None
        self.warnings: list[str] = []  # about an era that was left out, as discovery could not tell
        self._tried: list[Examination] = []
        self._answered_at: float | None = None
        self._is_down = False

    def run(self) -> None:
        found = discover(self.access.address.transport, self._examine, self.revisions, jobs=2 if self.on_stdio else 1)
        self.examined = [each for each in self._tried if not each.failure]
        for examination in self.examined:
            examination.finish_alone()
        failed = {each.failure: each for each in self._tried if each.failure}
        for support in found.answers:
            # Where no era could be opened, the answers share one failure.
            if isinstance(support.failure, ConnectFailed) and (first := failed.pop(support.failure, None)):
                self._classify_failure(first, support.failure, support)
            elif support.failure and not (self._is_down or isinstance(support.failure, ConnectFailed)):
                raise support.failure
        if not found.revisions:
            self.examined += [each for each in failed.values() if _names_a_fault(each, self.examined)]
        self.examined.sort(key=lambda each: each.server.revision)

    def _examine(self, revision: str) -> str:
        if self._is_down:
            raise Unreachable("the server went down under the probes of another revision")
        lists_first = self.on_stdio and is_stateless(revision) and not self.exact
        examination = self._open(revision, lists_first)
        if lists_first and examination.failure and not isinstance(examination.failure, RevisionRefused):
            examination = self._open(revision, lists_first=False)  # the list may be what it could not take
        self._tried.append(examination)
        if examination.failure:
            raise examination.failure
        examination.run()
        self._is_down = examination.is_down and not self.on_stdio
        return examination.server.revision

    def _open(self, revision: str, lists_first: bool) -> Examination:
        server = Server(self.access, self.settings, revision)
        examination = Examination(server)
        self.access.eras.append(server)

        def give_up() -> bool:
            """A server may ignore the era that it does not speak; its answer in the other shows that it is up."""
            since = self._answered_at and max(self._answered_at, examination.began)
            return bool(since and not self.exact and perf_counter() - since > server.patience)

        examination.open(self.exact, give_up, lists_first)
        if not examination.failure or examination.opening.found or is_half_open(examination.failure):
            self._answered_at = self._answered_at or perf_counter()
        return examination

    def _classify_failure(self, examination: Examination, failure: ConnectFailed, support: Support) -> None:
        opening, attempts = examination.opening, self._tried
        speaking = [each for each in attempts if not each.failure]
        listed = [dig(each.server.greeting.result, "supportedVersions") for each in speaking if each.server.stateless]
        promised = any(isinstance(versions, list) and examination.server.revision in versions for versions in listed)
        refused = isinstance(failure, RevisionRefused)
        if opening.found:
            opening.explains_all = True
        elif promised and refused and failure.reply.outcome != Outcome.OK:
            text = f"server/discover lists {examination.server.revision}, but {failure}"
            opening.report(NEGOTIATION, text, failure.reply.frame, cause="listed")
        elif support.answer is EraAnswer.DOES_NOT:
            return self.refused.append(examination)
        elif support.is_warning:
            return self.warnings.append(support.reason)
        elif self.unreachable or any(each.failure for each in self.examined):
            return None  # one cause, already told
        elif failure.reply.status in DENIALS:
            if not self.access.credentials:
                examination.run_one_by_one(authorization.apart(examination.server))
            if not any(found.rule.level == "fail" for trial in examination.trials for found in trial.found):
                self.unreachable = examination
                return None
            examination.server.notes.append("Nothing else was checked: use `wirelab login`, --header or --as.")
        elif self._died_on_initialize(failure):
            text = f"the server starts, but did not survive initialize from a client with no capabilities: {failure}"
            opening.report(CRASH, text, *failure.transcript.messages("sent")[:1], *failure.transcript.frames[-1:])
            opening.explains_all, opening.log = True, failure.log
        elif not connecting.explain(opening, failure):
            self.unreachable = examination
            return None
        return self.examined.append(examination)

    def _died_on_initialize(self, failure: ConnectFailed) -> bool:
        """Only the other era's answer shows that the server starts, so that is asked for if --protocol left it out."""
        if died_on_initialize(failure, [each.failure or each.server.revision for each in self._tried]):
            return True
        if not self.exact or not exited_in_handshake(failure):
            return False
        again = self.access.connector.discover(jobs=1).answers[0].failure
        return isinstance(again, ConnectFailed) and exited_in_handshake(again) and again.exit_status == FAILED


def _names_a_fault(examination: Examination, told: list[Examination]) -> bool:
    """Whether this failed opening found a fault of its own, in an era that has no case yet."""
    if not examination.opening.found or any(each.server.revision == examination.server.revision for each in told):
        return False
    examination.opening.explains_all = True
    return True
