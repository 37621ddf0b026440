"""Opens the connections of Python tests, and holds what crossed them to the protocol's rules."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from wirelab._util.errors import InputError, Unreachable, WirelabError, suggestion
from wirelab._util.templates import TemplateError
from wirelab._util.text import printable
from wirelab.lab.config import ISSUER
from wirelab.lab.discovery import EraAnswer
from wirelab.lab.finder import one_endpoint
from wirelab.lab.opening import OpenTarget, find_target, open_target
from wirelab.lab.targets import Target
from wirelab.lab.upstream.relays import EVERY_API, RelayControl
from wirelab.lab.upstream.routes import Route
from wirelab.program.runner.answers import scripted
from wirelab.program.senders import checked
from wirelab.protocol.revisions import SSE, STREAMABLE_HTTP
from wirelab.protocol.rules import judge
from wirelab.protocol.session import RevisionRefused, Session
from wirelab.protocol.wire.codec import encode
from wirelab.protocol.wire.envelopes import ASKS
from wirelab.pytest_plugin.connection import Connection
from wirelab.pytest_plugin.state import PluginState, WirelabWarning, plain_errors
from wirelab.reports.outcomes import of_case
from wirelab.reports.record import CaseRecord
from wirelab.reports.violations import finding_of

_Answers = Mapping[str, Any] | None


class RunningLab:
    """What `wirelab_lab` gives. It follows the current test, so one fixture can serve folders with different labs."""

    def __init__(self, config: pytest.Config, current_path: Callable[[], Path]) -> None:
        self._state, self._current_path = PluginState.of(config), current_path

    @property
    def data(self) -> Path:
        """The folder that ${data} names in lab.yaml."""
        with plain_errors():
            return self._state.labs.near(self._current_path()).processes.data

    def url(self, name: str, transport: str | None = None) -> str:
        """The address of a helper, of `issuer`, or of a server over HTTP. It is started if need be."""
        with plain_errors():
            lab = self._state.labs.near(self._current_path())
            if not lab.config:
                raise InputError("wirelab_lab needs a lab.yaml, and there is none beside the test or above it")
            others = {ISSUER: lab.config.issuer, **lab.config.helpers}
            if name in lab.config.servers or not (endpoint := others.get(name)):
                if name not in lab.config.servers:
                    known = [*lab.config.servers, *lab.config.helpers]
                    raise InputError(f"the lab has no server or helper '{name}'.{suggestion(name, known)}")
                listening = lab.config.servers[name].only([transport] if transport else [SSE, STREAMABLE_HTTP])
                endpoint = next(iter(one_endpoint(listening).endpoints), None)
            if not (endpoint and endpoint.url):
                raise InputError(f"'{name}' has no URL{f' over {transport}' if transport else ''}")
            lab.start([endpoint])
            return lab.address(endpoint).url

    def stub(self, name: str, **route: Any) -> None:
        """Sets a route of a helper until the test ends. It takes the keys of a `stub` step's `with`."""
        with plain_errors():
            try:
                checked(Route, route)
            except TemplateError as error:
                raise InputError(str(error)) from None
            self._relay(name).add_route(route, self._current_path().parent)

    def requests(self, name: str) -> list[dict[str, Any]]:
        """What a helper has got in this test since the last time of asking, as `$.upstream.NAME` has it."""
        with plain_errors():
            return self._relay(name).take_requests()

    def hook(self, name: str, arguments: Mapping[str, Any] | None = None) -> str:
        """Runs a hook of lab.yaml with these as its input, and gives its output. One that fails, fails the test."""
        with plain_errors():
            lab = self._state.labs.near(self._current_path())
            if name not in (hooks := lab.config.hooks if lab.config else {}):
                raise InputError(f"lab.yaml has no hook '{name}'.{suggestion(name, hooks)}")
            ended = lab.run_hook(name, encode(arguments or {}), lab.settings.timeout)
            if ended.status != 0:
                how = "did not end in time" if ended.status is None else f"ended with status {ended.status}"
                raise Unreachable(f"the hook '{name}' {how}", ended.stderr)
            return ended.stdout.decode(errors="replace")

    def _relay(self, name: str) -> RelayControl:
        lab = self._state.labs.near(self._current_path())
        if name not in (apis := lab.relays.apis):
            raise InputError(f"the lab has no stub, nor a helper over HTTP, named '{name}'.{suggestion(name, apis)}")
        return lab.relays.get(name)


def watch_upstream(item: pytest.Item) -> None:
    """Has a test's lab relay its helpers, before any test starts a server."""
    with suppress(WirelabError):  # a faulty lab.yaml fails the test that needs it
        PluginState.of(item.config).labs.near(item.path).relays.watched.add(EVERY_API)


