"""wirelab login and logout"""

from dataclasses import replace
from typing import Any

import click

from wirelab._util import secrets
from wirelab._util.errors import PASSED, InputError, Unreachable
from wirelab._util.text import one_line, printable
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import announce, say
from wirelab.lab.connector import find_identity
from wirelab.lab.oauth import browser
from wirelab.lab.oauth.client import OAuthClient
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.lab.oauth.flow import log_in
from wirelab.lab.oauth.store import LoginFile, LoginOptions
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
@connection_options
def login(target: str, no_browser: bool, scopes: tuple[str, ...], flags: ConnectionFlags, **client: Any) -> int:
    """Log in to the server TARGET through a browser. Later commands use the login when given no other credentials."""
    secrets.remember(client["client_secret"] or "")
    with _open_over_http(target, flags) as opened:
        address = opened.lab.address(opened.endpoint)
        file, identity = _login_file(opened)
        earlier = file.read()
        chosen: dict[str, Any] = {key: identity[key] for key in ("client_id", "client_secret") if key in identity}
        chosen |= {key: value for key, value in client.items() if value}
        options = earlier.options if earlier and not chosen else LoginOptions(**chosen)
        wanted = [word for text in (*identity.get("scopes", ()), *scopes) for word in text.split()]
        options = replace(options, scopes=list(dict.fromkeys([*options.scopes, *wanted])))

        oauth = OAuthClient(address, flags.timeout, announce if flags.trace else None)
        tokens = log_in(oauth, file, options, browser.print_url if no_browser else browser.open_browser).tokens
        oauth.trace("trying the token:")
        try:
            opened.connect(credentials=LoginCredentials(file, address, flags.timeout, flags.identity)).close()
        except Unreachable as error:
            raise Unreachable(f"the login is stored, but trying its token failed: {error}", error.log) from None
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
        file, _ = _login_file(opened)
        if not file.exists():
            say(printable(f"There was no login for {address.url}."))
            return PASSED
        try:
            if stored := file.read():
                OAuthClient(address, flags.timeout, announce if flags.trace else None).revoke(stored.tokens)
        except (InputError, Unreachable) as error:
            announce(f"warning: the token may work until it expires: {error}")
        file.remove()
    say(printable(f"Logged out of {address.url}."))
    return PASSED


def _open_over_http(text: str, flags: ConnectionFlags) -> OpenTarget:
    target = find_target(text, flags)
    if not (over_http := tuple(one for one in target.endpoints if one.transport != STDIO)):
        raise InputError("a login is for a server over HTTP; one on stdio takes its credentials from --env")
    return open_target(replace(target, endpoints=over_http), flags)


def _login_file(opened: OpenTarget) -> tuple[LoginFile, dict[str, Any]]:
    """The file of the identity's login, with the identity's settings; or else the server's default login."""
    url = opened.lab.address(opened.endpoint).url
    identity = find_identity(opened.lab.identities, opened.identity) if opened.identity else None
    if identity and "login" in identity.settings:
        settings = identity.filled()
        return LoginFile(url, settings["login"]), settings
    if opened.flags.identity:
        raise InputError(f"the identity '{opened.flags.identity}' names no login; give it `login: NAME` in lab.yaml")
    return LoginFile(url), {}
