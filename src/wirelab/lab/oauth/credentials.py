"""A stored login as the credentials of a connection: refreshed when due, and given more scope when refused."""

import shlex
import sys
import threading
from collections.abc import Mapping
from importlib import import_module
from time import time

import click

from wirelab._util.errors import Unreachable
from wirelab._util.text import printable
from wirelab.lab.locks import FolderLock
from wirelab.lab.oauth.store import Login, LoginFile
from wirelab.protocol.transports.base import Address
from wirelab.protocol.wire.frames import Exchange

_RENEW_AT_LATEST = 30.0  # seconds before a token expires
_RETRY_SECONDS = 5.0  # leaves several tries within that
_SECONDS_BETWEEN_TRIES = 60.0  # so that a server that refuses every token causes no loop
# One for the process: under Locust, a greenlet that waited for the file's lock would block the one that holds it.
_RENEWING = threading.RLock()


def renewal_time(issued_at: float, lifetime: float | None) -> float:
    if lifetime is None or lifetime <= 0:
        return float("inf")
    # `exp` counts whole seconds, so a token may die up to a second before its stated lifetime is over.
    return issued_at + max((lifetime - 1) / 2, lifetime - _RENEW_AT_LATEST)


def retry_time(expires_at: float, failure: Unreachable) -> float:
    """When to try an early renewal again. Raises its failure if the token that we have is of no more use."""
    if time() >= (last_moment := expires_at - 1):
        raise failure from None
    return min(time() + _RETRY_SECONDS, last_moment)


class LoginCredentials:
    """Calling it gives the headers. Raises Unreachable, saying what to run, when only a person can help."""

    def __init__(
        self, file: LoginFile, address: Address, timeout: float, identity: str | None = None, attended: bool = False
    ) -> None:
        """If `attended`, and a person is at the terminal, a browser is opened in place of that error."""
        self._file, self._address, self._timeout, self._attended = file, address, timeout, attended
        self._headers = {"authorization": ""}
        self._command = ["wirelab", "login", address.url, *(("--as", identity) if identity else ())]
        self._tried_at: dict[tuple[str, ...], float] = {}  # by the scopes that a denial asked for
        self._renew_at = 0.0
        self._use(file.read())
        if "locust" in sys.modules:  # the import takes a second, which in mid-test would count against the server
            import_module("wirelab.lab.oauth.client")

    def __call__(self) -> Mapping[str, str | None]:
        if time() >= self._renew_at:
            with _RENEWING:
                if time() >= self._renew_at:
                    try:
                        self._refresh()
                    except Unreachable as error:
                        self._renew_at = retry_time(self._login.tokens.get("expires_at") or 0, error)
        return self._headers

    def recover(self, denial: Exchange) -> bool:
        """Tries to get a token that will be accepted, and says whether it has a new one."""
        with _RENEWING:
            sent = denial.request_headers.get("authorization")
            if sent != self._headers["authorization"]:
                return sent == self._replaced  # else it was another's token, such as a probe's
            from wirelab.lab.oauth.client import challenge_of

            challenge = challenge_of(denial, self._address.url)
            scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
            if not challenge or time() < self._tried_at.get(scopes, 0) + _SECONDS_BETWEEN_TRIES:
                return False
            self._tried_at[scopes] = time()
            try:
                if scopes:
                    self._log_in_again(f"the login lacks the scope {' '.join(scopes)}", scopes)
                else:
                    self._refresh()
            except Unreachable as error:  # the denial itself is the outcome
                click.echo(printable(f"note: {error}"), err=True)
                return False
            return True

    def _use(self, login: Login | None) -> None:
        if login is None:
            raise self._needs_person("there is no login for this server")
        tokens, expires_at = login.tokens, login.tokens.get("expires_at")
        self.has_expired = False  # and could not be renewed
        self._replaced = self._headers["authorization"]
        self._login, self._headers = login, {"authorization": f"Bearer {tokens['access_token']}"}
        if tokens.get("refresh_token"):
            self._renew_at = renewal_time(tokens["issued_at"], expires_at and expires_at - tokens["issued_at"])
        else:
            self._renew_at = expires_at or float("inf")

    def _refresh(self) -> None:
        from wirelab.lab.oauth.client import OAuthClient, OAuthFailed

        # A refresh token may work only once, so of several processes one refreshes, and the others read its result.
        with FolderLock(self._file.path.parent, lambda: None).held(exclusive=True):
            before = self._login
            self._use(self._file.read())
            if self._login != before and time() < self._renew_at:
                return None
            why = "the login has expired"
            if self._login.tokens.get("refresh_token"):
                try:
                    tokens = OAuthClient(self._address, self._timeout).refresh(self._login.tokens)
                except OAuthFailed as error:
                    if not error.refused:
                        raise
                    why = str(error)
                else:
                    self._use(self._login._replace(tokens=tokens.model_dump(mode="json")))
                    return self._file.write(self._login)
        self.has_expired = True
        return self._log_in_again(why)

    def _log_in_again(self, why: str, scopes: tuple[str, ...] = ()) -> None:
        from wirelab.lab.oauth import browser, client, flow

        if not (self._attended and browser.someone_is_there()):
            raise self._needs_person(why, scopes)
        click.echo(printable(f"note: {why}."), err=True)
        oauth = client.OAuthClient(self._address, self._timeout)
        self._use(flow.log_in(oauth, self._file, self._login.options, browser.open_browser, scopes))

    def _needs_person(self, why: str, scopes: tuple[str, ...] = ()) -> Unreachable:
        command = shlex.join([*self._command, *(word for scope in scopes for word in ("--scope", scope))])
        return Unreachable(f"{why}; run `{command}`. In CI, use an identity with a token or client credentials")
