"""Plays a scenario's steps. `run`, pytest, `load`, `fuzz` and `init` all go through here, so they cannot disagree.

Steps are played in groups: one step, or those of a `together`. Each sending of a step is an Attempt, and `each` and
`parallel` make several. An attempt is prepared (its variables filled in, its connection opened), sent by its verb, and
judged. The first group that fails ends the steps, and the teardown is played however they ended.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, repeat
from operator import attrgetter

from wirelab._util.errors import InputError, Unreachable
from wirelab._util.parallel import side_by_side
from wirelab._util.templates import Scope, TemplateError, UnsetVariable, as_text
from wirelab.lab.targets import checked_headers
from wirelab.program.loader import Scenario
from wirelab.program.rows import Row
from wirelab.program.runner.answers import scripted
from wirelab.program.runner.attempts import Attempt, StepResult
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.documents import document_of
from wirelab.program.runner.goldens import UNUSABLE, Goldens
from wirelab.program.runner.isolation import FileWatch, change_lines
from wirelab.program.runner.judging import VARIABLE, StepJudge, unusable
from wirelab.program.runner.upstream import Upstream
from wirelab.program.senders import Action, Context
from wirelab.program.steps import ScenarioStep, groups_of, plain_calls
from wirelab.program.variables import Scopes
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import ConnectFailed, Fault, Options, Reply
from wirelab.protocol.session.reply import DENIALS

__all__ = ["Attempt", "Executor", "StepResult"]

_CONNECTION_LOST = (Outcome.DISCONNECTED, Outcome.TIMEOUT)
_FAILURES = attrgetter("failures")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0  # seconds between the tries of an `until`


class Executor:
    def __init__(
        self,
        scenario: Scenario,
        connections: Connections,
        context: Context | None = None,
        whole_documents: bool = True,
        stopping: threading.Event | None = None,
        goldens: Goldens | None = None,
        files: FileWatch | None = None,
    ) -> None:
        """Without `whole_documents`, only the parts that assertions read are built.

        Once `stopping` is set, a `sleep` or an `until` ends at once, and only the teardown's steps still begin.
        """
        self.teardown_failures: list[str] = []  # of the last execution
        self._scenario = scenario
        self._connections = connections
        self._context = self._usual_context = replace(context or Context(connections), stopping=stopping)
        self._whole_documents = whole_documents
        self._files = files
        self._judge = StepJudge(scenario, connections, goldens or Goldens()).judge
        self._steps = groups_of([step for step in scenario.steps if step.phase != "teardown"])
        self._teardown = groups_of([step for step in scenario.steps if step.phase == "teardown"])
        self.upstream: Upstream | None = None
        self._tearing_down = False
        self._changing_phase = threading.Lock()
        self._rows: Iterator[Row | None] = cycle(scenario.rows) if scenario.rows else repeat(None)
        transport = connections.connector.address.transport
        self._known = {step for step in scenario.steps if step.is_known_to_fail(transport, connections.revision)}
        self._fixed_options: dict[ScenarioStep, Options] = {}
        self._plain_calls = set() if whole_documents or self._context.lab else plain_calls(self._steps)

    def play(self) -> Iterator[StepResult]:
        """One execution: the steps up to the first that fails, then the teardown. Each takes the scenario's next row.

        Raises Unreachable if no connection or token can be had.
        """
        if self._is_stopping():
            return
        if not (self._scenario.uses_stubs and self._context.lab):
            yield from self._play_steps()
            return
        self.upstream = Upstream(self._context.lab, self._scenario.stubs, self._connections.note)
        self.upstream.reset()
        try:
            yield from self._play_steps()
        finally:
            with suppress(Unreachable):
                self.upstream.reset()

    def _play_steps(self) -> Iterator[StepResult]:
        scopes = Scopes(self._scenario.new_scope(next(self._rows)))
        lost = False
        try:
            for group in self._steps:
                if self._is_stopping():
                    break
                plain = self._call_plainly(group[0], scopes) if group[0] in self._plain_calls else None
                if plain and not plain.failed:
                    yield plain
                    continue
                results = [plain] if plain else self.play_group(group, scopes)
                yield from results
                if ending := [played for played in results if _ends_the_scenario(played, scopes)]:
                    lost = any(played.attempts[-1].reply.outcome in _CONNECTION_LOST for played in ending)
                    break
        except Exception:
            with suppress(Unreachable):  # the first error is the one to tell
                yield from self._tear_down(scopes, reconnect=False)
            raise
        if self._teardown:
            yield from self._tear_down(scopes, reconnect=lost)

    def _call_plainly(self, step: ScenarioStep, scopes: Scopes) -> StepResult | None:
        """Plays a step that has been played before, less the layers that it has no use for and load cannot afford.

        Returns None, with nothing sent, if there is a connection to open or a mistake to tell.
        """
        if not ((options := self._fixed_options.get(step)) and self._connections.sessions):
            return None
        try:
            if type(arguments := step.arguments.render(scopes.own)) is not dict and arguments is not None:
                return None
            session = self._connections.of(None)
            reply = session.request("tools/call", {"name": step.value, "arguments": arguments or {}}, options)
        except (TemplateError, InputError, ConnectFailed):
            return None
        attempt = Attempt(scopes.own, reply=reply, document=document_of(reply, step.roots))
        self._judge(step, attempt)
        if attempt.captured:
            _keep_captures(attempt, scopes)
        return StepResult(step, [attempt], bool(attempt.failures), False)

    def abort_step(self) -> None:
        """Ends the step in flight from another thread, by closing its connection, unless the teardown has begun."""
        with self._changing_phase:
            if not self._tearing_down:
                self._connections.close()

    def _tear_down(self, scopes: Scopes, reconnect: bool) -> Iterator[StepResult]:
        """Plays every step of the teardown, whichever of them fail."""
        if not self._teardown:
            return
        with self._changing_phase:
            self._tearing_down = True
        self._context, self.teardown_failures = replace(self._usual_context, stopping=None), []
        errors: list[Unreachable] = []
        try:
            if self._scenario.service_actions:
                self._context.restore()
            if (
                reconnect
                or self._scenario.service_actions
                or any(session.router.ended for session in self._connections.sessions)
            ):
                self._connections.close()
            for group in self._teardown:
                try:
                    results = self.play_group(group, scopes)
                except UnsetVariable:
                    continue  # what it would remove was never made
                except Unreachable as error:
                    errors.append(error)
                    self.teardown_failures.append(f"{group[0].title} failed: {error}")
                    continue
                for played in results:
                    failures = [failure.message for attempt in played.attempts for failure in attempt.failures]
                    self.teardown_failures += [f"{played.step.title} failed: {message}" for message in failures[:1]]
                    yield played
        finally:
            self._context, self._tearing_down = self._usual_context, False
        if errors:
            raise errors[0]

    def _is_stopping(self) -> bool:
        return self._context.stopping is not None and self._context.stopping.is_set()

    def play_group(self, group: list[ScenarioStep], scopes: Scopes) -> list[StepResult]:
        """Plays one step, or those of one `together`. A caller that makes its steps up as it goes calls only this."""
        first = group[0]
        self._connections.enter_step(first.number)
        try:
            scope = scopes.of(first) if first.uses else scopes.own
        except TemplateError as error:
            return [self._result(first, [Attempt(scopes.own, failures=[unusable(first, error)])])]
        if len(group) == 1:
            return [self._play_step(first, scopes, scope)]
        sendings = [(step, Attempt(scope)) for step in group]
        self._send_at_once(sendings)
        for _, attempt in sendings:
            _keep_captures(attempt, scopes)
        return [self._result(step, [attempt]) for step, attempt in sendings]

    def _result(self, step: ScenarioStep, attempts: list[Attempt]) -> StepResult:
        return StepResult(step, attempts, any(map(_FAILURES, attempts)), step in self._known)

    def _play_step(self, step: ScenarioStep, scopes: Scopes, scope: Scope) -> StepResult:
        attempts = [] if step.rows else self._play_row(step, scopes, scope, None)
        for number, row in enumerate(step.rows):
            if self._is_stopping():
                break
            try:
                attempts += self._play_row(step, scopes, {**scopes.of(step), **row.render(scopes.of(step))}, number)
            except TemplateError as error:
                attempts.append(Attempt(scope, number, failures=[unusable(step, error)]))
            # The other rows are worth seeing after a wrong value, but not worth a time-out each.
            last = attempts[-1] if attempts else None
            if last and (last.refused or (last.failures and last.reply.outcome in _CONNECTION_LOST)):
                break
        return self._result(step, attempts)

    def _play_row(self, step: ScenarioStep, scopes: Scopes, scope: Scope, row: int | None) -> list[Attempt]:
        if step.model.parallel:
            copies = [Attempt({**scope, "index": index}, row, index) for index in range(step.model.parallel)]
            self._send_at_once([(step, copy) for copy in copies])
            return copies
        attempt = self._poll(step, scope, row, step.model.until) if step.model.until else self._try(step, scope, row)
        if not attempt:
            return []
        _keep_captures(attempt, scopes)
        return [attempt]

    def _send_at_once(self, sendings: list[tuple[ScenarioStep, Attempt]]) -> None:
        # Connected first, one by one, so that they share connections and leave together.
        ready = [(step, attempt, send) for step, attempt in sendings if (send := self._prepare(step, attempt))]
        if self.upstream:
            self.upstream.begin_step()
        sent = side_by_side(lambda sending: self._exchange(*sending), ready)
        for (step, attempt, _), was_sent in zip(ready, sent, strict=True):
            if was_sent:
                if self.upstream:  # each gets the requests of all, as nothing tells whose each was
                    self.upstream.add_requests(step, attempt)
                self._judge(step, attempt)

    def _try(
        self, step: ScenarioStep, scope: Scope, row: int | None, is_first: bool = True, is_last: bool = True
    ) -> Attempt:
        attempt = Attempt(scope, row)
        if send := self._prepare(step, attempt):
            if is_first and self.upstream:
                self.upstream.begin_step()
            if self._exchange(step, attempt, send):
                if self.upstream:
                    self.upstream.add_requests(step, attempt)
                self._judge(step, attempt, is_last)
        return attempt

    def _poll(self, step: ScenarioStep, scope: Scope, row: int | None, seconds: float) -> Attempt | None:
        """Sends the step until it passes or the time is up. Returns the last try, or None if it was stopped."""
        deadline, pause, tries = time.monotonic() + seconds, _FIRST_PAUSE, 0
        while True:
            is_last = time.monotonic() >= deadline
            attempt, tries = self._try(step, scope, row, not tries, is_last), tries + 1
            if not attempt.failures or any(failure.rule in (VARIABLE, UNUSABLE) for failure in attempt.failures):
                return attempt
            if is_last or (attempt.reply.outcome == Outcome.TIMEOUT and time.monotonic() >= deadline):
                last = attempt.failures[-1]
                hint = "; ".join(filter(None, [last.hint, f"still so after {seconds:g} s, at try {tries}"]))
                attempt.failures[-1] = replace(last, hint=hint)
                return attempt
            wait = self._context.stopping.wait if self._context.stopping else time.sleep
            if wait(max(0.0, min(pause, deadline - time.monotonic()))):
                return None
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _prepare(self, step: ScenarioStep, attempt: Attempt) -> Callable[[], Reply] | None:
        """Fills in the variables and connects. Returns what sends the step, or None if its variables do not fit."""
        scope = attempt.scope
        try:
            subject, arguments = as_text(step.subject.render(scope)), step.arguments.render(scope)
            if not isinstance(arguments, dict | None):
                raise TemplateError("`with` must be an object")
            identity = step.connection.render(scope) or step.identity.render(scope)
            action = Action(subject, arguments, self._options(step, scope), identity, attempt.document, step)
            if step.kind.connects:
                self._connections.of(identity)
        except (TemplateError, InputError) as error:
            attempt.failures.append(unusable(step, error))
            return None
        except ConnectFailed as error:
            return partial(self._refusal, error)
        return partial(self._send, step, action)

    def _send(self, step: ScenarioStep, action: Action) -> Reply:
        try:
            return step.kind.send(self._context, action)
        except ConnectFailed as error:
            return self._refusal(error)

    def _refusal(self, error: ConnectFailed) -> Reply:
        """A step may expect to be turned away, but none may pass because the server was never there."""
        if not self._connections.ever_opened and error.reply.status not in DENIALS:
            raise error
        if error.reply.outcome not in (Outcome.HTTP_ERROR, *_CONNECTION_LOST):
            return Reply(Outcome.INVALID, detail=f"no new connection could be made: {error}", calls=0)
        return error.reply if error.reply.status in DENIALS else replace(error.reply, calls=0)

    def _options(self, step: ScenarioStep, scope: Scope) -> Options:
        if step in self._fixed_options:
            return self._fixed_options[step]
        model = step.model
        options = Options(
            timeout=model.timeout,
            headers=checked_headers(step.headers.render(scope)) if step.headers else None,
            credentials=self._connections.connector.credentials(step.identity.render(scope)),
            progress=model.progress,
            task=model.task,
            # A step that looks for an HTTP status must see the 404 of a session that has ended.
            renew=not (step.outcome.names or "http-error" in model.outcome or "http" in (step.roots or ())),
            log_level=model.log_level,
            answer=scripted(step.answer.render(scope)) if step.answer else None,
            fault=Fault(model.fault.kind, model.fault.after_messages) if model.fault else None,
        )
        if not (step.answer or step.identity.names or (step.headers and step.headers.names)):
            self._fixed_options[step] = options
        return options

    def _exchange(self, step: ScenarioStep, attempt: Attempt, send: Callable[[], Reply]) -> bool:
        """Sends the step, and says whether its values let it be sent."""
        files = self._files if step.reads_files or not (step.model.parallel or step.joins_previous) else None
        try:
            if files:
                files.begin(step)
            attempt.reply = reply = send()
        except (TemplateError, InputError) as error:
            attempt.failures.append(unusable(step, error))
            return False
        attempt.document |= document_of(reply, None if self._whole_documents else step.roots)
        if files:
            attempt.document["files"] = files.changed()
            for line in change_lines(attempt.document["files"]):
                self._connections.note(line, "received")
        return True


def _ends_the_scenario(played: StepResult, scopes: Scopes) -> bool:
    model = played.step.model
    if played.failed and not (played.known and model.capture.keys() <= scopes.own.keys()):
        return True
    return model.may_refuse and any(attempt.refused for attempt in played.attempts)


def _keep_captures(attempt: Attempt, scopes: Scopes) -> None:
    for name, (_, value) in attempt.captured.items():
        scopes.capture(name, value)
