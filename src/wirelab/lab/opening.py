"""The one way from a TARGET to a running server and an open session."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from wirelab._util.errors import InputError, Unreachable
from wirelab._util.parallel import side_by_side
from wirelab.lab.connector import Connector
from wirelab.lab.discovery import Discovery, is_half_open
from wirelab.lab.finder import one_endpoint
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.lab import Lab
from wirelab.lab.replica_causes import lost_session
from wirelab.lab.targets import Endpoint, Target, implied_transport
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import SSE, STREAMABLE_HTTP
from wirelab.protocol.session import ConnectFailed, Session
from wirelab.protocol.session.reply import DENIALS

if TYPE_CHECKING:
    from wirelab.lab.disposable.containment import Containment
    from wirelab.lab.disposable.files import Files

# These may install the server as they start it. That is done once, and fresh data keeps it.
_INSTALLERS = ("npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "uv", "uvx", "pipx", "go", "cargo")
_GUESS_SECONDS = 2.0  # for each address that is tried in place of a wrong one; the user is waiting for the error


class OpenTarget(NamedTuple):
    """A target whose servers have been started. Closing it stops them, unless the lab was the caller's."""

    lab: Lab
    target: Target
    flags: ConnectionFlags
    owns_lab: bool = False
    attended: bool = True  # a login that has run out may be made again at the terminal

    @property
    def identity(self) -> str | None:
        return self.flags.identity or self.target.identity

    @property
    def endpoint(self) -> Endpoint:
        """The first, which is the only one unless every transport was asked for."""
        return self.target.endpoints[0]

    def connector(self, endpoint: Endpoint | None = None) -> Connector:
        """Raises Unreachable for an endpoint that could not be started."""
        return self.lab.connector(endpoint or self.endpoint, self.identity)

    def discover(self) -> Discovery:
        """Asks the server which eras it speaks. Raises Unreachable unless it speaks one; states what stays unknown."""
        found = self.lab.discover(self.endpoint, [self.identity])
        if found.error:
            raise self._explained(found.error)
        for warning in found.warnings:
            self.flags.announce(f"warning: {warning}")
        return found

    def connect(self, revision: str | None = None, **settings: Any) -> Session:
        """Opens a session, at `revision` or else that of --protocol if there is one. `settings` are Session's."""
        connector = self.connector()
        connector.attended = self.attended
        if self.flags.trace and self.flags.make_tracer:
            settings.setdefault("on_frame", self.flags.make_tracer())
        try:
            return connector.connect(revision or self.flags.one_revision, **settings)
        except Unreachable as error:
            raise self._explained(error) from None

    def _explained(self, error: Unreachable) -> Unreachable:
        error.log = self.lab.log_of(error, self.endpoint)
        if not isinstance(error, ConnectFailed):
            return error
        if is_half_open(error) and (
            cause := lost_session(self.endpoint, error.transcript.revision, [error.reply.status])
        ):
            return Unreachable(f"{error.problem}\n  Likely cause: {cause}", error.log)
        if better := _better_address(self.connector(), error):
            return Unreachable(f"{error.problem}\n  {better}", error.log)
        return error

    @property
    def files(self) -> "Files | None":
        """The server's disposable files; None for one at a URL, in a container, in place, or up already."""
        endpoint, lab = self.endpoint, self.lab
        is_inside = endpoint.writes_here and not (lab.is_shared(endpoint) or lab.in_container(endpoint))
        return lab.files if is_inside else None

    def containment(self) -> "Containment":
        """What would outlast the run. It takes note of the server's connections, so it knows more after a few calls."""
        from wirelab.lab.disposable.containment import containment

        return containment(self.lab, self.target.endpoints)

    def fresh_data(self) -> bool:
        """Closes the sessions and puts the data back as it was at the start. Says whether it could."""
        return self.lab.fresh_data(self.target.endpoints)

    def why_not_isolated(self) -> str:
        """Why copies of the server cannot be had side by side; empty if they can."""
        return "--in-place was given" if self.flags.in_place else self.lab.why_not_side_by_side(self.endpoint)

    def isolated(self) -> "OpenTarget":
        """Starts a copy of the server with files, helpers and stubs of its own. Use it in a `with` block."""
        return _started(self._replace(lab=self.lab.copy(), owns_lab=True))

    def close(self) -> None:
        if self.owns_lab:
            self.lab.close()

    def __enter__(self) -> "OpenTarget":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find_target(text: str, flags: ConnectionFlags, near: Path | None = None, transport: str | None = None) -> Target:
    """What a TARGET names, with only `transport` or else those of the flags. Starts nothing."""
    target = flags.finder.target(text, [transport] if transport else flags.transports, near)
    if not target.endpoints:
        present = ", ".join(endpoint.transport for endpoint in flags.finder.target(text, (), near).endpoints)
        raise InputError(f"the server '{target.label}' does not have the chosen transport; it has {present}")
    return target


