"""Logs in to a running target and out of it, for the command line and for the playground."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab.lab.connector import find_identity
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.lab.oauth.store import Login, LoginFile, LoginOptions
from wirelab.lab.opening import OpenTarget

if TYPE_CHECKING:
    from wirelab.lab.oauth.client import OAuthClient
    from wirelab.lab.oauth.flow import ShowUrl


def login_file(opened: OpenTarget) -> tuple[LoginFile, dict[str, Any]]:
    """The file of the identity's login, with the identity's settings; or else the server's default login."""
    url = opened.lab.address(opened.endpoint).url
    identity = find_identity(opened.lab.identities, opened.identity) if opened.identity else None
    if identity and "login" in identity.settings:
        settings = identity.filled()
        return LoginFile(url, settings["login"]), settings
    if opened.flags.identity:
        raise InputError(f"the identity '{opened.flags.identity}' names no login; give it `login: NAME` in lab.yaml")
    return LoginFile(url), {}


def log_in_to(opened: OpenTarget, client: Mapping[str, Any], scopes: Sequence[str], show: "ShowUrl") -> Login:
    """Stores a login and tries its token. `client` has those fields of LoginOptions that the person gave."""
    from wirelab.lab.oauth.flow import log_in

    secrets.remember(client.get("client_secret") or "")
    file, identity = login_file(opened)
    earlier = file.read()
    chosen: dict[str, Any] = {key: identity[key] for key in ("client_id", "client_secret") if key in identity}
    chosen |= {key: value for key, value in client.items() if value}
    options = earlier.options if earlier and not chosen else LoginOptions(**chosen)
    wanted = [word for text in (*identity.get("scopes", ()), *scopes) for word in text.split()]
    options = options._replace(scopes=list(dict.fromkeys([*options.scopes, *wanted])))

    oauth, flags = _oauth_client(opened), opened.flags
    login = log_in(oauth, file, options, show)
    oauth.trace("trying the token:")
    try:
        credentials = LoginCredentials(file, opened.lab.address(opened.endpoint), flags.timeout, flags.identity)
        opened.connect(credentials=credentials).close()
    except Unreachable as error:
        raise Unreachable(f"the login is stored, but trying its token failed: {error}", error.log) from None
    return login


def log_out_of(opened: OpenTarget, warn: Callable[[str], None]) -> bool:
    """Has the login revoked, and removes it. False if there was none."""
    file, _ = login_file(opened)
    if not file.exists():
        return False
    try:
        if stored := file.read():
            _oauth_client(opened).revoke(stored.tokens)
    except (InputError, Unreachable) as error:
        warn(f"the token may work until it expires: {error}")
    file.remove()
    return True


def _oauth_client(opened: OpenTarget) -> "OAuthClient":
    from wirelab.lab.oauth.client import OAuthClient  # the SDK takes a second to import

    flags = opened.flags
    return OAuthClient(opened.lab.address(opened.endpoint), flags.timeout, flags.announce if flags.trace else None)
