"""Plays a scenario's steps. `run`, pytest and `load` all go through here, so they cannot disagree."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from time import perf_counter, sleep
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.parallel import side_by_side
from wirelab._util.source import Where
from wirelab._util.templates import Scope, TemplateError, as_text
from wirelab.lab.targets import checked_headers
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import ConnectFailed, Fault, Options, Reply, Session
from wirelab.protocol.session.reply import DENIALS
from wirelab.scenario.loader import Scenario
from wirelab.scenario.match_schemas import SchemaError
from wirelab.scenario.matching import Failure
from wirelab.scenario.paths import PathError
from wirelab.scenario.runner.answers import scripted
from wirelab.scenario.runner.connections import Connections
from wirelab.scenario.runner.documents import document_of, outcome_met
from wirelab.scenario.steps import Step, wanted_outcomes

_WITHOUT_CONNECTION = ("sleep", "service", "connect")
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
        self._act = act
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
        """What sends the step, or None if its variables do not fit."""
        scope = attempt.scope
        try:
            subject = step.subject.render(scope)
            if step.verb in _WITHOUT_CONNECTION:
                return self._without_connection(step, attempt, subject)
            arguments = step.arguments.render(scope)
            if not isinstance(arguments, dict | None):
                raise TemplateError("`with` must be an object")
            options = self._options(step, scope)
            session = self._connections.of(step.connection.render(scope) or step.identity.render(scope))
        except (TemplateError, InputError) as error:
            attempt.failures.append(_unusable(step, error))
            return None
        except ConnectFailed as error:
            return partial(self._refusal, error)
        return partial(_send, session, step.verb, as_text(subject), arguments, options)

    def _refusal(self, error: ConnectFailed) -> Reply:
        """A step may expect to be turned away, but none may pass because the server was never there."""
        if not self._connections.ever_opened and error.reply.status not in DENIALS:
            raise error
        if error.reply.outcome not in (Outcome.HTTP_ERROR, *_CONNECTION_LOST):
            return Reply(Outcome.INVALID, detail=f"no new connection could be made: {error}", calls=0)
        return error.reply if error.reply.status in DENIALS else replace(error.reply, calls=0)

    def _without_connection(self, step: Step, attempt: Attempt, subject: Any) -> Callable[[], Reply]:
        if step.verb == "sleep":
            return partial(_timed, partial(self._stopping.wait if self._stopping else sleep, _seconds(subject)))
        if step.verb == "service":
            assert self._act, "a scenario with `service` needs a lab"
            self._connections.note(f"service: {subject}")
            return partial(_timed, partial(self._act, subject))
        identity = step.identity.render(attempt.scope)

        def connect() -> Reply:
            try:
                if subject == "resume":
                    return self._connections.of(identity).resume(Options(step.model.timeout))
                attempt.document["closed"] = self._connections.close()
                return self._connections.of(identity, step.model.timeout).greeting
            except ConnectFailed as error:
                return self._refusal(error)

        return connect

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
        attempt.reply = reply = send()
        attempt.document |= document_of(reply, None if self._whole_documents else step.roots)
        scope = attempt.scope
        try:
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


def _send(session: Session, verb: str, subject: str, arguments: dict[str, Any] | None, options: Options) -> Reply:
    match verb:
        case "call":
            return session.request("tools/call", {"name": subject, "arguments": arguments or {}}, options)
        case "prompt":
            # A prompt's arguments are text by the protocol, however YAML read them.
            texts = {name: as_text(value) for name, value in (arguments or {}).items()}
            return session.request("prompts/get", {"name": subject, "arguments": texts}, options)
        case "read":
            return session.request("resources/read", {"uri": subject}, options)
        case "list":
            return session.list(subject, options)
        case "request":
            return session.request(subject, arguments, options)
        case "notify":
            return session.notify(subject, arguments, options)
        case "raw":
            return session.raw(subject.encode(errors="surrogatepass"), options)
        case "subscribe":
            return session.subscribe(subject, options)
        case _:
            return session.wait_for(subject, options)


def _timed(work: Callable[[], object]) -> Reply:
    started = perf_counter()
    work()
    return Reply(Outcome.OK, started=started, seconds=perf_counter() - started, calls=0)


def _seconds(value: Any) -> float:
    try:
        if 0 <= float(value) <= limits.SECONDS:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise TemplateError(f"`sleep` takes 0 to {limits.SECONDS:,} seconds, not {as_text(value)}")


def _unusable(step: Step, error: Exception) -> Failure:
    return Failure("variable", "variable", step.line, ("a value that fits", ""), ("one that does not", ""), str(error))
