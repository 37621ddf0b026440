"""Sends the person at a terminal to the authorization server."""

import os
import sys
import threading
import webbrowser

import click

from wirelab._util.text import escape_controls
from wirelab.lab.oauth.callback import Callback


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
