"""Sends a person's browser to the authorization server, and waits on a loopback port for it to come back."""

import os
import queue
import sys
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

import click

from wirelab._util.errors import InputError
from wirelab._util.text import escape_controls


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
            self._server = ThreadingHTTPServer(("127.0.0.1", port), self._handler())
        except OSError as error:
            raise InputError(f"the redirect URI's port {port} cannot be listened on: {error.strerror}") from None
        self.redirect_uri = parts._replace(netloc=f"{parts.hostname}:{self._server.server_port}").geturl()
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def take(self, url: str) -> bool:
        """Ends the wait, if the browser was sent to this URL by the login under way."""
        try:
            is_ours = bool(self.state) and self.state in parse_qs(urlsplit(url).query).get("state", [])
        except ValueError:
            return False
        if is_ours:
            self._visits.put(url)
        return is_ours

    def cancel(self) -> None:
        self._visits.put(None)

    def wait(self, seconds: float) -> str | None:
        """The URL that the browser came back to, or None if it did not."""
        try:
            return self._visits.get(timeout=seconds)
        except queue.Empty:
            return None

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        callback = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                is_ours = callback.take(self.path)
                text = b"You can close this tab, and go back to Wirelab." if is_ours else b"No login is waiting here."
                self.send_response(200 if is_ours else 404)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, format: str, *args: object) -> None:
                """The URL holds the authorization code."""

        return Handler

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def open_browser(url: str, _: Callback) -> None:
    click.echo(f"Opening a browser to log in. If none opens, visit:\n  {escape_controls(url)}", err=True)
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # some block until they are closed


def print_url(url: str, callback: Callback) -> None:
    """For a browser on another machine, which cannot reach the callback: its last URL can be pasted."""

    def take_pasted() -> None:
        # Unbuffered, as a thread that waits on sys.stdin would hold its lock when the program ends.
        while pasted := os.read(0, 65536):
            if not any(map(callback.take, pasted.decode(errors="replace").split())):
                click.echo("That is not the URL of this login. Paste all of it.", err=True)

    click.echo(f"Visit this URL to log in:\n  {escape_controls(url)}", err=True)
    click.echo("If the browser ends on a page that does not load, paste that page's URL here.", err=True)
    threading.Thread(target=take_pasted, daemon=True).start()


def someone_is_there() -> bool:
    """Whether a browser may be opened unasked: never in CI, or from a script."""
    return not os.environ.get("CI") and sys.stdin.isatty() and sys.stderr.isatty()
