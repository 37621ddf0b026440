"""A TARGET as an entry in lab.yaml."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from wirelab._util.secrets import is_secret_name
from wirelab.lab.flags import LabSettings
from wirelab.lab.targets import Endpoint
from wirelab.lab.upstream.api import Api
from wirelab.program.recording.hiding import Hider, holds_secret
from wirelab.program.recording.yaml_text import Filled, escaped, mapping_lines
from wirelab.protocol.revisions import STDIO
from wirelab.values.varying import is_opaque


def server_name(declared: Any) -> str:
    """A name for a folder and a key, from what the server calls itself."""
    last = str(declared or "").rpartition("/")[2].lower()
    return re.sub(r"[^a-z0-9]+", "-", last)[:40].strip("-") or "server"


def lab_text(name: str, endpoint: Endpoint, settings: LabSettings, hider: Hider) -> str:
    """For a lab.yaml in the current folder. `settings` are those of the flags."""
    headers, env, apis = settings.headers, settings.env, settings.upstreams
    prefix, cwd = name.upper(), _relative(endpoint.cwd or ".")
    entry: dict[str, Any] = {
        # Only an image's URL has a variable in it.
        "url": Filled(endpoint.url) if endpoint.image else hider.hide(endpoint.url, f"{prefix}_KEY"),
        "image": endpoint.image,
        "command": _command(endpoint, prefix, hider, may_be_relative=cwd == "." and not endpoint.image),
        "cwd": None if cwd == "." else cwd,
    }
    if endpoint.command or endpoint.image:
        given = {key: value for key, value in {**endpoint.env, **env}.items() if key not in apis}
        entry["env"] = {key: hider.hide_unless_harmless(value, key) for key, value in given.items()}
        entry["env"] |= {key: Filled(f"${{helpers.{key}.url}}") for key in apis}
    if endpoint.transport != STDIO:
        entry["headers"] = {
            key: _header(key, value, prefix, hider) for key, value in {**endpoint.headers, **headers}.items()
        }
    server = {endpoint.transport: {key: value for key, value in entry.items() if value}}
    helpers = {"helpers": {key: _helper(api, hider) for key, api in apis.items()}} if apis else {}
    return "\n".join([*mapping_lines({**helpers, "servers": {name: server}}, flow_from=6), ""])


def _helper(api: Api, hider: Hider) -> dict[str, Any]:
    """It is named for its variable, as `stub` steps and `$.upstream` name it under --upstream."""
    places = {"url": api.url, "openapi": _relative(api.openapi), "recording": _relative(api.recording)}
    entry = {key: hider.hide(text, f"{api.name}_KEY") if holds_secret(text) else text for key, text in places.items()}
    kind = {"stub": True} if api.is_stub else {"disposable": api.is_disposable}
    return {key: value for key, value in {**kind, **entry}.items() if value}


def _header(name: str, value: str, prefix: str, hider: Hider) -> str:
    if is_secret_name(name) or any(map(is_opaque, value.split())):
        return hider.hide(value, f"{prefix}_{'TOKEN' if name == 'authorization' else name.removeprefix('x-')}")
    return value


def _command(endpoint: Endpoint, prefix: str, hider: Hider, may_be_relative: bool) -> Any:
    words = []
    for word in endpoint.command:
        if word == sys.executable:
            words.append("${python}")
        elif holds_secret(word):
            words.append(str(hider.hide(word, f"{prefix}_KEY")))
        else:
            words.append(escaped(_relative(word, runnable=not words) if may_be_relative else word))
    is_plain = all(word == "${python}" or shlex.quote(word) == word for word in words)
    return Filled(" ".join(words)) if is_plain else [*map(Filled, words)]


def _relative(word: str, runnable: bool = False) -> str:
    """So that the file still works in another checkout."""
    path = Path(word)
    if not (path.is_absolute() and path.is_relative_to(Path.cwd())):
        return word
    return f"{'./' if runnable else ''}{Path(os.path.relpath(path)).as_posix()}"
