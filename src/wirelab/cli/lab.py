"""wirelab up, down, status and logs: the lab that stays up between commands."""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter, sleep

import click

from wirelab._util import secrets
from wirelab._util.errors import InputError, Unreachable, suggestion
from wirelab._util.limits import START_SECONDS
from wirelab._util.templates import ENV
from wirelab._util.text import count, printable
from wirelab.cli.options import backend_option, lab_option, pairs
from wirelab.cli.output import announce, say, say_all, write
from wirelab.lab.compose_backend import ComposeBackend, ComposeServer, NoEngine
from wirelab.lab.config import LabConfig
from wirelab.lab.finder import Finder
from wirelab.lab.flags import LabSettings
from wirelab.lab.lab import Lab
from wirelab.lab.oauth import store
from wirelab.lab.servers import RunningServer, answers
from wirelab.lab.targets import HELPER, Endpoint
from wirelab.protocol.revisions import STDIO
from wirelab.reports.console import table
from wirelab.reports.record import FORMAT

_TOKEN = re.compile(r"(?<=\b[Bb]earer )(?=[\w.~+/-]*\d)[\w.~+/-]{8,}=*|\beyJ[\w-]+\.[\w-]+\.[\w-]*")
_FOLLOW_SECONDS = 0.3  # between looks at a log; a new line still seems to come at once
_COLUMNS = {"name": "SERVER", "transport": "TRANSPORT", "backend": "RUNS AS", "state": "STATE", "url": "URL"}

json_option = click.option(
    "--json", "destination", metavar="FILE", help="Write the result as JSON; - is standard output."
)


def _lab(lab_file: Path | None, backend: str | None, env: Sequence[str] = ()) -> tuple[Lab, LabConfig]:
    config = Finder(lab_file).required_lab()
    return Lab(config, LabSettings(backend, env=pairs(env, "--env"), announce=announce)), config


def _show(lab: Lab, config: LabConfig, destination: str | None) -> None:
    rows = [[printable(cell) for cell in row] for row in _statuses(lab, config)]
    if destination:
        servers = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
        write(destination, json.dumps({"format": FORMAT, "servers": servers}, indent=2) + "\n")
    say_all(table([[*_COLUMNS.values()], *rows]), destination == "-")


@click.command("up")
@click.argument("servers", nargs=-1)
@click.option("--env", "-e", multiple=True, metavar="NAME=VALUE", help="Add this to the servers' environment.")
@lab_option
@backend_option
@json_option
def up(
    servers: tuple[str, ...], env: tuple[str, ...], lab_file: Path | None, backend: str | None, destination: str | None
) -> None:
    """Start the lab, or just SERVERS, and leave it running."""
    lab, config = _lab(lab_file, backend, env)
    with lab:
        lab.start(endpoints := _chosen(config, servers), keep=True)
        for endpoint in endpoints:
            lab.address(endpoint)
        if lab.compose:
            _wait_until_healthy(lab.compose)
        _show(lab, config, destination)


@click.command("down")
@lab_option
@backend_option
def down(lab_file: Path | None, backend: str | None) -> None:
    """Stop the lab, and remove its containers, network, volumes and logs."""
    lab, config = _lab(lab_file, backend)
    if killed := lab.run_folder.clear_leftovers():
        say(f"Removed what was left by {count(killed, 'killed command')}.")
    compose = lab.compose
    if not compose and config.compose_file and not backend:  # it may be up on both backends
        with suppress(NoEngine):
            compose = ComposeBackend(config.compose_file, (), {}, lab.run_folder)
    stopped = lab.processes.down() + (compose.down() if compose else 0)
    say(f"Stopped and removed {count(stopped, 'server')}." if stopped else "The lab was not up.")


@click.command("status")
@lab_option
@backend_option
@json_option
def status(lab_file: Path | None, backend: str | None, destination: str | None) -> None:
    """Show the state and the URL of each of the lab's servers."""
    _show(*_lab(lab_file, backend), destination)


