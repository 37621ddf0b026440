"""Calls a tool, reads a resource or gets a prompt, from what a person typed."""

from typing import Any, NamedTuple

from wirelab._util.errors import InputError, WirelabError, nearest, suggestion
from wirelab._util.templates import as_text
from wirelab._util.text import one_line
from wirelab.cli.output import announce
from wirelab.cli.talk import results
from wirelab.interactive.arguments import prompt_schema, typed_arguments
from wirelab.interactive.catalog import Catalog, Entry, ServerFailed
from wirelab.interactive.live_call import LiveCall
from wirelab.interactive.questions import Respondent
from wirelab.protocol.json_schema import flatten, required
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import NEWEST_STATELESS
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.wire.content import text_of
from wirelab.values.schemas import unknown_arguments

Pairs = dict[str, list[str]]


class Answered(NamedTuple):
    call: LiveCall
    hint: str = ""  # what may explain a failure

    @property
    def reply(self) -> Reply:
        return self.call.reply


class Caller:
    def __init__(self, session: Session, respondent: Respondent, checked: bool = True) -> None:
        """Unless `checked`, names that the server does not list are sent too."""
        self.session = session
        self.catalog = Catalog(session)
        self.log_level: str | None = None
        self._respondent, self._checked = respondent, checked

    def call(self, name: str, pairs: Pairs, base: dict[str, Any], task: bool | None = None) -> Answered:
        schema = self._entry("tools", name).get("inputSchema")
        arguments = typed_arguments(pairs, schema, base)
        return self._send("call", name, arguments, schema, task)

    def prompt(self, name: str, pairs: Pairs, base: dict[str, Any]) -> Answered:
        schema = prompt_schema(self._entry("prompts", name))
        arguments = {key: as_text(value) for key, value in base.items()}
        arguments |= typed_arguments(pairs, {"additionalProperties": {"type": "string"}})
        return self._send("prompt", name, arguments, schema)

    def read(self, uri: str) -> Answered:
        """Any URI is sent: a server need not list all that it serves."""
        call = self._run("read", uri, {})
        return Answered(call, self._nearest_resource(uri) if call.reply.outcome == Outcome.RPC_ERROR else "")

    def show(self, answered: Answered, exact: bool = False) -> None:
        self.raise_for_failure(answered)
        result = answered.reply.result
        if answered.call.verb == "read":
            results.show_resource(result, exact)
        else:
            (results.show_call if answered.call.verb == "call" else results.show_prompt)(result)

    def raise_for_failure(self, answered: Answered) -> None:
        reply, lead = answered.reply, f"{one_line(answered.call.subject)} failed"
        if reply.outcome == Outcome.OK:
            return
        failure: WirelabError = ServerFailed(lead, reply, self.session)
        if reply.outcome == Outcome.TOOL_ERROR:
            failure = WirelabError(f"{lead}: {text_of(reply.result).strip() or as_text(reply.result)}")
        if answered.hint and reply.outcome in (Outcome.TOOL_ERROR, Outcome.RPC_ERROR):
            failure = WirelabError(f"{failure}\n  {answered.hint}")
        raise failure

    def _entry(self, kind: str, name: str) -> Entry:
        try:
            entries = self.catalog.entries(kind, name)
        except ServerFailed as error:
            if error.reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT):
                raise
            announce(f"{error}; the arguments go unchecked")
            return {}
        if self._checked and name not in entries:
            raise InputError(f"the server has no {kind[:-1]} '{one_line(name)}'.{suggestion(name, entries)}")
        return entries.get(name, {})

    def _send(self, verb: str, name: str, arguments: dict[str, Any], schema: Any, task: bool | None = None) -> Answered:
        for sentence, is_mistake in unknown_arguments(arguments, schema, schema) if self._checked else ():
            if is_mistake:
                raise InputError(f"{name} has {sentence}")
            announce(f"warning: {name} lists {sentence}")
        call = self._run(verb, name, arguments, task)
        if call.needs_stateless_era:
            return Answered(call, f"Tasks of that kind need --protocol {NEWEST_STATELESS}.")
        # The server is the judge of what is missing, so that its refusal can be seen too.
        missing = [key for key in required(flatten(schema, schema)) if key not in arguments]
        return Answered(call, f"Required, and not given: {', '.join(missing)}." if missing else "")

    def _run(self, verb: str, subject: str, arguments: dict[str, Any], task: bool | None = None) -> LiveCall:
        asked = (self.session, self._respondent, verb, subject, arguments)
        call = LiveCall(*asked, task=task, log_level=self.log_level, on_news=results.show_news)
        call.run()
        return call

    def _nearest_resource(self, uri: str) -> str:
        try:
            listed = [*self.catalog.entries("resources"), *self.catalog.entries("templates")]
        except ServerFailed:
            return ""
        return suggestion(uri, listed).strip() if uri not in listed and nearest(uri, listed) else ""
