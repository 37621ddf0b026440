"""Makes sessions with one running endpoint, as any identity, and finds out which revisions it speaks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from wirelab._util.errors import InputError, suggestion
from wirelab._util.secrets import is_secret_name
from wirelab.lab.discovery import Discovery, EraAnswer, Support, discover, eras_to_ask
from wirelab.lab.identities import ANONYMOUS, Identity, IdentityCredentials
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.lab.oauth.store import LoginFile
from wirelab.lab.spares import Spares
from wirelab.protocol.revisions import STDIO, is_stateless
from wirelab.protocol.session import ConnectFailed, Credentials, RevisionRefused, Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT, recovers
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
    attended: bool = False  # a person waits for the answer, and could log in again
    spares: Spares | None = None  # where discovery leaves its sessions open
    _credentials: dict[str | None, Credentials | None] = field(default_factory=dict, init=False)

    def credentials(self, name: str | None = None) -> Credentials | None:
        """Gives an identity's credentials, or else the stored login. Tokens last as long as this connector does."""
        name = name or self.identity
        if name not in self._credentials:
            made = None if self.address.transport == STDIO else self._make_credentials(name)
            self._credentials.setdefault(name, made)
        return self._credentials[name]

    def _make_credentials(self, name: str | None) -> Credentials | None:
        address = self.address
        if name is None:
            has_others = any(map(is_secret_name, address.headers)) or "@" in urlsplit(address.url).netloc
            if has_others or not (file := LoginFile(address.url)).exists():
                return None
            return LoginCredentials(file, address, self.timeout, attended=self.attended)
        identity = find_identity(self.identities, name)
        if "login" not in identity.settings:
            return IdentityCredentials(identity, address, self.issuer_url, self.timeout)
        file = LoginFile(address.url, identity.filled()["login"])
        return LoginCredentials(file, address, self.timeout, name, self.attended)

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
            opened.append(self._open(asked, None, bool(revision), **settings))
            return opened[-1].revision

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
        return Discovery([Support(revision, EraAnswer.SPEAKS) for revision in eras_to_ask(transport)], guessed=True)

    def _try(self, revision: str, identity: str | None) -> str:
        brief = is_stateless(revision) and self.address.transport != STDIO
        timeout = min(self.timeout, _DISCOVER_SECONDS) if brief else self.timeout
        try:
            session = self._open(revision, identity, timeout=timeout)
        except ConnectFailed as error:
            if self.spares and not isinstance(error, RevisionRefused):
                self.spares.close()  # perhaps it cannot run beside another copy
            raise
        if self.spares and session.revision == revision:
            self.spares.keep(session)
        else:
            session.close()
        return session.revision

    def _open(self, revision: str, identity: str | None, exact: bool = False, **settings: Any) -> Session:
        """Opens a session, and another if a refused login can be renewed."""
        session = self.session(revision, identity, **settings)
        # Why an opening failed is read from its frames, also for a caller that keeps frames in its own way.
        transcript, is_recording = session.transcript, session.transcript.recording
        transcript.recording |= transcript.on_frame is not None
        try:
            session.open(exact)
            if not is_recording:
                transcript.recording = False
                transcript.frames.clear()
            return session
        except BaseException as error:
            session.close()
            denied = isinstance(error, ConnectFailed) and error.reply.status in DENIALS and error.reply.exchange
            if not recovers(session.credentials, denied or None):
                raise
        return self._open(revision, identity, exact, **settings)


def find_identity(identities: Mapping[str, Identity], name: str) -> Identity:
    if name == ANONYMOUS:
        return Identity(ANONYMOUS)
    if name not in identities:
        hint = suggestion(name, [ANONYMOUS, *identities]) if identities else " Identities are defined in lab.yaml."
        raise InputError(f"unknown identity '{name}'.{hint}")
    return identities[name]
