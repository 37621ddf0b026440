"""The wire client as the tool loop's `ToolServer`."""

from typing import Any

from wirelab._util.errors import Unreachable, WirelabError
from wirelab.client.results import TOOL_ERROR, ToolResult, from_error, from_result
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Options, Reply, Session
from wirelab.protocol.session.options import PLAIN
from wirelab.protocol.wire.codec import dig, objects

METHOD_NOT_FOUND = -32601


class WireTools:
    def __init__(self, session: Session, options: Options = PLAIN) -> None:
        self._session = session
        self._options = options

    @property
    def instructions(self) -> str | None:
        """What the server asks a client to tell its model."""
        instructions = dig(self._session.greeting.result, "instructions")
        return instructions if isinstance(instructions, str) else None

    def list_tools(self) -> list[dict[str, Any]]:
        reply = self._session.list("tools")
        if reply.outcome == Outcome.OK:
            return list(objects(dig(reply.result, "tools")))
        if dig(reply.error, "code") == METHOD_NOT_FOUND:
            return []
        if reply.outcome in (Outcome.RPC_ERROR, Outcome.INVALID):
            raise WirelabError(f"cannot list the tools: {reply.describe()}")
        raise self._lost("cannot list the tools", reply)

    def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        asked = {"name": name, "arguments": arguments}
        return self.result_of(name, self._session.request("tools/call", asked, self._options))

    def result_of(self, name: str, reply: Reply) -> ToolResult:
        """What a model is told of a call's ending. Raises Unreachable for one that it must not act on."""
        if reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR) and isinstance(reply.result, dict):
            return from_result(reply.result)
        if reply.outcome == Outcome.RPC_ERROR:
            return from_error(dig(reply.error, "code"), dig(reply.error, "message"))
        # Told of a time-out, a model would try again what may have run.
        if reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT):
            raise self._lost(f"the call to {name} may have run, but has no result", reply)
        return ToolResult(reply.describe(), TOOL_ERROR)

    def _lost(self, what: str, reply: Reply) -> Unreachable:
        return Unreachable(f"{what}: {reply.describe()}", self._session.transport.log())
