"""wirelab login and logout"""

from dataclasses import replace
from typing import Any

import click

from wirelab._util.errors import PASSED, InputError
from wirelab._util.text import one_line, printable
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, say
from wirelab.lab.logins import log_in_to, log_out_of
from wirelab.lab.oauth import browser
from wirelab.lab.opening import OpenTarget, find_target, open_target
from wirelab.protocol.revisions import STDIO


@click.command("login")
@click.argument("target")
@click.option("--no-browser", is_flag=True, help="Print the URL to visit, and take the last URL pasted.")
@click.option("--scope", "scopes", multiple=True, help="Ask for this scope too.")
@click.option("--client-id", help="Log in through this registered client. [default: register one]")
@click.option("--client-secret", envvar="WIRELAB_CLIENT_SECRET", show_envvar=True, help="That client's secret.")
@click.option("--client-metadata-url", metavar="URL", help="Use this client ID metadata document, if the issuer can.")
@click.option("--redirect-uri", metavar="URL", help="As the client has it registered. [default: a free port]")
@click.option("--resource", metavar="URI", help="Ask for a token for this, whatever the server's metadata names.")
@click.option("--assume-pkce", is_flag=True, help="Go on with S256 if the issuer's metadata lists no PKCE method.")
@connection_options
def login(target: str, no_browser: bool, scopes: tuple[str, ...], flags: ConnectionFlags, **client: Any) -> int:
    """Log in to the server TARGET through a browser. Later commands use the login when given no other credentials."""
    with _open_over_http(target, flags) as opened:
        address = opened.lab.address(opened.endpoint)
        tokens = log_in_to(opened, client, scopes, browser.print_url if no_browser else browser.open_browser).tokens
    granted = f", with the scopes {one_line(' '.join(tokens['scopes']), 500)}" if tokens["scopes"] else ""
    say(printable(f"Logged in to {address.url}{granted}."))
    return PASSED


@click.command("logout")
@click.argument("target")
@connection_options
def logout(target: str, flags: ConnectionFlags) -> int:
    """Remove the stored login for the server TARGET, and have its issuer revoke it."""
    with _open_over_http(target, flags) as opened:
        address = opened.lab.address(opened.endpoint)
        was_there = log_out_of(opened, lambda warning: announce(f"warning: {warning}"))
    say(printable(f"Logged out of {address.url}." if was_there else f"There was no login for {address.url}."))
    return PASSED


def _open_over_http(text: str, flags: ConnectionFlags) -> OpenTarget:
    target = find_target(text, flags)
    if not (over_http := tuple(endpoint for endpoint in target.endpoints if endpoint.transport != STDIO)):
        raise InputError("a login is for a server over HTTP; one on stdio takes its credentials from --env")
    return open_target(replace(target, endpoints=over_http), flags)
