"""The connection that a Python test is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from wirelab._util.errors import suggestion
from wirelab._util.text import printable
from wirelab.lab.targets import checked_headers
from wirelab.program.model import OUTCOMES
from wirelab.program.runner.documents import document_of, outcome_met
from wirelab.protocol.session import Options, Reply, Session
from wirelab.protocol.wire.envelopes import LISTS


@dataclass(frozen=True)
class StepDocument:
    """The parts of a step's document that go by the same names. One that is absent is None."""

    outcome: str
    result: Any = None
    error: Any = None
    text: str | None = None
    json: Any = None
    notifications: list[Any] = field(default_factory=list)
    requests: list[Any] = field(default_factory=list)
    http: dict[str, Any] | None = None
    elapsed_ms: float = 0.0


class Connection:
    """Each method takes the keys `outcome`, `timeout`, `headers`, `progress` and `log_level`, as a step does."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.transport = session.address.transport
        self.revision = session.revision

    def __repr__(self) -> str:
        return f"<Connection over {self.transport} at {self.revision}>"

    def call(self, tool: str, arguments: Mapping[str, Any] | None = None, **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        return self.request("tools/call", {"name": tool, "arguments": arguments or {}}, **keys)

    def prompt(self, name: str, arguments: Mapping[str, str] | None = None, **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        return self.request("prompts/get", {"name": name, "arguments": arguments or {}}, **keys)

    def read(self, uri: str, **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        return self.request("resources/read", {"uri": uri}, **keys)

    def request(
        self, method: str, params: Mapping[str, Any] | None = None, outcome: str = "ok", **keys: Any
    ) -> StepDocument:
        __tracebackhide__ = True
        return _held_to(outcome, self._session.request(method, params, _options(outcome, **keys)))

    def list(self, kind: str, outcome: str = "ok", **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        if kind not in LISTS:
            raise ValueError(f"there is no list of '{kind}'.{suggestion(kind, LISTS)}")
        return _held_to(outcome, self._session.list(kind, _options(outcome, **keys)))

    def subscribe(self, subject: str, outcome: str = "ok", **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        return _held_to(outcome, self._session.subscribe(subject, _options(outcome, **keys)))

    def wait_for(self, method: str, outcome: str = "ok", **keys: Any) -> StepDocument:
        __tracebackhide__ = True
        return _held_to(outcome, self._session.wait_for(method, _options(outcome, **keys)))


def _options(
    outcome: str,
    timeout: float | None = None,
    headers: Mapping[str, str | None] | None = None,
    progress: bool = False,
    log_level: str | None = None,
) -> Options:
    return Options(
        timeout, checked_headers(headers or {}), progress=progress, log_level=log_level, renew=outcome != "http-error"
    )


def _held_to(wanted: str, reply: Reply) -> StepDocument:
    __tracebackhide__ = True
    if wanted not in OUTCOMES:
        raise ValueError(f"there is no outcome '{wanted}'.{suggestion(wanted, OUTCOMES)}")
    outcome = outcome_met(reply, [wanted])
    if not outcome:
        raise AssertionError(printable(f"wanted the outcome {wanted}, got {reply.outcome}: {reply.describe()}"))
    document = document_of(reply)
    return StepDocument(
        outcome, **{part.name: document[part.name] for part in fields(StepDocument) if part.name in document}
    )
