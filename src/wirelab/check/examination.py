"""Runs the probes on one era of one server, and recovers from those that break it.

Each run of a probe is a trial. Most trials take turns on one shared connection, stage by stage, as a later probe uses
what earlier ones have learnt. After each, a request that is known to work shows whether the server survived. If it did
not, that trial gets the blame, the server is started again, and probes with the same `cause` are left out: they would
only break it in the same way. The rules read the transcripts afterwards, and find each frame's trial by its number.

Some probes need a connection of their own. Over HTTP they run one by one. On stdio a connection is a process, whose
start costs more than all the probes together, so they run beside the shared ones, and a shortcut may stand for several.
One that got no reply there is run again at the very end, alone, since a server that holds a lock cannot run twice.

What could have been chance is never a finding. A trial that met a rate limit is dropped and run again, and one that
lost its session or met a gateway's error gets a second look.
"""

import contextlib
from collections.abc import Callable, Iterable
from itertools import count
from time import perf_counter, sleep

from wirelab._util.errors import Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.check.probes import connecting, liveness
from wirelab.check.probes.base import Probe, Stage
from wirelab.check.probes.server import Server
from wirelab.check.probes.sessions import ONE_CLIENT
from wirelab.check.probes.trial import Trial
from wirelab.check.registry import probes_for
from wirelab.protocol.busy import throttled, until_not_busy
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import ConnectFailed, Session
from wirelab.reports.record import Gap

_SHARED = [stage for stage in Stage if Stage.LISTS < stage <= Stage.CLOSING]
# Causes whose probes all run even after one did harm, as each is about another tool, resource or prompt.
_EACH_ITS_OWN = ("call", "read", "prompt")
_MOST_BREAKS = 5  # each costs a restart, and so many will have one cause


