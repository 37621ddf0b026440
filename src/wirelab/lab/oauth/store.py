"""Stored logins: one file for each server and name, in the user's own folder and readable by that user alone."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import click

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab._util.files import read_text, write_file
from wirelab.protocol.transports.http import origin

DEFAULT_NAME = "default"


class LoginOptions(NamedTuple):
    """What the user chose at login. A later login, for more scope, chooses the same."""

    scopes: list[str] = []
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    resource: str | None = None  # in place of the one in the server's metadata
    assume_pkce: bool = False
    only_these_scopes: bool = False  # and not those that the server suggests
    owner: str = ""  # names the server in lab.yaml and the login, as the server's port may change


class Login(NamedTuple):
    options: LoginOptions
    tokens: dict[str, Any]  # the SDK's Tokens, as JSON, so that using a login does not need the SDK


class LoginFile(NamedTuple):
    url: str
    name: str = DEFAULT_NAME

    @property
    def path(self) -> Path:
        from hashlib import sha256

        parts = urlsplit(self.url)
        resource = [*origin(self.url), parts.path.rstrip("/"), parts.query, self.name]
        return folder() / f"{sha256(json.dumps(resource).encode()).hexdigest()[:32]}.json"

    def exists(self) -> bool:
        return folder().is_dir() and self.path.exists()

    def read(self) -> Login | None:
        return read_login(self.path) if self.exists() else None

    def write(self, login: Login) -> None:
        try:
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder()} cannot be made: {error.strerror}") from None
        stored = {"format": 1, "options": login.options._asdict(), "tokens": login.tokens}
        write_file(self.path, json.dumps(stored, indent=2), private=True)


def read_login(path: Path) -> Login:
    try:
        stored = json.loads(read_text(path))
        login = Login(LoginOptions(**stored["options"]), stored["tokens"])
        client = login.tokens.get("client") or {}
        hidden = (login.tokens["access_token"], login.tokens.get("refresh_token"), client.get("client_secret"))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"the login in {path} is damaged; `wirelab logout` removes it") from None
    for secret in hidden:
        secrets.remember(secret or "")
    return login


def files_of(owner: str) -> list[Path]:
    """The stored logins of a server in lab.yaml, at whichever ports it has had."""
    found = []
    for path in folder().glob("*.json"):
        with contextlib.suppress(InputError):  # another's login that is damaged
            if read_login(path).options.owner == owner:
                found.append(path)
    return found


def folder() -> Path:
    return Path(click.get_app_dir("wirelab"), "logins")
