"""What a TARGET is: a server, and how each of its transports is reached."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab._util.templates import ENV, Template, TemplateError, as_text, from_environment, references
from wirelab._util.text import one_line
from wirelab.protocol.revisions import SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.transports.http import origin
from wirelab.protocol.transports.processes import is_program

HELPER = "helper"  # in place of a transport, for what speaks no MCP
_WITH_VARIABLES = ("url", "command", "env", "cwd", "headers", "image", "ca", "cert", "key")
_HELPER_URL = re.compile(r"helpers\.([\w-]+)\.url")
_INTERPRETERS = {".py": sys.executable, ".js": "node", ".mjs": "node", ".cjs": "node"}
_RUNNERS = {".ts": "npx tsx ", ".mts": "npx tsx ", ".go": "go run ", ".jar": "java -jar ", ".dll": "dotnet "}
_ELSEWHERE = ("docker", "podman", "nerdctl", "kubectl", "ssh", "wsl")  # what they run is not their own child
_OPTIONAL_WORD = re.compile(r"\$\{env\.\w+:-\}")  # it gives no argument when it is empty, as in a shell
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+(/\S*)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, eq=False)
class Endpoint:
    name: str  # such as sentiment-sse; also names its process and its log
    transport: str
    url: str = ""
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    service: str = ""
    image: str = ""
    location: str = ""  # its place in lab.yaml; only there does ${name} mean a variable
    replicas: int = 1
    balance: str = "round-robin"
    ca: str = ""
    cert: str = ""
    key: str = ""
    disposable: bool = False  # the user says that its data may be changed and lost
    reset: str = ""  # the hook that gives it fresh data
    is_built_in: bool = False  # a part of the lab, which holds none of the user's data

    @property
    def is_startable(self) -> bool:
        return bool(self.command or self.service or self.image)

    @property
    def writes_here(self) -> bool:
        """Whether its command is a program of the user's that uses this machine's files itself."""
        return bool(self.command) and not (self.image or self.is_built_in or Path(self.command[0]).stem in _ELSEWHERE)

    @property
    def variables(self) -> list[str]:
        """The names of those that it uses."""
        return [name for _, name in references(self._fields())] if self.location else []

    def uses(self, variable: str) -> bool:
        return variable in self.variables

    @property
    def helpers(self) -> list[str]:
        """The names of the helpers whose URL it uses."""
        return helpers_named_in(self._fields()) if self.location else []

    @property
    def replica_names(self) -> list[str]:
        return [f"{self.name}-{number}" for number in range(1, self.replicas + 1)]

    @property
    def balancer_name(self) -> str:
        return f"{self.name}-balancer"

    @property
    def affinity(self) -> str:
        """How a balancer finds a session's replica again: by `session` id, by `cookie`, or `none`."""
        return "none" if self.balance != "sticky" else "cookie" if self.transport == SSE else "session"

    def parts(self, on_compose: bool) -> list[str]:
        """The names of its processes, or of its Compose services. The one that clients talk to is the last."""
        if self.replicas > 1:
            return [*self.replica_names, self.balancer_name]
        return [self.service if on_compose else self.name]

    def filled(self, values: Mapping[str, Any], only: Sequence[str] | None = None) -> "Endpoint":
        """Replaces its variables, in the fields named or in all, and remembers its secrets for redaction."""
        done = self
        if self.location:
            template = Template({key: value for key, value in self._fields().items() if key in (only or (key,))})
            try:
                environment = {name: from_environment(name) for name in template.names if name.startswith(ENV)}
                fields = template.render({key: as_text(value) for key, value in {**environment, **values}.items()})
            except TemplateError as error:
                raise InputError(f"{error}\n  {self.location}") from None
            words = zip(self.command, fields.get("command", self.command), strict=True)
            command = tuple(word for written, word in words if word or not _OPTIONAL_WORD.fullmatch(written))
            done = replace(self, **{**fields, "command": command})
            if done.url and "url" in fields and self.transport != HELPER:
                check_url(done.url, f"\n  {self.location}")
        secrets.remember_url(done.url)
        secrets.remember_arguments(done.command)
        secrets.remember_named(done.env)
        secrets.remember_headers(done.headers)
        return done

    def _fields(self) -> dict[str, Any]:
        """Those that may hold variables, as JSON."""
        fields = {name: getattr(self, name) for name in _WITH_VARIABLES}
        return fields | {"command": list(self.command), "env": dict(self.env), "headers": dict(self.headers)}


@dataclass(frozen=True, eq=False)
class Target:
    label: str
    endpoints: tuple[Endpoint, ...]
    identity: str | None = None  # who a step without `as:` is

    def only(self, transports: Sequence[str]) -> "Target":
        if not transports:
            return self
        return replace(
            self, endpoints=tuple(endpoint for endpoint in self.endpoints if endpoint.transport in transports)
        )


