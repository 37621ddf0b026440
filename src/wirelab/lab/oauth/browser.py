"""Sends a person's browser to the authorization server, and waits on a loopback port for it to come back."""

import os
import queue
import sys
import webbrowser
from urllib.parse import parse_qs, urlsplit

import click

from wirelab._util.errors import InputError
from wirelab._util.text import escape_controls
from wirelab.lab.listener import HttpListener, HttpRequest
from wirelab.protocol.transports.base import spawn


class Callback:
    """Listens where `redirect_uri` says. Its port may be 0, for any that is free."""

    def __init__(self, redirect_uri: str) -> None:
        self.state = ""  # only a visit that carries it ends the wait
        self._visits: queue.Queue[str | None] = queue.Queue()
        try:
            parts = urlsplit(redirect_uri)
            port = parts.port
        except ValueError:
            port = None
        if port is None or parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
            raise InputError("the redirect URI must be http, on 127.0.0.1 or localhost, with a port")
        try:
            self._listener = HttpListener(port, HttpRequest)
        except InputError as error:
            raise InputError(f"the redirect URI's {error}") from None
        self.redirect_uri = parts._replace(netloc=f"{parts.hostname}:{urlsplit(self._listener.origin).port}").geturl()
        spawn(self._listener.serve, self._answer)

    def _answer(self, request: HttpRequest) -> None:
        is_ours = request.method == "GET" and self._is_ours(request.target)
        text = b"You can close this tab, and go back to Wirelab." if is_ours else b"No login is waiting here."
        request.status, request.response_headers = 200 if is_ours else 404, {"content-type": "text/plain"}
        request.answer(text, connection="close")  # first, as the end of the wait closes every connection
        if is_ours:
            self._visits.put(request.target)

    def take(self, url: str) -> bool:
        """Ends the wait, if the browser was sent to this URL by the login under way."""
        if is_ours := self._is_ours(url):
            self._visits.put(url)
        return is_ours

    def _is_ours(self, url: str) -> bool:
        try:
            return bool(self.state) and self.state in parse_qs(urlsplit(url).query).get("state", [])
        except ValueError:
            return False

    def cancel(self) -> None:
        self._visits.put(None)

    def wait(self, seconds: float) -> str | None:
        """The URL that the browser came back to, or None if it did not."""
        try:
            return self._visits.get(timeout=seconds)
        except queue.Empty:
            return None

    def close(self) -> None:
        self._listener.close()


def open_browser(url: str, _: Callback) -> None:
    click.echo(f"Opening a browser to log in. If none opens, visit:\n  {escape_controls(url)}", err=True)
    spawn(webbrowser.open, url)  # some block until they are closed


def print_url(url: str, callback: Callback) -> None:
    """For a browser on another machine, which cannot reach the callback: its last URL can be pasted."""

    def take_pasted() -> None:
        # Unbuffered, as a thread that waits on sys.stdin would hold its lock when the program ends.
        while pasted := os.read(0, 65536):
            if not any(map(callback.take, pasted.decode(errors="replace").split())):
                click.echo("That is not the URL of this login. Paste all of it.", err=True)

    click.echo(f"Visit this URL to log in:\n  {escape_controls(url)}", err=True)
    click.echo("If the browser ends on a page that does not load, paste that page's URL here.", err=True)
    spawn(take_pasted)


def someone_is_there() -> bool:
    """Whether a browser may be opened unasked: never in CI, or from a script."""
    return not os.environ.get("CI") and sys.stdin.isatty() and sys.stderr.isatty()
