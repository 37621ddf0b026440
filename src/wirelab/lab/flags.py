"""The connection flags as data, which every front end fills in its own way, and what they mean to a lab."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import click

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.lab.finder import Finder
from wirelab.lab.targets import Endpoint, checked_headers
from wirelab.lab.upstream.api import Api, apis_of_flags
from wirelab.protocol.revisions import REVISIONS, TRANSPORTS
from wirelab.protocol.session.options import DEFAULT_TIMEOUT
from wirelab.protocol.transports.base import NO_TLS, Tls
from wirelab.protocol.wire.frames import Frame


class Number(click.FloatRange):
    """Refuses NaN too, which is outside no range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"{value} is not a number.", param, ctx) if isnan(number) else number


# What the flags take that do not take just any text, on the command line and in pytest.
FLAG_TYPES: dict[str, Any] = {
    "transport": click.Choice(TRANSPORTS),
    "protocol": click.Choice([*REVISIONS, "all"]),
    "timeout": Number(0, limits.SECONDS, min_open=True),
    "lab": click.Path(exists=True, path_type=Path),
    "backend": click.Choice(["compose", "process"]),
    **dict.fromkeys(("ca", "cert", "key", "config"), click.Path(exists=True, dir_okay=False, path_type=Path)),
}


class LabSettings(NamedTuple):
    backend: str | None = None  # compose or process; else Compose when an engine answers
    headers: Mapping[str, str] = {}
    env: Mapping[str, str] = {}
    timeout: float = DEFAULT_TIMEOUT
    announce: Callable[[str], None] = lambda _: None
    tls: Tls = NO_TLS
    disposable: bool = False  # what the lab starts runs in disposable files
    generates: bool = False  # the run makes calls up, so it watches every API, and spares those beyond this machine
    records: bool = False  # recordings are written, not replayed
    upstreams: Mapping[str, Api] = {}  # by the server's variables

    def tls_for(self, endpoint: Endpoint, folder: Path | str) -> Tls:
        """The flags win over the lab.yaml in `folder`. A certificate and its key come from the same place."""
        paths = (endpoint.ca, endpoint.cert, endpoint.key)
        own = Tls(*(os.path.join(folder, os.path.expanduser(path)) if path else None for path in paths))
        shown = self.tls if self.tls.cert else own
        return Tls(self.tls.ca or own.ca, shown.cert, shown.key)


@dataclass(frozen=True)
class ConnectionFlags:
    transports: Sequence[str] = ()
    protocols: Sequence[str] = ()
    headers: Sequence[str] = ()
    env: Sequence[str] = ()
    identity: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    trace: bool = False
    mcp_json: Path | None = None
    lab_file: Path | None = None
    backend: str | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    upstreams: Sequence[str] = ()
    disposable: bool = False
    in_place: bool = False  # the user turned `disposable` off
    # How the front end shows a line of news, and the frames of one connection under `trace`.
    announce: Callable[[str], None] = field(default=lambda _: None, compare=False)
    make_tracer: Callable[[], Callable[[Frame], None]] | None = field(default=None, compare=False)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.lab_file, self.mcp_json)

    @cached_property
    def lab_settings(self) -> LabSettings:
        headers = checked_headers(pairs(self.headers, "--header", ":=", "'NAME: VALUE'"))
        env = pairs(self.env, "--env")
        settings = LabSettings(self.backend, headers, env, self.timeout, self.announce, self.tls, self.disposable)
        return settings._replace(generates=self.disposable or self.in_place, upstreams=apis_of_flags(self.upstreams))

    @cached_property
    def tls(self) -> Tls:
        """Raises InputError for a file that cannot be used, before anything is started."""
        files = Tls(*(os.path.abspath(path) if path else None for path in (self.ca, self.cert, self.key)))
        if files != NO_TLS:
            from wirelab.protocol.transports.tls import context

            context(files)
        return files

    @property
    def one_revision(self) -> str | None:
        """The revision of --protocol, for a command that makes one connection."""
        if len(self.protocols) > 1 or "all" in self.protocols:
            raise InputError("this command makes one connection, so --protocol takes one revision")
        return self.protocols[0] if self.protocols else None

    def to_repeat(self, narrowed: bool = False) -> list[str]:
        """The flags that a rerun needs, secrets and all. `narrowed` adds the chosen transports and revisions."""
        single = {"--as": self.identity, "--config": self.mcp_json, "--lab": self.lab_file, "--backend": self.backend}
        single |= {"--ca": self.ca, "--cert": self.cert, "--key": self.key}
        given = [("--transport", transport) for transport in self.transports if narrowed]
        given += [("--protocol", revision) for revision in self.protocols if narrowed]
        given += [(flag, str(value)) for flag, value in single.items() if value]
        given += [("--timeout", f"{self.timeout:g}")] if self.timeout != DEFAULT_TIMEOUT else []
        given += [*(("--header", header) for header in self.headers), *(("--env", variable) for variable in self.env)]
        given += [("--upstream", upstream) for upstream in self.upstreams]
        return [word for pair in given for word in pair] + (["--in-place"] if self.in_place else [])


def pairs(given: Sequence[str], flag: str, separators: str = "=", form: str = "NAME=VALUE") -> dict[str, str]:
    split = [re.split(f"[{separators}]", text, maxsplit=1) for text in given]
    if any(len(parts) != 2 or not parts[0].strip() for parts in split):
        raise InputError(f"{flag} takes {form}")  # without quoting it: it may be a bare token
    return {name.strip(): value for name, value in split}
