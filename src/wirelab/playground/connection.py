"""A tab's attempt to reach the server of its choice, and a login to that server."""

import contextlib
from collections.abc import Mapping, Sequence

from wirelab._util.errors import WirelabError
from wirelab.lab.connector import find_identity
from wirelab.lab.logins import log_in_to, login_file
from wirelab.lab.oauth.browser import Callback
from wirelab.lab.oauth.store import LoginFile
from wirelab.lab.opening import OpenTarget
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.job import Job
from wirelab.playground.link import CallSettings, Link
from wirelab.protocol.revisions import STDIO

_SECONDS_TO_CLOSE = 5.0


class Connection:
    """A failure is kept like a success, or every click would wait for it again."""

    def __init__(self, bench: Bench, choice: Choice, settings: CallSettings, after: "Connection | None") -> None:
        """It waits for the connection before it to close, as a server on stdio may hold a file or a port."""
        self.choice = choice
        self.opened: OpenTarget | None = None  # once the server has been started
        self.login: LoggingIn | None = None
        self._closing: Job[None] | None = None
        earlier = after.close() if after else None

        def connect() -> Link:
            if earlier and after and after.link:
                earlier.done.wait(_SECONDS_TO_CLOSE)
            self.opened = bench.open(choice)
            return Link(self.opened, choice.revision, settings)

        self.job = Job(connect)

    @property
    def link(self) -> Link | None:
        return self.job.result

    @property
    def is_closed(self) -> bool:
        return self._closing is not None

    @property
    def login_file(self) -> LoginFile | None:
        """Where the login that this connection would use is kept. None if it would use none."""
        opened = self.opened
        if not opened or opened.endpoint.transport == STDIO:
            return None
        if opened.identity and "login" not in find_identity(opened.lab.identities, opened.identity).settings:
            return None
        with contextlib.suppress(WirelabError):  # the server has not started, which the page says
            return login_file(opened)[0]
        return None

    def close(self) -> Job[None]:
        def close() -> None:
            self.job.done.wait()
            if self.link:
                self.link.close()

        if self.login:
            self.login.cancel()
        if self.link:
            self.link.is_closed = True
        self._closing = self._closing or Job(close)
        return self._closing


class LoggingIn:
    """A login under way. The person opens `url` in a tab of their own."""

    def __init__(self, opened: OpenTarget, client: Mapping[str, str], scopes: Sequence[str]) -> None:
        self.url = ""
        self.is_cancelled = False
        self._callback: Callback | None = None
        self.job = Job(lambda: log_in_to(opened, client, scopes, self._show))

    def paste(self, url: str) -> bool:
        """For a browser that cannot reach the callback. False unless the URL ends this login."""
        return bool(self._callback and self._callback.take(url))

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._callback:
            self._callback.cancel()

    def _show(self, url: str, callback: Callback) -> None:
        self._callback, self.url = callback, url
        if self.is_cancelled:
            callback.cancel()