def built_in(name: str, program: str, url: str, arguments: Sequence[str], location: str = "built in") -> Endpoint:
    """One of the lab's own programs."""
    command = ("${python}", "-m", f"wirelab.lab.programs.{program}", *arguments)
    return Endpoint(name, HELPER, url, command, location=location, is_built_in=True)


def helpers_named_in(value: Any) -> list[str]:
    return list(dict.fromkeys(found[1] for _, name in references(value) if (found := _HELPER_URL.fullmatch(name))))


def parse_target(text: str, transport: str | None = None) -> Target:
    """Parses a URL, a command line, a .py or .js file, or docker:IMAGE. `transport` overrides what a URL implies."""
    if re.match(r"[A-Za-z][\w+.-]*://", text):
        secrets.remember_url(text)
        check_url(text)
        if transport == STDIO:
            raise InputError("a URL cannot be reached over stdio; give the server's command in its place")
        label = urlsplit(text).netloc.rpartition("@")[2] + urlsplit(text).path
        return Target(one_line(label), (Endpoint(label, transport or implied_transport(text), url=text),))
    if _HOST_AND_PORT.fullmatch(text) and not text.startswith("docker:"):
        raise InputError(f"a URL needs its scheme: write http://{text}")
    if text.startswith("docker:"):
        return _image_target(text, transport)
    if transport not in (None, STDIO):
        raise InputError(f"a command is reached over stdio; for {transport}, give the server's URL")
    command = _command(text)
    secrets.remember_arguments(command)
    label = one_line(
        " ".join(os.path.basename(word) or word for word in ([text] if os.path.isfile(text) else command)), 60
    )
    return Target(label, (Endpoint(label, STDIO, command=command),))


def implied_transport(url: str) -> str:
    return SSE if urlsplit(url).path.rstrip("/").endswith("/sse") else STREAMABLE_HTTP


def _image_target(text: str, transport: str | None) -> Target:
    image, *command = split_command(text.removeprefix("docker:"))
    secrets.remember_arguments(command)
    if transport in (None, STDIO):
        return Target(f"docker:{image}", (Endpoint(image, STDIO, command=tuple(command), image=image),))
    url = f"http://127.0.0.1:${{port}}/{'sse' if transport == SSE else 'mcp'}"
    endpoint = Endpoint(image, str(transport), url, tuple(command), image=image, location=f"docker:{image}")
    return Target(f"docker:{image}", (endpoint,))


def _command(text: str) -> tuple[str, ...]:
    # A file's whole name comes first, so that a path with spaces needs no second pair of quotes.
    first, *arguments = (text,) if os.path.isfile(text) else split_command(text)
    interpreter = _INTERPRETERS.get(Path(first).suffix)
    if interpreter and os.path.isfile(first):
        return (interpreter, os.path.abspath(first), *arguments)
    if interpreter and not is_program(first):
        raise InputError(f"the file {first} does not exist")
    if os.path.isfile(first) and not is_program(first):
        runner = _RUNNERS.get(Path(first).suffix, "./" if os.access(first, os.X_OK) else "PROGRAM ")
        example = shlex.quote(runner + shlex.join([first, *arguments]))
        raise InputError(
            f"{first} is a file that does not run by itself; give the command that runs it, like {example}"
        )
    return (first, *arguments)


def split_command(text: str) -> tuple[str, ...]:
    """Splits as a shell would, but runs none: there are no pipes, globs or expansions."""
    try:
        words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise InputError(f"the command line cannot be split into words: {error}") from None
    if not words:
        raise InputError("the server's command is empty")
    return tuple(words)


def check_url(url: str, location: str = "") -> None:
    try:
        scheme, host, _ = origin(url)
    except ValueError as error:
        raise InputError(f"{url} is not a valid URL: {error}{location}") from None
    if scheme in ("ws", "wss", "grpc"):
        raise InputError(f"{scheme} is not an MCP transport; those are stdio, SSE and Streamable HTTP{location}")
    if scheme not in ("http", "https") or not host:
        raise InputError(f"{url} is not an http or https URL{location}")


def checked_headers(headers: Mapping[str, Any]) -> dict[str, Any]:
    """Lower-cases the names, and refuses what cannot be sent as a header."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError(f"'{one_line(name, 40)}' cannot be the name of an HTTP header")
        if value is not None and re.search(r"[\x00-\x08\x0a-\x1f\x7f]", as_text(value).strip()):
            raise InputError(f"the value of the header {name} holds a line break or another control character")
    return {name.lower(): None if value is None else as_text(value).strip() for name, value in headers.items()}
