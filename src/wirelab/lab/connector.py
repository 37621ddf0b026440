"""Makes sessions with one running endpoint, as any identity, and finds out which revisions it speaks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wirelab._util.errors import InputError, Unreachable, suggestion
from wirelab._util.parallel import side_by_side
from wirelab.lab.identities import ANONYMOUS, Identity, Login
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS, SSE, STDIO, is_stateless
from wirelab.protocol.session import ConnectFailed, RevisionRefused, Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.transports.base import Address

_DISCOVER_SECONDS = 10.0  # over HTTP, where no start-up is waited for; an older server may never answer


@dataclass
class Eras:
    """What an endpoint speaks."""

    revisions: list[str] = field(default_factory=list)  # the newest of each era
    refused: dict[str, str] = field(default_factory=dict)  # why not, by era
    error: Unreachable | None = None  # the handshake broke, or neither era could be had
    guessed: bool = False  # every identity was denied, so both eras are assumed


@dataclass
class Connector:
    """The first five fields are plain data, so that a load worker can be given them."""

    address: Address
    identities: Mapping[str, Identity] = field(default_factory=dict)
    identity: str | None = None  # who calls when nobody is named
    issuer_url: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    on_session: Callable[[Session], None] | None = None
    session_class: type[Session] = Session
    _logins: dict[str, Login] = field(default_factory=dict, init=False)

    def credentials(self, name: str | None = None) -> Login | None:
        """Tokens are kept for as long as this connector is."""
        name = name or self.identity
        if name is None or self.address.transport == STDIO:
            return None
        if name not in self._logins:
            self._logins[name] = Login(
                find_identity(self.identities, name), self.address.url, self.issuer_url, self.timeout
            )
        return self._logins[name]

    def session(self, revision: str, identity: str | None = None, **settings: Any) -> Session:
        """Not yet open. `settings` are those of Session."""
        settings.setdefault("timeout", self.timeout)
        session = self.session_class(self.address, revision, credentials=self.credentials(identity), **settings)
        if self.on_session:
            self.on_session(session)
        return session

    def connect(self, revision: str | None = None, **settings: Any) -> Session:
        """An open session: at exactly `revision`, or else by a handshake if the server takes one."""
        if revision:
            return self._open(revision, exact=True, **settings)
        try:
            return self._open(NEWEST_HANDSHAKE, **settings)
        except RevisionRefused as refusal:
            if self.address.transport == SSE:
                raise
            try:
                return self._open(NEWEST_STATELESS, **settings)
            except RevisionRefused:
                raise refusal from None

    def _open(self, revision: str, exact: bool = False, **settings: Any) -> Session:
        session = self.session(revision, **settings)
        try:
            return session.open(exact)
        except ConnectFailed:
            session.close()
            raise

    def eras(self, identities: Sequence[str | None] = (None,), jobs: int = 2) -> Eras:
        """Tries each era on a connection of its own, as the first of the identities that is let in."""
        candidates = [NEWEST_HANDSHAKE] if self.address.transport == SSE else [NEWEST_HANDSHAKE, NEWEST_STATELESS]
        for identity in identities:
            handshake, *others = side_by_side(lambda revision: self._try(revision, identity), candidates, jobs)  # noqa: B023
            if not (isinstance(handshake, ConnectFailed) and handshake.reply.status in DENIALS):
                break
        else:
            return Eras(candidates, guessed=True)

        eras = Eras([found for found in (handshake, *others) if isinstance(found, str)])
        if isinstance(handshake, RevisionRefused) and eras.revisions:
            eras.refused["handshake"] = str(handshake)
        elif isinstance(handshake, Unreachable):
            eras.error = handshake
        if NEWEST_STATELESS not in eras.revisions:
            # Whatever becomes of `server/discover`, even a crash, an older server has done no more than not know it.
            why = str(others[0]) if others else f"SSE does not carry {NEWEST_STATELESS}"
            eras.refused["stateless"] = (
                why if NEWEST_STATELESS in why else f"the server does not speak {NEWEST_STATELESS}: {why}"
            )
        return eras

    def _try(self, revision: str, identity: str | None) -> str | Unreachable:
        brief = is_stateless(revision) and self.address.transport != STDIO
        try:
            timeout = min(self.timeout, _DISCOVER_SECONDS) if brief else self.timeout
            with self.session(revision, identity, timeout=timeout) as session:
                return session.open().revision
        except Unreachable as error:
            return error


def find_identity(identities: Mapping[str, Identity], name: str) -> Identity:
    if name == ANONYMOUS:
        return Identity(ANONYMOUS)
    if name not in identities:
        hint = suggestion(name, [ANONYMOUS, *identities]) if identities else " Identities are defined in lab.yaml."
        raise InputError(f"unknown identity '{name}'.{hint}")
    return identities[name]
