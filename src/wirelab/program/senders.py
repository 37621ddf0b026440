"""The function that carries out each verb. `verbs.py` pairs them."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.models import Field, Strict
from wirelab._util.source import Source
from wirelab._util.templates import TemplateError, as_text
from wirelab._util.text import one_line
from wirelab._util.validation import Model, validate
from wirelab.lab.upstream.routes import Route
from wirelab.protocol.session import Options, Outcome, Reply, Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.wire.codec import encode
from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.lab.lab import Lab
    from wirelab.program.steps import ScenarioStep


class ServiceArguments(Strict):
    replica: int | None = Field(None, ge=1)


def checked(model: type[Model], arguments: dict[str, Any] | None) -> Model:
    """Raises TemplateError for arguments that do not fit."""
    try:
        return validate(Source(Path(), data=arguments or {}), model)
    except InputError as error:
        raise TemplateError(str(error).partition("\n")[0]) from None


class Sessions(Protocol):
    """What a sender uses of a case's connections."""

    def of(self, identity: str | None, timeout: float | None = None) -> Session: ...
    def close(self) -> dict[str, Any]: ...
    def note(self, text: str) -> None: ...


@dataclass(slots=True)
class Context:
    """What the steps of one case act on."""

    connections: Sessions
    act: Callable[[str, int | None], None] | None = None  # does a `service` action, to one replica or to all
    restore: Callable[[], None] = lambda: None  # undoes them all
    lab: "Lab | None" = None
    timeout: float = DEFAULT_TIMEOUT
    stopping: threading.Event | None = None


@dataclass(slots=True)
class Action:
    """One step with its variables filled in."""

    subject: str  # the verb's value
    arguments: dict[str, Any] | None
    options: Options
    identity: str | None  # whose connection carries it
    document: dict[str, Any]  # a sender may add to what the step yields
    step: "ScenarioStep"


Sender = Callable[[Context, Action], Reply]


def call(context: Context, action: Action) -> Reply:
    return _request(context, action, "tools/call", {"name": action.subject, "arguments": action.arguments or {}})


def prompt(context: Context, action: Action) -> Reply:
    # A prompt's arguments are text by the protocol, however YAML read them.
    texts = {name: as_text(value) for name, value in (action.arguments or {}).items()}
    return _request(context, action, "prompts/get", {"name": action.subject, "arguments": texts})


def read(context: Context, action: Action) -> Reply:
    return _request(context, action, "resources/read", {"uri": action.subject})


def request(context: Context, action: Action) -> Reply:
    return _request(context, action, action.subject, action.arguments)


def list_all(context: Context, action: Action) -> Reply:
    return context.connections.of(action.identity).list(action.subject, action.options)


def notify(context: Context, action: Action) -> Reply:
    return context.connections.of(action.identity).notify(action.subject, action.arguments, action.options)


def raw(context: Context, action: Action) -> Reply:
    return context.connections.of(action.identity).raw(action.subject.encode(errors="surrogatepass"), action.options)


def subscribe(context: Context, action: Action) -> Reply:
    return context.connections.of(action.identity).subscribe(action.subject, action.options)


def wait_for(context: Context, action: Action) -> Reply:
    return context.connections.of(action.identity).wait_for(action.subject, action.options)


def connect(context: Context, action: Action) -> Reply:
    if action.subject == "resume":
        return context.connections.of(action.identity).resume(Options(action.options.timeout))
    action.document["closed"] = context.connections.close()
    return context.connections.of(action.identity, action.options.timeout).greeting


def service(context: Context, action: Action) -> Reply:
    assert context.act, "a scenario with `service` needs a lab"
    context.connections.note(f"service: {action.subject}")
    return _timed(context.act, action.subject, checked(ServiceArguments, action.arguments).replica)


def hook(context: Context, action: Action) -> Reply:
    """Gives the program's output the shape of a tool's result, so that assertions and golden files work alike."""
    assert context.lab, "a scenario with `hook` needs a lab"
    name, timeout, started = action.subject, action.options.timeout or context.timeout, time.perf_counter()
    context.connections.note(f"hook: {name}")
    ended = context.lab.run_hook(name, encode(action.arguments or {}), timeout, context.stopping)
    text = ended.stdout.decode(errors="replace").replace("\r\n", "\n").rstrip("\n")
    frame = Frame("received", "message", message={"result": {"content": [{"type": "text", "text": text}]}})
    reply = Reply(Outcome.OK, frame, started=started, seconds=time.perf_counter() - started, calls=0)
    lines = [line for line in (ended.stderr.strip() or text).splitlines() if line.strip(" ^~")]  # less underlinings
    said = one_line(" ".join(lines[-3:]), 500)
    if ended.status is None:
        reply.outcome, reply.detail = Outcome.TIMEOUT, f"the hook '{name}' did not end within {timeout:g} s"
    elif ended.status:
        reply.outcome, reply.detail = Outcome.TOOL_ERROR, f"the hook '{name}' ended with status {ended.status}"
    reply.detail += f": {said}" if reply.detail and said else ""
    return reply


def stub(context: Context, action: Action) -> Reply:
    assert context.lab, "a scenario with `stub` needs a lab"
    checked(Route, action.arguments)
    add_route, step = context.lab.relays.get(action.subject).add_route, action.step
    return _timed(add_route, action.arguments or {}, step.source.path.parent, step.number)


def sleep(context: Context, action: Action) -> Reply:
    try:
        seconds = float(action.subject)
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= limits.SECONDS:
        raise TemplateError(f"`sleep` takes 0 to {limits.SECONDS:,} seconds, not {action.subject}")
    return _timed(context.stopping.wait if context.stopping else time.sleep, seconds)


def _request(context: Context, action: Action, method: str, params: dict[str, Any] | None) -> Reply:
    return context.connections.of(action.identity).request(method, params, action.options)


def _timed(work: Callable[..., object], *arguments: Any) -> Reply:
    started = time.perf_counter()
    work(*arguments)
    return Reply(Outcome.OK, started=started, seconds=time.perf_counter() - started, calls=0)