class Examination:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.trials: list[Trial] = []
        self.failure: ConnectFailed | None = None  # why the era could not be opened
        self.skipped: list[Probe] = []  # the risky ones, if they are not allowed
        self.is_down = False  # a probe ended a server that cannot be started again
        self.began = perf_counter()
        self.seconds = 0.0
        self._numbers = count(1)
        self._session: Session | None = None
        self._to_repeat_alone: list[Probe] = []
        self._harmful_causes: set[str] = set()

    def open(self, exact: bool, give_up: Callable[[], bool], lists_first: bool = False) -> bool:
        trial = self.opening = self._begin(Probe("connecting", lambda _: None))
        try:
            connecting.connect(trial, exact, give_up, lists_first)
        except ConnectFailed as error:
            self.failure = error
            trial.close(briskly=True)
            error.log = trial.session.transport.log()
        else:
            self._share(trial.session)
        trial.seconds = self.seconds = perf_counter() - self.began
        return self.failure is None

    def run(self) -> None:
        self._run_in_turn(Stage.LISTS)
        if self.server.on_stdio:
            # Each needs a process of its own, and starting one takes far longer than any probe.
            apart = list(probes_for(self.server, Stage.SEPARATE))
            jobs = [
                lambda: self._run_in_turn(*_SHARED),
                *(lambda probe=probe: self._run_beside(probe) for probe in apart),
            ]
            side_by_side(lambda job: job(), jobs)
        else:
            self._run_in_turn(*_SHARED)
            self._run_alone(Probe("the first client leaving", lambda _: self._close_shared(), fatal=ONE_CLIENT))
            self.run_one_by_one(probes_for(self.server, Stage.SEPARATE))
        self._close_shared()
        for probe in probes_for(self.server, Stage.CLIENTS, Stage.LAST):  # the other era's process may still run
            (self._run_beside if self.server.on_stdio else self._run_alone)(probe)
        self.server.close_spare()
        self.seconds = perf_counter() - self.began

    def run_one_by_one(self, probes: Iterable[Probe]) -> None:
        """Runs probes that make their own connections, one after another."""
        for probe in probes:
            self._run_alone(probe)

    def finish_alone(self) -> None:
        """A server that holds a lock or a port cannot run twice, so what failed beside another copy is tried again."""
        for probe in self._to_repeat_alone:
            self._run_alone(probe)

    def _run_in_turn(self, *stages: Stage) -> None:
        for probe in probes_for(self.server, *stages):
            if self._is_wanted(probe):
                self._run_past_rate_limit(probe, self._try_on_shared)

    def _run_alone(self, probe: Probe) -> None:
        if self._is_wanted(probe):
            self._run_past_rate_limit(probe, self._try_on_own_connection)

    def _run_beside(self, probe: Probe) -> None:
        if self._is_wanted(probe):
            self._try_on_own_connection(trial := self._begin(probe))
            if probe.shortcut_for and not trial.is_conclusive:
                self.trials.remove(trial)
                self.server.close_spare()
                side_by_side(self._run_beside, probe.shortcut_for)
            elif not any(frame.is_reply for frame in trial.frames if frame.direction == "received"):
                self.trials.remove(trial)
                self._to_repeat_alone.append(probe)
            else:
                self._note_harm(trial)

    def _is_wanted(self, probe: Probe) -> bool:
        if probe.risky and not self.server.settings.risky:
            self.skipped.append(probe)
            return False
        return not (self.is_down or probe.cause in self._harmful_causes)

    def _note_harm(self, trial: Trial) -> None:
        """What broke the server, or went unanswered, would do so again for the same reason."""
        if (trial.broke_it or trial.timed_out) and trial.probe.cause not in ("", *_EACH_ITS_OWN):
            self._harmful_causes.add(trial.probe.cause)

    def _run_past_rate_limit(self, probe: Probe, run: Callable[[Trial], None]) -> None:
        """A rate limit is no fault, and what a probe saw under one proves nothing."""

        def attempt() -> Trial:
            run(trial := self._begin(probe))
            if trial.was_throttled:
                self.trials.remove(trial)
            return trial

        trial = until_not_busy(attempt, lambda tried: throttled(frame.exchange for frame in tried.frames))
        if not trial.was_throttled:
            self._note_harm(self.trials[-1] if self.trials[-1].probe is probe else trial)  # its second look
            return
        if probe.risky:  # some of these are floods, which a limit is there to stop
            self.server.notes.append(f"The server limits its rate (HTTP 429), so this was not judged: {probe.title}.")
        else:
            cause = f"the server limits its rate (HTTP 429), so this was not judged: {probe.title}"
            self.server.gaps.append(Gap(cause, "Raise the limit for the client that checks it."))

    def _try_on_shared(self, trial: Trial, is_second_look: bool = False) -> None:
        if not (session := self._session or self._reconnect(trial)):
            return
        trial.join(session)
        trial.run()
        session.declare({})
        self.server.has_call_running |= trial.left_running
        if trial.ends_session:
            self._session = None
            return
        is_alive = trial.was_throttled or liveness.survived(trial) or trial.was_throttled
        looks_again = not (is_second_look or trial.was_throttled) and self._may_be_chance(trial, is_alive)
        if not is_alive:
            self._close_shared()
        if looks_again:
            trial.disregard()
            self._try_on_shared(self._begin(trial.probe), is_second_look=True)
        elif not is_alive:
            self._recover(trial)

    def _may_be_chance(self, trial: Trial, is_alive: bool) -> bool:
        """A server may end a session at any time, a gateway may stumble, and over HTTP a late reply is never seen."""
        if not is_alive and trial.lost_session:
            self.server.notes.append("The server ended a session, as it may, so another was begun.")
            return True
        if is_alive and trial.found and trial.met_bad_gateway:
            return True
        lost = [call for call in trial.owed if liveness.is_lost(call) and call.reply.outcome != Outcome.INVALID]
        is_brief = all(call.reply.seconds < self.server.long_wait for call in lost)
        return is_alive and self.server.streamable and bool(lost) and is_brief

    def _try_on_own_connection(self, trial: Trial, is_second_look: bool = False) -> None:
        if is_second_look or self.server.is_slow_to_let_go:
            sleep(liveness.NOTICES_LEAVING)
        turned_away = None
        try:
            trial.run()
        except ConnectFailed as error:  # if the server is to blame, what follows shows it
            turned_away = error
        if self.server.on_stdio:
            liveness.judge_ending(trial)
            if trial.broke_it or trial.left_running:
                self.server.close_spare()
        trial.close(briskly=True)
        if self.server.on_stdio or self.failure:
            return
        if not liveness.still_connects(trial):
            self._recover(trial)
        elif trial.was_throttled:
            return
        elif not is_second_look and (turned_away or self._may_be_chance(trial, is_alive=True)):
            trial.disregard()
            self._try_on_own_connection(self._begin(trial.probe), is_second_look=True)
        elif turned_away:
            self.server.notes.append(
                f"No connection could be made ({turned_away}), so this was not judged: {trial.title}."
            )

    def _recover(self, trial: Trial) -> None:
        access = self.server.access
        if trial.was_throttled:
            return
        if sum(earlier.broke_it for earlier in self.trials) >= _MOST_BREAKS:
            self._stop(f"the server broke {_MOST_BREAKS} times")
        elif trial.broke_it and access.restart:
            with contextlib.suppress(Unreachable):  # the next connection shows it
                access.connector.address = access.restart()
        elif trial.broke_it and not self.server.on_stdio:
            unrecorded = Trial(self.server, trial.probe, trial.number)
            if not liveness.still_connects(unrecorded):
                self._stop(f"the server did not recover from {trial.probe.title}")

    def _reconnect(self, trial: Trial) -> Session | None:
        try:
            self._share(trial.connect())
        except ConnectFailed as error:
            trial.explains_all = True
            if not trial.was_throttled:
                self._stop(f"no new connection could be made ({error})")
        return self._session

    def _stop(self, why: str) -> None:
        self.is_down = True
        self.server.gaps.append(Gap(f"{why}, so the remaining probes did not run", "Mend that, and check again."))

    def _share(self, session: Session) -> None:
        self._session = session
        session.listen()

    def _close_shared(self) -> None:
        if session := self._session:
            self._session = None
            session.close()

    def _begin(self, probe: Probe) -> Trial:
        self.server.settings.on_probe(probe.title)
        self.trials.append(trial := Trial(self.server, probe, next(self._numbers)))
        return trial
