"""Reads lab.yaml into the servers, helpers, hooks and identities that it declares, and refuses what cannot work."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from wirelab._util.errors import InputError, suggestion
from wirelab._util.files import shown_path
from wirelab._util.source import Source, Where
from wirelab._util.templates import ENV, as_text, references
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml
from wirelab.lab.demo import DEMO_HOME
from wirelab.lab.identities import ANONYMOUS, Identity
from wirelab.lab.model import (
    DataModel,
    EndpointModel,
    GateModel,
    HelperModel,
    IdentityModel,
    LabModel,
    ProgramModel,
    Scalar,
    ServerModel,
)
from wirelab.lab.targets import HELPER, Endpoint, Target, built_in, split_command
from wirelab.lab.upstream.api import Api
from wirelab.protocol.revisions import STDIO, STREAMABLE_HTTP, TRANSPORTS

ISSUER = "issuer"
CONTRACT = "contract.json"
_VARIABLES = ("port", "python", "data", "issuer.url")
_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")


@dataclass(frozen=True, eq=False)
class LabConfig:
    path: Path
    servers: Mapping[str, Target] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    identities: Mapping[str, Identity] = field(default_factory=dict)
    issuer: Endpoint | None = None
    compose_file: Path | None = None
    helpers: Mapping[str, Endpoint] = field(default_factory=dict)
    apis: Mapping[str, Api] = field(default_factory=dict)  # the helpers that may speak HTTP
    hooks: Mapping[str, Endpoint] = field(default_factory=dict)  # each is started as a stdio server is
    gate: GateModel | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def endpoints(self) -> list[Endpoint]:
        """The helpers, the issuer and each transport of each server."""
        own = [endpoint for target in self.servers.values() for endpoint in target.endpoints]
        return [*self.helpers.values(), *filter(None, [self.issuer]), *own]

    @property
    def programs(self) -> list[Endpoint]:
        return [*self.endpoints, *self.hooks.values()]

    def helpers_of(self, endpoint: Endpoint) -> list[Endpoint]:
        """Those that must run first: the ones that it names and, for one of the servers, those that nothing names."""
        names = endpoint.helpers
        if any(endpoint in target.endpoints for target in self.servers.values()):
            named = {name for program in self.programs for name in program.helpers}
            names += [name for name in self.helpers if name not in named]
        return [self.helpers[name] for name in names]

    def contract_of(self, server: str) -> Path | None:
        """Where the gate looks for a server's contract. A single file is that of the lab's only main server."""
        path = self.folder / (self.gate.contract if self.gate and self.gate.contract else CONTRACT)
        if path.suffix != ".json":
            return path / f"{server}.json"
        main = [name for name in self.servers if name not in self.optional] or list(self.servers)
        return path if main == [server] else None

    def server(self, name: str) -> Target:
        if name not in self.servers:
            raise InputError(f"{shown_path(self.path)} has no server '{name}'.{suggestion(name, self.servers)}")
        return self.servers[name]


def load_lab(path: Path) -> LabConfig:
    path = Path(os.path.abspath(path))
    source = read_yaml(path, quotable=False)
    model = validate(source, LabModel)
    _check_variables(source, model)
    identities = {name: _identity(source, name, entry) for name, entry in model.identities.items()}
    servers = {name: _server(source, name, entry, [ANONYMOUS, *identities]) for name, entry in model.servers.items()}
    candidates = [path.parent / name for name in ([model.compose] if model.compose else _COMPOSE_FILES)]
    compose_file = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
    if model.compose and not compose_file:
        raise source.error(("compose",), f"the Compose file {model.compose} does not exist")
    optional = frozenset(name for name, entry in model.servers.items() if entry.optional)
    helpers = {name: _helper(source, name, entry) for name, entry in model.helpers.items()}
    apis = {name: _api(source, name, entry) for name, entry in model.helpers.items() if _may_speak_http(entry)}
    hooks = {name: _hook(source, name, entry) for name, entry in model.hooks.items()}
    owners: dict[str, Mapping[str, DataModel]] = {"helpers": model.helpers, "servers": model.servers}
    for section, entries in owners.items():
        for name, entry in entries.items():
            if entry.reset and entry.reset not in hooks:
                cause = f"there is no hook '{entry.reset}' under `hooks`.{suggestion(entry.reset, hooks)}"
                raise source.error((section, name, "reset"), cause)
    issuer = _issuer(source, model)
    config = LabConfig(path, servers, optional, identities, issuer, compose_file, helpers, apis, hooks, model.gate)
    for name in helpers:
        if any(
            name in endpoint.parts(on_compose=False) for endpoint in config.endpoints if endpoint is not helpers[name]
        ):
            raise source.error(("helpers", name), f"the name '{name}' is taken by a part of the lab")
    return config


def _helper(source: Source, name: str, entry: HelperModel) -> Endpoint:
    where = ("helpers", name)
    if not re.fullmatch(r"[\w-]+", name):
        raise source.error(where, "a helper's name takes letters, digits, - and _")
    keys = entry.model_fields_set
    if entry.stub and keys - {"stub", "openapi", "recording", *(("intercept", "url") if entry.intercept else ())}:
        raise source.error(where, "a stub takes only `openapi`, `recording`, and `intercept` with its `url`")
    for key in keys & {"openapi", "recording", "intercept"} if not _may_speak_http(entry) else ():
        raise source.error((*where, key), f"`{key}` needs `stub: true`, or a `url` over HTTP")
    if entry.intercept and not (re.match(r"https?://[^$]+$", entry.url) or (entry.url and not entry.stub)):
        raise source.error((*where, "intercept"), "`intercept` needs the `url` that is fixed in the server's code")
    if entry.stub:
        return built_in(name, "stub", "http://127.0.0.1:${port}", ["${port}"], source.location(source.line(where)))
    if not (entry.url or _is_startable(entry)):
        raise source.error(where, "a helper needs `stub: true`, a `command`, a `service`, an `image` or a `url`")
    return _with_data(_program(source, where, name, HELPER, entry, entry.url), entry)


def _may_speak_http(entry: HelperModel) -> bool:
    return entry.stub or entry.url.startswith(("http://", "https://", "${"))


def _api(source: Source, name: str, entry: HelperModel) -> Api:
    def place(key: str, written: str) -> str:
        if "${" in written:
            raise source.error(
                ("helpers", name, key), f"`{key}` is read before anything starts, so it takes no variable"
            )
        return written if "://" in written or not written else os.path.abspath(source.path.parent / written)

    openapi, recording = place("openapi", entry.openapi), place("recording", entry.recording)
    return Api(name, entry.url, entry.stub, openapi, recording, entry.intercept, entry.disposable)


def _with_data(endpoint: Endpoint, entry: DataModel) -> Endpoint:
    return replace(endpoint, disposable=entry.disposable, reset=entry.reset)


def _hook(source: Source, name: str, entry: str | list[Scalar] | ProgramModel) -> Endpoint:
    program = entry if isinstance(entry, ProgramModel) else ProgramModel.model_validate({"command": entry})
    if not _is_startable(program):
        raise source.error(("hooks", name), "a hook needs a `command`, a `service` or an `image`")
    return _program(source, ("hooks", name), f"the hook '{name}'", STDIO, program)


def _is_startable(entry: ProgramModel) -> bool:
    return bool(entry.command or entry.service or entry.image)


def _issuer(source: Source, model: LabModel) -> Endpoint | None:
    """The one that the lab declares or, if it needs one, the one that comes with Wirelab."""
    if model.issuer:
        return replace(_endpoint(source, (ISSUER,), ISSUER, STREAMABLE_HTTP, model.issuer), is_built_in=True)
    named = any(name == "issuer.url" for _, name in references(source.data))
    if not named and all(identity.claims is None for identity in model.identities.values()):
        return None
    command = ("${python}", "-m", "services.issuer", "--port", "${port}")
    url, location = "http://127.0.0.1:${port}", shown_path(source.path)
    return Endpoint(ISSUER, STREAMABLE_HTTP, url, command, cwd=str(DEMO_HOME), location=location, is_built_in=True)


def _check_variables(source: Source, model: LabModel) -> None:
    helper_urls = {f"helpers.{name}.url": name for name in model.helpers}
    known = [*_VARIABLES, *helper_urls]
    for where, name in references(source.data):
        if name.startswith(ENV):
            continue  # read when it is needed, so that one server's secret is not asked of another's users
        if where[0] == "identities":
            raise source.error(where, f"unknown variable '{name}'; an identity takes only ${{env.NAME}}")
        if name not in known:
            hint = f" For the environment, write ${{env.{name}}}." if name.isupper() else suggestion(name, known)
            raise source.error(where, f"unknown variable '{name}'.{hint}")
        if name == "issuer.url" and where[0] == ISSUER:
            raise source.error(where, "${issuer.url} is for the lab's servers, not for the issuer itself")
        if name == "port" and (where[0] == "hooks" or where[2:3] == (STDIO,)):
            raise source.error(where, f"{'a hook' if where[0] == 'hooks' else 'a stdio server'} has no ${{port}}")
        if name == "issuer.url" and where[0] == "helpers":
            raise source.error(where, "${issuer.url} is for the lab's servers and hooks, as helpers start before it")
        if helper := helper_urls.get(name):
            if not (model.helpers[helper].url or model.helpers[helper].stub):
                raise source.error(where, f"the helper '{helper}' has no `url`")
            order = list(model.helpers)
            if where[0] == "helpers" and order.index(helper) >= order.index(str(where[1])):
                raise source.error(where, "a helper can name only those above it")


def _server(source: Source, name: str, entry: ServerModel, identities: list[str]) -> Target:
    where = ("servers", name)
    suffixes = {STREAMABLE_HTTP: "http"}
    endpoints = tuple(
        _endpoint(source, (*where, transport), f"{name}-{suffixes.get(transport, transport)}", transport, endpoint)
        for transport, endpoint in zip(TRANSPORTS, (entry.stdio, entry.sse, entry.streamable_http), strict=True)
        if endpoint
    )
    if not endpoints:
        raise source.error(where, f"the server '{name}' needs a transport: {', '.join(TRANSPORTS)}")
    if entry.identity and entry.identity not in identities:
        cause = f"unknown identity '{entry.identity}'.{suggestion(entry.identity, identities)}"
        raise source.error((*where, "identity"), cause)
    return Target(name, tuple(_with_data(endpoint, entry) for endpoint in endpoints), entry.identity)


def _endpoint(source: Source, where: Where, name: str, transport: str, entry: EndpointModel) -> Endpoint:
    startable = _is_startable(entry)
    if transport == STDIO and (entry.url or not startable):
        raise source.error(where, "stdio needs a `command`, a `service` or an `image`, and takes no `url`")
    if transport != STDIO and not entry.url:
        raise source.error(where, f"{where[-1]} needs a `url`")
    if entry.replicas > 1 and not (where[0] == "servers" and re.match(r"http://[^/]+:\$\{port\}(/|$)", entry.url)):
        raise source.error(
            (*where, "replicas"), "`replicas` needs a server whose `url` is like http://127.0.0.1:${port}"
        )
    if given := next((name for name in ("ca", "cert", "key") if getattr(entry, name)), None):
        if transport == STDIO:
            raise source.error((*where, given), f"stdio has no TLS, so it takes no `{given}`")
        if entry.key and not entry.cert:
            raise source.error((*where, "key"), "`key` needs `cert`, the certificate that it belongs to")
    headers = {key: as_text(value) for key, value in entry.headers.items()}
    as_given = {key: getattr(entry, key) for key in ("replicas", "balance", "ca", "cert", "key")}
    return replace(_program(source, where, name, transport, entry, entry.url), headers=headers, **as_given)


def _program(source: Source, where: Where, name: str, transport: str, entry: ProgramModel, url: str = "") -> Endpoint:
    if "${port}" in url and not _is_startable(entry):
        raise source.error((*where, "url"), "${port} needs a `command`, a `service` or an `image` to listen on it")
    try:
        words = split_command(entry.command) if entry.command and isinstance(entry.command, str) else entry.command
    except InputError as error:
        raise source.error((*where, "command"), str(error)) from None
    return Endpoint(
        name,
        transport,
        url,
        tuple(map(as_text, words)),
        {key: as_text(value) for key, value in entry.env.items()},
        entry.cwd,
        service=entry.service,
        image=entry.image,
        location=source.location(source.line(where)),
    )


def _identity(source: Source, name: str, entry: IdentityModel) -> Identity:
    where, given = ("identities", name), entry.given()
    # Beside `login`, a client is the one to log in through.
    ways = [key for key in ("token", "login" if "login" in given else "client_id", "claims") if key in given]
    if name == ANONYMOUS:
        raise source.error(where, "the identity 'anonymous' is built in")
    if len(ways) > 1 or not (ways or entry.headers):
        raise source.error(
            where, "an identity takes one of `token`, `client_id`, `login` and `claims`, or just `headers`"
        )
    of_a_grant = ("private_key", "token_endpoint_auth_method", "issuer", "token_url", "audience", "resource")
    for key in (*of_a_grant, "headers") if "login" in given else ():
        if key in given:
            raise source.error((*where, key), f"`{key}` does not go with `login`")
    needs = {"client_secret": "client_id", "algorithm": "private_key"} | dict.fromkeys(of_a_grant, "client_id")
    needs |= {} if "login" in given else {"scopes": "client_id"}
    needs |= {} if given.keys() & {"login", "private_key"} else {"client_id": "client_secret"}
    needs |= dict.fromkeys(("expires_in", "not_before", "sign", "rotate"), "claims")
    for key, other in needs.items():
        if key in given and other not in given:
            raise source.error((*where, key), f"`{key}` needs `{other}` beside it")
    return Identity(name, given, source.location(source.line(where)), given.pop("tenant", None))
