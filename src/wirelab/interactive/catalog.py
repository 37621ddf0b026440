"""What a server offers, fetched when it is first needed."""

from typing import Any

from wirelab._util.errors import WirelabError
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session import Reply, Session
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.envelopes import LISTS, SKILLS

Entry = dict[str, Any]

NAME_KEYS = {"tools": "name", "resources": "uri", "templates": "uriTemplate", "prompts": "name", "skills": "uri"}
RESULT_KEYS = {kind: key for kind, (_, key) in LISTS.items()} | {"skills": "skills"}
_METHOD_NOT_FOUND = -32601


class ServerFailed(WirelabError):
    """A request did not succeed. `log` is the server's stderr, if that may say why."""

    def __init__(self, lead: str, reply: Reply, session: Session) -> None:
        super().__init__(f"{lead}: {reply.describe()}")
        self.log = session.transport.log() if reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT) else ""
        self.reply = reply


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.known: dict[str, dict[str, Entry]] = {}  # by kind, then by name

    def declares(self, kind: str) -> bool:
        if kind == "skills":
            return dig(self._session.server_capabilities, "extensions", SKILLS) is not None
        return ("resources" if kind == "templates" else kind) in self._session.server_capabilities

    def fetch(self, kind: str) -> Reply:
        """Fetches one list. A server that lacks the method has none of the kind. Raises ServerFailed."""
        reply = self._session.list(kind)
        entries = dig(reply.result, RESULT_KEYS[kind])
        if reply.outcome == Outcome.OK and not isinstance(entries, list):
            reply.end(Outcome.INVALID, f"the result has no list named '{RESULT_KEYS[kind]}'")
        if reply.outcome != Outcome.OK and dig(reply.error, "code") != _METHOD_NOT_FOUND:
            raise ServerFailed(f"the {kind} could not be listed", reply, self._session)
        key = NAME_KEYS[kind]
        self.known[kind] = {entry[key]: entry for entry in objects(entries) if isinstance(entry.get(key), str)}
        return reply

    def entries(self, kind: str, wanted: str | None = None) -> dict[str, Entry]:
        """Gives one list by name, fetched again if `wanted` is not among them, as a list may have changed."""
        if kind not in self.known or (wanted is not None and wanted not in self.known[kind]):
            self.fetch(kind)
        return self.known[kind]