def open_target(
    target: str | Target,
    flags: ConnectionFlags,
    *,
    every_transport: bool = False,
    lab: Lab | None = None,
    near: Path | None = None,
) -> OpenTarget:
    """Starts the target's cheapest endpoint, or all of them, in `lab` or else in a lab of its own.

    `near` is a file from whose folder lab.yaml is sought.
    """
    settings = flags.lab_settings
    found = find_target(target, flags, near) if isinstance(target, str) else target
    if not every_transport:
        found = one_endpoint(found)
    in_lab_file = any(endpoint.location and not endpoint.location.startswith("docker:") for endpoint in found.endpoints)
    if lab and (lab.settings.disposable or not flags.disposable):
        return _started(OpenTarget(lab, found, flags))
    config = lab.config if lab else flags.finder.lab(near) if in_lab_file or flags.identity else None
    own = Lab(config, lab.settings._replace(disposable=True) if lab else settings)
    return _started(OpenTarget(own, found, flags, owns_lab=True))


def _started(opened: OpenTarget) -> OpenTarget:
    lab, endpoints = opened.lab, opened.target.endpoints
    try:
        lab.start(endpoints, [opened.identity])
        installs = any(Path(word).stem in _INSTALLERS for endpoint in endpoints for word in endpoint.command[:1])
        if installs and opened.owns_lab and opened.files and not opened.files.has_installed:
            with contextlib.suppress(Unreachable):  # whoever connects next will report it
                opened.connect()
                lab.fresh_data((), keep_installed=True)
    except BaseException:
        opened.close()
        raise
    return opened


def _better_address(connector: Connector, failure: ConnectFailed) -> str:
    """Gives a sentence that names an address which works, or nothing. Only the same origin is tried."""
    address, status = connector.address, failure.reply.status
    was_answered = any(frame.exchange and frame.exchange.status for frame in failure.transcript.frames)
    is_mcp = failure.reply.outcome == Outcome.RPC_ERROR and status < 400
    if not was_answered or is_mcp or status in DENIALS or status >= 502:
        return ""
    parts = urlsplit(address.url)
    path = parts.path.rstrip("/")
    folders = (path, path.rpartition("/")[0], "")
    paths = [f"{folder}/{last}" for folder in folders for last in ("mcp", "sse")]
    urls = [parts._replace(path=other).geturl() for other in (*paths, f"{path}/", path or "/")]
    guesses = [(address.url, STREAMABLE_HTTP), (address.url, SSE), *((url, implied_transport(url)) for url in urls)]
    guesses = [guess for guess in dict.fromkeys(guesses) if guess != (address.url, address.transport)]

    def works(guess: tuple[str, str]) -> bool:
        other = replace(connector, address=replace(address, url=guess[0], transport=guess[1]), timeout=_GUESS_SECONDS)
        try:
            other.connect().close()
        except Unreachable:
            return False
        return True

    for (url, transport), found in zip(guesses, side_by_side(works, guesses), strict=True):
        if found and url == address.url:
            return f"This URL speaks {transport}: use --transport {transport}"
        if found:
            return f"The server answers {transport} at {url}"
    return ""
