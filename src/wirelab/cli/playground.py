"""wirelab playground"""

import os
import sys
import threading
import webbrowser
from importlib.util import find_spec

import click

from wirelab._util.errors import missing_extra
from wirelab.cli.llm_options import base_url_option, model_option, provider_option
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, say
from wirelab.playground import run_playground


@click.command("playground")
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option("--port", type=click.IntRange(0, 65535), default=8501, metavar="PORT", help="0 is any. [default: 8501]")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Listen here. [default: 127.0.0.1]")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@provider_option
@model_option
@base_url_option
@connection_options
def command(
    targets: tuple[str, ...],
    port: int,
    host: str,
    no_browser: bool,
    provider: str | None,
    model: str | None,
    base_url: str | None,
    flags: ConnectionFlags,
) -> None:
    """Open the web app, on the TARGETs or else on the lab's servers."""
    if not find_spec("streamlit"):
        raise missing_extra("the playground", "playground")

    def on_ready(url: str, is_private: bool) -> None:
        say(f"The playground is at {url} (Ctrl-C stops it).")
        if not is_private:
            announce("It has no login: whoever can reach this port can use your servers and your LLM keys.")
        if not no_browser:
            _open_browser(url)

    run_playground(targets, flags, (provider, model, base_url), (host, port), on_ready)


def _open_browser(url: str) -> None:
    # With no display, Python would take over this terminal with a text browser.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