@click.command("logs")
@click.argument("servers", nargs=-1)
@click.option("--follow", "-f", is_flag=True, help="Keep showing new lines.")
@lab_option
@backend_option
def logs(servers: tuple[str, ...], follow: bool, lab_file: Path | None, backend: str | None) -> None:
    """Show the logs of the lab that is up, or of SERVERS in it."""
    lab, config = _lab(lab_file, backend)
    endpoints = _chosen(config, servers) if servers else config.endpoints
    kept = (lab.processes.kept_as(name) for endpoint in endpoints for name in endpoint.parts(on_compose=False))
    processes = [server for server in kept if server]
    containers = lab.compose.containers() if lab.compose else {}
    services = [name for endpoint in endpoints for name in endpoint.parts(on_compose=True) if name in containers]
    _remember_secrets(config, [*processes, *(containers[name] for name in services)])
    if not processes and not services:
        say("No such server is up, so there are no logs.")
    if lab.compose and services:
        for endpoint in endpoints:
            if endpoint.balancer_name in services:
                lab.compose.describe(endpoint, {})
        with (
            lab,
            subprocess.Popen(
                lab.compose.logs_command(services, follow), stdout=subprocess.PIPE, encoding="utf-8", errors="replace"
            ) as compose,
        ):
            for line in compose.stdout or ():
                say(_shown(line))
    with ExitStack() as stack:
        files = {server.name: stack.enter_context(server.log_path.open("rb")) for server in processes}
        while files:  # each round reads on from where the last one ended
            say_all(_shown(f"{name} | {line.decode(errors='replace')}") for name in files for line in files[name])
            if not follow:
                break
            sleep(_FOLLOW_SECONDS)


def _remember_secrets(config: LabConfig, servers: Sequence[RunningServer]) -> None:
    """Earlier commands gave these to the servers, which may have logged them."""
    for server in servers:
        secrets.remember_named(server.environment())
    for endpoint in config.endpoints:
        with suppress(InputError):
            endpoint.filled({name: "1" for name in endpoint.variables if not name.startswith(ENV)})
    for identity in config.identities.values():
        with suppress(InputError):
            identity.filled()
    for path in store.folder().glob("*.json"):
        with suppress(InputError):
            store.read_login(path)


def _shown(line: str) -> str:
    """A token that has been replaced since, or that the issuer signed for one command, is known only by its form."""
    return printable(_TOKEN.sub(secrets.REDACTED, line.rstrip()))


def _chosen(config: LabConfig, names: Sequence[str]) -> list[Endpoint]:
    """Picks endpoints by the name of a server, an endpoint or a service. With no names, all but the optional."""
    groups: dict[str, Sequence[Endpoint]] = {
        name: (endpoint,)
        for endpoint in config.endpoints
        for name in (endpoint.name, endpoint.service if endpoint.replicas == 1 else "")
    }
    groups |= {name: target.endpoints for name, target in config.servers.items()}
    for name in names:
        if not name or name not in groups:
            raise InputError(f"the lab has no server '{name}'.{suggestion(name, filter(None, groups))}")
    optional = [endpoint for name in config.optional for endpoint in groups[name]]
    usual = [endpoint for endpoint in config.endpoints if endpoint not in optional and endpoint.transport != HELPER]
    usual = [*dict.fromkeys(helper for endpoint in usual for helper in config.helpers_of(endpoint)), *usual]
    return [endpoint for name in names for endpoint in groups[name]] or usual


def _wait_until_healthy(compose: ComposeBackend) -> None:
    """The servers answer already, but the engine's own checks come only every few seconds."""
    deadline = perf_counter() + START_SECONDS
    while pending := [server for server in compose.containers().values() if server.state in ("starting", "unhealthy")]:
        if pending[0].state == "unhealthy" or perf_counter() > deadline:
            raise Unreachable(f"{pending[0].name} did not become healthy", pending[0].log())
        sleep(0.5)


def _statuses(lab: Lab, config: LabConfig) -> Iterator[tuple[str, ...]]:
    """Gives a row of `_COLUMNS` for each process or container."""
    containers = lab.compose.containers() if lab.compose else {}
    usual = _chosen(config, ())
    for endpoint in config.endpoints:
        on_compose = bool(endpoint.service and lab.compose)
        for part in endpoint.parts(on_compose):
            server = containers.get(part) if on_compose else lab.processes.kept_as(part)
            runs_as = "container" if on_compose or (endpoint.image and part != endpoint.balancer_name) else "process"
            url = endpoint.url.replace("${port}", str(server.port)) if server else ""
            if endpoint.transport == STDIO:
                state = "one per connection"
            elif isinstance(server, ComposeServer):
                state = server.state
            elif server:
                is_well = endpoint.transport == HELPER or "${" in url or answers(url)
                state = "stopped" if server.why_stopped() else "healthy" if is_well else "not answering"
            elif endpoint.is_startable:
                state = "down"
            else:
                runs_as, state, url = "", "not run by the lab", endpoint.url
            if server or endpoint in usual:
                secrets.remember_url(url)  # a database's may hold its password
                transport = "http" if endpoint is config.issuer else endpoint.transport
                yield part if endpoint.replicas > 1 else endpoint.name, transport, runs_as, state, url
