"""A conversation with a server."""

import contextlib
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from wirelab.protocol.outcomes import Cause, Outcome
from wirelab.protocol.revisions import STDIO
from wirelab.protocol.session import faults, opening, rounds, subscriptions, tasks
from wirelab.protocol.session.call import Call
from wirelab.protocol.session.options import PLAIN, Options, recovers
from wirelab.protocol.session.plain_call import PlainCall
from wirelab.protocol.session.reply import DENIALS, ConnectFailed, Reply
from wirelab.protocol.session.state import SessionState
from wirelab.protocol.session.tasks import Task
from wirelab.protocol.transports.streamable_http import StreamableHttpTransport
from wirelab.protocol.wire import envelopes
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in

_HEADER_MISMATCH = -32020


class Session(SessionState):
    """Requests may come from several threads at once. Only opening raises for what a server does.

    `request` does all that the protocol asks of a client. `prepare` gives one bare exchange, for probes.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        """Takes the arguments of SessionState."""
        super().__init__(*arguments, **settings)
        self.renewals = 0  # how often the server has ended the session, and a new one was begun
        self._plain_calls: dict[str, PlainCall | None] = {}  # by tool
        self._cut_call: Call | None = None
        self._has_listed_tools = False
        self._relisted: set[str] = set()
        self._listening = False
        self._subscribed: dict[str, Options] = {}  # by URI
        self._has_served = False  # since the last handshake
        self._renewing = threading.Lock()

    def open(self, exact: bool = False) -> Self:
        """Raises ConnectFailed. Unless `exact`, an older handshake revision that the server offers is taken."""
        try:
            self.open_transport()
            self.greeting = opening.discover(self) if self.stateless else opening.handshake(self, exact)
        except BaseException as error:
            # A stateless request stands alone, so a denied `server/discover` leaves the session fit to try others.
            if not (self.stateless and isinstance(error, ConnectFailed) and error.reply.status in DENIALS):
                self.close()
            raise
        return self

    def open_transport(self) -> Self:
        """Connects and sends no message, for a caller that does the opening itself."""
        # Launching is quick, and a close from another thread must not slip in before the process exists.
        with self._closing if self.address.transport == STDIO else contextlib.nullcontext():
            opening.open_transport(self)
        return self

    def request(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Reply:
        """Sends a request and waits for its final reply: through rounds of input, a task, or a new session."""
        if options.log_level and not self.stateless:
            self.request("logging/setLevel", {"level": options.log_level}, Options(credentials=options.credentials))
        if method != "tools/call":
            return self._ask(method, params, options)
        sent = None
        if self._plain_calls and params and (plain := self._plain_calls.get(str(params.get("name")))):
            sent = plain.send(params, options)
        if isinstance(sent, Reply):
            return sent
        started = self._start_call(params, options, sent)
        if not isinstance(started, Task):
            if params and started.outcome == Outcome.OK and not self.transcript.is_read:
                self._plain_calls[str(params.get("name"))] = PlainCall.after(self, params, options, started)
            return started
        if options.progress or options.answer or self.answer:  # they may come outside any request
            self.listen()
        return started.wait()

    def start_call(self, params: Mapping[str, Any] | None, options: Options = PLAIN) -> Task | Reply:
        """Calls a tool, and returns the running task if it made one, or else the final reply."""
        return self._start_call(params, options, None)

    def _start_call(self, params: Mapping[str, Any] | None, options: Options, sent: Call | None) -> Task | Reply:
        if not self._has_listed_tools and (self.routes_by_headers or tasks.server_offers(self)):
            self.list("tools", Options(credentials=options.credentials))
        name = str(dig(params, "name"))
        if tasks.is_asked_by_hand(params):
            options = replace(options, task=False)
        elif options.task is None and self.task_support.get(name) == "required":
            options = replace(options, task=True)
        if options.task and not self.stateless:
            if tasks.server_offers(self) and self.task_support.get(name) in ("required", "optional"):
                params = {**(params or {}), "task": {}}
            else:
                options = replace(options, task=False)
        reply = self._ask("tools/call", params, options, sent)
        if reply.outcome == Outcome.RPC_ERROR and self._learns_from(reply, name, options):
            return self.start_call(params, options)
        if options.fault or not (options.task or (options.task is None and self.stateless)):
            return reply
        return tasks.task_or_reply(self, reply, options)

    def _learns_from(self, refusal: Reply, tool: str, options: Options) -> bool:
        """Whether a refused call shows that the tool must be called in another way, which is now known."""
        if options.fault or not self.stateless:
            return False
        if options.task is None and tasks.is_demanded(refusal):
            self.task_support[tool] = "required"
            return True
        is_mismatch = dig(refusal.error, "code") == _HEADER_MISMATCH and self.routes_by_headers and not options.headers
        if is_mismatch and tool not in self._relisted:  # its schema may have changed
            self._relisted.add(tool)
            before = self.header_arguments.get(tool)
            self.list("tools", Options(credentials=options.credentials))
            return self.header_arguments.get(tool) != before
        return False

    def task(self, task_id: str, options: Options = PLAIN) -> Task:
        """A task that was started elsewhere, as this connection sees it. Sends nothing."""
        return Task(self, Reply(Outcome.OK), {"taskId": task_id}, options)

    def _ask(self, method: str, params: Mapping[str, Any] | None, options: Options, sent: Call | None = None) -> Reply:
        if options.fault:
            return self._play_fault(self.prepare(method, params, options))
        reply = self._exchange(method, params, options, sent)
        if self.stateless and rounds.needs_input(reply):
            answer = options.answer or self.answer
            return rounds.supply_input(reply, lambda again: self._exchange(method, again, options), params, answer)
        return reply

    def _exchange(
        self, method: str, params: Mapping[str, Any] | None, options: Options, sent: Call | None = None
    ) -> Reply:
        reply = (sent or self.prepare(method, params, options)).run()
        if reply.status in DENIALS and recovers(options.credentials or self.credentials, reply.exchange):
            reply.calls = 0
            reply = rounds.following(reply, self.prepare(method, params, options).run())
        if reply.ended_session and options.renew and not (options.headers and "mcp-session-id" in options.headers):
            # A session that is unknown from its first request did not expire: the server cannot keep sessions.
            with self._renewing:
                is_new = self.session_id != reply.ended_session or (self._has_served and self.renew())
            if is_new:
                reply.calls = 0  # it was turned away unread, so only its time counts
                reply = rounds.following(reply, self.prepare(method, params, options).run())
        if reply.frame and not reply.ended_session:
            self._has_served = True
        return reply

    def renew(self) -> bool:
        """Begins a new session, with the subscriptions of the one that the server has ended. False if it cannot."""
        self.transcript.note("sent", "the server ended the session, so a new one is begun")
        self._has_served = False
        try:
            self.greeting = opening.handshake(self, exact=True)
        except ConnectFailed:
            return False
        self.renewals += 1
        if self._listening:
            self._listening = False
            self.listen()
        for uri, options in self._subscribed.items():
            self.prepare("resources/subscribe", {"uri": uri}, options).run()
        return True

    def prepare(self, method: str, params: Mapping[str, Any] | None = None, options: Options = PLAIN) -> Call:
        """A well-formed request in the era's envelope, not yet sent."""
        return Call.of(self, method, params, options)

    def raw(self, data: bytes, options: Options = PLAIN) -> Reply:
        """Sends the bytes as they are, under the headers that a well-formed message would have."""
        call = Call(self, data, json_in(data), options, raw=True)
        return self._play_fault(call) if options.fault else call.send().wait()

    def _play_fault(self, call: Call) -> Reply:
        assert call.options.fault
        reply = faults.play(call, call.options.fault)
        if call.options.fault.kind == "cut" and reply.outcome != Outcome.UNFIRED:
            self._cut_call = call
        return reply

    def list(self, kind: str, options: Options = PLAIN) -> Reply:
        """Every page of `tools`, `resources`, `templates`, `prompts`, `tasks` or `skills`, within one time-out."""
        method, key = envelopes.LISTS.get(kind, (f"{kind}/list", kind))

        def page(params: Mapping[str, Any] | None, seconds: float | None) -> Reply:
            return self.request(method, params, replace(options, timeout=seconds) if seconds else options)

        reply = rounds.join_pages(page, key, options.timeout or self.timeout)
        if reply.cause is Cause.ENDLESS_PAGES:
            self.transcript.note("received", f"{method}: {reply.detail}", cause=reply.cause)
        if kind == "tools" and reply.status not in DENIALS:
            self._has_listed_tools = True
            self._plain_calls.clear()  # a tool may now have to be called in another way
        return reply

    def subscribe(self, subject: str, options: Options = PLAIN) -> Reply:
        """`subject` is a resource's URI, or `tools`, `resources` or `prompts`."""
        if self.stateless:
            return subscriptions.listen(self, subject, options)
        self.listen()
        if subject in subscriptions.LIST_FILTERS:  # the handshake era sends these unasked
            return Reply(Outcome.OK, calls=0)
        reply = self.request("resources/subscribe", {"uri": subject}, options)
        if reply.outcome == Outcome.OK:
            self._subscribed = {**self._subscribed, subject: options.as_caller()}
        return reply

    def wait_for(self, method: str, options: Options = PLAIN) -> Reply:
        return subscriptions.wait_for(self, method, options)

    def listen(self) -> None:
        """Makes sure that messages outside any request can reach us. Only a Streamable HTTP session needs it."""
        if isinstance(self.transport, StreamableHttpTransport) and not self.stateless and not self._listening:
            self._listening = True
            subscriptions.open_standalone_stream(self, self.transport)

    def resume(self, options: Options = PLAIN) -> Reply:
        """Continues the call that a `cut` fault broke off."""
        call, self._cut_call = self._cut_call, None
        if call is None:
            return Reply(Outcome.INVALID, detail="no call on this connection was cut, so there is nothing to resume")
        return call.resume(options.timeout or self.timeout)

    def still_answers(self) -> Reply:
        """Sends the era's cheapest request. Any reply, even an error, shows a working connection."""
        return self.request("server/discover" if self.stateless else "ping")
