"""A session whose messages go through the SDK's client. Lists, waiting and the rest are inherited."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Self

from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost
from pydantic import TypeAdapter

from wirelab.program.runner.cases import Unsupported
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.matrix import MatrixCase
from wirelab.program.steps import ScenarioStep
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import ConnectFailed, Options, Reply, RevisionRefused, Session, opening, rounds
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.session.subscriptions import HEAD_PATIENCE
from wirelab.protocol.transports.stdio import start_allowance
from wirelab.protocol.wire import envelopes
from wirelab.sdk_client.blocking import BlockingClient, Operation
from wirelab.sdk_client.request import SdkRequest

_Params = dict[str, Any] | None
_ANY_RESULT: TypeAdapter[Any] = TypeAdapter(dict[str, Any])
# The client's own method for each request, and the params that it takes: the first is required.
_METHODS: dict[str, tuple[Any, dict[str, type]]] = {
    "tools/call": (Client.call_tool, {"name": str, "arguments": dict}),
    "prompts/get": (Client.get_prompt, {"name": str, "arguments": dict}),
    "resources/read": (Client.read_resource, {"uri": str}),
}
_LISTS: dict[str, Any] = {
    "tools/list": Client.list_tools,
    "prompts/list": Client.list_prompts,
    "resources/list": Client.list_resources,
    "resources/templates/list": Client.list_resource_templates,
}


class SdkSession(Session):
    """A Session that sends through the SDK. The transport that it inherits is never opened."""

    sees_the_wire = False
    _sdk: BlockingClient | None = None
    _tokens = count(1)

    def open(self, exact: bool = False) -> Self:
        self._sdk = BlockingClient(self)
        try:
            self.greeting = self._discover() if self.stateless else self._handshake()
        except BaseException as error:
            if not (self.stateless and isinstance(error, ConnectFailed) and error.reply.status in DENIALS):
                self.close()
                if isinstance(error, ConnectFailed):
                    error.log = self.log()
            raise
        return self

    @property
    def sdk(self) -> BlockingClient:
        assert self._sdk, "the session has not been opened"
        return self._sdk

    def _opening(self) -> Options:
        """The SDK does not show when a stdio server has started, so its first request gets the whole allowance."""
        return Options(max(self.timeout, start_allowance(self.address))) if self.address.transport == STDIO else PLAIN

    def _handshake(self) -> Reply:
        reply = self.sdk.send(SdkRequest("initialize", self._opening()), self.sdk.enter)
        if reply.outcome != Outcome.OK:
            raise opening.failed_handshake(self, reply)
        if (agreed := reply.result["protocolVersion"]) != self.revision:
            message = f"the server does not speak {self.revision}; it offers {agreed}"
            raise RevisionRefused(message, reply, self.transcript)
        return reply

    def _discover(self) -> Reply:
        async def discover() -> types.DiscoverResult:
            await self.sdk.enter()
            # The client's own `discover` gives a slow server only ten seconds to start.
            return await self.sdk.client.session.send_request(types.DiscoverRequest(), types.DiscoverResult)

        return opening.discovered(self, self.sdk.send(SdkRequest("server/discover", self._opening()), discover))

    def request(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        meta: dict[str, Any] = {}
        if options.progress:
            meta["progressToken"] = f"progress-{next(self._tokens)}"
        if options.log_level and self.stateless:
            meta[envelopes.LOG_LEVEL] = options.log_level
        elif options.log_level:
            self.request("logging/setLevel", {"level": options.log_level}, Options(credentials=options.credentials))
        if operation := self._by_its_own_method(method, params or {}, meta or None):
            return self.sdk.send(SdkRequest(method, options, sdk_answers=True), operation)

        def send(given: Mapping[str, Any] | None) -> Reply:
            given = envelopes.with_meta(given, meta) if meta else given
            request = types.Request[_Params, str](method=method, params=None if given is None else dict(given))
            session = self.sdk.client.session
            return self.sdk.send(SdkRequest(method, options), partial(session.send_request, request, _ANY_RESULT))

        reply = send(params)
        return rounds.supply_input(reply, send, params, options.answer) if rounds.needs_input(reply) else reply

    def _by_its_own_method(self, method: str, params: Mapping[str, Any], meta: Any) -> Operation | None:
        """Finds the SDK client's own method for this request; None if it has none, or the params do not fit."""
        function, kinds = (_LISTS[method], {"cursor": str}) if method in _LISTS else _METHODS.get(method, (None, {}))
        fits = all(name in kinds and isinstance(value, kinds[name]) for name, value in params.items())
        if not (function and fits and (method in _LISTS or next(iter(kinds)) in params)):
            return None
        return partial(function, self.sdk.client, **params, meta=meta)

    def notify(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        outgoing = SdkRequest(method, options)

        async def notify() -> None:
            given = None if params is None else dict(params)
            message: Any = types.Notification[_Params, str](method=method, params=given)
            await self.sdk.client.session.send_notification(message)
            # Over stateless HTTP the SDK cancels by closing a response, and sends nothing.
            if self.address.transport != STDIO and not (self.stateless and method == "notifications/cancelled"):
                await outgoing.posted.wait()

        return self.sdk.send(outgoing, notify)

    def subscribe(self, subject: str, options: Options = PLAIN) -> Reply:
        if not self.stateless:
            return super().subscribe(subject, options)
        is_list = subject in ("tools", "resources", "prompts")
        chosen: Any = {f"{subject}_list_changed": True} if is_list else {"resource_subscriptions": [subject]}
        outgoing = SdkRequest("subscriptions/listen", options)

        async def hold(acknowledged: "asyncio.Future[None]") -> None:
            try:
                async with self.sdk.client.listen(**chosen) as events:
                    acknowledged.set_result(None)
                    with contextlib.suppress(SubscriptionLost):
                        async for _ in events:
                            pass  # the tap has kept the notification for `await`
            except Exception as error:
                if not acknowledged.done():
                    acknowledged.set_exception(error)

        async def listen() -> None:
            acknowledged = asyncio.get_running_loop().create_future()
            self.sdk.subscriptions.append(asyncio.create_task(hold(acknowledged)))
            await acknowledged

        return self.sdk.send(outgoing, listen)

    def listen(self) -> None:
        """Waits for the session's GET stream, which the SDK opens unasked."""
        if self.sdk.tap.has_session_id and not self.stateless:
            self.sdk.tap.stream_answered.wait(HEAD_PATIENCE)

    def log(self) -> str:
        return self._sdk.stderr() if self._sdk else ""

    def close(self) -> None:
        if self._sdk:
            self._sdk.close()
        super().close()


def sdk_connections(case: MatrixCase) -> Connections:
    for step in case.job.scenario.steps:
        if what := _beyond_the_sdk(step):
            raise Unsupported(f"the SDK's client cannot {what}")
    connector = case.job.lab.connector(case.endpoint, case.identity)
    return Connections(replace(connector, session_class=SdkSession), case.job.scenario, case.revision)


def _beyond_the_sdk(step: ScenarioStep) -> str:
    if step.kind.beyond_sdk:
        return step.kind.beyond_sdk
    if step.model.fault or (step.verb, step.value) == ("connect", "resume"):
        return "play a `fault`, or resume after one"
    if step.model.task or "task" in (step.roots or ()):
        return "run a task"
    if "closed" in (step.roots or ()):
        return "tell how a server exited, which `$.closed` asks"
    return ""
