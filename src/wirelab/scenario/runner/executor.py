"""Plays a scenario's steps. `run`, pytest and `load` all go through here, so they cannot disagree."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

from wirelab._util.errors import InputError
from wirelab._util.parallel import side_by_side
from wirelab._util.source import Where
from wirelab._util.templates import Scope, TemplateError, as_text
from wirelab.lab.targets import checked_headers
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import ConnectFailed, Fault, Options, Reply
from wirelab.protocol.session.reply import DENIALS
from wirelab.scenario.loader import Scenario
from wirelab.scenario.match_schemas import SchemaError
from wirelab.scenario.matching import Failure
from wirelab.scenario.paths import PathError
from wirelab.scenario.runner.answers import scripted
from wirelab.scenario.runner.connections import Connections
from wirelab.scenario.runner.documents import document_of, outcome_met
from wirelab.scenario.senders import Action, Context
from wirelab.scenario.steps import Step, wanted_outcomes

_CONNECTION_LOST = ("disconnected", "timeout")
_OK = ["ok"]
_FAILURES = attrgetter("failures")


@dataclass(slots=True)
class Attempt:
    """One sending of a step. A step with `each` or `parallel` has several."""

    scope: Scope
    row: int | None = None
    copy: int | None = None
    reply: Reply = field(default_factory=Reply)
    outcome: str = ""  # once it is one that the step asked for
    document: dict[str, Any] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    captured: dict[str, tuple[Where, Any]] = field(default_factory=dict)


@dataclass(slots=True)
class StepResult:
    step: Step
    attempts: list[Attempt]
    failed: bool
    known: bool  # whether the step is known to fail in this case


class Executor:
    def __init__(
        self,
        scenario: Scenario,
        connections: Connections,
        act: Callable[[str], None] | None = None,
        whole_documents: bool = True,
        stopping: threading.Event | None = None,
    ) -> None:
        """`act` does a `service` step. Without `whole_documents`, only the parts that assertions read are built.

        Once `stopping` is set, a `sleep` ends at once and no further step or row begins.
        """
        self._stopping = stopping
        self._scenario = scenario
        self._connections = connections
        self._context = Context(connections, act, stopping)
        self._whole_documents = whole_documents
        transport = connections.connector.address.transport
        self._known = {step for step in scenario.steps if step.is_known_to_fail(transport, connections.revision)}
        self._fixed_options: dict[Step, Options] = {}

    def play(self) -> Iterator[StepResult]:
        """One execution, up to its first failed step. Raises Unreachable if no connection or token can be had."""
        scope = self._scenario.new_scope()
        for step in self._scenario.steps:
            if self._stopping and self._stopping.is_set():
                break
            self._connections.enter_step(step.number)
            attempts = self._play_step(step, scope)
            failed = any(map(_FAILURES, attempts))
            yield StepResult(step, attempts, failed, step in self._known)
            if failed and (step not in self._known or not step.model.capture.keys() <= scope.keys()):
                break

    def _play_step(self, step: Step, scope: dict[str, Any]) -> list[Attempt]:
        if not step.rows:
            return self._play_row(step, scope, scope, None)
        attempts: list[Attempt] = []
        for number, row in enumerate(step.rows):
            if self._stopping and self._stopping.is_set():
                break
            try:
                attempts += self._play_row(step, scope, {**scope, **row.render(scope)}, number)
            except TemplateError as error:
                attempts.append(Attempt(scope, number, failures=[_unusable(step, error)]))
            # The other rows are worth seeing after a wrong value, but not worth a time-out each.
            if attempts[-1].failures and attempts[-1].reply.outcome in _CONNECTION_LOST:
                break
        return attempts

    def _play_row(self, step: Step, scope: dict[str, Any], local: Scope, row: int | None) -> list[Attempt]:
        if step.model.parallel:
            copies = [Attempt({**local, "index": index}, row, index) for index in range(step.model.parallel)]
            # Connected first, one by one, so that the copies share connections and leave together.
            ready = [(copy, self._prepare(step, copy)) for copy in copies]
            side_by_side(lambda pair: self._attempt(step, *pair), [(copy, send) for copy, send in ready if send])
            return copies
        attempt = Attempt(local, row)
        if send := self._prepare(step, attempt):
            self._attempt(step, attempt, send)
        for name, (_, value) in attempt.captured.items():
            scope[name] = value
        return [attempt]

    def _prepare(self, step: Step, attempt: Attempt) -> Callable[[], Reply] | None:
        """Fills in the variables and connects. Returns what sends the step, or None if its variables do not fit."""
        scope = attempt.scope
        try:
            subject, arguments = as_text(step.subject.render(scope)), step.arguments.render(scope)
            if not isinstance(arguments, dict | None):
                raise TemplateError("`with` must be an object")
            identity = step.connection.render(scope) or step.identity.render(scope)
            action = Action(subject, arguments, self._options(step, scope), identity, attempt.document)
            if step.kind.connects:
                self._connections.of(identity)
        except (TemplateError, InputError) as error:
            attempt.failures.append(_unusable(step, error))
            return None
        except ConnectFailed as error:
            return partial(self._refusal, error)
        return partial(self._send, step, action)

    def _send(self, step: Step, action: Action) -> Reply:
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

    def _options(self, step: Step, scope: Scope) -> Options:
        if step in self._fixed_options:
            return self._fixed_options[step]
        model = step.model
        options = Options(
            timeout=model.timeout,
            headers=checked_headers(step.headers.render(scope)) if step.headers else None,
            credentials=self._connections.connector.credentials(step.identity.render(scope)),
            progress=model.progress,
            log_level=model.log_level,
            answer=scripted(step.answer.render(scope)) if step.answer else None,
            fault=Fault(model.fault.kind, model.fault.after_messages) if model.fault else None,
        )
        if not (step.answer or step.identity.names or (step.headers and step.headers.names)):
            self._fixed_options[step] = options
        return options

    def _attempt(self, step: Step, attempt: Attempt, send: Callable[[], Reply]) -> None:
        scope = attempt.scope
        try:
            attempt.reply = reply = send()
            attempt.document |= document_of(reply, None if self._whole_documents else step.roots)
            wanted = _OK if step.model.outcome == "ok" else wanted_outcomes(step.outcome.render(scope))
            if failure := self._judge_outcome(step, attempt, wanted):
                attempt.failures.append(failure)
                return
            attempt.failures += step.assertions.check(attempt.document, scope)
            if step.assertions.captures:
                attempt.captured, failures = step.assertions.capture(attempt.document, scope)
                attempt.failures += failures
        except (TemplateError, PathError, SchemaError) as error:
            attempt.failures.append(_unusable(step, error))

    def _judge_outcome(self, step: Step, attempt: Attempt, wanted: list[str]) -> Failure | None:
        reply = attempt.reply
        attempt.outcome = outcome_met(reply, wanted) or ""
        hint = ""
        if attempt.outcome == "silence":
            identity = step.connection.render(attempt.scope) or step.identity.render(attempt.scope)
            check = self._connections.of(identity).still_answers()
            if check.outcome not in (Outcome.OK, Outcome.RPC_ERROR):
                attempt.outcome = "timeout" if "timeout" in wanted else ""
                hint = f"no reply came, but the connection no longer works: {check.describe()}"
        if attempt.outcome:
            return None
        if reply.outcome == Outcome.UNFIRED:
            return Failure("fault", "fault", step.line, ("the fault to fire", ""), ("no fault", ""), reply.detail)
        if reply.requests and not step.answer:
            hint = f"{reply.describe()}; the step has no `answer` to the server's {reply.requests[-1]['method']}"
        got = "no valid reply" if reply.outcome == Outcome.INVALID else reply.outcome
        return Failure(
            "outcome", "outcome", step.outcome_line, (" or ".join(wanted), ""), (got, ""), hint or reply.describe()
        )


def _unusable(step: Step, error: Exception) -> Failure:
    return Failure("variable", "variable", step.line, ("a value that fits", ""), ("one that does not", ""), str(error))