def begin_test(item: pytest.Item) -> None:
    """Keeps a test from the routes and the requests of those before it."""
    with suppress(WirelabError):
        relays = PluginState.of(item.config).labs.near(item.path).relays
        relays.remove_routes()
        relays.begin_case(item.nodeid)


def parametrize(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("wirelab")
    with plain_errors():
        state = PluginState.of(metafunc.config)
        own, identity, answer = _marked(*marker.args, **marker.kwargs) if marker else _marked()
        texts = state.aim.targets or ([own] if own else [])
        if not texts:
            raise InputError(
                f"{metafunc.function.__name__} needs @pytest.mark.wirelab(TARGET) or --wirelab-target "
                "to say what `wirelab_connection` connects to"
            )
        targets = [state.flags.finder.target(text, state.flags.transports, metafunc.definition.path) for text in texts]
    cases = [
        pytest.param(
            (target.only([transport]), revision, identity, answer),
            id=f"{target.label},{transport},{revision}" if len(targets) > 1 else f"{transport},{revision}",
        )
        for target in targets
        for transport, revision in state.expected_cases(target)
    ]
    metafunc.parametrize("wirelab_connection", cases, indirect=True)


def _marked(
    target: str | None = None, identity: str | None = None, answer: _Answers = None
) -> tuple[str | None, str | None, _Answers]:
    return target, identity, answer


@contextmanager
def connection_for(request: pytest.FixtureRequest) -> Iterator[Connection]:
    state = PluginState.of(request.config)
    target, revision, identity, answer = request.param
    with plain_errors():
        opened = _start(request, target, identity)
        found = state.runner.eras_of(opened.lab, opened.endpoint, [opened.identity])
        support = found.of_era(revision)
        if support and support.failure and support.answer is EraAnswer.UNKNOWN:
            if state.flags.protocols or not support.is_warning:
                raise support.failure
            warnings.warn(WirelabWarning(printable(support.reason)), stacklevel=1)
        why_not = f"SSE does not carry {revision}" if not support else support.reason if support.failure else ""
        try:
            if support and not why_not:
                session = _connect(opened, revision if state.flags.protocols else support.revision, answer)
        except RevisionRefused as refusal:
            if not state.flags.protocols:
                raise
            why_not = str(refusal)
    if why_not:
        request.node.user_properties.append(("wirelab", "unsupported"))  # for the session's verdict
        pytest.skip(printable(why_not))
    with _judged(request, session):
        yield Connection(session)


@contextmanager
def connector_for(request: pytest.FixtureRequest) -> Iterator[Callable[..., Connection]]:
    flags = PluginState.of(request.config).flags

    def connect(
        target: str,
        *,
        transport: str | None = None,
        revision: str | None = None,
        identity: str | None = None,
        answer: _Answers = None,
    ) -> Connection:
        with plain_errors():
            found = find_target(target, flags, request.path, transport)
            session = _connect(_start(request, found, identity), revision, answer)
        sessions.enter_context(_judged(request, session))
        return Connection(session)

    with ExitStack() as sessions:
        yield connect


def _start(request: pytest.FixtureRequest, target: Target, identity: str | None) -> OpenTarget:
    state = PluginState.of(request.config)
    flags = replace(state.flags, identity=identity or state.flags.identity, protocols=())
    return open_target(target, flags, lab=state.labs.near(request.path))


def _connect(opened: OpenTarget, revision: str | None, answer: _Answers) -> Session:
    script = answer or {}
    for kind in script.keys() - ASKS.keys():
        raise InputError(f"`answer` has no key '{kind}'.{suggestion(kind, ASKS)}")
    session = opened.connect(revision, capabilities={kind: {} for kind in script}, answer=scripted(script))
    session.listen()
    # It lets the rules hold results to their tools' schemas.
    if "tools" in session.server_capabilities:
        session.list("tools")
    return session


@contextmanager
def _judged(request: pytest.FixtureRequest, session: Session) -> Iterator[None]:
    with session:
        yield
    state, name, transcript = PluginState.of(request.config), printable(request.node.name), session.transcript
    broken = {violation.rule.id: violation for violation in reversed(judge(transcript))}
    findings = [
        finding_of(violation, name, transcript.frames[0].at)
        for rule, violation in broken.items()
        if not state.runner.settings.waivers.waives(violation, name, None)
    ]
    case = CaseRecord(name, request.path.name, "", transcript.transport, session.revision, log=printable(session.log()))
    state.conclude(of_case(case, findings, state.record), findings)
