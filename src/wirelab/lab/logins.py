"""Logs in to a running target and out of it, for the command line and for the playground."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable
from wirelab.lab.connector import find_identity
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.lab.oauth.store import Login, LoginFile, LoginOptions, files_of, read_login
from wirelab.lab.opening import OpenTarget
from wirelab.protocol.transports.http import is_loopback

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
    is_exact = "scopes" in identity  # it stands for a caller with just these rights
    wanted = [*dict.fromkeys(wanted if is_exact else [*options.scopes, *wanted])]
    options = options._replace(scopes=wanted, only_these_scopes=is_exact, owner=_owner(opened, file))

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
    paths = {*files_of(owner)} if (owner := _owner(opened, file)) else set()
    paths |= {file.path} if file.exists() else set()
    for path in paths:
        try:
            tokens = read_login(path).tokens
            if path != file.path and is_loopback(tokens["authorization_server"]["issuer"]):
                raise Unreachable("it is from an earlier start of the lab, and its issuer's port may be another's now")
            _oauth_client(opened).revoke(tokens)
        except (InputError, Unreachable) as error:
            warn(f"the token may work until it expires: {error}")
        path.unlink(missing_ok=True)
    return bool(paths)


def _owner(opened: OpenTarget, file: LoginFile) -> str:
    config, endpoint = opened.lab.config, opened.endpoint
    return f"{config.path.resolve()} {endpoint.name} {file.name}" if config and endpoint.uses("port") else ""


def _oauth_client(opened: OpenTarget) -> "OAuthClient":
    from wirelab.lab.oauth.client import OAuthClient  # the SDK takes a second to import

    flags = opened.flags
    return OAuthClient(opened.lab.address(opened.endpoint), flags.timeout, flags.announce if flags.trace else None)
