"""Makes sessions with one running endpoint, as any identity, and finds out which revisions it speaks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wirelab._util.errors import InputError, suggestion
from wirelab.lab.discovery import Answer, Discovery, Support, discover, eras_to_ask
from wirelab.lab.identities import ANONYMOUS, Identity, Login
from wirelab.protocol.revisions import STDIO, is_stateless
from wirelab.protocol.session import ConnectFailed, Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.transports.base import Address

_DISCOVER_SECONDS = 10.0  # over HTTP, where no start-up is waited for; an older server may never answer


@dataclass
class Connector:
    """Makes sessions with one address. The first five fields are plain data, which a load worker can be sent."""

    address: Address
    identities: Mapping[str, Identity] = field(default_factory=dict)
    identity: str | None = None  # who calls when nobody is named
    issuer_url: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    on_session: Callable[[Session], None] | None = None
    session_class: type[Session] = Session
    _logins: dict[str, Login] = field(default_factory=dict, init=False)

    def credentials(self, name: str | None = None) -> Login | None:
        """Gives an identity's credentials. Its tokens are kept for as long as this connector is."""
        name = name or self.identity
        if name is None or self.address.transport == STDIO:
            return None
        if name not in self._logins:
            self._logins[name] = Login(
                find_identity(self.identities, name), self.address.url, self.issuer_url, self.timeout
            )
        return self._logins[name]

    def session(self, revision: str, identity: str | None = None, **settings: Any) -> Session:
        """Makes a session without opening it. `settings` are those of Session, its `address` included."""
        usual: dict[str, Any] = {"address": self.address, "timeout": self.timeout}
        usual["credentials"] = self.credentials(identity)
        session = self.session_class(revision=revision, **usual | settings)
        if self.on_session:
            self.on_session(session)
        return session

    def connect(self, revision: str | None = None, **settings: Any) -> Session:
        """Opens a session: at exactly `revision`, or else by a handshake if the server takes one."""
        opened: list[Session] = []

        def attempt(asked: str) -> str:
            session = self.session(asked, **settings)
            try:
                opened.append(session.open(exact=bool(revision)))
            except ConnectFailed:
                session.close()
                raise
            return session.revision

        found = discover(self.address.transport, attempt, [revision] if revision else (), one_will_do=True)
        if failure := None if opened else found.answers[0].failure:
            raise failure
        return opened[0]

    def discover(self, identities: Sequence[str | None] = (None,), jobs: int = 2) -> Discovery:
        """Tries each era on a connection of its own, as the first of the identities that is let in."""
        transport = self.address.transport
        for identity in identities:
            found = discover(transport, partial(self._try, identity=identity), jobs=jobs)
            failure = found.answers[0].failure
            if not (isinstance(failure, ConnectFailed) and failure.reply.status in DENIALS):
                return found
        return Discovery([Support(revision, Answer.SPEAKS) for revision in eras_to_ask(transport)], guessed=True)

    def _try(self, revision: str, identity: str | None) -> str:
        brief = is_stateless(revision) and self.address.transport != STDIO
        timeout = min(self.timeout, _DISCOVER_SECONDS) if brief else self.timeout
        with self.session(revision, identity, timeout=timeout) as session:
            return session.open().revision


def find_identity(identities: Mapping[str, Identity], name: str) -> Identity:
    if name == ANONYMOUS:
        return Identity(ANONYMOUS)
    if name not in identities:
        hint = suggestion(name, [ANONYMOUS, *identities]) if identities else " Identities are defined in lab.yaml."
        raise InputError(f"unknown identity '{name}'.{hint}")
    return identities[name]
